//go:build corpus && linux

package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/client/install"
	"github.com/mcpsonde/mcpsonde/internal/client/lockfile"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// realHost probes packages from this host's own registries. MCPSONDE_CACHE_DIR keeps the installs.
func realHost(t testing.TB) (host *program.Host, cache string) {
	registry, err := exec.Command(need.Program(t, "npm"), "config", "get", "registry").Output()
	must(t, err)
	cache = cmp.Or(os.Getenv("MCPSONDE_CACHE_DIR"), t.TempDir())
	return program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+strings.TrimSpace(string(registry)),
		"MCPSONDE_PYPI_INDEX="+cmp.Or(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("PIP_INDEX_URL")),
		"MCPSONDE_CACHE_DIR="+cache, "MCPSONDE_LIMITS_TIMEOUT=3m", "MCPSONDE_LIMITS_INSTALL_TIMEOUT=15m"), cache
}

// lockReal probes a real package in the sandbox, and returns a lock file of it.
func lockReal(t testing.TB, host *program.Host, target string) (lock string, _ *observation.Observation) {
	dir := t.TempDir()
	// The status is the verdict's, which does not matter here.
	out, _ := host.Command("probe", target, "--save", filepath.Join(dir, "saved.json")).CombinedOutput()
	var saved policies.Case
	text, err := os.ReadFile(filepath.Join(dir, "saved.json"))
	if err != nil || json.Unmarshal(text, &saved) != nil || !saved.Observation.Complete() {
		t.Fatalf("%s did not list:\n%.3000s", target, out)
	}
	entry := lockfile.Entry{Target: target}
	file, lock := lockfile.File{}, filepath.Join(dir, "lock")
	file.Put(lockfile.NewEntry(entry.Order(""), saved.Observation, nil))
	must(t, file.Write(lock))
	return lock, saved.Observation
}

// installLocked installs what a guard would for a command, into a user's cache folder, and starts nothing.
func installLocked(t testing.TB, caches, lock string, env []string, words ...string) (dir string) {
	l, err := clientconfig.ParseLaunch(words)
	must(t, err)
	file, err := lockfile.Read(lock)
	must(t, err)
	answer := file.Answer(l.Question())
	tree, _ := l.Tree(answer.Evidence) // installing fails without one
	cache := install.Cache{Dir: filepath.Join(caches, "mcpsonde/guard/trees"), Say: func(string) {}}
	installed, err := cache.Obtain(t.Context(), install.Order{
		Server: answer.Server, Tree: tree, Program: l.Program(answer.Evidence), Launcher: l.Launcher(), Flags: l.Flags,
		Env: append(slices.Clone(env), "npm_config_ignore_scripts=true"),
	})
	must(t, err)
	installed.Close()
	return installed.Dir
}

// packagedFiles digests what packages have put in a tree, and leaves out an installer's own notes.
func packagedFiles(t *testing.T, tree string) map[string]string {
	tops, _ := filepath.Glob(filepath.Join(tree, "lib/python*/site-packages"))
	top, files := append(tops, filepath.Join(tree, "node_modules"))[0], map[string]string{}
	must(t, fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		notes := strings.Fields(".package-lock.json _virtualenv.py _virtualenv.pth")
		if strings.Contains(name, ".dist-info/") {
			notes = strings.Fields("RECORD INSTALLER REQUESTED direct_url.json uv_cache.json")
		}
		if err != nil || entry.IsDir() || slices.Contains(notes, entry.Name()) || strings.Contains(name, "__pycache__/") {
			return err
		}
		if files[name], err = os.Readlink(filepath.Join(top, name)); err == nil {
			return nil
		}
		content, err := os.ReadFile(filepath.Join(top, name))
		files[name] = fmt.Sprintf("%x", sha256.Sum256(content))
		return err
	}))
	return files
}

// TestCorpusAGuardsFilesEqualTheProbedTrees starts each package only in the probe's sandbox.
func TestCorpusAGuardsFilesEqualTheProbedTrees(t *testing.T) {
	index, err := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("MCPSONDE_CORPUS"), "../../../shared/corpus"), "index.json"))
	if err != nil {
		t.Skipf("there is no corpus: %v", err)
	}
	var entries []struct {
		Package, Version, Class string
		Latest                  bool
	}
	must(t, json.Unmarshal(index, &entries))
	targets := strings.Fields("pypi:mcp-server-time pypi:mcp-server-fetch pypi:mcp-server-sqlite pypi:mcp-server-git")
	for _, e := range entries {
		if e.Latest && e.Class == "bare" {
			targets = append(targets, "npm:"+e.Package+"@"+e.Version)
		}
	}
	for _, target := range targets {
		t.Run(strings.ReplaceAll(target, "/", "_"), func(t *testing.T) {
			t.Parallel()
			host, cache := realHost(t)
			lock, o := lockReal(t, host, target)
			launcher, own := "npx", "node_modules/"+o.Package.Name+"/package.json"
			if o.Package.Ecosystem == observation.PyPI {
				launcher, own = "uvx", "lib/*/site-packages/"+strings.ReplaceAll(o.Package.Name, "-", "_")+"-*-info"
			}
			guarded := packagedFiles(t, installLocked(t, t.TempDir(), lock, os.Environ(), launcher, o.Package.Name))
			// A cache that is kept may hold other trees of the package too.
			differences := "the probe's tree is not in the cache"
			trees, _ := filepath.Glob(filepath.Join(cache, "trees/*/files"))
			for _, tree := range trees {
				if found, _ := filepath.Glob(filepath.Join(tree, own)); found != nil && differences != "" {
					differences = gocmp.Diff(packagedFiles(t, tree), guarded)
				}
			}
			if differences != "" || len(guarded) == 0 {
				t.Errorf("-probed +guarded:\n%.4000s", differences)
			}
			t.Logf("%d files of %d pinned packages", len(guarded), len(o.Package.Tree))
		})
	}
}

