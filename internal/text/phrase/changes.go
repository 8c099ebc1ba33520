package phrase

import (
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Step names the two sides of a comparison as briefly as tells them apart.
func Step(c *policies.Comparison) string {
	a, b := c.Old, c.New
	switch {
	case a.Server != b.Server:
		return Name(a.Server, a.Version) + " → " + Name(b.Server, b.Version)
	case a.Version != b.Version && a.Version != "" && b.Version != "":
		return a.Server + " " + a.Version + " → " + b.Version
	case a.ObservedAt != nil && b.ObservedAt != nil:
		return Name(b.Server, b.Version) + " " + Moment(*a.ObservedAt) + " → " + Moment(*b.ObservedAt)
	}
	return Name(b.Server, b.Version)
}

// Fold splits changes into those to read and the routine ones.
func Fold(changes []policies.Change) (notable, routine []policies.Change) {
	for _, c := range changes {
		if c.Routine {
			routine = append(routine, c)
		} else {
			notable = append(notable, c)
		}
	}
	return notable, routine
}

// Gist returns the two texts that show a change best. For a whole item that
// came or went it is the description, since the schema would bury it.
func Gist(c diff.Change) (before, after string) {
	text := func(v observation.Value) string {
		description := observation.DescriptionOf(v)
		if description != "" && (c.Kind == diff.Added || c.Kind == diff.Removed) {
			return description
		}
		return Shown(v)
	}
	return text(c.Before), text(c.After)
}

// SummarySaysAll reports whether a change's summary already quotes both its sides.
func SummarySaysAll(c diff.Change) bool {
	return strings.Contains(c.Summary, Shown(c.Before)) && strings.Contains(c.Summary, Shown(c.After))
}
