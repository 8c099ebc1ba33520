package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/render"
	"github.com/mcpsonde/mcpsonde/internal/service"
	"github.com/mcpsonde/mcpsonde/policies"
)

// author returns the person at the keyboard, seeing through sudo.
func author() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	return cmp.Or(os.Getenv("SUDO_USER"), name)
}

// decision makes cmd record a decision about the server in its first argument.
func (a *app) decision(cmd *cobra.Command, decide func(*service.Service, ledger.Ref, ledger.Signature) (ledger.Decided, error)) {
	var sig ledger.Signature
	cmd.Flags().StringVar(&sig.Reason, "reason", "", "why, in `TEXT` that is kept with the decision (required)")
	cmd.Flags().StringVar(&sig.By, "by", "", "`NAME` of who decides (default your user name)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if sig.Reason == "" {
			return usageError(cmd, "--reason is required")
		}
		s, ref, err := a.stored(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		sig.By = cmp.Or(sig.By, author())
		decided, err := decide(s, ref, sig)
		if err != nil {
			return err
		}
		status := decided.Status
		name := render.Name(status.Server, status.Version)
		render.Message(a.printer, decided, fmt.Sprintf("%s. The state of %s is %s.", render.Decision(decided.Decision), name, status.State))
		if (status.State == policies.Fail || status.State == policies.Review) && a.printer.Format == render.Text {
			a.note("To see what still counts:  mcpsonde score %s", shellWord(name))
			a.note("To accept one finding:     mcpsonde waive %s FINDING --reason '…'", shellWord(name))
		}
		return nil
	}
}

func (a *app) approveCommand() *cobra.Command {
	var digest string
	cmd := &cobra.Command{
		Use:   "approve SERVER[@VERSION] --reason TEXT",
		Short: "Accept a release as the baseline, clearing its version findings",
		Long: `Make a release's evidence the baseline. That clears the rug-pulls and new
permissions raised up to it, and no other finding. With --digest, the approval
is refused if the evidence is no longer what you read.`,
		Example: "  mcpsonde approve npm:tavily-mcp@0.2.16 --reason 'The new research tool is expected'",
		Args:    arguments(1, 1),
	}
	cmd.Flags().StringVar(&digest, "digest", "", "`DIGEST` of the evidence that you read, from its report or diff")
	a.decision(cmd, func(s *service.Service, ref ledger.Ref, sig ledger.Signature) (ledger.Decided, error) {
		return s.Approve(cmd.Context(), ref, digest, sig)
	})
	return cmd
}

func (a *app) waiveCommand() *cobra.Command {
	var until string
	cmd := &cobra.Command{
		Use:   "waive SERVER FINDING --reason TEXT",
		Short: "Stop one finding on one server from counting",
		Long: `Stop a finding from counting. It stays in reports, and counts again when its
evidence changes or the waiver ends. FINDING is the id in the report, or the
name of a rule that has just one finding. A later waiver replaces an earlier.`,
		Example: "  mcpsonde waive npm:example 3fa9c1d27be04a55d1c8 --reason 'Runs in a throw-away VM' --until 2027-06-30",
		Args:    arguments(2, 2),
	}
	cmd.Flags().StringVar(&until, "until", "", "last `DATE` that it holds, as 2027-06-30 (UTC) or an RFC 3339 time")
	a.decision(cmd, func(s *service.Service, ref ledger.Ref, sig ledger.Signature) (ledger.Decided, error) {
		end, err := ledger.ParseEnd(until)
		if err != nil {
			return ledger.Decided{}, err
		}
		return s.Waive(cmd.Context(), ref, cmd.Flags().Arg(1), end, sig)
	})
	return cmd
}
