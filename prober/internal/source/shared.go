package source

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
)

// Shared returns the files that all trees share under a key, or nil if there are
// none or they are damaged. Trees are made of links to them, which is safe because
// nothing writes to a tree: a server's writes go to a layer, and install scripts get a copy.
func (h Host) Shared(key string) *cache.Tree {
	tree := h.Cache.Open(key)
	if tree != nil && Verify(tree) != nil {
		tree.Close()
		return nil
	}
	return tree
}

// Share is [Host.Shared], but has fill make the files if they are missing.
func (h Host) Share(key string, fill func(files string) error) (*cache.Tree, error) {
	if tree := h.Shared(key); tree != nil {
		return tree, nil
	}
	return h.ShareAnew(key, fill)
}

// ShareAnew has fill make files, which replace any that are shared under the key.
func (h Host) ShareAnew(key string, fill func(files string) error) (*cache.Tree, error) {
	tree, err := h.Cache.Begin()
	if err != nil {
		return nil, err
	}
	var seal cache.Survey
	if err = fill(tree.Files()); err == nil {
		seal, err = cache.Measure(tree.Files())
	}
	if err == nil {
		err = tree.Publish(key, seal)
	}
	if err != nil {
		tree.Close()
		return nil, err
	}
	return tree, nil
}

// Link fills a folder with links to the files of another, which holds no symbolic link.
func Link(from, to string) error {
	return filepath.WalkDir(from, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || file == from:
			return err
		case entry.IsDir():
			return Mkdir(to + file[len(from):])
		}
		return os.Link(file, to+file[len(from):])
	})
}
