package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/mcpsonde/mcpsonde/internal/config"
)

// becomeOwner makes root start the command again as the owner of the data
// folder, so that it leaves no file there that the service cannot open. It
// returns only if there is no need, or on failure.
func becomeOwner(dataDir string) error {
	uid, gid, exists := config.Owner(dataDir)
	if os.Geteuid() != 0 || !exists || uid == 0 {
		return nil
	}
	// Starting again, rather than going on, also makes the process's /proc files
	// its own again, which setting up a sandbox needs.
	self, err := os.Executable()
	if err == nil {
		err = errors.Join(os.Setenv("HOME", dataDir), os.Setenv("MCPSONDE_DATA_DIR", dataDir), os.Setenv("SUDO_USER", author()))
	}
	if err == nil {
		err = errors.Join(syscall.Setgroups([]int{gid}), syscall.Setgid(gid), syscall.Setuid(uid))
	}
	if err == nil {
		err = syscall.Exec(self, os.Args, os.Environ())
	}
	return fmt.Errorf("running as the owner of %s (uid %d): %w", dataDir, uid, err)
}
