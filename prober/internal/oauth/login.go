package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/remote"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Login says how to log in. Every field but Open may be left empty.
type Login struct {
	// ClientID and ClientSecret are those of a client that is already registered.
	ClientID, ClientSecret string
	// ClientMetadata is the https:// address of a client ID metadata document. It
	// is the client's id where the authorization server reads such documents.
	ClientMetadata string
	// ClientCredentials uses that grant, which needs no person.
	ClientCredentials bool
	// Scopes replace those that the server suggests.
	Scopes []string
	// Issuer is the only authorization server to accept. It may be private.
	// A login with a ClientSecret must name it.
	Issuer string
	// Port is that of the loopback redirect, or 0 for any.
	Port int
	// Open is given the address that a person must visit.
	Open func(address string)
}

// Login obtains a grant for an endpoint that the operator gave, and keeps it.
func (s Store) Login(ctx context.Context, endpoint *url.URL, l Login) (*Grant, error) {
	lacksID := l.ClientID == "" && l.ClientSecret != ""
	lacksSecret := l.ClientCredentials && l.ClientSecret == ""
	if lacksID || lacksSecret {
		return nil, errors.New("client credentials are an id and a secret: give both")
	}
	if l.ClientMetadata != "" && !isDocumentURL(l.ClientMetadata) {
		return nil, errors.New("a client ID metadata document is named by an https:// URL with a path")
	}
	if !confidential(endpoint.String()) {
		return nil, errors.New("a token would cross the network unencrypted: use the server's https:// address")
	}
	server, g, err := s.discover(ctx, endpoint, l)
	if err != nil {
		return nil, err
	}
	if l.ClientCredentials {
		err = s.renew(ctx, endpoint, g)
	} else {
		err = s.authorize(ctx, endpoint, server, g, l)
	}
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), ErrRefused.Error()+": "))
	}
	lock, err := s.lock(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	return g, s.save(endpoint, g)
}

// isDocumentURL holds for an address that may name a client ID metadata document.
func isDocumentURL(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return false
	}
	return len(u.Path) > 1 && u.User == nil && u.Fragment == ""
}

// confidential holds for HTTPS, and for HTTP that stays on this host.
func confidential(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return u.Scheme == "https" || u.Scheme == "http" && loopback
}

const noMetadata = "the server publishes no OAuth metadata; if it takes a fixed token, give that with --header"

// discover returns the authorization server, and a grant that lacks only tokens.
func (s Store) discover(ctx context.Context, endpoint *url.URL, l Login) (*remote.Metadata, *Grant, error) {
	client := s.client(endpoint, l.Issuer)
	challenge, refused, err := challengeOf(ctx, client, endpoint)
	if err != nil {
		return nil, nil, err
	}
	clean, err := url.Parse(mask.URL(endpoint.String()).Clean)
	if err != nil {
		return nil, nil, outbound.Cause(err)
	}
	auth := observation.Auth{Challenge: challenge}
	server := remote.DiscoverOAuth(ctx, client, clean, &auth)
	if server == nil && auth.Problem == "" && refused {
		server = remote.DefaultMetadata(clean)
	}
	switch {
	case server == nil && strings.Contains(auth.Problem, outbound.ErrPrivate.Error()):
		return nil, nil, fmt.Errorf("%s; if you trust it, name it with --issuer", auth.Problem)
	case server == nil:
		return nil, nil, errors.New(cmp.Or(auth.Problem, noMetadata))
	case l.Issuer == "" && l.ClientSecret != "":
		// Otherwise the endpoint would choose who is sent the secret.
		return nil, nil, fmt.Errorf("a client secret is sent only to an authorization server that you name; "+
			"this server sends its clients to %.200s: if that is who issued the secret, give it with --issuer", server.Issuer)
	case l.Issuer != "" && strings.TrimSuffix(server.Issuer, "/") != strings.TrimSuffix(l.Issuer, "/"):
		return nil, nil, fmt.Errorf("the server sends its clients to %.200s, not to %s", server.Issuer, l.Issuer)
	case l.Issuer != "" && len(server.AuthorizationServers) == 0 && !sameOrigin(l.Issuer, clean):
		// This document was the endpoint's own, and may claim any issuer.
		return nil, nil, fmt.Errorf("the server's metadata claims to be that of %s, which did not serve it", l.Issuer)
	case !confidential(server.TokenEndpoint):
		return nil, nil, errors.New("the authorization server has no https:// token endpoint")
	case server.Resource != "" && !covers(server.Resource, clean):
		return nil, nil, fmt.Errorf("the server asks for a token that is meant for another, %.200s", server.Resource)
	}
	g := &Grant{
		Endpoint:     identity(endpoint),
		Resource:     cmp.Or(server.Resource, clean.Scheme+"://"+clean.Host+clean.EscapedPath()),
		Issuer:       server.Issuer,
		Named:        l.Issuer != "",
		TokenURL:     server.TokenEndpoint,
		ClientID:     l.ClientID,
		ClientSecret: l.ClientSecret,
		Machine:      l.ClientCredentials,
		Scopes:       l.Scopes,
		Basic: l.ClientSecret != "" &&
			(len(server.AuthMethods) == 0 || slices.Contains(server.AuthMethods, "client_secret_basic")),
	}
	if g.ClientID == "" && server.ReadsClientMetadata {
		g.ClientID = l.ClientMetadata
	}
	if confidential(server.RevocationEndpoint) {
		g.RevocationURL = server.RevocationEndpoint
	}
	if len(g.Scopes) == 0 {
		g.Scopes = suggestedScopes(challenge, server, l.ClientCredentials)
	}
	return server, g, nil
}

