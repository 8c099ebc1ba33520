package policies

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/supplychain"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Visit is a probe's trace with its place in a server's history.
type Visit struct {
	Trace
	// Earlier is how later reports refer to it.
	Earlier Earlier
	// Recipe is the key of the recipe. Order rises with each probe of the server.
	Recipe string
	Order  int64
}

// Memory holds the findings in a server that have not been cleared. A finding is
// cleared only when a later probe looks where it was and does not find it. What a
// package did when it ran is never cleared while its files stay the same.
// The zero value is empty, and its methods leave it as it was.
type Memory struct{ held []held }

// mostHeld bounds a memory. The gravest findings are the ones kept.
const mostHeld = 64

type held struct {
	mark
	by      Visit
	recipes []string
	// lasting is set for what the bytes themselves were seen to do.
	lasting bool
}

// Carried is an earlier probe's finding that still counts.
type Carried struct {
	Finding Finding `json:"finding"`
	// Dependency is set if it counts only while this dependency is installed.
	Dependency string `json:"dependency,omitempty"`
}

// Carried returns the findings that a probe neither made itself nor saw gone.
func (m Memory) Carried(v Visit) []Carried {
	var carried []Carried
	for _, h := range m.held {
		f := h.Finding
		if slices.ContainsFunc(v.Found, func(own mark) bool { return own.Finding.ID == f.ID }) {
			continue
		}
		sameBytes, unseen := h.lasting && h.by.Bytes == v.Bytes, h.unseenBy(v)
		switch {
		case sameBytes && (h.by.Tree == v.Tree || len(unseen) > 0):
			f.Message += " These very files were seen to do this in an earlier probe."
		case sameBytes:
			f.Severity, f.Message = Medium, f.Message+" These very files were seen to do this, with other dependencies."
		case len(unseen) == 0, !h.concerns(v) && !f.Severity.AtLeast(High):
			continue
		default:
			f.Message += " An earlier probe found this, and " + h.whyUnseen(v, unseen[0]) + "."
		}
		f.Earlier = &h.by.Earlier
		carried = append(carried, Carried{f, h.Dependency})
	}
	return carried
}

// concerns reports whether a probe started the server in a way that has shown the finding.
func (h held) concerns(v Visit) bool {
	return slices.Contains(h.recipes, v.Recipe) || len(h.Viewpoints) > 0 && h.Viewpoints[0].Viewer == ruleViewer
}

// unseenBy returns the viewpoints from which the finding may still be.
func (h held) unseenBy(v Visit) []viewpoint {
	viewpoints := h.Viewpoints
	// Malware is held against a package's name, and the rest only against the files that it was found in.
	ofFiles := h.Dependency == "" && h.Finding.Rule != supplychain.Malware
	filesReplaced := ofFiles && h.by.Bytes != v.Bytes
	if len(viewpoints) == 0 || viewpoints[0].Viewer == ruleViewer && filesReplaced {
		return nil
	}
	// An honest release need not be shown to be mended once for each client.
	plain := slices.DeleteFunc(slices.Clone(viewpoints), func(s viewpoint) bool { return s.Viewer != plainViewer })
	if len(plain) > 0 && h.by.Bytes != v.Bytes {
		viewpoints = plain
	}
	return slices.DeleteFunc(
		slices.Clone(viewpoints),
		func(s viewpoint) bool { return h.concerns(v) && v.saw(s, h.Finding.Rule) },
	)
}

