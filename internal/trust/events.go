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

// AlertLog is what alerts about a server have to remember. It affects no answer.
type AlertLog struct {
	// Outages is oldest first. Only the last can be going on.
	Outages []Outage `json:"outages,omitempty"`
	// LastAlerted is the state that alerts last gave, while the news of another is held back.
	LastAlerted policies.State `json:"told,omitempty"`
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

// maxOutages bounds those that are remembered of one server.
const maxOutages = 50

// Change is a server's standings before and after something was learnt.
type Change struct {
	Cause
	Conditions
	Before, After []Standing
	// InUse holds the versions that guards have asked about recently.
	InUse []string
	// OutageProbes is how many probes in a row must fail to see a server before that is an alert.
	OutageProbes int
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
		// lostInUse is the event of an earlier release that people rely on and that is no longer allowed.
		lostInUse = -1
	)
	for _, s := range c.After {
		e, news, lost := h.eventFor(s, c)
		if s.Current {
			log.debounce(&e, c.Type != EventDecided && h.brieflyUnavailable(s, c, log))
		}
		// The entries that name it raise the alert.
		e.Alert = e.Alert && !s.Indirect
		reliedOn := slices.Contains(c.InUse, s.Version) || len(lastGood) > 0 && lastGood[0].Version == s.Version
		earlierInUse := reliedOn && !s.Current
		if lost && earlierInUse && c.Type != EventRegraded {
			lostInUse = len(events)
		}
		if news || e.Alert {
			events = append(events, e)
		}
	}
	// People who stayed on an earlier release must hear that it is no longer allowed, but one alert a change is enough.
	if lostInUse >= 0 && !slices.ContainsFunc(events, func(e Event) bool { return e.Alert }) {
		events[lostInUse].Alert = true
	}
	return events
}

// answerBefore returns the answer on the first standing from before the change that matches, or the zero value.
func (c Change) answerBefore(matches func(Standing) bool) Answer {
	if i := slices.IndexFunc(c.Before, matches); i >= 0 {
		return Decide(c.Before[i], c.withoutAging())
	}
	return Answer{}
}

// eventFor compares a release's answers. It ignores their age, so that a pass which only goes stale
// raises no event. lost is set if its state has ceased to allow it.
func (h *History) eventFor(s Standing, c Change) (e Event, news, lost bool) {
	before := c.answerBefore(func(old Standing) bool { return old.Version == s.Version })
	after := Decide(s, c.withoutAging())
	aged := Decide(s, c.Conditions)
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
	newList := subject && c.New && point.Complete
	if newList && point.Judgement.Shown.From != 0 {
		shown := point.Judgement.Shown
		e.Verdict, e.Summary, e.From, e.To = shown.Verdict, shown.Summary, shown.From, point.Seq
		e.CodeOnly = shown.CodeOnly
	}
	allowedChanged := before.State != "" && before.Allowed != after.Allowed
	probedOrDecided := subject && (c.New || c.Type == EventDecided)
	news = e.State != e.PreviousState || allowedChanged || probedOrDecided
	wasCurrent := c.answerBefore(func(old Standing) bool { return old.Current })
	if s.Current && wasCurrent.Version != s.Version {
		// A new current release is compared with the last one, since people follow the server and not a release.
		e.PreviousState, news = wasCurrent.State, true
	}
	// A decision can allow a release, or cease to, and leave its state as it was. So can
	// a finding that its approver never saw.
	newFinding := c.Type != EventRegraded && after.Why.Code == WhyNeedsReview
	overruled := allowedChanged && (c.Type == EventDecided || newFinding)
	if subject || s.Current {
		e.Alert = e.deservesAlert() || overruled
	}
	noLongerAllowed := before.Allowed && !after.Allowed
	return e, news, noLongerAllowed && (after.State != before.State || overruled)
}

// deservesAlert holds for a changed state or changed tools. A change in our own
// rules raises no alert, and a first probe raises one only if it fails.
func (e Event) deservesAlert() bool {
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

// debounce holds back the alert of an outage that may be brief, and
// afterwards measures the state against the last one that an alert gave.
func (log *AlertLog) debounce(e *Event, brief bool) {
	if brief {
		log.LastAlerted = cmp.Or(log.LastAlerted, e.PreviousState)
		e.Alert = e.Alert && flagged(e.Verdict)
		return
	}
	if log.LastAlerted == "" {
		return
	}
	since := *e
	since.PreviousState, log.LastAlerted = log.LastAlerted, ""
	e.Alert = since.deservesAlert()
	if e.Alert {
		e.PreviousState = since.PreviousState
	}
}

// brieflyUnavailable holds for a release that waits for its probe, or a remote that
// is down, until so many probes have failed.
func (h *History) brieflyUnavailable(s Standing, c Change, log *AlertLog) bool {
	a := Decide(s, c.withoutAging())
	if a.State != policies.Insufficient || a.Reason.Code == observation.Withdrawn {
		return false
	}
	if a.Reason.Code == observation.NotProbed {
		return h.unavailable[s.Version].failures < max(c.OutageProbes, 1)
	}
	outage := log.ongoing()
	return outage != nil && outage.Probes < c.OutageProbes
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
		kept := log.Outages[max(len(log.Outages)+1-maxOutages, 0):]
		log.Outages = append(kept, Outage{Version: p.Version, From: p.LastSeen})
	}
	outage := log.ongoing()
	outage.Point, outage.Reason, outage.To = p.Seq, s.Reason, p.LastSeen
	outage.Probes++
}
