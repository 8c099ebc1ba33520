package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

const (
	writeUsage       = "change the file, keeping a copy of it as FILE.bak"
	maxConfiguration = 64 << 20
)

func (a *app) wrapCommand() *cobra.Command {
	var (
		flags   guardFlags
		program string
		write   bool
	)
	cmd := &cobra.Command{
		Use:   "wrap CONFIG... --daemon URL|--lock FILE",
		Short: "Put the guard round each server in a client's configuration",
		Long: `Print the change that puts the guard round each entry, keeping comments and layout.
Entries that the guard would break are named, and left as they are.`,
		Args: arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, files []string) error {
			authority, err := a.authority(cmd, flags)
			if err != nil {
				return err
			}
			w := clientconfig.Wrapping{Guard: flags.command(program), Open: func(server string) bool {
				answer, err := authority.Current(cmd.Context(), permit.Question{Server: server})
				return err == nil && answer.Open()
			}}
			for _, file := range files {
				a.fail(a.rewrite(file, write, w.Wrap))
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&write, "write", false, writeUsage)
	cmd.Flags().StringVar(&program, "program", "", "the `PATH` by which clients start mcpsonde")
	return cmd
}

func (a *app) unwrapCommand() *cobra.Command {
	var write bool
	cmd := &cobra.Command{
		Use: "unwrap CONFIG...", Short: "Take the guard off each server in a client's configuration",
		Args: arguments(1, unlimited),
		Run: func(_ *cobra.Command, files []string) {
			for _, file := range files {
				a.fail(a.rewrite(file, write, clientconfig.Unwrap))
			}
		},
	}
	cmd.Flags().BoolVar(&write, "write", false, writeUsage)
	return cmd
}

// command returns the words that start a guard with these flags, from any folder.
func (f guardFlags) command(program string) []string {
	if program == "" {
		program = "mcpsonde"
		if own, err := os.Executable(); err == nil && !onPath(program) {
			program = own
		}
	}
	words := []string{program, "guard"}
	if f.daemon != "" {
		words = append(words, "--daemon", f.daemon)
	}
	addPath := func(flag, file string) {
		if path, err := filepath.Abs(file); err == nil && file != "" {
			words = append(words, flag, path)
		}
	}
	addPath("--lock", f.lock)
	if strings.HasPrefix(f.tokenFile, "~/") {
		// It stays as it is, so that a file which a team shares names each user's own.
		words = append(words, "--token-file", f.tokenFile)
	} else {
		addPath("--token-file", f.tokenFile)
	}
	if f.grace != defaultGrace {
		words = append(words, "--grace", f.grace.String())
	}
	if f.strict {
		words = append(words, "--strict")
	}
	if f.audit {
		words = append(words, "--audit")
	}
	return words
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func (a *app) rewrite(file string, write bool, change func(string, []byte) (clientconfig.Rewritten, error)) error {
	text, err := textfile.Read(file, maxConfiguration)
	if err != nil {
		return err
	}
	result, err := change(file, text)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	shown := render.Rewrite{File: file, Rewritten: result}
	if write && len(result.Changed) > 0 {
		if shown.Backup, err = textfile.Replace(file, text, result.Text); err != nil {
			return err
		}
	}
	a.printer.Rewrite(shown)
	return nil
}
