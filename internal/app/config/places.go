package config

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Where the Debian package keeps the service's settings and data.
const (
	serviceFile    = "/etc/mcpsonde/config.yaml"
	serviceDataDir = "/var/lib/mcpsonde"
)

// ServiceCredentials is where systemd keeps the running service's credentials,
// for its user alone.
const ServiceCredentials = "/run/credentials/mcpsonde.service"

// OfService reports whether the data folder is the packaged service's.
func (c *Config) OfService() bool { return c.DataDir == serviceDataDir }

// BesideService reports whether the packaged service keeps its data elsewhere.
func (c *Config) BesideService() bool {
	_, _, installed := Owner(serviceDataDir)
	return installed && !c.OfService()
}

// Owner returns the user and group that own a file.
func Owner(path string) (uid, gid int, ok bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, 0, false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return 0, 0, false
	}
	return int(stat.Uid), int(stat.Gid), true
}

// actsForService holds for root and for the service's own user, on a host
// where the service is installed.
func actsForService() bool {
	owner, _, installed := Owner(serviceDataDir)
	return installed && (os.Geteuid() == 0 || os.Geteuid() == owner)
}

// usualFile returns the configuration file to read unasked, or "" if there is none.
func usualFile() string {
	path := xdg("XDG_CONFIG_HOME", ".config", "config.yaml")
	if actsForService() {
		path = serviceFile
	}
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

func usualDataDir() string {
	if actsForService() {
		return serviceDataDir
	}
	return xdg("XDG_DATA_HOME", ".local/share", "")
}

func xdg(variable, underHome, file string) string {
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		base = filepath.Join(home, underHome)
	}
	return filepath.Join(base, "mcpsonde", file)
}

// ResolvePath reads a path as a shell in dir would.
func ResolvePath(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
