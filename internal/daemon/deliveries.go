package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

type webhookArgs struct {
	Hook  string `json:"hook"`
	Event int64  `json:"event"`
}

func (webhookArgs) Kind() string { return "webhook" }

// undelivered begins the name of a mark that stands for a delivery until it ends. An export
// carries marks, but not the queue.
const undelivered = "undelivered "

func (a webhookArgs) mark() string { return fmt.Sprint(undelivered, a.Hook, " ", a.Event) }

// fanOut queues a delivery of each new alert to each webhook. The queue takes
// each pair once, so doing it again after a kill sends nothing twice.
func (e *engine) fanOut(ctx context.Context) error {
	for _, hook := range e.hooks {
		name := "webhook " + hook.id
		sent, known, err := store.Mark[int64](ctx, e.store.Reader, name)
		if err != nil {
			return err
		}
		var upTo int64
		if known {
			upTo, err = e.queueAlerts(ctx, hook, sent)
		} else {
			upTo, err = e.store.LastEvent(ctx) // a new receiver is not told the past
		}
		if err != nil {
			return err
		}
		if known && upTo == sent {
			continue
		}
		if err := e.update(ctx, func(tx *store.Tx) error { return store.PutMark(ctx, tx, name, upTo) }); err != nil {
			return err
		}
	}
	return nil
}

// queueAlerts returns the last event that it has dealt with.
func (e *engine) queueAlerts(ctx context.Context, hook webhook, after int64) (int64, error) {
	events, err := e.store.Events(ctx, after, 500)
	if err != nil {
		return after, err
	}
	var deliveries []webhookArgs
	for _, event := range events {
		after = event.ID
		if event.Alert {
			deliveries = append(deliveries, webhookArgs{hook.id, event.ID})
		}
	}
	if len(deliveries) == 0 {
		return after, nil
	}
	err = e.update(ctx, func(tx *store.Tx) error {
		for _, delivery := range deliveries {
			if err := store.PutMark(ctx, tx, delivery.mark(), delivery); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return after, err
	}
	return after, e.queueDeliveries(ctx, hook, deliveries)
}

// resumeDeliveries queues those that had not ended when the store was exported. The queue
// ignores any that it has already.
func (e *engine) resumeDeliveries(ctx context.Context) error {
	for _, hook := range e.hooks {
		deliveries, err := store.Marks[webhookArgs](ctx, e.store.Reader, undelivered+hook.id+" ")
		if err != nil {
			return err
		}
		if err := e.queueDeliveries(ctx, hook, deliveries); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) queueDeliveries(ctx context.Context, hook webhook, deliveries []webhookArgs) error {
	if len(deliveries) == 0 {
		return nil
	}
	// That many attempts take about three days, at the backoff's pace.
	options := &river.InsertOpts{Queue: hook.queue(), MaxAttempts: 84, UniqueOpts: river.UniqueOpts{ByArgs: true}}
	var inserts []river.InsertManyParams
	for _, delivery := range deliveries {
		inserts = append(inserts, river.InsertManyParams{Args: delivery, InsertOpts: options})
	}
	_, err := e.queue.InsertMany(ctx, inserts)
	return err
}

type webhookWorker struct {
	river.WorkerDefaults[webhookArgs]
	*engine
}

func (*webhookWorker) Timeout(*river.Job[webhookArgs]) time.Duration { return 15 * time.Second }

func (*webhookWorker) NextRetry(job *river.Job[webhookArgs]) time.Time {
	return time.Now().Add(backoff(len(job.Errors) + 1))
}

func (w *webhookWorker) Work(ctx context.Context, job *river.Job[webhookArgs]) error {
	err := w.deliver(ctx, job)
	if err != nil && job.Attempt < job.MaxAttempts {
		return err
	}
	// A mark that is left behind costs at most a repeat, which a receiver can tell by its id.
	_ = w.update(ctx, func(tx *store.Tx) error { return tx.RemoveMark(ctx, job.Args.mark()) })
	return err
}

func (w *webhookWorker) deliver(ctx context.Context, job *river.Job[webhookArgs]) error {
	i := slices.IndexFunc(w.hooks, func(h webhook) bool { return h.id == job.Args.Hook })
	if i < 0 {
		return errors.New("the webhook is not in this process's configuration")
	}
	events, err := w.store.Events(ctx, job.Args.Event-1, 1)
	if err != nil || len(events) == 0 {
		return err
	}
	hook := w.hooks[i]
	wait, err := hook.send(ctx, events[0], w.links+describe.EventLink(events[0]))
	w.metrics.delivered(err)
	log := w.log.WithFields(logrus.Fields{"event": job.Args.Event, "host": hook.url.Host, "attempt": job.Attempt})
	if err == nil {
		log.Info("webhook delivered")
		return nil
	}
	log.WithError(err).Warn("webhook not delivered")
	if wait > 0 && time.Since(job.CreatedAt) < 24*time.Hour {
		return river.JobSnooze(wait)
	}
	return err
}
