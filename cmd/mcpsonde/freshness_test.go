package main

import (
	"crypto/sha512"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// These tests hold that a pass does not outlive our sight.

const forecast = "npm:forecast"

// watchForecast starts a daemon that has passed an honest 1.0.0.
func watchForecast(t *testing.T) (*npmregistry.Registry, *program.Host, *program.Daemon) {
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	host.Configure("watches: [{target: %q, every: 100ms, deep: false}]", forecast)
	d := host.Serve()
	awaitState(t, d, forecast, "", policies.Pass)
	return registry, host, d
}

func awaitPolls(t *testing.T, registry *npmregistry.Registry) {
	asked := len(registry.Requests())
	program.Eventually(t, "five more polls", func() bool { return len(registry.Requests()) >= asked+5 })
}

func TestTheBareNameFollowsTheTag(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "9.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast+"@9.0.0")
	publish(t, registry, "forecast", "1.4.1", remote.Poisoned)
	wantProbe(t, host, policies.Fail, forecast)
	wantStatus(t, host, forecast, policies.Fail)
	// The cache's copy of 9.0.0 remembers when that was the latest.
	wantProbe(t, host, policies.Pass, forecast+"@9.0.0")
	wantStatus(t, host, forecast, policies.Fail)

	host.Configure("watches: [{target: %q, every: 100ms, deep: false}]", forecast)
	d := host.Serve()
	registry.Tag("forecast", "latest", "9.0.0")
	awaitState(t, d, forecast, "", policies.Pass)
}

func TestAReleaseThatCannotBeFetchedIsNoPass(t *testing.T) {
	t.Parallel()
	for cause, fault := range map[string]npmregistry.Fault{
		"digest":    {Match: ".tgz", Corrupt: true},
		"not found": {Match: ".tgz", Status: http.StatusNotFound},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			registry, host, d := watchForecast(t)
			registry.Fail(fault)
			publish(t, registry, "forecast", "1.0.1", remote.Honest)
			if s := awaitReason(t, d, forecast, observation.NotProbed, cause); s.Version != "1.0.1" {
				t.Errorf("the bare name stands for %s", s.Version)
			}
			wantStatus(t, host, forecast+"@1.0.0", policies.Pass)
			for _, path := range []string{"/", "/server?id=" + forecast} {
				if status, page := d.Do(http.MethodGet, path, ""); status != http.StatusOK || !strings.Contains(page, "1.0.1") {
					t.Errorf("%s answers %d, or does not name the release", path, status)
				}
			}
			d.AwaitLog("failures=9")
			if watches := host.Run(0, "watch", "ls"); !strings.Contains(watches, "could not probe") {
				t.Errorf("the watch is not shown as failing:\n%s", watches)
			}
			registry.Heal()
			awaitState(t, d, forecast, "", policies.Pass)
			wantAlerts(t, d, "pass insufficient, insufficient pass")
		})
	}
}

func TestTheOrdinaryWaitForAProbeIsNoAlert(t *testing.T) {
	t.Parallel()
	registry, _, d := watchForecast(t)
	download := make(chan struct{})
	registry.Fail(npmregistry.Fault{Match: ".tgz", Until: download})
	publish(t, registry, "forecast", "1.0.1", remote.Honest)
	awaitReason(t, d, forecast, observation.NotProbed, "has not been probed yet")
	close(download)
	awaitState(t, d, forecast, "1.0.1", policies.Pass)
	if _, events := d.Do(http.MethodGet, "/api/v1/events", ""); !strings.Contains(events, "has not been probed yet") {
		t.Errorf("the bare name passed while 1.0.1 waited: %s", events)
	}
	wantAlerts(t, d, "")
}

func TestARemovalIsNoPassAndAnOutageIsNoRemoval(t *testing.T) {
	t.Parallel()
	registry, host, d := watchForecast(t)
	registry.Fail(npmregistry.Fault{Status: http.StatusServiceUnavailable})
	d.AwaitLog("could not poll")
	wantStatus(t, host, forecast, policies.Pass)

	registry.Remove("forecast")
	registry.Heal()
	awaitReason(t, d, forecast, observation.Withdrawn, "")
	awaitPolls(t, registry)
	wantAlerts(t, d, "pass insufficient")
	if allowed := printed[ledger.AllowList](t, host, "allowlist"); len(allowed.Servers) > 0 {
		t.Errorf("%+v is still allowed", allowed.Servers)
	}
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	awaitState(t, d, forecast, "", policies.Pass)
}

