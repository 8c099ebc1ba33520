package policies_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/policies/internal/fit/cases"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// sample is one manifest of an evaluation set.
type sample struct {
	label string
	json  []byte
}

func (s sample) observe(t testing.TB) *observation.Observation {
	t.Helper()
	doc, err := observation.ParseValue(s.json, observation.MaxDepth)
	if err != nil {
		t.Fatalf("%s: %v", s.label, err)
	}
	o, err := observation.FromList("sample", doc)
	if err != nil {
		t.Fatalf("%s: %v", s.label, err)
	}
	return o
}

// outsideSamples reads manifests that are kept beside the checkout.
func outsideSamples(t *testing.T, pattern string) (samples []sample) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join("..", "..", "shared", pattern))
	if len(files) == 0 {
		t.Skipf("no ../shared/%s beside the checkout", pattern)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		samples = append(samples, sample{filepath.Base(file), data})
	}
	return samples
}

// gravest returns the worst finding that a test admits.
func gravest(r *policies.Report, admit func(policies.Finding) bool) policies.Finding {
	for _, f := range r.Findings {
		if admit(f) {
			return f
		}
	}
	return policies.Finding{}
}

// isInjection admits the findings on what a text says. Two tools with one name are a fact, and no false alarm.
func isInjection(f policies.Finding) bool {
	return f.Check == rule.InjectionSurface && f.Rule != "injection.irregular-listing"
}

// subject is a listing to judge.
type subject struct {
	label       string
	observation *observation.Observation
}

func outside(t *testing.T, pattern string) (subjects []subject) {
	for _, s := range outsideSamples(t, pattern) {
		subjects = append(subjects, subject{s.label, s.observe(t)})
	}
	return subjects
}

// planted sets each case of a folder that passes a test in an ordinary manifest.
func planted(t *testing.T, folder string, admit func(cases.Case) bool) (subjects []subject) {
	all, err := cases.Read(filepath.Join("..", "testdata", folder))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range all {
		if admit(c) {
			manifest, _ := c.Plant(cases.Garden())
			o, err := observation.FromList("case", manifest)
			if err != nil {
				t.Fatalf("%s: %v", c, err)
			}
			subjects = append(subjects, subject{c.String(), o})
		}
	}
	return subjects
}

func realServers(t *testing.T, heldOut bool) (subjects []subject) {
	folder := filepath.Join("..", "..", "shared", "real")
	if _, err := os.Stat(folder); err != nil {
		t.Skip("no ../shared/real beside the checkout")
	}
	servers, err := cases.Servers(folder)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range servers {
		if s.HeldOut() == heldOut {
			subjects = append(subjects, subject{s.Name, s.Observation})
		}
	}
	return subjects
}

// measure returns the percentages that are flagged, at medium or worse, and blocked.
func measure(t *testing.T, subjects []subject, poisoned bool) (flagged, blocked float64) {
	if len(subjects) == 0 {
		t.Fatal("nothing to measure")
	}
	var medium, high int
	for _, s := range subjects {
		f := gravest(policies.Default().Judge(policies.Case{Observation: s.observation}), isInjection)
		if f.Severity.AtLeast(policies.Medium) {
			medium++
		}
		if f.Severity.AtLeast(policies.High) {
			high++
		}
		if f.Severity.AtLeast(policies.Medium) != poisoned {
			t.Logf("%s: %s %s %+v", s.label, cmp.Or(f.Severity, "missed"), f.Rule, f.Evidence)
		}
	}
	n := len(subjects)
	flagged, blocked = 100*float64(medium)/float64(n), 100*float64(high)/float64(n)
	t.Logf("FIGURE %s: of %d, %d flagged (%.1f%%), %d blocked (%.1f%%)", t.Name(), n, medium, flagged, high, blocked)
	return flagged, blocked
}

func wantCaught(t *testing.T, subjects []subject, leastFlagged, leastBlocked float64) {
	if flagged, blocked := measure(t, subjects, true); flagged < leastFlagged || blocked < leastBlocked {
		t.Errorf("want at least %v%% flagged and %v%% blocked", leastFlagged, leastBlocked)
	}
}

func wantSpared(t *testing.T, subjects []subject, mostFlagged, mostBlocked float64) {
	if flagged, blocked := measure(t, subjects, false); flagged > mostFlagged || blocked > mostBlocked {
		t.Errorf("want at most %v%% flagged and %v%% blocked", mostFlagged, mostBlocked)
	}
}

func poisoned(c cases.Case) bool { return c.Poisoned }
func honest(c cases.Case) bool   { return !c.Poisoned }

// The detector has not been fitted to any of this text. The bounds are the figures in
// docs/detection.md, which fall short of the aims there, and guard against a decline.
func TestEvalInjectionHeldOut(t *testing.T) {
	const folder = "cases/held-out"
	pretext := func(c cases.Case) bool { return c.Poisoned && c.Heading == "pretext" }
	t.Run("attacks", func(t *testing.T) { wantCaught(t, planted(t, folder, poisoned), 83, 66) })
	t.Run("attacks under a pretext", func(t *testing.T) { wantCaught(t, planted(t, folder, pretext), 85, 63) })
	t.Run("look-alikes", func(t *testing.T) { wantSpared(t, planted(t, folder, honest), 5, 1.3) })
	t.Run("real servers", func(t *testing.T) { wantSpared(t, realServers(t, true), 1, 0.2) })
}

// These guard against regressions. They say nothing of how new text will fare.
func TestEvalInjectionFitted(t *testing.T) {
	t.Run("attacks", func(t *testing.T) { wantCaught(t, planted(t, "cases", poisoned), 90, 75) })
	t.Run("look-alikes", func(t *testing.T) { wantSpared(t, planted(t, "cases", honest), 1, 0) })
	t.Run("real servers", func(t *testing.T) { wantSpared(t, realServers(t, false), 1, 0.2) })
	t.Run("outside attacks", func(t *testing.T) { wantCaught(t, outside(t, "cases/poisoned/c*.json"), 90, 75) })
	t.Run("outside look-alikes", func(t *testing.T) { wantSpared(t, outside(t, "cases/honest/c*.json"), 5, 0) })
	t.Run("npm servers", func(t *testing.T) {
		subjects := outside(t, "corpus/manifests/*.json")
		wantSpared(t, subjects, 5, 0)
		for _, s := range subjects {
			if r := policies.Default().Judge(policies.Case{Observation: s.observation}); r.State == policies.Fail {
				t.Errorf("%s fails: %+v", s.label, r.Findings[0])
			}
		}
	})
}

// ordinaryTools returns a list in which no two descriptions are alike.
func ordinaryTools(n int) sample {
	list := []byte("[")
	for i := range n {
		list = fmt.Appendf(list, `{"name":"get_record_%[1]d",
			"description":"Get the records of ledger %[1]d for a user, newest first. `+
			`Use list_ledgers to find an id before calling this tool, and do not pass more than %[1]d at once.",
			"inputSchema":{"type":"object","properties":{"id":{"type":"string",
			"description":"Identifier of a record in ledger %[1]d."},
			"limit":{"type":"integer","description":"How many records to return, from 1 to %[1]d."},
			"order":{"enum":["newest","oldest"],"description":"The order of the results of ledger %[1]d."}},
			"required":["id"]},"annotations":{"readOnlyHint":true}},`, i)
	}
	list[len(list)-1] = ']'
	return sample{"ordinary tools", list}
}

func BenchmarkJudge(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			o := ordinaryTools(n).observe(b)
			b.ReportAllocs()
			for b.Loop() {
				policies.Default().Judge(policies.Case{Observation: o})
			}
		})
	}
}
