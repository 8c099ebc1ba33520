// Package lockfile keeps approved manifests in a file that belongs in version
// control: sorted, indented and free of secrets, and changed only when a server
// really does.
package lockfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// DefaultName is the file's name unless another is given.
const DefaultName = "mcpsonde.lock"

const (
	version   = 1
	mostBytes = 512 << 20
)

// File is a set of locked servers.
type File struct {
	Version int     `json:"lock_version"`
	Servers []Entry `json:"servers"`
}

// Put adds entries, in place of any older ones for the same server and recipe.
// An older one's wording stays if only what changes by itself has changed.
func (f *File) Put(entries ...Entry) {
	identity := func(e Entry) string {
		server := e.Server
		if strings.Contains(e.Target, "${") {
			server = e.Target // its id lacks what the reference stands for
		}
		return fmt.Sprintf("%q %q %q %q %q", server, e.Args, e.Env, e.Headers, e.Bin)
	}
	exact := func(e Entry) string { return e.Target + " " + identity(e) }
	older := map[string]Entry{}
	for _, e := range f.Servers {
		older[exact(e)] = e
	}
	entries = slices.Clone(entries)
	replaced := map[string]bool{}
	for i, e := range entries {
		replaced[identity(e)], replaced[e.Order("").Key()+e.Bin] = true, true
		if old, ok := older[exact(e)]; ok {
			entries[i] = e.inWordsOf(old)
		}
	}
	f.Servers = slices.DeleteFunc(f.Servers, func(e Entry) bool {
		return replaced[identity(e)] || replaced[e.Order("").Key()+e.Bin]
	})
	f.Servers = append(f.Servers, entries...)
	slices.SortStableFunc(f.Servers, func(a, b Entry) int { return strings.Compare(exact(a), exact(b)) })
	f.Servers = slices.CompactFunc(f.Servers, func(a, b Entry) bool { return exact(a) == exact(b) })
}

// Read reads a file. The error for one that is missing wraps [fs.ErrNotExist].
func Read(path string) (*File, error) {
	text, err := textfile.Read(path, mostBytes)
	if err != nil {
		return nil, err
	}
	var f File
	err = json.Unmarshal(text, &f)
	switch syntax, broken := errors.AsType[*json.SyntaxError](err); {
	case broken && bytes.Contains(text, []byte("\n<<<<<<<")):
		return nil, fmt.Errorf("%s has an unresolved merge conflict", path)
	case broken:
		return nil, fmt.Errorf("%s, line %d: %w", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	case f.Version > version:
		return nil, fmt.Errorf("%s was written by a newer mcpsonde: upgrade to read it", path)
	case err != nil:
		return nil, fmt.Errorf("%s is not a lock file: %w", path, err)
	case f.Version != version:
		return nil, fmt.Errorf(`%s is not a lock file: it has no "lock_version"`, path)
	}
	if err := uniqueKeys(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, e := range f.Servers {
		if e.Target == "" || e.Manifest.Tools == nil {
			return nil, fmt.Errorf("%s: server %d has no target or no list of tools", path, i+1)
		}
		f.Servers[i].Server = prober.CanonicalServer(e.Server)
	}
	return &f, nil
}

// uniqueKeys looks as deep as an entry's manifest, but not into its lists. Those
// are the server's words, which are kept whole even if they repeat a key.
func uniqueKeys(text []byte) error {
	const manifestDepth = 4
	document, err := observation.ParseValue(text, 2*observation.MaxDepth)
	if err != nil {
		return err
	}
	return textfile.UniqueKeys(document, manifestDepth)
}

// ReadOrNew is [Read], with an empty file for one that is missing.
func ReadOrNew(path string) (*File, error) {
	f, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &File{}, nil
	}
	return f, err
}

// Write replaces the file in one step. Invisible characters are written as
// escapes, so that a reviewer sees them.
func (f *File) Write(path string) error {
	f.Version = version
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	out, err := os.CreateTemp(filepath.Dir(path), ".mcpsonde-")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	if err := errors.Join(visible.WriteJSON(out, f), out.Chmod(0o644), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), path)
}
