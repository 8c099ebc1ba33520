package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// afterPoisoning returns a team that has probed an honest 1.0.0, and a poisoned 1.0.1 that is tagged latest.
func afterPoisoning(t *testing.T) (*program.Host, *npmregistry.Registry) {
	registry := npmregistry.New(t)
	team := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	publishRunnable(t, registry, "forecast", "1.0.0", remote.Honest)
	registry.Date("forecast", "1.0.0", time.Now().AddDate(-1, 0, 0))
	wantProbe(t, team, policies.Pass, "npm:forecast")
	publishRunnable(t, registry, "forecast", "1.0.1", remote.Poisoned)
	wantProbe(t, team, policies.Fail, "npm:forecast")
	return team, registry
}

func TestAGuardStartsTheLastGoodRelease(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	team, registry := afterPoisoning(t)
	d, user := team.Serve(), laptop(t, team)
	guard := func(command ...string) []string {
		return append([]string{"guard", "--daemon", d.URL, "--"}, command...)
	}
	s := startSession(t, user.Command(guard("npx", "-y", "forecast")...))
	s.open()
	if s.call("get_forecast") != "1.0.0" || s.end() != 0 {
		t.Errorf("1.0.0 did not run:\n%s", s.said())
	}
	wantRefusal(t, user.Command(guard("npx", "-y", "forecast@1.0.1")...), 1, "npm:forecast@1.0.1 is not allowed")
	wantRefusal(t, user.Command(guard("env", "NODE_OPTIONS=-r x", "npx", "forecast")...), 1, "NODE_OPTIONS")
	wantRefusal(t, user.Command(guard("node", "server.js")...), 3, "no published package")

	publish(t, registry, "tides", "1.0.0", remote.Honest)
	wantRefusal(t, user.Command(guard("npx", "tides")...), 3, "queued")
	awaitState(t, d, "npm:tides", "1.0.0", policies.Pass)

	config := filepath.Join(fixture.Write(t, map[string]string{"mcp.json": `{"mcpServers": {
		"weather": {"command": "npx", "args": ["-y", "forecast"]}}}`}), "mcp.json")
	if table := user.Run(1, "scan", "--daemon", d.URL, config); !strings.Contains(table, "npm:forecast@1.0.1") {
		t.Errorf("with no guard, the scan gives:\n%s", table)
	}
	if why := user.Run(2, "guard", "wrap", config, "--daemon", d.URL, "--program", "x"); !strings.Contains(why, "rename") {
		t.Errorf("a program that unwrap would not know gives: %s", why)
	}
	user.Run(0, "guard", "wrap", config, "--daemon", d.URL, "--write")
	if table := user.Run(0, "scan", "--daemon", d.URL, config); !strings.Contains(table, "npm:forecast@1.0.0") {
		t.Errorf("with a guard, the scan gives:\n%s", table)
	}
	user.Run(0, "guard", "unwrap", config, "--write")
	first, _ := os.ReadFile(config + ".bak")
	if now, err := os.ReadFile(config); err != nil || string(now) != string(first) {
		t.Errorf("unwrapping gives %s, %v", now, err)
	}
	must(t, os.WriteFile(config, []byte(`{"mcpServers": {
		"other": {"command": "npx", "args": ["-p", "forecast@1.0.0", "other"]}}}`), 0o600))
	if table := user.Run(1, "scan", "--daemon", d.URL, config); !strings.Contains(table, `the program "other"`) {
		t.Errorf("for a program that was not probed, the scan gives:\n%s", table)
	}
	must(t, os.WriteFile(config, []byte(`{"mcpServers": {"hooked": {"command": "mcpsonde",
		"args": ["guard", "--", "npx", "forecast"], "env": {"NODE_OPTIONS": "-r x"}}}}`), 0o600))
	if table := user.Run(1, "scan", "--daemon", d.URL, config); !strings.Contains(table, "NODE_OPTIONS is set") {
		t.Errorf("for a launch that its guard would refuse, the scan gives:\n%s", table)
	}
	must(
		t,
		os.WriteFile(config, []byte(`{"mcpServers": {"mirrored": {"command": "mcpsonde", "env": {"NPM_CONFIG_BEFORE": "x"},
		"args": ["guard", "--", "npx", "--@acme:registry=http://mirror.test", "forecast"]}}}`), 0o600),
	)
	user.Run(0, "scan", "--daemon", d.URL, config)
	if _, err := os.Stat(user.DataDir); err == nil {
		t.Error("the laptop has a store")
	}
}

