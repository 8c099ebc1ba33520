// Package ledger stores what package trust decides from. It appends facts, caches each
// release's standing, and records the difference between two answers as an event. It
// decides nothing itself, and never probes.
//
// Every write goes through [Ledger.write].
package ledger

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Ledger is safe for concurrent use, also beside other processes.
type Ledger struct {
	store  *store.Store
	Policy *policies.Policy
	trust.Settings
	Now func() time.Time
	// OutageProbes is how many probes in a row must fail to see a server before
	// that is an alert.
	OutageProbes int
	// StoreFailing, if not nil, reports whether the store is refusing new results.
	StoreFailing func() bool
}

// New returns a ledger on a store, whose passes last for ever. A store that an older
// release wrote needs [Ledger.Upgrade] first.
func New(s *store.Store, policy *policies.Policy) *Ledger {
	return &Ledger{store: s, Policy: policy, Now: time.Now}
}

// archive lets package trust read one state of the store.
type archive struct {
	ctx context.Context
	store.Reader
}

func (a archive) Records(server string) (trust.Records, error) {
	return a.Reader.Records(a.ctx, server)
}

func (a archive) Observation(p *trust.Point) (*observation.Observation, error) {
	return a.Reader.Observation(a.ctx, p)
}

// snapshot begins to judge one state of the store, as of now.
func (l *Ledger) snapshot(ctx context.Context, r store.Reader) *trust.Snapshot {
	return trust.NewEvaluator(l.Policy).Snapshot(archive{ctx, r}, l.Now())
}

// view judges a server's history on one unchanging state of the store. It stores nothing.
func (l *Ledger) view(ctx context.Context, server string, use func(*trust.History, store.Reader) error) error {
	return l.store.View(ctx, func(r store.Reader) error {
		h, err := l.snapshot(ctx, r).History(server)
		if err != nil {
			return err
		}
		return use(h, r)
	})
}

// conditions returns those of the present. lastProbe is the time of the latest probe of any server.
func (l *Ledger) conditions(lastProbe time.Time) trust.Conditions {
	now := l.Now()
	return trust.Conditions{
		Settings: l.Settings, Now: now,
		ClockBehind: lastProbe.After(now.Add(store.ClockSlack)), StoreFailing: l.StoreFailing != nil && l.StoreFailing(),
	}
}

// NoteClockSetBack records that the clock has been set back. Every pass is then stale
// until it is probed again, even once the clock has caught up.
func (l *Ledger) NoteClockSetBack(ctx context.Context) error {
	return l.locked(ctx, func(tx *store.Tx) error { return tx.NoteClockSetBack(ctx) })
}

// checkClock records it if the clock is behind a probe, and returns the present conditions.
func (l *Ledger) checkClock(ctx context.Context) (trust.Conditions, error) {
	lastProbe, err := l.store.LastProbeAt(ctx)
	c := l.conditions(lastProbe)
	if err != nil {
		return c, err
	}
	if l.storeClockSetBack(ctx, c) {
		c.ClockBehind = false
	}
	return c, nil
}

// storeClockSetBack records it if the clock is behind a probe and passes can age, and reports
// whether it did. If that cannot be stored, ClockBehind makes every pass stale all the same.
func (l *Ledger) storeClockSetBack(ctx context.Context, c trust.Conditions) bool {
	return c.ClockBehind && l.MaxAge != 0 && l.NoteClockSetBack(ctx) == nil
}

// locked runs a transaction beside which no other changes a history.
func (l *Ledger) locked(ctx context.Context, change func(*store.Tx) error) error {
	return l.store.Update(ctx, func(tx *store.Tx) error {
		if err := tx.LockLedger(ctx); err != nil {
			return err
		}
		return change(tx)
	})
}
