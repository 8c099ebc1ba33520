package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/cli/waivers"
	"github.com/mcpsonde/mcpsonde/internal/client/guard"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
)

// app is what the commands of one run share.
type app struct {
	stdin          io.Reader
	stdout, stderr *os.File
	// notes keeps the lines of concurrent probes apart.
	notes sync.Mutex

	flags   globalFlags
	views   viewFlags
	config  *config.Config
	printer *render.Printer
	opened  *service.Service
	waivers waivers.File
	advisor *advisor.Advisor
	outcome outcome
	// guarded is set when the run must end as a guard's server did.
	guarded *guard.Exit
}

type globalFlags struct {
	format, configFile, dataDir, database, sandbox, containerdAddress, failOn string
	offline, verbose, quiet                                                   bool
	// policyFile belongs to the commands that judge.
	policyFile string
	// waivers belongs to those that gate on findings.
	waivers   string
	singleRun bool
}

func (f *globalFlags) register(root *cobra.Command) {
	set := root.PersistentFlags()
	set.StringVarP(&f.format, "format", "f", "text",
		"`FORMAT` of results: text, json, markdown or sarif; for probe and score, also cyclonedx")
	set.BoolVar(&f.singleRun, "sarif-single-run", false, "write SARIF as one run without waived results, as GitHub needs")
	set.StringVar(&f.configFile, "config", "", "configuration `FILE` (default ~/.config/mcpsonde/config.yaml)")
	set.StringVar(&f.dataDir, "data-dir", "", "`FOLDER` for history and packages (default ~/.local/share/mcpsonde)")
	set.StringVar(&f.database, "database", "", "postgres:// `URL` to use instead of SQLite in the data folder")
	set.StringVar(&f.sandbox, "sandbox", "", "`EXECUTOR` of packages: embedded (the default) or containerd")
	set.StringVar(&f.containerdAddress, "containerd-address", "", "containerd's `SOCKET`")
	set.StringVar(&f.failOn, "fail-on", "", "mildest `STATE` that exits with 1: fail (the default) or review")
	set.BoolVar(&f.offline, "offline", false, "ask no outside source, other than the package's registry")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "show what is otherwise folded")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress or advice")
	for name, values := range map[string][]string{
		"format": {"text", "json", "markdown", "sarif", "cyclonedx"}, "sandbox": {"embedded", "containerd"}, "fail-on": {"fail", "review"},
	} {
		_ = root.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
}

func (f *globalFlags) registerPolicyFile(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.policyFile, "policy-file", "",
		"YAML `FILE` of weights, thresholds and severities, for this result only")
}

// load reads the settings, and lets a command's own flags change them last.
func (f *globalFlags) load(own ...func(*config.Config)) (*config.Config, error) {
	return config.Load(f.configFile, func(c *config.Config) {
		c.DataDir, c.Database = cmp.Or(f.dataDir, c.DataDir), cmp.Or(f.database, c.Database)
		c.Sandbox, c.ContainerdAddress = cmp.Or(f.sandbox, c.Sandbox), cmp.Or(f.containerdAddress, c.ContainerdAddress)
		c.FailOn, c.Offline = cmp.Or(f.failOn, c.FailOn), f.offline || c.Offline
		for _, change := range own {
			change(c)
		}
	})
}

func (a *app) configure(cmd *cobra.Command) error {
	format, err := render.ParseFormat(a.flags.format)
	if err != nil {
		return err
	}
	if format == render.CycloneDX && cmd.Name() != "probe" && cmd.Name() != "score" {
		return errors.New("--format cyclonedx is for probe and score")
	}
	if a.flags.singleRun && format != render.SARIF {
		return errors.New("--sarif-single-run needs --format sarif")
	}
	if a.config, err = a.flags.load(); err != nil {
		return err
	}
	a.outcome.strict = a.config.FailOn == "review"
	options := render.Options{Format: format, Verbose: a.flags.verbose, SingleRun: a.flags.singleRun}
	if width, _, err := term.GetSize(int(a.stdout.Fd())); err == nil {
		options.Width, options.Colour = min(width, 120), os.Getenv("TERM") != "dumb"
	}
	if force := os.Getenv("CLICOLOR_FORCE"); force != "" && force != "0" {
		options.Colour = true
	}
	options.Colour = options.Colour && os.Getenv("NO_COLOR") == ""
	a.printer = render.NewPrinter(a.stdout, options)
	return a.readWaivers()
}

// service opens the store on first use. A command calls it before it reads
// stdin or prints, because the process may start again as another user.
func (a *app) service(ctx context.Context) (*service.Service, error) {
	return a.open(ctx, service.Open)
}

// reader is [app.service] for a command that stores nothing.
func (a *app) reader(ctx context.Context) (*service.Service, error) {
	return a.open(ctx, service.OpenToRead)
}

func (a *app) open(
	ctx context.Context,
	how func(context.Context, *config.Config) (*service.Service, error),
) (*service.Service, error) {
	if a.opened != nil {
		return a.opened, nil
	}
	if err := becomeOwner(a.config); err != nil {
		return nil, err
	}
	var err error
	a.opened, err = how(ctx, a.config)
	return a.opened, err
}

// policy returns the policy for what is printed. Stored states always follow
// the configured one, which the daemon shares.
func (a *app) policy() (*policies.Policy, error) {
	return service.LoadPolicy(cmp.Or(a.flags.policyFile, a.config.PolicyFile))
}

func (a *app) close() error {
	var errs []error
	if a.printer != nil {
		if a.printer.TooManyRuns() {
			a.note("GitHub takes at most 20 runs in a SARIF file: for that, add --sarif-single-run.")
		}
		errs = append(errs, a.printer.Close())
	}
	if a.opened != nil {
		errs = append(errs, a.opened.Close())
	}
	return errors.Join(errs...)
}

// note gives progress or advice.
func (a *app) note(format string, args ...any) {
	if !a.flags.quiet {
		a.say(fmt.Sprintf(format, args...))
	}
}

// fail reports an error, if there is one. The run goes on, and ends with exit status 2.
func (a *app) fail(err error) {
	if err != nil {
		a.say("mcpsonde: " + explainRefusal(err).Error())
		a.outcome.faulted = true
	}
}

// say writes to stderr. Later lines are indented, so none can pose as a message.
func (a *app) say(text string) {
	a.notes.Lock()
	defer a.notes.Unlock()
	_, _ = fmt.Fprintln(a.stderr, strings.ReplaceAll(visible.Block(strings.TrimSpace(text)), "\n", "\n  "))
}
