// Package ledger keeps each server's history judged. It files observations,
// finds their baselines, records decisions and answers questions about states.
// It never probes.
//
// Every write ends in [Ledger.settle], which brings one server's judgements,
// standings and events up to date in the same transaction.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Ledger is safe for concurrent use, also beside other processes.
type Ledger struct {
	Store  *store.Store
	Policy *policies.Policy
	// MaxAge is how long a pass stays good. Zero means for ever.
	MaxAge time.Duration
	Now    func() time.Time
}

// Ref names evidence: one point, or else a release, or else the server as it
// now stands.
type Ref struct {
	Server  string
	Version string
	Point   int64
}

func (r Ref) String() string {
	switch {
	case r.Point != 0:
		return fmt.Sprintf("%s point %d", r.Server, r.Point)
	case r.Version != "":
		return r.Server + "@" + r.Version
	}
	return r.Server
}

// Problem classes the errors that a caller can put right.
type Problem int

// The problems.
const (
	Unknown  Problem = iota + 1 // there is no such server, release or finding
	Invalid                     // the request makes no sense
	Outdated                    // the evidence has moved on since it was read
)

// Error is a refusal, with a message for the person who asked.
type Error struct {
	Problem Problem
	Message string
	// Cause may be nil.
	Cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// Is reports whether err is a refusal for the given problem.
func Is(err error, p Problem) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Problem == p
}

func refuse(p Problem, format string, args ...any) error {
	return &Error{Problem: p, Message: fmt.Sprintf(format, args...)}
}

// book is one server's history, open for reading within one transaction.
type book struct {
	timeline
	reader       store.Reader
	decisions    []store.Decision
	observations map[int64]*observation.Observation
}

func openBook(ctx context.Context, r store.Reader, server string) (*book, error) {
	points, err := r.Points(ctx, server)
	if err != nil {
		return nil, err
	}
	decisions, err := r.Decisions(ctx, server)
	if err != nil {
		return nil, err
	}
	return &book{
		timeline: newTimeline(points, decisions), reader: r, decisions: decisions,
		observations: map[int64]*observation.Observation{},
	}, nil
}

// read opens a known server's book on one unchanging state of the store.
func (l *Ledger) read(ctx context.Context, server string, use func(*book) error) error {
	return l.Store.View(ctx, func(r store.Reader) error {
		b, err := openBook(ctx, r, server)
		if err != nil {
			return err
		}
		if len(b.releases) == 0 {
			return neverProbed(Ref{Server: server})
		}
		return use(b)
	})
}

func neverProbed(ref Ref) error { return refuse(Unknown, "%s has not been probed", ref) }

// observation loads a point's observation once. It gives nil for a nil point.
func (b *book) observation(ctx context.Context, p *store.Point) (*observation.Observation, error) {
	if p == nil {
		return nil, nil
	}
	if o := b.observations[p.Seq]; o != nil {
		return o, nil
	}
	o, err := b.reader.Observation(ctx, p)
	b.observations[p.Seq] = o
	return o, err
}

func (b *book) step(ctx context.Context, from, to *store.Point) (policies.Step, error) {
	before, err := b.observation(ctx, from)
	if err != nil {
		return policies.Step{}, err
	}
	after, err := b.observation(ctx, to)
	return policies.Step{Old: before, New: after}, err
}

// caseFor gathers all that judging a point needs, as things stand at now.
func (b *book) caseFor(ctx context.Context, at position, now time.Time) (policies.Case, error) {
	own, err := b.step(ctx, at.previous, at.point)
	if err != nil {
		return policies.Case{}, err
	}
	c := policies.Case{Observation: own.New, Previous: own.Old, Approved: at.approved, Waivers: b.waivers(now)}
	if len(c.Waivers) > 0 {
		c.AsOf = now.UTC()
	}
	for _, flagged := range at.open {
		step, err := b.step(ctx, flagged.from, flagged.to)
		if err != nil {
			return policies.Case{}, err
		}
		c.Open = append(c.Open, step)
	}
	return c, nil
}

// waivers returns those in force at now. A finding's latest waiver replaces
// its earlier ones, which is how one is shortened or ended.
func (b *book) waivers(now time.Time) []policies.Waiver {
	var inForce []policies.Waiver
	latest := map[string]int64{}
	for _, d := range b.decisions {
		if d.Kind == store.Waiver {
			latest[d.Subject] = d.ID
		}
	}
	for _, d := range b.decisions {
		if latest[d.Subject] == d.ID && (d.Until.IsZero() || now.Before(d.Until)) {
			inForce = append(inForce, policies.Waiver{Finding: d.Subject, By: d.By, Reason: d.Reason, At: d.At, Until: d.Until})
		}
	}
	return inForce
}
