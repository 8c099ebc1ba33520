package prober_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/authserver"
	"github.com/mcpsonde/mcpsonde/prober"
)

func TestAnIssuerNamedWithATrailingSlash(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	g.Change(func(s *authserver.Settings) { s.Named += "/" })
	g.mustLogin(prober.Login{})
	wantTools(t, g.probe(), "whoami")
}

func TestAClientKnownByItsDocument(t *testing.T) {
	t.Parallel()
	const document = "https://client.test/mcpsonde.json"
	g := startGuarded(t)
	// A server that reads none has the client register instead.
	g.mustLogin(prober.Login{ClientMetadata: document})
	g.Change(func(s *authserver.Settings) { s.Document, s.NoRegistration = document, true })
	for given, says := range map[string]string{"": "--client-metadata", "http://client.test/a": "https://"} {
		err := g.login(prober.Login{Issuer: g.Issuer, ClientMetadata: given})
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: %v", given, err)
		}
	}
	g.Revoke(true)
	g.mustLogin(prober.Login{ClientMetadata: document})
	wantTools(t, g.probe(), "whoami")
}

func TestAServerWithOnlyTheDefaultEndpoints(t *testing.T) {
	t.Parallel()
	for _, registers := range []bool{true, false} {
		inner := plainEndpoint(t)
		address := listen(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch path := r.URL.Path; {
			case path == "/register" && registers:
				fmt.Fprint(w, `{"client_id": "new"}`)
			case path == "/authorize" && r.FormValue("code_challenge_method") == "S256":
				http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+r.FormValue("state"), http.StatusFound)
			case path == "/token" && r.FormValue("client_id") == "new":
				fmt.Fprint(w, `{"token_type": "bearer", "access_token": "let-me-in"}`)
			case path != "/v1/mcp":
				http.NotFound(w, r)
			case r.Header.Get("Authorization") != "Bearer let-me-in":
				w.WriteHeader(http.StatusUnauthorized)
			default:
				inner(w, r)
			}
		}) + "/v1/mcp"
		g := guarded{Server: &authserver.Server{URL: address}, t: t, dir: t.TempDir()}
		g.target, _ = prober.ParseTarget(address)
		err := g.login(prober.Login{})
		if registers {
			wantTools(t, g.probe(), "mcpsonde")
		} else if err == nil || !strings.Contains(err.Error(), "--header") {
			t.Errorf("with no OAuth at all: %v", err)
		}
	}
}

func TestAChallengeThatAPingDoesNotMeet(t *testing.T) {
	t.Parallel()
	for _, refuses := range []string{"GET", "tools/list"} {
		address := listen(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Content-Type", "application/json")
			switch {
			case r.URL.Path == "/token":
				fmt.Fprint(w, `{"token_type": "bearer", "access_token": "let-me-in"}`)
			case r.URL.Path == "/mcp" && strings.Contains(r.Method+string(body), refuses):
				w.WriteHeader(http.StatusUnauthorized)
			default:
				http.NotFound(w, r)
			}
		}) + "/mcp"
		g := guarded{Server: &authserver.Server{URL: address}, t: t, dir: t.TempDir()}
		g.target, _ = prober.ParseTarget(address)
		issuer := strings.TrimSuffix(address, "/mcp")
		if err := g.login(
			prober.Login{ClientCredentials: true, ClientID: "a", ClientSecret: "b", Issuer: issuer},
		); err != nil {
			t.Errorf("refusing only %s: %v", refuses, err)
		}
	}
}
