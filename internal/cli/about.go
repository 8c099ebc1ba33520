package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/policies"
)

func (a *app) rulesCommand() *cobra.Command {
	var text string
	cmd := &cobra.Command{
		Use: "rules", Short: "Print the rule catalogue", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			policy, err := a.policy()
			switch {
			case err != nil:
				return err
			case cmd.Flags().Changed("explain"):
				return a.explain(policy, text)
			default:
				a.printer.Rules(policy)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&text, "explain", "",
		"show how the injection rules read `TEXT` (- is standard input), instead of the catalogue")
	a.flags.registerPolicyFile(cmd)
	return cmd
}

func (a *app) explain(policy *policies.Policy, text string) error {
	if text == "-" {
		piped, err := textfile.ReadFrom(a.stdin, "stdin", a.config.Limits.ConversationBytes)
		if err != nil {
			return err
		}
		text = string(piped)
	}
	explanation := policy.Explain(text)
	a.printer.Explanation(explanation)
	if len(explanation.Sentences) == 0 {
		a.note("The text has no sentence to read. --explain takes a server's words, and not a rule's id or a file's name.")
	}
	return nil
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the versions of mcpsonde, its policy and its formats", Args: arguments(0, 0),
		Run: func(*cobra.Command, []string) {
			v := struct {
				Version       string `json:"version"`
				PolicyVersion string `json:"policy_version"`
				SchemaVersion int    `json:"schema_version"`
				StoreFormat   int    `json:"store_format"`
				Go            string `json:"go"`
			}{buildinfo.Version(), policies.Version, policies.SchemaVersion, store.Format(), runtime.Version()}
			render.Message(a.printer, v, fmt.Sprintf("mcpsonde %s (policy %s, store format %d, %s %s/%s)",
				v.Version, v.PolicyVersion, v.StoreFormat, v.Go, runtime.GOOS, runtime.GOARCH))
		},
	}
}