func TestAQuarantinedProjectIsNoPass(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	index.Publish(pyindex.Server(t, "forecast", "1.0.0", "", `"now"`))
	host := program.NewHost(t, "MCPSONDE_PYPI_INDEX="+index.URL)
	host.Configure("watches: [{target: 'pypi:forecast', every: 100ms, deep: false}]")
	d := host.Serve()
	awaitState(t, d, "pypi:forecast", "", policies.Pass)
	index.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
		_, _ = fmt.Fprint(
			w,
			`{"meta": {"api-version": "1.4"}, "name": "forecast", "files": [], "project-status": {"status": "quarantined"}}`,
		)
		return true
	})
	awaitReason(t, d, "pypi:forecast", observation.Withdrawn, "quarantined")
	wantAlerts(t, d, "pass insufficient")
}

func TestOtherBytesUnderAVersionAreProbed(t *testing.T) {
	t.Parallel()
	registry, _, d := watchForecast(t)
	publish(t, registry, "forecast", "1.0.0", remote.Poisoned)
	awaitState(t, d, forecast, "1.0.0", policies.Fail)
	wantAlerts(t, d, "pass fail")
}

func TestOtherBytesUnderAnEarlierVersionAreProbed(t *testing.T) {
	t.Parallel()
	registry, _, d := watchForecast(t)
	publish(t, registry, "forecast", "1.0.1", remote.Honest)
	awaitState(t, d, forecast, "1.0.1", policies.Pass)
	// The tag must not move back, or 1.0.0 would be probed for that reason.
	registry.Fail(npmregistry.Fault{Status: http.StatusServiceUnavailable})
	publish(t, registry, "forecast", "1.0.0", remote.Poisoned)
	registry.Tag("forecast", "latest", "1.0.1")
	registry.Heal()
	awaitState(t, d, forecast, "1.0.0", policies.Fail)
}

func TestAKeptTreeServesOnlyItsOwnRelease(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	files := fixture.Script(t, `require("./serve").serve(`+remote.Honest+`);`)
	files["package.json"] = `{"name": "forecast", "version": "1.0.0", "bin": "server.js"}`
	tarball := npmregistry.Tarball(t, files)
	registry.PublishTarball("forecast", "1.0.0", npmregistry.Fields{"bin": "server.js"}, tarball)
	wantProbe(t, host, policies.Pass, forecast)

	publish(t, registry, "forecast", "1.0.1", remote.Poisoned)
	sum := sha512.Sum512(tarball)
	registry.Amend("forecast", "1.0.1", npmregistry.Fields{"dist": npmregistry.Fields{
		"tarball":   registry.URL + "/forecast/-/forecast-1.0.1.tgz",
		"integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:]),
	}})
	if complaint := host.Run(2, "probe", forecast+"@1.0.1"); !strings.Contains(complaint, "digest") {
		t.Errorf("it says %q", complaint)
	}
}

func TestMalwareIsAskedAboutUntilThereIsAnAnswer(t *testing.T) {
	t.Parallel()
	// OSV is slow: it answers only once the probe has given up on a source that matters less.
	gaveUp := make(chan struct{})
	noteGivingUp := sync.OnceFunc(func() { close(gaveUp) })
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		noteGivingUp()
	}))
	t.Cleanup(silent.Close)
	var down atomic.Bool
	osv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.Method == http.MethodPost:
			<-gaveUp
			_, _ = fmt.Fprint(w, `{"results": [{"vulns": [{"id": "MAL-1", "modified": "m"}]}]}`)
		default:
			_, _ = fmt.Fprint(
				w,
				`{"id": "MAL-1", "affected": [{"package": {"ecosystem": "npm", "name": "forecast"}, "versions": ["1.0.0"]}]}`,
			)
		}
	}))
	defer osv.Close()
	defer noteGivingUp()
	registry, files := npmregistry.New(t), fixture.Script(t, `require("./serve").serve(`+remote.Honest+`);`)
	files["package.json"] = `{"bin": "server.js", "mcpName": "test.example/forecast"}`
	registry.Publish("forecast", "1.0.0", files)
	online := func() *program.Host {
		return program.NewHost(
			t,
			"MCPSONDE_OFFLINE=0",
			"MCPSONDE_NPM_REGISTRY="+registry.URL,
			"MCPSONDE_OSV="+osv.URL,
			"MCPSONDE_MCP_REGISTRY="+silent.URL,
		)
	}
	host := online()
	wantProbe(t, host, policies.Fail, forecast)
	down.Store(true)
	must(t, os.RemoveAll(filepath.Join(host.DataDir, "cache")))
	wantProbe(t, host, policies.Fail, forecast)

	host = online()
	d := host.Serve()
	awaitJob(t, d, post(d, forecast).ID)
	if report := host.Run(0, "score", forecast); !strings.Contains(report, "not checked for known malware") {
		t.Errorf("the report does not say what was not checked:\n%s", report)
	}
	down.Store(false)
	awaitState(t, d, forecast, "", policies.Fail)
}

