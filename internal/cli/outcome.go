package cli

import "github.com/mcpsonde/mcpsonde/policies"

// outcome gathers a run's results into its exit status.
type outcome struct {
	// strict makes a review or a new permission count as a failure.
	strict                        bool
	faulted, failed, insufficient bool
}

func (o *outcome) state(s policies.State) {
	o.failed = o.failed || s == policies.Fail || o.strict && s == policies.Review
	o.insufficient = o.insufficient || s == policies.Insufficient
}

func (o *outcome) verdict(v policies.Verdict) {
	o.failed = o.failed || v == policies.RugPull || o.strict && v == policies.NewPermission
	o.insufficient = o.insufficient || v == policies.VerdictInsufficient
}

func (o *outcome) exitStatus() int {
	switch {
	case o.faulted:
		return 2
	case o.failed:
		return 1
	case o.insufficient:
		return 3
	}
	return 0
}
