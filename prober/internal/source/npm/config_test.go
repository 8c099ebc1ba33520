package npm

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// The real npm says what each case should give.
func TestTheGlobalFileIsFoundAsNPMFindsIt(t *testing.T) {
	npm, host := need.Program(t, "npm"), source.Host{Cache: cache.New(t.TempDir())}
	for _, c := range []struct{ variable, user string }{
		{variable: "PREFIX=DIR"}, {variable: "NPM_CONFIG_PREFIX=DIR"}, {user: "prefix=DIR"}, {user: "prefix=~/"},
		{user: "globalconfig=DIR/etc/npmrc"}, {variable: "PREFIX=DIR", user: "@corp:registry=https://user.test/"},
	} {
		t.Run(c.variable+c.user, func(t *testing.T) {
			dir := fixture.Write(t, map[string]string{"etc/npmrc": "@corp:registry=https://global.test/\r\n"})
			t.Setenv("HOME", dir)
			if name, _, set := strings.Cut(c.variable, "="); set {
				t.Setenv(name, dir)
			}
			if err := os.WriteFile(dir+"/.npmrc", []byte(strings.Replace(c.user, "DIR", dir, 1)), 0o600); err != nil {
				t.Fatal(err)
			}
			want, err := source.Ask(t.Context(), npm, "config", "get", "@corp:registry", "--no-update-notifier")
			got := readSettings(t.Context(), host, source.Node("", ""))["@corp:registry"]
			if err != nil || got != strings.TrimPrefix(want, "undefined") {
				t.Errorf("got %q, and npm %q, %v", got, want, err)
			}
			t.Log(got)
		})
	}
}

func TestTheDefaultScopeChoosesTheRegistry(t *testing.T) {
	s := settings{"registry": "https://all.test/", "@acme:registry": "https://acme.test/"}
	for scope, want := range map[string]string{
		"": "https://all.test/", "other": "https://all.test/", "acme": "https://acme.test/", "@acme": "https://acme.test/",
	} {
		s["scope"] = scope
		if got := s.registry(); got != want {
			t.Errorf("the scope %q gives %s", scope, got)
		}
	}
}

func TestACredentialIsFoundByTheUsualSpellingOfItsHost(t *testing.T) {
	r := registries{settings: settings{"//acme.test/:_authToken": "t"}}
	for host, want := range map[string]string{"Acme.test:443": "Bearer t", "acme.test:8443": ""} {
		if got := r.authorization(&url.URL{Scheme: "https", Host: host, Path: "/a"}); got != want {
			t.Errorf("%s gets %q", host, got)
		}
	}
}
