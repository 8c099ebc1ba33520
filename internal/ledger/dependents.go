package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Dependents is the answer to "who holds this library?".
type Dependents struct {
	Dependents []Dependent `json:"dependents"`
}

// Dependent is a release that holds or held one version of a library.
type Dependent struct {
	Server            string `json:"server"`
	Version           string `json:"version"`
	DependencyVersion string `json:"dependency_version"`
	// Path is what brought the library in, as NAME@VERSION from the server's package to the
	// library. It is empty if the evidence does not say.
	Path      []string  `json:"path"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	// HoldsNow is set if the release's latest tree has that version.
	HoldsNow bool `json:"holds_now"`
	Allowed  bool `json:"allowed"`
	// Launches is nil for a reader who may not see them.
	Launches []store.Launcher `json:"launches"`

	// trees are those of the release that had it.
	trees []string
}

// Dependents returns the releases that hold or held the versions of a library that match.
func (l *Ledger) Dependents(
	ctx context.Context,
	library string,
	matches func(version string) bool,
) ([]Dependent, error) {
	if err := l.refreshAll(ctx); err != nil {
		return nil, err
	}
	versions, err := l.store.InstalledVersions(ctx, library)
	if err != nil {
		return nil, err
	}
	versions = slices.DeleteFunc(versions, func(version string) bool { return !matches(version) })

	type identity struct{ server, version, dependencyVersion string }
	dependents, places := []Dependent{}, map[identity]int{}
	key := trust.CacheKey(l.Policy)
	err = l.store.Holdings(ctx, library, versions, func(h store.Holding) {
		id := identity{h.Release.Server, h.Release.Version, h.PackageVersion}
		at, known := places[id]
		if !known {
			at = len(dependents)
			places[id] = at
			dependents = append(dependents, Dependent{
				Server: id.server, Version: id.version, DependencyVersion: id.dependencyVersion, FirstSeen: h.FirstSeen,
				Path: []string{}, Allowed: trust.Decide(h.Release.Standing, l.conditionsOf(h.Release, key)).Allowed,
			})
		}
		dependents[at].add(h)
	})
	slices.SortFunc(dependents, func(a, b Dependent) int {
		return cmp.Or(strings.Compare(a.Server, b.Server), a.FirstSeen.Compare(b.FirstSeen),
			strings.Compare(a.Version, b.Version), strings.Compare(a.DependencyVersion, b.DependencyVersion))
	})
	return dependents, err
}

// AddLaunches fills in who launched the trees in which a library was found.
func (l *Ledger) AddLaunches(ctx context.Context, library string, dependents []Dependent) error {
	launchers, err := l.store.Launchers(ctx, library)
	byTree := map[string][]store.Launcher{}
	for _, launcher := range launchers {
		byTree[launcher.Tree] = append(byTree[launcher.Tree], launcher)
	}
	for i := range dependents {
		d := &dependents[i]
		d.Launches = []store.Launcher{}
		for _, tree := range d.trees {
			d.Launches = append(d.Launches, byTree[tree]...)
		}
		if len(d.trees) > 1 {
			d.Launches = joinLaunchers(d.Launches)
		}
	}
	return err
}

// joinLaunchers returns each token and host once, the latest first.
func joinLaunchers(all []store.Launcher) []store.Launcher {
	slices.SortStableFunc(all, func(a, b store.Launcher) int { return b.At.Compare(a.At) })
	joined, places := []store.Launcher{}, map[[2]string]int{}
	for _, l := range all {
		who := [2]string{l.Token, l.Host}
		if at, known := places[who]; known {
			joined[at].Times += l.Times
			continue
		}
		places[who] = len(joined)
		joined = append(joined, l)
	}
	return joined
}

func (d *Dependent) add(h store.Holding) {
	if h.FirstSeen.Before(d.FirstSeen) {
		d.FirstSeen = h.FirstSeen
	}
	latest := h.LastSeen.After(d.LastSeen)
	if latest {
		d.LastSeen = h.LastSeen
	}
	if path := h.Path(); path != nil && (latest || len(d.Path) == 0) {
		d.Path = path
	}
	d.HoldsNow = d.HoldsNow || h.Tree == h.Release.Tree
	if !slices.Contains(d.trees, h.Tree) {
		d.trees = append(d.trees, h.Tree)
	}
}

// addTree stores the packages of an observation's tree, unless it is known.
func addTree(ctx context.Context, tx *store.Tx, tree string, o *observation.Observation) error {
	if tree == "" {
		return nil
	}
	if known, err := tx.HasTree(ctx, tree); known || err != nil {
		return err
	}
	version := cmp.Or(namedBy(o).Version, o.Version)
	paths := o.Package.Paths(version)
	var members []store.Member
	for _, c := range o.Package.Components(version) {
		if c.Version != "" {
			release := trust.Ref{Server: prober.PackageServer(c.Ecosystem, c.Name), Version: c.Version}
			members = append(members, store.Member{Ref: release, Path: paths[c.ID()]})
		}
	}
	return tx.AddTree(ctx, tree, members)
}
