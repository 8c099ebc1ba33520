package policies

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Step is two complete observations that follow each other in a history.
type Step = rule.Step

// Case is everything that a judgement rests on besides the policy.
type Case struct {
	Observation *observation.Observation `json:"observation"`
	// Previous is the complete observation before it in the server's history.
	// Without one there is no baseline.
	Previous *observation.Observation `json:"previous,omitempty"`
	// Open holds the earlier steps since the baseline, oldest first. Steps that
	// raised neither a rug-pull nor a new permission may be left out.
	Open []Step `json:"open,omitempty"`
	// Approved is set when an operator has approved this very evidence.
	Approved bool     `json:"approved,omitempty"`
	Waivers  []Waiver `json:"waivers,omitempty"`
	// AsOf decides which waivers have ended. Zero means the observation's time.
	AsOf   time.Time `json:"as_of,omitzero"`
	Record Record    `json:"record,omitzero"`
}

// Judge grades an observation.
func (p *Policy) Judge(c Case) *Report {
	f, results := p.examine(c, catalogue())
	r := describe(f)
	r.SchemaVersion, r.Policy, r.PolicyVersion, r.PolicyDigest = SchemaVersion, Name, Version, p.digest
	r.Findings = findingsOf(results)
	p.settings.score(r, results, gapIn(f))
	return r
}

// result is a rule's outcome with its hits turned into findings.
type result struct {
	rule     Rule
	status   rule.Status
	findings []Finding
}

func (p *Policy) run(rules []Rule, f *rule.Facts) []result {
	results := make([]result, len(rules))
	for i, r := range rules {
		outcome := r.Run(f)
		results[i] = result{rule: r, status: outcome.Status}
		seen := map[string]bool{}
		for _, hit := range outcome.Hits {
			if finding := p.finding(r, hit); !seen[finding.ID] {
				seen[finding.ID] = true
				results[i].findings = append(results[i].findings, finding)
			}
		}
	}
	return results
}

// findingsOf returns the findings gravest first, with the waived ones last.
func findingsOf(results []result) []Finding {
	findings := []Finding{}
	for _, res := range results {
		findings = append(findings, res.findings...)
	}
	urgency := func(f Finding) int {
		if f.Waived {
			return -1
		}
		return f.Severity.Rank()
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return urgency(b) - urgency(a) })
	return findings
}

// gapIn says why there is no tool list to grade, or returns nil.
func gapIn(f *rule.Facts) *observation.Failure {
	s := f.Surface()
	switch {
	case f.Failure != nil:
		return f.Failure
	case !s.Tools.Known:
		return &observation.Failure{
			Code: observation.ProtocolError, Message: "the tool list could not be read",
			Hint: "Probe the server again.",
		}
	case !slices.ContainsFunc(s.Lists(), func(l observation.Items) bool { return len(l.All) > 0 }):
		return &observation.Failure{
			Code: observation.Empty, Message: "it lists no tool, prompt or resource",
			Hint: "Some servers list nothing until they are configured: give it what its README asks for with --env, --header or arguments after --.",
		}
	}
	return nil
}
