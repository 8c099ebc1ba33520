package permission

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Reach is one capability across a server. Its lists are sorted by tool.
type Reach struct {
	Capability       capability.Capability
	Tools, Unbounded []string
	Grounds          []Ground
}

// Ground is what one tool's capability rests on.
type Ground struct {
	Tool                     string
	Stated, Parameters, Code []string
}

// ReachOf lists each capability that some tool has, by its definition or by
// what its handler was followed to. Code adds and confirms, and never takes
// away: that no path was found does not show that there is none.
func ReachOf(f *rule.Facts) []Reach {
	tools, flows := ToolsOf(f), tracedFlows(f)
	var reach []Reach
	for _, c := range capability.All() {
		grounds, unbounded := map[string]Ground{}, tools.unbounded(c).names()
		for _, t := range tools.with(c) {
			g, _ := t.Grant(c)
			grounds[t.Name] = grounds[t.Name].with(g)
		}
		for _, flow := range flows[c] {
			g, declared := grounds[flow.Tool]
			if !declared {
				unbounded = append(unbounded, flow.Tool)
			}
			g.Code = include(g.Code, words.Place(flow.Position))
			grounds[flow.Tool] = g
		}
		if len(grounds) == 0 {
			continue
		}
		slices.Sort(unbounded)
		r := Reach{Capability: c, Tools: slices.Sorted(maps.Keys(grounds)), Unbounded: unbounded}
		for _, name := range r.Tools {
			g := grounds[name]
			g.Tool = name
			r.Grounds = append(r.Grounds, g)
		}
		reach = append(reach, r)
	}
	return reach
}

func (g Ground) with(grant capability.Grant) Ground {
	for i, place := range []string{"name", "description", "parameter description", "annotations"} {
		if grant.Disclosed&(capability.InName<<i) != 0 {
			g.Stated = include(g.Stated, place)
		}
	}
	for _, input := range grant.Inputs {
		g.Parameters = include(g.Parameters, input.Name)
	}
	return g
}

// include adds an item to a short list that does not have it.
func include(list []string, item string) []string {
	if len(list) >= words.MostEvidence || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// tracedFlows returns the flows in which the caller of a listed tool chooses a
// whole command, query or path. Filling a gap in the server's own is an
// injection, which the rules on code report.
func tracedFlows(f *rule.Facts) map[capability.Capability][]observation.Flow {
	if f.Source == nil || f.Source.Audit == nil {
		return nil
	}
	audit, listed := f.Source.Audit, ToolsOf(f).names()
	writes := map[[2]string]bool{}
	for _, sign := range audit.Signs {
		if sign.Kind == observation.SignWrites {
			writes[[2]string{sign.Subject, sign.Detail}] = true
		}
	}
	flows := map[capability.Capability][]observation.Flow{}
	for _, flow := range audit.Flows {
		if _, ok := slices.BinarySearch(listed, flow.Tool); !ok || !flow.Whole || flow.Doubt != "" {
			continue
		}
		c := capability.Exec
		switch {
		case flow.Sink == observation.SinkSQL:
			c = capability.Database
		case flow.Sink == observation.SinkPath && (writes[[2]string{flow.Tool, flow.API}] || altersFiles(flow.API)):
			c = capability.WriteFiles
		case flow.Sink == observation.SinkPath:
			c = capability.ReadFiles
		}
		flows[c] = append(flows[c], flow)
	}
	return flows
}

// altersFiles reports whether an API that takes a path does more than read it.
func altersFiles(api string) bool {
	function := strings.ToLower(api[strings.LastIndexByte(api, '.')+1:])
	return !slices.ContainsFunc([]string{"read", "open", "dir", "walk"}, func(word string) bool {
		return strings.Contains(function, word) && !strings.HasPrefix(function, "rm")
	})
}
