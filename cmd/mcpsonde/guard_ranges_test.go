package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// afterABackport returns a registry in which an older line holds latest, and a beta holds next.
func afterABackport(t *testing.T) *npmregistry.Registry {
	registry := npmregistry.New(t)
	for _, version := range []string{"2.0.0", "2.1.0", "3.0.0-beta.1", "3.1.0-alpha.1", "1.9.1"} {
		publishRunnable(t, registry, "forecast", version, remote.Honest)
	}
	registry.Tag("forecast", "latest", "1.9.1")
	registry.Tag("forecast", "next", "3.0.0-beta.1")
	return registry
}

// wantVersion runs a guard, whose server must answer with a version.
func wantVersion(t *testing.T, user *program.Host, want string, args ...string) {
	t.Helper()
	s := startSession(t, user.Command(args...))
	s.open()
	if got := s.call("get_forecast"); got != want || s.end() != 0 {
		t.Errorf("%s runs %s, want %s\n%s", args, got, want, s.said())
	}
}

func TestTagsAndRangesMeanWhatTheyMeanToNPM(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	registry := afterABackport(t)
	team := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	team.Run(0, "probe", "npm:forecast", "npm:forecast@3.1.0-alpha.1")
	d, user := team.Serve(), laptop(t, team, "npm_config_registry="+registry.URL)
	guard := func(spec string) []string { return []string{"guard", "--daemon", d.URL, "--", "npx", "-y", spec} }

	for spec, version := range map[string]string{"forecast@^2": "2.1.0", "forecast@next": "3.0.0-beta.1"} {
		wantRefusal(t, user.Command(guard(spec)...), 3, "queued")
		awaitState(t, d, "npm:forecast", version, policies.Pass)
	}
	for spec, want := range map[string]string{
		"forecast@^2": "2.1.0", "forecast@next": "3.0.0-beta.1", "forecast@^3.0.0-beta.0": "3.0.0-beta.1",
		"forecast@>=1": "1.9.1", "forecast@latest": "1.9.1",
	} {
		// An audit pins nothing, so it shows what npm itself chooses.
		wantVersion(t, user, want, append([]string{"guard", "--audit"}, guard(spec)[1:]...)...)
		wantVersion(t, user, want, guard(spec)...)
	}

	nextIs := func(version string) func() bool {
		return func() bool {
			return program.Get[guardAnswer](d, "/guard?server=npm:forecast&range=next").Version == version
		}
	}
	team.Run(0, "watch", "add", "npm:forecast", "--every", "1s")
	registry.Tag("forecast", "next", "3.1.0-alpha.1")
	program.Eventually(t, "guards follow the tag", nextIs("3.1.0-alpha.1"))
	team.Run(0, "deny", "npm:forecast@3.1.0-alpha.1", "--reason", "broken")
	if !nextIs("3.0.0-beta.1")() {
		t.Error("guards do not fall back to the release that had the tag before")
	}
}

func TestALockFileAnswersForTheTagThatWasLocked(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	registry, lock := afterABackport(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	team := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	user := laptop(t, nil, "npm_config_registry="+registry.URL)
	guard := append([]string{"guard", "--lock", lock}, strings.Fields("-- npx -y forecast@next")...)
	team.Run(0, "lock", "--file", lock, "npm:forecast")
	wantRefusal(t, user.Command(guard...), 3, "npm:forecast@next")
	team.Run(0, "lock", "--file", lock, "npm:forecast@next")
	wantVersion(t, user, "3.0.0-beta.1", guard...)
}
