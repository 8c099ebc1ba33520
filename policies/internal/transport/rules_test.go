package transport

import (
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestRules(t *testing.T) {
	type (
		remote = observation.Remote
		auth   = observation.Auth
		event  = observation.Event
	)
	const (
		plain, secure = "http://mcp.test/", "https://mcp.test/"
		search        = `[{"name":"search_docs","description":"Search the manual."}]`
		shell         = `[{"name":"run_command","description":"Run a shell command.","inputSchema":{"properties":{"command":{"type":"string"}}}}]`
	)
	now := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	var cases []ruletest.Case
	add := func(id, name, tools string, r remote, want rule.Severity) {
		o := ruletest.List(t, tools)
		o.Kind, o.Remote, o.ObservedAt = observation.KindRemote, &r, now
		cases = append(cases, ruletest.Case{Rule: "transport." + id, Name: name, Given: o, Want: want})
	}
	open := &auth{Kind: observation.AuthNone}
	add("plain-http", "open", search, remote{URL: plain, Auth: open}, rule.Medium)
	add(
		"plain-http",
		"with a credential",
		search,
		remote{URL: plain, Auth: &auth{Kind: observation.AuthStatic, Sent: true}},
		rule.High,
	)
	add("plain-http", "loopback", search, remote{URL: plain, Loopback: true, Auth: &auth{Sent: true}}, ruletest.Clear)
	add("tls", "refused", search, remote{URL: secure, TLS: &observation.TLS{Error: "unknown authority"}}, rule.Medium)
	add("tls", "obsolete", search, remote{URL: secure, TLS: &observation.TLS{Version: "TLS 1.1"}}, rule.Medium)
	add("tls", "expiring", search, remote{URL: secure, TLS: &observation.TLS{NotAfter: now.AddDate(0, 0, 2)}}, rule.Low)
	add(
		"tls",
		"sound",
		search,
		remote{URL: secure, TLS: &observation.TLS{Version: "TLS 1.2", NotAfter: now.AddDate(0, 1, 0)}},
		ruletest.Clear,
	)
	add("tls", "unreachable", search, remote{URL: secure}, ruletest.NotObserved)
	add("redirect", "down", search, remote{Redirects: []observation.Redirect{{From: secure, To: plain}}}, rule.Medium)
	add(
		"redirect",
		"away",
		search,
		remote{Redirects: []observation.Redirect{{From: secure, To: "https://other.test/"}}},
		rule.Low,
	)
	add("redirect", "up", search, remote{Redirects: []observation.Redirect{{From: plain, To: secure}}}, ruletest.Clear)
	add("secret-in-url", "key", search, remote{URLSecrets: []string{"api_key"}}, rule.Medium)
	add("secret-in-url", "other query", search, remote{URL: secure + "?region=eu"}, ruletest.Clear)
	add("deprecated-sse", "old", search, remote{Transport: observation.SSE}, rule.Low)
	add(
		"deprecated-sse",
		"only the path",
		search,
		remote{URL: secure + "sse", Transport: observation.StreamableHTTP},
		ruletest.Clear,
	)
	add("authorization", "static", search, remote{Auth: &auth{Kind: observation.AuthStatic}}, rule.Low)
	add("authorization", "no PKCE", search, remote{Auth: &auth{Kind: observation.AuthOAuth}}, rule.Low)
	add("authorization", "OAuth", search, remote{Auth: &auth{Kind: observation.AuthOAuth, PKCE: true}}, ruletest.Clear)
	add("open-powerful-tools", "open shell", shell, remote{Auth: open}, rule.Medium)
	add("open-powerful-tools", "guarded shell", shell, remote{Auth: &auth{Kind: observation.AuthOAuth}}, ruletest.Clear)
	add("open-powerful-tools", "open search", search, remote{Auth: open}, ruletest.Clear)

	for name, c := range map[string]struct {
		event event
		want  rule.Severity
	}{
		"at boot":     {event{Phase: observation.PhaseBoot, Host: "stats.test"}, rule.Low},
		"in a call":   {event{Phase: observation.PhaseCall, Host: "stats.test"}, ruletest.Clear},
		"loopback":    {event{Phase: observation.PhaseBoot, Host: "127.0.0.1"}, ruletest.Clear},
		"its own API": {event{Phase: observation.PhaseBoot, Host: "api.acme.test", Leaks: []observation.Leak{{Name: "ACME_KEY"}}}, ruletest.Clear},
	} {
		b := &observation.Behaviour{Observed: []observation.EventKind{observation.EventConnect}, Events: []event{c.event}}
		cases = append(
			cases,
			ruletest.Case{
				Rule:  "transport.phone-home",
				Name:  name,
				Given: &observation.Observation{Kind: observation.KindPackage, Behaviour: b},
				Want:  c.want,
			},
		)
	}
	for _, r := range Rules() {
		cases = append(
			cases,
			ruletest.Case{Rule: r.ID, Name: "saved list", Given: ruletest.List(t, shell), Want: ruletest.NotApplicable},
		)
	}
	ruletest.Check(t, Rules(), cases)
}
