package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
)

// A release gets a new tree whenever one of its dependencies moves. Its answer is about the
// latest, which is what an installer would get. A guard installs the tree that it is told to,
// so it can stay on an earlier one while the latest waits.

// EarlierTrees returns the standings of the trees that a guard may fall back to from a
// release's latest, the most recent first.
func (h *History) EarlierTrees(latest Standing, c Conditions) []Standing {
	r := h.release(latest.Version)
	if r == nil || !latest.MayFallBack(c) {
		return nil
	}
	lines := r.lines()
	later := []*Point{r.deciding()}
	var earlier []Standing
	for _, line := range slices.Backward(lines[:len(lines)-1]) {
		p := line.deciding()
		if p.Integrity != latest.Integrity {
			break
		}
		if slices.ContainsFunc(later, func(since *Point) bool { return failureMayApplyTo(since, p) }) {
			break
		}
		s := h.standingByEvidence(h.asOf(r, line))
		// Its bytes cannot change, so it is as fresh as the release's last probe.
		s.ObservedAt, s.Doubted = latest.ObservedAt, latest.Doubted
		if latest.Unanswered && latest.CheckedAt.After(s.CheckedAt) {
			s.CheckedAt = latest.CheckedAt
		}
		s.Unanswered = s.Unanswered || latest.Unanswered
		s.ReleasedAt = r.releasedWith(line)
		earlier = append(earlier, s)
		later = append(later, p)
		if Decide(s, c).Allowed {
			break
		}
	}
	return earlier
}

// MayFallBack reports whether a release has earlier trees, and is held back for a reason that may not apply to them.
func (s Standing) MayFallBack(c Conditions) bool {
	if s.Trees < 2 || s.Package != nil {
		return false
	}
	switch why := Decide(s, c).Why; why.Code {
	case WhyNeedsReview, WhyNeedsApproval, WhyTooNew, WhyUnchecked, WhyFail:
		return true
	case WhyDenied:
		return why.Package != ""
	default:
		return false
	}
}

// KeptTree returns the standing of the earlier tree that guards stay on, if there is one.
func (h *History) KeptTree(latest Standing, c Conditions) (Standing, bool) {
	earlier := h.EarlierTrees(latest, c)
	if len(earlier) == 0 {
		return Standing{}, false
	}
	last := earlier[len(earlier)-1]
	return last, Decide(last, c).Allowed
}

// failureMayApplyTo holds if a later probe failed for something that may lie in the files which an
// earlier tree shares with it. Code that waits for a date shows in whichever tree is probed after it, though it is in
// all of them.
func failureMayApplyTo(later, earlier *Point) bool {
	j := later.Judgement
	if j.State != policies.Fail {
		return false
	}
	unexplained := func(id string) bool {
		return !slices.Contains(slices.Concat(j.OfDependencies, j.Flags, earlier.Judgement.Counting), id)
	}
	return len(j.OfDependencies) == 0 || slices.ContainsFunc(j.Counting, unexplained)
}

// asOf returns a release with only one of its trees, and the approvals that had been given by then.
func (h *History) asOf(r, line *release) *release {
	past := *r
	past.points, past.grant = line.points, nil
	last := line.points[len(line.points)-1].Seq
	past.approvals = slices.DeleteFunc(slices.Clone(r.approvals), func(d Decision) bool { return d.Point > last })
	if c := h.coverageOf(&past); c.approval != nil && h.hasOnlyAccepted(&past, c.accepted) {
		past.grant = c.approval
	} else if len(r.approvals) == 0 && h.hasOnlyAccepted(&past, nil) {
		past.grant = r.grant // that of a later release
	}
	return &past
}

// releasedWith returns when a release came out with one of its trees: when it did itself, or
// when the youngest of those dependencies did.
func (r *release) releasedWith(line *release) time.Time {
	lines, p := r.lines(), line.lastInstalled()
	at := slices.IndexFunc(lines, func(other *release) bool { return other.lastInstalled() == p })
	var youngest time.Time
	switch {
	case p.Judgement.OldEvidence, at > 0 && lines[at-1].lastInstalled().Judgement.OldEvidence:
		// Guards cannot install a tree from old evidence, so the first one after it must not wait.
	case !p.Judgement.DependenciesAt.IsZero():
		youngest = p.Judgement.DependenciesAt
	case line.points[0] != r.points[0]:
		youngest = line.points[0].FirstSeen // with no dates, a tree dates from when we first probed it
	}
	if own := r.releasedAt(); own.After(youngest) || r.version == "" {
		return own
	}
	return youngest
}
