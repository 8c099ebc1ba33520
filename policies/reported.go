package policies

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/version"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Assessment is what one withheld definition would change, were it let through.
type Assessment struct {
	Verdict Verdict
	// Findings are the gravest first, and Changes the weightiest first.
	Findings []Finding
	Changes  []Change
}

// Severity returns that of the gravest finding, or Info if there is none.
func (a Assessment) Severity() Severity {
	if len(a.Findings) == 0 {
		return Info
	}
	return a.Findings[0].Severity
}

// Assessor returns a function that compares a definition with the listings that a screen
// allows. It goes by the definition alone, since the rest of an objection is only a guard's word.
func (p *Policy) Assessor(s Screen) func(Objection) Assessment {
	if len(s.Allowed) == 0 {
		s.Allowed = []observation.Surface{{}}
	}
	allowed := s.baseline()
	before, memo := listOf(allowed), new(version.Memo)
	return func(o Objection) Assessment {
		after := listOf(overlaid(allowed, []Objection{o}))
		defer memo.Forget(after)
		step := memo.Step(before, after)
		findings, changes := p.weigh(step)
		slices.SortStableFunc(findings, func(a, b Finding) int {
			return slices.Index(Severities(), a.Severity) - slices.Index(Severities(), b.Severity)
		})
		return Assessment{Verdict: verdictOf(step), Findings: findings, Changes: changes}
	}
}
