package pypi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// compile gives every module of a filled environment its bytecode, which is most
// of an install's cost. Each folder of site-packages is compiled once and then
// shared, under a digest of the files that the installer left in it. A wheel that
// writes into another's folder therefore changes the key, and spoils nobody else's.
func (in *installer) compile(ctx context.Context, dir string) error {
	site := filepath.Join(dir, in.site())
	keys, kept := in.folderKeys(site), map[string]*cache.Tree{}
	for name, key := range keys {
		if tree := in.Shared(key); tree != nil {
			defer tree.Close()
			kept[name] = tree
			if err := os.RemoveAll(filepath.Join(site, name)); err != nil {
				return err
			}
		}
	}
	if len(keys) > 0 {
		in.progress(fmt.Sprintf("compiling %d of %d Python packages", len(keys)-len(kept), len(keys)))
	}
	// With -I and -S nothing of the package's is imported. A file that does not
	// compile fails again when it is used, so the exit status means nothing.
	c := inEnvironment(in.python, sandbox.Mount{Source: dir, Target: source.AppDir, Mode: sandbox.Writable})
	c.Args = []string{in.python.Path(), "-I", "-S", "-m", "compileall", "-qq", "-j4", "-x", "/tests/", source.AppDir}
	c.Unobserved = true
	if _, err := in.Run(ctx, c, nil); err != nil {
		return err
	}
	// From here on no sandbox may write to the environment.
	for name, key := range keys {
		folder := filepath.Join(site, name)
		if tree := kept[name]; tree != nil {
			if err := cmp.Or(source.Mkdir(folder), source.Link(tree.Files(), folder)); err != nil {
				return err
			}
		} else if tree, err := in.Share(key, func(files string) error { return source.Link(folder, files) }); err == nil {
			tree.Close() // sharing only saves time
		}
	}
	return nil
}

// folderKeys returns the key of each folder in site that can be shared.
func (in *installer) folderKeys(site string) map[string]string {
	keys := map[string]string{}
	entries, _ := os.ReadDir(site) // then there is nothing to share
	for _, entry := range entries {
		// The bytecode in __pycache__ is of files that lie outside it.
		if !entry.IsDir() || entry.Name() == "__pycache__" || filepath.Ext(entry.Name()) == ".dist-info" {
			continue
		}
		digest, err := digestFolder(filepath.Join(site, entry.Name()))
		if err != nil {
			return nil // through a link, one folder's bytecode could be written into another
		}
		keys[entry.Name()] = cache.Key(layout, "compiled", in.python.Key(), in.python.Program, entry.Name(), digest)
	}
	return keys
}

func digestFolder(dir string) (string, error) {
	sum, buffer := sha256.New(), make([]byte, 256<<10)
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			fmt.Fprintf(sum, "%q\n", file[len(dir):])
			return nil
		case !info.Mode().IsRegular():
			return errors.ErrUnsupported
		}
		fmt.Fprintf(sum, "%q %v %d\n", file[len(dir):], info.Mode(), info.Size())
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.CopyBuffer(sum, io.LimitReader(f, info.Size()), buffer)
		return err
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// fetch returns a dependency's file. One with a digest is downloaded once, and kept.
func (p *proxy) fetch(ctx context.Context, f file) (*os.File, error) {
	digest, _ := f.digest()
	if digest == "" {
		saved := filepath.Join(p.spool, cache.Key(f.URL))
		if earlier, err := os.Open(saved); err == nil {
			return earlier, nil
		}
		if err := p.index.download(ctx, f, saved, p.Limits); err != nil {
			return nil, errors.Join(err, os.RemoveAll(saved))
		}
		return os.Open(saved)
	}
	// The index and the name count too, so that one project's claim cannot bring in another's file.
	key := cache.Key(layout, "file", f.index.Redacted(), f.Name, digest)
	tree, err := p.host.Share(key, func(files string) error {
		return p.index.download(ctx, f, filepath.Join(files, "file"), p.Limits)
	})
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	return os.Open(filepath.Join(tree.Files(), "file"))
}
