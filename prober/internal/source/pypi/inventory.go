package pypi

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// subject is the package or project that an environment is made for.
type subject struct {
	// name is that of the distribution which is no dependency, or "".
	name, requiresPython string
	// requires are asked for beside that distribution, extras of it, and pins bound any release.
	requires, extras, pins []string
	// files are those of its release in the index, and main is the one that is installed.
	files []file
	main  file
	// portable is set if other machines install it too.
	portable bool
	// programs are its own in the environment's bin, and project is the host's folder that it runs from, if any.
	programs []string
	project  string
}

// finish records the contents of a filled environment, and compiles it.
func (in *installer) finish(ctx context.Context, dir string, of subject) (Environment, error) {
	site, keys := filepath.Join(dir, in.site()), make(chan map[string]string, 1)
	go func() { keys <- in.folderKeys(site) }()
	e, s := in.takeInventory(dir, of)
	folders, err := in.linkShared(site, <-keys)
	if err == nil {
		// A wheel could have put anything there.
		err = os.RemoveAll(filepath.Join(dir, source.UnrunDir))
	}
	if err != nil {
		return e, err
	}
	own := s.root.Member
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return in.compile(ctx, dir, in.lackingBytecode(dir, of, own), folders) })
	if of.portable {
		group.Go(func() error { return s.addElsewhere(ctx, of, &e) })
	}
	if err := group.Wait(); err != nil {
		return e, err
	}
	in.share(site, folders)
	err = in.addScripts(dir, &e)
	return e, err
}

// takeInventory records what is installed here, and returns the start of a survey of other machines.
func (in *installer) takeInventory(dir string, of subject) (Environment, *survey) {
	e := Environment{Site: in.site(), Builds: in.builds}
	s := &survey{
		installer: in, tree: dir, root: &node{files: of.files, main: of.main, installed: true, ways: map[use][]way{}},
		nodes: map[string]*node{}, bounds: map[string][]requirement{},
		projects: map[string]project{}, picks: map[string][]pick{}, specs: specifiers{},
	}
	all, unclaimed := ReadSite(dir, e.Site)
	s.root.Name = of.name
	if at := slices.IndexFunc(all, func(d Distribution) bool { return d.Name == of.name }); at >= 0 {
		s.root.Distribution = all[at]
	}
	all = slices.DeleteFunc(all, func(d Distribution) bool { return d.Name == of.name })
	s.root.requires = append(s.root.requires, parseRequirements(of.requires)...)
	direct := s.root.needs(source.Minor(in.python.Version), of.extras)
	for i, member := range Members(dir, all, direct) {
		n := &node{Distribution: all[i], installed: true, ways: map[use][]way{}}
		release := releaseName(n.Name, n.Version)
		if in.proxy != nil {
			n.main = in.proxy.served[release]
		}
		if slices.Contains(in.built, release) {
			member.Scripts = append(slices.Clone(member.Scripts), builtFromSource)
		}
		n.Member, s.nodes[release] = member, n
		digest, _ := n.main.digest()
		e.Members = append(e.Members, member)
		e.Dependencies = append(e.Dependencies, observation.Dependency{
			Name: n.Name, Version: n.Version, Integrity: digest,
			Direct: slices.Contains(direct, n.Name), InstallScript: len(member.Scripts) > 0,
		})
	}
	e.addHooks(dir, all)
	// A file that nobody owns counts as the package's.
	unclaimed = slices.DeleteFunc(unclaimed, func(name string) bool { return name == "__pycache__" })
	if len(unclaimed) > 0 {
		stray := source.Member{Ecosystem: observation.PyPI, Own: true, Dir: e.Site, Paths: unclaimed}
		stray.Digest = stray.Sum(dir)
		e.Members = append(e.Members, stray)
	}
	return e, s
}

// needs returns the projects that a release may ask for on a version of Python.
func (n *node) needs(minor int, extras []string) (names []string) {
	for _, r := range n.requires {
		asked := func(extra string) bool { return r.when(minor, normalise(extra)) != never }
		if asked("") || slices.ContainsFunc(extras, asked) {
			names = append(names, r.name)
		}
	}
	return names
}

