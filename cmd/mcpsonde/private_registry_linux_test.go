package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// outsideWorld is OSV's API and dumps, the MCP registry and a forge in one. It serves only the dumps.
type outsideWorld struct {
	url string

	mu    sync.Mutex
	dumps map[string][]byte
	asked []string
}

func startOutsideWorld(t *testing.T, env ...string) (*outsideWorld, *program.Host) {
	w := &outsideWorld{dumps: map[string][]byte{}}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.url = server.URL
	host := program.NewHost(t, append(env, "MCPSONDE_OFFLINE=0", "MCPSONDE_OSV="+w.url, "MCPSONDE_MCP_REGISTRY="+w.url,
		"MCPSONDE_OSV_DUMP_URL="+w.url)...)
	host.Configure("allow_private: true")
	return w, host
}

func (w *outsideWorld) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, r.URL.RequestURI())
	if w.dumps[r.URL.Path] == nil {
		reply.WriteHeader(http.StatusNotFound)
	}
	_, _ = reply.Write(w.dumps[r.URL.Path])
}

func (w *outsideWorld) publishMalware(t *testing.T, ecosystem, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dumps["/"+ecosystem+"/all.zip"] = fixture.Zip(t, map[string]string{"MAL-1.json": fmt.Sprintf(
		`{"id": "MAL-1", "affected": [{"package": {"ecosystem": %q, "name": %q}, "versions": ["1.0.0"]}]}`, ecosystem, name)})
}

// wantAsked checks the requests since it was last called.
func (w *outsideWorld) wantAsked(t *testing.T, want ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.asked, want) {
		t.Errorf("the requests that left the host are %q, want %q", w.asked, want)
	}
	w.asked = nil
}

// withPrivateMirror has a server with a dependency, an MCP name and a repository, behind a token.
func withPrivateMirror(t *testing.T) (*outsideWorld, *program.Host) {
	registry := npmregistry.New(t)
	registry.RequireToken("mirror-token")
	npmrc := fixture.File(t, "npmrc", []byte(strings.TrimPrefix(registry.URL, "http:")+"/:_authToken=mirror-token\n"))
	world, host := startOutsideWorld(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "npm_config_userconfig="+npmrc)
	files := fixture.Script(t, `require("./serve").serve(`+remote.Honest+`);`)
	files["package.json"] = `{"bin": "server.js", "mcpName": "test.corp/payroll", "dependencies": {"ledger-lib": "1.0.0"},
		"repository": "` + world.url + `/corp/payroll"}`
	registry.Publish("ledger-lib", "1.0.0", npmregistry.Files{"index.js": ""})
	registry.Publish("payroll", "1.0.0", files)
	return world, host
}

func wantMalwareCheck(t *testing.T, host *program.Host, want observation.MalwareCheck, args ...string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "saved.json")
	printed[policies.Report](t, host, append([]string{"probe", "--save", file}, args...)...)
	text, err := os.ReadFile(file)
	must(t, err)
	var saved policies.Case
	must(t, json.Unmarshal(text, &saved))
	if got := saved.Observation.MalwareCheck(); got != want {
		t.Errorf("after probe %q the malware check is %s, want %s: %+v", args, got, want, saved.Observation.Answers)
	}
}

func TestNoNameFromAPrivateMirrorLeavesTheHost(t *testing.T) {
	t.Parallel()
	world, host := withPrivateMirror(t)
	world.publishMalware(t, "npm", "another")
	wantMalwareCheck(t, host, observation.MalwareAnswered, "npm:payroll", "--policy", "controls")
	world.wantAsked(t, "/npm/all.zip")
	wantProbe(t, host, policies.Pass, "npm:payroll")
	world.wantAsked(t)

	world.publishMalware(t, "npm", "ledger-lib")
	findingOf(t, wantProbe(t, host, policies.Fail, "npm:payroll", "--refresh"), "supply.malware")
	project := fixture.Script(t, `require("./serve").serve(`+remote.Honest+`);`)
	project["package.json"] = `{"name": "draft", "bin": "server.js", "dependencies": {"ledger-lib": "1.0.0"}}`
	project["node_modules/ledger-lib/package.json"] = `{"name": "ledger-lib", "version": "1.0.0"}`
	dir := fixture.Write(t, project)
	wantProbe(t, host, policies.Fail, dir)
	wantProbe(t, host, policies.Fail, "run:"+dir, "--", "node", "server.js")
	world.wantAsked(t, "/npm/all.zip")
}

