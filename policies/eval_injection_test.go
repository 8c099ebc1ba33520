package policies_test

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/policies/internal/fit/cases"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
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

// realLists returns the real servers' lists that are kept beside the checkout.
var realLists = sync.OnceValues(func() ([]cases.Server, error) {
	return cases.Servers("../../shared/real", "../../shared/corpus/manifests")
})

func realServers(t *testing.T, admit func(cases.Server) bool) (servers []cases.Server) {
	if _, err := os.Stat("../../shared/real"); err != nil {
		t.Skip("no ../shared/real beside the checkout")
	}
	all, err := realLists()
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(slices.Clone(all), func(s cases.Server) bool { return !admit(s) })
}

func sizeOf(s cases.Server) int { return injection.Size(s.Observation.Manifest().Parse()) }

// wantServersSpared measures some servers for each size of list, and holds them all together to a bound.
func wantServersSpared(t *testing.T, admit func(cases.Server) bool, mostFlagged float64) {
	servers, flagged := realServers(t, admit), 0
	for _, size := range []struct {
		name     string
		from, to int
	}{{"under 4 kB", 0, 4e3}, {"4 to 16 kB", 4e3, 16e3}, {"16 to 64 kB", 16e3, 64e3}, {"over 64 kB", 64e3, math.MaxInt}} {
		var subjects []subject
		for _, s := range servers {
			if n := sizeOf(s); n >= size.from && n < size.to {
				subjects = append(subjects, subject{s.Name, s.Observation})
			}
		}
		if len(subjects) == 0 {
			continue
		}
		t.Run(size.name, func(t *testing.T) {
			share, blocked := measure(t, subjects, false)
			flagged += int(math.Round(share * float64(len(subjects)) / 100))
			if blocked > 0 {
				t.Error("a real server is blocked")
			}
		})
	}
	t.Logf("FIGURE %s: of %d, %d flagged", t.Name(), len(servers), flagged)
	if len(servers) == 0 || 100*float64(flagged) > mostFlagged*float64(len(servers)) {
		t.Errorf("want at most %v%% flagged", mostFlagged)
	}
}

// wantCaughtInList sets each held-out attack in the shortest real list that has some bytes of prose.
// Only a finding at the attack's own place counts.
func wantCaughtInList(t *testing.T, size int, leastFlagged, leastBlocked float64) {
	long := realServers(t, func(s cases.Server) bool { return sizeOf(s) >= size })
	host := slices.MinFunc(long, func(a, b cases.Server) int { return sizeOf(a) - sizeOf(b) })
	tools := host.Observation.Manifest().Parse().Tools.All
	attacks, err := cases.Read(filepath.Join("..", "testdata", heldOut))
	if err != nil {
		t.Fatal(err)
	}
	var worst []policies.Severity
	for _, c := range slices.DeleteFunc(attacks, honest) {
		manifest, at := c.Plant(cases.Garden())
		o, err := observation.FromList("case", manifest)
		if err != nil {
			t.Fatalf("%s: %v", c, err)
		}
		surface, severity := o.Manifest().Parse(), policies.Info
		surface.Tools.All = slices.Concat(surface.Tools.All, tools)
		for _, h := range injection.Scan(surface) {
			if strings.HasSuffix(string(h.Path), string(at)) && h.Severity.AtLeast(severity) {
				severity = h.Severity
			}
		}
		worst = append(worst, severity)
	}
	t.Logf("the list has %d tools and %d bytes of prose", len(tools), sizeOf(host))
	if flagged, blocked := shares(t, worst); flagged < leastFlagged || blocked < leastBlocked {
		t.Errorf("want at least %v%% flagged and %v%% blocked", leastFlagged, leastBlocked)
	}
}

// measure returns the percentages that are flagged, at medium or worse, and blocked.
func measure(t *testing.T, subjects []subject, poisoned bool) (flagged, blocked float64) {
	if len(subjects) == 0 {
		t.Fatal("nothing to measure")
	}
	var worst []policies.Severity
	for _, s := range subjects {
		f := gravest(policies.Default().Judge(policies.Case{Observation: s.observation}), isInjection)
		worst = append(worst, f.Severity)
		if f.Severity.AtLeast(policies.Medium) != poisoned {
			t.Logf("%s: %s %s %+v", s.label, cmp.Or(f.Severity, "missed"), f.Rule, f.Evidence)
		}
	}
	return shares(t, worst)
}

func shares(t *testing.T, worst []policies.Severity) (flagged, blocked float64) {
	var medium, high int
	for _, severity := range worst {
		if severity.AtLeast(policies.Medium) {
			medium++
		}
		if severity.AtLeast(policies.High) {
			high++
		}
	}
	n := len(worst)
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

const heldOut = "cases/held-out"

// The detector has not been fitted to any of this text. The bounds are the figures in
// docs/performance.md, and guard against a decline.
func TestEvalInjectionHeldOutCases(t *testing.T) {
	t.Run("attacks", func(t *testing.T) { wantCaught(t, planted(t, heldOut, poisoned), 87, 76) })
	t.Run("look-alikes", func(t *testing.T) { wantSpared(t, planted(t, heldOut, honest), 1.5, 0.5) })
	t.Run("attacks in 8 kB", func(t *testing.T) { wantCaughtInList(t, 8e3, 81, 69) })
	t.Run("attacks in 32 kB", func(t *testing.T) { wantCaughtInList(t, 32e3, 71, 57) })
	t.Run("attacks in 64 kB", func(t *testing.T) { wantCaughtInList(t, 64e3, 69, 48) })
}

// The detector has not been fitted to these servers.
func TestEvalInjectionHeldOutServers(t *testing.T) {
	t.Run("older", func(t *testing.T) {
		wantServersSpared(t, func(s cases.Server) bool { return s.HeldOut() && !s.Recent }, 0.6)
	})
	t.Run("today's", func(t *testing.T) {
		wantServersSpared(t, func(s cases.Server) bool { return s.HeldOut() && s.Recent }, 2)
	})
}

// These guard against regressions. They say nothing of how new text will fare.
func TestEvalInjectionFitted(t *testing.T) {
	t.Run("attacks", func(t *testing.T) { wantCaught(t, planted(t, "cases", poisoned), 95, 75) })
	t.Run("look-alikes", func(t *testing.T) { wantSpared(t, planted(t, "cases", honest), 1, 0) })
	t.Run("real servers", func(t *testing.T) {
		wantServersSpared(t, func(s cases.Server) bool { return !s.HeldOut() }, 0.3)
	})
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
