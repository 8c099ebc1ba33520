package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// writeFailures holds the tasks whose results the store has been refusing. Each is tracked separately, since a nearly
// full disk takes some writes and not others.
type writeFailures struct {
	mu    sync.Mutex
	tasks map[string]writeFailure
}

// writeFailure counts from when a result is overdue until its task has surely ended.
type writeFailure struct{ from, until time.Time }

// note records whether the result of a task that recurs at an interval could be stored.
func (w *writeFailures) note(task string, every time.Duration, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		delete(w.tasks, task)
		return
	}
	if w.tasks == nil {
		w.tasks = map[string]writeFailure{}
	}
	now, before := time.Now(), w.tasks[task]
	if before.until.Before(now) {
		before.from = now.Add(every)
	}
	w.tasks[task] = writeFailure{before.from, now.Add(3*every + 3*time.Minute)}
}

// storeFailing reports whether some result has gone unrecorded for longer than its interval.
func (w *writeFailures) storeFailing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for task, failure := range w.tasks {
		if failure.until.Before(now) {
			delete(w.tasks, task)
		} else if failure.from.Before(now) {
			return true
		}
	}
	return false
}

var errStoreFailing = errors.New("results cannot be stored; the disk may be full")

// ahead counts the servers whose evidence is dated after the clock.
func (e *engine) ahead(ctx context.Context) (int, error) {
	return e.store.CountProbedAfter(ctx, time.Now().Add(store.ClockSlack))
}

// checkReady says why the daemon's answers cannot be relied on, or returns nil.
func (e *engine) checkReady(ctx context.Context) error {
	ahead, err := e.ahead(ctx)
	switch {
	case err != nil:
		return errors.New("the store does not answer")
	case e.writeFailures.storeFailing():
		return errStoreFailing
	case ahead > 0:
		return fmt.Errorf("the clock is behind the last probe of %d servers: set it right, or probe them again", ahead)
	}
	return nil
}

// watchClock returns a round that notices the clock being set back, by the
// monotonic one. That shows even when no probe is recent enough to lie ahead.
func (e *engine) watchClock() func(context.Context) error {
	last := time.Now()
	return func(ctx context.Context) error {
		now := time.Now()
		// Round(0) drops the monotonic reading, which leaves the wall clock's.
		setBackBy := now.Sub(last) - now.Round(0).Sub(last.Round(0))
		if setBackBy > store.ClockSlack {
			log := e.log.WithField("by", setBackBy.Round(time.Second))
			log.Warn("the clock was set back; passes are stale until they are probed again")
			if err := e.service.NoteClockSetBack(ctx); err != nil {
				return err
			}
		}
		last = now
		return nil
	}
}
