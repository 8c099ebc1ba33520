// Package queue runs River on the store's database, and takes back the jobs of
// workers that have died sooner than River would.
package queue

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// Options configures a [Queue].
type Options struct {
	// Worker names this process. It must hold a lease under that name while it runs.
	Worker string
	// MaxWorkers gives the number of jobs to run at once from each named queue.
	MaxWorkers map[string]int
	Workers    *river.Workers
	// Grace is how long running jobs may go on once the queue is told to stop.
	Grace  time.Duration
	Logger *slog.Logger
}

// client is the part of River's client that is the same for every driver.
type client interface {
	Start(context.Context) error
	Stopped() <-chan struct{}
	InsertMany(context.Context, []river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
	JobList(context.Context, *river.JobListParams) (*river.JobListResult, error)
}

// Queue is this process's share in working the jobs.
type Queue struct {
	client
	db     *sql.DB
	worker string

	mu sync.Mutex
	// working holds the jobs being worked here. idle holds those that the last
	// rescue found marked as ours though they were not.
	working, idle map[int64]bool
}

// Open creates or migrates River's tables, and returns a queue that is not yet started.
func Open(ctx context.Context, s *store.Store, o Options) (*Queue, error) {
	pool, db := s.Handles()
	q := &Queue{db: db, worker: o.Worker, working: map[int64]bool{}}
	config := &river.Config{
		ID: o.Worker, Workers: o.Workers, Logger: o.Logger, Queues: map[string]river.QueueConfig{},
		Middleware:    []rivertype.Middleware{river.WorkerMiddlewareFunc(q.track)},
		FetchCooldown: 20 * time.Millisecond, SoftStopTimeout: o.Grace,
		// A probe's own limits end it long before.
		JobTimeout: 3 * time.Hour, RescueStuckJobsAfter: 4 * time.Hour,
		CompletedJobRetentionPeriod: time.Hour,
	}
	for name, workers := range o.MaxWorkers {
		config.Queues[name] = river.QueueConfig{MaxWorkers: workers}
	}
	err := s.Exclusively(ctx, func() (err error) {
		if pool != nil {
			q.client, err = connect(ctx, riverpgxv5.New(pool), config)
		} else {
			q.client, err = connect(ctx, riversqlite.New(db), config)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("opening the job queue: %w", err)
	}
	return q, nil
}

func connect[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], config *river.Config) (client, error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	return river.NewClient(driver, config)
}

func (q *Queue) track(ctx context.Context, job *rivertype.JobRow, work func(context.Context) error) error {
	q.mu.Lock()
	q.working[job.ID] = true
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		delete(q.working, job.ID)
		q.mu.Unlock()
	}()
	return work(ctx)
}

// Rescue makes running jobs available again if their worker is not among those
// that alive returns, or if it is this one and has lost track of them, as when
// the database was down at their end. It returns how many there were. Calls
// must be seconds apart.
func (q *Queue) Rescue(ctx context.Context, alive func() ([]string, error)) (int, error) {
	running, err := q.JobList(ctx, river.NewJobListParams().States(rivertype.JobStateRunning).First(10_000))
	if err != nil {
		return 0, err
	}
	// Asked second, so that a worker which has only just started is among them.
	workers, err := alive()
	if err != nil {
		return 0, err
	}
	orphans := q.orphans(running.Jobs, workers)
	for _, job := range orphans {
		// River has no call for this. The attempt is given back: the job did not fail.
		const release = `UPDATE river_job SET state = 'available', max_attempts = max_attempts + 1 WHERE id = $1 AND state = 'running' AND attempt = $2`
		if _, err := q.db.ExecContext(ctx, release, job.ID, job.Attempt); err != nil {
			return 0, err
		}
	}
	return len(orphans), nil
}

func (q *Queue) orphans(running []*rivertype.JobRow, alive []string) []*rivertype.JobRow {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasIdle := q.idle
	q.idle = map[int64]bool{}
	return slices.DeleteFunc(running, func(job *rivertype.JobRow) bool {
		if worker := job.AttemptedBy[len(job.AttemptedBy)-1]; worker != q.worker {
			return slices.Contains(alive, worker)
		}
		// A job may look idle once just before or after it is worked, so it must be seen idle twice.
		q.idle[job.ID] = !q.working[job.ID]
		return !q.idle[job.ID] || !wasIdle[job.ID]
	})
}
