package store

import (
	"context"
	"errors"
	"time"
)

// ClockSlack is how far the clocks of hosts that share a store may differ.
const ClockSlack = 5 * time.Minute

// HoldLease takes or renews a lease until the given time, and reports whether
// holder has it. It cannot take one that another holds until after now, unless
// that was by a clock which has since been set back.
func (tx *Tx) HoldLease(ctx context.Context, name, holder string, now, until time.Time) (bool, error) {
	n, err := tx.exec(ctx, `INSERT INTO leases (name, holder, ends_at) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET holder = $2, ends_at = $3 WHERE leases.holder = $2 OR leases.ends_at NOT BETWEEN $4 AND $5`,
		name, holder, at(until), at(now), at(until.Add(ClockSlack)))
	return n == 1, err
}

// ReleaseLeases ends a holder's leases, and forgets those that ended before a time.
func (tx *Tx) ReleaseLeases(ctx context.Context, holder string, endedBefore time.Time) error {
	_, err := tx.exec(ctx, `DELETE FROM leases WHERE holder = $1 OR ends_at < $2`, holder, at(endedBefore))
	return err
}

// LeaseHolders returns the processes that hold a lease, and so are alive.
func (r Reader) LeaseHolders(ctx context.Context, now time.Time) ([]string, error) {
	const query = `SELECT DISTINCT holder FROM leases WHERE ends_at BETWEEN $1 AND $2`
	return column[string](ctx, r, query, at(now), at(now.Add(2*ClockSlack)))
}

// Mark reads how far something has got, and reports whether it has started.
func Mark[T any](ctx context.Context, r Reader, name string) (value T, found bool, err error) {
	text, err := scalar[string](ctx, r, `SELECT value FROM marks WHERE name = $1`, name)
	if errors.Is(err, ErrNotFound) {
		return value, false, nil
	}
	if err != nil {
		return value, true, err
	}
	err = asJSON(&value).Scan(text)
	return value, true, err
}

// Marks returns the values of the marks whose names begin with a prefix.
func Marks[T any](ctx context.Context, r Reader, prefix string) ([]T, error) {
	texts, err := column[string](ctx, r, `SELECT value FROM marks WHERE substr(name, 1, length($1)) = $1`, prefix)
	values := make([]T, len(texts))
	for i, text := range texts {
		err = errors.Join(err, asJSON(&values[i]).Scan(text))
	}
	return values, err
}

// RemoveMark removes a mark, if it is there.
func (tx *Tx) RemoveMark(ctx context.Context, name string) error {
	_, err := tx.exec(ctx, `DELETE FROM marks WHERE name = $1`, name)
	return err
}

// PutMark stores how far something has got.
func PutMark[T any](ctx context.Context, tx *Tx, name string, value T) error {
	return tx.put(ctx, "marks", "name", "name, value", []any{name, asJSON(&value)})
}
