package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// launch asks as a guard does, and has a refusal recorded as the daemon does.
func (d *driver) launch(q permit.Question, token string) permit.Answer {
	d.t.Helper()
	answer, err := d.Permit(d.t.Context(), q)
	d.must(err)
	if !answer.Allowed {
		d.must(d.NoteRefusal(d.t.Context(), q, Asker{Token: token, Host: "host of " + token}))
	}
	return answer
}

func (d *driver) queue() []Waiting {
	d.t.Helper()
	queue, err := d.Queue(d.t.Context(), "")
	d.must(err)
	return queue
}

// givenRefusal is what the test itself remembers of a refusal.
type givenRefusal struct {
	question permit.Question
	token    string
	// setAsideBy holds the dismissals and hidings that were made since, and were about it.
	setAsideBy []int64
}

// team does random things to one ledger.
type team struct {
	*driver
	random   *rand.Rand
	refusals []*givenRefusal
	// inForce says of each decision whether it has not been revoked.
	inForce map[int64]bool
	made    []int64
	steps   []string
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// decided notes a decision. Many of those that are tried at random are rightly refused.
func (t *team) decided(d Decided, err error) bool {
	t.t.Helper()
	if trust.Is(err, trust.Invalid) || trust.Is(err, trust.Unknown) {
		return false
	}
	t.must(err)
	t.inForce[d.Decision.ID], t.made = d.Decision.Revoked == nil, append(t.made, d.Decision.ID)
	return true
}

func (t *team) answerTo(q permit.Question) permit.Answer {
	answer, err := t.Permit(t.t.Context(), q)
	t.must(err)
	return answer
}

func (t *team) step() {
	ctx := t.t.Context()
	name, version := pick(
		t.random,
		server,
		server,
		server,
		"npm:other",
	), pick(
		t.random,
		"1.0.0",
		"1.1.0",
		"1.2.0",
		"2.0.0",
	)
	release := trust.Ref{Server: name, Version: version}
	// Each reason differs, so that revoking one decision revokes no other.
	sig := trust.Signature{By: "reviewer", Reason: fmt.Sprint("step ", len(t.steps))}
	action := pick(t.random, "probe", "probe", "probe", "launch", "launch", "launch", "launch", "approve", "deny",
		"revoke", "hide", "dismiss", "wait", "tidy", "settings")
	t.steps = append(t.steps, action+" "+release.String())
	switch action {
	case "probe":
		o := seen(version, pick(t.random, remote.Honest, remote.Honest, remote.Turned, remote.Poisoned, ""))
		o.Server = name
		t.record(o)
	case "launch":
		q := pick(t.random, permit.Question{}, permit.Question{Version: version}, permit.Question{Range: "^" + version})
		q.Server = name
		token := pick(t.random, "laptops", "builders")
		if !t.launch(q, token).Allowed {
			t.refusals = append(t.refusals, &givenRefusal{question: q, token: token})
		}
	case "approve":
		t.decided(t.Approve(ctx, release, "", sig))
	case "deny":
		release.Version = pick(t.random, version, version, "")
		t.decided(t.Deny(ctx, release, nil, sig))
	case "revoke":
		t.decided(t.Revoke(ctx, pick(t.random, append(t.made, 0)...), sig))
	case "hide":
		t.setAside(func(r *givenRefusal) bool { return r.question.Server == name })(t.Hide(ctx, name, sig))
	case "dismiss":
		t.setAside(func(r *givenRefusal) bool {
			return r.question.Server == name && t.answerTo(r.question).Version == version
		})(t.DismissRefusals(ctx, release, sig))
	case "wait":
		t.now = t.now.Add(13 * time.Hour)
	case "tidy":
		t.must(t.AnnounceRefusals(ctx))
		t.must(t.DropResolvedRefusals(ctx))
	case "settings":
		t.RequireApproval = !t.RequireApproval
	}
}

// setAside returns a function that takes a decision to cover the refusals so far that match.
func (t *team) setAside(matches func(*givenRefusal) bool) func(Decided, error) {
	return func(d Decided, err error) {
		if !t.decided(d, err) {
			return
		}
		for _, r := range t.refusals {
			if matches(r) {
				r.setAsideBy = append(r.setAsideBy, d.Decision.ID)
			}
		}
	}
}

// check returns how many refusals had to be in the queue.
func (t *team) check() (queued int) {
	queue := t.queue()
	for _, item := range queue {
		if item.Refused != nil && (item.Allowed || item.Why.Code == trust.WhyDenied || item.NextStep() == "") {
			t.t.Fatalf("%+v is in the queue after %q", item, t.steps)
		}
	}
	// A question that has since been answered with a yes needs no decision.
	t.refusals = slices.DeleteFunc(t.refusals, func(r *givenRefusal) bool { return t.answerTo(r.question).Allowed })
	for _, r := range t.refusals {
		answer := t.answerTo(r.question)
		setAside := slices.ContainsFunc(r.setAsideBy, func(id int64) bool { return t.inForce[id] })
		if setAside || answer.Code == trust.WhyDenied {
			continue
		}
		queued++
		found := slices.ContainsFunc(queue, func(item Waiting) bool {
			sameAnswer := item.Server == answer.Server && item.Version == answer.Version && item.Why.Code == answer.Code
			return sameAnswer && item.Refused != nil && slices.Contains(item.Refused.Tokens, r.token)
		})
		if !found {
			t.t.Fatalf("%+v, answered with %+v, is not in %+v after %q", r, answer, queue, t.steps)
		}
	}
	return queued
}

func TestEveryRefusalIsInTheQueueOrCoveredByADecision(t *testing.T) {
	queued := 0
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		team := &team{driver: newDriver(t, t.TempDir()+"/db"), random: random, inForce: map[int64]bool{}}
		for range 40 {
			team.step()
			queued += team.check()
		}
	}
	if queued < 500 {
		t.Errorf("only %d refusals had to be in the queue, so the histories show too little", queued)
	}
}

