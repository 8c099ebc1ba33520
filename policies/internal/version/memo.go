package version

import (
	"maps"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// side is an observation with the analyses that are made of it on demand.
type side struct {
	diff.Side
	facts    *rule.Facts
	tools    func() permission.Tools
	hits     func() []injection.Hit
	coverage func() observation.Coverage
	requests func() requests
}

func newSide(f *rule.Facts) *side {
	s := &side{
		Side: diff.Side{Observation: f.Observation, Surfaces: f.Surfaces}, facts: f,
		tools:    func() permission.Tools { return permission.ToolsOf(f) },
		hits:     sync.OnceValue(func() []injection.Hit { return slices.Concat(injection.Scans(f)...) }),
		coverage: sync.OnceValue(f.ReplyCoverage),
	}
	s.requests = sync.OnceValue(func() requests { return requestsOf(s) })
	return s
}

// Memo keeps the analyses of observations and steps from one judgement to the
// next, so that going through a history analyses each of them once.
type Memo struct {
	Thresholds rule.Thresholds

	sides map[*observation.Observation]*side
	steps map[[2]*observation.Observation]*Step
}

func (m *Memo) side(o *observation.Observation) *side {
	if m.sides == nil {
		m.sides, m.steps = map[*observation.Observation]*side{}, map[[2]*observation.Observation]*Step{}
	}
	if m.sides[o] == nil {
		m.sides[o] = newSide(rule.NewFacts(o, m.Thresholds))
	}
	return m.sides[o]
}

// Facts returns an observation made ready for the rules that read it alone.
func (m *Memo) Facts(o *observation.Observation) *rule.Facts { return m.side(o).facts }

// InHistory returns a new Facts for the version rules, for the caller to give a history.
func (m *Memo) InHistory(o *observation.Observation) *rule.Facts {
	f := &rule.Facts{Observation: o, Surfaces: m.Facts(o).Surfaces, Thresholds: m.Thresholds}
	rule.Shared(f, func(*rule.Facts) *Memo { return m })
	return f
}

// Step judges the step between two complete observations.
func (m *Memo) Step(before, after *observation.Observation) *Step {
	key, was, now := [2]*observation.Observation{before, after}, m.side(before), m.side(after)
	if m.steps[key] == nil {
		m.steps[key] = analyse(was, now)
	}
	return m.steps[key]
}

// Forget drops all that rests on an observation.
func (m *Memo) Forget(o *observation.Observation) {
	delete(m.sides, o)
	maps.DeleteFunc(m.steps, func(key [2]*observation.Observation, _ *Step) bool { return key[0] == o || key[1] == o })
}
