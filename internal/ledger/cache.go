package ledger

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// cache stores a history's judgements and standings, and returns the events by which its
// answers differ from those that were cached.
func (l *Ledger) cache(ctx context.Context, tx *store.Tx, h *trust.History, cause trust.Cause) ([]trust.Event, error) {
	server, err := tx.Server(ctx, h.Server)
	if err != nil {
		return nil, err
	}
	before, err := tx.Standings(ctx, h.Server)
	if err != nil {
		return nil, err
	}
	inUse, err := tx.VersionsInUse(ctx, h.Server, l.Now().Add(-InUseFor))
	if err != nil {
		return nil, err
	}
	for _, p := range h.Rejudged() {
		if err := tx.PutPoint(ctx, p); err != nil {
			return nil, err
		}
	}
	after := h.Standings()
	if err := putStandings(ctx, tx, before, after); err != nil {
		return nil, err
	}

	// With the cache thrown away, there is no earlier answer to differ from.
	if len(before) == 0 && len(h.Points) > 0 && cause.Point == 0 {
		cause.Type = trust.EventRegraded
	}
	events := h.Events(trust.Change{
		Cause: cause, Conditions: trust.Conditions{Settings: l.Settings, Now: l.Now()},
		Before: before, After: after, InUse: inUse, OutageProbes: l.OutageProbes,
	}, &server.Alerts)
	if slices.ContainsFunc(events, func(e trust.Event) bool { return e.Alert || e.Type == trust.EventFirstSeen }) {
		server.ChangedAt, server.Hidden = l.Now(), false
	}
	server.Version, server.Key, server.ValidUntil = h.Current(), h.Key(), h.ValidUntil()
	return events, tx.PutServer(ctx, &server)
}

// putStandings writes only those that differ.
func putStandings(ctx context.Context, tx *store.Tx, before, after []trust.Standing) error {
	left := make(map[string]trust.Standing, len(before))
	for _, s := range before {
		left[s.Version] = s
	}
	for _, s := range after {
		cached := left[s.Version]
		delete(left, s.Version)
		if reflect.DeepEqual(s, cached) {
			continue
		}
		if err := tx.PutStanding(ctx, &s); err != nil {
			return err
		}
	}
	for _, s := range left {
		if err := tx.DropStanding(ctx, s.Server, s.Version); err != nil {
			return err
		}
	}
	return nil
}

// Refresh brings up to limit servers' cached standings up to date with the rules and with
// waivers that have ended, and returns how many it did.
func (l *Ledger) Refresh(ctx context.Context, limit int) (int, error) {
	servers, err := l.store.Outdated(ctx, trust.CacheKey(l.Policy), l.Now(), limit)
	if err != nil {
		return 0, err
	}
	var failed []error
	for _, server := range servers {
		if err := l.refresh(ctx, trust.NewEvaluator(l.Policy), server); err != nil {
			failed = append(failed, err)
		}
	}
	return len(servers) - len(failed), errors.Join(failed...)
}

// refreshAll brings every cached standing up to date. It fails only if ctx ends: a server that cannot
// be judged again is read as stale, and must not keep the others from being listed.
func (l *Ledger) refreshAll(ctx context.Context) error {
	_, err := l.Refresh(ctx, math.MaxInt32)
	switch {
	case ctx.Err() == nil:
		return nil
	case err != nil:
		return err
	}
	return ctx.Err()
}

// refresh works a server's standings out again from the same facts.
func (l *Ledger) refresh(ctx context.Context, evaluator *trust.Evaluator, id string) error {
	judge := func(r store.Reader) (*trust.History, error) {
		return evaluator.Snapshot(archive{ctx, r}, l.Now()).History(id)
	}
	err := l.store.View(ctx, func(r store.Reader) error {
		_, err := judge(r)
		return err
	})
	if errors.Is(err, trust.ErrDamaged) {
		return errors.Join(err, l.listAsDamaged(ctx, id, err))
	}
	if err != nil {
		return err
	}
	return l.locked(ctx, func(tx *store.Tx) error {
		server, err := tx.Server(ctx, id)
		if err != nil {
			return err
		}
		h, err := judge(tx.Reader)
		if err != nil {
			return err
		}
		cause := trust.Cause{Type: trust.EventRegraded}
		if !server.ValidUntil.IsZero() && !l.Now().Before(server.ValidUntil) {
			cause.Type = trust.EventLapsed
		}
		events, err := l.cache(ctx, tx, h, cause)
		if err != nil {
			return err
		}
		return addEvents(ctx, tx, events)
	})
}

// listAsDamaged keeps a server that cannot be judged in the listings, if none of its standings is cached.
func (l *Ledger) listAsDamaged(ctx context.Context, id string, cause error) error {
	cached, err := l.store.Standings(ctx, id)
	if err != nil || len(cached) > 0 {
		return err
	}
	return l.locked(ctx, func(tx *store.Tx) error {
		server, err := tx.Server(ctx, id)
		if err != nil {
			return err
		}
		if err := tx.Invalidate(ctx, id); err != nil {
			return err
		}
		return tx.PutStanding(ctx, new(damaged(id, server.Version, cause)))
	})
}

func damaged(server, version string, cause error) trust.Standing {
	s := trust.Unprobed(server, version)
	s.Reason = &observation.Failure{
		Code: observation.NotProbed, Message: "it cannot be judged: " + cause.Error(),
		Hint: "Run `mcpsonde doctor`, and restore a backup.",
	}
	return s
}
