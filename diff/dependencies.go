package diff

import (
	"cmp"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Moved is the kind of change of a dependency that stays, at another version.
const Moved Kind = "moved"

// DependencyChange is a package that came into a tree, left it, or moved to another version.
type DependencyChange struct {
	Name   string `json:"name"`
	Status Kind   `json:"status"`
	// From is "" for one that was added, and To for one that was removed. Either
	// is "" for one that moved, if a tree holds several of its releases.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Via is what brought it in, each as NAME@VERSION: the probed package first, and
	// what depends on it last. It is empty where the evidence does not say.
	Via []string `json:"via"`
	// Malware names the advisory by which the new release is known to be that.
	Malware string `json:"malware,omitempty"`
}

// Dependencies lists how two trees differ: malware first, then what was added, removed and moved.
func Dependencies(before, after *observation.Observation) []DependencyChange {
	if before.Package == nil || after.Package == nil || before.Package.Resolved != after.Package.Resolved {
		return nil
	}
	withOthers := before.Examination > 0 && after.Examination > 0
	was, now := releasesIn(before.Package, withOthers), releasesIn(after.Package, withOthers)
	var changes []DependencyChange
	for name, versions := range now {
		status := Moved
		if was[name] == nil {
			status = Added
		}
		left, came := without(was[name], versions), without(versions, was[name])
		for i := range max(len(left), len(came)) {
			changes = append(changes, DependencyChange{Name: name, Status: status, From: at(left, i), To: at(came, i)})
		}
	}
	for name, versions := range was {
		if now[name] != nil {
			continue
		}
		for _, version := range versions {
			changes = append(changes, DependencyChange{Name: name, Status: Removed, From: version})
		}
	}
	if changes == nil {
		return nil
	}
	explain(changes, before, after)
	rank := func(c DependencyChange) int {
		if c.Malware != "" {
			return -1
		}
		return slices.Index([]Kind{Added, Removed, Moved}, c.Status)
	}
	slices.SortFunc(changes, func(a, b DependencyChange) int {
		return cmp.Or(rank(a)-rank(b), len(a.Via)-len(b.Via), slices.Compare(a.Via, b.Via), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.To, b.To), cmp.Compare(a.From, b.From))
	})
	return changes
}

// releasesIn returns a tree's versions by name. Earlier evidence lacks the packages that were not installed here.
func releasesIn(p *observation.Package, withOthers bool) map[string][]string {
	releases := map[string][]string{}
	add := func(name, version string) {
		if !slices.Contains(releases[name], version) {
			releases[name] = append(releases[name], version)
		}
	}
	for _, d := range p.Dependencies {
		add(d.Name, d.Version)
	}
	for _, o := range p.Others {
		if withOthers && o.Kind != observation.OtherWheel {
			add(o.Name, o.Version)
		}
	}
	return releases
}

func without(versions, others []string) []string {
	return slices.DeleteFunc(slices.Clone(versions), func(v string) bool { return slices.Contains(others, v) })
}

func at(versions []string, i int) string {
	if i < len(versions) {
		return versions[i]
	}
	return ""
}

// explain says what brought each dependency in, and which are malware.
func explain(changes []DependencyChange, before, after *observation.Observation) {
	oldPaths, newPaths := before.Package.Paths(before.PackageVersion()), after.Package.Paths(after.PackageVersion())
	malware := map[string]string{}
	if advisories := after.Package.Advisories; advisories != nil {
		for _, a := range advisories.Found {
			if a.Malware {
				malware[a.Package+"@"+a.Version] = a.ID
			}
		}
	}
	for i := range changes {
		c := &changes[i]
		path := newPaths[c.Name+"@"+c.To]
		if c.To == "" && c.From != "" {
			path = oldPaths[c.Name+"@"+c.From]
		}
		c.Via = append([]string{}, path[:max(len(path)-1, 0)]...)
		c.Malware = malware[c.Name+"@"+c.To]
	}
}
