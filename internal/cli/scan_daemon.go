package cli

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// scanAgainst checks configurations against a team's answers. It probes and stores nothing.
func (a *app) scanAgainst(ctx context.Context, flags guardFlags, paths []string) error {
	daemon, err := a.teamDaemon(flags)
	if err != nil {
		return err
	}
	policy, err := a.policy()
	if err != nil {
		return err
	}
	servers, err := a.configured(paths)
	if err != nil || len(servers) == 0 && a.outcome.faulted {
		return err
	}
	var entries []render.Standing
	for i, own := range clientconfig.Audit(policy, servers, make([]clientconfig.Probed, len(servers)), time.Now()) {
		s, counts := servers[i], policies.Insufficient
		e := render.Standing{Listed: own.Listed, State: policies.Insufficient}
		if s.Unmapped != nil {
			e.Why = trust.Why{Code: string(s.Unmapped.Code), Message: s.Unmapped.Message}
		} else {
			answer, err := daemon.Current(ctx, s.Question())
			if err != nil {
				return err
			}
			if err := s.Beyond(answer.Evidence); err != nil {
				answer.Allowed, answer.Code = false, "launch_differs"
				answer.Message = "The release is allowed, but " + err.Error() + "."
			}
			e.Server, e.Version, e.State, e.Allowed = answer.Server, answer.Version, answer.State, answer.Allowed
			e.Why = trust.Why{Code: answer.Code, Message: answer.Message}
			if answer.Allowed {
				counts = policies.Pass
			} else if !answer.Unknown {
				counts = policies.Fail
			}
		}
		entries = append(entries, e)
		if !s.Disabled {
			a.outcome.state(counts)
		}
		a.outcome.state(own.OwnState)
	}
	a.printer.Standings(entries)
	return nil
}
