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
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

const decisionsShown = 100

type decisionsPage struct {
	Deny      *form
	Decisions excerpt[decision]
}

// decision is one on record, with the form that undoes it if it can be undone.
type decision struct {
	trust.Decision
	Revoke *form
}

// newestFirst makes decisions ready to be shown.
func (v *visit) newestFirst(decisions []trust.Decision, most int) excerpt[decision] {
	decisions = slices.Clone(decisions)
	slices.Reverse(decisions)
	return each(first(v, decisions, most, "decisions"), func(d trust.Decision) decision {
		if d.Revoked != nil || !d.Kind.Revocable() {
			return decision{Decision: d}
		}
		return decision{d, revoking().form(v, url.Values{"decision": {strconv.FormatInt(d.ID, 10)}})}
	})
}

func (v *visit) decisions() error {
	all, err := v.Service.Decisions(v.r.Context(), "", "", 0, math.MaxInt32)
	if err != nil {
		return err
	}
	return show(
		v,
		http.StatusOK,
		"decisions",
		"Decisions",
		decisionsPage{denying().form(v, v.query), v.newestFirst(all, decisionsShown)},
	)
}

func denying() action {
	return action{
		path: "/deny", button: "Deny", role: tokens.RoleDecide,
		fields: []field{
			{Name: "id", Label: "Server", Example: "npm:NAME, https://…", Required: true},
			{Name: "version", Label: "Version", Example: "every release"},
			{Name: "reason", Label: "Reason", Required: true},
		},
		describe: func(url.Values) string { return "" },
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := service.ParseRef(in.Get("id"))
			if err != nil {
				return "", err
			}
			ref.Version = cmp.Or(trimmed(in, "version"), ref.Version)
			return outcome(v.Service.Deny(v.r.Context(), ref, v.signature(in)))
		},
	}
}

func denyingTool() action {
	return action{
		path: "/deny-tool", button: "Deny the tool", role: tokens.RoleDecide,
		fields: []field{
			{Name: "id"},
			{Name: "tool", Label: "Tool", Example: "its exact name", Required: true},
			{Name: "reason", Label: "Reason", Required: true},
		},
		describe: func(in url.Values) string { return in.Get("id") },
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := service.ParseRef(in.Get("id"))
			if err != nil {
				return "", err
			}
			return outcome(v.Service.DenyTool(v.r.Context(), ref, trimmed(in, "tool"), v.signature(in)))
		},
	}
}

func revoking() action {
	return action{
		path: "/revoke", button: "Revoke", role: tokens.RoleDecide,
		fields:   []field{{Name: "decision"}, {Name: "reason", Label: "Reason", Required: true}},
		describe: func(in url.Values) string { return "decision " + in.Get("decision") },
		run: func(v *visit, in url.Values) (string, error) {
			id, err := strconv.ParseInt(in.Get("decision"), 10, 64)
			if err != nil {
				return "", invalid("that is not the number of a decision")
			}
			return outcome(v.Service.Revoke(v.r.Context(), id, v.signature(in)))
		},
	}
}
