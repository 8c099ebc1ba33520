package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (a *app) scoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "score FILE|SERVER[@VERSION]...",
		Short: "Grade a saved tool list or stored evidence, offline",
		Long: `Grade evidence without probing, and store nothing. A file is one from
probe --save, a tools/list result, its JSON-RPC envelope or a plain array of
tools; - is standard input.`,
		Example: "  mcpsonde score tools.json\n  mcpsonde score npm:tavily-mcp@0.2.16 --format sarif",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.ContainsFunc(args, isStored) {
				if _, err := a.service(cmd.Context()); err != nil {
					return err
				}
			}
			policy, err := a.policy()
			if err != nil {
				return err
			}
			for _, arg := range args {
				judged, err := a.evidence(cmd.Context(), arg)
				if err != nil {
					a.fail(err)
					continue
				}
				if err := a.addSource(cmd.Context(), &judged.Case); err != nil {
					a.fail(err)
					continue
				}
				a.report(cmd.Context(), policy, a.waived(policy, judged))
			}
			return nil
		},
	}
	a.flags.registerPolicyFile(cmd)
	a.flags.registerWaivers(cmd)
	a.views.register(cmd)
	a.offerAdvice(cmd)
	return cmd
}

// isStored tells what is looked up in the store from the name of a saved file.
func isStored(arg string) bool {
	_, err := os.Stat(arg)
	return err != nil && strings.Contains(arg, ":") || isLocal(arg)
}

// evidence reads a saved file, or a server's stored evidence.
func (a *app) evidence(ctx context.Context, arg string) (ledger.Judged, error) {
	if !isStored(arg) {
		c, err := service.ReadCase(arg, a.stdin, a.config.Limits)
		if errors.Is(err, os.ErrNotExist) && filepath.Ext(arg) == "" {
			err = fmt.Errorf("%w; a stored server goes by its id, such as npm:NAME, and `mcpsonde status` lists them", err)
		}
		return ledger.Judged{Case: c}, err
	}
	ref, err := a.ref(ctx, arg)
	if err != nil {
		return ledger.Judged{}, err
	}
	judged, err := a.opened.Report(ctx, ref)
	if trust.Is(err, trust.Unknown) {
		return ledger.Judged{Case: policies.Case{Observation: &observation.Observation{
			Server: ref.Server, Version: ref.Version, Failure: trust.NotProbed(),
		}}}, nil
	}
	return judged, err
}
