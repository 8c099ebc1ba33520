// Package databases gives tests an empty database of each kind that the store supports.
package databases

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Each runs test once with a new SQLite file and once with a new PostgreSQL database.
func Each(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite returns the path of a database that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "mcpsonde.db") }

// Postgres creates a database on the server that MCPSONDE_TEST_POSTGRES names,
// for as long as the test runs. Without one it skips the test, or in CI fails it.
func Postgres(t testing.TB) string {
	t.Helper()
	server := os.Getenv("MCPSONDE_TEST_POSTGRES")
	if server == "" {
		if os.Getenv("CI") == "true" {
			t.Fatal("MCPSONDE_TEST_POSTGRES is not set")
		}
		t.Skip("set MCPSONDE_TEST_POSTGRES to a postgres:// URL to test on PostgreSQL")
	}
	location, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	run := func(statement string) {
		conn, err := pgx.Connect(context.Background(), server)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close(context.Background()) }()
		if _, err := conn.Exec(context.Background(), statement); err != nil {
			t.Fatal(err)
		}
	}
	name := "test_" + strings.ToLower(rand.Text())
	run("CREATE DATABASE " + name)
	t.Cleanup(func() { run("DROP DATABASE " + name + " WITH (FORCE)") })
	location.Path = "/" + name
	return location.String()
}
