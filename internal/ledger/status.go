package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Status is the answer on a release, with how its server is followed.
type Status struct {
	trust.Answer
	ChangedAt time.Time `json:"changed_at,omitzero"`
	Watched   bool      `json:"watched"`
	Hidden    bool      `json:"hidden,omitempty"`
	// Indirect is set if the server is known only through entries that name it.
	Indirect bool `json:"-"`
	// Current is set for the release that represents its server.
	Current bool `json:"-"`
}

// Status returns the answer on a release, or on the server's current one if
// version is "". One that was never probed is insufficient, not an error.
func (l *Ledger) Status(ctx context.Context, server, version string) (Status, error) {
	row, err := l.store.Standing(ctx, server, version)
	if errors.Is(err, store.ErrNotFound) {
		return l.uncachedStatus(ctx, server, version)
	}
	if err != nil {
		return Status{}, err
	}
	c := l.conditionsOf(row, trust.CacheKey(l.Policy))
	// If either cannot be stored, the conditions make a pass stale all the same.
	refreshed := c.Outdated && l.refresh(ctx, trust.NewEvaluator(l.Policy), server) == nil
	doubted := l.storeClockSetBack(ctx, c)
	if refreshed || doubted {
		if row, err = l.store.Standing(ctx, server, version); err != nil {
			return l.uncachedStatus(ctx, server, version)
		}
		c = l.conditionsOf(row, trust.CacheKey(l.Policy))
	}
	return statusOf(row, c), nil
}

// uncachedStatus works an answer out from the facts. Even a release with no evidence can be
// denied, and a version can be spelt otherwise than it is cached.
func (l *Ledger) uncachedStatus(ctx context.Context, server, version string) (Status, error) {
	var row store.Cached
	err := l.view(ctx, server, func(h *trust.History, r store.Reader) error {
		standing := h.Standing(version)
		cached, err := r.Standing(ctx, server, standing.Version)
		if errors.Is(err, store.ErrNotFound) {
			cached.LastProbeAt, err = r.LastProbeAt(ctx)
		}
		row = cached
		row.Standing = standing
		return err
	})
	if errors.Is(err, trust.ErrDamaged) {
		row.Standing, err = damaged(server, version, err), nil
	}
	return statusOf(row, l.conditions(row.LastProbeAt)), err
}

// Unknown returns the status of a name that no server could have.
func (l *Ledger) Unknown(server, version string) Status {
	return Status{Answer: trust.Decide(trust.Unprobed(server, version), l.conditions(time.Time{}))}
}

// conditionsOf returns the present conditions of a cached standing, given the cache's key.
func (l *Ledger) conditionsOf(row store.Cached, key string) trust.Conditions {
	c := l.conditions(row.LastProbeAt)
	c.Outdated = row.Key != key || !row.ValidUntil.IsZero() && !c.Now.Before(row.ValidUntil)
	return c
}

func statusOf(row store.Cached, c trust.Conditions) Status {
	return Status{
		Answer:    trust.Decide(row.Standing, c),
		ChangedAt: row.ChangedAt, Watched: row.Watched, Hidden: row.Hidden, Indirect: row.Indirect, Current: row.Current,
	}
}

// Standings returns the cached standing of each of a server's releases, brought up to date if that can be done.
func (l *Ledger) Standings(ctx context.Context, server string) ([]trust.Standing, error) {
	outdated, err := l.store.IsOutdated(ctx, trust.CacheKey(l.Policy), l.Now(), server)
	if err == nil && outdated {
		err = l.refresh(ctx, trust.NewEvaluator(l.Policy), server)
	}
	// Reading must go on when the cache cannot be brought up to date.
	if errors.Is(err, trust.ErrDamaged) || errors.Is(err, store.ErrWriting) {
		err = nil
	}
	standings, readErr := l.store.Standings(ctx, server)
	switch {
	case ctx.Err() != nil:
		return standings, ctx.Err()
	case readErr != nil:
		return standings, readErr
	}
	return standings, err
}