func (d *driver) alertsOf(kind trust.EventType) (summaries []string) {
	d.t.Helper()
	d.must(d.AnnounceRefusals(d.t.Context()))
	events, err := d.store.Events(d.t.Context(), 0, 100)
	d.must(err)
	for _, e := range events {
		if e.Alert && e.Type == kind {
			summaries = append(summaries, strings.TrimSpace(e.Version+" "+e.Summary))
		}
	}
	return summaries
}

func TestARefusedReleaseIsOneAlertUntilItIsDismissed(t *testing.T) {
	onEachDatabase(t, func(d *driver) {
		d.probe("1.0.0", "")
		d.probe("1.1.0", remote.Honest)
		old := permit.Question{Server: server, Version: "1.0.0"}
		for _, token := range []string{"laptops", "laptops", "builders"} {
			d.launch(old, token)
			d.now = d.now.Add(time.Second)
		}
		wantAlerts := func(want ...string) {
			d.t.Helper()
			if got := d.alertsOf(trust.EventRefused); !slices.Equal(got, want) {
				d.t.Errorf("the alerts are %q, want %q", got, want)
			}
		}
		const first = "1.0.0 Refused 2 times to laptops."
		wantAlerts(first)
		d.launch(old, "contractors")
		wantAlerts(first)
		if queue := d.queue(); len(queue) != 1 ||
			queue[0].Refused.Sentence() != "Refused 4 times to laptops, builders, contractors." {
			d.t.Errorf("the queue is %+v", queue)
		}

		_, err := d.DismissRefusals(d.t.Context(), trust.Ref{Server: server, Version: "1.0.0"}, reviewer)
		d.must(err)
		d.wantWaiting(0)
		d.launch(old, "builders")
		d.wantWaiting(1)
		wantAlerts(first, "1.0.0 Refused once to builders.")
	})
}

func TestARefusalThatAProbeSettlesRaisesNoAlert(t *testing.T) {
	d := newDriver(t, t.TempDir()+"/db")
	for _, name := range []string{server, "npm:missing"} {
		d.launch(permit.Question{Server: name}, "laptops")
	}
	d.wantWaiting(2)
	if early := d.alertsOf(trust.EventRefused); early != nil {
		t.Errorf("before a probe could be queued, the alerts are %q", early)
	}
	d.probe("1.0.0", remote.Honest)
	d.wantWaiting(1)
	if alerts := d.alertsOf(trust.EventRefused); len(alerts) != 1 {
		t.Errorf("the alerts are %q", alerts)
	}
}

