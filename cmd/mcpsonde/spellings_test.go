package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// respell rewrites a server's id in a file, as an earlier release would have written it.
func respell(t *testing.T, file, id, former string) {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	older := strings.NewReplacer(`"server": "`+id+`"`, `"server": "`+former+`"`,
		`"server":"`+id+`"`, `"server":"`+former+`"`).Replace(string(text))
	if older == string(text) {
		t.Fatalf("%s does not name %s", file, id)
	}
	must(t, os.WriteFile(file, []byte(older), 0o600))
}

func TestFilesThatSpellAServerOtherwiseStillServe(t *testing.T) {
	t.Parallel()
	server, host, dir := remote.Start(t, remote.Honest), program.NewHost(t), t.TempDir()
	id, former := server.URL+"/mcp", server.URL+"/%6dcp"
	lock, saved, waivers := filepath.Join(dir, "lock"), filepath.Join(dir, "saved.json"), filepath.Join(dir, "waivers")
	host.Run(0, "lock", "--file", lock, former)
	respell(t, lock, id, former)
	host.Run(0, "check", lock)
	for _, address := range []string{id, former} {
		s := startSession(t, host.Command("guard", "--lock", lock, address))
		s.open()
		if s.end() != 0 {
			t.Errorf("the guard refused %s:\n%s", address, s.said())
		}
	}
	host.Run(0, "lock", "--file", lock, id)
	if text, _ := os.ReadFile(lock); strings.Count(string(text), `"target"`) != 1 {
		t.Errorf("the older entry was not replaced:\n%s", text)
	}

	server.Serve(remote.Poisoned)
	other := program.NewHost(t)
	r := wantProbe(t, other, policies.Fail, former, "--save", saved)
	respell(t, saved, id, former)
	text := "waivers:\n"
	for _, f := range r.Findings {
		text += fmt.Sprintf("  - {server: %q, finding: %q, reason: known}\n", former, f.ID)
	}
	must(t, os.WriteFile(waivers, []byte(text), 0o600))
	other.Run(0, "score", saved, "--waivers", waivers)
	other.Run(0, "probe", id, "--waivers", waivers)
	if step := other.Run(0, "diff", saved, id); strings.Contains(step, "different servers") {
		t.Errorf("the saved file is taken for another server:\n%s", step)
	}
}

func TestManagedSettingsHoldTheSpellingsThatClientsUse(t *testing.T) {
	t.Parallel()
	server, host := remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, host, policies.Pass, server.URL+"/%6dcp")
	decide(t, host, "deny", "oci:docker.io/mcp/x")
	decide(t, host, "deny", "https://a.test/")
	type rule struct {
		ServerCommand []string
		ServerURL     string
	}
	wantRules := func(rules []rule, want ...string) {
		t.Helper()
		var got []string
		for _, r := range rules {
			got = append(got, r.ServerURL+strings.Join(r.ServerCommand, " "))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("the rules are %q, want %q", got, want)
		}
	}
	settings := printed[struct{ AllowedMcpServers, DeniedMcpServers []rule }](t, host, "allowlist", "--for", "claude-code")
	wantRules(settings.AllowedMcpServers, server.URL+"/%6dcp", server.URL+"/mcp")
	wantRules(settings.DeniedMcpServers,
		"docker run -i --rm docker.io/mcp/x", "docker run -i --rm mcp/x", "https://a.test/")
}

func TestRemotesThatShareAnIDAreLockedSideBySide(t *testing.T) {
	t.Parallel()
	server := remote.Start(t, remote.Honest)
	host := program.NewHost(t, "A="+strings.Repeat("a1B2", 6), "B="+strings.Repeat("c3D4", 6))
	lock := filepath.Join(t.TempDir(), "lock")
	for _, name := range []string{"A", "B", "A"} {
		host.Run(0, "lock", "--file", lock, server.URL+"/${env:"+name+"}/mcp")
	}
	if checked := host.Run(0, "check", lock); strings.Count(checked, "UNCHANGED") != 2 {
		t.Errorf("it checked:\n%s", checked)
	}
}
