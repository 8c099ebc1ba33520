package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// reexamine returns a round that queues a new probe of each release which an earlier mcpsonde
// examined less thoroughly. It does so once, since a job is tried again by itself.
func (e *engine) reexamine(engineCtx context.Context) func(context.Context) error {
	done := false
	return func(context.Context) error {
		if done {
			return nil
		}
		// A large fleet takes longer than other rounds may.
		releases, err := e.service.WithOldEvidence(engineCtx)
		for _, release := range releases {
			err = errors.Join(err, e.queueReexamination(engineCtx, release))
		}
		e.wakeDispatcher()
		done = err == nil
		return err
	}
}

func (e *engine) queueReexamination(ctx context.Context, release trust.Ref) error {
	job, err := e.repeatJob(ctx, release)
	if trust.Is(err, trust.Invalid) {
		return e.service.CannotRepeat(ctx, release, visible.Cut(err.Error(), 300))
	}
	if err != nil {
		return err
	}
	job.Origin = store.FromUpgrade
	return e.update(ctx, func(tx *store.Tx) error { return tx.AddJob(ctx, &job, time.Now()) })
}
