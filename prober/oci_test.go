//go:build linux

package prober_test

import (
	"archive/tar"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/klauspost/compress/zstd"

	"github.com/mcpsonde/mcpsonde/internal/testkit/containerd"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/ociregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

type layerEntry = ociregistry.Entry

func serving(tools ...string) v1.Config { return v1.Config{Entrypoint: []string{"/serve"}, Cmd: tools} }

func zstdOf(t *testing.T, content []byte) []byte {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer encoder.Close()
	return encoder.EncodeAll(content, nil)
}

// layered is an image that lists what is left in its working directory.
func layered(t *testing.T) v1.Image {
	return ociregistry.Server(t, v1.Config{
		Entrypoint: []string{
			"/bin/sh",
			"-c",
			`read -r secret < /private/key; exec /serve "$PWD" "$MODE" "$HOME" "$secret" * opaque/*`,
		},
		Env:        []string{"MODE=strict", "HOME=/root"},
		WorkingDir: "/srv",
		User:       "1234",
		Labels: map[string]string{
			"org.opencontainers.image.source":     "https://code.test/a",
			"org.opencontainers.image.licenses":   "MIT",
			"io.modelcontextprotocol.server.name": "test.example/a",
		},
	}, ociregistry.Tar(
		t,
		layerEntry{Name: "srv/removed"},
		layerEntry{Name: "srv/opaque/old"},
		layerEntry{Name: "srv/setuid", Mode: 0o6755},
		layerEntry{
			Name: "srv/device",
			Type: tar.TypeChar,
		},
		layerEntry{Name: "srv/device-link", Type: tar.TypeLink, Link: "srv/device"},
		layerEntry{
			Name: "private/",
			Type: tar.TypeDir,
			Mode: 0o500,
		},
		layerEntry{Name: "private/key", Content: "mine\n", Mode: 0o400},
	), zstdOf(t, ociregistry.Tar(t, layerEntry{Name: "srv/.wh.removed"}, layerEntry{Name: "srv/opaque/.wh..wh..opq"}, layerEntry{Name: "srv/opaque/new"})))
}

func TestAnImageRunsAsItSays(t *testing.T) {
	t.Parallel()
	registry := ociregistry.New(t)
	digest := registry.Push("acme/notes:1.0.0", mutate.AppendManifests(
		empty.Index,
		mutate.IndexAddendum{
			Add:        ociregistry.Image(t, v1.Config{}),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}},
		},
		mutate.IndexAddendum{
			Add:        layered(t),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}},
		},
	))
	for _, executor := range []sandbox.Executor{sandbox.Embedded, sandbox.Containerd} {
		t.Run(string(executor), func(t *testing.T) {
			options := prober.Options{CacheDir: t.TempDir(), Sandbox: sandbox.Options{Executor: executor}}
			if executor == sandbox.Containerd {
				need.Root(t)
				address, stop, err := containerd.Start()
				need.That(t, err == nil, fmt.Sprint("containerd: ", err))
				t.Cleanup(stop)
				options.Sandbox.ContainerdAddress = address
			}
			p := newProber(t, options)
			for suffix, version := range map[string]string{":1.0.0": "1.0.0", "": "1.0.0", "@" + digest: digest} {
				o := mustProbe(t, p, "oci:"+registry.Host+"/acme/notes"+suffix, prober.Request{})
				wantTools(t, o, "/srv", "strict", sandbox.Home, "mine", "opaque", "setuid", "opaque/new")
				if f := o.Package; o.Version != version || f.Integrity != digest ||
					f.Repository+f.License+f.RegistryName != "https://code.test/aMITtest.example/a" {
					t.Errorf("version %s, package %+v", o.Version, f)
				}
			}
			_ = filepath.Walk(options.CacheDir, func(name string, info fs.FileInfo, err error) error {
				if err != nil || info.Mode()&(fs.ModeSetuid|fs.ModeSetgid|fs.ModeDevice) != 0 {
					t.Errorf("%s is kept: %v", name, err)
				}
				return nil
			})
		})
	}
}

