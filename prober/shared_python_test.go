//go:build linux

package prober_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
)

func TestAHostileWheelCannotReachWhatIsShared(t *testing.T) {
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
	if !slices.Contains(steps, "compiling 0 of 2 Python packages") || downloads.Load() != 1 {
		t.Errorf("the library was not shared: %d downloads, and the steps %q", downloads.Load(), steps)
	}
}
