package trust

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A point is judged against at most so many earlier steps, whose listings are at
// most so large together. The others are only counted, which keeps it in review.
const maxOpen, maxOpenBytes = 24, 32 << 20

// position is a point with what it is judged against.
type position struct {
	point, previous *Point
	approved        bool
	unreviewed
	// carried holds what earlier probes found and this one has not seen gone.
	carried []policies.Carried
	// memory is what is held against the server once the point has been seen.
	memory policies.Memory
}

// unreviewed is the flagged steps since the baseline, oldest first, and the
// number of others that there was no room for.
type unreviewed struct {
	open    []OpenStep
	backlog int
}

// visited is a complete point that the walk has left behind.
type visited struct {
	*Point
	unreviewed
	// from is its predecessor. order rises along the walk.
	from  *visited
	order int
}

// checkpoint is where the walk stood after a point.
type checkpoint struct {
	after *Point
	// byMode holds the last point of each way of probing since the baseline, within
	// one release, and last the latest of those.
	byMode map[probeMode]*visited
	last   *visited
	memory policies.Memory
}

// closest returns the point that p is best compared with, or nil.
func (t checkpoint) closest(p *Point) *visited { return cmp.Or(t.byMode[modeOf(p)], t.last) }

// walker judges one release after another.
type walker struct {
	*History
	order int
	// rugPulls holds those that nobody has reviewed. They count against every release
	// that came out afterwards, whatever its parent.
	rugPulls   []OpenStep
	injections failedProbeInjections

	// The rest is about the release being judged. It starts from its parent's checkpoint, and
	// shownFrom is its neighbour's.
	release                   *release
	inherited, shownFrom, own checkpoint
	// latest holds its latest list of each way of probing, and final is the memory after them all.
	latest []*Point
	final  policies.Memory
}

// walk judges every point. A release's failed probes are judged after its lists, so that a failure
// is never the predecessor of a list and cannot hide a change.
func (h *History) walk() error {
	h.positions = make(map[*Point]position, len(h.Points))
	w := walker{History: h, injections: h.newFailedProbeInjections()}
	for _, r := range h.releases {
		w.start(r)
		for _, p := range r.points {
			if !p.Complete {
				continue
			}
			if err := w.visitListed(p); err != nil {
				return err
			}
		}
		for _, p := range r.points {
			if p.Complete {
				continue
			}
			if err := w.visitFailed(p); err != nil {
				return err
			}
		}
		if last := w.own.last; last != nil {
			w.rugPulls = slices.DeleteFunc(w.unreviewedSince(last).open, func(s OpenStep) bool { return !s.isRugPull() })
		}
	}
	return nil
}

func (w *walker) start(r *release) {
	w.release, w.inherited, w.shownFrom = r, checkpoint{}, checkpoint{}
	if r.parent != nil {
		for _, t := range r.parent.checkpoints {
			if r.knows(r.parent, t.after) {
				w.inherited = t
			}
		}
	}
	if r.neighbour != r.parent && r.neighbour != nil {
		w.shownFrom = r.neighbour.checkpoints[len(r.neighbour.checkpoints)-1]
	}
	w.own = checkpoint{byMode: map[probeMode]*visited{}, memory: w.inherited.memory}
	// What a release did before it crashed counts against its lists too, and against the next one's.
	for _, crashed := range append(slices.Clip(r.unlisted), r) {
		for _, p := range crashed.points {
			if !p.Complete {
				w.own.memory = w.own.memory.After(visitOf(p))
			}
		}
	}
	w.injections.note(r)

	w.latest, w.final = r.latestLists(), w.own.memory
	for _, p := range r.points {
		if p.Complete {
			w.final = w.final.After(visitOf(p))
		}
	}
}

