package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// ProbeRequest is what the API can ask for: no path, command or secret.
type ProbeRequest struct {
	Target string   `json:"target" maxLength:"4096" doc:"A package or an http(s) URL" example:"npm:example@1.2.3"`
	Range  string   `json:"range,omitempty" maxLength:"255" doc:"For a package with no version, a range such as ^1.2"`
	Args   []string `json:"args,omitempty" maxItems:"100" doc:"Arguments for a package; by default those of the server's watch"`
	Deep   *bool    `json:"deep,omitempty" doc:"By default as the server's watch, else true"`
}

type accepted struct {
	Location string `header:"Location"`
	Body     store.Job
}

func (a *api) registerProbes() {
	post := route{
		id:        "probe",
		method:    http.MethodPost,
		path:      "/probes",
		summary:   "Queue a probe, or join the same one if it is pending",
		status:    http.StatusAccepted,
		role:      tokens.RoleGuard,
		rateLimit: probeRateLimit,
	}
	type input struct{ Body ProbeRequest }
	huma.Register(a.huma, a.operation(post), func(ctx context.Context, in *input) (*accepted, error) {
		job, err := a.service.JobFor(ctx, in.Body.Target, in.Body.Args, in.Body.Deep)
		// A caller who may not ask hears that, and not the error from JobFor.
		if caller := access.CallerOf(ctx); !caller.Role.Includes(tokens.RoleProbe) {
			parsed, _ := service.ParseRef(in.Body.Target)
			if len(in.Body.Args) > 0 || strings.Contains(parsed.Server, "://") {
				const rule = "a guard token may ask only for a package with no arguments: "
				return nil, huma.Error403Forbidden(rule + caller.Lacks(tokens.RoleProbe))
			}
			job.Order.NoRemotes = job.Order.NoRemotes || job.Order.Untrusted
		}
		if err != nil {
			return nil, a.problem(post, err)
		}
		if in.Body.Range != "" {
			if job.Order, err = service.WithRange(job.Order, in.Body.Range); err != nil {
				return nil, a.problem(post, err)
			}
		}
		job, err = a.service.Enqueue(ctx, job)
		a.wake()
		return &accepted{fmt.Sprint(Prefix, "/probes/", job.ID), job}, a.problem(post, err)
	})
	handle(a, route{
		id: "probe-status", method: http.MethodGet, path: "/probes/{id}", summary: "A queued probe's progress and result",
	}, func(ctx context.Context, in *struct {
		ID int64 `path:"id"`
	}) (store.Job, error) {
		return a.service.Job(ctx, in.ID)
	})
}

type watchRequest struct {
	ProbeRequest
	Every string `json:"every,omitempty" doc:"Time between polls" example:"5m"`
}

type watchQuery struct {
	After string `query:"after" doc:"The last id already read"`
	Limit int    `query:"limit" minimum:"1" maximum:"1000" default:"1000"`
}

type watchPage struct {
	Watches []ledger.WatchStatus `json:"watches"`
}

type removedWatches struct {
	Watches []store.Watch `json:"watches"`
}

func (a *api) registerWatches() {
	handle(a, route{id: "watches", method: http.MethodGet, path: "/watches", summary: "The watches, by id"},
		func(ctx context.Context, in *watchQuery) (watchPage, error) {
			watches, err := a.service.Watches(ctx, in.After, in.Limit)
			return watchPage{watches}, err
		})
	handle(a, route{
		id: "watch", method: http.MethodPost, path: "/watches", summary: "Add or change a watch", status: http.StatusCreated,
		role: tokens.RoleProbe,
	}, a.addWatch)
	handle(a, route{
		id: "unwatch", method: http.MethodDelete, path: "/watches/{id}", summary: "Remove a watch; the history stays",
		role: tokens.RoleProbe,
	}, func(ctx context.Context, in *struct {
		ID string `path:"id"`
	}) (removedWatches, error) {
		removed, err := a.service.RemoveWatches(ctx, in.ID)
		return removedWatches{removed}, err
	})
}

func (a *api) addWatch(ctx context.Context, in *struct{ Body watchRequest }) (store.Watch, error) {
	w := config.Watch{Target: in.Body.Target, Args: in.Body.Args, Deep: in.Body.Deep}
	if in.Body.Every != "" {
		if err := w.Every.Set(in.Body.Every); err != nil {
			return store.Watch{}, &trust.Error{Problem: trust.Invalid, Message: err.Error()}
		}
	}
	defer a.wake()
	return a.service.AddWatch(ctx, w, store.FromAPI)
}
