package ledger

import (
	"cmp"
	"context"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Judged is a report with the case that gives it, byte for byte.
type Judged struct {
	Point  int64
	Case   policies.Case
	Report *policies.Report
}

// Recorded is the outcome of filing an observation.
type Recorded struct {
	Judged
	// Standing is the release's, which other recipes and depths share in.
	Standing store.Standing
	// News is set when it gave rise to an event.
	News bool
}

// Record files an observation in its server's history and judges it. If also is
// not nil it runs in the same transaction, and an error from it stores nothing.
func (l *Ledger) Record(ctx context.Context, o *observation.Observation, also func(*store.Tx, Recorded) error) (Recorded, error) {
	fresh := pointFor(o)
	var result Recorded
	err := l.Store.Update(ctx, func(tx *store.Tx) error {
		server, err := tx.LockServer(ctx, o.Server)
		if err != nil {
			return err
		}
		points, err := upgradeDigests(ctx, tx, o.Server)
		if err != nil {
			return err
		}
		p := place(fresh, points)
		if p.Probes > 1 { // the observation that it replaces may hold the source
			if o, err = withSourceOf(ctx, tx.Reader, o, &p); err != nil {
				return err
			}
		}
		if err := tx.PutPoint(ctx, &p); err != nil {
			return err
		}
		if err := tx.PutObservation(ctx, &p, o); err != nil {
			return err
		}
		why := cause{kind: store.EventProbed, point: p.Seq, version: p.Version, observation: o, newEvidence: p.Probes == 1}
		if len(points) == 0 {
			why.kind = store.EventFirstSeen
		}
		if result, err = l.settle(ctx, tx, server, why); err != nil || also == nil {
			return err
		}
		return also(tx, result)
	})
	return result, err
}

func pointFor(o *observation.Observation) store.Point {
	p := store.Point{
		Server: o.Server, Version: o.Version, Recipe: o.Recipe.Key(), Deep: o.Deep, Complete: o.Complete(),
		FirstSeen: o.ObservedAt, LastSeen: o.ObservedAt, Probes: 1,
	}
	setDigests(&p, o)
	if o.Registry != nil {
		p.PublishedAt = o.Registry.PublishedAt
	}
	if o.Package != nil {
		p.Ecosystem, p.Integrity = o.Package.Ecosystem, o.Package.Integrity
		p.PublishedAt = cmp.Or(p.PublishedAt, o.Package.PublishedAt)
	}
	return p
}

func setDigests(p *store.Point, o *observation.Observation) {
	p.Digest = o.Digest()
	if p.Complete {
		p.ManifestDigest = o.Manifest().Parse().Digest()
	}
}

// place numbers a fresh point, or folds it into the one that it repeats: its
// lane's latest list, or the same failure at any time. So neither probing
// again nor a server that keeps going down makes a history grow.
func place(p store.Point, points []store.Point) store.Point {
	var repeated *store.Point
	for i, old := range points {
		p.Seq, p.Touched = max(p.Seq, old.Seq), max(p.Touched, old.Touched)
		if old.Version != p.Version || laneOf(&old) != laneOf(&p) || old.Complete != p.Complete {
			continue
		}
		if old.Digest == p.Digest {
			repeated = &points[i]
		} else if p.Complete {
			repeated = nil
		}
	}
	p.Seq++
	p.Touched++
	if repeated != nil {
		p.Seq, p.FirstSeen, p.Probes, p.Judgement = repeated.Seq, repeated.FirstSeen, repeated.Probes+1, repeated.Judgement
	}
	return p
}

// upgradeDigests returns a server's points, having recomputed from the evidence
// any digest of another formula, which would otherwise look like a change.
func upgradeDigests(ctx context.Context, tx *store.Tx, server string) ([]store.Point, error) {
	points, err := tx.Points(ctx, server)
	if err != nil {
		return nil, err
	}
	for i := range points {
		p := &points[i]
		if observation.CurrentDigest(p.Digest) {
			continue
		}
		o, err := tx.Observation(ctx, p)
		if err != nil {
			return nil, err
		}
		setDigests(p, o)
		if err := tx.PutPoint(ctx, p); err != nil {
			return nil, err
		}
	}
	return points, nil
}
