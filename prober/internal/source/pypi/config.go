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

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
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
	x, users := &index{}, map[*url.URL]*url.Userinfo{}
	for _, address := range append(s.extraIndexes(), address) {
		base, err := url.Parse(strings.TrimSuffix(address, "/") + "/")
		if err != nil || !source.IsHTTP(base) {
			return nil, errors.New(
				"the Python package index is not an http(s) URL: correct pypi_index, or uv's or pip's setting")
		}
		users[base] = base.User
		base.User = nil
		x.bases = append(x.bases, base)
	}
	next := s.Network.Transport(x.bases...)
	// Credentials are chosen for each hop, so that no link or redirect carries them away.
	x.client = &http.Client{Transport: outbound.RoundTripper(func(r *http.Request) (*http.Response, error) {
		var user *url.Userinfo
		for _, base := range x.bases {
			// Of two indexes at one origin, the one that the path belongs to is preferred.
			preferred := user == nil || strings.HasPrefix(r.URL.Path, base.Path)
			if users[base] != nil && outbound.Origin(r.URL) == outbound.Origin(base) && preferred {
				user = users[base]
			}
		}
		if user != nil {
			password, _ := user.Password()
			r = r.Clone(r.Context())
			r.SetBasicAuth(user.Username(), password)
		}
		return next.RoundTrip(r)
	})}
	return x, nil
}

// ownIndex returns the index that mcpsonde itself is configured with, or "". It is then the only one.
func (s *Source) ownIndex() string { return cmp.Or(s.Index, os.Getenv("MCPSONDE_PYPI_INDEX")) }

func (s *Source) extraIndexes() []string {
	if s.ownIndex() != "" {
		return nil
	}
	return uvExtraIndexes()
}

// HasPrivateIndex reports whether the index takes credentials, or there is a further
// one. Nothing then tells private packages from public ones. What only uv or pip
// would use counts too, since a program's environment was installed with it.
func (s *Source) HasPrivateIndex(ctx context.Context) bool {
	pipExtra := func(text string) string { return pipSetting(text, "extra-index-url") }
	if len(s.extraIndexes()) > 0 ||
		s.ownIndex() == "" && cmp.Or(os.Getenv("PIP_EXTRA_INDEX_URL"), firstIn(pipExtra, pipFiles()...)) != "" {
		return true
	}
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
	address := cmp.Or(
		s.ownIndex(),
		parseUVIndex(os.Getenv("UV_DEFAULT_INDEX")).address(),
		os.Getenv("UV_INDEX_URL"),
		os.Getenv("PIP_INDEX_URL"),
	)
	if address != "" {
		return address
	}
	pipIndex := func(text string) string { return pipSetting(text, "index-url") }
	address = cmp.Or(firstIn(uvIndex, uvFiles()...), firstIn(pipIndex, pipFiles()...))
	if address != "" {
		return address
	}
	if address := s.builtIn(ctx, cmp.Or(s.UV, "uv"), "pip", "install", "--help"); address != "" {
		return address
	}
	return s.builtIn(ctx, "pip3", "install", "--help")
}

func configHome() string {
	home, _ := os.UserHomeDir() // with no home there are no such files
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
}

func pipFiles() []string {
	home, _ := os.UserHomeDir() // with no home there are no such files
	return []string{
		os.Getenv("PIP_CONFIG_FILE"), filepath.Join(configHome(), "pip/pip.conf"), filepath.Join(home, ".pip/pip.conf"),
		"/etc/pip.conf", "/etc/xdg/pip/pip.conf",
	}
}

func readSettings(file string) string {
	text, _ := os.ReadFile(file) // most hosts have none of them
	return bom.Trim(string(text))
}

func firstIn(parse func(string) string, files ...string) string {
	for _, file := range files {
		if address := parse(readSettings(file)); address != "" {
			return address
		}
	}
	return ""
}

// pipSetting returns a setting of pip's. One whose value begins on the next line gives that line.
func pipSetting(text, name string) string {
	text = regexp.MustCompile(`=[ \t]*\r?\n[ \t]+`).ReplaceAllString(text, "=")
	section, found := "", map[string]string{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
		} else if at := strings.IndexAny(line, "=:"); at > 0 && normalise(strings.TrimSpace(line[:at])) == name {
			found[section] = strings.TrimSpace(line[at+1:])
		}
	}
	return cmp.Or(found["install"], found["global"])
}

// builtIn reads a package manager's default index from its help, which is the
// only place where either states it.
func (s *Source) builtIn(ctx context.Context, program string, args ...string) (address string) {
	_, key, err := source.Stamp(program)
	key = cache.Key(key, "index")
	if err != nil || s.Cache.Notes().Load(key, &address) {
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
