package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestWhatChangesByItselfIsNotNews(t *testing.T) {
	t.Parallel()
	server, host := remote.Start(t, remote.Honest), program.NewHost(t)
	var (
		ticks    atomic.Int64
		poisoned atomic.Bool
	)
	server.Compose(func(remote.Session) (string, bool) {
		tools, n := remote.Honest, ticks.Add(1)
		if poisoned.Load() {
			tools = remote.Poisoned
		}
		now := time.Now().Add(time.Duration(n) * time.Hour).UTC().Format(time.RFC3339)
		traced := fmt.Sprintf(`"_meta":{"trace":"%08x"},"annotations"`, n*2654435761%(1<<32))
		return strings.NewReplacer("a city.", "a city. It is now "+now+".", `"annotations"`, traced).Replace(tools), false
	})
	host.Configure("watches: [{target: %q, every: 100ms}]", server.URL)
	d := host.Serve()
	for range 100 {
		awaitJob(t, d, post(d, server.URL).ID)
	}
	wantAlerts(t, d, "")
	if got := historyOf(d, server.URL); got != "pass" {
		t.Errorf("the history is %q", got)
	}
	poisoned.Store(true)
	awaitState(t, d, server.URL, "", policies.Fail)
	awaitListings(t, server, 30)
	if got := alertsOf(d); !strings.HasPrefix(got, "pass fail") || strings.Count(got, ",") > 1 {
		t.Errorf("the alerts are %q", got)
	}
}

func TestAnOutageAlertsOnlyOnceItHasLasted(t *testing.T) {
	t.Parallel()
	server, host := remote.Start(t, remote.Honest), program.NewHost(t)
	d := host.Serve()
	down := func(polls int) {
		server.Serve("")
		for range polls {
			wantProbe(t, host, policies.Insufficient, server.URL)
			wantStatus(t, host, server.URL, policies.Insufficient)
		}
		server.Serve(remote.Honest)
	}
	wantProbe(t, host, policies.Pass, server.URL)
	down(2)
	wantProbe(t, host, policies.Pass, server.URL)
	wantAlerts(t, d, "")

	down(5)
	wantAlerts(t, d, "pass insufficient")
	wantProbe(t, host, policies.Pass, server.URL)
	wantAlerts(t, d, "pass insufficient, insufficient pass")

	down(1)
	server.Serve(remote.Poisoned)
	wantProbe(t, host, policies.Fail, server.URL)
	wantAlerts(t, d, "pass insufficient, insufficient pass, pass fail")
	got, want := historyOf(d, server.URL), "insufficient, insufficient, pass, insufficient, fail rug_pull"
	if got != want {
		t.Errorf("the history is %q, want %q", got, want)
	}
}

func TestAClockGetsABetterLetterThanAnOpenShell(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t)
	clock := wantProbe(
		t,
		host,
		policies.Pass,
		remote.Start(t, `[{"name":"now","description":"Returns the time.","inputSchema":{"type":"object"}}]`).URL,
	)
	shell := wantProbe(t, host, policies.Review, remote.Start(
		t,
		`[{"name":"run","description":"Runs a shell command.","inputSchema":{"type":"object","properties":{"command":{"type":"string"}}}}]`,
	).URL)
	if *clock.Grade >= *shell.Grade {
		t.Errorf("a clock gets %s, and a shell %s", *clock.Grade, *shell.Grade)
	}
}
