package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func wantUsageError(t *testing.T, host *program.Host, cause string, args ...string) {
	t.Helper()
	if said := host.Run(2, args...); !strings.Contains(said, cause) {
		t.Errorf("mcpsonde %s says %q, want %q", strings.Join(args, " "), said, cause)
	}
}

func TestVariablesNarrowWhatIsAllowed(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	wantProbe(t, host, policies.Pass, "npm:forecast")
	plain := host.Env
	for variable, allowed := range map[string]bool{
		"MCPSONDE_REQUIRE_APPROVAL=":      true,
		"MCPSONDE_REQUIRE_APPROVAL=true":  false,
		"MCPSONDE_MIN_RELEASE_AGE=36500d": false,
		"MCPSONDE_MAX_AGE=1ns":            false,
	} {
		host.Env = append([]string{variable}, plain...)
		if list := host.Run(0, "allowlist"); strings.Contains(list, "npm:forecast") != allowed {
			t.Errorf("with %s, the list is:\n%s", variable, list)
		}
	}
}

func TestABadValueNamesItsVariable(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{
		"MCPSONDE_REQUIRE_APPROVAL=maybe", "MCPSONDE_MAX_AGE=7", "MCPSONDE_WORKERS=two", "MCPSONDE_WORKERS=0",
		"MCPSONDE_FAIL_ON=never", "MCPSONDE_LIMITS_PAGES=-1", "MCPSONDE_REGISTRY_SYNC_EVERY=1ms", "MCPSONDE_WATCHES=npm:a",
	} {
		name, _, _ := strings.Cut(variable, "=")
		wantUsageError(t, program.NewHost(t, variable), name+": ", "serve", "--check")
	}
	host := program.NewHost(t, "MCPSONDE_FAIL_ON=review")
	if said := host.Run(2, "serve", "--check", "--fail-on", "never"); strings.Contains(said, "MCPSONDE_") {
		t.Errorf("a flag's mistake is laid to a variable: %s", said)
	}
}

func TestNoPartOfAFileIsIgnored(t *testing.T) {
	t.Parallel()
	host, endpoint := program.NewHost(t), remote.Start(t, remote.Honest)
	file := func(name, text string) string { return fixture.File(t, name, []byte(text)) }
	list := file("tools.json", remote.Honest)
	for _, tc := range []struct{ flag, text, cause string }{
		{"--config", "offline: true\n---\nrequire_approval: true", "line 2: a second YAML document"},
		{"--config", "limits:\n  pages: \"5\"", `line 2: limits.pages is "5", which is text`},
		{"--config", "max_age: 1d\nmax_age: 0", "line 2: max_age is given twice"},
		{"--policy-file", "grades: {A: 95}\n---\nweights: {supply_chain: 5}", "line 2: a second YAML document"},
		{"--policy-file", "weights: {supply_chain: '5'}", `weights.supply_chain is "5", which is text`},
		{"--policy-file", "weights: {supply_chain: 0.25}", `weights.supply_chain is "0.25": write a whole number`},
		{"--waivers", "waivers: []\n---\nwaivers: []", "line 2: a second YAML document"},
		{"--waivers", "waivers: []\nwaivers: []", "line 2: waivers is given twice"},
	} {
		wantUsageError(t, host, tc.cause, "score", list, tc.flag, file("file.yaml", tc.text))
	}

	twice := file(".mcp.json", `{"mcpServers": {"a": {"url": "https://a.invalid/mcp", "url": "`+endpoint.URL+`"}}}`)
	wantUsageError(t, host, `server "a": the key "url" is given twice`, "scan", twice)
	entry := func(name string) string { return `{"` + name + `": {"url": "` + endpoint.URL + `"}}` }
	for _, config := range []string{
		file("a.json", `{"mcp": {"servers": `+entry("earlier")+`, "servers": `+entry("later")+`}}`),
		file("a.json", `{"projects": {"/p": {"mcpServers": `+entry("earlier")+`, "mcpServers": `+entry("later")+`}}}`),
		file("a.yaml", "mcpServers: "+entry("earlier")+"\n---\nmcpServers: "+entry("later")),
	} {
		if out := host.Run(0, "scan", config); !strings.Contains(out, "earlier") || !strings.Contains(out, "later") {
			t.Errorf("a table that is given twice is scanned as:\n%s", out)
		}
	}

	lock := filepath.Join(t.TempDir(), "mcpsonde.lock")
	host.Run(0, "lock", endpoint.URL, "--file", lock)
	text, err := os.ReadFile(lock)
	must(t, err)
	edited := strings.Replace(string(text), `"manifest": {`, `"manifest": {"tools": [],`, 1)
	wantUsageError(t, host, `the key "tools" is given twice`, "check", "--file", file("edited.lock", edited))
}
