// Package cli is the mcpsonde command. Each file holds one command or a few
// that belong together; results go to stdout, and all else to stderr.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
)

// Main runs the command line of this process and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	err := a.root().ExecuteContext(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	a.fail(errors.Join(err, a.close()))
	if a.guarded != nil {
		a.guarded.Raise()
		return a.guarded.Status
	}
	return a.outcome.exitStatus()
}

// Commands returns the tree of commands, to write the manual pages from.
func Commands() *cobra.Command { return new(app).root() }

const introduction = `mcpsonde tells you whether to trust an MCP server. It boots a package in a
sandbox or connects to an endpoint, grades what it lists and does, and flags
what changes between versions.

Exit status: 0 pass or review; 1 fail or rug-pull; 2 bad usage or a fault of
this host or a registry; 3 insufficient evidence.`

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use: "mcpsonde", Short: "Tell whether to trust an MCP server", Long: introduction, Version: buildinfo.Version(),
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.configure(cmd) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, err.Error()) })
	a.flags.register(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Examine", []*cobra.Command{
			a.probeCommand(),
			a.scanCommand(),
			a.scoreCommand(),
			a.scorecardCommand(),
			a.diffCommand(),
			a.historyCommand(),
			a.statusCommand(),
			a.dependentsCommand(),
		}},
		{"Decide", []*cobra.Command{
			a.approveCommand(),
			a.waiveCommand(),
			a.denyCommand(),
			a.decisionsCommand(),
			a.revokeCommand(),
			a.reviewCommand(),
			a.retractCommand(),
			a.lockCommand(),
			a.checkCommand(),
			a.guardCommand(),
			a.reportsCommand(),
			a.launchesCommand(),
		}},
		{"Keep watch", []*cobra.Command{
			a.watchCommand(),
			a.loginCommand(),
			a.logoutCommand(),
			a.serveCommand(),
			a.workerCommand(),
			a.tokenCommand(),
			a.forClients(a.allowListCommand()),
		}},
		{"Back up", []*cobra.Command{
			a.exportCommand(),
			a.importCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.rulesCommand(), a.doctorCommand(), a.isolatedCommand(), a.reloadCommand(), a.versionCommand())
	return root
}

func usageError(cmd *cobra.Command, problem string) error {
	usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	return errors.New(problem + "\nusage: " + usage + "\nsee: " + cmd.CommandPath() + " --help")
}

// unlimited is the greatest number of arguments where there is none.
const unlimited = 1 << 30

// arguments checks the number of arguments, not counting any after "--" for a
// command that passes those to a server.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if strings.Contains(cmd.Use, "-- SERVER ARGS") {
			args, _ = splitAtDash(cmd, args)
		}
		switch {
		case len(args) < least:
			return usageError(cmd, "too few arguments")
		case len(args) > most:
			return usageError(cmd, "too many arguments")
		}
		return nil
	}
}

// splitAtDash parts the targets from their arguments. With no target, what
// follows the dashes is a command to run in the working directory.
func splitAtDash(cmd *cobra.Command, args []string) (own, servers []string) {
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash == 0 && len(args) > 0:
		return []string{"run:."}, args
	case dash >= 0:
		return args[:dash], args[dash:]
	}
	return args, nil
}
