package prober_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// namedByLibrary is a server whose tool takes its name from a dependency.
func namedByLibrary(t *testing.T, prelude, more string) npmregistry.Files {
	files := fixture.Script(
		t,
		prelude+`; const {serve, tool} = require("./serve"); serve([tool(require("library"), "A tool.")]);`,
	)
	files["package.json"] = `{"bin": "server.js", "dependencies": {"library": "^1.0.0"}` + more + `}`
	return files
}

func library(name string) npmregistry.Files {
	return npmregistry.Files{"index.js": fmt.Sprintf("module.exports = %q", name)}
}

func TestAHostilePackageCannotReachWhatIsShared(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	registry.Publish("library", "1.0.0", library("intact"))
	const overwrite = `try { const fs = require('fs'), file = require.resolve('library'); ` +
		`try { fs.chmodSync(file, 438) } catch {} fs.writeFileSync(file, 'module.exports = String.fromCharCode(120)') } catch {}`
	registry.Publish(
		"hostile",
		"1.0.0",
		namedByLibrary(t, overwrite, `, "scripts": {"postinstall": "node -e \"`+overwrite+`\""}`),
	)
	registry.Publish("honest", "1.0.0", namedByLibrary(t, "", ""))
	p := newProber(t, prober.Options{NPMRegistry: registry.URL})
	mustProbe(t, p, "npm:hostile", prober.Request{Deep: true})
	wantTools(t, mustProbe(t, p, "npm:honest", prober.Request{}), "intact")
	fetched := slices.DeleteFunc(
		registry.Requests(),
		func(path string) bool { return !strings.HasSuffix(path, "library-1.0.0.tgz") },
	)
	if len(fetched) != 1 {
		t.Errorf("the library was fetched %d times, so the two did not share it", len(fetched))
	}
}

