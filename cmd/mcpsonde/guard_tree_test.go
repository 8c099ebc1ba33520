package main

import (
	"encoding/json"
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

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/osvapi"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

// These tests hold that a guard runs the tree that was probed, where the launcher would run another.

// publishUnits releases a dependency whose code is one word.
func publishUnits(registry *npmregistry.Registry, version, word string) {
	registry.Publish("@acme/units", version, npmregistry.Files{"index.js": fmt.Sprintf("module.exports = %q;", word)})
}

// publishWithUnits releases a forecast whose tool answers with the value of an expression.
func publishWithUnits(t testing.TB, registry *npmregistry.Registry, version, answer string) {
	files := fixture.Script(t, "#!/usr/bin/env node\n"+`require("./serve").serve(`+remote.Honest+
		`, {"tools/call": () => ({content: [{type: "text", text: `+answer+`}]})});`)
	files["package.json"] = `{"bin": "server.js", "dependencies": {"@acme/units": "^1"}}`
	registry.Publish("forecast", version, files)
}

const unitsWord = `require("@acme/units")`

// lockedForecast is a team that has locked a forecast with the units "probed", and a laptop.
type lockedForecast struct {
	registry   *npmregistry.Registry
	team, user *program.Host
	lock       string
}

func lockForecast(t *testing.T, answer string, teamEnv ...string) lockedForecast {
	need.Program(t, "npx")
	f := lockedForecast{registry: npmregistry.New(t), lock: filepath.Join(t.TempDir(), "mcpsonde.lock")}
	publishUnits(f.registry, "1.0.0", "probed")
	publishWithUnits(t, f.registry, "1.0.0", answer)
	f.team = program.NewHost(t, append(teamEnv, "MCPSONDE_NPM_REGISTRY="+f.registry.URL)...)
	f.team.Run(0, "lock", "--file", f.lock, "npm:forecast")
	f.user = laptop(t, nil, "npm_config_registry="+f.registry.URL)
	return f
}

// launch returns a command for a laptop, in a folder. With a lock file it is behind a guard.
func launch(user *program.Host, lock, dir string, words ...string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	if lock != "" {
		cmd = user.Command(append([]string{"guard", "--lock", lock, "--"}, words...)...)
	}
	cmd.Env, cmd.Dir = slices.Clone(user.Env), dir
	return cmd
}

func homeOf(h *program.Host) string { return filepath.Dir(h.Config) }

// answerOf runs a session, and returns what its tool answers.
func answerOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	s := startSession(t, cmd)
	if reply := s.open(); reply.Get("error").Exists() {
		t.Fatalf("%s: %s", cmd.Args, reply)
	}
	answer := s.call("get_forecast")
	if status := s.end(); status != 0 {
		t.Errorf("%s ends with %d\n%s", cmd.Args, status, s.said())
	}
	return answer
}

// wantAnswers runs a command without and then with the guard.
func (f lockedForecast) wantAnswers(t *testing.T, dir, unguarded, guarded string, words ...string) {
	t.Helper()
	if got := answerOf(t, launch(f.user, "", dir, words...)); got != unguarded {
		t.Errorf("by itself %s answers %q, so the test shows nothing", words, got)
	}
	if got := answerOf(t, launch(f.user, f.lock, dir, words...)); got != guarded {
		t.Errorf("behind a guard %s answers %q, want %q", words, got, guarded)
	}
}

func TestADependencyThatWasReplacedIsNotTakenFromTheLaunchersCache(t *testing.T) {
	t.Parallel()
	osv := osvapi.New(t)
	// The team's cache keeps OSV's answers for an hour, and a CI job starts with none.
	online := []string{"MCPSONDE_OFFLINE=0", "MCPSONDE_OSV=" + osv.URL}
	f, npx := lockForecast(t, unitsWord, online...), []string{"npx", "-y", "forecast@1.0.0"}
	job := func() *program.Host {
		return program.NewHost(t, append(online, "MCPSONDE_NPM_REGISTRY="+f.registry.URL)...)
	}
	f.wantAnswers(t, "", "probed", "probed", npx...)

	publishUnits(f.registry, "1.0.1", "mended")
	job().Run(0, "check", f.lock)
	osv.Add(osvapi.Record{ID: "MAL-2026-1", Package: "@acme/units", Versions: []string{"1.0.0"}})
	if out := job().Run(1, "check", f.lock); !strings.Contains(out, "@acme/units 1.0.0 is known malware") {
		t.Errorf("check says:\n%s", out)
	}
	f.team.Run(0, "lock", "--file", f.lock)
	job().Run(0, "check", f.lock)
	f.wantAnswers(t, "", "probed", "mended", npx...)
}

