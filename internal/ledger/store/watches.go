package store

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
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
	// LastProbe is nil until a probe with its arguments has ended.
	LastProbe *ProbeOutcome `json:"-"`
}

// ProbeOutcome is how a probe ended. With neither Failure nor Fault, it listed the server's tools.
type ProbeOutcome struct {
	Version string `json:"version,omitempty"`
	// Failure says why the server gave no list, and Fault why we could not probe it.
	Failure *observation.Failure `json:"failure,omitempty"`
	Fault   string               `json:"fault,omitempty"`
	// FailingSince is when the first of the probes in a row that failed did so.
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// Failed reports whether the probe brought no tool list.
func (o ProbeOutcome) Failed() bool { return o.Failure != nil || o.Fault != "" }

// CurrentProbe returns the outcome of the last probe, unless another release has come out since.
func (w *Watch) CurrentProbe() ProbeOutcome {
	if w.LastProbe == nil || !w.follows(w.LastProbe.Version) {
		return ProbeOutcome{}
	}
	return *w.LastProbe
}

// FailingSince returns when the watch's probes began to fail, or zero.
func (w *Watch) FailingSince() time.Time { return w.CurrentProbe().FailingSince }

// follows reports whether a version is the one that the watch's target now stands for, as far as is known.
func (w *Watch) follows(version string) bool {
	return w.Known == nil || version == "" || version == w.Known.Version()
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
	watchColumns  = watchSettings + ", due_at, polled_at, refreshed_at, known, error, last_probe"
)

func (w *Watch) settings() []any {
	return []any{&w.ID, &w.Server, &w.Origin, asJSON(&w.Order), (*int64)(&w.Every)}
}

func (w *Watch) fields() []any {
	return append(w.settings(), instant{&w.DueAt}, instant{&w.PolledAt}, instant{&w.RefreshedAt}, asJSON(&w.Known),
		asJSON(&w.Error), asJSON(&w.LastProbe))
}

// NoteOutcome tells each watch that starts a server as a job did how that job ended.
func (tx *Tx) NoteOutcome(ctx context.Context, job *Job, outcome ProbeOutcome) error {
	watches, err := tx.WatchesOf(ctx, job.Server)
	if err != nil {
		return err
	}
	for _, w := range watches {
		asWatched := job.Order
		asWatched.Target, asWatched.Range = w.Order.Target, ""
		if asWatched.Key() != w.ID || !w.follows(outcome.Version) {
			continue
		}
		outcome.FailingSince = time.Time{}
		if outcome.Failed() {
			outcome.FailingSince = cmp.Or(w.FailingSince(), job.FinishedAt.UTC())
		}
		if _, err := tx.exec(ctx, `UPDATE watches SET last_probe = $2 WHERE id = $1`, w.ID, asJSON(&outcome)); err != nil {
			return err
		}
	}
	return nil
}

// PutWatch stores a watch's settings. One that was there keeps what its polls
// have learnt, and falls due at once if its settings differ.
func (tx *Tx) PutWatch(ctx context.Context, w *Watch) error {
	const dueIfChanged = `UPDATE watches SET due_at = 0 WHERE id = $1 AND (request <> $2 OR every <> $3)`
	if _, err := tx.exec(ctx, dueIfChanged, w.ID, asJSON(&w.Order), int64(w.Every)); err != nil {
		return err
	}
	// A watch on a path learns its server's id from a probe, so the stored id is kept.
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
	if _, err := tx.exec(ctx, `DELETE FROM watches WHERE id = $1`, w.ID); err != nil {
		return err
	}
	const cancelJobs = `UPDATE jobs
		SET status = 'failed', finished_at = $3, error = '"it was cancelled, because its watch was removed"'
		WHERE finished_at = 0 AND (watch = $1
		OR server = $2 AND origin = 'watch' AND NOT EXISTS (SELECT 1 FROM watches WHERE server = $2))`
	_, err := tx.exec(ctx, cancelJobs, w.ID, w.Server, at(now))
	return err
}

// Watch returns a watch, or [ErrNotFound].
func (r Reader) Watch(ctx context.Context, id string) (Watch, error) {
	return one[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE id = $1`, id)
}

// Watches returns the watches whose ID is above after, all of them if limit is 0.
func (r Reader) Watches(ctx context.Context, after string, limit int) ([]Watch, error) {
	const query = `SELECT ` + watchColumns + ` FROM watches WHERE id > $1 ORDER BY id LIMIT $2`
	return all[Watch](ctx, r, query, after, cmp.Or(limit, math.MaxInt32))
}

// SearchWatches returns a page of the watches whose server's id holds a text, by server.
func (r Reader) SearchWatches(ctx context.Context, text string, offset, limit int) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE lower(server) LIKE $1 ESCAPE '\'
		ORDER BY server, id LIMIT $2 OFFSET $3`, containsPattern(text), limit, offset)
}

// WatchesOf returns a server's watches.
func (r Reader) WatchesOf(ctx context.Context, server string) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE server = $1 ORDER BY id`, server)
}

// FailingWatches returns the watches whose last poll or probe failed, of one server or, if server is "", of all.
func (r Reader) FailingWatches(ctx context.Context, server string) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches WHERE $1 IN ('', server) AND (
		error <> '""' OR last_probe LIKE '%"failing_since"%'
		OR id IN (SELECT watch FROM jobs WHERE finished_at = 0 AND failures > 0)) ORDER BY id`, server)
}

// AwaitedWatches returns up to limit watches that have brought no result yet, and whose polls work. A
// watch on a local path may know no server's id, so a job that is done counts as its result.
func (r Reader) AwaitedWatches(ctx context.Context, limit int) ([]Watch, error) {
	return all[Watch](ctx, r, `SELECT `+watchColumns+` FROM watches w WHERE error = '""' AND last_probe = 'null'
		AND NOT EXISTS (SELECT 1 FROM points p WHERE p.server = w.server)
		AND server NOT IN (SELECT server FROM jobs WHERE status = 'done' OR finished_at = 0 AND failures > 0)
		ORDER BY server, id LIMIT $1`, limit)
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
	const query = `UPDATE watches SET due_at = $3, polled_at = $4, refreshed_at = $5, known = $6, error = $7 WHERE id = $1 AND polled_at = $2`
	n, err := tx.exec(ctx, query, w.ID, at(lastPolled), at(w.DueAt), at(w.PolledAt), at(w.RefreshedAt), asJSON(&w.Known),
		asJSON(&w.Error))
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}
