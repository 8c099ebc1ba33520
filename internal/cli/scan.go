package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type scanFlags struct {
	list, watch, deep, local bool
	timeout, every           config.Duration
}

func (a *app) scanCommand() *cobra.Command {
	var team guardFlags
	flags := scanFlags{every: config.Duration(service.DefaultEvery)}
	cmd := &cobra.Command{
		Use:   "scan [CONFIG...]",
		Short: "Probe the servers in MCP clients' configuration",
		Long: `Probe every server in the given configuration files or project folders, or else
in those of Claude Desktop, Claude Code and its plugins, Cursor, VS Code,
Windsurf, Codex, Gemini CLI, Copilot CLI, opencode, Zed, Goose and Cline.

No variable is looked up, and a server gets placeholders instead of secrets. A
configured command is run only with --local, and then in the sandbox.`,
		Example: `  mcpsonde scan
  mcpsonde scan --list
  mcpsonde scan .mcp.json --fail-on review`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if team.daemon == "" {
				return a.scan(cmd.Context(), flags, paths)
			}
			probes := flags.watch || flags.deep || flags.local
			if flags.list || probes {
				return usageError(cmd, "--daemon probes nothing, so it takes no --list, --watch, --deep or --local")
			}
			return a.scanAgainst(cmd.Context(), team, paths)
		},
	}
	team.registerDaemon(cmd, "probe nothing, and ask the team's daemon at this `URL` what is allowed")
	a.flags.registerWaivers(cmd)
	set := cmd.Flags()
	set.BoolVar(&flags.list, "list", false, "only list the servers; probe nothing")
	set.BoolVar(&flags.local, "local", false, "also run the entries that start a program on this host, in the sandbox")
	set.BoolVar(&flags.watch, "watch", false, "also have the daemon watch them")
	set.Var(&flags.every, "every", "time between polls, with --watch")
	set.BoolVar(&flags.deep, "deep", false, "probe deeply, as probe --deep does")
	set.Var(&flags.timeout, "timeout", "time allowed to boot and list each (default 30s)")
	return cmd
}

func (a *app) scan(ctx context.Context, flags scanFlags, paths []string) error {
	if !flags.list || flags.watch {
		if _, err := a.service(ctx); err != nil {
			return err
		}
	}
	policy, err := a.policy()
	if err != nil {
		return err
	}
	servers, err := a.configured(paths)
	if errors.Is(err, errNoConfiguration) && flags.list {
		a.note("%s", err)
	} else if err != nil {
		return err
	}
	for i := 0; flags.local && i < len(servers); i++ {
		servers[i] = servers[i].AsProgram()
	}
	switch {
	case len(servers) == 0 && a.outcome.faulted: // which is not the same as having none
	case flags.list:
		entries := make([]clientconfig.Listed, len(servers))
		for i, s := range servers {
			entries[i] = s.List(policy)
		}
		a.printer.Configured(entries)
	default:
		if err := a.probeConfigured(ctx, policy, flags, servers); err != nil {
			return err
		}
	}
	if flags.watch {
		a.watchConfigured(ctx, flags, servers)
	}
	return nil
}

var errNoConfiguration = errors.New("no MCP client's configuration was found: name the file")

// configured reads the given files and folders, or the usual places. A file that
// cannot be read is reported, and the rest still are.
func (a *app) configured(paths []string) ([]clientconfig.Server, error) {
	var files []string
	if len(paths) == 0 {
		files = clientconfig.Find(clientconfig.UsualRoots())
	}
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			found = clientconfig.Find(clientconfig.Roots{Home: path, Project: path})
			if len(found) == 0 {
				a.fail(fmt.Errorf("%s: %w", path, errNoConfiguration))
			}
		}
		files = append(files, found...)
	}
	if len(files)+len(paths) == 0 {
		return nil, errNoConfiguration
	}
	var servers []clientconfig.Server
	for _, file := range files {
		found, err := clientconfig.Read(file)
		a.fail(err)
		servers = append(servers, found...)
	}
	return servers, nil
}

