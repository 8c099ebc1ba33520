package main

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const listedForecast = "registry:test.example/forecast"

// withEntry lists forecast in the MCP registry as 5.0.0, which names a version of the package.
func withEntry(t *testing.T, version string) (*npmregistry.Registry, *program.Host) {
	registry, catalogue := npmregistry.New(t), mcpregistry.New(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	catalogue.Add(`{"name":"test.example/forecast","version":"5.0.0","description":"A test server","packages":[` +
		`{"registryType":"npm","identifier":"forecast","version":"` + version + `","transport":{"type":"stdio"}}]}`)
	return registry, program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_MCP_REGISTRY="+catalogue.URL)
}

func TestADenialReachesAnEntryThatNamesATag(t *testing.T) {
	t.Parallel()
	_, host := withEntry(t, "latest")
	wantProbe(t, host, policies.Pass, listedForecast)
	decide(t, host, "deny", forecast+"@1.0.0")
	wantStatus(t, host, listedForecast, policies.Fail)
}

func TestAWatchedEntryFollowsItsPackage(t *testing.T) {
	t.Parallel()
	registry, host := withEntry(t, "1.0.0")
	host.Configure("watches: [{target: %q, every: 100ms, deep: false}]", listedForecast)
	d := host.Serve()
	awaitState(t, d, listedForecast, "", policies.Pass)
	registry.Remove("forecast")
	awaitReason(t, d, listedForecast, observation.Withdrawn, "")
	wantAlerts(t, d, "pass insufficient")
	publish(t, registry, "forecast", "1.0.0", remote.Poisoned)
	awaitState(t, d, listedForecast, "", policies.Fail)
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
	_, host := withEntry(t, "1.0.0")
	wantProbe(t, host, policies.Pass, forecast)
	for _, denied := range []string{listedForecast, listedForecast + "@5.0.0"} {
		denial := decide(t, host, "deny", denied)
		wantWhy(t, host, "denied")
		decide(t, host, "revoke", denial)
		wantWhy(t, host, "pass")
	}
	wantAlerts(t, host.Serve(), "fail, pass fail, fail insufficient, fail pass, pass fail, fail pass")
}
