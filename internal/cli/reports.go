package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

func (a *app) reportsCommand() *cobra.Command {
	var (
		dismiss string
		sig     trust.Signature
	)
	cmd := &cobra.Command{
		Use:   "reports [SERVER]",
		Short: "List what guards have withheld, for a decision",
		Long: `List the definitions that guards have withheld and nobody has decided on, oldest
first. To let one through, give its digest to approve. If it has a high or critical
finding, waive that first.`,
		Example: `  mcpsonde reports npm:example
  mcpsonde approve npm:example --digest 3fa9c1d27be04a55d1c8 --reason 'A paid key unlocks it'
  mcpsonde reports npm:example --dismiss 3fa9c1d27be04a55d1c8 --reason 'Nobody needs it'`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case dismiss == "" && sig != trust.Signature{}:
				return usageError(cmd, "--reason and --by go with --dismiss")
			case dismiss == "":
				return a.listReports(cmd.Context(), args)
			case len(args) == 0:
				return usageError(cmd, "--dismiss needs the server")
			default:
				return a.dismissReport(cmd.Context(), args[0], dismiss, sig)
			}
		},
	}
	cmd.Flags().StringVar(&dismiss, "dismiss", "", "take the report with this `DIGEST` off the queue")
	cmd.Flags().StringVar(&sig.Reason, "reason", "", "why it is dismissed, in `TEXT` that is kept with the decision")
	cmd.Flags().StringVar(&sig.By, "by", "", "`NAME` of who dismisses it (default your user name)")
	return cmd
}

func (a *app) listReports(ctx context.Context, args []string) error {
	const most = 1000
	s, err := a.reader(ctx)
	if err != nil {
		return err
	}
	var ref trust.Ref
	if len(args) > 0 {
		if ref, err = a.ref(ctx, args[0]); err != nil {
			return err
		}
	}
	reports, err := s.Reports(ctx, ref.Server, most)
	if err != nil {
		return err
	}
	assessed, err := s.Assess(ctx, reports)
	if err != nil {
		return err
	}
	a.printer.Reports(assessed)
	return nil
}

func (a *app) dismissReport(ctx context.Context, server, digest string, sig trust.Signature) error {
	s, ref, err := a.stored(ctx, server)
	if err != nil {
		return err
	}
	sig.By, sig.Reason = cmp.Or(sig.By, author()), cmp.Or(sig.Reason, trust.NoReason)
	decided, err := s.Dismiss(ctx, ref.Server, digest, sig)
	if err != nil {
		return err
	}
	render.Message(a.printer, struct {
		Dismissed string `json:"dismissed"`
		ledger.Decided
	}{digest, decided}, "Dismissed. "+decided.Notice)
	return nil
}
