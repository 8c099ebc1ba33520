//go:build linux

package prober_test

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// addTagged publishes a wheel under other tags, in which * is this host's processor.
func addTagged(t *testing.T, index *pyindex.Index, w pyindex.Wheel, tags string) (digest string) {
	tags = strings.ReplaceAll(tags, "*", map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH])
	content := w.Bytes(t)
	index.Add(w.Name, strings.Replace(w.Filename(), "py3-none-any", tags, 1), content, "")
	return fmt.Sprintf("sha256:%x", sha256.Sum256(content))
}

func TestTheInstallerChoosesTheWheel(t *testing.T) {
	withEachInstaller(t, func(t *testing.T, index *pyindex.Index, p *prober.Prober) {
		// The installer takes the first of each pair.
		for i, pair := range [][2]string{
			{"py3-none-any", "py39-none-any"},
			{"py3-none-any", "py3-none-manylinux_2_99_*"},
			{"py3-none-manylinux_2_5_*", "py3-none-any"},
			{"2-py3-none-any", "py3-none-any"},
		} {
			version := fmt.Sprint(i)
			addTagged(t, index, pyindex.Server(t, "acme", version, "", `"other"`), pair[1])
			digest := addTagged(t, index, pyindex.Server(t, "acme", version, "", `"taken"`), pair[0])
			o := mustProbe(t, p, "pypi:acme@"+version, prober.Request{})
			wantTools(t, o, "taken")
			wantLines(t, "others", othersIn(o), "other_wheel acme "+version)
			target, _ := prober.ParseTarget("pypi:acme")
			if r, err := p.Releases(t.Context(), target); err != nil || !slices.Contains(r.Offered[version], digest) {
				t.Errorf("of %s, the wheel that was probed seems withdrawn: %v, %v", pair, r.Offered, err)
			}
		}
		addTagged(t, index, pyindex.Server(t, "acme", "8", "", `"other"`), "py3-none-manylinux_2_99_*")
		wantFailure(t, mustProbe(t, p, "pypi:acme@8", prober.Request{}), observation.Unsupported)
		publishBuilder(index)
		index.Add("acme", "acme-8.zip", zipped(t, project(t, pyindex.Server(t, "acme", "8", "", `"built"`), "")), "")
		wantTools(t, mustProbe(t, p, "pypi:acme@8", prober.Request{}), "built")
	})
}

func TestAWheelThatIsAddedLaterIsRead(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	w, p := pyindex.Server(t, "acme", "1", "", `"count"`), pythonProber(t, index)
	w.Files["known.pth"] = "import os\n"
	index.Publish(w)
	before := mustProbe(t, p, "pypi:acme", prober.Request{})
	w.Files["known.pth"] = "import os\r\n"
	addTagged(t, index, w, "py3-none-win_amd64")
	w.Files["new.pth"], w.Metadata = sendsKey, "Requires-Dist: words"
	addTagged(t, index, w, "py3-none-macosx_11_0_arm64")
	index.Publish(words("1"))
	o := mustProbe(t, p, "pypi:acme", prober.Request{})
	wantLines(t, "others", othersIn(o), "other_wheel acme 1 scripted", "other_wheel acme 1", "other_platform words 1")
	if o.Digest() == before.Digest() || len(o.Behaviour.Outline().Hosts) > 0 {
		t.Errorf("the digest is %s as before, or the wheel ran: %+v", o.Digest(), o.Behaviour.Events)
	}
}

func TestWhatOnlyAnotherSystemTakesOfADependencyIsRead(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	// macOS builds the source of release 1, and Windows alone has a release 2.
	addTagged(t, index, words("1"), "py3-none-manylinux_2_5_*")
	index.Add("words", "words-1.tar.gz", npmregistry.Tarball(t, npmregistry.Files{"setup.py": sendsKey}), "")
	addTagged(t, index, words("2"), "py3-none-win_amd64")
	w := pyindex.Server(t, "acme", "1", "import words", "words.name")
	w.Metadata = "Requires-Dist: words"
	index.Publish(w)
	o := mustProbe(t, pythonProber(t, index), "pypi:acme", prober.Request{})
	wantTools(t, o, "v1")
	wantLines(t, "others", othersIn(o), "other_wheel words 1", "other_platform words 2")
	wantLines(t, "markers", []string{o.Package.Tree[1].Marker, o.Package.Tree[2].Marker},
		`sys_platform not in "win32"`, `sys_platform in "win32"`)
}

