package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestAFindingIsNotApprovedUnread(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast)
	if said := host.Run(0, "approve", forecast, "--reason", "clean"); !strings.Contains(said, "no finding") {
		t.Errorf("approving a clean release says %q", said)
	}
	publish(t, registry, "forecast", "1.1.0", honestAnd(shellTool))
	shell := findingOf(t, wantProbe(t, host, policies.Review, forecast), "permission.exec")

	refusal := host.Run(2, "approve", forecast, "--reason", "it looked clean")
	body := `{"server": "npm:forecast", "reason": "it looked clean"}`
	if status, reply := host.Serve().Do(http.MethodPost, "/api/v1/approvals", body); status != http.StatusBadRequest {
		t.Errorf("the API answers %d: %s", status, reply)
	}
	if wantStatus(t, host, forecast, policies.Review).Allowed {
		t.Fatal("the shell was approved unread")
	}
	command := regexp.MustCompile(
		`mcpsonde (approve npm:forecast@1\.1\.0 --digest \w+ --reason)`,
	).FindStringSubmatch(
		refusal,
	)
	if command == nil || !strings.Contains(refusal, shell.Message) {
		t.Fatalf("the refusal lacks the finding or the command:\n%s", refusal)
	}

	decided := printed[ledger.Decided](t, host, append(strings.Fields(command[1]), "read it")...)
	findingOf(t, policies.Report{Findings: decided.Accepted}, "version.new-capability")
	if !decided.Status.Allowed {
		t.Errorf("it is not allowed: %+v", decided.Status.Why)
	}
	if said := host.Run(0, "approve", forecast+"@1.1.0", "--reason", "again"); !strings.Contains(said, shell.ID) {
		t.Errorf("the approval does not list the shell:\n%s", said)
	}
}
