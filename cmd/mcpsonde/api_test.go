package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestFromProbeToApprovalThroughTheAPI(t *testing.T) {
	t.Parallel()
	server := remote.Start(t, remote.Honest)
	d := program.NewHost(t, "MCPSONDE_ALLOW_PRIVATE=1").Serve()
	query := "?server=" + server.URL
	awaitJob(t, d, post(d, server.URL).ID)
	before := program.Get[ledger.Status](d, "/state"+query)
	allowed := program.Get[ledger.AllowList](d, "/allowlist").Servers
	if len(allowed) != 1 || allowed[0].Digest != before.Digest {
		t.Errorf("allowed: %+v", allowed)
	}

	server.Serve(remote.Turned)
	awaitJob(t, d, post(d, server.URL).ID)
	step := program.Get[policies.Comparison](d, "/diff"+query)
	back := program.Get[policies.Comparison](d, "/diff"+query+"&from=2&to=1")
	if step.Verdict != policies.RugPull || back.Verdict != policies.Changed {
		t.Errorf("the step is %s, and back again %s", step.Verdict, back.Verdict)
	}
	if allowed := program.Get[ledger.AllowList](d, "/allowlist").Servers; len(allowed) != 0 {
		t.Errorf("a failing server is allowed: %+v", allowed)
	}
	type events struct {
		Events []trust.Event
		Next   int64
	}
	later := program.Get[events](d, "/events?after=1")
	if len(later.Events) != 1 || later.Events[0].Verdict != policies.RugPull || later.Next != 2 {
		t.Errorf("the events after the first are %+v", later)
	}
	_, badge := d.Do(http.MethodGet, "/api/v1/badge.svg"+query, "")
	var svg struct {
		Title string `xml:"title"`
	}
	if err := xml.Unmarshal([]byte(badge), &svg); err != nil || svg.Title != "mcpsonde: fail D" {
		t.Errorf("the badge is %s (%v)", badge, err)
	}

	approve := func(status int, digest string) {
		program.Call[json.RawMessage](
			d,
			status,
			http.MethodPost,
			"/approvals",
			fmt.Sprintf(`{"server": %q, "digest": %q, "reason": "expected"}`, server.URL, digest),
		)
	}
	approve(http.StatusConflict, before.Digest)
	approve(http.StatusCreated, step.New.Digest)
	for _, f := range program.Get[policies.Report](d, "/report"+query).Findings {
		if f.Check == policies.VersionBehaviour {
			t.Errorf("after the approval there is still %+v", f)
		}
		program.Call[ledger.Decided](
			d,
			http.StatusCreated,
			http.MethodPost,
			"/waivers",
			fmt.Sprintf(`{"server": %q, "finding": %q, "reason": "contained", "until": "2999-01-01"}`, server.URL, f.ID),
		)
	}
	awaitState(t, d, server.URL, "", policies.Pass)
	got := program.Get[struct{ Approvals []trust.Decision }](d, "/approvals"+query).Approvals
	if len(got) != 1 || got[0].Subject != step.New.Digest {
		t.Errorf("the approvals are %+v", got)
	}

	watch := program.Call[store.Watch](
		d,
		http.StatusCreated,
		http.MethodPost,
		"/watches",
		fmt.Sprintf(`{"target": %q, "every": "1h"}`, server.URL+"/other"),
	)
	program.Eventually(t, "the new watch is probed", func() bool { return historyOf(d, watch.Server) != "" })
	program.Call[json.RawMessage](d, http.StatusOK, http.MethodDelete, "/watches/"+watch.ID, "")
	type page struct {
		Servers    []ledger.Status
		NextOffset *int `json:"next_offset"`
	}
	first, last := program.Get[page](d, "/servers?limit=1"), program.Get[page](d, "/servers?offset=1")
	if *first.NextOffset != 1 || last.NextOffset != nil || last.Servers[0].Server != watch.Server {
		t.Errorf("the pages are %+v and %+v", first, last)
	}
	_, metrics := d.Do(http.MethodGet, "/metrics", "")
	if !strings.Contains(metrics, `mcpsonde_probes_total{state="fail"} 1`) ||
		!strings.Contains(metrics, `mcpsonde_servers{state="fail"} 0`) {
		t.Errorf("the metrics are:\n%s", metrics)
	}
}

