package store

import (
	"context"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
)

// Listed is a standing with all else that the answer on it depends on.
type Listed struct {
	Standing
	Policy                       string
	LapsesAt, ChangedAt, Horizon time.Time
	// Denial is the first that reaches it, or 0.
	Denial int64
	// Current is set for the release that speaks for its server.
	Current, Watched, Hidden bool
}

func (l *Listed) fields() []any {
	return append(l.Standing.fields(), &l.Policy, instant{&l.LapsesAt}, instant{&l.ChangedAt}, instant{&l.Horizon},
		&l.Denial, &l.Current, &l.Watched, &l.Hidden)
}

const (
	fromBans = ` FROM bans b WHERE b.server = t.server AND b.version IN ('', t.version)
		OR b.server = t.target AND b.version IN ('', t.target_version)`
	denied       = `(EXISTS (SELECT 1 FROM bans) AND EXISTS (SELECT 1` + fromBans + `))`
	watched      = `EXISTS (SELECT 1 FROM watches w WHERE w.server = s.id)`
	hidden       = `(hidden AND NOT ` + watched + `)`
	selectListed = `SELECT t.server, t.version, ` + standingFacts + `, policy, lapses_at, changed_at, (` + selectHorizon + `),
		(SELECT coalesce(min(decision), 0)` + fromBans + `), t.version = s.version, ` + watched + `, ` + hidden
	fromListed = ` FROM servers s JOIN standings t ON t.server = s.id `
)

// Standings returns the standing of each of a server's releases, oldest first.
func (r Reader) Standings(ctx context.Context, server string) ([]Listed, error) {
	return all[Listed](ctx, r, selectListed+fromListed+`WHERE s.id = $1 ORDER BY place`, server)
}

// Aliases returns the current standing of every other server that is the same
// package or remote as this one.
func (r Reader) Aliases(ctx context.Context, server string) ([]Listed, error) {
	const targets = `(SELECT target FROM standings WHERE server = $1 AND target <> '')`
	return all[Listed](ctx, r, selectListed+fromListed+`WHERE t.version = s.version AND s.id <> $1
		AND (target = $1 OR target IN `+targets+` OR s.id IN `+targets+`) ORDER BY s.id`, server)
}

// Undecided returns up to limit servers that wait for a person, the longest
// waiting first. With passes set, so does a pass that rests on no approval.
func (r Reader) Undecided(ctx context.Context, passes bool, limit int) ([]Listed, error) {
	return all[Listed](ctx, r, selectListed+fromListed+`WHERE t.version = s.version
		AND (state = 'fail' AND NOT approved OR rests_on = 0 AND (state = 'review' OR state = 'pass' AND $1))
		AND NOT `+denied+` AND NOT `+hidden+` ORDER BY waiting_since, s.id LIMIT $2`, passes, limit)
}

// Standing returns a release's standing, or the server's own if version is "".
// It returns [ErrNotFound] for one that was never probed.
func (r Reader) Standing(ctx context.Context, server, version string) (Listed, error) {
	return one[Listed](
		ctx,
		r,
		selectListed+fromListed+`WHERE s.id = $1 AND t.version = coalesce(nullif($2, ''), s.version)`,
		server,
		version,
	)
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
	// SkipHidden leaves out the servers that have been hidden.
	SkipHidden bool
	Sort       Sort
	// Limit 0 means no limit.
	Offset, Limit int
}

const (
	freshState = `CASE WHEN ` + denied + ` THEN 'fail'
		WHEN state = 'pass' AND (observed_at < $1 OR doubted AND $1 > 0 OR policy <> $4)
		THEN 'insufficient' ELSE state END`
	matching = `WHERE ($2 OR t.version = s.version) AND lower(s.id) LIKE $3 ESCAPE '\' AND NOT ($5 AND ` + hidden + `) `
)

func (f Filter) args() []any {
	return []any{at(f.StaleBefore), f.EveryRelease, holding(f.Search), f.Policy, f.SkipHidden}
}

// holding returns the LIKE pattern for lower-case text that holds another.
func holding(text string) string {
	return "%" + strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(strings.ToLower(text)) + "%"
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
		// What is denied or approved has had its attention.
		return `CASE WHEN ` + denied + ` THEN 4 WHEN state = 'fail' THEN 0 WHEN state = 'review' AND rests_on = 0 THEN 1
			WHEN ` + freshState + ` = 'insufficient' THEN 2 WHEN state = 'review' THEN 3 ELSE 5 END, changed_at DESC, `
	}
}

// List returns the standings that a filter chooses.
func (r Reader) List(ctx context.Context, f Filter) ([]Listed, error) {
	query := selectListed + fromListed + matching + `AND $6 IN ('', ` + freshState + `) ORDER BY ` + f.Sort.clause() + `s.id, t.version`
	args := append(f.args(), string(f.State))
	if f.Limit > 0 {
		query, args = query+` LIMIT $7 OFFSET $8`, append(args, f.Limit, f.Offset)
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

// CountHidden counts the servers that are hidden.
func (r Reader) CountHidden(ctx context.Context) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*) FROM servers s WHERE `+hidden)
}
