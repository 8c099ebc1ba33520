package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/cli/waivers"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
)

func (f *globalFlags) registerWaivers(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.waivers, "waivers", "", "YAML `FILE` of findings that do not count, for this result only")
}

func (a *app) readWaivers() (err error) {
	if a.flags.waivers == "" {
		return nil
	}
	if a.waivers, err = waivers.Read(a.flags.waivers, time.Now()); err != nil {
		return fmt.Errorf("--waivers: %w", err)
	}
	for _, w := range a.waivers.Ended {
		a.note("The waiver of %s in %s has ended: it held until %s.", w.Finding, a.flags.waivers, phrase.End(w.Until))
	}
	return nil
}

// waived judges a server again if the file of waivers names it. Nothing is stored.
func (a *app) waived(policy *policies.Policy, j ledger.Judged) ledger.Judged {
	if more := a.waivers.ByServer[prober.CanonicalServer(j.Case.Observation.Server)]; len(more) > 0 {
		j.Case.Waivers = slices.Concat(j.Case.Waivers, policy.UpgradeWaivers(more, j.Case, policies.AnyEvidence))
		j.Report = policy.Judge(j.Case)
	}
	return j
}
