package main

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

type madeDecision struct {
	ID   int64
	Kind string
}

func (m *team) decisions() []madeDecision {
	m.t.Helper()
	return program.Get[struct{ Decisions []madeDecision }](m.daemon, "/decisions").Decisions
}

// doubleClick sends a form of forecast's page twice at once, and then once more.
func (m *team) doubleClick(action string) {
	m.t.Helper()
	_, page := m.daemon.Do(http.MethodGet, "/server?id="+forecast, "")
	_, markup, found := strings.Cut(page, `action="`+action+`"`)
	if !found {
		m.t.Fatalf("the page has no form for %s", action)
	}
	markup, _, _ = strings.Cut(markup, "</form>")
	form := url.Values{}
	for _, input := range regexp.MustCompile(`name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(markup, -1) {
		form.Set(input[1], html.UnescapeString(input[2]))
	}
	form.Set("reason", "a test")
	click := func() {
		m.daemon.Do(http.MethodPost, action, form.Encode(), "Content-Type: application/x-www-form-urlencoded")
	}
	var clicks sync.WaitGroup
	clicks.Go(click)
	clicks.Go(click)
	clicks.Wait()
	click()
}

func TestADoubleClickIsOneDecision(t *testing.T) {
	t.Parallel()
	for action, want := range map[string]string{"approve": "approved", "deny": "denied"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			m := newTeam(t, "")
			m.release("1.0.0", honestAnd(shellTool))
			m.doubleClick("/" + action)
			m.want(action == "approve", forecast, want)
			made := m.decisions()
			if len(made) != 1 {
				t.Fatalf("the decisions are %+v", made)
			}
			m.decide("revoke", fmt.Sprint(made[0].ID))
			m.wantBlocked(forecast, "needs_review")
			// What was undone can be decided again.
			m.doubleClick("/" + action)
			m.want(action == "approve", forecast, want)
		})
	}
}

func TestAWaiverCanLastUntilTheLastDay(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	publish(t, m.npm, "forecast", "1.0.0", remote.Poisoned)
	r := wantProbe(t, m.Host, policies.Fail, forecast)
	for _, f := range r.Findings {
		if refused, output := m.try("waive", forecast, f.ID, "--until", "9999-12-31"); refused {
			t.Errorf("the waiver was refused: %s", output)
		}
	}
	m.wantAllowed(forecast, "pass")
	if made := m.decisions(); len(made) != len(r.Findings) {
		t.Errorf("the decisions are %+v", made)
	}
	for _, path := range []string{
		"/api/v1/waivers", "/api/v1/report?server=" + forecast, "/api/v1/history?server=" + forecast, "/server?id=" + forecast,
	} {
		if status, reply := m.daemon.Do(http.MethodGet, path, ""); status != http.StatusOK {
			t.Errorf("%s answers %d: %.200s", path, status, reply)
		}
	}
	wantAll(t, m.Run(0, "decisions", forecast), "9999-12-31")
	printed[struct{}](t, m.Host, "decisions", forecast)
}
