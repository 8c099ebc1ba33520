// Package inside lists the npm and Python packages that an image or a bundle
// brings with it, which somebody else installed.
package inside

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/npm"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Contents are the packages in a folder.
type Contents struct {
	// Members have their folders named from the top of the tree.
	Members []source.Member
	Others  []observation.Other
	// Vendored are the paths within the project's own folder that belong to Python packages.
	Vendored []string
}

// List reads the packages below top, a folder of a tree. own is that of the project which they are for.
func List(tree, top, own string) (c Contents) {
	var places []string
	for _, place := range source.NodePackages(path.Join(tree, top)) {
		place = path.Join(top, place)
		m, published := npm.Identify(tree, place)
		kind := observation.OtherInside
		if isNodeInstaller(place) {
			kind = observation.OtherInstaller
		} else if place != own {
			places = append(places, place)
		}
		if published {
			c.add(kind, m)
		}
	}
	c.Members = npm.Members(tree, own, places)
	for _, site := range sites(tree, top) {
		c.addSite(tree, site, own)
	}
	c.Others = observation.SortOthers(c.Others)
	return c
}

func (c *Contents) add(kind observation.OtherKind, m source.Member) {
	const longest = 214
	if m.Version != "" && len(m.Name) <= longest && len(m.Version) <= longest {
		c.Others = append(c.Others, observation.Other{
			Kind: kind, Ecosystem: m.Ecosystem, Name: m.Name, Version: m.Version, License: m.License,
		})
	}
}

func (c *Contents) addSite(tree, site, own string) {
	all, _ := pypi.ReadSite(tree, site)
	var used []pypi.Distribution
	for _, d := range all {
		kind := observation.OtherInside
		if isPythonInstaller(site, d.Name) {
			kind = observation.OtherInstaller
		} else {
			used = append(used, d)
		}
		// The index's package of that name could be anybody's.
		if !d.Direct {
			c.add(kind, d.Member)
		}
		for _, name := range d.Paths {
			if within, found := strings.CutPrefix(path.Join(site, name), own+"/"); found {
				c.Vendored = append(c.Vendored, within)
			}
		}
	}
	c.Members = append(c.Members, pypi.Members(tree, used, nil)...)
}

// sites returns the folders that Python packages are installed in. Those within one are its packages' own.
func sites(tree, top string) (found []string) {
	// What cannot be listed cannot be loaded in a sandbox either.
	_ = fs.WalkDir(os.DirFS(tree), top, func(name string, entry fs.DirEntry, _ error) error {
		switch {
		case entry == nil || !entry.IsDir():
		case entry.Name() == "_vendor":
			return fs.SkipDir
		case strings.HasSuffix(name, ".dist-info"):
			found = append(found, path.Dir(name))
			return fs.SkipDir
		}
		return nil
	})
	slices.Sort(found)
	return slices.Compact(found)
}

// isNodeInstaller holds for the tools that come with Node itself, and for their parts.
func isNodeInstaller(place string) bool {
	return slices.ContainsFunc([]string{"usr/lib", "usr/local/lib"}, func(prefix string) bool {
		rest, global := strings.CutPrefix(place, prefix+"/node_modules/")
		tool, _, _ := strings.Cut(rest, "/")
		return global && slices.Contains([]string{"npm", "corepack", "yarn", "pnpm"}, tool)
	})
}

// isPythonInstaller holds for the tools that come with Python itself, and for a Debian
// system's own packages, which are mended without a change of version.
func isPythonInstaller(site, name string) bool {
	return site == "usr/lib/python3/dist-packages" || slices.Contains([]string{"pip", "setuptools", "wheel", "uv"}, name)
}

// ApplyTo adds the contents to a package that has its members, and whose tree is a folder of the host.
func (c Contents) ApplyTo(p *source.Package, tree string) {
	p.Facts.Others = observation.SortOthers(slices.Concat(p.Facts.Others, c.Others))
	p.Members[0].Except = c.Vendored
	p.AddMembers(tree, c.Members)
}
