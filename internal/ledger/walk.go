package ledger

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A point is judged against at most so many earlier steps, whose listings are at
// most so large together. The others are only counted, which keeps it in review.
const mostOpen, mostOpenBytes = 24, 32 << 20

// position is a point with what it is judged against.
type position struct {
	point, previous *store.Point
	approved        bool
	unreviewed
	carried []policies.Carried
	// memory is what is held against the server once the point has been seen.
	memory policies.Memory
}

// unreviewed is the flagged steps since the baseline, oldest first, and the
// number of others that there was no room for.
type unreviewed struct {
	open    []store.OpenStep
	backlog int
}

// mayKnowLess reports whether the probe missed something that its predecessor may have seen.
func (at position) mayKnowLess() bool {
	t := at.point.Judgement.Trace
	return at.previous != nil && (len(t.Looked) == 0 || t.Partial())
}

// lastScore returns the score that seeing less must not improve on, or nil.
func (at position) lastScore() *int {
	j := at.point.Judgement
	if at.mayKnowLess() && (len(j.Trace.Looked) == 0 || j.Verdict == policies.Unchanged && !at.approved) {
		return at.previous.Judgement.Score
	}
	return nil
}

// walk yields every point's position, oldest first. It reads a point's verdict
// and open steps only after yielding it, so the caller may bring them up to date
// on the way. A release's failed probes come after its lists: they hide nothing.
func (t timeline) walk() iter.Seq[position] {
	return func(yield func(position) bool) {
		w := walker{timeline: t}
		for _, r := range t.releases {
			w.startRelease(r)
			for _, p := range r.points {
				if !p.Complete {
					continue
				}
				at, from := w.place(p)
				if !yield(at) {
					return
				}
				w.pass(at, from)
			}
			for _, p := range r.points {
				if !p.Complete && !yield(w.placeFailed(p)) {
					return
				}
			}
		}
	}
}

func (t timeline) positionOf(p *store.Point) position {
	for at := range t.walk() {
		if at.point == p {
			return at
		}
	}
	return position{point: p}
}

// passed is a complete point that a walk has left behind.
type passed struct {
	*store.Point
	unreviewed
	// from is its predecessor. order rises along the walk.
	from  *passed
	order int
}

// walker is what a walk remembers.
type walker struct {
	timeline
	// here and earlier hold each lane's last point since the baseline, in this
	// release and in the last one that had a list.
	here, earlier     map[lane]*passed
	last, lastEarlier *passed
	memory            policies.Memory
	// glimpses holds the failed probes that found something.
	glimpses []*store.Point
}

func visitOf(p *store.Point) policies.Visit {
	return policies.Visit{
		Trace: p.Judgement.Trace, Recipe: p.Recipe, Order: p.Touched,
		Earlier: policies.Earlier{Version: p.Version, At: p.FirstSeen.UTC().Truncate(storedPrecision), To: p.Seq},
	}
}

func (w *walker) startRelease(r release) {
	if len(w.here) > 0 {
		w.earlier, w.lastEarlier = w.here, w.last
	}
	w.here = map[lane]*passed{}
	w.noteGlimpses(r)
	// What a release did before it crashed counts against its lists too.
	for _, p := range r.points {
		if !p.Complete {
			w.memory = w.memory.After(visitOf(p))
		}
	}
}

// place compares like with like where it can, and never reaches back past the baseline.
func (w *walker) place(p *store.Point) (position, *passed) {
	at := position{point: p, carried: w.memory.Carried(visitOf(p)), memory: w.memory.After(visitOf(p))}
	at.carried = w.withTakenBack(at.carried, p)
	from := cmp.Or(w.here[laneOf(p)], w.earlier[laneOf(p)], w.lastEarlier, w.last)
	if from != nil {
		at.unreviewed = w.unreviewedSince(from)
		// What changed in a list while it could not be read has still changed.
		for fuller := from; fuller != nil; fuller = fuller.from {
			if !fuller.Judgement.Trace.Lacks(p.Judgement.Trace) {
				from = fuller
				break
			}
		}
		at.previous = from.Point
	}
	// Going back to approved evidence does not undo a rug-pull in between.
	if w.approvals[p.Seq] || w.approved[p.Digest] && !slices.ContainsFunc(at.open, w.isRugPull) {
		at.approved, at.unreviewed = true, unreviewed{}
	}
	return at, from
}

func (w *walker) placeFailed(p *store.Point) position {
	at := position{point: p, carried: w.memory.Carried(visitOf(p)), memory: w.memory}
	if w.last != nil {
		at.previous, at.unreviewed = w.last.Point, w.unreviewedSince(w.last)
	}
	return at
}

func (w *walker) isRugPull(s store.OpenStep) bool {
	return w.bySeq[s.To].Judgement.Verdict == policies.RugPull && s.Worst.AtLeast(policies.Medium)
}

// unreviewedSince returns the steps that were open at a point, and at any point
// of another lane that has come since.
func (w *walker) unreviewedSince(from *passed) unreviewed {
	tips := []*passed{from}
	for _, lanes := range []map[lane]*passed{w.earlier, w.here} {
		for _, tip := range lanes {
			if tip.order > from.order {
				tips = append(tips, tip)
			}
		}
	}
	slices.SortFunc(tips, func(a, b *passed) int { return b.order - a.order })
	var (
		all  []store.OpenStep
		kept unreviewed
	)
	for _, tip := range tips {
		all, kept.backlog = append(all, tip.open...), max(kept.backlog, tip.backlog)
	}
	slices.SortStableFunc(all, func(a, b store.OpenStep) int {
		return cmp.Or(b.Worst.Rank()-a.Worst.Rank(), cmp.Compare(b.To, a.To))
	})
	// A server that flips between two lists piles up no steps.
	seen, size := map[[2]string]bool{}, 0
	for _, s := range all {
		before, after := w.bySeq[s.From], w.bySeq[s.To]
		pair := [2]string{before.Digest, after.Digest}
		if seen[pair] {
			continue
		}
		seen[pair], size = true, size+before.Judgement.Facts.Size+after.Judgement.Facts.Size
		if len(kept.open) == 0 || len(kept.open) < mostOpen && size <= mostOpenBytes {
			kept.open = append(kept.open, s)
		} else if s.Worst.AtLeast(policies.Medium) {
			kept.backlog++
		}
	}
	slices.SortStableFunc(kept.open, func(a, b store.OpenStep) int { return cmp.Compare(a.To, b.To) })
	return kept
}

func (w *walker) pass(at position, from *passed) {
	p := &passed{Point: at.point, unreviewed: unreviewed{at.point.Judgement.Open, at.backlog}, from: from}
	if w.memory = at.memory; w.last != nil {
		p.order = w.last.order + 1
	}
	if at.approved {
		w.here, w.earlier, w.last, w.lastEarlier = map[lane]*passed{}, nil, nil, nil
		// A fuller sight of the very same evidence may stand in for it, and nothing else.
		if from == nil || p.Judgement.Verdict != policies.Unchanged || from.Judgement.Trace.Partial() {
			p.from = nil
		}
	}
	// Were an empty list the next one's predecessor, every tool would be new, and
	// whatever a tool had gained meanwhile would pass as openly declared.
	if reason := p.Judgement.Reason; w.last == nil || reason == nil || reason.Code != observation.Empty {
		w.here[laneOf(p.Point)], w.last = p, p
	}
}
