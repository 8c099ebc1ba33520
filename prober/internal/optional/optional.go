// Package optional asks the outside sources that a probe can do without. Their
// answers are kept for a while, and so is the news that one is down, in notes
// that every process shares.
package optional

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// Patience is the most that all sources together may delay a probe.
	Patience = 1900 * time.Millisecond
	// rest is how long a source that failed is left alone, unless it asks for more.
	rest        = 5 * time.Minute
	longestRest = time.Hour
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
func Ask[T any](ctx context.Context, s Source, query, key string, fetch func() (*T, []observation.Answer, error)) Result[T] {
	now := time.Now().UTC()
	key, downKey := cache.Key("answer", s.Name, s.Address, query, key), cache.Key("outage", s.Name, s.Address)
	var kept Result[T]
	if s.Notes.Load(key, &kept) && !kept.At.After(now) && now.Sub(kept.At) < s.Fresh {
		return kept
	}
	var down outage
	if s.Notes.Load(downKey, &down) && !down.At.After(now) && now.Before(down.Until) {
		return Result[T]{Answers: []observation.Answer{{Source: s.Name, Query: query, At: down.At, Error: down.Error}}}
	}
	value, answers, err := fetch()
	result := Result[T]{Value: value, Answers: answers, At: now}
	if err == nil {
		_ = s.Notes.Save(key, result) // without the note it is only asked again
		return result
	}
	slow := errors.Is(context.Cause(ctx), errSlow)
	retry, asked := errors.AsType[*outbound.RetryError](err)
	if slow && !asked {
		err = errSlow
	}
	down = outage{Error: fmt.Sprintf("%.300s", err), At: now, Until: now.Add(rest)}
	if asked {
		down.Until = now.Add(min(max(retry.After, rest), longestRest))
	}
	// A cancelled probe, or one missing record, says nothing about the source.
	if slow || ctx.Err() == nil && !errors.Is(err, ErrUnrelated) && !errors.Is(err, outbound.ErrNotFound) {
		_ = s.Notes.Save(downKey, down)
	}
	result.Answers = append(result.Answers, observation.Answer{Source: s.Name, Query: query, At: now, Error: down.Error})
	return result
}

// Group runs questions while a probe does its own work.
type Group struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	started time.Time
	running sync.WaitGroup
}

// NewGroup starts the clock. [Group.Wait] must follow.
func NewGroup(ctx context.Context) *Group {
	g := &Group{started: time.Now()}
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	return g
}

// Go starts a question.
func (g *Group) Go(ask func(context.Context)) { g.running.Go(func() { ask(g.ctx) }) }

// Wait returns when every question has. Those still open are cut off once
// [Patience] has passed since the start, so a slow boot gives them longer for free.
func (g *Group) Wait() {
	timer := time.AfterFunc(Patience-time.Since(g.started), func() { g.cancel(errSlow) })
	g.running.Wait()
	timer.Stop()
	g.cancel(nil)
}
