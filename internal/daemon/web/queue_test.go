package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var colleague = trust.Signature{By: "colleague", Reason: "agreed"}

func (s *site) refuse(q permit.Question, by ledger.Asker) {
	s.t.Helper()
	s.must(s.NoteRefusal(s.t.Context(), q, by))
}

// report files a tool, or a list's first, as a guard's report.
func (s *site) report(server, version, definition string) {
	s.t.Helper()
	tool := parsed(definition)
	if len(tool.Items) > 0 {
		tool = tool.Items[0]
	}
	withheld := policies.Objection{List: "/tools", Name: tool.Get("name").Str(), Message: "it differs", Definition: tool}
	_, err := s.FileReport(
		s.t.Context(),
		permit.Report{Server: server, Version: version, Withheld: []policies.Objection{withheld}},
		"laptops",
	)
	s.must(err)
}

// watch adds a watch whose last probe ended so.
func (s *site) watch(outcome store.ProbeOutcome, target string, args ...string) store.Watch {
	s.t.Helper()
	w, err := s.AddWatch(s.t.Context(), config.Watch{Target: target, Args: args}, store.FromCLI)
	s.must(err)
	job := store.Job{Server: w.Server, Order: w.Order, FinishedAt: time.Now()}
	s.must(s.Store.Update(s.t.Context(), func(tx *store.Tx) error { return tx.NoteOutcome(s.t.Context(), &job, outcome) }))
	return w
}

// inOrder checks that the page's text has each phrase after the one before.
func (r reply) inOrder(phrases ...string) reply {
	r.s.t.Helper()
	rest := r.text()
	for _, phrase := range phrases {
		var found bool
		if _, rest, found = strings.Cut(rest, phrase); !found {
			r.s.t.Fatalf("the page lacks %q in its turn: %.3000s", phrase, r.text())
		}
	}
	return r
}

func TestTheQueueIsGravestFirstAndThenOldest(t *testing.T) {
	s := local(t)
	s.RequireApproval = true
	for i := range 13 {
		s.record(listing(fmt.Sprint("npm:harmless-", 20-i), "1.0.0", remote.Honest))
	}
	s.record(listing("npm:zebra", "1.0.0", shell))
	s.record(listing("npm:poisoned", "1.0.0", remote.Poisoned))
	s.releases(remote.Honest, remote.Turned)
	s.record(listing("npm:aardvark", "1.0.0", shell))
	s.record(listing("npm:zebra", "1.0.1", shell))
	s.get("/").inOrder("17, the gravest first", "rug-pull "+forecast+"@1.1.0", "fail npm:poisoned@1.0.0",
		"npm:zebra@1.0.1 · not watched", "npm:aardvark@", "npm:harmless-20@", "npm:harmless-19@", "Show all 17",
		"AllowedStateGrade", "not allowed pass", "npm:harmless-8 · needs approval · not watched")
}

func TestARefusalIsQueuedWithWhoAskedAndTheNextStep(t *testing.T) {
	s := local(t)
	s.releases(shell, remote.Honest)
	keyed := crashed("npm:keyed", "1.0.0")
	keyed.Failure = &observation.Failure{
		Code:    observation.AuthRequired,
		Message: "it wants API_KEY",
		Hint:    "Give it with --env.",
	}
	s.record(keyed)
	s.record(listing("npm:hidden", "1.0.0", remote.Poisoned))
	_, err := s.Hide(t.Context(), "npm:hidden", colleague)
	s.must(err)
	s.get("/").want(http.StatusOK, "Nothing needs you today")

	laptop := ledger.Asker{Token: "laptops", Host: "desk-7"}
	s.refuse(permit.Question{Server: forecast, Version: "1.0.0"}, laptop)
	s.refuse(permit.Question{Server: forecast, Version: "1.0.0"}, laptop)
	s.refuse(permit.Question{Server: forecast, Version: "0.9.0"}, ledger.Asker{Token: "pilots", Audit: true})
	s.refuse(permit.Question{Server: "npm:keyed"}, laptop)
	s.refuse(permit.Question{Server: "npm:hidden"}, laptop)
	s.get("/").without("desk-7").inOrder(
		"npm:hidden@1.0.0 · hidden", "Refused once to laptops",
		forecast+"@1.0.0", "Refused 2 times to laptops", "Next: Read it, and approve or deny it",
		forecast+"@0.9.0", "Would have been refused once to pilots", "Next: Probe it",
		"npm:keyed@1.0.0", "it wants API_KEY", "Next: Give it with --env.",
	)
	s.signIn()
	s.get("/").want(http.StatusOK, "from desk-7").click(forecast+"@0.9.0").want(http.StatusOK, "pilots").
		submit("/probe-first").follow().want(http.StatusOK, "A probe is queued: "+forecast+"@0.9.0")

	dismissed := s.get("/").submit("/dismiss-refusals", "reason", "told them").follow().
		want(http.StatusOK, "reviewer dismissed the refusals of 1.0.0: told them", "Next in the queue: "+forecast+"@1.0.0")
	s.get("/").without("npm:hidden")
	dismissed.submit("/revoke", "reason", "too soon").follow().want(http.StatusOK, "Revoked")
	s.get("/").want(http.StatusOK, "npm:hidden@1.0.0")
}