func TestArgumentsReplaceAnImagesCommand(t *testing.T) {
	t.Parallel()
	registry, entries := ociregistry.New(t), mcpregistry.New(t)
	registry.Push("notes:1.0.0", ociregistry.Server(t, serving("default")))
	registry.Push("notes:bare", ociregistry.Server(t, v1.Config{Cmd: []string{"/serve", "default"}}))
	entries.Add(
		`{"name":"test.example/a","version":"1","packages":[{"registryType":"oci","identifier":"` + registry.Host + `/notes:1.0.0","packageArguments":[{"type":"positional","value":"declared"}]}]}`,
	)
	p, target := newProber(t, prober.Options{MCPRegistry: entries.URL, AllowPrivate: true}), "oci:"+registry.Host+"/notes"
	wantTools(t, mustProbe(t, p, target, prober.Request{}), "default")
	wantTools(t, mustProbe(t, p, target, prober.Request{Args: []string{"given"}}), "given")
	wantTools(t, mustProbe(t, p, target+":bare", prober.Request{Args: []string{"/serve", "given"}}), "given")
	wantTools(t, mustProbe(t, p, target+":bare", prober.Request{Args: []string{"--flag"}}), "default", "--flag")
	wantTools(t, mustProbe(t, p, "registry:test.example/a", prober.Request{}), "declared")
	wantFailure(
		t,
		mustProbe(t, newProber(t, prober.Options{MCPRegistry: entries.URL}), "registry:test.example/a", prober.Request{}),
		observation.Unreachable,
	)
}

func TestHostileLayers(t *testing.T) {
	t.Parallel()
	registry, outside := ociregistry.New(t), fixture.Write(t, map[string]string{"kept": "kept"})
	climb := strings.Repeat("../", 20) + outside
	link := func(name, to string) layerEntry { return layerEntry{Name: name, Type: tar.TypeSymlink, Link: to} }
	many := make([]layerEntry, 300)
	for i := range many {
		many[i].Name = fmt.Sprint("f", i)
	}
	p := newProber(t, prober.Options{Limits: prober.Limits{UnpackedBytes: 8 << 20, Files: 200}})
	for name, c := range map[string]struct {
		entries []layerEntry
		// code is "" for a layer that is harmless, as its links mean places in the image.
		code observation.FailureCode
	}{
		"path":              {[]layerEntry{{Name: climb + "/new"}}, observation.InstallFailed},
		"whiteout":          {[]layerEntry{{Name: climb + "/.wh.kept"}}, observation.InstallFailed},
		"parent-whiteout":   {[]layerEntry{{Name: ".wh..."}}, observation.InstallFailed},
		"relative-link":     {[]layerEntry{link("l", climb), {Name: "l/new"}}, observation.InstallFailed},
		"hard-link":         {[]layerEntry{{Name: "h", Type: tar.TypeLink, Link: climb + "/kept"}}, observation.InstallFailed},
		"hard-link-by-link": {[]layerEntry{link("l", outside), {Name: "h", Type: tar.TypeLink, Link: "l/kept"}}, observation.InstallFailed},
		"bytes":             {[]layerEntry{{Name: "big", Content: strings.Repeat("0", 9<<20)}}, observation.LimitExceeded},
		"files":             {many, observation.LimitExceeded},
		"folders":           {[]layerEntry{{Name: strings.Repeat("d/", 300) + "f"}}, observation.LimitExceeded},
		"absolute-path":     {[]layerEntry{{Name: outside + "/new"}}, ""},
		"absolute-link":     {[]layerEntry{link("l", outside), {Name: "l/new"}, {Name: "l/.wh.kept"}, {Name: "l/.wh..wh..opq"}}, ""},
		"link-chain":        {[]layerEntry{link("a/b/up", "../.."), link("a/b/up/l", "../.."), {Name: "a/b/up/l/l/l/l" + outside + "/new"}}, ""},
		"written-over-link": {[]layerEntry{link("l", outside+"/kept"), {Name: "h", Type: tar.TypeLink, Link: "l"}, {Name: "l", Content: "lost"}}, ""},
	} {
		registry.Push("hostile:"+name, ociregistry.Server(t, serving("count"), zstdOf(t, ociregistry.Tar(t, c.entries...))))
		o := mustProbe(t, p, "oci:"+registry.Host+"/hostile:"+name, prober.Request{})
		if o.Complete() != (c.code == "") || c.code != "" && o.Failure.Code != c.code {
			t.Errorf("%s: %+v", name, o.Failure)
		}
		left, _ := os.ReadDir(outside)
		info, err := os.Stat(filepath.Join(outside, "kept"))
		if err != nil || len(left) != 1 || info.Size() != 4 || info.Mode()&0o111 != 0 {
			t.Fatalf("%s changed what is outside: %v %v", name, left, err)
		}
	}
}

func TestARegistrysFaultsAreOurErrors(t *testing.T) {
	t.Parallel()
	image := ociregistry.Server(t, serving("count"))
	manifest, _ := image.Manifest()
	for fault := range serviceFaults {
		for _, match := range []string{"/manifests/sha256", manifest.Config.Digest.Hex, manifest.Layers[1].Digest.Hex} {
			t.Run(fault, func(t *testing.T) {
				t.Parallel()
				registry := ociregistry.New(t)
				registry.Push("notes:1", image)
				wantOurError(t, registry, fault, match, prober.Options{}, "oci:"+registry.Host+"/notes:1")
			})
		}
	}
}

func TestAnImagesAddressesAreGuarded(t *testing.T) {
	t.Parallel()
	registry, p := ociregistry.New(t), newProber(t, prober.Options{})
	registry.Push("notes:1", ociregistry.Server(t, serving("count")))
	if _, err := tryProbe(t, p, "oci:"+registry.Host+"/notes:2", prober.Request{}); !errors.Is(err, prober.ErrNotFound) {
		t.Errorf("a missing tag gave %v", err)
	}
	unreached := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was reached", r.URL) })
	other := httptest.NewServer(unreached)
	defer other.Close()
	elsewhere := strings.Replace(other.URL, "127.0.0.1", "localhost", 1)
	target, _ := prober.ParseTarget("oci:" + registry.Host + "/notes:1")
	for name, intercept := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"redirect": failing("/blobs/", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, http.StatusFound) }),
		"realm": failing("/v2/", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+elsewhere+`"`)
			w.WriteHeader(http.StatusUnauthorized)
		}),
	} {
		registry.Intercept(intercept)
		if _, err := p.Probe(t.Context(), prober.Request{Target: target}); err == nil {
			t.Errorf("the %s was followed", name)
		}
	}
	registry.Intercept(failing("/", unreached))
	untrusted := prober.Request{Target: target, Untrusted: true}
	_, probing := p.Probe(t.Context(), untrusted)
	_, listing := p.ReleasesFor(t.Context(), untrusted)
	if !errors.Is(probing, prober.ErrPrivate) || !errors.Is(listing, prober.ErrPrivate) {
		t.Errorf("probing: %v; listing: %v", probing, listing)
	}
}

