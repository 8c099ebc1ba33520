package prober_test

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func listen(t *testing.T, h http.HandlerFunc) string {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL
}

// plainEndpoint is a sessionless server of 2025-06-18 whose one tool is named
// after the client.
func plainEndpoint(t *testing.T) http.HandlerFunc {
	var client atomic.Value
	return func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct{ ClientInfo struct{ Name string } }
		}
		_ = json.NewDecoder(r.Body).Decode(&m) // a GET has no body
		if r.Header.Get("Mcp-Session-Id") != "" {
			t.Error("a session id was sent that was never given")
		}
		switch m.Method {
		case "initialize":
			client.Store(m.Params.ClientInfo.Name)
			fmt.Fprintf(
				w,
				"{\n\"jsonrpc\":\"2.0\",\"id\":%s,\n\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{},\"prompts\":{}}}}",
				m.ID,
			)
		case "notifications/initialized":
			w.WriteHeader(http.StatusAccepted)
		case "tools/list":
			if got := r.Header.Get("Mcp-Protocol-Version"); got != "2025-06-18" {
				t.Errorf("version header = %q", got)
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(
				w,
				": hello\r\n\r\nid: 1\r\ndata:\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\r\ndata: \"result\":{\"tools\":[{\"name\":%q}]}}\r\n\r\n",
				m.ID,
				client.Load(),
			)
		case "tools/call", "resources/list":
			t.Errorf("%s was sent", m.Method)
		default:
			http.NotFound(w, r)
		}
	}
}

func TestRemoteTransports(t *testing.T) {
	t.Parallel()
	peer := server.NewMCPServer("peer", "1", server.WithInstructions("Be brief."), server.WithPaginationLimit(1))
	peer.AddTool(mcp.NewTool("a"), nil)
	peer.AddTool(mcp.NewTool("b"), nil)
	for transport, c := range map[string]struct {
		handler        http.Handler
		path, revision string
	}{
		observation.StreamableHTTP: {server.NewStreamableHTTPServer(peer), "/mcp", "2026-07-28"},
		observation.SSE:            {server.NewSSEServer(peer, server.WithUseFullURLForMessageEndpoint(false)), "/sse", "2025-11-25"},
	} {
		t.Run(transport, func(t *testing.T) {
			o := mustProbe(t, newProber(t, prober.Options{}), listen(t, c.handler.ServeHTTP)+c.path, prober.Request{Deep: true})
			wantTools(t, o, "a", "b")
			m := o.Manifest()
			if o.Remote.Transport != transport || m.ProtocolVersion != c.revision || m.Parse().Instructions() != "Be brief." ||
				o.Remote.Auth.Kind != observation.AuthNone ||
				!o.Remote.Loopback {
				t.Errorf("remote %+v, revision %s, opening %s", o.Remote, m.ProtocolVersion, m.Opening)
			}
			if len(o.Quirks) > 0 || len(o.Listings) != 1 {
				t.Errorf("quirks %v, %d listings", o.Quirks, len(o.Listings))
			}
		})
	}
}

func TestRemoteDeepBehindRedirect(t *testing.T) {
	t.Parallel()
	endpoint := plainEndpoint(t)
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
			return
		}
		endpoint(w, r)
	})
	o := mustProbe(t, newProber(t, prober.Options{}), address+"/mcp", prober.Request{Deep: true})
	wantTools(t, o, "mcpsonde")
	if len(o.Listings) != 2 || o.Listings[1].Client != "claude-code" || o.Manifest().Prompts.Known() {
		t.Errorf("listings = %+v", o.Listings)
	}
	diff := cmp.Diff([]observation.Redirect{{From: address + "/mcp", To: address + "/mcp/", Status: 307, Followed: true}},
		o.Remote.Redirects)
	if diff != "" {
		t.Error(diff)
	}
}

func TestRemoteFailures(t *testing.T) {
	t.Parallel()
	elsewhere := listen(
		t,
		func(http.ResponseWriter, *http.Request) { t.Error("a redirect to another origin was followed") },
	)
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		code    observation.FailureCode
	}{
		"forbidden":  {status(403), observation.AuthRequired},
		"wrong path": {status(404), observation.ProtocolError},
		"throttled":  {status(429), observation.Unreachable},
		"down":       {status(503), observation.Unreachable},
		"web page":   {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }, observation.ProtocolError},
		"drops":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, observation.Unreachable},
		"elsewhere":  {http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP, observation.Unreachable},
		"loop":       {http.RedirectHandler("/", http.StatusPermanentRedirect).ServeHTTP, observation.Unreachable},
		"too large":  {func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 1<<20)) }, observation.LimitExceeded}, //nolint:errcheck // it is cut off
		"silent": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, observation.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			var r prober.Request
			if c.code == observation.Timeout {
				r.Timeout = 700 * time.Millisecond
			}
			wantFailure(
				t,
				mustProbe(t, newProber(t, prober.Options{Limits: prober.Limits{MessageBytes: 1 << 16}}), listen(t, c.handler), r),
				c.code,
			)
		})
	}
}

