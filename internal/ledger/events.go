package ledger

import (
	"cmp"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// standingChanges holds a server's standings, by version, on both sides of a write.
type standingChanges struct {
	before, after map[string]store.Standing
	order         []string
}

// announce returns one event for each release that has news, and notes what it
// holds back. The book's server must still have the version that it had before.
func (b *book) announce(c standingChanges, why cause, patience int) []store.Event {
	var events []store.Event
	for _, version := range c.order {
		s, current := c.after[version], version == b.current()
		subject := why.point != nil && version == why.point.Version
		e := store.Event{
			Type: why.kind, At: b.now.UTC(), Server: s.Server, Version: version,
			State: s.State, PreviousState: c.before[version].State, Grade: s.Grade, Score: s.Score,
		}
		news := e.State != e.PreviousState || subject && (why.newEvidence || why.kind == store.EventDecided)
		if current && version != b.server.Version {
			// To whoever follows the server, another release takes over the last one's state.
			e.PreviousState, news = c.before[b.server.Version].State, true
		}
		if s.Reason != nil {
			e.Summary = s.Reason.Message
		}
		if p := why.point; subject && why.newEvidence && p.Complete && p.Judgement.Previous != 0 {
			e.Verdict, e.Summary, e.From, e.To = p.Judgement.Verdict, p.Judgement.Summary, p.Judgement.Previous, p.Seq
		}
		if subject || current {
			e.Point, e.Alert = s.Seq, alarming(e)
		}
		if current {
			b.pace(&e, b.unseenBriefly(s, patience))
		}
		if news || e.Alert {
			events = append(events, e)
		}
	}
	return events
}

// pace holds back the alert of a loss of sight that may soon be over, and
// afterwards measures the state against the last one that an alert gave.
func (b *book) pace(e *store.Event, brief bool) {
	told := &b.server.Notes.Told
	switch {
	case brief:
		*told, e.Alert = cmp.Or(*told, e.PreviousState), e.Alert && flagged(e.Verdict)
	case *told != "":
		since := *e
		since.PreviousState, *told = *told, ""
		if e.Alert = alarming(since); e.Alert {
			e.PreviousState = since.PreviousState
		}
	}
}

// unseenBriefly holds for a release that waits for its probe, or a remote that
// is down, until so many probes have failed.
func (b *book) unseenBriefly(s store.Standing, patience int) bool {
	if s.State != policies.Insufficient || s.Reason == nil {
		return false
	}
	if s.Reason.Code == observation.NotProbed {
		return b.server.Notes.Notices[s.Version].Failures < max(patience, 1)
	}
	outage := b.outage()
	return outage != nil && outage.Probes < patience && s.Reason.Code != observation.Withdrawn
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

// mostOutages bounds those that are remembered of one server.
const mostOutages = 50

// outage returns the one that is going on, or nil.
func (b *book) outage() *store.Outage {
	if all := b.server.Notes.Outages; len(all) > 0 && !all[len(all)-1].Ended {
		return &all[len(all)-1]
	}
	return nil
}

// noteOutage counts the probe that is being recorded, if it left a remote unseen.
func (b *book) noteOutage(standings map[string]store.Standing) {
	p, n := b.probed, &b.server.Notes
	if p == nil || b.fresh.Kind != observation.KindRemote {
		return
	}
	s := standings[p.Version]
	down := s.State == policies.Insufficient && (!p.Complete || p.Judgement.Trace.Partial())
	if down && b.outage() == nil {
		n.Outages = append(n.Outages[max(len(n.Outages)+1-mostOutages, 0):], store.Outage{Version: p.Version, From: p.LastSeen})
	}
	switch o := b.outage(); {
	case down:
		o.Point, o.Reason, o.To, o.Probes = p.Seq, s.Reason, p.LastSeen, o.Probes+1
	case o != nil:
		o.Ended = true
	}
}
