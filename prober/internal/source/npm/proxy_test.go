package npm

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
)

func TestProxyPassesOnlyPackages(t *testing.T) {
	registry := npmregistry.New(t)
	registry.Publish("@a/b", "1.0.0", nil)
	base, _ := url.Parse(registry.URL + "/")
	remote := &registries{byScope: map[string]*url.URL{"": base}, client: http.DefaultClient}
	p := newProxy(
		t.Context(),
		remote,
		"",
		ownPackage{name: "own", tarball: filepath.Join(t.TempDir(), "own.tgz")},
		archive.Limits{Bytes: 1 << 20},
	)
	for request, want := range map[string]int{
		"GET /@a%2fb":                http.StatusOK,
		"GET /@a/b/-/b-1.0.0.tgz":    http.StatusOK,
		"PUT /@a%2fb":                http.StatusForbidden,
		"GET /-/whoami":              http.StatusForbidden,
		"GET /b/-/../../-/token.tgz": http.StatusForbidden,
	} {
		method, path, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		p.ServeHTTP(w, httptest.NewRequest(method, path, nil))
		if w.Code != want || strings.Contains(w.Body.String(), registry.URL) {
			t.Errorf("%s: %d %.200q", request, w.Code, w.Body)
		}
	}
	if asked := registry.Requests(); len(asked) != 2 {
		t.Errorf("the registry was asked for %v", asked)
	}
}

func TestCredentialsStayWithTheirRegistry(t *testing.T) {
	base, _ := url.Parse("https://packages.test/npm/")
	r := &registries{settings: settings{}, byScope: map[string]*url.URL{"": base}}
	r.settings["//packages.test/npm/:_authToken"], r.settings["//packages.test/npm/team/:_authToken"] = "one", "two"
	for address, want := range map[string]string{
		"https://packages.test/npm/a":       "Bearer one",
		"https://packages.test/npm/team/a":  "Bearer two",
		"https://packages.test/files/a.tgz": "Bearer one",
		"http://packages.test/npm/a":        "",
		"http://Packages.test:80/npm/a":     "",
		"https://packages.test:8443/npm/a":  "",
		"https://elsewhere.test/npm/a":      "",
	} {
		if u, _ := url.Parse(address); r.authorization(u) != want {
			t.Errorf("%s gets %q", address, r.authorization(u))
		}
	}
}
