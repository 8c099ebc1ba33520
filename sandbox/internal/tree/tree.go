//go:build linux

// Package tree copies and hands over folders that a hostile process may have
// written. Nothing here follows a symbolic link or opens a special file.
package tree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrTooLarge says that a copy would exceed its budget.
var ErrTooLarge = errors.New("folder is too large to copy")

// entryCost is what any entry is taken to occupy beyond its content.
const entryCost = 4096

// Size returns the budget that [Copy] needs for a folder.
func Size(dir string) (total int64, err error) {
	err = walk(dir, func(_ string, info fs.FileInfo) error {
		total += entryCost + info.Size()
		return nil
	})
	return total, err
}

// Copy copies the folders, regular files and links in src into the folder dst,
// readable by all. The budget counts apparent sizes, so that sparse files and
// hard links cannot multiply. Neither folder may be changing.
func Copy(dst, src string, budget int64) error {
	root, err := os.OpenRoot(dst)
	if err != nil {
		return err
	}
	defer root.Close()
	return walk(src, func(path string, info fs.FileInfo) error {
		budget -= entryCost + info.Size()
		if budget < 0 {
			return ErrTooLarge
		}
		name, err := filepath.Rel(src, path)
		switch {
		case err != nil || name == ".":
			return err
		case info.IsDir():
			if err := root.MkdirAll(name, 0o755); err != nil {
				return err
			}
			return root.Chmod(name, 0o755)
		case info.Mode().IsRegular():
			return CopyFile(root, name, path, info)
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return root.Symlink(target, name)
		}
		return nil
	})
}

// CopyFile copies the regular file at path to a name under root.
func CopyFile(root *os.Root, name, path string, info fs.FileInfo) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(openMode(info)), out.Close(), root.Chtimes(name, info.ModTime(), info.ModTime()))
}

// ChownWritable makes everything in a folder belong to one user and group, writable by
// that user and readable by all. Set-id bits and special files are dropped.
func ChownWritable(dir string, uid, gid int) error {
	return walk(dir, func(path string, info fs.FileInfo) error {
		link := info.Mode()&fs.ModeSymlink != 0
		if !link && !info.IsDir() && !info.Mode().IsRegular() {
			return os.Remove(path)
		}
		if err := os.Lchown(path, uid, gid); err != nil || link {
			return err
		}
		return os.Chmod(path, openMode(info))
	})
}

// Chown makes everything in a folder belong to one user and group, and changes nothing else.
// The folder itself comes last, so that one which they own already need not be walked.
func Chown(dir string, uid, gid int) error {
	var top syscall.Stat_t
	if err := syscall.Stat(dir, &top); err != nil || int(top.Uid) == uid {
		return err
	}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return os.Lchown(path, uid, gid)
	})
	if err != nil {
		return err
	}
	return os.Lchown(dir, uid, gid)
}

// MakeReadable lets everyone read what is in a folder.
func MakeReadable(dir string) error {
	return walk(dir, func(path string, info fs.FileInfo) error {
		if (info.IsDir() || info.Mode().IsRegular()) && !Public(info) {
			return os.Chmod(path, openMode(info))
		}
		return nil
	})
}

// Public reports whether others may read and run what the owner may.
func Public(info fs.FileInfo) bool {
	want := openMode(info) & 0o005
	return info.Mode()&want == want
}

func openMode(info fs.FileInfo) fs.FileMode {
	if info.IsDir() || info.Mode()&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// walk visits a folder before reading it, so that visit can make it readable.
// The folder itself, unlike what is in it, may be a link.
func walk(dir string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(path, info)
	})
}
