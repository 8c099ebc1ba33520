package install

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// gatherData brings into a tree the data that the server has kept beside its code elsewhere.
func (c Cache) gatherData(t *tree, kind ecosystem) error {
	if err := os.Remove(t.datalessFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	server := filepath.Dir(t.dir)
	if adopted := filepath.Join(server, "adopted"); !exists(adopted) {
		if err := c.adopt(t, kind.launcherCopies()); err != nil {
			return err
		}
		if err := os.WriteFile(adopted, nil, 0o600); err != nil {
			return err
		}
	}
	for _, other := range treesIn(server) {
		if other.dir == t.dir || other.dataless() {
			continue
		}
		if err := c.takeOver(t, other); err != nil {
			return err
		}
	}
	return nil
}

// takeOver moves another tree's data into t. If a session still runs that tree, both get links
// to the same files, and a later launch takes what it has written since.
func (c Cache) takeOver(t, other *tree) error {
	running, recorded := other.running(), other.load()
	if !recorded {
		other.record = t.record
	}
	s := other.survey()
	left := running || s.partial
	for _, name := range s.data {
		if _, installed := t.record.Files[name]; installed && !recorded && other.key() != t.key() {
			continue // it may only be another release's copy
		}
		place := t.placeFor(name)
		if place == "" {
			left = true
			continue
		}
		if err := c.link(other.path(name), t, place, running); err != nil {
			return err
		}
	}
	if left {
		return nil
	}
	// The rest only saves room and time.
	if other.markDataless() == nil {
		if !recorded || other.evicted() || s.damage != "" {
			other.evict()
		}
	}
	return nil
}

// link gives t a file of data, and takes it from its old place unless that is in use. Of two
// different files the one that was written last counts, and the other is set aside.
func (c Cache) link(file string, t *tree, place string, inUse bool) error {
	theirs, err := os.Lstat(file)
	if err != nil && inUse {
		return nil // its session has removed it meanwhile
	} else if err != nil {
		return err
	}
	ours := t.dataAt(place)
	switch {
	case ours == nil:
		err = t.receive(place, func(draft string) error { return os.Link(file, draft) })
	case os.SameFile(ours, theirs):
	case theirs.ModTime().After(ours.ModTime()):
		if err = c.setAside(t, t.path(place), ours); err == nil {
			err = t.receive(place, func(draft string) error { return os.Link(file, draft) })
		}
	case !inUse:
		err = c.setAside(t, file, theirs)
	}
	if err != nil || inUse {
		return err
	}
	return os.Remove(file)
}

func (c Cache) setAside(t *tree, file string, info fs.FileInfo) error {
	aside := filepath.Join(filepath.Dir(t.dir), "superseded", fmt.Sprint(info.ModTime().UnixNano()), info.Name())
	if err := os.MkdirAll(filepath.Dir(aside), 0o700); err != nil {
		return err
	}
	if err := os.Link(file, aside); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	c.Say(fmt.Sprintf("two sessions have each written their own %s, and the older is kept as %s", info.Name(), aside))
	return nil
}

// dataAt describes the user's file at a place. It is nil if there is none, or only the package's own.
func (t *tree) dataAt(place string) fs.FileInfo {
	info, err := os.Lstat(t.path(place))
	if err != nil {
		return nil
	}
	if installed, recorded := t.record.Files[place]; recorded && installed.matches(t.path(place), info) {
		return nil
	}
	return info
}

// receive puts at a place, in one step, the file that create makes.
func (t *tree) receive(place string, create func(draft string) error) error {
	draft := filepath.Join(t.dir, "incoming")
	_ = os.Remove(draft) // a killed guard may have left one
	defer os.Remove(draft)
	if err := os.MkdirAll(filepath.Dir(t.path(place)), 0o700); err != nil {
		return err
	}
	if err := create(draft); err != nil {
		return err
	}
	return os.Rename(draft, t.path(place))
}

// placeFor returns where another tree's file of data belongs in t, or "" if it would get in the way of code.
func (t *tree) placeFor(name string) string {
	// The folder of a virtual environment's packages is named after its Python.
	if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && parts[0] == "lib" {
		if sites := sitesIn(t.files()); len(sites) > 0 && strings.HasPrefix(parts[1], "python") {
			name = path.Join(path.Dir(sites[0]), parts[2])
		}
	}
	if installed, recorded := t.record.Files[name]; recorded {
		if installed.Editable {
			return name
		}
		return ""
	}
	// An empty package further down would hide the real one from Node.
	hides := strings.Count(name, "node_modules/") > 1 && t.record.inUnexpectedPackage(name)
	if hides || t.record.wouldLoad(name) {
		return ""
	}
	if info, err := os.Lstat(t.path(name)); err == nil && !info.Mode().IsRegular() {
		return ""
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if info, err := os.Lstat(t.path(folder)); err == nil && !info.IsDir() {
			return ""
		}
	}
	return name
}

// launcherCopy is an install of the package in its launcher's cache.
type launcherCopy struct {
	// own are the package's folders within dir.
	dir string
	own []string
	// installedAt is when the launcher wrote its last file.
	installedAt time.Time
}

// data returns the files that the server has written there, and when it last did.
func (l launcherCopy) data() (names []string, written time.Time) {
	for _, folder := range l.own {
		_ = walk(l.dir, folder, func(name string, info fs.FileInfo) error { // what cannot be read stays
			if info.ModTime().After(l.installedAt) && !isByproduct(name) && isData(filepath.Join(l.dir, name), info) {
				names = append(names, name)
				written = slices.MaxFunc([]time.Time{written, info.ModTime()}, time.Time.Compare)
			}
			return nil
		})
	}
	return names, written
}

// adopt copies the data of the launcher's install that was written to last. The launcher keeps its own.
func (c Cache) adopt(t *tree, copies []launcherCopy) error {
	var (
		from   string
		names  []string
		latest time.Time
	)
	for _, l := range copies {
		if found, written := l.data(); written.After(latest) {
			from, names, latest = l.dir, found, written
		}
	}
	for _, name := range names {
		place := t.placeFor(name)
		if place == "" || t.dataAt(place) != nil {
			continue
		}
		copyTo := func(draft string) error { return copyFile(filepath.Join(from, name), draft) }
		if err := t.receive(place, copyTo); err != nil {
			return err
		}
	}
	if len(names) > 0 {
		c.Say("copied the data that it kept in " + from)
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// glob returns the paths within a folder that match a pattern. The folder's own name may hold any character.
func glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are valid
	return names
}
