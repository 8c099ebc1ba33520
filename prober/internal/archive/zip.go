package archive

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// OpenZip opens a zip whose entries all lie within it and within the limits.
func OpenZip(file string, l Limits) (*zip.ReadCloser, error) {
	z, err := zip.OpenReader(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	// The reader refuses an entry that is longer than it claims to be.
	tally := Writer{limits: l}
	for _, f := range z.File {
		f.Name = strings.ReplaceAll(f.Name, `\`, "/") // as some Windows tools write it
		if err := tally.Count(f.Name, int64(min(f.UncompressedSize64, 1<<62))); err != nil {
			z.Close()
			return nil, err
		}
	}
	return z, nil
}

// Unzip writes the files of a zip from [OpenZip] below dir, each at the name
// that place gives it, or nowhere for "". No link is written, and one that
// points outside is refused.
func Unzip(z *zip.ReadCloser, dir string, l Limits, place func(name string) (to string, executable bool)) error {
	w, err := NewWriter(dir, l)
	if err != nil {
		return err
	}
	defer w.Close()
	for _, f := range z.File {
		if to, executable := place(path.Clean(f.Name)); to != "" && !f.Mode().IsDir() {
			if err := w.unzip(f, to, executable || f.Mode()&0o111 != 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) unzip(f *zip.File, to string, executable bool) error {
	content, err := f.Open()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	defer content.Close()
	if f.Mode()&fs.ModeSymlink == 0 {
		return w.File(to, executable, malformed{content})
	}
	target, err := io.ReadAll(io.LimitReader(malformed{content}, 4096))
	if err == nil && escapes(f.Name, string(target)) {
		return Outside(f.Name)
	}
	return err
}

// Unpack unpacks a zip or a gzipped tar, by its name, without the one folder that wraps its entries.
func Unpack(file, dir string, l Limits) error {
	if !strings.HasSuffix(file, ".zip") {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		return Untar(f, dir, l)
	}
	z, err := OpenZip(file, l)
	if err != nil {
		return err
	}
	defer z.Close()
	return Unzip(z, dir, l, func(name string) (string, bool) {
		_, rest, _ := strings.Cut(name, "/")
		return rest, false
	})
}
