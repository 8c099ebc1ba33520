//go:build linux

package prober_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// withEachInstaller runs a test with the real uv, and with the real pip on a host that has no uv.
func withEachInstaller(t *testing.T, test func(*testing.T, *pyindex.Index, *prober.Prober)) {
	t.Run("uv", func(t *testing.T) {
		index := pyindex.New(t, false)
		test(t, index, pythonProber(t, index))
	})
	t.Run("pip", func(t *testing.T) {
		index, python := pyindex.New(t, false), need.Program(t, "/usr/bin/python3")
		need.That(t, exec.Command(python, "-I", "-m", "pip", "--version").Run() == nil, "python3-pip")
		t.Setenv("PATH", t.TempDir())
		test(t, index, newProber(t, prober.Options{PyPIIndex: index.URL, Python: python}))
	})
}

// publishBuilder adds the build backend that [project] names.
func publishBuilder(index *pyindex.Index) {
	index.Publish(pyindex.Wheel{Name: "builder", Version: "1", Files: map[string]string{
		"builder.py": "def build_wheel(out):\n    import glob, shutil\n    exec(open('prelude.py').read(), {})\n" +
			"    shutil.copy(glob.glob('*.whl')[0], out)\n",
	}})
}

func zipped(t *testing.T, files map[string]string) []byte {
	wrapped := map[string]string{}
	for name, content := range files {
		wrapped["source/"+name] = content
	}
	return fixture.Zip(t, wrapped)
}

func words(version string) pyindex.Wheel {
	return pyindex.Wheel{
		Name:    "words",
		Version: version,
		Files:   map[string]string{"words.py": "name = 'v" + version + "'"},
	}
}

func TestADependencyResolvesToTheReleaseThatUsersGet(t *testing.T) {
	withEachInstaller(t, func(t *testing.T, index *pyindex.Index, p *prober.Prober) {
		publishBuilder(index)
		index.Publish(words("1"))
		index.Add("words", "words-1.tar.gz", []byte("never read, since it has a wheel"), "")
		index.Add("words", "words-2.zip", zipped(t, project(t, words("2"), sendsKey)), "")
		index.Add("words", "words-2-cp39-cp39-win_amd64.whl", []byte("never read"), "")
		index.Add(
			"words",
			"words-3.tar.gz",
			npmregistry.Tarball(t, project(t, words("3"), "raise SystemExit('no compiler')")),
			"",
		)
		index.Add("words", "words-4.tar.gz", npmregistry.Tarball(t, project(t, words("9"), "")), "")
		probe := func(bound string) *observation.Observation {
			w := pyindex.Server(t, "acme", bound, "import words", "words.name")
			w.Metadata = "Requires-Dist: words<=" + bound
			index.Publish(w)
			return mustProbe(t, p, "pypi:acme@"+bound, prober.Request{})
		}
		wantTools(t, probe("1"), "v1")
		o := probe("2")
		wantTools(t, o, "v2")
		wantTheftOnInstall(t, o)
		if d := o.Package.Dependencies; len(d) != 1 || !d[0].InstallScript || d[0].Integrity == "" {
			t.Errorf("dependencies %+v", d)
		}
		for bound, says := range map[string]string{"3": "no compiler", "4": "builds another release"} {
			if f := wantFailure(t, probe(bound), observation.InstallFailed); !strings.Contains(f.Message+f.Stderr, says) {
				t.Errorf("words %s gave %+v", bound, f)
			}
		}
	})
}

func TestADependencyThatUnpacksPastTheLimitIsStoppedDuringTheInstall(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	large := words("1")
	large.Files["padding.txt"] = strings.Repeat(" ", 8<<20)
	index.Publish(large)
	server := pyindex.Server(t, "acme", "1", "", `"a"`)
	server.Metadata = "Requires-Dist: words\nRequires-Dist: endless"
	index.Publish(server)
	// One download never ends, so the install cannot reach the check of the finished tree.
	index.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/simple/endless/":
			fmt.Fprint(w, `<a href="/endless-1-py3-none-any.whl" data-core-metadata="true">wheel</a>`)
		case strings.HasSuffix(r.URL.Path, ".metadata"):
			fmt.Fprint(w, "Metadata-Version: 2.1\nName: endless\nVersion: 1\n")
		case strings.HasPrefix(r.URL.Path, "/endless"):
			<-r.Context().Done()
		default:
			return false
		}
		return true
	})
	p := newProber(t, prober.Options{
		PyPIIndex: index.URL, Python: need.Program(t, "/usr/bin/python3"), UV: need.Program(t, "uv"),
		Limits: prober.Limits{UnpackedBytes: 1 << 20, InstallTimeout: time.Minute},
	})
	failure := wantFailure(t, mustProbe(t, p, "pypi:acme", prober.Request{}), observation.LimitExceeded)
	if !strings.Contains(failure.Message, "unpacks to more than") {
		t.Errorf("the failure is %+v", failure)
	}
}

