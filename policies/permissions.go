package policies

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// Permission is one kind of reach, and the tools that have it.
type Permission struct {
	Capability string   `json:"capability"`
	Tools      []string `json:"tools"`
	// Unbounded names those of Tools that put no limit on it.
	Unbounded []string `json:"unbounded,omitempty"`
	// Grounds says what it rests on, for each of Tools. A comparison leaves it out.
	Grounds []Ground `json:"grounds,omitempty"`
}

// Ground is why one tool is held to have a capability.
type Ground struct {
	Tool string `json:"tool"`
	// Stated lists the parts of the definition that own up to it: "name",
	// "description", "parameter description" and "annotations".
	Stated []string `json:"stated,omitempty"`
	// Parameters names those that carry it.
	Parameters []string `json:"parameters,omitempty"`
	// Code lists the places, as "file:line", where the tool's handler was
	// followed to an API of this kind. It is empty unless the source was read.
	Code []string `json:"code,omitempty"`
}

// permissionsPanel lists what the tools of every listing can reach. It is never nil.
func permissionsPanel(f *rule.Facts) []Permission {
	panel := []Permission{}
	for _, r := range permission.ReachOf(f) {
		p := Permission{Capability: string(r.Capability), Tools: r.Tools, Unbounded: r.Unbounded}
		for _, g := range r.Grounds {
			p.Grounds = append(p.Grounds, Ground(g))
		}
		panel = append(panel, p)
	}
	return panel
}
