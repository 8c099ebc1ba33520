package store

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

func TestStalledWatches(t *testing.T) {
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
		stalled, err := s.StalledWatches(ctx, 10)
		must(t, err)
		if !slices.EqualFunc(
			stalled,
			[]string{"npm:failing", "npm:awaited"},
			func(w Watch, id string) bool { return w.ID == id },
		) {
			t.Errorf("the stalled watches are %+v", stalled)
		}
		if job, err := s.LastEndedJob(ctx, "npm:awaited"); err != nil || job.Status != Failed {
			t.Errorf("the last job is %+v, %v", job, err)
		}
	})
}
