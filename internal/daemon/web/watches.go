package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

const watchesAPage = 200

type watchesPage struct {
	Add     *form
	Search  string
	Watches []ledger.WatchStatus
	// Editing is the watch that Edit changes. Exists is set if somebody tried to add it again.
	Editing *store.Watch
	Edit    *form
	Exists  bool
	// Stopping is the watch that Stop removes, once the reader has confirmed it.
	Stopping *store.Watch
	Stop     *form
	// Stalled is set when only the watches that fail or have had no result are listed.
	Stalled bool
	Next    string
}

func (v *visit) watches() (err error) {
	ctx := v.r.Context()
	p := watchesPage{Add: watching().form(v, v.query), Search: trimmed(v.query, "q"), Stalled: v.query.Has("stalled")}
	page, err := strconv.ParseUint(cmp.Or(v.query.Get("page"), "1"), 10, 24)
	if err != nil || page == 0 || len(p.Search) > 1000 {
		return invalid("a page is a number from 1, and a search has at most 1,000 characters")
	}
	if p.Stalled {
		p.Watches, err = v.stalledWatches()
	} else {
		p.Watches, err = v.Service.SearchWatches(ctx, p.Search, int(page-1)*watchesAPage, watchesAPage+1)
	}
	if err != nil {
		return err
	}
	if err := p.addEditing(v); err != nil {
		return err
	}
	if err := p.addStopping(v); err != nil {
		return err
	}
	if len(p.Watches) > watchesAPage {
		p.Watches, p.Next = p.Watches[:watchesAPage], v.link("page", strconv.FormatUint(page+1, 10))
	}
	return show(v, http.StatusOK, "watches", "Watches", p)
}

func (v *visit) stalledWatches() ([]ledger.WatchStatus, error) {
	watches, err := v.Service.AwaitedWatches(v.r.Context(), watchesAPage)
	if err != nil {
		return nil, err
	}
	failing, err := v.Service.FailingWatches(v.r.Context(), "")
	if err != nil {
		return nil, err
	}
	watches = append(failing, watches...)
	return v.Service.WatchStatuses(v.r.Context(), watches[:min(len(watches), watchesAPage)])
}

// watchIn returns the watch that a parameter names.
func (v *visit) watchIn(parameter string) (store.Watch, error) {
	w, err := v.Service.Watch(v.r.Context(), v.query.Get(parameter))
	if errors.Is(err, store.ErrNotFound) {
		err = &trust.Error{Problem: trust.Unknown, Message: "there is no such watch"}
	}
	return w, err
}

func (p *watchesPage) addStopping(v *visit) error {
	if !v.query.Has("stop") {
		return nil
	}
	w, err := v.watchIn("stop")
	p.Stopping, p.Stop = &w, unwatching().form(v, url.Values{"watch": {w.ID}})
	return err
}

func (p *watchesPage) addEditing(v *visit) error {
	if !v.query.Has("edit") {
		return nil
	}
	w, err := v.watchIn("edit")
	depth := plainDepth
	if w.Order.Deep {
		depth = deepDepth
	}
	p.Editing, p.Exists = &w, v.query.Has("exists")
	if w.Origin != store.FromConfig {
		p.Edit = editingWatch().form(v, url.Values{"watch": {w.ID}, "every": {v.query.Get("every")}, "depth": {depth}})
	}
	return err
}

const plainDepth, deepDepth = "plain", "deep"

func editingWatch() action {
	return action{
		path: "/edit-watch", button: "Change the watch", role: tokens.RoleProbe,
		fields: []field{
			{Name: "watch"}, {Name: "every", Label: "Poll every", Example: "as it is"},
			{Name: "depth", Label: "Probe", Options: []string{deepDepth, plainDepth}},
		},
		describe: func(in url.Values) string { return "watch " + in.Get("watch") },
		run: func(v *visit, in url.Values) (string, error) {
			var (
				every config.Duration
				deep  *bool
			)
			if err := every.Set(cmp.Or(trimmed(in, "every"), "0")); err != nil {
				return "", invalid(err.Error())
			}
			if depth := in.Get("depth"); depth == deepDepth || depth == plainDepth {
				deep = new(depth == deepDepth)
			}
			w, err := v.Service.EditWatch(v.r.Context(), in.Get("watch"), time.Duration(every), deep)
			v.Wake()
			return "/watches?q=" + url.QueryEscape(w.Server), err
		},
	}
}

func watching() action {
	return action{
		path: "/watch", button: "Add a watch", role: tokens.RoleProbe,
		fields: []field{
			{Name: "target", Label: "Package or URL", Example: "npm:NAME, pypi:NAME, https://…", Required: true},
			{Name: "every", Label: "Poll every", Example: "5m"},
		},
		describe: func(url.Values) string { return "" },
		run: func(v *visit, in url.Values) (string, error) {
			w := config.Watch{Target: trimmed(in, "target")}
			if err := w.Every.Set(cmp.Or(trimmed(in, "every"), "0")); err != nil {
				return "", invalid(err.Error())
			}
			existing, err := v.Service.WatchesOn(v.r.Context(), w.Target)
			if err != nil {
				return "", err
			}
			if len(existing) > 0 {
				query := url.Values{"edit": {existing[0].ID}, "exists": {"1"}, "every": {trimmed(in, "every")}}
				return "/watches?" + query.Encode(), nil
			}
			watch, err := v.Service.AddWatch(v.r.Context(), w, store.FromAPI)
			v.Wake()
			return phrase.ServerLink(watch.Server, ""), err
		},
	}
}

func unwatching() action {
	return action{
		path: "/unwatch", button: "Stop watching", role: tokens.RoleProbe, fields: []field{{Name: "watch"}},
		describe: func(in url.Values) string { return "watch " + in.Get("watch") },
		run: func(v *visit, in url.Values) (string, error) {
			// RemoveWatches would also take a path, and look for it on this host.
			if _, err := strconv.ParseUint(in.Get("watch"), 16, 64); err != nil {
				return "", invalid("that is not the id of a watch")
			}
			_, err := v.Service.RemoveWatches(v.r.Context(), in.Get("watch"))
			return "/watches", err
		},
	}
}