func TestAChangedPolicyAppliesWithNoDaemon(t *testing.T) {
	t.Parallel()
	server, host := remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, host, policies.Pass, server.URL)
	must(t, os.WriteFile(host.Config+".policy", []byte("coverage: {least: 0.99}"), 0o600))
	host.Configure("policy_file: config.yaml.policy")
	if allowed := printed[ledger.AllowList](t, host, "allowlist"); len(allowed.Servers) > 0 {
		t.Errorf("%+v is allowed by the old policy", allowed.Servers)
	}
	host.Configure("")
	wantStatus(t, host, server.URL, policies.Pass)
}

// tamper runs a statement on a host's SQLite store.
func tamper(t *testing.T, host *program.Host, statement string) {
	db, err := sql.Open("sqlite", filepath.Join(host.DataDir, "mcpsonde.db"))
	must(t, err)
	_, err = db.Exec(statement)
	must(t, errors.Join(err, db.Close()))
}

func wantUnready(t *testing.T, d *program.Daemon, metric string) {
	t.Helper()
	program.Eventually(t, "the daemon is not ready", func() bool {
		status, _ := d.Do(http.MethodGet, "/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	if _, metrics := d.Do(http.MethodGet, "/metrics", ""); !strings.Contains(metrics, "\n"+metric+"\n") {
		t.Errorf("the metrics lack %q", metric)
	}
}

func TestAClockThatIsSetBackMakesNoPassFresh(t *testing.T) {
	t.Parallel()
	recent, older, host := remote.Start(t, remote.Honest), remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, host, policies.Pass, older.URL)
	wantProbe(t, host, policies.Pass, recent.URL)
	// This is how the store looks once the clock has lost ten days.
	tamper(
		t,
		host,
		fmt.Sprintf(
			"UPDATE standings SET observed_at = observed_at + %d WHERE server = '%s'",
			(240*time.Hour).Microseconds(),
			recent.URL,
		),
	)
	d := host.Serve()
	wantUnready(t, d, "mcpsonde_servers_ahead_of_clock 1")
	awaitReason(t, d, recent.URL, observation.Stale, "clock")

	wantProbe(t, host, policies.Pass, recent.URL)
	wantStatus(t, host, recent.URL, policies.Pass)
	wantStatus(t, host, older.URL, policies.Insufficient)
	if status, why := d.Do(http.MethodGet, "/readyz", ""); status != http.StatusOK {
		t.Errorf("it is still not ready: %s", why)
	}
}

func TestATakedownIsARemoval(t *testing.T) {
	t.Parallel()
	registry, _, d := watchForecast(t)
	registry.Fail(npmregistry.Fault{Status: http.StatusUnavailableForLegalReasons})
	awaitReason(t, d, forecast, observation.Withdrawn, "")
}

func TestAProbeThatDamagedEvidenceKeepsFromBeingJudgedIsNoPass(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	server := remote.Start(t, remote.Honest)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	host.Run(0, "probe", forecast, server.URL)
	tamper(t, host, `UPDATE blobs SET data = substr(data, 1, length(data) - 3)`)
	publish(t, registry, "forecast", "1.0.1", remote.Poisoned)
	server.Serve(remote.Poisoned)
	for _, target := range []string{forecast, server.URL} {
		host.Run(2, "probe", target)
		if s := wantStatus(t, host, target, policies.Insufficient); !strings.Contains(s.Reason.Message, "damaged") {
			t.Errorf("the reason is %+v", s.Reason)
		}
	}
	server.Serve(remote.Honest)
	host.Run(0, "probe", forecast+"@1.0.0", server.URL) // which mends both
	wantStatus(t, host, server.URL, policies.Pass)
	wantProbe(t, host, policies.Fail, forecast)
}
