package pypi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// An installer resolves for one machine, and fails as a whole if any part cannot be had. So what
// other machines would get is worked out here, requirement by requirement: the newest release
// that meets each. Nothing can be hidden from that behind a conflict or an unlikely marker.

// The versions of Python 3 that a tree is worked out for.
const oldestPython, newestPython = 9, 15

// mostWays bounds the conditions that are kept for one release. Past it, the release holds everywhere.
const mostWays = 16

// node is a release that is installed on some machine.
type node struct {
	Distribution
	// files are the release's, and main the one that was installed or read in full.
	files []file
	main  file
	// installed is set if it is in the tree here.
	installed bool
	// ways holds the conditions under which it is installed, for each version of Python and extra.
	ways map[use][]way
	// further and others are what was only read of it.
	further []source.Member
	others  []observation.Other
}

type use struct {
	minor int
	extra string
}

// way is a sorted set of conditions that all hold.
type way []condition

func (w way) with(more ...condition) way {
	w = slices.DeleteFunc(slices.Concat(w, more), func(c condition) bool { return c == always })
	slices.Sort(w)
	return slices.Compact(w)
}

func (w way) implies(other way) bool {
	return !slices.ContainsFunc(other, func(c condition) bool { return !slices.Contains(w, c) })
}

// survey works out a tree for every machine.
type survey struct {
	*installer
	tree string
	// root is the probed package, and nodes the rest by [releaseName].
	root  *node
	nodes map[string]*node
	// bounds holds what the installed releases and the project's pins ask of each project.
	bounds   map[string][]requirement
	projects map[string]project
	picks    map[string][]pick
	specs    specifiers
	patches  []pep440.Version
	// lacking are the requirements that no release meets.
	lacking []observation.Other
	// fetched counts the archives that were only read.
	fetched atomic.Int32
}

// pick is a release that meets a requirement, on the systems that where says.
type pick struct {
	release
	where condition
}

// pythons returns the versions of Python on which the package can be installed.
func (s *survey) pythons(ctx context.Context, requiresPython string) (minors []int, _ error) {
	here := source.Minor(s.python.Version)
	for minor := min(oldestPython, here); minor <= max(newestPython, here); minor++ {
		possible := minor >= oldestPython && s.specs.admit(requiresPython, s.latestPatch(minor))
		for _, r := range s.root.requires {
			if !possible || minor == here {
				break
			}
			if r.address == "" && r.when(minor, "") == always && s.installedOf(r.name) != nil {
				picks, err := s.pick(ctx, r, minor)
				if err != nil {
					return nil, err
				}
				possible = len(picks) > 0
			}
		}
		if possible || minor == here {
			minors = append(minors, minor)
		}
	}
	return minors, nil
}

// latestPatch returns a version that stands for the latest release of Python 3.minor.
func (s *survey) latestPatch(minor int) pep440.Version {
	for len(s.patches) <= minor {
		s.patches = append(s.patches, pep440.MustParse(fmt.Sprintf("3.%d.99", len(s.patches))))
	}
	return s.patches[minor]
}

func (s *survey) installedOf(name string) *node {
	for _, n := range s.nodes {
		if n.installed && n.Name == name {
			return n
		}
	}
	return nil
}

