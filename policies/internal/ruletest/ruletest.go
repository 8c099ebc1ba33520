// Package ruletest checks a set of rules against observations that fire them
// and honest look-alikes that do not.
package ruletest

import (
	"cmp"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The outcomes that a [Case] can want besides a severity.
const (
	Clear         = "clear"
	NotObserved   = "not observed"
	NotApplicable = "not applicable"
)

// Case is what one rule must conclude from one observation.
type Case struct {
	Rule, Name string
	Given      *observation.Observation
	// Want is the gravest hit's severity, or one of the constants.
	Want rule.Severity
}

// Check runs the cases, and fails for a rule that none fires or none clears.
func Check(t *testing.T, rules []rule.Rule, cases []Case) {
	t.Helper()
	fired, cleared := map[string]bool{}, map[string]bool{}
	for _, c := range cases {
		outcome, severity := Run(t, rules, c.Rule, c.Given)
		got := [...]rule.Severity{rule.NotObserved: NotObserved, rule.NotApplicable: NotApplicable, rule.Ran: Clear}[outcome.Status]
		for _, h := range outcome.Hits {
			if s := cmp.Or(h.Severity, severity); s.AtLeast(got) {
				got = s
			}
			if s := cmp.Or(h.Severity, severity); !published(rules, c.Rule, s) {
				t.Errorf("%s, %s: the rule's range does not say when it gives %s", c.Rule, c.Name, s)
			}
		}
		if got != c.Want {
			t.Errorf("%s, %s: got %s, want %s; hits: %+v", c.Rule, c.Name, got, c.Want, outcome.Hits)
		}
		fired[c.Rule] = fired[c.Rule] || len(outcome.Hits) > 0
		cleared[c.Rule] = cleared[c.Rule] || got == Clear
	}
	for _, r := range rules {
		if !fired[r.ID] || !cleared[r.ID] {
			t.Errorf("%s needs a case that fires it and one that does not", r.ID)
		}
	}
}

// published reports whether the catalogue says that a rule can give a severity.
func published(rules []rule.Rule, id string, s rule.Severity) bool {
	r := rules[slices.IndexFunc(rules, func(r rule.Rule) bool { return r.ID == id })]
	return len(r.Range) == 0 && s == r.Severity ||
		slices.ContainsFunc(r.Range, func(g rule.Grading) bool { return g.Severity == s })
}

// Run returns the outcome of one of the rules, and the rule's own severity.
func Run(t *testing.T, rules []rule.Rule, id string, o *observation.Observation) (rule.Outcome, rule.Severity) {
	t.Helper()
	for _, r := range rules {
		if r.ID == id {
			limits := rule.Thresholds{YoungPackageDays: 30, TyposquatDistance: 2, CertificateExpiryDays: 7, InactiveDays: 365}
			return r.Run(rule.NewFacts(o, limits)), r.Severity
		}
	}
	t.Fatalf("no rule %s", id)
	return rule.Outcome{}, ""
}

// List returns the observation of a saved list, given as JSON.
func List(t testing.TB, doc string) *observation.Observation {
	t.Helper()
	v, err := observation.ParseValue([]byte(doc), observation.MaxDepth)
	if err != nil {
		t.Fatal(err)
	}
	o, err := observation.FromList("test", v)
	if err != nil {
		t.Fatal(err)
	}
	return o
}
