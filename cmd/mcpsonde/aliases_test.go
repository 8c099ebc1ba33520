package main

import (
	"net/http"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const listedForecast = "registry:test.example/forecast"

// listEntry adds a release of the entry, which names a version of an npm package.
func listEntry(catalogue *mcpregistry.Registry, release, name, version string) {
	catalogue.Add(`{"name":"test.example/forecast","version":"` + release + `","description":"A test server",` +
		`"packages":[{"registryType":"npm","identifier":"` + name + `","version":"` + version +
		`","transport":{"type":"stdio"}}]}`)
}

// withEntry lists forecast in the MCP registry as 5.0.0, which names a version of the package.
func withEntry(t *testing.T, version string) (*npmregistry.Registry, *mcpregistry.Registry, *program.Host) {
	registry, catalogue := npmregistry.New(t), mcpregistry.New(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	listEntry(catalogue, "5.0.0", "forecast", version)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_MCP_REGISTRY="+catalogue.URL)
	return registry, catalogue, host
}

func watchEntry(host *program.Host) *program.Daemon {
	host.Configure("watches: [{target: %q, every: 100ms, deep: false}]", listedForecast)
	return host.Serve()
}

func TestADenialReachesAnEntryThatNamesATag(t *testing.T) {
	t.Parallel()
	_, _, host := withEntry(t, "latest")
	wantProbe(t, host, policies.Pass, listedForecast)
	decide(t, host, "deny", forecast+"@1.0.0")
	wantStatus(t, host, listedForecast, policies.Fail)
}

func TestAWatchedEntryFollowsItsPackage(t *testing.T) {
	t.Parallel()
	registry, _, host := withEntry(t, "1.0.0")
	d := watchEntry(host)
	awaitState(t, d, listedForecast, "", policies.Pass)
	registry.Remove("forecast")
	awaitReason(t, d, listedForecast, observation.Withdrawn, "")
	wantAlerts(t, d, "pass insufficient")
	publish(t, registry, "forecast", "1.0.0", remote.Poisoned)
	awaitState(t, d, listedForecast, "", policies.Fail)
}

func TestAnEntryIsFollowedAfterAProbeFindsItsPackageMissing(t *testing.T) {
	t.Parallel()
	for tools, want := range map[string]policies.State{remote.Honest: policies.Pass, remote.Poisoned: policies.Fail} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			registry, _, host := withEntry(t, "1.0.0")
			wantProbe(t, host, policies.Pass, listedForecast)
			registry.Remove("forecast")
			wantProbe(t, host, policies.Insufficient, listedForecast)
			d := watchEntry(host)
			awaitReason(t, d, listedForecast, observation.Withdrawn, "")
			publish(t, registry, "forecast", "1.0.0", tools)
			awaitState(t, d, listedForecast, "", want)
		})
	}
}

func wantWithdrawn(t *testing.T, host *program.Host, release string) {
	t.Helper()
	if s := wantStatus(t, host, release, policies.Insufficient); s.Reason.Code != observation.Withdrawn {
		t.Errorf("the reason for %s is %+v", release, s.Reason)
	}
}

func TestAProbeThatIsOfferedNoPackageLiftsNoEntrysWithdrawal(t *testing.T) {
	t.Parallel()
	registry, _, host := withEntry(t, "1.0.0")
	wantProbe(t, host, policies.Pass, listedForecast)
	registry.Remove("forecast")
	d := watchEntry(host)
	awaitReason(t, d, listedForecast, observation.Withdrawn, "")
	d.Stop()
	wantProbe(t, host, policies.Insufficient, listedForecast)
	wantWithdrawn(t, host, listedForecast)

	registry.Fail(npmregistry.Fault{Status: http.StatusServiceUnavailable})
	wantProbe(t, host, policies.Pass, listedForecast) // the report is of the cache's copy
	wantWithdrawn(t, host, listedForecast)
}

func TestAnEntryThatComesBeforeItsPackageIsProbedWhenThatArrives(t *testing.T) {
	t.Parallel()
	registry, _, host := withEntry(t, "1.0.1")
	d := watchEntry(host)
	awaitReason(t, d, listedForecast, observation.InstallFailed, "missing")
	awaitPolls(t, registry)
	if s := wantStatus(t, host, listedForecast, policies.Insufficient); s.Reason.Code != observation.InstallFailed {
		t.Errorf("a package that was never there has the reason %+v", s.Reason)
	}
	publish(t, registry, "forecast", "1.0.1", remote.Honest)
	awaitState(t, d, listedForecast, "", policies.Pass)
}

