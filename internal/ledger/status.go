package ledger

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Status is the stored state of a release, as other tools read it.
type Status struct {
	Server     string               `json:"server"`
	Version    string               `json:"version"`
	State      policies.State       `json:"state"`
	Reason     *observation.Failure `json:"reason"`
	Grade      *string              `json:"grade"`
	Score      *int                 `json:"score"`
	ObservedAt *time.Time           `json:"observed_at"`
	// Stale is set when the last probe is older than the greatest age allowed, or
	// cannot be shown not to be.
	Stale bool `json:"stale"`
	// Allowed says whether the release may be used, all decisions and settings considered.
	Allowed bool      `json:"allowed"`
	Why     store.Why `json:"why"`

	Verdict  policies.Verdict `json:"verdict,omitempty"`
	Approved bool             `json:"approved"`
	// Digest and Point are those of the evidence that decided the state.
	Digest    string    `json:"digest,omitempty"`
	Point     int64     `json:"point,omitempty"`
	Integrity string    `json:"integrity,omitempty"`
	ChangedAt time.Time `json:"changed_at,omitzero"`
	Watched   bool      `json:"watched"`
	Hidden    bool      `json:"hidden,omitempty"`
}

// NotProbed is the reason that a server or release has no evidence at all.
func NotProbed() *observation.Failure {
	return &observation.Failure{
		Code:    observation.NotProbed,
		Message: "it has not been probed",
		Hint:    "Probe it with `mcpsonde probe`, or watch it.",
	}
}

// Status returns the state of a release, or of the server's current one if
// version is "". One that was never probed is insufficient, not an error.
func (l *Ledger) Status(ctx context.Context, server, version string) (Status, error) {
	listed, err := l.store.Standing(ctx, server, version)
	if errors.Is(err, store.ErrNotFound) {
		listed = unprobed(server, version)
		listed.Denial, err = l.store.DenialOf(ctx, server, version, store.Target{})
		return l.status(listed), err
	}
	if err != nil {
		return Status{}, err
	}
	// If either cannot be stored, the pass is stale all the same.
	if l.outdated(listed) && l.rejudge(ctx, server) == nil || l.setBack(listed.Horizon) && l.Doubt(ctx) == nil {
		listed, err = l.store.Standing(ctx, server, version)
	}
	return l.status(listed), err
}

func unprobed(server, version string) store.Listed {
	return store.Listed{
		Standing: store.Standing{Server: server, Version: version, State: policies.Insufficient, Reason: NotProbed()},
	}
}

// Unknown returns the status of a name that no server could have.
func (l *Ledger) Unknown(server, version string) Status { return l.status(unprobed(server, version)) }

// stateOf returns a release's state with any denial, whatever its age.
func stateOf(row store.Listed) policies.State {
	if row.Denial != 0 {
		return policies.Fail
	}
	return row.State
}

func (l *Ledger) outdated(row store.Listed) bool {
	return row.Policy != l.Policy.Digest() || l.lapsed(row.LapsesAt)
}

func (l *Ledger) status(row store.Listed) Status {
	s := Status{
		Server: row.Server, Version: row.Version, State: stateOf(row), Reason: row.Reason, Grade: row.Grade, Score: row.Score,
		Verdict: row.Verdict, Approved: row.Approved, Digest: row.Digest, Point: row.Seq, Integrity: row.Integrity,
		ChangedAt: row.ChangedAt, Watched: row.Watched, Hidden: row.Hidden,
	}
	if row.Seq != 0 {
		stale := l.staleness(row)
		if s.ObservedAt, s.Stale = &row.ObservedAt, stale != nil; s.Stale && s.State == policies.Pass {
			s.State, s.Reason, s.Grade, s.Score = policies.Insufficient, stale, nil, nil
		}
	}
	s.Allowed, s.Why = l.allows(row, s.Stale)
	return s
}

// Fleet is a page of servers.
type Fleet struct {
	Servers []Status `json:"servers"`
	// Total counts all that match, and States those that match the search alone.
	Total  int         `json:"total"`
	States store.Tally `json:"states"`
}

// Fleet lists servers by their stored state.
func (l *Ledger) Fleet(ctx context.Context, f store.Filter) (Fleet, error) {
	// A server that cannot be judged again is listed as stale, and hides no other.
	if _, err := l.Rejudge(ctx, math.MaxInt32); ctx.Err() != nil {
		return Fleet{}, cmp.Or(err, ctx.Err())
	}
	f.Policy, f.StaleBefore = l.Policy.Digest(), l.staleBefore()
	horizon, err := l.store.Horizon(ctx)
	if err != nil {
		return Fleet{}, err
	}
	if l.blind() || l.setBack(horizon) && l.Doubt(ctx) != nil {
		f.StaleBefore = horizon.Add(time.Second)
	}
	rows, err := l.store.List(ctx, f)
	if err != nil {
		return Fleet{}, err
	}
	fleet := Fleet{Servers: make([]Status, len(rows))}
	for i, row := range rows {
		fleet.Servers[i] = l.status(row)
	}
	fleet.States, err = l.store.Tally(ctx, f)
	fleet.Total = fleet.States.Of(f.State)
	return fleet, err
}
