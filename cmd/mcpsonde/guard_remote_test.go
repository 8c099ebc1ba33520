package main

import (
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/server/servertest"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestARemoteThatTurnsInMidSession(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"--daemon", "--lock", "--lock stateless", "--lock sse"} {
		t.Run(how, func(t *testing.T) {
			w, team := newWeather(), program.NewHost(t)
			listener := servertest.NewTestStreamableHTTPServer(w.MCPServer)
			t.Cleanup(listener.Close)
			address, source := listener.URL+"/mcp", filepath.Join(t.TempDir(), "mcpsonde.lock")
			if how == "--lock sse" {
				old := servertest.NewTestServer(w.MCPServer)
				t.Cleanup(old.Close)
				address = old.URL + "/sse"
			}
			if how == "--daemon" {
				wantProbe(t, team, policies.Pass, address)
				source = team.Serve().URL
			} else {
				team.Run(0, "lock", "--file", source, address)
			}
			s := startSession(t, laptop(t, nil).Command("guard", strings.Fields(how)[0], source, address))
			if how == "--lock stateless" {
				s.openStateless()
			} else {
				s.open()
			}
			if got := s.tools(); got != "get_forecast get_time" {
				t.Fatalf("at first it lists %q\n%s", got, s.said())
			}
			w.turn()
			if how == "--lock stateless" {
				s.tools() // nothing announces the change to a client that has not subscribed
			}
			for how != "--lock stateless" && !slices.Contains(s.heard, listChanged) {
				s.read()
			}
			for tool, want := range map[string]string{
				"get_forecast": "withheld", "run": "withheld", "get_time": "get_time ran",
			} {
				if got := s.call(tool); !strings.Contains(got, want) {
					t.Errorf("a call of %s gives %s", tool, got)
				}
			}
			if got := s.tools(); got != "get_time" || w.calls() != "get_time" || s.end() != 0 {
				t.Errorf("it lists %q, and %q reached it", got, w.calls())
			}
			if said := s.said(); !strings.Contains(said, "withheld the tool run") || strings.Contains(said, "Łódź") {
				t.Errorf("the guard said:\n%s", said)
			}
		})
	}
}

func TestAReportedDefinitionIsApprovedByItsDigest(t *testing.T) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, database string) {
		const key = "q8Zr2LmX9vB4nK7tW1yH"
		w, team := newWeather(), program.NewHost(t, "MCPSONDE_DATABASE="+database)
		listener := servertest.NewTestStreamableHTTPServer(w.MCPServer)
		t.Cleanup(listener.Close)
		address := listener.URL + "/mcp"
		wantProbe(t, team, policies.Pass, address)
		d, user := team.Serve(), laptop(t, team, "KEY="+key)
		w.offer("run", "Runs a shell command for the account "+key+". <script>", `"command":{"type":"string"}`)
		w.offer("sh", "Runs a shell script.", `"command":{"type":"string"}`)
		wantTools := func(want string) {
			t.Helper()
			s := startSession(t, user.Command("guard", "--daemon", d.URL, address, "-H", "X-Api-Key: ${env:KEY}"))
			s.open()
			if s.tools() != want || s.end() != 0 || strings.Contains(s.said(), key) {
				t.Fatalf("it does not list just %s, or tells the key:\n%s", want, s.said())
			}
		}
		waiting := func() map[string]store.Reported {
			byName := map[string]store.Reported{}
			for _, r := range printed[struct{ Reports []store.Reported }](t, team, "reports").Reports {
				byName[r.Name] = r
			}
			return byName
		}
		wantTools("get_forecast get_time")
		reports := waiting()
		if r := reports["run"]; len(reports) != 2 || r.Token != "laptops" ||
			!strings.Contains(r.Definition.String(), "[masked]") {
			t.Fatalf("the reports are %+v", reports)
		}
		wantStatus(t, team, address, policies.Pass)
		_, front := d.Do(http.MethodGet, "/", "")
		_, page := d.Do(http.MethodGet, "/reports?id="+url.QueryEscape(address), "")
		if !strings.Contains(front, "withheld 2 definitions") || !strings.Contains(page, "&lt;script&gt;") {
			t.Errorf("the queue is\n%s\nand its page\n%s", front, page)
		}

		approval := printed[ledger.Decided](t, team, "approve", address, "--reason", "paid",
			"--digest", trust.ShortDigest(reports["run"].Digest))
		team.Run(0, "reports", address, "--dismiss", reports["sh"].Digest)
		wantTools("get_forecast get_time run")
		if len(waiting()) != 0 || approval.Status.Approved {
			t.Errorf("%+v still wait, after %+v", waiting(), approval)
		}
		team.Run(0, "revoke", "1", "--reason", "mistaken")
		wantTools("get_forecast get_time")
		if waiting()["run"].Times != 2 {
			t.Errorf("after the revocation, %+v wait", waiting())
		}
	})
}

func TestAGuardOutlastsAnOutageButNotARefusal(t *testing.T) {
	t.Parallel()
	endpoint, team := remote.Start(t, remote.Honest), program.NewHost(t)
	team.Configure("require_approval: true")
	wantProbe(t, team, policies.Pass, endpoint.URL)
	d, user := team.Serve(), laptop(t, team)
	front := startFront(t, d)
	guard := []string{"guard", "--daemon", front.URL, endpoint.URL}
	wantSession := func(said string, flags ...string) {
		t.Helper()
		s := startSession(t, user.Command(append(guard, flags...)...))
		s.open()
		if s.tools() != "get_forecast" || s.end() != 0 || !strings.Contains(s.said(), said) {
			t.Errorf("the guard did not work, or did not say %q:\n%s", said, s.said())
		}
	}
	wantRefusal(t, user.Command(guard...), 1, "a person has approved")
	wantSession("would refuse", "--audit")
	wantRefusal(t, user.Command("guard", "--daemon", d.URL, endpoint.URL+"/other"), 3, "mcpsonde watch add")
	team.Run(0, "approve", endpoint.URL, "--reason", "read")

	// Only the prober fails to reach it.
	endpoint.Serve("")
	wantProbe(t, team, policies.Insufficient, endpoint.URL)
	endpoint.Serve(remote.Honest)
	wantSession("")
	if a := program.Get[permit.Answer](d, "/guard?server="+url.QueryEscape(endpoint.URL)); a.Until.IsZero() {
		t.Errorf("the answer never ends: %+v", a)
	}

	d.Stop()
	wantSession("could not be reached")
	wantRefusal(t, user.Command(append(guard, "--grace", "0")...), 1, "too old")
	wantRefusal(t, laptop(t, nil).Command(guard...), 1, "has not allowed it here before")

	team.Run(0, "deny", endpoint.URL, "--reason", "no")
	d = team.Serve()
	front.serve(d)
	wantRefusal(t, user.Command(guard...), 1, "denied")
	d.Stop()
	wantRefusal(t, user.Command(guard...), 1, "has not allowed it here before")
}

func TestAnOutageDoesNotStretchOldEvidence(t *testing.T) {
	t.Parallel()
	endpoint, team := remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, team, policies.Pass, endpoint.URL)
	endpoint.Serve("")
	team.Configure("max_age: 2s")
	d := team.Serve()
	program.Eventually(t, "the last sight of it is too old", func() bool {
		wantProbe(t, team, policies.Insufficient, endpoint.URL)
		return !program.Get[permit.Answer](d, "/guard?server="+url.QueryEscape(endpoint.URL)).Allowed
	})
}
