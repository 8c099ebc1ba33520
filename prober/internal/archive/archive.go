// Package archive unpacks hostile archives and packs local folders.
package archive

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	fastgzip "github.com/klauspost/compress/gzip"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Limits bounds what an archive may expand to.
type Limits struct {
	Bytes int64
	Files int
}

// Check returns the failure for a count of files and bytes that is too large.
func (l Limits) Check(files int, bytes int64) error {
	if files > l.Files {
		return fault.Limit("files", "the package unpacks to more than %d files", l.Files)
	}
	if bytes > l.Bytes || bytes < 0 {
		return fault.Limit("unpacked_bytes", "the package unpacks to more than %d bytes", l.Bytes)
	}
	return nil
}

// ErrMalformed is wrapped by the error for bytes that are not a whole archive.
var ErrMalformed = errors.New("not a readable archive")

// Outside is the failure for an entry whose path or link leaves its archive.
func Outside(name string) error {
	return fault.New(observation.InstallFailed, fmt.Sprintf("the package's entry %q points outside it", name),
		"An honest package has no need of such a path or link. If the package is yours, remove it.")
}

// Writer writes an archive's entries below a folder, within limits. Whatever it
// writes can be read by every user, as a sandbox needs.
type Writer struct {
	root    *os.Root
	limits  Limits
	files   int
	bytes   int64
	folders map[string]bool
	// last is the folder of the file written last, which is mostly that of the next.
	last     *os.Root
	lastName string
	buffer   []byte
}

// NewWriter returns a writer into an existing folder.
func NewWriter(dir string, l Limits) (*Writer, error) {
	root, err := os.OpenRoot(dir)
	return &Writer{root: root, limits: l, folders: map[string]bool{".": true}}, err
}

// Close releases the folder.
func (w *Writer) Close() error {
	w.leaveFolder()
	return w.root.Close()
}

func (w *Writer) leaveFolder() {
	if w.last != nil {
		w.last.Close()
		w.last = nil
	}
}

func (w *Writer) create(name string, mode fs.FileMode) (_ *os.File, err error) {
	if dir := path.Dir(name); w.last == nil || w.lastName != dir {
		w.leaveFolder()
		if err := w.mkdir(dir); err != nil {
			return nil, err
		}
		if w.last, err = w.root.OpenRoot(dir); err != nil {
			return nil, err
		}
		w.lastName = dir
	}
	return w.last.OpenFile(path.Base(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
}

// Count admits an entry of any type, written or not.
func (w *Writer) Count(name string, size int64) error {
	if name != "" && !filepath.IsLocal(name) {
		return Outside(name)
	}
	w.files++
	w.bytes += size
	return w.limits.Check(w.files, w.bytes)
}

// File writes a counted file, replacing an earlier one of the same name.
func (w *Writer) File(name string, executable bool, content io.Reader) error {
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	f, err := w.create(name, mode)
	for _, clash := range []error{syscall.EISDIR, syscall.ENOTDIR, syscall.EEXIST, syscall.ENAMETOOLONG, syscall.EINVAL} {
		if errors.Is(err, clash) {
			return fmt.Errorf("%w: the entry %.200q cannot be written: %w", ErrMalformed, name, clash)
		}
	}
	if err != nil {
		return err
	}
	if w.buffer == nil {
		w.buffer = make([]byte, 32<<10)
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, w.buffer) // a File would make a buffer of its own
	return errors.Join(err, f.Chmod(mode), f.Close())
}

// Folder makes a folder, with those above it.
func (w *Writer) Folder(name string) error { return w.mkdir(name) }

// Link makes a link, whose target the caller has found to stay within the folder.
func (w *Writer) Link(name, target string) error {
	if err := w.Count(name, 0); err != nil {
		return err
	}
	if err := w.mkdir(path.Dir(name)); err != nil {
		return err
	}
	return w.root.Symlink(target, name)
}

// Touch sets the time of a file that was written.
func (w *Writer) Touch(name string, at time.Time) error { return w.root.Chtimes(name, at, at) }

func (w *Writer) mkdir(dir string) error {
	if w.folders[dir] {
		return nil
	}
	if len(dir) > 1024 {
		return syscall.ENAMETOOLONG
	}
	if err := w.mkdir(path.Dir(dir)); err != nil {
		return err
	}
	w.folders[dir] = true
	if err := w.limits.Check(len(w.folders), 0); err != nil {
		return err
	}
	if info, err := w.root.Lstat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := w.root.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return w.root.Chmod(dir, 0o755)
}

// malformed marks an archive's read errors, to tell them from a full disk.
type malformed struct{ io.Reader }

func (m malformed) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return n, err
}

// Untar unpacks a gzipped tar into dir, without the one folder that wraps its
// entries. Like npm it writes only files; a link that points outside is refused.
func Untar(r io.Reader, dir string, l Limits) error {
	unzipped, err := fastgzip.NewReader(r)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	w, err := NewWriter(dir, l)
	if err != nil {
		return err
	}
	defer w.Close()
	for entries := tar.NewReader(unzipped); ; {
		h, err := entries.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		if err := w.Count(h.Name, h.Size); err != nil {
			return err
		}
		_, name, _ := strings.Cut(strings.TrimPrefix(h.Name, "./"), "/")
		name = path.Clean(name)
		switch {
		case !filepath.IsLocal(name),
			h.Typeflag == tar.TypeLink && !filepath.IsLocal(h.Linkname),
			h.Typeflag == tar.TypeSymlink && escapes(name, h.Linkname):
			return Outside(h.Name)
		case h.Typeflag == tar.TypeReg && name != ".":
			if err := w.File(name, h.Mode&0o111 != 0, malformed{entries}); err != nil {
				return err
			}
		}
	}
}

func escapes(link, target string) bool {
	return path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(link), target))
}

// List names the files in a folder that is confined by an [os.Root]. A link to
// a file in the folder counts as one, and a link that leads out is refused.
func List(files fs.FS, l Limits, skip func(fs.DirEntry) bool) (names []string, err error) {
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case skip(entry) && entry.IsDir():
			return fs.SkipDir
		case skip(entry):
			return nil
		}
		info, err := fs.Stat(files, name)
		if entry.Type() == fs.ModeSymlink && errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if entry.Type() == fs.ModeSymlink && err != nil {
			return Outside(name)
		} else if err != nil || !info.Mode().IsRegular() {
			return err
		}
		names = append(names, name)
		return l.Check(len(names), 0)
	})
	return names, err
}

// Pack writes the named files as a tarball under "package/". The same content
// always gives the same bytes. A text in standIns replaces the content of its file.
func Pack(w io.Writer, files fs.FS, names []string, standIns map[string]string, l Limits) error {
	zipped, _ := gzip.NewWriterLevel(w, gzip.NoCompression) // the level is valid
	entries := tar.NewWriter(zipped)
	var bytes int64
	add := func(name string) error {
		f, err := files.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		content, size := io.Reader(f), info.Size()
		if text, replaced := standIns[name]; replaced {
			content, size = strings.NewReader(text), int64(len(text))
		}
		bytes += size
		if err := l.Check(len(names), bytes); err != nil {
			return err
		}
		header := &tar.Header{Name: "package/" + name, Size: size, Mode: int64(0o644 | info.Mode()&0o100)}
		if err := entries.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.Copy(entries, content)
		return err
	}
	for _, name := range names {
		if err := add(name); err != nil {
			return err
		}
	}
	return errors.Join(entries.Close(), zipped.Close())
}