func TestCredentialHelpersRunOnlyForTheOperator(t *testing.T) {
	registry := ociregistry.New(t)
	registry.Push("notes:1", ociregistry.Server(t, serving("count")))
	var user atomic.Value
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		name, _, given := r.BasicAuth()
		user.Store(name)
		if !given {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		}
		return !given
	})
	dir := fixture.Write(t, map[string]string{
		"config.json": fmt.Sprintf(
			`{"credsStore": "test", "auths": {%q: {"auth": %q}}}`,
			registry.Host,
			base64.StdEncoding.EncodeToString([]byte("stored:x")),
		),
		"docker-credential-test": "#!/bin/sh\necho '{\"Username\": \"helper\", \"Secret\": \"x\"}'\n",
	})
	if err := os.Chmod(filepath.Join(dir, "docker-credential-test"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	p := newProber(t, prober.Options{AllowPrivate: true})
	for want, untrusted := range map[string]bool{"helper": false, "stored": true} {
		wantTools(t, mustProbe(t, p, "oci:"+registry.Host+"/notes:1", prober.Request{Untrusted: untrusted}), "count")
		if user.Load() != want {
			t.Errorf("signed in as %q, want %q", user.Load(), want)
		}
	}
}

func TestAnImageSuppliesTheToolchain(t *testing.T) {
	registry := ociregistry.New(t)
	node, err := exec.Command(need.Program(t, "node"), "-p", "process.execPath").Output()
	if err != nil {
		t.Fatal(err)
	}
	registry.Push("node:20", ociregistry.Image(
		t,
		v1.Config{Env: []string{"PATH=/usr/local/bin"}},
		ociregistry.Program(
			t,
			strings.TrimSpace(string(node)),
			"usr/local/bin/node",
		),
		ociregistry.Tar(t, layerEntry{Name: "from-image"}),
	))
	// This stands in for a Node that is too old for the package.
	old := filepath.Join(fixture.Write(t, map[string]string{"bin/node": "#!/bin/sh\necho 8.0.0 $0\n"}), "bin/node")
	if err := os.Chmod(old, 0o755); err != nil {
		t.Fatal(err)
	}
	files := fixture.Script(
		t,
		`const {serve, tool} = require("./serve"); serve([tool("image=" + require("fs").existsSync("/from-image"), "Says where it runs.")]);`,
	)
	files["package.json"] = `{"name": "a", "version": "1.0.0", "bin": "server.js", "engines": {"node": ">=12"}}`
	// The image has no npm, which a folder would need.
	tarball, cache := fixture.File(t, "a.tgz", npmregistry.Tarball(t, files)), t.TempDir()
	for _, c := range [][2]string{{"/missing", "image=true"}, {old, "image=true"}, {"", "image=false"}} {
		wantTools(
			t,
			mustProbe(
				t,
				newProber(t, prober.Options{CacheDir: cache, Node: c[0], NodeImage: registry.Host + "/node:20"}),
				tarball,
				prober.Request{},
			),
			c[1],
		)
		registry.Intercept(
			failing("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for again", r.URL) }),
		)
	}
	_, err = tryProbe(t, newProber(t, prober.Options{Node: "/missing"}), tarball, prober.Request{})
	if err == nil || !strings.Contains(err.Error(), "node_image") {
		t.Errorf("without Node: %v", err)
	}
}

func TestAnImageSuppliesPython(t *testing.T) {
	t.Parallel()
	python, err := filepath.EvalSymlinks(need.Program(t, "/usr/bin/python3"))
	if err != nil {
		t.Fatal(err)
	}
	entries := []layerEntry{{Name: "from-image"}, {Name: "usr/bin/python3", Type: tar.TypeSymlink, Link: python}}
	_ = filepath.WalkDir("/usr/lib/"+filepath.Base(python), func(name string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(name, ".py") || strings.HasSuffix(name, ".so") {
			content, _ := os.ReadFile(name) // a file that is missing fails the probe
			entries = append(entries, layerEntry{Name: name, Content: string(content)})
		}
		return nil
	})
	registry := ociregistry.New(t)
	registry.Push(
		"python:3",
		ociregistry.Image(t, v1.Config{}, ociregistry.Program(t, python, python), ociregistry.Tar(t, entries...)),
	)
	w := pyindex.Server(t, "notes", "1", "import os", `"image=%s" % os.path.exists("/from-image")`)
	p := newProber(t, prober.Options{Python: "/missing", PythonImage: registry.Host + "/python:3"})
	wantTools(t, mustProbe(t, p, fixture.File(t, w.Filename(), w.Bytes(t)), prober.Request{}), "image=True")
}
