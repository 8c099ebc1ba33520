package program

import (
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
)

var withheldNames = []string{
	".git", ".hg", ".svn", ".jj", ".yarnrc.yml", ".ssh", ".aws", ".gnupg", ".kube", ".docker",
	".mcp.json", ".vscode", ".cursor", ".claude", ".codex", ".gemini", ".zed", ".devin",
	"opencode.json", "opencode.jsonc",
}

// withheld names what a working folder holds beside the program: history, and
// the secrets of its developer and of their MCP clients.
func withheld(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, ".env") || code.HoldsCredentials(name) || slices.Contains(withheldNames, name)
}

// copier copies parts of a folder for a sandbox. A copy can leave files out,
// which a mount cannot, and it does not change while it is probed.
type copier struct {
	root string
	// hidden are places to leave out, and entry a file to keep wherever it lies.
	hidden []string
	entry  string
	// installed is set for a folder of Python packages, whose bytecode is worth keeping.
	installed bool
	// sum, if set, digests the program's own files.
	sum hash.Hash

	from *os.Root
	to   *archive.Writer
}

func (c copier) copy(to string, limits archive.Limits, parts ...string) (err error) {
	if c.from, err = os.OpenRoot(c.root); err != nil {
		return err
	}
	defer c.from.Close()
	if c.to, err = archive.NewWriter(to, limits); err != nil {
		return err
	}
	defer c.to.Close()
	for _, part := range parts {
		if err := filepath.WalkDir(part, c.visit); err != nil {
			return err
		}
	}
	return nil
}

// leavesOut reports whether a place is to be missing from the copy.
func (c copier) leavesOut(place, name string, isDir bool) bool {
	has := func(marker string) bool { return isDir && isFile(filepath.Join(place, marker)) }
	switch {
	case slices.ContainsFunc(strings.Split(name, "/"), withheld), slices.Contains(c.hidden, place):
		return true
	case c.installed || strings.Contains("/"+name+"/", "/"+modules+"/") || name == ".":
		return false
	case within(c.entry, place):
		return false
	}
	// A build's cache can be huge, so of one that holds the program only that is kept.
	for dir := filepath.Dir(place); within(c.entry, dir) && dir != c.root && within(dir, c.root); dir = filepath.Dir(dir) {
		if isFile(filepath.Join(dir, "CACHEDIR.TAG")) {
			return true
		}
	}
	return filepath.Base(name) == "__pycache__" || has("pyvenv.cfg") || has("CACHEDIR.TAG")
}

func (c copier) visit(place string, entry fs.DirEntry, err error) error {
	// What is gone, or is not ours to read, the program could not read either.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	name, err := filepath.Rel(c.root, place)
	switch {
	case err != nil:
		return err
	case c.leavesOut(place, name, entry.IsDir()):
		if entry.IsDir() {
			return fs.SkipDir
		}
	case entry.IsDir():
		return c.to.Folder(name)
	case entry.Type() == fs.ModeSymlink:
		return c.link(place, name)
	case entry.Type().IsRegular():
		return c.file(name)
	}
	return nil
}

// link keeps a link only if it leads to something within the root.
func (c copier) link(place, name string) error {
	real, _ := filepath.EvalSymlinks(place) // then it leads nowhere
	if !within(real, c.root) {
		return nil
	}
	target, err := filepath.Rel(filepath.Dir(place), real)
	if err != nil {
		return err
	}
	return c.to.Link(name, target)
}

func (c copier) file(name string) error {
	f, err := c.from.Open(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := c.to.Count(name, info.Size()); err != nil {
		return err
	}
	content := io.LimitReader(f, info.Size())
	if c.sum != nil && !strings.Contains("/"+name, "/"+modules+"/") {
		fmt.Fprintf(c.sum, "%q %d\n", name, info.Size())
		content = io.TeeReader(content, c.sum)
	}
	if err := c.to.File(name, info.Mode()&0o111 != 0, content); err != nil {
		return err
	}
	// Python trusts bytecode only as long as its source has the same time.
	return c.to.Touch(name, info.ModTime())
}