func TestAFailingWatchIsQueuedAndMarked(t *testing.T) {
	s := local(t)
	s.failPoll("npm:missing", "npm has no package missing")
	s.releases(remote.Honest)
	s.watch(store.ProbeOutcome{Fault: "no sandbox can be made"}, forecast)
	s.watch(store.ProbeOutcome{}, forecast, "--works")
	exits := crashed("npm:exits", "1.0.0")
	s.record(exits)
	s.watch(store.ProbeOutcome{Failure: exits.Failure}, "npm:exits")
	for _, path := range []string{"/", "/watches", "/watches?stalled=1"} {
		s.get(path).without("Nothing needs you").want(http.StatusOK,
			"npm has no package missing Next: Check the target's spelling",
			"could not probe it: no sandbox can be made Next: Mend that on the daemon's host",
			"watch failing "+forecast, "npm:exits", "Next: Pass --env.")
	}
	s.get(phrase.ServerLink("npm:missing", "")).want(http.StatusOK, "or stop watching it")

	s.watch(store.ProbeOutcome{}, forecast)
	_, err := s.Deny(t.Context(), trust.Ref{Server: "npm:exits"}, colleague)
	s.must(err)
	s.get("/").want(http.StatusOK, "Waiting for a decision 1,")
}

func TestWatchesOfOnePackageAreToldApart(t *testing.T) {
	s := local(t)
	s.signIn()
	s.releases(remote.Honest)
	// Their ids put them in either order.
	for _, pair := range [][2]string{{"/srv/a", "/srv/b"}, {"/srv/b", "/srv/a"}} {
		s.watch(store.ProbeOutcome{}, forecast, pair[0])
		s.watch(store.ProbeOutcome{Failure: crashed(forecast, "").Failure}, forecast, pair[1])
		location := s.get(phrase.ServerLink(forecast, "")).submit("/probe").want(http.StatusSeeOther).header.Get("Location")
		var id int64
		_, err := fmt.Sscan(location[strings.LastIndex(location, "=")+1:], &id)
		job, lookErr := s.Job(t.Context(), id)
		s.must(errors.Join(err, lookErr))
		if job.Order.Args[0] != pair[0] {
			t.Errorf("it is probed with %q, though %s worked", job.Order.Args, pair[0])
		}
	}
	s.get("/watches").want(http.StatusOK, forecast+" /srv/a", forecast+" /srv/b").without(`action="/unwatch"`).
		click("Stop…").want(http.StatusOK, "Stop watching "+forecast+"?", "This watch probes it with /srv/").
		submit("/unwatch").follow()
	if left, err := s.WatchesOf(t.Context(), forecast); err != nil || len(left) != 1 {
		t.Errorf("%+v are left: %v", left, err)
	}
}

func TestADiffHasWhatADecisionNeeds(t *testing.T) {
	s := local(t)
	s.RequireApproval = true
	s.signIn()
	s.releases(remote.Honest, remote.Honest, remote.Poisoned)
	first := s.get(phrase.DiffLink(forecast, 1, 2)).want(http.StatusOK,
		forecast+"@1.1.0 is not allowed · It passes, but this team", "Installers now get "+forecast+"@1.2.0, which is fail",
		"Nobody has approved a release", "get_forecast Returns the weather", "Approve", "Deny this release")
	first.submit("/approve", "reason", "read it").follow().want(http.StatusOK, "and allowed").
		click("Next in the queue").without("Nobody has approved").
		submit("/deny", "reason", "poisoned").follow().want(http.StatusOK, "denied 1.2.0", "Nothing else is waiting")
	s.get(phrase.DiffLink(forecast, 1, 2)).want(http.StatusOK, "@1.1.0 is allowed · It was approved")
	s.get(
		phrase.DiffLink(forecast, 2, 3),
	).want(
		http.StatusOK,
		"@1.2.0 is denied",
		"Denied by reviewer",
		"Revoke the denial",
	).
		without(
			`action="/approve"`,
			`action="/deny"`,
		)

	_, err := s.Deny(t.Context(), trust.Ref{Server: forecast}, colleague)
	s.must(err)
	s.get(
		phrase.ServerLink(forecast, "1.1.0"),
	).want(
		http.StatusOK,
		"denied · It was denied",
	).without(
		`class="word approved"`,
	)
}

