// Package api is the daemon's interface for programs: the JSON routes under
// /api/v1 with their OpenAPI document, badges, and an MCP endpoint. Package access decides who may call it.
package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Prefix is the path under which the routes lie.
const Prefix = "/api/v1"

type api struct {
	huma    huma.API
	service *service.Service
	log     logrus.FieldLogger
	// wake tells the daemon that there is new work.
	wake func()
	// limiters holds a *rate.Limiter for each limiterKey.
	limiters sync.Map
}

// New returns the handler for everything under [Prefix].
func New(s *service.Service, log logrus.FieldLogger, wake func()) http.Handler {
	mux := http.NewServeMux()
	a := &api{huma: humago.New(mux, settings()), service: s, log: log, wake: wake}
	a.registerReads()
	a.registerProbes()
	a.registerWatches()
	a.registerDecisions()
	a.registerViews()
	a.registerBadge()
	a.registerTokens()
	a.registerGuards()
	a.registerLaunches()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Every body is JSON, whatever curl -d calls it. The token, which no
		// browser adds by itself, is what stops cross-site forms.
		r.Header.Set("Content-Type", "application/json")
		query, err := url.QueryUnescape(r.URL.RequestURI())
		if err != nil || !utf8.ValidString(query) || strings.ContainsRune(query, 0) {
			http.Error(w, "the URL must be percent-encoded UTF-8 text", http.StatusBadRequest)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func settings() huma.Config {
	c := huma.DefaultConfig("mcpsonde", buildinfo.Version())
	c.OpenAPIPath, c.DocsPath, c.SchemasPath, c.CreateHooks = Prefix+"/openapi", "", "", nil
	format := huma.Format{
		Marshal:   func(w io.Writer, v any) error { return visible.WriteJSON(w, v) },
		Unmarshal: huma.DefaultJSONFormat.Unmarshal,
	}
	c.Formats = map[string]huma.Format{"application/json": format, "json": format}
	c.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	c.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		// The evidence and its judgement have types of the same name.
		if path.Base(t.PkgPath()) == "observation" {
			return "Observed" + t.Name()
		}
		if path.Base(t.PkgPath()) == "permit" {
			return "Guard" + t.Name()
		}
		return huma.DefaultSchemaNamer(t, hint)
	})
	c.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[observation.Value](), reflect.TypeFor[json.RawMessage]())
	c.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[observation.Raw](), reflect.TypeFor[json.RawMessage]())
	return c
}

type reply[T any] struct{ Body T }

// route describes one operation.
type route struct {
	id, method, path, summary string
	// status is that of success, 200 if it is left out.
	status int
	// role is the least that may call it. Left out, it is read for a GET and admin for the rest.
	role tokens.Role
	// rateLimit bounds a guard token's requests, if they change anything. Left out, it lets none through.
	rateLimit rateLimit
}

// rateLimit is how many requests a token may send at once, and then each second.
type rateLimit struct{ burst, perSecond int }

var (
	// A probe costs the daemon seconds.
	probeRateLimit = rateLimit{burst: 30, perSecond: 1}
	// A whole team's guards start within minutes of each other, and a record costs one row.
	recordRateLimit = rateLimit{burst: 5000, perSecond: 5}
)

type limiterKey struct{ token, route string }

// handle registers a route whose answer is JSON.
func handle[In, Out any](a *api, r route, answer func(context.Context, *In) (Out, error)) {
	huma.Register(a.huma, a.operation(r), func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := answer(ctx, in)
		return &reply[Out]{out}, a.problem(r, err)
	})
}

func (a *api) operation(r route) huma.Operation {
	op := huma.Operation{
		OperationID:   r.id,
		Method:        r.method,
		Path:          Prefix + r.path,
		Summary:       r.summary,
		DefaultStatus: r.status,
	}
	if r.role == "" && r.method == http.MethodGet {
		return op // package access has already turned away whoever may not read
	}
	role := cmp.Or(r.role, tokens.RoleAdmin)
	op.Security = []map[string][]string{{"token": {}}}
	op.Description = "It takes a token with the role " + string(role) + " or higher."
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		caller := access.CallerOf(ctx.Context())
		switch {
		case !caller.HasToken():
			_ = huma.WriteErr(a.huma, ctx, http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN")
		case !caller.Role.Includes(role):
			_ = huma.WriteErr(a.huma, ctx, http.StatusForbidden, caller.Lacks(role))
		case caller.Role == tokens.RoleGuard && r.method != http.MethodGet && !a.limiterOf(caller, r).Allow():
			ctx.SetHeader("Retry-After", "1")
			detail := fmt.Sprintf("a guard token may send %d such requests at once, and then %d a second",
				r.rateLimit.burst, r.rateLimit.perSecond)
			_ = huma.WriteErr(a.huma, ctx, http.StatusTooManyRequests, detail)
		default:
			next(ctx)
		}
	}}
	return op
}

func (a *api) limiterOf(c access.Caller, r route) *rate.Limiter {
	fresh := rate.NewLimiter(rate.Limit(r.rateLimit.perSecond), r.rateLimit.burst)
	limiter, _ := a.limiters.LoadOrStore(limiterKey{c.Name, r.id}, fresh)
	return limiter.(*rate.Limiter)
}

// problem turns an error into its answer. Our own faults go to the log only.
func (a *api) problem(r route, err error) error {
	switch {
	case err == nil:
		return nil
	case trust.Is(err, trust.Unknown), errors.Is(err, store.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case trust.Is(err, trust.Invalid):
		return huma.Error400BadRequest(err.Error())
	case trust.Is(err, trust.Outdated):
		return huma.Error409Conflict(err.Error())
	case !errors.Is(err, context.Canceled):
		a.log.WithError(err).WithField("route", r.id).Error("request failed")
	}
	return huma.Error503ServiceUnavailable(
		"the store could not be used, and nothing was changed; the daemon's log has the cause",
	)
}

// Release names a server, and maybe one of its versions, in a query.
type Release struct {
	Server  string `query:"server" required:"true" maxLength:"4096" doc:"The server's id, such as npm:example"`
	Version string `query:"version" maxLength:"255" doc:"By default the release that an installer would get"`
}

func (r Release) ref() (trust.Ref, error) { return parseRef(r.Server, r.Version) }

func parseRef(server, version string) (trust.Ref, error) {
	ref, err := service.ParseRef(server)
	if version != "" {
		ref.Version = version
	}
	return ref, err
}

// status takes an id that no server could have for one that was never probed,
// so that a gateway gets a state for whatever it asks.
func status(ctx context.Context, s *service.Service, r Release) (ledger.Status, error) {
	ref, err := r.ref()
	if err != nil {
		return s.Unknown(r.Server, r.Version), nil //nolint:nilerr // a malformed id still gets a state
	}
	return s.Status(ctx, ref.Server, ref.Version)
}
