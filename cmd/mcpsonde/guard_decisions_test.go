package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/mark3labs/mcp-go/server/servertest"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// These tests hold that decisions reach sessions which are already running.

const recheckOften = "MCPSONDE_GUARD_RECHECK=100ms"

// publishLingering releases a forecast that depends on lib, and answers a call with its process id.
// With LINGER set, it outlasts the end of its input and SIGTERM.
func publishLingering(t *testing.T, registry *npmregistry.Registry, version string) {
	files := fixture.Script(t, "#!/usr/bin/env node\n"+`
		if (process.env.LINGER) { process.on("SIGTERM", () => {}); process.exit = () => {}; setTimeout(() => {}, 120000); }
		require("./serve").serve(`+remote.Honest+
		`, {"tools/call": () => ({content: [{type: "text", text: String(process.pid)}]})});`)
	files["package.json"] = `{"bin": "server.js", "dependencies": {"lib": "^1"}}`
	registry.Publish("forecast", version, files)
}

// awaitStop calls a tool until that is refused, which must be for a reason.
func (s *session) awaitStop(reason string) {
	s.t.Helper()
	var reply string
	program.Eventually(s.t, "calls are refused", func() bool {
		reply = s.call("get_forecast")
		return strings.Contains(reply, "-32003")
	})
	if !strings.Contains(reply, reason) || !strings.Contains(s.said(), reason) {
		s.t.Errorf("the reason is not %q: %s\n%s", reason, reply, s.said())
	}
}

// awaitRechecks waits until a session has acted on an answer that was given after now.
func (f *front) awaitRechecks(t *testing.T) {
	t.Helper()
	before := f.rechecks.Load()
	program.Eventually(t, "the guard has asked again", func() bool { return f.rechecks.Load() > before+2 })
}

func hasEnded(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")) // nobody may be there to reap an orphan
	return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
}

func TestADecisionStopsARunningPackage(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	newerTree := func(m *team) {
		publishLib(m.npm, "1.0.2")
		m.probe(forecast, "--refresh")
	}
	for name, c := range map[string]struct {
		act    func(m *team)
		reason string
	}{
		"a denial":     {func(m *team) { m.decide("deny", forecast+"@1.0.0") }, "denied by decision 2"},
		"a revocation": {func(m *team) { m.decide("revoke", "1") }, "Decision 1 no longer allows it"},
		"malware": {func(m *team) {
			m.osv.Add(malwareInForecast)
			m.probe(forecast, "--refresh")
		}, "It is known to be malicious"},
		"malware in a library": {func(m *team) {
			m.osv.Add(malwareInLib)
			m.probe(forecast, "--refresh")
		}, "npm:lib@1.0.1, which is known to be malicious"},
		"a denial of a library that the latest tree lacks": {func(m *team) {
			newerTree(m)
			m.decide("deny", "npm:lib@1.0.1")
		}, "npm:lib@1.0.1, which was denied"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newTeam(t, "require_approval: true")
			publishLib(m.npm, "1.0.1")
			publishLingering(t, m.npm, "1.0.0")
			m.probe(forecast)
			m.decide("approve", forecast+"@1.0.0")
			user := laptop(t, m.Host, recheckOften, "LINGER=1", "npm_config_registry="+m.npm.URL)
			s := startSession(t, user.Command("guard", "--daemon", m.daemon.URL, "--", "npx", "-y", "forecast"))
			s.open()
			pid, err := strconv.Atoi(s.call("get_forecast"))
			must(t, err)

			c.act(m)
			s.awaitStop(c.reason)
			program.Eventually(t, "the server has ended", func() bool { return hasEnded(pid) })
			s.awaitStop(c.reason)
			if status := s.end(); status != 1 {
				t.Errorf("the guard exits with %d", status)
			}
			m.daemon.Stop()
			wantRefusal(t, user.Command(s.cmd.Args[1:]...), 1, "has not allowed it here before")
		})
	}
}

