package trust

import (
	"fmt"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Answer says whether a release may be used, and why. Every command, route, page
// and feed shows this one.
type Answer struct {
	Server     string               `json:"server"`
	Version    string               `json:"version"`
	State      policies.State       `json:"state"`
	Reason     *observation.Failure `json:"reason"`
	Grade      *string              `json:"grade"`
	Score      *int                 `json:"score"`
	ObservedAt *time.Time           `json:"observed_at"`
	// Stale is set when the last probe is older than the greatest age allowed, or
	// cannot be shown not to be.
	Stale   bool `json:"stale"`
	Allowed bool `json:"allowed"`
	Why     Why  `json:"why"`

	Verdict  policies.Verdict `json:"verdict,omitempty"`
	Approved bool             `json:"approved"`
	// Digest and Point are those of the evidence that decided the state.
	Digest    string `json:"digest,omitempty"`
	Point     int64  `json:"point,omitempty"`
	Integrity string `json:"integrity,omitempty"`

	// Tree identifies the installed tree that the answer is about.
	Tree string `json:"tree,omitempty"`

	OldEvidence *OldEvidence `json:"old_evidence,omitempty"`
	// Headline says in one line what there is to review. It may quote the server.
	Headline string `json:"-"`
}

// Why says why a release is allowed or is not.
type Why struct {
	Code string `json:"code"`
	// Message holds no word that a publisher chose, apart from Package.
	Message string `json:"message"`
	// Decision is the approval or denial that the answer rests on, and Version the
	// release that was approved.
	Decision int64  `json:"decision,omitempty"`
	Version  string `json:"version,omitempty"`
	// Package is the installed package that blocks it, such as npm:example@1.0.1.
	Package string `json:"package,omitempty"`
}

// The codes of [Why]. The first three allow.
const (
	WhyPass          = "pass"
	WhyApproved      = "approved"
	WhyCarried       = "approval_carried"
	WhyDenied        = "denied"
	WhyFail          = "fail"
	WhyNotProbed     = "not_probed"
	WhyInsufficient  = "insufficient"
	WhyUnchecked     = "unchecked"
	WhyNeedsReview   = "needs_review"
	WhyStale         = "stale"
	WhyNeedsApproval = "needs_approval"
	WhyTooNew        = "too_new"
)

// Settings are the team's choices that affect what is allowed.
type Settings struct {
	// MaxAge is how long a probe, or an answer from OSV, counts. Zero means for ever.
	MaxAge time.Duration
	// RequireApproval allows a pass only if an approval covers it.
	RequireApproval bool
	// MinReleaseAge is how long a release waits to be allowed, unless it is approved itself.
	MinReleaseAge time.Duration
}

// Conditions are all that an answer depends on besides the release's standing.
type Conditions struct {
	Settings
	Now time.Time
	// Outdated is set when the standing is from other rules or facts, and could not
	// be worked out again.
	Outdated bool
	// ClockBehind is set when some probe is dated after Now.
	ClockBehind bool
	// StoreFailing is set while new results cannot be stored.
	StoreFailing bool
}

// Decide is the one place that says whether a release is allowed.
func Decide(s Standing, c Conditions) Answer {
	own := decideAlone(s, c)
	if s.Package == nil {
		return own
	}
	return worseOf(own, decideAlone(*s.Package, c))
}

// decideAlone allows a release only if it has a grant and no blocker.
func decideAlone(s Standing, c Conditions) Answer {
	a := describe(s, c)
	if why, blocked := blocker(s, c); blocked {
		a.Why = why
		return a
	}
	a.Why, a.Allowed = grant(s, c)
	return a
}

// blocker returns the first reason that rules a release out.
func blocker(s Standing, c Conditions) (Why, bool) {
	var why Why
	switch {
	case s.Denial != nil:
		why = whyDenied(*s.Denial)
	case s.State == policies.Fail:
		why = whyFailed(s.Culprit)
	case s.State == policies.Insufficient && s.Reason.Code == observation.NotProbed:
		why = because(WhyNotProbed, "It has not been probed.")
	case s.State == policies.Insufficient:
		why = because(WhyInsufficient, "There is too little evidence to judge it (%s).", s.Reason.Code)
	case unchecked(s, c):
		why = because(WhyUnchecked, "It could not be checked for known malware, because OSV did not answer. "+WithoutOSV+
			" A person can also approve this very release.")
	case s.State == policies.Review && s.Approval == nil:
		why = because(WhyNeedsReview, "It has findings that nobody has approved.")
	case staleness(s, c) != nil:
		why = because(WhyStale, "Its last probe can no longer be relied on, so it must be probed again.")
	case c.RequireApproval && s.Approval == nil:
		why = because(WhyNeedsApproval, "It passes, but this team allows only servers that a person has approved.")
	case tooNew(s, c):
		why = because(WhyTooNew, "It is too new to be allowed before %s UTC, unless it is approved.",
			s.ReleasedAt.Add(c.MinReleaseAge).UTC().Format("2006-01-02 15:04"))
	}
	return why, why.Code != ""
}

// grant returns the reason to allow a release. It needs one even when nothing blocks it, so that
// a state which no case here foresees is refused.
func grant(s Standing, c Conditions) (Why, bool) {
	if s.State == policies.Pass && !c.RequireApproval && !unanswered(s, c) {
		return because(WhyPass, "It passes."), true
	}
	if s.Approval == nil || s.State != policies.Pass && s.State != policies.Review {
		return because(WhyNeedsApproval, "Nothing allows it."), false
	}
	why := because(WhyCarried, "It brings no finding beyond those approved by decision %d.", s.Approval.Decision)
	if s.Approved {
		why = because(WhyApproved, "It was approved by decision %d.", s.Approval.Decision)
	}
	why.Decision, why.Version = s.Approval.Decision, s.Approval.Version
	return why, true
}

// WithoutOSV tells a person how to go on when OSV cannot be reached.
const WithoutOSV = "With no network, set osv_dump to a copy of OSV's database, or use --offline to skip the check."

// unanswered holds if OSV should have answered the last probe and did not, and
// no earlier answer about the same tree still counts.
func unanswered(s Standing, c Conditions) bool {
	return s.Unanswered && (s.CheckedAt.IsZero() || tooOld(s.CheckedAt, c))
}

// unchecked holds if OSV's silence blocks a release. A person's approval of this very tree lifts that.
func unchecked(s Standing, c Conditions) bool { return unanswered(s, c) && !s.TreeApproved }

func tooNew(s Standing, c Conditions) bool {
	return c.MinReleaseAge > 0 && !s.Approved && c.Now.Before(s.ReleasedAt.Add(c.MinReleaseAge))
}

func tooOld(at time.Time, c Conditions) bool { return c.MaxAge > 0 && c.Now.Sub(at) > c.MaxAge }

// staleness says why a release's last probe cannot be relied on, or returns nil.
func staleness(s Standing, c Conditions) *observation.Failure {
	stale := func(when, hint string) *observation.Failure {
		return &observation.Failure{Code: observation.Stale, Message: "it passed " + when, Hint: hint}
	}
	switch {
	case s.Point == 0:
		return nil
	case tooOld(s.ObservedAt, c):
		return stale("on "+s.ObservedAt.Format(time.DateOnly)+", which is too long ago",
			"Probe it again, watch it, or raise max_age in the configuration.")
	case c.MaxAge > 0 && (s.Doubted || c.ClockBehind):
		return stale("before the clock was set back, so the age of that pass is unknown",
			"Set the clock right, and probe it again.")
	case c.Outdated:
		return stale("under other rules or decisions, and could not be judged again",
			"Run `mcpsonde doctor` to see what is wrong with the store.")
	case c.StoreFailing:
		return stale("before the daemon lost the means to store results",
			"Free some disk space. The daemon recovers by itself.")
	}
	return nil
}

// describe fills in all of an answer but Allowed and Why.
func describe(s Standing, c Conditions) Answer {
	a := Answer{
		Server: s.Server, Version: s.Version, State: s.State, Reason: s.Reason, Grade: s.Grade, Score: s.Score,
		Verdict: s.Verdict, Approved: s.Approved, Digest: s.Digest, Point: s.Point, Integrity: s.Integrity,
		Tree: s.Tree, OldEvidence: s.OldEvidence, Headline: s.Headline,
	}
	if s.Point != 0 {
		a.ObservedAt = &s.ObservedAt
	}
	if s.Denial != nil {
		a.State = policies.Fail
	}
	stale := staleness(s, c)
	a.Stale = stale != nil
	if a.Stale && a.State == policies.Pass {
		a.State, a.Reason, a.Grade, a.Score = policies.Insufficient, stale, nil, nil
	}
	return a
}

// worseOf gives an entry in the MCP registry the answer on its package, wherever that is worse.
func worseOf(entry, pkg Answer) Answer {
	worseState := stateRank(pkg.State) > stateRank(entry.State)
	// A withdrawal explains more than whatever the entry's own probe then ran into.
	withdrawn := pkg.Reason != nil && pkg.Reason.Code == observation.Withdrawn && entry.State != policies.Fail
	if worseState || withdrawn {
		entry.State, entry.Reason, entry.Grade, entry.Score = pkg.State, pkg.Reason, pkg.Grade, pkg.Score
		entry.Headline = pkg.Headline
	}
	packageExplains := entry.Allowed || worseState || withdrawn
	if !pkg.Allowed && packageExplains {
		entry.Allowed, entry.Why = false, pkg.Why
	}
	return entry
}

// stateRank orders states from the mildest.
func stateRank(state policies.State) int {
	switch state {
	case policies.Pass:
		return 0
	case policies.Review:
		return 1
	case policies.Fail:
		return 3
	default:
		return 2
	}
}

func because(code, format string, args ...any) Why {
	return Why{Code: code, Message: fmt.Sprintf(format, args...)}
}

func whyDenied(d Ban) Why {
	why := because(WhyDenied, "It was denied by decision %d.", d.Decision)
	if d.Package != "" {
		why = because(WhyDenied, "It installs %s, which was denied by decision %d.", d.Package, d.Decision)
	}
	why.Decision, why.Package = d.Decision, d.Package
	return why
}

func whyFailed(culprit string) Why {
	if culprit == "" {
		return because(WhyFail, "It has a finding that blocks it until that is mended or waived.")
	}
	why := because(WhyFail, "It installs %s, which is known to be malicious.", culprit)
	why.Package = culprit
	return why
}
