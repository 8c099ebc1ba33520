package store

import (
	"context"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Cached is a release's cached standing, with what is kept about its server.
type Cached struct {
	trust.Standing
	// Key and ValidUntil say whether the standing still holds.
	Key                   string
	ValidUntil, ChangedAt time.Time
	// LastProbeAt is the latest time of any probe whose time is not in doubt.
	LastProbeAt     time.Time
	Watched, Hidden bool
}

func (c *Cached) fields() []any {
	// The body comes first: the two columns after it can be changed in place.
	return []any{
		asJSON(&c.Standing), instant{&c.ObservedAt}, &c.Doubted,
		&c.Key, instant{&c.ValidUntil}, instant{&c.ChangedAt}, instant{&c.LastProbeAt}, &c.Watched, &c.Hidden,
	}
}

const (
	selectLastProbe = `SELECT coalesce(max(observed_at), 0) FROM standings WHERE doubted = FALSE`
	watched         = `EXISTS (SELECT 1 FROM watches w WHERE w.server = s.id)`
	hidden          = `(hidden AND NOT ` + watched + `)`
	fromCached      = ` FROM servers s JOIN standings t ON t.server = s.id `
	cachedColumns   = `body, observed_at, t.doubted, policy, lapses_at, changed_at, (` + selectLastProbe + `), ` +
		watched + `, ` + hidden
	selectCached = `SELECT ` + cachedColumns + fromCached
)

// Standing returns a release's standing, or the server's own if version is "". It
// returns [ErrNotFound] if none is cached.
func (r Reader) Standing(ctx context.Context, server, version string) (Cached, error) {
	return one[Cached](ctx, r, selectCached+`WHERE s.id = $1 AND t.version = coalesce(nullif($2, ''), s.version)`,
		server, version)
}

// Standings returns the standing of each of a server's releases.
func (r Reader) Standings(ctx context.Context, server string) ([]trust.Standing, error) {
	rows, err := all[Cached](ctx, r, selectCached+`WHERE s.id = $1`, server)
	return convert(rows, func(c Cached) trust.Standing { return c.Standing }), err
}

// Search visits the standings of the servers whose id holds a text, in any case: that of
// every release, or only the current one's. visit must not use the store.
func (r Reader) Search(ctx context.Context, text string, everyRelease bool, visit func(Cached)) error {
	releases := `t.version = s.version AND `
	if everyRelease {
		releases = ""
	}
	return each(ctx, r, visit, selectCached+`WHERE `+releases+`lower(s.id) LIKE $1 ESCAPE '\'`, containsPattern(text))
}

// containsPattern returns the LIKE pattern for lower-case text that holds another.
func containsPattern(text string) string {
	return "%" + strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(strings.ToLower(text)) + "%"
}

// Unanswered returns the standings that wait for an answer from OSV.
func (r Reader) Unanswered(ctx context.Context) ([]Cached, error) {
	return all[Cached](ctx, r, selectCached+`WHERE unanswered = TRUE`)
}

// PutStanding caches a standing.
func (tx *Tx) PutStanding(ctx context.Context, s *trust.Standing) error {
	return tx.put(ctx, "standings", "server, version", "server, version, observed_at, doubted, denied, unanswered, body",
		[]any{s.Server, s.Version, at(s.ObservedAt), s.Doubted, s.Denial != nil, s.Unanswered, asJSON(s)})
}

// DropStanding removes the standing of a release that was awaited in vain.
func (tx *Tx) DropStanding(ctx context.Context, server, version string) error {
	_, err := tx.exec(ctx, `DELETE FROM standings WHERE server = $1 AND version = $2`, server, version)
	return err
}

// LastProbeAt returns the latest time of any probe whose time is not in doubt.
func (r Reader) LastProbeAt(ctx context.Context) (time.Time, error) {
	micros, err := scalar[int64](ctx, r, selectLastProbe)
	return time.UnixMicro(micros), err
}

// NoteClockSetBack marks the time of every probe so far as not to be trusted.
func (tx *Tx) NoteClockSetBack(ctx context.Context) error {
	if _, err := tx.exec(ctx, `UPDATE points SET doubted = TRUE WHERE doubted = FALSE`); err != nil {
		return err
	}
	_, err := tx.exec(ctx, `UPDATE standings SET doubted = TRUE WHERE doubted = FALSE`)
	return err
}

// CountProbedAfter counts the servers whose current release was probed after a time.
func (r Reader) CountProbedAfter(ctx context.Context, after time.Time) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*)`+fromCached+`WHERE t.version = s.version AND observed_at > $1`, at(after))
}

// CountHidden counts the servers that are hidden.
func (r Reader) CountHidden(ctx context.Context) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*) FROM servers s WHERE `+hidden)
}