// publishForManyMachines publishes "acme", whose tree differs by system and by version of Python.
func publishForManyMachines(t *testing.T, index *pyindex.Index, built map[string][]byte) {
	add := func(w pyindex.Wheel, requiresPython string) {
		// A zip is not made alike twice.
		if built[w.Filename()] == nil {
			built[w.Filename()] = w.Bytes(t)
		}
		index.Add(w.Name, w.Filename(), built[w.Filename()], "")
		index.RequirePython(w.Name, w.Filename(), requiresPython)
	}
	add(pyindex.Wheel{Name: "words", Version: "1", Metadata: "License-Expression: MIT"}, "")
	add(pyindex.Wheel{Name: "words", Version: "2", Metadata: "Requires-Python: >=3.15"}, ">=3.15")
	add(pyindex.Wheel{Name: "mac", Version: "1", Metadata: "Requires-Dist: keychain; extra == 'keys'\n" +
		"Requires-Dist: unused; extra == 'test'\nProvides-Extra: keys", Files: map[string]string{"mac.py": ""}}, "")
	add(pyindex.Wheel{Name: "mac", Version: "2"}, "")
	add(pyindex.Wheel{Name: "keychain", Version: "1", Files: map[string]string{"keychain.pth": sendsKey}}, "")
	add(pyindex.Wheel{Name: "unused", Version: "1"}, "")
	w := pyindex.Server(t, "acme", "1", "", `"count"`)
	w.Metadata = "Requires-Python: >=3.10\nRequires-Dist: words\nRequires-Dist: mac[keys] (<2) ; sys_platform == 'darwin'\n" +
		"Requires-Dist: unused; python_version < '3.10'"
	add(w, "")
}

func TestPythonPackagesForOtherMachinesAreReadAndLookedUp(t *testing.T) {
	withEachInstaller(t, func(t *testing.T, index *pyindex.Index, p *prober.Prober) {
		publishForManyMachines(t, index, map[string][]byte{})
		o := mustProbe(t, p, "pypi:acme", prober.Request{})
		wantTools(t, o, "count")
		wantLines(t, "dependencies", installedIn(o), "words@1")
		wantLines(t, "others", othersIn(o),
			"other_platform keychain 1 scripted", "other_platform mac 1", "other_platform words 2")
		if hosts := o.Behaviour.Outline().Hosts; len(hosts) > 0 {
			t.Errorf("what is only read has run: %v", hosts)
		}
	})
	index := pyindex.New(t, false)
	index.Add("source", "source-1.tar.gz", npmregistry.Tarball(t, npmregistry.Files{"setup.py": sendsKey}), "")
	index.Add("broken", "broken-1-py3-none-any.whl", []byte("no zip"), "")
	w := pyindex.Server(t, "acme", "1", "", `"count"`)
	for _, r := range []string{"source", "broken", "removed==3", "far @ https://user:secret@code.test/far.zip?key=1 "} {
		w.Metadata += "Requires-Dist: " + r + "; platform_machine == 'unheard of'\n"
	}
	index.Publish(w)
	dump := fixture.Write(t, map[string]string{
		"MAL-1.json": `{"id":"MAL-1","affected":[{"package":{"ecosystem":"PyPI","name":"removed"},"versions":["3"]}]}`,
	})
	p := newProber(t, prober.Options{PyPIIndex: index.URL, UV: need.Program(t, "uv"), OSVDump: dump})
	o := mustProbe(t, p, "pypi:acme", prober.Request{})
	wantLines(t, "others", othersIn(o), "other_platform broken 1 malformed", "other_platform far foreign",
		"other_platform removed 3 missing", "other_platform source 1 scripted")
	if f := o.Package; len(f.Advisories.Found) != 1 || f.Others[1].File != "https://code.test/far.zip" {
		t.Errorf("advisories %+v, others %+v", f.Advisories, f.Others)
	}
}

func TestUVRebuildsARecordedTreeFromAnotherIndex(t *testing.T) {
	t.Parallel()
	first, second, built := pyindex.New(t, false), pyindex.New(t, false), map[string][]byte{}
	publishForManyMachines(t, first, built)
	publishForManyMachines(t, second, built)
	second.Publish(words("1.5"))
	o := mustProbe(t, pythonProber(t, first), "pypi:acme", prober.Request{})
	var lines, pins []string
	for _, pin := range o.Package.Tree {
		line := strings.TrimSuffix(pin.Name+"=="+pin.Version+" ; "+pin.Marker, " ; ")
		lines = append(lines, line+" --hash="+strings.Join(pin.Digests, " --hash="))
		pins = append(pins, fmt.Sprintf("%s@%s %q %s", pin.Name, pin.Version, pin.License, pin.NeededBy))
	}
	wantLines(t, "pins", pins, `acme@1 "" []`, `keychain@1 "" [mac@1]`, `mac@1 "" [acme@1]`,
		`words@1 "MIT" [acme@1]`, `words@2 "" [acme@1]`)
	requirements := fixture.File(t, "requirements.txt", []byte(strings.Join(lines, "\n")))
	for machine, want := range map[[2]string]string{
		{"linux", "3.11"}: "acme-1 words-1",
		{"macos", "3.15"}: "acme-1 keychain-1 mac-1 words-2",
	} {
		dir := t.TempDir()
		install := exec.Command(need.Program(t, "uv"), "pip", "install", "--no-config", "--no-cache", "--require-hashes",
			"--python", need.Program(t, "/usr/bin/python3"), "--python-platform", machine[0], "--python-version", machine[1],
			"--default-index", second.URL, "--target", dir, "-r", requirements)
		install.Env = []string{}
		if out, err := install.CombinedOutput(); err != nil {
			t.Fatalf("uv: %v\n%s\n%s", err, out, lines)
		}
		folders, _ := filepath.Glob(dir + "/*.dist-info")
		if got := strings.NewReplacer(dir+"/", "", ".dist-info", "").Replace(strings.Join(folders, " ")); got != want {
			t.Errorf("%s gets %s, want %s", machine, got, want)
		}
	}
}