func TestOSVIsAskedAboutAnEarlierTreeThatStillRuns(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	databases.Each(t, func(t *testing.T, database string) {
		world, team := withOutside(t, "MCPSONDE_DATABASE="+database)
		publishLib(world.npm, "1.0.1")
		publishLingering(t, world.npm, "1.0.0")
		wantProbe(t, team, policies.Pass, forecast)
		d := team.Serve()
		front, user := startFront(t, d), laptop(t, team, recheckOften, "npm_config_registry="+world.npm.URL)
		s := startSession(t, user.Command("guard", "--daemon", front.URL, "--", "npx", "-y", "forecast"))
		s.open()
		program.Eventually(t, "the launch is on record", func() bool { return len(launchesOf(t, team)) == 1 })
		publishLib(world.npm, "1.0.2")
		wantProbe(t, team, policies.Pass, forecast, "--refresh")

		// A daemon asks OSV when it starts, and then each hour.
		d.Stop()
		world.osv.Add(malwareInLib)
		front.serve(team.Serve())
		s.awaitStop("npm:lib@1.0.1, which is known to be malicious")
		wantStatus(t, team, forecast, policies.Pass)
	})
}

func TestDenyingAnApprovedReleaseStopsThoseThatRestOnIt(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "require_approval: true")
	m.release("1.0.0", remote.Honest)
	m.decide("approve", forecast+"@1.0.0")
	m.release("1.0.1", remote.Honest)
	a := program.Get[permit.Answer](m.daemon, "/guard?server=npm:forecast")
	query := url.Values{
		"server":  {forecast},
		"version": {a.Version},
		"tree":    {a.Tree},
		"since":   {a.At.Format(time.RFC3339)},
	}
	recheck := func() permit.Update { return program.Get[permit.Update](m.daemon, "/guard/session?"+query.Encode()) }

	m.release("1.0.2", remote.Honest)
	m.decide("revoke", m.decide("approve", forecast+"@1.0.2"))
	if update := recheck(); update.Stop || a.Version != "1.0.1" {
		t.Errorf("after another release's approval is revoked, %s is told %+v", a.Version, update)
	}
	m.decide("deny", forecast+"@1.0.0")
	if update := recheck(); !update.Stop || update.Code != "needs_approval" {
		t.Errorf("after the denial, it is told %+v", update)
	}
}

