package api

import (
	"context"
	"net/http"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

type reviewRequest struct {
	Server  string `json:"server" maxLength:"4096"`
	Version string `json:"version,omitempty" maxLength:"255"`
	Worked  bool   `json:"worked"`
	Reason  string `json:"reason,omitempty"`
	By      string `json:"by,omitempty" doc:"The reviewer, whose latest review counts; by default \"api\""`
}

type retractionRequest struct {
	Signed
	Source string `json:"source" doc:"osv, mcp-registry, attestations, repository or forge"`
	Undo   bool   `json:"undo,omitempty" doc:"Let its answer count again"`
}

type scorecardList struct {
	Scorecards []*policies.Scorecard `json:"scorecards"`
}

func (a *api) registerViews() {
	handle(a, route{
		id: "review", method: http.MethodPost, path: "/reviews", summary: "Say whether a server worked",
		status: http.StatusCreated, role: tokens.RoleDecide,
	}, func(ctx context.Context, in *struct{ Body reviewRequest }) (ledger.Decided, error) {
		b := in.Body
		signed := Signed{Server: b.Server, Version: b.Version, Reason: b.Reason, By: b.By}
		return signed.decide(ctx, func(ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
			return a.service.Review(ctx, ref, b.Worked, sig)
		})
	})
	handle(a, route{
		id: "retract", method: http.MethodPost, path: "/retractions", summary: "Set aside a source's answer about a release",
		status: http.StatusCreated, role: tokens.RoleDecide,
	}, func(ctx context.Context, in *struct{ Body retractionRequest }) (ledger.Decided, error) {
		return in.Body.decide(ctx, func(ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
			return a.service.Retract(ctx, ref, in.Body.Source, in.Body.Undo, sig)
		})
	})
	handle(a, route{id: "scorecards", method: http.MethodGet, path: "/scorecards", summary: "The published scorecards"},
		func(ctx context.Context, _ *struct{}) (scorecardList, error) {
			cards, err := a.service.Scorecards(ctx)
			list := scorecardList{[]*policies.Scorecard{}}
			for _, c := range cards {
				if c.Filing.Publication != nil && c.Status != policies.PrivateScorecard {
					list.Scorecards = append(list.Scorecards, c)
				}
			}
			return list, err
		})
}
