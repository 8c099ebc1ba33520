package ledger

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

// storedPrecision is that of a time in the store.
const storedPrecision = time.Microsecond

// cause is why a server is being written.
type cause struct {
	kind store.EventType
	// point is what was probed or decided on, if anything.
	point       *store.Point
	newEvidence bool
	// banning is set when a denial is made or revoked, which other servers feel too.
	banning bool
}

// change is one write to a server's history.
type change struct {
	// edit alters a settled book in memory. It runs more than once.
	edit func(*book) (cause, error)
	// ready, if not nil, runs on the book once it is settled again.
	ready func(*book) error
	// done, if not nil, runs last in the transaction.
	done func(*store.Tx, *book, outcome) error
}

// outcome is what a write has stored.
type outcome struct {
	standings map[string]store.Listed
	events    []store.Event
}

// errNothingNew is how an edit says that there is nothing to write.
var errNothingNew = errors.New("nothing new")

// write makes a change to a server. Any regrading that is due goes first and by
// itself, so that its effects are never taken for news.
func (l *Ledger) write(ctx context.Context, id string, c change) error {
	server, err := l.store.Server(ctx, id)
	if err == nil && server.Policy != l.Policy.Digest() {
		err = l.rejudge(ctx, id)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return l.rehearsed(ctx, id, c)
}

// rehearsed does a change's judging on a snapshot, while others go on writing.
// Under the lock it is done again, and only what has moved meanwhile costs time.
func (l *Ledger) rehearsed(ctx context.Context, id string, c change) error {
	w := l.newWorkings()
	prepare := func(r store.Reader) (b *book, why cause, err error) {
		if b, err = l.openBook(ctx, r, id, w); err == nil {
			err = b.settle(ctx)
		}
		if err == nil {
			why, err = c.edit(b)
		}
		if err == nil {
			err = b.settle(ctx)
		}
		if err == nil && c.ready != nil {
			err = c.ready(b)
		}
		return b, why, err
	}
	err := l.store.View(ctx, func(r store.Reader) error {
		_, _, err := prepare(r)
		return err
	})
	if err == nil {
		err = l.store.Update(ctx, func(tx *store.Tx) error {
			if err := tx.LockServer(ctx, id); err != nil {
				return err
			}
			b, why, err := prepare(tx.Reader)
			if err != nil {
				return err
			}
			stored, err := l.commit(ctx, tx, b, why)
			if err != nil || c.done == nil {
				return err
			}
			return c.done(tx, b, stored)
		})
	}
	if errors.Is(err, errNothingNew) {
		return nil
	}
	return err
}

// commit stores a settled book, with its standings and events.
func (l *Ledger) commit(ctx context.Context, tx *store.Tx, b *book, why cause) (outcome, error) {
	s, standings := &b.server, []store.Standing(nil)
	before, err := tx.Standings(ctx, s.ID)
	if err != nil {
		return outcome{}, err
	}
	aliases, err := l.aliasEvents(ctx, tx, b, why)
	if err == nil {
		err = b.putEvidence(ctx, tx)
	}
	if err == nil {
		standings = b.standings() // only now has a new decision its id
		err = b.putStandings(ctx, tx, before, standings)
	}
	if err == nil && slices.ContainsFunc(b.decisions, func(d store.Decision) bool { return d.Kind == store.Denial }) {
		err = tx.PutBans(ctx, s.ID, b.bans(standings))
	}
	if err != nil {
		return outcome{}, err
	}
	after, err := tx.Standings(ctx, s.ID)
	if err != nil {
		return outcome{}, err
	}
	for i := range after {
		after[i].Policy, after[i].LapsesAt = b.policy, time.Time{}
	}
	stored := outcome{standings: byVersion(after)}
	b.noteOutage(stored.standings)
	stored.events = l.announce(b, byVersion(before), after, why)
	s.Version, s.Policy, s.LapsesAt = b.current(), b.policy, firstEnd(b.waivers())
	if slices.ContainsFunc(stored.events, func(e store.Event) bool { return e.Alert || e.Type == store.EventFirstSeen }) {
		s.ChangedAt, s.Hidden = b.now, false
	}
	if err := tx.PutServer(ctx, s); err != nil {
		return outcome{}, err
	}
	others, err := aliases()
	for _, e := range append(slices.Clip(stored.events), others...) {
		if err == nil {
			err = tx.AddEvent(ctx, &e)
		}
	}
	return stored, err
}

func byVersion(rows []store.Listed) map[string]store.Listed {
	indexed := make(map[string]store.Listed, len(rows))
	for _, row := range rows {
		indexed[row.Version] = row
	}
	return indexed
}

func (b *book) putEvidence(ctx context.Context, tx *store.Tx) error {
	for _, p := range b.points {
		if !b.edited[p] {
			continue
		}
		if err := tx.PutPoint(ctx, p); err != nil {
			return err
		}
	}
	for i := range b.decisions {
		if d := &b.decisions[i]; d.ID == 0 {
			if err := tx.AddDecision(ctx, d); err != nil {
				return err
			}
		}
	}
	for _, i := range b.amended {
		if err := tx.AmendDecision(ctx, &b.decisions[i]); err != nil {
			return err
		}
	}
	if b.probed == nil {
		return nil
	}
	return tx.PutObservation(ctx, b.probed, b.fresh)
}

func (b *book) putStandings(
	ctx context.Context,
	tx *store.Tx,
	stored []store.Listed,
	standings []store.Standing,
) error {
	left := byVersion(stored)
	for _, s := range standings {
		before := left[s.Version].Standing
		delete(left, s.Version)
		if s.Doubted = before.Doubted && (b.probed == nil || b.probed.Version != s.Version); reflect.DeepEqual(s, before) {
			continue
		}
		if err := tx.PutStanding(ctx, &s); err != nil {
			return err
		}
	}
	for version := range left {
		if err := tx.DropStanding(ctx, b.server.ID, version); err != nil {
			return err
		}
	}
	return nil
}

// firstEnd returns when the first of the waivers ends, or zero if none does.
func firstEnd(waivers []policies.Waiver) time.Time {
	var first time.Time
	for _, w := range waivers {
		if !w.Until.IsZero() && (first.IsZero() || w.Until.Before(first)) {
			first = w.Until
		}
	}
	return first
}

// Rejudge brings up to limit servers up to date with the policy and with
// waivers that have ended, and returns how many it did.
func (l *Ledger) Rejudge(ctx context.Context, limit int) (int, error) {
	ids, err := l.store.Outdated(ctx, l.Policy.Digest(), l.Now(), limit)
	if err != nil {
		return 0, err
	}
	var failed []error
	for _, id := range ids {
		if err := l.rejudge(ctx, id); err != nil {
			failed = append(failed, err)
		}
	}
	return len(ids) - len(failed), errors.Join(failed...)
}

func (l *Ledger) rejudge(ctx context.Context, id string) error {
	return l.rehearsed(ctx, id, change{edit: func(b *book) (cause, error) {
		b.completeApprovals()
		switch {
		case l.lapsed(b.server.LapsesAt):
			return cause{kind: store.EventLapsed}, nil
		case b.server.Policy != b.policy:
			return cause{kind: store.EventRegraded}, nil
		}
		return cause{}, errNothingNew
	}})
}

func (l *Ledger) lapsed(end time.Time) bool { return !end.IsZero() && !l.Now().Before(end) }
