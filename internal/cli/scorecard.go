package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
)

func (a *app) scorecardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scorecard SOURCE[@COMMIT]",
		Short: "Grade a repository's conformance to the protocol, from its source",
		Long: `Grade the source in a folder or a git repository on six axes. Nothing from it
runs, no endpoint is contacted, and no server's history is touched.

The scorecard of a commit is filed as a draft, which can be published once the
maintainer has had time to respond. One with an exploitable finding stays
private until you record that the maintainer was told.`,
		Example: "  mcpsonde scorecard ./my-server\n  mcpsonde scorecard https://git.example.com/acme/server@v1.2.0",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, err := prober.ParseOrigin(args[0])
			if err != nil {
				return err
			}
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			if s.Policy, err = a.policy(); err != nil {
				return err
			}
			source, err := s.Prober.ReadSource(cmd.Context(), from.Committed())
			if err != nil {
				return err
			}
			if !source.Retrieved() {
				return errors.New(from.Address() + ": " + source.Repository.Error)
			}
			card, err := s.DraftScorecard(cmd.Context(), source)
			if err != nil {
				return err
			}
			a.printer.Scorecard(card)
			return nil
		},
	}
	a.flags.registerPolicyFile(cmd)
	cmd.AddCommand(
		a.scorecardListCommand(),
		a.scorecardStepCommand(ledger.Respond, "Attach the maintainer's response", "the response", ""),
		a.scorecardStepCommand(ledger.Disclose, "Record that the maintainer was told of an exploitable finding",
			"how they were told", ""),
		a.scorecardStepCommand(ledger.Publish, "Publish a draft whose response window has passed", "a remark", "no remark"),
	)
	return cmd
}

func (a *app) scorecardStepCommand(step ledger.ScorecardStep, short, text, usually string) *cobra.Command {
	var sig trust.Signature
	cmd := &cobra.Command{
		Use: string(step) + " SOURCE[@COMMIT] --text TEXT", Short: short, Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if sig.Reason == "" {
				return usageError(cmd, "--text is required")
			}
			from, err := prober.ParseOrigin(args[0])
			if err != nil {
				return err
			}
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			sig.By = cmp.Or(sig.By, author())
			card, err := s.AdvanceScorecard(cmd.Context(), from.Address(), from.Revision(), step, sig)
			if err != nil {
				return err
			}
			a.printer.Scorecard(card)
			return nil
		},
	}
	cmd.Flags().StringVar(&sig.Reason, "text", usually, text+", in `TEXT` that is kept with the scorecard")
	cmd.Flags().StringVar(&sig.By, "by", "", "`NAME` of who says it (default your user name)")
	return cmd
}

func (a *app) scorecardListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Short: "List the filed scorecards", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			cards, err := s.Scorecards(cmd.Context())
			if err != nil {
				return err
			}
			grid := render.Grid{
				Header: []string{"Source", "Commit", "Grade", "Status", "Respond by"},
				Empty:  "No scorecard has been drafted.",
			}
			for _, c := range cards {
				commit := fmt.Sprintf("%.12s", c.Commit)
				grid.Add(c.Source.Address, commit, render.OrDash(c.Grade), string(c.Status), phrase.Moment(c.RespondBy))
			}
			render.Table(a.printer, cards, grid)
			return nil
		},
	}
}
