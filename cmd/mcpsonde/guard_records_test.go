package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

type launchList struct{ Launches []store.Launch }

func launchesOf(t *testing.T, team *program.Host, args ...string) []store.Launch {
	t.Helper()
	return printed[launchList](t, team, append([]string{"launches"}, args...)...).Launches
}

func reportsOf(t *testing.T, team *program.Host) []store.Reported {
	t.Helper()
	return printed[struct{ Reports []store.Reported }](t, team, "reports").Reports
}

func TestLaunchesAreRecorded(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	databases.Each(t, func(t *testing.T, database string) {
		began, registry := time.Now(), npmregistry.New(t)
		publishRunnable(t, registry, "forecast", "1.0.0", remote.Honest)
		team := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_DATABASE="+database)
		wantProbe(t, team, policies.Pass, "npm:forecast")
		d, user := team.Serve(), laptop(t, team, "npm_config_registry="+registry.URL)
		guard := []string{"guard", "--daemon", d.URL, "--", "npx", "-y"}
		wantVersion(t, user, "1.0.0", append(guard, "forecast", "private-argument")...)
		wantRefusal(t, user.Command(append(guard, "forecast@9.0.0")...), 3, "not allowed")

		launches := launchesOf(t, team)
		if len(launches) != 1 || launches[0].At.Before(began) || launches[0].At.After(time.Now()) {
			t.Fatalf("the launches are %+v", launches)
		}
		host, _ := os.Hostname()
		tree := program.Get[permit.Answer](d, "/guard?server=npm:forecast").Tree
		want := []store.Launch{
			{ID: 1, Server: "npm:forecast", Version: "1.0.0", Tree: tree, Token: "laptops", Host: host, At: launches[0].At},
		}
		if diff := cmp.Diff(want, launches); diff != "" || tree == "" {
			t.Errorf("with the tree %q: %s", tree, diff)
		}
		if table := team.Run(0, "launches", "npm:forecast@1.0.0"); !strings.Contains(table, "laptops") {
			t.Errorf("the table is\n%s", table)
		}
		for query, want := range map[string]int{
			"": 1, "tree=" + tree: 1, "tree=other": 0, "server=npm:forecast": 1, "server=npm:tides": 0, "before=1": 0,
			"server=npm:forecast&version=2.0.0": 0,
		} {
			if got := program.Get[launchList](d, "/launches?"+query).Launches; len(got) != want {
				t.Errorf("%q selects %+v", query, got)
			}
		}
		for header, want := range map[string]int{
			"Authorization: ": http.StatusUnauthorized,
			bearerOf(t, team, "prober", tokens.RoleProbe):    http.StatusForbidden,
			bearerOf(t, team, "reviewer", tokens.RoleDecide): http.StatusOK,
		} {
			if status, reply := d.Do(http.MethodGet, "/api/v1/launches", "", header); status != want {
				t.Errorf("reading gives %d, want %d: %s", status, want, reply)
			}
		}

		backup, other := filepath.Join(t.TempDir(), "backup"), program.NewHost(t)
		team.Run(0, "export", backup)
		other.Run(0, "import", backup)
		if diff := cmp.Diff(want, launchesOf(t, other)); diff != "" {
			t.Error(diff)
		}

		// A launch that is told twice counts once, and goes when its retention ends.
		for range 2 {
			program.Call[permit.Launch](d, http.StatusCreated, http.MethodPost, "/guard/launches?age=200000",
				`{"nonce": "0123456789abcdef", "server": "npm:tides", "host": "\u001b[2J"}`)
		}
		if table := team.Run(0, "launches"); strings.Count(table, "npm:tides") != 1 || strings.Contains(table, "\x1b") {
			t.Errorf("the table is %q", table)
		}
		d.Stop()
		team.Configure("retention: {launches: 2d}")
		team.Serve()
		program.Eventually(t, "the old launch is dropped", func() bool { return cmp.Equal(want, launchesOf(t, team)) })
	})
}

