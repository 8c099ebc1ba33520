package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// losses holds the tasks whose results the store has been refusing. Each is
// followed by itself, since a nearly full disk takes some writes and not others.
type losses struct {
	mu    sync.Mutex
	tasks map[string]loss
}

// loss counts from when a result is overdue until its task has surely ended.
type loss struct{ from, until time.Time }

// note records how a task that recurs at an interval fared.
func (l *losses) note(task string, every time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		delete(l.tasks, task)
		return
	}
	if l.tasks == nil {
		l.tasks = map[string]loss{}
	}
	now, before := time.Now(), l.tasks[task]
	if before.until.Before(now) {
		before.from = now.Add(every)
	}
	l.tasks[task] = loss{before.from, now.Add(3*every + 3*time.Minute)}
}

// blind reports whether some result has gone unrecorded for longer than its interval.
func (l *losses) blind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for task, lost := range l.tasks {
		if lost.until.Before(now) {
			delete(l.tasks, task)
		} else if lost.from.Before(now) {
			return true
		}
	}
	return false
}

var errBlind = errors.New("results cannot be stored; the disk may be full")

// ahead counts the servers whose evidence is dated after the clock.
func (e *engine) ahead(ctx context.Context) (int, error) {
	return e.store.Ahead(ctx, time.Now().Add(store.ClockSlack))
}

// unready says why the daemon's answers cannot be relied on, or returns nil.
func (e *engine) unready(ctx context.Context) error {
	ahead, err := e.ahead(ctx)
	switch {
	case err != nil:
		return errors.New("the store does not answer")
	case e.losses.blind():
		return errBlind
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
		if lost := now.Sub(last) - now.Round(0).Sub(last.Round(0)); lost > store.ClockSlack {
			log := e.log.WithField("by", lost.Round(time.Second))
			log.Warn("the clock was set back; passes are stale until they are probed again")
			if err := e.service.Doubt(ctx); err != nil {
				return err
			}
		}
		last = now
		return nil
	}
}