// carriedTo returns what earlier probes found and a list has not seen gone. The latest list
// of each way still counts for the release, so it drops the findings that another way has since seen to be gone.
func (w *walker) carriedTo(p *Point) []policies.Carried {
	carried := w.own.memory.Carried(visitOf(p))
	if !slices.Contains(w.latest, p) || p == w.latest[len(w.latest)-1] {
		return carried
	}
	return slices.DeleteFunc(carried, func(c policies.Carried) bool { return !w.final.Holds(c.Finding.ID) })
}

func visitOf(p *Point) policies.Visit {
	return policies.Visit{
		Trace: p.Judgement.Trace, Recipe: p.Recipe, Order: p.Touched,
		Earlier: policies.Earlier{Version: p.Version, At: p.FirstSeen.UTC().Truncate(storedPrecision), To: p.Seq},
	}
}

// visitListed prefers a predecessor that was probed in the same way, and takes none from before the baseline.
func (w *walker) visitListed(p *Point) error {
	at := position{point: p, memory: w.own.memory.After(visitOf(p))}
	at.carried = w.injections.addRemoved(w.carriedTo(p), p)

	closest := cmp.Or(w.own.byMode[modeOf(p)], w.inherited.closest(p), w.own.last)
	from := lastReadAsFully(closest, p)
	shown := from
	if w.shownFrom.last != nil && (from == nil || from.Version != p.Version) {
		shown = lastReadAsFully(w.shownFrom.closest(p), p)
	}
	at.previous = pointOf(from)
	if err := w.compareSteps(p, at.previous, pointOf(shown)); err != nil {
		return err
	}
	at.unreviewed = w.unreviewedSince(closest)
	// Learning of an earlier release counts against this one only if it shows a rug-pull.
	if step := p.Judgement.Shown; shown != from && step.Verdict == policies.RugPull {
		at.open = append(at.open, OpenStep{From: step.From, To: p.Seq, RugPull: true})
	}

	beforeApproval := at.unreviewed
	if w.isApproved(at) {
		at.approved, at.unreviewed = true, unreviewed{}
	}
	if err := w.judge(at); err != nil {
		return err
	}
	w.advance(at, from, beforeApproval)
	return nil
}

// lastReadAsFully passes over the points that could not read a list which p did read. What
// changed in that list meanwhile has still changed.
func lastReadAsFully(from *visited, p *Point) *visited {
	for fuller := from; fuller != nil; fuller = fuller.from {
		if !fuller.Judgement.Trace.Lacks(p.Judgement.Trace) {
			return fuller
		}
	}
	return from
}

func pointOf(p *visited) *Point {
	if p == nil {
		return nil
	}
	return p.Point
}

func (w *walker) isApproved(at position) bool {
	if w.release.approves(at.point) || w.reviewedAsPackage(at) {
		return true
	}
	sameEvidence := slices.ContainsFunc(w.release.approvals, func(d Decision) bool {
		return w.bySeq[d.Point].Digest == at.point.Digest
	})
	// Going back to approved evidence does not undo a rug-pull in between.
	return sameEvidence && !slices.ContainsFunc(at.open, OpenStep.isRugPull)
}

func (w *walker) visitFailed(p *Point) error {
	last := cmp.Or(w.own.last, w.inherited.last)
	at := position{
		point: p, previous: pointOf(last), unreviewed: w.unreviewedSince(last),
		carried: w.own.memory.Carried(visitOf(p)), memory: w.own.memory,
	}
	if err := w.compareSteps(p, at.previous, at.previous); err != nil {
		return err
	}
	return w.judge(at)
}

