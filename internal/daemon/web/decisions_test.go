package web

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const shell = `[{"name":"run","description":"Runs a shell command.","inputSchema":{"properties":{"command":{"type":"string"}}}}]`

func TestAddingAWatchTwiceOffersToEditIt(t *testing.T) {
	s := local(t)
	s.signIn()
	_, err := s.AddWatch(
		t.Context(),
		config.Watch{Target: forecast, Args: []string{"/srv"}, Every: config.Duration(time.Hour), Deep: new(false)},
		store.FromCLI,
	)
	s.must(err)
	offer := s.get("/watches").submit("/watch", "target", forecast).follow().
		want(http.StatusOK, "exists already", "every 1h", "/srv")
	for typed, want := range [][2]string{{"", "1h0m0s false [/srv]"}, {"2h", "2h0m0s false [/srv]"}} {
		offer.submit("/edit-watch", "every", want[0]).follow().want(http.StatusOK)
		watches, err := s.Store.WatchesOf(t.Context(), forecast)
		s.must(err)
		if w := watches[0]; len(watches) != 1 || fmt.Sprint(w.Every, " ", w.Order.Deep, " ", w.Order.Args) != want[1] {
			t.Errorf("after edit %d the watches are %+v", typed, watches)
		}
	}
	s.get("/watches").submit("/watch", "target", "tavily-mcp").want(http.StatusBadRequest, "Did you mean npm:tavily-mcp?")
}

func TestWatchesShowStatesAndCanBeSearched(t *testing.T) {
	s := local(t)
	const down = "https://down.test/mcp"
	for _, target := range []string{forecast, down} {
		_, err := s.AddWatch(t.Context(), config.Watch{Target: target}, store.FromCLI)
		s.must(err)
	}
	s.releases(remote.Honest)
	o := crashed(down, "")
	o.Failure = &observation.Failure{Code: observation.Unreachable, Message: "HTTP 503"}
	s.record(o)
	s.get("/watches").want(http.StatusOK, "allowed pass "+forecast, "not allowed insufficient "+down+" down HTTP 503")
	s.get("/watches?q=DOWN").want(http.StatusOK, down).without(forecast)
}

func TestPagesSayWhatElseThereIsToKnow(t *testing.T) {
	s := local(t)
	s.signIn()
	s.releases(remote.Honest, remote.Reworded, remote.Poisoned)
	s.get(phrase.ServerLink(forecast, "1.0.0")).
		want(http.StatusOK, "Installers now get "+forecast+"@1.2.0, which is fail", "reworded (get_forecast)")
	s.get(phrase.ServerLink(forecast, "")).submit("/waive", "reason", "a drill", "until", "2099-06-30").follow().
		want(http.StatusOK, "(The text tells the model", "until 2099-06-30: a drill").without("2099-07-01")
	s.get(phrase.ServerLink(forecast, "")+"&policy=all").
		want(http.StatusOK, "Is its source code safe?", "Nothing runs when it is installed", "neutral share")

	mended := listing("npm:keyed", "1.0.0", remote.Honest)
	mended.Recipe = observation.Recipe{Env: []string{"API_KEY"}, Args: []string{"a b"}}
	s.record(mended)
	s.get(phrase.ServerLink("npm:keyed", "")).
		want(http.StatusOK, "mcpsonde probe npm:keyed@1.0.0 --env 'API_KEY=…' -- 'a b'")
}

func TestAnAlertWithNoDiffLeadsToItsOwnEvidence(t *testing.T) {
	s := local(t)
	s.record(listing(forecast, "", remote.Poisoned))
	alerts, err := s.Store.LatestAlerts(t.Context(), forecast, 1)
	s.must(err)
	s.record(listing(forecast, "", remote.Honest))
	s.get(describe.EventLink(alerts[0])).want(http.StatusOK, "id_rsa", "This is one probe's evidence")
}

func TestBrowserDeniesAndRevokesByKeyboardAlone(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest)
	byRole := map[tokens.Role]string{}
	for _, role := range []tokens.Role{tokens.RoleRead, tokens.RoleDecide} {
		issued, err := tokens.Issue(t.Context(), s.Store, "holder of "+string(role), role)
		s.must(err)
		byRole[role] = issued.Token
	}
	b := s.browser()
	b.run(chromedp.Navigate(s.url))
	b.tabTo(`a[href="/decisions"]`)
	b.enter("Nothing has been decided")
	b.fill("id", forecast)
	b.fill("reason", "not ours")
	b.fill("token", byRole[tokens.RoleRead])
	b.enter("takes a token with the role decide")
	b.fill("token", byRole[tokens.RoleDecide])
	b.enter("Denied", "holder of decide denied every release: not ours")
	b.tabTo("#decisions summary")
	b.run(chromedp.KeyEvent(kb.Enter))
	b.fill("reason", "a mistake")
	b.enter("Revoked", "a mistake", "It is now pass, and allowed")
}

func TestAToolIsDeniedOnItsServersPage(t *testing.T) {
	s := local(t)
	s.signIn()
	s.releases(remote.Honest)
	const marked = `get_forecast</code> <span class="word fail">denied`
	page := s.get(phrase.ServerLink(forecast, "")).without(marked).
		submit("/deny-tool", "tool", "get_forecast", "reason", "costly").follow().
		want(http.StatusOK, "Tool denied", "denied the tool get_forecast in every release: costly", "and allowed",
			"get_forecast denied")
	page.submit("/revoke", "reason", "paid for").follow().want(http.StatusOK, "Revoked").without(marked)
}
