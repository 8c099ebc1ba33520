package prober

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

// ErrPrivate is wrapped by the error for an address that the guard refuses.
var ErrPrivate = outbound.ErrPrivate

// CertPool returns the system's roots, with the certificates in a PEM file if one is named.
func CertPool(file string) (*x509.CertPool, error) { return outbound.CertPool(file) }

// CheckAddress says whether an untrusted target names a private address
// outright. It looks nothing up: the guard proper acts when a probe dials.
func (p *Prober) CheckAddress(t Target) error {
	var host string
	if u, err := url.Parse(t.name); err == nil && t.kind == KindRemote {
		host = u.Hostname()
	} else if t.kind == KindOCI && strings.Contains(t.name, "/") {
		host = t.name[:strings.IndexAny(t.name, ":/")]
	}
	address, err := netip.ParseAddr(host)
	private := err == nil && !outbound.Public(address) ||
		strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost")
	if private && !p.options.AllowPrivate {
		return fmt.Errorf("%s may not be reached: %w", host, ErrPrivate)
	}
	return nil
}
