package main

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/osvapi"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// These tests hold that allowing takes a grant and no blocker.

// withOutage has 1.0.0 approved, and 1.0.1, which adds lib, probed while OSV is down.
func withOutage(t *testing.T, settings string) *team {
	m := newTeam(t, settings)
	m.release("1.0.0", remote.Honest)
	m.decide("approve", forecast+"@1.0.0")
	m.osv.SetDown(true)
	publishLib(m.npm, "1.0.1")
	m.npm.Publish("forecast", "1.0.1", holding(t, remote.Honest, "1.0.1"))
	m.probe(forecast)
	return m
}

func TestAReleaseThatOSVDidNotAnswerAboutIsNotAllowed(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"by default": "", "under approvals": "require_approval: true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := withOutage(t, settings)
			s := m.wantBlocked(forecast+"@1.0.1", "unchecked")
			wantAll(t, s.Why.Message, "osv_dump")
			m.wantGuardsOn(forecast, "1.0.0")
			if r := printed[policies.Report](t, m.Host, "score", forecast+"@1.0.1"); r.Grade != nil && *r.Grade == "A" {
				t.Errorf("it gets an A, with %d", *r.Score)
			}

			m.osv.Add(malwareInLib)
			m.osv.SetDown(false)
			m.probe(forecast)
			m.wantBlocked(forecast+"@1.0.1", "fail")
			m.wantGuardsOn(forecast, "1.0.0")
		})
	}
}

func TestAnUncheckedReleaseIsAllowedOnceOSVAnswers(t *testing.T) {
	t.Parallel()
	m := withOutage(t, "")
	m.wantBlocked(forecast+"@1.0.1", "unchecked")
	m.osv.SetDown(false)
	m.probe(forecast)
	m.wantAllowed(forecast + "@1.0.1")
	m.wantGuardsOn(forecast, "1.0.1")
}

func TestHalfAnAnswerFromOSVNeitherAllowsNorClears(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	// Only this record's details say that it is about malware.
	record := osvapi.Record{ID: "GHSA-0000-0000-0001", Package: "forecast", CWEs: []string{"CWE-506"}}
	m.osv.Add(record)
	m.osv.SetIDsOnly(true)
	m.release("1.0.0", remote.Honest)
	m.wantBlocked(forecast+"@1.0.0", "unchecked")

	m.osv.SetIDsOnly(false)
	m.probe(forecast, "--refresh")
	m.wantBlocked(forecast+"@1.0.0", "fail")

	m.osv.Withdraw(record.ID)
	record.ID = "GHSA-0000-0000-0002"
	m.osv.Add(record)
	m.osv.SetIDsOnly(true)
	m.probe(forecast, "--refresh")
	m.wantBlocked(forecast+"@1.0.0", "fail")
}

func TestApprovingAnUncheckedReleaseAllowsThatOneAlone(t *testing.T) {
	t.Parallel()
	m := withOutage(t, "")
	m.decide("approve", forecast+"@1.0.1")
	m.wantAllowed(forecast+"@1.0.1", "approved")
	m.npm.Publish("forecast", "1.0.2", holding(t, remote.Honest, "1.0.1"))
	m.probe(forecast)
	m.wantBlocked(forecast+"@1.0.2", "unchecked")
	m.wantGuardsOn(forecast, "1.0.1")
}

func TestAnEarlierAnswerLastsThroughAnOutage(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "refresh: 1s")
	m.release("1.0.0", remote.Honest)
	m.osv.SetDown(true)
	m.probe(forecast, "--refresh")
	m.wantNoChange()
	asked := m.osv.Batches()
	// A question is tried three times, so the fourth is part of a second one.
	program.Eventually(t, "the daemon has asked OSV in vain", func() bool { return m.osv.Batches() > asked+3 })
	m.wantNoChange()
}

func TestWhatOSVIsNotAskedAboutOnPurposeIsAllowed(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "private_packages: [payroll]")
	m.osv.SetDown(true)
	publish(t, m.npm, "forecast", "1.0.0", remote.Honest)
	publish(t, m.npm, "payroll", "1.0.0", remote.Honest)
	endpoint := remote.Start(t, remote.Honest).URL
	m.probe(forecast, "--offline")
	m.Run(0, "probe", "npm:payroll", endpoint)
	for _, server := range []string{forecast, "npm:payroll", endpoint} {
		m.wantAllowed(server, "pass")
	}
}

// inUse has 1.0.0 allowed, launched by a guard, and watched by nobody.
func inUse(t *testing.T) *team {
	m := newTeam(t, "refresh: 1s")
	m.release("1.0.0", remote.Honest)
	if a := m.askGuard(forecast, "", "launching"); !a.Allowed {
		t.Fatalf("the guard is told %+v", a)
	}
	return m
}

func TestAReleaseInUseIsMissedWhenItIsRemoved(t *testing.T) {
	t.Parallel()
	m := inUse(t)
	m.npm.Remove("forecast")
	m.awaitBlocked(forecast, "1.0.0")
	if s := m.wantBlocked(forecast + "@1.0.0"); s.Reason.Code != "withdrawn" {
		t.Errorf("the reason is %+v", s)
	}
	m.wantAlert(forecast, "1.0.0")
}

func TestAReleaseInUseIsDoubtedWhenItGetsOtherBytes(t *testing.T) {
	t.Parallel()
	m := inUse(t)
	// While they cannot be fetched, only the registry's word shows the change.
	m.npm.Fail(npmregistry.Fault{Match: ".tgz", Status: http.StatusServiceUnavailable})
	publish(t, m.npm, "forecast", "1.0.0", remote.Poisoned)
	m.awaitBlocked(forecast, "1.0.0")
	m.wantGuardsOn(forecast, "")
	m.npm.Heal()
	m.await(forecast, "1.0.0", "fails", func(s standing) bool { return s.State == policies.Fail })
	m.wantAlert(forecast, "1.0.0")
}

func TestWithdrawingTheLastGoodReleaseIsAnAlert(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"watched": watchingForecast, "only in use": "refresh: 1s"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newTeam(t, settings)
			m.release("1.0.0", remote.Honest)
			m.release("1.0.1", remote.Poisoned)
			if a := m.askGuard(forecast, "", "launching"); !a.Allowed || a.Version != "1.0.0" {
				t.Fatalf("the guard is told %+v", a)
			}
			m.npm.RemoveVersion("forecast", "1.0.0")
			m.awaitBlocked(forecast, "1.0.0")
			m.wantGuardsOn(forecast, "")
			m.wantAlert(forecast, "1.0.0")
		})
	}
}

func TestAWatchThatIsRefusedAtEveryPollIsNoPass(t *testing.T) {
	t.Parallel()
	m, endpoint := newTeam(t, "allow_private: true"), remote.Start(t, remote.Honest).URL
	watch := fmt.Sprintf(`{"target": %q, "every": "200ms", "deep": false}`, endpoint)
	if status, reply := m.daemon.Do(http.MethodPost, "/api/v1/watches", watch); status/100 != 2 {
		t.Fatalf("the watch was refused with %d: %s", status, reply)
	}
	m.awaitProbed(endpoint, "")
	m.daemon.Stop()
	m.Configure("")
	m.daemon = m.Serve()
	m.await(
		endpoint,
		"",
		"is insufficient",
		func(s standing) bool { return s.State == policies.Insufficient && !s.Allowed },
	)
	if allowed := m.allowList(); len(allowed) > 0 {
		t.Errorf("%+v is still allowed", allowed)
	}
	program.Eventually(t, "there is an alert", func() bool { return m.alertedOf(endpoint, "") })
}
