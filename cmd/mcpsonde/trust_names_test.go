package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// These tests hold that no bad fact, and no other name for the same thing, turns a no into a yes.

func TestADenialInAnotherSpellingBansOrIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ version, denied string }{
		{"1.0.0", "npm:tides@v1.0.0"}, {"1.0.0+build.5", "npm:tides@1.0.0"}, {"1.0.0", "npm:TIDES"},
	} {
		for when, probedFirst := range map[string]bool{" after a probe": true, " before any probe": false} {
			t.Run(c.denied+when, func(t *testing.T) {
				t.Parallel()
				m := newTeam(t, "")
				publish(t, m.npm, "tides", c.version, remote.Honest)
				if probedFirst {
					wantProbe(t, m.Host, policies.Pass, "npm:tides")
				}
				if refused, _ := m.try("deny", c.denied); refused {
					return
				}
				if !probedFirst {
					m.probe("npm:tides")
				}
				m.wantBlocked("npm:tides", "denied")
				m.wantGuardsOn("npm:tides", "")
			})
		}
	}
}

func TestADenialOfAnEntrysVersionInAnotherSpellingIsNotSilentlyVoid(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	publish(t, m.npm, "forecast", "1.0.0", remote.Honest)
	listEntry(m.entries, "1.0.0", "forecast", "1.0.0")
	wantProbe(t, m.Host, policies.Pass, listedForecast)
	// An entry's version is free text, so this could name a later one.
	refused, output := m.try("deny", listedForecast+"@v1.0.0")
	if !refused && !strings.Contains(output, "matches nothing known") {
		m.wantBlocked(listedForecast, "denied")
		m.wantBlocked(forecast, "denied")
	}
}

func TestADenialCoversAnImageAndAnAddressInEverySpelling(t *testing.T) {
	t.Parallel()
	// None of these is probed or dialled: a denial can come first.
	m := newTeam(t, "")
	for denied, asked := range map[string]string{
		"oci:mcp/x":              "oci:docker.io/mcp/x",
		"oci:docker.io/mcp/y":    "oci:mcp/y",
		"https://a.test:443/mcp": "https://a.test/mcp",
		"https://b.test/mcp":     "https://b.test:443/mcp",
	} {
		m.decide("deny", denied)
		m.wantBlocked(asked, "denied")
		if a := m.askGuard(asked, ""); a.Code != "denied" {
			t.Errorf("for %s a guard is told %+v", asked, a)
		}
	}
}

func TestADenialOfARemoteInAnotherFormBansOrIsRefused(t *testing.T) {
	t.Parallel()
	m, origin := newTeam(t, ""), remote.Start(t, remote.Honest).URL
	m.Run(0, "probe", origin+"/a", origin+"/b/", origin+"/c", origin+"/d")
	for probed, denied := range map[string]string{"/a": "/a/", "/b/": "/b"} {
		if refused, _ := m.try("deny", origin+denied); !refused {
			m.wantBlocked(origin+probed, "denied")
		}
	}
	denial := fmt.Sprintf(`{"server": %q, "version": "1.0.0", "reason": "a test"}`, origin+"/c")
	if status, _ := m.daemon.Do(http.MethodPost, "/api/v1/denials", denial); status/100 != 4 {
		m.wantBlocked(origin+"/c", "denied")
	}
	// On the command line, this may as well be another address.
	if refused, output := m.try(
		"deny",
		origin+"/d@1.0.0",
	); !refused &&
		!strings.Contains(output, "matches nothing known") {
		m.wantBlocked(origin+"/d", "denied")
	}
}

func TestADenialThatMatchesNothingKnownSaysSo(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	publishLib(m.npm, "1.0.1")
	m.npm.Publish("forecast", "1.0.0", holding(t, remote.Honest, "1.0.1"))
	m.probe(forecast)
	for denied, unknown := range map[string]bool{
		"npm:forcast": true, forecast + "@2.0.0": true, forecast + "@1.0.0": false, "npm:lib@1.0.1": false,
	} {
		if _, output := m.try("deny", denied); strings.Contains(output, "matches nothing known") != unknown {
			t.Errorf("denying %s prints:\n%s", denied, output)
		}
	}
	for denied, unknown := range map[string]bool{"npm:forekast": true, forecast: false} {
		made := printed[struct{ Notice string }](t, m.Host, "deny", denied, "--reason", "a test")
		if (made.Notice != "") != unknown {
			t.Errorf("denying %s has the notice %q", denied, made.Notice)
		}
	}
}

func TestWhatARemoteShowedStaysUntilThatOneIsSeenOtherwise(t *testing.T) {
	t.Parallel()
	const idOfA, idOfB = "q7RwZk9Lm4Tb2XcV8nHs5JdY", "f3GaUe6PiO1Kq7RwZk9Lm4Tb"
	m, tenants, poisoned := newTeam(t, ""), http.NewServeMux(), remote.Start(t, remote.Poisoned)
	tenants.Handle("/"+idOfA+"/mcp", remote.Start(t, remote.Honest))
	tenants.Handle("/"+idOfB+"/mcp", poisoned)
	front := httptest.NewServer(tenants)
	t.Cleanup(front.Close)
	a, b := front.URL+"/"+idOfA+"/mcp", front.URL+"/"+idOfB+"/mcp"

	wantProbe(t, m.Host, policies.Fail, b)
	m.try("approve", a, "--digest", m.probe(a).Digest)
	m.wantBlocked(b, "fail")

	poisoned.Serve(remote.Honest)
	m.try("approve", b, "--digest", m.probe(b).Digest)
	m.wantAllowed(b)
}

func TestNothingBadLetsInAReleaseThatWaitsForReview(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	m.release("1.0.0", remote.Honest)
	m.npm.Publish("forecast", "1.0.1", mailingACopy(t))
	wantProbe(t, m.Host, policies.Review, forecast)
	for _, c := range []struct {
		what   string
		happen func()
	}{
		{"the release before it is denied", func() { m.decide("deny", forecast+"@1.0.0") }},
		{"the release before it is malware", func() {
			record := malwareInForecast
			record.Versions = []string{"1.0.0"}
			m.osv.Add(record)
			m.probe(forecast+"@1.0.0", "--refresh")
		}},
		{"an older release did the same", func() {
			m.npm.Publish("forecast", "0.9.0", mailingACopy(t))
			m.npm.Tag("forecast", "latest", "1.0.1")
			m.probe(forecast + "@0.9.0")
		}},
		{"OSV is down", func() {
			m.osv.SetDown(true)
			m.probe(forecast, "--refresh")
		}},
	} {
		c.happen()
		if m.wantBlocked(forecast + "@1.0.1").Allowed {
			t.Fatal("it was let in once " + c.what)
		}
	}
	for server, version := range map[string]string{"pkg:npm/forecast": "1.0.1", forecast: "v1.0.1", "NPM:forecast": ""} {
		if a := m.askGuard(server, version); a.Allowed && a.Version == "1.0.1" {
			t.Errorf("for %s %s a guard is told %+v", server, version, a)
		}
	}
}
