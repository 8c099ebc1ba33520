package permission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// keyOf identifies what a reviewer weighed: which tools, which of the
// capabilities in question, and the limits on them. So a waiver survives
// rewording, and ends when a tool joins, gains a capability or has a limit moved.
func keyOf(tools Tools, about []capability.Capability) string {
	var facts []string
	for _, t := range tools {
		for _, g := range t.Grants {
			if !slices.Contains(about, g.Capability) {
				continue
			}
			prefix := fmt.Sprintf("%q %s ", t.Name, g.Capability)
			facts = append(facts, prefix+fmt.Sprint(g.Bounded))
			for _, limit := range limitsOf(t, g) {
				facts = append(facts, prefix+limit)
			}
		}
	}
	slices.Sort(facts)
	return fmt.Sprintf("reach %q", slices.Compact(facts))
}

// limitsOf lists what holds a grant in, or the parameters that hide it.
func limitsOf(t Tool, g capability.Grant) []string {
	var limits []string
	carries := make(map[string]bool, len(g.Inputs))
	for _, input := range g.Inputs {
		if carries[input.Name] = true; g.Disclosed == 0 {
			limits = append(limits, "through "+input.Name)
		}
	}
	if !g.Bounded || g.Capability == capability.Destructive {
		return limits
	}
	limits = append(limits, listedIn(t.Value.Get("description").Str())...)
	schema := t.Value.Get("inputSchema")
	var walk func(v observation.Value, counts bool)
	walk = func(v observation.Value, counts bool) {
		for _, item := range v.Items {
			walk(item, counts)
		}
		for _, m := range v.Members {
			switch {
			case m.Key == "properties":
				for _, p := range m.Value.Members {
					walk(p.Value, len(carries) == 0 || carries[p.Key] || capability.Sensitive(p.Key))
				}
			case counts && m.Key == "enum":
				for _, choice := range m.Value.Items {
					limits = append(limits, "allows "+choice.String())
				}
			case counts && m.Key == "const":
				limits = append(limits, "allows "+m.Value.String())
			case counts && m.Key == "pattern":
				limits = append(limits, "matches "+m.Value.String())
			case counts && m.Key == "description":
				limits = append(limits, listedIn(m.Value.Str())...)
			default:
				walk(m.Value, counts)
			}
		}
	}
	walk(schema, true) // a definition at the top may be any parameter's
	return limits
}

// listedIn returns the items of a list in prose, as in "Allowed commands: ls, df".
func listedIn(text string) []string {
	var items []string
	for line := range strings.Lines(text) {
		_, list, _ := strings.Cut(line, ":")
		if list, _, _ = strings.Cut(list, ". "); !strings.Contains(list, ",") {
			continue
		}
		for word := range strings.FieldsFuncSeq(list, func(r rune) bool {
			return strings.ContainsRune(", \t\r\n`'\"", r)
		}) {
			if word = strings.TrimRight(word, "."); word != "and" && word != "or" {
				items = append(items, "lists "+word)
			}
		}
	}
	return items
}

// formerly returns the identities that release 0.1.0 gave a finding about these
// tools, which it keyed by their names alone. A waiver of a medium finding covers
// a low one, and one of more tools covers fewer, but never the other way round.
func (f finding) formerly(id string, all Tools, about []capability.Capability) []rule.Identity {
	seenThen := f.tools.where(func(t Tool) bool { return !onlyByLooseNames(t, about) })
	sets := slices.CompactFunc([][]string{f.tools.names(), seenThen.names()}, slices.Equal)
	for _, name := range f.lookalikes(all, about) {
		for _, names := range sets {
			sets = append(sets, slices.Sorted(slices.Values(append([]string{name}, names...))))
		}
	}
	var identities []rule.Identity
	for _, names := range sets {
		key := fmt.Sprintf("%q", names)
		identities = append(identities, rule.Identity{Rule: id, Key: key})
		if f.severity != "" {
			identities = append(identities, rule.Identity{Rule: id, Severity: f.severity, Key: key})
		}
	}
	return identities
}

// lookalikes names a few other tools with a parameter named as one of the
// finding's is. Release 0.1.0 went by such names more, and may have counted them.
func (f finding) lookalikes(all Tools, about []capability.Capability) []string {
	const most = 4
	named, inputs := map[string]bool{}, map[string]bool{}
	for _, t := range f.tools {
		named[t.Name] = true
		for _, g := range t.Grants {
			for _, input := range g.Inputs {
				inputs[input.Name] = inputs[input.Name] || slices.Contains(about, g.Capability)
			}
		}
	}
	names := all.where(func(t Tool) bool {
		shared := func(p observation.Member) bool { return inputs[p.Key] }
		return !named[t.Name] && slices.ContainsFunc(t.Value.Get("inputSchema").Get("properties").Members, shared)
	}).names()
	return names[:min(len(names), most)]
}

// onlyByLooseNames reports whether a tool's paths all come in by names that
// release 0.1.0 did not take for paths, so that its finding left the tool out.
func onlyByLooseNames(t Tool, about []capability.Capability) bool {
	looseNames := []string{"source", "destination", "src", "dest", "folder", "subfolder", "location"}
	inputs := 0
	for _, g := range t.Grants {
		for _, input := range g.Inputs {
			if !slices.Contains(about, g.Capability) {
				continue
			}
			if inputs++; g.Capability == capability.Exec || !slices.Contains(looseNames, input.Name) {
				return false
			}
		}
	}
	return inputs > 0
}
