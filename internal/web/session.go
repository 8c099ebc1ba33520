package web

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	sessionLength = 12 * time.Hour
	longestName   = 100
	// anonymous is kept with the decisions of someone who gave no name.
	anonymous = "web"
)

// session is the content of the cookie. The daemon keeps no copy, so sessions
// outlast a restart, and all of them end when the token changes.
type session struct {
	ID   string    `json:"id"`
	Name string    `json:"name"`
	Ends time.Time `json:"ends"`
}

func (v *visit) sign(purpose, text string) string {
	mac := hmac.New(sha256.New, v.Guard.Key(purpose))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// cookieName differs between daemons, because cookies know nothing of ports.
func (v *visit) cookieName() string {
	return fmt.Sprintf("mcpsonde-%x", v.Guard.Key("cookie name")[:2])
}

func (v *visit) readSession() *session {
	cookie, err := v.r.Cookie(v.cookieName())
	if err != nil {
		return nil
	}
	payload, signature, _ := strings.Cut(cookie.Value, ".")
	if !hmac.Equal([]byte(signature), []byte(v.sign("session", payload))) {
		return nil
	}
	var s session
	data, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || json.Unmarshal(data, &s) != nil || !v.Service.Now().Before(s.Ends) {
		return nil
	}
	return &s
}

func (v *visit) startSession(name string) error {
	if name = strings.TrimSpace(name); utf8.RuneCountInString(name) > longestName {
		return invalid(fmt.Sprintf("a name may have at most %d characters", longestName))
	}
	s := &session{ID: rand.Text(), Name: cmp.Or(name, anonymous), Ends: v.Service.Now().Add(sessionLength)}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	payload := base64.RawURLEncoding.EncodeToString(data)
	v.setCookie(payload+"."+v.sign("session", payload), int(sessionLength.Seconds()))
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
	return v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(v.r.Header.Get("Origin"), "https://")
}

// proof ties a form to one session and one path. Another site cannot know it.
func (v *visit) proof(path string) string {
	if v.session == nil {
		return ""
	}
	return v.sign("form", v.session.ID+" "+path)
}

// proved reports whether the form that was posted is one that this session was given.
func (v *visit) proved() bool {
	return v.session != nil && hmac.Equal([]byte(v.r.PostForm.Get("proof")), []byte(v.proof(v.r.URL.Path)))
}

func signingIn() action {
	return action{
		path: "/sign-in", button: "Sign in", fields: []field{{Name: "next"}},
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
	if v.session != nil && !v.proved() {
		return invalid("this form is from an earlier session: load a page and sign out from there")
	}
	v.setCookie("", -1)
	http.Redirect(v.w, v.r, "/", http.StatusSeeOther)
	return nil
}

// ownPage returns address if it is one of our pages, and else the fleet's.
func ownPage(address string) string {
	path, query, _ := strings.Cut(address, "?")
	values, err := url.ParseQuery(query)
	if err != nil || !slices.Contains([]string{"/", "/server", "/diff", "/watches", "/rubric"}, path) {
		return "/"
	}
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}
