package permit

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestTheOriginOfAnObservation(t *testing.T) {
	pins := []observation.Pin{{Name: "a", Version: "1"}}
	of := func(p observation.Package) observation.Observation {
		p.Tree = pins
		return observation.Observation{Package: &p, Recipe: observation.Recipe{Bin: "serve"}}
	}
	asking := func(auth *observation.Auth) observation.Observation {
		return observation.Observation{Remote: &observation.Remote{Auth: auth}}
	}
	for _, c := range []struct {
		name   string
		seen   observation.Observation
		origin Origin
		pins   []observation.Pin
	}{
		{
			"an npm package has no Python",
			of(observation.Package{Ecosystem: observation.NPM, Toolchain: "node 22.1.0"}), Origin{Command: "serve"}, pins,
		},
		{
			"a Python package has two numbers of its version",
			of(observation.Package{Ecosystem: observation.PyPI, Toolchain: "python 3.11.2"}),
			Origin{Command: "serve", Python: "3.11"}, pins,
		},
		{
			"a Python that is not known",
			of(observation.Package{Ecosystem: observation.PyPI}), Origin{Command: "serve"}, pins,
		},
		{
			"an image has a platform and nothing to install",
			of(observation.Package{Ecosystem: observation.OCI, Platform: "linux/arm64", PlatformDigest: "sha256:1"}),
			Origin{Command: "serve", Platform: "linux/arm64", PlatformDigest: "sha256:1"}, nil,
		},
		{"a folder cannot be installed", of(observation.Package{Ecosystem: observation.NPM, Local: true}), Origin{}, nil},
		{"a remote with OAuth", asking(&observation.Auth{Kind: observation.AuthOAuth}), Origin{SignsIn: true}, nil},
		{"a remote with no OAuth", asking(&observation.Auth{}), Origin{}, nil},
		{"a remote that was not asked", asking(nil), Origin{}, nil},
	} {
		if diff := cmp.Diff(c.origin, OriginOf(&c.seen)) + cmp.Diff(c.pins, PinsOf(&c.seen)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}

// probed returns an observation whose tree and integrity both go by a label.
func probed(label string, recipe observation.Recipe) *observation.Observation {
	return &observation.Observation{
		Recipe: recipe, Listings: []observation.Listing{{}},
		Package: &observation.Package{Ecosystem: observation.PyPI, Integrity: label, Tree: []observation.Pin{{Name: label}}},
	}
}

func needing(extras, with string) observation.Recipe {
	return observation.Recipe{Extras: strings.Fields(extras), With: strings.Fields(with)}
}

func TestAGuardGetsTheLeastTreeThatHasWhatItNeeds(t *testing.T) {
	var e Evidence
	e.Add(probed("both", needing("cli sql", "")))
	e.Add(probed("cli", needing("cli", "")))
	e.Add(probed("an earlier cli", needing("cli", "")))
	e.Add(probed("an earlier both", needing("sql cli", "")))
	e.Add(probed("with", needing("cli", "rich")))
	for _, c := range []struct{ extras, with, want string }{
		{"", "", "cli"},
		{"cli", "", "cli"},
		{"sql", "", "both"},
		{"sql cli", "", "both"},
		{"", "rich", "with"},
		{"sql", "rich", ""}, // each was probed, but never the two together
		{"rich", "", ""},
	} {
		got := ""
		if tree, found := e.TreeFor(needing(c.extras, c.with)); found {
			got = tree.Pins[0].Name
		}
		if got != c.want {
			t.Errorf("the extras %q with %q get the tree %q, want %q", c.extras, c.with, got, c.want)
		}
	}
	if len(e.Trees) != 3 || e.Integrity != "both" {
		t.Errorf("the integrity is %q, and the trees are %+v", e.Integrity, e.Trees)
	}
}

func TestEvidenceWithNoPinsGivesNoTree(t *testing.T) {
	old := probed("old", observation.Recipe{})
	old.Package.Tree = nil
	var e Evidence
	e.Add(old)
	if tree, found := e.TreeFor(observation.Recipe{}); found {
		t.Errorf("a guard would install %+v", tree)
	}
}

func TestTheDefaultCommandIsOneThatAProbeChoseByItself(t *testing.T) {
	named := observation.Recipe{Program: "admin", Bin: "admin"}
	chosen, chosenEarlier := observation.Recipe{Bin: "serve"}, observation.Recipe{Bin: "legacy"}
	for _, c := range []struct {
		recipes       []observation.Recipe
		command, bins string
	}{
		{[]observation.Recipe{chosen}, "serve", "serve"},
		{[]observation.Recipe{named}, "", "admin"},
		{[]observation.Recipe{named, chosen}, "serve", "admin serve"},
		{[]observation.Recipe{chosen, named}, "serve", "serve admin"},
		{[]observation.Recipe{chosen, chosenEarlier}, "serve", "serve legacy"},
	} {
		var e Evidence
		for _, recipe := range c.recipes {
			e.Add(probed("a", recipe))
		}
		if e.Command != c.command || strings.Join(e.Bins, " ") != c.bins {
			t.Errorf("after %s, the command is %q of %q, want %q", c.bins, e.Command, e.Bins, c.command)
		}
	}
}
