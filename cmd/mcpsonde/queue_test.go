package main

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func firstPage(d *program.Daemon) string {
	_, page := d.Do(http.MethodGet, "/", "")
	return page
}

func TestARefusedGuardIsQueuedAndAnnounced(t *testing.T) {
	t.Parallel()
	endpoint, hooks, team := remote.Start(t, remote.Honest), newReceiver(t, 0), program.NewHost(t)
	endpoint.Require("a key")
	wantProbe(t, team, policies.Insufficient, endpoint.URL)
	team.Configure("webhooks: [%s]", strings.Replace(hooks.setting, "{", "{format: slack, ", 1))
	d, user := team.Serve(), laptop(t, team)

	// Neither wrapping a configuration nor a page in a browser launches anything.
	config := t.TempDir() + "/mcp.json"
	must(t, os.WriteFile(config, []byte(`{"mcpServers": {"keyed": {"url": "`+endpoint.URL+`"}}}`), 0o600))
	user.Run(0, "guard", "wrap", config, "--daemon", d.URL)
	d.Do(
		http.MethodGet,
		"/api/v1/guard?launching=true&server="+url.QueryEscape(endpoint.URL),
		"",
		"Sec-Fetch-Site: cross-site",
	)
	if page := firstPage(d); !strings.Contains(page, "Nothing needs you") {
		t.Fatalf("before any launch, the first page is\n%s", page)
	}

	for range 2 {
		wantRefusal(t, user.Command("guard", "--daemon", d.URL, endpoint.URL), 1, "to review it")
	}
	host, err := os.Hostname()
	must(t, err)
	if page := firstPage(
		d,
	); !strings.Contains(page, "Refused 2 times to laptops") ||
		!strings.Contains(page, "<code>"+host) {
		t.Errorf("the first page is\n%s", page)
	}
	if alert := hooks.await(t, 1)[0]; !strings.Contains(alert, "A guard asked for "+endpoint.URL) {
		t.Errorf("the alert is %s", alert)
	}
	team.Run(0, "deny", endpoint.URL, "--reason", "no contract", "--by", "reviewer")
	if alert := hooks.await(t, 2)[1]; !strings.Contains(alert, "reviewer denied") ||
		!strings.Contains(alert, "no contract") {
		t.Errorf("the alert is %s", alert)
	}
	if page := firstPage(d); !strings.Contains(page, "Nothing needs you") {
		t.Errorf("after the denial, the first page is\n%s", page)
	}
}

func TestBrokenWatchesAreQueuedUntilTheyWork(t *testing.T) {
	t.Parallel()
	_, host := withRegistry(t)
	endpoint := remote.Start(t, remote.Honest)
	host.Run(0, "watch", "add", "npm:missing", endpoint.URL, "--every", "200ms", "--deep=false")
	d := host.Serve()
	awaitState(t, d, endpoint.URL, "", policies.Pass)
	endpoint.Require("a key")
	problems := func() map[string]observation.FailureCode {
		found := map[string]observation.FailureCode{}
		for _, w := range printed[struct{ Watches []ledger.WatchStatus }](t, host, "watch", "ls").Watches {
			if w.Problem != nil && w.Problem.Hint != "" {
				found[w.Server] = w.Problem.Code
			}
		}
		return found
	}
	program.Eventually(t, "both watches have their problem", func() bool {
		found := problems()
		return found["npm:missing"] == ledger.PollFailed && found[endpoint.URL] == observation.AuthRequired
	})
	if page := firstPage(d); strings.Count(page, "is failing") != 2 {
		t.Errorf("the first page is\n%s", page)
	}
	if listed := host.Run(0, "watch", "ls"); !strings.Contains(listed, "spelling") {
		t.Errorf("the watches are\n%s", listed)
	}
	endpoint.Require("")
	host.Run(0, "watch", "rm", "npm:missing")
	program.Eventually(t, "the queue is empty", func() bool { return strings.Contains(firstPage(d), "Nothing needs you") })
}
