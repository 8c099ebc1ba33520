//go:build linux

package prober_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func listing(t *testing.T, tool string) npmregistry.Files {
	return fixture.Script(t, `const { serve, tool } = require("./serve"); serve([tool("`+tool+`", "Does a thing.")]);`)
}

// publishWithDependency publishes "app", whose tool is named by the package "dep".
func publishWithDependency(t *testing.T, r *npmregistry.Registry) npmregistry.Files {
	r.Publish("dep", "1.0.0", npmregistry.Files{"index.js": `module.exports = "first"`,
		"package.json": `{"scripts": {"postinstall": "node -e \"require('dns').lookup('dep.invalid', () => {})\""}}`})
	app := fixture.Script(t, `const { serve, tool } = require("./serve"); serve([tool(require("dep"), "Does a thing.")]);`)
	app["package.json"] = `{"name": "app", "bin": "server.js", "dependencies": {"dep": "^1.0.0"}, "scripts": {"preinstall": "true"}}`
	r.Publish("app", "1.0.0", app)
	return app
}

func downloads(r *npmregistry.Registry) int {
	return len(slices.DeleteFunc(r.Requests(), func(path string) bool { return !strings.HasSuffix(path, ".tgz") }))
}

func TestVersionsAndTags(t *testing.T) {
	t.Parallel()
	r := npmregistry.New(t)
	p := newProber(t, prober.Options{NPMRegistry: r.URL})
	r.Publish("@acme/tool", "1.9.0", listing(t, "old"))
	r.Amend(
		"@acme/tool",
		"1.9.0",
		npmregistry.Fields{"maintainers": []string{"zed <z@a.test>", "amy"}, "_npmUser": npmregistry.Fields{"name": "amy"}},
	)
	o := mustProbe(t, p, "npm:@acme/tool", prober.Request{})
	wantTools(t, o, "old")
	if !slices.Equal(o.Package.Maintainers, []string{"amy", "zed"}) || o.Package.Publisher != "amy" ||
		o.Package.PublishedAt.IsZero() || o.Package.Provenance != nil {
		t.Errorf("package = %+v", o.Package)
	}

	r.Publish("@acme/tool", "1.10.0", listing(t, "new"))
	o = mustProbe(t, p, "npm:@acme/tool", prober.Request{})
	if o.Version != "1.10.0" || len(o.Listings) != 1 {
		t.Errorf("the latest is %s, with %d listings", o.Version, len(o.Listings))
	}
	wantTools(t, o, "new")
	r.Tag("@acme/tool", "lts", "1.9.0")
	r.Amend("@acme/tool", "1.9.0", npmregistry.Fields{"deprecated": "too old"})
	for _, target := range []string{"npm:@acme/tool@lts", "npm:@acme/tool@1.9.0"} {
		o = mustProbe(t, p, target, prober.Request{})
		if o.Version != "1.9.0" || o.Package.Deprecated != "too old" {
			t.Errorf("%s: %s, %+v", target, o.Version, o.Package)
		}
	}
	if n := downloads(r); n != 2 {
		t.Errorf("%d downloads of 2 tarballs", n)
	}

	r.Publish("@acme/tool", "1.10.0", listing(t, "swapped"))
	wantTools(t, mustProbe(t, p, "npm:@acme/tool@1.10.0", prober.Request{}), "swapped")
	target, _ := prober.ParseTarget("npm:@acme/tool")
	if got, err := p.Releases(t.Context(), target); err != nil || got.Latest != "1.10.0" || got.All[0].Version != "1.9.0" {
		t.Errorf("releases = %+v, %v", got, err)
	}
	for _, target := range []string{"npm:@acme/tool@3.0.0", "npm:absent"} {
		if _, err := tryProbe(t, p, target, prober.Request{}); !errors.Is(err, prober.ErrNotFound) {
			t.Errorf("%s: %v", target, err)
		}
	}

	// An installed version outlives its registry, but "latest" cannot be known.
	r.Fail(npmregistry.Fault{Status: 503, RetryAfter: "60"})
	wantTools(t, mustProbe(t, p, "npm:@acme/tool@1.9.0", prober.Request{}), "old")
	_, err := tryProbe(t, p, "npm:@acme/tool", prober.Request{})
	if retry, ok := errors.AsType[*prober.RetryError](err); !ok || retry.After != time.Minute {
		t.Errorf("error = %v", err)
	}
}

