package view

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	obs "github.com/mcpsonde/mcpsonde/prober/observation"
)

var today = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func input(t *testing.T, o *obs.Observation, r Record) Input {
	t.Helper()
	var file struct{ Views Settings }
	text, err := os.ReadFile("../../views.yaml")
	if err != nil || yaml.Unmarshal(text, &file) != nil {
		t.Fatal("views.yaml cannot be read: ", err)
	}
	return Input{Facts: rule.NewFacts(o, rule.Thresholds{}), Record: r, Settings: file.Views}
}

func TestControlsArithmetic(t *testing.T) {
	settings := input(t, &obs.Observation{}, Record{}).Settings.Controls
	for _, c := range []struct {
		pass, warn, pending, stars int
		flaw                       rule.Severity
		want                       int
	}{
		{pass: 10, want: 100},
		{pass: 9, warn: 1, want: 95},
		{pass: 9, warn: 1, stars: 99, want: 95},
		{pass: 9, warn: 1, stars: 100, want: 96},
		{pass: 9, warn: 1, stars: 1e6, want: 97},
		{pass: 10, stars: 1e6, want: 100},
		{pass: 9, flaw: rule.Critical, want: 18},
		{pass: 4, flaw: rule.Critical, want: 16},
		{pass: 99, flaw: rule.Critical, stars: 1e6, want: 20},
		{pass: 9, flaw: rule.High, want: 44},   // 44.1
		{pass: 9, flaw: rule.Medium, want: 67}, // 66.6
		{pass: 3, flaw: rule.Medium, want: 56}, // 55.5
		{pass: 9, flaw: rule.Low, want: 80},    // 80.1
		{pass: 80, pending: 20, want: 100},
		{pass: 79, pending: 21, want: 80},
		{pass: 60, pending: 40, want: 80},
		{pass: 59, pending: 41, want: 60},
		{pass: 40, pending: 60, want: 60},
		{pass: 39, pending: 61, want: 40},
	} {
		r := &Controls{Controls: slices.Concat(
			slices.Repeat([]Control{{State: Pass}}, c.pass), slices.Repeat([]Control{{State: Warn}}, c.warn),
			slices.Repeat([]Control{{State: Pending}}, c.pending), slices.Repeat([]Control{{State: NotApplicable}}, 50))}
		if c.flaw != "" {
			r.Controls = append(r.Controls, Control{State: Fail, Severity: c.flaw})
		}
		settings.score(r, c.stars)
		if *r.Score != c.want {
			t.Errorf("%+v: got %d", c, *r.Score)
		}
	}
}

func TestQualityScore(t *testing.T) {
	aged := func(days int) obs.Package { return obs.Package{PublishedAt: today.AddDate(0, 0, -days)} }
	for i, c := range []struct {
		obs.Package
		Record
		want int
	}{
		{want: 16 + 11},
		{Package: aged(29), want: 45 + 11}, {Package: aged(30), want: 36 + 11},
		{Package: aged(89), want: 36 + 11}, {Package: aged(90), want: 26 + 11},
		{Package: aged(179), want: 26 + 11}, {Package: aged(180), want: 14 + 11},
		{Package: aged(364), want: 14 + 11}, {Package: aged(365), want: 5 + 11},
		{Package: obs.Package{Description: strings.Repeat("é", 39)}, want: 16 + 11},
		{Package: obs.Package{Description: strings.Repeat("é", 40)}, want: 16 + 11 + 11},
		{Package: obs.Package{License: "MIT"}, want: 16 + 7 + 11},
		{Package: obs.Package{License: "UNLICENSED"}, want: 16 + 11},
		{Package: obs.Package{Repository: "https://forge.invalid/a/b"}, want: 16 + 6 + 11},
		{Record: Record{Worked: 1}, want: 16 + 20},
		{Record: Record{Failed: 1}, want: 16},
		{Record: Record{Worked: 1, Failed: 7}, want: 19}, // 18.5
	} {
		got := input(t, &obs.Observation{ObservedAt: today, Package: &c.Package}, c.Record).Quality().Score
		if got != c.want {
			t.Errorf("case %d: got %d, want %d", i, got, c.want)
		}
	}
	working := ruletest.List(t, `[{"name": "a"}]`)
	working.Kind = obs.KindRemote
	working.Source = &obs.Source{Repository: &obs.Repository{Local: true, Forge: &obs.Forge{Stars: 1e6}}}
	if got := input(t, working, Record{}).Quality(); got.Score != 16+11+11 || *got.Adoption.Stars != 1e6 {
		t.Errorf("a popular server that works: %+v", got)
	}
}

