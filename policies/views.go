package policies

import (
	"cmp"
	_ "embed" // the other policies' numbers
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/safety"
	"github.com/mcpsonde/mcpsonde/policies/internal/view"
)

//go:embed views.yaml
var defaultViewSettings []byte

// View names a policy whose result can be added to a report. None of them
// changes the report's state, score or findings.
type View string

// The views.
const (
	ControlsView  View = "controls"
	CoverageView  View = "coverage"
	QualityView   View = "quality"
	ScorecardView View = "scorecard"
)

// AllViews returns every view, in the order that reports show them.
func AllViews() []View { return []View{ControlsView, CoverageView, QualityView, ScorecardView} }

// ParseViews reads policies' names, several to a string if commas part them.
// "all" is every view, and [Name] adds none.
func ParseViews(lists ...string) ([]View, error) {
	var views []View
	for name := range strings.FieldsFuncSeq(strings.Join(lists, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch {
		case name == "all":
			views = append(views, AllViews()...)
		case slices.Contains(AllViews(), View(name)):
			views = append(views, View(name))
		case name != Name:
			return nil, fmt.Errorf(
				"there is no policy %.40q: use six-check, controls, coverage, quality, scorecard or all",
				name,
			)
		}
	}
	return views, nil
}

type (
	// Controls scores named controls over a server's source and evidence.
	Controls = view.Controls
	// Coverage says what is known on five dimensions, and gives no score.
	Coverage = view.Coverage
	// Quality rates how far one can depend on a server, and its tools' definitions.
	Quality = view.Quality
	// Scorecard grades the conformance of a server's source to the protocol.
	Scorecard = view.Scorecard

	// Record is what is known of a server besides one observation. Only views read it.
	Record = view.Record
	// Retraction is an operator's decision that one source's answer does not count.
	Retraction = view.Retraction
	// Statement is something that a person put on record.
	Statement = view.Statement
	// Filing is what has been put on record about one commit's scorecard.
	Filing = view.Filing
)

// PrivateScorecard is the status of a scorecard with an exploitable finding
// that has not been disclosed to the maintainer.
const PrivateScorecard = view.Private

// Retractable returns the names of the sources whose answers can be retracted.
func Retractable() []string { return view.Retractable() }

// Views holds the results of the policies that were asked for.
type Views struct {
	Controls  *Controls  `json:"controls,omitempty"`
	Coverage  *Coverage  `json:"coverage,omitempty"`
	Quality   *Quality   `json:"quality,omitempty"`
	Scorecard *Scorecard `json:"scorecard,omitempty"`
}

// Views works out the named views of a case. It is nil if none is named.
func (p *Policy) Views(c Case, views ...View) *Views {
	if len(views) == 0 {
		return nil
	}
	c.Observation = view.Without(c.Observation, c.Record.Retractions)
	// A source that has been retracted does not speak through what it said before.
	if len(c.Record.Retractions) > 0 {
		c.Carried = nil
	}
	f, results := p.NewEvaluator().examine(c, safety.Rules()...)
	f.Previous = c.Previous
	in := view.Input{Facts: f, Record: c.Record, Settings: p.settings.Views, Letter: p.settings.grade}
	for _, res := range results {
		outcome := view.Outcome{Rule: res.rule.ID, Status: res.status}
		for _, found := range res.findings {
			if !found.Waived {
				outcome.Flaws = append(
					outcome.Flaws,
					view.Flaw{
						ID:       found.ID,
						Rule:     found.Rule,
						Severity: found.Severity,
						Message:  found.Message,
						Evidence: found.Evidence,
					},
				)
			}
		}
		in.Outcomes = append(in.Outcomes, outcome)
	}
	v := new(Views)
	if slices.Contains(views, ControlsView) {
		v.Controls = in.Controls()
	}
	if slices.Contains(views, CoverageView) {
		v.Coverage = in.Coverage()
	}
	if slices.Contains(views, QualityView) {
		v.Quality = in.Quality()
	}
	if slices.Contains(views, ScorecardView) {
		v.Scorecard = in.Scorecard()
	}
	return v
}

// SourceFindings returns the findings of the rules that only views use.
func (p *Policy) SourceFindings(c Case) []Finding {
	results := p.run(safety.Rules(), rule.NewFacts(c.Observation, p.settings.Thresholds))
	waive(results, c.Waivers, cmp.Or(c.AsOf, c.Observation.ObservedAt))
	return findingsOf(results)
}

// everyRule returns the whole catalogue, each rule with the policies that use it.
func everyRule() []Rule {
	rules := slices.Concat(catalogue(), safety.Rules())
	for i, r := range rules {
		if i < len(catalogue()) {
			rules[i].Policies = []string{Name}
		}
		rules[i].Policies = append(rules[i].Policies, view.Using(r.ID)...)
	}
	return withConfigurationRules(rules)
}
