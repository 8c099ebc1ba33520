package guard

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpsonde/mcpsonde/prober"
)

// NewClient returns an HTTP client that also trusts the authorities in caFile, if
// one is named. It follows no redirect to another origin, where a secret would go too.
func NewClient(caFile string) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 16
	if caFile != "" {
		roots, err := prober.CertPool(caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{Transport: transport, CheckRedirect: redirect}, nil
}

// redirect follows as a probe does: within the origin or up to HTTPS, and with the
// method and body kept whatever the status, since a GET would mean something else.
func redirect(next *http.Request, past []*http.Request) (err error) {
	first, from, to := past[0], past[len(past)-1].URL, next.URL
	upgrade := from.Scheme == "http" && to.Scheme == "https" && from.Hostname() == to.Hostname() && to.Port() == ""
	if len(past) > 5 || !upgrade && !sameOrigin(from, to) {
		return http.ErrUseLastResponse
	}
	next.Method = first.Method
	if next.Body == nil && first.ContentLength > 0 {
		next.Header.Set("Content-Type", first.Header.Get("Content-Type"))
		next.ContentLength, next.GetBody = first.ContentLength, first.GetBody
		next.Body, err = first.GetBody()
	}
	return err
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }
