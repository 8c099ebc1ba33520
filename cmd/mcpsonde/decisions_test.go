package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

const (
	shellTool = `{"name":"run","description":"Runs a shell command.","inputSchema":{"type":"object","properties":{"command":{"type":"string"}}}}`
	mailTool  = `{"name":"send_email","description":"Sends an email.","inputSchema":{"type":"object","properties":{"to":{"type":"string"},"body":{"type":"string"}}}}`
)

func honestAnd(tools ...string) string {
	return strings.TrimSuffix(remote.Honest, "]") + "," + strings.Join(tools, ",") + "]"
}

// decide makes a decision, and returns its id.
func decide(t *testing.T, host *program.Host, args ...string) string {
	t.Helper()
	return fmt.Sprint(
		printed[ledger.Decided](t, host, append(args, "--reason", "a test", "--by", "reviewer")...).Decision.ID,
	)
}

// wantWhy takes the code for each of forecast's releases from 1.0.0 on, and checks the allow-list against them.
func wantWhy(t *testing.T, host *program.Host, codes ...string) {
	t.Helper()
	var allowed, listed []string
	for i, want := range codes {
		s := printed[ledger.Status](t, host, "status", fmt.Sprint(forecast, "@1.0.", i))
		if s.Why.Code != want || s.Why.Message == "" || s.Allowed != (want == "pass" || strings.HasPrefix(want, "approv")) {
			t.Errorf("%s is %s, allowed %t because %+v; want %s", s.Version, s.State, s.Allowed, s.Why, want)
		}
		if s.Allowed {
			allowed = append(allowed, s.Version)
		}
	}
	for _, release := range printed[ledger.AllowList](t, host, "allowlist").Servers {
		listed = append(listed, release.Version)
	}
	if fmt.Sprint(listed) != fmt.Sprint(allowed) {
		t.Errorf("the allow-list has %v, and status allows %v", listed, allowed)
	}
}

func TestApprovalsCarryAndEveryDecisionCanBeUndone(t *testing.T) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, database string) {
		registry := npmregistry.New(t)
		host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_DATABASE="+database)
		release := func(version, tools string, want policies.State) {
			publish(t, registry, "forecast", version, tools)
			wantProbe(t, host, want, forecast)
		}
		release("1.0.0", remote.Honest, policies.Pass)
		release("1.0.1", honestAnd(shellTool), policies.Review)
		wantWhy(t, host, "pass", "needs_review")
		approval := decide(t, host, "approve", forecast+"@1.0.1")
		release("1.0.2", honestAnd(shellTool), policies.Review)
		why := wantStatus(t, host, forecast, policies.Review).Why
		if fmt.Sprint(why.Decision) != approval || why.Version != "1.0.1" {
			t.Errorf("1.0.2 rests on %+v", why)
		}
		release("1.0.3", honestAnd(shellTool, mailTool), policies.Review)
		wantWhy(t, host, "pass", "approved", "approval_carried", "needs_review")

		decide(t, host, "revoke", approval)
		host.Run(2, "revoke", approval, "--reason", "again")
		wantWhy(t, host, "pass", "needs_review", "needs_review", "needs_review")

		score := *wantStatus(t, host, forecast+"@1.0.0", policies.Pass).Score
		denial := decide(t, host, "deny", forecast)
		wantWhy(t, host, "denied", "denied", "denied", "denied", "denied")
		if s := wantStatus(t, host, forecast+"@1.0.0", policies.Fail); *s.Score != score {
			t.Errorf("the denial moved the score from %d to %d", score, *s.Score)
		}
		if report := host.Run(1, "score", forecast+"@1.0.0"); !strings.Contains(report, "Denied") {
			t.Errorf("the report does not tell of the denial:\n%s", report)
		}

		// The records go with an export.
		token := bearerOf(t, host, "auditor", tokens.RoleRead)
		backup, moved := filepath.Join(t.TempDir(), "backup"), program.NewHost(t)
		host.Run(0, "export", backup)
		moved.Run(0, "import", backup)
		wantWhy(t, moved, "denied")
		decide(t, moved, "revoke", denial)
		wantWhy(t, moved, "pass", "needs_review", "needs_review", "needs_review", "not_probed")
		made := printed[struct{ Decisions []trust.Decision }](t, moved, "decisions", forecast).Decisions
		if len(made) != 2 || made[0].Kind != trust.Approval || made[1].Kind != trust.Denial ||
			made[0].Revoked.By != "reviewer" {
			t.Errorf("the decisions are %+v", made)
		}
		if status, _ := moved.Serve().Do(http.MethodGet, "/api/v1/decisions", "", token); status != http.StatusOK {
			t.Errorf("the token answers %d in the new store", status)
		}
	})
}

func TestAnApprovalStopsAtANewPublisher(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	for i, publisher := range []string{"first", "first", "second", "first"} {
		version := fmt.Sprint("1.0.", i)
		publish(t, registry, "forecast", version, honestAnd(shellTool))
		registry.Amend("forecast", version, npmregistry.Fields{"_npmUser": npmregistry.Fields{"name": publisher}})
		wantProbe(t, host, policies.Review, forecast)
	}
	decide(t, host, "approve", forecast+"@1.0.0")
	wantWhy(t, host, "approved", "approval_carried", "needs_review", "needs_review")
}

func TestATeamCanAskForMore(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	for i, age := range []time.Duration{100 * time.Hour, 90 * time.Hour, time.Hour} {
		version := fmt.Sprint("1.0.", i)
		publish(t, registry, "forecast", version, remote.Honest)
		registry.Date("forecast", version, time.Now().Add(-age))
		wantProbe(t, host, policies.Pass, forecast)
	}
	host.Configure("require_approval: true\nmin_release_age: 3d")
	wantWhy(t, host, "needs_approval", "needs_approval", "needs_approval")
	decide(t, host, "approve", forecast+"@1.0.0")
	wantWhy(t, host, "approved", "approval_carried", "too_new")
	decide(t, host, "approve", forecast)
	wantWhy(t, host, "approved", "approval_carried", "approved")
}

