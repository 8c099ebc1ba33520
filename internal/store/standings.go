package store

import (
	"context"
	"strings"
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
}

const standingColumns = "server, version, seq, state, reason, score, grade, verdict, approved, digest, integrity, observed_at, doubted"

func (s *Standing) fields() []any {
	return []any{
		&s.Server, &s.Version, &s.Seq, &s.State, asJSON(&s.Reason), &s.Score, &s.Grade,
		&s.Verdict, &s.Approved, &s.Digest, &s.Integrity, instant{&s.ObservedAt}, &s.Doubted,
	}
}

// Standings returns the standing of each of a server's releases.
func (r Reader) Standings(ctx context.Context, server string) ([]Standing, error) {
	return all[Standing](ctx, r, `SELECT `+standingColumns+` FROM standings WHERE server = $1`, server)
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

// Listed is a standing with what its freshness depends on.
type Listed struct {
	Standing
	Policy                       string
	LapsesAt, ChangedAt, Horizon time.Time
}

func (l *Listed) fields() []any {
	return append(l.Standing.fields(), &l.Policy, instant{&l.LapsesAt}, instant{&l.ChangedAt}, instant{&l.Horizon})
}

const (
	selectListed = `SELECT t.server, t.version, seq, state, reason, score, grade, verdict, approved, digest, integrity,
		observed_at, doubted, policy, lapses_at, changed_at, (` + selectHorizon + `)`
	fromListed = ` FROM servers s JOIN standings t ON t.server = s.id `
)

// Standing returns a release's standing, or the server's own if version is "".
// It returns [ErrNotFound] for one that was never probed.
func (r Reader) Standing(ctx context.Context, server, version string) (Listed, error) {
	return one[Listed](ctx, r, selectListed+fromListed+`WHERE s.id = $1 AND t.version = coalesce(nullif($2, ''), s.version)`, server, version)
}

// Sort is a way to sort servers.
type Sort string

// The ways to sort. The zero value is ByAttention.
const (
	ByAttention Sort = "attention"
	ByName      Sort = "name"
	ByScore     Sort = "score"
	ByChange    Sort = "changed"
	ByProbe     Sort = "probed"
)

// Filter chooses and sorts standings.
type Filter struct {
	// Search is part of the server's id, in any case.
	Search string
	State  policies.State
	// A pass counts as insufficient if it is from before StaleBefore, if that is
	// set and its time is in doubt, or if it was not judged by Policy.
	StaleBefore time.Time
	Policy      string
	// EveryRelease lists all releases, not only each server's current one.
	EveryRelease bool
	Sort         Sort
	// Limit 0 means no limit.
	Offset, Limit int
}

const (
	freshState = `CASE WHEN state = 'pass' AND (observed_at < $1 OR doubted AND $1 > 0 OR policy <> $4)
		THEN 'insufficient' ELSE state END`
	matching = `WHERE ($2 OR t.version = s.version) AND lower(s.id) LIKE $3 ESCAPE '\' `
)

func (f Filter) args() []any {
	literal := strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(strings.ToLower(f.Search))
	return []any{at(f.StaleBefore), f.EveryRelease, "%" + literal + "%", f.Policy}
}

func (o Sort) clause() string {
	switch o {
	case ByName:
		return ""
	case ByScore:
		return "coalesce(score, 101), "
	case ByChange:
		return "changed_at DESC, "
	case ByProbe:
		return "observed_at DESC, "
	default:
		// An approved review has had its attention.
		return `CASE WHEN state = 'fail' THEN 0 WHEN state = 'review' AND NOT approved THEN 1
			WHEN ` + freshState + ` = 'insufficient' THEN 2 WHEN state = 'review' THEN 3 ELSE 4 END, changed_at DESC, `
	}
}

// List returns the standings that a filter chooses.
func (r Reader) List(ctx context.Context, f Filter) ([]Listed, error) {
	query := selectListed + fromListed + matching + `AND $5 IN ('', ` + freshState + `) ORDER BY ` + f.Sort.clause() + `s.id, t.version`
	args := append(f.args(), string(f.State))
	if f.Limit > 0 {
		query, args = query+` LIMIT $6 OFFSET $7`, append(args, f.Limit, f.Offset)
	}
	return all[Listed](ctx, r, query, args...)
}

// Tally counts standings by state.
type Tally struct {
	Pass         int `json:"pass"`
	Review       int `json:"review"`
	Fail         int `json:"fail"`
	Insufficient int `json:"insufficient"`
}

func (t *Tally) fields() []any { return []any{&t.Pass, &t.Review, &t.Fail, &t.Insufficient} }

// Of returns the count for one state, or for all of them if state is "".
func (t Tally) Of(state policies.State) int {
	switch state {
	case policies.Pass:
		return t.Pass
	case policies.Review:
		return t.Review
	case policies.Fail:
		return t.Fail
	case policies.Insufficient:
		return t.Insufficient
	default:
		return t.Pass + t.Review + t.Fail + t.Insufficient
	}
}

// Tally counts what a filter would choose if it named no state and no page.
func (r Reader) Tally(ctx context.Context, f Filter) (Tally, error) {
	return one[Tally](ctx, r, `SELECT count(*) FILTER (WHERE fresh = 'pass'), count(*) FILTER (WHERE fresh = 'review'),
		count(*) FILTER (WHERE fresh = 'fail'), count(*) FILTER (WHERE fresh = 'insufficient')
		FROM (SELECT `+freshState+` AS fresh`+fromListed+matching+`) AS chosen`, f.args()...)
}
