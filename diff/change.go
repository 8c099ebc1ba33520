// Package diff lists what differs between two observations. It gives no verdict.
package diff

import "github.com/mcpsonde/mcpsonde/prober/observation"

// Kind says what sort of edit a [Change] is.
type Kind string

// The kinds of change.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
	Renamed Kind = "renamed"
)

// Change is one edit.
type Change struct {
	Kind Kind             `json:"kind"`
	Path observation.Path `json:"path"`
	// Before is absent for an addition, and After for a removal.
	Before observation.Value `json:"before"`
	After  observation.Value `json:"after"`
	// Summary says in a few words what happened. It may quote a server's text.
	Summary string `json:"summary"`
	// Also lists the other places where the very same edit was made.
	Also []observation.Path `json:"also,omitempty"`
}