func TestHidingIsADecisionAndAHiddenServerIsFound(t *testing.T) {
	s := local(t)
	s.signIn()
	s.releases(remote.Honest, remote.Poisoned)
	hide := s.get("/").form("/hide", "reason", "a drill")
	for range 2 {
		s.post("/hide", hide).follow().want(http.StatusOK, "reviewer hid it from the first page: a drill")
	}
	s.get("/").want(http.StatusOK, "Nothing needs you today", "1 server hidden").without("id=npm%3Aforecast")
	for search, want := range map[string]string{
		"forecast": "1.1.0", forecast + "@1.1.0": "1.1.0", forecast + "@1.0.0": "1.0.0", "forecast@v1.0.0": "1.0.0",
		forecast + "@9": "1.1.0",
	} {
		s.get("/?q="+url.QueryEscape(search)).want(http.StatusOK, forecast+" · hidden "+want)
	}
	s.get("/?q=forecast@1.0.0").click(forecast).want(http.StatusOK, forecast+" 1.0.0")
	s.get("/").click("Show the hidden").click(forecast).submit("/unhide").follow().want(http.StatusOK, forecast+"@1.1.0")
	if made := s.decisions(forecast); len(made) != 1 || made[0].Revoked == nil {
		t.Errorf("the decisions are %+v", made)
	}

	s.post("/hide", hide)
	s.record(listing(forecast, "1.2.0", remote.Turned))
	s.get("/decisions").want(http.StatusOK, "a drill (no longer in force)").without(`action="/revoke"`)
}

func TestAWaiverIsRevokedAtItsFindingAndOnlyWhileInForce(t *testing.T) {
	s := local(t)
	s.releases(shell)
	s.signIn()
	page := s.get(phrase.ServerLink(forecast, ""))
	page.submit("/waive", "reason", "at first", "until", "2099-01-01")
	page.submit("/waive", "reason", "shortened", "until", time.Now().Add(time.Hour).Format(time.RFC3339))
	if offered := strings.Count(s.get("/decisions").body, `action="/revoke"`); offered != 1 {
		t.Errorf("%d waivers can be revoked", offered)
	}
	waived := s.get(
		phrase.ServerLink(forecast, ""),
	).inOrder(
		"Findings",
		"Waived by reviewer",
		"Revoke this waiver",
		"Timeline",
	)
	s.ahead.Store(int64(2 * time.Hour))
	s.get("/decisions").without(`action="/revoke"`)
	s.ahead.Store(0)
	waived.submit(
		"/revoke",
		"reason",
		"wrong",
	).follow().want(
		http.StatusOK,
		"shortened; reviewer revoked this",
		"It is now review",
	)
}

func TestTheArithmeticReachesTheScore(t *testing.T) {
	s := local(t)
	s.releases(shell)
	judged, err := s.Report(t.Context(), trust.Ref{Server: forecast})
	s.must(err)
	s.get(phrase.ServerLink(forecast, "")).
		want(http.StatusOK, fmt.Sprintf("%d × 74 ÷ 100 = %d", *judged.Report.WeightedScore, *judged.Report.Score))
	s.get("/rubric").want(http.StatusOK, "94 × 74 ÷ 100 = 70")
	s.get(phrase.ServerLink(forecast, "")+"&policy=all").
		want(http.StatusOK, "A draft is not public", "has not checked who publishes it", "not part of the sum")
}

func TestTheFeedSaysWhoDidWhatOrTheCause(t *testing.T) {
	s, ctx := local(t), t.Context()
	s.releases(remote.Honest, remote.Turned)
	approval, err := s.Approve(ctx, trust.Ref{Server: forecast, Version: "1.1.0"}, "", colleague)
	s.must(err)
	_, err = s.Revoke(ctx, approval.Decision.ID, trust.Signature{By: "manager", Reason: "too hasty"})
	s.must(err)
	s.record(listing("npm:tides", "1.0.0", remote.Honest))
	_, err = s.Deny(ctx, trust.Ref{Server: "npm:tides"}, colleague)
	s.must(err)
	s.refuse(permit.Question{Server: forecast, Version: "1.1.0"}, ledger.Asker{Token: "laptops"})
	s.must(s.AnnounceRefusals(ctx))
	s.get("/feed.atom").inOrder(
		"A guard asked for "+forecast+"@1.1.0, which is not allowed", "Refused once to laptops",
		"colleague denied npm:tides, so npm:tides@1.0.0 is not allowed (fail)",
		"manager revoked decision 1, the approval of "+forecast+"@1.1.0, so it is not allowed (fail)", "Reason: too hasty",
		"colleague approved "+forecast+"@1.1.0, so it is allowed", "Reason: agreed",
		"went from pass to fail (rug-pull): ", "command",
	)
}

