// Package npmregistry is an npm-compatible registry on loopback, for tests.
package npmregistry

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

// Files maps the paths within a package to their content.
type Files map[string]string

// Fields are members of a JSON object.
type Fields map[string]any

// Fault is a way for the registry to misbehave.
type Fault struct {
	// Match limits the fault to paths that contain it, such as ".tgz".
	Match string
	// Times limits how many requests suffer it. Zero means all.
	Times int

	// Until, if set, holds the request back until it is closed or the client leaves.
	Until      <-chan struct{}
	Status     int
	RetryAfter string
	// Truncate breaks off half way, and Corrupt sends other bytes in full.
	Truncate, Corrupt bool
}

// Never is an Until that holds a request back for as long as its client waits.
var Never <-chan struct{} = make(chan struct{})

type listing struct {
	Name     string               `json:"name"`
	Tags     map[string]string    `json:"dist-tags"`
	Versions map[string]Fields    `json:"versions"`
	Time     map[string]time.Time `json:"time"`
}

// Registry serves what has been published to it. Its methods may be called at
// any time, from any goroutine.
type Registry struct {
	// URL has no trailing slash.
	URL string

	t        testing.TB
	mu       sync.Mutex
	packages map[string]*listing
	tarballs map[string][]byte
	fault    *Fault
	token    string
	requests []string
}

// New starts a registry that lasts as long as the test.
func New(t testing.TB) *Registry {
	r := &Registry{t: t, packages: map[string]*listing{}, tarballs: map[string][]byte{}}
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *Registry) check(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

// Publish adds a release and tags it latest. The name and version replace those
// in package.json, which is made if there is none.
func (r *Registry) Publish(name, version string, files Files) {
	r.t.Helper()
	manifest := Fields{}
	if text, ok := files["package.json"]; ok {
		r.check(json.Unmarshal([]byte(text), &manifest))
	}
	manifest["name"], manifest["version"] = name, version
	text, err := json.Marshal(manifest)
	r.check(err)
	all := Files{}
	maps.Copy(all, files)
	all["package.json"] = string(text)
	r.PublishTarball(name, version, manifest, Tarball(r.t, all))
}

// PublishTarball publishes any bytes, with what the registry is to say of them.
func (r *Registry) PublishTarball(name, version string, manifest Fields, tarball []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.packages[name] == nil {
		r.packages[name] = &listing{
			Name:     name,
			Tags:     map[string]string{},
			Versions: map[string]Fields{},
			Time:     map[string]time.Time{},
		}
	}
	at, sum := "/"+name+"/-/"+path.Base(name)+"-"+version+".tgz", sha512.Sum512(tarball)
	entry := Fields{
		"name":    name,
		"version": version,
		"dist":    Fields{"tarball": r.URL + at, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])},
	}
	maps.Copy(entry, manifest)
	p := r.packages[name]
	p.Versions[version] = entry
	p.Time[version] = time.Now().UTC()
	p.Tags["latest"] = version
	r.tarballs[at] = tarball
}

// Amend sets fields of a release's entry, such as "deprecated" or "maintainers".
func (r *Registry) Amend(name, version string, fields Fields) {
	r.change(func() { maps.Copy(r.packages[name].Versions[version], fields) })
}

// Date sets when a release was published.
func (r *Registry) Date(name, version string, at time.Time) {
	r.change(func() { r.packages[name].Time[version] = at })
}

// Tag points a tag at a version.
func (r *Registry) Tag(name, tag, version string) {
	r.change(func() { r.packages[name].Tags[tag] = version })
}

// Remove takes a package out of the registry.
func (r *Registry) Remove(name string) { r.change(func() { delete(r.packages, name) }) }

// RemoveVersion takes one release out of the registry, and leaves the tags as they are.
func (r *Registry) RemoveVersion(name, version string) {
	r.change(func() { delete(r.packages[name].Versions, version) })
}

// RequireToken refuses requests that lack a bearer token.
func (r *Registry) RequireToken(token string) { r.change(func() { r.token = token }) }

// Fail makes the registry misbehave, until Heal or another Fail.
func (r *Registry) Fail(f Fault) { r.change(func() { r.fault = &f }) }

// Heal ends the fault.
func (r *Registry) Heal() { r.change(func() { r.fault = nil }) }

// Requests returns the paths asked for so far.
func (r *Registry) Requests() (paths []string) {
	r.change(func() { paths = slices.Clone(r.requests) })
	return paths
}

func (r *Registry) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// answer decides what a request gets.
func (r *Registry) answer(request *http.Request) (body []byte, f Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := request.URL.Path
	r.requests = append(r.requests, at)
	if r.fault != nil && strings.Contains(at, r.fault.Match) {
		f = *r.fault
		r.fault.Times--
		if r.fault.Times == 0 {
			r.fault = nil
		}
	}
	body = r.tarballs[at]
	if p := r.packages[at[1:]]; p != nil {
		body, _ = json.Marshal(p) // its fields came from JSON or from a test
	}
	switch {
	case r.token != "" && request.Header.Get("Authorization") != "Bearer "+r.token:
		f.Status = http.StatusUnauthorized
	case body == nil && f.Status == 0:
		f.Status = http.StatusNotFound
	}
	return body, f
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	body, f := r.answer(request)
	if f.Until != nil {
		select {
		case <-f.Until:
		case <-request.Context().Done():
			return
		}
	}
	if f.RetryAfter != "" {
		w.Header().Set("Retry-After", f.RetryAfter)
	}
	if f.Status != 0 {
		http.Error(w, `{"error":"`+http.StatusText(f.Status)+`"}`, f.Status)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if f.Corrupt {
		body = bytes.Repeat([]byte("x"), len(body))
	}
	if f.Truncate {
		body = body[:len(body)/2]
	}
	_, _ = w.Write(body) // the client may have gone
}

// TarballFile packs files as npm does, and returns the tarball's path. Probing it
// spares the run of npm that chooses among a folder's files.
func TarballFile(t testing.TB, files Files) string {
	t.Helper()
	return fixture.File(t, "package.tgz", Tarball(t, files))
}

// Tarball packs files as npm does.
func Tarball(t testing.TB, files Files) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	entries := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := entries.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(files[name]))})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = entries.Write([]byte(files[name])) // a buffer takes everything
	}
	entries.Close()
	zipped.Close()
	return out.Bytes()
}
