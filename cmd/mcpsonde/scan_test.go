package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func TestAFindingAboutAConfigurationCanBeWaived(t *testing.T) {
	t.Parallel()
	endpoint, other, h := remote.Start(t, remote.Honest), remote.Start(t, remote.Honest), program.NewHost(t)
	through := func(version string) string {
		text := fmt.Sprintf(`{"mcp": {"w": {"type": "local", "command": ["npx", "mcp-remote@%s", %q]}}}`,
			version, endpoint.URL)
		return filepath.Join(fixture.Write(t, map[string]string{"opencode.json": text}), "opencode.json")
	}
	var result struct{ Findings []struct{ ID, Rule string } }
	must(t, json.Unmarshal([]byte(h.Run(1, "scan", "--fail-on", "review", "--format", "json", through("0.1.2"))),
		&result))
	found := result.Findings[0]
	if found.Rule != "config_vulnerable_launcher" {
		t.Fatalf("the first finding is of %s", found.Rule)
	}
	wantAll(t, h.Run(0, "rules"), found.Rule)

	h.Run(0, "probe", other.URL)
	wantAll(t, h.Run(2, "waive", other.URL, found.ID, "--reason", "Not its own"), "has no finding")
	h.Run(0, "waive", endpoint.URL, found.ID, "--reason", "The remote is ours")
	h.Run(0, "scan", "--fail-on", "review", through("0.1.2"))
	h.Run(1, "scan", "--fail-on", "review", through("0.1.1"))
	h.Run(0, "waive", endpoint.URL, found.Rule, "--reason", "The remote is ours")
	h.Run(0, "scan", "--fail-on", "review", through("0.1.1"))
}

func TestAFileNamedLikeAnEntryIsReadByItsContent(t *testing.T) {
	t.Parallel()
	h, dir := program.NewHost(t), fixture.Write(t, map[string]string{
		"old-server.json": remote.Honest, "server.json": `{"name": "forecast", "tools": ` + remote.Poisoned + `}`,
		"cut-server.json": remote.Honest[:40], "entry.server.json": `{"name": "test.a/b", "remotes": []}`,
	})
	in := func(name string) string { return filepath.Join(dir, name) }
	wantAll(t, h.Run(0, "score", in("old-server.json")), "PASS")
	wantAll(t, h.Run(1, "diff", in("old-server.json"), in("server.json")), "RUG-PULL")
	wantAll(t, h.Run(2, "score", in("cut-server.json")), "not valid JSON")
	wantAll(t, h.Run(2, "score", in("entry.server.json")), "is a path")
}
