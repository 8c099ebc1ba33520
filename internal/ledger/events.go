package ledger

import (
	"cmp"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

// standingChanges holds a server's standings, by version, on both sides of a write.
type standingChanges struct{ before, after map[string]store.Standing }

// events returns one event for each release that has news. server is as it was
// before the write.
func (c standingChanges) events(t timeline, server store.Server, why cause, now time.Time) []store.Event {
	var events []store.Event
	current := t.current().version
	for _, r := range t.releases {
		s := c.after[r.version]
		subject := why.point != 0 && r.version == why.version
		e := store.Event{
			Type: why.kind, At: now.UTC(), Server: server.ID, Version: r.version,
			State: s.State, PreviousState: c.before[r.version].State, Grade: s.Grade, Score: s.Score,
		}
		if e.State == e.PreviousState && (!subject || !why.newEvidence && why.kind != store.EventDecided) {
			continue
		}
		if r.version == current {
			// To whoever follows the server, a new release takes over the last one's state.
			e.PreviousState = cmp.Or(e.PreviousState, c.before[server.Version].State)
		}
		if s.Reason != nil {
			e.Summary = s.Reason.Message
		}
		if p := r.newest(); subject && why.newEvidence && p.Complete && p.Judgement.Previous != 0 {
			e.Verdict, e.Summary, e.From, e.To = p.Judgement.Verdict, p.Judgement.Summary, p.Judgement.Previous, p.Seq
		}
		e.Alert = (subject || r.version == current) && alarming(e)
		events = append(events, e)
	}
	return events
}

// alarming holds for a changed state or changed tools. A change in our own
// rules is never an alarm, and a first sight only when it is a failure.
func alarming(e store.Event) bool {
	switch {
	case e.Type == store.EventRegraded:
		return false
	case e.Verdict != "" && e.Verdict != policies.Unchanged:
		return true
	case e.PreviousState == "":
		return e.State == policies.Fail
	}
	return e.State != e.PreviousState
}
