package remote

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	mostHops    = 5
	mostCookies = 50
)

// link is a transport that adds the operator's headers, follows the redirects
// that are safe, and notes what the connection shows.
type link struct {
	next    http.RoundTripper
	headers map[string]string

	mu sync.Mutex
	connectionFacts
	// cookies are those of the current session.
	cookies http.CookieJar
}

type connectionFacts struct {
	connected, answered bool
	tls                 *observation.TLS
	redirects           []observation.Redirect
	// declined says why the last redirect was not followed.
	declined string
}

func (l *link) seen() connectionFacts {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.connectionFacts
	seen.redirects = slices.Clone(seen.redirects)
	return seen
}

func (l *link) note(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { l.note(func() { l.connected = true }) },
		TLSHandshakeDone: func(_ tls.ConnectionState, err error) {
			l.note(func() {
				if err != nil && !l.answered {
					l.tls = refusedTLS(err)
				}
			})
		},
	}))
	for name, value := range l.headers {
		r.Header.Set(name, value)
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	for hop := 1; ; hop++ {
		response, err := l.send(r)
		if err != nil {
			return nil, err
		}
		l.note(func() {
			l.answered = true
			if response.TLS != nil {
				l.tls = describeTLS(*response.TLS)
			}
		})
		to, err := response.Location()
		if response.StatusCode/100 != 3 || err != nil || !l.follow(r.URL, to, response.StatusCode, hop) {
			return response, nil //nolint:nilerr // an answer with no Location is just an answer
		}
		response.Body.Close()
		// The method and body are kept whatever the status: a GET would mean
		// something else to an MCP endpoint.
		r = r.Clone(r.Context())
		r.URL, r.Host = to, ""
		if r.GetBody != nil {
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// forget begins a session as a client that the server has never seen.
func (l *link) forget() {
	jar, _ := cookiejar.New(nil) // it cannot fail
	l.note(func() { l.cookies = jar })
}

// send makes one request with the session's cookies, by which a load balancer
// keeps a session on one server.
func (l *link) send(r *http.Request) (*http.Response, error) {
	var jar http.CookieJar
	l.note(func() { jar = l.cookies })
	r = r.Clone(r.Context())
	for _, cookie := range jar.Cookies(r.URL) {
		// One that the operator gave is theirs to choose.
		if _, unset := r.Cookie(cookie.Name); unset != nil {
			r.AddCookie(cookie)
		}
	}
	response, err := l.next.RoundTrip(r)
	if err == nil {
		cookies := response.Cookies()
		for _, cookie := range cookies {
			// Behind a proxy these often name an inner address. Every request goes to the one origin anyway.
			cookie.Domain, cookie.Path, cookie.Secure = "", "/", r.URL.Scheme == "https"
		}
		if len(jar.Cookies(r.URL)) < mostCookies {
			jar.SetCookies(r.URL, cookies[:min(len(cookies), mostCookies)])
		}
	}
	return response, err
}

// follow records a redirect and decides on it. Credentials go with every
// request, so none is followed to another origin, save from HTTP to HTTPS.
func (l *link) follow(from, to *url.URL, status, hop int) bool {
	upgrade := from.Scheme == "http" && to.Scheme == "https" && from.Hostname() == to.Hostname() && to.Port() == ""
	var why string
	switch {
	case from.Scheme == "https" && to.Scheme != "https":
		why = "it drops from HTTPS to HTTP"
	case !upgrade && outbound.Origin(from) != outbound.Origin(to):
		why = "it leads to another origin"
	case hop > mostHops:
		why = "there were too many"
	}
	redirect := observation.Redirect{
		From:     mask.URL(from.String()).Clean,
		To:       mask.URL(to.String()).Clean,
		Status:   status,
		Followed: why == "",
	}
	l.note(func() {
		l.declined = why
		l.redirects = slices.DeleteFunc(l.redirects, func(r observation.Redirect) bool { return r == redirect })
		if len(l.redirects) < 4*mostHops || why != "" && len(l.redirects) < 8*mostHops {
			l.redirects = append(l.redirects, redirect)
		}
	})
	return why == ""
}

func describeTLS(state tls.ConnectionState) *observation.TLS {
	var t observation.TLS
	if state.Version != 0 {
		t.Version = tls.VersionName(state.Version)
	}
	if len(state.PeerCertificates) > 0 {
		leaf := state.PeerCertificates[0]
		t.Subject, t.Issuer, t.NotAfter = leaf.Subject.String(), leaf.Issuer.String(), leaf.NotAfter
	}
	return &t
}

// refusedTLS is nil for a handshake that was only cut short.
func refusedTLS(err error) *observation.TLS {
	if slow, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err); ok && slow.Timeout() {
		return nil
	}
	var state tls.ConnectionState
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		state.PeerCertificates = refusal.UnverifiedCertificates
	}
	t := describeTLS(state)
	t.Error = err.Error()
	return t
}
