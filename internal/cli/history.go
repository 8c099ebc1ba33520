package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (a *app) historyCommand() *cobra.Command {
	var (
		how      orderFlags
		tool     string
		backfill uint16
	)
	cmd := &cobra.Command{
		Use:     "history SERVER [flags] [-- SERVER ARGS]",
		Short:   "Show a server's releases, oldest first, each with its verdict",
		Example: "  mcpsonde history npm:tavily-mcp --backfill 5\n  mcpsonde history npm:tavily-mcp --tool tavily_search",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			open := a.storedToRead
			if backfill > 0 {
				open = a.stored
			}
			s, ref, err := open(ctx, args[0])
			if err != nil {
				return err
			}
			if backfill > 0 {
				if err := a.backfill(ctx, &how, ref.Server, args[1:], int(backfill)); err != nil {
					return err
				}
			}
			h, err := s.History(ctx, ref.Server, tool)
			if err != nil {
				return err
			}
			a.printer.History(h)
			if len(h.Entries) == 0 {
				a.outcome.state(policies.Insufficient)
			}
			return nil
		},
	}
	how.register(cmd, false)
	cmd.Flags().StringVar(&tool, "tool", "", "follow the tool called `NAME`")
	cmd.Flags().Uint16Var(&backfill, "backfill", 0, "first probe those of the last `N` releases that are not stored")
	return cmd
}

func (a *app) backfill(ctx context.Context, how *orderFlags, server string, serverArgs []string, n int) error {
	r, err := a.request(how, server, serverArgs)
	if err != nil {
		return err
	}
	targets, err := a.opened.LastReleases(ctx, r.Target, n)
	if err != nil {
		return about(r.Target, err)
	}
	results := inOrder(targets, func(t prober.Target) (*observation.Observation, error) {
		release := r
		release.Target = t
		if stored, err := a.opened.Stored(ctx, release); stored != nil || err != nil {
			return nil, about(t, err)
		}
		o, err := a.opened.Observe(ctx, release)
		return o, about(t, err)
	})
	for o, err := range results {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if o != nil && err == nil {
			_, err = a.opened.File(ctx, o, nil)
		}
		a.fail(err)
	}
	return nil
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status [SERVER[@VERSION]]...",
		Short:   "Show stored states, without probing",
		Long:    "Show the stored state of the servers named, or of all, with those that need\nattention first. One that was never probed is insufficient.",
		Example: "  mcpsonde status\n  mcpsonde status npm:tavily-mcp@0.2.16 --format json",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			statuses, err := a.statusesOf(cmd.Context(), s, args)
			if err != nil {
				return err
			}
			a.printer.Statuses(statuses)
			for _, status := range statuses {
				a.outcome.state(status.State)
			}
			if len(args) > 0 || a.printer.Format != render.Text {
				return nil
			}
			if len(statuses) == 0 && a.config.BesideService() {
				a.note("The service keeps its own data: sudo mcpsonde status")
			}
			return a.noteFailingWatches(cmd.Context(), s)
		},
	}
}

func (a *app) statusesOf(ctx context.Context, s *service.Service, names []string) ([]ledger.Status, error) {
	if len(names) == 0 {
		fleet, err := s.Fleet(ctx, ledger.Filter{})
		return fleet.Servers, err
	}
	statuses := make([]ledger.Status, len(names))
	for i, name := range names {
		ref, err := a.ref(ctx, name)
		if err != nil {
			return nil, err
		}
		if statuses[i], err = s.Status(ctx, ref.Server, ref.Version); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}
