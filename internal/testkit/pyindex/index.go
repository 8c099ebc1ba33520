// Package pyindex is a Python package index on loopback, for tests, and builds
// the wheels that it serves.
package pyindex

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

// Wheel describes a pure wheel.
type Wheel struct {
	Name, Version string
	// Metadata is what follows the name and version in METADATA.
	Metadata string
	// Scripts are console scripts, as "NAME = MODULE:FUNCTION" lines.
	Scripts string
	Files   map[string]string
}

// Server returns a wheel whose console script serves the tools that a Python
// expression names, after running a prelude.
func Server(t testing.TB, name, version, prelude, tools string) Wheel {
	return Wheel{Name: name, Version: version, Scripts: name + " = app:main", Files: map[string]string{
		"app/serve.py":    fixture.Helper(t, "serve.py"),
		"app/__init__.py": "from .serve import serve\n" + prelude + "\ndef main():\n    serve(" + tools + ")\n",
	}}
}

func (w Wheel) stem() string { return strings.ReplaceAll(w.Name, "-", "_") + "-" + w.Version }

// Filename is the name that a build would give the wheel.
func (w Wheel) Filename() string { return w.stem() + "-py3-none-any.whl" }

// Bytes builds the wheel.
func (w Wheel) Bytes(t testing.TB) []byte {
	info := w.stem() + ".dist-info/"
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n%s\n", w.Name, w.Version, w.Metadata)
	files := map[string]string{
		info + "METADATA":         metadata,
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": "[console_scripts]\n" + w.Scripts + "\n",
	}
	maps.Copy(files, w.Files)
	record := info + "RECORD,,\n"
	for _, name := range slices.Sorted(maps.Keys(files)) {
		record += name + ",,\n"
	}
	files[info+"RECORD"] = record
	return fixture.Zip(t, files)
}

type file struct {
	Name     string            `json:"filename"`
	URL      string            `json:"url"`
	Hashes   map[string]string `json:"hashes"`
	Yanked   string            `json:"yanked,omitempty"`
	Uploaded string            `json:"upload-time"`
	Python   string            `json:"requires-python,omitempty"`
	content  []byte
}

// Index serves the simple API.
type Index struct {
	// URL is the value for the index's setting.
	URL string

	t        testing.TB
	htmlOnly bool
	mu       sync.Mutex
	projects map[string][]*file
	// intercept, if set, may answer a request instead.
	intercept func(http.ResponseWriter, *http.Request) bool
}

// New starts an index that answers in JSON, or only in HTML.
func New(t testing.TB, htmlOnly bool) *Index {
	x := &Index{t: t, htmlOnly: htmlOnly, projects: map[string][]*file{}}
	server := httptest.NewServer(x)
	t.Cleanup(server.Close)
	x.URL = server.URL + "/simple"
	return x
}

// Publish adds a wheel.
func (x *Index) Publish(w Wheel) { x.Add(w.Name, w.Filename(), w.Bytes(x.t), "") }

// Add adds any file, yanked if a reason is given.
func (x *Index) Add(project, filename string, content []byte, yanked string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.projects[project] = append(x.projects[project], &file{
		Name:     filename,
		URL:      "../../files/" + project + "/" + filename,
		Hashes:   map[string]string{"sha256": fmt.Sprintf("%x", sha256.Sum256(content))},
		Yanked:   yanked,
		Uploaded: fmt.Sprintf("2025-01-%02dT00:00:00Z", len(x.projects[project])+1),
		content:  content,
	})
}

// RequirePython sets the versions of Python that the JSON form lists for a file.
func (x *Index) RequirePython(project, filename, versions string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, f := range x.projects[project] {
		if f.Name == filename {
			f.Python = versions
		}
	}
}

// Intercept lets f see each request first, and answer it by returning true.
func (x *Index) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.intercept = f
}

func (x *Index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x.mu.Lock()
	intercept, files := x.intercept, x.projects[path.Base(path.Dir(r.URL.Path))]
	x.mu.Unlock()
	switch {
	case intercept != nil && intercept(w, r):
	case files == nil:
		http.NotFound(w, r)
	case strings.HasPrefix(r.URL.Path, "/files/"):
		for _, f := range files {
			if f.Name == path.Base(r.URL.Path) {
				_, _ = w.Write(f.content)
			}
		}
	case x.htmlOnly:
		w.Header().Set("Content-Type", "text/html")
		for _, f := range files {
			yanked := ""
			if f.Yanked != "" {
				yanked = ` data-yanked="` + html.EscapeString(f.Yanked) + `"`
			}
			fmt.Fprintf(w, "<a href=\"%s#sha256=%s\"%s>%s</a><br>\n", f.URL, f.Hashes["sha256"], yanked, f.Name)
		}
	default:
		w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
		_ = json.NewEncoder(w).Encode(map[string][]*file{"files": files})
	}
}
