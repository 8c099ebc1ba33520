package install

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// tree is one folder of a server's. Its methods need the server's folder to be locked.
type tree struct {
	dir  string
	used time.Time
	// record is set by load or seal.
	record record
}

// record lists what was installed. That of an evicted tree lists nothing.
type record struct {
	// Files and Folders are by their paths within the tree.
	Files   map[string]stamp
	Folders map[string]bool
	Bytes   int64
}

// stamp is a file or a link as it was installed.
type stamp struct {
	Size, Time int64
	Mode       fs.FileMode
	Sum        []byte
	// Editable marks a file of data that came with the package itself, which the server may rewrite.
	Editable bool
}

func treesIn(server string) (trees []*tree) {
	entries, _ := os.ReadDir(server) // then there are none
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.IsDir() && strings.Contains(entry.Name(), "-") {
			trees = append(trees, &tree{dir: filepath.Join(server, entry.Name()), used: info.ModTime()})
		}
	}
	return trees
}

func (t *tree) key() string {
	key, _, _ := strings.Cut(filepath.Base(t.dir), "-")
	return key
}

func (t *tree) files() string           { return filepath.Join(t.dir, "files") }
func (t *tree) path(name string) string { return filepath.Join(t.files(), name) }
func (t *tree) recordFile() string      { return filepath.Join(t.dir, "record") }
func (t *tree) evicted() bool           { return len(t.record.Files) == 0 }

// datalessFile is there from the start of a build until the first launch, and again once the data has moved on.
func (t *tree) datalessFile() string { return filepath.Join(t.dir, "dataless") }
func (t *tree) dataless() bool       { return exists(t.datalessFile()) }

func (t *tree) markDataless() error {
	err := os.WriteFile(t.datalessFile(), nil, 0o600)
	_ = os.Chtimes(t.dir, time.Time{}, t.used) // this was no use of it
	return err
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// running reports whether a guard holds the tree.
func (t *tree) running() bool {
	f, err := lock(t.dir, syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		f.Close()
	}
	return err != nil
}

// load reads the record, and reports whether it was there and whole.
func (t *tree) load() bool {
	content, err := os.ReadFile(t.recordFile())
	if err != nil || len(content) < sha256.Size {
		return false
	}
	sum, body := content[:sha256.Size], content[sha256.Size:]
	if sha256.Sum256(body) != [sha256.Size]byte(sum) {
		return false
	}
	t.record = record{}
	return gob.NewDecoder(bytes.NewReader(body)).Decode(&t.record) == nil
}

func (t *tree) save() error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(t.record); err != nil {
		return err
	}
	sum, draft := sha256.Sum256(body.Bytes()), t.recordFile()+".new"
	if err := os.WriteFile(draft, append(sum[:], body.Bytes()...), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, t.recordFile())
}

// walk visits all that is within a folder, by its path from top. It follows no link.
func walk(top, folder string, visit func(name string, info fs.FileInfo) error) error {
	f, err := os.Open(filepath.Join(top, folder))
	if err != nil {
		return err
	}
	entries, err := f.Readdir(0)
	f.Close()
	for _, info := range entries {
		name := path.Join(folder, info.Name())
		err = errors.Join(err, visit(name, info))
		if info.IsDir() {
			err = errors.Join(err, walk(top, name, visit))
		}
	}
	return err
}

// seal records the files, and so finishes the tree. own are the package's own files and folders.
func (t *tree) seal(own []string) error {
	t.record = record{Files: map[string]stamp{}, Folders: map[string]bool{}}
	buffer := make([]byte, 64<<10)
	err := walk(t.files(), "", func(name string, info fs.FileInfo) error {
		if info.IsDir() {
			t.record.Folders[name] = true
			return nil
		}
		if isByproduct(name) {
			return nil
		}
		sum, err := sumOf(t.path(name), info, buffer)
		isOwn := slices.ContainsFunc(own, func(top string) bool { return strings.HasPrefix(name, top+"/") })
		t.record.Files[name] = stamp{
			Size: info.Size(), Time: info.ModTime().UnixNano(), Mode: info.Mode(), Sum: sum,
			Editable: isOwn && hasDataFormat(name),
		}
		t.record.Bytes += info.Size()
		return err
	})
	if err != nil {
		return err
	}
	return t.save()
}

// sumOf digests a file's content, or where a link leads. buffer may be nil.
func sumOf(file string, info fs.FileInfo, buffer []byte) ([]byte, error) {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(file)
		return []byte(target), err
	}
	if !info.Mode().IsRegular() {
		return nil, nil
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.CopyBuffer(sum, struct{ io.Reader }{f}, buffer) // a File would make a buffer of its own
	return sum.Sum(nil), err
}

// matches reports whether a file is as it was installed. Only one whose time has moved is read.
func (s stamp) matches(file string, info fs.FileInfo) bool {
	const needed = 0o500 // the owner's rights to read and to run
	if info.Size() != s.Size || info.Mode().Type() != s.Mode.Type() || s.Mode&needed&^info.Mode() != 0 {
		return false
	}
	if info.ModTime().UnixNano() == s.Time {
		return true
	}
	sum, err := sumOf(file, info, nil)
	return err == nil && bytes.Equal(sum, s.Sum)
}

// survey is how a tree's files differ from its record.
type survey struct {
	// damage is "", or says why the tree must not be run.
	damage string
	// data are the user's files.
	data []string
	// partial is set if some folder could not be read, so that there may be more data.
	partial bool
}

func (t *tree) survey() survey {
	var s survey
	found := 0
	err := walk(t.files(), "", func(name string, info fs.FileInfo) error {
		if info.IsDir() || isByproduct(name) {
			return nil
		}
		installed, recorded := t.record.Files[name]
		if recorded {
			found++
		}
		mayBeData := recorded && installed.Editable && info.Size() > 0
		switch {
		case recorded && installed.matches(t.path(name), info):
		case mayBeData && isData(t.path(name), info):
			s.data = append(s.data, name)
		case recorded:
			s.damage = name + " has changed"
		default:
			if t.record.wouldLoad(name) {
				s.damage = name + " has been added"
			}
			if isData(t.path(name), info) {
				s.data = append(s.data, name)
			}
		}
		return nil
	})
	s.partial = err != nil && !errors.Is(err, fs.ErrNotExist)
	if s.damage == "" && found < len(t.record.Files) {
		s.damage = "some of its files are missing"
	}
	return s
}

// evict removes all of a tree but the user's data, and reports whether it could.
func (t *tree) evict() bool {
	switch {
	case t.running():
		return false
	case t.dataless():
		_ = os.Remove(t.recordFile())
		_ = os.RemoveAll(t.files())
		return os.RemoveAll(t.dir) == nil
	case !t.load():
		return false // its data can be told from its files only beside another tree of the server
	}
	s := t.survey()
	if len(s.data) == 0 && !s.partial {
		return os.RemoveAll(t.files()) == nil && os.RemoveAll(t.dir) == nil
	}
	keep := map[string]bool{}
	for _, name := range s.data {
		keep[name] = true
	}
	var removable []string
	_ = walk(t.files(), "", func(name string, _ fs.FileInfo) error { // what cannot be read stays
		if !keep[name] {
			removable = append(removable, name)
		}
		return nil
	})
	for _, name := range slices.Backward(removable) {
		_ = os.Remove(t.path(name)) // a folder with data in it stays
	}
	// The record goes last. Until then a kill leaves a damaged tree, whose data is still known.
	t.record = record{}
	return t.save() == nil
}