func TestSigningInKeepsThePage(t *testing.T) {
	s := exposed(t)
	for _, path := range []string{"/reports?id=npm%3Aforecast", "/dependents?package=npm%3Alib", "/watches"} {
		s.forget()
		back := s.get(path).want(http.StatusUnauthorized).submit("/sign-in", "token", s.token).header.Get("Location")
		if back != path {
			t.Errorf("signing in at %s leads to %s", path, back)
		}
	}
}

func TestAFormThatFailsLeadsBack(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Reworded)
	s.post("/advise", url.Values{"id": {forecast}, "from": {"1"}, "point": {"2"}, "token": {s.token}}).
		want(http.StatusBadRequest, "no model to ask").click("Go back").want(http.StatusOK, "1.0.0 → 1.1.0")
}

func TestBrowserDecidesOnAReportByKeyboardAlone(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest)
	s.report(forecast, "1.0.0", remote.Reworded)
	s.report(forecast, "1.0.0", remote.Poisoned)
	s.record(listing("npm:zebra", "1.0.0", shell))
	s.get(phrase.ServerLink(forecast, "")).want(http.StatusOK, "laptops withheld 2 definitions")
	b := s.browser()
	b.run(chromedp.Navigate(s.url))
	b.tabTo(`#queue a[href^="/reports"]`)
	b.enter("rug-pull", "high", "It cannot be approved until")
	marked := evaluate[string](
		b,
		`[...document.querySelectorAll("section mark, section .before")].map(e => e.innerText).join("|")`,
	)
	if !strings.Contains(marked, "id_rsa") || !strings.Contains(marked, "Returns the weather forecast for a city.|") {
		t.Errorf("the marked words and the old text are %q", marked)
	}
	b.tabTo(`form[action="/dismiss"] [name=reason]`)
	b.run(chromedp.KeyEvent("hostile"))
	b.enter("Token")
	b.fill("name", "reviewer")
	b.fill("token", s.token)
	b.enter("reviewer dismissed the report of the tool get_forecast", "It stays withheld", "Next in the queue: npm:zebra")
	b.fill("reason", "only reworded")
	b.enter("Approved", "guards let it through", "No report waits")

	b.tabTo(`a[href="/decisions"]`)
	b.enter("only reworded")
	b.tabTo("#decisions li:last-child summary")
	b.run(chromedp.KeyEvent(kb.Enter))
	b.fill("reason", "it is a drill")
	b.enter("Revoked", "It cannot be approved until")
	for evaluate[bool](b, `!!document.querySelector('form[action="/waive"]')`) {
		b.tabTo(`details:has(form[action="/waive"]) summary`)
		b.run(chromedp.KeyEvent(kb.Enter))
		b.fill("reason", "a drill")
		b.enter("Waived")
	}
	b.tabTo(`form[action="/approve"] [name=reason]`)
	b.run(chromedp.KeyEvent("a drill"))
	b.enter("Approved", "No report waits")
}

func TestBrowserWorksThroughTheQueueByKeyboardAlone(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Turned)
	s.record(listing("npm:zebra", "1.0.0", shell))
	s.failPoll("npm:missing", "npm has no package missing")
	b := s.browser()
	b.run(chromedp.Navigate(s.url))
	b.tabTo(`#queue a`)
	b.enter("rug-pull", "is not allowed")
	b.tabTo(`form[action="/deny"] [name=reason]`)
	b.run(chromedp.KeyEvent("it runs commands"))
	b.enter("Token")
	b.fill("token", s.token)
	b.enter("denied 1.1.0: it runs commands")
	b.tabTo(`a[rel=next]`)
	b.enter("npm:zebra")
	b.tabTo(`form[action="/approve"] [name=reason]`)
	b.run(chromedp.KeyEvent("contained"))
	b.enter("Approved")
	b.tabTo(`a[rel=next]`)
	b.enter("npm has no package missing")
	b.tabTo(`a[href^="/watches?q="]`)
	b.enter("poll failed")
	b.tabTo(`a[href^="/watches?stop="]`)
	b.enter("Stop watching npm:missing?")
	b.tabTo(`#stop button`)
	b.enter("There are none")
	b.tabTo(`nav a[href="/"]`)
	b.enter("Nothing needs you today")
}
