package cli

import "github.com/spf13/cobra"

func (a *app) dependentsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dependents npm:LIB[@RANGE]|pypi:LIB[@RANGE]",
		Short: "List the releases that hold or held a library, and who ran them",
		Long: `List each probed release whose tree holds or held a library, with what brought it
in, when it was seen, whether the release is allowed now, and who launched it.`,
		Example: "  mcpsonde dependents npm:debug@4.4.2\n  mcpsonde dependents 'pypi:httpx@>=0.27,<0.28'",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			found, err := s.Dependents(cmd.Context(), args[0], true)
			if err != nil {
				return err
			}
			a.printer.Dependents(found)
			return nil
		},
	}
}
