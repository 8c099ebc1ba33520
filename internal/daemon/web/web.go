// Package web is the daemon's interface for people: pages rendered on the
// server, with no script and nothing loaded from elsewhere.
//
// Start at [New]. Each page has a file that gathers its data and a template of
// the same name. Whatever a server or an operator wrote goes through the
// template functions text, lines or line, which show its hidden characters.
package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Options is what the pages need of the daemon.
type Options struct {
	Service *service.Service
	Guard   *access.Guard
	Log     logrus.FieldLogger
	// Advisor is nil if none is configured.
	Advisor *advisor.Advisor
	// PublicURL is where people reach the daemon, if that is configured.
	PublicURL string
	// Wake tells the daemon that there is new work.
	Wake func()
}

const contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type route struct {
	pattern string
	serve   func(*visit) error
}

func routes() []route {
	all := []route{
		{"GET /{$}", requireReader((*visit).fleet)},
		{"GET /server", requireReader((*visit).server)},
		{"GET /diff", requireReader((*visit).diff)},
		{"GET /dependents", requireReader((*visit).dependents)},
		{"GET /sbom", requireReader((*visit).sbom)},
		{"GET /watches", requireReader((*visit).watches)},
		{"GET /decisions", requireReader((*visit).decisions)},
		{"GET /reports", requireReader((*visit).reports)},
		{"GET /rubric", requireReader((*visit).rubric)},
		{"GET /feed.atom", (*visit).feed},
		{"GET /sign-in", func(v *visit) error { return v.askToSignIn(http.StatusOK, v.query.Get("next")) }},
		{"GET /assets/{name}", (*visit).asset},
		{"POST /sign-out", (*visit).signOut},
	}
	for _, a := range []action{
		signingIn(), approving(), waiving(), denying(), denyingTool(), revoking(), hiding(), unhiding(),
		advising(), probing(), probingFirst(), watching(), editingWatch(), unwatching(), dismissing(), dismissingRefusals(),
	} {
		all = append(all, route{"POST " + a.path, a.serve})
	}
	return all
}

// Patterns returns the method and path of every page and form.
func Patterns() (patterns []string) {
	for _, r := range routes() {
		patterns = append(patterns, r.pattern)
	}
	return patterns
}

// New returns the handler for every path that nothing else claims. It belongs
// inside [access.Guard.Checked], which vets Host and Origin.
func New(o Options) http.Handler {
	mux := http.NewServeMux()
	for _, route := range append(routes(), route{"/", func(*visit) error { return errNoPage }}) {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			v := &visit{Options: &o, w: w, r: r, query: r.URL.Query()}
			if err := v.identify(); err != nil {
				v.fail(err)
				return
			}
			if err := route.serve(v); err != nil {
				v.fail(err)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		// Under no-referrer, browsers send Origin: null with our own forms.
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// visit is one request being answered.
type visit struct {
	*Options
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	// session is nil for someone who has not signed in.
	session *access.Session
	// bearer is who the request's header says that it is from, and actor who an action is done by.
	bearer, actor access.Caller
}

func (v *visit) mayRead() bool { return v.session != nil || v.bearer.Role != "" }

func (v *visit) mayDecide() bool { return v.role().Includes(tokens.RoleDecide) }

// role returns the highest that the request has shown.
func (v *visit) role() tokens.Role {
	role := cmp.Or(v.actor.Role, v.bearer.Role)
	if v.session != nil && v.session.Role.Includes(role) {
		return v.session.Role
	}
	return role
}

// requireReader guards a page. The sign-in form takes the page's place and leads back to it.
func requireReader(page func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if !v.mayRead() {
			return v.askToSignIn(http.StatusUnauthorized, v.r.URL.RequestURI())
		}
		if err := checkText(v.query); err != nil {
			return err
		}
		return page(v)
	}
}

// checkText refuses invalid UTF-8 and NUL, which PostgreSQL cannot take as text.
func checkText(values url.Values) error {
	for _, list := range values {
		if text := strings.Join(list, " "); !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return invalid("the request must be UTF-8 text")
		}
	}
	return nil
}

var errNoPage = &trust.Error{Problem: trust.Unknown, Message: "there is no such page"}

func invalid(message string) error { return &trust.Error{Problem: trust.Invalid, Message: message} }

// explain returns the status and the words for an error. Our own faults go to
// the log only.
func (v *visit) explain(err error) (status int, message string) {
	refusal, ok := errors.AsType[*trust.Error](err)
	switch {
	case !ok:
		if v.r.Context().Err() == nil {
			v.Log.WithError(err).WithField("path", v.r.URL.Path).Error("a page failed")
		}
		return http.StatusInternalServerError, "something went wrong here; the daemon's log says what"
	case refusal.Problem == trust.Unknown:
		return http.StatusNotFound, refusal.Message
	case refusal.Problem == trust.Outdated:
		return http.StatusConflict, refusal.Message
	}
	return http.StatusBadRequest, refusal.Message
}

type problemPage struct{ Message, Server string }

func (v *visit) fail(err error) {
	status, message := v.explain(err)
	page := problemPage{Message: message, Server: v.query.Get("id")}
	if err := show(v, status, "problem", http.StatusText(status), page); err != nil {
		_, message = v.explain(err)
		http.Error(v.w, message, http.StatusInternalServerError)
	}
}

// link returns the current page's address with some parameters changed, given
// as names and values in turn. An empty value removes its parameter.
func (v *visit) link(changes ...string) string {
	query := v.r.URL.Query()
	for i := 0; i < len(changes); i += 2 {
		query.Set(changes[i], changes[i+1])
		if changes[i+1] == "" {
			query.Del(changes[i])
		}
	}
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// choice is one of a row of links, of which one is the current page.
type choice struct {
	Label, Link string
	Current     bool
}

// showAll reports whether the reader asked for long lists and texts in full.
func (v *visit) showAll() bool { return v.query.Has("all") }

// partialList is the start of a long list.
type partialList[T any] struct {
	Shown []T
	Total int
	// More leads to the whole list, and is "" if this is it.
	More string
}

// truncate returns the first n items, unless everything was asked for. anchor is
// the id of the list's section.
func truncate[T any](v *visit, items []T, n int, anchor string) partialList[T] {
	if len(items) <= n || v.showAll() {
		return partialList[T]{Shown: items, Total: len(items)}
	}
	return partialList[T]{items[:n], len(items), v.link("all", "1") + "#" + anchor}
}

// mapShown turns the items that are shown into something else.
func mapShown[T, U any](e partialList[T], convert func(T) U) partialList[U] {
	out := partialList[U]{Total: e.Total, More: e.More}
	for _, item := range e.Shown {
		out.Shown = append(out.Shown, convert(item))
	}
	return out
}
