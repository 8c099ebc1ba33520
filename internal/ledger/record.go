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

// Judged is a report with the case that gives it, byte for byte.
type Judged struct {
	// Previous is the point of the case's previous observation, or 0.
	Point, Previous int64
	Case            policies.Case
	Report          *policies.Report
}

// Recorded is the outcome of filing an observation.
type Recorded struct {
	Judged
	// Standing is the release's, which other recipes and depths share in.
	Standing Status
	// News is set when it gave rise to an event.
	News bool
}

// Record files an observation in its server's history and judges it. If also is
// not nil it runs in the same transaction, and an error from it stores nothing.
func (l *Ledger) Record(
	ctx context.Context,
	o *observation.Observation,
	also func(*store.Tx, Recorded) error,
) (Recorded, error) {
	var result Recorded
	if err := l.noticeClock(ctx); err != nil {
		return result, err
	}
	intake := intake{Observation: o}
	err := l.write(ctx, o.Server, change{
		edit: func(b *book) (cause, error) {
			why := cause{kind: store.EventProbed}
			if len(b.points) == 0 {
				why.kind = store.EventFirstSeen
			}
			if err := b.file(ctx, &intake); err != nil {
				return why, err
			}
			b.noteProbe(o)
			why.point, why.newEvidence = b.probed, b.probed.Probes == 1
			return why, nil
		},
		ready: func(b *book) (err error) {
			if inputs := b.probed.Judgement.Inputs; inputs != intake.judgedFor {
				intake.judgedFor = inputs
				result.Judged, err = b.judged(ctx, b.probed)
			}
			return err
		},
		done: func(tx *store.Tx, _ *book, stored outcome) error {
			if result.Standing, result.News = l.status(stored.standings[o.Version]), len(stored.events) > 0; also == nil {
				return nil
			}
			return also(tx, result)
		},
	})
	if errors.Is(err, store.ErrDamaged) {
		// Whatever this probe saw is lost, so the evidence from before must not go on speaking.
		_ = l.unfiled(ctx, o, err) // if that fails too, the server's states are out of date already
	}
	return result, err
}

// unfiled notes that a probe could not be judged.
func (l *Ledger) unfiled(ctx context.Context, o *observation.Observation, cause error) error {
	return l.notice(ctx, Ref{Server: o.Server, Version: o.Version}, func(b *book, n store.Notice) store.Notice {
		if tag, askedAt := tagIn(o); tag == o.Version && tag != "" {
			b.noteTag(tag, askedAt)
		}
		n.At, n.Cause, n.Failures = cmp.Or(n.At, b.now.UTC()), cause.Error(), max(n.Failures, l.OutageProbes, 1)
		return n
	})
}

// intake is an observation on its way in, with what has been worked out about it.
type intake struct {
	*observation.Observation
	own policies.Trace
	// joined is the observation with what it inherits from the probe that it replaces.
	replaces    probeID
	joined      *observation.Observation
	joinedTrace policies.Trace
	judgedFor   string
}

// file adds an observation to a book as a new point, or folds it into the one that it repeats.
func (b *book) file(ctx context.Context, in *intake) error {
	if in.own.Digest == "" {
		in.own = b.bench.Trace(in.Observation)
	}
	p, o, trace := pointFor(in.Observation), in.Observation, in.own
	for _, old := range b.points {
		p.Seq, p.Touched = max(p.Seq, old.Seq), max(p.Touched, old.Touched)
	}
	p.Seq, p.Touched = p.Seq+1, p.Touched+1
	old := b.repeated(p, trace.Digest)
	if old != nil {
		if err := b.join(ctx, in, old); err != nil {
			return err
		}
		// A finding that this probe could not check needs the evidence that showed it.
		visit := visitOf(p)
		if visit.Trace = in.joinedTrace; len(policies.Memory{}.After(visitOf(old)).Carried(visit)) > 0 {
			old = nil
		}
	}
	if old == nil {
		b.points = append(b.points, p)
	} else {
		p.Seq, p.FirstSeen, p.Probes, p.Judgement = old.Seq, old.FirstSeen, old.Probes+1, old.Judgement
		*old = *p
		p, o, trace = old, in.joined, in.joinedTrace
	}
	b.probed, b.fresh = p, o
	b.keep(p, o)
	b.setTrace(p, traced{trace, factsOf(o)})
	return nil
}

func pointFor(o *observation.Observation) *store.Point {
	at := o.ObservedAt.UTC().Truncate(storedPrecision)
	p := &store.Point{
		Server: o.Server, Version: o.Version, Recipe: o.Recipe.Key(), Deep: o.Deep, Complete: o.Complete(),
		FirstSeen: at, LastSeen: at, Probes: 1,
	}
	if o.Registry != nil {
		p.PublishedAt = o.Registry.PublishedAt
	}
	if o.Package != nil {
		p.Ecosystem, p.Integrity = o.Package.Ecosystem, o.Package.Integrity
		p.PublishedAt = cmp.Or(p.PublishedAt, o.Package.PublishedAt)
	}
	return p
}

// repeated returns the point that a probe repeats, or nil: its lane's latest
// list, or the same failure at any time. A list that merely lacked a part is
// passed over. So neither probing again nor a server that keeps going down makes
// a history grow.
func (b *book) repeated(p *store.Point, digest string) *store.Point {
	for _, old := range slices.Backward(b.points) {
		switch j := old.Judgement; {
		case old.Version != p.Version || laneOf(old) != laneOf(p) || old.Complete != p.Complete:
		case old.Digest == digest:
			return old
		case p.Complete && (!j.Trace.Partial() || j.Verdict != policies.Unchanged):
			return nil
		}
	}
	return nil
}

// join gives an observation what would be lost with the one that it replaces:
// its source, and what the clients that were not asked this time were shown.
func (b *book) join(ctx context.Context, in *intake, old *store.Point) error {
	if in.replaces == probeOf(old) {
		return nil
	}
	o, err := withSourceOf(ctx, b.reader, in.Observation, old)
	if err == nil &&
		slices.ContainsFunc(old.Judgement.Trace.Looked, func(v string) bool { return !slices.Contains(in.own.Looked, v) }) {
		var before *observation.Observation
		if before, err = b.observation(ctx, old); err == nil {
			o = withAskingsOf(o, before)
		}
	}
	switch {
	case errors.Is(err, store.ErrDamaged):
		o = in.Observation // which mends it
	case err != nil:
		return err
	}
	in.replaces, in.joined, in.joinedTrace = probeOf(old), o, in.own
	if o != in.Observation {
		in.joinedTrace = b.bench.Trace(o)
	}
	return nil
}

// withAskingsOf returns a copy of o with the answered askings of an earlier
// observation of the same listings, for the clients that o has none for.
func withAskingsOf(o, before *observation.Observation) *observation.Observation {
	joined, was, now := new(*o), before.SteadyDigests(nil), o.SteadyDigests(nil)
	joined.Askings = slices.Clone(o.Asked())
	for _, a := range before.Asked() {
		if a.Listing < 0 || o.Shown(a.Client, a.Later) >= 0 {
			continue
		}
		if a.Listing, a.At = slices.Index(now, was[a.Listing]), cmp.Or(a.At, before.ObservedAt); a.Listing >= 0 {
			joined.Askings = append(joined.Askings, a)
		}
	}
	return joined
}
