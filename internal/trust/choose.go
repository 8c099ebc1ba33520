package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Candidates returns those of a server's standings that its bare name falls back to, best first.
func Candidates(standings []Standing) []Standing {
	ranked := slices.DeleteFunc(slices.Clone(standings), func(s Standing) bool { return s.Rank == 0 })
	slices.SortFunc(ranked, func(a, b Standing) int { return a.Rank - b.Rank })
	return ranked
}

// Choose answers a guard: with the best allowed release that fits its question, or else
// with why the best that fits is not allowed.
func (h *History) Choose(q permit.Question, c Conditions) Answer {
	var fitting []Answer
	for _, s := range h.fitting(q) {
		a := Decide(s, c)
		if kept, stays := h.KeptTree(s, c); stays && !q.Unguarded {
			held := a.Why.Code
			a = Decide(kept, c)
			a.Why.Message += " This is an earlier tree of the release, since the latest is not allowed (" + held + ")."
		}
		fitting = append(fitting, a)
	}
	if len(fitting) == 0 {
		return Decide(h.standingOfUnprobed(q.Version), c)
	}
	chosen := best(fitting, q)
	if before, down := h.beforeOutage(); down && !chosen.Allowed {
		if earlier := Decide(before, c); earlier.Allowed {
			earlier.Why.Message += " The daemon cannot reach it now, so this rests on the last probe that could."
			return earlier
		}
	}
	return chosen
}

// fitting returns the standings that a question may be answered with, best first.
func (h *History) fitting(q permit.Question) []Standing {
	if tag := q.Tag(); tag != "" {
		return h.releasesTagged(tag)
	}
	standings := slices.DeleteFunc(h.Standings(), func(s Standing) bool {
		sameVersion := q.Version != "" && SameVersion(h.Server, s.Version, q.Version)
		return !sameVersion && !q.Admits(s.Version, s.Integrity)
	})
	if q.Version == "" && q.Range == "" {
		return Candidates(standings)
	}
	slices.SortFunc(standings, func(a, b Standing) int { return b.Number - a.Number })
	latestFits := slices.ContainsFunc(standings, func(s Standing) bool { return s.Current })
	if q.Version != "" || !latestFits {
		return standings
	}
	// Within a range, npm takes the latest if that fits, and otherwise the highest.
	preferred := Candidates(standings)
	return append(preferred, slices.DeleteFunc(standings, func(s Standing) bool { return s.Rank != 0 })...)
}

func best(fitting []Answer, q permit.Question) Answer {
	if q.Unguarded {
		return fitting[0]
	}
	for _, a := range fitting {
		// An image that is named by its digest may have several tags, and a denial of any holds.
		if q.Version != "" && a.Why.Code == WhyDenied {
			return a
		}
	}
	for _, a := range fitting {
		if a.Allowed {
			return a
		}
	}
	for _, a := range fitting {
		// One that has only gone stale is what a guard would use, once it is probed again.
		if a.Why.Code == WhyStale {
			return a
		}
	}
	return fitting[0]
}

// beforeOutage returns the standing that a remote would have but for the probes that could
// not reach it, and whether there have been any. A guard sees the remote for itself.
func (h *History) beforeOutage() (Standing, bool) {
	r := h.release("")
	if r == nil || !IsRemote(h.Server) {
		return Standing{}, false
	}
	if !r.hasList() || r.deciding().Judgement.State == policies.Fail {
		return Standing{}, false
	}
	lists := r.latestLists()
	down := h.unavailable[""].kind == Unreached
	seen := *r
	seen.points = nil
	for _, p := range r.points {
		if p.Complete {
			seen.points = append(seen.points, p)
			continue
		}
		if p.Touched < lists[len(lists)-1].Touched || r.startedWrongly(p) {
			continue
		}
		if code := p.Judgement.Reason.Code; code != observation.Unreachable && code != observation.Timeout {
			return Standing{}, false
		}
		down = true
	}
	return h.standingByEvidence(&seen), down
}

// Evidence returns what an allowed release was seen to be with a tree, in each way that it was probed.
func (h *History) Evidence(version, tree string) (*permit.Evidence, error) {
	r := h.release(version)
	if r.newest().Tree != tree {
		lines := r.lines()
		r = lines[slices.IndexFunc(lines, func(line *release) bool { return line.newest().Tree == tree })]
	}
	evidence := &permit.Evidence{Approved: h.ApprovedDefinitions()}
	for _, p := range slices.Backward(r.live()) {
		o, err := h.Observation(p)
		if err != nil {
			return nil, err
		}
		evidence.Add(o)
	}
	return evidence, nil
}

// withoutAging returns the conditions under which no probe is too old.
func (c Conditions) withoutAging() Conditions {
	c.MaxAge, c.Outdated, c.StoreFailing = 0, false, false
	return c
}

// Due reports whether a release must be probed again to be at most so old, and to stay fresh.
func (s Standing) Due(age time.Duration, c Conditions) bool {
	if c.MaxAge > 0 {
		age = min(age, c.MaxAge/2)
	}
	return s.Doubted || c.Now.Sub(s.ObservedAt) >= age
}

// LastGood returns the releases that people go on using while a later one waits: the best that
// is allowed, or would be if it were fresh, and the best above it that has listed before and
// whose last probe gave no result.
func LastGood(standings []Standing, c Conditions) []Standing {
	var good, lapsed []Standing
	for _, s := range Candidates(standings) {
		a := Decide(s, c.withoutAging())
		if a.Allowed {
			good = append(good, s)
			break
		}
		stoppedListing := a.Why.Code == WhyInsufficient && s.Listed
		if stoppedListing && !s.Current && len(lapsed) == 0 {
			lapsed = append(lapsed, s)
		}
	}
	return append(good, lapsed...)
}

// WorthChecking reports whether a new answer from OSV could change whether a release is allowed.
func (s Standing) WorthChecking(c Conditions) bool {
	if s.Tree == "" {
		return false
	}
	switch Decide(s, c).Why.Code {
	case WhyDenied, WhyStale, WhyInsufficient:
		return false
	default:
		return !tooOld(s.ObservedAt, c)
	}
}