func TestWhatTheDaemonCouldNotTakeIsSentLater(t *testing.T) {
	t.Parallel()
	endpoint, team := remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	front, user := startFront(t, team.Serve()), laptop(t, team)
	list := func() *session {
		s := startSession(t, user.Command("guard", "--daemon", front.URL, endpoint.URL))
		s.open()
		s.tools()
		return s
	}
	endpoint.Serve(remote.Poisoned)
	front.status.Store(http.StatusServiceUnavailable)
	if s := list(); s.end() != 0 || !strings.Contains(s.said(), "will be reported at the next launch") {
		t.Errorf("the guard said:\n%s", s.said())
	}
	endpoint.Serve(remote.Honest)
	front.status.Store(http.StatusTooManyRequests)
	list()
	front.status.Store(0)
	program.Eventually(t, "both launches and the report have arrived", func() bool {
		return len(launchesOf(t, team)) == 2 && len(reportsOf(t, team)) == 1
	})
}

func postReport(d *program.Daemon, bearer, server string, names ...string) (int, string) {
	var withheld []string
	for _, name := range names {
		withheld = append(withheld, fmt.Sprintf(`{"list": "/tools", "name": %q, "message": "new", "definition": {}}`, name))
	}
	body := fmt.Sprintf(`{"server": %q, "withheld": [%s]}`, server, strings.Join(withheld, ","))
	return d.Do(http.MethodPost, "/api/v1/guard/reports", body, bearer)
}

func TestTwoHundredGuardsShareAToken(t *testing.T) {
	t.Parallel()
	endpoint, team := remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	d, user := team.Serve(), laptop(t, team)
	endpoint.Serve(remote.Poisoned)
	const batches = 20
	for batch := range batches {
		var guards []*session
		for range 10 {
			guards = append(guards, startSession(t, user.Command("guard", "--daemon", d.URL, endpoint.URL)))
		}
		for _, s := range guards {
			s.open()
			s.tools()
		}
		// A guard that ends on a busy machine leaves what it has not sent to the next, so the last ones wait.
		if batch == batches-1 {
			program.Eventually(t, "every launch and report has arrived", func() bool {
				reports := reportsOf(t, team)
				return len(launchesOf(t, team)) >= 200 && len(reports) > 0 && reports[0].Times >= 200
			})
		}
		for _, s := range guards {
			s.end()
		}
	}
	launches, reports := launchesOf(t, team), reportsOf(t, team)
	if len(launches) != 200 || len(reports) != 1 || reports[0].Times < 200 {
		t.Errorf("%d launches are on record, and the reports %+v", len(launches), reports)
	}
}

func TestDismissedReportsLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	databases.Each(t, testDismissedReportsLeaveRoom)
}

func testDismissedReportsLeaveRoom(t *testing.T, database string) {
	endpoint, team := remote.Start(t, remote.Honest), program.NewHost(t, "MCPSONDE_DATABASE="+database)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	d, bearer := team.Serve(), bearerOf(t, team, "laptops", tokens.RoleGuard)
	var guards sync.WaitGroup
	for i := range 250 {
		guards.Go(func() {
			status, reply := postReport(d, bearer, endpoint.URL, fmt.Sprint("a", i), fmt.Sprint("b", i))
			if status != http.StatusAccepted {
				t.Errorf("a report gets %d: %s", status, reply)
			}
		})
	}
	guards.Wait()
	if status, _ := postReport(d, bearer, endpoint.URL, "late"); status != http.StatusBadRequest {
		t.Errorf("with 500 waiting, another gets %d", status)
	}
	team.Run(0, "reports", endpoint.URL, "--dismiss", reportsOf(t, team)[0].Digest)
	if status, reply := postReport(d, bearer, endpoint.URL, "late"); status != http.StatusAccepted {
		t.Errorf("after a dismissal, another gets %d: %s", status, reply)
	}
}