func TestNewerReleasesAndOutagesStopNothing(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	m := newTeam(t, "")
	publishLib(m.npm, "1.0.0")
	publishLingering(t, m.npm, "1.0.0")
	m.probe(forecast)
	front, user := startFront(t, m.daemon), laptop(t, nil, recheckOften, "npm_config_registry="+m.npm.URL)
	home := filepath.Dir(user.Config)
	tokenFile := filepath.Join(home, "token")
	issue := func() {
		token := printed[tokens.Issued](t, m.Host, "token", "add", "laptops", "--role", "guard").Token
		must(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	}
	issue()
	config := fixture.File(t, "mcp.json", []byte(`{"mcpServers": {"a": {"command": "npx", "args": ["forecast"]}}}`))
	wantAll(t, user.Run(0, "guard", "wrap", config, "--daemon", front.URL, "--token-file", "~/token"), `"~/token"`)
	s := startSession(t, user.Command("guard", "--daemon", front.URL, "--token-file", "~/token", "--",
		"npx", "-y", "forecast"))
	s.open()
	pid := s.call("get_forecast")
	wantRunning := func(after string) {
		t.Helper()
		front.awaitRechecks(t)
		if got := s.call("get_forecast"); got != pid {
			t.Fatalf("after %s, a call gives %s", after, got)
		}
	}

	publishLib(m.npm, "1.0.1")
	m.osv.Add(malwareInLib)
	wantProbe(t, m.Host, policies.Fail, forecast, "--refresh")
	wantRunning("a newer tree that fails")
	m.release("1.0.1", remote.Poisoned)
	m.decide("deny", forecast+"@1.0.1")
	wantRunning("a newer release that is denied")
	for _, status := range []int32{http.StatusInternalServerError, http.StatusNotFound, http.StatusOK} {
		front.status.Store(status)
		wantRunning(fmt.Sprint("an empty answer with the status ", status))
	}
	front.status.Store(0)
	m.daemon.Stop()
	wantRunning("the daemon has stopped")
	m.Configure("max_age: 1s")
	front.serve(m.Serve())
	wantRunning("its evidence has gone stale")
	m.Run(0, "token", "rm", "laptops")
	wantRunning("its token was removed")

	issue()
	m.decide("deny", forecast)
	s.awaitStop("denied")
}

// startWeather returns a remote that has been probed.
func startWeather(t *testing.T, team *program.Host) (*weather, string) {
	w := newWeather()
	listener := servertest.NewTestStreamableHTTPServer(w.MCPServer)
	t.Cleanup(listener.Close)
	wantProbe(t, team, policies.Pass, listener.URL+"/mcp")
	return w, listener.URL + "/mcp"
}

func TestADenialStopsARemote(t *testing.T) {
	t.Parallel()
	team := program.NewHost(t)
	_, address := startWeather(t, team)
	d := team.Serve()
	s := startSession(t, laptop(t, nil, recheckOften).Command("guard", "--daemon", d.URL, address))
	audit := startSession(t, laptop(t, nil, recheckOften).Command("guard", "--audit", "--daemon", d.URL, address))
	s.open()
	audit.open()
	decide(t, team, "deny", address)
	s.awaitStop("denied by decision 1")
	if s.end() != 1 {
		t.Errorf("the guard ends with %s", s.cmd.ProcessState)
	}
	program.Eventually(t, "the audit has heard", func() bool { return strings.Contains(audit.said(), "would stop") })
	if got := audit.call("get_forecast"); got != "get_forecast ran" || audit.end() != 0 {
		t.Errorf("in an audit, a call gives %s", got)
	}
}

func TestTakingAServerOutOfTheLockFileStopsIt(t *testing.T) {
	t.Parallel()
	team, lock := program.NewHost(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	_, address := startWeather(t, team)
	team.Run(0, "lock", "--file", lock, address)
	s := startSession(t, laptop(t, nil, recheckOften).Command("guard", "--lock", lock, address))
	s.open()
	must(t, os.WriteFile(lock, []byte("<<<<<<< a merge"), 0o600))
	program.Eventually(t, "the guard has read it", func() bool { return strings.Contains(s.said(), "goes on") })
	if got := s.call("get_forecast"); got != "get_forecast ran" {
		t.Errorf("with a file that cannot be read, a call gives %s", got)
	}
	must(t, os.WriteFile(lock, []byte(`{"lock_version": 1, "servers": []}`), 0o600))
	s.awaitStop("not in the lock file")
}

func TestADeniedToolIsWithheld(t *testing.T) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, database string) {
		team := program.NewHost(t, "MCPSONDE_DATABASE="+database)
		w, address := startWeather(t, team)
		d, user := team.Serve(), laptop(t, team, recheckOften)
		start := func() *session {
			s := startSession(t, user.Command("guard", "--daemon", d.URL, address))
			s.open()
			return s
		}
		awaitTools := func(s *session, want string) {
			t.Helper()
			for !slices.Contains(s.heard, listChanged) {
				s.read()
			}
			if got := s.tools(); got != want {
				t.Errorf("it lists %q, want %q", got, want)
			}
			s.heard = nil
		}
		running, before := start(), wantStatus(t, team, address, policies.Pass)
		running.tools()

		id := decide(t, team, "deny", address, "--tool", "get_time")
		awaitTools(running, "get_forecast")
		for _, s := range []*session{running, start()} {
			if got := s.call(
				"get_time",
			); !strings.Contains(got, "has denied it") ||
				s.call("get_forecast") != "get_forecast ran" {
				t.Errorf("a call of the denied tool gives %s", got)
			}
		}
		if diff := cmp.Diff(before, wantStatus(t, team, address, policies.Pass)); diff != "" || w.calls() != "get_forecast" {
			t.Errorf("%q reached the server, and its status changed so: %s", w.calls(), diff)
		}
		if list := team.Run(0, "decisions"); !strings.Contains(list, "denied the tool get_time") {
			t.Errorf("the decisions are\n%s", list)
		}
		old := program.Get[permit.Answer](d, "/guard?launching=true&unguarded=false&server="+url.QueryEscape(address))
		if old.Allowed || !strings.Contains(old.Message, "Upgrade") {
			t.Errorf("a guard that would show the tool is told %+v", old)
		}

		decide(t, team, "revoke", id)
		awaitTools(running, "get_forecast get_time")
		program.Call[ledger.Decided](d, http.StatusCreated, http.MethodPost, "/denials",
			fmt.Sprintf(`{"server": %q, "tool": "get_forecast", "reason": "no"}`, address+"/"))
		awaitTools(running, "get_time")
		d.Stop()
		if got := start().tools(); got != "get_time" {
			t.Errorf("while the daemon is away, a new session lists %q", got)
		}
	})
}

