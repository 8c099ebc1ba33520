package config

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpsonde/mcpsonde/prober"
)

// Advisor holds the settings of the model that gives advice.
type Advisor struct {
	AdvisorURL   string `yaml:"advisor_url"`
	AdvisorModel string `yaml:"advisor_model"`
	// AdvisorKey is a reference to a secret. Only its variable may hold the key itself.
	AdvisorKey string `yaml:"advisor_key"`
	// AdvisorTimeout bounds one request, and AdvisorBudget the bytes of text sent about one server or change.
	AdvisorTimeout Duration `yaml:"advisor_timeout"`
	AdvisorBudget  int      `yaml:"advisor_budget"`
	// AdviseOnReview has the daemon ask about each change that needs a review.
	AdviseOnReview bool `yaml:"advise_on_review"`
}

func (a Advisor) validate() error {
	switch {
	case a.AdvisorURL != "" && !IsWebURL(a.AdvisorURL):
		return invalid("advisor_url", "must begin with http:// or https://, as in http://127.0.0.1:8080/v1")
	case a.AdvisorTimeout <= 0:
		return invalid("advisor_timeout", "must be above 0")
	case a.AdvisorBudget <= 0:
		return invalid("advisor_budget", "must be above 0")
	case a.AdviseOnReview && (a.AdvisorURL == "" || a.AdvisorModel == ""):
		return invalid("advise_on_review", "needs advisor_url and advisor_model")
	}
	return nil
}

// Transport returns one for the endpoints that the operator names. It also
// accepts the authorities in ca_file.
func (c *Config) Transport() (http.RoundTripper, error) {
	if c.CAFile == "" {
		return http.DefaultTransport, nil
	}
	roots, err := prober.CertPool(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	return &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: roots},
		IdleConnTimeout: time.Minute,
	}, nil
}
