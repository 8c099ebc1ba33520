// Package ociregistry is an image registry on loopback, for tests, and builds
// images from the host's own programs.
package ociregistry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

// Registry serves images from memory.
type Registry struct {
	// Host is what an image's name begins with.
	Host string

	t         testing.TB
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// New starts a registry.
func New(t testing.TB) *Registry {
	r, images := &Registry{t: t}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if f := r.intercept.Load(); f == nil || *f == nil || !(*f)(w, request) {
			images.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Intercept lets f see each request first, and answer it by returning true.
func (r *Registry) Intercept(f func(http.ResponseWriter, *http.Request) bool) { r.intercept.Store(&f) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Push stores an image or index as NAME:TAG, and returns its digest.
func (r *Registry) Push(tagged string, image remote.Taggable) string {
	ref, err := name.ParseReference(r.Host + "/" + tagged)
	check(r.t, err)
	check(r.t, remote.Push(ref, image))
	stored, err := remote.Head(ref)
	check(r.t, err)
	return stored.Digest.String()
}

// Entry is one entry of a layer. Its type defaults to a file, and its mode to 0755.
type Entry struct {
	Name, Content, Link string
	Type                byte
	Mode                int64
}

// Tar packs entries exactly as given.
func Tar(t testing.TB, entries ...Entry) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, e := range entries {
		header := &tar.Header{
			Name: e.Name, Linkname: e.Link, Size: int64(len(e.Content)), Uid: 1234,
			Typeflag: cmp.Or(e.Type, tar.TypeReg), Mode: cmp.Or(e.Mode, 0o755),
		}
		check(t, w.WriteHeader(header))
		_, err := io.WriteString(w, e.Content)
		check(t, err)
	}
	check(t, w.Close())
	return packed.Bytes()
}

// Image builds an image for this host from layers, which may be compressed.
func Image(t testing.TB, config v1.Config, layers ...[]byte) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config})
	check(t, err)
	for _, layer := range layers {
		image, err = mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer))
		check(t, err)
	}
	return image
}

// Program returns a layer with one of the host's programs at a path, and its libraries.
func Program(t testing.TB, program, at string) []byte {
	entry := func(file, at string) Entry {
		content, err := os.ReadFile(file)
		check(t, err)
		return Entry{Name: at, Content: string(content)}
	}
	entries := []Entry{entry(program, at)}
	libraries, _ := exec.Command("ldd", program).Output() // a static program has none
	for word := range strings.FieldsSeq(string(libraries)) {
		if strings.HasPrefix(word, "/") {
			entries = append(entries, entry(word, word))
		}
	}
	return Tar(t, entries...)
}

// Server returns an image whose /serve offers a tool for each argument. Further layers go on top.
func Server(t testing.TB, config v1.Config, layers ...[]byte) v1.Image {
	shell := Program(t, "/bin/sh", "bin/sh")
	serve := Tar(t, Entry{Name: "serve", Content: fixture.Helper(t, "serve.sh")})
	return Image(t, config, append([][]byte{shell, serve}, layers...)...)
}
