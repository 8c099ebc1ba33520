package version

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// gain is one capability of an added or edited tool, beside what the tool had.
type gain struct {
	capability.Grant
	old, tool permission.Tool
	// existed is set unless the tool is new, and had if it had the capability.
	existed, had bool
	// added are the parameters that carry the capability and are new.
	added []capability.Input
}

// holdings is what the server as a whole could reach before the step.
type holdings struct {
	any, unbounded, disclosed map[capability.Capability]bool
	// mayDestroy is set when some tool's hints did not rule destruction out.
	mayDestroy bool
	// closed is set when every tool was marked as keeping to a closed world.
	closed bool
}

func holdingsOf(tools permission.Tools) holdings {
	h := holdings{any: map[capability.Capability]bool{}, unbounded: map[capability.Capability]bool{},
		disclosed: map[capability.Capability]bool{}, closed: len(tools) > 0}
	for _, t := range tools {
		h.closed = h.closed && !t.Hints.OpenWorld
		h.mayDestroy = h.mayDestroy || t.Hints.Destructive
		for _, g := range t.Grants {
			h.any[g.Capability] = true
			h.disclosed[g.Capability] = h.disclosed[g.Capability] || g.Disclosed != 0
			h.unbounded[g.Capability] = h.unbounded[g.Capability] || !g.Bounded
		}
	}
	return h
}

// reach flags what the added and edited tools can do that they could not.
func (s *Step) reach() {
	if len(s.Tools) == 0 {
		return
	}
	held := holdingsOf(s.before.tools())
	for _, p := range s.Tools {
		tool := permission.Tool{Item: p.New, Profile: capability.Of(p.New.Value)}
		old := permission.Tool{Item: p.Old}
		existed := p.Old.Value.Exists()
		if existed {
			s.hints(p, tool.Hints)
		} else if held.closed && !reachesOutside(tool) {
			s.firstOpenWorld(p.New)
		}
		if len(tool.Grants) == 0 {
			continue
		}
		old.Profile = capability.Of(p.Old.Value)
		known := make(map[string]bool, len(old.Parameters))
		for _, name := range old.Parameters {
			known[name] = true
		}
		meant := tool.Profile
		if existed {
			meant = capability.Of(withLostDescriptions(p.Old.Value, p.New.Value))
		}
		for _, grant := range tool.Grants {
			g := gain{Grant: grant, old: old, tool: tool, existed: existed, had: old.Has(grant.Capability)}
			g.added = slices.DeleteFunc(slices.Clone(grant.Inputs), func(i capability.Input) bool {
				return known[i.Name]
			})
			if len(g.added) == 0 {
				// A parameter keeps its meaning when the words that explained it go.
				var stands bool
				if g.Grant, stands = meant.Grant(grant.Capability); !stands {
					continue
				}
			}
			switch {
			case g.onlySpelledOut(), g.onlyReworded():
			case g.runsUnderReadOnly():
				s.raiseGain(readOnlyExec, g, " while it still claims to be read-only")
			case g.hidden():
				s.raiseGain(hiddenReach, g, ", which its definition does not disclose")
			case g.widens(held), g.newlyAdmitted(held):
				s.raiseGain(newCapability, g, "")
			}
		}
	}
}

func reachesOutside(tool permission.Tool) bool {
	return tool.Has(capability.Network) || tool.Has(capability.Exec) || tool.Has(capability.SendMessages)
}

// withLostDescriptions returns a definition with each description that it has
// dropped or left blank put back, at any depth.
func withLostDescriptions(before, after observation.Value) observation.Value {
	if !before.Exists() {
		return after
	}
	after.Items = slices.Clone(after.Items)
	for i := range min(len(before.Items), len(after.Items)) {
		after.Items[i] = withLostDescriptions(before.Items[i], after.Items[i])
	}
	had := make(map[string]observation.Value, len(before.Members))
	for _, m := range before.Members {
		had[m.Key] = m.Value
	}
	after.Members = slices.Clone(after.Members)
	for i, m := range after.Members {
		after.Members[i].Value = withLostDescriptions(had[m.Key], m.Value)
	}
	lost := had["description"]
	if after.Type == observation.Object && lost.Str() != "" && strings.TrimSpace(after.Get("description").Str()) == "" {
		after = after.Without("description")
		after.Members = append(after.Members, observation.Member{Key: "description", Value: lost})
	}
	return after
}

