package oauth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpsonde/mcpsonde/prober/internal/remote"
)

// authorize runs the authorization code grant with PKCE, on a loopback redirect.
func (s Store) authorize(ctx context.Context, endpoint *url.URL, server *remote.Metadata, g *Grant, l Login) error {
	switch {
	case l.Open == nil:
		return errors.New("there is no way to show the address to visit")
	case !confidential(server.AuthorizationEndpoint):
		return errors.New("the authorization server has no https:// page to log in at; it may take --client-credentials")
	case !slices.Contains(server.ChallengeMethods, "S256"):
		return errors.New("the authorization server does not offer PKCE with S256, without which MCP forbids logging in")
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(l.Port)))
	if err != nil {
		return fmt.Errorf("listening for the redirect: %w", err)
	}
	defer listener.Close()
	redirect := "http://" + listener.Addr().String() + "/callback"
	if g.ClientID == "" {
		if err := s.register(ctx, endpoint, server, g, redirect); err != nil {
			return err
		}
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	config := oauth2.Config{
		ClientID:    g.ClientID,
		RedirectURL: redirect,
		Scopes:      g.Scopes,
		Endpoint:    oauth2.Endpoint{AuthURL: server.AuthorizationEndpoint},
	}
	reply, err := awaitRedirect(ctx, listener, state, func() {
		resource := oauth2.SetAuthURLParam("resource", g.Resource)
		l.Open(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), resource))
	})
	switch {
	case err != nil:
		return err
	case (reply.Has("iss") || server.NamesItself) && reply.Get("iss") != server.Issuer:
		// RFC 9207: otherwise one server could have a code of another's sent to it.
		return fmt.Errorf("the answer came from %.200q, not from %s", reply.Get("iss"), server.Issuer)
	case reply.Get("code") == "":
		return fmt.Errorf("the login was refused: %.100s %.200s", reply.Get("error"), reply.Get("error_description"))
	}
	return s.request(ctx, endpoint, g, nil, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {reply.Get("code")},
		"code_verifier": {verifier},
		"redirect_uri":  {redirect},
	})
}

// awaitRedirect returns the query of the first request that knows the state.
// Any page or program can reach the port, so others are turned away and ignored.
func awaitRedirect(ctx context.Context, listener net.Listener, state string, ready func()) (url.Values, error) {
	replies := make(chan url.Values, 1)
	server := &http.Server{
		ReadHeaderTimeout: requestTimeout,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			query := r.URL.Query()
			if r.URL.Path != "/callback" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(state)) != 1 {
				http.Error(w, "This is not the login that mcpsonde is waiting for.", http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = io.WriteString(w, "mcpsonde has the answer. Close this page, and see the terminal.\n")
			select {
			case replies <- query:
			default:
			}
		}),
	}
	go func() { _ = server.Serve(listener) }() // it ends with the listener
	defer func() {
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = errors.Join(server.Shutdown(grace), server.Close()) // only the page is at stake
	}()
	ready()
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the browser: %w", context.Cause(ctx))
	}
}
