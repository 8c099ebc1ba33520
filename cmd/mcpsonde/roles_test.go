package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/web"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// anyone stands for a route that takes no token.
const anyone tokens.Role = ""

// leastRoles gives the least role for every route, page and form.
func leastRoles() map[string]tokens.Role {
	roles := map[string]tokens.Role{}
	for role, patterns := range map[tokens.Role]string{
		anyone: "GET /healthz, GET /readyz, GET /sign-in, GET /assets/{name}, POST /sign-out",
		tokens.RoleRead: `GET /metrics, POST /mcp, GET /api/v1/openapi.json, GET /api/v1/state, GET /api/v1/servers, GET /api/v1/report,
			GET /api/v1/history, GET /api/v1/diff, GET /api/v1/events, GET /api/v1/allowlist, GET /api/v1/badge.svg,
			GET /api/v1/probes/{id}, GET /api/v1/watches, GET /api/v1/approvals, GET /api/v1/waivers, GET /api/v1/decisions,
			GET /api/v1/scorecards, GET /{$}, GET /server, GET /diff, GET /watches, GET /decisions, GET /rubric, GET /sbom,
			GET /dependents, GET /api/v1/dependents,
			GET /feed.atom, POST /sign-in, GET /api/v1/guard, GET /api/v1/guard/reports, GET /reports,
			GET /api/v1/guard/session`,
		tokens.RoleGuard: "POST /api/v1/probes, POST /api/v1/guard/reports, POST /api/v1/guard/launches",
		tokens.RoleProbe: `POST /api/v1/watches, DELETE /api/v1/watches/{id}, POST /probe, POST /advise, POST /watch, POST /edit-watch, POST /unwatch,
			POST /probe-first`,
		tokens.RoleDecide: `POST /api/v1/approvals, POST /api/v1/waivers, POST /api/v1/denials, POST /api/v1/revocations,
			POST /api/v1/reviews, POST /api/v1/retractions, POST /approve, POST /waive, POST /deny, POST /revoke,
			POST /hide, POST /unhide, POST /api/v1/guard/dismissals, POST /dismiss, POST /deny-tool, GET /api/v1/launches,
			POST /dismiss-refusals`,
		tokens.RoleAdmin: "GET /api/v1/tokens, POST /api/v1/tokens, DELETE /api/v1/tokens/{name}",
	} {
		for pattern := range strings.SplitSeq(patterns, ",") {
			roles[strings.TrimSpace(pattern)] = role
		}
	}
	return roles
}

func routesOf(t *testing.T, d *program.Daemon) []string {
	routes := append(
		web.Patterns(),
		"GET /healthz",
		"GET /readyz",
		"GET /metrics",
		"POST /mcp",
		"GET /api/v1/openapi.json",
	)
	document := program.Get[struct {
		Paths map[string]map[string]json.RawMessage
	}](d, "/openapi.json")
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(routes)
	if len(document.Paths) == 0 {
		t.Fatal("the API describes no route")
	}
	return routes
}

func bearerOf(t *testing.T, host *program.Host, name string, role tokens.Role) string {
	return "Authorization: Bearer " + printed[tokens.Issued](t, host, "token", "add", name, "--role", string(role)).Token
}

// proxied makes a request look forwarded, so that reading needs a token even on loopback.
const proxied = "X-Forwarded-For: 192.0.2.1"

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t)
	d, least := host.Serve(), leastRoles()
	if diff := cmp.Diff(routesOf(t, d), slices.Sorted(maps.Keys(least))); diff != "" {
		t.Fatalf("every route needs a row (-routes +rows):\n%s", diff)
	}
	for _, role := range append(tokens.Roles(), anyone) {
		header := "Authorization: "
		if role != anyone {
			header = bearerOf(t, host, string(role), role)
		}
		for pattern, needed := range least {
			method, path, _ := strings.Cut(
				strings.NewReplacer("{$}", "", "{id}", "1", "{name}", "style.css").Replace(pattern),
				" ",
			)
			status, _ := d.Do(method, path, "{}", header, proxied)
			want := 0
			if needed != anyone && role == anyone {
				want = http.StatusUnauthorized
			} else if needed != anyone && !role.Includes(needed) {
				want = http.StatusForbidden
			}
			// A form that succeeds leads to a page, which a stranger may not read.
			refused := status == http.StatusForbidden || status == http.StatusUnauthorized && pattern != "POST /sign-out"
			if want != 0 && status != want || want == 0 && (refused || status >= 500) {
				t.Errorf("%s with the role %q answers %d", pattern, role, status)
			}
		}
	}
}

func TestAGuardTokenAsksOnlyForPlainPackagesAndSlowly(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t)
	d, guard := host.Serve(), bearerOf(t, host, "laptops", tokens.RoleGuard)
	for body, want := range map[string]int{
		`{"target": "npm:forecast"}`:                   http.StatusAccepted,
		`{"target": "npm:forecast", "args": ["--x"]}`:  http.StatusForbidden,
		`{"target": "https://forecast.invalid/mcp"}`:   http.StatusForbidden,
		`{"target": " HTTPS://forecast.invalid/mcp "}`: http.StatusForbidden,
	} {
		if status, reply := d.Do(http.MethodPost, "/api/v1/probes", body, guard); status != want {
			t.Errorf("%s answers %d: %s", body, status, reply)
		}
	}
	program.Eventually(t, "the guard is slowed down", func() bool {
		status, _ := d.Do(http.MethodPost, "/api/v1/probes", `{"target": "npm:forecast"}`, guard)
		return status == http.StatusTooManyRequests
	})
}

func TestANamedTokenSignsItsDecisionsUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, database string) {
		host := program.NewHost(t, "MCPSONDE_DATABASE="+database)
		d, header := host.Serve(), bearerOf(t, host, "second reviewer", tokens.RoleDecide)
		token := strings.TrimPrefix(header, "Authorization: Bearer ")
		_, reply := d.Do(
			http.MethodPost,
			"/api/v1/denials",
			`{"server": "npm:forecast", "reason": "no", "by": "somebody else"}`,
			header,
		)
		var decided ledger.Decided
		must(t, json.Unmarshal([]byte(reply), &decided))
		if decided.Decision.By != "second reviewer" {
			t.Errorf("the decision is %s", reply)
		}
		host.Run(2, "token", "add", "second reviewer", "--role", "read")
		if listed := host.Run(0, "token", "ls"); !strings.Contains(listed, "decide") || strings.Contains(listed, token) {
			t.Errorf("the tokens are listed as:\n%s", listed)
		}

		browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		signedIn, err := browser.PostForm(d.URL+"/sign-in", url.Values{"token": {token}, "name": {"somebody else"}})
		must(t, err)
		must(t, signedIn.Body.Close())
		cookie := "Cookie: " + signedIn.Cookies()[0].Name + "=" + signedIn.Cookies()[0].Value
		status, page := d.Do(http.MethodGet, "/", "", "Authorization: ", cookie, proxied)
		if status != http.StatusOK || !strings.Contains(page, "second reviewer") {
			t.Errorf("the session gets %d, or another name", status)
		}

		host.Run(0, "token", "rm", "second reviewer")
		bearerOf(t, host, "second reviewer", tokens.RoleDecide)
		for _, request := range [][]string{{"/api/v1/servers", header}, {"/", "Authorization: ", cookie, proxied}} {
			if status, _ := d.Do(http.MethodGet, request[0], "", request[1:]...); status != http.StatusUnauthorized {
				t.Errorf("%s answers %d after the token was removed", request[0], status)
			}
		}
	})
}
