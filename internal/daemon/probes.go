package daemon

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
)

type probeArgs struct {
	Job int64 `json:"job"`
}

func (probeArgs) Kind() string { return "probe" }

// whilePending keeps a job from being in the queue twice.
func whilePending() river.UniqueOpts {
	return river.UniqueOpts{ByArgs: true, ByState: []rivertype.JobState{
		rivertype.JobStateAvailable,
		rivertype.JobStatePending,
		rivertype.JobStateRunning,
		rivertype.JobStateScheduled,
		rivertype.JobStateRetryable,
	}}
}

// dispatch hands accepted probes to the queue. A job that it hands over twice,
// after a kill, finds its row finished and does nothing.
func (e *engine) dispatch(ctx context.Context) error {
	const batch = 200
	jobs, err := e.store.Undispatched(ctx, time.Now(), batch)
	if err != nil || len(jobs) == 0 {
		return err
	}
	inserts := make([]river.InsertManyParams, len(jobs))
	for i, job := range jobs {
		// The store's row, not the queue, decides when to give up.
		options := &river.InsertOpts{
			Queue:       packageQueue,
			Priority:    priority(job.Origin),
			MaxAttempts: 10_000,
			UniqueOpts:  whilePending(),
		}
		if job.Remote {
			options.Queue = remoteQueue
		}
		inserts[i] = river.InsertManyParams{Args: probeArgs{job.ID}, InsertOpts: options}
	}
	if _, err := e.queue.InsertMany(ctx, inserts); err != nil {
		return err
	}
	err = e.update(ctx, func(tx *store.Tx) error {
		for _, job := range jobs {
			if err := tx.MarkDispatched(ctx, job.ID); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(jobs) == batch {
		e.wakeDispatcher()
	}
	return err
}

// priority puts whoever is waiting for an answer before the watches, and those
// before a sweep of a whole registry or store.
func priority(o store.Origin) int {
	switch o {
	case store.FromRegistry, store.FromUpgrade:
		return 3
	case store.FromWatch:
		return 2
	default:
		return 1
	}
}

type probeWorker struct {
	river.WorkerDefaults[probeArgs]
	*engine
}

// NextRetry applies when not even the failure could be stored.
func (*probeWorker) NextRetry(job *river.Job[probeArgs]) time.Time {
	return time.Now().Add(backoff(min(len(job.Errors)+1, 6)))
}

// backoff doubles from a second to an hour.
func backoff(failures int) time.Duration {
	return jittered(min(time.Second<<min(failures-1, 12), time.Hour))
}

// jittered spreads a wait by a tenth either way.
func jittered(d time.Duration) time.Duration { return d - d/10 + rand.N(d/5+1) }

func (w *probeWorker) Work(ctx context.Context, queued *river.Job[probeArgs]) error {
	defer w.wakeDispatcher() // for the server's next job, and the webhooks
	err := w.work(ctx, queued.Args.Job)
	if errors.Is(err, store.ErrFinished) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (w *probeWorker) work(ctx context.Context, id int64) error {
	job, err := w.store.Job(ctx, id)
	if err != nil {
		return err
	}
	if job.Status == store.Running {
		job.Interruptions++
	}
	job.Status = store.Running
	if err := w.update(ctx, func(tx *store.Tx) error { return tx.UpdateJob(ctx, &job) }); err != nil {
		return err
	}
	if job.Interruptions >= interruptionsTolerated {
		err = w.probeIsolated(ctx, job)
	} else {
		err = w.probe(ctx, job)
	}
	if err == nil || errors.Is(err, store.ErrWriting) {
		w.writeFailures.note("probe "+job.Server, w.interval(ctx, job), err)
	}
	if err == nil || errors.Is(err, store.ErrFinished) {
		return err
	}
	return w.failed(ctx, job, err)
}

// interval returns how often a job's watch is polled.
func (e *engine) interval(ctx context.Context, job store.Job) time.Duration {
	if w, err := e.store.Watch(ctx, job.Watch); err == nil {
		return w.Every
	}
	return service.DefaultEvery
}

// runJob probes, and ends the job in the transaction that files the result.
func runJob(ctx context.Context, s *service.Service, c *config.Config, job store.Job) (ledger.Recorded, error) {
	request, err := service.Resolve(job.Order)
	if err != nil {
		return ledger.Recorded{}, err
	}
	request.Target, err = clientconfig.Server{Request: request, Range: job.Order.Range}.InRange(ctx, s.Prober)
	if err != nil {
		return ledger.Recorded{}, err
	}
	if job.Origin == store.FromWatch && job.Order.Deep {
		if request.Clients, err = s.Clients(ctx, job.Server, prober.Clients()); err != nil {
			return ledger.Recorded{}, err
		}
	}
	if c.ReadSource {
		request.Source = &prober.Origin{}
	}
	return s.Probe(ctx, request, func(tx *store.Tx, recorded ledger.Recorded) error {
		r := recorded.Report
		job.Status, job.Error, job.FinishedAt = store.Done, "", time.Now()
		job.Result = &store.JobResult{
			Server:  r.Server,
			Version: r.Version,
			Point:   recorded.Point,
			State:   r.State,
			Grade:   r.Grade,
			Score:   r.Score,
		}
		if err := tx.UpdateJob(ctx, &job); err != nil {
			return err
		}
		if err := tx.NoteOutcome(ctx, &job, store.ProbeOutcome{Version: r.Version, Failure: r.Reason}); err != nil {
			return err
		}
		if job.Watch != "" && request.Target.Local() {
			return tx.NameWatch(ctx, job.Watch, r.Server)
		}
		return nil
	})
}

func (e *engine) probe(ctx context.Context, job store.Job) error {
	began := time.Now()
	recorded, err := runJob(ctx, e.service, e.config, job)
	if err != nil {
		return err
	}
	r, took := recorded.Report, time.Since(began)
	e.metrics.probed(r.State, took)
	fields := logrus.Fields{"job": job.ID, "server": r.Server, "state": r.State, "took": took.Round(time.Millisecond)}
	log := e.log.WithFields(fields)
	if r.Version != "" {
		log = log.WithField("version", r.Version)
	}
	if r.Reason != nil {
		log = log.WithField("reason", r.Reason.Code)
	}
	switch {
	case !recorded.News && job.Origin == store.FromWatch:
		log.Debug("probed; nothing new")
	case r.State == policies.Fail:
		log.Warn("probed")
	default:
		log.Info("probed")
	}
	return nil
}

// failed records a fault of ours, and tells the queue when to try again.
func (e *engine) failed(ctx context.Context, job store.Job, cause error) error {
	var wait time.Duration
	job.Status = store.Queued
	if stopping := errors.Is(ctx.Err(), context.Canceled); !stopping {
		job.Failures++
		job.Error = cause.Error()
		// A new release is tried for as long as it is watched, so the waits stay in proportion.
		wait = max(min(backoff(job.Failures), 12*e.interval(ctx, job)), retryAfter(cause))
		if errors.Is(cause, errKillsProcess) {
			wait = time.Hour // while it is pending, its watch queues no other
			e.metrics.setAside.Inc()
		}
		e.metrics.faults.Inc()
		fields := logrus.Fields{"job": job.ID, "target": job.Order.Target, "failures": job.Failures}
		log := e.log.WithError(cause).WithFields(fields)
		if job.Failures >= maxFailures(job, cause) {
			job.Status, job.FinishedAt = store.Failed, time.Now()
			log.Error("could not probe; giving up")
		} else {
			log.WithField("retry_in", wait.Round(time.Second)).Warn("could not probe")
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if err := e.noteUnprobed(ctx, job, cause); err != nil {
		e.log.WithError(err).WithField("job", job.ID).Warn("could not store why a release is not probed")
	}
	err := e.update(ctx, func(tx *store.Tx) error {
		if err := tx.UpdateJob(ctx, &job); err != nil || job.Status != store.Failed {
			return err
		}
		asked, _ := service.ParseRef(job.Order.Target) // a path has no version
		return tx.NoteOutcome(ctx, &job, store.ProbeOutcome{Version: asked.Version, Fault: visible.Cut(job.Error, 300)})
	})
	if err != nil || job.Status == store.Failed {
		return err
	}
	return river.JobSnooze(wait)
}

// noteUnprobed has the release's state say why there is no evidence.
func (e *engine) noteUnprobed(ctx context.Context, job store.Job, cause error) error {
	// A request for an impossible probe must not end a remote's pass, or any caller could block it for everybody.
	remoteOnRequest := job.Remote && job.Origin == store.FromAPI
	if errors.Is(cause, context.Canceled) || remoteOnRequest && !errors.Is(cause, errKillsProcess) {
		return nil
	}
	ref, why := trust.Ref{Server: job.Server}, visible.Cut(cause.Error(), 300)
	if !job.Remote {
		target, err := prober.ParseTarget(job.Order.Target)
		if err != nil {
			return err
		}
		ref.Version = target.Version()
	}
	if errors.Is(cause, errKillsProcess) {
		return e.service.CannotProbe(ctx, ref, why)
	}
	// One that keeps failing is worth a person's attention long before it is given up.
	if job.Origin == store.FromUpgrade && (job.Status == store.Failed || job.Failures > e.config.OutagePolls) {
		return e.service.CannotRepeat(ctx, ref, why)
	}
	return e.service.CouldNotProbe(ctx, ref, why)
}

// retryAfter returns the wait that a registry asked for, within reason.
func retryAfter(err error) time.Duration {
	if retry, ok := errors.AsType[*prober.RetryError](err); ok {
		return min(retry.After, 24*time.Hour)
	}
	return 0
}

func maxFailures(job store.Job, cause error) int {
	missing := errors.Is(cause, prober.ErrNotFound)
	switch {
	case errors.Is(cause, errKillsProcess) && job.Origin == store.FromWatch:
		return math.MaxInt
	case errors.Is(cause, prober.ErrPrivate), errors.Is(cause, errKillsProcess), missing && job.Origin == store.FromAPI:
		return 1
	case missing && job.Origin != store.FromWatch:
		return 8 // it was listed, so a mirror may only be behind
	case job.Remote && job.Origin == store.FromWatch:
		return 5 // the watch's next poll is another try
	}
	return 60 // about two days
}
