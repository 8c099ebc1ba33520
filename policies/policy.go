// Package policies judges evidence. [Policy.Judge] grades one observation and
// [Policy.Compare] gives the verdict on two. Both are pure functions of their
// arguments, with no network, disk or clock, so any result can be recomputed.
//
// Start with [Default], or with [New] for other weights and severities. A [Case]
// needs only an observation, which package prober makes. Give it the one before
// as well to have changes judged. [Evaluator], [Trace] and [Memory] are for judging a
// whole history.
package policies

import (
	"crypto/sha256"
	_ "embed" // the default policy
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/view"
	"github.com/mcpsonde/mcpsonde/policies/strictyaml"
)

const (
	// Name is the policy that decides a report's state.
	Name = "six-check"
	// Version changes with the rubric's arithmetic. [Policy.Digest] follows the rules too.
	Version = "2"
	// SchemaVersion is the version of the JSON form of reports and comparisons.
	SchemaVersion = 1
)

//go:embed six-check.yaml
var defaultSettings []byte

// Policy is the rubric with an operator's overrides. It is safe for concurrent use.
type Policy struct {
	settings settings
	digest   string
}

type settings struct {
	Weights    map[rule.Check]int `yaml:"weights"`
	Deductions map[Severity]int   `yaml:"deductions"`
	Ceilings   map[Severity]int   `yaml:"ceilings"`
	Unchecked  int                `yaml:"unchecked_ceiling"`
	Coverage   struct {
		Full    float64 `yaml:"full"`
		Ceiling int     `yaml:"ceiling"`
		Least   float64 `yaml:"least"`
	} `yaml:"coverage"`
	Grades struct {
		A int `yaml:"A"`
		B int `yaml:"B"`
		C int `yaml:"C"`
		D int `yaml:"D"`
	} `yaml:"grades"`
	Thresholds rule.Thresholds     `yaml:"thresholds"`
	Severities map[string]Severity `yaml:"severities"`
	Views      view.Settings       `yaml:"views"`
}

var defaultPolicy = sync.OnceValue(func() *Policy {
	p, err := New(nil)
	if err != nil {
		panic("policies: the embedded policy is broken: " + err.Error())
	}
	return p
})

// Default returns the policy with no overrides.
func Default() *Policy { return defaultPolicy() }

// New returns the default policy with the YAML in overrides laid over it.
func New(overrides []byte) (*Policy, error) {
	var s settings
	for _, layer := range [][]byte{defaultSettings, defaultViewSettings, overrides} {
		if err := strictyaml.Decode(layer, &s); err != nil {
			return nil, err
		}
	}
	if len(s.Severities) == 0 {
		s.Severities = nil
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(append(encoded, rulesDigest()...))
	return &Policy{settings: s, digest: "sha256:" + hex.EncodeToString(sum[:])}, nil
}

// Digest identifies the policy's rules, with all their data, and every number in it.
func (p *Policy) Digest() string { return p.digest }

// Weight returns a check's share of the weighted score.
func (p *Policy) Weight(c CheckID) int { return p.settings.Weights[c] }

// Deduction returns what a rule's finding of a severity costs its check.
func (p *Policy) Deduction(s Severity) int { return p.settings.Deductions[s] }

// Ceiling returns the highest score possible with a finding of a severity.
func (p *Policy) Ceiling(s Severity) int { return p.settings.Ceilings[s] }

// UncheckedCeiling returns the highest score possible for a published package that was not checked for malware.
func (p *Policy) UncheckedCeiling() int { return p.settings.Unchecked }

// Grade returns the letter for a score.
func (p *Policy) Grade(score int) string { return p.settings.grade(score) }

// Coverage returns the coverage below which a server is insufficient, and the
// one below which its score is at most ceiling.
func (p *Policy) Coverage() (least, full float64, ceiling int) {
	c := p.settings.Coverage
	return c.Least, c.Full, c.Ceiling
}

func (s settings) validate() error {
	errs := []error{
		validPoints("weights", s.Weights, rule.Checks()),
		validPoints("deductions", s.Deductions, Severities()),
		validPoints("ceilings", s.Ceilings, Severities()),
		s.Views.Validate(),
	}
	if !slices.ContainsFunc(rule.Checks(), func(c rule.Check) bool { return s.Weights[c] > 0 }) {
		errs = append(errs, errors.New("weights: at least one must be above 0"))
	}
	if c := s.Coverage; !between(c.Least, 0, 1) || !between(c.Full, 0, 1) || !between(c.Ceiling, 0, 100) {
		errs = append(errs, errors.New("coverage: full and least must be from 0 to 1, and ceiling from 0 to 100"))
	}
	if !between(s.Unchecked, 0, 100) {
		errs = append(errs, errors.New("unchecked_ceiling: must be from 0 to 100"))
	}
	if g := s.Grades; !slices.IsSorted([]int{0, g.D, g.C, g.B, g.A, 100}) {
		errs = append(errs, errors.New("grades: must fall from A to D, within 0 to 100"))
	}
	if t := s.Thresholds; min(t.YoungPackageDays, t.TyposquatDistance, t.CertificateExpiryDays, t.InactiveDays) < 0 {
		errs = append(errs, errors.New("thresholds: must not be negative"))
	}
	for _, id := range slices.Sorted(maps.Keys(s.Severities)) {
		if !slices.ContainsFunc(everyRule(), func(r Rule) bool { return r.ID == id }) {
			errs = append(errs, fmt.Errorf("severities: there is no rule %q; `mcpsonde rules` lists them", id))
		} else if s.Severities[id].Rank() < 0 {
			errs = append(errs, fmt.Errorf("severities: %s: %q is not one of %v", id, s.Severities[id], Severities()))
		}
	}
	return errors.Join(errs...)
}

func validPoints[K ~string](section string, points map[K]int, keys []K) error {
	if len(points) == 0 {
		return fmt.Errorf("%s: is empty; give it values or leave it out", section)
	}
	for _, key := range slices.Sorted(maps.Keys(points)) {
		if !slices.Contains(keys, key) {
			return fmt.Errorf("%s: %q is not one of %v", section, key, keys)
		}
		if !between(points[key], 0, 100) {
			return fmt.Errorf("%s: %s must be from 0 to 100, not %d", section, key, points[key])
		}
	}
	return nil
}

func between[N int | float64](n, low, high N) bool { return low <= n && n <= high }
