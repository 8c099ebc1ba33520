package main

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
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
