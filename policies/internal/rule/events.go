package rule

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// When locates an event for [Evidence]: its phase, the tool or script, and the trial if that was in CI.
func When(e observation.Event) string {
	when := strings.TrimSpace(string(e.Phase) + " " + e.During)
	if e.Trial == observation.TrialCI {
		return when + " (on a CI runner)"
	}
	return when
}

// Actor begins a sentence about an event with whoever caused it.
func Actor(e observation.Event) string {
	if e.Dependency == "" {
		return "The package"
	}
	return "The install script of the dependency " + words.Clip(e.Dependency, 80)
}

// OverEvents is the outcome of a rule that read one kind of event, with the
// first hit for each Key. It has run only if all such events were recorded.
func (f *Facts) OverEvents(kind observation.EventKind, hits []Hit) Outcome {
	seen := map[string]bool{}
	hits = Gravest(slices.DeleteFunc(hits, func(h Hit) bool {
		repeat := seen[h.Key]
		seen[h.Key] = true
		return repeat
	}))
	if !f.Behaviour.SawAll(kind) {
		return Outcome{Hits: hits}
	}
	return Found(hits...)
}
