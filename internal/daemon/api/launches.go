package api

import (
	"context"
	"net/http"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

type launchRequest struct {
	// A laptop's clock may be wrong, so it tells an age and not a time.
	Age  int64 `query:"age" minimum:"0" maximum:"1000000000" doc:"How many seconds ago it was started"`
	Body permit.Launch
}

type launchQuery struct {
	Server  string `query:"server" maxLength:"4096" doc:"By default every server"`
	Version string `query:"version" maxLength:"255"`
	Tree    string `query:"tree" maxLength:"255"`
	Before  int64  `query:"before" minimum:"0" doc:"The last id already read"`
	Limit   int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type launchPage struct {
	Launches []store.Launch `json:"launches"`
}

func (a *api) registerLaunches() {
	handle(a, route{
		id: "guard-launch", method: http.MethodPost, path: "/guard/launches", summary: "Record that a guard started a server",
		status: http.StatusCreated, role: tokens.RoleGuard, rateLimit: recordRateLimit,
	}, a.noteLaunch)
	handle(a, route{
		id: "launches", method: http.MethodGet, path: "/launches", summary: "What guards have started, newest first",
		role: tokens.RoleDecide,
	}, func(ctx context.Context, in *launchQuery) (launchPage, error) {
		launches, err := a.service.Launches(ctx, store.LaunchQuery{
			Server: prober.CanonicalServer(in.Server), Version: in.Version, Tree: in.Tree, Before: in.Before, Limit: in.Limit,
		})
		return launchPage{launches}, err
	})
}

func (a *api) noteLaunch(ctx context.Context, in *launchRequest) (permit.Launch, error) {
	ref, err := parseRef(in.Body.Server, "")
	if err != nil {
		return permit.Launch{}, err
	}
	in.Body.Server = ref.Server
	token := access.CallerOf(ctx).Author("admin")
	return in.Body, a.service.NoteLaunch(ctx, in.Body, token, time.Duration(in.Age)*time.Second)
}
