package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/catalog"
	"github.com/mcpsonde/mcpsonde/internal/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/permit"
	"github.com/mcpsonde/mcpsonde/internal/render"
	"github.com/mcpsonde/mcpsonde/internal/textfile"
)

// forClients gives the allowlist command its other forms.
func (a *app) forClients(cmd *cobra.Command) *cobra.Command {
	var client string
	flags, plain := guardFlags{grace: defaultGrace}, cmd.RunE
	cmd.Use, cmd.Args = "allowlist [--for claude-code [CONFIG...]]", cobra.ArbitraryArgs
	cmd.Long += `

With --for, print a client's managed settings instead. A command must match those
exactly, so give your team's configuration for the arguments to be taken from it.`
	cmd.Flags().StringVar(&client, "for", "", "print the managed settings of this `CLIENT`: claude-code")
	cmd.Flags().StringVar(&flags.daemon, "daemon", "", "the `URL` that guards are given (default public_url)")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		switch {
		case client == "" && len(files) == 0 && flags.daemon == "":
			return plain(cmd, files)
		case client == "":
			return usageError(cmd, "too many arguments: a configuration and --daemon go with --for")
		case client != "claude-code":
			return usageError(cmd, fmt.Sprintf("--for is %.40q: the one client known is claude-code", client))
		}
		flags.daemon = cmp.Or(flags.daemon, a.config.PublicURL, "http://"+a.config.Listen)
		return a.managedSettings(cmd.Context(), flags, files)
	}
	return cmd
}

func (a *app) managedSettings(ctx context.Context, flags guardFlags, files []string) error {
	s, err := a.reader(ctx)
	if err != nil {
		return err
	}
	team := catalog.Team{Guard: flags.command("mcpsonde")}
	wrapping := clientconfig.Wrapping{Guard: team.Guard, Open: func(server string) bool {
		answer, err := s.Permit(ctx, permit.Question{Server: server})
		return err == nil && answer.Open()
	}}
	for _, file := range files {
		text, err := textfile.Read(file, mostConfiguration)
		if err != nil {
			return err
		}
		result, err := wrapping.Wrap(file, text)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		team.Written, team.Wrapped = append(team.Written, result.Were...), append(team.Wrapped, result.Are...)
	}
	settings, err := (&catalog.Catalog{Ledger: s.Ledger}).Managed(ctx, team)
	if err != nil {
		return err
	}
	for _, skipped := range settings.Skipped {
		a.say(fmt.Sprintf("%s is left out: %s.", skipped.Name, skipped.Reason))
	}
	return render.WriteJSON(a.stdout, settings)
}