func TestADenialCoversEveryNameOfAPackage(t *testing.T) {
	t.Parallel()
	const listed = "registry:test.example/forecast"
	for denied, other := range map[string]string{forecast: listed, listed: forecast} {
		registry, catalogue := npmregistry.New(t), mcpregistry.New(t)
		publish(t, registry, "forecast", "1.0.0", remote.Honest)
		catalogue.AddNPM("test.example/forecast", "1.0.0", "forecast")
		host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_MCP_REGISTRY="+catalogue.URL)
		d := host.Serve()
		denial := decide(t, host, "deny", denied)
		wantStatus(t, host, denied, policies.Fail)
		wantProbe(t, host, policies.Fail, listed)
		wantProbe(t, host, policies.Fail, forecast)
		wantStatus(t, host, other+"@2.0.0", policies.Fail)
		for _, name := range []string{other, other + "@1.0.0"} {
			if made := printed[struct{ Decisions []trust.Decision }](t, host, "decisions", name).Decisions; len(made) != 1 {
				t.Errorf("the decisions on %s are %+v", name, made)
			}
		}
		if fleet := program.Get[ledger.Fleet](d, "/servers?state=fail"); fleet.Total != 2 {
			t.Errorf("the failing servers are %+v", fleet.Servers)
		}
		decide(t, host, "revoke", denial)
		wantStatus(t, host, other, policies.Pass)
		if alerts := alertsOf(d); !strings.HasSuffix(alerts, "fail pass, fail pass") {
			t.Errorf("the alerts are %q", alerts)
		}
	}
}

func TestTheLastGoodReleaseIsKeptFresh(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	host.Configure("refresh: 2s\nwatches: [{target: %q, every: 100ms, deep: false}]", forecast)
	d := host.Serve()
	awaitState(t, d, forecast, "", policies.Pass)
	publish(t, registry, "forecast", "1.0.1", remote.Poisoned)
	awaitState(t, d, forecast, "", policies.Fail)
	turned := time.Now()
	program.Eventually(t, "1.0.0 is probed again", func() bool {
		s := program.Get[ledger.Status](d, "/state?version=1.0.0&server="+forecast)
		return s.Allowed && s.ObservedAt.After(turned)
	})
	if _, answer := d.Do(http.MethodGet, "/api/v1/events", ""); !strings.Contains(answer, `"allowed": false`) {
		t.Errorf("the events do not say what is allowed: %s", answer)
	}
}

func TestRemovingAWatchCancelsItsProbes(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	registry.Fail(npmregistry.Fault{Match: ".tgz", Status: http.StatusServiceUnavailable})
	host.Run(0, "watch", "add", forecast)
	d := host.Serve()
	d.AwaitLog("could not probe")
	host.Run(0, "watch", "rm", forecast)
	registry.Heal()
	if job := awaitJob(t, d, 1); job.Result != nil || !strings.Contains(job.Error, "cancelled") {
		t.Errorf("the job is %+v", job)
	}
}

func TestADenialMeansTheReleaseThatAnInstallerWouldTake(t *testing.T) {
	t.Parallel()
	registry, index := npmregistry.New(t), pyindex.New(t, false)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_PYPI_INDEX="+index.URL)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast)
	for _, loose := range []string{"@1.x", "@1", "@next"} {
		host.Run(2, "deny", forecast+loose, "--reason", "a test")
	}
	decide(t, host, "deny", forecast+"@v1.0.0")
	wantWhy(t, host, "denied")

	index.Publish(pyindex.Server(t, "forecast", "1.0.0", "", `"now"`))
	decide(t, host, "deny", "pypi:forecast@1.0")
	wantProbe(t, host, policies.Fail, "pypi:forecast")
	wantStatus(t, host, "pypi:forecast", policies.Fail)
}

func TestAnotherPackageBesideADeniedOneIsNoWayRound(t *testing.T) {
	t.Parallel()
	const alone, pair = "pypi:forecast", "pypi:forecast+helper"
	index := pyindex.New(t, false)
	host := program.NewHost(t, "MCPSONDE_PYPI_INDEX="+index.URL)
	for _, name := range []string{"forecast", "helper"} {
		index.Publish(pyindex.Server(t, name, "1.0.0", "", `"now"`))
	}
	denial := decide(t, host, "deny", alone+"@1.0.0")
	wantProbe(t, host, policies.Fail, pair)
	wantStatus(t, host, pair, policies.Fail)
	decide(t, host, "revoke", denial)
	decide(t, host, "deny", pair)
	wantProbe(t, host, policies.Pass, alone)
}

func TestAWheelThatIsAddedToAnOldReleaseWaits(t *testing.T) {
	t.Parallel()
	index, wheel := pyindex.New(t, false), pyindex.Server(t, "forecast", "1.0.0", "", `"now"`)
	index.Add("forecast", "forecast-1.0.0.tar.gz", nil, "") // on the first of January
	index.Publish(wheel)                                    // on the second
	host := program.NewHost(t, "MCPSONDE_PYPI_INDEX="+index.URL)
	host.Configure("min_release_age: %s", time.Since(time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)).Round(time.Hour))
	wantProbe(t, host, policies.Pass, "pypi:forecast")
	if s := wantStatus(t, host, "pypi:forecast", policies.Pass); s.Why.Code != trust.WhyTooNew {
		t.Errorf("it is allowed because %+v", s.Why)
	}
}
