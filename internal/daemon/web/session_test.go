package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

func TestExposedPagesNeedTheToken(t *testing.T) {
	s := exposed(t)
	s.releases(remote.Honest, remote.Turned)
	for _, path := range []string{"/", "/watches", "/rubric", "/feed.atom", phrase.ServerLink(forecast, ""), phrase.DiffLink(forecast, 1, 2)} {
		s.get(path).want(http.StatusUnauthorized).without("get_forecast", "1.1.0")
		s.get(path, "Authorization", "Bearer wrong").want(http.StatusUnauthorized)
		s.get(path, "Authorization", "Bearer "+s.token).want(http.StatusOK)
	}
	s.get("/assets/style.css").want(http.StatusOK)
	s.get(phrase.DiffLink(forecast, 1, 2)).submit("/sign-in", "token", " "+s.token+"\n").follow().
		want(http.StatusOK, "rug-pull")
}

func TestAProxyDoesNotOpenALoopbackListener(t *testing.T) {
	s := local(t)
	s.get("/").want(http.StatusOK)
	s.get("/", "X-Forwarded-For", "192.0.2.1").want(http.StatusUnauthorized)
}

func TestSession(t *testing.T) {
	s := exposed(t)
	s.post("/sign-in", url.Values{"token": {"guess"}}).want(http.StatusUnauthorized, "That is not the token").
		without("guess")
	cookie, err := http.ParseSetCookie(s.signIn().header.Get("Set-Cookie"))
	s.must(err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.MaxAge <= 0 ||
		strings.Contains(cookie.Value, s.token) {
		t.Errorf("the cookie is %s", cookie)
	}
	s.post("/sign-out", nil).want(http.StatusBadRequest)
	s.get("/").want(http.StatusOK, "reviewer").submit("/sign-out").follow().want(http.StatusUnauthorized)

	// Whoever copied the cookie is signed out too.
	s.get("/", "Cookie", cookie.Name+"="+cookie.Value).want(http.StatusUnauthorized)

	cookie, err = http.ParseSetCookie(s.signIn().header.Get("Set-Cookie"))
	s.must(err)
	s.forget()
	other, err := http.ParseSetCookie(exposed(t).signIn().header.Get("Set-Cookie"))
	s.must(err)
	for _, value := range []string{"", cookie.Value[1:], other.Value} {
		s.get("/", "Cookie", cookie.Name+"="+value).want(http.StatusUnauthorized)
	}
	s.get("/", "Cookie", cookie.Name+"="+cookie.Value).want(http.StatusOK)
	s.ahead.Store(int64(access.SessionLength))
	s.get("/", "Cookie", cookie.Name+"="+cookie.Value).want(http.StatusUnauthorized)

	overTLS := s.post("/sign-in", url.Values{"token": {s.token}}, "X-Forwarded-Proto", "https")
	if !strings.Contains(overTLS.header.Get("Set-Cookie"), "Secure") {
		t.Error("the cookie is not Secure behind HTTPS")
	}
}

func TestSigningInLeadsOnlyToOurOwnPages(t *testing.T) {
	s := local(t)
	for next, want := range map[string]string{
		"/diff?id=npm:a&to=2":     "/diff?id=npm%3Aa&to=2",
		"/server?id=a\r\nX: y":    "/server?id=a%0D%0AX%3A+y",
		"":                        "/",
		"https://other.invalid/":  "/",
		"//other.invalid/":        "/",
		`/\other.invalid`:         "/",
		"/\t/other.invalid":       "/",
		"/diff/..//other.invalid": "/",
		"javascript:alert(1)":     "/",
	} {
		if got := s.post("/sign-in", url.Values{"token": {s.token}, "next": {next}}).header.Get("Location"); got != want {
			t.Errorf("next=%q leads to %q, want %q", next, got, want)
		}
	}
}

func TestActionsNeedMoreThanTheCookie(t *testing.T) {
	s := local(t)
	s.releases(remote.Honest, remote.Turned)
	diff := phrase.DiffLink(forecast, 1, 2)
	s.signIn()
	earlier := s.get(diff).form("/approve").Get("proof")
	s.signIn()
	page := s.get(diff)
	for _, proof := range []string{"", earlier, page.form("/sign-out").Get("proof")} {
		for _, path := range []string{"/approve", "/waive", "/probe", "/watch", "/unwatch"} {
			s.post(path, page.form("/approve", "reason", "x", "proof", proof)).want(http.StatusUnauthorized)
		}
	}
	good := page.form("/approve", "reason", "x")
	for _, header := range [][]string{{"Origin", "https://other.invalid"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}} {
		s.post("/approve", good, header...).want(http.StatusForbidden)
	}
	s.get("/approve?" + good.Encode()).want(http.StatusNotFound)
	if made := s.decisions(forecast); len(made) > 0 {
		t.Fatalf("a refused request made %+v", made)
	}
	s.forget()
	good.Del("proof")
	s.post("/approve", good, "Authorization", "Bearer "+s.token).follow().want(http.StatusOK, "web approved 1.1.0")
}
