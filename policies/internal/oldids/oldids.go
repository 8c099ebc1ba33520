// Package oldids works out which ids earlier releases could have given today's
// findings, so that waivers made then can be rewritten. Judging does not use it.
//
// Release 0.2.0 keyed an injection finding by its rule and place. Release 0.1.0
// keyed a finding by a set: the clauses that it flagged in a string, the tools
// that had a capability, or the edits of a step. Their rules are gone, so the
// set is searched for among those that hold all of today's members.
// An id is a hash of its set, so a wrong guess matches no waiver, and a right
// one shows that the waiver's author was told of each member.
package oldids

import (
	"fmt"
	"math"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
)

// Renaming is a finding of today and what an earlier release could have called it.
type Renaming struct {
	Now rule.Identity
	Was []rule.Identity
}

// Search says how widely to look.
type Search struct {
	// SameEvidence is set if the waivers were made on this very evidence. Nothing can have
	// grown since, so a set may also lack members that only today's rules name.
	SameEvidence bool
}

// InObservation returns the renamings of the findings that need no history.
func (s Search) InObservation(f *rule.Facts) []Renaming {
	return slices.Concat(ofClauses(f), s.ofTools(f))
}

// InStep returns the renamings of the findings that a step raised.
func (s Search) InStep(step *version.Step, after *rule.Facts) (renamings []Renaming) {
	for id, hit := range step.Hits() {
		flags := slices.DeleteFunc(slices.Clone(step.Flags), func(f version.Flag) bool { return f.Rule != id })
		now := rule.Identity{Rule: id, Severity: hit.Severity, Key: hit.Key}
		was := s.ofFlags(step, flags, after)
		renamings = append(renamings, Renaming{now, was})
		if flags[0].Weight() == version.RugPull {
			renamings = append(renamings, Renaming{version.TakenBack(now), slices.Concat(was, takenBack(was))})
		}
	}
	return renamings
}

// takenBack returns the identities that some rug-pulls had once they were gone.
func takenBack(rugPulls []rule.Identity) (gone []rule.Identity) {
	for _, identity := range rugPulls {
		if identity.Rule == injectionAdded {
			gone = append(gone, version.TakenBack(identity))
		}
	}
	return gone
}

// subsets returns some subsets of a pool, from the empty one up by size, and
// within a size those of the pool's first members first.
func subsets[T any](pool []T, most int) [][]T {
	// next[i] is the first of the pool that may still be added to sets[i].
	sets, next := [][]T{nil}, []int{0}
	for i := 0; i < len(sets); i++ {
		for k := next[i]; k < len(pool) && len(sets) < most; k++ {
			sets, next = append(sets, append(slices.Clip(sets[i]), pool[k])), append(next, k+1)
		}
	}
	return sets
}

// candidates returns sorted sets that a finding with today's members may have had: all of
// them and some of a pool, and on the same evidence also fewer of them. The larger the
// sets, the fewer are tried, so that a huge listing costs no more.
func (s Search) candidates(members, pool []string) (sets [][]string) {
	const mostSets, mostBytes = 4096, 16 << 20
	size := 1
	for _, member := range members {
		size += len(member)
	}
	pool = without(distinct(pool), members)
	for _, member := range pool {
		size = max(size, len(member))
	}
	most := min(mostSets, mostBytes/size)
	add := func(kept, more []string) {
		if len(kept) > 0 {
			sets = append(sets, slices.Sorted(slices.Values(slices.Concat(kept, more))))
		}
	}
	for _, more := range subsets(pool, most) {
		add(members, more)
	}
	if !s.SameEvidence {
		return sets
	}
	for _, some := range subsets(members, most) {
		add(some, nil)
		add(without(members, some), nil)
	}
	few := int(math.Sqrt(float64(most)))
	for _, fewer := range subsets(members, few) {
		for _, more := range subsets(pool, few) {
			add(without(members, fewer), more)
		}
	}
	return sets
}

// quoted is the key that release 0.1.0 made of a set.
func quoted(set []string) string {
	return fmt.Sprintf("%q", slices.Compact(slices.Sorted(slices.Values(set))))
}

// distinct keeps the first of each value.
func distinct[T comparable](all []T) (kept []T) {
	seen := map[T]bool{}
	for _, value := range all {
		if !seen[value] {
			seen[value] = true
			kept = append(kept, value)
		}
	}
	return kept
}

func without[T comparable](all, some []T) []T {
	left := map[T]bool{}
	for _, value := range some {
		left[value] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(value T) bool { return left[value] })
}
