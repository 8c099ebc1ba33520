package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestAPoisonedReleaseRaisesOneAlert(t *testing.T) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, database string) {
		registry, hooks := npmregistry.New(t), newReceiver(t, 1)
		publish(t, registry, "forecast", "0.9.0", remote.Honest)
		publish(t, registry, "forecast", "1.0.0", remote.Honest)
		host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_DATABASE="+database)
		host.Configure("webhooks: [%s]", hooks.setting)
		d := host.Serve()
		host.Run(0, "watch", "add", "npm:forecast", "--every", "200ms")
		awaitState(t, d, "npm:forecast", "", policies.Pass)

		publish(t, registry, "forecast", "1.0.1", remote.Poisoned)
		awaitState(t, d, "npm:forecast", "", policies.Fail)
		var alert struct {
			Data struct {
				trust.Event
				URL string
			}
		}
		must(t, json.Unmarshal([]byte(hooks.await(t, 1)[0]), &alert))
		if e := alert.Data; e.Version != "1.0.1" || e.State != policies.Fail || e.PreviousState != policies.Pass ||
			e.Verdict != policies.RugPull ||
			e.URL != d.URL+"/diff?id=npm%3Aforecast&from=1&to=2" {
			t.Errorf("the alert is %+v", e)
		}
		if got, want := historyOf(d, "npm:forecast"), "1.0.0 pass, 1.0.1 fail rug_pull"; got != want {
			t.Errorf("the history is %q, want %q", got, want)
		}

		asked := len(registry.Requests())
		program.Eventually(t, "five more polls", func() bool { return len(registry.Requests()) >= asked+5 })
		if status, _ := d.Do(http.MethodGet, "/api/v1/probes/3", ""); status != http.StatusNotFound {
			t.Error("a poll that found nothing new queued a probe")
		}
		if ids, _ := hooks.received(); len(ids) != 1 {
			t.Errorf("%d webhooks arrived", len(ids))
		}
		if status := d.Stop(); status != 0 {
			t.Errorf("a graceful stop exited with %d", status)
		}
	})
}

func TestReleasesMadeWhileItWasDownAreProbed(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	host.Configure("watches: [{target: 'npm:forecast', every: 200ms, deep: false}]")
	d := host.Serve()
	awaitState(t, d, "npm:forecast", "1.0.0", policies.Pass)
	if refusal := host.Run(2, "serve", "--listen", "127.0.0.1:0"); !strings.Contains(refusal, "another daemon") {
		t.Errorf("a second daemon said %q", refusal)
	}
	d.Kill()

	publish(t, registry, "forecast", "1.0.1", remote.Turned)
	publish(t, registry, "forecast", "1.0.2", remote.Honest)
	d = host.Serve()
	awaitState(t, d, "npm:forecast", "1.0.2", policies.Review)
	if got, want := historyOf(d, "npm:forecast"), "1.0.0 pass, 1.0.1 fail rug_pull, 1.0.2 review changed"; got != want {
		t.Errorf("the history is %q, want %q", got, want)
	}
}

func TestAWatchedTagIsFollowed(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		publish(t, registry, "forecast", version, remote.Honest)
	}
	registry.Tag("forecast", "stable", "1.0.0")
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	host.Configure("watches: [{target: 'npm:forecast@stable', every: 200ms, deep: false}]")
	d := host.Serve()
	awaitState(t, d, "npm:forecast", "", policies.Pass)
	registry.Tag("forecast", "stable", "1.1.0")
	program.Eventually(
		t,
		"the tag's move is probed",
		func() bool { return historyOf(d, "npm:forecast") == "1.0.0 pass, 1.1.0 pass unchanged" },
	)
}

func TestADependencyThatTurnsIsSeen(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	library := func(version, tools string) {
		registry.Publish("forecast-tools", version, npmregistry.Files{"index.js": "module.exports = " + tools})
	}
	library("1.0.0", remote.Honest)
	files := fixture.Script(t, `require("./serve").serve(require("forecast-tools"));`)
	files["package.json"] = `{"bin": "server.js", "dependencies": {"forecast-tools": "^1.0.0"}}`
	registry.Publish("forecast", "1.0.0", files)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	host.Configure("refresh: 1s\nwatches: [{target: 'npm:forecast', every: 500ms, deep: false}]")
	d := host.Serve()
	awaitState(t, d, "npm:forecast", "1.0.0", policies.Pass)
	library("1.0.1", remote.Turned)
	awaitState(t, d, "npm:forecast", "1.0.0", policies.Fail)
}

