package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestMain(m *testing.M) {
	code := databases.Main(m)
	program.Remove()
	os.Exit(code)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// publish releases a package that lists a JSON array of tools.
func publish(t testing.TB, registry *npmregistry.Registry, name, version, tools string) {
	registry.Publish(name, version, fixture.Script(t, `require("./serve").serve(`+tools+`);`))
}

func awaitState(t testing.TB, d *program.Daemon, server, version string, want policies.State) {
	t.Helper()
	program.Eventually(t, fmt.Sprint(server, " ", version, " is ", want), func() bool {
		s := program.Get[ledger.Status](d, "/state?server="+url.QueryEscape(server)+"&version="+version)
		return s.State == want && s.ObservedAt != nil
	})
}

func awaitJob(t testing.TB, d *program.Daemon, id int64) (job store.Job) {
	t.Helper()
	program.Eventually(t, fmt.Sprint("probe ", id, " ends"), func() bool {
		job = program.Get[store.Job](d, fmt.Sprint("/probes/", id))
		return !job.FinishedAt.IsZero()
	})
	return job
}

func post(d *program.Daemon, target string) store.Job {
	return program.Call[store.Job](
		d,
		http.StatusAccepted,
		http.MethodPost,
		"/probes",
		fmt.Sprintf(`{"target": %q}`, target),
	)
}

// historyOf returns "version state verdict" for each entry, joined by commas.
func historyOf(d *program.Daemon, server string) string {
	var lines []string
	for _, e := range program.Get[ledger.History](d, "/history?server="+url.QueryEscape(server)).Entries {
		line := e.Version + " " + string(e.State)
		if e.Verdict != nil {
			line += " " + string(*e.Verdict)
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, ", ")
}

// receiver takes webhooks, and fails the test on one that is not signed right.
type receiver struct {
	// setting is its entry for the configuration's list of webhooks.
	setting string

	mu sync.Mutex
	// refusals is the number of deliveries still to be turned away.
	refusals    int
	ids, bodies []string
}

func newReceiver(t *testing.T, refusals int) *receiver {
	secret := "whsec_" + strings.Repeat("dGVzdCBr", 4)
	verifier, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	r := &receiver{refusals: refusals}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the sender was killed
		}
		if err := verifier.Verify(body, request.Header); err != nil {
			t.Errorf("a webhook's signature: %v", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refusals--
		if r.refusals >= 0 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		r.ids, r.bodies = append(r.ids, request.Header.Get("Webhook-Id")), append(r.bodies, string(body))
	}))
	t.Cleanup(server.Close)
	r.setting = fmt.Sprintf("{url: %q, secret: %s}", server.URL, secret)
	return r
}

func (r *receiver) refuse(deliveries int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusals = deliveries
}

func (r *receiver) received() (ids, bodies []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ids, r.bodies
}

func (r *receiver) await(t *testing.T, n int) (bodies []string) {
	t.Helper()
	program.Eventually(t, fmt.Sprint(n, " webhooks arrive"), func() bool {
		_, bodies = r.received()
		return len(bodies) >= n
	})
	return bodies
}

// printed runs a command for its JSON, whatever state that tells of.
func printed[T any](t testing.TB, host *program.Host, args ...string) (decoded T) {
	t.Helper()
	var stderr strings.Builder
	cmd := host.Command(append([]string{"--format", "json"}, args...)...)
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	if err := json.Unmarshal(out, &decoded); err != nil {
		t.Fatalf("mcpsonde %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return decoded
}

// wantProbe probes, and returns the report.
func wantProbe(t testing.TB, host *program.Host, want policies.State, args ...string) policies.Report {
	t.Helper()
	r := printed[policies.Report](t, host, append([]string{"probe"}, args...)...)
	if r.State != want {
		t.Fatalf("probe %s is %s, want %s\n%+v\n%+v", strings.Join(args, " "), r.State, want, r.Reason, r.Findings)
	}
	return r
}

func wantStatus(t testing.TB, host *program.Host, server string, want policies.State) ledger.Status {
	t.Helper()
	s := printed[ledger.Status](t, host, "status", server)
	if s.State != want {
		t.Fatalf("the status of %s is %+v (%+v), want %s", server, s, s.Reason, want)
	}
	return s
}

func findingOf(t testing.TB, r policies.Report, rule string) policies.Finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f policies.Finding) bool { return f.Rule == rule })
	if i < 0 {
		t.Fatalf("there is no %s among %+v", rule, r.Findings)
	}
	return r.Findings[i]
}

func waiveAll(host *program.Host, r policies.Report) {
	for _, f := range r.Findings {
		_ = host.Command("waive", r.Server, f.ID, "--reason", "known", "--by", "reviewer").Run() // its status is the server's
	}
}

// alertsOf returns "previous_state state" for each alert so far, joined by commas.
func alertsOf(d *program.Daemon) string {
	var lines []string
	for _, e := range program.Get[struct{ Events []trust.Event }](d, "/events?limit=500").Events {
		if e.Alert {
			lines = append(lines, strings.TrimSpace(fmt.Sprint(e.PreviousState, " ", e.State)))
		}
	}
	return strings.Join(lines, ", ")
}

func wantAlerts(t testing.TB, d *program.Daemon, want string) {
	t.Helper()
	if got := alertsOf(d); got != want {
		t.Errorf("the alerts are %q, want %q", got, want)
	}
}

// awaitReason waits until a server is insufficient for a reason whose message holds a text.
func awaitReason(
	t testing.TB,
	d *program.Daemon,
	server string,
	code observation.FailureCode,
	text string,
) (s ledger.Status) {
	t.Helper()
	program.Eventually(t, fmt.Sprint(server, " is ", code, " ", text), func() bool {
		s = program.Get[ledger.Status](d, "/state?server="+url.QueryEscape(server))
		return s.State == policies.Insufficient && s.Reason.Code == code && strings.Contains(s.Reason.Message, text)
	})
	return s
}
