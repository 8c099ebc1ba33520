package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// advisedUpTo marks the last event that the advisor has dealt with.
const advisedUpTo = "advised up to"

// beginAdvice keeps the past from being sent to a model when the setting is first turned on.
func (e *engine) beginAdvice(ctx context.Context) error {
	if !e.config.AdviseOnReview {
		return nil
	}
	return e.update(ctx, func(tx *store.Tx) error {
		if _, begun, err := store.Mark[int64](ctx, tx.Reader, advisedUpTo); begun || err != nil {
			return err
		}
		last, err := tx.LastEvent(ctx)
		if err != nil {
			return err
		}
		return store.PutMark(ctx, tx, advisedUpTo, last)
	})
}

// adviseOnReviews returns a round that asks about each change that needs a review.
// It follows the events, so that no probe or alert ever waits for a model.
func (e *engine) adviseOnReviews() func(context.Context) error {
	const maxTries = 8
	var (
		tries   int
		retryAt time.Time
		failure error
	)
	return func(ctx context.Context) error {
		if time.Now().Before(retryAt) {
			return failure
		}
		done, _, err := store.Mark[int64](ctx, e.store.Reader, advisedUpTo)
		if err != nil {
			return err
		}
		events, err := e.store.Events(ctx, done, 500)
		for i, event := range events {
			changed := event.From != 0 && event.Verdict != policies.Unchanged
			needed := changed && (event.State == policies.Review || event.State == policies.Fail)
			if needed {
				failure = e.adviseOn(ctx, event)
				tries++
				if failure != nil && tries < maxTries {
					retryAt = time.Now().Add(backoff(tries))
					return failure
				}
			}
			tries = 0
			if err == nil && (needed || i == len(events)-1) {
				err = e.update(ctx, func(tx *store.Tx) error { return store.PutMark(ctx, tx, advisedUpTo, event.ID) })
			}
		}
		return err
	}
}

func (e *engine) adviseOn(ctx context.Context, event trust.Event) error {
	from := trust.Ref{Server: event.Server, Point: event.From}
	to := trust.Ref{Server: event.Server, Point: event.To}
	pair, err := e.service.Pair(ctx, from, to)
	if err != nil {
		return err
	}
	about := advisor.SubjectOf(pair.Step, e.service.Texts(ctx))
	if failure := e.advisor.Advise(ctx, about).Error; failure != nil {
		return errors.New(*failure)
	}
	return nil
}
