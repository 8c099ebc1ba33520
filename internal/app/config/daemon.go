package config

import (
	"fmt"
	"net/url"
	"slices"
	"time"
)

// Daemon holds the settings of serve and worker.
type Daemon struct {
	Listen string `yaml:"listen"`
	// PublicURL is where people reach the daemon, for links and the Host check.
	PublicURL    string   `yaml:"public_url"`
	AllowedHosts []string `yaml:"allowed_hosts"`
	// Token may be a reference. Empty means the one kept in the data folder.
	Token    string `yaml:"token"`
	LogLevel string `yaml:"log_level"`

	// Workers bounds the packages probed at once, and RemoteWorkers the remotes.
	Workers       int `yaml:"workers"`
	RemoteWorkers int `yaml:"remote_workers"`
	// Refresh is how often a watched package's dependencies are resolved afresh.
	Refresh Duration `yaml:"refresh"`
	// OutagePolls is how many probes in a row must fail before that is an alert.
	OutagePolls int `yaml:"outage_polls"`
	// ReadSource has each probe read the server's source too, for the other policies.
	ReadSource bool `yaml:"read_source"`
	// RegistryView serves the allowed releases to anyone, by the MCP registry's API.
	RegistryView bool `yaml:"registry_view"`

	Watches      []Watch      `yaml:"watches"`
	Webhooks     []Webhook    `yaml:"webhooks"`
	RegistrySync RegistrySync `yaml:"registry_sync"`
	Retention    Retention    `yaml:"retention"`
}

// Watch is a target to keep probing. Its text may hold references to secrets.
type Watch struct {
	Target  string            `yaml:"target"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
	Headers map[string]string `yaml:"headers"`
	Every   Duration          `yaml:"every"`
	Timeout Duration          `yaml:"timeout"`
	// Deep is true when it is left out.
	Deep *bool `yaml:"deep"`
	// Program is the one that a client's configuration names.
	Program string `yaml:"-"`
}

// Webhook is a receiver of alerts. URL and Secret may be references.
type Webhook struct {
	URL    string `yaml:"url"`
	Secret string `yaml:"secret"`
	// Format is "standard", the default, or "slack".
	Format string `yaml:"format"`
}

// RegistrySync says how much of an MCP registry to follow.
type RegistrySync struct {
	Enabled bool     `yaml:"enabled"`
	Every   Duration `yaml:"every"`
	// Namespaces are patterns such as io.github.*; none means all.
	Namespaces []string `yaml:"namespaces"`
	// Remotes allows connecting to the endpoints that entries name.
	Remotes bool `yaml:"remotes"`
}

// Retention bounds what is kept besides history, which is never dropped.
type Retention struct {
	CacheBytes int64    `yaml:"cache_bytes"`
	CacheAge   Duration `yaml:"cache_age"`
	// Probes is how long the record of a finished job stays.
	Probes Duration `yaml:"probes"`
	// Launches is how long the record of a guard's launch stays.
	Launches Duration `yaml:"launches"`
}

func (d Daemon) validate() error {
	switch {
	case d.Workers < 1 || d.Workers > 1000:
		return invalid("workers", "must be from 1 to 1000")
	case d.RemoteWorkers < 1 || d.RemoteWorkers > 1000:
		return invalid("remote_workers", "must be from 1 to 1000")
	case !slices.Contains([]string{"debug", "info", "warn", "error"}, d.LogLevel):
		return invalid("log_level", "is %q: use debug, info, warn or error", d.LogLevel)
	case d.PublicURL != "" && !IsWebURL(d.PublicURL):
		return invalid("public_url", "is %q: write it as https://HOST", d.PublicURL)
	case d.Refresh < Duration(time.Second):
		return invalid("refresh", "must be at least 1s")
	case d.RegistrySync.Every < Duration(time.Second):
		return invalid("registry_sync.every", "must be at least 1s")
	case d.OutagePolls < 1:
		return invalid("outage_polls", "must be at least 1")
	case d.Retention.CacheBytes < 0:
		return invalid("retention.cache_bytes", "must not be negative")
	}
	for i, hook := range d.Webhooks {
		switch {
		case hook.Format != "" && hook.Format != "standard" && hook.Format != "slack":
			return fmt.Errorf("webhook %d: the format is %q: use standard or slack", i+1, hook.Format)
		case !HasReference(hook.URL) && !IsWebURL(hook.URL):
			return fmt.Errorf("webhook %d: the url must begin with https:// or http://", i+1)
		case hook.Secret == "" && hook.Format != "slack":
			return fmt.Errorf(
				"webhook %d: a secret is needed to sign with; make one with: echo whsec_$(openssl rand -base64 24)",
				i+1,
			)
		}
	}
	return nil
}

// IsWebURL reports whether text is an absolute http or https URL.
func IsWebURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}
