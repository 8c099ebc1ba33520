package npm

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/npmrc"
)

// settings is npm's configuration: its own, the global and the user's file, and
// the environment. A project's .npmrc is not read, since the project may be what
// is on trial.
type settings npmrc.Settings

func readSettings(ctx context.Context, h source.Host, node source.Runtime) settings {
	t, _ := h.Toolchain(ctx, node) // with no Node, npm has no files of its own
	return settings(npmrc.Load(npmrc.Sources{Env: os.Environ(), NodePrefix: t.Prefix}))
}

// registry returns the default one, or "". With the setting "scope", npm takes every package from that scope's.
func (s settings) registry() string {
	return cmp.Or(s["@"+strings.TrimPrefix(s["scope"], "@")+":registry"], s["registry"])
}

// registries says where packages come from, and with which credentials.
type registries struct {
	settings settings
	// byScope holds the default registry under "".
	byScope map[string]*url.URL
	client  *http.Client
}

func (s *Source) registries(ctx context.Context) (*registries, error) {
	r := &registries{settings: readSettings(ctx, s.Host, s.Node), byScope: map[string]*url.URL{}}
	addresses := map[string]string{"": cmp.Or(s.Registry, os.Getenv("MCPSONDE_NPM_REGISTRY"), r.settings.registry())}
	if addresses[""] == "" {
		var err error
		if addresses[""], err = s.askForRegistry(ctx); err != nil {
			return nil, fmt.Errorf("npm could not say which registry to use, so set MCPSONDE_NPM_REGISTRY: %w", err)
		}
	}
	for name, value := range r.settings {
		if scope, ok := strings.CutSuffix(name, ":registry"); ok && strings.HasPrefix(scope, "@") {
			addresses[scope] = value
		}
	}
	var trusted []*url.URL
	for scope, address := range addresses {
		u, err := url.Parse(strings.TrimSuffix(address, "/") + "/")
		if err != nil || !source.IsHTTP(u) {
			return nil, fmt.Errorf("the npm registry%s is not an http(s) URL", strings.TrimSuffix(" for "+scope, " for "))
		}
		if u.User != nil {
			password, _ := u.User.Password()
			r.settings["//"+u.Host+u.Path+":_auth"] = base64.StdEncoding.EncodeToString(
				[]byte(u.User.Username() + ":" + password),
			)
		}
		u.User = nil
		r.byScope[scope], trusted = u, append(trusted, u)
	}
	next := s.Network.Via(r.settings.route()).Transport(trusted...)
	// Credentials are chosen for each hop, so that no redirect carries one away.
	r.client = &http.Client{Transport: outbound.RoundTripper(func(request *http.Request) (*http.Response, error) {
		if credential := r.authorization(request.URL); credential != "" {
			request = request.Clone(request.Context())
			request.Header.Set("Authorization", credential)
		}
		response, err := next.RoundTrip(request)
		return response, withRemedy(err)
	})}
	return r, nil
}

// askForRegistry gets npm's default. That takes a third of a
// second, so the answer is kept until npm or its global file changes.
func (s *Source) askForRegistry(ctx context.Context) (address string, err error) {
	npm := "npm"
	if t, err := s.Toolchain(ctx, s.Node); err == nil {
		if beside, err := exec.LookPath(filepath.Join(t.Prefix, "bin", "npm")); err == nil {
			npm = beside
		}
	}
	_, key, err := source.Stamp(npm)
	if err != nil {
		return "", err
	}
	for _, file := range []string{filepath.Join(npm, "../../etc/npmrc"), "/etc/npmrc"} {
		text, _ := os.ReadFile(file) // most hosts have neither
		key = cache.Key(key, string(text))
	}
	if s.Cache.Notes().Load(key, &address) {
		return address, nil
	}
	address, err = source.Ask(ctx, npm, "config", "get", "registry", "--no-update-notifier")
	if err == nil && !strings.Contains(address, "@") {
		_ = s.Cache.Notes().Save(key, address) // it only saves time
	}
	return address, err
}

// of returns the registry that holds a package.
func (r *registries) of(name string) *url.URL {
	scope, _, _ := strings.Cut(name, "/")
	return cmp.Or(r.byScope[scope], r.byScope[""])
}

// authorization returns the credential for a URL: that of the longest matching
// path, or else that of a registry at the same origin.
func (r *registries) authorization(u *url.URL) string {
	var paths []string
	for _, registry := range r.byScope {
		sameHost := registry.Host == u.Host || normalHost(registry) == normalHost(u)
		if sameHost && registry.Scheme == "https" && u.Scheme != "https" {
			return ""
		}
		if outbound.Origin(registry) == outbound.Origin(u) {
			paths = append(paths, registry.Path)
		}
	}
	for _, dir := range append([]string{u.Path}, paths...) {
		for dir = path.Clean("/" + dir); ; dir = path.Dir(dir) {
			for _, host := range []string{u.Host, normalHost(u)} {
				key := "//" + host + strings.TrimSuffix(dir, "/")
				if credential := cmp.Or(r.settings.credential(key+"/:"), r.settings.credential(key+":")); credential != "" {
					return credential
				}
			}
			if dir == "/" {
				break
			}
		}
	}
	return ""
}

// normalHost is the spelling by which npm looks a credential up.
func normalHost(u *url.URL) string {
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
}

func (s settings) credential(prefix string) string {
	if token := s[prefix+"_authToken"]; token != "" {
		return "Bearer " + token
	}
	if pair := s[prefix+"_auth"]; pair != "" {
		return "Basic " + pair
	}
	if password, err := base64.StdEncoding.DecodeString(s[prefix+"_password"]); err == nil && len(password) > 0 {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(s[prefix+"username"]+":"+string(password)))
	}
	return ""
}
