package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

func (a *api) registerReads() {
	get := func(id, path, summary string) route {
		return route{id: id, method: http.MethodGet, path: path, summary: summary}
	}
	handle(a, get("state", "/state", "The stored state of a release; never a 404"),
		func(ctx context.Context, in *struct{ Release }) (ledger.Status, error) {
			return status(ctx, a.service, in.Release)
		})
	handle(a, get("servers", "/servers", "The servers, each at its current release"), a.servers)
	a.registerReport(get("report", "/report", "The full report of a release or point, or its tree as an SBOM"))
	handle(a, get("history", "/history", "A server's releases, oldest first"), a.history)
	handle(a, get("diff", "/diff", "The verdict on two releases or points of a server"), a.diff)
	handle(a, get("dependents", "/dependents", "The releases that hold or held a library"), a.dependents)
	handle(a, get("events", "/events", "What has happened, oldest first"), a.events)
	handle(a, get("allowlist", "/allowlist", "The allowed releases, pinned to version and integrity"),
		func(ctx context.Context, _ *struct{}) (ledger.AllowList, error) {
			return a.service.AllowList(ctx)
		})
}

type serversQuery struct {
	Search string `query:"q" maxLength:"4096" doc:"Part of the server's id"`
	State  string `query:"state" enum:"pass,review,fail,insufficient"`
	Sort   string `query:"sort" enum:"name,attention,score,changed,probed" default:"name"`
	Offset int    `query:"offset" minimum:"0" maximum:"1000000000"`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type serverPage struct {
	ledger.Fleet
	NextOffset *int `json:"next_offset" doc:"Null on the last page"`
}

func nextOffset(offset, shown, total int) *int {
	if offset+shown >= total {
		return nil
	}
	return new(offset + shown)
}

func (a *api) servers(ctx context.Context, in *serversQuery) (serverPage, error) {
	fleet, err := a.service.Fleet(ctx, ledger.Filter{
		Search: in.Search, State: policies.State(in.State), Sort: ledger.Sort(in.Sort), Offset: in.Offset, Limit: in.Limit,
	})
	return serverPage{fleet, nextOffset(in.Offset, len(fleet.Servers), fleet.Total)}, err
}

type historyQuery struct {
	Server string `query:"server" required:"true" maxLength:"4096"`
	Tool   string `query:"tool" doc:"Follow one tool"`
	Offset int    `query:"offset" minimum:"0" maximum:"1000000000"`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"1000"`
}

type historyPage struct {
	ledger.History
	NextOffset *int `json:"next_offset" doc:"Null on the last page"`
}

func (a *api) history(ctx context.Context, in *historyQuery) (historyPage, error) {
	ref, err := parseRef(in.Server, "")
	if err != nil {
		return historyPage{}, err
	}
	h, err := a.service.History(ctx, ref.Server, in.Tool)
	total := len(h.Entries)
	h.Entries = h.Entries[min(in.Offset, total):min(in.Offset+in.Limit, total)]
	return historyPage{h, nextOffset(in.Offset, len(h.Entries), total)}, err
}

type diffQuery struct {
	Server string `query:"server" required:"true" maxLength:"4096"`
	Old    string `query:"old" doc:"A version; by default the one before new"`
	New    string `query:"new" doc:"A version; by default the current one"`
	From   string `query:"from" doc:"A point from the history, or a version, instead of old"`
	To     string `query:"to" doc:"A point from the history, or a version, instead of new"`
	Code   bool   `query:"code" doc:"Give each file its hunks. Code that is not public takes the role decide"`
	All    bool   `query:"all" doc:"With code, also the hunks that would be left out for their length"`
}

func (a *api) diff(ctx context.Context, in *diffQuery) (*policies.Comparison, error) {
	ref, err := parseRef(in.Server, in.New)
	if err != nil {
		return nil, err
	}
	side := func(version, either string) trust.Ref {
		if point, err := strconv.ParseInt(either, 10, 64); err == nil {
			return trust.Ref{Server: ref.Server, Point: point}
		}
		return trust.Ref{Server: ref.Server, Version: cmp.Or(either, version)}
	}
	pair, err := a.service.Pair(ctx, side(in.Old, in.From), side(ref.Version, in.To))
	if err != nil {
		return nil, err
	}
	caller := access.CallerOf(ctx)
	texts := a.service.TextsFor(ctx, caller.Role, pair.Old, pair.New)
	return a.service.Compare(ctx, pair.Step, texts, policies.DetailOf(in.Code, in.All)), nil
}

// Cursor pages through a list that is only ever appended to.
type Cursor struct {
	After int64 `query:"after" minimum:"0" doc:"The last id already read"`
	Limit int   `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type eventPage struct {
	Events []trust.Event `json:"events"`
	Next   int64         `json:"next" doc:"The value of after for the next request"`
}

func (a *api) events(ctx context.Context, in *struct{ Cursor }) (eventPage, error) {
	events, err := a.service.Events(ctx, in.After, in.Limit)
	page := eventPage{events, in.After}
	if len(events) > 0 {
		page.Next = events[len(events)-1].ID
	}
	return page, err
}
