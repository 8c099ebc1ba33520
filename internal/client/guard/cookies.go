package guard

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
)

// sessionJar sends a remote's cookies back, by which a load balancer keeps a
// session on one server. It treats them as a probe does.
type sessionJar struct {
	*cookiejar.Jar
	// given holds the user's headers. A cookie among them is theirs to choose.
	given http.Request
}

// withCookies returns a client like another, with an empty jar.
func withCookies(client http.Client, headers http.Header) *http.Client {
	jar, _ := cookiejar.New(nil) // it cannot fail
	client.Jar = &sessionJar{jar, http.Request{Header: headers}}
	return &client
}

func (j *sessionJar) SetCookies(u *url.URL, cookies []*http.Cookie) {
	const most = 50
	held := j.Cookies(u)
	for _, c := range cookies[:min(len(cookies), most)] {
		known := slices.ContainsFunc(held, func(old *http.Cookie) bool { return old.Name == c.Name })
		if len(j.given.CookiesNamed(c.Name)) == 0 && (known || len(held) < most) {
			// Behind a proxy these often name an inner address. Every request goes to the one origin anyway.
			c.Domain, c.Path, c.Secure = "", "/", false
			j.Jar.SetCookies(u, []*http.Cookie{c})
		}
	}
}
