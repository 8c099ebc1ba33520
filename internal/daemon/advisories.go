package daemon

import (
	"context"
	"time"
)

// advisoriesEvery is how often OSV is asked again about the trees that may be in use.
func (e *engine) advisoriesEvery() time.Duration {
	return min(time.Hour, time.Duration(e.config.Refresh))
}

// askOSV returns a round that asks about all of them when that is due, and in between about
// those that OSV has failed. While it goes on failing, the waits grow from seconds to minutes.
func (e *engine) askOSV(engineCtx context.Context) func(context.Context) error {
	var (
		askedAll, notBefore time.Time
		failures            int
	)
	return func(context.Context) error {
		now := time.Now()
		if now.Before(notBefore) {
			return nil
		}
		all := askedAll.IsZero() || now.Sub(askedAll) >= e.advisoriesEvery()
		// A large fleet, or the first download of OSV's dump, takes longer than other rounds.
		ctx, cancel := context.WithTimeout(engineCtx, time.Hour)
		defer cancel()
		err := e.service.AskOSVAgain(ctx, !all)
		e.wakeDispatcher()
		if err != nil {
			failures++
			notBefore = time.Now().Add(min(backoff(failures), e.advisoriesEvery(), 10*time.Minute))
			return err
		}
		if all {
			askedAll = now
		}
		failures = 0
		return nil
	}
}
