package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Catalogue is a policy's rules.
type Catalogue struct {
	Policy        string          `json:"policy"`
	PolicyVersion string          `json:"policy_version"`
	PolicyDigest  string          `json:"policy_digest"`
	Rules         []policies.Rule `json:"rules"`
}

// Rules prints a policy's catalogue. Its Markdown is the manual's rule reference.
func (p *Printer) Rules(policy *policies.Policy) {
	c := Catalogue{policies.Name, policies.Version, policy.Digest(), policy.Rules()}
	// byCheck calls heading before each check's first rule, and entry for every rule.
	byCheck := func(heading func(name, weight string), entry func(policies.Rule)) {
		for i, r := range c.Rules {
			if i == 0 || c.Rules[i-1].Check != r.Check {
				weight := "outside the six checks"
				if slices.Contains(policies.Checks(), r.Check) {
					weight = "weight " + strconv.Itoa(policy.Weight(r.Check))
				}
				heading(string(r.Check), weight)
			}
			entry(r)
		}
	}
	show(p, view[Catalogue]{
		data: c,
		text: func(t *terminal) {
			t.line(0, plain(c.Policy+" policy, version "+c.PolicyVersion+", "+phrase.Count(len(c.Rules), "rule")))
			byCheck(func(name, weight string) {
				t.blank()
				t.line(0, styled(bold, phrase.Words(name)), styled(dim, "  "+weight))
			}, func(r policies.Rule) {
				t.hanging(word(r.Severity).padded(labelWidth), styled(bold, r.ID), plain("  "+r.Rationale))
				if t.Verbose {
					t.line(labelWidth, styled(dim, "Needs: "+r.Needs+". Used by: "+strings.Join(r.Policies, ", ")))
					for _, g := range r.Range {
						t.line(labelWidth, word(g.Severity), plain(" when "+g.When))
					}
					t.line(labelWidth, plain("→ "+r.Remedy))
				}
			})
		},
		markdown: func(m *page) {
			m.printf("# Rules\n\nThe output of `mcpsonde rules --format markdown`. " +
				"Where a rule can give several severities, the table says when it gives each. " +
				"The policies that use a rule follow its name in brackets, unless they are the usual three (" + usualPolicies + ").\n")
			var earlier []policies.Rule
			var above policies.Rule // the previous row of the same table
			byCheck(func(name, weight string) {
				m.printf("\n## %s, %s\n\n", code(name), prose(weight))
				m.table([]string{"Rule", "Severity", "Needs", "Why it matters", "Remedy"}, nil)
				above = policies.Rule{}
			}, func(r policies.Rule) {
				// The catalogue is our own text, in which backticks are meant.
				m.printf("| %s%s | %s | %s | %s | %s |\n", code(r.ID), prose(unusualPolicies(r)), markup(severities(r, earlier)),
					markup(orAsAbove(r.Needs, above.Needs)), markup(r.Rationale), markup(orAsAbove(r.Remedy, above.Remedy)))
				earlier = append(earlier, r)
				above = r
			})
		},
		sarif: func() *sarif.Run { return newRun(c.Rules) },
	})
}

// usualPolicies use most rules, so the reference names them once.
const usualPolicies = "six-check, controls, coverage"

func unusualPolicies(r policies.Rule) string {
	names := strings.Join(r.Policies, ", ")
	if names == usualPolicies {
		return ""
	}
	return " (" + names + ")"
}

// orAsAbove avoids repeating a cell, unless it is no longer than the reference to it.
func orAsAbove(cell, above string) string {
	if cell == above && len(strings.Fields(cell)) > 2 {
		return "*as above*"
	}
	return cell
}

// severities says when a rule gives each severity. If its mildest two or more
// are those of an earlier rule, it refers to that rule for them.
func severities(r policies.Rule, earlier []policies.Rule) string {
	if len(r.Range) == 0 {
		return string(r.Severity)
	}
	closest, shared := "", 0
	for _, other := range earlier {
		n := 0
		for n < min(len(r.Range), len(other.Range)) && r.Range[n] == other.Range[n] {
			n++
		}
		if n >= 2 && n > shared {
			closest, shared = other.ID, n
		}
	}
	var each []string
	if shared > 0 {
		least, most := r.Range[0].Severity, r.Range[shared-1].Severity
		each = append(each, fmt.Sprintf("**%s** to **%s**, as for `%s`", least, most, closest))
	}
	for _, g := range r.Range[shared:] {
		each = append(each, "**"+string(g.Severity)+"** when "+g.When)
	}
	return strings.Join(each, "; ")
}
