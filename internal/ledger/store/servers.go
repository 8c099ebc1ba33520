package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Server is what is kept about a server besides its records.
type Server struct {
	ID string
	// Version is the release whose cached standing is the server's.
	Version string
	// Key is the cache's key for its standings, and ValidUntil when they end by the clock, if ever.
	Key        string
	ValidUntil time.Time
	// ChangedAt is when its state or its tools last changed.
	ChangedAt time.Time
	Alerts    trust.AlertLog
	// Hidden keeps it off the first page, until it raises an alert or is watched.
	Hidden bool
}

const serverColumns = "id, version, policy, lapses_at, changed_at, notes, hidden"

func (s *Server) fields() []any {
	return []any{&s.ID, &s.Version, &s.Key, instant{&s.ValidUntil}, instant{&s.ChangedAt}, asJSON(&s.Alerts), &s.Hidden}
}

// Server returns a server, or [ErrNotFound].
func (r Reader) Server(ctx context.Context, id string) (Server, error) {
	return one[Server](ctx, r, `SELECT `+serverColumns+` FROM servers WHERE id = $1`, id)
}

// LockLedger keeps other transactions from changing any history until this one ends. One
// server's facts affect others' answers, so a lock on each would not do.
func (tx *Tx) LockLedger(ctx context.Context) error {
	_, err := tx.next(ctx, "ledger")
	return err
}

// AddServer adds a server if it is new.
func (tx *Tx) AddServer(ctx context.Context, id string) error {
	_, err := tx.exec(ctx, insert("servers", "id, upgrade_stage")+` ON CONFLICT DO NOTHING`, id, StageDone)
	return err
}

// PutServer stores a server that has been added.
func (tx *Tx) PutServer(ctx context.Context, s *Server) error {
	return tx.put(ctx, "servers", "id", serverColumns, s.fields())
}

// Invalidate marks a server's cached standings as out of date.
func (tx *Tx) Invalidate(ctx context.Context, id string) error {
	_, err := tx.exec(ctx, `UPDATE servers SET policy = '' WHERE id = $1`, id)
	return err
}

// Hide hides a server or shows it again.
func (tx *Tx) Hide(ctx context.Context, id string, hidden bool) error {
	_, err := tx.exec(ctx, `UPDATE servers SET hidden = $2 WHERE id = $1`, id, hidden)
	return err
}

const outdated = `(policy <> $1 OR lapses_at BETWEEN 1 AND $2
	OR NOT EXISTS (SELECT 1 FROM standings t WHERE t.server = id) AND EXISTS (SELECT 1 FROM points p WHERE p.server = id))`

// Outdated returns up to limit servers whose cached standings have another key, have ended or are missing.
func (r Reader) Outdated(ctx context.Context, key string, now time.Time, limit int) ([]string, error) {
	return column[string](ctx, r, `SELECT id FROM servers WHERE `+outdated+` ORDER BY lapses_at DESC, id LIMIT $3`,
		key, at(now), limit)
}

// IsOutdated reports whether [Reader.Outdated] would return a server.
func (r Reader) IsOutdated(ctx context.Context, key string, now time.Time, id string) (bool, error) {
	found, err := column[string](ctx, r, `SELECT id FROM servers WHERE id = $3 AND `+outdated, key, at(now), id)
	return len(found) > 0, err
}
