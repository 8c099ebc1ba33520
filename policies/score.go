package policies

import (
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// shortfall is what the evidence lacks.
type shortfall struct {
	// gap says why there is no tool list, if there is none.
	gap *observation.Failure
	// unchecked is set for a published package that was not checked for malware.
	unchecked bool
	// last is the score of fuller evidence, which must not be exceeded.
	last *int
}

// score does the rubric's arithmetic and decides the state. r.Findings must be filled in.
func (s settings) score(r *Report, results []result, lacks shortfall) {
	gap, last := lacks.gap, lacks.last
	var points, scoredWeight, applicableWeight int
	// Exact, because sums of thirds and sevenths do land on the thresholds.
	coverage := new(big.Rat)
	for _, id := range Checks() {
		check, share := s.check(id, results)
		r.Checks = append(r.Checks, check)
		if check.State != NotApplicable {
			applicableWeight += check.Weight
			coverage.Add(coverage, share.Mul(share, big.NewRat(int64(check.Weight), 1)))
		}
		if check.Score != nil {
			scoredWeight += check.Weight
			points += check.Weight * *check.Score
		}
	}
	coverage.Quo(coverage, big.NewRat(int64(max(applicableWeight, 1)), 1))
	r.Coverage = rounded(coverage)

	worst := worstOf(r.Findings)
	r.Ceilings = s.ceilings(r.Findings, below(coverage, s.Coverage.Full))
	if lacks.unchecked && s.Unchecked < 100 {
		r.Ceilings = append(r.Ceilings, Ceiling{Cause: "no check for malware", Limit: s.Unchecked})
	}
	r.Reason, r.State = gap, stateFor(worst)
	tooLittleChecked := scoredWeight == 0 || below(coverage, s.Coverage.Least)
	if r.State != Fail && gap == nil && tooLittleChecked {
		r.Reason = &observation.Failure{
			Code:    observation.LowCoverage,
			Message: fmt.Sprintf("only %.0f%% of the rubric could be checked", 100*r.Coverage),
			Hint:    "Each check lists the rules that lacked evidence. Probe the live server, without --offline, to gather more.",
		}
	}
	if r.State != Fail && r.Reason != nil {
		r.State = Insufficient
		return
	}

	weighted := (2*points + scoredWeight) / max(2*scoredWeight, 1) // rounds half up
	ceiling := 100
	for _, c := range r.Ceilings {
		ceiling = min(ceiling, c.Limit)
	}
	scaled := func() int { return Scaled(weighted, ceiling) }
	if last != nil && scaled() > *last {
		for ceiling > 0 && scaled() > *last {
			ceiling--
		}
		r.Ceilings = append(r.Ceilings, Ceiling{Cause: "less evidence than the last score rested on", Limit: ceiling})
	}
	score := scaled()
	r.WeightedScore, r.Score, r.Grade = &weighted, &score, new(s.grade(score))
}

// Scaled returns the score that a weighted mean comes to under a ceiling, rounded half up.
func Scaled(weighted, ceiling int) int { return (weighted*ceiling + 50) / 100 }

// check scores one check and also returns its exact coverage.
func (s settings) check(id CheckID, results []result) (Check, *big.Rat) {
	check := Check{ID: id, Weight: s.Weights[id]}
	var (
		ran, applicable int64
		found           []Finding
		score           = 100
	)
	for _, res := range results {
		if res.rule.Check != id || res.status == rule.NotApplicable {
			continue
		}
		applicable++
		if res.status == rule.Ran {
			ran++
		} else {
			check.NotObserved = append(check.NotObserved, res.rule.ID)
		}
		score -= s.Deductions[worstOf(res.findings)]
		found = append(found, res.findings...)
	}
	share := big.NewRat(ran, max(applicable, 1))
	check.Coverage = rounded(share)
	switch {
	case applicable == 0:
		check.State = NotApplicable
	case ran == 0 && len(found) == 0:
		check.State = Pending
	default:
		check.State, check.Score = stateFor(worstOf(found)), new(max(score, 0))
	}
	return check, share
}

func (s settings) ceilings(findings []Finding, thinCoverage bool) []Ceiling {
	present := map[Severity]bool{}
	for _, f := range findings {
		present[f.Severity] = present[f.Severity] || !f.Waived
	}
	ceilings := []Ceiling{}
	for _, severity := range Severities() {
		if limit := s.Ceilings[severity]; present[severity] && limit < 100 {
			ceilings = append(ceilings, Ceiling{Cause: string(severity) + " finding", Limit: limit})
		}
	}
	if thinCoverage {
		ceilings = append(ceilings, Ceiling{Cause: fmt.Sprint("coverage under ", s.Coverage.Full), Limit: s.Coverage.Ceiling})
	}
	return ceilings
}

func (s settings) grade(score int) string {
	switch g := s.Grades; {
	case score >= g.A:
		return "A"
	case score >= g.B:
		return "B"
	case score >= g.C:
		return "C"
	case score >= g.D:
		return "D"
	}
	return "F"
}

// worstOf returns the gravest unwaived severity, or "" if there is none.
func worstOf(findings []Finding) Severity {
	var worst Severity
	for _, f := range findings {
		if !f.Waived && f.Severity.AtLeast(worst) {
			worst = f.Severity
		}
	}
	return worst
}

func stateFor(worst Severity) State {
	switch {
	case worst.AtLeast(High):
		return Fail
	case worst == Medium:
		return Review
	}
	return Pass
}

// below compares with the decimal that the operator wrote, not its nearest float.
func below(share *big.Rat, threshold float64) bool {
	limit, _ := new(big.Rat).SetString(strconv.FormatFloat(threshold, 'f', -1, 64))
	return share.Cmp(limit) < 0
}

func rounded(share *big.Rat) float64 {
	f, _ := share.Float64()
	return math.Round(f*1e4) / 1e4
}
