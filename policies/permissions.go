package policies

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// permissionsPanel lists what the tools of every listing can reach. It is never nil.
func permissionsPanel(f *rule.Facts) []Permission {
	panel := []Permission{}
	for _, r := range permission.ToolsOf(f).Reach() {
		panel = append(panel, Permission{Capability: string(r.Capability), Tools: r.Tools, Unbounded: r.Unbounded})
	}
	return panel
}
