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
				"Where a rule can give several severities, the table says when it gives each.\n")
			firstWith := map[string]string{} // the first rule with each range of severities
			byCheck(func(name, weight string) {
				m.printf("\n## %s, %s\n\n", code(name), prose(weight))
				m.table([]string{"Rule", "Severity", "Policies", "Needs", "Why it matters", "Remedy"}, nil)
			}, func(r policies.Rule) {
				severity := severities(r)
				if earlier := firstWith[severity]; earlier == "" {
					firstWith[severity] = r.ID
				} else if len(r.Range) > 0 {
					least, most := r.Range[0].Severity, r.Range[len(r.Range)-1].Severity
					severity = fmt.Sprintf("**%s** to **%s**, as for `%s`", least, most, earlier)
				}
				// The catalogue is our own text, in which backticks are meant.
				m.printf("| %s | %s | %s | %s | %s | %s |\n", code(r.ID), markup(severity),
					prose(strings.Join(r.Policies, ", ")), markup(r.Needs), markup(r.Rationale), markup(r.Remedy))
			})
		},
		sarif: func() *sarif.Run { return newRun(c.Rules) },
	})
}

func severities(r policies.Rule) string {
	if len(r.Range) == 0 {
		return string(r.Severity)
	}
	var each []string
	for _, g := range r.Range {
		each = append(each, "**"+string(g.Severity)+"** when "+g.When)
	}
	return strings.Join(each, "; ")
}
