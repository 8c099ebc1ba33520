package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"
)

// A record lists pointers to its fields in the order of its table's columns,
// which serves both as a query's destinations and as an insert's arguments.
type record[T any] interface {
	*T
	fields() []any
}

// each visits the rows of a query one at a time. visit must not use the store.
func each[T any, R record[T]](ctx context.Context, r Reader, visit func(T), query string, args ...any) error {
	rows, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return fmt.Errorf("reading the store: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var row T
		if err := rows.Scan(R(&row).fields()...); err != nil {
			return fmt.Errorf("reading the store: %w", err)
		}
		visit(row)
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("reading the store: %w", err)
	}
	return nil
}

func all[T any, R record[T]](ctx context.Context, r Reader, query string, args ...any) ([]T, error) {
	found := []T{}
	if err := each[T, R](ctx, r, func(row T) { found = append(found, row) }, query, args...); err != nil {
		return nil, err
	}
	return found, nil
}

func one[T any, R record[T]](ctx context.Context, r Reader, query string, args ...any) (T, error) {
	found, err := all[T, R](ctx, r, query, args...)
	var none T
	if err != nil {
		return none, err
	}
	if len(found) == 0 {
		return none, ErrNotFound
	}
	return found[0], nil
}

// convert returns what a function makes of each row, never nil.
func convert[From, To any](rows []From, to func(From) To) []To {
	converted := make([]To, len(rows))
	for i, row := range rows {
		converted[i] = to(row)
	}
	return converted
}

// prepared keeps the statements of SQLite's readers, as pgx does by itself:
// parsing one costs more than running it. No query has a value written into
// it, so there are only so many.
type prepared struct {
	*sql.DB
	mu         sync.Mutex
	statements map[string]*sql.Stmt
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (_ *sql.Rows, err error) {
	p.mu.Lock()
	statement := p.statements[query]
	if statement == nil {
		statement, err = p.PrepareContext(ctx, query)
		p.statements[query] = statement
	}
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	// These reads are brief, and watching for a cancellation takes two goroutines.
	return statement.QueryContext(context.WithoutCancel(ctx), args...)
}

// cell is a row of one column.
type cell[T any] struct{ value T }

func (c *cell[T]) fields() []any { return []any{&c.value} }

func column[T any](ctx context.Context, r Reader, query string, args ...any) ([]T, error) {
	cells, err := all[cell[T]](ctx, r, query, args...)
	return convert(cells, func(c cell[T]) T { return c.value }), err
}

func scalar[T any](ctx context.Context, r Reader, query string, args ...any) (T, error) {
	c, err := one[cell[T]](ctx, r, query, args...)
	return c.value, err
}

// exec runs a statement and returns the number of rows that it changed.
func (tx *Tx) exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := tx.db.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrWriting, err)
	}
	return result.RowsAffected()
}

// put inserts a row, or replaces the one with the same key.
func (tx *Tx) put(ctx context.Context, table, key, columns string, values []any) error {
	var updates []string
	for c := range strings.SplitSeq(columns, ", ") {
		updates = append(updates, c+" = excluded."+c)
	}
	query := insert(table, columns) + " ON CONFLICT (" + key + ") DO UPDATE SET " + strings.Join(updates, ", ")
	_, err := tx.exec(ctx, query, values...)
	return err
}

func insert(table, columns string) string {
	return "INSERT INTO " + table + " (" + columns + ") VALUES (" + placeholders(0, strings.Count(columns, ",")+1) + ")"
}

// next returns a counter's next value, and holds the counter until commit.
func (tx *Tx) next(ctx context.Context, counter string) (int64, error) {
	return scalar[int64](ctx, tx.Reader, `INSERT INTO counters (name, value) VALUES ($1, 1)
		ON CONFLICT (name) DO UPDATE SET value = counters.value + 1 RETURNING value`, counter)
}

// instant stores a time as microseconds since 1970, and the zero time as 0.
type instant struct{ t *time.Time }

func at(t time.Time) instant { return instant{&t} }

func (i instant) Value() (driver.Value, error) {
	if i.t.IsZero() {
		return int64(0), nil
	}
	return i.t.UnixMicro(), nil
}

func (i instant) Scan(src any) error {
	micros, ok := src.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", src)
	}
	*i.t = time.Time{}
	if micros != 0 {
		*i.t = time.UnixMicro(micros).UTC()
	}
	return nil
}

// document stores a value as JSON text. That also keeps a server's text, with
// any NUL in it, acceptable to PostgreSQL.
type document[T any] struct{ v *T }

func asJSON[T any](v *T) document[T] { return document[T]{v} }

func (d document[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(d.v)
	return string(text), err
}

func (d document[T]) Scan(src any) error {
	text, ok := src.(string)
	if !ok {
		return fmt.Errorf("a document is stored as %T", src)
	}
	return json.Unmarshal([]byte(text), d.v)
}