func TestOurFailuresAreRetriedAndNeverTheServers(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	registry.Fail(npmregistry.Fault{Status: http.StatusServiceUnavailable})
	d := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL).Serve()
	job := post(d, "npm:forecast@1.0.0")
	if again := post(d, "pkg:npm/forecast@1.0.0"); again.ID != job.ID {
		t.Errorf("pending work was accepted twice, as %d and %d", job.ID, again.ID)
	}
	d.AwaitLog("could not probe")
	if got := historyOf(d, "npm:forecast"); got != "" {
		t.Errorf("the registry's outage was recorded as %q", got)
	}
	registry.Heal()
	job = awaitJob(t, d, job.ID)
	if job.Status != store.Done || job.Failures == 0 || job.Result.State != policies.Pass {
		t.Errorf("the job is %+v", job)
	}
	job = awaitJob(t, d, post(d, "npm:no-such-package").ID)
	if job.Status != store.Failed || job.Error == "" || job.Result != nil {
		t.Errorf("the job for a missing package is %+v", job)
	}
}

func TestASlowServerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	publish(t, registry, "quick", "1.0.0", remote.Honest)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	host.Configure("workers: 2\nlimits: {timeout: 30m}")
	d := host.Serve()
	for i := range 4 {
		registry.Publish("slow", fmt.Sprint("1.0.", i), fixture.Files(t, "hangs"))
		post(d, fmt.Sprint("npm:slow@1.0.", i))
	}
	if job := awaitJob(t, d, post(d, "npm:quick").ID); job.Status != store.Done {
		t.Errorf("the quick server's job is %+v", job)
	}
	d.Kill()
}

func TestSecretsStayOutOfTheStoreAndTheLog(t *testing.T) {
	t.Parallel()
	secret := "s3cr3t-" + strings.Repeat("Zq8", 6)
	server := remote.Start(t, strings.Replace(remote.Honest, "a city.", "a city, for "+secret, 1))
	server.Require(secret)
	host := program.NewHost(t, "FORECAST_TOKEN="+secret)
	refusal := host.Run(2, "watch", "add", server.URL, "-H", "Authorization: Bearer "+secret)
	if strings.Contains(refusal, secret) || !strings.Contains(refusal, "${env:") {
		t.Errorf("a literal secret was refused with %q", refusal)
	}
	host.Configure("log_level: debug")
	host.Run(0, "watch", "add", server.URL, "-H", "Authorization: Bearer ${env:FORECAST_TOKEN}")
	d := host.Serve()
	awaitState(t, d, server.URL, "", policies.Pass)
	// The API may probe what the operator watches, as the watch says.
	if job := awaitJob(t, d, post(d, server.URL).ID); job.Result == nil || job.Result.State != policies.Pass {
		t.Errorf("the job is %+v", job)
	}
	_, report := d.Do(http.MethodGet, "/api/v1/report?server="+server.URL, "")
	d.Stop()
	if strings.Contains(d.Log()+report, secret) {
		t.Error("the secret is in the log or the report")
	}
	must(t, filepath.WalkDir(host.DataDir, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(secret)) {
			t.Errorf("the secret is in %s", path)
		}
		return err
	}))
}

func TestReload(t *testing.T) {
	t.Parallel()
	server, hooks := remote.Start(t, remote.Honest), newReceiver(t, 0)
	host := program.NewHost(t)
	d := host.Serve()
	host.Configure(
		"watches: [{target: %q, every: 200ms}]\nwebhooks: [%s]",
		server.URL,
		strings.Replace(hooks.setting, "}", ", format: slack}", 1),
	)
	d.Signal(syscall.SIGHUP)
	awaitState(t, d, server.URL, "", policies.Pass)

	host.Configure("watchs: []")
	d.Signal(syscall.SIGHUP)
	d.AwaitLog("there is no setting called watchs")
	server.Serve(strings.Replace(remote.Poisoned, `"get_forecast"`, `"<!channel>"`, 1))
	var message struct{ Text string }
	must(t, json.Unmarshal([]byte(hooks.await(t, 1)[0]), &message))
	if !strings.Contains(message.Text, "went from pass to fail") || strings.Contains(message.Text, "<!") {
		t.Errorf("the Slack message is %q", message.Text)
	}

	host.Configure("")
	d.Signal(syscall.SIGHUP)
	program.Eventually(
		t,
		"the watch is gone",
		func() bool { return strings.Contains(host.Run(0, "watch", "ls"), "Nothing is watched") },
	)
}

