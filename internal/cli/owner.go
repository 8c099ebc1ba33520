package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
)

// ownerVariable names the folder whose owner this process has become.
const ownerVariable = "MCPSONDE_OWNER_OF"

// becomeOwner makes root start the command again as the owner of the data
// folder, so that it leaves no file there that the service cannot open. It
// returns only if there is no need, or on failure.
func becomeOwner(c *config.Config) error {
	uid, gid, exists := config.Owner(c.DataDir)
	if os.Geteuid() != 0 || !exists || uid == 0 {
		return nil
	}
	return fmt.Errorf("running as the owner of %s (uid %d): %w", c.DataDir, uid, restartAs(uid, gid, c))
}

// restartAs returns only on failure. Starting again, rather than going on, also makes the
// process's /proc files its own again, which setting up a sandbox needs.
func restartAs(uid, gid int, c *config.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The settings are named, as the new home would lose those in root's.
	err = errors.Join(
		os.Setenv("HOME", c.DataDir),
		os.Setenv("MCPSONDE_DATA_DIR", c.DataDir),
		os.Setenv("MCPSONDE_CONFIG", c.File),
		os.Setenv("SUDO_USER", author()),
		os.Setenv(ownerVariable, c.DataDir),
	)
	if err != nil {
		return err
	}
	if c.OfService() && os.Getenv("CREDENTIALS_DIRECTORY") == "" {
		if err := os.Setenv("CREDENTIALS_DIRECTORY", config.ServiceCredentials); err != nil {
			return err
		}
	}
	if err := syscall.Setgroups([]int{gid}); err != nil {
		return err
	}
	if err := syscall.Setgid(gid); err != nil {
		return err
	}
	if err := syscall.Setuid(uid); err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

// explainRefusal tells root why it was denied a file.
func explainRefusal(err error) error {
	dataDir := os.Getenv(ownerVariable)
	if dataDir == "" || !errors.Is(err, os.ErrPermission) {
		return err
	}
	return fmt.Errorf("%w\nroot acts as the owner of %s (uid %d): use a path that this user may, or another --data-dir",
		err, dataDir, os.Geteuid())
}
