package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Format returns the version of the tables that this release writes.
func Format() int {
	files, _ := migrations.ReadDir("migrations")
	return len(files)
}

func (s *Store) migrate(ctx context.Context, location string) error {
	// A new database has no such table. Any other failure recurs below.
	var found int
	_ = s.reads.QueryRowContext(ctx, `SELECT max(version_id) FROM goose_db_version`).Scan(&found)
	if found > Format() {
		return fmt.Errorf("it was written by a newer mcpsonde (format %d; this one reads up to %d), so upgrade mcpsonde; nothing was changed", found, Format())
	}
	if found == Format() {
		return nil
	}
	if s.pool != nil {
		locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
		if err != nil {
			return err
		}
		return s.up(ctx, goose.DialectPostgres, goose.WithSessionLocker(locker))
	}

	// Processes that find a new folder at the same moment take turns.
	turn, err := os.OpenFile(location+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := syscall.Flock(int(turn.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := s.writes.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	return s.up(ctx, goose.DialectSQLite3)
}

func (s *Store) up(ctx context.Context, dialect goose.Dialect, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, s.writes, files, options...)
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
