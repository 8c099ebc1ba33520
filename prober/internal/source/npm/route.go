package npm

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

// route returns the authorities and the proxy that npm itself would use, so
// that a registry which npm can reach needs no second set-up. strict-ssl is not
// followed: what is fetched unverified is no evidence.
func (s settings) route() outbound.Route {
	authorities := []string{strings.ReplaceAll(s["ca"], `\n`, "\n")}
	for _, file := range []string{s["cafile"], os.Getenv("NODE_EXTRA_CA_CERTS")} {
		pem, _ := os.ReadFile(file) // npm and Node too go on without it
		authorities = append(authorities, string(pem))
	}
	set := func(name string) string {
		if value := s[name]; value != "null" && value != "false" {
			return value
		}
		return ""
	}
	return outbound.Route{
		CA:    strings.TrimSpace(strings.Join(authorities, "\n")),
		Proxy: cmp.Or(set("https-proxy"), set("proxy")), NoProxy: set("noproxy"),
	}
}

// withRemedy names the setting that would let a refused request through.
func withRemedy(err error) error {
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("%w; for a private CA, set npm's cafile, or ca_file in the configuration", err)
	}
	if errors.Is(err, outbound.ErrPrivate) {
		return fmt.Errorf("%w, and not the registry's own; if it is yours, set allow_private in the configuration", err)
	}
	return err
}
