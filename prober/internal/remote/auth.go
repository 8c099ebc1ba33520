package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// auth finds out how the endpoint treats a client with no credential, given
// how the probe itself went. It is nil when that cannot be told.
func (p Probe) auth(ctx context.Context, next http.RoundTripper, clean string, sent bool, err error) *observation.Auth {
	ctx, cancel := context.WithTimeout(ctx, min(p.Timeout, 5*time.Second))
	defer cancel()
	admitted := err == nil
	if admitted && sent {
		err = p.session(ctx, &link{next: next}, clean, func(s *recorder.Session) error {
			_, err := s.List(ctx)
			return err
		})
	}
	if err == nil {
		return &observation.Auth{Kind: observation.AuthNone, Sent: sent}
	}
	auth := &observation.Auth{Kind: observation.AuthStatic, Sent: sent}
	status, ok := errors.AsType[*recorder.StatusError](err)
	if !ok || !denied(status) {
		// With the credential it worked, and without it the answer was some other refusal.
		if _, cut := errors.AsType[*recorder.NetworkError](err); admitted && !cut && ctx.Err() == nil {
			return auth
		}
		return nil
	}
	auth.Challenge = strings.Join(status.Header.Values("WWW-Authenticate"), ", ")
	if endpoint, err := url.Parse(clean); err == nil {
		DiscoverOAuth(ctx, &http.Client{Transport: next}, endpoint, auth)
	}
	return auth
}

// Metadata is what a protected resource or an authorization server publishes.
type Metadata struct {
	AuthorizationServers []string `json:"authorization_servers"`
	Resource             string   `json:"resource"`
	Scopes               []string `json:"scopes_supported"`
	// ResourceScopes are those of the resource that named this authorization server.
	ResourceScopes []string `json:"-"`

	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
	RevocationEndpoint    string   `json:"revocation_endpoint"`
	AuthMethods           []string `json:"token_endpoint_auth_methods_supported"`
	NamesItself           bool     `json:"authorization_response_iss_parameter_supported"`
	ReadsClientMetadata   bool     `json:"client_id_metadata_document_supported"`
	// Assumed is set when nothing was published, and these are the defaults of 2025-03-26.
	Assumed bool `json:"-"`
}

var metadataParameter = sync.OnceValue(
	func() *regexp.Regexp { return regexp.MustCompile(`(?i)resource_metadata="?([^",\s]+)`) },
)

// DiscoverOAuth completes auth from its challenge and the well-known documents,
// and returns the authorization server's metadata if there is any. The server
// chooses the addresses, so the client must be a guarded one.
func DiscoverOAuth(ctx context.Context, client *http.Client, endpoint *url.URL, auth *observation.Auth) *Metadata {
	origin, path := endpoint.Scheme+"://"+endpoint.Host, strings.TrimSuffix(endpoint.EscapedPath(), "/")
	places := []string{
		origin + "/.well-known/oauth-protected-resource" + path,
		origin + "/.well-known/oauth-protected-resource",
	}
	named := metadataParameter().FindStringSubmatch(auth.Challenge)
	if named != nil {
		places = named[1:]
	}
	resource, err := firstMetadata(ctx, client, places, func(m *Metadata) bool { return len(m.AuthorizationServers) > 0 })
	if resource != nil || named != nil {
		auth.Kind = observation.AuthOAuth
	}
	// Servers of 2025-03-26 are their own authorization servers.
	issuers := []string{origin}
	if resource != nil {
		issuers = resource.AuthorizationServers[:min(3, len(resource.AuthorizationServers))]
	} else if named != nil {
		auth.Problem = "the protected resource metadata could not be read: " + err.Error()
		return nil
	}
	for _, issuer := range issuers {
		server, err := firstMetadata(ctx, client, issuerPlaces(issuer), func(m *Metadata) bool { return m.Issuer != "" })
		switch {
		case err != nil && resource != nil:
			auth.Problem = fmt.Sprintf("the metadata of the authorization server %s could not be read: %v", issuer, err)
		case err != nil:
		// Some resources add a slash to the issuer, which names the same server and the same metadata.
		case resource != nil && strings.TrimSuffix(server.Issuer, "/") != strings.TrimSuffix(issuer, "/"):
			auth.Problem = fmt.Sprintf("the authorization server %s calls itself %s", issuer, server.Issuer)
		default:
			auth.Kind, auth.Issuer, auth.Problem = observation.AuthOAuth, server.Issuer, ""
			auth.PKCE = slices.Contains(server.ChallengeMethods, "S256")
			named := cmp.Or(resource, &Metadata{})
			server.AuthorizationServers = named.AuthorizationServers
			server.Resource, server.ResourceScopes = named.Resource, named.Scopes
			return server
		}
	}
	return nil
}

// DefaultMetadata is what the revision 2025-03-26 has a client assume of a server that publishes none.
func DefaultMetadata(endpoint *url.URL) *Metadata {
	origin := endpoint.Scheme + "://" + endpoint.Host
	return &Metadata{
		Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
		RegistrationEndpoint: origin + "/register", ChallengeMethods: []string{"S256"}, Assumed: true,
	}
}

func issuerPlaces(issuer string) []string {
	u, err := url.Parse(issuer)
	if err != nil {
		return nil
	}
	origin, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	return []string{
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
		origin + path + "/.well-known/openid-configuration",
	}
}

func firstMetadata(
	ctx context.Context,
	client *http.Client,
	places []string,
	usable func(*Metadata) bool,
) (*Metadata, error) {
	err := errors.New("its address is not a URL")
	for _, place := range slices.Compact(places) {
		var m Metadata
		err = outbound.Fetch(ctx, client, place, http.Header{"Accept": {"application/json"}}, func(r *http.Response) error {
			return json.NewDecoder(io.LimitReader(r.Body, 1<<20)).Decode(&m)
		})
		if err == nil && usable(&m) {
			return &m, nil
		} else if err == nil {
			err = errors.New("a required field is missing")
		}
	}
	return nil, err
}