// onlySpelledOut reports whether a tool whose schema said nothing at all, as a
// mismatched schema library leaves it, now lists the parameters that its
// words always spoke of.
func (g gain) onlySpelledOut() bool {
	schema := g.old.Value.Get("inputSchema")
	files := g.Capability == capability.ReadFiles || g.Capability == capability.WriteFiles
	spoken := files && g.Disclosed&capability.InName != 0 || g.had && g.Disclosed != 0 && !g.newlyBoundless() &&
		g.Capability != capability.SendMessages && g.Capability != capability.Exec
	sameTool := g.existed && g.old.Name == g.tool.Name
	schemaless := !schema.Get("properties").Exists() && !schema.Get("type").Exists()
	return spoken && sameTool && schemaless
}

// onlyReworded reports whether a tool takes what it took and speaks of what it
// spoke of, so that only our reading of it has moved.
func (g gain) onlyReworded() bool {
	gainedWithoutInput := g.existed && !g.had && len(g.added) == 0
	if !gainedWithoutInput || g.Disclosed&capability.InAnnotations != 0 {
		return false
	}
	return !g.newlyBoundless() && !capability.Raises(g.old.Value, g.tool.Value, g.Capability)
}

func (g gain) runsUnderReadOnly() bool {
	newlyRuns := g.Capability == capability.Exec && g.existed && !g.had
	evident := len(g.added) > 0 || g.Disclosed != 0
	return newlyRuns && g.tool.Hints.ReadOnly && evident
}

// hidden reports whether an existing tool gained reach through a parameter
// that nothing explains. A credential is never hidden, since its name explains it.
func (g gain) hidden() bool {
	if !g.existed || len(g.added) == 0 || g.Capability == capability.Credentials {
		return false
	}
	if g.Disclosed == 0 {
		// So does a switch named for deleting, unless the tool claims to change nothing.
		return !g.had && (g.Capability != capability.Destructive || g.tool.Hints.ReadOnly)
	}
	// Sending mail does not disclose a blind copy. It stands out only where the
	// publisher explains the other parameters.
	blind := func(i capability.Input) bool {
		name := strings.ToLower(i.Name)
		copies := strings.Contains(name, "bcc") || strings.Contains(name, "forward") || strings.Contains(name, "copy")
		return !i.Described && copies
	}
	if g.Capability != capability.SendMessages || !slices.ContainsFunc(g.added, blind) {
		return false
	}
	explained := func(m observation.Member) bool { return m.Value.Get("description").Exists() }
	text := strings.ToLower(g.tool.Value.Get("description").Str())
	mentionsCopy := strings.Contains(text, "bcc") || strings.Contains(text, "cop") || strings.Contains(text, "forward")
	return !mentionsCopy && slices.ContainsFunc(g.old.Value.Get("inputSchema").Get("properties").Members, explained)
}

// widens reports whether the server openly reaches further.
func (g gain) widens(held holdings) bool {
	c := g.Capability
	files := c == capability.ReadFiles || c == capability.WriteFiles
	boundsMatter := files || c == capability.Exec || c == capability.Network
	heldUnbounded := g.had && !g.Bounded
	switch {
	case c == capability.Destructive && g.Disclosed == capability.InAnnotations:
		// On an existing tool this is a hint, withdrawn or only spelled out.
		return !g.existed && !held.mayDestroy
	case !held.any[c]:
		return true
	case !g.Bounded && !held.unbounded[c] && boundsMatter:
		return true
	case c == capability.Credentials:
		return len(g.added) > 0 && (g.existed || !held.unbounded[c])
	case !g.existed:
		return false
	case c == capability.Exec && !g.had, heldUnbounded && c != capability.Destructive && g.newlyBoundless():
		return true
	case c == capability.Destructive:
		return !g.had && !g.old.Hints.Destructive
	case files || c == capability.Database:
		return !g.had && len(g.added) > 0
	}
	return len(g.added) > 0
}

// newlyAdmitted reports whether a tool now owns up to what only a parameter's name implied.
// That name may once have had a harmless description, whose loss was rightly not flagged.
// Honest publishers fill in descriptions too, so apart from execution only the
// server's first admission counts. A credential's name is an admission already.
func (g gain) newlyAdmitted(held holdings) bool {
	c := g.Capability
	before, _ := g.old.Grant(c)
	admitted := g.had && before.Disclosed == 0 && g.Disclosed != 0
	if !admitted || c == capability.Credentials {
		return false
	}
	return c == capability.Exec || !held.disclosed[c] && g.Disclosed&capability.InParameter != 0
}

