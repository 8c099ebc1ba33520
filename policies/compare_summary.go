package policies

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func incomplete(before, after *observation.Observation) string {
	switch {
	case before.Complete():
		return "the new side has no complete tool list"
	case after.Complete():
		return "the old side has no complete tool list"
	}
	return "neither side has a complete tool list"
}

// summarise says in one line what raised the verdict, or else what changed.
func summarise(c *Comparison, step *version.Step) string {
	switch {
	case c.Verdict == Unchanged && len(c.Changes) == 0:
		return "nothing differs"
	case c.Verdict == Unchanged:
		return "nothing that a model or user sees differs"
	case c.Verdict == Changed && len(step.Manifest) > 0:
		return tally(step.Manifest) + where(step.Manifest)
	}
	lead := slices.MaxFunc(step.Flags, func(a, b version.Flag) int { return int(a.Weight() - b.Weight()) })
	others := map[string]bool{}
	for _, f := range step.Flags {
		if f.Weight() > version.Remark && f.Says != lead.Says {
			others[f.Says] = true
		}
	}
	if len(others) > 0 {
		return fmt.Sprintf("%s (and %d more to review)", lead.Says, len(others))
	}
	return lead.Says
}

// where names the tools, prompts and resources that some changes are in.
func where(changes []diff.Change) string {
	var names []string
	seen := map[string]bool{"": true}
	for _, c := range changes {
		if !seen[c.Name] {
			seen[c.Name], names = true, append(names, c.Name)
		}
	}
	if names == nil {
		return ""
	}
	return " (" + words.List(names) + ")"
}

// tally counts a manifest's changes by sort, naming the first few sorts.
func tally(changes []diff.Change) string {
	type sort struct {
		subject diff.Subject
		verb    string
	}
	counts := map[sort]int{}
	for _, c := range changes {
		s := sort{c.Subject, string(c.Kind)}
		switch {
		case c.Subject == diff.Description && c.Kind == diff.Changed:
			s.verb = "reworded"
		case c.Subject == diff.Constraint && c.Effect != "" && c.Keyword != "additionalProperties":
			s.verb = string(c.Effect)
		case c.Subject == diff.Constraint || c.Subject == diff.Annotation || c.Subject == diff.Field:
			s.verb = "changed"
		}
		counts[s]++
	}
	const mostSorts = 3
	var parts []string
	rest := len(changes)
	for _, subject := range []diff.Subject{diff.Tool, diff.Prompt, diff.Resource, diff.Template, diff.Skill, diff.Parameter,
		diff.Description, diff.Constraint, diff.Annotation, diff.Field, diff.Content, diff.AppGrant} {
		for _, verb := range []string{"added", "removed", "renamed", "reworded", "loosened", "tightened", "changed"} {
			if n := counts[sort{subject, verb}]; n > 0 && len(parts) < mostSorts {
				parts, rest = append(parts, words.Count(n, string(subject))+" "+verb), rest-n
			}
		}
	}
	switch {
	case len(parts) == 0:
		return "written differently, with the same meaning"
	case rest > 0:
		parts = append(parts, words.Count(rest, "other edit"))
	}
	return strings.Join(parts, ", ")
}

// notesOn gives the circumstances that may explain a step. None suppresses a finding.
func notesOn(before, after *observation.Observation, step *version.Step) []string {
	notes := []string{}
	probed := before.Kind != observation.KindList && after.Kind != observation.KindList
	if probed && before.Server != after.Server {
		notes = append(notes, "These are two different servers.")
	}
	if probed && !cmp.Equal(before.Recipe, after.Recipe, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(observation.Placeholder{}, "Value")) {
		notes = append(notes, "The two were started differently (arguments, variables, headers or an id in the "+
			"address), and a list can depend on that.")
	}
	if probed && before.Deep != after.Deep {
		notes = append(notes, "Only one probe was deep, so its further sessions were not compared.")
	}
	if before.Code != nil && after.Code != nil && before.Code.Reader != after.Code.Reader {
		notes = append(notes, "The code was read by different releases of mcpsonde, so it was not compared: probe "+
			"the old version again.")
	}
	if before.Tree != nil && after.Tree != nil && before.Tree.Reader != after.Tree.Reader {
		notes = append(notes, "The dependencies were read by different releases of mcpsonde, so their code was not "+
			"compared: probe the old version again.")
	}
	sameKind := probed && before.Kind == after.Kind
	if (before.Files == nil) != (after.Files == nil) && sameKind && !diff.SameBytes(before, after) {
		notes = append(notes, "The files of only one side were kept, so they were not compared: probe the other again.")
	}
	moved := slices.ContainsFunc(step.Release, func(c diff.Change) bool { return c.Subject == diff.Dependency })
	if moved && len(step.Manifest) > 0 && diff.SameBytes(before, after) {
		notes = append(notes, "The package itself is the same: the list changed because its dependencies did.")
	}
	return notes
}
