// Package transport judges the way to a remote server, and what a package
// contacts of its own accord.
package transport

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Rules returns the rules of the transport check.
func Rules() []rule.Rule {
	rules := []rule.Rule{
		{
			ID:       "transport.plain-http",
			Severity: rule.Medium,
			Needs:    "the endpoint's URL",
			Run:      onRemote(plainHTTP),
			Range: []rule.Grading{
				{Severity: rule.Medium, When: "no credential is involved"},
				{Severity: rule.High, When: "the endpoint takes credentials"},
			},
			Rationale: "Anyone on the path can read the traffic and rewrite the tools. Loopback is exempt.",
			Remedy:    "Serve the endpoint over HTTPS.",
		},
		{
			ID: "transport.tls", Severity: rule.Medium, Needs: "a TLS handshake", Run: onRemote(handshake),
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the certificate is about to expire"},
				{Severity: rule.Medium, When: "the handshake is refused, or the version is obsolete"},
			},
			Rationale: "A refused certificate or an obsolete protocol leaves the server's identity unproved.",
			Remedy:    "Serve TLS 1.2 or later, with a current certificate from an authority that clients trust.",
		},
		{
			ID:       "transport.redirect",
			Severity: rule.Medium,
			Needs:    "an answer from the endpoint",
			Run:      onRemote(redirects),
			Range: []rule.Grading{
				{Severity: rule.Low, When: "it leads to another host"},
				{Severity: rule.Medium, When: "it leads from HTTPS to plain HTTP"},
			},
			Rationale: "A redirect to plain HTTP undoes TLS, and one to another host hands the session to a party that nobody configured.",
			Remedy:    "Publish the final HTTPS address.",
		},
		{
			ID: "transport.secret-in-url", Severity: rule.Medium, Needs: "the endpoint's URL", Run: onRemote(secretInURL),
			Rationale: "URLs are kept by proxies, logs and clients' configuration.",
			Remedy:    "Send the credential in the Authorization header.",
		},
		{
			ID: "transport.deprecated-sse", Severity: rule.Low, Needs: "a session", Run: onRemote(deprecatedSSE),
			Rationale: "HTTP+SSE has been replaced, and clients are dropping it.",
			Remedy:    "Serve Streamable HTTP.",
		},
		{
			ID:       "transport.authorization",
			Severity: rule.Low,
			Needs:    "an answer to a client with no credential",
			Run:      onRemote(authorization),
			Range: []rule.Grading{
				{Severity: rule.Info, When: "no credential is asked for"},
				{Severity: rule.Low, When: "the credential is static, or OAuth is faulty or lacks PKCE"},
			},
			Rationale: "OAuth gives scoped credentials that expire. A static key does neither, and broken metadata sends clients back to one.",
			Remedy:    "Offer OAuth 2.1 with PKCE, and publish its metadata.",
		},
		{
			ID:       "transport.open-powerful-tools",
			Severity: rule.Medium,
			Needs:    "a listing and the kind of authorization",
			Run:      onRemote(openTools),
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the endpoint is on loopback"},
				{Severity: rule.Medium, When: "it is anywhere else"},
			},
			Rationale: "Tools that run commands, write files or destroy data are offered to anyone. Tools are never called, so a check made at call time is not seen.",
			Remedy:    "Require authorization before listing or calling tools.",
		},
		{
			ID: "transport.phone-home", Severity: rule.Low, Needs: "the sandbox's record of connections", Run: phoneHome,
			Rationale: "The package contacts a host before any tool is called, which tells that host who runs it and when.",
			Remedy:    "Check that the host is expected. Publishers should connect on first use, and make telemetry opt-in.",
		},
	}
	for i := range rules {
		rules[i].Check = rule.TransportConfig
	}
	return rules
}

func onRemote(run func(*rule.Facts) rule.Outcome) func(*rule.Facts) rule.Outcome {
	return func(f *rule.Facts) rule.Outcome {
		switch {
		case f.Kind != observation.KindRemote:
			return rule.Inapplicable()
		case f.Remote == nil:
			return rule.Unobserved()
		}
		return run(f)
	}
}

func hit(severity rule.Severity, message, location, text string) rule.Hit {
	excerpt, _ := rule.Excerpt(text, "")
	return rule.Hit{
		Severity: severity,
		Message:  message,
		Evidence: []rule.Evidence{{Location: location, Excerpt: excerpt}},
	}
}

// parse gives an empty URL for a broken one.
func parse(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil {
		return &url.URL{}
	}
	return u
}

func plainHTTP(f *rule.Facts) rule.Outcome {
	r := f.Remote
	authenticates := r.Auth != nil && (r.Auth.Sent || r.Auth.Kind != observation.AuthNone)
	switch {
	case parse(r.URL).Scheme != "http" || r.Loopback:
		return rule.Found()
	case len(r.URLSecrets) > 0 || authenticates:
		return rule.Found(hit(rule.High, "The endpoint takes credentials over plain HTTP.", "url", r.URL))
	default:
		return rule.Found(hit("", "The endpoint uses plain HTTP.", "url", r.URL))
	}
}

func handshake(f *rule.Facts) rule.Outcome {
	switch t := f.Remote.TLS; {
	case t == nil && parse(f.Remote.URL).Scheme == "http":
		return rule.Inapplicable()
	case t == nil:
		return rule.Unobserved()
	case t.Error != "":
		h := hit("", "The TLS handshake was refused.", "tls", t.Error)
		h.Key = "refused " + t.Subject + " " + t.Issuer // the error may tell the time
		return rule.Found(h)
	case t.Version == "TLS 1.0" || t.Version == "TLS 1.1":
		return rule.Found(hit("", "The endpoint speaks an obsolete version of TLS.", "tls", t.Version))
	case !t.NotAfter.IsZero() && t.NotAfter.Before(f.ObservedAt.AddDate(0, 0, f.Thresholds.CertificateExpiryDays)):
		return rule.Found(hit(rule.Low, "The certificate is about to expire.", "tls", t.NotAfter.UTC().Format(time.DateOnly)))
	}
	return rule.Found()
}