func TestTrustTier(t *testing.T) {
	for name, want := range map[string]string{"com.acme/a": "verified_domain", "io.github.ann/a": "forge_identity", "io.gitlab.ann/a": "forge_identity"} {
		listed, unlisted := trustTier(&obs.RegistryEntry{Name: name, Listed: true}),
			trustTier(&obs.RegistryEntry{Name: name})
		if listed != want || unlisted != "unverified" {
			t.Errorf("%s: %s when listed, and %s when not", name, listed, unlisted)
		}
	}
}

func TestToolQuality(t *testing.T) {
	list := strings.NewReplacer("FULL", strings.Repeat("x", 40), "HALF", strings.Repeat("x", 20)).Replace(`[
		{"name": "best", "description": "FULL", "inputSchema": {"properties": {"a": {"$ref": "#", "description": "A"}}, "required": []}},
		{"name": "mixed", "description": "HALF", "inputSchema": {"properties": {"a": {"enum": [1]}, "b": {"description": "B"}}}},
		{"name": "simple", "description": "HALF"},
		{"name": "bare"}]`)
	got, _ := json.Marshal(input(t, ruletest.List(t, list), Record{}).Quality().ToolQuality)
	// The mean is 52.5, and 0.6 × 52.5 + 0.4 × 10 = 35.5.
	const want = `{"score":36,"tools":[{"name":"best","score":100},{"name":"mixed","score":45},{"name":"simple","score":55},{"name":"bare","score":10}]}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestUptime(t *testing.T) {
	for _, c := range []struct {
		answered, probes int64
		rugPulls         int
		want             State
	}{{2, 2, 0, Pending}, {3, 3, 0, Pass}, {95, 100, 0, Pass}, {94, 100, 0, Review}, {50, 100, 0, Review}, {49, 100, 0, Fail}, {9, 9, 1, Review}} {
		got, _ := input(t, &obs.Observation{Kind: obs.KindRemote},
			Record{Answered: c.answered, Probes: c.probes, RugPulls: c.rugPulls}).behaviour()
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestLetters(t *testing.T) {
	ids := []string{"transport", "stateless_core", "lifecycle", authorizationAxis, "tool_design", hygieneAxis}
	states := map[rune]State{'+': Pass, '~': Partial, 'x': Fail, '!': Fail, '?': Pending, '-': NotApplicable}
	for marks, want := range map[string]string{
		"++++++": "A", "--+-++": "A", "~+++++": "B", "~~++++": "B", "~~~+++": "C", "x+++++": "C", "x~~~~+": "C",
		"xx++++": "D", "+++x++": "D", "+++++x": "D", "+++++!": "F", "?+++++": "", "?++++!": "",
	} {
		var axes []Axis
		for i, mark := range marks {
			axes = append(axes, Axis{ID: ids[i], State: states[mark], Exploitable: mark == '!'})
		}
		if got := letterOf(axes); got != want {
			t.Errorf("%s: got %q, want %q", marks, got, want)
		}
	}
}

func TestAxes(t *testing.T) {
	for _, c := range []struct {
		evaluate func(design) Axis
		signs    string
		want     State
	}{
		{design.transport, "", Pending}, {design.transport, "stdio", NotApplicable}, {design.transport, "sse stdio", Fail},
		{design.transport, "sse streamable_http", Partial}, {design.transport, "streamable_http", Pass},
		{design.statelessCore, "streamable_http", Pending}, {design.statelessCore, "streamable_http stateless", Pass},
		{design.statelessCore, "streamable_http sessions", Fail}, {design.statelessCore, "streamable_http sessions stateless", Partial},
		{design.lifecycle, "discovery declares implements", Pass}, {design.lifecycle, "discovery declares", Fail}, {design.lifecycle, "initialize", Partial},
		{design.authorization, "sse oauth writes", Pass}, {design.authorization, "sse static_token", Partial}, {design.authorization, "sse writes", Fail},
		{design.authorization, "sse tool", Pending}, {design.authorization, "sse tool read_only", Pass}, {design.authorization, "sse tool read_only credential", Fail},
		{design.toolDesign, "tool annotated structured_errors bounded_output", Pass}, {design.toolDesign, "tool annotated", Partial},
		{design.toolDesign, "tool loose_schema", Fail}, {design.toolDesign, "tool annotated read_only writes", Fail},
	} {
		var d design
		for kind := range strings.FieldsSeq(c.signs) {
			d.signs = append(d.signs, obs.Sign{Kind: obs.SignKind(kind)})
		}
		if got := c.evaluate(d); got.State != c.want {
			t.Errorf("%q: got %s (%s), want %s", c.signs, got.State, got.Detail, c.want)
		}
	}
}
