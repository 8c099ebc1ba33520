package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/sbom"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (a *app) probeCommand() *cobra.Command {
	var (
		how  orderFlags
		save string
	)
	cmd := &cobra.Command{
		Use:   "probe TARGET... [flags] [-- SERVER ARGS]",
		Short: "Boot or connect to servers, then record and grade them",
		Long: `Boot each package in a sandbox, or connect to each endpoint, then record what
it lists and does, grade it against its history and store the result.
The first probe of a package also runs every install script and calls its tools.

A target is npm:NAME[@VERSION], pypi:NAME[@VERSION], oci:REF, registry:NAME, a
package URL, an http(s) URL, or a folder, .tgz, .whl, .mcpb or server.json.
pypi:NAME[EXTRA]+OTHER also installs an extra, and another package beside it.

With no target, what follows -- is a command that starts a server on this host.
It runs in the sandbox, and sees only a read-only copy of its project.`,
		Example: `  mcpsonde probe npm:@modelcontextprotocol/server-filesystem
  mcpsonde probe --deep ./my-server -- --stdio
  mcpsonde probe -- node dist/index.js
  mcpsonde probe https://mcp.example.com/mcp -H 'Authorization: Bearer ${env:TOKEN}'`,
		Args: arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, serverArgs := splitAtDash(cmd, args)
			if save != "" && len(targets) > 1 {
				return usageError(cmd, "--save holds one observation, so it takes one target")
			}
			if _, err := how.order("", serverArgs); err != nil {
				return err
			}
			return a.probe(cmd.Context(), &how, targets, serverArgs, save)
		},
	}
	how.register(cmd, false)
	a.flags.registerPolicyFile(cmd)
	a.flags.registerWaivers(cmd)
	a.views.register(cmd)
	a.offerAdvice(cmd)
	cmd.Flags().BoolVar(&how.refresh, "refresh", false,
		"resolve the dependencies afresh instead of reusing the installed tree")
	cmd.Flags().StringVar(&save, "save", "", "also write the evidence to `FILE`, for score and diff")
	return cmd
}

func (a *app) probe(ctx context.Context, how *orderFlags, targets, serverArgs []string, save string) error {
	collectLessOften()
	s, err := a.service(ctx)
	if err != nil {
		return err
	}
	policy, err := a.policy()
	if err != nil {
		return err
	}
	results := inOrder(targets, func(target string) (*observation.Observation, error) {
		r, err := a.request(how, target, serverArgs)
		if err != nil {
			return nil, err
		}
		r.Source = a.views.origin()
		o, err := s.Observe(ctx, r)
		return o, about(r.Target, err)
	})
	for o, err := range results {
		var recorded ledger.Recorded
		if err == nil {
			recorded, err = s.File(ctx, o, nil)
		}
		if errors.Is(err, context.Canceled) {
			return err
		}
		if err != nil {
			a.fail(err)
			continue
		}
		judged := a.waived(policy, recorded.Judged)
		a.report(ctx, policy, judged)
		a.nextSteps(recorded)
		if save != "" {
			if err := service.SaveCase(save, judged.Case, recorded.Report.Findings, a.texts(ctx, o)); err != nil {
				return fmt.Errorf("--save: %w", err)
			}
		}
	}
	return nil
}

// report prints a judgement under the policy asked for, and counts its state.
func (a *app) report(ctx context.Context, policy *policies.Policy, j ledger.Judged) {
	if j.Report == nil || j.Report.PolicyDigest != policy.Digest() {
		j.Report = policy.Judge(j.Case)
	}
	a.outcome.state(j.Report.State)
	if a.printer.Format == render.CycloneDX {
		a.fail(a.printSBOM(j.Case.Observation))
		return
	}
	j.Report.Views = policy.Views(j.Case, a.views.asked...)
	j.Report.Findings = policies.Show(j.Report.Findings, j.Case, a.texts(ctx, j.Case.Observation))
	var folder string
	if p := j.Case.Observation.Package; p != nil {
		folder = p.Folder
	}
	a.printer.Report(j.Report, folder, a.advice(ctx, policies.Step{New: j.Case.Observation}))
}

func (a *app) printSBOM(o *observation.Observation) error {
	document, err := sbom.Of(o)
	if err != nil {
		return err
	}
	a.printer.SBOM(document)
	return nil
}

// nextSteps tells a person what the report alone does not.
func (a *app) nextSteps(r ledger.Recorded) {
	if a.printer.Format != render.Text {
		return
	}
	name := phrase.Name(r.Report.Server, r.Report.Version)
	if r.Answer.State != r.Report.State && r.Answer.Reason != nil && r.Answer.Reason.Code == observation.Withdrawn {
		a.note("The stored state of %s is %s: %s", name, r.Answer.State, r.Answer.Reason.Message)
	} else if r.Answer.State != r.Report.State {
		a.note("The stored state of %s stays %s, from a probe with another recipe or depth: mcpsonde score %s", name,
			r.Answer.State, phrase.ShellWord(name))
	}
	if r.Answer.Why.Code == trust.WhyUnchecked {
		a.note("%s is not allowed. %s", name, r.Answer.Why.Message)
	}
	for _, f := range r.Report.Findings {
		if f.Check == policies.VersionBehaviour && trust.Counts(f) && r.Report.Reason == nil {
			a.note("To see what changed:  mcpsonde history %s", phrase.ShellWord(r.Report.Server))
			a.note("To accept it:         %s", approveLine(name, r.Report.Digest))
			return
		}
	}
}

// approveLine is the command that approves exactly the evidence with this digest.
func approveLine(name, digest string) string {
	return fmt.Sprintf("mcpsonde approve %s --digest %s --reason '…'", phrase.ShellWord(name), trust.ShortDigest(digest))
}
