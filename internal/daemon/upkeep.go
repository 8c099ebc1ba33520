package daemon

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// leaseTerm is how long a silent process counts as alive. With SQLite there is
// nobody to take over, so there is no need to keep the disk busy.
func (e *engine) leaseTerm() time.Duration {
	if e.store.Shared() {
		return 8 * time.Second
	}
	return 2 * time.Minute
}

// renewLeases says that this process is alive, and makes it the scheduler if
// no other is.
func (e *engine) renewLeases(ctx context.Context) error {
	var leads bool
	err := e.update(ctx, func(tx *store.Tx) error {
		now := time.Now()
		until := now.Add(e.leaseTerm())
		if _, err := tx.HoldLease(ctx, "worker "+e.name, e.name, now, until); err != nil {
			return err
		}
		var err error
		leads, err = tx.HoldLease(ctx, "scheduler", e.name, now, until)
		return err
	})
	leads = leads && err == nil
	if e.leads.Swap(leads) != leads && e.store.Shared() {
		e.log.WithField("leads", leads).Info("the lead changed hands")
	}
	return err
}

func (e *engine) releaseLeases(ctx context.Context, endedBefore time.Time) error {
	return e.update(ctx, func(tx *store.Tx) error { return tx.ReleaseLeases(ctx, e.name, endedBefore) })
}

// asLeader runs a round only in the one process that is the scheduler.
func (e *engine) asLeader(round func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if !e.leads.Load() {
			return nil
		}
		return round(ctx)
	}
}

func (e *engine) rescue(ctx context.Context) error {
	n, err := e.queue.Rescue(ctx, func() ([]string, error) { return e.store.LeaseHolders(ctx, time.Now()) })
	if n > 0 {
		e.log.WithField("jobs", n).Info("resumed the jobs of a worker that stopped")
	}
	return err
}

// rejudge judges again the servers whose waiver has ended or whose rules have changed.
func (e *engine) rejudge(ctx context.Context) error {
	const batch = 100
	for end := time.Now().Add(roundTimeout / 2); ; {
		n, err := e.service.Refresh(ctx, batch)
		if n > 0 {
			e.log.WithField("servers", n).Info("judged again")
			e.wakeDispatcher()
		}
		if n < batch || time.Now().After(end) {
			return err
		}
	}
}

// prune keeps this process's package cache within its bound.
func (e *engine) prune(context.Context) error {
	keep := e.config.Retention
	freed, err := e.service.Prober.Prune(keep.CacheBytes, time.Duration(keep.CacheAge))
	if freed > 0 {
		e.log.WithField("bytes", freed).Info("pruned the package cache")
	}
	return err
}

// tidyEvery lets no launch outlast its retention by much.
func (e *engine) tidyEvery() time.Duration {
	return max(min(time.Hour, time.Duration(e.config.Retention.Launches)), time.Second)
}

// tidy drops what has outlasted its retention.
func (e *engine) tidy(ctx context.Context) error {
	if err := e.service.DropResolvedRefusals(ctx); err != nil {
		return err
	}
	keep := e.config.Retention
	return e.update(ctx, func(tx *store.Tx) error {
		if err := tx.ReleaseLeases(ctx, "", time.Now().Add(-time.Hour)); err != nil {
			return err
		}
		if err := tx.DropDismissed(ctx, time.Now().Add(-ledger.InUseFor)); err != nil {
			return err
		}
		if err := tx.DropLaunches(ctx, time.Now().Add(-time.Duration(keep.Launches))); err != nil {
			return err
		}
		return tx.DropJobs(ctx, time.Now().Add(-time.Duration(keep.Probes)))
	})
}
