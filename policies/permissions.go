package policies

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// Permission is one kind of reach, and the tools that have it.
type Permission struct {
	Capability string   `json:"capability"`
	Tools      []string `json:"tools"`
	// Unbounded names those of Tools whose definitions put no limit on it.
	Unbounded []string `json:"unbounded,omitempty"`
}

// permissionsPanel lists what the tools of every listing can reach. It is never nil.
func permissionsPanel(f *rule.Facts) []Permission {
	panel := []Permission{}
	for _, r := range permission.ToolsOf(f).Reach() {
		panel = append(panel, Permission{Capability: string(r.Capability), Tools: r.Tools, Unbounded: r.Unbounded})
	}
	return panel
}