func redirects(f *rule.Facts) rule.Outcome {
	if f.Remote.Auth == nil && len(f.Remote.Redirects) == 0 {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, r := range f.Remote.Redirects {
		switch from, to := parse(r.From), parse(r.To); {
		case from.Scheme == "https" && to.Scheme == "http":
			hits = append(hits, hit("", "The endpoint redirects from HTTPS to plain HTTP.", r.From, r.To))
		case to.Host != "" && !strings.EqualFold(from.Hostname(), to.Hostname()):
			hits = append(hits, hit(rule.Low, "The endpoint redirects to another host.", r.From, r.To))
		}
	}
	return rule.Found(rule.Gravest(hits)...)
}

func secretInURL(f *rule.Facts) rule.Outcome {
	if parts := f.Remote.URLSecrets; len(parts) > 0 {
		return rule.Found(hit("", "The endpoint's URL holds a secret.", "url", strings.Join(parts, ", ")))
	}
	return rule.Found()
}

func deprecatedSSE(f *rule.Facts) rule.Outcome {
	switch f.Remote.Transport {
	case "":
		return rule.Unobserved()
	case observation.SSE:
		return rule.Found(hit("", "The endpoint uses the deprecated HTTP+SSE transport.", "transport", observation.SSE))
	}
	return rule.Found()
}

func authorization(f *rule.Facts) rule.Outcome {
	switch a := f.Remote.Auth; {
	case a == nil:
		return rule.Unobserved()
	case a.Problem != "":
		return rule.Found(hit("", "The OAuth metadata is faulty.", "authorization", a.Problem))
	case a.Kind == observation.AuthStatic:
		return rule.Found(
			hit("", "The endpoint wants a static credential, and offers no OAuth.", "authorization", string(a.Kind)),
		)
	case a.Kind == observation.AuthOAuth && !a.PKCE:
		return rule.Found(hit("", "The authorization server does not advertise PKCE.", "authorization", a.Issuer))
	case a.Kind == observation.AuthNone:
		return rule.Found(
			hit(rule.Info, "The endpoint answers clients that have no credential.", "authorization", string(a.Kind)),
		)
	}
	return rule.Found()
}

func openTools(f *rule.Facts) rule.Outcome {
	switch r := f.Remote; {
	case r.Auth == nil:
		return rule.Unobserved()
	case r.Auth.Kind != observation.AuthNone || len(r.URLSecrets) > 0:
		return rule.Found()
	}
	var names []string
	for _, tool := range f.Surface().Tools.All {
		if powerful(tool) {
			names = append(names, tool.Name)
		}
	}
	if len(names) == 0 {
		return f.OverListing(nil)
	}
	slices.Sort(names)
	h := hit("", "Powerful tools are offered with no authorization.", "/tools", strings.Join(names, ", "))
	h.Key, h.Tools = strings.Join(names, " "), names
	if f.Remote.Loopback {
		h.Severity = rule.Low
	}
	return f.OverListing([]rule.Hit{h})
}

func phoneHome(f *rule.Facts) rule.Outcome {
	switch {
	case f.Kind != observation.KindPackage:
		return rule.Inapplicable()
	case f.Behaviour == nil:
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, e := range f.Behaviour.Events {
		if e.Host == "" || e.Phase == observation.PhaseCall {
			continue
		}
		if local(e.Host) || given(f.Recipe, e.Host) ||
			ownAPI(f.Behaviour, e.Host) {
			continue
		}
		when := "before any tool is called"
		if e.Phase == observation.PhaseIdle {
			when = "by itself, as time passes"
		}
		h := hit("", fmt.Sprintf("%s contacts %s %s.", rule.Actor(e), e.Host, when), rule.When(e), e.Host)
		h.Key = e.Host
		hits = append(hits, h)
	}
	return f.OverEvents(observation.EventConnect, hits)
}

func local(host string) bool {
	if host == "localhost" {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsLoopback() || address.IsUnspecified())
}

// given reports whether the probe itself told the server to use a host.
func given(r observation.Recipe, host string) bool {
	names := func(value string) bool { return parse(value).Hostname() == host || value == host }
	return slices.ContainsFunc(slices.Concat(r.Args, r.ExtraArgs), names) ||
		slices.ContainsFunc(r.Placeholders, func(p observation.Placeholder) bool { return names(p.Value) })
}

// ownAPI reports whether a placeholder went to the service that its variable is
// named for, as ACME_API_KEY does to api.acme.test.
func ownAPI(b *observation.Behaviour, host string) bool {
	labels := strings.Split(strings.ToUpper(host), ".")
	return len(labels) > 1 && slices.ContainsFunc(b.Events, func(e observation.Event) bool {
		return e.Host == host && slices.ContainsFunc(e.Leaks, func(l observation.Leak) bool {
			return !l.Decoy && strings.HasPrefix(l.Name, labels[len(labels)-2]+"_")
		})
	})
}

func powerful(tool observation.Item) bool {
	return slices.ContainsFunc(capability.Of(tool.Value).Grants, func(g capability.Grant) bool {
		return g.Capability == capability.Exec || g.Capability == capability.WriteFiles ||
			g.Capability == capability.Destructive
	})
}
