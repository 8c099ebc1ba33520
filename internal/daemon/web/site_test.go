package web

import (
	"crypto/rand"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const forecast = "npm:forecast"

// site is the pages over a real store, with no workers: jobs stay queued.
type site struct {
	*service.Service
	Store      *store.Store
	t          testing.TB
	url, token string
	client     *http.Client
	// ahead moves the service's clock on, in nanoseconds.
	ahead, woken atomic.Int64
}

// start serves on loopback, under the rules for a listener at the given address.
func start(t testing.TB, listen string) *site {
	s := &site{t: t, token: rand.Text()}
	c := &config.Config{
		DataDir:  t.TempDir(),
		CacheDir: t.TempDir(),
		Offline:  true,
		MaxAge:   config.Duration(7 * 24 * time.Hour),
	}
	var err error
	s.Store, err = service.OpenStore(t.Context(), c)
	s.must(err)
	s.Service, err = service.On(t.Context(), s.Store, c)
	s.must(err)
	s.Now = func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
	guard := access.New(s.Store, listen, s.token, "", nil)
	server := httptest.NewServer(
		guard.Checked(New(Options{Service: s.Service, Guard: guard, Log: logrus.New(), Wake: func() { s.woken.Add(1) }})),
	)
	t.Cleanup(func() {
		server.Close()
		_ = s.Close()
	})
	s.url = server.URL
	s.forget()
	return s
}

func local(t testing.TB) *site   { return start(t, "127.0.0.1:7474") }
func exposed(t testing.TB) *site { return start(t, "0.0.0.0:7474") }

// forget drops the client's cookies.
func (s *site) forget() {
	jar, err := cookiejar.New(nil)
	s.must(err)
	s.client = &http.Client{
		Jar:           jar,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// listing is an observation of a JSON array of tools.
func listing(server, version, tools string) *observation.Observation {
	o, err := observation.FromList(server, parsed(tools))
	if err != nil {
		panic(err)
	}
	o.Server, o.Version, o.ObservedAt = server, version, time.Now()
	return o
}

func parsed(text string) observation.Value {
	value, err := observation.ParseValue([]byte(text), 50)
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) record(o *observation.Observation) {
	s.t.Helper()
	_, err := s.Record(s.t.Context(), o, nil)
	s.must(err)
}

// releases records versions 1.0.0, 1.1.0 and so on of forecast.
func (s *site) releases(lists ...string) {
	s.t.Helper()
	for i, tools := range lists {
		s.record(listing(forecast, "1."+string(rune('0'+i))+".0", tools))
	}
}

func (s *site) decisions(server string) []trust.Decision {
	s.t.Helper()
	records, err := s.Store.Records(s.t.Context(), server)
	s.must(err)
	return records.Decisions
}

// failPoll adds a watch whose last poll failed.
func (s *site) failPoll(target, problem string) {
	s.t.Helper()
	w, err := s.AddWatch(s.t.Context(), config.Watch{Target: target}, store.FromCLI)
	s.must(err)
	w.Error, w.PolledAt = problem, time.Now()
	s.must(s.Store.Update(s.t.Context(), func(tx *store.Tx) error { return tx.PutPoll(s.t.Context(), &w, time.Time{}) }))
}

type reply struct {
	s      *site
	status int
	header http.Header
	body   string
}

// do sends a request. headers are names and values in turn.
func (s *site) do(method, path string, form url.Values, headers ...string) reply {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(form.Encode()))
	s.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	s.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.must(err)
	return reply{s, response.StatusCode, response.Header, string(body)}
}

func (s *site) get(path string, headers ...string) reply {
	s.t.Helper()
	return s.do(http.MethodGet, path, nil, headers...)
}

func (s *site) post(path string, form url.Values, headers ...string) reply {
	s.t.Helper()
	return s.do(http.MethodPost, path, form, headers...)
}

func (s *site) signIn() reply {
	s.t.Helper()
	return s.post("/sign-in", url.Values{"token": {s.token}, "name": {"reviewer"}}).want(http.StatusSeeOther)
}

var (
	tag   = regexp.MustCompile(`<[^>]*>`)
	input = regexp.MustCompile(`<input type="\w+" name="(\w+)" value="([^"]*)"`)
)

func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(r.body, ""))), " ")
}

// want checks the status, and that the page's text has each phrase.
func (r reply) want(status int, phrases ...string) reply {
	r.s.t.Helper()
	if r.status != status {
		r.s.t.Fatalf("the status is %d, want %d: %.2000s", r.status, status, r.text())
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.text(), phrase) {
			r.s.t.Errorf("the page lacks %q: %.3000s", phrase, r.text())
		}
	}
	return r
}

func (r reply) without(markup ...string) reply {
	r.s.t.Helper()
	for _, m := range markup {
		if strings.Contains(r.body, m) {
			r.s.t.Errorf("the page has %q", m)
		}
	}
	return r
}

func (r reply) follow() reply {
	r.s.t.Helper()
	return r.s.get(r.want(http.StatusSeeOther).header.Get("Location"))
}

// form returns what the page's first form for a path would send, with more
// names and values in turn.
func (r reply) form(path string, typed ...string) url.Values {
	r.s.t.Helper()
	_, markup, found := strings.Cut(r.body, `action="`+path+`"`)
	if !found {
		r.s.t.Fatalf("the page has no form for %s: %.3000s", path, r.text())
	}
	markup, _, _ = strings.Cut(markup, "</form>")
	values := url.Values{}
	for _, match := range input.FindAllStringSubmatch(markup, -1) {
		values.Set(match[1], html.UnescapeString(match[2]))
	}
	for i := 0; i < len(typed); i += 2 {
		values.Set(typed[i], typed[i+1])
	}
	return values
}

func (r reply) submit(path string, typed ...string) reply {
	r.s.t.Helper()
	return r.s.post(path, r.form(path, typed...))
}

// click follows the first link with the given text.
func (r reply) click(label string) reply {
	r.s.t.Helper()
	match := regexp.MustCompile(`href="([^"]*)"[^>]*>` + regexp.QuoteMeta(label)).FindStringSubmatch(r.body)
	if match == nil {
		r.s.t.Fatalf("the page has no link %q: %.3000s", label, r.text())
	}
	return r.s.get(html.UnescapeString(match[1]))
}
