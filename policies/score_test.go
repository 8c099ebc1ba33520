package policies

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ranWith is a rule of a check that ran and found the given severities.
func ranWith(c CheckID, severities ...Severity) result {
	res := result{rule: Rule{ID: "test", Check: c}, status: rule.Ran}
	for _, s := range severities {
		res.findings = append(res.findings, Finding{ID: string(s), Severity: s})
	}
	return res
}

func withStatus(s rule.Status, checks ...CheckID) []result {
	var results []result
	for _, c := range checks {
		results = append(results, result{rule: Rule{ID: "test", Check: c}, status: s})
	}
	return results
}

func TestArithmetic(t *testing.T) {
	const (
		injection, supply, credential = rule.InjectionSurface, rule.SupplyChain, rule.CredentialHygiene
		permission, version, carriage = rule.PermissionScope, rule.VersionBehaviour, rule.TransportConfig
	)
	allClear := func(more ...result) []result { return append(withStatus(rule.Ran, Checks()...), more...) }
	only := func(ran []CheckID, unobserved ...CheckID) []result {
		return append(withStatus(rule.Ran, ran...), withStatus(rule.NotObserved, unobserved...)...)
	}
	crashed := &observation.Failure{Code: observation.BootFailed}
	type outcome struct {
		State           State
		Weighted, Score int
		Grade           string
		Coverage        float64
		Reason          observation.FailureCode
	}
	for name, tc := range map[string]struct {
		results []result
		gap     *observation.Failure
		want    outcome
	}{
		"nothing found":         {allClear(), nil, outcome{Pass, 100, 100, "A", 1, ""}},
		"info is free":          {allClear(ranWith(supply, Info)), nil, outcome{Pass, 100, 100, "A", 1, ""}},
		"99.5 rounds up":        {allClear(ranWith(carriage, Low)), nil, outcome{Pass, 100, 100, "A", 1, ""}},
		"99.25 rounds down":     {allClear(ranWith(permission, Low)), nil, outcome{Pass, 99, 99, "A", 1, ""}},
		"medium scales by 74":   {allClear(ranWith(permission, Medium)), nil, outcome{Review, 97, 72, "C", 1, ""}},
		"one deduction a rule":  {allClear(ranWith(supply, Low, Medium, Medium)), nil, outcome{Review, 95, 70, "C", 1, ""}},
		"two rules deduct both": {allClear(ranWith(supply, Medium), ranWith(supply, Medium)), nil, outcome{Review, 90, 67, "C", 1, ""}},
		"high scales by 49":     {allClear(ranWith(injection, High)), nil, outcome{Fail, 88, 43, "D", 1, ""}},
		"a check stops at 0":    {allClear(ranWith(injection, Critical), ranWith(injection, High)), nil, outcome{Fail, 75, 15, "F", 1, ""}},
		"coverage of just 0.8": {
			only([]CheckID{injection, supply, credential, permission}, version, carriage), nil, outcome{Pass, 100, 100, "A", 0.8, ""},
		},
		"an opaque remote": {
			only([]CheckID{injection, credential, permission, carriage}, supply, version), nil, outcome{Pass, 100, 89, "B", 0.65, ""},
		},
		"coverage of just 0.5": {
			only([]CheckID{injection, supply}, credential, permission, version, carriage), nil, outcome{Pass, 100, 89, "B", 0.5, ""},
		},
		"coverage under 0.5": {
			only([]CheckID{injection, version, carriage}, supply, credential, permission), nil,
			outcome{State: Insufficient, Coverage: 0.45, Reason: observation.LowCoverage},
		},
		"not applicable is no gap": {
			append(only([]CheckID{injection, credential, permission, version}, carriage), withStatus(rule.NotApplicable, supply)...), nil,
			outcome{Pass, 100, 100, "A", 0.8667, ""},
		},
		"a crash hides a medium": {allClear(ranWith(supply, Medium)), crashed, outcome{State: Insufficient, Coverage: 1, Reason: observation.BootFailed}},
		"a blocker beats a crash": {
			append(only(nil, injection, credential, permission, version, carriage), ranWith(supply, Critical)), crashed,
			outcome{Fail, 0, 0, "F", 0.25, observation.BootFailed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := &Report{Findings: findingsOf(tc.results)}
			Default().settings.score(r, tc.results, shortfall{gap: tc.gap})
			got := outcome{State: r.State, Coverage: r.Coverage}
			if r.Score != nil {
				got.Weighted, got.Score, got.Grade = *r.WeightedScore, *r.Score, *r.Grade
			}
			if r.Reason != nil {
				got.Reason = r.Reason.Code
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestGrades(t *testing.T) {
	for score, want := range map[int]string{100: "A", 90: "A", 89: "B", 75: "B", 74: "C", 60: "C", 59: "D", 40: "D", 39: "F", 0: "F"} {
		if got := Default().settings.grade(score); got != want {
			t.Errorf("grade(%d) = %s, want %s", score, got, want)
		}
	}
}

func TestWaiverCountsUntilItEnds(t *testing.T) {
	end := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for asOf, want := range map[time.Time]State{end.Add(-time.Second): Pass, end: Fail} {
		results := append(withStatus(rule.Ran, Checks()...), ranWith(rule.InjectionSurface, High))
		waive(results, []Waiver{{Finding: "high", Until: end}}, asOf)
		r := &Report{Findings: findingsOf(results)}
		Default().settings.score(r, results, shortfall{})
		if r.State != want || len(r.Findings) != 1 {
			t.Errorf("as of %s: %s with %d findings, want %s with the finding still shown", asOf, r.State, len(r.Findings), want)
		}
	}
}

func TestOverrides(t *testing.T) {
	p, err := New([]byte("weights: {supply_chain: 5}\nceilings: {medium: 70}\n"))
	if err != nil {
		t.Fatal(err)
	}
	if p.Weight(rule.SupplyChain) != 5 || p.Weight(rule.InjectionSurface) != 25 || p.Ceiling(Medium) != 70 ||
		p.Ceiling(High) != 49 {
		t.Errorf("the overrides were not laid over the defaults: %+v", p.settings)
	}
	if p.Digest() == Default().Digest() {
		t.Error("another policy has the default's digest")
	}
	if same, _ := New([]byte("# nothing new\nweights: {supply_chain: 25}\n")); same.Digest() != Default().Digest() {
		t.Error("the same numbers have another digest")
	}
	for text, want := range map[string]string{
		"weight: {}":                       "there is no setting called weight",
		"weights: {supply: 5}":             `"supply" is not one of`,
		"weights:":                         "weights: is empty",
		"deductions: {low: -1}":            "from 0 to 100",
		"grades: {B: 95}":                  "must fall from A to D",
		"coverage: {least: .nan}":          "from 0 to 1",
		"severities: {no.such-rule: high}": `no rule "no.such-rule"`,
	} {
		if _, err := New([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%q) = %v, want an error with %q", text, err, want)
		}
	}
}
