package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (a *app) diffCommand() *cobra.Command {
	var (
		how      orderFlags
		from, to int64
		code     bool
	)
	cmd := &cobra.Command{
		Use:   "diff [OLD] NEW [flags] [-- SERVER ARGS]",
		Short: "Compare two versions and give a verdict",
		Long: `Compare two targets or saved files. A release that is not stored yet is probed.
With one stored server, show the step that led to it, without probing.

Verdicts: unchanged, changed, new_permission, rug_pull, insufficient.`,
		Example: `  mcpsonde diff npm:tavily-mcp@0.2.15 npm:tavily-mcp@0.2.16
  mcpsonde diff npm:tavily-mcp --code
  mcpsonde diff before.json after.json --format markdown
  mcpsonde diff https://mcp.example.com/mcp --from 1 --to 3`,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			sides, serverArgs := splitAtDash(cmd, args)
			var (
				step policies.Step
				err  error
			)
			switch {
			case len(sides) == 1 && isStored(sides[0]):
				step, err = a.storedStep(cmd.Context(), sides[0], from, to)
			case len(sides) == 1:
				err = usageError(cmd, "a file needs another to be compared with")
			case from != 0 || to != 0:
				err = usageError(cmd, "--from and --to go with one server")
			default:
				step, err = a.observedStep(cmd.Context(), &how, sides, serverArgs)
			}
			if err != nil {
				return err
			}
			policy, err := a.policy()
			if err != nil {
				return err
			}
			c := policy.Compare(step.Old, step.New)
			texts := a.texts(cmd.Context(), step.Old, step.New)
			c.Findings = policies.Show(c.Findings, policies.Case{Observation: step.New}, texts)
			c.ReadCode(texts, policies.DetailOf(code, a.printer.Verbose))
			a.printer.Comparison(c, a.advice(cmd.Context(), step))
			a.outcome.verdict(c.Verdict)
			if len(sides) == 1 {
				return a.offerApproval(cmd.Context(), c)
			}
			return nil
		},
	}
	how.register(cmd, false)
	a.flags.registerPolicyFile(cmd)
	a.offerAdvice(cmd)
	cmd.Flags().BoolVar(&code, "code", false, "also print how the package's own files changed, as a unified diff")
	cmd.Flags().Int64Var(&from, "from", 0, "the earlier `POINT` of one server's history")
	cmd.Flags().Int64Var(&to, "to", 0, "the later `POINT` of one server's history")
	return cmd
}

// texts reads the code that came with some observations, or else is in the store.
func (a *app) texts(ctx context.Context, observations ...*observation.Observation) observation.Texts {
	if a.opened == nil {
		return service.TextsIn(nil, observations...)
	}
	return service.TextsIn(a.opened.Texts(ctx), observations...)
}

// offerApproval says how to accept a flagged step, if its evidence still awaits a decision.
func (a *app) offerApproval(ctx context.Context, c *policies.Comparison) error {
	if a.printer.Format != render.Text || c.Verdict != policies.RugPull && c.Verdict != policies.NewPermission {
		return nil
	}
	status, err := a.opened.Status(ctx, c.New.Server, c.New.Version)
	if err == nil && !status.Approved && status.Digest == c.New.Digest {
		a.note("To accept it: %s", approveLine(phrase.Name(status.Server, status.Version), status.Digest))
	}
	return err
}

func (a *app) storedStep(ctx context.Context, server string, from, to int64) (policies.Step, error) {
	s, ref, err := a.stored(ctx, server)
	if err != nil {
		return policies.Step{}, err
	}
	ref.Point = to
	pair, err := s.Pair(ctx, trust.Ref{Server: ref.Server, Point: from}, ref)
	return pair.Step, err
}

func (a *app) observedStep(
	ctx context.Context,
	how *orderFlags,
	sides, serverArgs []string,
) (step policies.Step, err error) {
	if slices.ContainsFunc(sides, func(arg string) bool { return !isSaved(arg) }) {
		if _, err := a.service(ctx); err != nil {
			return step, err
		}
	}
	// One after the other, so that two states of one name enter its history in order.
	if step.Old, err = a.side(ctx, how, sides[0], serverArgs); err != nil {
		return step, err
	}
	step.New, err = a.side(ctx, how, sides[1], serverArgs)
	return step, err
}

// isSaved tells a saved observation or tool list from something to probe.
func isSaved(arg string) bool {
	if _, err := os.Stat(arg); err != nil {
		return arg == "-"
	}
	t, err := prober.ParseTarget(arg)
	return err != nil || onlyNamedLikeEntry(t)
}

func (a *app) side(
	ctx context.Context,
	how *orderFlags,
	arg string,
	serverArgs []string,
) (*observation.Observation, error) {
	if isSaved(arg) || strings.HasPrefix(arg, "local:") {
		judged, err := a.evidence(ctx, arg)
		if err != nil {
			return nil, err
		}
		// A saved file may spell its server otherwise than the other side does.
		o := *judged.Case.Observation
		o.Server = prober.CanonicalServer(o.Server)
		return &o, nil
	}
	r, err := a.request(how, arg, serverArgs)
	if err != nil {
		return nil, err
	}
	o, err := a.opened.Observation(ctx, r)
	if errors.Is(err, context.Canceled) {
		return nil, err
	}
	return o, about(r.Target, err)
}
