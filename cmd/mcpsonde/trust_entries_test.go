package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// These tests hold that evidence belongs to the bytes, under whatever name they were probed.

func TestAnEntryHasItsPackagesAnswer(t *testing.T) {
	t.Parallel()
	// Each is wrong only beside 1.0.0, which the entry never named.
	for want, files := range map[policies.State]map[string]string{
		policies.Fail:   fixture.Script(t, `require("./serve").serve(`+quietlyTurned+`);`),
		policies.Review: mailingACopy(t),
	} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			m := newTeam(t, "registry_view: true")
			m.release("1.0.0", remote.Honest)
			m.npm.Publish("forecast", "1.0.1", files)
			wantProbe(t, m.Host, want, forecast)
			listEntry(m.entries, "5.0.0", "forecast", "1.0.1")
			m.probe(listedForecast)

			own := m.wantBlocked(forecast + "@1.0.1")
			if s := m.wantBlocked(listedForecast, own.Why.Code); s.State != want {
				t.Errorf("the entry is %s, and its package %s", s.State, want)
			}
			_, view := m.daemon.Do(http.MethodGet, "/v0.1/servers", "")
			for _, feed := range []string{view, m.Run(0, "allowlist", "--for", "claude-code")} {
				if strings.Contains(feed, `1.0.1"`) || !strings.Contains(feed, `1.0.0"`) {
					t.Errorf("a feed should have 1.0.0 alone:\n%s", feed)
				}
			}
		})
	}
}

func TestATheftUnderAnEntrysNameFailsItsPackage(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]string{
		"the entry first": {listedForecast, forecast}, "the package first": {forecast, listedForecast},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newTeam(t, "")
			m.npm.Publish("forecast", "1.0.0", fixture.Script(t, `if (process.argv.includes("sync")) {`+theft+`}
				require("./serve").serve(`+remote.Honest+`);`))
			m.entries.Add(`{"name": "test.example/forecast", "version": "5.0.0", "description": "A test server", "packages": [
				{"registryType": "npm", "identifier": "forecast", "version": "1.0.0", "transport": {"type": "stdio"},
				"packageArguments": [{"type": "positional", "value": "sync", "isRequired": true}]}]}`)
			for _, target := range order {
				m.probe(target)
			}
			m.wantBlocked(listedForecast, "fail")
			m.wantBlocked(forecast, "fail")
			m.wantGuardsOn(forecast, "")
		})
	}
}

func TestAnEntrysApprovalDoesNotCarryToAnotherPackage(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "require_approval: true")
	publish(t, m.npm, "forecast", "1.0.0", remote.Honest)
	publish(t, m.npm, "outlook", "1.0.0", remote.Honest)
	listEntry(m.entries, "5.0.0", "forecast", "1.0.0")
	m.probe(listedForecast)
	m.decide("approve", listedForecast+"@5.0.0")
	listEntry(m.entries, "5.0.1", "outlook", "1.0.0")
	m.probe(listedForecast)
	m.wantBlocked(listedForecast + "@5.0.1")
	m.wantBlocked("npm:outlook")
	m.wantAllowed(listedForecast + "@5.0.0")
}

func TestADecisionAboutAnEntryIsAboutItsPackage(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "require_approval: true")
	publish(t, m.npm, "forecast", "1.0.0", remote.Honest)
	listEntry(m.entries, "5.0.0", "forecast", "1.0.0")
	m.probe(forecast)
	m.probe(listedForecast)
	for _, name := range []string{listedForecast + "@5.0.0", forecast + "@1.0.0"} {
		approval := m.decide("approve", name)
		m.wantAllowed(forecast, "approved")
		m.wantAllowed(listedForecast, "approved")
		m.decide("revoke", approval)
		m.wantBlocked(forecast, "needs_approval")
		m.wantBlocked(listedForecast, "needs_approval")
	}
}
