package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Signed is what every decision says: about what, by whom and why.
type Signed struct {
	Server  string `json:"server" maxLength:"4096"`
	Version string `json:"version,omitempty" maxLength:"255"`
	Reason  string `json:"reason"`
	By      string `json:"by,omitempty" doc:"Who decides; by default \"api\". A named token's own name is kept instead"`
}

func (s Signed) decide(
	ctx context.Context,
	do func(trust.Ref, trust.Signature) (ledger.Decided, error),
) (ledger.Decided, error) {
	ref, err := parseRef(s.Server, s.Version)
	if err != nil {
		return ledger.Decided{}, err
	}
	return do(ref, signature(ctx, s.By, s.Reason))
}

func signature(ctx context.Context, by, reason string) trust.Signature {
	return trust.Signature{By: access.CallerOf(ctx).Author(cmp.Or(by, "api")), Reason: reason}
}

type revocationRequest struct {
	Decision int64  `json:"decision" doc:"The decision's id"`
	Reason   string `json:"reason"`
	By       string `json:"by,omitempty"`
}

type decisionPage struct {
	Decisions []trust.Decision `json:"decisions"`
}

type approvalRequest struct {
	Signed
	Digest string `json:"digest,omitempty" doc:"The evidence that was reviewed; 409 if newer evidence differs"`
}

type denialRequest struct {
	Signed
	Tool *string `json:"tool,omitempty" doc:"Deny only the tool of this name, in every release. No state changes"`
}

type waiverRequest struct {
	Signed
	Finding string `json:"finding" doc:"The finding's id"`
	Until   string `json:"until,omitempty" doc:"A date or an RFC 3339 time" example:"2027-06-30"`
}

type decisionQuery struct {
	Server string `query:"server" doc:"By default every server"`
	Cursor
}

type approvalPage struct {
	Approvals []trust.Decision `json:"approvals"`
}

type waiverPage struct {
	Waivers []trust.Decision `json:"waivers"`
}

func (a *api) decisions(ctx context.Context, kind trust.DecisionKind, in *decisionQuery) ([]trust.Decision, error) {
	return a.service.Decisions(ctx, kind, prober.CanonicalServer(in.Server), in.After, in.Limit)
}

func (a *api) registerDecisions() {
	handle(a, route{
		id: "approve", method: http.MethodPost, path: "/approvals", summary: "Make a release the baseline",
		status: http.StatusCreated, role: tokens.RoleDecide,
	}, func(ctx context.Context, in *struct{ Body approvalRequest }) (ledger.Decided, error) {
		return in.Body.decide(ctx, func(ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
			return a.service.Approve(ctx, ref, in.Body.Digest, sig)
		})
	})
	handle(a, route{
		id: "waive", method: http.MethodPost, path: "/waivers", summary: "Stop a finding from counting",
		status: http.StatusCreated, role: tokens.RoleDecide,
	}, func(ctx context.Context, in *struct{ Body waiverRequest }) (ledger.Decided, error) {
		until, err := trust.ParseEnd(in.Body.Until)
		if err != nil {
			return ledger.Decided{}, err
		}
		return in.Body.decide(ctx, func(ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
			return a.service.Waive(ctx, ref, in.Body.Finding, until, sig)
		})
	})
	handle(a, route{
		id: "deny", method: http.MethodPost, path: "/denials",
		summary: "Ban a release or, with no version, every release; or deny one tool", status: http.StatusCreated,
		role: tokens.RoleDecide,
	}, func(ctx context.Context, in *struct{ Body denialRequest }) (ledger.Decided, error) {
		return in.Body.decide(ctx, func(ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
			if in.Body.Tool != nil {
				return a.service.DenyTool(ctx, ref, *in.Body.Tool, sig)
			}
			return a.service.Deny(ctx, ref, sig)
		})
	})
	handle(a, route{
		id: "revoke", method: http.MethodPost, path: "/revocations", summary: "Undo a decision; it stays on record",
		status: http.StatusCreated, role: tokens.RoleDecide,
	}, func(ctx context.Context, in *struct{ Body revocationRequest }) (ledger.Decided, error) {
		return a.service.Revoke(ctx, in.Body.Decision, signature(ctx, in.Body.By, in.Body.Reason))
	})
	handle(a, route{
		id: "decisions", method: http.MethodGet, path: "/decisions",
		summary: "The approvals, waivers, denials, dismissals and hidings, oldest first",
	}, func(ctx context.Context, in *decisionQuery) (decisionPage, error) {
		found, err := a.decisions(ctx, "", in)
		return decisionPage{found}, err
	})
	handle(a, route{id: "approvals", method: http.MethodGet, path: "/approvals", summary: "The approvals, oldest first"},
		func(ctx context.Context, in *decisionQuery) (approvalPage, error) {
			found, err := a.decisions(ctx, trust.Approval, in)
			return approvalPage{found}, err
		})
	handle(a, route{
		id: "waivers", method: http.MethodGet, path: "/waivers", summary: "The waivers, ended ones too, oldest first",
	}, func(ctx context.Context, in *decisionQuery) (waiverPage, error) {
		found, err := a.decisions(ctx, trust.Waiver, in)
		return waiverPage{found}, err
	})
}
