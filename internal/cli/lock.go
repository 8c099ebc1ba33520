package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/client/lockfile"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// locker is one run of the lock command.
type locker struct {
	*app
	how                        orderFlags
	path                       string
	clients, approved, accepts bool

	prober *prober.Prober
	policy *policies.Policy
	file   *lockfile.File
}

func (a *app) lockCommand() *cobra.Command {
	l := &locker{app: a}
	cmd := &cobra.Command{
		Use:   "lock [TARGET|CONFIG...] [flags] [-- SERVER ARGS]",
		Short: "Write approved manifests to a file for check",
		Long: `Probe the given targets, or the servers in the given client configurations, and
write what they list to a file to review and commit. Other entries stay.

With no argument, the servers already in the file are probed again; if there is
no file yet, it is written from what the store has approved.`,
		Example: `  mcpsonde lock npm:tavily-mcp@0.2.16 .mcp.json
  mcpsonde lock https://mcp.example.com/mcp -H 'Authorization: Bearer ${env:TOKEN}'
  mcpsonde lock --approved`,
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, serverArgs := splitAtDash(cmd, args)
			if len(targets) == 0 && (len(serverArgs)+len(l.how.env)+len(l.how.headers) > 0 || l.how.deep) {
				return usageError(cmd, "--env, --header, --deep and a server's arguments need a target")
			}
			return l.run(cmd.Context(), targets, serverArgs)
		},
	}
	l.how.register(cmd, false)
	a.flags.registerPolicyFile(cmd)
	set := cmd.Flags()
	set.StringVar(&l.path, "file", lockfile.DefaultName, "the lock `FILE`")
	set.BoolVar(&l.clients, "clients", false, "lock the servers of every client configuration that scan finds")
	set.BoolVar(&l.approved, "approved", false, "lock the store's fresh passes and approved reviews, without probing")
	set.BoolVar(&l.accepts, "accept-findings", false, "lock a server that fails, and record its findings as accepted")
	return cmd
}

func (l *locker) run(ctx context.Context, targets, serverArgs []string) (err error) {
	if l.prober, l.policy, err = l.proberAndPolicy(); err != nil {
		return err
	}
	defer l.prober.Close()
	if l.file, err = lockfile.ReadOrNew(l.path); err != nil {
		return err
	}
	wanted, err := l.wanted(ctx, targets, serverArgs)
	if err != nil {
		return err
	}
	var locked, kept []lockfile.Entry
	unasked := len(targets) == 0 && !l.clients && !l.approved
	if unasked && len(l.file.Servers) > 0 {
		wanted = l.file.Servers
	} else if unasked || l.approved {
		if locked, err = l.fromStore(ctx); err != nil {
			return err
		}
	}
	for e, err := range inOrder(wanted, func(e lockfile.Entry) (lockfile.Entry, error) { return l.probeEntry(ctx, e) }) {
		if err != nil && e.Manifest.Tools != nil {
			kept = append(kept, e) // so that another version of its server does not displace it
		}
		refused, isRefusal := errors.AsType[*refusal](err)
		switch {
		case isRefusal:
			l.refuse(refused)
		case errors.Is(err, context.Canceled):
			return err
		case err != nil:
			l.fail(err)
		default:
			locked = append(locked, e)
		}
	}
	return l.write(locked, kept)
}

func (l *locker) write(locked, kept []lockfile.Entry) error {
	if len(locked) == 0 && l.outcome.exitStatus() == 0 {
		return errors.New("there is nothing to lock: " +
			"name targets or client configurations, or probe and approve some servers first")
	}
	if len(locked) == 0 {
		return nil
	}
	l.file.Put(slices.Concat(locked, kept)...)
	if err := l.file.Write(l.path); err != nil {
		return fmt.Errorf("writing %s: %w", l.path, err)
	}
	for _, e := range locked {
		result := struct {
			Target  string `json:"target"`
			Server  string `json:"server"`
			Version string `json:"version"`
			File    string `json:"file"`
		}{e.Target, e.Server, e.Version, l.path}
		name, tools := phrase.Name(e.Server, e.Version), phrase.Count(len(e.Manifest.Tools), "tool")
		render.Message(l.printer, result, fmt.Sprintf("Locked %s with %s in %s.", name, tools, l.path))
	}
	return nil
}

// refusal is why a server is left out, or left as it was, and how that counts.
type refusal struct {
	name, why string
	state     policies.State
}

func (r *refusal) Error() string { return r.name + " was not locked: " + r.why }

func (l *locker) refuse(r *refusal) {
	l.say(r.Error())
	l.outcome.state(r.state)
}