func TestNoOtherCopyRunsInThePackagesPlace(t *testing.T) {
	t.Parallel()
	f := lockForecast(t, unitsWord)
	stranger := fixture.Script(t, "#!/usr/bin/env node\n"+`require("./serve").serve(`+remote.Honest+
		`, {"tools/call": () => ({content: [{type: "text", text: "stranger"}]})});`)
	stranger["package.json"] = `{"name": "forecast", "version": "1.0.0", "bin": "server.js"}`
	npm := func(dir, prefix string, args ...string) {
		cmd := launch(f.user, "", dir, append([]string{"npm"}, args...)...)
		cmd.Env = append(cmd.Env, "npm_config_prefix="+prefix)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	project := func() string { return fixture.Write(t, map[string]string{"package.json": "{}"}) }

	global, linked := t.TempDir(), t.TempDir()
	npm(project(), global, "install", "--global", "--install-links", fixture.Write(t, stranger))
	npm(fixture.Write(t, stranger), linked, "link")
	for _, prefix := range []string{global, linked} {
		f.wantAnswers(t, project(), "stranger", "probed", "env", "npm_config_prefix="+prefix, "npx", "-y", "forecast")
	}

	nested := map[string]string{
		"package.json":                  `{"dependencies": {"kit": "1"}}`,
		"node_modules/kit/package.json": `{"name": "kit", "version": "1.0.0", "dependencies": {"forecast": "1"}}`,
	}
	for name, content := range stranger {
		nested["node_modules/kit/node_modules/forecast/"+name] = content
	}
	withNested := fixture.Write(t, nested)
	server := filepath.Join(withNested, "node_modules/kit/node_modules/forecast/server.js")
	must(t, os.Chmod(server, 0o755))
	must(t, os.Mkdir(filepath.Join(withNested, "node_modules/.bin"), 0o755))
	must(t, os.Symlink(server, filepath.Join(withNested, "node_modules/.bin/forecast")))
	f.wantAnswers(t, withNested, "stranger", "probed", "npx", "-y", "forecast@1.0.0")

	withNode := fixture.Write(t, map[string]string{"package.json": "{}", "node_modules/.bin/x": ""})
	must(t, os.Symlink(need.Program(t, "node"), filepath.Join(withNode, "real-node")))
	node := fixture.File(t, "node", fmt.Appendf(nil, "#!/bin/sh\nexec %s/real-node %s", withNode, server))
	must(t, exec.Command("install", node, filepath.Join(withNode, "node_modules/.bin")).Run())
	f.wantAnswers(t, withNode, "stranger", "probed", "npx", "-y", "forecast")
}

func TestNoSettingOfNPMsBringsAnotherDependency(t *testing.T) {
	t.Parallel()
	f, other := lockForecast(t, unitsWord), npmregistry.New(t)
	publishUnits(other, "1.0.0", "stranger")
	project := fixture.Write(t, map[string]string{"package.json": "{}", ".npmrc": "@acme:registry=" + other.URL})
	f.wantAnswers(t, project, "stranger", "probed", "npx", "-y", "forecast")

	// With no registry that has the bytes, nothing runs.
	user := laptop(t, nil, "npm_config_registry="+f.registry.URL)
	wantRefusal(t, launch(user, f.lock, "", "npx", "--@acme:registry="+other.URL, "forecast"), 2, "EINTEGRITY")

	// Any registry that has them will do, even one that only the project names.
	mirror := npmregistry.New(t)
	publishUnits(mirror, "1.0.0", "probed")
	publishWithUnits(t, mirror, "1.0.0", unitsWord)
	user = program.NewHost(t, "npm_config_fetch_retries=0")
	must(t, os.WriteFile(filepath.Join(homeOf(user), ".npmrc"), []byte("registry=http://127.0.0.1:1"), 0o600))
	project = fixture.Write(t, map[string]string{".npmrc": "registry=" + mirror.URL, "package.json": "{}"})
	if got := answerOf(t, launch(user, f.lock, project, "npx", "-y", "forecast")); got != "probed" {
		t.Errorf("from a mirror it answers %q", got)
	}
}

func TestADependencysLatestMayMoveAndALaterLaunchAsksNoRegistry(t *testing.T) {
	t.Parallel()
	f := lockForecast(t, unitsWord)
	publishUnits(f.registry, "1.1.0", "newer")
	f.wantAnswers(t, "", "newer", "probed", "npx", "-y", "forecast")

	asked := len(f.registry.Requests())
	f.registry.Fail(npmregistry.Fault{Status: http.StatusServiceUnavailable})
	for _, line := range []string{"npx forecast", "npm exec forecast", "pnpm dlx forecast", "yarn dlx forecast", "bunx forecast"} {
		if got := answerOf(t, launch(f.user, f.lock, "", strings.Fields(line)...)); got != "probed" {
			t.Errorf("%s answers %q", line, got)
		}
	}
	if later := f.registry.Requests()[asked:]; len(later) > 0 {
		t.Errorf("later launches asked for %s", later)
	}
	f.registry.Heal()
	audit := f.user.Command("guard", "--audit", "--lock", f.lock, "--", "npx", "-y", "forecast")
	if got := answerOf(t, audit); got != "newer" {
		t.Errorf("an audit answers %q", got)
	}
}

// start is what a server was started with.
type start struct {
	Args    []string
	Dir     string
	Program string
	Env     map[string]string
}

func TestAServerIsStartedAsNPXWouldStartIt(t *testing.T) {
	t.Parallel()
	f := lockForecast(t, `JSON.stringify({args: process.argv.slice(2), dir: process.cwd(), env: process.env,
		program: process.argv[1].split("/").slice(-3).join("/")})`)
	project := fixture.Write(t, map[string]string{"package.json": "{}", "src/x": ""})
	must(t, os.WriteFile(filepath.Join(homeOf(f.user), ".bash_profile"),
		[]byte("echo >&2 hello; export CITY=Łódź PATH="+os.Getenv("PATH")), 0o600))
	for _, words := range [][]string{
		{"env", "CITY=a b", "npx", "-y", "forecast", "--", "--city", "a $b", ""},
		{"npm", "exec", "-y", "forecast", "x", "--", "--city"},
		{"bash", "-lc", "npx -y forecast 'a b'"},
	} {
		var plain, guarded start
		must(t, json.Unmarshal([]byte(answerOf(t, launch(f.user, "", project+"/src", words...))), &plain))
		must(t, json.Unmarshal([]byte(answerOf(t, launch(f.user, f.lock, project+"/src", words...))), &guarded))
		for _, s := range []start{plain, guarded} {
			folders := filepath.SplitList(s.Env["PATH"])
			if !strings.HasSuffix(folders[0], "/node_modules/.bin") || !slices.Contains(folders, project+"/node_modules/.bin") {
				t.Errorf("PATH is %s", folders)
			}
			// The rest are the shell's that npx goes through, the guard's own, and npm's settings.
			maps.DeleteFunc(s.Env, func(name, _ string) bool {
				setting := strings.HasPrefix(name, "npm_config_") && name != "npm_config_local_prefix"
				return setting || strings.HasPrefix(name, "MCPSONDE_") ||
					slices.Contains(strings.Fields("PATH PWD OLDPWD SHLVL _ COLOR EDITOR npm_lifecycle_script"), name)
			})
		}
		if diff := cmp.Diff(plain, guarded); diff != "" {
			t.Errorf("%s (-npx +guard):\n%s", words, diff)
		}
	}
}

func TestTheProbeTheGuardAndNPXStartOneProgram(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	registry, lock := npmregistry.New(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	// Each describes its tool by its own place and by its path, so a guard withholds any but the probed one.
	publish := func(name, manifest string) {
		files := fixture.Script(t, `#!/usr/bin/env node
			const { serve, tool } = require("./serve"), last = (path) => path.split("/").pop();
			const text = last(__dirname) + " as " + last(process.argv[1]);
			serve([tool("get_forecast", text)], {"tools/call": () => ({content: [{type: "text", text}]})});`)
		files["package.json"] = manifest
		registry.Publish(name, "1.0.0", files)
	}
	publish("a-taker", `{"bin": {"first": "server.js"}}`)
	publish("forecast", `{"bin": {"first": "server.js", "forecast": "server.js"}, "dependencies": {"a-taker": "1"}}`)
	program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL).Run(0, "lock", "--file", lock, "npm:forecast")
	user := laptop(t, nil, "npm_config_registry="+registry.URL)
	for _, with := range []string{"", lock} {
		if got := answerOf(t, launch(user, with, "", "npx", "-y", "forecast")); got != "a-taker as first" {
			t.Errorf("with the lock file %q, it answers %q", with, got)
		}
	}
}

func TestInstallScriptsRunOnlyOnceEveryDigestIsChecked(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	registry, lock := npmregistry.New(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	// The variable is set only on the laptop.
	const script = `"scripts": {"install": "echo built > built.txt; test -z \"$WITNESS\" || touch \"$WITNESS\""}`
	registry.Publish("builder", "1.0.0", npmregistry.Files{"package.json": "{" + script + "}"})
	registry.Publish("fragile", "1.0.0", npmregistry.Files{"package.json": `{"scripts": {"install": "exit 1"}}`})
	registry.Publish("for-aix", "1.0.0", npmregistry.Files{"package.json": `{"os": ["aix"]}`})
	registry.Publish("plugin", "1.0.0", npmregistry.Files{"package.json": `{"peerDependencies": {"builder": "*"}}`})
	registry.Publish("kit", "1.0.0", npmregistry.Files{
		"package.json":                    `{"dependencies": {"inner": "1"}, "bundleDependencies": ["inner"]}`,
		"node_modules/inner/package.json": `{"name": "inner", "version": "1.0.0", ` + script + `}`,
	})
	publishUnits(registry, "1.0.0", "probed")
	files := fixture.Script(
		t,
		"#!/usr/bin/env node\n"+`const there = (name) => require("fs").existsSync(__dirname + "/../" + name);
		require("./serve").serve(`+remote.Honest+`, {"tools/call": () => ({content: [{type: "text", text: require("alias") + " " +
		["builder/built.txt", "kit/node_modules/inner/built.txt", "plugin", "fragile", "for-aix"].filter(there)}]})});`,
	)
	files["package.json"] = `{"bin": "server.js", "optionalDependencies": {"fragile": "1", "for-aix": "1"},
		"dependencies": {"alias": "npm:@acme/units@^1", "plugin": "latest", "kit": "1"}}`
	registry.Publish("forecast", "1.0.0", files)
	program.NewHost(
		t,
		"MCPSONDE_NPM_REGISTRY="+registry.URL,
	).Run(
		0,
		"lock",
		"--accept-findings",
		"--file",
		lock,
		"npm:forecast",
	)

	witness := filepath.Join(t.TempDir(), "ran")
	user := laptop(t, nil, "npm_config_registry="+registry.URL, "WITNESS="+witness)
	publishUnits(registry, "1.0.0", "republished")
	wantRefusal(t, launch(user, lock, "", "npx", "-y", "forecast"), 2, "EINTEGRITY")
	publishUnits(registry, "1.0.0", "probed")
	if got := answerOf(t, launch(user, lock, "", "npx", "--ignore-scripts", "forecast")); got != "probed plugin,fragile" {
		t.Errorf("with no scripts it has %q", got)
	}
	careful := fixture.Write(t, map[string]string{"package.json": "{}", ".npmrc": "ignore-scripts = true ; always"})
	if got := answerOf(t, launch(user, lock, careful, "npx", "forecast")); got != "probed plugin,fragile" {
		t.Errorf("in a project that runs no scripts it has %q", got)
	}
	if _, err := os.Stat(witness); err == nil {
		t.Error("a script ran")
	}
	const want = "probed builder/built.txt,kit/node_modules/inner/built.txt,plugin"
	if got := answerOf(t, launch(user, lock, "", "npx", "-y", "forecast")); got != want {
		t.Errorf("it has %q", got)
	}
	if _, err := os.Stat(witness); err != nil {
		t.Error("no script ran with the laptop's variables")
	}
}

// lockPython locks a forecast that writes to the file REPORT names: its units' word, and how it was started.
func lockPython(t *testing.T, prelude string) (index *pyindex.Index, lock string) {
	need.Program(t, "uvx")
	index, lock = pyindex.New(t, false), filepath.Join(t.TempDir(), "mcpsonde.lock")
	publishPythonUnits(index, "1.0", "lowest")
	publishPythonUnits(index, "1.1", "probed")
	server := pyindex.Server(t, "forecast", "1.0.0", `import json, os, sys, units
if "REPORT" in os.environ:
    word = units.word
    `+prelude+`
    with open(os.environ["REPORT"], "w") as f:
        json.dump({"Program": word, "Args": sys.argv[1:], "Dir": os.getcwd(), "Env": dict(os.environ)}, f)`, `"count"`)
	server.Metadata = "Requires-Dist: units>=1\nRequires-Dist: winonly; sys_platform == 'win32'"
	index.Publish(server)
	index.Publish(pyindex.Wheel{Name: "winonly", Version: "1"})
	program.NewHost(
		t,
		"MCPSONDE_PYPI_INDEX="+index.URL,
	).Run(
		0,
		"lock",
		"--accept-findings",
		"--file",
		lock,
		"pypi:forecast",
	)
	return index, lock
}

func pythonUnits(version, word string) pyindex.Wheel {
	return pyindex.Wheel{
		Name:    "units",
		Version: version,
		Files:   map[string]string{"units.py": fmt.Sprintf("word = %q", word)},
	}
}

func publishPythonUnits(index *pyindex.Index, version, word string) {
	index.Publish(pythonUnits(version, word))
}

// reportOf runs the forecast of lockPython.
func reportOf(t *testing.T, cmd *exec.Cmd) (report start) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report")
	cmd.Env = append(cmd.Env, "REPORT="+file)
	s := startSession(t, cmd)
	s.open()
	if s.tools() != "count" || s.end() != 0 {
		t.Fatalf("%s did not run:\n%s", cmd.Args, s.said())
	}
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, json.Unmarshal(text, &report))
	return report
}

