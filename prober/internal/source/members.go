package source

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Member is one package of an installed tree.
type Member struct {
	// Ecosystem is npm or PyPI, except for the probed package of a bundle or an image.
	Ecosystem     observation.Ecosystem
	Name, Version string
	// Own marks the package that is probed. There are more than one if its release has other wheels.
	Own bool `json:",omitempty"`
	// Digest stands for the member's files, and was computed or verified here. It is "" if there is none.
	Digest string `json:",omitempty"`
	// Dir is a folder on the host, or "" if the files could not be had. Paths are the files
	// and folders in it that are the member's, and are nil if all are. See [Member.Files].
	Dir   string   `json:",omitempty"`
	Paths []string `json:",omitempty"`
	// NeededBy holds the [Member.ID] of each member that depends on it, sorted.
	NeededBy []string             `json:",omitempty"`
	Scripts  []observation.Script `json:",omitempty"`
	// NotRun is set for files that were fetched only to be read, and says why, as in
	// "it is for other systems". Other wheels of a release share its name and version.
	NotRun string `json:",omitempty"`
}

// ID is NAME@VERSION.
func (m Member) ID() string { return m.Name + "@" + m.Version }

// Files returns the member's regular files, by their names within Dir. It follows no
// link, and leaves out the packages under node_modules, which are members themselves.
func (m Member) Files() (names []string) {
	if m.Dir == "" {
		return nil
	}
	tops := m.Paths
	if tops == nil {
		tops = []string{"."}
	}
	for _, top := range tops {
		// What cannot be listed cannot be loaded in a sandbox either.
		_ = filepath.WalkDir(filepath.Join(m.Dir, top), func(file string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil
			}
			name, _ := filepath.Rel(m.Dir, file) // the walk began there
			if entry.IsDir() && m.Ecosystem != observation.PyPI && isNestedPackage(m.Dir, name) {
				return fs.SkipDir
			}
			if entry.Type().IsRegular() {
				names = append(names, name)
			}
			return nil
		})
	}
	return names
}

// isNestedPackage reports whether a folder within dir is node_modules/NAME or
// node_modules/@SCOPE/NAME, and has a package.json.
func isNestedPackage(dir, name string) bool {
	parent := path.Dir(name)
	if path.Base(parent)[0] == '@' {
		parent = path.Dir(parent)
	}
	if path.Base(parent) != "node_modules" {
		return false
	}
	info, err := os.Lstat(filepath.Join(dir, name, "package.json"))
	return err == nil && info.Mode().IsRegular()
}

// Chain returns the shortest way by which a member came into the tree, as IDs: the probed
// package first, and the member last. It is the member alone if nothing is known to need it.
func Chain(members []Member, to Member) []string {
	neededBy, own := map[string][]string{}, map[string]bool{}
	for _, m := range members {
		neededBy[m.ID()] = append(neededBy[m.ID()], m.NeededBy...)
		own[m.ID()] = own[m.ID()] || m.Own
	}
	seen := map[string]bool{to.ID(): true}
	for queue := [][]string{{to.ID()}}; len(queue) > 0; queue = queue[1:] {
		chain := queue[0]
		if own[chain[0]] {
			return chain
		}
		for _, id := range neededBy[chain[0]] {
			if !seen[id] {
				seen[id] = true
				queue = append(queue, slices.Concat([]string{id}, chain))
			}
		}
	}
	return []string{to.ID()}
}

// Rooted returns members whose folders were named from the top of a tree, with the host's paths.
func Rooted(tree string, members []Member) []Member {
	members = slices.Clone(members)
	for i, m := range members {
		if m.Dir != "" {
			members[i].Dir = filepath.Join(tree, m.Dir)
		}
	}
	return members
}
