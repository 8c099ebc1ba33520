package oldids

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/transport"
	"github.com/mcpsonde/mcpsonde/prober/capability"
)

// ofTools renames the findings about a set of tools, which release 0.1.0 keyed
// by their names alone. A waiver of a medium finding covers a low one, and one
// of more tools covers fewer. The reverse would cover a tool that has since lost
// its limits, since the names do not show that.
func (s Search) ofTools(f *rule.Facts) (renamings []Renaming) {
	for _, r := range slices.Concat(permission.Rules(), transport.Rules()) {
		for _, hit := range r.Run(f).Hits {
			if len(hit.Tools) == 0 {
				continue
			}
			renaming := Renaming{Now: rule.Identity{Rule: r.ID, Severity: hit.Severity, Key: hit.Key}}
			for _, names := range s.toolSets(permission.ToolsOf(f), hit.Tools, r.ID) {
				key := quoted(names)
				if r.Check == rule.TransportConfig {
					key = strings.Join(names, " ")
				}
				for _, severity := range distinct([]rule.Severity{"", hit.Severity}) {
					renaming.Was = append(renaming.Was, rule.Identity{Rule: r.ID, Severity: severity, Key: key})
				}
			}
			renaming.Was = append(renaming.Was, s.ofReach(permission.ToolsOf(f), r.ID, hit)...)
			renamings = append(renamings, renaming)
		}
	}
	return renamings
}

// toolSets returns the sets of names that a rule's finding about some tools may have had.
func (s Search) toolSets(all permission.Tools, named []string, id string) [][]string {
	isNamed, inputs := map[string]bool{}, map[string]bool{}
	for _, name := range named {
		isNamed[name] = true
	}
	var passedBy []string
	for _, t := range all {
		if !isNamed[t.Name] {
			continue
		}
		if id == "permission.unbounded-files" && onlyByLooseNames(t) {
			passedBy = append(passedBy, t.Name)
		}
		for _, g := range t.Grants {
			for _, input := range g.Inputs {
				inputs[input.Name] = true
			}
		}
	}
	// Release 0.1.0 went by parameters' names more, so tools that share one are the likeliest.
	var alike, others []string
	for _, t := range all {
		if slices.ContainsFunc(t.Parameters, func(name string) bool { return inputs[name] }) {
			alike = append(alike, t.Name)
		} else {
			others = append(others, t.Name)
		}
	}
	var sets [][]string
	for _, members := range slices.CompactFunc([][]string{named, without(named, passedBy)}, slices.Equal) {
		if len(members) > 0 {
			sets = slices.Concat(sets, s.candidates(members, alike), s.candidates(members, slices.Concat(alike, others)))
		}
	}
	return sets
}

// onlyByLooseNames reports whether a tool's paths all come in by names that
// release 0.1.0 did not take for paths, so that its finding left the tool out.
func onlyByLooseNames(t permission.Tool) bool {
	looseNames := []string{"source", "destination", "src", "dest", "folder", "subfolder", "location"}
	var paths []string
	for _, g := range t.Grants {
		if g.Capability != capability.ReadFiles && g.Capability != capability.WriteFiles {
			continue
		}
		for _, input := range g.Inputs {
			paths = append(paths, input.Name)
		}
	}
	return len(paths) > 0 && len(without(paths, looseNames)) == 0
}
