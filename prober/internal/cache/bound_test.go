package cache

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// diskUse is what du would say.
func diskUse(t *testing.T, dir string) (size int64) {
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return size
}

// install begins a tree of small files, which take far more room than their lengths say.
func install(t *testing.T, c *Cache, files int) *Tree {
	tree, err := c.Begin()
	must(t, err)
	for i := range files {
		must(t, os.WriteFile(filepath.Join(tree.Files(), fmt.Sprint(i)), make([]byte, 300), 0o644))
	}
	return tree
}

func publish(t *testing.T, tree *Tree, name any) {
	seal, err := Measure(tree.Files())
	must(t, err)
	must(t, tree.Publish(Key(fmt.Sprint(name)), seal))
}

func has(c *Cache, name any) bool {
	tree := c.Open(Key(fmt.Sprint(name)))
	if tree != nil {
		tree.Close()
	}
	return tree != nil
}

const limit = 2 << 20

func TestACacheNeverHoldsMoreThanItsBoundAndOneInstall(t *testing.T) {
	dir := t.TempDir()
	c := NewBounded(dir, limit, 0)
	held := install(t, c, 100)
	defer held.Close()
	publish(t, held, "held")
	for i := range 30 {
		// Each install is another process's, which has only the tally to go by. Once that is damaged.
		if i == 20 {
			must(t, os.WriteFile(filepath.Join(dir, "tally"), []byte("7"), 0o600))
		}
		tree := install(t, NewBounded(dir, limit, 0), 60)
		if used, one := diskUse(t, dir), diskUse(t, tree.dir); used > limit+one {
			t.Fatalf("during install %d the cache takes %d bytes, and the install %d", i, used, one)
		}
		publish(t, tree, i)
		tree.Close()
	}
	if !has(c, "held") || !has(c, 29) || !has(c, 27) || has(c, 0) {
		t.Error("what is in use and what is newest must stay, and the oldest go")
	}
}

func TestInstallsSideBySideCountAgainstTheBound(t *testing.T) {
	dir := t.TempDir()
	c := NewBounded(dir, limit, 0)
	for i := range 10 {
		tree := install(t, c, 60)
		publish(t, tree, i)
		tree.Close()
	}
	var one int64
	for range 3 {
		tree := install(t, c, 150)
		defer tree.Close()
		tree.Begun, one = time.Now().Add(-time.Minute), diskUse(t, tree.dir)
	}
	c.MakeRoom()
	if used := diskUse(t, dir); used > limit+one || !has(c, 9) {
		t.Errorf("the cache takes %d bytes, and an install %d; the newest tree is kept: %t", used, one, has(c, 9))
	}
}

func TestATreeLargerThanTheBoundGoesOnceItIsOutOfUse(t *testing.T) {
	c := NewBounded(t.TempDir(), 100<<10, 0)
	tree := install(t, c, 60)
	publish(t, tree, "large")
	if !tree.Intact() {
		t.Fatal("it was removed while in use")
	}
	tree.Close()
	must(t, c.EnforceBound())
	if has(c, "large") {
		t.Error("it was kept")
	}
}

func TestPruningSparesATreeThatIsJustBeingBegun(t *testing.T) {
	c := NewBounded(t.TempDir(), 1, 0)
	var group errgroup.Group
	for worker := range 4 {
		group.Go(func() error {
			for i := range 50 {
				tree, err := c.Begin()
				if err != nil {
					return err
				}
				err = tree.Publish(Key(fmt.Sprint(worker, i)), Survey{Files: 1})
				tree.Close()
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
}
