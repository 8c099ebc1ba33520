package web

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

const decisionsShown = 100

type decisionsPage struct {
	Decided   *afterDecision
	Deny      *form
	Decisions partialList[decision]
}

// decision is one on record, with the form that undoes it if it is still in force.
type decision struct {
	trust.Decision
	// Lapsed is set if it has run out or been replaced.
	Lapsed bool
	Revoke *form
}

// newestFirst makes decisions ready to be shown.
func (v *visit) newestFirst(decisions []trust.Decision, most int) partialList[decision] {
	lapsed := trust.Lapsed(decisions, v.Service.Now(), func(server string) bool {
		status, err := v.Service.Status(v.r.Context(), server, "")
		return err != nil || status.Hidden // offering to revoke it does no harm
	})
	decisions = slices.Clone(decisions)
	slices.Reverse(decisions)
	return mapShown(truncate(v, decisions, most, "decisions"), func(d trust.Decision) decision {
		shown := decision{Decision: d, Lapsed: lapsed[d.ID] && d.Revoked == nil}
		if d.Revoked == nil && d.Kind.Revocable() && !shown.Lapsed {
			shown.Revoke = v.revokeForm(d.ID)
		}
		return shown
	})
}

func (v *visit) revokeForm(decision int64) *form {
	return revoking().form(v, url.Values{"decision": {strconv.FormatInt(decision, 10)}})
}

// revokingWaiver returns the form that makes a waived finding count again, or nil.
func (v *visit) revokingWaiver(f policies.Finding, decisions []trust.Decision) *form {
	if !f.Waived {
		return nil
	}
	for _, d := range slices.Backward(decisions) {
		if d.Revoked == nil && (d.Waives(f.ID) || d.Waives(f.Waiver.Finding)) {
			return v.revokeForm(d.ID)
		}
	}
	return nil
}

func (v *visit) decisions() error {
	all, err := v.Service.Decisions(v.r.Context(), "", "", 0, math.MaxInt32)
	if err != nil {
		return err
	}
	p := decisionsPage{Deny: denying().form(v, v.query), Decisions: v.newestFirst(all, decisionsShown)}
	if p.Decided, err = v.justDecided(all, func(ledger.Waiting) bool { return false }); err != nil {
		return err
	}
	return show(v, http.StatusOK, "decisions", "Decisions", p)
}

// denyForm returns the form that denies just one release, or a remote.
func (v *visit) denyForm(server, version string) *form {
	f := denying().form(v, url.Values{"id": {server}, "version": {version}}).secondary()
	f.Fields = []field{{Name: "id", Value: server}, {Name: "version", Value: version}, reasonField}
	f.Fields[2].Label = "Reason to deny"
	if version != "" {
		f.Button = "Deny this release"
	}
	return f
}

func denying() action {
	return action{
		path: "/deny", button: "Deny", role: tokens.RoleDecide,
		fields: []field{
			{Name: "id", Label: "Server", Example: "npm:NAME, https://…", Required: true},
			{Name: "version", Label: "Version", Example: "every release"},
			reasonField,
		},
		describe: func(url.Values) string { return "" },
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := service.ParseRef(in.Get("id"))
			if err != nil {
				return "", err
			}
			ref.Version = cmp.Or(trimmed(in, "version"), ref.Version)
			return pageAfter(v.Service.Deny(v.r.Context(), ref, v.signature(in)))
		},
	}
}

func denyingTool() action {
	return action{
		path: "/deny-tool", button: "Deny the tool", role: tokens.RoleDecide,
		fields: []field{
			{Name: "id"},
			{Name: "tool", Label: "Tool", Example: "its exact name", Required: true},
			reasonField,
		},
		describe: func(in url.Values) string { return in.Get("id") },
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := service.ParseRef(in.Get("id"))
			if err != nil {
				return "", err
			}
			return pageAfter(v.Service.DenyTool(v.r.Context(), ref, trimmed(in, "tool"), v.signature(in)))
		},
	}
}

func revoking() action {
	return action{
		path: "/revoke", button: "Revoke", role: tokens.RoleDecide,
		fields:   []field{{Name: "decision"}, reasonField},
		describe: func(in url.Values) string { return "decision " + in.Get("decision") },
		run: func(v *visit, in url.Values) (string, error) {
			id, err := strconv.ParseInt(in.Get("decision"), 10, 64)
			if err != nil {
				return "", invalid("that is not the number of a decision")
			}
			return pageAfter(v.Service.Revoke(v.r.Context(), id, v.signature(in)))
		},
	}
}