// mirror serves https://HOST/PATH as /HOST/PATH. Once it is frozen it only repeats what it has served.
type mirror struct {
	url     string
	mu      sync.Mutex
	frozen  bool
	replies map[string]mirrored
}

type mirrored struct {
	kind, tag string
	body      []byte
}

func (m *mirror) addressOf(registry string) string {
	return strings.Replace(registry, "https://", m.url+"/", 1)
}

func (m *mirror) fetch(r *http.Request) (mirrored, bool) {
	request, err := http.NewRequest(http.MethodGet, "https:/"+r.URL.EscapedPath(), nil)
	if err != nil {
		return mirrored{}, false
	}
	request.Header.Set("Accept", r.Header.Get("Accept"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return mirrored{}, false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	kind := response.Header.Get("Content-Type")
	if strings.Contains(kind, "json") || strings.Contains(kind, "html") {
		body = bytes.ReplaceAll(body, []byte("https://"), []byte(m.url+"/"))
	}
	return mirrored{
			kind,
			fmt.Sprintf(`"%x"`, sha256.Sum256(body)),
			body,
		}, err == nil &&
			response.StatusCode == http.StatusOK
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := r.URL.Path + " " + r.Header.Get("Accept")
	m.mu.Lock()
	reply, found := m.replies[key]
	frozen := m.frozen
	m.mu.Unlock()
	if !found && !frozen {
		reply, found = m.fetch(r)
	}
	if !found {
		http.NotFound(w, r)
		return
	}
	m.mu.Lock()
	m.replies[key] = reply
	m.mu.Unlock()
	w.Header().Set("Content-Type", reply.kind)
	w.Header().Set("Etag", reply.tag)
	w.Header().Set("Cache-Control", "public, max-age=300")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(reply.body))
}

// BenchmarkCorpusLaunch times real servers up to their first tool list, in turn by their launcher and by
// a guard. They run in a network of their own, with a copy of what the registry served on its loopback.
// A first launch has an empty home. Processor time is that of the whole session and all its processes.
// With -benchtime Nx there are N first launches of each kind, and 2N+1 later ones.
func BenchmarkCorpusLaunch(b *testing.B) {
	const memory, clock = "@modelcontextprotocol/server-memory", "mcp-server-time"
	b.Run("npx", func(b *testing.B) {
		fetch := []string{"npm", "exec", "-y", "--ignore-scripts", "--package", memory, "--", "true"}
		compareLaunches(b, "npm:"+memory, fetch, "npx", "-y", memory)
	})
	b.Run("uvx", func(b *testing.B) {
		compareLaunches(b, "pypi:"+clock, []string{"uv", "pip", "install", "--no-build", "--target=x", clock}, "uvx", clock)
	})
}

// compareLaunches times a command. fetch downloads all that the command would, and runs none of it.
func compareLaunches(b *testing.B, target string, fetch []string, words ...string) {
	need.Root(b)
	host, _ := realHost(b)
	lock, o := lockReal(b, host, target)

	// The thread ends with the benchmark. Whatever it starts or listens on is in the new network.
	runtime.LockOSThread()
	must(b, syscall.Unshare(syscall.CLONE_NEWNET))
	must(b, exec.Command(need.Program(b, "ip"), "link", "set", "lo", "up").Run())
	m := &mirror{replies: map[string]mirrored{}}
	server := httptest.NewServer(m)
	defer server.Close()
	m.url = server.URL
	newUser := func() *program.Host {
		registry := m.addressOf(o.Package.Registry)
		return laptop(b, nil, "npm_config_registry="+registry, "UV_DEFAULT_INDEX="+registry)
	}
	if out, err := launch(newUser(), "", b.TempDir(), fetch...).CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	installLocked(b, b.TempDir(), lock, newUser().Env, words...)
	m.mu.Lock()
	m.frozen = true
	m.mu.Unlock()

	users := map[string]*program.Host{}
	measure := func(name string, rounds int) {
		clock, processor := map[string][]time.Duration{}, map[string][]time.Duration{}
		for i := range 2 * rounds {
			file := []string{"", lock}[i%2]
			if name == "first" {
				users[file] = newUser()
			}
			cmd, began := launch(users[file], file, homeOf(users[file]), words...), time.Now()
			s := startSession(b, cmd)
			s.open()
			if s.tools() == "" {
				b.Fatal(s.said())
			}
			clock[file] = append(clock[file], time.Since(began))
			s.end()
			processor[file] = append(processor[file], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
		for by, times := range map[string]map[string][]time.Duration{"clock": clock, "processor": processor} {
			median := func(file string) time.Duration { return slices.Sorted(slices.Values(times[file]))[rounds/2] }
			b.Logf("%s launch, by %s: %v alone, %v guarded", name, by, median(""), median(lock))
			b.ReportMetric(median(lock).Seconds()/median("").Seconds(), name+"-"+by+"-ratio")
		}
	}
	measure("first", b.N)
	measure("later", 2*b.N+1)
	b.ReportMetric(0, "ns/op")
}
