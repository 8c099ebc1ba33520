package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
)

// Order is a probe as it was asked for. It holds references, never secrets.
type Order struct {
	Target  string            `json:"target"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Deep    bool              `json:"deep"`
	Timeout time.Duration     `json:"timeout_ns,omitempty"`
	Refresh bool              `json:"refresh,omitempty"`
	// Range, if set, chooses the release of a Target that names none, when the probe begins.
	Range string `json:"range,omitempty"`
	// Program is as in a prober's request.
	Program string `json:"program,omitempty"`
	// Untrusted marks an order from the API or a registry, which the address
	// guard applies to and whose text holds no references.
	Untrusted bool `json:"untrusted,omitempty"`
	// NoRemotes keeps a registry entry's endpoints from being contacted.
	NoRemotes bool `json:"no_remotes,omitempty"`
}

// Key identifies an order's target and recipe.
func (o Order) Key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q%s", o.Target+o.Range, o.Args, o.Env, o.Headers, o.Program))
	return fmt.Sprintf("%x", sum[:8])
}

// Origin says who asked for a watch or a probe.
type Origin string

// The origins.
const (
	FromCLI      Origin = "cli"
	FromConfig   Origin = "config"
	FromAPI      Origin = "api"
	FromWatch    Origin = "watch"
	FromRegistry Origin = "registry"
	FromGuard    Origin = "guard"
	FromUpgrade  Origin = "upgrade"
)

// JobStatus says how far a job has got.
type JobStatus string

// The statuses. A job that failed did so by our fault, and stored no verdict.
const (
	Queued  JobStatus = "queued"
	Running JobStatus = "running"
	Done    JobStatus = "done"
	Failed  JobStatus = "failed"
)

// Job is a probe that was accepted.
type Job struct {
	ID     int64     `json:"id"`
	Status JobStatus `json:"status"`
	Server string    `json:"server"`
	Origin Origin    `json:"origin"`
	Order  Order     `json:"request"`
	Remote bool      `json:"-"`
	// Dispatched is set once the queue has it.
	Dispatched bool `json:"-"`
	// Failures counts the attempts that failed by our fault, and Error is the last one's.
	Failures   int        `json:"failures"`
	Error      string     `json:"error,omitempty"`
	CreatedAt  time.Time  `json:"created_at"`
	FinishedAt time.Time  `json:"finished_at,omitzero"`
	Result     *JobResult `json:"result"`

	// Watch is the id of the watch that asked for it, if one did.
	Watch string `json:"-"`
	// NotBefore holds it back until then, and is zero once that time has come.
	NotBefore time.Time `json:"-"`
	// Interruptions counts the attempts whose process died.
	Interruptions int `json:"-"`

	work string
}

// JobResult is what a job found.
type JobResult struct {
	Server  string         `json:"server"`
	Version string         `json:"version"`
	Point   int64          `json:"point"`
	State   policies.State `json:"state"`
	Grade   *string        `json:"grade"`
	Score   *int           `json:"score"`
}

const jobColumns = "id, work, server, remote, origin, request, status, dispatched, failures, created_at, finished_at, result, error, " +
	"watch, not_before, interruptions"

func (j *Job) fields() []any {
	return []any{
		&j.ID, &j.work, &j.Server, &j.Remote, &j.Origin, asJSON(&j.Order), &j.Status, &j.Dispatched, &j.Failures,
		instant{&j.CreatedAt}, instant{&j.FinishedAt}, asJSON(&j.Result), asJSON(&j.Error),
		&j.Watch, instant{&j.NotBefore}, &j.Interruptions,
	}
}

// AddJob queues a job. If the same work is pending, j becomes that job instead.
func (tx *Tx) AddJob(ctx context.Context, j *Job, now time.Time) error {
	// The counter comes first: holding it makes the look-up and the insert one step.
	id, err := tx.next(ctx, "job")
	if err != nil {
		return err
	}
	work := fmt.Sprint(j.Order.Key(), j.Order.Deep, j.Order.Refresh, j.Order.Untrusted)
	pending, err := one[Job](ctx, tx.Reader, `SELECT `+jobColumns+` FROM jobs WHERE work = $1 AND finished_at = 0`, work)
	if !errors.Is(err, ErrNotFound) {
		if err == nil && j.NotBefore.IsZero() {
			// It is wanted now, and by somebody who may outlast its watch.
			const query = `UPDATE jobs SET not_before = 0, watch = CASE WHEN watch = $2 THEN watch ELSE '' END WHERE id = $1`
			_, err = tx.exec(ctx, query, pending.ID, j.Watch)
		}
		*j = pending
		return err
	}
	j.ID, j.work, j.Status, j.CreatedAt = id, work, Queued, now.UTC()
	_, err = tx.exec(ctx, insert("jobs", jobColumns), j.fields()...)
	return err
}

// AddJobs queues several jobs, in order.
func (tx *Tx) AddJobs(ctx context.Context, jobs []Job, now time.Time) error {
	for _, job := range jobs {
		if err := tx.AddJob(ctx, &job, now); err != nil {
			return err
		}
	}
	return nil
}

// Job returns a job, or [ErrNotFound].
func (r Reader) Job(ctx context.Context, id int64) (Job, error) {
	return one[Job](ctx, r, `SELECT `+jobColumns+` FROM jobs WHERE id = $1`, id)
}

// Undispatched returns up to limit jobs that are ready for the queue. A server
// has one there at a time, so that its releases go in order and it cannot take
// every worker; a job that is waiting to be tried again holds up none.
func (r Reader) Undispatched(ctx context.Context, now time.Time, limit int) ([]Job, error) {
	return all[Job](ctx, r, `SELECT `+jobColumns+` FROM jobs j
		WHERE finished_at = 0 AND dispatched = FALSE AND not_before <= $1 AND NOT EXISTS (
			SELECT 1 FROM jobs e
			WHERE e.server = j.server AND e.finished_at = 0 AND e.id < j.id AND e.failures = 0 AND e.not_before <= $1
		) ORDER BY id LIMIT $2`, at(now), limit)
}

// MarkDispatched notes that the queue has a job.
func (tx *Tx) MarkDispatched(ctx context.Context, id int64) error {
	_, err := tx.exec(ctx, `UPDATE jobs SET dispatched = TRUE, not_before = 0 WHERE id = $1`, id)
	return err
}

// ErrFinished is returned for a change to a job that has already ended.
var ErrFinished = errors.New("the job has already finished")

// UpdateJob stores a pending job's progress. It returns [ErrFinished] if
// another attempt has ended the job, which is how a result is stored only once.
func (tx *Tx) UpdateJob(ctx context.Context, j *Job) error {
	const query = `UPDATE jobs SET status = $2, failures = $3, finished_at = $4, result = $5, error = $6, interruptions = $7
		WHERE id = $1 AND finished_at = 0`
	n, err := tx.exec(ctx, query, j.ID, j.Status, j.Failures, instant{&j.FinishedAt}, asJSON(&j.Result), asJSON(&j.Error),
		j.Interruptions)
	if err == nil && n == 0 {
		return ErrFinished
	}
	return err
}

// QueueDepth counts the jobs that are on record.
type QueueDepth struct {
	Queued  int `json:"queued"`
	Running int `json:"running"`
	// Retrying counts those of Queued that have failed before.
	Retrying int `json:"retrying"`
}

func (q *QueueDepth) fields() []any { return []any{&q.Queued, &q.Running, &q.Retrying} }

// QueueDepth counts the pending jobs that are due.
func (r Reader) QueueDepth(ctx context.Context) (QueueDepth, error) {
	const query = `SELECT count(*) FILTER (WHERE status = 'queued'), count(*) FILTER (WHERE status = 'running'),
		count(*) FILTER (WHERE status = 'queued' AND failures > 0) FROM jobs WHERE finished_at = 0 AND not_before = 0`
	return one[QueueDepth](ctx, r, query)
}

// PendingJobs returns a server's jobs that are due and have not ended, oldest first.
func (r Reader) PendingJobs(ctx context.Context, server string) ([]Job, error) {
	const query = `SELECT ` + jobColumns + ` FROM jobs WHERE server = $1 AND finished_at = 0 AND not_before = 0 ORDER BY id`
	return all[Job](ctx, r, query, server)
}

// LastEndedJob returns the newest of a server's jobs that have ended, or [ErrNotFound].
func (r Reader) LastEndedJob(ctx context.Context, server string) (Job, error) {
	const query = `SELECT ` + jobColumns + ` FROM jobs WHERE server = $1 AND finished_at <> 0 ORDER BY id DESC LIMIT 1`
	return one[Job](ctx, r, query, server)
}

// DropJobs forgets the jobs that ended before a time.
func (tx *Tx) DropJobs(ctx context.Context, before time.Time) error {
	_, err := tx.exec(ctx, `DELETE FROM jobs WHERE finished_at BETWEEN 1 AND $1`, at(before))
	return err
}

// Retrying returns the watches' jobs that have failed and will be tried again, oldest first.
func (r Reader) Retrying(ctx context.Context) ([]Job, error) {
	return all[Job](ctx, r, `SELECT `+jobColumns+` FROM jobs
		WHERE finished_at = 0 AND failures > 0 AND watch <> '' ORDER BY id`)
}
