package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/policies"
)

// offerAdvice gives a command the flag --advise.
func (a *app) offerAdvice(cmd *cobra.Command) {
	asked := cmd.Flags().Bool("advise", false,
		"also have the model at advisor_url read the text, and the code that changed; its advice changes no result")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		if !*asked {
			return nil
		}
		var memory advisor.Memory
		// A saved file can be graded with no store, and so can be advised on.
		if s, err := a.service(cmd.Context()); err == nil {
			memory = s
		}
		a.advisor, err = advisor.New(a.config, memory)
		return err
	}
}

// advice returns the model's, or nil if none was asked for.
func (a *app) advice(ctx context.Context, step policies.Step) *advice.Advice {
	if a.advisor == nil {
		return nil
	}
	return a.advisor.Advise(ctx, advisor.SubjectOf(step, a.texts(ctx, step.Old, step.New)))
}
