package main

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

func TestTheDaemonComesUpWhenItsDatabaseDoes(t *testing.T) {
	t.Parallel()
	cluster := databases.NewCluster(t)
	cluster.Crash(t)
	host := program.NewHost(t, "MCPSONDE_DATABASE="+cluster.URL("postgres"))
	server, worker := host.Launch("serve", "--listen", "127.0.0.1:0"), host.Launch("worker")
	stopped := host.Launch("worker")
	for _, d := range []*program.Daemon{server, worker, stopped} {
		d.AwaitLog("waiting for the database")
	}
	if status := stopped.Stop(); status != 0 {
		t.Errorf("told to stop while it waits, it exits with %d", status)
	}
	server.FindURL()
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 503, "/api/v1/state?server=npm:a": 503} {
		if got, _ := server.Do(http.MethodGet, path, ""); got != want {
			t.Errorf("while it waits, %s answers %d", path, got)
		}
	}

	cluster.Start(t)
	server.AwaitLog("msg=ready")
	worker.AwaitLog("msg=ready")
	if got, why := server.Do(http.MethodGet, "/readyz", ""); got != http.StatusOK {
		t.Errorf("with the database back, /readyz answers %d: %s", got, why)
	}

	// A database that answers and refuses is not waited for.
	serveOn := func(database string) []string {
		return []string{"serve", "--listen=127.0.0.1:0", "--database", database}
	}
	wantUsageError(t, host, `database "absent" does not exist`, serveOn(cluster.URL("absent"))...)
	conn, err := pgx.Connect(t.Context(), cluster.URL("postgres"))
	must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)`)
	must(t, err)
	wantUsageError(t, host, "written by a newer mcpsonde", serveOn(cluster.URL("postgres"))...)
	cluster.RequirePasswords(t)
	wrong := strings.Replace(cluster.URL("postgres"), "test@", "test:wrong@", 1)
	wantUsageError(t, host, "password authentication failed", serveOn(wrong)...)
}

func TestAReloadThatIsRefusedFails(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t)
	pid := strconv.Itoa(host.Serve().PID())
	for setting, cause := range map[string]string{
		"webhooks: [{url: 'https://a.test', secret: '${env:ABSENT}'}]": "ABSENT",
		"policy_file: absent.yaml":                                     "absent.yaml",
		"database: other.db":                                           "only with a restart",
		"watches: [{target: left-pad}]":                                "watch 1",
	} {
		host.Configure("%s", setting)
		wantUsageError(t, host, cause, "reload-daemon", pid)
	}
	host.Configure("require_approval: true")
	host.Run(0, "reload-daemon", pid)

	host.Configure("watches: [{target: left-pad}]")
	wantUsageError(t, host, "watch 1", "serve", "--check")
}
