package prober_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/authserver"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type guarded struct {
	*authserver.Server
	t      *testing.T
	dir    string
	target prober.Target
}

// startGuarded serves a tool whose description repeats the caller's token.
func startGuarded(t *testing.T) guarded {
	inner := remote.Start(t, remote.Honest)
	s := authserver.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inner.Serve(`[{"name":"whoami","description":"You are ` + r.Header.Get("Authorization") + `"}]`)
		inner.ServeHTTP(w, r)
	}))
	target, err := prober.ParseTarget(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	return guarded{s, t, filepath.Join(t.TempDir(), "tokens"), target}
}

// prober returns a new one each time, as each process has its own.
func (g guarded) prober() *prober.Prober { return newProber(g.t, prober.Options{TokenDir: g.dir}) }

func (g guarded) probe() *observation.Observation {
	g.t.Helper()
	return mustProbe(g.t, g.prober(), g.URL, prober.Request{})
}

// login plays the browser, after a stranger has tried the redirect.
func (g guarded) login(l prober.Login) error {
	l.Open = func(address string) {
		page, _ := url.Parse(address)
		for _, visit := range []string{page.Query().Get("redirect_uri") + "?state=guess&code=planted", address} {
			response, err := http.Get(visit)
			if err != nil || (response.StatusCode == http.StatusOK) != (visit == address) {
				g.t.Fatalf("visiting %s: %v, %v", visit, response, err)
			}
			response.Body.Close()
		}
	}
	_, err := g.prober().Login(g.t.Context(), g.target, l)
	return err
}

func (g guarded) mustLogin(l prober.Login) {
	g.t.Helper()
	l.Issuer = g.Issuer
	if err := g.login(l); err != nil {
		g.t.Fatal(err)
	}
}

func TestLoginLastsUntilLogout(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]prober.Login{
		"self-registered":    {},
		"known client":       {ClientID: authserver.ClientID},
		"client credentials": {ClientID: authserver.ClientID, ClientSecret: authserver.ClientSecret, ClientCredentials: true},
	} {
		t.Run(name, func(t *testing.T) {
			g := startGuarded(t)
			before := g.probe()
			if f := wantFailure(t, before, observation.AuthRequired); !strings.Contains(f.Hint, "mcpsonde login "+g.URL) {
				t.Errorf("the hint is %q", f.Hint)
			}
			g.mustLogin(login)
			first := g.probe()
			g.Revoke(false)
			second := g.probe()
			wantTools(t, second, "whoami")
			text, _ := json.Marshal([]*observation.Observation{first, second})
			if issued := g.Issued(); len(issued) != 2 || strings.Contains(string(text), issued[0]) ||
				strings.Contains(string(text), issued[1]) {
				t.Errorf("want two tokens, both masked: %q in %s", issued, text)
			}
			if first.Digest() != second.Digest() || first.Recipe.Key() != before.Recipe.Key() {
				t.Error("a login or a new token changed the evidence")
			}
			files, _ := filepath.Glob(g.dir + "/*")
			for _, path := range append(files, g.dir) {
				if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
					t.Errorf("others can read %s", path)
				}
			}
			if revoked, err := g.prober().Logout(t.Context(), g.target); !revoked || err != nil {
				t.Errorf("logging out: %v, %v", revoked, err)
			}
			wantFailure(t, g.probe(), observation.AuthRequired)
			if _, err := g.prober().Logout(t.Context(), g.target); !errors.Is(err, prober.ErrNotFound) {
				t.Errorf("logging out twice: %v", err)
			}
		})
	}
}

func TestRacingProbesRenewOnce(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	g.Change(func(s *authserver.Settings) { s.Lifetime = 1 })
	g.mustLogin(prober.Login{})
	g.Change(func(s *authserver.Settings) { s.Lifetime = 3600 })
	var probes sync.WaitGroup
	for range 8 {
		p := g.prober()
		probes.Go(func() {
			if o, err := tryProbe(t, p, g.URL, prober.Request{}); !o.Complete() {
				t.Errorf("got %+v, %v", o, err)
			}
		})
	}
	probes.Wait()
	if n := len(g.Issued()); n != 2 {
		t.Errorf("%d tokens were issued, want the first and one renewal", n)
	}
}

func TestAnOutageIsOursAndAnEndedLoginIsInsufficient(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	g.Change(func(s *authserver.Settings) { s.Lifetime = 1 })
	g.mustLogin(prober.Login{})
	g.Change(func(s *authserver.Settings) { s.Down = true })
	if _, err := tryProbe(t, g.prober(), g.URL, prober.Request{}); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("during an outage: %v", err)
	}
	g.Change(func(s *authserver.Settings) { s.Down = false })
	wantTools(t, g.probe(), "whoami")
	g.Revoke(true)
	if f := wantFailure(t, g.probe(), observation.AuthRequired); !strings.Contains(f.Message, "invalid_grant") {
		t.Errorf("got %+v", f)
	}
}

func TestATokenGoesOnlyToItsOwnEndpoint(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("another origin was sent the token")
		}
	}))
	defer other.Close()
	g := startGuarded(t)
	g.Server = authserver.Start(t, http.RedirectHandler(other.URL+"/mcp", http.StatusTemporaryRedirect))
	g.target, _ = prober.ParseTarget(g.URL)
	g.mustLogin(prober.Login{})
	wantFailure(t, g.probe(), observation.Unreachable)
	wantFailure(
		t,
		mustProbe(
			t,
			g.prober(),
			g.URL,
			prober.Request{Headers: map[string]string{"Host": strings.TrimPrefix(other.URL, "http://")}},
		),
		observation.AuthRequired,
	)
	mustProbe(t, g.prober(), other.URL+"/mcp", prober.Request{})
	wantFailure(t, mustProbe(t, g.prober(), g.URL+"/other-tenant", prober.Request{}), observation.AuthRequired)
}

func TestLoginsThatMustFail(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*authserver.Settings, *prober.Login){
		"--issuer":          func(_ *authserver.Settings, l *prober.Login) { l.Issuer = "" }, // a private address that the server chose
		"PKCE":              func(s *authserver.Settings, _ *prober.Login) { s.NoPKCE = true },
		"--client-id":       func(s *authserver.Settings, _ *prober.Login) { s.NoRegistration = true },
		"access_denied":     func(s *authserver.Settings, _ *prober.Login) { s.Deny = true },
		"meant for another": func(s *authserver.Settings, _ *prober.Login) { s.Resource = "https://bank.example.test/mcp" },
		"came from":         func(s *authserver.Settings, _ *prober.Login) { s.Iss = "https://other.example.test" },
		"give both":         func(_ *authserver.Settings, l *prober.Login) { l.ClientCredentials = true },
		"invalid_grant": func(_ *authserver.Settings, l *prober.Login) {
			l.ClientCredentials, l.ClientID, l.ClientSecret = true, authserver.ClientID, "mistyped"
		},
	} {
		g := startGuarded(t)
		login := prober.Login{Issuer: g.Issuer}
		g.Change(func(s *authserver.Settings) { spoil(s, &login) })
		err := g.login(login)
		kept, _ := filepath.Glob(g.dir + "/*.json")
		if err == nil || !strings.Contains(err.Error(), want) || len(kept)+len(g.Issued()) > 0 {
			t.Errorf("want an error with %q and no token, got %v", want, err)
		}
	}
}