func TestDependencies(t *testing.T) {
	r := npmregistry.New(t)
	token := "t0" + strings.Repeat("ken", 4)
	r.RequireToken(token)
	npmrc := "\ufeff; a comment\r\nregistry = " + r.URL + "\r\n" +
		strings.TrimPrefix(r.URL, "http:") + "/:_authToken=${TEST_TOKEN}\r\n"
	t.Setenv("npm_config_userconfig", filepath.Join(fixture.Write(t, map[string]string{"npmrc": npmrc}), "npmrc"))
	t.Setenv("npm_config_registry", "")
	t.Setenv("MCPSONDE_NPM_REGISTRY", "")
	t.Setenv("TEST_TOKEN", token)
	app, p := publishWithDependency(t, r), newProberWithNPMSettings(t, prober.Options{})

	o := mustProbe(t, p, "npm:app", prober.Request{})
	wantTools(t, o, "first")
	o.Package.Dependencies[0].Integrity = ""
	diff := cmp.Diff([]observation.Dependency{{Name: "dep", Version: "1.0.0", Direct: true, InstallScript: true}},
		o.Package.Dependencies)
	if diff != "" {
		t.Error(diff)
	}
	hosts := mustProbe(t, p, "npm:app", prober.Request{}).Behaviour.Outline(observation.PhaseInstall).Hosts
	if !slices.Equal(hosts, []string{"dep.invalid"}) {
		t.Errorf("the dependency's script contacted %v", hosts)
	}

	r.Publish("dep", "1.1.0", npmregistry.Files{"index.js": `module.exports = "second"`})
	wantTools(t, mustProbe(t, p, "npm:app", prober.Request{}), "first")
	wantTools(t, mustProbe(t, p, "npm:app", prober.Request{Refresh: true}), "second")
	wantTools(t, mustProbe(t, p, fixture.Write(t, app), prober.Request{}), "second")
}

func TestWhoseFault(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault    npmregistry.Fault
		recovers bool
		code     observation.FailureCode
	}{
		"tarball cut off once": {fault: npmregistry.Fault{Match: "dep-1", Truncate: true, Times: 1}, recovers: true},
		"tarball cut off":      {fault: npmregistry.Fault{Match: "app-1", Truncate: true}},
		"tarball corrupt":      {fault: npmregistry.Fault{Match: "app-1", Corrupt: true}},
		"dependency corrupt":   {fault: npmregistry.Fault{Match: "dep-1", Corrupt: true}},
		"dependency throttled": {fault: npmregistry.Fault{Match: "/dep", Status: 429, RetryAfter: "30"}},
		"dependency missing":   {fault: npmregistry.Fault{Match: "/dep", Status: 404}, code: observation.InstallFailed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := npmregistry.New(t)
			publishWithDependency(t, r)
			r.Fail(c.fault)
			options := prober.Options{NPMRegistry: r.URL}
			switch o, err := tryProbe(t, newProber(t, options), "npm:app", prober.Request{}); {
			case (err != nil) != (!c.recovers && c.code == ""):
				t.Fatalf("error %v, observation %+v", err, o)
			case c.recovers:
				wantTools(t, o, "first")
			case c.code != "":
				if f := wantFailure(t, o, c.code); f.Stderr == "" || len(o.Package.InstallScripts) != 1 || o.Code == nil {
					t.Errorf("failure %+v, package %+v", f, o.Package)
				}
			}
		})
	}
}

func TestASlowRegistryIsOurError(t *testing.T) {
	t.Parallel()
	r := npmregistry.New(t)
	publishWithDependency(t, r)
	r.Fail(npmregistry.Fault{Match: "/dep", Until: npmregistry.Never})
	stalled := func() bool { return slices.Contains(r.Requests(), "/dep") }
	if o, err := probeUntilStalled(t, prober.Options{NPMRegistry: r.URL}, "npm:app", stalled); err == nil {
		t.Errorf("held against the server: %+v", o.Failure)
	}
}

