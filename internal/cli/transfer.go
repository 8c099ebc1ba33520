package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

type transferred struct {
	Rows int `json:"rows"`
}

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export [FILE]",
		Short:   "Write the whole store to a file, as a backup or to move it",
		Args:    arguments(0, 1),
		Long:    "Write all history, evidence, decisions, watches and pending probes, to FILE or\nto standard output. It is safe while the daemon runs.",
		Example: "  mcpsonde export > backup.jsonl.gz\n  mcpsonde export | mcpsonde import --database postgres://db.example.com/mcpsonde",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 0 || args[0] == "-" {
				if term.IsTerminal(int(a.stdout.Fd())) {
					return usageError(cmd, "an export is not text: name a file, or redirect it")
				}
				if _, err := s.Export(cmd.Context(), a.stdout); err != nil {
					return err
				}
				return s.Verify(cmd.Context())
			}
			// An earlier backup is replaced only by a whole one.
			f, err := os.CreateTemp(filepath.Dir(args[0]), ".mcpsonde-export-")
			if err != nil {
				return err
			}
			defer os.Remove(f.Name())
			rows, err := s.Export(cmd.Context(), f)
			if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
				return err
			}
			if damage := s.Verify(cmd.Context()); damage != nil {
				aside := args[0] + ".damaged"
				if err := os.Rename(f.Name(), aside); err != nil {
					return err
				}
				return fmt.Errorf("%w\nAll that there is was written to %s instead", damage, aside)
			}
			if err := os.Rename(f.Name(), args[0]); err != nil {
				return err
			}
			render.Message(a.printer, transferred{rows}, fmt.Sprintf("Exported %s to %s.", phrase.Count(rows, "row"), args[0]))
			return nil
		},
	}
}

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import [FILE]",
		Short: "Fill an empty store from an export",
		Args:  arguments(0, 1),
		Long:  "Read an export from FILE or standard input into a store that holds nothing yet.\nEither all of it is imported, or none.",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.service(cmd.Context())
			if err != nil {
				return err
			}
			in := a.stdin
			if len(args) == 1 && args[0] != "-" {
				f, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer f.Close()
				in = f
			}
			rows, err := s.Import(cmd.Context(), in)
			if err != nil {
				return fmt.Errorf("nothing was imported: %w", err)
			}
			render.Message(a.printer, transferred{rows}, "Imported "+phrase.Count(rows, "row")+".")
			return nil
		},
	}
}