func TestAToolDenialIsNoBan(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	m.release("1.0.0", remote.Honest)
	listEntry(m.entries, "5.0.0", "forecast", "1.0.0")
	publishLib(m.npm, "1.0.1")
	m.npm.Publish("tides", "1.0.0", holding(t, remote.Honest, "1.0.1"))
	m.probe("npm:tides")
	events := len(m.events())

	for _, mistake := range [][]string{{forecast, "--tool", ""}, {forecast + "@1.0.0", "--tool", "get_forecast"}} {
		if refused, output := m.try(append([]string{"deny"}, mistake...)...); !refused {
			t.Errorf("deny %q gives %s", mistake, output)
		}
	}
	if status, reply := m.daemon.Do(http.MethodPost, "/api/v1/denials",
		`{"server": "npm:forecast", "tool": "", "reason": "no"}`); status != http.StatusBadRequest {
		t.Errorf("an empty name gets %d: %s", status, reply)
	}
	for tool, doubted := range map[string]bool{"get_forecast": false, "get_forcast": true} {
		if _, output := m.try("deny", forecast, "--tool", tool); strings.Contains(output, "spelling") != doubted {
			t.Errorf("denying %s gives %s", tool, output)
		}
	}
	m.decide("deny", listedForecast, "--tool", "by_entry")
	m.decide("deny", "npm:lib", "--tool", "of_library")
	for _, e := range m.events()[events:] {
		if e.Alert || !e.Allowed {
			t.Errorf("a tool denial gave the event %+v", e)
		}
	}

	m.release("1.0.1", remote.Honest)
	m.wantAllowed(forecast+"@1.0.0", "pass")
	m.wantAllowed("npm:tides", "pass")
	for query, want := range map[string][]string{
		"server=npm:forecast":               {"by_entry", "get_forcast", "get_forecast"},
		"server=npm:forecast&version=1.0.0": {"by_entry", "get_forcast", "get_forecast"},
		"server=npm:tides":                  nil,
	} {
		if a := program.Get[permit.Answer](m.daemon, "/guard?"+query); !a.Allowed || !slices.Equal(a.DeniedTools, want) {
			t.Errorf("for %s, allowed is %t and the denied tools are %q", query, a.Allowed, a.DeniedTools)
		}
	}
}

func TestRevokingADefinitionsApprovalReachesASession(t *testing.T) {
	t.Parallel()
	team := program.NewHost(t)
	w, address := startWeather(t, team)
	w.offer("run", "Runs a shell command.", `"command":{"type":"string"}`)
	s := startSession(t, laptop(t, team, recheckOften).Command("guard", "--daemon", team.Serve().URL, address))
	s.open()
	s.tools()
	program.Eventually(t, "it is reported", func() bool { return len(reportsOf(t, team)) == 1 })
	id := decide(t, team, "approve", address, "--digest", reportsOf(t, team)[0].Digest)
	program.Eventually(t, "it may be called", func() bool { return s.call("run") == "run ran" })
	decide(t, team, "revoke", id)
	program.Eventually(t, "it is withheld again", func() bool { return strings.Contains(s.call("run"), "withheld") })
	if got := s.call("get_forecast"); got != "get_forecast ran" {
		t.Errorf("another tool gives %s", got)
	}
}