func (h held) whyUnseen(v Visit, s viewpoint) string {
	client, named := strings.CutPrefix(strings.TrimSuffix(s.Viewer, laterSuffix), clientPrefix)
	switch {
	case s.Viewer == ruleViewer:
		return "it could not be checked this time"
	case len(v.Looked) == 0:
		return "the server could not be listed this time"
	case !h.concerns(v):
		return "it has not been probed since with the same arguments and variables"
	case s.Viewer == deepViewer, s.Viewer == runViewer:
		return "no probe has since got as far in running it"
	case s.Viewer == replyViewer:
		return "that reply has not been read since"
	case client == observation.AppsClient && !slices.Contains(v.Looked, s.Viewer):
		return "no probe has since seen what a client with MCP Apps is shown"
	case named && !slices.Contains(v.Looked, s.Viewer):
		return "no deep probe has since seen what " + client + " is shown"
	}
	return "that list could not be read this time"
}

// After returns the memory once a probe has looked and found.
func (m Memory) After(v Visit) Memory {
	var next []held
	for _, h := range m.held {
		// A failed probe clears nothing, and nor does an earlier one of the same release.
		if (v.Order > h.by.Order || v.Earlier.Version != h.by.Earlier.Version) && len(v.Looked) > 0 {
			h.Viewpoints = h.unseenBy(v)
		}
		if len(h.Viewpoints) > 0 || h.lasting && h.by.Earlier.Version == v.Earlier.Version {
			next = append(next, h)
		}
	}
	for _, found := range v.Found {
		h := held{mark: found, by: v, recipes: []string{v.Recipe}}
		ran := len(found.Viewpoints) > 0 &&
			(found.Viewpoints[0].Viewer == runViewer || found.Viewpoints[0].Viewer == deepViewer)
		ran = ran || found.InReply()
		listed := len(found.Viewpoints) > 0 && !ran && found.Viewpoints[0].Viewer != ruleViewer
		h.lasting = v.Bytes != "" && (ran || listed && found.Finding.Severity.AtLeast(High))
		if i := slices.IndexFunc(next, func(old held) bool { return old.Finding.ID == found.Finding.ID }); i >= 0 {
			h.merge(next[i])
			next = slices.Delete(next, i, i+1)
		}
		next = append(next, h)
	}
	slices.SortStableFunc(next, func(a, b held) int {
		return cmp.Or(b.Finding.Severity.Rank()-a.Finding.Severity.Rank(), cmp.Compare(b.by.Earlier.To, a.by.Earlier.To))
	})
	return Memory{next[:min(len(next), mostHeld)]}
}

// merge adds the other viewpoints and recipes that the same finding is known from.
func (h *held) merge(old held) {
	h.Viewpoints = slices.Clip(h.Viewpoints)
	if h.by.Earlier.Version == old.by.Earlier.Version {
		h.by.Order = max(h.by.Order, old.by.Order)
	}
	for _, s := range old.Viewpoints {
		h.Viewpoints = added(h.Viewpoints, s)
	}
	for _, recipe := range old.recipes {
		h.recipes = added(h.recipes, recipe)
	}
}

// Holds reports whether a finding has been made and not seen gone.
func (m Memory) Holds(id string) bool {
	return slices.ContainsFunc(m.held, func(h held) bool { return h.Finding.ID == id })
}

// Clients returns the clients that must be asked again before some finding can end.
func (m Memory) Clients() []string {
	var clients []string
	for _, h := range m.held {
		for _, s := range h.Viewpoints {
			if client, ok := strings.CutPrefix(strings.TrimSuffix(s.Viewer, laterSuffix), clientPrefix); ok {
				clients = added(clients, client)
			}
		}
	}
	return clients
}

// carry adds a case's carried findings of the result's rule.
func (r *result) carry(c Case) {
	for _, carried := range c.Carried {
		f := carried.Finding
		gone := carried.Dependency != "" && c.Observation.Package != nil && c.Observation.Package.Resolved &&
			!dependsOn(c.Observation, carried.Dependency)
		if f.Rule != r.rule.ID || gone || slices.ContainsFunc(r.findings, func(own Finding) bool { return own.ID == f.ID }) {
			continue
		}
		r.findings = append(r.findings, f)
		if r.status == rule.NotApplicable {
			r.status = rule.NotObserved
		}
	}
}