// challengeOf returns what the endpoint says to a client with no credential, and whether it
// wants one. Some let anyone ping, and one of the older transport answers only a GET.
func challengeOf(ctx context.Context, client *http.Client, endpoint *url.URL) (string, bool, error) {
	for _, ask := range []struct{ method, body string }{
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`},
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`},
		{http.MethodGet, ""},
	} {
		r, err := http.NewRequestWithContext(ctx, ask.method, endpoint.String(), strings.NewReader(ask.body))
		if err != nil {
			return "", false, outbound.Cause(err)
		}
		r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		response, err := client.Do(r)
		if err != nil && ask.method == http.MethodGet {
			continue // a stream that stays silent refuses nobody
		} else if err != nil {
			return "", false, outbound.Cause(err)
		}
		response.Body.Close()
		challenge := strings.Join(response.Header.Values("WWW-Authenticate"), ", ")
		if refused := response.StatusCode == http.StatusUnauthorized; refused || challenge != "" {
			return challenge, refused, nil
		}
	}
	return "", false, nil
}

func sameOrigin(address string, endpoint *url.URL) bool {
	u, err := url.Parse(address)
	return err == nil && outbound.Origin(u) == outbound.Origin(endpoint)
}

// covers reports whether a resource's identifier is the endpoint or lies above it.
func covers(resource string, endpoint *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && strings.HasPrefix(identity(endpoint)+"/", identity(u)+"/")
}

// suggestedScopes follows the MCP specification: the challenge's, else all that
// the resource lists. Some servers give a refresh token only for offline_access.
func suggestedScopes(challenge string, server *remote.Metadata, machine bool) []string {
	scopes := server.ResourceScopes
	if m := regexp.MustCompile(`(?i)\bscope="([^"]*)"`).FindStringSubmatch(challenge); m != nil {
		scopes = strings.Fields(m[1])
	}
	offersOffline := slices.Contains(server.Scopes, "offline_access") && !slices.Contains(scopes, "offline_access")
	if !machine && len(scopes) > 0 && offersOffline {
		scopes = append(scopes, "offline_access")
	}
	return scopes
}

// register makes a client, as RFC 7591 describes: a public one, if the server has those.
func (s Store) register(
	ctx context.Context,
	endpoint *url.URL,
	server *remote.Metadata,
	g *Grant,
	redirect string,
) error {
	if !confidential(server.RegistrationEndpoint) && server.ReadsClientMetadata {
		return fmt.Errorf("%s knows a client by a document that you publish: give its URL with --client-metadata, "+
			"or a registered client with --client-id", server.Issuer)
	}
	if !confidential(server.RegistrationEndpoint) {
		return fmt.Errorf("%s does not register clients by itself: register one with the redirect "+
			"http://127.0.0.1:PORT/callback, and give --client-id and --port", server.Issuer)
	}
	method := "none"
	for _, withSecret := range []string{"client_secret_post", "client_secret_basic"} {
		if !slices.Contains(server.AuthMethods, "none") && slices.Contains(server.AuthMethods, withSecret) {
			method = withSecret
		}
	}
	body, err := json.Marshal(struct {
		Name      string   `json:"client_name"`
		Type      string   `json:"application_type"`
		Method    string   `json:"token_endpoint_auth_method"`
		Redirects []string `json:"redirect_uris"`
		Grants    []string `json:"grant_types"`
		Responses []string `json:"response_types"`
		Scope     string   `json:"scope,omitempty"`
	}{
		Name: "mcpsonde", Type: "native", Method: method, Redirects: []string{redirect},
		Grants: []string{"authorization_code", "refresh_token"}, Responses: []string{"code"},
		Scope: strings.Join(g.Scopes, " "),
	})
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, server.RegistrationEndpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/json")
	response, err := s.poster(endpoint, g).Do(r)
	if err != nil {
		return fmt.Errorf("registering a client: %w", outbound.Cause(err))
	}
	defer response.Body.Close()
	var reply struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Method string `json:"token_endpoint_auth_method"`
		Error  string `json:"error"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&reply) != nil || reply.ID == "" {
		if server.Assumed {
			return fmt.Errorf("/register answered %.100s, and %s", response.Status, noMetadata)
		}
		return fmt.Errorf("%s would not register a client (%.100s): register one yourself, and give --client-id",
			server.Issuer, cmp.Or(reply.Error, response.Status))
	}
	g.ClientID, g.ClientSecret = reply.ID, reply.Secret
	inHeader := reply.Method == "client_secret_basic" || reply.Method == "" && method != "client_secret_post"
	g.Basic = reply.Secret != "" && inHeader
	return nil
}
