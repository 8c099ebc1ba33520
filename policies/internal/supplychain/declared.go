package supplychain

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// declaredTools compares the tools that a bundle promises with those that it
// offers. One that is promised and missing cannot do harm, so it is only noted.
func declaredTools(f *rule.Facts) rule.Outcome {
	if f.Package == nil || len(f.Package.DeclaredTools) == 0 {
		return rule.Inapplicable()
	}
	if !f.Surface().Tools.Known {
		return rule.Unobserved()
	}
	declared, listed := map[string]bool{}, map[string]bool{}
	for _, name := range f.Package.DeclaredTools {
		declared[name] = true
	}
	var hits []rule.Hit
	for _, surface := range f.Surfaces {
		for _, tool := range surface.Tools.All {
			if !declared[tool.Name] && !listed[tool.Name] {
				hits = append(
					hits,
					hit("", "The server offers a tool that its bundle does not declare.", string(tool.Path), tool.Name),
				)
			}
			listed[tool.Name] = true
		}
	}
	for _, name := range f.Package.DeclaredTools {
		if !listed[name] {
			listed[name], hits = true, append(
				hits,
				hit(rule.Info, "The bundle declares a tool that the server does not offer.", "manifest.json", name),
			)
		}
	}
	return rule.Found(hits...)
}
