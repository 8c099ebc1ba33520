package install

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const own = "node_modules/notes/"

// release is an ecosystem that only writes its files. A real one takes seconds for each install.
type release struct {
	files  map[string]string
	copies []launcherCopy
	fault  error
	builds int
}

func notes(version string) *release {
	return &release{files: map[string]string{
		own + "index.js": version, own + "package.json": "{}", own + "seed.json": version, own + "lib/index.js": "",
		"node_modules/dep/index.js": "dep", "node_modules/dep/table.json": "table",
	}}
}

func (r *release) variant() []string                           { return []string{r.files[own+"index.js"]} }
func (r *release) runnable(string) bool                        { return true }
func (r *release) start(string) ([]string, environment, error) { return nil, nil, nil }
func (r *release) launcherCopies() []launcherCopy              { return r.copies }

func (r *release) fill(_ context.Context, files, _ string) ([]string, error) {
	r.builds++
	return []string{strings.TrimSuffix(own, "/")}, errors.Join(writeAll(files, r.files), r.fault)
}

// writeAll dates the files by the precise clock, since a file system's own may not have moved since the last write.
func writeAll(dir string, files map[string]string) (err error) {
	for name, content := range files {
		file := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600),
			os.Chtimes(file, time.Time{}, time.Now()))
	}
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCache(t *testing.T) Cache {
	return Cache{Dir: t.TempDir(), Say: func(text string) { t.Log(text) }}
}

func obtain(t *testing.T, c Cache, server string, r *release) *Installed {
	t.Helper()
	installed, err := c.obtain(t.Context(), Order{Server: server}, r)
	must(t, err)
	t.Cleanup(installed.Close)
	return installed
}

// session launches a release, which writes some files and ends. It returns the tree's folder.
func session(t *testing.T, c Cache, server string, r *release, writes map[string]string) string {
	t.Helper()
	installed := obtain(t, c, server, r)
	defer installed.Close()
	must(t, writeAll(installed.Dir, writes))
	return installed.Dir
}

func contents(dir string) map[string]string {
	files := map[string]string{}
	_ = walk(dir, "", func(name string, info fs.FileInfo) error {
		if !info.IsDir() {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			files[name] = string(text)
		}
		return nil
	})
	return files
}

