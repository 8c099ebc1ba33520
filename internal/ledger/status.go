package ledger

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/store"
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

	Verdict  policies.Verdict `json:"verdict,omitempty"`
	Approved bool             `json:"approved"`
	// Digest and Point are those of the evidence that decided the state.
	Digest    string    `json:"digest,omitempty"`
	Point     int64     `json:"point,omitempty"`
	Integrity string    `json:"integrity,omitempty"`
	ChangedAt time.Time `json:"changed_at,omitzero"`
}

// NotProbed is the reason that a server or release has no evidence at all.
func NotProbed() *observation.Failure {
	return &observation.Failure{Code: observation.NotProbed, Message: "it has not been probed", Hint: "Probe it with `mcpsonde probe`, or watch it."}
}

// Status returns the state of a release, or of the server's current one if
// version is "". One that was never probed is insufficient, not an error.
func (l *Ledger) Status(ctx context.Context, server, version string) (Status, error) {
	listed, err := l.Store.Standing(ctx, server, version)
	if errors.Is(err, store.ErrNotFound) {
		return Status{Server: server, Version: version, State: policies.Insufficient, Reason: NotProbed()}, nil
	}
	if err != nil {
		return Status{}, err
	}
	// If either cannot be stored, the pass is stale all the same.
	if l.outdated(listed) && l.rejudge(ctx, server) == nil || l.setBack(listed.Horizon) && l.Doubt(ctx) == nil {
		listed, err = l.Store.Standing(ctx, server, version)
	}
	return l.status(listed), err
}

func (l *Ledger) outdated(row store.Listed) bool {
	return row.Policy != l.Policy.Digest() || l.lapsed(row.LapsesAt)
}

func (l *Ledger) status(row store.Listed) Status {
	s := Status{
		Server: row.Server, Version: row.Version, State: row.State, Reason: row.Reason, Grade: row.Grade, Score: row.Score,
		Verdict: row.Verdict, Approved: row.Approved, Digest: row.Digest, Point: row.Seq, Integrity: row.Integrity,
		ChangedAt: row.ChangedAt,
	}
	if row.Seq == 0 {
		return s
	}
	stale := l.staleness(row)
	if s.ObservedAt, s.Stale = &row.ObservedAt, stale != nil; s.Stale && s.State == policies.Pass {
		s.State, s.Reason, s.Grade, s.Score = policies.Insufficient, stale, nil, nil
	}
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
	horizon, err := l.Store.Horizon(ctx)
	if err != nil {
		return Fleet{}, err
	}
	if l.blind() || l.setBack(horizon) && l.Doubt(ctx) != nil {
		f.StaleBefore = horizon.Add(time.Second)
	}
	rows, err := l.Store.List(ctx, f)
	if err != nil {
		return Fleet{}, err
	}
	fleet := Fleet{Servers: make([]Status, len(rows))}
	for i, row := range rows {
		fleet.Servers[i] = l.status(row)
	}
	fleet.States, err = l.Store.Tally(ctx, f)
	fleet.Total = fleet.States.Of(f.State)
	return fleet, err
}

// Allowed is a release that is fit to install.
type Allowed struct {
	Server  string `json:"server"`
	Version string `json:"version"`
	// Integrity pins the package's bytes, and Digest the evidence.
	Integrity  string         `json:"integrity"`
	Digest     string         `json:"digest"`
	State      policies.State `json:"state"`
	ObservedAt time.Time      `json:"observed_at"`
}

// AllowList is every release that is fit to install, at a moment.
type AllowList struct {
	GeneratedAt time.Time `json:"generated_at"`
	Servers     []Allowed `json:"servers"`
}

// AllowList returns the fresh passes and the fresh approved reviews.
func (l *Ledger) AllowList(ctx context.Context) (AllowList, error) {
	fleet, err := l.Fleet(ctx, store.Filter{EveryRelease: true, Sort: store.ByName})
	allowed := []Allowed{}
	for _, s := range fleet.Servers {
		if !s.Stale && (s.State == policies.Pass || s.State == policies.Review && s.Approved) {
			allowed = append(allowed, Allowed{s.Server, s.Version, s.Integrity, s.Digest, s.State, *s.ObservedAt})
		}
	}
	return AllowList{l.Now().UTC(), allowed}, err
}
