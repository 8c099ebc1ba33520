package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Whatever somebody asked for and was refused waits for a person until it is allowed, denied or
// dismissed. Dismissing and hiding only tidy the queue: no answer depends on them.

// RefusalsSubject is the subject of a dismissal of refusals. Its Accepts holds their questions.
const RefusalsSubject = "refusals"

// Waits reports whether a release is to be decided on by a person, even if nobody has asked for it.
func (s Standing) Waits(c Conditions) bool {
	a := Decide(s, c.withoutAging())
	switch a.Why.Code {
	case WhyFail:
		return !a.Approved
	case WhyNeedsReview, WhyNeedsApproval, WhyUnchecked:
		return true
	default:
		return a.Allowed && s.OldEvidence != nil && s.OldEvidence.Obstacle != ""
	}
}

// Urgency orders answers for a reviewer, from the least urgent. What is denied or
// approved has had its attention.
func (a Answer) Urgency() int {
	switch {
	case a.Why.Code == WhyDenied:
		return 1
	case a.State == policies.Fail:
		return 5
	case a.Why.Code == WhyNeedsReview, a.Why.Code == WhyUnchecked:
		return 4
	case !a.Allowed:
		return 3
	case a.State == policies.Review:
		return 2
	default:
		return 0
	}
}

// OpenRefusal returns today's answer to a question that was refused, and whether that still waits
// for a person. lastDecision is the id of the latest decision from before it was last asked.
func (h *History) OpenRefusal(q permit.Question, lastDecision int64, c Conditions) (Answer, bool) {
	answer := h.Choose(q, c)
	resolved := answer.Allowed || answer.Why.Code == WhyDenied || h.DismissedSince(q, lastDecision)
	return answer, !resolved
}

// DismissedSince reports whether a person has dismissed a refused question, or hidden its
// server, in a decision later than the given one.
func (h *History) DismissedSince(q permit.Question, lastDecision int64) bool {
	return slices.ContainsFunc(h.decisions, func(d Decision) bool {
		covers := d.Kind == Hiding || d.Kind == Dismissal && slices.Contains(d.Accepts, questionKey(q))
		return covers && d.Revoked == nil && d.ID > lastDecision
	})
}

// DismissRefusals takes the questions that were refused a release off the queue, until one is asked again.
func (h *History) DismissRefusals(version string, questions []permit.Question, sig Signature) Decision {
	d := Decision{Kind: Dismissal, Subject: RefusalsSubject, Version: version}
	for _, q := range questions {
		d.Accepts = append(d.Accepts, questionKey(q))
	}
	slices.Sort(d.Accepts)
	d.Accepts = slices.Compact(d.Accepts)
	return h.Sign(d, sig)
}

func questionKey(q permit.Question) string { return q.Version + " " + q.Range }

// Lapsed returns the ids of those among some decisions that no longer do anything, though nobody
// revoked them: waivers that have ended or been replaced, and hidings that an alert or a watch
// has ended. hidden says whether a server is hidden now.
func Lapsed(decisions []Decision, now time.Time, hidden func(server string) bool) map[int64]bool {
	type topic struct {
		kind            DecisionKind
		server, subject string
	}
	lapsed, replaced := map[int64]bool{}, map[topic]bool{}
	for _, d := range slices.Backward(decisions) {
		about := topic{d.Kind, d.Server, d.Subject}
		switch d.Kind {
		case Waiver:
			lapsed[d.ID] = replaced[about] || d.ended(now)
		case Hiding:
			lapsed[d.ID] = replaced[about] || !hidden(d.Server)
		default:
		}
		replaced[about] = true
	}
	return lapsed
}
