package web

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func crashed(server, version string) *observation.Observation {
	return &observation.Observation{
		Format:     observation.Format,
		Kind:       observation.KindPackage,
		Server:     server,
		Version:    version,
		ObservedAt: time.Now(),
		Failure: &observation.Failure{
			Code:    observation.BootFailed,
			Message: "it exited",
			Hint:    "Pass `--env`.",
			Stderr:  "no region",
		},
	}
}

func TestFleet(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Turned)
	s.record(crashed("npm:broken", "1.0.0"))
	for i := range serversAPage {
		s.record(listing(fmt.Sprintf("npm:calm-%02d", i), "1.0.0", remote.Honest))
	}
	page := s.get("/").want(http.StatusOK, "all 52", "fail 1", "insufficient 1", "pass 50", "1–50 of 52", "it exited")
	if text := page.text(); strings.Index(text, forecast) > strings.Index(text, "npm:broken") ||
		strings.Index(text, "npm:broken") > strings.Index(text, "npm:calm") {
		t.Errorf("what needs attention is not first: %.500s", text)
	}
	page.click("Server<").click("Next").want(http.StatusOK, "51–52 of 52", "calm-49", forecast).
		without("Next", "npm:broken")
	s.get("/?state=fail").want(http.StatusOK, forecast).without("npm:calm")
	s.get("/?q=CALM-07").want(http.StatusOK, "all 1", "npm:calm-07").without(forecast)
	s.get("/?q=%25").want(http.StatusOK, "No server matches")
	s.get("/?page=9").want(http.StatusOK, "No server matches")
}

func TestServer(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Poisoned)
	s.record(crashed(forecast, "0.9.0"))
	page := s.get(phrase.ServerLink(forecast, "")).
		want(http.StatusOK, "npm:forecast 1.1.0 fail", "injection surface", "scaled into a ceiling", "3 releases",
			"get_forecast")
	if !strings.Contains(page.body, "<mark>") {
		t.Error("no matched text is marked")
	}
	for _, path := range []string{phrase.ServerLink(forecast, "1.0.0"), phrase.PointLink(forecast, 1), "/server?id=npm:forecast@1.0.0", "/server?id=pkg:npm/forecast@1.0.0"} {
		s.get(path).want(http.StatusOK, "npm:forecast 1.0.0 pass")
	}
	s.get(phrase.ServerLink(forecast, "0.9.0")).
		want(http.StatusOK, "0.9.0 insufficient", "boot_failed It exited.", "Try: Pass --env.", "no region").
		without(`action="/approve"`)
	s.get(phrase.DiffLink(forecast, 3, 1)).want(http.StatusOK, "0.9.0 has no tool list")

	s.ahead.Store(int64(8 * 24 * time.Hour))
	s.get(phrase.ServerLink(forecast, "1.0.0")).want(http.StatusOK, "npm:forecast 1.0.0 insufficient", "too long ago")
	s.get(phrase.PointLink(forecast, 1)).want(http.StatusOK, "npm:forecast@1.0.0 is insufficient")
}

func TestOtherPolicies(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Reworded)
	page := s.get(phrase.ServerLink(forecast, "1.0.0")).without("<h2>Quality")
	page.click("quality").want(http.StatusOK, "npm:forecast 1.0.0", "trust tier").without("<h2>Controls")
	page.click("all").
		want(http.StatusOK, "Controls does not", "Coverage does not", "Quality does not", "Scorecard does not", "Six checks")
	s.get(phrase.ServerLink(forecast, "")+"&policy=other").want(http.StatusBadRequest, "There is no policy")
}

func TestDiff(t *testing.T) {
	s := local(t)
	s.record(listing(forecast, "7", remote.Honest))
	s.record(listing(forecast, "8.0.0", strings.Replace(remote.Reworded, "city.", `city.\u200b`, 1)))
	for _, query := range []string{"", "&from=1&to=2", "&from=@7&to=8.0.0", "&to=@8.0.0", "&version=8.0.0"} {
		page := s.get("/diff?id=npm:forecast"+query).want(http.StatusOK, "7 → 8.0.0", "⟨U+200B⟩").without("\u200b")
		if !strings.Contains(page.body, "<ins>weekly </ins>") || !strings.Contains(page.body, "from=1&amp;to=2") {
			t.Errorf("%q lacks the added word or the stable link: %s", query, page.body)
		}
	}
	s.get(phrase.DiffLink(forecast, 1, 1)).want(http.StatusOK, "Nothing differs")
}

