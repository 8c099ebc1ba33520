package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Standing is the state of one release over all of its points.
type Standing struct {
	Server, Version string
	// Seq is the point that decided the state, and Digest that point's.
	Seq               int64
	State             policies.State
	Reason            *observation.Failure
	Score             *int
	Grade             *string
	Verdict           policies.Verdict
	Approved          bool
	Digest, Integrity string
	// ObservedAt is zero for a release that awaits its first probe.
	ObservedAt time.Time
	// Doubted is set when the clock has been put back since then.
	Doubted bool

	// Place rises with the order of a server's releases.
	Place  int64
	Target Target
	// RestsOn is the approval that covers it, or 0, and RestsOnVersion that one's release.
	RestsOn        int64
	RestsOnVersion string
	// Headline says in one line what there is to review.
	Headline string
	// ReleasedAt is when its bytes came out. WaitingSince is when the server last
	// ceased to be fine, if this release is not.
	ReleasedAt, WaitingSince time.Time
}

const (
	standingFacts = "seq, state, reason, score, grade, verdict, approved, digest, integrity, observed_at, doubted, " +
		"place, target, target_version, rests_on, rests_on_version, headline, released_at, waiting_since"
	standingColumns = "server, version, " + standingFacts
)

func (s *Standing) fields() []any {
	return []any{
		&s.Server, &s.Version, &s.Seq, &s.State, asJSON(&s.Reason), &s.Score, &s.Grade,
		&s.Verdict, &s.Approved, &s.Digest, &s.Integrity, instant{&s.ObservedAt}, &s.Doubted,
		&s.Place, &s.Target.Server, &s.Target.Version, &s.RestsOn, &s.RestsOnVersion, asJSON(&s.Headline),
		instant{&s.ReleasedAt}, instant{&s.WaitingSince},
	}
}

// PutStanding stores a standing.
func (tx *Tx) PutStanding(ctx context.Context, s *Standing) error {
	return tx.put(ctx, "standings", "server, version", standingColumns, s.fields())
}

// DropStanding removes the standing of a release that was awaited in vain.
func (tx *Tx) DropStanding(ctx context.Context, server, version string) error {
	_, err := tx.exec(ctx, `DELETE FROM standings WHERE server = $1 AND version = $2`, server, version)
	return err
}

const selectHorizon = `SELECT coalesce(max(observed_at), 0) FROM standings WHERE doubted = FALSE`

// Horizon returns the latest time of any probe whose time is not in doubt.
func (r Reader) Horizon(ctx context.Context) (time.Time, error) {
	micros, err := scalar[int64](ctx, r, selectHorizon)
	return time.UnixMicro(micros), err
}

// Doubt marks the time of every probe so far as not to be trusted.
func (tx *Tx) Doubt(ctx context.Context) error {
	_, err := tx.exec(ctx, `UPDATE standings SET doubted = TRUE WHERE doubted = FALSE`)
	return err
}

// Ahead counts the servers whose current release was probed after a time.
func (r Reader) Ahead(ctx context.Context, after time.Time) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*)`+fromListed+`WHERE t.version = s.version AND observed_at > $1`, at(after))
}
