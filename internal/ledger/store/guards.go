package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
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

// Summary returns a point's observation without its lists, code facts and dependencies.
func (r Reader) Summary(ctx context.Context, server string, point int64) (observation.Observation, error) {
	return r.core(ctx, &trust.Point{Server: server, Seq: point})
}
