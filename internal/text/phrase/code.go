package phrase

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Lines gives a file's counts, as in "+41 −7". It is "" if there are none.
func Lines(f policies.File) string {
	if f.Added+f.Removed == 0 {
		return ""
	}
	return fmt.Sprintf("+%d −%d", f.Added, f.Removed)
}

// Traits says what is special about a file that differs, such as "added, minified".
func Traits(f policies.File) string {
	var traits []string
	if f.OldPath != "" {
		traits = append(traits, "was "+f.OldPath)
	} else if f.Status != diff.Changed {
		traits = append(traits, string(f.Status))
	}
	if f.OnlyVersions {
		traits = append(traits, "only version numbers")
	} else if f.Generated {
		traits = append(traits, "generated")
	}
	if f.Reformatted {
		traits = append(traits, "long lines broken up")
	}
	return strings.Join(traits, ", ")
}

// Versions gives the release of a dependency that came or went, or how it moved.
func Versions(d diff.DependencyChange) string {
	switch {
	case d.Status != diff.Moved:
		return d.From + d.To
	case d.From == "":
		return "also " + d.To
	case d.To == "":
		return "no longer " + d.From
	}
	return d.From + " → " + d.To
}

// Via says what brought a dependency in. It is "" if that is not known.
func Via(d diff.DependencyChange) string {
	switch len(d.Via) {
	case 0:
		return ""
	case 1:
		return "direct"
	}
	return "via " + strings.Join(d.Via[1:], " > ")
}

// Movement counts a step's dependencies by name, as in "2 added, 5 moved".
func Movement(dependencies []diff.DependencyChange) string {
	counts, seen := map[diff.Kind]int{}, map[string]bool{}
	for _, d := range dependencies {
		if !seen[d.Name] {
			counts[d.Status]++
		}
		seen[d.Name] = true
	}
	var parts []string
	for _, status := range []diff.Kind{diff.Added, diff.Removed, diff.Moved} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", status))
		}
	}
	return strings.Join(parts, ", ")
}

// Edits returns a comparison's changes, less those that its lists of dependencies and files tell better.
func Edits(c *policies.Comparison) []policies.Change {
	return slices.DeleteFunc(slices.Clone(c.Changes), func(change policies.Change) bool {
		listed := change.Subject == diff.Dependency || change.Subject == diff.Tarball && len(c.Files) > 0
		return listed && change.Routine
	})
}
