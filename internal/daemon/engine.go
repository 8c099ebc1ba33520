package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/daemon/queue"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

const (
	// grace is how long running probes may take to end before they are put back.
	grace = 5 * time.Second
	// roundTimeout ends a round of a loop that the database has left hanging.
	roundTimeout = 2 * time.Minute

	packageQueue, remoteQueue, webhookQueue = "packages", "remotes", "webhooks"
)

// engine is the daemon under one set of settings. A reload replaces it.
type engine struct {
	config  *config.Config
	log     *logrus.Logger
	metrics *metrics
	service *service.Service
	// store is for the daemon's own tables: jobs, polls, leases and marks.
	store   *store.Store
	queue   *queue.Queue
	handler http.Handler
	hooks   []webhook
	// advisor is nil if none is configured.
	advisor *advisor.Advisor
	// configured holds the watches of the configuration file.
	configured []store.Watch
	// name tells this engine from all others on the database.
	name string
	// links is what the paths in webhooks are appended to.
	links string
	serve bool

	leads atomic.Bool
	// lastRound is when the dispatcher last came round, in Unix seconds.
	lastRound atomic.Int64
	// newJobs and newWatches cut their loops' waits short.
	newJobs, newWatches wakeup
	polls               pollers
	writeFailures       writeFailures
	// isolatedSlot is held while a job runs in a process of its own.
	isolatedSlot chan struct{}

	cancel          context.CancelFunc
	loops, requests sync.WaitGroup
}

// open does all that can fail on bad settings, and starts nothing.
func (d *daemon) open(ctx context.Context, c *config.Config) (_ *engine, err error) {
	host, _ := os.Hostname()
	e := &engine{
		config: c, log: d.log, metrics: d.metrics, serve: d.Serve,
		name:    fmt.Sprintf("%.60s-%d-%s", host, os.Getpid(), rand.Text()[:6]),
		links:   strings.TrimSuffix(cmp.Or(c.PublicURL, "http://"+cmp.Or(d.address, c.Listen)), "/"),
		newJobs: make(wakeup, 1), newWatches: make(wakeup, 1), isolatedSlot: make(chan struct{}, 1),
	}
	if e.hooks, err = openWebhooks(c); err != nil {
		return nil, err
	}
	if e.configured, err = service.ConfiguredWatches(c); err != nil {
		return nil, err
	}
	if e.store, err = service.OpenStore(ctx, c); err != nil {
		return nil, err
	}
	if e.service, err = service.On(ctx, e.store, c); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	if c.AdvisorURL != "" {
		if e.advisor, err = advisor.New(c, e.service); err != nil {
			return nil, err
		}
	}
	e.service.StoreFailing = e.writeFailures.storeFailing
	workers := river.NewWorkers()
	river.AddWorker(workers, &probeWorker{engine: e})
	river.AddWorker(workers, &webhookWorker{engine: e})
	maxWorkers := map[string]int{packageQueue: c.Workers, remoteQueue: c.RemoteWorkers}
	for _, hook := range e.hooks {
		// An earlier release may have left deliveries in the queue that all shared.
		maxWorkers[hook.queue()], maxWorkers[webhookQueue] = deliveriesAtOnce, deliveriesAtOnce
	}
	options := queue.Options{
		Worker: e.name, MaxWorkers: maxWorkers, Workers: workers, Grace: grace, Logger: slog.New(riverLog(d.log)),
	}
	if e.queue, err = queue.Open(ctx, e.store, options); err != nil {
		return nil, err
	}
	if d.Serve {
		e.handler, err = e.routes(d.address)
	}
	return e, err
}

