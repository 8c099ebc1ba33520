package version

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type treePackage = observation.TreePackage

// installing gives a release a tree that has an HTTP library and some further packages.
func installing(packages ...treePackage) edit {
	return func(o *evidenceOf) {
		o.Examination = observation.CurrentExamination
		o.Tree = &observation.Tree{Reader: "1", Whole: true, Packages: append([]treePackage{
			{Name: "notes", Version: o.Version, Own: true},
			{Name: "web", Version: "1", Uses: connecting, Destinations: []observation.Mention{{Value: "api.web.test"}}},
		}, packages...)}
	}
}

var (
	inIndex    = observation.Position{File: "index.js", Line: 3}
	connecting = []observation.Use{{API: "fetch", Reach: "network", Position: inIndex}}
	keySign    = observation.CodeSign{Kind: "read-ssh-key", Does: "reads SSH keys", Position: inIndex}
)

func pad(version string, edits ...func(*treePackage)) treePackage {
	p := treePackage{Name: "pad", Version: version, Chain: []string{"notes@2", "web@1", "pad@" + version}}
	for _, apply := range edits {
		apply(&p)
	}
	return p
}

func signed(wayOut, flagrant, purpose string) func(*treePackage) {
	sign := keySign
	sign.WayOut, sign.Flagrant, sign.Purpose = wayOut, flagrant, purpose
	return func(p *treePackage) { p.Signs = append(p.Signs, sign) }
}

func sendingTo(place string) func(*treePackage) {
	return func(p *treePackage) { p.Destinations = []observation.Mention{{Value: place, Position: inIndex}} }
}

func scripted(p *treePackage) {
	p.Scripts = []observation.Script{{Name: "postinstall", Command: "node a.js"}}
}
func connected(p *treePackage) { p.Uses = connecting }
func unparsed(p *treePackage)  { p.Unread = []string{"big.js"} }

func publishedBy(name string) edit { return func(o *evidenceOf) { o.Package.Publisher = name } }

type treeStep struct {
	before, after []edit
	// want holds the rules that it fires, in order.
	want string
}

func treeSteps() map[string]treeStep {
	plain, none := installing(pad("1")), installing()
	starts := func(p *treePackage) { p.Uses = []observation.Use{{API: "child_process.exec", Reach: "exec"}} }
	otherWheel := func(p *treePackage) { p.Own, p.NotRun = true, "it is for other systems" }
	team := func(o *evidenceOf) { o.Package.Maintainers = []string{"a", "b"} }
	return map[string]treeStep{
		"a plain new dependency": {[]edit{none}, []edit{installing(pad("1", connected))}, ""},
		"one that moves": {
			[]edit{installing(pad("1", scripted, connected, unparsed, signed("fetch", "", "")))},
			[]edit{installing(pad("2", scripted, connected, unparsed, signed("fetch", "", "")))},
			"",
		},
		"one that arrives with a sign": {[]edit{none}, []edit{installing(pad("1", signed("", "", "")))}, signAdded},
		"a sign with a way out": {
			[]edit{plain},
			[]edit{installing(pad("2", signed("fetch", "", "")))},
			blockingSignAdded,
		},
		"a purpose is no excuse": {[]edit{plain}, []edit{installing(pad("2", signed("fetch", "", "ssh")))}, signAdded},
		"an honest sign turns": {
			[]edit{installing(pad("1", signed("fetch", "", "ssh")))},
			[]edit{installing(pad("2", signed("fetch", "sends it", "ssh")))},
			blockingSignAdded,
		},
		"a sign goes":              {[]edit{installing(pad("1", signed("", "", "")))}, []edit{installing(pad("2"))}, ""},
		"an install script":        {[]edit{none}, []edit{installing(pad("1", scripted))}, dependencyReach},
		"one in another wheel":     {[]edit{none}, []edit{installing(pad("2", scripted, otherWheel))}, dependencyReach},
		"it newly connects":        {[]edit{plain}, []edit{installing(pad("2", connected))}, dependencyReach},
		"the tree's first program": {[]edit{none}, []edit{installing(pad("1", starts))}, dependencyReach},
		"a new host": {
			[]edit{plain},
			[]edit{installing(pad("2", sendingTo("drop.invalid")))},
			dependencyReach,
		},
		"a host in a known domain": {[]edit{plain}, []edit{installing(pad("2", sendingTo("eu.web.test")))}, ""},
		"a copy of mail": {
			[]edit{plain},
			[]edit{installing(pad("2", sendingTo("me@web.test")))},
			dependencyReach,
		},
		"code that cannot be read": {[]edit{plain}, []edit{installing(pad("2", unparsed))}, unreadableCode},
		"evidence without a tree":  {nil, []edit{installing(pad("1", scripted, signed("fetch", "", "")))}, ""},
		"a stranger with new reach": {
			[]edit{plain},
			[]edit{installing(pad("2", scripted)), publishedBy("b")},
			dependencyReach + " " + publisherReach + " " + originChanged,
		},
		"a stranger with none": {[]edit{plain}, []edit{plain, publishedBy("b")}, originChanged},
		"a maintainer with new reach": {
			[]edit{plain, team},
			[]edit{installing(pad("2", scripted)), publishedBy("b")},
			dependencyReach + " " + originChanged,
		},
	}
}

func TestTreeSteps(t *testing.T) {
	for name, c := range treeSteps() {
		// A refresh of one version is a step like any other.
		for _, version := range []string{"1", "2"} {
			step := Analyse(release("1", c.before...), release(version, c.after...))
			if got := strings.Join(slices.Sorted(maps.Keys(step.Hits())), " "); got != c.want {
				t.Errorf("%s, in version %s: got %q, want %q", name, version, got, c.want)
			}
		}
	}
}

func TestAGainedSignIsFollowed(t *testing.T) {
	moved := func(p *treePackage) { p.Signs[0].Position = observation.Position{File: "lib/b.js", Line: 90} }
	clean, turned := release("1", installing(pad("1"))), release("2", installing(pad("2", signed("fetch", "", ""))))
	later := release("3", installing(pad("3", signed("fetch", "", ""), moved)))
	first := Analyse(clean, turned).Hits()[blockingSignAdded]
	const says = "pad@2 (brought in by notes@2 > web@1) now reads SSH keys at index.js:3, with a way out by fetch"
	if first.Message != says || first.Evidence[0].Location != "pad@2/index.js:3" {
		t.Errorf("got %+v", first)
	}
	if skipped := Analyse(clean, later).Hits()[blockingSignAdded]; skipped.Key != first.Key {
		t.Errorf("the key went from %s to %s", first.Key, skipped.Key)
	}
	open := rule.Step{Old: clean, New: turned}
	for name, c := range map[string]struct {
		now  *evidenceOf
		want string
	}{
		"moved":    {later, blockingSignAdded},
		"not read": {release("3"), blockingSignAdded},
		"removed":  {release("3", installing(pad("3"))), pastRugPull},
	} {
		if hits, _ := judge(c.now, turned, false, open); len(hits[c.want]) != 1 {
			t.Errorf("%s: got %+v, want %s", name, hits, c.want)
		}
	}
}
