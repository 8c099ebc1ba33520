// Package view holds the four policies that stand beside the six checks. Each
// is a pure function of an [Input]: the outcomes of the one catalogue of rules,
// the evidence, and what the operator has put on record.
package view

import (
	"errors"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// State is the conclusion about a control, dimension or axis, or about all of them.
type State string

// The states. Each policy uses some of them.
const (
	Pass          State = "pass"
	Warn          State = "warn"
	Review        State = "review"
	Partial       State = "partial"
	Fail          State = "fail"
	Pending       State = "pending"
	NotApplicable State = "not_applicable"
	Unverified    State = "unverified"
)

// worse returns the graver of two states. Any conclusion outranks none.
func worse(a, b State) State {
	order := []State{NotApplicable, Pending, Pass, Warn, Review, Partial, Fail}
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

// Input is all that a policy is worked out from.
type Input struct {
	*rule.Facts
	Outcomes Outcomes
	Record   Record
	Settings Settings
	// Letter gives a score's grade.
	Letter func(score int) string
}

// Outcome is what one rule concluded. Waived findings are left out.
type Outcome struct {
	Rule   string
	Status rule.Status
	Flaws  []Flaw
}

// Flaw is a finding, as a policy cites it.
type Flaw struct {
	ID       string          `json:"id"`
	Rule     string          `json:"rule"`
	Severity rule.Severity   `json:"severity"`
	Message  string          `json:"message"`
	Evidence []rule.Evidence `json:"evidence"`
}

// Outcomes are in the catalogue's order.
type Outcomes []Outcome

// names reports whether a rule is among patterns: ids, or "area.*", set apart by spaces.
func names(patterns, id string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(p string) bool {
		area, wild := strings.CutSuffix(p, "*")
		return p == id || wild && strings.HasPrefix(id, area)
	})
}

// of gathers the named rules: Pass if any ran, else Pending if any applies,
// else NotApplicable; and their findings above info.
func (all Outcomes) of(patterns string) (State, []Flaw) {
	state := NotApplicable
	var flaws []Flaw
	for _, o := range all {
		if !names(patterns, o.Rule) {
			continue
		}
		state = worse(
			state,
			[...]State{rule.NotObserved: Pending, rule.NotApplicable: NotApplicable, rule.Ran: Pass}[o.Status],
		)
		for _, f := range o.Flaws {
			if f.Severity.AtLeast(rule.Low) {
				flaws = append(flaws, f)
			}
		}
	}
	slices.SortStableFunc(flaws, func(a, b Flaw) int { return b.Severity.Rank() - a.Severity.Rank() })
	return state, flaws
}

// Using returns the names of the policies here that read a rule.
func Using(id string) []string {
	var using []string
	if slices.ContainsFunc(controls(), func(c control) bool { return names(c.fails+" "+c.warns, id) }) {
		using = append(using, "controls")
	}
	if slices.ContainsFunc(dimensions(), func(d dimension) bool { return names(d.rules+" "+d.strict, id) }) {
		using = append(using, "coverage")
	}
	if names(advisoryRules, id) {
		using = append(using, "quality")
	}
	if names(hygieneRules, id) {
		using = append(using, "scorecard")
	}
	return using
}

// Record is what is known of a server besides one observation.
type Record struct {
	// Probes counts every probe of a remote, and Answered those that found it up.
	Probes   int64 `json:"probes,omitempty"`
	Answered int64 `json:"answered,omitempty"`
	// RugPulls counts those in its history that nobody approved.
	RugPulls int `json:"rug_pulls,omitempty"`
	// Worked and Failed count the people whose latest review says so.
	Worked      int          `json:"worked,omitempty"`
	Failed      int          `json:"failed,omitempty"`
	Retractions []Retraction `json:"retractions,omitempty"`
	// Filing is that of the scorecard of the source's commit, if one was drafted.
	Filing *Filing `json:"filing,omitempty"`
}

// Retraction is an operator's decision that one source's answer does not count.
type Retraction struct {
	Source string `json:"source"`
	Statement
}

// Statement is something that a person put on record.
type Statement struct {
	By   string    `json:"by"`
	Text string    `json:"text"`
	At   time.Time `json:"at"`
}

// The outside sources whose answers can be retracted.
const (
	fromOSV          = "osv"
	fromRegistry     = "mcp-registry"
	fromAttestations = "attestations"
	fromRepository   = "repository"
	fromForge        = "forge"
)

// Retractable returns the names of the sources whose answers can be retracted.
func Retractable() []string {
	return []string{fromOSV, fromRegistry, fromAttestations, fromRepository, fromForge}
}

// Without returns a copy of an observation that lacks what was retracted.
func Without(o *observation.Observation, retractions []Retraction) *observation.Observation {
	o = new(*o)
	if o.Package != nil {
		o.Package = new(*o.Package)
	}
	for _, r := range retractions {
		switch s := o.Source; {
		case r.Source == fromRegistry:
			o.Registry = nil
		case r.Source == fromOSV && o.Package != nil:
			o.Package.Advisories = nil
		case r.Source == fromAttestations && o.Package != nil:
			o.Package.Provenance = nil
		case s == nil || s.Repository == nil:
		case r.Source == fromRepository:
			o.Source = &observation.Source{
				Repository: &observation.Repository{
					Address: s.Repository.Address,
					At:      s.Repository.At,
					Error:   "its answer was retracted",
				},
			}
			if s.Shipped {
				o.Source.Audit, o.Source.Shipped = s.Audit, true
			}
		case r.Source == fromForge:
			o.Source = &observation.Source{Repository: new(*s.Repository), Audit: s.Audit, Shipped: s.Shipped}
			o.Source.Repository.Forge = nil
		}
	}
	return o
}

// Settings are the policies' numbers. views.yaml explains each.
type Settings struct {
	Controls  controlsSettings `yaml:"controls"`
	Coverage  coverageSettings `yaml:"coverage"`
	Quality   qualitySettings  `yaml:"quality"`
	Scorecard struct {
		ResponseDays int `yaml:"response_days"`
	} `yaml:"scorecard"`
}

// Validate says what is wrong with an operator's numbers.
func (s Settings) Validate() error {
	return errors.Join(s.Controls.validate(), s.Coverage.validate(), s.Quality.validate(),
		require(within(0, 3650, s.Scorecard.ResponseDays), "scorecard.response_days: must be from 0 to 3650"))
}

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New("views." + problem)
}

func within[N int | float64](low, high N, numbers ...N) bool {
	return !slices.ContainsFunc(numbers, func(n N) bool { return min(max(n, low), high) != n })
}

// ratio is exact, because thirds and sevenths do land on thresholds and halves.
func ratio[N int | int64](a, b N) *big.Rat { return big.NewRat(int64(a), int64(max(b, 1))) }

// reaches compares with the decimal that the operator wrote, not its nearest float.
func reaches(share *big.Rat, threshold float64) bool {
	limit, _ := new(big.Rat).SetString(strconv.FormatFloat(threshold, 'f', -1, 64))
	return share.Cmp(limit) >= 0
}

// whole rounds half up.
func whole(r *big.Rat) int {
	up := new(big.Rat).Add(r, big.NewRat(1, 2))
	return int(new(big.Int).Quo(up.Num(), up.Denom()).Int64())
}

// decimal rounds to four places.
func decimal(r *big.Rat) float64 {
	return float64(whole(new(big.Rat).Mul(r, big.NewRat(1e4, 1)))) / 1e4
}
