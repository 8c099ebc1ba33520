package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/client/guard"
	"github.com/mcpsonde/mcpsonde/internal/client/install"
	"github.com/mcpsonde/mcpsonde/prober"
)

const defaultGrace = config.Duration(24 * time.Hour)

// guardFlags are those that `guard wrap` hands on to each guard.
type guardFlags struct {
	daemon, lock, tokenFile string
	strict, audit           bool
	grace                   config.Duration
}

func (f *guardFlags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	f.registerDaemon(cmd, "ask the team's daemon at this `URL`")
	set.StringVar(&f.lock, "lock", "", "allow what this lock `FILE` holds")
	set.BoolVar(&f.strict, "strict", false, "withhold every difference, even a harmless one")
	set.BoolVar(&f.audit, "audit", false, "refuse, pin and withhold nothing; only report")
	f.grace = defaultGrace
	set.Var(&f.grace, "grace", "how long the daemon's last answer counts while it is away")
}

func (f *guardFlags) registerDaemon(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVar(&f.daemon, "daemon", "", usage)
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "read the daemon's token from this `FILE`, not MCPSONDE_TOKEN")
}

func (a *app) guardCommand() *cobra.Command {
	var (
		flags   guardFlags
		how     orderFlags
		fromEnv []string
	)
	cmd := &cobra.Command{
		Use:   "guard --daemon URL|--lock FILE [flags] (URL | -- COMMAND...)",
		Short: "Run a server for a client, only as it was allowed",
		Long: `Stand between an MCP client and a server. The server starts only if it is allowed,
and a package runs as the very tree that was probed, whatever has been published
since. While it runs, any tool, prompt, resource or instruction that would be a
rug-pull or a new permission is kept from the client, and so is a tool that is
denied. A denial, a revocation or a malware record stops the server within a
minute. The guard is no sandbox.

Exit status: the server's own; 1 it is not allowed; 3 it is unknown.`,
		Example: `  mcpsonde guard --daemon https://mcpsonde.example.com -- npx -y tavily-mcp
  mcpsonde guard --lock mcpsonde.lock https://mcp.example.com/mcp
  mcpsonde guard wrap .mcp.json --daemon https://mcpsonde.example.com --write`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			g := guard.Guard{
				Strict: flags.strict, Audit: flags.audit, RecheckEvery: time.Duration(a.config.GuardRecheck),
				Env: os.Environ(), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr,
				Trees: install.Cache{
					Dir:      filepath.Join(a.guardCache(), "trees"),
					MaxBytes: a.config.Retention.CacheBytes, MaxAge: time.Duration(a.config.Retention.CacheAge),
				},
			}
			dash := cmd.ArgsLenAtDash()
			switch {
			case dash == 0 && len(args) > 0 && len(how.headers)+len(fromEnv) == 0:
				g.Command = args
			case dash < 0 && len(args) == 1 && strings.HasPrefix(strings.ToLower(args[0]), "http"):
				if g.Address, g.Headers, err = guardedRemote(args[0], how, fromEnv); err != nil {
					return err
				}
			default:
				return usageError(cmd, "give either a remote's URL, with any headers, or a command after --")
			}
			if g.Authority, err = a.authority(cmd, flags); err != nil {
				return err
			}
			if g.Client, err = guard.NewClient(a.config.CAFile); err != nil {
				return err
			}
			exit, err := g.Run(cmd.Context())
			if err != nil {
				return err
			}
			a.guarded = &exit
			return nil
		},
	}
	flags.register(cmd)
	set := cmd.Flags()
	set.StringArrayVarP(&how.headers, "header", "H", nil,
		"send the remote the header `'K: V'`; V may hold ${env:NAME} or ${file:PATH}")
	set.StringArrayVar(&fromEnv, "header-from-env", nil, "send the header `NAME` that is in MCPSONDE_HEADER_NAME")
	set.String("was", "", "how the entry was written, for unwrap")
	_ = set.MarkHidden("was") // it was declared just now
	cmd.AddCommand(a.wrapCommand(), a.unwrapCommand())
	return cmd
}

// guardedRemote looks up the secrets that a remote's address and headers refer to.
func guardedRemote(address string, how orderFlags, fromEnv []string) (string, map[string]string, error) {
	order, err := how.order(address, nil)
	if err != nil {
		return "", nil, err
	}
	if address, err = config.Expand(address); err != nil {
		return "", nil, err
	}
	if target, err := prober.ParseTarget(address); err != nil || target.Kind() != prober.KindRemote {
		return "", nil, errors.New("the remote is not a valid URL: write it as https://HOST/PATH")
	}
	for name, value := range order.Headers {
		if order.Headers[name], err = config.Expand(value); err != nil {
			return "", nil, err
		}
	}
	for _, name := range fromEnv {
		variable := clientconfig.HeaderVariable(name)
		value, set := os.LookupEnv(variable)
		if !set || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return "", nil, fmt.Errorf("--header-from-env needs %s to hold the header's value, on one line", variable)
		}
		order.Headers[name] = value
	}
	return strings.TrimSpace(address), order.Headers, nil
}

func (a *app) authority(cmd *cobra.Command, f guardFlags) (guard.Authority, error) {
	switch {
	case (f.daemon == "") == (f.lock == ""):
		return nil, usageError(cmd, "give either --daemon URL or --lock FILE")
	case f.lock != "":
		return guard.Lock(f.lock), nil
	}
	return a.teamDaemon(f)
}

// isDaemonURL holds for an http or https URL with no credentials and no query, to which a route can be appended.
func isDaemonURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return false
	}
	isWeb := u.Scheme == "http" || u.Scheme == "https"
	return isWeb && u.User == nil && u.RawQuery == ""
}

func (a *app) teamDaemon(f guardFlags) (_ *guard.Daemon, err error) {
	if !isDaemonURL(f.daemon) {
		return nil, errors.New("--daemon takes the daemon's address, such as https://mcpsonde.example.com")
	}
	d := &guard.Daemon{
		URL: strings.TrimRight(f.daemon, "/"), Token: os.Getenv("MCPSONDE_TOKEN"), Grace: time.Duration(f.grace),
		Say: func(text string) { a.say("mcpsonde guard: " + text) }, Audit: f.audit,
	}
	if f.tokenFile != "" {
		// A client starts the guard with no shell to expand the ~.
		file := config.ResolvePath(".", f.tokenFile)
		d.ReadToken = func() (string, error) { return config.Secret("file", file) }
		if d.Token, err = d.ReadToken(); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	d.Token = strings.TrimSpace(d.Token)
	if !httpguts.ValidHeaderFieldValue(d.Token) {
		return nil, errors.New("the daemon's token must be one line")
	}
	d.Memory = a.guardCache()
	d.Client, err = guard.NewClient(a.config.CAFile)
	return d, err
}

// guardCache returns the folder in which guards keep answers and trees.
func (a *app) guardCache() string {
	caches, _ := os.UserCacheDir() // then the configured folder serves
	return filepath.Join(cmp.Or(caches, a.config.CacheDir), "mcpsonde", "guard")
}