func TestAFailedDownloadOfTheDumpIsOSVNotAnswering(t *testing.T) {
	t.Parallel()
	world, host := withPrivateMirror(t)
	wantMalwareCheck(t, host, observation.MalwareNotAsked, "npm:payroll", "--offline")
	world.wantAsked(t)
	wantMalwareCheck(t, host, observation.MalwareUnanswered, "npm:payroll")
	world.wantAsked(t, "/npm/all.zip")
	said, _ := host.Command("score", "npm:payroll").Output() // its status is the server's
	wantAll(t, strings.Join(strings.Fields(string(said)), " "), "OSV did not answer", "osv_dump_url")

	world.publishMalware(t, "npm", "payroll")
	wantProbe(t, host, policies.Fail, "npm:payroll")
}

func TestNoNameFromAPrivateIndexLeavesTheHost(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	index.Publish(pyindex.Server(t, "payroll", "1.0.0", "", `"count_notes"`))
	world, host := startOutsideWorld(t, "MCPSONDE_PYPI_INDEX="+strings.Replace(index.URL, "://", "://ci:mirror-token@", 1))
	world.publishMalware(t, "PyPI", "Payroll")
	findingOf(t, wantProbe(t, host, policies.Fail, "pypi:payroll"), "supply.malware")
	world.wantAsked(t, "/PyPI/all.zip")

	// With no credentials the names are taken for public ones.
	world, host = startOutsideWorld(t, "MCPSONDE_PYPI_INDEX="+index.URL)
	wantMalwareCheck(t, host, observation.MalwareUnanswered, "pypi:payroll")
	world.wantAsked(t, "/v1/querybatch")
}

func TestAPrivatePackageInAFurtherIndexIsNotTakenForItsPublicNamesake(t *testing.T) {
	t.Parallel()
	private, public := pyindex.New(t, false), pyindex.New(t, false)
	own := pyindex.Server(t, "payroll", "1.0.0", "import words", `"count_private"`)
	own.Metadata = "Requires-Dist: words"
	private.Publish(own)
	private.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if password != "mirror-token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password != "mirror-token"
	})
	public.Publish(pyindex.Server(t, "payroll", "9.0.0", "", `"count_public"`))
	public.Publish(pyindex.Wheel{Name: "words", Version: "1", Files: map[string]string{"words.py": ""}})
	public.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "payroll") || r.Header.Get("Authorization") != "" {
			t.Errorf("the public index was sent %s with %q", r.URL, r.Header.Get("Authorization"))
		}
		return false
	})
	settings := fixture.File(t, "uv.toml", fmt.Appendf(nil, "[[index]]\nname = 'our-corp'\nurl = %q\n", private.URL))
	for _, further := range []string{"UV_INDEX=our-corp=" + private.URL, "UV_CONFIG_FILE=" + settings} {
		world, host := startOutsideWorld(t, "MCPSONDE_PYPI_INDEX=", "UV_DEFAULT_INDEX="+public.URL, further)
		world.publishMalware(t, "PyPI", "another")
		wantAll(t, host.Run(2, "probe", "pypi:payroll"), "credentials")
		host.Env = append(host.Env, "UV_INDEX_OUR_CORP_USERNAME=ci", "UV_INDEX_OUR_CORP_PASSWORD=mirror-token")
		wantAll(t, host.Run(0, "probe", "pypi:payroll", "--format", "json"), "count_private")
		world.wantAsked(t, "/PyPI/all.zip")
	}
}
