package policies

import (
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/conduct"
	"github.com/mcpsonde/mcpsonde/policies/internal/credential"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/supplychain"
	"github.com/mcpsonde/mcpsonde/policies/internal/transport"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
)

type (
	// Rule is one entry in the catalogue.
	Rule = rule.Rule
	// CheckID names one of the six checks.
	CheckID = rule.Check
	// Severity ranks a finding. High and Critical mean "block this".
	Severity = rule.Severity
)

// The severities, mildest first.
const (
	Info     = rule.Info
	Low      = rule.Low
	Medium   = rule.Medium
	High     = rule.High
	Critical = rule.Critical
)

// VersionBehaviour is the check whose findings an approval clears.
const VersionBehaviour = rule.VersionBehaviour

// Severities returns the severities, gravest first.
func Severities() []Severity { return []Severity{Critical, High, Medium, Low, Info} }

// Checks returns the six checks in the order that reports show them.
func Checks() []CheckID { return rule.Checks() }

var catalogue = sync.OnceValue(func() []Rule {
	rules := slices.Concat(
		injection.Rules(),
		supplychain.Rules(),
		credential.Rules(),
		transport.Rules(),
		permission.Rules(),
		conduct.Rules(),
		version.Rules(),
	)
	slices.SortStableFunc(rules, func(a, b Rule) int {
		return slices.Index(Checks(), a.Check) - slices.Index(Checks(), b.Check)
	})
	return rules
})

// Rules returns the catalogue, by check, with the policy's severities.
func (p *Policy) Rules() []Rule {
	rules := everyRule()
	for i, r := range rules {
		if s, ok := p.settings.Severities[r.ID]; ok {
			rules[i].Severity, rules[i].Range = s, nil
		}
	}
	return rules
}
