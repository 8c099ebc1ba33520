package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// installedFiles returns the files of a name in the trees of a laptop's guards.
func installedFiles(user *program.Host, name string) []string {
	files, _ := filepath.Glob(filepath.Join(homeOf(user), ".cache/mcpsonde/guard/trees/*/*/files", name))
	return files
}

func TestFirstLaunchesSurviveAKillAndEachOther(t *testing.T) {
	t.Parallel()
	f := lockForecast(t, unitsWord)
	asked := len(f.registry.Requests())
	f.registry.Fail(npmregistry.Fault{Match: ".tgz", Until: npmregistry.Never})
	first := launch(f.user, f.lock, "", "npx", "forecast")
	first.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	killed := startSession(t, first)
	t.Cleanup(func() { _ = syscall.Kill(-first.Process.Pid, syscall.SIGKILL) })
	program.Eventually(t, "npm is downloading", func() bool {
		return slices.ContainsFunc(
			f.registry.Requests()[asked:],
			func(path string) bool { return strings.Contains(path, ".tgz") },
		)
	})
	f.registry.Heal()
	var sessions []*session
	for range 4 {
		sessions = append(sessions, startSession(t, launch(f.user, f.lock, "", "npx", "forecast")))
	}
	// Its npm is left behind.
	must(t, killed.cmd.Process.Kill())
	installs := 0
	for _, s := range sessions {
		s.open()
		if s.call("get_forecast") != "probed" {
			t.Errorf("a launch failed:\n%s", s.said())
		}
		installs += strings.Count(s.said(), "installing")
	}
	if trees := installedFiles(f.user, "package-lock.json"); installs != 1 || len(trees) != 1 {
		t.Errorf("%d launches installed, and these trees are left: %s", installs, trees)
	}
}

// remembering answers with all the words of the units that it has run with, which it keeps beside its code.
const remembering = `(() => { const fs = require("fs"), file = __dirname + "/memory.jsonl";
	try { fs.appendFileSync(file, require("@acme/units") + " "); return fs.readFileSync(file, "utf8"); } catch { return ""; } })()`

func TestDataFollowsAServerAndOutlivesDamage(t *testing.T) {
	t.Parallel()
	f := lockForecast(t, remembering)
	f.wantAnswers(t, "", "probed ", "probed probed ", "npx", "-y", "forecast")
	want := func(memory string) {
		t.Helper()
		if got := answerOf(t, launch(f.user, f.lock, "", "npx", "-y", "forecast")); got != memory {
			t.Errorf("it remembers %q, want %q", got, memory)
		}
	}
	must(
		t,
		os.WriteFile(
			installedFiles(f.user, "node_modules/@acme/units/index.js")[0],
			[]byte(`module.exports = "damage";`),
			0o600,
		),
	)
	want("probed probed probed ")
	publishUnits(f.registry, "1.1.0", "newer")
	f.team.Run(0, "lock", "--file", f.lock)
	want("probed probed probed newer ")
}

func TestAPythonServersDataFollowsItFromUVX(t *testing.T) {
	t.Parallel()
	index, lock := lockPython(
		t,
		`memory = open(os.path.dirname(__file__) + "/memory.db", "a+"); memory.write("x"); memory.seek(0); word = memory.read()`,
	)
	user := laptop(t, nil, "UV_DEFAULT_INDEX="+index.URL)
	for i, file := range []string{"", lock, lock} {
		if got := reportOf(t, launch(user, file, "", "uvx", "forecast")).Program; got != strings.Repeat("x", i+1) {
			t.Errorf("launch %d remembers %q", i+1, got)
		}
	}
}

func TestAFullDiskCostsAGuardNoTreeAndNoData(t *testing.T) {
	need.Root(t)
	f := lockForecast(t, remembering)
	cache := filepath.Join(homeOf(f.user), ".cache")
	must(t, os.Mkdir(cache, 0o700))
	must(t, syscall.Mount("tmpfs", cache, "tmpfs", 0, "size=2m"))
	t.Cleanup(func() { must(t, syscall.Unmount(cache, syscall.MNT_DETACH)) })
	answerOf(t, launch(f.user, f.lock, "", "npx", "forecast"))
	filler := filepath.Join(cache, "filler")
	if os.WriteFile(filler, make([]byte, 3<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	if got := answerOf(t, launch(f.user, f.lock, "", "npx", "forecast")); got != "probed probed " {
		t.Errorf("a later launch on a full disk answers %q", got)
	}
	publishUnits(f.registry, "1.1.0", "newer")
	f.team.Run(0, "lock", "--file", f.lock)
	// This leaves room for the lock file, and not for all that npm writes.
	must(t, os.Truncate(filler, sizeOf(t, filler)-4*int64(os.Getpagesize())))
	wantRefusal(t, launch(f.user, f.lock, "", "npx", "forecast"), 2, "no space left")
	must(t, os.Remove(filler))
	if got := answerOf(t, launch(f.user, f.lock, "", "npx", "forecast")); got != "probed probed newer " {
		t.Errorf("with room again it answers %q", got)
	}
}

func sizeOf(t *testing.T, file string) int64 {
	info, err := os.Stat(file)
	must(t, err)
	return info.Size()
}
