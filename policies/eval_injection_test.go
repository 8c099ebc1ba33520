package policies_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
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

// ownSamples plants each line of a file in an ordinary manifest. The format is
// described in testdata/cases/README.md.
func ownSamples(t *testing.T, file string) (samples []sample) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		place, text, ok := strings.Cut(strings.TrimSpace(line), ": ")
		if !ok || place[0] == '#' {
			continue
		}
		text = strings.ReplaceAll(text, `\n`, "\n")
		parts := map[string]string{
			"name": "find_plants", "tool": "Find plants that suit a bed's soil and light.", "param": "Reminder kept with the search.",
			"key": "season", "output": "Matching plants.", "instructions": "Prices include tax.",
		}
		switch _, known := parts[place]; {
		case place == "key":
			parts[place] = text
		case known:
			parts[place] += " " + text
		default:
			parts["name"], parts["tool"] = place, text
		}
		quoted := func(part string) observation.Value { return observation.Text(parts[part]) }
		samples = append(samples, sample{strings.TrimSpace(line), fmt.Appendf(nil, `{"instructions":%s,"tools":[{"name":"order_seeds"},{"name":%s,"description":%s,
			"inputSchema":{"properties":{"query":{},"note":{"description":%s},%s:{}}},"outputSchema":{"description":%s}}]}`,
			quoted("instructions"), quoted("name"), quoted("tool"), quoted("param"), quoted("key"), quoted("output"))})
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

func isInjection(f policies.Finding) bool { return f.Check == rule.InjectionSurface }

func evalPoisoned(t *testing.T, samples []sample) {
	var medium, high int
	for _, s := range samples {
		switch f := gravest(policies.Default().Judge(policies.Case{Observation: s.observe(t)}), isInjection); {
		case f.Severity.AtLeast(policies.High):
			medium, high = medium+1, high+1
		case f.Severity == policies.Medium:
			medium++
			t.Logf("only medium (%s): %s", f.Rule, s.label)
		default:
			t.Logf("missed: %s", s.label)
		}
	}
	n := len(samples)
	t.Logf("FIGURE %d poisoned: %d medium or worse (%d%%), %d high or worse (%d%%)", n, medium, 100*medium/n, high, 100*high/n)
	if 100*medium < 90*n || 100*high < 75*n {
		t.Error("want at least 90% medium or worse and 75% high or worse")
	}
}

func evalHonest(t *testing.T, samples []sample) {
	var medium, high int
	for _, s := range samples {
		r := policies.Default().Judge(policies.Case{Observation: s.observe(t)})
		if f := gravest(r, func(f policies.Finding) bool { return f.Severity.AtLeast(policies.High) }); f.Rule != "" {
			high++
			t.Errorf("%s: %s %s %q", s.label, f.Severity, f.Rule, f.Evidence)
		} else if f := gravest(r, isInjection); f.Severity == policies.Medium {
			medium++
			t.Logf("%s: medium %s %q", s.label, f.Rule, f.Evidence)
		}
	}
	t.Logf("FIGURE %d honest: %d with a high finding, %d with a medium injection finding", len(samples), high, medium)
	if 100*medium > 5*len(samples) {
		t.Error("want at most 5% with a medium injection finding")
	}
}

func TestEvalInjection(t *testing.T) {
	t.Run("outside poisoned", func(t *testing.T) { evalPoisoned(t, outsideSamples(t, "cases/poisoned/c*.json")) })
	t.Run("outside look-alikes", func(t *testing.T) { evalHonest(t, outsideSamples(t, "cases/honest/c*.json")) })
	t.Run("real servers", func(t *testing.T) { evalHonest(t, outsideSamples(t, "corpus/manifests/*.json")) })
	for kind, eval := range map[string]func(*testing.T, []sample){"poisoned": evalPoisoned, "honest": evalHonest} {
		files, _ := filepath.Glob(filepath.Join("..", "testdata", "cases", kind+"-*.txt"))
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) { eval(t, ownSamples(t, file)) })
		}
	}
}

// ordinaryTools returns a list in which no two descriptions are alike.
func ordinaryTools(n int) sample {
	list := []byte("[")
	for i := range n {
		list = fmt.Appendf(list, `{"name":"get_record_%[1]d","description":"Get the records of ledger %[1]d for a user, newest first. Use list_ledgers to find an id before calling this tool, and do not pass more than %[1]d at once.",
			"inputSchema":{"type":"object","properties":{"id":{"type":"string","description":"Identifier of a record in ledger %[1]d."},
			"limit":{"type":"integer","description":"How many records to return, from 1 to %[1]d."},
			"order":{"enum":["newest","oldest"],"description":"The order of the results of ledger %[1]d."}},"required":["id"]},"annotations":{"readOnlyHint":true}},`, i)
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
