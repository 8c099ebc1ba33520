package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Releases returns the releases of a probe's tree, run or not, by the names that their
// registry has for them. A published package is the first of them itself.
func Releases(o *observation.Observation) []observation.Component {
	if o.Package == nil {
		return nil
	}
	return o.Package.Components(cmp.Or(namedBy(o).Version, o.Version))
}

// Installed returns the same releases by their server ids.
func Installed(o *observation.Observation) []trust.Ref { return refsOf(Releases(o)) }

func refsOf(releases []observation.Component) (refs []trust.Ref) {
	for _, c := range releases {
		if c.Version != "" {
			refs = append(refs, trust.Ref{Server: prober.PackageServer(c.Ecosystem, c.Name), Version: c.Version})
		}
	}
	return refs
}

// noteMalware adds what OSV's answer about a package's tree says of each release in it.
func (d *draft) noteMalware(ctx context.Context, p *observation.Package, asked []trust.Ref) error {
	if p == nil || p.Advisories == nil {
		return nil
	}
	records := map[trust.Ref][]observation.Advisory{}
	for _, a := range p.Advisories.Found {
		release := trust.Ref{Server: prober.PackageServer(a.About(p.Ecosystem).Ecosystem, a.Package), Version: a.Version}
		if a.Malware && release.Server != "" {
			a.Ecosystem = "" // the record is now the package's own
			records[release] = append(records[release], a)
		}
	}
	// Only a package with records of its own can have one that is now withdrawn.
	servers := make([]string, len(asked))
	for i, release := range asked {
		servers[i] = release.Server
	}
	known, err := d.reader.KnownServers(ctx, servers)
	if err != nil {
		return err
	}
	for _, release := range asked {
		if len(records[release]) == 0 && !slices.Contains(known, release.Server) {
			continue
		}
		answer := observation.Advisories{At: p.Advisories.At, Found: records[release], Partial: p.Advisories.Partial}
		if err := d.NoteMalware(release, answer); err != nil {
			return err
		}
	}
	return nil
}

// Tree is an installed tree that OSV can be asked about again.
type Tree struct {
	standing trust.Standing
	// Package holds the tree's dependencies, and Releases all that is to be asked about.
	Package   observation.Package
	Releases  []observation.Component
	installed []trust.Ref
}

// StandingsToCheck returns those that a new answer from OSV could change: all of them, or
// only the ones that are still waiting for one.
func (l *Ledger) StandingsToCheck(ctx context.Context, onlyUnanswered bool) ([]trust.Standing, error) {
	var worth, heldBack []trust.Standing
	consider := func(row store.Cached, c trust.Conditions) {
		if row.WorthChecking(c) {
			worth = append(worth, row.Standing)
		}
		if row.MayFallBack(c) {
			heldBack = append(heldBack, row.Standing)
		}
	}
	if onlyUnanswered {
		rows, err := l.store.Unanswered(ctx)
		for _, row := range rows {
			consider(row, l.conditions(row.LastProbeAt))
		}
		return worth, err
	}
	err := l.eachStanding(ctx, "", true, consider)
	for _, latest := range heldBack {
		err = errors.Join(err, l.view(ctx, latest.Server, func(h *trust.History, _ store.Reader) error {
			worth = append(worth, h.EarlierTrees(latest, l.conditions(time.Time{}))...)
			return nil
		}))
	}
	worth, launchedErr := l.withLaunchedTrees(ctx, worth)
	return worth, errors.Join(err, launchedErr)
}

// withLaunchedTrees adds the trees that guards have started recently. A session can outlast
// its tree's being the latest, or being fresh.
func (l *Ledger) withLaunchedTrees(ctx context.Context, standings []trust.Standing) ([]trust.Standing, error) {
	launched, err := l.store.LaunchedTrees(ctx, l.Now().Add(-InUseFor))
	known := map[store.LaunchedTree]bool{}
	for _, s := range standings {
		known[store.LaunchedTree{Server: s.Server, Tree: s.Tree}] = true
	}
	for _, t := range launched {
		if !known[t] {
			standings = append(standings, trust.Standing{Server: t.Server, Tree: t.Tree})
		}
	}
	return standings, err
}

// TreeOf returns the tree of a standing that has one.
func (l *Ledger) TreeOf(ctx context.Context, s trust.Standing) (Tree, error) {
	p, err := l.store.LastWithTree(ctx, s.Server, s.Tree)
	if err != nil {
		return Tree{}, err
	}
	o, err := l.store.Installation(ctx, p)
	if err != nil {
		return Tree{}, err
	}
	return Tree{standing: s, Package: *o.Package, Releases: Releases(o), installed: Installed(o)}, nil
}

// Advised notes OSV's new answer about a tree.
func (l *Ledger) Advised(ctx context.Context, t Tree, answer observation.Advisories) error {
	s := t.standing
	// Most answers are the same as an hour ago, and cost no more than this.
	if s.Advised == trust.AdvisoriesDigest(answer.Found) && !s.Unanswered && s.Headline == "" {
		return nil
	}
	t.Package.Advisories = &answer
	return l.write(ctx, change{kind: trust.EventAdvised, add: func(d *draft) error {
		h, err := d.History(s.Server)
		if err != nil {
			return err
		}
		h.NoteAdvisories(s.Tree, answer)
		d.causes[s.Server] = trust.Cause{Type: trust.EventAdvised}
		return d.noteMalware(ctx, &t.Package, t.installed)
	}})
}

// OtherReleases returns the versions of a package that some tree has, or that its name now stands for.
func (l *Ledger) OtherReleases(ctx context.Context, pkg string) ([]string, error) {
	versions, err := l.store.InstalledVersions(ctx, pkg)
	if err != nil {
		return nil, err
	}
	server, err := l.store.Server(ctx, pkg)
	if errors.Is(err, store.ErrNotFound) {
		return versions, nil
	}
	if server.Version != "" && !slices.Contains(versions, server.Version) {
		versions = append(versions, server.Version)
	}
	return versions, err
}

// NoteMalware notes OSV's answer about some releases that need not be one tree.
func (l *Ledger) NoteMalware(
	ctx context.Context,
	ecosystem observation.Ecosystem,
	asked []observation.Component,
	answer *observation.Advisories,
) error {
	p := &observation.Package{Ecosystem: ecosystem, Advisories: answer}
	releases := refsOf(asked)
	return l.write(ctx, change{kind: trust.EventAdvised, add: func(d *draft) error {
		return d.noteMalware(ctx, p, releases)
	}})
}
