package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
)

// viewFlags say which other policies a report holds.
type viewFlags struct {
	asked  []policies.View
	source *prober.Origin
}

func (f *viewFlags) register(cmd *cobra.Command) {
	addViews := func(names string) error {
		views, err := policies.ParseViews(names)
		f.asked = append(f.asked, views...)
		return err
	}
	setSource := func(text string) error {
		from, err := prober.ParseOrigin(text)
		f.source = &from
		return err
	}
	set := cmd.Flags()
	set.Func("policy", "also grade by `NAME`: controls, coverage, quality, scorecard or all (repeatable)", addViews)
	set.Func("source", "read the server's source from this `PATH|URL[@COMMIT]`, for those policies", setSource)
	_ = cmd.RegisterFlagCompletionFunc("policy", cobra.FixedCompletions(
		[]string{policies.Name, "controls", "coverage", "quality", "scorecard", "all"}, cobra.ShellCompDirectiveNoFileComp))
}

// origin returns where a probe is to read the source, or nil if nothing needs it.
func (f *viewFlags) origin() *prober.Origin {
	if f.source == nil && len(f.asked) > 0 {
		return &prober.Origin{}
	}
	return f.source
}

// addSource puts what --source names into evidence that was gathered earlier.
func (a *app) addSource(ctx context.Context, c *policies.Case) (err error) {
	if a.views.source == nil {
		return nil
	}
	p := service.NewProber(a.config)
	defer p.Close()
	c.Observation.Source, err = p.ReadSource(ctx, *a.views.source)
	c.Record.Filing = nil // it was another source's
	return err
}

func (a *app) reviewCommand() *cobra.Command {
	var (
		worked, failed bool
		sig            trust.Signature
	)
	cmd := &cobra.Command{
		Use:   "review SERVER[@VERSION] --worked|--failed",
		Short: "Say whether a server worked for you",
		Long: `Record whether a server worked. The share of people whose latest review says
that it did is part of its score under --policy quality, and of nothing else.`,
		Example: "  mcpsonde review npm:tavily-mcp --worked",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if worked == failed {
				return usageError(cmd, "give either --worked or --failed")
			}
			return a.remark(cmd, &sig, func(s *service.Service, ref trust.Ref) (ledger.Decided, error) {
				return s.Review(cmd.Context(), ref, worked, sig)
			})
		},
	}
	cmd.Flags().BoolVar(&worked, "worked", false, "it did what it says")
	cmd.Flags().BoolVar(&failed, "failed", false, "it did not")
	cmd.Flags().StringVar(&sig.Reason, "reason", "", "a comment, in `TEXT` that is kept with the review")
	cmd.Flags().StringVar(&sig.By, "by", "", "`NAME` of the reviewer (default your user name)")
	return cmd
}

func (a *app) retractCommand() *cobra.Command {
	var (
		undo bool
		sig  trust.Signature
	)
	cmd := &cobra.Command{
		Use:   "retract SERVER[@VERSION] SOURCE --reason TEXT",
		Short: "Set aside one outside source's answer about a release",
		Long: `Work out the coverage verdict, and the other views, without what one source
said about a release. The six checks are not affected: they take a waiver.

SOURCE is one of ` + strings.Join(policies.Retractable(), ", ") + ".",
		Example: "  mcpsonde retract npm:example@1.2.3 osv --reason 'The advisory was withdrawn'",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.remark(cmd, &sig, func(s *service.Service, ref trust.Ref) (ledger.Decided, error) {
				return s.Retract(cmd.Context(), ref, args[1], undo, sig)
			})
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "let the source's answer count again")
	cmd.Flags().StringVar(&sig.Reason, "reason", "", "why, in `TEXT` that is kept with the retraction (required)")
	cmd.Flags().StringVar(&sig.By, "by", "", "`NAME` of who retracts it (default your user name)")
	return cmd
}

// remark records something that leaves the server's state as it is.
func (a *app) remark(
	cmd *cobra.Command,
	sig *trust.Signature,
	record func(*service.Service, trust.Ref) (ledger.Decided, error),
) error {
	s, ref, err := a.stored(cmd.Context(), cmd.Flags().Arg(0))
	if err != nil {
		return err
	}
	sig.By = cmp.Or(sig.By, author())
	decided, err := record(s, ref)
	if err != nil {
		return err
	}
	render.Message(a.printer, decided, describe.Decision(decided.Decision))
	return nil
}
