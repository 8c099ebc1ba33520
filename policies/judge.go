package policies

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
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
	// raised neither a rug-pull nor a new permission may be left out. Backlog
	// counts any others that are.
	Open    []Step `json:"open,omitempty"`
	Backlog int    `json:"backlog,omitempty"`
	// Carried holds what earlier probes found and this one has not seen gone.
	Carried []Carried `json:"carried,omitempty"`
	// LastScore is that of fuller evidence, which this probe's may not exceed.
	LastScore *int `json:"last_score,omitempty"`
	// Approved is set when an operator has approved this very evidence.
	Approved bool     `json:"approved,omitempty"`
	Waivers  []Waiver `json:"waivers,omitempty"`
	// Denial is set when an operator has banned the server. It fails, whatever its score.
	Denial *Statement `json:"denial,omitempty"`
	// AsOf decides which waivers have ended. Zero means the observation's time.
	AsOf   time.Time `json:"as_of,omitzero"`
	Record Record    `json:"record,omitzero"`
}

// Judge grades an observation.
func (p *Policy) Judge(c Case) *Report { return p.NewEvaluator().Judge(c) }

// Evaluator judges the observations of one history, and analyses each only once.
// It belongs to one goroutine, and its observations must not change.
type Evaluator struct {
	policy *Policy
	memo   version.Memo
	alone  map[*observation.Observation][]result
}

// NewEvaluator returns an evaluator that has analysed nothing yet.
func (p *Policy) NewEvaluator() *Evaluator {
	return &Evaluator{
		policy: p,
		memo:   version.Memo{Thresholds: p.settings.Thresholds},
		alone:  map[*observation.Observation][]result{},
	}
}

// Forget frees what is kept about an observation.
func (ev *Evaluator) Forget(o *observation.Observation) {
	ev.memo.Forget(o)
	delete(ev.alone, o)
}

// Judge grades an observation.
func (ev *Evaluator) Judge(c Case) *Report {
	f, results := ev.examine(c)
	r := describe(f)
	r.SchemaVersion, r.Policy, r.PolicyVersion, r.PolicyDigest = SchemaVersion, Name, Version, ev.policy.digest
	r.Findings = findingsOf(results)
	ev.policy.settings.score(r, results, shortfall{
		gap: gapIn(f), unchecked: uncheckedForMalware(f.Observation), last: c.LastScore,
	})
	r.Denial = c.Denial
	if c.Denial != nil {
		r.State = Fail
	}
	return r
}

// Verdict returns what [Policy.Compare] would give as the verdict, the summary and [Comparison.CodeOnly].
func (ev *Evaluator) Verdict(before, after *observation.Observation) (_ Verdict, summary string, codeOnly bool) {
	if !before.Complete() || !after.Complete() {
		return VerdictInsufficient, incomplete(before, after), false
	}
	step := ev.memo.Step(before, after)
	c := &Comparison{Verdict: verdictOf(step)}
	if c.Verdict == Unchanged {
		c.Changes = ranked(step, nil)
	}
	c.Summary = summarise(c, step)
	c.compareCode(before, after)
	return c.Verdict, c.Summary, c.CodeOnly
}

// own returns the results of the rules that read an observation alone.
func (ev *Evaluator) own(o *observation.Observation) []result {
	if ev.alone[o] == nil {
		ev.alone[o] = ev.policy.run(rulesOf(func(c CheckID) bool { return c != VersionBehaviour }), ev.memo.Facts(o))
	}
	return ev.alone[o]
}

func rulesOf(wanted func(CheckID) bool) []Rule {
	return slices.DeleteFunc(slices.Clone(catalogue()), func(r Rule) bool { return !wanted(r.Check) })
}

// examine runs the catalogue and any further rules over a case, adds the
// findings that it carries and applies its waivers.
func (ev *Evaluator) examine(c Case, further ...Rule) (*rule.Facts, []result) {
	f := ev.memo.InHistory(c.Observation)
	f.Previous, f.Open, f.Backlog, f.Approved = c.Previous, c.Open, c.Backlog, c.Approved
	results := slices.Concat(
		ev.own(c.Observation),
		ev.policy.run(rulesOf(func(c CheckID) bool { return c == VersionBehaviour }), f),
	)
	slices.SortStableFunc(results, func(a, b result) int {
		return slices.Index(Checks(), a.rule.Check) - slices.Index(Checks(), b.rule.Check)
	})
	results = append(results, ev.policy.run(further, ev.memo.Facts(c.Observation))...)
	for i := range results {
		results[i].findings = slices.Clone(results[i].findings)
		results[i].carry(c)
	}
	waive(results, c.Waivers, cmp.Or(c.AsOf, c.Observation.ObservedAt))
	return ev.memo.Facts(c.Observation), results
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
			finding := p.finding(r, hit)
			// What the policy does not count as a rug-pull leaves no mark.
			lowered, ok := p.settings.Severities[hit.Recalls.Rule]
			if seen[finding.ID] || ok && !lowered.AtLeast(Medium) {
				continue
			}
			if s := hit.Step; s != nil {
				finding.Earlier = &Earlier{Version: s.New.Version, At: s.New.ObservedAt.UTC(), From: s.From, To: s.To, Gone: s.Gone}
			}
			seen[finding.ID] = true
			results[i].findings = append(results[i].findings, finding)
		}
	}
	keepGravest(results)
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
	case !f.Listed():
		return &observation.Failure{
			Code:    observation.Empty,
			Message: "it lists no tool, prompt or resource",
			Hint:    "Some servers list nothing until they are configured: give it what its README asks for with --env, --header or arguments after --.",
		}
	}
	return nil
}
