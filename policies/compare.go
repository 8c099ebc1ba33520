package policies

import (
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Verdict is the conclusion about the step from one observation to another.
type Verdict string

// The verdicts, mildest first, and the one for a side with no tool list.
const (
	Unchanged           Verdict = "unchanged"
	Changed             Verdict = "changed"
	NewPermission       Verdict = "new_permission"
	RugPull             Verdict = "rug_pull"
	VerdictInsufficient Verdict = "insufficient"
)

// Comparison is the judgement of a step. No slice in it is nil.
type Comparison struct {
	SchemaVersion int     `json:"schema_version"`
	Old           Side    `json:"old"`
	New           Side    `json:"new"`
	Verdict       Verdict `json:"verdict"`
	// Summary is one line, such as "1 tool added, 2 descriptions reworded".
	Summary string `json:"summary"`
	// Notes qualify the verdict: the recipes differ, only dependencies moved.
	Notes []string `json:"notes"`
	// Changes are the weightiest first.
	Changes        []Change     `json:"changes"`
	NewPermissions []Permission `json:"new_permissions"`
	Findings       []Finding    `json:"findings"`
}

// Side identifies one of the two observations.
type Side struct {
	Server     string     `json:"server"`
	Version    string     `json:"version"`
	ObservedAt *time.Time `json:"observed_at"`
	Digest     string     `json:"digest"`
	// Reason is set when the side has no complete tool list.
	Reason *observation.Failure `json:"reason,omitempty"`
}

// Change is an edit and how much it matters.
type Change struct {
	diff.Change
	// Severity is that of the gravest finding that the edit raised, else Info.
	Severity Severity `json:"severity"`
	// Routine marks an edit that a reviewer need not read, so a view may fold it.
	Routine bool `json:"routine"`
}

// Compare gives the verdict on the step from before to after.
func (p *Policy) Compare(before, after *observation.Observation) *Comparison {
	c := &Comparison{
		SchemaVersion: SchemaVersion, Old: sideOf(before), New: sideOf(after), Verdict: Changed,
		Notes: []string{}, Changes: []Change{}, NewPermissions: []Permission{}, Findings: []Finding{},
	}
	switch {
	case !before.Complete() || !after.Complete():
		c.Verdict = VerdictInsufficient
	case before.Manifest().Parse().Digest() == after.Manifest().Parse().Digest():
		c.Verdict = Unchanged
	}
	return c
}

func sideOf(o *observation.Observation) Side {
	return Side{Server: o.Server, Version: o.Version, ObservedAt: observedAt(o), Digest: o.Digest(), Reason: o.Failure}
}
