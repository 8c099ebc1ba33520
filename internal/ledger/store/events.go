package store

import (
	"context"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

type eventRow trust.Event

func (e *eventRow) fields() []any { return []any{asJSON(e)} }

func (r Reader) events(ctx context.Context, condition string, args ...any) ([]trust.Event, error) {
	rows, err := all[eventRow](ctx, r, `SELECT body FROM events WHERE `+condition, args...)
	return convert(rows, func(e eventRow) trust.Event { return trust.Event(e) }), err
}

// AddEvent stores an event and sets its ID. It holds back other transactions'
// events until this one ends, so it should come last.
func (tx *Tx) AddEvent(ctx context.Context, e *trust.Event) (err error) {
	if e.ID, err = tx.next(ctx, "event"); err != nil {
		return err
	}
	_, err = tx.exec(ctx, insert("events", "id, server, alert, body"), e.ID, e.Server, e.Alert, asJSON(e))
	return err
}

// Events returns up to limit events whose ID is above after, oldest first.
func (r Reader) Events(ctx context.Context, after int64, limit int) ([]trust.Event, error) {
	return r.events(ctx, `id > $1 ORDER BY id LIMIT $2`, after, limit)
}

// LatestAlerts returns up to limit alerts, newest first, about one server or,
// if server is "", about any.
func (r Reader) LatestAlerts(ctx context.Context, server string, limit int) ([]trust.Event, error) {
	return r.events(ctx, `alert AND $1 IN ('', server) ORDER BY id DESC LIMIT $2`, server, limit)
}

// LastEvent returns the newest event's ID, or 0 if there is none.
func (r Reader) LastEvent(ctx context.Context) (int64, error) {
	return scalar[int64](ctx, r, `SELECT coalesce(max(id), 0) FROM events`)
}