// addHooks records the .pth files that run code, in the order in which Python reads them.
func (e *Environment) addHooks(tree string, dependencies []Distribution) {
	site := filepath.Join(tree, e.Site)
	entries, _ := os.ReadDir(site) // then there are none
	for _, entry := range entries {
		for _, script := range hooksAmong(site, []string{entry.Name()}) {
			owner := ""
			if at := slices.IndexFunc(dependencies, func(d Distribution) bool {
				return slices.Contains(d.Scripts, script)
			}); at >= 0 {
				owner = dependencies[at].Name
			} else {
				e.Hooks = append(e.Hooks, script)
			}
			script.Command = `python -S -c 'import site, sys; sys.path.append(sys.argv[1]); site.addpackage(*sys.argv[1:], None)' "$SITE" "$HOOK"`
			e.Scripts = append(e.Scripts, source.Script{
				Script: script, Dependency: owner, Dir: sandbox.WorkDir, Path: path.Dir(Interpreter),
				Env: []string{"SITE=" + path.Join(source.AppDir, e.Site), "HOOK=" + script.Name},
			})
		}
	}
}

// addElsewhere adds to an environment what other machines would install, and the pins of the whole tree.
func (s *survey) addElsewhere(ctx context.Context, of subject, e *Environment) error {
	installed := append(s.sorted(), s.root)
	for _, r := range parseRequirements(of.pins) {
		s.bounds[r.name] = append(s.bounds[r.name], r)
	}
	for _, n := range installed {
		for _, r := range n.requires {
			s.bounds[r.name] = append(s.bounds[r.name], r)
		}
	}
	if err := s.readInstalled(ctx, installed); err != nil {
		return err
	}
	minors, err := s.pythons(ctx, of.requiresPython)
	if err != nil {
		return err
	}
	for _, minor := range minors {
		for _, extra := range append([]string{""}, of.extras...) {
			if err := s.reach(ctx, s.root, use{minor, normalise(extra)}, nil); err != nil {
				return err
			}
		}
	}
	e.Members = slices.DeleteFunc(e.Members, func(m source.Member) bool { return !m.Own })
	e.Others = s.lacking
	for _, n := range append([]*node{s.root}, s.sorted()...) {
		if n != s.root {
			e.Members = append(e.Members, n.Member)
		}
		for _, m := range n.further {
			m.NeededBy = n.NeededBy
			e.Members = append(e.Members, m)
		}
		e.Others, e.Pins = append(e.Others, n.others...), append(e.Pins, n.pin(n == s.root, minors))
	}
	// A requirement may be met on one version of Python and not on another.
	e.Others = observation.SortOthers(slices.DeleteFunc(e.Others, func(o observation.Other) bool {
		return o.Version == "" && o.Unread == observation.UnreadMissing &&
			slices.ContainsFunc(e.Pins, func(p observation.Pin) bool { return p.Name == o.Name })
	}))
	return nil
}

// readInstalled reads the other wheels of the releases that are installed here.
func (s *survey) readInstalled(ctx context.Context, installed []*node) error {
	for _, n := range installed {
		if n == s.root {
			continue
		}
		p, err := s.project(ctx, n.Name)
		if err != nil {
			return err
		}
		// What is installed is mostly among the newest.
		for _, r := range slices.Backward(p) {
			if r.is(n.Version) {
				n.files = r.files
				break
			}
		}
	}
	if len(s.root.files) > 0 {
		if err := s.connect(ctx); err != nil {
			return err
		}
	}
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, n := range slices.Backward(installed) {
		group.Go(func() error { return s.readOtherWheels(reading, n) })
	}
	return group.Wait()
}

func (s *survey) sorted() []*node {
	return slices.SortedFunc(maps.Values(s.nodes), func(a, b *node) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version))
	})
}

func (n *node) pin(own bool, minors []int) observation.Pin {
	pin := observation.Pin{
		Name: n.Name, Version: n.Version, Own: own, License: n.License, NeededBy: n.NeededBy,
		NotRun: !n.installed, Marker: n.marker(minors),
	}
	for _, f := range n.files {
		if digest, _ := f.digest(); digest != "" {
			pin.Digests = append(pin.Digests, digest)
		}
	}
	slices.Sort(pin.Digests)
	return pin
}
