// Package store keeps evidence, judgements and decisions in SQLite or
// PostgreSQL. The same SQL serves both. It knows nothing of how to judge.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrNotFound is returned for a look-up that matches nothing.
var ErrNotFound = errors.New("not found")

// ErrWriting is wrapped by the error for a write that the database did not take.
var ErrWriting = errors.New("writing to the store")

// Store is an open database. It is safe for concurrent use, also by several
// processes. Its own methods read; [Store.Update] gives the ones that write.
type Store struct {
	Reader
	reads, writes *sql.DB
	// One of pool and path is set.
	pool *pgxpool.Pool
	path string
	// scratch is the folder of a copy, which goes when the store is closed.
	scratch string
}

// Reader holds the queries that change nothing.
type Reader struct{ db querier }

// Tx is a transaction, which sees its own writes.
type Tx struct{ Reader }

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// IsPostgres reports whether a location names a PostgreSQL database rather
// than a SQLite file.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens the database at a file path or a postgres:// URL, and creates or
// migrates its tables.
func Open(ctx context.Context, location string) (*Store, error) {
	open, name := openSQLite, location
	if IsPostgres(location) {
		open, name = openPostgres, "PostgreSQL" // the URL may hold a password
	}
	s, err := open(ctx, location)
	if err == nil {
		err = s.prepare(ctx)
	}
	// SQLite says no more than "disk I/O error" when it cannot grow its index file.
	if lite, ok := errors.AsType[*sqlite.Error](err); ok && lite.Code() == sqlite3.SQLITE_IOERR_SHMSIZE {
		err = fmt.Errorf("the disk is full: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the store (%s): %w", name, err)
	}
	return s, nil
}

// prepare makes a store that has just been opened ready for use. If it cannot, it closes the store.
func (s *Store) prepare(ctx context.Context) error {
	s.db = s.reads
	if !s.Shared() {
		s.db = &prepared{DB: s.reads, statements: map[string]*sql.Stmt{}}
	}
	if err := s.migrate(ctx); err != nil {
		_ = s.Close()
		return err
	}
	return nil
}

func openSQLite(_ context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	dsn := (&url.URL{Scheme: "file", Path: path}).String() + "?_pragma=busy_timeout(60000)"
	reads, err := sql.Open("sqlite", dsn+"&_pragma=query_only(1)")
	if err != nil {
		return nil, err
	}
	reads.SetMaxOpenConns(4)
	reads.SetMaxIdleConns(4)
	// Writers take the lock at BEGIN, since one that has read first cannot wait
	// for it. With one connection, those in this process queue instead of polling.
	writes, err := sql.Open("sqlite", dsn+"&_pragma=foreign_keys(1)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	writes.SetMaxOpenConns(1)
	return &Store{reads: reads, writes: writes, path: path}, nil
}

func openPostgres(ctx context.Context, location string) (*Store, error) {
	config, err := pgxpool.ParseConfig(location)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(location, "pool_max_conns") {
		config.MaxConns = 12
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, err
	}
	db := stdlib.OpenDBFromPool(pool)
	return &Store{reads: db, writes: db, pool: pool}, nil
}

// Close releases the database.
func (s *Store) Close() error {
	err := errors.Join(s.reads.Close(), s.writes.Close())
	if s.pool != nil {
		s.pool.Close()
	}
	if s.scratch != "" {
		err = errors.Join(err, os.RemoveAll(s.scratch))
	}
	return err
}

// Shared reports whether the database is PostgreSQL, which other hosts can use.
func (s *Store) Shared() bool { return s.pool != nil }

// Path returns a SQLite database's file.
func (s *Store) Path() string { return s.path }

// Handles returns the connections for a job queue to share: the pool for
// PostgreSQL, and otherwise nil and SQLite's one writer.
func (s *Store) Handles() (*pgxpool.Pool, *sql.DB) { return s.pool, s.writes }

// Update runs change in one transaction: all of it is stored, or none. It runs
// change again if the transaction lost a race with another.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	for attempt := 1; ; attempt++ {
		if err := s.update(ctx, change); attempt == 3 || !lostRace(err) {
			return err
		}
	}
}

// lostRace recognises a deadlock, and a blob that one transaction dropped while
// another began to use it. SQLite has one writer, so it has neither.
func lostRace(err error) bool {
	const deadlock, foreignKey = "40P01", "23503"
	pg, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (pg.Code == deadlock || pg.Code == foreignKey)
}

func (s *Store) update(ctx context.Context, change func(*Tx) error) error {
	tx, err := s.writes.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrWriting, err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(&Tx{Reader{tx}}); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("%w: %w", ErrWriting, err)
	}
	return nil
}

// View runs read against one unchanging state of the database.
func (s *Store) View(ctx context.Context, read func(Reader) error) error {
	options := &sql.TxOptions{ReadOnly: true}
	if s.pool != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	tx, err := s.reads.BeginTx(ctx, options)
	if err != nil {
		return fmt.Errorf("reading the store: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	return read(Reader{tx})
}