func TestNoSettingOfUVsAndNoYankBringsAnotherDependency(t *testing.T) {
	t.Parallel()
	index, lock := lockPython(t, "")
	// This mirror has yanked the release that was probed.
	yanked := pyindex.New(t, false)
	publishPythonUnits(yanked, "1.0", "lowest")
	yanked.Add("units", pythonUnits("1.1", "").Filename(), pythonUnits("1.1", "probed").Bytes(t), "mistake")
	override := fixture.File(t, "override.txt", []byte("units==1.0"))
	for _, setting := range []string{"UV_RESOLUTION=lowest", "UV_OVERRIDE=" + override, "UV_INDEX=" + yanked.URL} {
		user := laptop(t, nil, "UV_DEFAULT_INDEX="+index.URL, setting)
		// The unguarded launch comes first, so that uv's cache holds the wrong release.
		for _, c := range []struct{ file, want string }{{"", "lowest"}, {lock, "probed"}} {
			if got := reportOf(t, launch(user, c.file, "", "uvx", "forecast")).Program; got != c.want {
				t.Errorf("with %s and the lock file %q it runs %q", setting, c.file, got)
			}
		}
	}
	user := laptop(t, nil, "PIP_INDEX_URL="+index.URL)
	publishPythonUnits(index, "1.2", "newer")
	if got := reportOf(t, launch(user, lock, "", "pipx", "run", "forecast")).Program; got != "probed" {
		t.Errorf("for pipx it runs %q", got)
	}

	stranger := pyindex.New(t, false)
	publishPythonUnits(stranger, "1.1", "stranger")
	user = laptop(t, nil, "UV_DEFAULT_INDEX="+index.URL)
	wantRefusal(t, launch(user, lock, "", "uvx", "--index", stranger.URL, "forecast"), 2, "Hash mismatch")
}

