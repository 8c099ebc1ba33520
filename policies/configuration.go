package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/configuration"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// Configured is what is known of one server in a client's configuration.
type Configured = configuration.Entry

// JudgeConfigured returns what is wrong with how a server is configured. A
// waiver names a finding, or a rule for all the entries of the server. The
// findings count towards no score, since they are not the publisher's doing.
func (p *Policy) JudgeConfigured(e Configured, waivers []Waiver, asOf time.Time) []Finding {
	var results []result
	inForce := waiversInForce(waivers, asOf)
	for _, r := range configuration.Rules() {
		hit := r.Find(e)
		if hit.Message == "" {
			continue
		}
		hit.Key, hit.Evidence = fmt.Sprintf("%q %s", e.Name, hit.Key),
			[]Evidence{{Location: e.Location, Excerpt: e.Name}}
		f := p.finding(r.Rule, hit)
		mark := configuredMark(e.Server, r.ID)
		f.ID = mark + f.ID[len(mark):]
		f.Waiver = cmp.Or(inForce[f.ID], underAnotherMark(inForce, f.ID[len(mark):]), inForce[r.ID])
		f.Waived = f.Waiver != nil
		results = append(results, result{findings: []Finding{f}})
	}
	return findingsOf(results)
}

// underAnotherMark finds, among one server's waivers, that of a finding whose id
// was made when the server's id was spelt otherwise.
func underAnotherMark(inForce map[string]*Waiver, unmarked string) *Waiver {
	for _, id := range slices.Sorted(maps.Keys(inForce)) {
		if strings.HasSuffix(id, unmarked) {
			return inForce[id]
		}
	}
	return nil
}

// configuredMark begins the ids of one rule's findings about one server. No
// history holds them, so it is how a waiver can tell them from a mistyped id.
func configuredMark(server, id string) string {
	return findingID(rule.Identity{Rule: id, Key: cmp.Or(server, "-")}, nil)[:4]
}

// AboutConfiguration reports whether text is the id of a rule on configurations,
// or of such a rule's finding about the server.
func AboutConfiguration(server, text string) bool {
	whole := len(text) == len(findingID(rule.Identity{}, nil))
	return slices.ContainsFunc(configuration.Rules(), func(r configuration.Rule) bool {
		return text == r.ID || whole && strings.HasPrefix(text, configuredMark(server, r.ID))
	})
}

// withConfigurationRules puts each after the other rules of its check.
func withConfigurationRules(rules []Rule) []Rule {
	for _, r := range configuration.Rules() {
		r.Policies = []string{"scan"}
		at := slices.IndexFunc(rules, func(other Rule) bool { return other.Check == r.Check })
		for at < len(rules) && rules[at].Check == r.Check {
			at++
		}
		rules = slices.Insert(rules, at, r.Rule)
	}
	return rules
}
