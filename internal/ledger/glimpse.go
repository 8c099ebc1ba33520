package ledger

import (
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

// A probe that fails is no step, so it raises no rug-pull. But it may have seen
// an injection before it failed, in the instructions or on a first page. If the
// server had listed before, that is a turn, and taking it back leaves a mark too.

func blockingInjection(f policies.Finding) bool {
	return f.Check == injectionSurface && f.Severity.AtLeast(policies.High)
}

// noteGlimpses keeps those of a release's failed probes that saw the server turn.
func (w *walker) noteGlimpses(r release) {
	for _, p := range r.points {
		if p.Complete || len(p.Judgement.Trace.Found) == 0 {
			continue
		}
		if w.last != nil || slices.ContainsFunc(r.points, func(q *store.Point) bool { return q.Complete && q.Seq < p.Seq }) {
			w.glimpses = append(w.glimpses, p)
		}
	}
}

// withTakenBack adds to a complete point's carried findings the injections that
// only failed probes saw, and that nobody has approved since. It follows only the latest few.
func (w *walker) withTakenBack(carried []policies.Carried, p *store.Point) []policies.Carried {
	if len(w.glimpses) == 0 {
		return carried
	}
	present := map[string]bool{}
	for _, found := range p.Judgement.Trace.Found {
		present[found.Finding.ID] = true
	}
	for _, c := range carried {
		present[c.Finding.ID] = true
	}
	most := len(present) + mostOpen
	for _, glimpse := range slices.Backward(w.glimpses) {
		if len(present) >= most {
			break
		}
		if glimpse.Version == p.Version && glimpse.Touched > p.Touched {
			continue
		}
		for _, found := range glimpse.Judgement.Trace.Found {
			f := found.Finding
			if !blockingInjection(f) || present[f.ID] {
				continue
			}
			// Each turn has an id of its own, so that approving one does not approve the next.
			present[f.ID] = true
			f.ID = fingerprint(f.ID, fmt.Sprint(glimpse.Touched))[:shortHash]
			f.Severity, f.Earlier = policies.Medium, new(visitOf(glimpse).Earlier)
			f.Message += " A probe saw this before it failed, and it has been taken back since."
			if !w.accepted[f.ID] {
				former := append([]string{found.Finding.ID}, found.Former...)
				carried = append(carried, policies.Carried{Finding: f, FormerIDs: former})
			}
		}
	}
	return carried
}