func TestAGuardPinsAPythonPackage(t *testing.T) {
	t.Parallel()
	need.Program(t, "uvx")
	index, lock := pyindex.New(t, false), filepath.Join(t.TempDir(), "mcpsonde.lock")
	index.Publish(pyindex.Server(t, "forecast", "1.0.0", "", `"locked"`))
	program.NewHost(t, "MCPSONDE_PYPI_INDEX="+index.URL).Run(0, "lock", "--file", lock, "pypi:forecast")
	index.Publish(pyindex.Server(t, "forecast", "1.0.1", "", `"newer"`))
	user := laptop(t, nil, "UV_DEFAULT_INDEX="+index.URL)
	for flags, want := range map[string]string{"": "locked", "--audit": "newer"} {
		words := append(strings.Fields("guard "+flags), "--lock", lock, "--", "uvx", "forecast")
		s := startSession(t, user.Command(words...))
		s.open()
		if s.tools() != want || s.end() != 0 {
			t.Errorf("with the flags %q, it does not list %s:\n%s", flags, want, s.said())
		}
	}
}

// standIn returns a lock file, and a docker that is a script.
func standIn(t testing.TB, script string) (lock, launcher string) {
	dir := fixture.Write(t, map[string]string{"docker": script, "lock": `{"lock_version": 1, "servers": [{
		"target": "oci:forecast", "server": "oci:forecast", "version": "1.0.0", "origin": {"platform_digest": "sha256:ab"},
		"manifest": {"tools": ` + remote.Honest + `}}]}`})
	must(t, os.Chmod(filepath.Join(dir, "docker"), 0o755))
	return filepath.Join(dir, "lock"), filepath.Join(dir, "docker")
}

// It is not parallel: a script cannot be run while a fork holds it open for writing.
func TestAGuardEndsAsItsServerDoes(t *testing.T) {
	// A signal that whoever started the tests has ignored would stay so in the guard, unless it is handled here.
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	const ready = `echo '{"method":"ready"}'; `
	for _, c := range []struct {
		script string
		signal syscall.Signal
		want   string
	}{
		{ready + `cat >/dev/null; exit 7`, 0, "exit status 7"},
		{ready + `env | grep -q ^MCPSONDE_ && exit 1; [ "$2" = forecast@sha256:ab ]`, 0, "exit status 0"},
		{`sleep 3 2>/dev/null & ` + ready + `exit 5`, 0, "exit status 5"},
		{`trap 'exit 9' TERM; ` + ready + `while :; do sleep 0.05; done`, syscall.SIGTERM, "exit status 9"},
		{ready + `exec sleep 60`, syscall.SIGINT, "signal: interrupt"},
		{ready + `exec sleep 60`, syscall.SIGHUP, "signal: hangup"},
		{ready + `kill -9 $$`, 0, "signal: killed"},
	} {
		lock, launcher := standIn(t, "#!/bin/sh\n"+c.script)
		s := startSession(t, program.NewHost(t).Command("guard", "--lock", lock, "--", launcher, "run", "forecast"))
		s.read()
		if c.signal != 0 {
			must(t, s.cmd.Process.Signal(c.signal))
		}
		s.end()
		if s.cmd.ProcessState.String() != c.want {
			t.Errorf("%s ends with %s\n%s", c.script, s.cmd.ProcessState, s.said())
		}
	}
}

func TestASignalEndsAGuardThatIsStillAsking(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{})
	daemon := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
	}))
	t.Cleanup(daemon.Close)
	s := startSession(t, laptop(t, nil).Command("guard", "--daemon", daemon.URL, "--", "npx", "forecast"))
	<-asked
	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.end()
	if s.cmd.ProcessState.String() != "signal: terminated" || s.said() != "" {
		t.Errorf("it ends with %s\n%s", s.cmd.ProcessState, s.said())
	}
}

func TestALargeResultPassesWhole(t *testing.T) {
	const size = 40 << 20
	lock, launcher := standIn(t, fmt.Sprintf(`#!/bin/sh
		read request; printf '{"id":1,"result":{"text":"'; head -c %d /dev/zero | tr '\0' x; echo '"}}'`, size))
	s := startSession(t, program.NewHost(t).Command("guard", "--lock", lock, "--", launcher, "run", "forecast"))
	if got := len(s.ask("tasks/result").Get("result").Get("text").Str()); got != size {
		t.Errorf("%d bytes came", got)
	}
}

func TestTheDaemonKeepsFreshWhatGuardsRun(t *testing.T) {
	t.Parallel()
	team, _ := afterPoisoning(t)
	team.Configure("refresh: 1s")
	d := team.Serve()
	probed := func(version string) time.Time {
		return *program.Get[ledger.Status](d, "/state?server=npm:forecast&version="+version).ObservedAt
	}
	used, unused := probed("1.0.0"), probed("1.0.1")
	program.Get[permit.Answer](d, "/guard?server=npm:forecast&version=1.0.1")
	program.Get[permit.Answer](d, "/guard?server=npm:forecast&launching=true")
	program.Eventually(t, "the release in use is probed again", func() bool { return probed("1.0.0").After(used) })
	if !probed("1.0.1").Equal(unused) {
		t.Error("a release that no guard launches was probed again")
	}
}
