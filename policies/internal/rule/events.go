package rule

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// When locates an event for [Evidence]: its phase, and the tool or script.
func When(e observation.Event) string {
	if e.During == "" {
		return string(e.Phase)
	}
	return string(e.Phase) + " " + e.During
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
	if !f.Behaviour.Saw(kind) || f.Behaviour.Truncated {
		return Outcome{Hits: hits}
	}
	return Found(hits...)
}
