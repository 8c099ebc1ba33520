package web

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

func TestAnApprovalSurvivesSigningIn(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Turned)
	s.signIn()
	page := s.get(phrase.DiffLink(forecast, 1, 2))
	s.ahead.Store(int64(access.SessionLength))
	page.submit("/approve", "reason", `asked "them" & agreed`).
		want(http.StatusUnauthorized, "npm:forecast@1.1.0, evidence").
		submit("/approve", "name", "second", "token", "mistyped").want(http.StatusUnauthorized, "not the token").
		submit("/approve", "token", s.token).follow().
		want(http.StatusOK, "Approved", "second approved 1.1.0", `asked "them" & agreed`)
	if made := s.decisions(forecast); len(made) != 1 || made[0].Subject != page.form("/approve").Get("digest") {
		t.Errorf("the decisions are %+v", made)
	}
	s.get(phrase.DiffLink(forecast, 1, 2)).want(http.StatusOK, "approved by second").without(`action="/approve"`)
	header, _, _ := strings.Cut(s.get(phrase.ServerLink(forecast, "")).body, "Link to this evidence")
	if !strings.Contains(header, "word approved") {
		t.Error("the server's page gives the verdict without its approval")
	}
}

func TestAnApprovalIsOfWhatWasShown(t *testing.T) {
	const server = "https://forecast.invalid/mcp"
	s := local(t)
	s.record(listing(server, "", remote.Honest))
	s.record(listing(server, "", remote.Turned))
	s.signIn()
	page := s.get(phrase.DiffLink(server, 1, 2))
	page.submit("/approve", "reason", " ").want(http.StatusBadRequest, "A reason is needed")
	page.submit("/approve", "reason", "fine", "digest", "").want(http.StatusBadRequest, "must name the digest")
	s.record(listing(server, "", remote.Poisoned))
	page.submit("/approve", "reason", "fine").want(http.StatusConflict, "Not approved", "Your reason was: fine").
		click("Read the newest change").want(http.StatusOK, "#2 → #3", "id_rsa")
	s.get(phrase.DiffLink(server, 1, 2)).want(http.StatusOK, "can no longer be approved").without(`action="/approve"`)
	if made := s.decisions(server); len(made) > 0 {
		t.Errorf("the decisions are %+v", made)
	}
}

func TestAHarmlessDiffOwnsUpToEarlierFlags(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Turned, remote.Turned)
	s.get(phrase.DiffLink(forecast, 2, 3)).want(http.StatusOK, "unchanged", "Not shown in this diff, but cleared too").
		click("Read all that changed").want(http.StatusOK, "1.0.0 → 1.2.0", "rug-pull").without("Not shown in this diff")
	s.get(phrase.ServerLink(forecast, "")).click("Read what changed").want(http.StatusOK, "1.0.0 → 1.2.0")
}

func TestWhatAnApprovalLeavesCanBeWaived(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Poisoned)
	s.get(phrase.ServerLink(forecast, "") + "&decision=1").without("Approved")
	page := s.get(phrase.DiffLink(forecast, 1, 2)).want(http.StatusOK, "will still count").
		submit("/approve", "reason", "a drill", "token", s.token).
		follow().want(http.StatusOK, "It is now fail", "still count")
	page.submit("/waive", "reason", "kept", "until", "soon").want(http.StatusBadRequest, "is not a date")
	until := time.Now().AddDate(0, 0, 2).Format(time.DateOnly)
	for waived := 0; strings.Contains(page.text(), "still count") && waived < 10; waived++ {
		page = page.submit("/waive", "reason", "a drill", "until", until).follow().want(http.StatusOK, "Waived by web until")
	}
	page.want(http.StatusOK, "It is now pass", "It is now pass, and allowed")
	s.ahead.Store(int64(4 * 24 * time.Hour))
	s.get(phrase.ServerLink(forecast, "")).want(http.StatusOK, "npm:forecast 1.1.0 fail")
}

func TestProbingAgain(t *testing.T) {
	s := local(t)
	s.signIn()
	endpoint := remote.Start(t, remote.Honest).URL
	keyed := listing(forecast, "1.0.0", remote.Honest)
	keyed.Recipe.Env = []string{"REGION"}
	s.record(keyed)
	s.record(listing("local:forecast", "1.0.0", remote.Honest))
	s.record(listing(endpoint, "", remote.Honest))
	for server, why := range map[string]string{"local:forecast": "folder or file", endpoint: "127.0.0.1 may not be reached", forecast: "values are not kept"} {
		page := s.get(phrase.ServerLink(server, "")).want(http.StatusOK, "cannot be probed again from here", why).
			without(`action="/probe"`)
		s.post("/probe", page.form("/approve"), "Authorization", "Bearer "+s.token).want(http.StatusBadRequest, why)
	}

	for server, target := range map[string]string{forecast: forecast + "@1.0.0", endpoint: endpoint} {
		watch := config.Watch{Target: server}
		if server == forecast {
			watch.Env = map[string]string{"REGION": "${env:REGION}"}
		}
		_, err := s.AddWatch(t.Context(), watch, store.FromCLI)
		s.must(err)
		page := s.get(phrase.ServerLink(server, "")).submit("/probe").follow().want(http.StatusOK, "A probe is queued")
		jobs, err := s.Store.PendingJobs(t.Context(), server)
		s.must(err)
		if len(jobs) != 1 || jobs[0].Order.Target != target || jobs[0].Order.Untrusted ||
			len(jobs[0].Order.Env) != len(watch.Env) {
			t.Fatalf("the jobs for %s are %+v", server, jobs)
		}
		if page.header.Get("Refresh") == "" || s.get(phrase.ServerLink(server, "")).header.Get("Refresh") != "" {
			t.Error("the page should reload for whoever asked for the probe, and only for them")
		}
		s.get("/").want(http.StatusOK, "0 running, 1 queued")
		jobs[0].Status, jobs[0].FinishedAt, jobs[0].Error = store.Failed, time.Now(), "no sandbox works here"
		s.must(s.Store.Update(t.Context(), func(tx *store.Tx) error { return tx.UpdateJob(t.Context(), &jobs[0]) }))
		s.get(phrase.ServerLink(server, "")).want(http.StatusOK, "A probe could not be run", "No sandbox works here")
	}
	if s.woken.Load() != 2 {
		t.Errorf("the daemon was woken %d times", s.woken.Load())
	}
}

func TestWatching(t *testing.T) {
	s := local(t)
	s.signIn()
	page := s.get("/").want(http.StatusOK, "Nothing has been probed yet")
	page.submit("/watch", "target", t.TempDir()).want(http.StatusBadRequest, "not a path")
	page.submit("/watch", "target", remote.Start(t, remote.Honest).URL).want(http.StatusBadRequest, "may not be reached")
	page.submit("/watch", "target", forecast, "every", "often").want(http.StatusBadRequest, "not a length of time").
		submit("/watch", "every", "2h").follow().want(http.StatusOK, "It has not been probed yet", "Watched every 2h")
	s.get("/").want(http.StatusOK, "watched, no result yet npm:forecast")
	s.releases(remote.Honest)
	s.get("/").without("no result yet")
	s.get("/watches").click("Stop…").submit("/unwatch").follow().want(http.StatusOK, "There are none")

	s.failPoll("npm:missing", "the registry has no such package")
	for _, path := range []string{"/", "/watches", "/watches?stalled=1", phrase.ServerLink("npm:missing", "")} {
		s.get(path).want(http.StatusOK, "Next: Check", "registry has no such package")
	}
}
