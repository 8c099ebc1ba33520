package store

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"
)

// Watch is a target that the daemon keeps probing.
type Watch struct {
	// ID is its order's key.
	ID     string        `json:"id"`
	Server string        `json:"server"`
	Origin Origin        `json:"origin"`
	Order  Order         `json:"request"`
	Every  time.Duration `json:"every_ns"`

	DueAt    time.Time `json:"due_at,omitzero"`
	PolledAt time.Time `json:"polled_at,omitzero"`
	// RefreshedAt is when its dependencies were last resolved afresh.
	RefreshedAt time.Time `json:"-"`
	// Known is nil before the first poll.
	Known *Known `json:"-"`
	// Error says why the last poll failed.
	Error string `json:"error,omitempty"`
}

// Known is what a package's registry offered at the last poll.
type Known struct {
	Versions []string `json:"versions"`
	Latest   string   `json:"latest"`
}

// Version returns Latest without the digest that follows an image's tag.
func (k Known) Version() string {
	version, _, _ := strings.Cut(k.Latest, "@")
	return version
}

const (
	watchSettings = "id, server, origin, request, every"
	watchColumns  = watchSettings + ", due_at, polled_at, refreshed_at, known, error"
)

func (w *Watch) settings() []any {
	return []any{&w.ID, &w.Server, &w.Origin, asJSON(&w.Order), (*int64)(&w.Every)}
}

func (w *Watch) fields() []any {
	return append(
		w.settings(),
		instant{&w.DueAt},
		instant{&w.PolledAt},
		instant{&w.RefreshedAt},
		asJSON(&w.Known),
		asJSON(&w.Error),
	)
}

// PutWatch stores a watch's settings. One that was there keeps what its polls
// have learnt, and falls due at once if its settings differ.
func (tx *Tx) PutWatch(ctx context.Context, w *Watch) error {
	if _, err := tx.exec(
		ctx,
		`UPDATE watches SET due_at = 0 WHERE id = $1 AND (request <> $2 OR every <> $3)`,
		w.ID,
		asJSON(&w.Order),
		int64(w.Every),
	); err != nil {
		return err
	}
	// What a probe has named keeps its name.
	if old, err := tx.Watch(ctx, w.ID); err == nil && strings.HasPrefix(old.Server, "local:") {
		w.Server = old.Server
	}
	return tx.put(ctx, "watches", "id", watchSettings, w.settings())
}

// NameWatch gives a watch on a local path the id that its probe has found.
func (tx *Tx) NameWatch(ctx context.Context, id, server string) error {
	_, err := tx.exec(ctx, `UPDATE watches SET server = $2 WHERE id = $1`, id, server)
	return err
}

// RemoveWatch removes a watch, and cancels the probes that only it was waiting for.
func (tx *Tx) RemoveWatch(ctx context.Context, w *Watch, now time.Time) error {
	_, err := tx.exec(ctx, `DELETE FROM watches WHERE id = $1`, w.ID)
	if err == nil {
		_, err = tx.exec(
			ctx,
			`UPDATE jobs SET status = 'failed', finished_at = $3, error = '"it was cancelled, because its watch was removed"'
			WHERE finished_at = 0 AND (watch = $1
			OR server = $2 AND origin = 'watch' AND NOT EXISTS (SELECT 1 FROM watches WHERE server = $2))`,
			w.ID,
			w.Server,
			at(now),
		)
	}
	return err
}

// Watch returns a watch, or [ErrNotFound].
func (r Reader) Watch(ctx context.Context, id string) (Watch, error) {
	return one[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE id = $1`, id)
}

// Watches returns the watches whose ID is above after, all of them if limit is 0.
func (r Reader) Watches(ctx context.Context, after string, limit int) ([]Watch, error) {
	return all[Watch](
		ctx,
		r,
		`SELECT `+watchColumns+` FROM watches WHERE id > $1 ORDER BY id LIMIT $2`,
		after,
		cmp.Or(limit, math.MaxInt32),
	)
}

// SearchWatches returns a page of the watches whose server's id holds a text, by server.
func (r Reader) SearchWatches(ctx context.Context, text string, offset, limit int) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE lower(server) LIKE $1 ESCAPE '\'
		ORDER BY server, id LIMIT $2 OFFSET $3`, holding(text), limit, offset)
}

// WatchesOf returns a server's watches.
func (r Reader) WatchesOf(ctx context.Context, server string) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE server = $1 ORDER BY id`, server)
}

// StalledWatches returns up to limit watches whose last poll failed or that have
// brought no result yet, the failed ones first. A watch on a local path may know
// no server's id, so a job that is done counts as its result.
func (r Reader) StalledWatches(ctx context.Context, limit int) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches w WHERE error <> '""'
		OR NOT EXISTS (SELECT 1 FROM points p WHERE p.server = w.server) AND server NOT IN (SELECT server FROM jobs WHERE status = 'done')
		ORDER BY error = '""', server, id LIMIT $1`, limit)
}

// DueWatches returns up to limit watches that should be polled, the most
// overdue first. One that was polled in the future is due: the clock has gone back.
func (r Reader) DueWatches(ctx context.Context, now time.Time, limit int) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE due_at <= $1 OR polled_at > $3
		ORDER BY due_at LIMIT $2`, at(now), limit, at(now.Add(ClockSlack)))
}

// PutPoll stores the outcome of a poll. It returns [ErrNotFound] if the watch
// has been removed, or polled by another process since lastPolled.
func (tx *Tx) PutPoll(ctx context.Context, w *Watch, lastPolled time.Time) error {
	n, err := tx.exec(
		ctx,
		`UPDATE watches SET due_at = $3, polled_at = $4, refreshed_at = $5, known = $6, error = $7 WHERE id = $1 AND polled_at = $2`,
		w.ID,
		at(lastPolled),
		at(w.DueAt),
		at(w.PolledAt),
		at(w.RefreshedAt),
		asJSON(&w.Known),
		asJSON(&w.Error),
	)
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}
