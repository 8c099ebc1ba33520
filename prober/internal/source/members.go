package source

import (
	"crypto/sha256"
	"fmt"
	"io"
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
	// Own marks the package that is probed. There are more than one if its release has other wheels or build scripts.
	Own bool `json:",omitempty"`
	// Digest stands for the member's files, and was computed or verified here. It is "" if there is none.
	Digest string `json:",omitempty"`
	// Dir is a folder on the host, or "" if the files could not be had. Paths are the files
	// and folders in it that are the member's, and are nil if all are. See [Member.Files].
	Dir   string   `json:",omitempty"`
	Paths []string `json:",omitempty"`
	// Except are the files and folders in it that belong to other members.
	Except  []string `json:",omitempty"`
	License string   `json:",omitempty"`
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
	except := map[string]bool{}
	for _, name := range m.Except {
		except[name] = true
	}
	for _, top := range tops {
		// What cannot be listed cannot be loaded in a sandbox either.
		_ = filepath.WalkDir(filepath.Join(m.Dir, top), func(file string, entry fs.DirEntry, _ error) error {
			if entry == nil {
				return nil
			}
			name, _ := filepath.Rel(m.Dir, file) // the walk began there
			if entry.IsDir() && m.Ecosystem != observation.PyPI && isNestedPackage(m.Dir, name) {
				return fs.SkipDir
			}
			if entry.IsDir() && except[name] {
				return fs.SkipDir
			}
			if entry.Type().IsRegular() && !except[name] {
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

// Probed stands for the probed package's ID in the NeededBy of a member that is
// yet to be added to a package. A kept tree may serve projects of several names.
const Probed = "."

// SetMembers sets Members: the package itself, whose files have the digest, and then the rest.
// Their folders are named from the top of tree, and one that is Own takes the package's name.
func (p *Package) SetMembers(digest, tree string, rest []Member) {
	own := Member{
		Ecosystem: p.Facts.Ecosystem, Name: p.Facts.Name, Version: p.Version, Own: true,
		Digest: digest, Dir: p.Dir, Scripts: p.Facts.InstallScripts,
	}
	p.Members = []Member{own}
	p.AddMembers(tree, rest)
}

// AddMembers adds to the members of a package after [Package.SetMembers].
func (p *Package) AddMembers(tree string, rest []Member) {
	for _, m := range rest {
		if m.Dir != "" {
			m.Dir = filepath.Join(tree, m.Dir)
		}
		if m.Own {
			m.Name, m.Version = p.Facts.Name, p.Version
		}
		m.NeededBy = p.named(m.NeededBy)
		p.Members = append(p.Members, m)
	}
}

// Pin records the whole tree in the evidence.
func (p *Package) Pin(pins []observation.Pin) {
	p.Facts.Tree = slices.Clone(pins)
	for i, pin := range pins {
		if pin.Own {
			pin.Name, pin.Version, pin.License = p.Facts.Name, p.Version, p.Facts.License
		}
		pin.NeededBy = p.named(pin.NeededBy)
		p.Facts.Tree[i] = pin
	}
}

// named returns IDs in order, each once, with the package's own in place of [Probed].
func (p *Package) named(ids []string) []string {
	ids = slices.Clone(ids)
	for i, id := range ids {
		if id == Probed {
			ids[i] = p.Facts.Name + "@" + p.Version
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Sum computes a digest of the member's files, whose folder is named from the top of
// tree. Python's bytecode is left out, as it holds times. It is "" if a file cannot be read.
func (m Member) Sum(tree string) string {
	m.Dir = filepath.Join(tree, m.Dir)
	sum, buffer := sha256.New(), make([]byte, 64<<10)
	for _, name := range m.Files() {
		if path.Base(path.Dir(name)) == "__pycache__" && path.Ext(name) == ".pyc" {
			continue
		}
		f, err := os.Open(filepath.Join(m.Dir, name))
		if err != nil {
			return ""
		}
		content := sha256.New()
		_, err = io.CopyBuffer(content, struct{ io.Reader }{f}, buffer) // a File would make a buffer of its own
		f.Close()
		if err != nil {
			return ""
		}
		fmt.Fprintf(sum, "%q %x\n", name, content.Sum(nil))
	}
	return fmt.Sprintf("files:%x", sum.Sum(nil))
}

// NodePackages returns the folders within a tree that are packages under some node_modules.
func NodePackages(tree string) (places []string) {
	// What cannot be listed cannot be loaded in a sandbox either.
	_ = fs.WalkDir(os.DirFS(tree), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && isNestedPackage(tree, name) {
			places = append(places, name)
		}
		return nil
	})
	return places
}
