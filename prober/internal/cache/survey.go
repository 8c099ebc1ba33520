package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Survey sums up a folder without reading its files.
type Survey struct {
	Files int
	Bytes int64
	// Fingerprint covers each entry's name and mode, and each file's size and time.
	Fingerprint string
}

// Measure surveys a folder. After an error it has counted only a part.
func Measure(dir string) (Survey, error) {
	s, sum := Survey{Files: 1}, sha256.New()
	fmt.Fprintln(sum, "", uint32(fs.ModeDir))
	err := s.add(dir, "", sum)
	s.Fingerprint = hex.EncodeToString(sum.Sum(nil))
	return s, err
}

// add reads a whole folder at once, which spares the kernel a walk down each file's path.
func (s *Survey) add(top, dir string, sum hash.Hash) error {
	folder, err := os.Open(top + dir)
	if err != nil {
		return err
	}
	entries, err := folder.Readdir(0)
	folder.Close()
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	for _, info := range entries {
		s.Files++
		name := dir + "/" + info.Name()
		fmt.Fprintln(sum, name, uint32(info.Mode().Type()))
		if info.Mode().IsRegular() {
			s.Bytes += info.Size()
			fmt.Fprintln(sum, info.Size(), info.ModTime().UnixNano(), uint32(info.Mode()))
		} else if info.IsDir() {
			if err := s.add(top, name, sum); err != nil {
				return err
			}
		}
	}
	return nil
}
