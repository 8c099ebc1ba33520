package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

func (a *app) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch add|rm|ls",
		Short: "Choose the servers that the daemon keeps probing",
		RunE:  func(cmd *cobra.Command, _ []string) error { return usageError(cmd, "say add, rm or ls") },
	}
	cmd.AddCommand(a.watchAddCommand(), a.watchRemoveCommand(), a.watchListCommand())
	return cmd
}

func (a *app) watchAddCommand() *cobra.Command {
	var how orderFlags
	every := config.Duration(service.DefaultEvery)
	cmd := &cobra.Command{
		Use:   "add TARGET... [flags] [-- SERVER ARGS]",
		Short: "Probe each new release of a package, or a remote on an interval",
		Long: `Have the daemon probe each new release of a package, or a remote on an interval.
A running daemon takes it up within a second.

Secrets are not stored. Refer to them as ${env:NAME}, ${file:PATH} or
${credential:NAME}, and the daemon looks them up for each probe.`,
		Example: `  mcpsonde watch add npm:tavily-mcp
  mcpsonde watch add https://mcp.example.com/mcp --every 1h -H 'Authorization: Bearer ${credential:example}'`,
		Args: arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, serverArgs := splitAtDash(cmd, args)
			o, err := how.order("", serverArgs)
			if err != nil {
				return err
			}
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			for _, target := range targets {
				w, err := s.AddWatch(cmd.Context(), config.Watch{
					Target: target, Args: o.Args, Env: o.Env, Headers: o.Headers, Every: every, Timeout: how.timeout, Deep: &o.Deep,
				}, store.FromCLI)
				if err != nil {
					a.fail(err)
					continue
				}
				render.Message(a.printer, w, "Watching "+w.Order.Target+" every "+every.String()+".")
			}
			a.noteIdle(cmd.Context(), s)
			return nil
		},
	}
	how.register(cmd, true)
	cmd.Flags().Var(&every, "every", "time between polls")
	return cmd
}

// noteIdle warns that nothing will come of a watch while no daemon runs.
func (a *app) noteIdle(ctx context.Context, s *service.Service) {
	alive, err := s.LeaseHolders(ctx, time.Now())
	idle := err == nil && len(alive) == 0
	if !idle || a.printer.Format != render.Text || a.outcome.faulted {
		return
	}
	switch {
	case a.config.OfService():
		a.note("The service is not running. Start it with: sudo systemctl start mcpsonde")
	case a.config.BesideService():
		a.note("No daemon is running on this data folder. Use sudo for the service's, or start one with: mcpsonde serve")
	default:
		a.note("No daemon is running on this data folder. Start one with: mcpsonde serve")
	}
}

// noteFailingWatches warns that states are missing or going stale.
func (a *app) noteFailingWatches(ctx context.Context, s *service.Service) error {
	watches, err := s.Watches(ctx, "", 0)
	if slices.ContainsFunc(watches, func(w ledger.WatchStatus) bool { return w.Error != "" }) {
		a.note("Not every watch can be polled. To see why: mcpsonde watch ls")
	}
	return err
}

func (a *app) watchRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm TARGET|ID...",
		Aliases: []string{"remove"},
		Short:   "Stop watching; the history stays",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			for _, name := range args {
				removed, err := s.RemoveWatches(cmd.Context(), name)
				if err != nil {
					a.fail(err)
					continue
				}
				for _, w := range removed {
					render.Message(a.printer, w, "No longer watching "+w.Order.Target+".")
				}
			}
			return nil
		},
	}
}

func (a *app) watchListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the watches", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			watches, err := s.Watches(cmd.Context(), "", 0)
			if err != nil {
				return err
			}
			byTarget := func(a, b ledger.WatchStatus) int { return cmp.Compare(a.Order.Target, b.Order.Target) }
			slices.SortStableFunc(watches, byTarget)
			g := render.Grid{
				Header: []string{"ID", "Target", "Every", "From", "Polled (UTC)", "Problem"},
				Empty:  "Nothing is watched. Add a server with: mcpsonde watch add TARGET",
			}
			for _, w := range watches {
				polled := "never"
				if !w.PolledAt.IsZero() {
					polled = phrase.Moment(w.PolledAt)
				}
				target := strings.TrimSpace(w.Order.Target + " " + describe.Order(w.Order))
				var problem string
				if w.Problem != nil {
					problem = strings.TrimSuffix(w.Problem.Message, ".") + ". " + w.Problem.Hint
				}
				g.Add(w.ID, target, config.Duration(w.Every).String(), string(w.Origin), polled, problem)
			}
			render.Table(a.printer, struct {
				Watches []ledger.WatchStatus `json:"watches"`
			}{watches}, g)
			if len(watches) > 0 {
				a.noteIdle(cmd.Context(), s)
			}
			return nil
		},
	}
}
