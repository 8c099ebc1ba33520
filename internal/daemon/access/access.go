// Package access decides who may talk to the daemon.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// Guard holds the rules for one listener.
type Guard struct {
	// token is the daemon's own, and store holds the named ones.
	token string
	store *store.Store
	// exposed is set when the listener is not on loopback.
	exposed bool
	// published is set when the settings give the daemon a name that is not loopback's.
	// A proxy then stands before it, whose requests may look like this host's own.
	published bool
	// hosts are the names, besides loopback's, by which the daemon may be asked for.
	hosts  []string
	public *url.URL
}

// New returns the guard for a listener's address.
func New(s *store.Store, listen, token, publicURL string, allowedHosts []string) *Guard {
	g := &Guard{store: s, token: token, exposed: !isLoopback(hostOf(listen))}
	for _, host := range allowedHosts {
		g.hosts = append(g.hosts, hostOf(host))
	}
	if u, err := url.Parse(publicURL); err == nil && u.Host != "" {
		g.public = u
		g.hosts = append(g.hosts, hostOf(u.Host))
	}
	g.published = slices.ContainsFunc(g.hosts, func(host string) bool { return !isLoopback(host) })
	return g
}

// TokenFile returns where the generated token is kept.
func TokenFile(c *config.Config) string { return filepath.Join(c.DataDir, "token") }

// Token returns the configured token, or the one in the data folder, which it
// makes if need be.
func Token(c *config.Config) (string, error) {
	source := c.Token
	if source == "" {
		source = "${file:" + TokenFile(c) + "}"
	}
	token, err := config.Expand(source)
	absent := errors.Is(err, fs.ErrNotExist) || err == nil && token == ""
	if c.Token == "" && absent {
		token = rand.Text()
		err = os.WriteFile(TokenFile(c), []byte(token+"\n"), 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("the token: %w", err)
	}
	if token == "" {
		return "", errors.New("the token: it is empty")
	}
	return token, nil
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.Trim(address, "[]"))
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// Key derives a key for one purpose, which changes when the token does.
func (g *Guard) Key(purpose string) []byte {
	sum := sha256.Sum256([]byte(purpose + "\x00" + g.token))
	return sum[:]
}

// Bearer returns who sent a request, by its Authorization header. With none, it
// is a reader if the request is open to read.
func (g *Guard) Bearer(r *http.Request) (Caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "bearer") {
		token = ""
	}
	c, err := g.Identify(r.Context(), token)
	// Whoever shows a removed token should hear of it, even where none is needed.
	if c.Role == "" && g.OpenToRead(r) && !strings.HasPrefix(token, tokens.Prefix) {
		c.Role = tokens.RoleRead
	}
	return c, err
}

// HasToken reports whether the caller has shown one.
func (c Caller) HasToken() bool { return c.token != "" }

// OpenToRead reports whether a request may read without the token: only if the
// daemon serves this host alone, and no proxy says that it brought the request.
func (g *Guard) OpenToRead(r *http.Request) bool {
	localOnly := !g.exposed && !g.published
	return localOnly && !forwarded(r) && isLoopback(hostOf(r.Host))
}

func forwarded(r *http.Request) bool {
	headers := []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Via"}
	return slices.ContainsFunc(headers, func(name string) bool { return r.Header.Get(name) != "" })
}

// Checked refuses a request for a name that is not the daemon's, which stops DNS
// rebinding, and one that another site's page sent.
func (g *Guard) Checked(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case !g.knowsHost(hostOf(r.Host)):
			refuse(w, http.StatusForbidden, "this host name is not the daemon's: add it to allowed_hosts in the configuration")
		case !g.ownOrigin(r):
			refuse(w, http.StatusForbidden, "requests from another site's pages are refused")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knowsHost takes any name on an exposed listener that has been given none:
// there every request needs the token, so rebinding gains nothing.
func (g *Guard) knowsHost(host string) bool {
	if isLoopback(host) || slices.Contains(g.hosts, host) {
		return true
	}
	_, err := netip.ParseAddr(host)
	isAddress := err == nil
	return g.exposed && (len(g.hosts) == 0 || isAddress)
}

func (g *Guard) ownOrigin(r *http.Request) bool {
	if r.Header.Get("Origin") == "" {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil {
		return false
	}
	isPublicHost := g.public != nil && strings.EqualFold(origin.Host, g.public.Host)
	return isPublicHost || strings.EqualFold(origin.Host, r.Host)
}

// Reads wants a token for a request that is not open to read.
func (g *Guard) Reads(next http.Handler) http.Handler {
	return g.require(next, func(*http.Request) bool { return true })
}

// ByMethod is like [Guard.Reads] for GET and HEAD, and always wants a token
// otherwise. Whether its role is enough is for the route to say, by [CallerOf].
func (g *Guard) ByMethod(next http.Handler) http.Handler {
	return g.require(next, func(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead })
}

type callerKey struct{}

// CallerOf returns who sent the request that a context belongs to.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

func (g *Guard) require(next http.Handler, reads func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := g.Bearer(r)
		switch {
		case err != nil:
			refuse(w, http.StatusServiceUnavailable, "the store could not be used, so the token could not be checked")
		case c.HasToken() || c.Role != "" && reads(r):
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, c)))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="mcpsonde"`)
			refuse(w, http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN; `mcpsonde token` prints the token")
		}
	})
}

// refuse answers in the API's form for errors. detail is plain ASCII of ours.
func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "{\"title\":%q,\"status\":%d,\"detail\":%q}\n", http.StatusText(status), status, detail)
}