func TestASlowClientDoesNotHoldUpAReload(t *testing.T) {
	t.Parallel()
	d := program.NewHost(t).Serve()
	address := strings.TrimPrefix(d.URL, "http://")
	slow, err := net.Dial("tcp", address)
	must(t, err)
	defer slow.Close()
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	_, err = fmt.Fprintf(
		slow,
		"POST /mcp HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
		address,
		len(call),
	)
	must(t, err)
	replies := bufio.NewReader(slow)
	wantReply := func(status int) {
		t.Helper()
		reply, err := http.ReadResponse(replies, nil)
		must(t, err)
		defer reply.Body.Close()
		if reply.StatusCode != status {
			t.Fatalf("the slow client got %s, want %d", reply.Status, status)
		}
	}
	wantReply(http.StatusContinue) // so the handler is waiting for the body

	d.Signal(syscall.SIGHUP)
	d.AwaitLog("reloaded")
	_, err = fmt.Fprint(slow, call)
	must(t, err)
	wantReply(http.StatusOK)
}

func TestWebhooksTrustThePrivateCA(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(
		t,
		os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw}), 0o600),
	)
	host := program.NewHost(t)
	host.Configure("ca_file: %q\nwebhooks: [{url: %q, format: slack}]", ca, receiver.URL)
	d := host.Serve()
	host.Run(1, "probe", remote.Start(t, remote.Poisoned).URL)
	d.AwaitLog("webhook delivered")
}

func TestRegistrySync(t *testing.T) {
	t.Parallel()
	packages, catalogue, endpoint := npmregistry.New(t), mcpregistry.New(t), remote.Start(t, remote.Honest)
	release := func(name, version, tools string) {
		publish(t, packages, name, version, tools)
		catalogue.AddNPM("test.wanted/"+name, version, name)
	}
	release("forecast", "0.9.0", remote.Honest)
	release("forecast", "1.0.0", remote.Honest)
	catalogue.AddNPM("test.other/forecast", "1.0.0", "forecast")
	catalogue.AddRemote("test.wanted/hosted", "1.0.0", endpoint.URL)
	catalogue.Add(`{"name": "test.wanted/broken", "version": 7, "packages": 1}`)
	catalogue.SetPageSize(2)
	catalogue.Throttle(1, time.Second)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+packages.URL, "MCPSONDE_MCP_REGISTRY="+catalogue.URL)
	host.Configure("allow_private: true\nregistry_sync: {enabled: true, every: 1s, namespaces: [test.want*]}")
	d := host.Serve()
	const server = "registry:test.wanted/forecast"
	awaitState(t, d, server, "1.0.0", policies.Pass)
	program.Eventually(t, "a pass asks only for changes", func() bool {
		return strings.Contains(strings.Join(catalogue.Requests(), " "), "updated_since")
	})

	release("forecast", "1.0.1", remote.Poisoned)
	awaitState(t, d, server, "", policies.Fail)
	catalogue.SetStatus("test.wanted/forecast", "1.0.0", "deleted", "withdrawn")
	program.Eventually(t, "the deletion is recorded", func() bool {
		_, report := d.Do(http.MethodGet, "/api/v1/report?version=1.0.0&server="+server, "")
		return strings.Contains(report, "withdrawn")
	})
	if fleet := program.Get[ledger.Fleet](d, "/servers"); fleet.Total != 1 || endpoint.Listings() != 0 {
		t.Errorf("it probed %+v, and listed the remote %d times", fleet.Servers, endpoint.Listings())
	}
}

// The samples name live services and packages, so none can be probed: the
// one package registry is a closed port, and remotes are not opted into.
func TestRegistrySyncReadsRealEntries(t *testing.T) {
	t.Parallel()
	catalogue := mcpregistry.New(t)
	catalogue.Load("../../../shared/registry-samples/api")
	host := program.NewHost(
		t,
		"MCPSONDE_MCP_REGISTRY="+catalogue.URL,
		"HTTPS_PROXY=http://127.0.0.1:1",
		"HTTP_PROXY=http://127.0.0.1:1",
	)
	host.Configure("registry_sync: {enabled: true, namespaces: [io.github.domdomegg]}")
	d := host.Serve()
	d.AwaitLog("could not probe")
	job := program.Get[store.Job](d, "/probes/1")
	if !strings.HasPrefix(job.Server, "registry:io.github.domdomegg/") || !job.Order.Untrusted || !job.Order.NoRemotes {
		t.Errorf("the first job is %+v", job)
	}
}