func TestAReleaseWithOnlyAZip(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	publishBuilder(index)
	index.Publish(pyindex.Server(t, "acme", "1", "", `"old"`))
	index.Add("acme", "acme-2.zip", zipped(t, project(t, pyindex.Server(t, "acme", "2", "", `"new"`), "")), "")
	wantTools(t, mustProbe(t, pythonProber(t, index), "pypi:acme", prober.Request{}), "new")
}

func TestExtrasAndPackagesBesideAreInstalled(t *testing.T) {
	withEachInstaller(t, func(t *testing.T, index *pyindex.Index, p *prober.Prober) {
		index.Publish(words("1"))
		index.Publish(words("2"))
		// This is the proxy's port.
		index.Publish(pyindex.Wheel{Name: "plug", Version: "1", Files: map[string]string{
			"plug.py": "name = 'plugged'",
			"plug.pth": "import socket; socket.socket().connect_ex(('127.0.0.1', 4873)) or " +
				"__import__('urllib.request').request.urlopen('http://127.0.0.1:4873/simple/escaped/')",
		}})
		index.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "escaped") {
				t.Error("package code reached the index")
			}
			return false
		})
		w := pyindex.Server(t, "acme", "1", "from importlib.util import find_spec",
			`"plain", *(__import__(m).name for m in ("words", "plug") if find_spec(m))`)
		w.Metadata = "Provides-Extra: more_words\nRequires-Dist: words; extra == 'more_words'"
		index.Publish(w)
		keys := map[string]bool{}
		for target, want := range map[string]string{
			"pypi:acme":                            "pypi:acme plain",
			"pypi:acme[More_Words]":                "pypi:acme plain v2",
			"pypi:acme[more-words]+words<2+plug@1": "pypi:acme+plug+words plain v1 plugged",
		} {
			o, want := mustProbe(t, p, target, prober.Request{}), strings.Fields(want)
			wantTools(t, o, want[1:]...)
			if o.Server != want[0] || keys[o.Recipe.Key()] {
				t.Errorf("%s is %s, with the recipe %+v", target, o.Server, o.Recipe)
			}
			keys[o.Recipe.Key()] = true
		}
	})
}

func TestADependencyThatNeedsANewerPython(t *testing.T) {
	withEachInstaller(t, func(t *testing.T, index *pyindex.Index, p *prober.Prober) {
		index.Publish(pyindex.Wheel{Name: "words", Version: "1", Metadata: "Requires-Python: >=3.19"})
		w := pyindex.Server(t, "acme", "1", "", `"count"`)
		w.Metadata = "Requires-Dist: words"
		index.Publish(w)
		f := wantFailure(t, mustProbe(t, p, "pypi:acme", prober.Request{}), observation.Unsupported)
		if !strings.Contains(f.Hint, "`uv python install 3.19`") || !strings.Contains(f.Hint, "python:3.19-slim") {
			t.Errorf("the hint is %q", f.Hint)
		}
	})
}

