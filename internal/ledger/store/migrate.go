package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Format returns the version of the tables that this release writes.
func Format() int {
	files, _ := migrations.ReadDir("migrations")
	return len(files)
}

func (s *Store) migrate(ctx context.Context) error {
	// A new database has no such table. Any other failure recurs below.
	var found int
	_ = s.reads.QueryRowContext(ctx, `SELECT max(version_id) FROM goose_db_version`).Scan(&found)
	if found > Format() {
		return fmt.Errorf(
			"it was written by a newer mcpsonde (format %d; this one reads up to %d), so upgrade mcpsonde; nothing was changed",
			found,
			Format(),
		)
	}
	if found == Format() {
		return nil
	}
	return s.Exclusively(ctx, func() error {
		dialect := goose.DialectPostgres
		if !s.Shared() {
			dialect = goose.DialectSQLite3
			if _, err := s.writes.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
				return err
			}
		}
		files, err := fs.Sub(migrations, "migrations")
		if err != nil {
			return err
		}
		provider, err := goose.NewProvider(dialect, s.writes, files)
		if err != nil {
			return err
		}
		_, err = provider.Up(ctx)
		return err
	})
}

// Exclusively runs a migration while no other process runs one.
func (s *Store) Exclusively(ctx context.Context, migrate func() error) error {
	if s.Shared() {
		// The lock ends with the connection, which is therefore not the pool's.
		conn, err := pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
		if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtext('mcpsonde'))`); err != nil {
			return err
		}
		return migrate()
	}
	lock, err := os.OpenFile(s.path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return migrate()
}