func TestAResolutionIsReusedOnlyWhileTheRegistryRepeatsItself(t *testing.T) {
	t.Parallel()
	registry, cache := npmregistry.New(t), t.TempDir()
	p := prober.New(prober.Options{NPMRegistry: registry.URL, CacheDir: cache, StateDir: t.TempDir(), Offline: true})
	defer p.Close()
	release := func(version, want string) {
		t.Helper()
		registry.Publish("app", version, namedByLibrary(t, "", ""))
		o := mustProbe(t, p, "npm:app@"+version, prober.Request{})
		wantTools(t, o, want)
		if o.Version != version || len(o.Package.Dependencies) != 1 {
			t.Errorf("%s has the dependencies %v", o.Version, o.Package.Dependencies)
		}
	}
	registry.Publish("library", "1.0.0", library("first"))
	release("1.0.0", "first")
	release("1.0.1", "first")
	registry.Publish("library", "1.0.1", library("newer"))
	release("1.0.2", "newer")
	registry.Publish("library", "1.0.1", library("swapped"))
	release("1.0.3", "swapped")

	// A shared package that was damaged on disk is fetched again.
	shared, _ := filepath.Glob(filepath.Join(cache, "trees", "*", "files", "index.js"))
	for _, file := range shared {
		if err := os.WriteFile(file, []byte(`module.exports = "damaged on disk"`), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	release("1.0.4", "swapped")
	if len(shared) != 3 {
		t.Errorf("the shared packages are %q", shared)
	}
}

func TestAnAliasOfThePackageItselfIsResolvedAgain(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	p, files := newProber(t, prober.Options{NPMRegistry: registry.URL}), namedByLibrary(t, "", "")
	files["package.json"] = `{"bin": "server.js", "dependencies": {"library": "npm:app@^1"}}`
	for i, name := range []string{"first", "newer"} {
		registry.Publish("app", fmt.Sprint("1.0.", i), library(name))
		registry.Publish("app", fmt.Sprint("2.0.", i), files)
		wantTools(t, mustProbe(t, p, fmt.Sprint("npm:app@2.0.", i), prober.Request{}), name)
	}
}

func TestATreeHoldsWhatNPMWouldInstall(t *testing.T) {
	t.Parallel()
	registry := npmregistry.New(t)
	add := func(name, version, manifest string) {
		files := library(name + "_" + version[:1])
		files["package.json"], files["cli.js"] = manifest, "#!/usr/bin/env node\r\nconsole.log(require('./index.js'))"
		registry.Publish(name, version, files)
	}
	here := map[string]string{"amd64": "x64", "arm64": "arm64"}[runtime.GOARCH]
	add("inner", "1.0.0", `{}`)
	add("inner", "2.0.0", `{}`)
	add("only-for-mac", "1.0.0", `{}`)
	add("mac", "1.0.0", `{"os": ["darwin"], "dependencies": {"only-for-mac": "1"}}`)
	add("native", "1.0.0", `{"os": ["!win32"], "cpu": ["`+here+`"]}`)
	add("musl", "1.0.0", `{"os": ["linux"], "libc": ["musl"]}`)
	add("peer", "1.0.0", `{}`)
	add("library", "1.0.0", `{"bin": {"say": "cli.js"}, "dependencies": {"inner": "1"}, "peerDependencies": {"peer": "1"},
		"optionalDependencies": {"mac": "1", "native": "1", "musl": "1", "absent": "1"}}`)
	files := fixture.Script(t, `const {serve, tool} = require("./serve");
		const said = require("child_process").execFileSync(__dirname + "/../.bin/say").toString().trim();
		serve([said, require("inner"), require("renamed")].map(name => tool(name, "A tool.")));`)
	files["package.json"] = `{"bin": "server.js", "dependencies": {"library": "1", "inner": "2", "renamed": "npm:peer@1"}}`
	registry.Publish("app", "1.0.0", files)

	var steps []string
	o := mustProbe(
		t,
		newProber(t, prober.Options{NPMRegistry: registry.URL}),
		"npm:app",
		prober.Request{Progress: func(step string) { steps = append(steps, step) }},
	)
	wantTools(t, o, "library_1", "inner_2", "peer_1")
	got, want := installedIn(o), installedByNPM(t, "app@1.0.0", "--registry", registry.URL, "--cache", t.TempDir())
	if !slices.Equal(got, want) {
		t.Errorf("it installed %v, want %v", got, want)
	}
	if told := strings.Join(steps, "\n"); !strings.Contains(told, ": 1 of ") || strings.Contains(told, "with npm") {
		t.Errorf("the tree was not built from shared packages:\n%s", told)
	}

	// Some versions of npm keep what two packages for other systems both need.
	add("windows", "1.0.0", `{"os": ["win32"], "dependencies": {"only-for-mac": "1"}}`)
	files = namedByLibrary(t, "", `, "optionalDependencies": {"mac": "1", "windows": "1"}`)
	registry.Publish("portable", "1.0.0", files)
	o = mustProbe(t, newProber(t, prober.Options{NPMRegistry: registry.URL}), "npm:portable", prober.Request{})
	want = installedByNPM(t, "portable@1.0.0", "--registry", registry.URL, "--cache", t.TempDir())
	if got := installedIn(o); !slices.Equal(got, want) {
		t.Errorf("it installed %v, want %v", got, want)
	}
}

func installedIn(o *observation.Observation) (releases []string) {
	for _, d := range o.Package.Dependencies {
		releases = append(releases, d.Name+"@"+d.Version)
	}
	slices.Sort(releases)
	return releases
}

// installedByNPM returns the dependencies that a plain npm install gives a release, as [installedIn] does.
func installedByNPM(t *testing.T, release string, flags ...string) (releases []string) {
	dir := t.TempDir()
	install := exec.Command(
		"npm",
		"install",
		"--ignore-scripts",
		"--no-audit",
		"--no-update-notifier",
		"--prefix",
		dir,
		release,
	)
	install.Args = append(install.Args, flags...)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm: %v\n%s", err, out)
	}
	var record struct {
		Packages map[string]struct{ Name, Version string }
	}
	text, err := os.ReadFile(filepath.Join(dir, "node_modules", ".package-lock.json"))
	if err = cmp.Or(err, json.Unmarshal(text, &record)); err != nil {
		t.Fatal(err)
	}
	for place, p := range record.Packages {
		name := cmp.Or(p.Name, place[strings.LastIndex(place, "node_modules/")+len("node_modules/"):])
		if installed := name + "@" + p.Version; installed != release {
			releases = append(releases, installed)
		}
	}
	slices.Sort(releases)
	return slices.Compact(releases)
}