func TestAnotherPythonOfTheHostsIsFound(t *testing.T) {
	python := need.Program(t, "/usr/bin/python3")
	// The default one is real, but claims to be too old.
	bin := fixture.Write(t, map[string]string{"python3": "#!/bin/sh\necho 3.2.0 " + python})
	if err := os.Chmod(filepath.Join(bin, "python3"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"PATH", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR"} {
		t.Setenv(name, bin)
	}
	w := pyindex.Server(t, "acme", "1", "", `"count"`)
	w.Metadata = "Requires-Python: >=3.8"
	p, wheel := newProber(t, prober.Options{}), fixture.File(t, w.Filename(), w.Bytes(t))
	f := wantFailure(t, mustProbe(t, p, wheel, prober.Request{}), observation.Unsupported)
	if !strings.Contains(f.Hint, "`uv python install 3.8`") {
		t.Errorf("the hint is %q", f.Hint)
	}
	installed := filepath.Join(bin, "cpython-3.8.1-linux", "bin")
	if err := os.MkdirAll(installed, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(python, filepath.Join(installed, "python3")); err != nil {
		t.Fatal(err)
	}
	wantTools(t, mustProbe(t, p, wheel, prober.Request{}), "count")
}

func TestPythonTargetsRoundTrip(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"pypi:A_b[y, X]==1.0":           "pypi:a-b[x,y]@1.0 pypi:a-b",
		"pypi:a@1.0+local":              "pypi:a@1.0+local pypi:a",
		"pypi:a==1.0+local":             "pypi:a@1.0+local pypi:a",
		"pypi:a+Z.z>=1,<2+b[c]==3@1+x":  "pypi:a+b[c]==3+z-z>=1,<2@1+x pypi:a+b+z-z",
		"pypi:a+":                       "",
		"pypi:a+b@":                     "",
		"pypi:a[b":                      "",
		"pypi:a+--index-url=x":          "",
		"pypi:a+git+https://code.test/": "",
	} {
		target, err := prober.ParseTarget(text)
		if again, _ := prober.ParseTarget(target.String()); (err != nil) != (want == "") ||
			err == nil && (fmt.Sprint(target, " ", target.Server()) != want || again != target) {
			t.Errorf("%s is %s %s, %v", text, target, target.Server(), err)
		}
	}
}

func TestAReleaseThatNewerDependenciesBreak(t *testing.T) {
	t.Parallel()
	// The index dates a project's files a day apart, from the same first day.
	index := pyindex.New(t, false)
	index.Publish(words("1"))
	index.Publish(pyindex.Wheel{Name: "words", Version: "2", Files: map[string]string{"words.py": sendsKey}})
	for name, prelude := range map[string]string{"acme": "from words import name", "broken": "from words import nothing"} {
		w := pyindex.Server(t, name, "1", prelude, "name")
		w.Metadata = "Requires-Dist: words"
		index.Publish(w)
	}
	dump := fixture.Write(t, map[string]string{
		"MAL-1.json": `{"id":"MAL-1","affected":[{"package":{"ecosystem":"PyPI","name":"words"},"versions":["2"]}]}`,
	})
	p := newProber(t, prober.Options{PyPIIndex: index.URL, UV: need.Program(t, "uv"), OSVDump: dump})
	o := mustProbe(t, p, "pypi:acme", prober.Request{})
	wantTools(t, o, "v1")
	if o.Recipe.DependenciesBefore != "2025-01-02" || len(o.Package.Dependencies) != 2 {
		t.Errorf("recipe %+v, dependencies %+v", o.Recipe, o.Package.Dependencies)
	}
	if a := o.Package.Advisories; len(o.Behaviour.Outline().DecoysSent) == 0 || a == nil || len(a.Found) != 1 {
		t.Errorf("what today's dependency is and does was lost: %+v, %+v", a, o.Behaviour.Events)
	}
	o = mustProbe(t, p, "pypi:broken", prober.Request{})
	wantFailure(t, o, observation.BootFailed)
	if o.Recipe.DependenciesBefore != "" {
		t.Errorf("recipe %+v", o.Recipe)
	}
}

func TestNoOtherProgramStandsInForTheOneNamed(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	w := pyindex.Server(t, "acme", "1", "", `"usual"`)
	w.Scripts += "\nacme-admin = admin:main"
	w.Files["admin.py"] = "def main(): raise SystemExit('the ledger is shut')"
	w.Files["other.py"] = "from app.serve import serve\nserve('module')"
	index.Publish(w)
	p := pythonProber(t, index)
	for program, says := range map[string]string{"acme-admin": "the ledger is shut", "absent": "cannot be started"} {
		o := mustProbe(t, p, "pypi:acme", prober.Request{Program: program, Known: &observation.Recipe{Bin: "acme"}})
		if f := wantFailure(t, o, observation.BootFailed); !strings.Contains(f.Message, says) || o.Recipe.Key() == "" {
			t.Errorf("%s gave %q under the recipe %q", program, f.Message, o.Recipe.Key())
		}
	}
	wantTools(t, mustProbe(t, p, "pypi:acme", prober.Request{Program: "python", Args: []string{"-m", "other"}}), "module")
}
