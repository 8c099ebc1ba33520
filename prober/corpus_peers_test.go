//go:build corpus && linux

package prober_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	images "github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/ociregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// isolated runs the calling test again with a network of its own and none of
// the user's variables, and reports whether this is that run. The peers, which
// .ci/peers installs, listen on every address and some would call out.
func isolated(t *testing.T, peers ...string) bool {
	const marker = "MCPSONDE_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		mustDo(t, exec.Command("ip", "link", "set", "lo", "up").Run())
		return true
	}
	need.Root(t)
	for _, program := range append(peers, "ip") {
		need.Program(t, program)
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = []string{
		marker + "=1",
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + t.TempDir(),
		"MCPSONDE_NODE=" + os.Getenv("MCPSONDE_NODE"),
	}
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	out, err := again.CombinedOutput()
	t.Logf("%s", out)
	mustDo(t, err)
	if strings.Contains(string(out), "--- SKIP: "+t.Name()+" ") {
		t.SkipNow()
	}
	return false
}

func mustDo(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startPeer runs a server until the test ends, and waits for its port.
func startPeer(t *testing.T, port int, env []string, command ...string) {
	peer := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var output strings.Builder
	peer.Env, peer.Stdout, peer.Stderr = append(os.Environ(), env...), &output, &output
	mustDo(t, peer.Start())
	t.Cleanup(func() {
		_ = peer.Wait()
		if t.Failed() {
			t.Logf("%s said:\n%s", command[0], &output)
		}
	})
	for range 600 {
		if conn, err := net.Dial("tcp", fmt.Sprint("localhost:", port)); err == nil {
			conn.Close()
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatalf("%s is not listening", command[0])
}

func TestCorpusDockerRegistry(t *testing.T) {
	if !isolated(t, "docker-registry") {
		return
	}
	const host = "127.0.0.1:5000"
	hashed, err := bcrypt.GenerateFromPassword([]byte("sesame"), bcrypt.MinCost)
	mustDo(t, err)
	dir := fixture.Write(t, map[string]string{
		"users":       "user:" + string(hashed),
		"config.json": `{"auths": {"` + host + `": {"username": "user", "password": "sesame"}}}`,
	})
	config := fixture.File(t, "config.yml", fmt.Appendf(nil, "version: 0.1\nhttp: {addr: %q}\n"+
		"storage: {filesystem: {rootdirectory: %q}}\nauth: {htpasswd: {realm: test, path: %q}}", host, dir, dir+"/users"))
	startPeer(t, 5000, nil, "docker-registry", "serve", config)
	push := func(tag, tool string) {
		ref, err := name.ParseReference(host + "/acme/notes:" + tag)
		mustDo(t, err)
		image := ociregistry.Server(t, v1.Config{Entrypoint: []string{"/serve", tool}})
		mustDo(t, images.Push(ref, image, images.WithAuth(&authn.Basic{Username: "user", Password: "sesame"})))
	}
	push("1.9.0", "old")
	push("1.10.0", "new")
	push("latest", "new")

	p, repository := newProber(t, prober.Options{}), "oci:"+host+"/acme/notes"
	if o, err := tryProbe(t, p, repository, prober.Request{}); err == nil {
		t.Errorf("with no credential: %+v", o)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	o := mustProbe(t, p, repository, prober.Request{})
	wantTools(t, o, "new")
	if o.Version != "1.10.0" {
		t.Errorf("latest is %s", o.Version)
	}
	wantTools(t, mustProbe(t, p, repository+":1.9.0", prober.Request{}), "old")
	push("1.10.0", "turned")
	wantTools(t, mustProbe(t, p, repository+":1.10.0", prober.Request{}), "turned")
	wantTools(t, mustProbe(t, p, repository+"@"+o.Package.Integrity, prober.Request{}), "new")
	for _, missing := range []string{repository + ":7", repository + "-gone"} {
		if _, err := tryProbe(t, p, missing, prober.Request{}); !errors.Is(err, prober.ErrNotFound) {
			t.Errorf("%s: %v", missing, err)
		}
	}
}

// officialRegistry is the MCP registry's own server, with a token to publish by.
type officialRegistry struct {
	t     *testing.T
	Token string `json:"registry_token"`
}

const officialAddress = "http://127.0.0.1:8080"

func (r *officialRegistry) send(method, path, body string) []byte {
	request, err := http.NewRequest(method, officialAddress+"/v0.1"+path, strings.NewReader(body))
	mustDo(r.t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + r.Token}}
	response, err := http.DefaultClient.Do(request)
	mustDo(r.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.t.Fatalf("%s %s: %s %s, %v", method, path, response.Status, answer, err)
	}
	return answer
}

func (r *officialRegistry) publish(server, version string) {
	r.send(http.MethodPost, "/publish", fmt.Sprintf(`{"name": %q, "version": %q, "description": "Counts words.",
		"$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
		"packages": [{"registryType": "npm", "identifier": "acme", "version": "1.0.0", "transport": {"type": "stdio"},
		"environmentVariables": [{"name": "ACME_KEY", "isRequired": true, "isSecret": true}]}]}`, server, version))
}

func TestCorpusOfficialRegistry(t *testing.T) {
	if !isolated(t, "mcp-registry") {
		return
	}
	startPeer(t, 8080, []string{
		"MCP_REGISTRY_DATABASE_URL=" + databases.NewCluster(t).URL("postgres"), "MCP_REGISTRY_ENABLE_ANONYMOUS_AUTH=true",
		"MCP_REGISTRY_JWT_PRIVATE_KEY=" + strings.Repeat("0", 64), "MCP_REGISTRY_MALWARE_CHECK_MODE=off",
		"MCP_REGISTRY_ENABLE_REGISTRY_VALIDATION=false",
	}, "mcp-registry")
	const server, others = "io.modelcontextprotocol.anonymous/acme", 120
	registry, npm := &officialRegistry{t: t}, npmregistry.New(t)
	mustDo(t, json.Unmarshal(registry.send(http.MethodPost, "/auth/none", ""), registry))
	npm.Publish("acme", "1.0.0", fixture.Script(t, tellsItsLaunch))
	for _, version := range []string{"1.9.0", "1.10.0+build.1"} {
		registry.publish(server, version)
	}
	for i := range others {
		registry.publish(fmt.Sprint(server, i), "1.0.0")
	}
	p := newProber(t, prober.Options{NPMRegistry: npm.URL, MCPRegistry: officialAddress})
	o := mustProbe(t, p, "registry:"+server, prober.Request{})
	wantTools(t, o, "ACME_KEY")
	if o.Version != "1.10.0+build.1" || !o.Registry.Latest || o.Registry.PublishedAt.IsZero() {
		t.Errorf("version %s, entry %+v", o.Version, o.Registry)
	}
	wantTools(t, mustProbe(t, p, "registry:"+server+"@"+o.Version, prober.Request{}), "ACME_KEY")
	if _, err := tryProbe(t, p, "registry:"+server+"@7", prober.Request{}); !errors.Is(err, prober.ErrNotFound) {
		t.Errorf("a missing version: %v", err)
	}
	listed := func(since time.Time) (all []prober.RegistryListing) {
		for page, first := (prober.RegistryPage{}), true; first || page.Next != ""; first = false {
			var err error
			page, err = p.RegistryPage(t.Context(), since, page.Next)
			mustDo(t, err)
			all = append(all, page.Entries...)
		}
		return all
	}
	if all := listed(time.Time{}); len(all) != others+2 {
		t.Errorf("%d entries are listed", len(all))
	}
	// The time is sent in whole seconds.
	since := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(since))
	registry.send(http.MethodPatch, "/servers/"+url.PathEscape(server)+"/versions/1.9.0/status",
		`{"status": "deleted", "statusMessage": "malware"}`)
	if changed := listed(since); len(changed) != 1 || changed[0].Status != "deleted" {
		t.Errorf("what changed: %+v", changed)
	}
	if e := mustProbe(t, p, "registry:"+server+"@1.9.0", prober.Request{}).Registry; e.StatusMessage != "malware" {
		t.Errorf("the deleted entry: %+v", e)
	}
	target, _ := prober.ParseTarget("registry:" + server)
	if r, err := p.Releases(t.Context(), target); err != nil || len(r.All) != 1 || r.Latest != o.Version {
		t.Errorf("releases %+v, %v", r, err)
	}
}

// nodePeers returns a Node of version 22 or later, and the folder of the SDK and the conformance suite.
func nodePeers(t *testing.T) (node, packages string) {
	suite, err := filepath.EvalSymlinks(need.Program(t, "mcp-conformance"))
	mustDo(t, err)
	packages = filepath.Join(suite, "../../..")
	own, _ := exec.LookPath(filepath.Join(packages, "../../../node/bin/node")) // then the host's must do
	node = cmp.Or(os.Getenv("MCPSONDE_NODE"), own, "node")
	need.That(t, exec.Command(node, "-e", `require("fs").globSync.name`).Run() == nil, "Node 22 or later")
	return node, packages
}

// browse plays the browser of a user who agrees to everything.
func browse(address string) {
	if response, err := http.Get(address); err == nil {
		response.Body.Close()
	}
}

func TestCorpusOAuthExampleOfTheSDK(t *testing.T) {
	if !isolated(t, "mcp-conformance") {
		return
	}
	node, packages := nodePeers(t)
	example := filepath.Join(packages, "sdk/dist/esm/examples/server/simpleStreamableHttp.js")
	startPeer(t, 3000, nil, node, example, "--oauth", "--oauth-strict")
	const endpoint, issuer = "http://localhost:3000/mcp", "http://localhost:3001"
	p := newProber(t, prober.Options{TokenDir: t.TempDir()})
	wantFailure(t, mustProbe(t, p, endpoint, prober.Request{}), observation.AuthRequired)
	target, _ := prober.ParseTarget(endpoint)
	_, err := p.Login(t.Context(), target, prober.Login{Issuer: issuer, Open: browse})
	mustDo(t, err)
	o := mustProbe(t, p, endpoint, prober.Request{Deep: true})
	if !o.Complete() || len(o.Manifest().Parse().Tools.All) == 0 || o.Remote.Auth.Kind != observation.AuthOAuth ||
		len(o.Quirks) > 0 {
		t.Errorf("failure %+v, authorization %+v, quirks %v", o.Failure, o.Remote.Auth, o.Quirks)
	}
	_, err = p.Logout(t.Context(), target)
	mustDo(t, err)
	wantFailure(t, mustProbe(t, p, endpoint, prober.Request{}), observation.AuthRequired)
}
