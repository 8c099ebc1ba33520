package main

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/policies"
)

// The trust_*_test.go files hold the rules by which a release is allowed, as users see them. So
// the types here are the documented JSON, and none of the program's own.

// standing is what status, the allow-list and events say of a release.
type standing struct {
	Server, Version string
	State           policies.State
	Reason          struct{ Code string }
	Allowed, Alert  bool
	Why             struct{ Code, Message, Package string }
}

// guardAnswer is what GET /api/v1/guard gives.
type guardAnswer struct {
	Version, Code, Message string
	Allowed                bool
}

// team is an online host with a running daemon.
type team struct {
	outside
	*program.Host
	t      *testing.T
	daemon *program.Daemon
}

func newTeam(t *testing.T, settings string) *team {
	world, host := withOutside(t)
	host.Configure("%s", settings)
	return &team{outside: world, Host: host, t: t, daemon: host.Serve()}
}

const watchingForecast = "watches: [{target: 'npm:forecast', every: 200ms, deep: false}]\n"

// release publishes a version of forecast as the latest, and probes it.
func (m *team) release(version, tools string) {
	m.t.Helper()
	publish(m.t, m.npm, "forecast", version, tools)
	m.probe(forecast)
}

// probe leaves it to the test to say what should have come of it.
func (m *team) probe(args ...string) policies.Report {
	m.t.Helper()
	return printed[policies.Report](m.t, m.Host, append([]string{"probe"}, args...)...)
}

func (m *team) decide(args ...string) string {
	m.t.Helper()
	return decide(m.t, m.Host, args...)
}

// try makes a decision that may be refused, and returns all that was printed.
func (m *team) try(args ...string) (refused bool, output string) {
	cmd := m.Command(append(args, "--reason", "a test", "--by", "reviewer")...)
	out, _ := cmd.CombinedOutput() // its status is the server's, or 2
	return cmd.ProcessState.ExitCode() == 2, string(out)
}

func (m *team) askGuard(server, version string, more ...string) guardAnswer {
	m.t.Helper()
	query := url.Values{"server": {server}, "version": {version}}
	for _, flag := range more {
		query.Set(flag, "true")
	}
	return program.Get[guardAnswer](m.daemon, "/guard?"+query.Encode())
}

func (m *team) allowList() []standing {
	m.t.Helper()
	return printed[struct{ Servers []standing }](m.t, m.Host, "allowlist").Servers
}

// want checks that status, the allow-list and the guard's route all allow a
// release, or all do not. If codes are given, its why must have one of them.
func (m *team) want(allowed bool, release string, codes ...string) standing {
	m.t.Helper()
	s := printed[standing](m.t, m.Host, "status", release)
	if s.Allowed != allowed || len(codes) > 0 && !slices.Contains(codes, s.Why.Code) {
		m.t.Errorf("%s is %s, allowed %t because %+v; want allowed %t %v", release, s.State, s.Allowed, s.Why, allowed, codes)
		return s
	}
	isIt := func(other standing) bool { return other.Server == s.Server && other.Version == s.Version }
	if listed := slices.ContainsFunc(m.allowList(), isIt); listed != allowed {
		m.t.Errorf("%s is on the allow-list: %t, and status says %+v", release, listed, s)
	}
	if a := m.askGuard(s.Server, s.Version); a.Allowed != allowed {
		m.t.Errorf("for %s a guard is told %+v, and status says %+v", release, a, s)
	}
	return s
}

func (m *team) wantAllowed(release string, codes ...string) standing {
	m.t.Helper()
	return m.want(true, release, codes...)
}

func (m *team) wantBlocked(release string, codes ...string) standing {
	m.t.Helper()
	return m.want(false, release, codes...)
}

// wantGuardsOn checks the version that an unpinned launch gets. "" is none.
func (m *team) wantGuardsOn(server, version string) {
	m.t.Helper()
	if a := m.askGuard(server, ""); a.Allowed != (version != "") || a.Allowed && a.Version != version {
		m.t.Errorf("a guard that asks for %s is told %+v, want %q", server, a, version)
	}
}

// await waits until the daemon says something of a release.
func (m *team) await(server, version, what string, holds func(standing) bool) {
	m.t.Helper()
	var s standing
	held := false
	defer func() {
		if !held {
			m.t.Logf("the last answer was %+v", s)
		}
	}()
	query := url.Values{"server": {server}, "version": {version}}.Encode()
	program.Eventually(m.t, fmt.Sprint(server, " ", version, " ", what), func() bool {
		s = program.Get[standing](m.daemon, "/state?"+query)
		held = holds(s)
		return held
	})
}

func (m *team) awaitBlocked(server, version string) {
	m.t.Helper()
	m.await(server, version, "is not allowed", func(s standing) bool { return !s.Allowed })
}

// awaitProbed waits for a watch to get to a release.
func (m *team) awaitProbed(server, version string) {
	m.t.Helper()
	m.await(server, version, "is probed", func(s standing) bool { return s.State != policies.Insufficient })
}

// awaitJobs waits until every probe that has been queued so far has ended.
func (m *team) awaitJobs() {
	m.t.Helper()
	for id := int64(1); ; id++ {
		if status, _ := m.daemon.Do(http.MethodGet, fmt.Sprint("/api/v1/probes/", id), ""); status != http.StatusOK {
			return
		}
		awaitJob(m.t, m.daemon, id)
	}
}

func (m *team) events() []standing {
	m.t.Helper()
	return program.Get[struct{ Events []standing }](m.daemon, "/events?limit=500").Events
}

// alertedOf reports whether an alert has said that a release is not allowed.
func (m *team) alertedOf(server, version string) bool {
	return slices.ContainsFunc(m.events(), func(e standing) bool {
		return e.Alert && e.Server == server && e.Version == version && !e.Allowed
	})
}

func (m *team) wantAlert(server, version string) {
	m.t.Helper()
	if !m.alertedOf(server, version) {
		m.t.Errorf("no alert says that %s %s is not allowed: %+v", server, version, m.events())
	}
}