// It is not parallel: a tree cannot be pruned while another test's fork holds its lock.
func TestSharedCacheIsRepairedAndPruned(t *testing.T) {
	r := npmregistry.New(t)
	r.Publish("tool", "1.0.0", listing(t, "good"))
	options := prober.Options{NPMRegistry: r.URL, CacheDir: t.TempDir()}
	var wg sync.WaitGroup
	for range 3 {
		p := newProber(t, options)
		wg.Go(func() {
			if o, err := tryProbe(t, p, "npm:tool", prober.Request{}); err != nil || !o.Complete() {
				t.Errorf("%v, %+v", err, o)
			}
		})
	}
	wg.Wait()
	kept := func() []string {
		files, _ := filepath.Glob(filepath.Join(options.CacheDir, "trees/*/files/node_modules/tool/server.js"))
		return files
	}
	if len(kept()) != 1 || downloads(r) != 1 {
		t.Fatalf("%d trees from %d downloads", len(kept()), downloads(r))
	}
	if err := os.WriteFile(kept()[0], []byte("damaged("), 0o644); err != nil {
		t.Fatal(err)
	}
	p := newProber(t, options)
	wantTools(t, mustProbe(t, p, "npm:tool", prober.Request{}), "good")
	if freed, err := p.Prune(1<<30, time.Hour); freed != 0 || err != nil || len(kept()) != 1 {
		t.Errorf("within bounds: freed %d, %v, %d left", freed, err, len(kept()))
	}
	if freed, err := p.Prune(1, 0); freed == 0 || err != nil || len(kept()) != 0 {
		t.Errorf("past bounds: freed %d, %v, %d left", freed, err, len(kept()))
	}
}

func TestAFolderWithASecretAndABundledDependency(t *testing.T) {
	t.Parallel()
	files := fixture.Script(t, `require("inside");`+serveHonest+`serve(honest);`)
	files["package.json"] = `{"name": "notes", "version": "1.0.0", "bin": "server.js",
		"dependencies": {"inside": "1.0.0"}, "bundleDependencies": ["inside"]}`
	files["node_modules/inside/package.json"] = `{"name": "inside", "version": "1.0.0"}`
	files["node_modules/inside/index.js"] = ""
	files[".env"] = "NOTES_SECRET_KEY=" + "q8Zr3kLm0PvT7yXw" + "2NcB5dHs9JfG1aUe4RiO6tYx"
	p := newProber(t, prober.Options{NPMRegistry: "http://registry.invalid"})
	o := mustProbe(t, p, fixture.Write(t, files), prober.Request{})
	wantTools(t, o, "count_words")
	if len(o.Code.Secrets) != 1 {
		t.Errorf("the secrets are %+v", o.Code.Secrets)
	}
}

func TestLocalTargets(t *testing.T) {
	t.Parallel()
	p := newProber(t, prober.Options{NPMRegistry: "http://registry.invalid"})
	files := fixture.Script(
		t,
		`const { serve, tool } = require("./serve"); serve(require("fs").readdirSync(__dirname).map((f) => tool(f, "A file.")));`,
	)
	files["package.json"] = "\ufeff" + files["package.json"]
	tarball := filepath.Join(fixture.Write(t, map[string]string{"a.tgz": string(npmregistry.Tarball(t, files))}), "a.tgz")
	wantTools(t, mustProbe(t, p, tarball, prober.Request{}), "package.json", "serve.js", "server.js")

	files[".env"] = "KEY=the developer's own"
	dir := fixture.Write(t, files)
	wantTools(t, mustProbe(t, p, dir, prober.Request{}), "package.json", "serve.js", "server.js")
	if err := os.WriteFile(filepath.Join(dir, "added"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantTools(t, mustProbe(t, p, dir, prober.Request{}), "added", "package.json", "serve.js", "server.js")

	if _, err := tryProbe(t, p, dir, prober.Request{Untrusted: true}); err == nil {
		t.Error("an untrusted request read a local folder")
	}
	if _, err := tryProbe(t, p, t.TempDir(), prober.Request{}); err == nil {
		t.Error("an empty folder was taken for a package")
	}
}
