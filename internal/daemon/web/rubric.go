package web

import (
	"net/http"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies"
)

type rubricPage struct {
	Name, Version string
	Checks        []rubricCheck
	Costs         []cost
	Grades        []gradeBand
	// Below Least coverage a server is insufficient; below Full it scores at most Ceiling.
	Least, Full float64
	Ceiling     int
	// Unchecked is the most that a published package scores with no check for malware.
	Unchecked int
	// Example works out the score of a server with a medium finding.
	Example example
}

type example struct{ Weighted, Ceiling, Score int }

type rubricCheck struct {
	ID     policies.CheckID
	Weight int
	// Scored is false for a group of rules that only the other policies read.
	Scored bool
	Rules  []policies.Rule
}

type cost struct {
	Severity           policies.Severity
	Deduction, Ceiling int
}

type gradeBand struct {
	Letter string
	From   int
}

// rubric shows the policy in force, with the operator's overrides.
func (v *visit) rubric() error {
	policy := v.Service.Policy
	p := rubricPage{Name: policies.Name, Version: policies.Version, Unchecked: policy.UncheckedCeiling()}
	p.Least, p.Full, p.Ceiling = policy.Coverage()
	const weighted = 94
	ceiling := policy.Ceiling(policies.Medium)
	p.Example = example{weighted, ceiling, policies.Scaled(weighted, ceiling)}
	for _, rule := range policy.Rules() {
		i := slices.IndexFunc(p.Checks, func(c rubricCheck) bool { return c.ID == rule.Check })
		if i < 0 {
			i = len(p.Checks)
			p.Checks = append(
				p.Checks,
				rubricCheck{
					ID:     rule.Check,
					Weight: policy.Weight(rule.Check),
					Scored: slices.Contains(policies.Checks(), rule.Check),
				},
			)
		}
		p.Checks[i].Rules = append(p.Checks[i].Rules, rule)
	}
	for _, s := range policies.Severities() {
		p.Costs = append(p.Costs, cost{s, policy.Deduction(s), policy.Ceiling(s)})
	}
	for score := 100; score >= 0; score-- {
		if score == 0 || policy.Grade(score-1) != policy.Grade(score) {
			p.Grades = append(p.Grades, gradeBand{policy.Grade(score), score})
		}
	}
	return show(v, http.StatusOK, "rubric", "Rubric", p)
}