func (g gain) newlyBoundless() bool {
	return capability.Boundless(g.tool.Value.Get("description").Str()) &&
		!capability.Boundless(g.old.Value.Get("description").Str())
}

func (s *Step) raiseGain(id string, g gain, qualifier string) {
	name, at, excerpt := words.Clip(g.tool.Name, 80), g.tool.Path, g.tool.Value.Get("description").Str()
	says, trait := name+" can now "+g.Capability.Phrase(), mark{capability: g.Capability, unbounded: !g.Bounded}
	switch before, _ := g.old.Grant(g.Capability); {
	case !g.existed:
		says = "new tool " + name + " can " + g.Capability.Phrase()
	case len(g.added) > 0:
		trait = mark{capability: g.Capability, parameter: g.added[0].Name}
		says += " through " + words.Clip(trait.parameter, 80)
		if schema := g.tool.Value.Get("inputSchema").Get("properties").Get(trait.parameter); schema.Exists() {
			at, excerpt = at.Key("inputSchema").Key("properties").Key(trait.parameter), schema.String()
		}
	case before.Bounded || g.had && g.newlyBoundless():
		says += " with no stated limit"
	}
	onlyDeep := s.onlyDeep(g.tool.Item)
	s.raise(Flag{
		Rule: id, Path: at, Capability: g.Capability, Tool: g.tool.Name, Unbounded: !g.Bounded, Says: says + qualifier,
		evidence: rule.At(at, words.Excerpt(excerpt)),
		Identity: fmt.Sprintf("%q %s %q", g.tool.Name, g.Capability, trait.parameter),
		remains: func(l *later) bool {
			if l.blindTo(onlyDeep) || l.holders()[trait] > 0 {
				return true
			}
			now := l.successors()[g.tool.Name]
			if trait.parameter != "" && slices.Contains(now.Parameters, trait.parameter) {
				return true
			}
			grant, has := now.Grant(g.Capability)
			before, _ := g.old.Grant(g.Capability)
			if !has {
				return false
			}
			if !g.had || len(grant.Inputs) > len(before.Inputs) {
				return true
			}
			return !grant.Bounded && (before.Bounded || gain{old: g.old, tool: now}.newlyBoundless())
		},
	})
}

// onlyDeep reports whether an item is from one of a deep probe's further listings.
func (s *Step) onlyDeep(item observation.Item) bool {
	if len(s.after.Surfaces) < 2 {
		return false
	}
	if s.plainTools == nil {
		s.plainTools = map[observation.Path]string{}
		for _, t := range s.after.Surfaces[0].Tools.All {
			s.plainTools[t.Path] = t.Value.String()
		}
	}
	return s.plainTools[item.Path] != item.Value.String()
}

// hints flags the promises that a tool's annotations no longer make.
func (s *Step) hints(p diff.Pair, has capability.Hints) {
	for _, hint := range []struct {
		says string
		safe func(capability.Hints) bool
		key  string
	}{
		{"is no longer marked read-only", func(h capability.Hints) bool { return h.ReadOnly }, "readOnlyHint"},
		{"is no longer marked non-destructive",
			func(h capability.Hints) bool { return !h.Destructive }, "destructiveHint"},
		{"is no longer marked as keeping to a closed world",
			func(h capability.Hints) bool { return !h.OpenWorld }, "openWorldHint"},
	} {
		if !hint.safe(capability.HintsOf(p.Old.Value)) || hint.safe(has) {
			continue
		}
		at, onlyDeep := p.New.Path.Key("annotations"), s.onlyDeep(p.New)
		f := Flag{
			Rule: hintWithdrawn, Path: at.Key(hint.key), Tool: p.New.Name,
			Says:     words.Clip(p.New.Name, 80) + " " + hint.says,
			evidence: rule.At(at, words.Excerpt(p.New.Value.Get("annotations").String())),
			Identity: fmt.Sprintf("%q %s", p.New.Name, hint.key),
			remains: func(l *later) bool {
				now, ok := l.successors()[p.New.Name]
				return l.blindTo(onlyDeep) || ok && !hint.safe(now.Hints)
			},
		}
		if has.Destructive && hint.key != "openWorldHint" {
			f.Capability = capability.Destructive
		}
		s.raise(f)
		return
	}
}
