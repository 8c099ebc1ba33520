package pypi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// index finds the package index. A project's own settings are never read,
// since the project may be what is on trial.
func (s *Source) index(ctx context.Context) (*index, error) {
	address := s.indexAddress(ctx)
	if address == "" {
		return nil, errors.New(
			"neither uv nor pip could say which Python package index to use: set pypi_index in the configuration, or MCPSONDE_PYPI_INDEX",
		)
	}
	base, err := url.Parse(strings.TrimSuffix(address, "/") + "/")
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the Python package index is not an http(s) URL: correct pypi_index, or uv's or pip's setting")
	}
	user, next := base.User, s.Network.Transport(base)
	base.User = nil
	// Credentials are chosen for each hop, so that no link or redirect carries them away.
	return &index{
		base: base,
		client: &http.Client{Transport: outbound.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if user != nil && outbound.Origin(r.URL) == outbound.Origin(base) {
				password, _ := user.Password()
				r = r.Clone(r.Context())
				r.SetBasicAuth(user.Username(), password)
			}
			return next.RoundTrip(r)
		})},
	}, nil
}

// HasPrivateIndex reports whether the index takes credentials. Nothing then tells its
// private packages from the public ones that it mirrors. Credentials that only uv or
// pip would send count too, since a program's environment was installed with them.
func (s *Source) HasPrivateIndex(ctx context.Context) bool {
	address := s.indexAddress(ctx)
	base, err := url.Parse(address)
	if err != nil || base.Host == "" {
		return false // with no index known there are no credentials for one
	}
	home, _ := os.UserHomeDir()                                                        // with no home there is no such file
	netrc, _ := os.ReadFile(cmp.Or(os.Getenv("NETRC"), filepath.Join(home, ".netrc"))) // most hosts have none
	uvPassword := regexp.MustCompile(`^UV_INDEX_\w+_PASSWORD=.`)
	return len(mask.URL(address).Parts) > 0 ||
		slices.Contains(strings.Fields(string(netrc)), base.Hostname()) ||
		slices.ContainsFunc(os.Environ(), uvPassword.MatchString)
}

func (s *Source) indexAddress(ctx context.Context) string {
	// uv lets a variable give its index a name, as NAME=URL.
	named := os.Getenv("UV_DEFAULT_INDEX")
	if name, address, ok := strings.Cut(named, "="); ok && !strings.Contains(name, ":") {
		named = address
	}
	address := cmp.Or(s.Index, os.Getenv("MCPSONDE_PYPI_INDEX"), named, os.Getenv("UV_INDEX_URL"),
		os.Getenv("PIP_INDEX_URL"))
	if address != "" {
		return address
	}
	home, _ := os.UserHomeDir() // with no home there are no such files
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	address = cmp.Or(
		firstIn(uvIndex, os.Getenv("UV_CONFIG_FILE"), filepath.Join(config, "uv/uv.toml"), "/etc/uv/uv.toml"),
		firstIn(pipIndex, os.Getenv("PIP_CONFIG_FILE"), filepath.Join(config, "pip/pip.conf"),
			filepath.Join(home, ".pip/pip.conf"), "/etc/pip.conf", "/etc/xdg/pip/pip.conf"),
	)
	if address != "" {
		return address
	}
	if address := s.builtIn(ctx, cmp.Or(s.UV, "uv"), "pip", "install", "--help"); address != "" {
		return address
	}
	return s.builtIn(ctx, "pip3", "install", "--help")
}

func firstIn(parse func(string) string, files ...string) string {
	for _, file := range files {
		text, _ := os.ReadFile(file) // most hosts have none of them
		if address := parse(strings.TrimPrefix(string(text), "\ufeff")); address != "" {
			return address
		}
	}
	return ""
}

func uvIndex(text string) string {
	var settings struct {
		URL string `toml:"index-url"`
		Pip struct {
			URL string `toml:"index-url"`
		}
		Index []struct {
			URL     string
			Default bool
		}
	}
	_ = toml.Unmarshal([]byte(text), &settings) // uv itself complains of a broken file
	for _, index := range settings.Index {
		if index.Default {
			return index.URL
		}
	}
	return cmp.Or(settings.URL, settings.Pip.URL)
}

func pipIndex(text string) string {
	section, found := "", map[string]string{}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
		} else if at := strings.IndexAny(line, "=:"); at > 0 && normalise(strings.TrimSpace(line[:at])) == "index-url" {
			found[section] = strings.TrimSpace(line[at+1:])
		}
	}
	return cmp.Or(found["install"], found["global"])
}

// builtIn reads a package manager's default index from its help, which is the
// only place where either states it.
func (s *Source) builtIn(ctx context.Context, program string, args ...string) (address string) {
	_, key, err := source.Stamp(program)
	if key = cache.Key(key, "index"); err != nil || s.Cache.Notes().Load(key, &address) {
		return address
	}
	help, _ := source.Ask(ctx, program, args...) // without it there is no match
	option := regexp.MustCompile(`(?s)-i, --index-url.{0,300}?default:?\s+<?(https://[^\s>)]+)[>)]`)
	if match := option.FindStringSubmatch(help); match != nil {
		address = match[1]
		_ = s.Cache.Notes().Save(key, address) // it only saves time
	}
	return address
}
