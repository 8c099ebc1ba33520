package source

import (
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
)

// Address returns a registry's address as it may be recorded.
func Address(registry *url.URL) string { return mask.URL(registry.String()).Clean }

// InstalledAt returns when the tree was begun, which for one that is reused was
// before this probe. It is zero if there is no tree.
func (p *Package) InstalledAt() time.Time {
	info, err := os.Stat(filepath.Join(string(p.Notes), installNote))
	if p.Notes == "" || err != nil {
		return time.Time{}
	}
	return info.ModTime().UTC()
}

// IsHTTP reports whether an address is an http or https URL with a host.
func IsHTTP(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }
