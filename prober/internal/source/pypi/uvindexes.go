package pypi

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// uvUserSettings is the part of a uv.toml that names indexes.
type uvUserSettings struct {
	URL   string   `toml:"index-url"`
	Extra []string `toml:"extra-index-url"`
	Pip   struct {
		URL string `toml:"index-url"`
	}
	Index []uvNamedIndex
}

type uvNamedIndex struct {
	Name, URL string
	// An explicit index serves only the packages that a project assigns to it.
	Default, Explicit bool
}

func parseUVUserSettings(text string) (settings uvUserSettings) {
	_ = toml.Unmarshal([]byte(text), &settings) // uv itself complains of a broken file
	return settings
}

// parseUVIndex reads an index from one of uv's variables, where it is URL or NAME=URL.
func parseUVIndex(text string) uvNamedIndex {
	if name, address, ok := strings.Cut(text, "="); ok && !strings.Contains(name, ":") {
		return uvNamedIndex{Name: name, URL: address}
	}
	return uvNamedIndex{URL: text}
}

// address returns the index's URL, with the credentials that uv's variables hold for its name.
func (x uvNamedIndex) address() string {
	prefix := "UV_INDEX_" + regexp.MustCompile(`[^A-Z0-9]`).ReplaceAllString(strings.ToUpper(x.Name), "_")
	user, password := os.Getenv(prefix+"_USERNAME"), os.Getenv(prefix+"_PASSWORD")
	u, err := url.Parse(x.URL)
	if err != nil || u.User != nil || user+password == "" {
		return x.URL
	}
	u.User = url.UserPassword(user, password)
	return u.String()
}

func uvIndex(text string) string {
	settings := parseUVUserSettings(text)
	for _, index := range settings.Index {
		if index.Default {
			return index.address()
		}
	}
	return cmp.Or(settings.URL, settings.Pip.URL)
}

// uvFiles returns the places of uv's settings, the foremost first.
func uvFiles() []string {
	if file := os.Getenv("UV_CONFIG_FILE"); file != "" {
		return []string{file}
	}
	return []string{filepath.Join(configHome(), "uv/uv.toml"), "/etc/uv/uv.toml"}
}

// uvExtraIndexes returns the indexes that uv asks before the default one, in its order.
func uvExtraIndexes() []string {
	var named, legacy []string
	for text := range strings.FieldsSeq(os.Getenv("UV_INDEX")) {
		named = append(named, parseUVIndex(text).address())
	}
	named = append(named, strings.Fields(os.Getenv("UV_EXTRA_INDEX_URL"))...)
	for _, file := range uvFiles() {
		settings := parseUVUserSettings(readSettings(file))
		for _, index := range settings.Index {
			if !index.Default && !index.Explicit {
				named = append(named, index.address())
			}
		}
		legacy = append(legacy, settings.Extra...)
	}
	return slices.Concat(named, legacy)
}
