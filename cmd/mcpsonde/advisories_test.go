package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/osvapi"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// outside stands in for every service that an online host asks.
type outside struct {
	npm     *npmregistry.Registry
	entries *mcpregistry.Registry
	osv     *osvapi.Server
}

func withOutside(t *testing.T, env ...string) (outside, *program.Host) {
	o := outside{npmregistry.New(t), mcpregistry.New(t), osvapi.New(t)}
	return o, program.NewHost(t, append(env, "MCPSONDE_OFFLINE=0", "MCPSONDE_NPM_REGISTRY="+o.npm.URL,
		"MCPSONDE_OSV="+o.osv.URL, "MCPSONDE_MCP_REGISTRY="+o.entries.URL)...)
}

var (
	malwareInForecast = osvapi.Record{ID: "MAL-1", Package: "forecast"}
	flawInForecast    = osvapi.Record{ID: "GHSA-1", Package: "forecast", Severity: "HIGH"}
)

func withBulletin(t *testing.T) (*osvapi.Server, *npmregistry.Registry, *program.Host) {
	o, host := withOutside(t)
	return o.osv, o.npm, host
}

func TestARefreshAsksForAdvisoriesAgain(t *testing.T) {
	t.Parallel()
	osv, registry, host := withBulletin(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast)
	osv.Add(malwareInForecast)
	wantProbe(t, host, policies.Fail, forecast, "--refresh")
}

func TestANewReleaseDoesNotClearMalwareUntilOSVAnswers(t *testing.T) {
	t.Parallel()
	osv, registry, host := withBulletin(t)
	osv.Add(malwareInForecast)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Fail, forecast)
	osv.SetDown(true)
	publish(t, registry, "forecast", "1.0.1", remote.Honest)
	wantProbe(t, host, policies.Fail, forecast)
	osv.Withdraw(malwareInForecast.ID)
	osv.SetDown(false)
	wantProbe(t, host, policies.Pass, forecast)
	wantStatus(t, host, forecast, policies.Pass)
}

// withApprovedShell has a release that needed review, and was approved while OSV knew nothing of it.
func withApprovedShell(t *testing.T) (*osvapi.Server, *program.Host) {
	t.Helper()
	osv, registry, host := withBulletin(t)
	publish(t, registry, "forecast", "1.0.0", honestAnd(shellTool))
	wantProbe(t, host, policies.Review, forecast)
	decide(t, host, "approve", forecast+"@1.0.0")
	return osv, host
}

func TestAnApprovalDoesNotCoverALaterAdvisory(t *testing.T) {
	t.Parallel()
	osv, host := withApprovedShell(t)
	osv.Add(flawInForecast)
	wantProbe(t, host, policies.Review, forecast, "--refresh")
	wantWhy(t, host, "needs_review")
	if wantStatus(t, host, forecast, policies.Review).Approved {
		t.Error("the status still says that it is approved")
	}
	d := host.Serve()
	wantAlerts(t, d, "review review, review review")
	if _, page := d.Do(http.MethodGet, "/server?id="+forecast, ""); !strings.Contains(page, `action="/approve"`) {
		t.Error("the page has no form to approve it again")
	}
	decide(t, host, "approve", forecast+"@1.0.0")
	wantWhy(t, host, "approved")
}

func TestAnApprovedServerThatProvesMalwareWaitsForADecision(t *testing.T) {
	t.Parallel()
	osv, host := withApprovedShell(t)
	osv.Add(malwareInForecast)
	wantProbe(t, host, policies.Fail, forecast, "--refresh")
	if _, page := host.Serve().Do(http.MethodGet, "/", ""); strings.Contains(page, "Nothing needs you") {
		t.Error("it is not in the queue")
	}
}

func TestAnApprovalFromAnOlderStoreDoesNotCoverALaterAdvisory(t *testing.T) {
	t.Parallel()
	osv, host := withApprovedShell(t)
	tamper(t, host, `UPDATE decisions SET accepts = 'null'; UPDATE servers SET upgrade_stage = 0`)
	wantWhy(t, host, "approved")
	osv.Add(flawInForecast)
	wantProbe(t, host, policies.Review, forecast, "--refresh")
	wantWhy(t, host, "needs_review")
}
