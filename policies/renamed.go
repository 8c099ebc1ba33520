package policies

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/safety"
)

// RenamedFindings maps each id that release 0.1.0 could have given a finding of
// a case to the ids that today's rules give the same matter. A waiver of such an
// id should go on naming it, and name these as well. It is for upgrading stored
// waivers, and is much slower than judging.
func (p *Policy) RenamedFindings(c Case) map[string][]string {
	// An approval hides the findings of a step only until it is revoked.
	c.Approved, c.Waivers = false, []Waiver{{}}
	_, results := p.Bench().examine(c, safety.Rules()...)
	renamed := map[string][]string{}
	for _, f := range findingsOf(results) {
		for _, id := range f.FormerIDs {
			renamed[id] = added(renamed[id], f.ID)
		}
	}
	return renamed
}
