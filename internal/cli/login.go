package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/prober"
)

func (a *app) loginCommand() *cobra.Command {
	var how prober.Login
	wait := config.Duration(5 * time.Minute)
	cmd := &cobra.Command{
		Use:   "login URL",
		Short: "Log in to a remote server with OAuth",
		Long: `Log in to a remote server, in a browser or with client credentials. The tokens
are kept in the data folder, renewed unattended, and used by every later probe
of that URL, the daemon's too.`,
		Example: `  mcpsonde login https://mcp.example.com/mcp
  mcpsonde login https://mcp.example.com/mcp --issuer https://login.example.com \
    --client-credentials --client-id ci --client-secret '${env:SECRET}'`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withRemote(args[0], func(p *prober.Prober, target prober.Target) error {
				tooSlow := errors.New("the login was not completed in " + wait.String())
				ctx, cancel := context.WithTimeoutCause(cmd.Context(), time.Duration(wait), tooSlow)
				defer cancel()
				return a.login(ctx, p, target, how)
			})
		},
	}
	set := cmd.Flags()
	set.StringVar(&how.ClientID, "client-id", "", "`ID` of a client that is already registered")
	set.StringVar(&how.ClientSecret, "client-secret", "",
		"its `SECRET`, best as ${env:NAME} or ${file:PATH} (default $MCPSONDE_CLIENT_SECRET)")
	set.StringVar(&how.ClientMetadata, "client-metadata", "",
		"`URL` of your client ID metadata document, for a server that reads those")
	set.BoolVar(&how.ClientCredentials, "client-credentials", false, "log in as the client itself, with no browser")
	set.StringSliceVar(&how.Scopes, "scope", nil, "ask for this `SCOPE` instead of those that the server suggests")
	set.StringVar(&how.Issuer, "issuer", "",
		"accept only the authorization server at this `URL`, which may be private; needed with a client secret")
	set.IntVar(&how.Port, "port", 0, "`PORT` of the redirect to 127.0.0.1 (default any)")
	set.Var(&wait, "timeout", "time allowed to log in")
	return cmd
}

func (a *app) withRemote(text string, use func(*prober.Prober, prober.Target) error) error {
	if err := becomeOwner(a.config); err != nil {
		return err
	}
	r, err := service.Resolve(store.Order{Target: text})
	if err != nil {
		return err
	}
	p := service.NewProber(a.config)
	defer p.Close()
	return about(r.Target, use(p, r.Target))
}

func (a *app) login(ctx context.Context, p *prober.Prober, target prober.Target, how prober.Login) (err error) {
	if how.ClientSecret, err = config.Expand(how.ClientSecret); err != nil {
		return fmt.Errorf("--client-secret: %w", err)
	}
	if how.ClientSecret == "" && how.ClientID != "" {
		how.ClientSecret = os.Getenv("MCPSONDE_CLIENT_SECRET")
	}
	how.Open = func(address string) {
		a.say("Open this in a browser on this host, or one that reaches its loopback port:\n" + address)
	}
	session, err := p.Login(ctx, target, how)
	if err != nil {
		return err
	}
	sentence := "Logged in to " + session.Server + " through " + session.Issuer + "."
	if !session.Renewable && !session.Expiry.IsZero() {
		sentence += " It gave no refresh token, so this lasts until " + phrase.Moment(session.Expiry) + " UTC."
	}
	render.Message(a.printer, session, sentence)
	return nil
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logout URL", Short: "Delete and revoke a remote server's tokens", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withRemote(args[0], func(p *prober.Prober, target prober.Target) error {
				revoked, err := p.Logout(cmd.Context(), target)
				if err != nil {
					return err
				}
				sentence := "Logged out of " + target.String() + "."
				if !revoked {
					sentence += " The tokens are deleted here, but their issuer did not revoke them."
				}
				render.Message(a.printer, struct {
					Server  string `json:"server"`
					Revoked bool   `json:"revoked"`
				}{target.Server(), revoked}, sentence)
				return nil
			})
		},
	}
}
