package cli

import (
	"cmp"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/daemon"
)

func (a *app) serveCommand() *cobra.Command {
	return a.daemonCommand(true, &cobra.Command{
		Use: "serve", Short: "Run the daemon: watches, workers, API and web pages",
		Long: `Probe each new release of what is watched, send webhooks, and answer at
/api/v1 and in the browser. The other commands work on the same data folder
while it runs. SIGHUP reloads the configuration.`,
	})
}

func (a *app) workerCommand() *cobra.Command {
	return a.daemonCommand(false, &cobra.Command{
		Use: "worker", Short: "Work the queue of a PostgreSQL store, on any number of hosts",
		Long:    "Do all that serve does but listen. Give every host the same configuration.",
		Example: "  mcpsonde worker --database postgres://mcpsonde@db.example.com/mcpsonde",
	})
}

func (a *app) daemonCommand(serve bool, cmd *cobra.Command) *cobra.Command {
	var (
		listen  string
		workers int
		check   bool
	)
	if serve {
		cmd.Flags().StringVar(&listen, "listen", "", "`ADDRESS` to listen on (default 127.0.0.1:7474)")
	}
	cmd.Flags().IntVar(&workers, "workers", 0, "probe `N` packages at once (default the number of cores, up to 8)")
	cmd.Flags().BoolVar(&check, "check", false, "only report mistakes in the configuration; secrets are not looked up")
	cmd.Args = arguments(0, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		load := func() (*config.Config, error) {
			return a.flags.load(func(c *config.Config) {
				c.Listen = cmp.Or(listen, c.Listen)
				c.Workers = cmp.Or(workers, c.Workers)
			})
		}
		c, err := load()
		if err != nil {
			return err
		}
		if check {
			_, err := service.ConfiguredWatches(c)
			return err
		}
		if err := becomeOwner(c); err != nil {
			return err
		}
		debug.FreeOSMemory()
		return daemon.Run(cmd.Context(), daemon.Options{Config: c, Reload: load, Serve: serve})
	}
	return cmd
}

// reloadCommand is what the systemd unit runs for a reload.
func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reload-daemon PID", Hidden: true, Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pid, err := strconv.Atoi(args[0])
			if err != nil || pid <= 0 {
				return usageError(cmd, "PID must be the daemon's process id")
			}
			return daemon.Reload(a.config.DataDir, pid)
		},
	}
}

// isolatedCommand is what the daemon starts to run a job that may kill its process.
func (a *app) isolatedCommand() *cobra.Command {
	return &cobra.Command{
		Use: daemon.IsolatedCommand, Hidden: true, Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return daemon.WorkIsolated(cmd.Context(), a.stdin, a.stdout)
		},
	}
}

func (a *app) allowListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "allowlist", Short: "List the releases fit to install, pinned to version and integrity", Args: arguments(0, 0),
		Long: "List every release that is allowed: a fresh pass, or a fresh review that an\napproval covers.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			list, err := s.AllowList(cmd.Context())
			if err != nil {
				return err
			}
			g := render.Grid{Header: []string{"Server", "Version", "State", "Integrity"}, Empty: "No release is allowed."}
			for _, release := range list.Servers {
				g.Add(release.Server, cmp.Or(release.Version, "-"), string(release.State), cmp.Or(release.Integrity, "-"))
			}
			render.Table(a.printer, list, g)
			return nil
		},
	}
}
