package ledger

import (
	"context"
	"errors"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Judged is a report with the case that gives it, byte for byte.
type Judged struct {
	// Previous is the point of the case's previous observation, or 0.
	Point, Previous int64
	Case            policies.Case
	Report          *policies.Report
	// Approval is the one in force of this very evidence, or nil.
	Approval *trust.Decision
}

// Report judges stored evidence afresh, with today's rules and decisions.
func (l *Ledger) Report(ctx context.Context, ref trust.Ref) (j Judged, err error) {
	err = l.view(ctx, ref.Server, func(h *trust.History, r store.Reader) error {
		j, err = judged(ctx, r, h, ref)
		return err
	})
	return j, err
}

func judged(ctx context.Context, r store.Reader, h *trust.History, ref trust.Ref) (Judged, error) {
	p, err := h.Find(ref)
	if err != nil {
		return Judged{}, err
	}
	c, err := h.Case(p)
	if err != nil {
		return Judged{}, err
	}
	if err := addViewsEvidence(ctx, r, h, p, &c); err != nil {
		return Judged{}, err
	}
	return Judged{
		Point:    p.Seq,
		Previous: p.Judgement.Judged.From,
		Case:     c,
		Report:   h.Report(c),
		Approval: h.ApprovalOf(p),
	}, nil
}

// Listing returns a release's latest observation with a complete list, made
// with the given recipe and at least the given depth. It is nil if there is none.
func (l *Ledger) Listing(
	ctx context.Context,
	ref trust.Ref,
	recipe observation.Recipe,
	deep bool,
) (o *observation.Observation, err error) {
	err = l.view(ctx, ref.Server, func(h *trust.History, _ store.Reader) error {
		o, err = h.Observation(h.Listing(ref.Version, recipe.Key(), deep))
		return err
	})
	return o, err
}

// Summary returns the evidence that decided a status, less its lists, code facts and dependencies.
func (l *Ledger) Summary(ctx context.Context, s Status) (observation.Observation, error) {
	return l.store.Summary(ctx, s.Server, s.Point)
}

// Pair is two points of one server, with their observations.
type Pair struct {
	From, To int64
	policies.Step
}

// Pair returns two pieces of one server's evidence to compare. With no version
// or point in from, they are the step that brought to about.
func (l *Ledger) Pair(ctx context.Context, from, to trust.Ref) (pair Pair, err error) {
	err = l.view(ctx, to.Server, func(h *trust.History, _ store.Reader) error {
		before, after, err := h.Ends(from, to)
		if err != nil {
			return err
		}
		pair.From, pair.To = before.Seq, after.Seq
		pair.Step, err = h.Pair(before, after)
		return err
	})
	return pair, err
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
	recipe, err := l.store.Recipe(ctx, p)
	if errors.Is(err, trust.ErrDamaged) {
		return nil, nil // the probe may mend it
	}
	return &recipe, err
}

// Clients is [trust.History.Clients].
func (l *Ledger) Clients(ctx context.Context, server string, popular []string) (clients []string, err error) {
	err = l.view(ctx, server, func(h *trust.History, _ store.Reader) error {
		clients = h.Clients(popular)
		return nil
	})
	return clients, err
}
