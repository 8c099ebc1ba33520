package permit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Origin is how the probe started or reached a server.
type Origin struct {
	// Command is the one of the package's commands that was started.
	Command string `json:"command,omitempty"`
	// Python is the version that ran a Python package, such as "3.11".
	Python string `json:"python,omitempty"`
	// Platform and PlatformDigest name the one of an image's platforms that was run.
	Platform       string `json:"platform,omitempty"`
	PlatformDigest string `json:"platform_digest,omitempty"`
	// SignsIn is set for a remote that asks for OAuth.
	SignsIn bool `json:"signs_in,omitempty"`
}

// OriginOf reads an observation's origin.
func OriginOf(o *observation.Observation) Origin {
	p := o.Package
	if p == nil || p.Local {
		r := o.Remote
		return Origin{SignsIn: r != nil && r.Auth != nil && r.Auth.Kind == observation.AuthOAuth}
	}
	origin := Origin{Command: o.Recipe.Bin, Platform: p.Platform, PlatformDigest: p.PlatformDigest}
	_, version, _ := strings.Cut(p.Toolchain, " ")
	if numbers := strings.Split(version, "."); p.Ecosystem == observation.PyPI && len(numbers) >= 2 {
		origin.Python = numbers[0] + "." + numbers[1]
	}
	return origin
}

// Tree is all that a guard installs for an npm or Python package.
type Tree struct {
	// Extras, With and Python are as in the probe that installed it.
	Extras []string          `json:"extras,omitempty"`
	With   []string          `json:"with,omitempty"`
	Python string            `json:"python,omitempty"`
	Pins   []observation.Pin `json:"pins"`
}

// PinsOf returns the tree of a published npm or Python package, and otherwise nil.
func PinsOf(o *observation.Observation) []observation.Pin {
	p := o.Package
	if p == nil || p.Local {
		return nil
	}
	if p.Ecosystem != observation.NPM && p.Ecosystem != observation.PyPI {
		return nil
	}
	return p.Tree
}

// AddLaunch takes in one way in which the release was started. Call it before adding what that listed.
func (e *Evidence) AddLaunch(origin Origin, recipe observation.Recipe, pins []observation.Pin) {
	if len(e.Manifests) == 0 {
		e.Origin = origin
		e.Command = ""
	}
	// A command that names no program starts the one that a probe chose by itself.
	if recipe.Program == "" {
		e.Command = cmp.Or(e.Command, origin.Command)
	}
	if bin := cmp.Or(origin.Command, recipe.Program); bin != "" {
		e.Bins = append(e.Bins, bin)
	}
	e.Extras = append(e.Extras, recipe.Extras...)
	e.With = append(e.With, recipe.With...)
	known, found := e.TreeFor(recipe)
	exactlyKnown := found && len(known.Extras) == len(recipe.Extras) && len(known.With) == len(recipe.With)
	if len(pins) > 0 && !exactlyKnown {
		e.Trees = append(e.Trees, Tree{Extras: recipe.Extras, With: recipe.With, Python: origin.Python, Pins: pins})
	}
}

// TreeFor returns the least of the trees that have a recipe's extras and further requirements.
func (e *Evidence) TreeFor(recipe observation.Recipe) (least Tree, found bool) {
	for _, t := range e.Trees {
		fits := containsAll(t.Extras, recipe.Extras) && containsAll(t.With, recipe.With)
		if fits && (!found || len(t.Extras)+len(t.With) < len(least.Extras)+len(least.With)) {
			least, found = t, true
		}
	}
	return least, found
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(item string) bool { return !slices.Contains(list, item) })
}

// CodeNoTree refuses a launch whose evidence does not say which files to run.
const CodeNoTree = "no_tree"

// WithoutTree returns the refusal of an allowed release whose evidence does not say which files to run.
func (a Answer) WithoutTree() Answer {
	a.Allowed, a.Unknown, a.Evidence, a.Code = false, true, nil, CodeNoTree
	a.Message = "Its evidence does not say which files to run, as that of mcpsonde before 0.3.0 does not."
	return a
}