func TestLongListsAreShortenedUntilAskedFor(t *testing.T) {
	s := local(t)
	var tools []string
	for i := range changesShown + 1 {
		tools = append(tools, fmt.Sprintf(`{"name":"tool_%03d","description":"Gives figure %d."}`, i, i))
	}
	s.releases(`[{"name":"other"}]`, "["+strings.Join(tools, ",")+"]")
	for _, path := range []string{phrase.ServerLink(forecast, ""), phrase.DiffLink(forecast, 1, 2)} {
		short := s.get(path)
		whole := short.click("Show all").want(http.StatusOK, "Gives figure 200.").without("Show all")
		if len(whole.body) <= len(short.body) {
			t.Errorf("%s was not shortened", path)
		}
	}
}

func TestBadAddresses(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest)
	for status, paths := range map[int][]string{
		http.StatusBadRequest: {"/server", "/diff", "/?page=0", "/?page=99999999999999999999", "/?state=fine", "/?sort=up", "/?q=%00", "/server?id=%ff", "/server?id=npm:forecast&point=x"},
		http.StatusNotFound: {
			"/nowhere", "/assets/x", "/assets/..%2Ftemplates%2Fask.html", "/server?id=npm:other", "/server?id=other", "/server?id=npm:forecast&version=9",
			"/server?id=npm:forecast&point=9", "/diff?id=npm:forecast", "/diff?id=npm:forecast&from=1&to=-1", "/diff?id=npm:other",
		},
	} {
		for _, path := range paths {
			if got := s.get(path); got.status != status || got.header.Get("Content-Security-Policy") != contentPolicy {
				t.Errorf("%s gives %d, want %d with the content policy: %s", path, got.status, status, got.text())
			}
		}
	}
	s.get("/watches").submit("/watch", "target", strings.Repeat("x", largestForm)).
		want(http.StatusBadRequest, "at most 64 KiB")
}

func TestRubricIsThePolicyInForce(t *testing.T) {
	s := local(t)
	var err error
	s.Policy, err = policies.New([]byte("weights: {supply_chain: 7}\ngrades: {A: 95}"))
	s.must(err)
	page := s.get("/rubric").want(http.StatusOK, "supply chain weight 7", "A from 95, B from 75", "F from 0")
	for _, rule := range s.Policy.Rules() {
		if !strings.Contains(page.body, `id="`+rule.ID+`"`) {
			t.Errorf("the rubric lacks %s", rule.ID)
		}
	}
	page.want(http.StatusOK, "when a pattern matches, but the classifier reads the sentence as honest",
		"when the disguise has no honest use")
}

func TestFeed(t *testing.T) {
	s := exposed(t)
	s.releases(remote.Honest, remote.Reworded, remote.Poisoned)
	s.record(listing("npm:other", "1.0.0", remote.Poisoned))
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("reader:"+s.token))
	var all, one atomFeed
	s.must(xml.Unmarshal([]byte(s.get("/feed.atom", "Authorization", basic).want(http.StatusOK).body), &all))
	s.must(xml.Unmarshal([]byte(s.get("/feed.atom?id=npm:forecast", "Authorization", basic).body), &one))
	if len(all.Entries) != 3 || len(one.Entries) != 2 {
		t.Fatalf("the feeds are %+v and %+v", all, one)
	}
	newest := one.Entries[0]
	if !strings.Contains(newest.Title, "rug-pull") || newest.Links[0].Href != s.url+phrase.DiffLink(forecast, 2, 3) ||
		!one.Updated.Equal(newest.Updated) ||
		newest.ID != all.Entries[1].ID {
		t.Errorf("the newest entry is %+v", newest)
	}
	s.get("/", "Authorization", basic).want(http.StatusUnauthorized)
}
