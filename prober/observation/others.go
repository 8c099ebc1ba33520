package observation

import (
	"cmp"
	"slices"
)

// Other is a package that belongs to a tree, and that the probe's installer did not put there.
type Other struct {
	Kind      OtherKind `json:"kind"`
	Ecosystem Ecosystem `json:"ecosystem"`
	Name      string    `json:"name"`
	// Version is "" if no release could be found.
	Version   string `json:"version,omitempty"`
	Integrity string `json:"integrity,omitempty"`
	// License is set for what came within an image or a bundle. The others have a [Pin].
	License string `json:"license,omitempty"`
	// File is the name of a wheel, or the address of what is not in the registry.
	File string `json:"file,omitempty"`
	// InstallScript is set if it runs code on being installed. For an [OtherWheel]
	// that is code which the release's main wheel lacks.
	InstallScript bool `json:"install_script,omitempty"`
	// Unread is set if its files were not read, and says why.
	Unread Unread `json:"unread,omitempty"`
}

// OtherKind says how a package belongs to a tree.
type OtherKind string

// The kinds.
const (
	// OtherPlatform is installed on another system, processor or version of the runtime.
	OtherPlatform OtherKind = "other_platform"
	// OtherWheel is a further wheel of a release in the tree.
	OtherWheel OtherKind = "other_wheel"
	// OtherInside came within an image or a bundle.
	OtherInside OtherKind = "inside"
	// OtherInstaller came within an image as npm, pip or the like, or as a part of one.
	OtherInstaller OtherKind = "installer"
)

// Unread is why a package's files were not read.
type Unread string

// The reasons.
const (
	UnreadMissing   Unread = "missing"   // the registry has no such release, or refuses it
	UnreadLarge     Unread = "large"     // it is past the limits on what is only read
	UnreadMany      Unread = "many"      // it stands for those of a release's many wheels that were passed over
	UnreadMalformed Unread = "malformed" // it cannot be unpacked safely
	UnreadForeign   Unread = "foreign"   // it comes from git or a URL
)

// NotRun holds for a package that was not in the sandbox.
func (o Other) NotRun() bool { return o.Kind == OtherPlatform || o.Kind == OtherWheel }

// SortOthers returns the packages in the order that evidence has them, each once.
func SortOthers(others []Other) []Other {
	order := func(a, b Other) int {
		return cmp.Or(
			cmp.Compare(a.Ecosystem, b.Ecosystem), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.File, b.File),
		)
	}
	slices.SortStableFunc(others, order)
	return slices.CompactFunc(others, func(a, b Other) bool { return order(a, b) == 0 })
}

// Mismatch is something that the npm registry's copy of a package.json has, and the tarball's lacks.
type Mismatch struct {
	Package string        `json:"package"`
	Version string        `json:"version"`
	Field   ManifestField `json:"field"`
	// Key is the name of the script, dependency or command.
	Key      string `json:"key"`
	Registry string `json:"registry"`
	// Tarball is "" if the tarball's copy does not have the key at all.
	Tarball string `json:"tarball,omitempty"`
}

// ManifestField is a part of a package.json that decides what runs.
type ManifestField string

// The fields that are compared.
const (
	FieldScripts      ManifestField = "scripts"
	FieldDependencies ManifestField = "dependencies"
	FieldBin          ManifestField = "bin"
)

// Component is a release as its registry and an advisory database know it.
type Component struct {
	Ecosystem     Ecosystem
	Name, Version string
}

// Components returns the npm and Python releases of the tree, run or not, each once. A
// published package is the first of them itself, at the given version.
func (p *Package) Components(version string) []Component {
	var all []Component
	seen := map[Component]bool{}
	add := func(c Component) {
		if (c.Ecosystem == NPM || c.Ecosystem == PyPI) && !seen[c] {
			seen[c] = true
			all = append(all, c)
		}
	}
	if !p.Local {
		add(Component{p.Ecosystem, p.Name, version})
	}
	installer := p.Ecosystem
	if installer == MCPB {
		installer = PyPI // only uv installs anything for a bundle
	}
	for _, d := range p.Dependencies {
		add(Component{installer, d.Name, d.Version})
	}
	for _, o := range p.Others {
		if o.Kind != OtherWheel && o.Version != "" {
			add(Component{o.Ecosystem, o.Name, o.Version})
		}
	}
	return all
}

// HasPrivateNames reports whether any name in the tree may be private.
func (p *Package) HasPrivateNames() bool { return p.PrivateRegistry || p.PrivateContents }

// About returns the release that an advisory names, in a tree of the given ecosystem.
func (a Advisory) About(tree Ecosystem) Component {
	return Component{cmp.Or(a.Ecosystem, tree), a.Package, a.Version}
}
