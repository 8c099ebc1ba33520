package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Stopping a session interrupts somebody's work, so it takes more than refusing a launch does:
// what runs must be known to be bad, or a person must have taken back what allowed it. Going stale,
// an outage, a finding that only needs review, and a newer release or tree stop nothing.

// MustStop reports whether a session that was allowed must now be stopped, and why.
func (h *History) MustStop(session permit.Session, c Conditions) (Why, bool) {
	running := h.standingOfTree(session.Version, session.Tree)
	switch {
	case running.Denial != nil:
		return whyDenied(*running.Denial), true
	case running.State == policies.Fail && len(h.malwareOf(session.Version).Found) > 0:
		return because(WhyFail, "It is known to be malicious."), true
	case running.State == policies.Fail:
		return whyFailed(running.Culprit), true
	}
	withdrawn, found := h.grantWithdrawnSince(session.Since)
	if !found {
		return Why{}, false
	}
	c = c.withoutAging()
	c.MinReleaseAge = 0
	answer := h.Choose(permit.Question{Server: h.Server, Version: session.Version}, c)
	if answer.Allowed {
		return Why{}, false
	}
	why := because(answer.Why.Code, "Decision %d no longer allows it. %s", withdrawn.ID, answer.Why.Message)
	return why, true
}

// standingOfTree is [History.Standing] for a tree that need not be the release's latest. For an
// earlier one it holds only the state, the culprit and the denial, and those of the tree's last probe.
// [History.EarlierTrees] is stricter, because it chooses a tree to start: there the worst way of probing counts.
func (h *History) standingOfTree(version, tree string) Standing {
	s := h.Standing(version)
	r := h.release(version)
	if r == nil || tree == "" || tree == s.Tree {
		return s
	}
	var last *Point
	for _, p := range r.points {
		if p.Tree == tree && (last == nil || p.Touched > last.Touched) {
			last = p
		}
	}
	if last == nil {
		return s
	}
	if latest := r.deciding(); latest.Integrity == last.Integrity && failureMayApplyTo(latest, last) {
		return Standing{State: policies.Fail, Denial: h.banOf(last)}
	}
	return Standing{State: last.Judgement.State, Culprit: last.Judgement.Culprit, Denial: h.banOf(last)}
}

// grantWithdrawnSince finds an approval or a waiver that has been revoked since a time, or an
// approval whose release has been denied since, which keeps it from carrying to others.
func (h *History) grantWithdrawnSince(since time.Time) (Decision, bool) {
	since = since.Truncate(time.Second) // as the times of decisions are
	for _, d := range slices.Backward(h.decisions) {
		ofRelease := d.approvesRelease()
		if !ofRelease && d.Kind != Waiver {
			continue
		}
		if d.Revoked != nil && !d.Revoked.At.Before(since) {
			return d, true
		}
		if ban := h.ownBan(d.Version, ""); ofRelease && ban != nil && !ban.denial.At.Before(since) {
			return d, true
		}
	}
	return Decision{}, false
}
