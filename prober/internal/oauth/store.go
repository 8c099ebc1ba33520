// Package oauth obtains, keeps and renews the tokens for remote servers.
package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

// Grant is all that is needed to use and renew a login. The token endpoint is
// fixed at login, so a server that turns cannot have secrets sent elsewhere.
type Grant struct {
	// Endpoint is the MCP server's origin and path.
	Endpoint string `json:"endpoint"`
	Resource string `json:"resource"`
	Issuer   string `json:"issuer"`
	// Named is set when the operator named the issuer, which may then be private.
	Named         bool   `json:"named,omitempty"`
	TokenURL      string `json:"token_url"`
	RevocationURL string `json:"revocation_url,omitempty"`

	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret,omitempty"`
	// Basic sends the secret in a header rather than in the form.
	Basic bool `json:"basic,omitempty"`
	// Machine marks the client credentials grant, which needs no refresh token.
	Machine bool     `json:"machine,omitempty"`
	Scopes  []string `json:"scopes,omitempty"`

	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`
}

// Secrets returns the values that must appear in no output.
func (g *Grant) Secrets() []string { return []string{g.AccessToken, g.RefreshToken, g.ClientSecret} }

// Renewable reports whether a new token can be had unattended.
func (g *Grant) Renewable() bool { return g.Machine || g.RefreshToken != "" }

// Store is a folder with one file for each endpoint, which any number of
// processes may share. With no folder it holds nothing.
type Store struct {
	Dir     string
	Network *outbound.Network
}

func identity(endpoint *url.URL) string {
	return outbound.Origin(endpoint) + strings.TrimSuffix(endpoint.EscapedPath(), "/")
}

// path names the file by a digest, because a URL's path may be a secret.
func (s Store) path(endpoint *url.URL) string {
	return filepath.Join(s.Dir, cache.Key(identity(endpoint))+".json")
}

// load returns nil if there is no login for the endpoint.
func (s Store) load(endpoint *url.URL) (*Grant, error) {
	if s.Dir == "" {
		return nil, nil
	}
	data, err := os.ReadFile(s.path(endpoint))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var g Grant
	if json.Unmarshal(data, &g) != nil || g.Endpoint != identity(endpoint) {
		return nil, fmt.Errorf("the token file %s is damaged: log in again, or log out", s.path(endpoint))
	}
	return &g, nil
}

// save needs the lock. The file is synced because a rotated refresh token
// exists nowhere else.
func (s Store) save(endpoint *url.URL, g *Grant) error {
	f, err := os.CreateTemp(s.Dir, ".new-") // with mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(g), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), s.path(endpoint))
}

// lock keeps others from renewing at the same time: many servers revoke a whole
// login when one refresh token is presented twice.
func (s Store) lock(ctx context.Context, endpoint *url.URL) (*os.File, error) {
	if s.Dir == "" {
		return nil, errors.New("no folder for tokens is configured")
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(s.path(endpoint)+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), err, f.Close())
		}
		time.Sleep(10 * time.Millisecond)
	}
}
