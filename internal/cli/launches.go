package cli

import (
	"math"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

func (a *app) launchesCommand() *cobra.Command {
	query := store.LaunchQuery{}
	cmd := &cobra.Command{
		Use:   "launches [SERVER[@VERSION]]",
		Short: "List who has started a server through a guard",
		Long: `List the launches that guards with a token have told the daemon of, newest first.
They are kept for retention.launches, which is 90 days by default.`,
		Example: "  mcpsonde launches npm:example@1.0.3",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if query.Limit < 0 {
				return usageError(cmd, "--limit must not be negative")
			}
			if query.Limit == 0 {
				query.Limit = math.MaxInt32
			}
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) > 0 {
				ref, err := a.ref(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				query.Server, query.Version = ref.Server, ref.Version
			}
			launches, err := s.Launches(cmd.Context(), query)
			if err != nil {
				return err
			}
			a.printer.Launches(launches)
			return nil
		},
	}
	cmd.Flags().IntVar(&query.Limit, "limit", 0, "list only the newest `N` (default all)")
	return cmd
}