func TestOnlyItsPackageLiftsAnEntrysWithdrawal(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]string{"an outage": "forecast", "another package": "outlook"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry, catalogue, host := withEntry(t, "1.0.0")
			wantProbe(t, host, policies.Pass, listedForecast)
			registry.Remove("forecast")
			d := watchEntry(host)
			awaitReason(t, d, listedForecast, observation.Withdrawn, "")
			registry.Fail(npmregistry.Fault{Status: http.StatusServiceUnavailable})
			listEntry(catalogue, "6.0.0", next, "2.0.0")
			program.Eventually(t, "the next release is known", func() bool {
				return printed[ledger.Status](t, host, "status", listedForecast).Version == "6.0.0"
			})
			wantWithdrawn(t, host, listedForecast+"@5.0.0")
		})
	}
}

func TestAnEarlierReleaseOfAnEntryFollowsItsOwnPackage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ earlier, latest string }{
		"before another package": {"4.0.0", "package"},
		"before a remote":        {"4.0.0", "remote"},
		"a prerelease":           {"5.0.0-rc.1", "package"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry, catalogue, host := withEntry(t, "1.0.0")
			publish(t, registry, "outlook", "1.0.0", remote.Honest)
			listEntry(catalogue, c.earlier, "outlook", "1.0.0")
			if c.latest == "remote" {
				catalogue.AddRemote("test.example/forecast", "6.0.0", remote.Start(t, remote.Honest).URL)
			} else {
				listEntry(catalogue, "6.0.0", "forecast", "1.0.0")
			}
			earlier := listedForecast + "@" + c.earlier
			wantProbe(t, host, policies.Pass, earlier)
			registry.Remove("outlook")
			host.Configure("allow_private: true\nwatches: [{target: %q, every: 100ms, deep: false}]", listedForecast)
			host.Serve()
			program.Eventually(t, "the earlier release loses its pass", func() bool {
				return printed[ledger.Status](t, host, "status", earlier).State != policies.Pass
			})
			wantWithdrawn(t, host, earlier)
			publish(t, registry, "outlook", "1.0.0", remote.Poisoned)
			program.Eventually(t, "its new bytes are probed", func() bool {
				return printed[ledger.Status](t, host, "status", earlier).State == policies.Fail
			})
		})
	}
}

func TestAnOutageOfAnEarlierPackageHoldsUpNoEntry(t *testing.T) {
	t.Parallel()
	registry, catalogue, host := withEntry(t, "1.0.0")
	wantProbe(t, host, policies.Pass, listedForecast)
	publish(t, registry, "outlook", "1.0.0", remote.Poisoned)
	listEntry(catalogue, "6.0.0", "outlook", "1.0.0")
	registry.Fail(npmregistry.Fault{Match: "forecast", Status: http.StatusServiceUnavailable})
	awaitState(t, watchEntry(host), listedForecast, "", policies.Fail)
	wantStatus(t, host, listedForecast+"@5.0.0", policies.Pass)
}

func TestAWatchedEntryFollowsItsRemote(t *testing.T) {
	t.Parallel()
	server, catalogue := remote.Start(t, remote.Honest), mcpregistry.New(t)
	catalogue.AddRemote("test.example/forecast", "1.0.0", server.URL)
	host := program.NewHost(t, "MCPSONDE_MCP_REGISTRY="+catalogue.URL)
	host.Configure("allow_private: true\nwatches: [{target: %q, every: 100ms, deep: false}]", listedForecast)
	d := host.Serve()
	awaitListings(t, server, 2)
	server.Serve(remote.Poisoned)
	awaitState(t, d, listedForecast, "", policies.Fail)
}

func TestDenyingAnEntryThatWasNeverProbedBansItsPackage(t *testing.T) {
	t.Parallel()
	_, _, host := withEntry(t, "1.0.0")
	wantProbe(t, host, policies.Pass, forecast)
	for _, denied := range []string{listedForecast, listedForecast + "@5.0.0"} {
		denial := decide(t, host, "deny", denied)
		wantWhy(t, host, "denied")
		decide(t, host, "revoke", denial)
		wantWhy(t, host, "pass")
	}
	wantAlerts(t, host.Serve(), "fail, pass fail, fail insufficient, fail pass, pass fail, fail pass")
}