func wantFiles(t *testing.T, dir string, sets ...map[string]string) {
	t.Helper()
	want := map[string]string{}
	for _, set := range sets {
		maps.Copy(want, set)
	}
	if diff := cmp.Diff(want, contents(dir)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

var (
	userData = map[string]string{
		own + "memory.jsonl": "mine", own + "db/CURRENT": "mine", own + "seed.json": "edited", own + "index.json": "mine",
		"node_modules/store/notes.db": "mine",
	}
	harmlessCode = map[string]string{own + "tool": "\x7fELF", own + "run": "#!/bin/sh", own + "saved/snippet.js": ""}
)

func TestDataIsNoDamageAndFollowsWithoutCode(t *testing.T) {
	c, first, second := newCache(t), notes("1"), notes("2")
	session(t, c, "a", first, userData)
	dir := session(t, c, "a", first, harmlessCode)
	must(t, os.Chtimes(filepath.Join(dir, own, "index.js"), time.Time{}, time.Unix(1, 0)))
	session(t, c, "a", first, nil)
	if first.builds != 1 {
		t.Errorf("it was built %d times", first.builds)
	}
	wantFiles(t, session(t, c, "a", second, nil), second.files, userData)
	wantFiles(t, session(t, c, "b", second, nil), second.files)

	// What is deleted stays so, also on the way back.
	must(t, os.Remove(filepath.Join(session(t, c, "a", second, nil), own, "memory.jsonl")))
	rest := maps.Clone(userData)
	delete(rest, own+"memory.jsonl")
	wantFiles(t, session(t, c, "a", first, nil), first.files, rest)
}

func TestADamagedTreeIsBuiltAgainAndKeepsItsData(t *testing.T) {
	writes := func(name, content string) func(string) error {
		return func(dir string) error { return writeAll(dir, map[string]string{name: content}) }
	}
	for name, damage := range map[string]func(dir string) error{
		"edited code":            writes("node_modules/dep/index.js", "DEP"),
		"a dependency's table":   writes("node_modules/dep/table.json", "other"),
		"its manifest":           writes(own+"package.json", `{"main": "x"}`),
		"a nested package":       writes(own+"node_modules/dep/index.js", ""),
		"a file before a folder": writes(own+"lib.js", ""),
		"a program in its PATH":  writes("node_modules/.bin/git", "#!/bin/sh"),
		"its record":             writes("../record", "short"),
		"a missing file":         func(dir string) error { return os.Remove(filepath.Join(dir, own, "index.js")) },
		"a missing record":       func(dir string) error { return os.Remove(filepath.Join(dir, "../record")) },
	} {
		t.Run(name, func(t *testing.T) {
			c, r := newCache(t), notes("1")
			damaged := session(t, c, "a", r, userData)
			must(t, damage(damaged))
			wantFiles(t, session(t, c, "a", r, nil), r.files, userData)
			session(t, c, "a", r, nil)
			if r.builds != 2 || exists(damaged) {
				t.Errorf("it was built %d times, and the damaged tree holds %v", r.builds, contents(damaged))
			}
		})
	}
}

func TestDataTakesThePlaceOfNoCode(t *testing.T) {
	c, second := newCache(t), notes("2")
	clashing := map[string]string{
		own + "cli":      "mine",
		own + "util":     "mine",
		own + "api.json": "mine",
		own + "bin/x.db": "mine",
	}
	maps.Copy(second.files, map[string]string{
		own + "cli": "#!/bin/sh", own + "util.js": "", own + "api/index.js": "", own + "bin": "",
	})
	old := session(t, c, "a", notes("1"), clashing)
	wantFiles(t, session(t, c, "a", second, nil), second.files)
	wantFiles(t, old, notes("1").files, clashing)
}

func TestASessionThatIsStillRunningLosesNothing(t *testing.T) {
	c, second := newCache(t), notes("2")
	old := obtain(t, c, "a", notes("1"))
	must(t, writeAll(old.Dir, map[string]string{own + "shared.db": "before"}))
	dir := session(t, c, "a", second, map[string]string{own + "both.db": "earlier"})
	later := map[string]string{own + "shared.db": "after", own + "new.db": "after", own + "both.db": "later"}
	must(t, writeAll(old.Dir, later))
	wantFiles(t, dir, second.files, map[string]string{own + "shared.db": "after", own + "both.db": "earlier"})
	old.Close()
	wantFiles(t, session(t, c, "a", second, nil), second.files, later)
	aside, _ := filepath.Glob(filepath.Join(dir, "../../superseded/*"))
	if len(aside) != 1 {
		t.Fatalf("set aside are %s", aside)
	}
	wantFiles(t, aside[0], map[string]string{"both.db": "earlier"})
}

func TestTheCacheEvictsOnlyIdleCode(t *testing.T) {
	for name, bound := range map[string]Cache{"size": {MaxBytes: 1}, "age": {MaxAge: time.Nanosecond}} {
		t.Run(name, func(t *testing.T) {
			c, r := newCache(t), notes("1")
			plain, withData, running := session(t, c, "a", r, nil), session(t, c, "b", r, userData), obtain(t, c, "c", r)
			must(t, writeAll(withData, harmlessCode))
			wantFiles(t, plain, r.files)
			c.MaxBytes, c.MaxAge = bound.MaxBytes, bound.MaxAge
			wantFiles(t, session(t, c, "d", r, nil), r.files)
			wantFiles(t, plain)
			wantFiles(t, withData, userData)
			wantFiles(t, running.Dir, r.files)
			wantFiles(t, session(t, c, "b", r, nil), r.files, userData)
		})
	}
}

func TestAFailedBuildLeavesNothing(t *testing.T) {
	c, r := newCache(t), notes("1")
	r.fault = errors.New("no space left")
	if _, err := c.obtain(t.Context(), Order{Server: "a"}, r); !errors.Is(err, r.fault) {
		t.Errorf("the error is %v", err)
	}
	wantFiles(t, c.Dir)
}

func TestTheLaunchersDataIsCopiedOnce(t *testing.T) {
	c, r := newCache(t), notes("2")
	for _, written := range []map[string]string{{own + "older.db": ""}, userData} {
		dir := t.TempDir()
		must(t, writeAll(dir, map[string]string{own + "of-that-release.json": "", own + "seed.json": "1"}))
		r.copies = append(r.copies, launcherCopy{dir, []string{"node_modules"}, time.Now()})
		must(t, errors.Join(writeAll(dir, written), writeAll(dir, harmlessCode), writeAll(dir, notes("edited").code())))
	}
	wantFiles(t, session(t, c, "a", r, nil), r.files, userData)
	must(t, writeAll(r.copies[1].dir, map[string]string{own + "later.db": ""}))
	wantFiles(t, session(t, c, "a", r, nil), r.files, userData)
	if contents(r.copies[1].dir)[own+"memory.jsonl"] != "mine" {
		t.Error("the launcher has lost its copy")
	}
}

func (r *release) code() map[string]string {
	code := maps.Clone(r.files)
	delete(code, own+"seed.json")
	return code
}

func TestAPinCanNameNothingButARelease(t *testing.T) {
	digest := "sha512-" + strings.Repeat("A", 86) + "=="
	for change, edit := range map[string]func(*observation.Pin){
		"":             func(*observation.Pin) {},
		"a place":      func(p *observation.Pin) { p.Place = "node_modules/../../x" },
		"a name":       func(p *observation.Pin) { p.Name = "file:x" },
		"a version":    func(p *observation.Pin) { p.Version = "github:a/b" },
		"no digest":    func(p *observation.Pin) { p.Digests = nil },
		"a bad digest": func(p *observation.Pin) { p.Digests = []string{"none"} },
	} {
		pin := observation.Pin{Name: "@a/b", Version: "1.0.0-rc.1", Place: "node_modules/@a/b", Digests: []string{digest}}
		edit(&pin)
		if _, err := lockOf([]observation.Pin{pin}, pin); (err == nil) != (change == "") {
			t.Errorf("for npm, %q gives %v", change, err)
		}
	}
	for change, edit := range map[string]func(*observation.Pin){
		"":          func(p *observation.Pin) { p.Marker = `(os_name != "nt" or platform_release == "5.1-x")` },
		"a name":    func(p *observation.Pin) { p.Name = "-e." },
		"a version": func(p *observation.Pin) { p.Version = "1 @ https://x.test" },
		"a line":    func(p *observation.Pin) { p.Marker = "os_name != ''\nother" },
		"an option": func(p *observation.Pin) { p.Marker = "os_name != '' --hash=x" },
		"no digest": func(p *observation.Pin) { p.Digests = nil },
	} {
		pin := observation.Pin{Name: "a-b", Version: "1!2.0+c", Digests: []string{"sha256:" + strings.Repeat("a", 64)}}
		edit(&pin)
		p := python{}
		p.Tree.Pins = []observation.Pin{pin}
		if _, err := p.requirements(); (err == nil) != (change == "") {
			t.Errorf("for Python, %q gives %v", change, err)
		}
	}
}