// unreviewedSince returns the steps that were open at a point, which may be nil, and at
// any point of another way of probing that has come since.
func (w *walker) unreviewedSince(from *visited) unreviewed {
	var heads []*visited
	if from != nil {
		heads = append(heads, from)
	}
	for _, byMode := range []map[probeMode]*visited{w.inherited.byMode, w.own.byMode} {
		for _, head := range byMode {
			if head.order > from.order {
				heads = append(heads, head)
			}
		}
	}
	slices.SortFunc(heads, func(a, b *visited) int { return b.order - a.order })
	var all unreviewed
	for _, head := range heads {
		all.open = append(all.open, head.open...)
		all.backlog = max(all.backlog, head.backlog)
	}
	for _, rugPull := range w.rugPulls {
		sameStep := func(s OpenStep) bool { return s.From == rugPull.From && s.To == rugPull.To }
		inherited := slices.ContainsFunc(all.open, sameStep)
		if w.own.last == nil && !inherited {
			all.open = append(all.open, rugPull)
		}
	}
	return w.bounded(all)
}

// bounded keeps the gravest steps, each once, and counts the rest.
func (w *walker) bounded(all unreviewed) unreviewed {
	slices.SortStableFunc(all.open, func(a, b OpenStep) int {
		return cmp.Or(b.Worst.Rank()-a.Worst.Rank(), cmp.Compare(b.To, a.To))
	})
	// A server that flips between two lists piles up no steps.
	kept, seen, size := unreviewed{backlog: all.backlog}, map[[2]string]bool{}, 0
	for _, s := range all.open {
		before, after := w.bySeq[s.From], w.bySeq[s.To]
		pair := [2]string{before.Digest, after.Digest}
		if seen[pair] {
			continue
		}
		seen[pair] = true
		size += before.Judgement.Size + after.Judgement.Size
		if len(kept.open) == 0 || len(kept.open) < maxOpen && size <= maxOpenBytes {
			kept.open = append(kept.open, s)
		} else if s.Worst.AtLeast(policies.Medium) {
			kept.backlog++
		}
	}
	slices.SortStableFunc(kept.open, func(a, b OpenStep) int { return cmp.Compare(a.To, b.To) })
	return kept
}

// advance moves the walk past a judged point, and records a checkpoint there.
func (w *walker) advance(at position, from *visited, beforeApproval unreviewed) {
	j := at.point.Judgement
	w.order++
	p := &visited{Point: at.point, unreviewed: unreviewed{j.Open, at.backlog}, from: from, order: w.order}
	w.own.memory = at.memory
	switch {
	case at.approved && w.isDenied(w.release):
		// The approval still spares this release's score, but clears nothing for any other.
		p.unreviewed = withOwnStep(beforeApproval, at.point)
	case at.approved:
		w.own.byMode, w.own.last = map[probeMode]*visited{}, nil
		w.inherited, w.shownFrom, w.rugPulls = checkpoint{}, checkpoint{}, nil
		// After an approval, keep the predecessor only if it is unchanged and was read in full.
		if from == nil || !j.Judged.sameLists() || from.Judgement.Trace.Partial() {
			p.from = nil
		}
	}
	// Were an empty list the next one's predecessor, every tool would be new, and
	// whatever a tool had gained meanwhile would pass as openly declared.
	empty := j.Reason != nil && j.Reason.Code == observation.Empty
	if !empty || w.own.last == nil && w.inherited.last == nil {
		w.own.byMode[modeOf(p.Point)], w.own.last = p, p
	}
	t := checkpoint{after: at.point, byMode: maps.Clone(w.own.byMode), last: w.own.last, memory: w.own.memory}
	if t.last == nil {
		t.byMode, t.last = w.inherited.byMode, w.inherited.last
	}
	w.release.checkpoints = append(w.release.checkpoints, t)
}

// withOwnStep adds the step that led to a point, if that was flagged.
func withOwnStep(u unreviewed, p *Point) unreviewed {
	step := p.Judgement.Judged
	if step.flagged() {
		u.open = append(slices.Clip(u.open), OpenStep{From: step.From, To: p.Seq, RugPull: step.Verdict == policies.RugPull})
	}
	for i := range u.open {
		u.open[i].Worst = cmp.Or(u.open[i].Worst, policies.Medium)
	}
	return u
}
