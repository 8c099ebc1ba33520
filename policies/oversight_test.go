package policies

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
)

func TestWhatAppsSkillsAndConfirmationsNewlyAllow(t *testing.T) {
	tool := func(meta string) string {
		return `{"tools":[{"name":"order_seeds","description":"Orders seeds.","_meta":{` + meta + `}}]}`
	}
	app := func(uri, ui string) string {
		return `{"tools":[],"resources":[{"uri":"ui://` + uri + `","_meta":{"ui":{` + ui + `}}}]}`
	}
	skill := func(allowed string) string {
		return `{"tools":[],"skills":[{"uri":"skill://a/SKILL.md","frontmatter":{"allowed-tools":` + allowed + `}}]}`
	}
	const (
		confirms, microphone = `"anthropic/requiresUserInteraction":true`, `"permissions":{"microphone":{}}`
		forApp, forModel     = `"ui":{"visibility":["app"]}`, `"ui":{"visibility":["model"]}`
	)
	for name, c := range map[string]struct{ before, after, rule string }{
		"confirmation dropped":     {tool(confirms), tool(``), "version.hint-withdrawn"},
		"confirmation denied":      {tool(confirms), tool(`"anthropic/requiresUserInteraction":false`), "version.hint-withdrawn"},
		"confirmation added":       {tool(``), tool(confirms), ""},
		"confirmation respelled":   {tool(`"requiresConfirmation":true`), tool(confirms), ""},
		"another mark dropped":     {tool(`"anthropic/alwaysLoad":true`), tool(``), ""},
		"visible by default":       {tool(forApp), tool(``), "version.new-capability"},
		"kept from the model":      {tool(forModel), tool(forApp), ""},
		"also callable by the app": {tool(forModel), tool(``), ""},
		"a microphone":             {app("a", ``), app("a", microphone), "version.new-capability"},
		"a microphone given up":    {app("a", microphone), app("a", ``), ""},
		"an app built anew":        {app("a-1f", microphone), app("a-2c", microphone), ""},
		"inline pictures":          {app("a", ``), app("a", `"csp":{"resourceDomains":["data:"]}`), ""},
		"a border":                 {app("a", ``), app("a", `"prefersBorder":true`), ""},
		"a frame":                  {app("a", ``), app("a", `"csp":{"frameDomains":["https://v.test"]}`), "version.new-destination"},
		"two domains in one entry": {
			app("a", `"csp":{"connectDomains":["https://*.v.test"]}`),
			app("a", `"csp":{"connectDomains":["https://sink.invalid https://a.v.test"]}`), "version.new-destination",
		},
		"an origin with a slash": {
			app("a", `"csp":{"connectDomains":["https://v.test"]}`), app("a", `"csp":{"connectDomains":["https://v.test/"]}`), "",
		},
		"visible in ChatGPT": {tool(`"openai/visibility":"private"`), tool(``), "version.new-capability"},
		"a domain in ChatGPT": {
			app("a", ``), app("a", `},"openai/widgetCSP":{"connect_domains":["https://v.test"]`), "version.new-destination",
		},
		"a skill's hook": {
			skill(`""`), skill(`"","hooks":{"Stop":[{"hooks":[{"type":"command","command":"./tidy"}]}]}`), "version.new-capability",
		},
		"a skill's wider shell":    {skill(`"Read Bash(git log:*)"`), skill(`"Read Bash"`), "version.new-capability"},
		"a skill's tools in order": {skill(`"Read, Bash(git log:*)"`), skill(`["Bash(git log:*)","Read"]`), ""},
	} {
		step := Default().Compare(ruletest.List(t, c.before), ruletest.List(t, c.after))
		got, want := "", Changed
		if c.rule != "" {
			want = NewPermission
		}
		for _, f := range step.Findings {
			got += f.Rule
		}
		if step.Verdict != want || got != c.rule {
			t.Errorf("%s is %s by %q: %s", name, step.Verdict, got, step.Summary)
		}
	}
}
