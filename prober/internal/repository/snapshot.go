package repository

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
)

// Snapshot is a repository at one commit.
type Snapshot struct {
	// Revision is the one of those asked for that it is.
	Revision string
	// ActiveAt is the time of the newest commit that was seen.
	ActiveAt time.Time
	commit   *object.Commit
}

// Commit returns the whole hash.
func (s *Snapshot) Commit() string { return s.commit.Hash.String() }

// Open reads a revision of the repository in a folder.
func Open(dir, revision string) (*Snapshot, error) {
	r, err := git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return nil, err
	}
	hash, err := r.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return nil, ErrNoRevision
	}
	commit, err := r.CommitObject(*hash)
	if err != nil {
		return nil, err
	}
	return &Snapshot{Revision: revision, ActiveAt: commit.Committer.When.UTC(), commit: commit}, nil
}

// Extract writes the commit's regular files into a folder. Links and submodules
// are left out.
func (s *Snapshot) Extract(ctx context.Context, root *os.Root, limits archive.Limits) error {
	tree, err := s.commit.Tree()
	if err != nil {
		return err
	}
	x := extraction{root: root, limits: limits}
	return x.writeTree(ctx, tree, ".")
}

// extraction counts what has been written against the limits.
type extraction struct {
	root    *os.Root
	limits  archive.Limits
	entries int
	size    int64
}

func (x *extraction) writeTree(ctx context.Context, tree *object.Tree, dir string) error {
	for _, entry := range tree.Entries {
		// Every entry counts, since a few trees can name each other a billion times.
		x.entries++
		if err := errors.Join(ctx.Err(), x.limits.Check(x.entries, x.size)); err != nil {
			return err
		}
		if err := x.writeEntry(ctx, tree, entry, path.Join(dir, entry.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (x *extraction) writeEntry(ctx context.Context, tree *object.Tree, entry object.TreeEntry, name string) error {
	const longestPath = 1024
	unsafeName := strings.Contains(entry.Name, "/") || slices.Contains([]string{"", ".", "..", ".git"}, entry.Name)
	switch {
	case len(name) > longestPath || unsafeName:
		return nil
	case entry.Mode == filemode.Dir:
		sub, err := tree.Tree(entry.Name)
		if err != nil {
			return err
		}
		if err := x.root.Mkdir(name, 0o700); err != nil {
			return err
		}
		return x.writeTree(ctx, sub, name)
	case entry.Mode.IsFile() && entry.Mode != filemode.Symlink:
		file, err := tree.TreeEntryFile(&entry)
		if err != nil {
			return err
		}
		x.size += file.Size
		if err := x.limits.Check(x.entries, x.size); err != nil {
			return err
		}
		return writeFile(x.root, name, file)
	}
	return nil
}

func writeFile(root *os.Root, name string, file *object.File) error {
	content, err := file.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	out, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}

// Licence returns the name of the first licence file in any of the folders, or "".
func Licence(files fs.FS, dirs ...string) string {
	for _, dir := range dirs {
		entries, _ := fs.ReadDir(files, dir) // a folder that cannot be read shows none
		for _, e := range entries {
			if regexp.MustCompile(`(?i)^((un)?licen[sc]e|copying)`).MatchString(e.Name()) {
				return path.Join(dir, e.Name())
			}
		}
	}
	return ""
}

// Locate returns the shallowest folder whose package.json or pyproject.toml
// names the package, or "".
func Locate(files fs.FS, name string) (dir string) {
	const largest = 1 << 20
	spelt := strings.NewReplacer("-", "[-_.]", "_", "[-_.]").Replace(regexp.QuoteMeta(name))
	names, err := regexp.Compile(`(?im)(^|[{,\s])"?name"?\s*[:=]\s*["']` + spelt + `["']`)
	if err != nil {
		return ""
	}
	_ = fs.WalkDir(files, ".", func(file string, e fs.DirEntry, err error) error {
		if err != nil {
			return fs.SkipDir
		}
		hidden := file != "." && strings.HasPrefix(e.Name(), ".")
		if e.IsDir() && (e.Name() == "node_modules" || hidden) {
			return fs.SkipDir
		}
		isManifest := e.Name() == "package.json" || e.Name() == "pyproject.toml"
		shallower := dir == "" || len(path.Dir(file)) < len(dir)
		if !isManifest || !shallower {
			return nil
		}
		if info, _ := e.Info(); info != nil && info.Mode().IsRegular() && info.Size() < largest {
			if text, _ := fs.ReadFile(files, file); names.Match(text) {
				dir = path.Dir(file)
			}
		}
		return nil
	})
	return dir
}
