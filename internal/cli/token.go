package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Print the daemon's own token, or manage named ones", Args: arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			if err := becomeOwner(a.config); err != nil {
				return err
			}
			if err := os.MkdirAll(a.config.DataDir, 0o700); err != nil {
				return fmt.Errorf("the data folder: %w", err)
			}
			token, err := access.Token(a.config)
			if err != nil {
				return err
			}
			render.Message(a.printer, struct {
				Token string `json:"token"`
			}{token}, token)
			return nil
		},
	}
	cmd.AddCommand(a.tokenAddCommand(), a.tokenListCommand(), a.tokenRemoveCommand())
	return cmd
}

func (a *app) tokenAddCommand() *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE",
		Short: "Make a token for a person or a program, and print it once",
		Args:  arguments(1, 1),
		Long: `Make a named token. Decisions made with it are kept under its name. Each role
includes those before it:

  read     read everything
  guard    queue a probe of a package and send a guard's reports; safe for every laptop
  probe    queue any probe, and manage watches
  decide   approve, waive, deny and revoke
  admin    manage tokens`,
		Example: "  mcpsonde token add laptops --role guard",
		RunE: func(cmd *cobra.Command, args []string) error {
			if role == "" {
				return usageError(cmd, "--role is required: read, guard, probe, decide or admin")
			}
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			issued, err := s.IssueToken(cmd.Context(), args[0], tokens.Role(role))
			if err != nil {
				return err
			}
			render.Message(a.printer, issued, issued.Token)
			if a.printer.Format == render.Text {
				a.note("Copy it now. Only its hash is kept, so it cannot be shown again.")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&role, "role", "", "`ROLE` of the token: read, guard, probe, decide or admin (required)")
	return cmd
}

func (a *app) tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the named tokens", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			tokens, err := s.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			g := render.Grid{
				Header: []string{"Name", "Role", "Made (UTC)"},
				Empty:  "There is none. Make one with: mcpsonde token add NAME --role ROLE",
			}
			for _, t := range tokens {
				g.Add(t.Name, t.Role, phrase.Moment(t.CreatedAt))
			}
			render.Table(a.printer, struct {
				Tokens []store.Token `json:"tokens"`
			}{tokens}, g)
			return nil
		},
	}
}

func (a *app) tokenRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Aliases: []string{"remove"},
		Short:   "Remove a named token, and end its browser sessions",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			removed, err := s.RemoveToken(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			render.Message(a.printer, removed, "Removed the token "+removed.Name+".")
			return nil
		},
	}
}
