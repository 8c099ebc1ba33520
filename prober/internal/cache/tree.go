package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// sealNote is the note that marks a tree as finished.
const sealNote = "seal"

// Tree is an installed package, held until Close.
type Tree struct {
	cache *Cache
	dir   string
	lock  *os.File
	seal  Survey
	// Begun is zero for a tree that was opened.
	Begun time.Time
}

// Begin returns an empty tree, which Close removes unless it was published.
func (c *Cache) Begin() (*Tree, error) {
	trees, err := c.folder("trees")
	if err != nil {
		return nil, err
	}
	c.swept.Do(func() { _ = c.sweep() }) // it only saves room
	// A tree is not locked at the moment that it is made, so sweeps must wait.
	folder, err := os.Open(trees)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_SH); err != nil {
		return nil, err
	}
	t := &Tree{cache: c, Begun: time.Now()}
	if t.dir, err = os.MkdirTemp(trees, ""); err != nil {
		return nil, err
	}
	if t.lock, err = hold(t.dir, syscall.LOCK_SH); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(t.Files(), 0o755), os.Chmod(t.Files(), 0o755), os.Mkdir(t.Work(), 0o700)); err != nil {
		t.Close()
		return nil, err
	}
	c.bound.begin(t)
	return t, nil
}

// sweep removes the unfinished trees that nobody holds, which a killed install leaves.
func (c *Cache) sweep() error {
	dir, err := c.folder("trees")
	if err != nil {
		return err
	}
	folder, err := hold(dir, syscall.LOCK_EX)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil // a tree is being begun; the next sweep will do
	} else if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	folder.Close()
	for _, name := range names {
		t := Tree{dir: filepath.Join(dir, name)}
		if t.sealed() {
			continue
		}
		// Its maker may have finished in between.
		if lock, busy := hold(t.dir, syscall.LOCK_EX); busy == nil {
			if !t.sealed() {
				err = errors.Join(err, removeAll(t.dir))
			}
			lock.Close()
		}
	}
	return err
}

func (t *Tree) sealed() bool {
	_, err := os.Stat(filepath.Join(string(t.Notes()), sealNote))
	return err == nil
}

// Open returns the tree published under a key, or nil.
func (c *Cache) Open(key string) *Tree {
	var name string
	if !c.Notes().Load(key, &name) {
		return nil
	}
	t := &Tree{cache: c, dir: filepath.Join(c.dir, "trees", filepath.Base(name))}
	var err error
	if t.lock, err = hold(t.dir, syscall.LOCK_SH); err != nil {
		return nil
	}
	if !t.Notes().Load(sealNote, &t.seal) {
		t.Close()
		return nil
	}
	_ = os.Chtimes(t.dir, time.Time{}, time.Now()) // only pruning goes by it
	return t
}

// Files is the folder that holds the tree itself.
func (t *Tree) Files() string { return filepath.Join(t.dir, "files") }

// Work is a folder for use while the tree is built. Publish removes it.
func (t *Tree) Work() string { return filepath.Join(t.dir, "work") }

// Notes are kept and removed with the tree.
func (t *Tree) Notes() Notes { return Notes(filepath.Join(t.dir, "notes")) }

// Publish makes the tree, which must not change again, the one for its key.
func (t *Tree) Publish(key string, seal Survey) error {
	if err := removeAll(t.Work()); err != nil {
		return err
	}
	if err := t.Notes().Save(sealNote, seal); err != nil {
		return err
	}
	replaced := t.cache.Open(key)
	if err := t.cache.Notes().Save(key, filepath.Base(t.dir)); err != nil {
		return err
	}
	t.seal = seal
	if replaced != nil {
		replaced.Discard()
		replaced.Close()
	}
	t.cache.published(t)
	return nil
}

// Intact reports whether the tree is still as it was published.
func (t *Tree) Intact() bool {
	now, err := Measure(t.Files())
	return err == nil && now == t.seal
}

// Discard withdraws the tree. It is removed once nobody holds it.
func (t *Tree) Discard() { _ = os.Remove(filepath.Join(string(t.Notes()), sealNote)) }

// Size returns what a published tree holds.
func (t *Tree) Size() (files int, bytes int64) { return t.seal.Files, t.seal.Bytes }

// Close lets go of the tree.
func (t *Tree) Close() {
	t.lock.Close()
	if !t.Begun.IsZero() {
		t.cache.bound.end(t)
	}
	if !t.Notes().Load(sealNote, new(Survey)) {
		_, _ = removeUnused(t.dir) // Prune takes what is left
	}
}

func removeUnused(dir string) (bool, error) {
	lock, err := hold(dir, syscall.LOCK_EX)
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	// The seal goes first, so that an interrupted removal leaves nothing usable.
	return true, errors.Join(os.RemoveAll(filepath.Join(dir, "notes")), removeAll(dir))
}

// removeAll also removes folders that a package made read-only.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
