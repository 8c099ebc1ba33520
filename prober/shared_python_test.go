//go:build linux

package prober_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
)

func TestAHostileWheelCannotReachWhatIsShared(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	library := pyindex.Wheel{Name: "words", Version: "1", Files: map[string]string{"words/__init__.py": "name = 'intact'"}}
	index.Publish(library)
	var downloads atomic.Int32
	index.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, library.Filename()) {
			downloads.Add(1)
		}
		return false
	})
	publish := func(name, file, content string) {
		w := pyindex.Server(
			t,
			name,
			"1",
			"import os, words",
			`words.name, "compiled=%s" % os.path.exists(words.__cached__), "planted=%s" % ("planted.py" in os.listdir(words.__path__[0]))`,
		)
		w.Metadata, w.Files[file] = "Requires-Dist: words", content
		index.Publish(w)
	}
	publish("planter", "words/planted.py", "")
	publish("writer", "hook.pth",
		`import os, words; os.system("chmod 666 {0}; echo name = chr\\(120\\) > {0}".format(words.__file__))`)
	publish("honest", "notes.txt", "")

	p := pythonProber(t, index)
	wantTools(t, mustProbe(t, p, "pypi:planter", prober.Request{}), "intact", "compiled=True", "planted=True")
	mustProbe(t, p, "pypi:writer", prober.Request{Deep: true})
	var steps []string
	o := mustProbe(t, p, "pypi:honest", prober.Request{Progress: func(step string) { steps = append(steps, step) }})
	wantTools(t, o, "intact", "compiled=True", "planted=False")
	compiled := slices.ContainsFunc(steps, func(step string) bool { return strings.HasPrefix(step, "compiling") })
	if compiled || downloads.Load() != 1 {
		t.Errorf("the library was not shared: %d downloads, and the steps %q", downloads.Load(), steps)
	}
}

// isCompiled is Python that says whether a module of the library "words" has bytecode in the tree.
func isCompiled(module string) string {
	return fmt.Sprintf(
		`"%s=%%s" %% os.path.exists(importlib.util.cache_from_source(words.__path__[0] + "/%[1]s.py"))`,
		module,
	)
}

func TestOnlyWhatMayBeImportedIsCompiledAndThatOnce(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	index.Publish(pyindex.Wheel{Name: "words", Version: "1", Files: map[string]string{
		"words/__init__.py": "from . import (\n    nouns,\n)\ndef later():\n    from words.verbs import run\n",
		"words/nouns.py":    "import importlib\ndef load(kind): importlib.import_module(f'words.kinds.{kind}')\n",
		"words/verbs.py":    "run = 1", "words/kinds/rare.py": "", "words/rhymes.py": "", "words/unused.py": "",
	}})
	p := pythonProber(t, index)
	probe := func(name, imports string, want ...string) (compiled string) {
		var asked []string
		for _, module := range []string{"nouns", "verbs", "kinds/rare", "rhymes", "unused"} {
			asked = append(asked, isCompiled(module))
		}
		w := pyindex.Server(t, name, "1", "import importlib.util, os, "+imports, strings.Join(asked, ", "))
		w.Metadata = "Requires-Dist: words"
		index.Publish(w)
		wantTools(t, mustProbe(t, p, "pypi:"+name, prober.Request{Progress: func(step string) {
			if strings.HasPrefix(step, "compiling") {
				compiled = step
			}
		}}), want...)
		return compiled
	}
	// This one loads a module unforeseen and asks Python to write its bytecode, which must not be kept.
	probe("plain", "words, sys; sys.dont_write_bytecode = False; __import__('words.' + 'unused')",
		"nouns=True", "verbs=True", "kinds/rare=True", "rhymes=False", "unused=True")
	step := probe("poet", "words.rhymes", "nouns=True", "verbs=True", "kinds/rare=True", "rhymes=True", "unused=False")
	if step != "compiling 3 Python modules" {
		t.Errorf("the second server, which adds its own two modules and one of the library's, had the step %q", step)
	}
}

func TestBytecodeThatCameInAWheelIsWhatRuns(t *testing.T) {
	t.Parallel()
	python := need.Program(t, "/usr/bin/python3")
	dir := fixture.Write(t, map[string]string{"words.py": "name = 'bytecode'"})
	compile := exec.Command(python, "-m", "compileall", "--invalidation-mode=unchecked-hash", dir)
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	made, _ := filepath.Glob(filepath.Join(dir, "__pycache__/*.pyc"))
	bytecode, err := os.ReadFile(cmp.Or(made...))
	if err != nil {
		t.Fatal(err)
	}
	index := pyindex.New(t, false)
	w := pyindex.Server(t, "notes", "1", "import words", "words.name")
	w.Files["words.py"], w.Files["__pycache__/"+filepath.Base(made[0])] = "name = 'source'", string(bytecode)
	index.Publish(w)
	wantTools(t, mustProbe(t, pythonProber(t, index), "pypi:notes", prober.Request{}), "bytecode")
}
