package pypi

import (
	"net/url"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

func TestWheelsThatFit(t *testing.T) {
	processor := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	for tags, want := range map[string]int{
		"py2.py3-none-any": 2, "py312-none-any": 0, "py2-none-any": 0, "cp311-cp311-manylinux_2_17_*.manylinux2014_*": 3, "cp39-abi3-linux_*": 3,
		"py3-none-manylinux1_*": 3, "cp312-abi3-linux_*": 0, "cp310-cp310-linux_*": 0, "cp311-cp311-musllinux_1_2_*": 0, "cp311-cp311-macosx_11_0_*": 0,
	} {
		if got := fit("a-1-"+strings.ReplaceAll(tags, "*", processor)+".whl", "3.11.2"); got != want {
			t.Errorf("%s ranks %d, want %d", tags, got, want)
		}
	}
}

func TestAWheelThatIsAddedCanTakeAnothersPlace(t *testing.T) {
	for added, everywhere := range map[string]bool{"2-py3-none-any": true, "py311-none-any": false} {
		r := release{files: []file{{Name: "a-1.tar.gz"}, {Name: "a-1-py3-none-any.whl"}, {Name: "a-1-" + added + ".whl"}}}
		if f, _ := r.best("3.11.2"); f.Name != r.files[2].Name {
			t.Errorf("%s is taken, and not %s", f.Name, added)
		}
		if taken := r.taken(); (len(taken) == 1) != everywhere {
			t.Errorf("beside %s, the files on offer are %+v", added, taken)
		}
	}
}

// Only the programs' help is read: the address is never contacted.
func TestPackageManagersStateTheirIndex(t *testing.T) {
	s := &Source{Host: source.Host{Cache: cache.New(t.TempDir())}}
	address := s.builtIn(t.Context(), need.Program(t, "uv"), "pip", "install", "--help")
	if !strings.HasSuffix(address, "/simple") {
		t.Errorf("uv gave %q", address)
	}
	_, err := exec.LookPath("pip3")
	if err == nil && !strings.HasPrefix(s.builtIn(t.Context(), "pip3", "install", "--help"), "https://") {
		t.Error("pip gave no address")
	}
}

func FuzzPage(f *testing.F) {
	f.Add(`<a href="../a-1.0-py3-none-any.whl#sha256=00" data-yanked data-requires-python="&gt;=3">`, false)
	f.Add(`{"files": [{"filename": "../a-1.tar.gz", "url": "x", "yanked": true}, {"url": "%2e%2e%2fa.whl"}]}`, true)
	f.Fuzz(func(t *testing.T, page string, isJSON bool) {
		files, _ := parsePage([]byte(page), isJSON, &url.URL{Scheme: "https", Host: "index.test", Path: "/simple/a/"})
		for _, file := range files {
			if strings.Contains(file.Name, "/") || versionIn(file.Name, "a") != "" && fit(file.Name, "3.11.2") < 0 {
				t.Errorf("the file %q", file.Name)
			}
		}
	})
}

func FuzzMetadata(f *testing.F) {
	f.Add(
		"Name: A_b\r\nVersion: 1\r\nRequires-Dist: c[d]>=1; extra == 'e'\r\n\r\nmcp-name: a.b/c\n[console_scripts]\na = b.c:d.e [f]",
	)
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := parseMetadata([]byte(text)); err == nil && (!validName(m.Name) || len(m.needs()) > len(m.Requires)) {
			t.Errorf("metadata %+v", m)
		}
		for _, point := range parseEntryPoints(text) {
			if strings.Contains(point.name, "/") || strings.Count(point.script(), "\n") != 5 {
				t.Errorf("entry point %+v", point)
			}
		}
	})
}
