package store

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

func TestAwaitedAndFailingWatches(t *testing.T) {
	onEach(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		write(t, s, func(tx *Tx) error {
			var errs []error
			for _, server := range []string{"npm:awaited", "npm:failing", "npm:probed", "/a/folder"} {
				errs = append(errs, tx.PutWatch(ctx, &Watch{ID: server, Server: server}))
			}
			for _, server := range []string{"npm:failing", "npm:probed"} {
				err := tx.AddServer(ctx, server)
				errs = append(errs, err, tx.PutPoint(ctx, &trust.Point{Server: server, Seq: 1}))
			}
			for server, status := range map[string]JobStatus{"/a/folder": Done, "npm:awaited": Failed} {
				job := Job{Server: server, Order: Order{Target: server}}
				errs = append(errs, tx.AddJob(ctx, &job, noon))
				job.Status, job.FinishedAt = status, noon
				errs = append(errs, tx.UpdateJob(ctx, &job))
			}
			return errors.Join(append(errs, tx.PutPoll(ctx, &Watch{ID: "npm:failing", Error: "refused"}, time.Time{}))...)
		})
		hasID := func(w Watch, id string) bool { return w.ID == id }
		awaited, err := s.AwaitedWatches(ctx, 10)
		must(t, err)
		failing, err := s.FailingWatches(ctx, "")
		must(t, err)
		if !slices.EqualFunc(awaited, []string{"npm:awaited"}, hasID) ||
			!slices.EqualFunc(failing, []string{"npm:failing"}, hasID) {
			t.Errorf("%+v are awaited, and %+v fail", awaited, failing)
		}
		if job, err := s.LastEndedJob(ctx, "npm:awaited"); err != nil || job.Status != Failed {
			t.Errorf("the last job is %+v, %v", job, err)
		}
	})
}
