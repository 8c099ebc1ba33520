package store

import (
	"context"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Server is what is kept about a server as a whole.
type Server struct {
	ID string
	// Version is the release whose standing is the server's.
	Version string
	// Policy is the digest of the policy that it was last judged by.
	Policy string
	// LapsesAt is when a waiver next ends, and its standings with it.
	LapsesAt time.Time
	// ChangedAt is when its state or its tools last changed.
	ChangedAt time.Time
}

const serverColumns = "id, version, policy, lapses_at, changed_at"

func (s *Server) fields() []any {
	return []any{&s.ID, &s.Version, &s.Policy, instant{&s.LapsesAt}, instant{&s.ChangedAt}}
}

// LockServer returns a server, adding it if it is new, and keeps other
// transactions from changing it until this one ends.
func (tx *Tx) LockServer(ctx context.Context, id string) (Server, error) {
	return one[Server](ctx, tx.Reader, `INSERT INTO servers (id) VALUES ($1)
		ON CONFLICT (id) DO UPDATE SET policy = servers.policy RETURNING `+serverColumns, id)
}

// PutServer stores a server.
func (tx *Tx) PutServer(ctx context.Context, s *Server) error {
	return tx.put(ctx, "servers", "id", serverColumns, s.fields())
}

// Outdated returns up to limit servers that were judged by another policy or
// whose waiver has ended since.
func (r Reader) Outdated(ctx context.Context, policy string, now time.Time, limit int) ([]string, error) {
	return column[string](ctx, r, `SELECT id FROM servers WHERE policy <> $1 OR lapses_at BETWEEN 1 AND $2 ORDER BY lapses_at DESC, id LIMIT $3`, policy, at(now), limit)
}

// Lapsed returns the servers whose waiver has ended since they were judged.
func (r Reader) Lapsed(ctx context.Context, now time.Time) ([]string, error) {
	return column[string](ctx, r, `SELECT id FROM servers WHERE lapses_at BETWEEN 1 AND $1`, at(now))
}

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
	ObservedAt        time.Time
}

const standingColumns = "server, version, seq, state, reason, score, grade, verdict, approved, digest, integrity, observed_at"

func (s *Standing) fields() []any {
	return []any{
		&s.Server, &s.Version, &s.Seq, &s.State, asJSON(&s.Reason), &s.Score, &s.Grade,
		&s.Verdict, &s.Approved, &s.Digest, &s.Integrity, instant{&s.ObservedAt},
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

// Listed is a standing with its server's times.
type Listed struct {
	Standing
	LapsesAt, ChangedAt time.Time
}

func (l *Listed) fields() []any {
	return append(l.Standing.fields(), instant{&l.LapsesAt}, instant{&l.ChangedAt})
}

const (
	selectListed = `SELECT t.server, t.version, seq, state, reason, score, grade, verdict, approved, digest, integrity, observed_at, lapses_at, changed_at`
	fromListed   = ` FROM servers s JOIN standings t ON t.server = s.id `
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
	// StaleBefore is the time before which a pass counts as insufficient.
	StaleBefore time.Time
	// EveryRelease lists all releases, not only each server's current one.
	EveryRelease bool
	Sort         Sort
	// Limit 0 means no limit.
	Offset, Limit int
}

const (
	freshState = `CASE WHEN state = 'pass' AND observed_at < $1 THEN 'insufficient' ELSE state END`
	matching   = `WHERE ($2 OR t.version = s.version) AND lower(s.id) LIKE $3 ESCAPE '\' `
)

func (f Filter) args() []any {
	literal := strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(strings.ToLower(f.Search))
	return []any{at(f.StaleBefore), f.EveryRelease, "%" + literal + "%"}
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
	query := selectListed + fromListed + matching + `AND $4 IN ('', ` + freshState + `) ORDER BY ` + f.Sort.clause() + `s.id, t.version`
	args := append(f.args(), string(f.State))
	if f.Limit > 0 {
		query, args = query+` LIMIT $5 OFFSET $6`, append(args, f.Limit, f.Offset)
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
