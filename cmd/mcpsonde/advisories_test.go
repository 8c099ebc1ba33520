package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// bulletin is an OSV that has the same to say of every release of forecast.
type bulletin struct {
	id   atomic.Pointer[string]
	down atomic.Bool
}

func (b *bulletin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch id := b.id.Load(); {
	case b.down.Load():
		w.WriteHeader(http.StatusBadGateway)
	case id == nil:
		_, _ = fmt.Fprint(w, `{"results": [{}]}`)
	case r.Method == http.MethodPost:
		_, _ = fmt.Fprintf(w, `{"results": [{"vulns": [{"id": %q, "modified": "m"}]}]}`, *id)
	default:
		_, _ = fmt.Fprintf(w, `{"id": %q, "database_specific": {"severity": "HIGH"},
			"affected": [{"package": {"ecosystem": "npm", "name": "forecast"}}]}`, *id)
	}
}

func withBulletin(t *testing.T) (*bulletin, *npmregistry.Registry, *program.Host) {
	b, registry := &bulletin{}, npmregistry.New(t)
	osv := httptest.NewServer(b)
	t.Cleanup(osv.Close)
	return b, registry, program.NewHost(t, "MCPSONDE_OFFLINE=0", "MCPSONDE_NPM_REGISTRY="+registry.URL,
		"MCPSONDE_OSV="+osv.URL, "MCPSONDE_MCP_REGISTRY="+mcpregistry.New(t).URL)
}

func TestARefreshAsksForAdvisoriesAgain(t *testing.T) {
	t.Parallel()
	osv, registry, host := withBulletin(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast)
	osv.id.Store(new("MAL-1"))
	wantProbe(t, host, policies.Fail, forecast, "--refresh")
}

func TestANewReleaseDoesNotClearMalwareUntilOSVAnswers(t *testing.T) {
	t.Parallel()
	osv, registry, host := withBulletin(t)
	osv.id.Store(new("MAL-1"))
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Fail, forecast)
	osv.down.Store(true)
	publish(t, registry, "forecast", "1.0.1", remote.Honest)
	wantProbe(t, host, policies.Fail, forecast)
	osv.id.Store(nil)
	osv.down.Store(false)
	wantProbe(t, host, policies.Pass, forecast)
	wantStatus(t, host, forecast, policies.Pass)
}

// withApprovedShell has a release that needed review, and was approved while OSV knew nothing of it.
func withApprovedShell(t *testing.T) (*bulletin, *program.Host) {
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
	osv.id.Store(new("GHSA-1"))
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
	osv.id.Store(new("MAL-1"))
	wantProbe(t, host, policies.Fail, forecast, "--refresh")
	if _, page := host.Serve().Do(http.MethodGet, "/", ""); strings.Contains(page, "Nothing needs you") {
		t.Error("it is not in the queue")
	}
}

func TestAnApprovalFromAnOlderStoreDoesNotCoverALaterAdvisory(t *testing.T) {
	t.Parallel()
	osv, host := withApprovedShell(t)
	tamper(t, host, `UPDATE decisions SET accepts = 'null'; UPDATE servers SET policy = 'older'`)
	wantWhy(t, host, "approved")
	osv.id.Store(new("GHSA-1"))
	wantProbe(t, host, policies.Review, forecast, "--refresh")
	wantWhy(t, host, "needs_review")
}
