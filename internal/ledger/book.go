package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// book is one server's history in memory, as one transaction sees it.
type book struct {
	timeline
	*workings
	reader    store.Reader
	now       time.Time
	server    store.Server
	points    []*store.Point
	decisions []store.Decision
	// edited holds the points that differ from what is stored.
	edited map[*store.Point]bool
	// amended holds the indexes of the stored decisions that are being undone or completed.
	amended []int
	// probed is the point of the probe that is being recorded, and fresh its observation.
	probed *store.Point
	fresh  *observation.Observation
}

func (l *Ledger) openBook(ctx context.Context, r store.Reader, id string, w *workings) (*book, error) {
	b := &book{workings: w, reader: r, now: l.Now(), edited: map[*store.Point]bool{}}
	var err error
	if b.server, err = r.Server(ctx, id); errors.Is(err, store.ErrNotFound) {
		b.server.ID = id
		return b, nil
	} else if err != nil {
		return nil, err
	}
	points, err := r.Points(ctx, id)
	if err != nil {
		return nil, err
	}
	for i := range points {
		b.points = append(b.points, &points[i])
	}
	b.decisions, err = r.Decisions(ctx, id)
	return b, err
}

// read opens a known server's book on one unchanging state of the store, judged
// as things stand now. It stores nothing.
func (l *Ledger) read(ctx context.Context, server string, use func(*book) error) error {
	return l.store.View(ctx, func(r store.Reader) error {
		b, err := l.openBook(ctx, r, server, l.newWorkings())
		if err != nil {
			return err
		}
		if len(b.points) == 0 {
			return neverProbed(Ref{Server: server})
		}
		if err := b.settle(ctx); err != nil {
			return err
		}
		return use(b)
	})
}

// observation loads a point's observation. It gives nil for a nil point.
func (b *book) observation(ctx context.Context, p *store.Point) (*observation.Observation, error) {
	if p == nil {
		return nil, nil
	}
	if o := b.recall(p); o != nil {
		return o, nil
	}
	o, err := b.reader.Observation(ctx, p)
	if err == nil {
		b.keep(p, o)
	}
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

// caseFor gathers all that judging a point needs. The point's verdict must be up to date.
func (b *book) caseFor(ctx context.Context, at position) (policies.Case, error) {
	own, err := b.step(ctx, at.previous, at.point)
	if err != nil {
		return policies.Case{}, err
	}
	c := policies.Case{
		Observation: own.New, Previous: own.Old, Backlog: at.backlog, Carried: at.carried, LastScore: at.lastScore(),
		Approved: at.approved, Waivers: b.waivers(),
	}
	if len(c.Waivers) > 0 {
		c.AsOf = b.now.UTC()
	}
	for _, open := range at.open {
		step, err := b.step(ctx, b.bySeq[open.From], b.bySeq[open.To])
		if err != nil {
			return policies.Case{}, err
		}
		step.From, step.To, step.Gone = open.From, open.To, open.Gone
		c.Open = append(c.Open, step)
	}
	return c, nil
}

// waivers returns those in force. A finding's latest waiver replaces its earlier
// ones, which is how one is shortened or ended, even if its id has changed since.
func (b *book) waivers() []policies.Waiver {
	latest := map[string]int{}
	for i, d := range b.decisions {
		if d.Kind == store.Waiver {
			latest[b.waivedToday(d)] = i + 1
		}
	}
	var inForce []policies.Waiver
	for i, d := range b.decisions {
		today := b.waivedToday(d)
		if latest[today] != i+1 || d.Revoked != nil || !d.Until.IsZero() && !b.now.Before(d.Until) {
			continue
		}
		for _, id := range slices.Compact([]string{d.Subject, today}) {
			inForce = append(inForce, policies.Waiver{Finding: id, By: d.By, Reason: d.Reason, At: d.At, Until: d.Until})
		}
	}
	return inForce
}

// waivedToday returns the id that today's rules give to a waiver's finding.
func (b *book) waivedToday(d store.Decision) string {
	if p := b.bySeq[d.Point]; p != nil {
		return cmp.Or(p.Judgement.Trace.Renamed[d.Subject], d.Subject)
	}
	return d.Subject
}
