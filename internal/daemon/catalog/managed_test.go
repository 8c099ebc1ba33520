package catalog_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/daemon/catalog"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var imageDigest = "sha256:" + strings.Repeat("a", 64)

// wantSettings takes a line for each rule, and for each server that is unguarded or skipped.
func wantSettings(t *testing.T, c *catalog.Catalog, team catalog.Team, want ...string) {
	t.Helper()
	m, err := c.Managed(t.Context(), team)
	must(t, err)
	var got []string
	for _, r := range m.Allowed {
		got = append(got, "allow "+r.URL+strings.Join(r.Command, " "))
	}
	for _, r := range m.Denied {
		got = append(got, "deny "+r.URL+strings.Join(r.Command, " "))
	}
	for _, name := range m.Unguarded {
		got = append(got, "unguarded "+name)
	}
	for _, s := range m.Skipped {
		got = append(got, "skip "+s.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the settings for %s (-want +got):\n%s", team.Client, diff)
	}
}

// configured returns a team with no guard whose configuration has one entry, named a.
func configured(t *testing.T, entry string) catalog.Team {
	entries, err := clientconfig.Read(fixture.File(t, ".mcp.json", []byte(`{"mcpServers": {"a": `+entry+`}}`)))
	must(t, err)
	return catalog.Team{Client: catalog.ClaudeCode, Written: entries, Wrapped: entries}
}

func TestEachRuleIsPinnedToAnAllowedRelease(t *testing.T) {
	c, image := newCatalog(t), release(t, "oci:images.test/notes", "latest")
	image.Package.Integrity = imageDigest
	record(t, c, true, release(t, "npm:tides", "1.0.0"), release(t, "pypi:winds", "2.0"), image)
	record(t, c, false, listing(t, "npm:tides", "1.1.0", remote.Poisoned))
	commands := []string{"npx -y tides@1.0.0", "docker run -i --rm images.test/notes@" + imageDigest, "uvx winds@2.0"}
	var plain, guarded []string
	for _, command := range commands {
		plain, guarded = append(plain, "allow "+command), append(guarded, "allow guard -- "+command)
	}
	wantSettings(t, c, catalog.Team{Client: catalog.Copilot}, plain...)
	wantSettings(t, c, catalog.Team{Client: catalog.Copilot, Guard: []string{"guard"}}, guarded...)
}

func TestARuleMatchesNoOtherAddress(t *testing.T) {
	c := newCatalog(t)
	record(t, c, true, endpoint(t, "https://a.test"), endpoint(t, "https://b.test?v=1"), endpoint(t, "https://c.test/*"))
	// Claude Code would take an address with no path for its whole host.
	wantSettings(t, c, catalog.Team{Client: catalog.ClaudeCode}, "allow https://a.test/", "allow https://b.test/?v=1")
	wantSettings(t, c, catalog.Team{Client: catalog.Copilot},
		"allow https://a.test", "allow https://b.test?v=1", "allow https://b.test/?v=1")
}

func TestOnlyARemoteThatSignsInGoesRoundTheGuard(t *testing.T) {
	c, signsIn := newCatalog(t), endpoint(t, "https://b.test/mcp")
	signsIn.Remote.Auth = &observation.Auth{Kind: observation.AuthOAuth, Sent: true, PKCE: true}
	record(t, c, true, endpoint(t, "https://a.test/mcp"), signsIn)
	wantSettings(t, c, catalog.Team{Client: catalog.Copilot, Guard: []string{"guard"}},
		"allow guard https://a.test/mcp", "allow https://b.test/mcp", "unguarded https://b.test/mcp")
}

func TestAConfiguredEntryIsAllowedNoFurtherThanWhatWasProbed(t *testing.T) {
	c := newCatalog(t)
	record(t, c, true, release(t, "npm:tides", "1.0.0"), release(t, "npm:tides", "2.0.0"))
	record(t, c, false, listing(t, "npm:tides", "2.1.0", remote.Poisoned))
	skipped := []string{"skip a"}
	for _, tc := range []struct {
		name, args string
		want       []string
	}{
		{"no version", `"tides", "--metric"`, []string{"allow npx tides@1.0.0 --metric", "allow npx tides@2.0.0 --metric"}},
		{"a range", `"tides@^2"`, []string{"allow npx tides@2.0.0"}},
		{"a release that fails", `"tides@2.1.0"`, skipped},
		{"a release that was not probed", `"tides@3.0.0"`, skipped},
		{"a program that was not probed", `"--package", "tides", "tides-admin"`, skipped},
		{"another source of packages", `"--cache=/var/npm", "tides"`, skipped},
		{"a secret", `"tides", "--api-key", "q8Zr2LmX9vB4nK7tW1yH"`, skipped},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wantSettings(t, c, configured(t, `{"command": "npx", "args": [`+tc.args+`]}`), tc.want...)
		})
	}
}

func TestADenialReachesAsFarAsItsDecision(t *testing.T) {
	c := newCatalog(t)
	record(t, c, true, release(t, "npm:tides", "1.0.0"), release(t, "npm:tides", "1.1.0"))
	team := configured(t, `{"command": "npx", "args": ["tides", "--all"]}`)
	deny(t, c, "npm:tides", "1.1.0")
	wantSettings(t, c, team, "allow npx tides@1.0.0 --all", "deny npx -y tides@1.1.0")
	deny(t, c, "npm:tides", "")
	wantSettings(t, c, team, "deny npx -y tides", "deny npx -y tides@latest", "deny npx tides --all",
		"deny npx -y tides@1.0.0", "deny npx -y tides@1.1.0", "skip a")
}