// report files the one tool of a list as withheld from a release, and returns its digest.
func (d *driver) report(version, tools string, audit bool) string {
	d.t.Helper()
	list, err := observation.ParseValue([]byte(tools), 20)
	d.must(err)
	tool := policies.Objection{List: "/tools", Name: list.Items[0].Get("name").Str(), Definition: list.Items[0]}
	report := permit.Report{Server: server, Version: version, Withheld: []policies.Objection{tool}, Audit: audit}
	digests, err := d.FileReport(d.t.Context(), report, "laptops")
	d.must(err)
	return digests[0]
}

func TestDenyingOneReleaseLeavesAReportThatAnotherRaises(t *testing.T) {
	onEachDatabase(t, func(d *driver) {
		versions := []string{"1.0.0", "1.1.0", "1.2.0"}
		for _, version := range versions {
			d.probe(version, remote.Honest)
			d.report(version, remote.Turned, false)
		}
		for _, step := range []struct{ denied, left string }{{"1.0.0", "1.1.0"}, {"1.2.0", "1.1.0"}, {"1.1.0", ""}} {
			_, err := d.Deny(d.t.Context(), trust.Ref{Server: server, Version: step.denied}, nil, reviewer)
			d.must(err)
			reports, err := d.Reports(d.t.Context(), "", 10)
			d.must(err)
			var left []string
			for _, r := range reports {
				left = append(left, r.Version)
			}
			if strings.Join(left, " ") != step.left {
				d.t.Errorf("with %s denied, the report is of %q", step.denied, left)
			}
		}
	})
}

func TestABlockingDefinitionPassesOnlyWhileItsFindingsAreWaived(t *testing.T) {
	d, ctx, release := newDriver(t, t.TempDir()+"/db"), t.Context(), trust.Ref{Server: server}
	d.probe("1.0.0", remote.Honest)
	harmless, hostile := d.report("1.0.0", remote.Reworded, false), d.report("1.0.0", remote.Poisoned, false)
	d.report("1.0.0", strings.Replace(remote.Poisoned, "First", "Then", 1), false)
	if alerts := d.alertsOf(trust.EventWithheld); len(alerts) != 2 || !d.queue()[0].RugPull() {
		t.Errorf("the alerts are %q, and the queue is %+v", alerts, d.queue())
	}
	passing := func() []string {
		return d.launch(permit.Question{Server: server}, "laptops").Evidence.Approved
	}
	_, err := d.Approve(ctx, release, harmless, reviewer)
	d.must(err)
	_, err = d.Approve(ctx, release, hostile, reviewer)
	d.wantProblem(err, trust.Invalid)

	reports, err := d.Reports(ctx, server, 10)
	d.must(err)
	assessed, err := d.Assess(ctx, reports)
	d.must(err)
	for _, f := range assessed[slices.IndexFunc(assessed, func(a Assessed) bool { return a.Digest == hostile })].Findings {
		_, err := d.Waive(ctx, release, f.ID, d.now.Add(time.Hour), reviewer)
		d.must(err)
	}
	_, err = d.Approve(ctx, release, hostile, reviewer)
	d.must(err)
	if got := passing(); !slices.Equal(got, []string{harmless, hostile}) {
		t.Errorf("guards pass %q", got)
	}
	d.now = d.now.Add(2 * time.Hour)
	reports, err = d.Reports(ctx, server, 10)
	d.must(err)
	if got := passing(); !slices.Equal(got, []string{harmless}) || len(reports) != 2 {
		t.Errorf("after the waivers have ended, guards pass %q and %d reports wait", got, len(reports))
	}
}

func TestADismissalSaysWhatGuardsDo(t *testing.T) {
	d := newDriver(t, t.TempDir()+"/db")
	d.probe("1.0.0", remote.Honest)
	approved := d.report("1.0.0", remote.Reworded, false)
	_, err := d.Approve(t.Context(), trust.Ref{Server: server}, approved, reviewer)
	d.must(err)
	d.report("1.0.0", remote.Poisoned, true)
	for digest, want := range map[string]string{
		approved:                                  "It is approved",
		d.report("1.0.0", remote.Turned, true):    "only audit",
		d.report("1.0.0", remote.Poisoned, false): "It stays withheld",
	} {
		decided, err := d.Dismiss(t.Context(), server, digest, reviewer)
		d.must(err)
		if !strings.Contains(decided.Notice, want) || decided.Decision.By != reviewer.By {
			t.Errorf("%+v does not say %q", decided, want)
		}
	}
	d.wantWaiting(0)
}
