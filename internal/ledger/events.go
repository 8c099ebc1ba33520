package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (l *Ledger) eventOf(kind store.EventType, before, now store.Listed, at time.Time) store.Event {
	s := l.status(now)
	return store.Event{
		Type:          kind,
		At:            at.UTC(),
		Server:        now.Server,
		Version:       now.Version,
		Point:         now.Seq,
		State:         stateOf(now),
		PreviousState: stateOf(before),
		Grade:         now.Grade,
		Score:         now.Score,
		Allowed:       &s.Allowed,
		Why:           s.Why,
	}
}

// aliasEvents is called before a denial is made or revoked. Afterwards, its result
// gives the events of the server's other names.
func (l *Ledger) aliasEvents(
	ctx context.Context,
	tx *store.Tx,
	b *book,
	why cause,
) (func() ([]store.Event, error), error) {
	if !why.banning {
		return func() ([]store.Event, error) { return nil, nil }, nil
	}
	before, err := b.aliases(ctx, tx)
	return func() (events []store.Event, err error) {
		for _, was := range before {
			now, err := tx.Standing(ctx, was.Server, was.Version)
			if err != nil {
				return nil, err
			}
			if e := l.eventOf(why.kind, was, now, b.now); alarming(e) {
				e.Alert = true
				events = append(events, e)
			}
		}
		return events, nil
	}, err
}

// aliases returns the current standing of each of the server's other names, probed or only named.
func (b *book) aliases(ctx context.Context, tx *store.Tx) ([]store.Listed, error) {
	aliases, err := tx.Aliases(ctx, b.server.ID)
	for _, target := range b.server.Notes.Named {
		if err != nil || slices.ContainsFunc(aliases, func(a store.Listed) bool { return a.Server == target.Server }) {
			continue
		}
		if row, missing := tx.Standing(ctx, target.Server, ""); missing == nil {
			aliases = append(aliases, row)
		} else if !errors.Is(missing, store.ErrNotFound) {
			err = missing
		}
	}
	return aliases, err
}

// announce returns one event for each release that has news, and notes what it
// holds back. The book's server must still have the version that it had before.
func (l *Ledger) announce(b *book, before map[string]store.Listed, after []store.Listed, why cause) []store.Event {
	var events []store.Event
	for _, s := range after {
		version, decided := s.Version, why.kind == store.EventDecided
		current, subject := version == b.current(), why.point != nil && version == why.point.Version
		e := l.eventOf(why.kind, before[version], s, b.now)
		// A decision can allow a release, or cease to, and leave its state as it was.
		turned := decided && e.PreviousState != "" && l.status(before[version]).Allowed != *e.Allowed
		// So can a finding that its approver never saw.
		turned = turned || why.kind != store.EventRegraded && before[version].RestsOn != 0 && s.RestsOn == 0 &&
			e.State == policies.Review
		news := e.State != e.PreviousState || turned || subject && (why.newEvidence || decided)
		if current && version != b.server.Version {
			// To whoever follows the server, another release takes over the last one's state.
			e.PreviousState, news = stateOf(before[b.server.Version]), true
		}
		if s.Reason != nil {
			e.Summary = s.Reason.Message
		}
		if p := why.point; subject && why.newEvidence && p.Complete && p.Judgement.Previous != 0 {
			e.Verdict, e.Summary, e.From, e.To = p.Judgement.Verdict, p.Judgement.Summary, p.Judgement.Previous, p.Seq
		}
		if subject || current {
			e.Alert = alarming(e) || turned
		}
		if current {
			b.pace(&e, !decided && b.unseenBriefly(s, l.OutageProbes))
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
func (b *book) unseenBriefly(s store.Listed, patience int) bool {
	if stateOf(s) != policies.Insufficient || s.Reason == nil {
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
func (b *book) noteOutage(standings map[string]store.Listed) {
	p, n := b.probed, &b.server.Notes
	if p == nil || b.fresh.Kind != observation.KindRemote {
		return
	}
	s := standings[p.Version]
	down := s.State == policies.Insufficient && (!p.Complete || p.Judgement.Trace.Partial())
	if down && b.outage() == nil {
		n.Outages = append(
			n.Outages[max(len(n.Outages)+1-mostOutages, 0):],
			store.Outage{Version: p.Version, From: p.LastSeen},
		)
	}
	switch o := b.outage(); {
	case down:
		o.Point, o.Reason, o.To, o.Probes = p.Seq, s.Reason, p.LastSeen, o.Probes+1
	case o != nil:
		o.Ended = true
	}
}
