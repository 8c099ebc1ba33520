package pypi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// compiler writes the bytecode of each file in a list under that file's number. It is run with -I and
// -S, so nothing of the package's is imported. A file that does not compile fails again when it is used.
const compiler = `import gc, os, py_compile, warnings
gc.disable()
warnings.simplefilter("ignore")
with open("/out/list", "rb") as f:
    names = f.read().split(b"\0")
for number, name in enumerate(names):
    try:
        py_compile.compile(os.fsdecode(name), "/out/%d" % number, doraise=True)
    except Exception:
        pass
`

// sharedFolder is a folder of site-packages that other trees may have too. Its key is a digest
// of the files that the installer left in it, so a wheel that writes into another's folder
// changes the key, and spoils nobody else's.
type sharedFolder struct {
	key string
	// kept is set while the cache has the folder with all of its bytecode.
	kept bool
}

// linkShared replaces each folder of site-packages that the cache has with links to the cache's
// copy, which has the bytecode of earlier trees. From here on no sandbox may write to the environment.
func (in *installer) linkShared(site string, keys map[string]string) (map[string]*sharedFolder, error) {
	folders := map[string]*sharedFolder{}
	for name, key := range keys {
		tree, folder := in.Shared(key), filepath.Join(site, name)
		folders[name] = &sharedFolder{key: key, kept: tree != nil}
		if tree == nil {
			continue
		}
		err := replaceWithLinks(folder, tree.Files())
		tree.Close()
		if err != nil {
			return nil, err
		}
	}
	return folders, nil
}

// replaceWithLinks empties a folder and fills it with links to the files in from.
func replaceWithLinks(folder, from string) error {
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := source.Mkdir(folder); err != nil {
		return err
	}
	return source.Link(from, folder)
}

// share keeps the folders that are new or have gained bytecode.
func (in *installer) share(site string, folders map[string]*sharedFolder) {
	for name, folder := range folders {
		if folder.kept {
			continue
		}
		link := func(files string) error { return source.Link(filepath.Join(site, name), files) }
		if tree, err := in.ShareAnew(folder.key, link); err == nil {
			tree.Close() // sharing only saves time
		}
	}
}

// lackingBytecode returns the modules that the server may import and that have no bytecode.
// Bytecode that came in a wheel stays, since it is what a user's Python would run.
func (in *installer) lackingBytecode(dir string, of subject, own source.Member) []string {
	g := newImportGraph(filepath.Join(dir, in.site()))
	if own.Dir != "" {
		own.Dir = g.site
		g.addOwn(own.Files())
	}
	// A package's program may lie in one of its dependencies.
	g.addScripts(filepath.Join(dir, "bin"), of.programs)
	project := source.Member{Ecosystem: observation.PyPI, Dir: of.project, Except: []string{".git", ".venv", "venv"}}
	g.addScripts(of.project, slices.DeleteFunc(project.Files(), func(name string) bool { return !isPython(name) }))
	return slices.DeleteFunc(g.closure(), func(name string) bool { return g.files[in.bytecodeOf(name)] })
}

func (in *installer) bytecodeOf(name string) string {
	stem := strings.TrimSuffix(path.Base(name), ".py")
	return path.Join(
		path.Dir(name),
		"__pycache__",
		fmt.Sprintf("%s.cpython-3%d.pyc", stem, source.Minor(in.python.Version)),
	)
}

// compile gives modules their bytecode, and notes which folders have gained any.
func (in *installer) compile(ctx context.Context, dir string, names []string, folders map[string]*sharedFolder) error {
	const mostCompilers, fewestForEach = 4, 200
	if len(names) == 0 {
		return nil
	}
	in.progress(fmt.Sprintf("compiling %d Python modules", len(names)))
	// They are dealt out in turn, since large modules lie side by side.
	lists := make([][]string, min(mostCompilers, runtime.GOMAXPROCS(0), 1+len(names)/fewestForEach))
	for i, name := range names {
		lists[i%len(lists)] = append(lists[i%len(lists)], name)
		top, _, _ := strings.Cut(name, "/")
		if folder := folders[top]; folder != nil {
			folder.kept = false
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, list := range lists {
		group.Go(func() error { return in.compileList(ctx, dir, list) })
	}
	return group.Wait()
}

func (in *installer) compileList(ctx context.Context, dir string, names []string) error {
	out, err := in.folder()
	if err != nil {
		return err
	}
	var paths []string
	for _, name := range names {
		paths = append(paths, path.Join(source.AppDir, in.site(), name))
	}
	if err := os.WriteFile(filepath.Join(out, "list"), []byte(strings.Join(paths, "\x00")), 0o644); err != nil {
		return err
	}
	c := inEnvironment(in.python,
		sandbox.Mount{Source: out, Target: "/out", Mode: sandbox.Writable}, sandbox.Mount{Source: dir, Target: source.AppDir})
	c.Args, c.Unobserved = []string{in.python.Path(), "-I", "-S", "-c", compiler}, true
	if _, err := in.Run(ctx, c, nil); err != nil {
		return err
	}
	for number, name := range names {
		made, to := filepath.Join(out, strconv.Itoa(number)), filepath.Join(dir, in.site(), in.bytecodeOf(name))
		if info, err := os.Lstat(made); err != nil || !info.Mode().IsRegular() {
			continue
		}
		// A wheel may have something else in either place, and then the module does without.
		if ensureFolder(filepath.Dir(to)) {
			_ = os.Link(made, to)
		}
	}
	return nil
}

// ensureFolder makes a folder if it is missing, and reports whether one is there that is no link.
func ensureFolder(dir string) bool {
	info, err := os.Lstat(dir)
	if err != nil {
		_ = source.Mkdir(dir) // another compiler may have just made it
		info, err = os.Lstat(dir)
	}
	return err == nil && info.IsDir()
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
		if err == nil {
			keys[entry.Name()] = cache.Key(layout, "folder", in.python.Key(), in.python.Program, entry.Name(), digest)
		}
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
