package npm

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// placed is a member at its place in a tree, with the names that it asks for.
type placed struct {
	source.Member
	needs []string
}

// manifestAt reads the package.json in a folder. One that has none, or a link for one, says nothing.
func manifestAt(dir string) manifest {
	m := manifest{files: os.DirFS(dir)}
	if info, err := os.Lstat(filepath.Join(dir, "package.json")); err == nil && info.Mode().IsRegular() {
		m, _ = readManifest(m.files) // Node says what is wrong with it
	}
	return m
}

// placedAt describes the package in a folder of a tree by its own word.
func placedAt(tree, place string) placed {
	m := manifestAt(filepath.Join(tree, place))
	member := m.member(place)
	member.Digest = member.Sum(tree)
	return placed{member, m.needs()}
}

func (m manifest) member(place string) source.Member {
	return source.Member{
		Ecosystem: observation.NPM, Name: cmp.Or(m.Get("name").Str(), nameAt(place)), Version: m.Get("version").Str(),
		Dir: place, Scripts: m.scripts(), License: m.license(),
	}
}

func (m manifest) license() string { return fmt.Sprintf("%.100s", textOr(m.Get("license"), "type")) }

// Identify names the package in a folder of a tree, and reports whether it may be a published one.
func Identify(tree, place string) (_ source.Member, published bool) {
	m := manifestAt(filepath.Join(tree, place))
	member := m.member(place)
	return member, validName(member.Name) && !m.Get("private").BoolOr(false)
}

// Members describes the packages at some places of a tree that was installed by somebody
// else, for [source.Package.SetMembers]. own is the place of the project that they are for.
func Members(tree, own string, places []string) []source.Member {
	packages := map[string]placed{}
	for _, place := range places {
		packages[place] = placedAt(tree, place)
	}
	packages[own] = placed{needs: manifestAt(filepath.Join(tree, own)).needs()}
	return connect(packages, own)
}

// dependents returns, for each place, the IDs of the packages that load what is there.
func dependents(packages map[string]placed, own string) map[string][]string {
	places := slices.Sorted(maps.Keys(packages))
	tree, byName := lock{Packages: map[string]locked{}}, map[string]string{}
	for _, place := range places {
		tree.Packages[place], byName[packages[place].Name] = locked{}, place
	}
	neededBy := map[string][]string{}
	for _, from := range places {
		id := packages[from].ID()
		if from == own {
			id = source.Probed
		}
		for _, name := range packages[from].needs {
			// Under pnpm and in a workspace, it is a link that leads to the package.
			to := cmp.Or(tree.find(from, name), byName[name])
			neededBy[to] = append(neededBy[to], id)
		}
	}
	return neededBy
}

// connect returns the packages, but for the one at own, each with those that need it. Copies of one package become one.
func connect(packages map[string]placed, own string) (members []source.Member) {
	neededBy, first := dependents(packages, own), map[string]int{}
	for _, place := range slices.Sorted(maps.Keys(packages)) {
		if place == own {
			continue
		}
		m := packages[place].Member
		key := m.ID() + " " + m.Digest + " " + m.NotRun
		if _, seen := first[key]; !seen {
			first[key] = len(members)
			members = append(members, m)
		}
		kept := &members[first[key]]
		kept.NeededBy = append(kept.NeededBy, neededBy[place]...)
	}
	return members
}