func (e *engine) start(ctx context.Context) error {
	level, _ := logrus.ParseLevel(e.config.LogLevel) // checked with the settings
	e.log.SetLevel(level)
	if e.serve {
		if err := e.service.SetConfiguredWatches(ctx, e.configured); err != nil {
			return err
		}
	}
	// These come before the first job: the lease keeps it from being rescued, and
	// a new webhook must not miss its event.
	if err := e.renewLeases(ctx); err != nil {
		return err
	}
	if err := e.resumeDeliveries(ctx); err != nil {
		return err
	}
	if err := e.fanOut(ctx); err != nil {
		return err
	}
	if err := e.beginAdvice(ctx); err != nil {
		return err
	}
	ctx, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := e.queue.Start(ctx); err != nil {
		e.cancel()
		return err
	}
	e.lastRound.Store(time.Now().Unix())
	e.repeat(ctx, "renewing leases", e.leaseTerm()/4, nil, e.renewLeases)
	e.repeat(ctx, "rescuing jobs", 3*time.Second, nil, e.rescue)
	e.repeat(ctx, "dispatching", time.Second, e.newJobs, func(ctx context.Context) error {
		defer func() { e.lastRound.Store(time.Now().Unix()) }()
		// Alerts go out even while jobs cannot be dispatched.
		dispatchErr := e.dispatch(ctx)
		fanOutErr := e.fanOut(ctx)
		if dispatchErr != nil {
			return dispatchErr
		}
		return fanOutErr
	})
	pollDue := func(round context.Context) error { return e.pollDue(round, ctx) }
	e.repeat(ctx, "polling watches", 500*time.Millisecond, e.newWatches, e.asLeader(pollDue))
	e.repeat(ctx, "announcing refusals", time.Second, nil, e.asLeader(e.service.AnnounceRefusals))
	e.repeat(ctx, "judging again", 10*time.Second, nil, e.asLeader(e.rejudge))
	e.repeat(ctx, "refreshing what guards run", e.usesEvery(), nil, e.asLeader(e.refreshUses))
	e.repeat(ctx, "polling what guards run", e.usesPollEvery(), nil, e.asLeader(e.pollUses))
	e.repeat(ctx, "probing old evidence again", 10*time.Second, nil, e.asLeader(e.reexamine(ctx)))
	e.repeat(ctx, "watching the clock", 2*time.Second, nil, e.watchClock())
	e.repeat(ctx, "pruning the cache", time.Minute, nil, e.prune)
	e.repeat(ctx, "tidying", e.tidyEvery(), nil, e.tidy)
	if !e.config.Offline || e.config.OSVDump != "" {
		e.repeat(ctx, "asking OSV", min(e.advisoriesEvery(), 2*time.Second), nil, e.asLeader(e.askOSV(ctx)))
	}
	if e.config.AdviseOnReview {
		e.repeat(ctx, "asking for advice", time.Second, nil, e.asLeader(e.adviseOnReviews()))
	}
	if e.config.RegistrySync.Enabled {
		e.repeat(ctx, "syncing the MCP registry", time.Second, nil, e.asLeader(e.syncRegistry))
	}
	return nil
}

// stop waits for the loops and the running jobs, and hands over the lead.
func (e *engine) stop() {
	e.cancel()
	e.loops.Wait()
	select {
	case <-e.queue.Stopped():
	case <-time.After(3 * grace): // the database is away; what is left is rescued later
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := e.releaseLeases(ctx, time.Time{}); err != nil {
		e.log.WithError(err).Warn("the leases were not released, and will run out")
	}
}

func (e *engine) close() {
	if err := e.service.Close(); err != nil {
		e.log.WithError(err).Warn("closing the store")
	}
}

// alive reports whether work is moving. A database that is down does not count
// against it, since a restart would not help.
func (e *engine) alive() bool { return time.Since(time.Unix(e.lastRound.Load(), 0)) < 2*roundTimeout }

// wakeup ends a loop's wait early. Signals that come before the loop wakes count as one.
type wakeup chan struct{}

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// wakeDispatcher has new jobs and alerts handed to the queue at once.
func (e *engine) wakeDispatcher() { e.newJobs.signal() }

// repeat runs round now, and then after each wait or wakeup, until ctx ends. A
// failure that goes on is logged once, and so is its end.
func (e *engine) repeat(
	ctx context.Context,
	task string,
	wait time.Duration,
	wake wakeup,
	round func(context.Context) error,
) {
	e.loops.Go(func() {
		log, failing := e.log.WithField("task", task), ""
		for {
			limited, cancel := context.WithTimeout(ctx, roundTimeout)
			err := round(limited)
			cancel()
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && err.Error() != failing:
				failing = err.Error()
				log.WithError(err).Error("failed; it will be tried again")
			case err == nil && failing != "":
				failing = ""
				log.Info("working again")
			}
			select {
			case <-ctx.Done():
				return
			case <-wake:
			case <-time.After(wait):
			}
		}
	})
}

func (e *engine) update(ctx context.Context, change func(*store.Tx) error) error {
	return e.store.Update(ctx, change)
}
