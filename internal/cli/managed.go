package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/daemon/catalog"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// forClients gives the allowlist command its other forms.
func (a *app) forClients(cmd *cobra.Command) *cobra.Command {
	var client, daemon string
	plain := cmd.RunE
	cmd.Use, cmd.Args = "allowlist [--for claude-code|copilot [CONFIG...]]", cobra.ArbitraryArgs
	cmd.Long += `

With --for, print a client's managed settings instead. A command must match those
exactly, so give your team's configuration for the arguments to be taken from it.
If a guard's address is known, servers are allowed only behind the guard.
Otherwise each allowed release is pinned.`
	cmd.Flags().StringVar(&client, "for", "", "print the managed settings of this `CLIENT`: claude-code or copilot")
	cmd.Flags().StringVar(&daemon, "daemon", "", "the `URL` that guards are given (default public_url)")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		switch {
		case client == "" && len(files) == 0 && daemon == "":
			return plain(cmd, files)
		case client == "":
			return usageError(cmd, "too many arguments: a configuration and --daemon go with --for")
		case client != catalog.ClaudeCode && client != catalog.Copilot:
			return usageError(cmd, fmt.Sprintf("--for is %.40q: use claude-code or copilot", client))
		}
		return a.managedSettings(cmd.Context(), client, cmp.Or(daemon, a.config.PublicURL), files)
	}
	return cmd
}

// teamGuard returns the command of the guard that asks daemon, or else that of the
// first guard among the entries. It is nil for a team with neither.
func teamGuard(daemon string, entries []clientconfig.Server) []string {
	flags := guardFlags{daemon: daemon, grace: defaultGrace}
	for _, entry := range entries {
		if flags.daemon == "" && flags.lock == "" {
			flags.daemon, flags.lock = entry.GuardAuthority()
		}
	}
	if flags.daemon == "" && flags.lock == "" {
		return nil
	}
	return flags.command("mcpsonde")
}

// enforced returns a file's entries, each behind a guard that enforces if it can be.
// One that only audits would start any release, so it is wrapped afresh.
func enforced(file string, wrapping clientconfig.Wrapping) ([]clientconfig.Server, error) {
	text, err := textfile.Read(file, maxConfiguration)
	if err != nil {
		return nil, err
	}
	bare, err := clientconfig.Unwrap(file, text)
	if err != nil {
		return nil, err
	}
	wrapped, err := wrapping.Wrap(file, bare.Text)
	if err != nil {
		return nil, err
	}
	for i, written := range bare.Were {
		if written.Guarded {
			wrapped.Are[i] = written
		}
	}
	return wrapped.Are, nil
}

func (a *app) managedSettings(ctx context.Context, client, daemon string, files []string) error {
	s, err := a.reader(ctx)
	if err != nil {
		return err
	}
	team := catalog.Team{Client: client}
	for _, file := range files {
		entries, err := clientconfig.Read(file)
		if err != nil {
			return err
		}
		team.Written = append(team.Written, entries...)
	}
	team.Guard = teamGuard(daemon, team.Written)
	if team.Guard == nil {
		team.Wrapped = team.Written
		a.note("No guard's address is known, so each release is allowed pinned. If you use the guard, give --daemon.")
	} else {
		wrapping := clientconfig.Wrapping{Guard: team.Guard, Open: func(server string) bool {
			answer, err := s.Permit(ctx, permit.Question{Server: server})
			return err == nil && answer.Open()
		}}
		for _, file := range files {
			entries, err := enforced(file, wrapping)
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			team.Wrapped = append(team.Wrapped, entries...)
		}
	}
	settings, err := (&catalog.Catalog{Ledger: s.Ledger}).Managed(ctx, team)
	if err != nil {
		return err
	}
	for _, skipped := range settings.Skipped {
		a.say(fmt.Sprintf("%s is left out: %s.", skipped.Name, skipped.Reason))
	}
	for _, name := range settings.Unguarded {
		a.say(name + " is allowed with no guard, since `guard wrap` cannot put one round it.")
	}
	return visible.WriteJSON(a.stdout, settings)
}