func TestRemoteTLS(t *testing.T) {
	t.Parallel()
	endpoint := plainEndpoint(t)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			http.Redirect(w, r, "http://"+r.Host+"/down/", http.StatusTemporaryRedirect)
			return
		}
		endpoint(w, r)
	}))
	s.TLS, s.Config.ErrorLog = &tls.Config{MaxVersion: tls.VersionTLS12}, log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()

	o := mustProbe(t, newProber(t, prober.Options{}), s.URL, prober.Request{})
	wantFailure(t, o, observation.Unreachable)
	if o.Remote.TLS.Error == "" || o.Remote.TLS.Issuer == "" {
		t.Errorf("TLS = %+v", o.Remote.TLS)
	}
	ca := fixture.Write(
		t,
		map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))},
	)
	p := newProber(t, prober.Options{CAFile: filepath.Join(ca, "ca.pem")})
	o = mustProbe(t, p, s.URL, prober.Request{})
	wantTools(t, o, "mcpsonde")
	if o.Remote.TLS.Version != "TLS 1.2" {
		t.Errorf("TLS = %+v", o.Remote.TLS)
	}
	o = mustProbe(t, p, s.URL+"/down", prober.Request{})
	f := wantFailure(t, o, observation.Unreachable)
	if !strings.Contains(f.Hint, s.URL+"/down/") || o.Remote.Redirects[0].Followed {
		t.Errorf("failure %+v, redirects %+v", f, o.Remote.Redirects)
	}
}

func TestRemoteAuthorization(t *testing.T) {
	t.Parallel()
	secret, endpoint := "s3"+strings.Repeat("cret", 3), plainEndpoint(t)
	issuer := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/.well-known/openid-configuration/tenant" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"issuer": "http://%s/tenant", "code_challenge_methods_supported": ["S256"]}`, r.Host)
	}) + "/tenant"
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/.well-known/oauth-protected-resource/oauth":
			fmt.Fprintf(w, `{"authorization_servers": [%q]}`, issuer)
		case r.Header.Get("Authorization") == "Bearer "+secret || r.URL.Query().Get("api_key") == secret:
			endpoint(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	open := newProber(t, prober.Options{AllowPrivate: true})
	o := mustProbe(
		t,
		open,
		address+"/oauth",
		prober.Request{Headers: map[string]string{"Authorization": "Bearer " + secret}},
	)
	wantTools(t, o, "mcpsonde")
	diff := cmp.Diff(&observation.Auth{Kind: observation.AuthOAuth, Sent: true, Challenge: "Bearer", Issuer: issuer,
		PKCE: true}, o.Remote.Auth)
	if diff != "" {
		t.Error(diff)
	}

	o = mustProbe(t, open, address+"/mcp?region=eu&api_key="+secret, prober.Request{})
	text, _ := json.Marshal(o)
	wantTools(t, o, "mcpsonde")
	if o.Server != address+"/mcp?region=eu" || !slices.Equal(o.Remote.URLSecrets, []string{"query:api_key"}) ||
		o.Remote.Auth.Kind != observation.AuthStatic || strings.Contains(string(text), secret) {
		t.Errorf("observation = %s", text)
	}

	// The issuer is named by the server, so the guard keeps it off loopback.
	o = mustProbe(t, newProber(t, prober.Options{}), address+"/oauth", prober.Request{})
	wantFailure(t, o, observation.AuthRequired)
	if o.Remote.Auth.Issuer != "" || !strings.Contains(o.Remote.Auth.Problem, "loopback") {
		t.Errorf("auth = %+v", o.Remote.Auth)
	}
}

func TestUntrustedURLIsGuarded(t *testing.T) {
	t.Parallel()
	address, p := listen(t, plainEndpoint(t)), newProber(t, prober.Options{})
	// A connection left open by a trusted probe must not serve an untrusted one.
	wantTools(t, mustProbe(t, p, address, prober.Request{}), "mcpsonde")
	for _, target := range []string{address, strings.Replace(address, "127.0.0.1", "localhost", 1)} {
		if o, err := tryProbe(t, p, target, prober.Request{Untrusted: true}); err == nil {
			t.Errorf("%s was reached: %+v", target, o)
		}
	}
	wantTools(
		t,
		mustProbe(t, newProber(t, prober.Options{AllowPrivate: true}), address, prober.Request{Untrusted: true}),
		"mcpsonde",
	)
}
