package ledger

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// staleness says why a pass with this standing could not be relied on, or returns nil.
func (l *Ledger) staleness(row store.Listed) *observation.Failure {
	stale := func(message, hint string) *observation.Failure {
		return &observation.Failure{Code: observation.Stale, Message: "it passed " + message, Hint: hint}
	}
	switch {
	case row.ObservedAt.Before(l.staleBefore()):
		return stale("on "+row.ObservedAt.Format(time.DateOnly)+", which is too long ago",
			"Probe it again, watch it, or raise max_age in the configuration.")
	case row.Doubted && l.MaxAge != 0, l.setBack(row.Horizon):
		return stale(
			"before the clock was set back, so the age of that pass is unknown",
			"Set the clock right, and probe it again.",
		)
	case l.outdated(row):
		return stale(
			"under other rules or waivers, and could not be judged again",
			"Run `mcpsonde doctor` to see what is wrong with the store.",
		)
	case l.blind():
		return stale(
			"before the daemon lost the means to store results",
			"Free some disk space. The daemon recovers by itself.",
		)
	}
	return nil
}

func (l *Ledger) staleBefore() time.Time {
	if l.MaxAge == 0 {
		return time.Time{}
	}
	return l.Now().Add(-l.MaxAge)
}

func (l *Ledger) blind() bool { return l.Blind != nil && l.Blind() }

// setBack reports whether the clock is behind the latest probe, and that matters.
func (l *Ledger) setBack(horizon time.Time) bool {
	return l.MaxAge != 0 && horizon.After(l.Now().Add(store.ClockSlack))
}

// Doubt records that the clock has been set back. Every pass is then stale
// until it is probed again, even once the clock has caught up.
func (l *Ledger) Doubt(ctx context.Context) error {
	return l.store.Update(ctx, func(tx *store.Tx) error { return tx.Doubt(ctx) })
}

// noticeClock keeps a probe made after the clock was set back from hiding that it was.
func (l *Ledger) noticeClock(ctx context.Context) error {
	horizon, err := l.store.Horizon(ctx)
	if err != nil || !l.setBack(horizon) {
		return err
	}
	return l.Doubt(ctx)
}