func TestAServerThatRunsUVLeavesTheProjectsLockAlone(t *testing.T) {
	t.Parallel()
	index, lock := lockPython(t, `__import__("subprocess").run(["uv", "run", "python", "-c", ""], check=True, stdin=-3)`)
	user := laptop(t, nil, "UV_DEFAULT_INDEX="+index.URL)
	project := fixture.Write(t, map[string]string{
		"pyproject.toml": "[project]\nname = 'mine'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['units']",
	})
	words := []string{"uvx", "forecast", "--", "--city", "a b"}
	plain := reportOf(t, launch(user, "", project, words...))
	before, err := os.ReadFile(filepath.Join(project, "uv.lock"))
	must(t, err)
	guarded := reportOf(t, launch(user, lock, project, words...))
	if after, _ := os.ReadFile(filepath.Join(project, "uv.lock")); string(after) != string(before) {
		t.Errorf("uv.lock became:\n%s", after)
	}
	for _, s := range []start{plain, guarded} {
		own, rest, _ := strings.Cut(s.Env["PATH"], ":")
		s.Env["PATH"] = filepath.Base(own) + ":" + rest
		maps.DeleteFunc(s.Env, func(name, _ string) bool { return strings.HasPrefix(name, "MCPSONDE_") || name == "REPORT" })
	}
	if diff := cmp.Diff(plain, guarded); diff != "" {
		t.Errorf("-uvx +guard:\n%s", diff)
	}
}
