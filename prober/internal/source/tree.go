package source

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// AppDir is where a sandbox sees the installed tree.
const AppDir = "/app"

// AppMount shows an installed tree as a user's machine has it, where a server can write beside its code.
func AppMount(files string) sandbox.Mount {
	return sandbox.Mount{Source: files, Target: AppDir, Mode: sandbox.Layered}
}

const installNote = "install"

// AlsoClose adds to what Close releases.
func (p *Package) AlsoClose(release func()) {
	earlier := p.Close
	p.Close = func() {
		release()
		if earlier != nil {
			earlier()
		}
	}
}

// Reuse returns the tree kept under a key, or nil, and reads into made what was
// learnt in making it. Unless the spec is certain, it is yet to be checked.
func (h Host) Reuse(key string, spec Spec, made any) *cache.Tree {
	tree := h.Cache.Open(key)
	if tree == nil {
		return nil
	}
	if !tree.Notes().Load(installNote, made) || spec.Certain && !tree.Intact() {
		tree.Discard()
		tree.Close()
		return nil
	}
	return tree
}

// Verify withdraws a tree that is not as it was published, and returns [ErrStale].
func Verify(tree *cache.Tree) error {
	if tree.Intact() {
		return nil
	}
	tree.Discard()
	return ErrStale
}

// Keep publishes a finished tree, with what was learnt in making it.
func (h Host) Keep(tree *cache.Tree, key string, made any) error {
	seal, err := cache.Measure(tree.Files())
	if err != nil {
		return err
	}
	if err := h.Unpacked.Check(seal.Files, seal.Bytes); err != nil {
		return err
	}
	if err := tree.Notes().Save(installNote, made); err != nil {
		return err
	}
	// What is published while an install runs may have come too late for it.
	if err := os.Chtimes(filepath.Join(string(tree.Notes()), installNote), tree.Begun, tree.Begun); err != nil {
		return err
	}
	return tree.Publish(key, seal)
}

// Obtain gives pkg the tree kept under a key, and returns its folder. If there
// is none, build fills one and says in made what is to be kept with it.
func (h Host) Obtain(
	ctx context.Context,
	key string,
	spec Spec,
	pkg *Package,
	made any,
	build func(context.Context, *cache.Tree) error,
) (string, error) {
	unlock, err := h.Cache.Lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer unlock()
	var tree *cache.Tree
	if !spec.Refresh {
		tree = h.Reuse(key, spec, made)
	}
	if tree != nil {
		pkg.Confirm = func(context.Context) error { return Verify(tree) }
	} else if tree, err = h.Cache.Begin(); err != nil {
		return "", err
	} else {
		ctx, cancel := context.WithTimeout(ctx, h.InstallTimeout)
		defer cancel()
		if err = build(ctx, tree); err == nil {
			err = h.Keep(tree, key, made)
		}
	}
	pkg.AlsoClose(tree.Close)
	pkg.Notes = tree.Notes()
	return tree.Files(), err
}

// Within returns a folder of the tree, or "" if it is missing or a link leads
// to it: a link means one thing in a sandbox, and another on the host.
func Within(tree, dir string) string {
	base, err := filepath.EvalSymlinks(tree)
	if err != nil || !filepath.IsLocal(dir) {
		return ""
	}
	want := filepath.Join(base, dir)
	if actual, err := filepath.EvalSymlinks(want); err != nil || actual != want {
		return ""
	}
	if info, err := os.Stat(want); err != nil || !info.IsDir() {
		return ""
	}
	return want
}

// Head reads the start of a file.
func Head(files fs.FS, name string, most int64) ([]byte, error) {
	f, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, most))
}

// Mkdir makes folders that a sandbox can read, whatever the umask.
func Mkdir(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// MkdirTemp is [os.MkdirTemp] for a folder that a sandbox can read.
func MkdirTemp(parent, pattern string) (string, error) {
	dir, err := os.MkdirTemp(parent, pattern)
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// WriteFile writes a file that a sandbox can read, whatever the umask.
func WriteFile(file string, content []byte) error {
	if err := os.WriteFile(file, content, 0o644); err != nil {
		return err
	}
	return os.Chmod(file, 0o644)
}

// Create writes a file that a sandbox can read, and its digest.
func Create(file string, sum hash.Hash, write func(io.Writer) error) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	if err := write(io.MultiWriter(f, sum)); err != nil {
		_ = f.Close() // the failed write is the error to report
		return err
	}
	return errors.Join(f.Chmod(0o644), f.Close())
}

// Save is [Create] for content that must stay within the limits.
func Save(file string, sum hash.Hash, content io.Reader, limits archive.Limits) error {
	return Create(file, sum, func(w io.Writer) error {
		n, err := io.Copy(w, io.LimitReader(content, limits.Bytes+1))
		if err != nil {
			return err
		}
		return limits.Check(0, n)
	})
}

// Snapshot copies a local file, so that what is digested is what is installed.
func Snapshot(local, file string, sum hash.Hash, limits archive.Limits) error {
	f, err := os.Open(local)
	if err != nil {
		return err
	}
	defer f.Close()
	return Save(file, sum, f, limits)
}

// IsFolder reports whether a local package is a working folder.
func IsFolder(local string) bool {
	info, err := os.Stat(local)
	return err == nil && info.IsDir()
}

// Unreadable says whose fault a malformed archive is: the caller's for a local
// file, and otherwise its publisher's. Any other error is returned as it is.
func Unreadable(err error, spec Spec) error {
	switch {
	case !errors.Is(err, archive.ErrMalformed):
		return err
	case spec.Path != "":
		return fmt.Errorf("%s is not a package: %w", spec.Path, err)
	}
	return fault.New(
		observation.InstallFailed,
		"what was published is not a package: "+err.Error(),
		"Try another version, and tell its publisher.",
	)
}
