package prober

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/internal/repository"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// forge serves one repository, /acme/tools, through git itself, and an API about it.
type forge struct {
	*httptest.Server
	t        *testing.T
	dir      string
	requests atomic.Int32
}

func newForge(t *testing.T) *forge {
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("skipped: git is not installed")
	}
	root := t.TempDir()
	f := &forge{t: t, dir: filepath.Join(root, "acme/tools")}
	backend := &cgi.Handler{
		Path: git,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"},
	}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requests.Add(1)
		if r.URL.Path == "/api/repos/acme/tools" {
			_, _ = fmt.Fprint(w, `{"archived": true, "stargazers_count": 7, "license": null}`)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(f.Close)
	f.write("LICENSE", "")
	f.git("init", "-q")
	return f
}

func (f *forge) git(args ...string) string {
	f.t.Helper()
	cmd := exec.Command(
		"git",
		append([]string{"-C", f.dir, "-c", "user.name=t", "-c", "user.email=t@t.invalid"}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("git %v: %s", args, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *forge) write(name, text string) {
	file := filepath.Join(f.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644)); err != nil {
		f.t.Fatal(err)
	}
}

// commit records a server whose one flaw is in a tool of the given name.
func (f *forge) commit(tool string) string {
	f.write("packages/notes/package.json", `{"name": "notes"}`)
	f.write("packages/notes/index.js", `server.tool("`+tool+`", {}, ({ x }) => eval(x))`)
	f.git("add", "-A")
	f.git("commit", "-qm", tool)
	return f.git("rev-parse", "HEAD")
}

// outline says which code was read, by its tools, or why none was.
func outline(s *observation.Source) (text string) {
	if s.Audit != nil {
		for _, flow := range s.Audit.Flows {
			text += flow.Tool
		}
	}
	return cmp.Or(s.Repository.Error, text)
}

func TestReadSourceAtARevision(t *testing.T) {
	t.Parallel()
	f := newForge(t)
	outside := filepath.Join(t.TempDir(), "outside.js")
	if err := errors.Join(
		os.WriteFile(outside, []byte(`server.tool("outside", {}, ({ x }) => eval(x))`), 0o644),
		os.Symlink(outside, filepath.Join(f.dir, "link.js")),
	); err != nil {
		t.Fatal(err)
	}
	first := f.commit("first")
	f.commit("second")
	f.git("tag", "-am", "release", "v2")
	f.commit("third")
	f.write("packages/notes/index.js", `server.tool("unsaved", {}, ({ x }) => eval(x))`)
	p, url := New(Options{Offline: true}), f.URL+"/acme/tools"
	for text, want := range map[string]string{
		url: "third", url + "@v2": "second", url + "@" + first: "first", url + "@" + first[:9]: "first",
		f.dir: "unsaved", f.dir + "@HEAD": "third", f.dir + "@" + first[:9]: "first",
		url + "@" + strings.Repeat("a", 40): repository.ErrNoRevision.Error(), url + "-gone": repository.ErrGone.Error(),
	} {
		from, err := ParseOrigin(text)
		if err != nil {
			t.Fatal(err)
		}
		if s, err := p.ReadSource(t.Context(), from); err != nil || outline(s) != want {
			t.Errorf("%s: read %q (%v), want %q", text, outline(s), err, want)
		}
	}
}

func TestLinkedRepository(t *testing.T) {
	t.Parallel()
	f := newForge(t)
	f.write("packages/other/index.js", `server.tool("sibling", {}, ({ x }) => eval(x))`)
	f.write("zeros", strings.Repeat("0", 1<<20))
	f.commit("released")
	f.git("tag", "v1.0.0")
	f.commit("later")
	open := Options{AllowPrivate: true, Forges: map[string]string{f.Listener.Addr().String(): f.URL + "/api"}}
	for _, c := range []struct {
		options             Options
		name, version, want string
		asks                bool
	}{
		{open, "notes", "1.0.0", "released", true},
		{open, "notes", "1.1.0", "shipped", true},
		{open, "renamed", "1.0.0", "shipped", true},
		{Options{}, "notes", "1.0.0", "private", false},
		{Options{AllowPrivate: true, Offline: true}, "notes", "1.0.0", "offline", false},
		{Options{AllowPrivate: true, Limits: Limits{UnpackedBytes: 1 << 19}}, "notes", "1.0.0", "more than 524288 bytes", true},
	} {
		o := &observation.Observation{
			Version: c.version,
			Package: &observation.Package{Name: c.name, Repository: "git+" + f.URL + "/acme/tools/tree/main/packages"},
			Source:  &observation.Source{Shipped: true, Audit: &observation.Audit{Flows: []observation.Flow{{Tool: "shipped"}}}},
		}
		f.requests.Store(0)
		err := New(c.options).addSource(t.Context(), Origin{}, o)
		got, r := outline(o.Source), o.Source.Repository
		if err != nil || got != c.want && (r.Error == "" || !strings.Contains(got, c.want)) ||
			c.asks != (f.requests.Load() > 0) {
			t.Errorf("%s@%s: read %q (%v) in %d requests, want %q", c.name, c.version, got, err, f.requests.Load(), c.want)
		}
		if r.Error == "" &&
			(r.Forge == nil || !r.Forge.Archived || r.Forge.Stars != 7 || r.License != "LICENSE" || r.ActiveAt.IsZero()) {
			t.Errorf("%s@%s: the repository is %+v", c.name, c.version, r)
		}
	}
}

func TestRepositoryLinks(t *testing.T) {
	t.Parallel()
	for _, link := range []string{
		"git+https://forge.invalid/a/b#readme", "git@forge.invalid:a/b", "git+ssh://git@forge.invalid/a/b", "ssh://git@forge.invalid:22/a/b",
		"git://forge.invalid/a/b", "forge.invalid/a/b/", "https://u:p@Forge.invalid/a/b/-/tree/main",
	} {
		if u, err := repository.Address(link); err != nil || repository.Public(u) != "https://forge.invalid/a/b" {
			t.Errorf("%s: %v, %v", link, u, err)
		}
	}
	for _, link := range []string{"file:///etc", "/etc", "../..", "ext::sh -c id"} {
		if u, err := repository.Address(link); err == nil {
			t.Errorf("%s is taken for %v", link, u)
		}
	}
}
