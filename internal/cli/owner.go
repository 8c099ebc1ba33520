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
	dataDir := c.DataDir
	uid, gid, exists := config.Owner(dataDir)
	if os.Geteuid() != 0 || !exists || uid == 0 {
		return nil
	}
	// Starting again, rather than going on, also makes the process's /proc files
	// its own again, which setting up a sandbox needs.
	self, err := os.Executable()
	if err == nil {
		// The settings are named, as the new home would lose those in root's.
		err = errors.Join(
			os.Setenv("HOME", dataDir),
			os.Setenv("MCPSONDE_DATA_DIR", dataDir),
			os.Setenv("MCPSONDE_CONFIG", c.File),
			os.Setenv("SUDO_USER", author()),
			os.Setenv(ownerVariable, dataDir),
		)
	}
	if err == nil && c.OfService() && os.Getenv("CREDENTIALS_DIRECTORY") == "" {
		err = os.Setenv("CREDENTIALS_DIRECTORY", config.ServiceCredentials)
	}
	if err == nil {
		err = errors.Join(syscall.Setgroups([]int{gid}), syscall.Setgid(gid), syscall.Setuid(uid))
	}
	if err == nil {
		err = syscall.Exec(self, os.Args, os.Environ())
	}
	return fmt.Errorf("running as the owner of %s (uid %d): %w", dataDir, uid, err)
}

// explainRefusal tells root why it was denied a file.
func explainRefusal(err error) error {
	dataDir := os.Getenv(ownerVariable)
	if dataDir == "" || !errors.Is(err, os.ErrPermission) {
		return err
	}
	return fmt.Errorf(
		"%w\nroot acts as the owner of %s (uid %d): use a path that this user may, or another --data-dir",
		err,
		dataDir,
		os.Geteuid(),
	)
}
