package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

func (a *app) reportsCommand() *cobra.Command {
	const most = 1000
	var dismiss string
	cmd := &cobra.Command{
		Use:   "reports [SERVER]",
		Short: "List what guards have withheld, for a decision",
		Long: `List the definitions that guards have withheld and nobody has decided on, oldest
first. To let one through, give its digest to approve.`,
		Example: `  mcpsonde reports npm:example
  mcpsonde approve npm:example --digest 3fa9c1d27be04a55d1c8 --reason 'A paid key unlocks it'
  mcpsonde reports npm:example --dismiss 3fa9c1d27be04a55d1c8`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, open := cmd.Context(), a.reader
			if dismiss != "" {
				if open = a.service; len(args) == 0 {
					return usageError(cmd, "--dismiss needs the server")
				}
			}
			s, err := open(ctx)
			var ref trust.Ref
			if err == nil && len(args) > 0 {
				ref, err = a.ref(ctx, args[0])
			}
			if err == nil && dismiss != "" {
				if err = s.Dismiss(ctx, ref.Server, dismiss); err == nil {
					render.Message(a.printer, map[string]string{"dismissed": dismiss}, "Dismissed. It stays withheld.")
				}
				return err
			}
			if err != nil {
				return err
			}
			reports, err := s.Reports(ctx, ref.Server, most)
			if err == nil {
				a.printer.Reports(reports)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dismiss, "dismiss", "", "take the report with this `DIGEST` off the queue")
	return cmd
}
