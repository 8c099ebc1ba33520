package daemon

import (
	"fmt"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
)

// CheckWatches reports a configured watch that a daemon would refuse. It needs
// nothing but the settings, so it can run on any host.
func CheckWatches(c *config.Config) error {
	_, err := service.ConfiguredWatches(c)
	return err
}

// CheckFilesAndSecrets reports a file or secret that the settings name, and for
// want of which a daemon would not start or reload. It changes nothing.
func CheckFilesAndSecrets(c *config.Config) error {
	if _, err := openWebhooks(c); err != nil {
		return err
	}
	if _, err := service.LoadPolicy(c.PolicyFile); err != nil {
		return err
	}
	if _, err := config.Expand(c.Database); err != nil {
		return fmt.Errorf("the database: %w", err)
	}
	if c.AdvisorURL != "" {
		if _, err := advisor.New(c, nil); err != nil {
			return err
		}
	}
	if c.Token == "" {
		return nil // the daemon makes one
	}
	_, err := access.Token(c)
	return err
}