// reach notes one way in which a release comes to be installed, and follows what it requires.
func (s *survey) reach(ctx context.Context, n *node, u use, w way) error {
	if slices.ContainsFunc(n.ways[u], w.implies) {
		return nil
	}
	if len(n.ways[u]) >= mostWays || len(w) >= mostWays {
		w = nil
	}
	n.ways[u] = append(slices.DeleteFunc(n.ways[u], func(old way) bool { return old.implies(w) }), w)
	for _, r := range n.requires {
		when := r.when(u.minor, u.extra)
		if when == never || u.extra != "" && when == r.when(u.minor, "") {
			continue
		}
		if err := s.follow(ctx, n, r, u.minor, w.with(when)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *survey) follow(ctx context.Context, from *node, r requirement, minor int, w way) error {
	targets, err := s.meet(ctx, r, minor)
	if err != nil {
		return err
	}
	for _, to := range targets {
		if to.node != from && to.node != s.root && !slices.Contains(to.NeededBy, s.idOf(from)) {
			to.NeededBy = append(to.NeededBy, s.idOf(from))
		}
		for _, extra := range append([]string{""}, r.extras...) {
			if err := s.reach(ctx, to.node, use{minor, extra}, w.with(to.where)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *survey) idOf(n *node) string {
	if n == s.root {
		return source.Probed
	}
	return n.ID()
}

type target struct {
	*node
	where condition
}

// meet returns the releases that a requirement brings in, having read any that is new.
func (s *survey) meet(ctx context.Context, r requirement, minor int) (targets []target, _ error) {
	lack := observation.Other{Kind: observation.OtherPlatform, Ecosystem: observation.PyPI, Name: r.name}
	switch {
	case r.name == s.root.Name:
		return []target{{s.root, always}}, nil
	case r.address != "":
		lack.File, lack.Unread = source.Foreign(r.address), observation.UnreadForeign
		s.lack(lack)
		return nil, nil
	}
	picks, err := s.pick(ctx, r, minor)
	if err != nil {
		return nil, err
	}
	if n := s.installedOf(r.name); len(picks) == 0 && n != nil {
		return []target{{n, always}}, nil
	} else if len(picks) == 0 {
		lack.Unread = observation.UnreadMissing
		// A record of malware outlasts the release.
		if exact, err := pep440.Parse(strings.TrimPrefix(r.versions, "==")); err == nil {
			lack.Version = exact.String()
		}
		s.lack(lack)
	}
	for _, p := range picks {
		key := releaseName(r.name, p.version.String())
		if s.nodes[key] == nil {
			if s.nodes[key], err = s.readRelease(ctx, r.name, p.release); err != nil {
				return nil, err
			}
		}
		targets = append(targets, target{s.nodes[key], p.where})
	}
	return targets, nil
}

func (s *survey) lack(o observation.Other) {
	if !slices.Contains(s.lacking, o) {
		s.lacking = append(s.lacking, o)
	}
}

// project returns a project's releases, which are none if the index lacks it.
func (s *survey) project(ctx context.Context, name string) (project, error) {
	if p, known := s.projects[name]; known {
		return p, nil
	}
	if len(s.projects) > len(s.bounds)+4*source.MostUnrun {
		return nil, fault.New(observation.LimitExceeded, "the package needs too many others on other platforms",
			"Start it yourself, and probe its URL or score its saved tool list.")
	}
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	files, err := s.proxy.files(ctx, name)
	if err != nil && !errors.Is(err, outbound.ErrNotFound) && !errors.Is(err, outbound.ErrDenied) {
		return nil, fmt.Errorf("fetching %s from %s: %w", name, s.proxy.Registry, err)
	}
	s.projects[name] = releasesOf(name, slices.DeleteFunc(slices.Clone(files), s.proxy.hides))
	return s.projects[name], nil
}

// pick returns what installers take for a requirement on a version of Python. That is
// more than one release if the newest has files for some systems only.
func (s *survey) pick(ctx context.Context, r requirement, minor int) (picks []pick, _ error) {
	key := fmt.Sprint(r.name, " ", minor, " ", r.versions)
	if picks, known := s.picks[key]; known {
		return picks, nil
	}
	p, err := s.project(ctx, r.name)
	if err != nil {
		return nil, err
	}
	candidates := s.candidates(p, r, minor)
	installed := -1
	if n := s.installedOf(r.name); n != nil {
		installed = slices.IndexFunc(candidates, func(c release) bool { return c.is(n.Version) })
	}
	var served []string
	for i, c := range candidates {
		if i < installed {
			if _, fits := c.best(s.python.Version); fits && len(c.usable(s.python.Version)) > 0 {
				continue // the installer had a reason to pass it over
			}
		}
		systems, everywhere := c.systems()
		systems = slices.DeleteFunc(systems, func(system string) bool { return slices.Contains(served, system) })
		if i == installed || everywhere {
			picks = append(picks, pick{c, systemIs("not in", served)})
			break
		}
		if len(systems) > 0 {
			picks, served = append(picks, pick{c, systemIs("in", systems)}), append(served, systems...)
		}
	}
	s.picks[key] = picks
	return picks, nil
}

func systemIs(operator string, systems []string) condition {
	if len(systems) == 0 {
		return always
	}
	return condition(fmt.Sprintf("sys_platform %s %q", operator, strings.Join(systems, " ")))
}

// candidates returns the releases that meet a requirement on a version of Python, newest first.
func (s *survey) candidates(p project, r requirement, minor int) (all []release) {
	// As with uv, an upper bound on Python is no reason to take an older release.
	runs := map[string]bool{}
	admitsPython := func(f file) bool {
		if _, known := runs[f.RequiresPython]; !known {
			for earlier := range minor + 1 {
				runs[f.RequiresPython] = runs[f.RequiresPython] || s.specs.admit(f.RequiresPython, s.latestPatch(earlier))
			}
		}
		return runs[f.RequiresPython]
	}
	for _, c := range slices.Backward(p) {
		pinned := strings.HasPrefix(r.versions, "==")
		offered := pinned || !c.yanked()
		if offered && slices.ContainsFunc(c.files, admitsPython) && s.specs.admit(r.versions, c.version) {
			all = append(all, c)
		}
	}
	prefer := func(good func(release) bool) {
		if slices.ContainsFunc(all, good) {
			all = slices.DeleteFunc(all, func(c release) bool { return !good(c) })
		}
	}
	for _, bound := range s.bounds[r.name] {
		if bound.versions != "" && bound.when(minor, "") == always {
			prefer(func(c release) bool { return s.specs.admit(bound.versions, c.version) })
		}
	}
	here := s.installedOf(r.name)
	prefer(func(c release) bool { return !c.version.IsPreRelease() || here != nil && c.is(here.Version) })
	return all
}

// marker returns where a release is installed, among the given versions of Python, which are in order.
func (n *node) marker(minors []int) string {
	marker := never
	for start, end := 0, 0; start < len(minors); start = end {
		where := n.where(minors[start])
		for end < len(minors) && n.where(minors[end]) == where {
			end++
		}
		if start > 0 {
			where = where.and(condition(fmt.Sprintf(`python_version >= "3.%d"`, minors[start])))
		}
		if end < len(minors) {
			where = where.and(condition(fmt.Sprintf(`python_version < "3.%d"`, minors[end])))
		}
		marker = marker.or(where)
	}
	if marker == never {
		return "" // the installer took it for a reason that was not followed here
	}
	return string(marker)
}

// where returns the condition under which a release is installed on a version of Python.
func (n *node) where(minor int) condition {
	where := never
	for _, w := range n.ways[use{minor: minor}] {
		all := always
		for _, c := range w {
			all = all.and(c)
		}
		where = where.or(all)
	}
	return where
}
