package trust

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// EventType says what brought an event about.
type EventType string

// The types of event.
const (
	EventFirstSeen EventType = "first_seen" // a server's first probe
	EventProbed    EventType = "probed"     // a new release, new evidence or a new state
	EventOffered   EventType = "offered"    // the registry has another release for the name, or has withdrawn one
	EventAdvised   EventType = "advised"    // OSV has said something new
	EventDecided   EventType = "decided"    // a decision was made or revoked
	EventLapsed    EventType = "lapsed"     // a waiver ended
	EventRegraded  EventType = "regraded"   // the rules or the policy changed
	EventRefused   EventType = "refused"    // a guard asked for a release that is not allowed
	EventWithheld  EventType = "withheld"   // a guard reported definitions that nobody has seen
)

// Event is the difference between two answers about one release.
type Event struct {
	// ID rises in the order that events were committed.
	ID   int64     `json:"id"`
	Type EventType `json:"type"`
	At   time.Time `json:"at"`
	// Alert marks the events that webhooks carry.
	Alert bool `json:"alert"`

	Server        string           `json:"server"`
	Version       string           `json:"version"`
	State         policies.State   `json:"state"`
	PreviousState policies.State   `json:"previous_state,omitempty"`
	Grade         *string          `json:"grade"`
	Score         *int             `json:"score"`
	Verdict       policies.Verdict `json:"verdict,omitempty"`
	// Allowed and Why are as they stood then. Events from before they were kept lack them.
	Allowed *bool `json:"allowed,omitempty"`
	Why     Why   `json:"why,omitzero"`
	// Summary may quote a server's text.
	Summary string `json:"summary,omitempty"`
	// Cause is the gravest finding that keeps the release from being allowed. It may quote the server too.
	Cause string `json:"cause,omitempty"`
	// Decision is the one that was made or revoked, for an event of the type decided.
	Decision *Decision `json:"decision,omitempty"`
	// Point is the evidence that gave the state.
	Point int64 `json:"point,omitempty"`
	// From and To are the points of the step that Verdict is about.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
	// CodeOnly marks a step that is changed only by its files and dependencies.
	CodeOnly bool `json:"code_only,omitempty"`
}

// Cause is why a server's answers are being worked out again.
type Cause struct {
	Type EventType
	// Point is the one of the server's that was probed or decided on, or 0.
	Point int64
	// Probed is set if that point was probed, and New if it is new evidence.
	Probed, New bool
	// Decision is the one that was made or revoked, or nil.
	Decision *Decision
}

// AlertOn returns an alert about something that happened to a release and left its answer as it was.
func AlertOn(a Answer, kind EventType, summary string, now time.Time) Event {
	return Event{
		Type: kind, At: now.UTC(), Alert: true, Server: a.Server, Version: a.Version, Point: a.Point,
		State: a.State, Grade: a.Grade, Score: a.Score, Allowed: &a.Allowed, Why: a.Why, Summary: summary, Cause: causeOf(a),
	}
}

// causeOf returns the finding behind an answer, or "" if it does not rest on one.
func causeOf(a Answer) string {
	switch {
	case a.Why.Code != WhyFail && a.Why.Code != WhyNeedsReview:
		return ""
	case a.Why.Package != "":
		return a.Why.Message
	default:
		return a.Headline
	}
}

// AlertLog is what alerts about a server have to remember. It bears on no answer.
type AlertLog struct {
	// Outages is oldest first. Only the last can be going on.
	Outages []Outage `json:"outages,omitempty"`
	// Told is the state that alerts last gave, while the news of another is held back.
	Told policies.State `json:"told,omitempty"`
}

// Outage is a run of probes that could not see a remote.
type Outage struct {
	Version string               `json:"version,omitempty"`
	Point   int64                `json:"point"`
	Reason  *observation.Failure `json:"reason"`
	From    time.Time            `json:"from"`
	To      time.Time            `json:"to"`
	Probes  int                  `json:"probes"`
	Ended   bool                 `json:"ended,omitempty"`
}

// mostOutages bounds those that are remembered of one server.
const mostOutages = 50

// Change is a server's standings before and after something was learnt.
type Change struct {
	Cause
	Conditions
	Before, After []Standing
	// InUse holds the versions that guards have asked about of late.
	InUse []string
	// Patience is how many probes in a row must fail to see a server before that is an alert.
	Patience int
}

// Events returns one event for each release whose answer is news, and notes in log what it holds back.
func (h *History) Events(c Change, log *AlertLog) []Event {
	if c.Type == EventRegraded && len(c.Before) == 0 {
		return nil // only the cache was missing
	}
	h.noteOutage(c, log)
	var (
		events   []Event
		lastGood = LastGood(c.Before, c.Conditions)
		loss     = -1
	)
	for _, s := range c.After {
		e, news, lost := h.eventFor(s, c)
		if s.Current {
			log.pace(&e, c.Type != EventDecided && h.unseenBriefly(s, c, log))
		}
		// The entries that name it raise the alert.
		e.Alert = e.Alert && !s.Indirect
		reliedOn := slices.Contains(c.InUse, s.Version) || len(lastGood) > 0 && lastGood[0].Version == s.Version
		if lost && reliedOn && !s.Current && c.Type != EventRegraded {
			loss = len(events)
		}
		if news || e.Alert {
			events = append(events, e)
		}
	}
	// Staff who stayed on an earlier release have lost it. That is one event, and so one alert.
	if loss >= 0 && !slices.ContainsFunc(events, func(e Event) bool { return e.Alert }) {
		events[loss].Alert = true
	}
	return events
}

