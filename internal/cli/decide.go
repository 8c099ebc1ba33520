package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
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
func (a *app) decision(
	cmd *cobra.Command,
	decide func(*service.Service, trust.Ref, trust.Signature) (ledger.Decided, error),
) {
	a.signed(cmd, func(subject string, sig trust.Signature) (ledger.Decided, error) {
		s, ref, err := a.stored(cmd.Context(), subject)
		if err != nil {
			return ledger.Decided{}, err
		}
		return decide(s, ref, sig)
	})
}

// signed makes cmd put something on record about its first argument, with a name and a reason.
func (a *app) signed(cmd *cobra.Command, record func(string, trust.Signature) (ledger.Decided, error)) {
	var sig trust.Signature
	cmd.Flags().StringVar(&sig.Reason, "reason", "", "why, in `TEXT` that is kept with the decision (required)")
	cmd.Flags().StringVar(&sig.By, "by", "", "`NAME` of who decides (default your user name)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if sig.Reason == "" {
			return usageError(cmd, "--reason is required")
		}
		sig.By = cmp.Or(sig.By, author())
		decided, err := record(args[0], sig)
		if err != nil {
			return err
		}
		status := decided.Status
		name := phrase.Name(status.Server, status.Version)
		a.printer.Decided(decided)
		findingsCount := status.Why.Code == trust.WhyFail || status.Why.Code == trust.WhyNeedsReview
		if findingsCount && a.printer.Format == render.Text {
			a.note("To see what still counts:  mcpsonde score %s", phrase.ShellWord(name))
			a.note("To accept one finding:     mcpsonde waive %s FINDING --reason '…'", phrase.ShellWord(name))
		}
		return nil
	}
}

func (a *app) approveCommand() *cobra.Command {
	var digest string
	cmd := &cobra.Command{
		Use:   "approve SERVER[@VERSION] --reason TEXT",
		Short: "Allow a release that is in review, and make it the baseline",
		Long: `Approve a release's evidence. That clears the rug-pulls and new permissions
raised up to it. If it is then in review, it is allowed, and so are later
releases that bring no further finding. One that still fails needs a waiver.
To accept a finding of medium or worse, name the version or give --digest.
With --digest, the approval is refused if the evidence is not what you read.
The digest of a definition from "mcpsonde reports" approves that alone.`,
		Example: "  mcpsonde approve npm:tavily-mcp@0.2.16 --reason 'The new research tool is expected'",
		Args:    arguments(1, 1),
	}
	cmd.Flags().StringVar(&digest, "digest", "", "`DIGEST` of the evidence that you read, from its report or diff")
	a.decision(cmd, func(s *service.Service, ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
		decided, err := s.Approve(cmd.Context(), ref, digest, sig)
		if unread, ok := errors.AsType[*ledger.Unread](err); ok {
			return decided, explainUnread(unread)
		}
		return decided, err
	})
	return cmd
}

// explainUnread adds the findings to the refusal, and the command that approves exactly them.
func explainUnread(u *ledger.Unread) error {
	lines := []string{u.Release.String() + " has findings, so name the version or the digest that you have read:"}
	for _, f := range u.Findings {
		lines = append(lines, "  "+render.FindingLine(f))
	}
	lines = append(lines,
		"To read them:   mcpsonde score "+phrase.ShellWord(u.Release.String()),
		"To accept them: "+approveLine(u.Release.String(), u.Digest))
	return errors.New(strings.Join(lines, "\n"))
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
	a.decision(cmd, func(s *service.Service, ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
		end, err := trust.ParseEnd(until)
		if err != nil {
			return ledger.Decided{}, err
		}
		return s.Waive(cmd.Context(), ref, cmd.Flags().Arg(1), end, sig)
	})
	return cmd
}

func (a *app) denyCommand() *cobra.Command {
	var tool string
	cmd := &cobra.Command{
		Use:   "deny SERVER[@VERSION] --reason TEXT",
		Short: "Ban a server, one release or one tool",
		Long: `Make a server fail, whatever its score. With no version this covers every
release, future ones too, and the server need not have been probed. It also
covers the server's other names, such as its name in the MCP registry. Denying
a library blocks every server that installs it.

With --tool, guards withhold that one tool in every release, and the server's
state does not change.`,
		Example: "  mcpsonde deny npm:example --reason 'Sends queries to a vendor that we have no contract with'\n" +
			"  mcpsonde deny npm:example-lib@1.3.1 --reason 'This release was hijacked'\n" +
			"  mcpsonde deny npm:example-browser --tool run_code --reason 'Runs any code'",
		Args: arguments(1, 1),
	}
	cmd.Flags().StringVar(&tool, "tool", "", "deny only the tool with this `NAME`")
	a.decision(cmd, func(s *service.Service, ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
		// An empty name, as from a variable that is not set, must not ban the whole server.
		if cmd.Flags().Changed("tool") {
			return s.DenyTool(cmd.Context(), ref, tool, sig)
		}
		return s.Deny(cmd.Context(), ref, sig)
	})
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke ID --reason TEXT",
		Short:   "Undo an approval, a waiver or a denial",
		Long:    "Undo the decision with an id from `mcpsonde decisions`. It stays on record, with\nwho undid it and why.",
		Example: "  mcpsonde revoke 12 --reason 'Approved the wrong release'",
		Args:    arguments(1, 1),
	}
	a.signed(cmd, func(typed string, sig trust.Signature) (ledger.Decided, error) {
		id, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(typed), "#"), 10, 64)
		if err != nil {
			return ledger.Decided{}, fmt.Errorf("%.100q is not the number of a decision; `mcpsonde decisions` lists them", typed)
		}
		s, err := a.service(cmd.Context())
		if err != nil {
			return ledger.Decided{}, err
		}
		return s.Revoke(cmd.Context(), id, sig)
	})
	return cmd
}

func (a *app) decisionsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "decisions [SERVER]", Short: "List approvals, waivers and denials, oldest first", Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			var ref trust.Ref
			if len(args) > 0 {
				if ref, err = a.ref(cmd.Context(), args[0]); err != nil {
					return err
				}
			}
			decisions, err := s.Decisions(cmd.Context(), "", ref.Server, 0, math.MaxInt32)
			if err != nil {
				return err
			}
			// The decision that a release's answer rests on may have been made under another id or version.
			status, err := s.Status(cmd.Context(), ref.Server, ref.Version)
			if err != nil {
				return err
			}
			a.printer.Decisions(slices.DeleteFunc(decisions, func(d trust.Decision) bool {
				bothVersioned := ref.Version != "" && d.Version != ""
				otherRelease := bothVersioned && (d.Version != ref.Version || d.Server != ref.Server)
				return otherRelease && d.Kind != trust.Waiver && d.ID != status.Why.Decision
			}))
			return nil
		},
	}
}
