package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// action is something that needs a token, and the form that asks for it.
type action struct {
	path, button string
	// role is the least that may do it.
	role   tokens.Role
	fields []field
	// describe says what a form's hidden fields stand for, where it is shown
	// away from its page.
	describe func(url.Values) string
	// run does it, and returns the page that shows the outcome.
	run func(*visit, url.Values) (string, error)
}

// field is one input. Without a label it is hidden.
type field struct {
	Name, Label, Type, Example, Value string
	Required                          bool
	// Options makes it a choice.
	Options []string
}

// form is an action ready to be shown.
type form struct {
	Path, Button, CSRFToken string
	Fields                  []field
	// AskToken adds signing in to the form, so that one press does both.
	AskToken bool
	Name     string
}

// form fills in an action's form. A lone button stays one for someone who is
// signed out: pressing it leads to [action.ask].
func (a action) form(v *visit, values url.Values) *form {
	f := &form{
		Path:      a.path,
		Button:    a.button,
		CSRFToken: v.csrfToken(a.path),
		Fields:    slices.Clone(a.fields),
		Name:      values.Get("name"),
	}
	signedIn := v.session != nil && v.session.Role.Includes(a.role)
	for i, input := range f.Fields {
		f.Fields[i].Value = values.Get(input.Name)
		if input.Label != "" && !signedIn {
			f.AskToken = true
		}
	}
	return f
}

// secondary keeps a form that stands beside another from asking for the token too. Sending it
// while signed out leads to [action.ask].
func (f *form) secondary() *form {
	f.AskToken = false
	return f
}

type askPage struct {
	// Back leads to the page that the form came from, if that is known.
	Back             string
	Form             *form
	Subject, Problem string
	// Newest leads to the evidence that has overtaken the form's.
	Newest, Reason string
}

// ask shows a form on a page of its own with all that was typed, except the token.
func (a action) ask(v *visit, status int, values url.Values, problem string) error {
	page := askPage{Form: a.form(v, values), Subject: a.describe(values), Problem: problem, Back: pageOf(values)}
	tokenRefused := status == http.StatusUnauthorized || status == http.StatusForbidden
	page.Form.AskToken = v.session == nil || v.r.Method != http.MethodPost || tokenRefused
	switch status {
	case http.StatusUnauthorized:
		v.w.Header().Set("WWW-Authenticate", `Bearer realm="mcpsonde"`)
	case http.StatusConflict:
		page.Form = nil
		page.Newest = stepLink(values.Get("id"), values.Get("version"))
		page.Reason = values.Get("reason")
	}
	return show(v, status, "ask", a.button, page)
}

// askAgain shows the form with the error that it met.
func (a action) askAgain(v *visit, values url.Values, err error) error {
	status, problem := v.explain(err)
	return a.ask(v, status, values, problem)
}

// pageOf returns the page of what a form's fields name, or "".
func pageOf(in url.Values) string {
	ref, err := refIn(in)
	from := parseDiffEnd(ref.Server, in.Get("from")).Point
	switch {
	case in.Has("watch"):
		return "/watches"
	case in.Has("decision"):
		return "/decisions"
	case err != nil:
		return ""
	case in.Get("report") != "", in.Get("digest") != "" && ref.Point == 0:
		return phrase.ReportsLink(ref.Server)
	case from != 0:
		return phrase.DiffLink(ref.Server, from, ref.Point)
	case ref.Point != 0:
		return phrase.PointLink(ref.Server, ref.Point)
	default:
		return phrase.ServerLink(ref.Server, ref.Version)
	}
}

const largestForm = 64 << 10

func (v *visit) readForm() error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, largestForm)
	if v.r.ParseForm() != nil {
		return invalid("the form could not be read: it may hold at most 64 KiB")
	}
	return checkText(v.r.PostForm)
}

// serve runs an action for whoever shows the token, in the form or a header, or
// their session's CSRF token. Anyone else is asked for the token, and loses nothing.
func (a action) serve(v *visit) error {
	if site := v.r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		page := problemPage{Message: "requests from another site's pages are refused"}
		return show(v, http.StatusForbidden, "problem", "Forbidden", page)
	}
	err := v.readForm()
	if err != nil {
		return err
	}
	in := v.r.PostForm
	typed := trimmed(in, "token")
	switch {
	case typed != "":
		if v.actor, err = v.Guard.Identify(v.r.Context(), typed); err != nil {
			return err
		}
	case v.hasCSRFToken():
		v.actor = v.session.Caller
	default:
		v.actor = v.bearer
	}
	switch {
	case !v.actor.HasToken() && typed != "":
		return a.ask(v, http.StatusUnauthorized, in, "that is not the token")
	case !v.actor.HasToken():
		return a.ask(v, http.StatusUnauthorized, in, "")
	case !v.actor.Role.Includes(a.role):
		return a.ask(v, http.StatusForbidden, in, v.actor.Lacks(a.role))
	case typed != "":
		if err := v.startSession(v.actor, in.Get("name")); err != nil {
			return a.askAgain(v, in, err)
		}
	}
	next, err := a.run(v, in)
	if err != nil {
		return a.askAgain(v, in, err)
	}
	http.Redirect(v.w, v.r, next, http.StatusSeeOther)
	return nil
}

func (v *visit) signature(in url.Values) trust.Signature {
	return trust.Signature{By: v.actor.Author(cmp.Or(trimmed(in, "name"), anonymous)), Reason: trimmed(in, "reason")}
}