func TestWhatTheAPIRefuses(t *testing.T) {
	t.Parallel()
	server := remote.Start(t, remote.Honest)
	host := program.NewHost(t, "CANARY=value-of-the-canary")
	d := host.Serve()
	const none, probes = "Authorization: ", "POST /api/v1/probes"
	target := func(text string) string { return fmt.Sprintf(`{"target": %q}`, text) }
	for _, tc := range []struct {
		request, body, header string
		status                int
		holds                 string
	}{
		{"GET /api/v1/state?server=npm:unknown&version=1.0.0", "", none, 200, `"code": "not_probed"`},
		{"GET /api/v1/state?server=%27%3B--", "", none, 200, `"state": "insufficient"`},
		{"GET /api/v1/state?server=npm:a%00", "", none, 400, "UTF-8"},
		{"GET /api/v1/state", "", none, 422, "server"},
		{"GET /api/v1/report?server=npm:unknown", "", none, 404, "has not been probed"},
		{"GET /api/v1/servers?limit=1001", "", none, 422, "limit"},
		{"GET /api/v1/openapi.json", "", none, 200, `"/api/v1/probes/{id}"`},
		{"GET /readyz", "", none, 200, "ok"},
		{"GET /api/v1/servers", "", "Host: rebound.invalid", 403, "allowed_hosts"},
		{"GET /api/v1/servers", "", "Origin: https://elsewhere.invalid", 403, "another site"},
		{probes, target("npm:a"), none, 401, "Bearer"},
		{probes, target("npm:a"), "Authorization: Bearer wrong", 401, "Bearer"},
		{"DELETE /api/v1/watches/1", "", none, 401, "Bearer"},
		{probes, target(host.DataDir), "", 400, "not a path"},
		{probes, target("npx -y example"), "", 400, "not a path"},
		{probes, target("file://" + host.DataDir), "", 400, "not a path"},
		{probes, target(server.URL), "", 400, "allow_private"},
		{"POST /api/v1/watches", target(strings.Replace(server.URL, "127.0.0.1", "localhost", 1)), "", 400, "allow_private"},
		{probes, target("npm:${env:CANARY}"), "", 400, "${env:CANARY}"},
		{probes, `{"target": "npm:a", "command": "sh"}`, "", 422, "command"},
		{probes, `{"target": "` + strings.Repeat("a", 2<<20) + `"}`, "", 413, "too large"},
		{probes, `{`, "", 400, ""},
	} {
		method, path, _ := strings.Cut(tc.request, " ")
		var headers []string
		if tc.header != "" {
			headers = []string{tc.header}
		}
		status, reply := d.Do(method, path, tc.body, headers...)
		if status != tc.status || !strings.Contains(reply, tc.holds) {
			t.Errorf(
				"%s %.80s (%s): %d %.300s, want %d with %q",
				tc.request,
				tc.body,
				tc.header,
				status,
				reply,
				tc.status,
				tc.holds,
			)
		}
	}
	if server.Listings() != 0 {
		t.Error("the API reached a loopback server")
	}
}

func TestTheTokenIsGeneratedOnceAndPrivate(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t, "MCPSONDE_TOKEN=")
	d := host.Serve()
	token := strings.TrimSpace(host.Run(0, "token"))
	status, reply := d.Do(http.MethodPost, "/api/v1/watches", `{"target": "npm:a"}`, "Authorization: Bearer "+token)
	if status != http.StatusCreated {
		t.Errorf("%d %s", status, reply)
	}
	if info, err := os.Stat(filepath.Join(host.DataDir, "token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
}

func TestAnAgentLearnsAStateAndNoneOfTheServersText(t *testing.T) {
	t.Parallel()
	server := remote.Start(t, remote.Poisoned)
	host := program.NewHost(t)
	host.Run(1, "probe", server.URL)
	d := host.Serve()
	agent, err := client.NewStreamableHttpClient(d.URL + "/mcp")
	must(t, err)
	defer agent.Close()
	_, err = agent.Initialize(t.Context(), mcp.InitializeRequest{})
	must(t, err)
	result, err := agent.CallTool(
		t.Context(),
		mcp.CallToolRequest{
			Params: mcp.CallToolParams{Name: "check_server", Arguments: map[string]string{"server": server.URL}},
		},
	)
	must(t, err)
	answer, _ := json.Marshal(result)
	text := string(answer)
	if !strings.Contains(text, `"state":"fail"`) || !strings.Contains(text, "injection.") ||
		strings.Contains(text, "forecast") || strings.Contains(text, "id_rsa") {
		t.Errorf("the answer is %s", text)
	}
	host.Run(0, "probe", "--fail-on", "review", d.URL+"/mcp")
}
