// Package remote observes a server that is reached over HTTP. It lists, reads
// prompts and resources, and never calls a tool.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Probe is one probe of an endpoint.
type Probe struct {
	Network *outbound.Network
	URL     string
	Headers map[string]string
	// Trusted is set for a URL that the operator gave, which may be local.
	Trusted bool
	Deep    bool
	// Clients are those that a deep probe poses as besides its usual one.
	Clients []recorder.Client
	Timeout time.Duration
	Session recorder.Config
	// Secrets are masked in prompts and resources before Excerpter sees them.
	Secrets   *mask.Set
	Excerpter observation.Excerpter
	// Guess makes up the arguments of prompts.
	Guess recorder.Guesser
}

// Observe fills in o. The server's failure is returned as a [fault.Error].
func (p Probe) Observe(ctx context.Context, o *observation.Observation) error {
	endpoint, err := url.Parse(p.URL)
	if err != nil {
		return outbound.Cause(err)
	}
	if err := p.check(); err != nil {
		return err
	}
	next := p.Network.Transport()
	if p.Trusted {
		next = p.Network.Transport(endpoint)
	}
	address := mask.URL(p.URL)
	o.Kind = observation.KindRemote
	log := &recorder.Log{Observation: o, Values: p.Session.Limits.Values}
	link := &link{next: next, headers: p.Headers}

	first, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	var transport string
	err = p.session(first, link, p.URL, func(s *recorder.Session) error {
		transport = s.Transport()
		m, err := s.List(first)
		log.Add(observation.Listing{Client: p.Session.Client.Name, Launch: 1, Manifest: m})
		if err == nil {
			log.Repeat(first, s)
		}
		log.Note(s.Quirks()...)
		return err
	})
	if errors.Is(err, outbound.ErrPrivate) && !link.seen().answered {
		return fmt.Errorf("%w; allow private addresses in the configuration to probe it", err)
	}
	sent := len(p.Headers) > 0 || len(address.Parts) > 0
	if err == nil {
		p.asAppsClient(first, link, log, sent)
	}
	if err == nil && p.Deep {
		for i, client := range append(recorder.Popular()[:1], p.Clients...) {
			p.listAgain(ctx, link, log, client, 2+i)
		}
	}
	seen := link.seen()
	o.Remote = &observation.Remote{
		URL: address.Clean, URLSecrets: address.Parts, Loopback: loopback(endpoint.Hostname()),
		Transport: transport, TLS: seen.tls, Redirects: seen.redirects,
	}
	o.Remote.Auth = p.auth(ctx, next, address.Clean, sent, err)
	return diagnose(err, seen, sent)
}

func (p Probe) check() error {
	for name, value := range p.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
	}
	return p.Network.Check()
}

func loopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// session opens a session and gives it to use.
func (p Probe) session(ctx context.Context, via *link, endpoint string, use func(*recorder.Session) error) error {
	via.forget()
	s, err := recorder.HTTP(ctx, p.Session, endpoint, via)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Open(ctx); err != nil {
		return err
	}
	return use(s)
}

// listAgain lists twice more, as another client. In the second session it listens
// for changes in between.
func (p Probe) listAgain(ctx context.Context, via *link, log *recorder.Log, client recorder.Client, launch int) {
	p.Session.Client = client
	listing := observation.Listing{Client: client.Name, Launch: launch, Apps: client.Apps}
	var err error
	for _, p.Session.Handshake = range recorder.SecondHandshakes(p.Session.Handshake, log.Observation.Manifest()) {
		ctx, cancel := context.WithTimeout(ctx, p.Timeout+3*p.Session.Limits.Listen)
		err = p.session(ctx, via, p.URL, func(s *recorder.Session) error {
			list := func() {
				ctx, cancel := context.WithTimeout(ctx, p.Timeout)
				defer cancel()
				var err error
				listing.Manifest, err = s.List(ctx)
				log.AddLater(listing, err)
				listing.Later = true
			}
			if launch == 2 {
				s.Subscribe()
				list()
				s.Listen(ctx, time.Now(), list)
				if err := s.ListenError(); err != nil {
					log.AddLater(observation.Listing{Client: client.Name, Later: true}, err)
				}
			} else {
				list()
			}
			list()
			log.Note(s.Quirks()...)
			return nil
		})
		cancel()
		if err == nil {
			return
		}
	}
	log.AddLater(listing, err)
}

// diagnose accounts for the errors that the recorder leaves to its caller.
func diagnose(err error, seen connectionFacts, sent bool) error {
	status, isStatus := errors.AsType[*recorder.StatusError](err)
	switch {
	case err == nil:
		return nil
	case seen.tls != nil && seen.tls.Error != "":
		return fault.New(
			observation.Unreachable,
			"TLS failed: "+seen.tls.Error,
			"Check the address. If the server uses a private CA, name its file in the configuration.",
		)
	case fault.Is(err, observation.Timeout) && !seen.connected:
		return fault.New(
			observation.Unreachable,
			"no connection could be made in time",
			"Check the address, and any firewall or proxy on the way.",
		)
	case fault.From(err) != nil:
		return err
	case !isStatus:
		return fault.New(observation.Unreachable, err.Error(), "Check the address, and that the server is running.")
	case denied(status) && sent:
		return fault.New(
			observation.AuthRequired,
			"the server refused the credential: "+status.Error(),
			"Check that the credential is current, and is meant for this server.",
		)
	case denied(status):
		return fault.New(
			observation.AuthRequired,
			"the server wants a credential: "+status.Error(),
			"Give one with --header 'Authorization: Bearer TOKEN'.",
		)
	case status.Status/100 == 3 && len(seen.redirects) > 0:
		return declined(seen.redirects[len(seen.redirects)-1], seen.declined)
	case status.Status == http.StatusTooManyRequests || status.Status >= 500:
		hint := "Try again later."
		if after := status.Header.Get("Retry-After"); after != "" {
			hint = fmt.Sprintf("Try again later (Retry-After: %.40s).", after)
		}
		return fault.New(observation.Unreachable, err.Error(), hint)
	}
	return fault.New(
		observation.ProtocolError,
		err.Error(),
		"Check the URL's path: MCP endpoints usually end in /mcp or /sse.",
	)
}

func denied(status *recorder.StatusError) bool {
	return status.Status == http.StatusUnauthorized || status.Status == http.StatusForbidden
}

func declined(r observation.Redirect, why string) error {
	hint := "If you trust that address, probe it directly."
	if rest, plain := strings.CutPrefix(r.To, "http://"); plain && strings.HasPrefix(r.From, "https://") {
		hint = "Probe https://" + rest + " instead."
	}
	return fault.New(observation.Unreachable, fmt.Sprintf("the redirect to %s was not followed: %s", r.To, why), hint)
}
