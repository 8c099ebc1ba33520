package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober"
)

var errOutage = errors.New("the registry is down")

func TestBackoffDoublesUpToAnHour(t *testing.T) {
	for failures, want := range map[int]time.Duration{
		1: time.Second, 2: 2 * time.Second, 12: 2048 * time.Second, 13: time.Hour, 64: time.Hour, 10_000: time.Hour,
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			got := backoff(failures)
			if !withinJitter(got, want) {
				t.Fatalf("after %d failures it waits %s, want about %s", failures, got, want)
			}
			seen[got] = true
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures, all jobs would come back together", failures)
		}
	}
}

// failOnce queues a job with a target of its own, and has it fail. It returns the job as it is
// then stored, and the wait before the next attempt.
func failOnce(ctx context.Context, t *testing.T, e *engine, job store.Job, cause error) (store.Job, time.Duration) {
	t.Helper()
	depth, err := e.store.QueueDepth(t.Context())
	must(t, err)
	job.Server = fmt.Sprint("npm:forecast-", depth.Queued)
	if job.Remote {
		job.Server = fmt.Sprint("https://forecast.test/", depth.Queued)
	}
	job.Order.Target = job.Server
	must(t, e.store.Update(t.Context(), func(tx *store.Tx) error { return tx.AddJob(t.Context(), &job, time.Now()) }))
	result := e.failed(ctx, job, cause)
	if snoozed(result) == 0 && ctx.Err() == nil {
		must(t, result)
	}
	stored, err := e.store.Job(t.Context(), job.ID)
	must(t, err)
	return stored, snoozed(result)
}

func TestWhenAProbeIsGivenUp(t *testing.T) {
	e, missing := idleEngine(t, ""), fmt.Errorf("forecast: %w", prober.ErrNotFound)
	for _, c := range []struct {
		name     string
		job      store.Job
		cause    error
		attempts int
	}{
		{"an outage", store.Job{Origin: store.FromAPI}, errOutage, 60},
		{"a misspelt name", store.Job{Origin: store.FromAPI}, missing, 1},
		{"a listed package that a mirror lacks", store.Job{Origin: store.FromRegistry}, missing, 8},
		{"a watched release that a mirror lacks", store.Job{Origin: store.FromWatch}, missing, 60},
		{"a watched remote", store.Job{Origin: store.FromWatch, Remote: true}, errOutage, 5},
		{"a private address", store.Job{Origin: store.FromWatch, Remote: true}, prober.ErrPrivate, 1},
		{"a package that kills its process", store.Job{Origin: store.FromAPI}, errKillsProcess, 1},
	} {
		for attempt := max(c.attempts-1, 1); attempt <= c.attempts; attempt++ {
			want := store.Queued
			if attempt == c.attempts {
				want = store.Failed
			}
			c.job.Failures = attempt - 1
			job, wait := failOnce(t.Context(), t, e, c.job, c.cause)
			if job.Status != want || job.Failures != attempt || (wait > 0) != (want == store.Queued) {
				t.Errorf("%s, at attempt %d: it waits %s as %+v, want %s", c.name, attempt, wait, job, want)
			}
		}
	}
}

func TestHowLongAFailedProbeWaits(t *testing.T) {
	e := idleEngine(t, "")
	often, err := e.service.AddWatch(t.Context(),
		config.Watch{Target: "npm:forecast", Every: config.Duration(time.Second)}, store.FromCLI)
	must(t, err)
	busy := func(after time.Duration) error {
		return &prober.RetryError{Status: http.StatusTooManyRequests, After: after}
	}
	for _, c := range []struct {
		name  string
		job   store.Job
		cause error
		want  time.Duration
	}{
		{"a fourth failure", store.Job{Failures: 3}, errOutage, 8 * time.Second},
		{"twelve of its watch's intervals at most", store.Job{Failures: 20, Watch: often.ID}, errOutage, 12 * time.Second},
		{"as long as the registry asks", store.Job{Watch: often.ID}, busy(10 * time.Minute), 10 * time.Minute},
		{"a day at most", store.Job{}, busy(1000 * time.Hour), 24 * time.Hour},
		{"a watched package that kills its process", store.Job{Origin: store.FromWatch, Failures: 999}, errKillsProcess, time.Hour},
	} {
		if _, wait := failOnce(t.Context(), t, e, c.job, c.cause); !withinJitter(wait, c.want) {
			t.Errorf("%s: it waits %s, want about %s", c.name, wait, c.want)
		}
	}
}

func TestStoppingTheDaemonIsNoFailureOfAProbe(t *testing.T) {
	stopping, stop := context.WithCancel(t.Context())
	stop()
	job, wait := failOnce(stopping, t, idleEngine(t, ""), store.Job{Failures: 59}, context.Canceled)
	if job.Status != store.Queued || job.Failures != 59 || job.Error != "" || wait != 0 {
		t.Errorf("it waits %s as %+v", wait, job)
	}
}
