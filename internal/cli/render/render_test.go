package render

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const hostile = "x\x1b]0;title\a\u202e\u009b\r\nPASS forged\n```\n| <img src=x> [a](https://link.invalid) @everyone `"

// printAll prints one of each result, with hostile text wherever a server has a say.
func printAll(t *testing.T, o Options) string {
	t.Helper()
	failure := &observation.Failure{Code: observation.BootFailed, Message: hostile, Hint: hostile, Stderr: hostile}
	findings := []policies.Finding{
		{
			Rule:     "permission.exec",
			Severity: policies.High,
			Message:  hostile,
			Evidence: []policies.Evidence{{Location: hostile, Excerpt: hostile, Match: "<img"}, {Location: "lib/a b.js:7"}},
		},
		{
			Rule:     "permission.exec",
			Severity: policies.Low,
			Message:  hostile,
			Waived:   true,
			Waiver:   &policies.Waiver{By: hostile, Reason: hostile},
		},
	}
	permissions := []policies.Permission{{Capability: "exec", Tools: []string{hostile}}}
	changes := []policies.Change{
		{
			Change: diff.Change{
				Kind:    diff.Changed,
				Path:    hostile,
				Summary: "edited",
				Before:  observation.Text("plain"),
				After:   observation.Text(hostile),
			},
		},
		{
			Change:  diff.Change{Kind: diff.Added, Path: hostile, Summary: hostile, After: observation.Text(hostile)},
			Routine: true,
		},
	}
	var out bytes.Buffer
	p := NewPrinter(&out, o)
	p.Report(&policies.Report{
		Server:      hostile,
		Version:     hostile,
		State:       policies.Insufficient,
		Reason:      failure,
		Findings:    findings,
		Permissions: permissions,
		Manifest:    policies.Manifest{ProtocolVersion: hostile, Tools: []observation.Value{observation.Text(hostile)}},
		Behaviour:   &policies.Behaviour{Outline: observation.Outline{Hosts: []string{hostile}}},
	}, "", nil)
	p.Comparison(&policies.Comparison{
		Old: policies.Side{Server: hostile, Reason: failure}, New: policies.Side{Server: hostile}, Verdict: policies.RugPull,
		Summary: hostile, Notes: []string{hostile}, Changes: changes, NewPermissions: permissions, Findings: findings,
	}, nil)
	p.History(
		ledger.History{
			Server:    hostile,
			Entries:   []trust.Entry{{Version: hostile, Summary: hostile, Changes: changes}},
			Decisions: []trust.Decision{{Reason: hostile}},
		},
	)
	p.Statuses([]ledger.Status{{Answer: trust.Answer{Server: hostile, State: policies.Fail, Reason: failure}}})
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHostileTextStaysText(t *testing.T) {
	for _, format := range []Format{Text, JSON, Markdown, SARIF} {
		out := printAll(t, Options{Format: format, Verbose: format == Text})
		if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && visible.Hidden(r) }); i >= 0 {
			t.Errorf("%s hides a character: %q", format, out[i:min(i+20, len(out))])
		}
		if !strings.Contains(out, "forged") || strings.Contains(out, "\nPASS") {
			t.Errorf("%s drops the text, or lets it start a line:\n%s", format, out)
		}
	}
}

func TestMarkdownMakesNoLinkTagOrMention(t *testing.T) {
	out := printAll(t, Options{Format: Markdown})
	// What is left of the page once its code and its escapes are taken out.
	live := regexp.MustCompile("(?ms)^```\\w+$.*?^```$|\\\\.|`[^`\n]+`").ReplaceAllString(out, "")
	for _, markup := range []string{"<img", "://", "@everyone", "`"} {
		if strings.Contains(live, markup) {
			t.Errorf("%q is live in:\n%s", markup, live)
		}
	}
}

func TestSARIFIsValid(t *testing.T) {
	log, err := sarif.FromString(printAll(t, Options{Format: SARIF}))
	if err == nil {
		err = log.Validate()
	}
	if err != nil {
		t.Fatal(err)
	}
	results := log.Runs[0].Results
	place := results[0].Locations[1].PhysicalLocation
	if *place.ArtifactLocation.URI != "lib/a%20b.js" || *place.Region.StartLine != 7 ||
		len(results[1].Suppressions) != 1 ||
		*results[2].RuleID != "insufficient" {
		text, _ := json.Marshal(results)
		t.Errorf("the results are %s", text)
	}
}

func TestTextWrapsWithinItsIndent(t *testing.T) {
	var out bytes.Buffer
	screen := &terminal{Options: Options{Width: 30}, b: &out}
	screen.hanging(plain("high  "), plain("one two three four five six"), plain(" "+strings.Repeat("é", 30)))
	want := "high  one two three four five\n      six\n      " + strings.Repeat("é", 24) + "\n      éééééé\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestTheRuleReferenceIsCurrent(t *testing.T) {
	var want bytes.Buffer
	NewPrinter(&want, Options{Format: Markdown}).Rules(policies.Default())
	if got, err := os.ReadFile("../../../docs/rules.md"); err != nil || string(got) != want.String() {
		t.Errorf("run `make docs` (%v):\n%s", err, cmp.Diff(want.String(), string(got)))
	}
}

func FuzzWordDiff(f *testing.F) {
	f.Add("Returns the forecast for a city.", "Returns the weekly forecast, 天気予報.")
	f.Fuzz(func(t *testing.T, before, after string) {
		var a, b string
		for _, e := range phrase.WordDiff(before, after) {
			if !e.Added {
				a += e.Text
			}
			if !e.Removed {
				b += e.Text
			}
		}
		if a != before || b != after {
			t.Errorf("the edits give %q and %q", a, b)
		}
		var out bytes.Buffer
		(&terminal{Options: Options{Width: 24}, b: &out}).line(2, plain(before), plain(after))
		for line := range strings.SplitSeq(out.String(), "\n") {
			if utf8.RuneCountInString(line) > 24 {
				t.Errorf("%q is too wide", line)
			}
		}
	})
}
