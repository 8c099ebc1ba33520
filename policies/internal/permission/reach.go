package permission

import (
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Tool is a tool and what it can reach.
type Tool struct {
	observation.Item
	capability.Profile
}

// Tools are those of every listing. A tool that several listings share occurs
// once for each.
type Tools []Tool

// ToolsOf returns the profiles of an observation's tools, working them out once.
func ToolsOf(f *rule.Facts) Tools {
	return rule.Shared(f, func(f *rule.Facts) Tools {
		var tools Tools
		for _, s := range f.Surfaces {
			tools = slices.Grow(tools, len(s.Tools.All))
			for _, item := range s.Tools.All {
				tools = append(tools, Tool{item, capability.Of(item.Value)})
			}
		}
		return tools
	})
}

func (tools Tools) where(keep func(Tool) bool) Tools {
	var kept Tools
	for _, t := range tools {
		if keep(t) {
			kept = append(kept, t)
		}
	}
	return kept
}

func (tools Tools) with(c capability.Capability) Tools {
	return tools.where(func(t Tool) bool { return t.Has(c) })
}

// unbounded returns the tools whose use of a capability has no limit. Limits
// on files belong to the server rather than to a tool: one that most file
// tools state covers the rest, and none holds beside an open shell.
func (tools Tools) unbounded(c capability.Capability) Tools {
	holders := tools.with(c)
	open := holders.where(func(t Tool) bool {
		g, _ := t.Grant(c)
		return !g.Bounded
	})
	if c != capability.ReadFiles && c != capability.WriteFiles {
		return open
	}
	switch {
	case len(tools.unbounded(capability.Exec)) > 0:
		return holders
	case 3*len(open) <= len(holders):
		return nil
	}
	return open
}

func (tools Tools) names() []string {
	names := map[string]bool{}
	for _, t := range tools {
		names[t.Name] = true
	}
	return slices.Sorted(maps.Keys(names))
}
