package daemon

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/daemon/api"
	"github.com/mcpsonde/mcpsonde/internal/daemon/catalog"
	"github.com/mcpsonde/mcpsonde/internal/daemon/web"
)

func (e *engine) routes(address string) (http.Handler, error) {
	token, err := access.Token(e.config)
	if err != nil {
		return nil, err
	}
	guard := access.New(e.store, address, token, e.config.PublicURL, e.config.AllowedHosts)
	wake := func() {
		e.wakeDispatcher()
		e.newWatches.signal()
	}
	mux := http.NewServeMux()
	mux.Handle(api.Prefix+"/", guard.ByMethod(api.New(e.service, e.log, wake)))
	mux.Handle("/mcp", guard.Reads(api.MCP(e.service)))
	metrics := promhttp.HandlerFor(e.metrics.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	mux.Handle("/metrics", guard.ByMethod(metrics))
	mux.Handle("/", web.New(web.Options{
		Service: e.service, Guard: guard, Advisor: e.advisor, Log: e.log, PublicURL: e.config.PublicURL, Wake: wake,
	}))
	// These two tell nothing about any server, so they need no token.
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if err := e.checkReady(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	if !e.config.RegistryView {
		return guard.Checked(mux), nil
	}
	// The view is for other sites' pages too, so it stands outside the check on origins.
	outer := http.NewServeMux()
	outer.Handle(catalog.ViewPrefix, (&catalog.Catalog{Ledger: e.service.Ledger}).View(e.log))
	outer.Handle("/", guard.Checked(mux))
	return outer, nil
}
