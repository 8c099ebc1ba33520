package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Use is a release that a guard has asked about.
type Use struct {
	Server, Version   string
	AskedAt, QueuedAt time.Time
}

func (u *Use) fields() []any {
	return []any{&u.Server, &u.Version, instant{&u.AskedAt}, instant{&u.QueuedAt}}
}

const selectUses = `SELECT server, version, asked_at, queued_at FROM uses `

// Use returns the record of a release, or [ErrNotFound].
func (r Reader) Use(ctx context.Context, server, version string) (Use, error) {
	return one[Use](ctx, r, selectUses+`WHERE server = $1 AND version = $2`, server, version)
}

// UsesSince returns the releases that were asked about after a time.
func (r Reader) UsesSince(ctx context.Context, since time.Time) ([]Use, error) {
	return all[Use](ctx, r, selectUses+`WHERE asked_at > $1 ORDER BY server, version`, at(since))
}

// VersionsInUse returns those of a server that were asked about after a time.
func (r Reader) VersionsInUse(ctx context.Context, server string, since time.Time) ([]string, error) {
	return column[string](ctx, r, `SELECT version FROM uses WHERE server = $1 AND asked_at > $2`, server, at(since))
}

// NoteUse stores that a release was asked about.
func (tx *Tx) NoteUse(ctx context.Context, server, version string, now time.Time) error {
	return tx.put(ctx, "uses", "server, version", "server, version, asked_at", []any{server, version, at(now)})
}

// NoteUseQueued stores that a release is being probed again.
func (tx *Tx) NoteUseQueued(ctx context.Context, u Use, now time.Time) error {
	_, err := tx.exec(ctx, `UPDATE uses SET queued_at = $3 WHERE server = $1 AND version = $2`,
		u.Server, u.Version, at(now))
	return err
}

// Reported is a definition that a guard has withheld.
type Reported struct {
	Server  string `json:"server"`
	Digest  string `json:"digest"`
	Version string `json:"version"`
	policies.Objection
	// Token names the first to report it, and Times counts the reports.
	Token   string    `json:"token"`
	FirstAt time.Time `json:"first_at"`
	LastAt  time.Time `json:"last_at"`
	Times   int       `json:"times"`
}

const reportColumns = "server, digest, version, objection, token, first_at, last_at, times"

func (r *Reported) fields() []any {
	return []any{
		&r.Server, &r.Digest, &r.Version, asJSON(&r.Objection), &r.Token, instant{&r.FirstAt}, instant{&r.LastAt}, &r.Times,
	}
}

// PutReported stores a definition, or counts one that is known.
func (tx *Tx) PutReported(ctx context.Context, r *Reported) error {
	_, err := tx.exec(ctx, insert("reports", reportColumns)+` ON CONFLICT (server, digest)
		DO UPDATE SET last_at = excluded.last_at, times = reports.times + 1`, r.fields()...)
	return err
}

// openReport holds for a row of reports that nobody has dismissed or approved.
const openReport = `NOT dismissed
	AND NOT EXISTS (SELECT 1 FROM decisions d WHERE d.server = reports.server AND d.subject = reports.digest
		AND d.kind = 'approval' AND d.revoked = 'null')`

// undecidedReport holds for one that waits for a person, because its release is not denied either.
const undecidedReport = openReport + `
	AND NOT EXISTS (SELECT 1 FROM standings t WHERE t.server = reports.server AND t.version = reports.version AND denied)`

// Reports returns up to limit definitions that wait for a person, about one server
// or, if server is "", about any. The oldest are first.
func (r Reader) Reports(ctx context.Context, server string, limit int) ([]Reported, error) {
	return all[Reported](ctx, r, `SELECT `+reportColumns+` FROM reports WHERE $1 IN ('', server) AND `+undecidedReport+`
		ORDER BY first_at, server, digest LIMIT $2`, server, limit)
}

// ReportGroup sums up the definitions of one server, from one token, that wait for a person.
type ReportGroup struct {
	Server, Token string
	Count         int
	Since         time.Time
}

func (g *ReportGroup) fields() []any { return []any{&g.Server, &g.Token, &g.Count, instant{&g.Since}} }

// ReportGroups returns up to limit groups, the longest waiting first.
func (r Reader) ReportGroups(ctx context.Context, limit int) ([]ReportGroup, error) {
	return all[ReportGroup](ctx, r, `SELECT server, token, count(*), min(first_at) FROM reports WHERE `+undecidedReport+`
		GROUP BY server, token ORDER BY 4, 1, 2 LIMIT $1`, limit)
}

// CountWaitingReports counts those of a server's definitions that nobody has dismissed or approved.
func (r Reader) CountWaitingReports(ctx context.Context, server string) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*) FROM reports WHERE server = $1 AND `+openReport, server)
}

// ReportedDigests returns the digest of each of a server's definitions, decided or not.
func (r Reader) ReportedDigests(ctx context.Context, server string) ([]string, error) {
	return column[string](ctx, r, `SELECT digest FROM reports WHERE server = $1`, server)
}

// Reported returns one definition, or [ErrNotFound].
func (r Reader) Reported(ctx context.Context, server, digest string) (Reported, error) {
	return one[Reported](ctx, r, `SELECT `+reportColumns+` FROM reports WHERE server = $1 AND digest = $2`, server, digest)
}

// Dismiss takes a definition off the queue for good.
func (tx *Tx) Dismiss(ctx context.Context, server, digest string) error {
	_, err := tx.exec(ctx, `UPDATE reports SET dismissed = TRUE WHERE server = $1 AND digest = $2`, server, digest)
	return err
}

// DropDismissed forgets the dismissed definitions that nobody has reported since a time.
func (tx *Tx) DropDismissed(ctx context.Context, before time.Time) error {
	_, err := tx.exec(ctx, `DELETE FROM reports WHERE dismissed AND last_at < $1`, at(before))
	return err
}

// Summary returns a point's observation without its lists, code facts and dependencies.
func (r Reader) Summary(ctx context.Context, server string, point int64) (observation.Observation, error) {
	return r.core(ctx, &trust.Point{Server: server, Seq: point})
}
