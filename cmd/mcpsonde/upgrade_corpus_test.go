//go:build corpus && linux

package main

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// earlierRelease is one whose stores must open. The first had no denials, and did not say what is allowed.
type earlierRelease struct {
	commit string
	first  bool
}

// build returns the release's binary, which it keeps under bin.
func (r earlierRelease) build(t *testing.T) string {
	binary, err := filepath.Abs("../../bin/releases/mcpsonde-" + r.commit)
	must(t, err)
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	if exec.Command("git", "cat-file", "-e", r.commit).Run() != nil {
		t.Skip("this checkout lacks the commit ", r.commit)
	}
	const script = `git -C ../.. archive "$1" | tar -x -C "$2" && cd "$2" && go build -o "$3" ./cmd/mcpsonde`
	if output, err := exec.Command("sh", "-c", script, "sh", r.commit, t.TempDir(), binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

// storedAnswer is what must be the same after an upgrade.
type storedAnswer struct {
	State             policies.State
	Point             int64
	Allowed, Approved bool
}

// TestCorpusUpgrade has each earlier release keep a team's store, and compares its answers with today's.
func TestCorpusUpgrade(t *testing.T) {
	for _, r := range []earlierRelease{{"eac8cf2", true}, {"1cdbb76", false}} {
		t.Run(r.commit, func(t *testing.T) {
			binary := r.build(t)
			databases.Each(t, func(t *testing.T, location string) {
				world, host := withOutside(t, "MCPSONDE_DATABASE="+location)
				host.Program = binary
				m := &team{outside: world, Host: host, t: t}
				releases := m.keepStore(r)
				before := m.answersOn(releases)
				m.daemon = host.Serve()
				alerts := alertsOf(m.daemon)
				m.daemon.Stop()
				backup := filepath.Join(t.TempDir(), "backup")
				host.Run(0, "export", backup)

				host.Program = ""
				m.wantUpgraded(r, before)
				m.wantProbedAgain(before, alerts)
				host.Env = append(host.Env, "MCPSONDE_DATABASE="+databases.SQLite(t))
				host.Run(0, "import", backup)
				m.wantUpgraded(r, before)
			})
		})
	}
}

const (
	// unawareHolder was probed before OSV knew that its library is malware.
	unawareHolder = "npm:tides@1.0.0"
	// givenAKey cannot be probed again by the daemon.
	givenAKey = "npm:keyed@1.0.0"
	// takenBack follows a poisoned release.
	takenBack = "npm:pulled@1.0.2"
)

// keepStore does what a team does, and returns the releases that it has probed.
func (m *team) keepStore(r earlierRelease) (releases []string) {
	probe := func(name, version, tools string) string {
		publish(m.t, m.npm, name, version, tools)
		release := fmt.Sprintf("npm:%s@%s", name, version)
		m.probe(release)
		releases = append(releases, release)
		return release
	}
	probe("steady", "1.0.0", remote.Honest)
	probe("steady", "1.0.1", remote.Reworded)
	probe("turned", "1.0.0", remote.Honest)
	m.try("approve", probe("turned", "1.0.1", remote.Turned))
	probe("turned", "1.0.2", remote.Turned)
	probe("pulled", "1.0.0", remote.Honest)
	probe("pulled", "1.0.1", remote.Poisoned)
	probe("pulled", "1.0.2", remote.Honest)
	waived := probe("waived", "1.0.0", remote.Poisoned)
	for _, f := range m.probe(waived).Findings {
		m.try("waive", "npm:waived", f.ID, "--until", "9999-12-31")
	}
	if !r.first {
		probe("banned", "1.0.0", remote.Honest)
		m.try("deny", probe("banned", "1.0.1", remote.Honest))
	}

	publish(m.t, m.npm, "forecast", "1.0.0", remote.Turned)
	listEntry(m.entries, "5.0.0", "forecast", "1.0.0")
	// Today's id of this remote is spelt otherwise.
	address := strings.Replace(remote.Start(m.t, remote.Turned).URL, "127.0.0.1", "LOCALHOST", 1)
	for _, target := range []string{listedForecast + "@5.0.0", address} {
		m.try("approve", target, "--digest", m.probe(target).Digest)
		releases = append(releases, target)
	}

	publishLib(m.npm, "1.0.1")
	m.npm.Publish("tides", "1.0.0", holding(m.t, remote.Honest, "1.0.1"))
	m.npm.Publish("winds", "1.0.0", holding(m.t, remote.Honest, "1.0.1"))
	m.probe(unawareHolder)
	m.osv.Add(malwareInLib)
	m.probe("npm:winds")

	publish(m.t, m.npm, "keyed", "1.0.0", remote.Honest)
	m.probe(givenAKey, "--env", "API_KEY=a-key-for-tests")

	m.osv.SetDown(true)
	probe("unasked", "1.0.0", remote.Honest)
	return append(releases, givenAKey, unawareHolder, "npm:winds@1.0.0")
}

func (m *team) answersOn(releases []string) map[string]storedAnswer {
	answers := map[string]storedAnswer{}
	for _, release := range releases {
		answers[release] = printed[storedAnswer](m.t, m.Host, "status", release)
	}
	return answers
}

func (m *team) wantUpgraded(r earlierRelease, before map[string]storedAnswer) {
	m.t.Helper()
	for release, want := range before {
		got := printed[storedAnswer](m.t, m.Host, "status", release)
		if release == unawareHolder {
			want.State, want.Allowed = policies.Fail, false // what is known of a package holds in every tree
		}
		if r.first {
			want.Allowed = want.State != policies.Fail
		}
		if r.first && release == takenBack {
			want.State, want.Allowed = policies.Review, false // a rug-pull has left a mark since 0.2.0
		}
		if diff := cmp.Diff(want, got); diff != "" {
			m.t.Errorf("%s: %s", release, diff)
		}
	}
	wantAll(m.t, m.Run(0, "decisions", "--format", "json"), "9999-12-31")
}

// wantProbedAgain starts today's daemon, which must renew the evidence and find nothing to tell.
func (m *team) wantProbedAgain(before map[string]storedAnswer, alerts string) {
	m.t.Helper()
	m.osv.SetDown(false)
	upgraded := m.answersOn(slices.Collect(maps.Keys(before)))
	m.daemon = m.Serve()
	type renewal struct {
		Allowed     bool
		OldEvidence *struct{ Obstacle string } `json:"old_evidence"`
	}
	for release, was := range upgraded {
		var now renewal
		program.Eventually(m.t, release+" has been probed again", func() bool {
			now = printed[renewal](m.t, m.Host, "status", release)
			return !was.Allowed || now.OldEvidence == nil || now.OldEvidence.Obstacle != ""
		})
		if now.Allowed != was.Allowed || was.Allowed && (now.OldEvidence != nil) != (release == givenAKey) {
			m.t.Errorf("%s was %+v, and is now %+v with %+v", release, was, now, now.OldEvidence)
		}
	}
	for server, want := range map[string]int{"npm:steady": 1, "npm:keyed": 0} {
		if a := program.Get[permit.Answer](m.daemon, "/guard?server="+server); len(a.Evidence.Trees) != want {
			m.t.Errorf("a guard is given %d trees of %s", len(a.Evidence.Trees), server)
		}
	}
	wantAll(m.t, m.Run(0, "status", givenAKey), "cannot probe it again")
	_, page := m.daemon.Do(http.MethodGet, "/", "")
	wantAll(m.t, page, "cannot probe it again")
	wantAlerts(m.t, m.daemon, alerts)
}
