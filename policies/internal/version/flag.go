// Package version judges the step from one observation to the next, and keeps
// what a step raised for as long as it is still there.
package version

import (
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Weight is what a flag does to the verdict.
type Weight int

// The weights, lightest first.
const (
	Remark Weight = iota
	NewPermission
	RugPull
)

// Flag is one thing that a step raised.
type Flag struct {
	Rule string
	// Path is the place edited. Changes at or under it caused the flag.
	Path observation.Path
	// Capability and Tool are set when the flag is about them.
	Capability capability.Capability
	Tool       string
	Unbounded  bool
	// Says is a clause such as "search can now run commands or code".
	Says string
	// Identity holds the facts of the flag and none of our wording.
	Identity string

	// frame, if set, is Says with %s in place of owner, so that flags which
	// differ only in their owner can be told in one clause.
	frame, owner string

	evidence rule.Evidence
	// remains reports whether a later observation still has what was flagged,
	// or cannot show that it is gone. It is nil for a Remark.
	remains func(*later) bool
}

// Weight returns what the flag does to the verdict.
func (f Flag) Weight() Weight { return weights()[f.Rule] }

// Step is the analysis of two complete observations.
type Step struct {
	diff.Result
	Flags []Flag

	before, after *side
	// plainTools holds the first listing's tools as JSON, once it is needed.
	plainTools map[observation.Path]string
	// plainPlaces holds the hosts and addresses that the first listing names.
	plainPlaces func() places
}

// Analyse judges the step between two complete observations.
func Analyse(before, after *observation.Observation) *Step { return new(Memo).Step(before, after) }

func analyse(before, after *side) *Step {
	s := &Step{Result: diff.Between(before.Side, after.Side), before: before, after: after}
	s.plainPlaces = sync.OnceValue(func() places { return placesIn(after.Surfaces[:1]) })
	s.injections()
	s.injectedReplies()
	s.reach()
	s.oversight()
	s.hostRequests()
	s.constraints()
	s.namedDestinations()
	s.declared()
	s.rewording() // after the others, whose edits it does not repeat
	s.release()
	s.unreadable()
	s.behaviour()
	s.conduct()
	s.tree()
	s.takeover()
	return s
}

func (s *Step) raise(f Flag) {
	if f.frame != "" {
		f.Says = strings.Replace(f.frame, "%s", f.owner, 1)
	}
	s.Flags = append(s.Flags, f)
}

// later is the observation being reported on, as seen from an earlier step.
type later struct {
	*side
	step *Step
	// successors maps the names of the step's tools to what they are now.
	successors func() map[string]permission.Tool
	// holders counts, for each mark, how many more tools bear it than before the step.
	holders func() map[mark]int
	// newHits holds, by rule and by identity, the gravest injection hit that the step's old side lacked.
	newHits func() map[string]rule.Severity
	// newReplyHits holds the hits in replies that the step's old side lacked.
	newReplyHits func() []injection.ReplyHit
	// places holds the hosts and mail addresses that the manifest names.
	places func() places
	// needs holds the credentials and file templates that the manifest declares.
	needs func() map[string]bool
	// loose holds what stillLoose has worked out.
	loose map[observation.Path]map[string]bool
}

// mark is a trait of a tool that survives renaming it.
type mark struct {
	capability capability.Capability
	parameter  string
	unbounded  bool
}

func newLater(now *side, step *Step) *later {
	l := &later{side: now, step: step, loose: map[observation.Path]map[string]bool{}}
	l.places = sync.OnceValue(func() places { return placesIn(now.Surfaces) })
	l.needs = sync.OnceValue(func() map[string]bool { return needsIn(now.Surfaces) })
	l.newReplyHits = sync.OnceValue(func() []injection.ReplyHit { return newInReplies(now, step.before) })
	l.successors = sync.OnceValue(l.follow)
	l.holders = sync.OnceValue(func() map[mark]int {
		counts := map[mark]int{}
		countMarks(counts, now.tools(), 1)
		countMarks(counts, step.before.tools(), -1)
		return counts
	})
	l.newHits = sync.OnceValue(func() map[string]rule.Severity {
		gravest := map[string]rule.Severity{}
		for _, h := range introduced(strictly(now.hits()), step.before) {
			for _, key := range []string{h.Rule, h.Identity} {
				if h.Severity.AtLeast(gravest[key]) {
					gravest[key] = h.Severity
				}
			}
		}
		return gravest
	})
	return l
}

func (l *later) follow() map[string]permission.Tool {
	now := distinct(l.tools())
	byName := make(map[string]permission.Tool, len(now))
	for _, t := range now {
		byName[t.Name] = t
	}
	successors := map[string]permission.Tool{}
	for _, p := range diff.Match(items(distinct(l.step.after.tools())), items(now)) {
		if p.Old.Value.Exists() && p.New.Value.Exists() {
			successors[p.Old.Name] = byName[p.New.Name]
		}
	}
	return successors
}

// distinct keeps the last listing's version of each tool.
func distinct(tools permission.Tools) permission.Tools {
	seen := map[observation.Path]bool{}
	var kept permission.Tools
	for _, t := range slices.Backward(tools) {
		if !seen[t.Path] {
			seen[t.Path], kept = true, append(kept, t)
		}
	}
	return kept
}

func items(tools permission.Tools) []observation.Item {
	all := make([]observation.Item, len(tools))
	for i, t := range tools {
		all[i] = t.Item
	}
	return all
}

func countMarks(counts map[mark]int, tools permission.Tools, by int) {
	for _, t := range distinct(tools) {
		for _, g := range t.Grants {
			counts[mark{capability: g.Capability}] += by
			if !g.Bounded {
				counts[mark{capability: g.Capability, unbounded: true}] += by
			}
			for _, input := range g.Inputs {
				counts[mark{capability: g.Capability, parameter: input.Name}] += by
			}
		}
	}
}

// blindTo reports whether a flag came from a listing that only some clients were
// shown, and this probe has not seen what each of them is shown now.
func (l *later) blindTo(onlyDeep bool) bool {
	if !onlyDeep {
		return false
	}
	unasked := func(shown observation.Listing) bool {
		return shown.Launch > 1 && l.Shown(shown.Client, shown.Later) < 0
	}
	return l.step.after.Deep && !l.Deep || slices.ContainsFunc(l.step.after.Listings[1:], unasked)
}

// keeps reports whether a flag is still there, or was not seen gone.
func (l *later) keeps(f Flag) bool {
	for _, s := range l.Surfaces {
		for _, list := range s.Lists() {
			if !list.Known && strings.HasPrefix(string(f.Path), string(list.Path)+"/") {
				return true
			}
		}
	}
	return f.remains(l)
}