// wanted returns entries that say only how to probe.
func (l *locker) wanted(ctx context.Context, args, serverArgs []string) (entries []lockfile.Entry, err error) {
	var servers []clientconfig.Server
	if l.clients {
		if servers, err = l.configured(nil); err != nil {
			return nil, err
		}
	}
	add := func(order store.Order, bin string) {
		e, err := l.entryFor(order)
		if err != nil {
			l.fail(err)
			return
		}
		e.Bin = bin
		entries = append(entries, e)
	}
	for _, arg := range args {
		if isSaved(arg) {
			found, err := clientconfig.Read(arg)
			l.fail(err)
			servers = append(servers, found...)
			continue
		}
		order, err := l.how.order(arg, serverArgs)
		if err != nil {
			return nil, err
		}
		add(order, "")
	}
	for _, s := range slices.DeleteFunc(servers, func(s clientconfig.Server) bool { return s.Disabled }) {
		if s.Unmapped != nil {
			l.refuse(&refusal{s.Name, s.Unmapped.Message, policies.Insufficient})
		} else if needsSecret(s) {
			const why = "its secret would be written to the file; lock its URL with -H 'Authorization: Bearer ${env:NAME}'"
			l.refuse(&refusal{s.Name, why, policies.Insufficient})
		} else if s.Request.Target, err = s.InRange(ctx, l.prober); err != nil {
			l.fail(about(s.Request.Target, err))
		} else {
			add(storableOrder(s), s.Request.Program)
		}
	}
	return entries, nil
}

// entryFor refuses an order that holds a secret, and makes a path relative.
func (l *locker) entryFor(order store.Order) (lockfile.Entry, error) {
	order, target, err := service.Storable(order)
	if err == nil && target.Local() {
		dir, _ := filepath.Abs(filepath.Dir(l.path)) // without it, Rel fails
		place, isProgram := strings.CutPrefix(target.String(), "run:")
		order.Target, err = filepath.Rel(dir, place)
		if !strings.HasPrefix(order.Target, ".") {
			order.Target = "./" + order.Target
		}
		if isProgram {
			order.Target = "run:" + order.Target
		}
	}
	return lockfile.Entry{
		Target:  order.Target,
		Args:    order.Args,
		Env:     order.Env,
		Headers: order.Headers,
		Deep:    order.Deep || l.how.deep,
	}, err
}

func (l *locker) probeEntry(ctx context.Context, e lockfile.Entry) (lockfile.Entry, error) {
	order := e.Order(filepath.Dir(l.path))
	order.Timeout = time.Duration(l.how.timeout)
	// A tree that this host has kept may be the very one that is to be replaced.
	order.Refresh = true
	o, err := l.observe(ctx, l.prober, order, e.Bin, nil)
	if err != nil {
		return e, err
	}
	var waivers []policies.Waiver
	for _, old := range l.file.Servers {
		if old.Server == o.Server {
			waivers = append(waivers, old.Waivers(l.policy, o)...)
		}
	}
	report := l.policy.Judge(policies.Case{Observation: o, Waivers: waivers})
	name := phrase.Name(o.Server, o.Version)
	if found := report.Blocking(); len(found) > 0 && (!l.accepts || !o.Complete()) {
		const hint = "See why with `mcpsonde probe`, or lock it anyway with --accept-findings."
		return e, &refusal{name, "it fails: " + found[0].Message + "\n" + hint, policies.Fail}
	}
	if report.Reason != nil && (!o.Complete() || report.Reason.Code == observation.Empty) {
		why := string(report.Reason.Code) + ": " + report.Reason.Message + "\n" + report.Reason.Hint
		return e, &refusal{name, why, policies.Insufficient}
	}
	if missed := policies.MissedMalwareCheck(o); missed != nil {
		return e, &refusal{name, missed.Message + "\n" + missed.Hint, policies.Insufficient}
	}
	order.Target = e.Target
	locked := lockfile.NewEntry(order, o, report.Findings)
	locked.Bin = e.Bin
	return locked, nil
}

// canRepeat reports whether an entry made from a stored probe would start the server in the same way.
// The store keeps no value of a variable, header or secret, and a server's id names no extra.
func canRepeat(o *observation.Observation) bool {
	r := o.Recipe
	givenMore := len(r.Env)+len(r.Headers)+len(r.Extras)+len(r.With) > 0
	secretInURL := o.Remote != nil && len(o.Remote.URLSecrets) > 0
	secretInArgs := strings.Contains(fmt.Sprint(r.Args), "[masked]")
	return !givenMore && !secretInURL && !secretInArgs
}

// fromStore returns the allowed releases as they were recorded.
func (l *locker) fromStore(ctx context.Context) (entries []lockfile.Entry, err error) {
	s, err := l.service(ctx)
	if err != nil {
		return nil, err
	}
	allowed, err := s.AllowList(ctx)
	if err != nil {
		return nil, err
	}
	for _, release := range allowed.Servers {
		judged, err := s.Report(ctx, trust.Ref{Server: release.Server, Version: release.Version})
		if err != nil {
			return nil, err
		}
		o := judged.Case.Observation
		target, err := prober.ParseTarget(o.Server)
		if err != nil || !canRepeat(o) {
			const why = "the store does not keep all that it was probed with; lock it as a target"
			l.refuse(&refusal{phrase.Name(o.Server, o.Version), why, policies.Insufficient})
			continue
		}
		order := store.Order{Target: target.WithVersion(o.Version).String(), Args: o.Recipe.Args, Deep: o.Deep}
		entry := lockfile.NewEntry(order, o, judged.Report.Findings)
		entry.Bin = o.Recipe.Program
		entries = append(entries, entry)
	}
	return entries, nil
}
