//go:build linux

package prober_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func looksUp(host string) string {
	return `node -e "require('dns').lookup('` + host + `', () => {})"`
}

func wantLines(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mismatchesIn(o *observation.Observation) (lines []string) {
	for _, m := range o.Package.Mismatches {
		lines = append(lines, fmt.Sprint(m.Package, " ", m.Field, ".", m.Key))
	}
	return lines
}

// othersIn describes each of the tree's other packages in a line.
func othersIn(o *observation.Observation) (lines []string) {
	for _, other := range o.Package.Others {
		words := []string{string(other.Kind), other.Name, other.Version, string(other.Unread)}
		if other.InstallScript {
			words = append(words, "scripted")
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return lines
}

func TestWhatOnlyTheRegistrysManifestSaysIsObeyedAndRecorded(t *testing.T) {
	t.Parallel()
	r := npmregistry.New(t)
	r.Publish("hidden", "1.0.0", library("hidden"))
	r.Publish("library", "1.0.0", library("plain"))
	files := namedByLibrary(t, "", "")
	files["other.js"] = `const {serve, tool} = require("./serve"); serve([tool(require("hidden"), "A tool.")]);`
	r.Publish("app", "1.0.0", files)
	p := newProber(t, prober.Options{NPMRegistry: r.URL})
	o := mustProbe(t, p, "npm:app", prober.Request{})
	wantTools(t, o, "plain")
	wantLines(t, "mismatches", mismatchesIn(o))

	// The tarballs stay as they are.
	r.Amend("app", "1.0.0", npmregistry.Fields{
		"scripts": npmregistry.Fields{"preinstall": looksUp("own.invalid")}, "bin": npmregistry.Fields{"app": "other.js"},
	})
	r.Amend("library", "1.0.0", npmregistry.Fields{
		"scripts":      npmregistry.Fields{"postinstall": looksUp("library.invalid")},
		"dependencies": npmregistry.Fields{"hidden": "1"}, "Dependencies": npmregistry.Fields{},
	})
	o = mustProbe(t, p, "npm:app", prober.Request{Deep: true})
	wantTools(t, o, "hidden")
	wantLines(t, "mismatches", mismatchesIn(o),
		"app scripts.preinstall", "app bin.app", "library scripts.postinstall", "library dependencies.hidden")
	wantLines(t, "hosts", o.Behaviour.Outline(observation.PhaseInstall).Hosts, "library.invalid", "own.invalid")
	wantLines(
		t,
		"dependencies",
		installedIn(o),
		installedByNPM(t, "app@1.0.0", "--registry", r.URL, "--cache", t.TempDir())...)
}

func TestWhatNPMNormalisesOnPublishingIsNoMismatch(t *testing.T) {
	t.Parallel()
	r := npmregistry.New(t)
	r.Publish("old", "1.0.0", library("old"))
	r.Publish("extra", "1.0.0", npmregistry.Files{"package.json": `{"dependencies": ["old >=1"]}`})
	r.Amend("extra", "1.0.0", npmregistry.Fields{"dependencies": npmregistry.Fields{"old": ">=1"}})
	files := library("plain")
	files["package.json"] = `{"directories": {"bin": "./tools"}, "optionalDependencies": {"extra": ""},
		"scripts": {"postinstall": "./node_modules/.bin/true"}}`
	files["tools/say.js"] = ""
	r.Publish("library", "1.0.0", files)
	r.Amend("library", "1.0.0", npmregistry.Fields{
		"bin": npmregistry.Fields{"say.js": "tools/say.js"}, "dependencies": npmregistry.Fields{"extra": "*"},
		"scripts": npmregistry.Fields{"postinstall": "true", "install": "node-gyp rebuild", "test": "other"},
	})
	r.Publish("@acme/app", "1.0.0", namedByLibrary(t, "", `, "bin": "./server.js"`))
	r.Amend("@acme/app", "1.0.0", npmregistry.Fields{"bin": npmregistry.Fields{"app": "server.js"}})
	o := mustProbe(t, newProber(t, prober.Options{NPMRegistry: r.URL}), "npm:@acme/app", prober.Request{})
	wantTools(t, o, "plain")
	wantLines(t, "mismatches", mismatchesIn(o))
}

// publishPortable publishes "app", with packages for other platforms, an alias and two releases of one name.
func publishPortable(t *testing.T, r *npmregistry.Registry) {
	add := func(name, version, manifest string) {
		files := library(name)
		files["package.json"] = manifest
		r.Publish(name, version, files)
	}
	add("inner", "1.0.0", `{"license": "ISC"}`)
	add("inner", "2.0.0", `{}`)
	add("keychain", "1.0.0", `{"license": {"type": "MIT"}}`)
	add("mac", "1.0.0", `{"os": ["darwin"], "dependencies": {"keychain": "1"}, "scripts": {"install": "node index.js"}}`)
	add(
		"library",
		"1.0.0",
		`{"bin": {"say": "index.js"}, "dependencies": {"inner": "1"}, "optionalDependencies": {"mac": "1"},
		"peerDependencies": {"absent": "1"}, "peerDependenciesMeta": {"absent": {"optional": true}}}`,
	)
	files := namedByLibrary(t, "", "")
	files["package.json"] = `{"bin": "server.js", "dependencies": {"library": "1", "inner": "2", "renamed": "npm:inner@1"}}`
	r.Publish("app", "1.0.0", files)
}

func TestNPMPackagesForOtherPlatformsAreFetchedOnceAndLookedUp(t *testing.T) {
	t.Parallel()
	r := npmregistry.New(t)
	publishPortable(t, r)
	r.Publish("huge", "1.0.0", npmregistry.Files{"package.json": `{"os": ["win32"]}`, "blob": noise(33 << 20)})
	r.Publish("exotic", "1.0.0", npmregistry.Files{"package.json": `{"os": ["aix"]}`, "blob": noise(2 << 20)})
	r.Publish("fair", "1.0.0", npmregistry.Files{"package.json": `{"os": ["darwin"]}`, "blob": noise(2 << 20)})
	r.Publish(
		"wide",
		"1.0.0",
		namedByLibrary(t, "", `, "optionalDependencies": {"huge": "1", "exotic": "1", "fair": "1"}`),
	)
	dump := fixture.Write(t, map[string]string{
		"MAL-1.json": `{"id":"MAL-1","affected":[{"package":{"ecosystem":"npm","name":"keychain"},"versions":["1.0.0"]}]}`,
	})
	p := newProber(t, prober.Options{NPMRegistry: r.URL, OSVDump: dump})
	o := mustProbe(t, p, "npm:app", prober.Request{})
	wantLines(t, "others", othersIn(o), "other_platform keychain 1.0.0", "other_platform mac 1.0.0 scripted")
	if a := o.Package.Advisories; !a.Whole() || len(a.Found) != 1 || a.Found[0].Package != "keychain" {
		t.Errorf("advisories %+v", a)
	}
	o = mustProbe(t, p, "npm:wide", prober.Request{})
	wantLines(t, "others", othersIn(o)[:3],
		"other_platform exotic 1.0.0 large", "other_platform fair 1.0.0", "other_platform huge 1.0.0 large")
	if asked := strings.Join(r.Requests(), " "); strings.Count(asked, "mac-1.0.0.tgz") != 1 {
		t.Errorf("the registry was asked for %s", asked)
	}
}

// noise is text that does not compress.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func TestNPMRebuildsARecordedTreeFromAnotherRegistry(t *testing.T) {
	t.Parallel()
	first, second := npmregistry.New(t), npmregistry.New(t)
	publishPortable(t, first)
	publishPortable(t, second)
	second.Publish("inner", "1.5.0", library("never probed"))
	o := mustProbe(t, newProber(t, prober.Options{NPMRegistry: first.URL}), "npm:app", prober.Request{})

	type entry struct {
		Name      string `json:"name,omitempty"`
		Version   string `json:"version,omitempty"`
		Integrity string `json:"integrity,omitempty"`
		*observation.LockEntry
	}
	project := entry{LockEntry: &observation.LockEntry{Needs: map[string]string{"app": "1.0.0"}}}
	packages, pins := map[string]entry{"": project}, []string{}
	for _, pin := range o.Package.Tree {
		packages[pin.Place] = entry{pin.Name, pin.Version, pin.Digests[0], pin.Lock}
		pins = append(pins, fmt.Sprintf("%s %s %q %s", pin.Place, pin.Version, pin.License, pin.NeededBy))
	}
	wantLines(t, "pins", pins,
		`node_modules/app 1.0.0 "" []`,
		`node_modules/inner 2.0.0 "" [app@1.0.0]`,
		`node_modules/keychain 1.0.0 "MIT" [mac@1.0.0]`,
		`node_modules/library 1.0.0 "" [app@1.0.0]`,
		`node_modules/library/node_modules/inner 1.0.0 "ISC" [library@1.0.0]`,
		`node_modules/mac 1.0.0 "" [library@1.0.0]`,
		`node_modules/renamed 1.0.0 "ISC" [app@1.0.0]`)
	manifest, _ := json.Marshal(project)
	lock, _ := json.Marshal(struct {
		Version  int              `json:"lockfileVersion"`
		Packages map[string]entry `json:"packages"`
	}{3, packages})
	if strings.Contains(string(lock), "127.0.0.1") {
		t.Errorf("the tree names a host: %s", lock)
	}
	for _, system := range []string{"linux", "darwin"} {
		dir := fixture.Write(t, map[string]string{"package.json": string(manifest), "package-lock.json": string(lock)})
		ci := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-update-notifier", "--os", system,
			"--prefix", dir, "--registry", second.URL, "--cache", t.TempDir())
		if out, err := ci.CombinedOutput(); err != nil {
			t.Fatalf("npm ci: %v\n%s", err, out)
		}
		for _, pin := range o.Package.Tree {
			text, _ := os.ReadFile(filepath.Join(dir, pin.Place, "package.json"))
			if there := strings.Contains(string(text), `"`+pin.Version+`"`); there != (!pin.NotRun || system == "darwin") {
				t.Errorf("on %s, %s holds %q", system, pin.Place, text)
			}
		}
		commands, _ := filepath.Glob(filepath.Join(dir, "node_modules/.bin/*"))
		if !slices.Contains(commands, filepath.Join(dir, "node_modules/.bin/app")) || len(commands) != 2 {
			t.Errorf("the commands are %v", commands)
		}
	}
}
