// Package optional asks the outside sources that a probe can do without. Their
// answers are kept for a while, and so is the news that one is down, in notes
// that every process shares.
package optional

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// Timeout is the most that the sources together may delay a probe, and
	// LongTimeout the most for one that matters and has taken the connection.
	Timeout, LongTimeout = 1900 * time.Millisecond, 10 * time.Second
	// cooldown is how long a source is left alone when it cannot be reached.
	cooldown    = 5 * time.Minute
	maxCooldown = time.Hour
)

// ErrUnrelated is for a fetch to return when its failure is not the source's.
var ErrUnrelated = errors.New("it could not be used")

var errSlow = errors.New("it did not answer in time")

// Source is one outside service.
type Source struct {
	// Name is the Source of its answers, and Address tells two of a kind apart.
	Name, Address string
	Notes         cache.Notes
	// Fresh is how long an answer is reused.
	Fresh time.Duration
	// Required marks a source whose answer can fail a server. It is left alone only
	// if it cannot be reached or asks to be.
	Required bool
}

// Result is what was learnt, and the replies that it was read from.
type Result[T any] struct {
	// Value is nil when nothing was learnt.
	Value   *T
	Answers []observation.Answer
	At      time.Time
}

type outage struct {
	Error     string
	At, Until time.Time
}

// Ask returns the kept result for key, or else what fetch gives. A failure is
// reported as an answer about query, beside whatever fetch had learnt by then.
// With an empty key nothing is reused or kept, but the news of an outage.
func Ask[T any](
	ctx context.Context,
	s Source,
	query, key string,
	fetch func() (*T, []observation.Answer, error),
) Result[T] {
	now, keep := time.Now().UTC(), key != ""
	key, downKey := cache.Key("answer", s.Name, s.Address, query, key), cache.Key("outage", s.Name, s.Address)
	var kept Result[T]
	if keep && s.Notes.Load(key, &kept) {
		if age := now.Sub(kept.At); age >= 0 && age < s.Fresh {
			return kept
		}
	}
	var down outage
	if s.Notes.Load(downKey, &down) && !down.At.After(now) && now.Before(down.Until) {
		return Result[T]{
			Answers: []observation.Answer{{Source: s.Name, Query: query, At: down.At, Error: down.Error, RetryAt: down.Until}},
		}
	}
	value, answers, err := fetch()
	result := Result[T]{Value: value, Answers: answers, At: now}
	if err == nil {
		if keep {
			_ = s.Notes.Save(key, result) // without the note it is only asked again
		}
		return result
	}
	slow := errors.Is(context.Cause(ctx), errSlow)
	retry, asked := errors.AsType[*outbound.RetryError](err)
	if slow && !asked {
		err = errSlow
	}
	down = outage{Error: fmt.Sprintf("%.300s", err), At: now, Until: now.Add(cooldown)}
	answering := s.Required && connected(ctx)
	notTheSource := ctx.Err() != nil || errors.Is(err, ErrUnrelated) || errors.Is(err, outbound.ErrNotFound)
	switch {
	case asked && retry.After > 0 && answering:
		down.Until = now.Add(min(retry.After, maxCooldown))
	case answering:
		down.Until = time.Time{}
	case asked:
		down.Until = now.Add(min(max(retry.After, cooldown), maxCooldown))
	case !slow && notTheSource:
		// A cancelled probe, or one missing record, says nothing about the source.
		down.Until = time.Time{}
	}
	if !down.Until.IsZero() {
		_ = s.Notes.Save(downKey, down)
	}
	failure := observation.Answer{Source: s.Name, Query: query, At: now, Error: down.Error, RetryAt: down.Until}
	result.Answers = append(result.Answers, failure)
	return result
}

// Group runs questions while a probe does its own work.
type Group struct {
	ctx       context.Context
	started   time.Time
	questions []*question
	running   sync.WaitGroup
}

type question struct {
	cancel    context.CancelCauseFunc
	required  bool
	connected atomic.Bool
}

type questionKey struct{}

// connected reports whether the question that ctx belongs to has reached its source.
func connected(ctx context.Context) bool {
	q, ok := ctx.Value(questionKey{}).(*question)
	return ok && q.connected.Load()
}

func (q *question) begin(ctx context.Context) context.Context {
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, questionKey{}, q), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { q.connected.Store(true) },
	})
	ctx, q.cancel = context.WithCancelCause(ctx)
	return ctx
}

// OnceReached returns the context for a long download. It is cut off after
// [LongTimeout] only if its source has not taken the connection by then.
func OnceReached(ctx context.Context) (_ context.Context, stop func()) {
	q := &question{required: true}
	ctx = q.begin(ctx)
	timer := time.AfterFunc(LongTimeout, func() {
		if !q.connected.Load() {
			q.cancel(errSlow)
		}
	})
	return ctx, func() {
		timer.Stop()
		q.cancel(nil)
	}
}

// NewGroup starts the clock. [Group.Wait] must follow.
func NewGroup(ctx context.Context) *Group { return &Group{ctx: ctx, started: time.Now()} }

// Go starts a question.
func (g *Group) Go(ask func(context.Context)) { g.start(&question{}, ask) }

// GoRequired starts a question that gets [LongTimeout] once its source is reached.
func (g *Group) GoRequired(ask func(context.Context)) { g.start(&question{required: true}, ask) }

func (g *Group) start(q *question, ask func(context.Context)) {
	ctx := q.begin(g.ctx)
	g.questions = append(g.questions, q)
	g.running.Go(func() {
		defer q.cancel(nil)
		ask(ctx)
	})
}

// Wait returns when every question has. Those still open are cut off once their
// timeout has passed since the start, so a slow boot gives them longer for free.
func (g *Group) Wait() {
	for _, timeout := range []time.Duration{Timeout, LongTimeout} {
		timer := time.AfterFunc(timeout-time.Since(g.started), func() {
			for _, q := range g.questions {
				if timeout == LongTimeout || !q.required || !q.connected.Load() {
					q.cancel(errSlow)
				}
			}
		})
		defer timer.Stop()
	}
	g.running.Wait()
}
