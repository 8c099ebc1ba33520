package web

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
)

const (
	longestName = 100
	// anonymous is kept with the decisions of someone who gave no name.
	anonymous = "web"
)

func (v *visit) sign(purpose, text string) string {
	mac := hmac.New(sha256.New, v.Guard.Key(purpose))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// cookieName differs between daemons, because cookies know nothing of ports.
func (v *visit) cookieName() string {
	return fmt.Sprintf("mcpsonde-%x", v.Guard.Key("cookie name")[:2])
}

// identify works out who is asking, by their cookie and else by their header.
func (v *visit) identify() (err error) {
	if cookie, missing := v.r.Cookie(v.cookieName()); missing == nil {
		if v.session, err = v.Guard.Session(v.r.Context(), cookie.Value, v.Service.Now()); err != nil {
			return err
		}
	}
	v.bearer, err = v.Guard.Bearer(v.r)
	return err
}

func (v *visit) startSession(c access.Caller, name string) error {
	name = strings.TrimSpace(name)
	if utf8.RuneCountInString(name) > longestName {
		return invalid(fmt.Sprintf("a name may have at most %d characters", longestName))
	}
	s, err := v.Guard.SignIn(v.r.Context(), c, cmp.Or(name, anonymous), v.Service.Now())
	if err != nil {
		return err
	}
	v.setCookie(s.Cookie, int(access.SessionLength.Seconds()))
	v.session = s
	return nil
}

func (v *visit) setCookie(value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: v.overTLS(),
		// Under Strict, a link in an alert would always arrive signed out.
		SameSite: http.SameSiteLaxMode,
	})
}

// overTLS reports whether the browser's side of the connection is HTTPS.
func (v *visit) overTLS() bool {
	return v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https" ||
		strings.HasPrefix(v.r.Header.Get("Origin"), "https://")
}

// csrfToken ties a form to one session and one path. Another site cannot know it.
func (v *visit) csrfToken(path string) string {
	if v.session == nil {
		return ""
	}
	return v.sign("form", v.session.Cookie+" "+path)
}

// hasCSRFToken reports whether the form that was posted is one that this session was given.
func (v *visit) hasCSRFToken() bool {
	return v.session != nil && hmac.Equal([]byte(v.r.PostForm.Get("proof")), []byte(v.csrfToken(v.r.URL.Path)))
}

func signingIn() action {
	return action{
		path: "/sign-in", button: "Sign in", role: tokens.RoleRead, fields: []field{{Name: "next"}},
		describe: func(url.Values) string { return "" },
		run:      func(_ *visit, in url.Values) (string, error) { return ownPage(in.Get("next")), nil },
	}
}

func (v *visit) askToSignIn(status int, next string) error {
	return signingIn().ask(v, status, url.Values{"next": {ownPage(next)}}, "")
}

func (v *visit) signOut() error {
	if err := v.readForm(); err != nil {
		return err
	}
	if v.session != nil && !v.hasCSRFToken() {
		return invalid("this form is from an earlier session: load a page and sign out from there")
	}
	if v.session != nil {
		if err := v.Guard.SignOut(v.r.Context(), v.session, v.Service.Now()); err != nil {
			return err
		}
	}
	v.setCookie("", -1)
	http.Redirect(v.w, v.r, "/", http.StatusSeeOther)
	return nil
}

// ownPage returns address if it is one of our pages, and else the fleet's.
func ownPage(address string) string {
	path, query, _ := strings.Cut(address, "?")
	values, err := url.ParseQuery(query)
	isPage := path == "/" || slices.Contains(Patterns(), "GET "+path) && !strings.Contains(path, "{")
	if err != nil || !isPage || path == "/sign-in" {
		return "/"
	}
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}