// eventFor compares a release's answers. A pass that goes stale is no news, so their age is
// left out. lost is set if its state has ceased to allow it.
func (h *History) eventFor(s Standing, c Change) (e Event, news, lost bool) {
	answerOn := func(matches func(Standing) bool) Answer {
		if i := slices.IndexFunc(c.Before, matches); i >= 0 {
			return Decide(c.Before[i], c.withoutAging())
		}
		return Answer{}
	}
	before := answerOn(func(old Standing) bool { return old.Version == s.Version })
	after, aged := Decide(s, c.withoutAging()), Decide(s, c.Conditions)
	e = Event{
		Type: c.Type, At: c.Now.UTC(), Server: s.Server, Version: s.Version, Point: s.Point,
		State: after.State, PreviousState: before.State, Grade: after.Grade, Score: after.Score,
		Allowed: &aged.Allowed, Why: aged.Why, Cause: causeOf(after), Decision: c.Decision,
	}
	if after.Reason != nil {
		e.Summary = after.Reason.Message
	} else if after.Why.Package != "" {
		e.Summary = after.Why.Message
	}

	point := h.bySeq[c.Point]
	subject := point != nil && point.Version == s.Version
	if step := point; subject && c.New && step.Complete && step.Judgement.Shown.From != 0 {
		shown := step.Judgement.Shown
		e.Verdict, e.Summary, e.From, e.To = shown.Verdict, shown.Summary, shown.From, step.Seq
		e.CodeOnly = shown.CodeOnly
	}
	turned := before.State != "" && before.Allowed != after.Allowed
	news = e.State != e.PreviousState || turned || subject && (c.New || c.Type == EventDecided)
	if wasCurrent := answerOn(
		func(old Standing) bool { return old.Current },
	); s.Current &&
		wasCurrent.Version != s.Version {
		// To whoever follows the server, another release takes over the last one's state.
		e.PreviousState, news = wasCurrent.State, true
	}
	// A decision can allow a release, or cease to, and leave its state as it was. So can
	// a finding that its approver never saw.
	overruled := turned && (c.Type == EventDecided || c.Type != EventRegraded && after.Why.Code == WhyNeedsReview)
	if subject || s.Current {
		e.Alert = e.alarming() || overruled
	}
	return e, news, before.Allowed && !after.Allowed && (after.State != before.State || overruled)
}

// alarming holds for a changed state or changed tools. A change in our own
// rules is never an alarm, and a first sight only when it is a failure.
func (e Event) alarming() bool {
	switch {
	case e.Type == EventRegraded:
		return false
	case e.Verdict != "" && e.Verdict != policies.Unchanged && !e.CodeOnly:
		return true
	case e.PreviousState == "":
		return e.State == policies.Fail
	}
	return e.State != e.PreviousState
}

// pace holds back the alert of a loss of sight that may soon be over, and
// afterwards measures the state against the last one that an alert gave.
func (log *AlertLog) pace(e *Event, brief bool) {
	if brief {
		log.Told = cmp.Or(log.Told, e.PreviousState)
		e.Alert = e.Alert && flagged(e.Verdict)
		return
	}
	if log.Told == "" {
		return
	}
	since := *e
	since.PreviousState, log.Told = log.Told, ""
	e.Alert = since.alarming()
	if e.Alert {
		e.PreviousState = since.PreviousState
	}
}

// unseenBriefly holds for a release that waits for its probe, or a remote that
// is down, until so many probes have failed.
func (h *History) unseenBriefly(s Standing, c Change, log *AlertLog) bool {
	a := Decide(s, c.withoutAging())
	if a.State != policies.Insufficient || a.Reason.Code == observation.Withdrawn {
		return false
	}
	if a.Reason.Code == observation.NotProbed {
		return h.notices[s.Version].failures < max(c.Patience, 1)
	}
	outage := log.ongoing()
	return outage != nil && outage.Probes < c.Patience
}

// ongoing returns the outage that has not ended, or nil.
func (log *AlertLog) ongoing() *Outage {
	if n := len(log.Outages); n > 0 && !log.Outages[n-1].Ended {
		return &log.Outages[n-1]
	}
	return nil
}

// noteOutage counts the probe that is being recorded, if it left a remote unseen.
func (h *History) noteOutage(c Change, log *AlertLog) {
	p := h.bySeq[c.Point]
	if !c.Probed || !IsRemote(cmp.Or(h.targetOf(p).Server, h.Server)) {
		return
	}
	s := h.Standing(p.Version)
	if s.State != policies.Insufficient || p.Complete && !p.Judgement.Trace.Partial() {
		if outage := log.ongoing(); outage != nil {
			outage.Ended = true
		}
		return
	}
	if log.ongoing() == nil {
		kept := log.Outages[max(len(log.Outages)+1-mostOutages, 0):]
		log.Outages = append(kept, Outage{Version: p.Version, From: p.LastSeen})
	}
	outage := log.ongoing()
	outage.Point, outage.Reason, outage.To, outage.Probes = p.Seq, s.Reason, p.LastSeen, outage.Probes+1
}
