package oldids

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
)

// keyedBy holds the capabilities that release 0.2.0 put in each rule's key.
var keyedBy = map[string][]capability.Capability{
	"permission.exec":            {capability.Exec},
	"permission.unbounded-files": {capability.ReadFiles, capability.WriteFiles},
	"permission.dishonest-annotation": {
		capability.Exec, capability.WriteFiles, capability.SendMessages, capability.Destructive,
	},
}

// ofReach returns what release 0.2.0 could have called a permission finding. It made
// keys as today's rules do, but saw capabilities in some tools where they see none.
func (s Search) ofReach(all permission.Tools, id string, hit rule.Hit) (was []rule.Identity) {
	about := keyedBy[id]
	if about == nil {
		return nil
	}
	var named permission.Tools
	// The likeliest mistakes come first in the pool: another capability of a tool that is
	// still named, and then one of a tool that takes something like a path or a command.
	var same, alike, others []string
	for _, t := range all {
		guesses := mistakes(t, about, hit.Severity == rule.Low && id == "permission.exec")
		if _, isNamed := slices.BinarySearch(hit.Tools, t.Name); isNamed {
			named = append(named, t)
			same = append(same, slices.Concat(guesses, mistakes(t, about, true))...)
		} else if slices.ContainsFunc(t.Parameters, capability.Sensitive) {
			alike = append(alike, guesses...)
		} else {
			others = append(others, guesses...)
		}
	}
	for _, set := range s.candidates(permission.FactsOf(named, about), slices.Concat(same, alike, others)) {
		facts := strings.Split(strings.Join(set, between), between)
		slices.Sort(facts)
		was = append(was, rule.Identity{Rule: id, Severity: hit.Severity, Key: permission.KeyOf(slices.Compact(facts))})
	}
	return was
}

// between joins the facts of one guess, so that they are tried together.
const between = "\x00"

// mistakes returns, for each of some capabilities that a tool lacks, its facts if it had that one.
func mistakes(t permission.Tool, about []capability.Capability, bounded bool) (guesses []string) {
	for _, c := range about {
		if t.Has(c) {
			continue
		}
		mistaken := t
		mistaken.Grants = []capability.Grant{{Capability: c, Bounded: bounded, Disclosed: capability.InName}}
		guesses = append(guesses, strings.Join(permission.FactsOf(permission.Tools{mistaken}, about), between))
	}
	return guesses
}
