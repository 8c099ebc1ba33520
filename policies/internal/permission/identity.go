package permission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// KeyOf returns the key of a finding that has some sorted facts.
func KeyOf(facts []string) string { return fmt.Sprintf("reach %q", facts) }

// FactsOf lists what a reviewer weighed: which tools, which of the
// capabilities in question, and the limits on them. So a waiver survives
// rewording, and ends when a tool joins, gains a capability or has a limit moved.
func FactsOf(tools Tools, about []capability.Capability) []string {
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
	return slices.Compact(facts)
}

// limitsOf lists what holds a grant in, or the parameters that hide it.
func limitsOf(t Tool, g capability.Grant) []string {
	var limits []string
	carries := make(map[string]bool, len(g.Inputs))
	for _, input := range g.Inputs {
		carries[input.Name] = true
		if g.Disclosed == 0 {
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
			word = strings.TrimRight(word, ".")
			if word != "and" && word != "or" {
				items = append(items, "lists "+word)
			}
		}
	}
	return items
}
