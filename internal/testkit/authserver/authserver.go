// Package authserver is an OAuth authorization server on loopback, and an MCP
// endpoint on another port that it protects. It is as strict as the RFCs allow:
// it checks PKCE, the redirect and the resource, and ends a login whose refresh
// token is presented twice.
package authserver

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// The client that is registered from the start.
const (
	ClientID     = "machine"
	ClientSecret = "not a/real+secret"
)

// Settings can be changed while the server runs.
type Settings struct {
	// Lifetime is that of new access tokens, in seconds.
	Lifetime int
	// Down makes the token endpoint answer 503, and Deny the user say no.
	Down, Deny, NoPKCE, NoRegistration bool
	// Named replaces the issuer that the endpoint's metadata names.
	Named string
	// Document is the client ID metadata document to accept, if any.
	Document string
	// Resource and Iss replace what the endpoint and the redirect say of themselves.
	Resource, Iss string
}

// Server is the pair.
type Server struct {
	// URL is the MCP endpoint, and Issuer the authorization server.
	URL, Issuer string

	mu              sync.Mutex
	settings        Settings
	redirects       map[string]string
	codes           map[string]url.Values
	access, refresh map[string]bool
	issued          []string
}

// Start guards an MCP handler until the test ends.
func Start(t testing.TB, mcp http.Handler) *Server {
	s := &Server{
		settings:  Settings{Lifetime: 3600},
		redirects: map[string]string{},
		codes:     map[string]url.Values{},
		access:    map[string]bool{},
		refresh:   map[string]bool{},
	}
	issuer, resource := http.NewServeMux(), http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /.well-known/oauth-authorization-server": s.metadata, "POST /register": s.register, "GET /authorize": s.authorize, "POST /token": s.token,
		"POST /revoke": func(http.ResponseWriter, *http.Request) { clear(s.access); clear(s.refresh) },
	} {
		issuer.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			s.Change(func(*Settings) { handler(w, r) })
		})
	}
	resource.HandleFunc("GET /resource", func(w http.ResponseWriter, _ *http.Request) {
		s.Change(func(c *Settings) {
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q],"scopes_supported":["read"]}`, c.Resource, c.Named)
		})
	})
	resource.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		var good bool
		s.Change(func(*Settings) { good = s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] })
		if good {
			mcp.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/resource"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	first, second := httptest.NewServer(issuer), httptest.NewServer(resource)
	t.Cleanup(first.Close)
	t.Cleanup(second.Close)
	s.Change(func(c *Settings) {
		s.Issuer, s.URL = first.URL, second.URL+"/mcp"
		c.Resource, c.Iss, c.Named = s.URL, s.Issuer, s.Issuer
	})
	return s
}

// Change alters the settings.
func (s *Server) Change(change func(*Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.settings)
}

// Revoke ends every access token, and the refresh tokens too if told.
func (s *Server) Revoke(refreshTokens bool) {
	s.Change(func(*Settings) {
		clear(s.access)
		if refreshTokens {
			clear(s.refresh)
		}
	})
}

// Issued returns every access token so far.
func (s *Server) Issued() (tokens []string) {
	s.Change(func(*Settings) { tokens = append(tokens, s.issued...) })
	return tokens
}

func (s *Server) metadata(w http.ResponseWriter, _ *http.Request) {
	optional := ""
	if !s.settings.NoPKCE {
		optional += `"code_challenge_methods_supported":["S256"],`
	}
	if s.settings.Document != "" {
		optional += `"client_id_metadata_document_supported":true,`
	}
	if !s.settings.NoRegistration {
		optional += `"registration_endpoint":"@/register",`
	}
	document := `{` + optional + `"issuer":"@","authorization_endpoint":"@/authorize","token_endpoint":"@/token",` +
		`"revocation_endpoint":"@/revoke","scopes_supported":["read","write","offline_access"]}`
	fmt.Fprint(w, strings.ReplaceAll(document, "@", s.Issuer))
}

func refuse(w http.ResponseWriter, code string) {
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprintf(w, `{"error":%q}`, code)
}

func (s *Server) register(w http.ResponseWriter, r *http.Request) {
	var client struct {
		Redirects []string `json:"redirect_uris"`
	}
	if json.NewDecoder(r.Body).Decode(&client) != nil || len(client.Redirects) != 1 {
		refuse(w, "invalid_redirect_uri")
		return
	}
	id := rand.Text()
	s.redirects[id] = client.Redirects[0]
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"client_id":%q}`, id)
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	known := q.Get("client_id") == ClientID || s.redirects[q.Get("client_id")] == q.Get("redirect_uri")
	known = known || s.settings.Document != "" && q.Get("client_id") == s.settings.Document
	codeWithPKCE := q.Get("response_type") == "code" && q.Get("code_challenge_method") == "S256"
	if !known || !codeWithPKCE || q.Get("resource") != s.URL {
		refuse(w, "invalid_request")
		return
	}
	answer := url.Values{"state": {q.Get("state")}, "iss": {s.settings.Iss}}
	if s.settings.Deny {
		answer.Set("error", "access_denied")
	} else {
		code := rand.Text()
		s.codes[code] = q
		answer.Set("code", code)
	}
	http.Redirect(w, r, q.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	var good bool
	switch grant := r.FormValue("grant_type"); {
	case s.settings.Down:
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case r.FormValue("resource") != s.URL:
	case grant == "client_credentials":
		id, secret, _ := r.BasicAuth()
		good = id == ClientID && secret == url.QueryEscape(ClientSecret)
	case grant == "authorization_code":
		asked := s.codes[r.FormValue("code")]
		delete(s.codes, r.FormValue("code"))
		good = asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) &&
			asked.Get("redirect_uri") == r.FormValue("redirect_uri") && asked.Get("client_id") == r.FormValue("client_id")
	case grant == "refresh_token":
		good = s.refresh[r.FormValue("refresh_token")]
		if !good {
			clear(s.access)
		}
		clear(s.refresh)
	}
	if !good {
		refuse(w, "invalid_grant")
		return
	}
	access, refresh := rand.Text(), ""
	s.access[access] = true
	s.issued = append(s.issued, access)
	if r.FormValue("grant_type") != "client_credentials" {
		refresh = rand.Text()
		s.refresh[refresh] = true
	}
	fmt.Fprintf(w, `{"token_type":"bearer","access_token":%q,"refresh_token":%q,"expires_in":%d}`, access, refresh,
		s.settings.Lifetime)
}
