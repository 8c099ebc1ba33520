package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Report judges stored evidence afresh, with today's rules and decisions.
func (l *Ledger) Report(ctx context.Context, ref Ref) (judged Judged, err error) {
	err = l.read(ctx, ref.Server, func(b *book) error {
		_, p, err := b.find(ref)
		if err == nil {
			judged, err = b.judged(ctx, p)
		}
		return err
	})
	return judged, err
}

func (b *book) judged(ctx context.Context, p *store.Point) (Judged, error) {
	c, err := b.caseFor(ctx, b.positionOf(p))
	if err == nil {
		err = b.complete(ctx, &c, p)
	}
	if err == nil {
		c.Denial, err = b.denialOf(ctx, p)
	}
	if err != nil {
		return Judged{}, err
	}
	return Judged{Point: p.Seq, Previous: p.Judgement.Previous, Case: c, Report: b.bench.Judge(c)}, nil
}

// Listing returns a release's latest observation with a complete list, made
// with the given recipe and at least the given depth. It is nil if there is none.
func (l *Ledger) Listing(
	ctx context.Context,
	ref Ref,
	recipe observation.Recipe,
	deep bool,
) (o *observation.Observation, err error) {
	err = l.read(ctx, ref.Server, func(b *book) error {
		r, _, err := b.find(ref)
		if err != nil {
			return err
		}
		var latest *store.Point
		for _, p := range r.live() {
			if p.Recipe == recipe.Key() && (p.Deep || !deep) {
				latest = p
			}
		}
		if live := r.live(); latest == nil && recipe.Key() == "" && !deep && len(live) > 0 {
			latest = live[len(live)-1] // nothing particular was asked for
		}
		o, err = b.observation(ctx, latest)
		return err
	})
	if Is(err, Unknown) {
		return nil, nil
	}
	return o, err
}

// Pair is two points of one server, with their observations.
type Pair struct {
	From, To int64
	policies.Step
}

// Pair returns two pieces of one server's evidence to compare. With no version
// or point in from, they are the step that brought to about.
func (l *Ledger) Pair(ctx context.Context, from, to Ref) (pair Pair, err error) {
	err = l.read(ctx, to.Server, func(b *book) error {
		before, after, err := b.pair(from, to)
		if err != nil {
			return err
		}
		pair.From, pair.To = before.Seq, after.Seq
		pair.Step, err = b.step(ctx, before, after)
		return err
	})
	return pair, err
}

func (t timeline) pair(from, to Ref) (before, after *store.Point, err error) {
	r, after, err := t.find(to)
	if err != nil {
		return nil, nil, err
	}
	if from.Point == 0 && from.Version == "" {
		if to.Point == 0 {
			after = cmp.Or(r.latestStep(), after)
		}
		if before = t.positionOf(after).previous; before == nil {
			return nil, nil, refuse(Unknown, "%s has nothing earlier to be compared with", to)
		}
		return before, after, nil
	}
	if to.Point == 0 {
		after = r.listLike(after)
	}
	r, before, err = t.find(from)
	if err == nil && from.Point == 0 {
		before = r.listLike(after)
	}
	return before, after, err
}

// latestStep returns the step of the last entry that has a list, if it has one.
func (r release) latestStep() *store.Point {
	for _, entry := range slices.Backward(r.entries()) {
		if len(entry.live()) > 0 {
			return entry.step()
		}
	}
	return nil
}

// listLike returns the release's latest list in p's lane, or else in any, or
// else its latest failure.
func (r release) listLike(p *store.Point) *store.Point {
	if live := r.live(); len(live) > 0 {
		return cmp.Or(r.latest()[laneOf(p)], live[len(live)-1])
	}
	return r.newest()
}

// KnownRecipe returns the recipe that last listed a server's tools for the same
// request, or nil.
func (l *Ledger) KnownRecipe(
	ctx context.Context,
	server string,
	asked observation.Recipe,
) (*observation.Recipe, error) {
	p, err := l.store.LastComplete(ctx, server, asked.Key())
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	recipe, err := l.store.Recipe(ctx, &p)
	if errors.Is(err, store.ErrDamaged) {
		return nil, nil // the probe may mend it
	}
	return &recipe, err
}

// Clients returns the further clients that a deep probe of a server should pose
// as, out of the popular ones: those that were shown something of their own, and
// the next in turn. A server that has had no deep probe gives nil.
func (l *Ledger) Clients(ctx context.Context, server string, popular []string) (clients []string, err error) {
	err = l.read(ctx, server, func(b *book) error {
		var turn int64
		var last position
		favoured := map[lane][]string{}
		for last = range b.walk() {
			if p := last.point; p.Deep && p.Complete {
				turn += p.Probes
				favoured[laneOf(p)] = p.Judgement.Trace.Favoured
			}
		}
		if turn == 0 {
			return nil
		}
		wanted := append(last.memory.Clients(), popular[turn%int64(len(popular))])
		for _, own := range favoured {
			wanted = append(wanted, own...)
		}
		clients = slices.DeleteFunc(slices.Clone(popular), func(c string) bool { return !slices.Contains(wanted, c) })
		return nil
	})
	if Is(err, Unknown) {
		return nil, nil
	}
	return clients, err
}
