package trust

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A tool denial is for guards alone. It is a kind of its own, so that nothing which
// looks for a Denial takes it for a ban, and no state or answer depends on it.

const maxToolName = 1000

// DenyTool has guards withhold the tool of exactly this name, in every release there is or will be.
func (h *History) DenyTool(version, tool string, sig Signature) (Decision, error) {
	switch {
	case version != "":
		return Decision{}, Refuse(Invalid, "a tool is denied in every release: name no version")
	case strings.TrimSpace(tool) == "":
		return Decision{}, Refuse(Invalid, "the tool's name is empty")
	case len(tool) > maxToolName || !utf8.ValidString(tool) || strings.ContainsRune(tool, 0):
		return Decision{}, Refuse(Invalid, "a tool's name must be UTF-8 text of at most %d bytes", maxToolName)
	}
	h.NoteSpellings()
	return h.Sign(Decision{Kind: ToolDenial, Subject: tool}, sig), nil
}

// DeniedTools returns the names of the tools that are denied, on the server or on a package that it names.
func (h *History) DeniedTools() []string {
	decisions := slices.Clone(h.decisions)
	for _, pkg := range h.packages {
		decisions = append(decisions, pkg.decisions...)
	}
	return DeniedTools(decisions)
}

// DeniedTools returns the sorted names of the tools that some decisions deny.
func DeniedTools(decisions []Decision) []string {
	var names []string
	for _, d := range decisions {
		if d.Kind == ToolDenial && d.Revoked == nil {
			names = append(names, d.Subject)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
