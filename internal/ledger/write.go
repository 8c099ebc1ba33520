package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// change is one write to the ledger.
type change struct {
	// kind is the type of the events that it gives rise to.
	kind trust.EventType
	// add puts new facts in a snapshot. It runs more than once.
	add func(*draft) error
	// done, if not nil, runs last in the transaction, unless nothing was added.
	done func(*store.Tx, *draft) error
}

// draft is a snapshot that is being added to.
type draft struct {
	*trust.Snapshot
	reader store.Reader
	// causes holds, by server, what its events have to say beyond the change's kind.
	causes map[string]trust.Cause
	// added and events are what was stored, once it has been.
	added  trust.Additions
	events []trust.Event
}

// write stores a change, and the new answers and events of every server that it affects, in
// one transaction. So no answer is ever behind the facts, and no alert can be lost.
//
// The judging is first done on a snapshot, while others go on writing. Under the lock it is
// done again, and only what has moved meanwhile costs time.
func (l *Ledger) write(ctx context.Context, c change) error {
	evaluator := trust.NewEvaluator(l.Policy)
	begin := func(r store.Reader) (*draft, error) {
		d := &draft{Snapshot: evaluator.Snapshot(archive{ctx, r}, l.Now()), reader: r, causes: map[string]trust.Cause{}}
		return d, c.add(d)
	}
	var outdated []string
	needed := false
	err := l.store.View(ctx, func(r store.Reader) error {
		d, err := begin(r)
		if err != nil || d.Added.Empty() {
			return err
		}
		needed = true
		outdated, err = l.dryRun(ctx, d)
		return err
	})
	if err != nil || !needed {
		return err
	}
	// Judging by new rules is stored first and separately, so that it raises no alert.
	for _, server := range outdated {
		if err := l.refresh(ctx, evaluator, server); err != nil && !errors.Is(err, trust.ErrDamaged) {
			return err
		}
	}
	return l.locked(ctx, func(tx *store.Tx) error {
		d, err := begin(tx.Reader)
		if err != nil || d.Added.Empty() {
			return err
		}
		if err := l.commit(ctx, tx, d, c.kind); err != nil || c.done == nil {
			return err
		}
		return c.done(tx, d)
	})
}

// dryRun judges the servers that a draft has added to, and returns those that it
// affects whose cached standings are out of date.
func (l *Ledger) dryRun(ctx context.Context, d *draft) (outdated []string, err error) {
	for server := range d.causes {
		if _, err := d.History(server); err != nil {
			return nil, err
		}
	}
	affected, err := affectedBy(ctx, d)
	if err != nil {
		return nil, err
	}
	key := trust.CacheKey(l.Policy)
	for _, server := range affected {
		due, err := d.reader.IsOutdated(ctx, key, l.Now(), server)
		if err != nil {
			return nil, err
		}
		if due {
			outdated = append(outdated, server)
		}
	}
	return outdated, nil
}

// affectedBy returns the servers of which a draft knows something new, and then those that install them.
func affectedBy(ctx context.Context, d *draft) ([]string, error) {
	var servers, holders []string
	seen := map[trust.Ref]bool{}
	for _, changed := range d.Changed() {
		if seen[changed] {
			continue
		}
		seen[changed] = true
		servers = append(servers, changed.Server)
		versions, err := d.reader.InstalledVersions(ctx, changed.Server)
		if err != nil {
			return nil, err
		}
		for _, version := range versions {
			if changed.Version != "" && !trust.SameVersion(changed.Server, changed.Version, version) {
				continue
			}
			found, err := d.reader.InstalledBy(ctx, trust.Ref{Server: changed.Server, Version: version})
			if err != nil {
				return nil, err
			}
			holders = append(holders, found...)
		}
	}
	return distinct(append(servers, holders...)), nil
}

// distinct keeps the first of each.
func distinct(ids []string) []string {
	seen := make(map[string]bool, len(ids))
	return slices.DeleteFunc(ids, func(id string) bool {
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}

// commit stores what a draft has added, and the standings and events that follow from it. The
// draft is left with a snapshot of the result.
func (l *Ledger) commit(ctx context.Context, tx *store.Tx, d *draft, kind trust.EventType) error {
	affected, err := affectedBy(ctx, d)
	if err != nil {
		return err
	}
	if err := appendFacts(ctx, tx, &d.Added); err != nil {
		return err
	}
	// Reading it all again gives the decisions their ids, and every history its share of them.
	d.added = d.Added
	d.Snapshot = d.Evaluator.Snapshot(archive{ctx, tx.Reader}, l.Now())
	done := map[string]bool{}
	for i := 0; i < len(affected); i++ {
		server := affected[i]
		if done[server] {
			continue
		}
		done[server] = true
		cause, direct := d.causes[server]
		if !direct {
			cause = trust.Cause{Type: kind}
		}
		cause.Decision = d.added.Decision()
		h, err := d.History(server)
		switch {
		case errors.Is(err, trust.ErrDamaged) && !direct:
			// One server's damaged evidence must not keep the others from being blocked.
			if err := tx.Invalidate(ctx, server); err != nil {
				return err
			}
		case err != nil:
			return err
		default:
			events, err := l.cache(ctx, tx, h, cause)
			if err != nil {
				return err
			}
			d.events = append(d.events, events...)
		}
		if h != nil {
			_, namedBy := h.Links()
			affected = append(affected, namedBy...)
		}
	}
	return addEvents(ctx, tx, d.events)
}

// appendFacts stores additions, and sets their decisions' ids.
func appendFacts(ctx context.Context, tx *store.Tx, added *trust.Additions) error {
	for _, filed := range added.Probes {
		if err := putProbe(ctx, tx, filed); err != nil {
			return err
		}
	}
	for i := range added.Facts {
		if err := tx.AddFact(ctx, &added.Facts[i]); err != nil {
			return err
		}
	}
	for i := range added.Decisions {
		if err := tx.AddDecision(ctx, &added.Decisions[i]); err != nil {
			return err
		}
		if err := applyHiding(ctx, tx, added.Decisions[i]); err != nil {
			return err
		}
	}
	for i := range added.Revoked {
		if err := tx.Revoke(ctx, &added.Revoked[i]); err != nil {
			return err
		}
		if err := applyHiding(ctx, tx, added.Revoked[i]); err != nil {
			return err
		}
	}
	return nil
}

// applyHiding keeps a server's row in step with a decision to hide it. The row is what counts, since an alert clears
// it.
func applyHiding(ctx context.Context, tx *store.Tx, d trust.Decision) error {
	if d.Kind != trust.Hiding {
		return nil
	}
	return tx.Hide(ctx, d.Server, d.Revoked == nil)
}

func putProbe(ctx context.Context, tx *store.Tx, filed trust.Filed) error {
	if err := tx.AddServer(ctx, filed.Point.Server); err != nil {
		return err
	}
	if err := addTree(ctx, tx, filed.Point.Tree, filed.Observation); err != nil {
		return err
	}
	if err := tx.PutPoint(ctx, filed.Point); err != nil {
		return err
	}
	return tx.PutObservation(ctx, filed.Point, filed.Observation)
}

func addEvents(ctx context.Context, tx *store.Tx, events []trust.Event) error {
	for i := range events {
		if err := tx.AddEvent(ctx, &events[i]); err != nil {
			return err
		}
	}
	return nil
}
