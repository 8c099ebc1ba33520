package main

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpsonde/mcpsonde/internal/daemon/catalog"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func viewed(t *testing.T, d *program.Daemon, status int, path string) observation.Value {
	t.Helper()
	got, body := d.Do(http.MethodGet, "/v0.1/servers"+path, "", "Authorization: ", proxied, "Origin: https://editor.test")
	reply, err := observation.ParseValue([]byte(body), 100)
	if got != status || err != nil {
		t.Fatalf("%s answers %d: %s", path, got, body)
	}
	return reply
}

func TestTheRegistryViewHoldsOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	team, registry := afterPoisoning(t)
	endpoint := remote.Start(t, remote.Honest)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	for _, version := range []string{"1.8.0", "1.9.0", "1.10.0"} {
		files := fixture.Script(t, `require("./serve").serve(`+remote.Honest+`);`)
		files["package.json"] = `{"bin": "server.js", "mcpName": "test.acme/tides", "description": "` +
			strings.Repeat("Tides. ", 30) + `"}`
		registry.Publish("tides", version, files)
		wantProbe(t, team, policies.Pass, "npm:tides", "--env", "TIDES_API_KEY=mcpsonde-placeholder")
	}
	d := team.Serve()
	if status, _ := d.Do(http.MethodGet, "/v0.1/servers", ""); status != http.StatusNotFound {
		t.Errorf("by default the view answers %d", status)
	}
	d.Stop()
	team.Configure("registry_view: true")
	d = team.Serve()

	var entries []observation.Value
	var got []string
	for cursor := ""; len(entries) == 0 || cursor != ""; {
		page := viewed(t, d, http.StatusOK, "?limit=3&cursor="+url.QueryEscape(cursor))
		entries, cursor = append(entries, page.Get("servers").Items...), page.Get("metadata").Get("nextCursor").Str()
	}
	for _, e := range entries {
		s := e.Get("server")
		way := append(s.Get("packages").Items, s.Get("remotes").Items...)[0]
		got = append(got, way.Get("identifier").Str()+way.Get("url").Str()+" "+way.Get("version").Str())
	}
	allowed := []string{endpoint.URL + " ", "forecast 1.0.0", "tides 1.10.0", "tides 1.8.0", "tides 1.9.0"}
	if diff := cmp.Diff(allowed, got); diff != "" {
		t.Fatal(diff)
	}
	const madeUp = "local.mcpsonde/npm-forecast-271bfa78"
	if viewed(t, d, http.StatusNotFound, "/"+url.PathEscape(madeUp)+"/versions/1.0.1").Get("error").Str() == "" {
		t.Error("a version that is not allowed gets no error")
	}
	cursor := ""
	for _, want := range []string{"1.10.0", "1.9.0", "1.8.0"} {
		page := viewed(t, d, http.StatusOK, "/test.acme%2Ftides/versions?limit=1&cursor="+url.QueryEscape(cursor))
		if got := page.Get("servers").Items[0].Get("server").Get("version").Str(); got != want {
			t.Errorf("newest first, the next version is %s, want %s", got, want)
		}
		cursor = page.Get("metadata").Get("nextCursor").Str()
	}
	viewed(t, d, http.StatusBadRequest, "?limit=none")
	for path, want := range map[string]string{
		"/" + url.PathEscape(madeUp) + "/versions/latest": "1.0.0", "/test.acme%2Ftides/versions/latest": "1.10.0",
		"/test.acme/tides/versions/1.9.0": "1.9.0",
	} {
		if got := viewed(t, d, http.StatusOK, path).Get("server").Get("version").Str(); got != want {
			t.Errorf("%s is %s", path, got)
		}
	}
	for path, want := range map[string]int{
		"/test.acme%2Ftides/versions": 3, "?search=TIDES&version=latest": 1, "?updated_since=2999-01-01T00:00:00Z": 0,
	} {
		if got := viewed(t, d, http.StatusOK, path).Get("servers").Items; len(got) != want {
			t.Errorf("%s has %d entries", path, len(got))
		}
	}
	preflight, err := http.NewRequest(http.MethodOptions, d.URL+"/v0.1/servers", nil)
	must(t, err)
	response, err := http.DefaultClient.Do(preflight)
	must(t, err)
	response.Body.Close()
	for name, want := range map[string]string{
		"Origin": "*", "Methods": "GET, OPTIONS", "Headers": "Authorization, Content-Type",
	} {
		if got := response.Header.Get("Access-Control-Allow-" + name); got != want {
			t.Errorf("the allowed %s is %q", name, got)
		}
	}

	reader := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_MCP_REGISTRY="+d.URL)
	if r := wantProbe(t, reader, policies.Pass, "registry:"+madeUp); r.Version != "1.0.0" {
		t.Errorf("a probe through the view finds %s", r.Version)
	}
	team.Run(0, "deny", "npm:forecast", "--reason", "no")
	viewed(t, d, http.StatusNotFound, "/"+url.PathEscape(madeUp)+"/versions")

	t.Run("schema", func(t *testing.T) {
		const file = "../../../shared/registry-samples/schema/2025-12-11.json"
		if _, err := os.Stat(file); err != nil {
			t.Skip("no ../shared/registry-samples beside the checkout")
		}
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		schema, err := compiler.Compile(file)
		must(t, err)
		for _, e := range entries {
			document, err := jsonschema.UnmarshalJSON(strings.NewReader(e.Get("server").String()))
			must(t, err)
			must(t, schema.Validate(document))
		}
	})
}

func TestManagedSettingsHoldOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	team, _ := afterPoisoning(t)
	endpoint := remote.Start(t, remote.Honest)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	team.Run(0, "deny", "npm:tides", "--reason", "no")
	team.Run(0, "deny", "https://tides.test/mcp", "--reason", "no")
	team.Configure("public_url: https://team.test")
	config := filepath.Join(fixture.Write(t, map[string]string{".mcp.json": `{"mcpServers": {
		"a": {"command": "npx", "args": ["forecast@latest", "--metric"]},
		"b": {"command": "npx", "args": ["forecast@1.0.1"]},
		"c": {"command": "npx", "args": ["forecast", "--api-key", "q8Zr2LmX9vB4nK7tW1yH"]},
		"d": {"command": "npx", "args": ["tides", "--all"]},
		"e": {"type": "http", "url": "` + endpoint.URL + `"}}}`}), ".mcp.json")
	const guard = "mcpsonde guard --daemon https://team.test "
	denied := []string{
		"denied https://tides.test/mcp",
		"denied https://tides.test/mcp/",
		"denied npx -y tides",
		"denied npx -y tides@latest",
	}
	for files, want := range map[string][]string{
		"": append([]string{
			guard + endpoint.URL, guard + "-- npx -y forecast@1.0.0",
		}, denied...),
		config: append(append([]string{
			guard + "-- npx forecast@latest --metric", guard + "--was url,http " + endpoint.URL,
		}, denied...), "denied npx tides --all"),
	} {
		var settings catalog.Managed
		out := team.Run(0, append([]string{"allowlist", "--for", "claude-code"}, strings.Fields(files)...)...)
		must(t, json.Unmarshal([]byte(out), &settings))
		var got []string
		for _, r := range settings.Allowed {
			got = append(got, r.URL+strings.Join(r.Command, " "))
		}
		for _, r := range settings.Denied {
			got = append(got, "denied "+r.URL+strings.Join(r.Command, " "))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}
