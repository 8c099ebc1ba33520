package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/client/lockfile"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (a *app) checkCommand() *cobra.Command {
	var (
		file    string
		timeout config.Duration
	)
	cmd := &cobra.Command{
		Use:   "check [LOCK FILE]",
		Short: "Fail if a server has drifted from the lock file",
		Long: `Probe each server in the lock file again, and print how it differs. The locked
tree is looked up for advisories too. No database is needed or created.

Exit status: 0 nothing differs; 1 a list differs, the code reaches further, or a
server has a blocking finding that the file does not accept; 3 a server could not
be listed, or OSV did not say whether a package is malware.`,
		Example: `  mcpsonde check
  mcpsonde check --format sarif > mcpsonde.sarif`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				file = args[0]
			}
			return a.check(cmd.Context(), file, time.Duration(timeout))
		},
	}
	cmd.Flags().StringVar(&file, "file", lockfile.DefaultName, "the lock `FILE`")
	cmd.Flags().Var(&timeout, "timeout", "time allowed to boot and list each (default 30s)")
	a.flags.registerPolicyFile(cmd)
	a.flags.registerWaivers(cmd)
	return cmd
}

// proberAndPolicy returns a prober and a policy for a command that keeps no history.
// The caller closes the prober.
func (a *app) proberAndPolicy() (*prober.Prober, *policies.Policy, error) {
	if err := becomeOwner(a.config); err != nil {
		return nil, nil, err
	}
	policy, err := a.policy()
	if err != nil {
		return nil, nil, err
	}
	return service.NewProber(a.config), policy, nil
}

// observe probes without recording. The advisories of the locked releases count too.
func (a *app) observe(
	ctx context.Context, p *prober.Prober, order store.Order, bin string, locked []observation.Component,
) (*observation.Observation, error) {
	r, err := service.Resolve(order)
	if err != nil {
		return nil, err
	}
	r.Program, r.Locked = bin, locked
	r.Progress = func(step string) { a.note("%s", step) }
	o, err := p.Probe(ctx, r)
	return o, about(r.Target, err)
}

func (a *app) check(ctx context.Context, path string, timeout time.Duration) error {
	p, policy, err := a.proberAndPolicy()
	if err != nil {
		return err
	}
	defer p.Close()
	file, err := lockfile.Read(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no lock file %s: make one with `mcpsonde lock TARGET...`", path)
	case err != nil:
		return err
	case len(file.Servers) == 0:
		return fmt.Errorf("%s locks no server, so there is nothing to check", path)
	}
	results := inOrder(file.Servers, func(e lockfile.Entry) (render.Check, error) {
		order := e.Order(filepath.Dir(path))
		order.Timeout = timeout
		o, err := a.observe(ctx, p, order, e.Bin, e.Components())
		if err != nil {
			return render.Check{}, err
		}
		locked := e.Locked()
		committed := policy.UpgradeWaivers(a.waivers.ByServer[o.Server], policies.Case{Observation: o}, policies.AnyEvidence)
		locked.Waivers = append(e.Waivers(policy, o), committed...)
		v := policy.Verify(locked, o)
		probed, texts := policies.Case{Observation: o}, service.TextsIn(nil, o)
		v.Findings, v.Blocking = policies.Show(v.Findings, probed, texts), policies.Show(v.Blocking, probed, texts)
		return render.Check{Verification: v, Target: e.Target}, nil
	})
	drifted := 0
	for c, err := range results {
		if errors.Is(err, context.Canceled) {
			return err
		}
		if err != nil {
			a.fail(err)
			continue
		}
		a.printer.Check(c, path)
		a.outcome.state(c.State)
		if c.State == policies.Fail {
			drifted++
		}
	}
	if drifted > 0 {
		const advice = "To accept what changed, run `mcpsonde lock` and have the file reviewed."
		a.note("%s failed the check against %s. %s", phrase.Count(drifted, "server"), path, advice)
	}
	return nil
}
