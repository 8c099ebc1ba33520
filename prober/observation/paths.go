package observation

import "slices"

// ID is NAME@VERSION.
func (c Component) ID() string { return c.Name + "@" + c.Version }

// Needs returns, by NAME@VERSION, what each package of the tree depends on, sorted. The
// probed package is at the given version. Evidence without [Package.Tree] only says
// what that one needs.
func (p *Package) Needs(version string) map[string][]string {
	own := p.Name + "@" + version
	// A folder has no version of its own, whatever its manifest says.
	ownAsPinned := own
	for _, pin := range p.Tree {
		if pin.Own {
			ownAsPinned = pin.Name + "@" + pin.Version
		}
	}
	needs := map[string][]string{}
	for _, pin := range p.Tree {
		for _, parent := range pin.NeededBy {
			if parent == ownAsPinned {
				parent = own
			}
			needs[parent] = append(needs[parent], pin.Name+"@"+pin.Version)
		}
	}
	for _, d := range p.Dependencies {
		if d.Direct {
			needs[own] = append(needs[own], d.Name+"@"+d.Version)
		}
	}
	for _, o := range p.Others {
		if o.Kind == OtherInside || o.Kind == OtherInstaller {
			needs[own] = append(needs[own], o.Name+"@"+o.Version)
		}
	}
	for parent, children := range needs {
		slices.Sort(children)
		needs[parent] = slices.Compact(children)
	}
	return needs
}

// Paths returns, by NAME@VERSION, the shortest way by which each package came into the
// tree: the probed one first, and itself last. A package is left out if that is not known.
func (p *Package) Paths(version string) map[string][]string {
	own, needs := p.Name+"@"+version, p.Needs(version)
	paths := map[string][]string{own: {own}}
	for queue := []string{own}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for _, child := range needs[parent] {
			if paths[child] == nil {
				paths[child] = slices.Concat(paths[parent], []string{child})
				queue = append(queue, child)
			}
		}
	}
	return paths
}

// PackageVersion returns the release of the package that was run. For an entry in the
// MCP registry, that is not the entry's own version.
func (o *Observation) PackageVersion() string {
	if o.Registry != nil && o.Registry.TargetVersion != "" {
		return o.Registry.TargetVersion
	}
	return o.Version
}
