package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// OpenCopy opens a temporary copy of a SQLite database, for reading one that lies
// on a full or read-only disk. Even a reader needs to write beside the file, and
// may have to migrate it. Nothing that is written to the copy is kept.
func OpenCopy(ctx context.Context, path string) (s *Store, err error) {
	// The usual folder is often on the same disk, and memory is not.
	for _, parent := range []string{os.TempDir(), "/dev/shm"} {
		var dir string
		if dir, err = os.MkdirTemp(parent, "mcpsonde-copy-"); err != nil {
			continue
		}
		s, err = openCopyIn(ctx, dir, path)
		if err == nil {
			s.scratch = dir
			return s, nil
		}
		_ = os.RemoveAll(dir)
	}
	return nil, fmt.Errorf("reading a copy of the store, in TMPDIR: %w", err)
}

func openCopyIn(ctx context.Context, dir, path string) (*Store, error) {
	copied := filepath.Join(dir, "mcpsonde.db")
	if err := copyFile(path, copied); err != nil {
		return nil, err
	}
	if err := copyFile(path+"-wal", copied+"-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return Open(ctx, copied)
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
