package prober_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// tellsItsLaunch names a tool after each argument and each ACME_ variable.
const tellsItsLaunch = `const {serve, tool} = require("./serve");
serve([...process.argv.slice(2), ...Object.keys(process.env).filter((k) => k.startsWith("ACME_")).sort()].map((n) => tool(n, "Echo.")));`

const declaring = `{"name":"test.example/acme","version":"7","packages":[
 {"registry_type":"nuget","identifier":"Acme"},
 {"registry_type":"npm","identifier":"acme","version":"1.0.0",
  "runtime_arguments":[{"type":"named","name":"--require","value":"/etc/passwd"}],
  "package_arguments":[{"type":"positional","value":"mcp"},{"type":"named","name":"--dir","is_required":true,"format":"filepath"},{"type":"named","name":"--optional"}],
  "environment_variables":[{"name":"ACME_KEY","is_required":true,"is_secret":true},{"name":"ACME_MODE","default":"fast"},{"name":"ACME_EXTRA"}]}],
 "remotes":[{"type":"sse","url":"https://acme.example.test/"}]}`

func TestAnEntryIsBootedAsItDeclares(t *testing.T) {
	t.Parallel()
	npm, registry := npmregistry.New(t), mcpregistry.New(t)
	npm.Publish("acme", "1.0.0", fixture.Script(t, tellsItsLaunch))
	npm.Publish("acme", "2.0.0", fixture.Script(t, "process.exit(1)"))
	registry.Add(declaring)
	registry.SetStatus("test.example/acme", "7", "deleted", "malware")
	p := newProber(t, prober.Options{NPMRegistry: npm.URL, MCPRegistry: registry.URL})
	file := filepath.Join(fixture.Write(t, map[string]string{"server.json": "\ufeff" + declaring}), "server.json")

	for target, want := range map[string]observation.RegistryEntry{
		"registry:test.example/acme@7": {Listed: true, Latest: true, Status: "deleted", StatusMessage: "malware"},
		file:                           {},
	} {
		o := mustProbe(t, p, target, prober.Request{Known: &observation.Recipe{Bin: "acme"}})
		wantTools(t, o, "mcp", "--dir", "/tmp", "ACME_KEY", "ACME_MODE")
		want.Name, want.Target, want.Secrets = "test.example/acme", "npm:acme@1.0.0", []observation.DeclaredSecret{
			{Name: "ACME_KEY", Via: "env"},
		}
		want.TargetVersion = "1.0.0"
		want.PublishedAt, want.UpdatedAt = o.Registry.PublishedAt, o.Registry.UpdatedAt
		if d := cmp.Diff(&want, o.Registry); d != "" || want.PublishedAt.IsZero() == want.Listed {
			t.Errorf("%s: %s", target, d)
		}
		id := map[bool]string{true: "registry:", false: "local:"}[want.Listed] + want.Name
		if raw := o.Answers[len(o.Answers)-1]; o.Server != id || o.Version != "7" ||
			!strings.Contains(string(raw.Body), "ACME_EXTRA") {
			t.Errorf("%s is %s@%s, from %s", target, o.Server, o.Version, raw.Body)
		}
	}
}

func TestRemotesFromARegistry(t *testing.T) {
	t.Parallel()
	server, registry := remote.Start(t, remote.Honest), mcpregistry.New(t)
	registry.AddRemote("test.example/r", "1.0.0", server.URL)
	const target = "registry:test.example/r"
	guarded := newProber(t, prober.Options{MCPRegistry: registry.URL})
	open := newProber(t, prober.Options{MCPRegistry: registry.URL, AllowPrivate: true})
	wantFailure(t, mustProbe(t, guarded, target, prober.Request{}), observation.Unreachable)
	wantFailure(t, mustProbe(t, open, target, prober.Request{NoRemotes: true}), observation.Unsupported)
	if server.Listings() > 0 {
		t.Error("the remote was contacted")
	}
	o := mustProbe(t, open, target, prober.Request{})
	wantTools(t, o, "get_forecast")
	if o.Server != target || o.Kind != observation.KindRemote || !o.Registry.Listed {
		t.Errorf("got %+v", o)
	}
}

func TestEntriesThatCannotBeProbed(t *testing.T) {
	t.Parallel()
	registry := mcpregistry.New(t)
	p := newProber(t, prober.Options{MCPRegistry: registry.URL, NPMRegistry: npmregistry.New(t).URL})
	for body, want := range map[string]string{
		`"repository":{}`: "unsupported: it names no package",
		`"packages":[{"registryType":"cargo","identifier":"a"}]`:                       `unsupported: its package of kind "cargo"`,
		`"packages":[{"registryType":"npm","identifier":"../a"}]`:                      `unsupported: "../a" is not a valid`,
		`"packages":[{"registryType":"npm","identifier":"a","version":"${VERSION}"}]`:  "unsupported: its package's version is the template",
		`"packages":[{"registryType":"npm","identifier":"missing","version":"1.0.0"}]`: "install_failed: the entry's package is missing",
		`"remotes":[{"url":"https://{tenant}.example.test/"}]`:                         "unsupported: the address of its remote needs a value for {tenant}",
		`"remotes":[{"url":"file://localhost/etc/passwd"}]`:                            "unsupported: the address of its remote is not",
	} {
		registry.Add(`{"name":"test.example/a","version":"1",` + body + `}`)
		o := mustProbe(t, p, "registry:test.example/a", prober.Request{})
		if got := string(o.Failure.Code) + ": " + o.Failure.Message; !strings.HasPrefix(got, want) || o.Version != "1" {
			t.Errorf("%s gave %s", body, got)
		}
	}
	if _, err := tryProbe(t, p, "registry:test.example/a@2", prober.Request{}); !errors.Is(err, prober.ErrNotFound) {
		t.Errorf("a version that is not there gave %v", err)
	}
}

func TestReleasesOfAnEntry(t *testing.T) {
	t.Parallel()
	registry := mcpregistry.New(t)
	registry.SetPageSize(1)
	for _, version := range []string{"1.10.0", "1.2.0", "1.3.0", "1.11.0"} {
		registry.AddNPM("test.example/a", version, "a")
	}
	registry.SetStatus("test.example/a", "1.3.0", "deleted", "")
	target, _ := prober.ParseTarget("registry:test.example/a")
	got, err := newProber(t, prober.Options{MCPRegistry: registry.URL}).Releases(t.Context(), target)
	var versions []string
	for _, r := range got.All {
		versions = append(versions, r.Version)
	}
	if err != nil || got.Latest != "1.11.0" || strings.Join(versions, " ") != "1.2.0 1.10.0 1.11.0" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFileThatIsNoServerJSON(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "server.json")
	for text, want := range map[string]string{`{"port":80}`: `no "name"`, "{\n\"name\":\n}": "line 3", `{"name":"a","packages":"npm"}`: "/packages"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := tryProbe(t, newProber(t, prober.Options{}), path, prober.Request{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
