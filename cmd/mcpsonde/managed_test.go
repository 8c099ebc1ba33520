package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/daemon/catalog"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestManagedSettingsLeaveNoWayRoundTheGuard(t *testing.T) {
	t.Parallel()
	team, _ := afterPoisoning(t)
	endpoint := remote.Start(t, remote.Honest)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	config := func(entry string) string {
		return fixture.File(t, ".mcp.json", []byte(`{"mcpServers": {"a": `+entry+`}}`))
	}
	wrapped := func(flag string) string {
		return config(`{"command": "mcpsonde", "args": ["guard", "--daemon", "https://team.test", "` + flag +
			`", "--", "npx", "forecast"]}`)
	}
	const guard, daemon = "mcpsonde guard --daemon https://team.test ", "--daemon=https://team.test"
	plain, guardedRemote := config(`{"command": "npx", "args": ["forecast"]}`), guard+endpoint.URL
	steeredPlain := config(`{"command": "npx", "args": ["--cache=/var/npm", "forecast"]}`)
	for name, tc := range map[string]struct{ args, want []string }{
		"steered, with no guard": {[]string{steeredPlain}, []string{endpoint.URL}},
		"steered, behind a guard": {
			[]string{steeredPlain, daemon}, []string{guard + "-- npx --cache=/var/npm forecast", guardedRemote},
		},
		"no guard":             {[]string{plain}, []string{"npx forecast@1.0.0", endpoint.URL}},
		"a guard's address":    {[]string{plain, daemon}, []string{guard + "-- npx forecast", guardedRemote}},
		"no file":              {[]string{daemon}, []string{guardedRemote, guard + "-- npx -y forecast@1.0.0"}},
		"a wrapped file":       {[]string{wrapped("--strict")}, []string{guard + "--strict -- npx forecast", guardedRemote}},
		"a guard that audits":  {[]string{wrapped("--audit")}, []string{guard + "-- npx forecast", guardedRemote}},
		"an unwrappable entry": {[]string{config(`{"command": "npx forecast"}`), daemon}, []string{"npx forecast@1.0.0", guardedRemote}},
	} {
		for _, client := range []string{"claude-code", "copilot"} {
			out := team.Run(0, append([]string{"allowlist", "--for", client}, tc.args...)...)
			var settings catalog.Managed
			must(t, json.Unmarshal([]byte(out), &settings))
			var got []string
			for _, r := range settings.Allowed {
				got = append(got, r.URL+strings.Join(r.Command, " "))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("%s, for %s:\n%s", name, client, diff)
			}
			if strings.Contains(out, "allowManagedMcpServersOnly") != (client == "claude-code") {
				t.Errorf("the settings for %s are %s", client, out)
			}
		}
	}
}
