package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

const (
	// expiryMargin is the least life that a token must have left to be used.
	expiryMargin = 30 * time.Second
	// requestTimeout bounds one request to an authorization server.
	requestTimeout = 20 * time.Second
)

// ErrRefused is wrapped by the error for a login that needs a person again.
var ErrRefused = errors.New("the login is no longer good")

// Token returns the endpoint's grant, or nil if it has none. The token is renewed
// first if it is about to end, or is the rejected one.
func (s Store) Token(ctx context.Context, endpoint *url.URL, rejected string) (*Grant, error) {
	usable := func(g *Grant) bool {
		if g == nil {
			return true
		}
		left := expiryMargin
		if !g.Renewable() {
			left = 0
		}
		return g.AccessToken != rejected && (g.Expiry.IsZero() || time.Until(g.Expiry) > left)
	}
	seen, err := s.load(endpoint)
	if err != nil || usable(seen) {
		return seen, err
	}
	lock, err := s.lock(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	g, err := s.load(endpoint)
	if err != nil || g == nil || g.AccessToken != seen.AccessToken {
		return g, err // whoever held the lock has seen to it
	}
	if !g.Renewable() {
		return nil, fmt.Errorf("%w: its token has ended, and cannot be renewed", ErrRefused)
	}
	// Once asked for, a rotated token must be saved even if the probe is cancelled.
	if err := s.renew(context.WithoutCancel(ctx), endpoint, g); err != nil {
		return nil, err
	}
	return g, s.save(endpoint, g)
}

func (s Store) renew(ctx context.Context, endpoint *url.URL, g *Grant) error {
	if g.Machine {
		return s.request(ctx, endpoint, g, g.Scopes, url.Values{})
	}
	return s.request(ctx, endpoint, g, nil, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.RefreshToken}})
}

// request asks the token endpoint and puts the answer in g. It goes through
// clientcredentials for every grant, which alone in x/oauth2 lets the resource
// parameter be sent with a refresh.
func (s Store) request(ctx context.Context, endpoint *url.URL, g *Grant, scopes []string, form url.Values) error {
	form.Set("resource", g.Resource)
	config := clientcredentials.Config{
		ClientID:       g.ClientID,
		ClientSecret:   g.ClientSecret,
		TokenURL:       g.TokenURL,
		Scopes:         scopes,
		EndpointParams: form,
		AuthStyle:      oauth2.AuthStyleInParams,
	}
	if g.Basic {
		config.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, s.poster(endpoint, g)))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its own text would quote the whole body.
		status := answer.Response.StatusCode
		secrets := mask.New("", nil, nil, nil, g.Secrets()...)
		said := secrets.String(strings.TrimSpace(answer.ErrorCode + " " + answer.ErrorDescription))
		err = fmt.Errorf("the authorization server answered %d %.200s", status, said)
		if answer.ErrorCode != "" && status < 500 && status != http.StatusTooManyRequests {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
	}
	if err != nil {
		return fmt.Errorf("asking for a token: %w", outbound.Cause(err))
	}
	if token.Type() != "Bearer" || !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return errors.New("the authorization server did not issue a bearer token")
	}
	g.AccessToken, g.Expiry = token.AccessToken, token.Expiry.UTC()
	g.RefreshToken = cmp.Or(token.RefreshToken, g.RefreshToken)
	return nil
}

// client reaches private addresses only at the origins that the operator typed.
func (s Store) client(endpoint *url.URL, namedIssuer string) *http.Client {
	trusted := []*url.URL{endpoint}
	if issuer, err := url.Parse(namedIssuer); err == nil && namedIssuer != "" {
		trusted = append(trusted, issuer)
	}
	return &http.Client{Transport: s.Network.Transport(trusted...), Timeout: requestTimeout}
}

// poster is for requests that carry secrets, so it follows no redirect.
func (s Store) poster(endpoint *url.URL, g *Grant) *http.Client {
	issuer := ""
	if g.Named {
		issuer = g.Issuer
	}
	c := s.client(endpoint, issuer)
	c.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c
}

// Logout forgets the endpoint's login, and reports whether there was one and
// whether its server revoked it.
func (s Store) Logout(ctx context.Context, endpoint *url.URL) (found, revoked bool, err error) {
	if _, err := os.Stat(s.path(endpoint)); s.Dir == "" || errors.Is(err, fs.ErrNotExist) {
		return false, false, nil
	}
	lock, err := s.lock(ctx, endpoint)
	if err != nil {
		return false, false, err
	}
	defer lock.Close()
	g, _ := s.load(endpoint) // a damaged file is removed all the same
	if err := os.Remove(s.path(endpoint)); err != nil {
		return false, false, err
	}
	return true, g != nil && g.RevocationURL != "" && s.revoke(ctx, endpoint, g), nil
}

func (s Store) revoke(ctx context.Context, endpoint *url.URL, g *Grant) bool {
	form := url.Values{"token": {cmp.Or(g.RefreshToken, g.AccessToken)}, "client_id": {g.ClientID}}
	if g.ClientSecret != "" && !g.Basic {
		form.Set("client_secret", g.ClientSecret)
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, g.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return false
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if g.Basic {
		r.SetBasicAuth(url.QueryEscape(g.ClientID), url.QueryEscape(g.ClientSecret))
	}
	response, err := s.poster(endpoint, g).Do(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
