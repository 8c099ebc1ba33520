//go:build linux

package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/poll"
)

// Reads calls read with the index of each named file under dir that is read, or
// with -1 if reads were lost. Files that no longer exist are skipped.
func Reads(dir string, names []string, read func(index int)) (*poll.Queue, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch decoys (see the sysctl fs.inotify.max_user_instances): %w", err)
	}
	watches := map[int32]int{-1: -1}
	for i, name := range names {
		f, err := root.OpenFile(name, unix.O_PATH, 0)
		if err != nil {
			continue
		}
		// Closing catches a file that was mapped rather than read.
		watch, err := unix.InotifyAddWatch(fd, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE)
		defer f.Close()
		if err != nil {
			unix.Close(fd)
			return nil, fmt.Errorf("watch decoys (see the sysctl fs.inotify.max_user_watches): %w", err)
		}
		watches[int32(watch)] = i
	}
	buffer := make([]byte, 4096)
	return poll.Start(fd, func(fd int) bool {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return false
		}
		for b := buffer[:n]; len(b) > 0; b = b[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(b[12:]):] {
			if binary.NativeEndian.Uint32(b[4:])&(unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE|unix.IN_Q_OVERFLOW) != 0 {
				read(watches[int32(binary.NativeEndian.Uint32(b))])
			}
		}
		return true
	}), nil
}

// maxEntries and maxDepth bound one look at a folder.
const (
	maxEntries = 10_000
	maxDepth   = 32
)

// Writes finds the files under a folder that changed since it last looked.
type Writes struct {
	Dir string
	// EmptyFolders has a folder with nothing in it count as a file.
	EmptyFolders bool
	seen         map[string]stamp
}

type stamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

// Changed returns the files that were written and those that are gone, relative to
// the folder, and whether it saw everything. The folder may be changing, so no link is followed out of it.
func (w *Writes) Changed() (names, removed []string, complete bool) {
	root, err := os.OpenRoot(w.Dir)
	if err != nil {
		return nil, nil, false
	}
	defer root.Close()
	s := scan{root: root, emptyFolders: w.EmptyFolders, files: map[string]stamp{}, complete: true}
	s.folder(".", 0)
	for name, now := range s.files {
		if w.seen[name] != now {
			names = append(names, name)
		}
	}
	for name := range w.seen {
		if _, listed := s.files[name]; listed {
			continue
		}
		// A look that was cut short says nothing of the files that it did not reach.
		if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
			removed = append(removed, name)
		}
	}
	w.seen = s.files
	return names, removed, s.complete
}

type scan struct {
	root     *os.Root
	files    map[string]stamp
	entries  int
	complete bool

	emptyFolders bool
}

func (s *scan) folder(dir string, depth int) {
	infos, err := s.list(dir)
	if err != nil || depth > maxDepth || s.entries >= maxEntries {
		s.complete = s.complete && os.IsNotExist(err)
		return
	}
	s.entries += len(infos)
	if s.emptyFolders && len(infos) == 0 && depth > 0 {
		s.files[dir] = stamp{size: -1}
	}
	for _, info := range infos {
		name := path.Join(dir, info.Name())
		if info.IsDir() {
			s.folder(name, depth+1)
		} else if st, ok := info.Sys().(*syscall.Stat_t); ok {
			s.files[name] = stamp{st.Ino, st.Size, st.Ctim}
		}
	}
}

func (s *scan) list(dir string) ([]fs.FileInfo, error) {
	if s.entries >= maxEntries {
		return nil, nil
	}
	f, err := s.root.OpenFile(dir, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// An empty folder gives io.EOF, and one that has just gone lists nothing.
	infos, _ := f.Readdir(maxEntries)
	s.complete = s.complete && len(infos) < maxEntries
	return infos, nil
}
