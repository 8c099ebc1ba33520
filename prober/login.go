package prober

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/oauth"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Login says how to log in to a remote: by default in a browser, as a client
// that registers itself.
type Login = oauth.Login

// Session describes a login. It holds no secret.
type Session struct {
	Server string   `json:"server"`
	Issuer string   `json:"issuer"`
	Scopes []string `json:"scopes"`
	// Renewable is set if tokens are renewed unattended. If not, the login lasts
	// until Expiry, where that is known.
	Renewable bool      `json:"renewable"`
	Expiry    time.Time `json:"expiry,omitzero"`
}

func (p *Prober) tokens() oauth.Store {
	return oauth.Store{Dir: p.options.TokenDir, Network: p.network}
}

func (t Target) endpoint() (*url.URL, error) {
	if t.kind != KindRemote {
		return nil, fmt.Errorf("%s is not an http(s) URL: only remote servers have logins", t)
	}
	return url.Parse(t.name)
}

// Login obtains OAuth tokens for a remote and keeps them in [Options.TokenDir].
// Every later probe of that origin and path uses them, unless it brings an
// Authorization or Host header of its own.
func (p *Prober) Login(ctx context.Context, t Target, l Login) (Session, error) {
	endpoint, err := t.endpoint()
	if err != nil {
		return Session{}, err
	}
	g, err := p.tokens().Login(ctx, endpoint, l)
	if ctx.Err() != nil && err != nil {
		return Session{}, context.Cause(ctx)
	} else if err != nil {
		return Session{}, Request{Target: t, Secrets: []string{l.ClientSecret}}.secrets().Error(err)
	}
	return Session{
		Server:    t.Server(),
		Issuer:    g.Issuer,
		Scopes:    append([]string{}, g.Scopes...),
		Renewable: g.Renewable(),
		Expiry:    g.Expiry,
	}, nil
}

// Logout deletes a remote's tokens, and reports whether its authorization server
// also revoked them. The error wraps [ErrNotFound] if there were none.
func (p *Prober) Logout(ctx context.Context, t Target) (revoked bool, err error) {
	endpoint, err := t.endpoint()
	if err != nil {
		return false, err
	}
	found, revoked, err := p.tokens().Logout(ctx, endpoint)
	if err == nil && !found {
		err = fmt.Errorf("a login for %s: %w", t, ErrNotFound)
	}
	return revoked, err
}

// probeRemote probes with the kept login, if there is one. A login is no part of
// the recipe, so that logging in lifts an earlier auth_required.
func (p *Prober) probeRemote(ctx context.Context, r Request) (o *observation.Observation, err error) {
	endpoint, err := r.Target.endpoint()
	// Behind one address, a Host header could deliver the token to another site.
	displaces := func(name string) bool {
		return strings.EqualFold(name, "Authorization") || strings.EqualFold(name, "Host")
	}
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(r.Headers)), displaces) {
		return p.probe(ctx, r)
	}
	hint := "Log in with `mcpsonde login " + r.Target.String() + "`."
	// A token can be revoked before it ends, so a refused one is renewed once.
	for rejected, attempt := "", 0; attempt < 2; attempt++ {
		g, err := p.tokens().Token(ctx, endpoint, rejected)
		if errors.Is(err, oauth.ErrRefused) {
			// With no token it might list less, which would read as a change.
			o = r.unobserved(observation.KindRemote, fault.New(observation.AuthRequired, err.Error(), hint))
			return o, nil
		} else if err != nil {
			return nil, err
		}
		with := r
		if g != nil {
			with.Headers = map[string]string{"Authorization": "Bearer " + g.AccessToken}
			maps.Copy(with.Headers, r.Headers)
			with.Secrets, rejected = slices.Concat(r.Secrets, g.Secrets(), []string{rejected}), g.AccessToken
		}
		if o, err = p.probe(ctx, with); err != nil {
			return nil, err
		}
		o.Recipe = r.Recipe()
		if o.Failure == nil || o.Failure.Code != observation.AuthRequired {
			break
		}
		usesOAuth := o.Remote != nil && o.Remote.Auth != nil && o.Remote.Auth.Kind == observation.AuthOAuth
		if g != nil || usesOAuth {
			o.Failure.Hint = hint
		}
		if g == nil {
			break
		}
	}
	return o, nil
}

// unobserved is the observation of a server that was never started or contacted.
func (r Request) unobserved(kind observation.Kind, why *fault.Error) *observation.Observation {
	o := &observation.Observation{
		Format:     observation.Format,
		Kind:       kind,
		Server:     r.Target.Server(),
		Deep:       r.Deep,
		Recipe:     r.Recipe(),
		ObservedAt: time.Now().UTC(),
		Failure:    &why.Failure,
	}
	r.secrets().Observation(o)
	return o
}
