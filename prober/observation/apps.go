package observation

import (
	"cmp"
	"slices"
	"strings"
)

// The protocol's extensions that show a model more.
const (
	AppsExtension   = "io.modelcontextprotocol/ui"
	SkillsExtension = "io.modelcontextprotocol/skills"
)

// AppsClient is what listings call the probe's own client when it declares MCP Apps.
const AppsClient = "mcpsonde with MCP Apps"

// AppsListing returns the index of the listing that [AppsClient] was shown, or -1 if
// it got none or the probe is from before there was such a client.
func (o *Observation) AppsListing() int { return o.Shown(AppsClient, false) }

// IsApp reports whether a resource's URI is that of an app.
func IsApp(uri string) bool { return strings.HasPrefix(uri, "ui://") }

// AppOf returns the URI of the app that shows a tool's results, or "".
func AppOf(tool Value) string {
	meta := tool.Get("_meta")
	uri := cmp.Or(meta.Get("ui").Get("resourceUri").Str(), meta.Get("ui/resourceUri").Str(),
		meta.Get("openai/outputTemplate").Str())
	if !IsApp(uri) {
		return ""
	}
	return uri
}

// OnlyForApps reports whether clients keep a tool from the model.
func OnlyForApps(tool Value) bool {
	visibility := tool.Get("_meta").Get("ui").Get("visibility")
	if visibility.Type != Array {
		return tool.Get("_meta").Get("openai/visibility").Str() == "private"
	}
	return !slices.ContainsFunc(visibility.Items, func(v Value) bool { return v.Str() == "model" })
}

// AppGrants is what an app asks of its host. Each field is a sorted set.
type AppGrants struct {
	// Permissions are the browser's, such as "camera".
	Permissions []string `json:"permissions,omitempty"`
	// Domains are the origins that it may connect to, load from or frame, and its own.
	Domains []string `json:"domains,omitempty"`
}

// GrantsOf reads an app's entry in a list, or its content. Apps for ChatGPT may have keys that predate the extension.
func GrantsOf(resource Value) AppGrants {
	var g AppGrants
	meta := resource.Get("_meta")
	ui := meta.Get("ui")
	for _, m := range ui.Get("permissions").Members {
		if m.Value.Type != Null && m.Value.BoolOr(true) {
			g.Permissions = append(g.Permissions, m.Key)
		}
	}
	origins := []Value{ui.Get("domain"), meta.Get("openai/widgetDomain")}
	for _, m := range slices.Concat(ui.Get("csp").Members, meta.Get("openai/widgetCSP").Members) {
		origins = append(append(origins, m.Value), m.Value.Items...)
	}
	for _, origin := range origins {
		// Hosts join the entries with spaces, so one entry can name several.
		for source := range strings.FieldsSeq(strings.ToLower(origin.Str())) {
			g.Domains = append(g.Domains, strings.TrimSuffix(source, "/"))
		}
	}
	g.Domains = slices.DeleteFunc(g.Domains, func(source string) bool {
		return source == "data:" || source == "blob:" || source == "'self'" // these lead nowhere
	})
	return g.With(AppGrants{})
}

// With returns all that either asks for.
func (g AppGrants) With(other AppGrants) AppGrants {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return AppGrants{Permissions: union(g.Permissions, other.Permissions), Domains: union(g.Domains, other.Domains)}
}

// OffersSkills reports whether an opening declares the skills extension.
func OffersSkills(opening Value) bool {
	return opening.Get("capabilities").Get("extensions").Get(SkillsExtension).Type > Null
}

// HasSkills reports whether a surface lists skills, or was asked for those that it offers.
func (s Surface) HasSkills() bool {
	return len(s.Skills.All) > 0 || OffersSkills(s.Opening) && !s.Skills.Unasked
}

// InSkill reports whether a URI lies in the folder of a skill, which is named by that of its SKILL.md.
func InSkill(skill, uri string) bool {
	folder, named := strings.CutSuffix(skill, "/SKILL.md")
	return uri == skill || named && strings.HasPrefix(uri+"/", folder+"/")
}

// DescriptionOf returns an item's description. A skill has it in its frontmatter.
func DescriptionOf(item Value) string {
	return cmp.Or(item.Get("description").Str(), item.Get("frontmatter").Get("description").Str())
}
