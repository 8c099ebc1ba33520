// Package outbound is the prober's one way to the network: proxy variables, a
// private CA, a rate for each host, and the guard on private addresses.
package outbound

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Options configures a [Network].
type Options struct {
	UserAgent    string
	CAFile       string
	AllowPrivate bool
	// PerSecond is the steady rate towards one host. Bursts are four times that.
	PerSecond int
}

// Network hands out HTTP transports. It is safe for concurrent use.
type Network struct {
	options Options
	via     Route
	roots   func() (*x509.CertPool, error)

	mu sync.Mutex
	// The two share no connections, so the guard cannot be passed by reuse.
	open, guarded *http.Transport
	rates         map[string]*rate.Limiter
	routed        map[Route]*Network
}

// New returns a network. It reads nothing until the first request.
func New(o Options) *Network { return newNetwork(o, Route{}) }

func newNetwork(o Options, via Route) *Network {
	n := &Network{options: o, via: via, rates: map[string]*rate.Limiter{}, routed: map[Route]*Network{}}
	n.roots = sync.OnceValues(n.readRoots)
	return n
}

// readRoots returns nil where the system's roots are all there is.
func (n *Network) readRoots() (*x509.CertPool, error) {
	file := n.options.CAFile
	if file == "" && n.via.CA == "" {
		return nil, nil
	}
	pool, err := CertPool(file)
	if errors.Is(err, errNoCertificate) {
		return nil, fmt.Errorf("the CA file %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the CA file: %w", err)
	}
	pool.AppendCertsFromPEM([]byte(n.via.CA))
	return pool, nil
}

var errNoCertificate = errors.New("holds no PEM certificate")

// CertPool returns the system's roots, with the certificates in a PEM file if one is named.
func CertPool(file string) (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool() // a host may have none
	}
	if file == "" {
		return pool, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s %w", file, errNoCertificate)
	}
	return pool, nil
}

// Check reports a fault in the configuration, which would fail every request.
func (n *Network) Check() error {
	_, err := n.roots()
	return err
}

// Close drops idle connections.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open != nil {
		n.open.CloseIdleConnections()
		n.guarded.CloseIdleConnections()
	}
	for _, other := range n.routed {
		other.Close()
	}
}

// Origin returns a URL's scheme, host and port in one spelling.
func Origin(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// RoundTripper adapts a function to [http.RoundTripper].
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Transport returns a transport that reaches private addresses only at the
// origins of the trusted URLs, which are those that the operator gave.
func (n *Network) Transport(trusted ...*url.URL) http.RoundTripper {
	return RoundTripper(func(r *http.Request) (*http.Response, error) {
		roots, err := n.roots()
		if err != nil {
			return nil, err
		}
		transport, guarded, limiter := n.route(r.URL.Host, roots)
		sameOrigin := func(u *url.URL) bool { return Origin(u) == Origin(r.URL) }
		if !n.options.AllowPrivate && !slices.ContainsFunc(trusted, sameOrigin) {
			if proxy, _ := transport.Proxy(r); proxy == nil {
				transport = guarded
			} else if err := checkName(r.Context(), r.URL.Hostname()); err != nil {
				return nil, err
			}
		}
		select {
		case <-time.After(limiter.Reserve().Delay()):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
		if r.Header.Get("User-Agent") == "" {
			r = r.Clone(r.Context())
			r.Header.Set("User-Agent", n.options.UserAgent)
		}
		return transport.RoundTrip(r)
	})
}

func (n *Network) route(host string, roots *x509.CertPool) (open, guarded *http.Transport, limiter *rate.Limiter) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open == nil {
		build := func(d *net.Dialer) *http.Transport {
			return &http.Transport{
				DialContext: d.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
				MaxIdleConnsPerHost: 16, MaxIdleConns: 128, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 256 << 10,
			}
		}
		n.open, n.guarded = build(&net.Dialer{}), build(&net.Dialer{Control: refusePrivate})
		n.open.Proxy = n.via.proxy()
	}
	if n.rates[host] == nil {
		if len(n.rates) >= 4096 {
			clear(n.rates)
		}
		n.rates[host] = rate.NewLimiter(rate.Limit(n.options.PerSecond), 4*n.options.PerSecond)
	}
	return n.open, n.guarded, n.rates[host]
}