func (a *app) probeConfigured(
	ctx context.Context, policy *policies.Policy, flags scanFlags, servers []clientconfig.Server,
) error {
	var once sync.Map // several clients often start one server alike
	probes := inOrder(servers, func(s clientconfig.Server) (clientconfig.Probed, error) {
		if s.Unmapped != nil || s.Disabled {
			return clientconfig.Probed{}, nil
		}
		r := s.Request
		r.Deep, r.Timeout, r.Progress = flags.deep, time.Duration(flags.timeout), func(step string) { a.note("%s", step) }
		var err error
		if r.Target, err = s.OnThisHost(ctx, a.opened.Prober, r.Progress); err != nil {
			return clientconfig.Probed{}, err
		}
		key := fmt.Sprintf("%#v %q %q %q %q", r.Target, r.Args, r.Env, r.Headers, r.Program)
		probe, _ := once.LoadOrStore(key, sync.OnceValues(func() (none clientconfig.Probed, err error) {
			recorded, err := a.opened.Probe(ctx, r, nil)
			if err != nil {
				return none, err
			}
			judged := a.waived(policy, recorded.Judged)
			return clientconfig.Probed{Report: judged.Report, Waivers: judged.Case.Waivers}, nil
		}))
		return probe.(func() (clientconfig.Probed, error))()
	})
	var reports []clientconfig.Probed
	gaps := map[int]*observation.Failure{}
	for report, err := range probes {
		s := servers[len(reports)]
		switch {
		case errors.Is(err, context.Canceled):
			return err
		case err != nil:
			a.fail(fmt.Errorf("%s in %s: %w", s.Name, s.Source, about(s.Request.Target, err)))
			gaps[len(reports)] = &observation.Failure{
				Code:    observation.NotProbed,
				Message: err.Error(),
				Hint:    "Put that right, and scan again.",
			}
		case s.Disabled && s.Unmapped == nil:
			gaps[len(reports)] = &observation.Failure{
				Code:    observation.NotProbed,
				Message: "it is disabled",
				Hint:    "Probe it with `mcpsonde probe` before enabling it.",
			}
		}
		reports = append(reports, report)
	}
	results := clientconfig.Audit(policy, servers, reports, time.Now())
	for i, r := range results {
		if gaps[i] != nil {
			results[i].Reason = gaps[i]
		}
		if !r.Disabled {
			a.outcome.state(r.State)
		}
		a.outcome.state(r.OwnState)
	}
	a.printer.Scan(results)
	return nil
}

// storableOrder returns what may be kept of an entry, which is all but its secrets.
func storableOrder(s clientconfig.Server) store.Order {
	r := s.Request
	o := store.Order{Target: r.Target.String(), Args: r.Args, Env: r.Env, Headers: map[string]string{}}
	for name, value := range r.Headers {
		if !(prober.Request{Headers: map[string]string{name: value}}).HasSecrets() {
			o.Headers[name] = value
		}
	}
	return o
}

// needsSecret holds for a remote that [storableOrder] is not enough to reach.
func needsSecret(s clientconfig.Server) bool {
	return s.Request.Target.HasSecrets() || len(storableOrder(s).Headers) < len(s.Request.Headers)
}

func (a *app) watchConfigured(ctx context.Context, flags scanFlags, servers []clientconfig.Server) {
	watched := map[string]bool{}
	for _, s := range servers {
		if s.Unmapped != nil || s.Disabled {
			continue
		}
		o := storableOrder(s)
		if needsSecret(s) {
			a.say(
				fmt.Sprintf(
					"%s is not watched, because its secret would have to be stored. Refer to it instead:\nmcpsonde watch add %s -H 'Authorization: Bearer ${env:NAME}'",
					s.Name,
					phrase.ShellWord(o.Target),
				),
			)
			continue
		}
		w, err := a.opened.AddWatch(ctx, config.Watch{
			Target: o.Target, Args: o.Args, Env: o.Env, Headers: o.Headers, Every: flags.every, Timeout: flags.timeout,
			Program: s.Request.Program,
		}, store.FromCLI)
		if err != nil {
			a.fail(fmt.Errorf("watching %s: %w", s.Name, err))
			continue
		}
		watched[w.ID] = true
	}
	if len(watched) == 0 {
		a.note("No watch was added.")
	} else {
		a.note("Watching %s every %s.", phrase.Count(len(watched), "server"), flags.every.String())
		a.noteIdle(ctx, a.opened)
	}
}
