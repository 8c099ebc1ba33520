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

// Status is the stored state of a release, as other tools read it.
type Status struct {
	Server     string               `json:"server"`
	Version    string               `json:"version"`
	State      policies.State       `json:"state"`
	Reason     *observation.Failure `json:"reason"`
	Grade      *string              `json:"grade"`
	Score      *int                 `json:"score"`
	ObservedAt *time.Time           `json:"observed_at"`
	// Stale is set when the last probe is older than the greatest age allowed.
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
	if l.lapsed(listed.LapsesAt) {
		if err := l.rejudge(ctx, server); err != nil {
			return Status{}, err
		}
		return l.Status(ctx, server, version)
	}
	return l.listed(listed), nil
}

func (l *Ledger) listed(row store.Listed) Status {
	s := l.status(row.Standing)
	s.ChangedAt = row.ChangedAt
	return s
}

func (l *Ledger) status(s store.Standing) Status {
	status := Status{
		Server: s.Server, Version: s.Version, State: s.State, Reason: s.Reason, Grade: s.Grade, Score: s.Score,
		ObservedAt: &s.ObservedAt, Stale: s.ObservedAt.Before(l.staleBefore()),
		Verdict: s.Verdict, Approved: s.Approved, Digest: s.Digest, Point: s.Seq, Integrity: s.Integrity,
	}
	if status.Stale && s.State == policies.Pass {
		status.State, status.Grade, status.Score = policies.Insufficient, nil, nil
		status.Reason = &observation.Failure{
			Code:    observation.Stale,
			Message: fmt.Sprintf("it passed on %s, which is too long ago", s.ObservedAt.Format(time.DateOnly)),
			Hint:    "Probe it again, watch it, or raise max_age in the configuration.",
		}
	}
	return status
}

func (l *Ledger) staleBefore() time.Time {
	if l.MaxAge == 0 {
		return time.Time{}
	}
	return l.Now().Add(-l.MaxAge)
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
	lapsed, err := l.Store.Lapsed(ctx, l.Now())
	if err != nil {
		return Fleet{}, err
	}
	for _, id := range lapsed {
		if err := l.rejudge(ctx, id); err != nil {
			return Fleet{}, err
		}
	}
	f.StaleBefore = l.staleBefore()
	rows, err := l.Store.List(ctx, f)
	if err != nil {
		return Fleet{}, err
	}
	fleet := Fleet{Servers: make([]Status, len(rows))}
	for i, row := range rows {
		fleet.Servers[i] = l.listed(row)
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
