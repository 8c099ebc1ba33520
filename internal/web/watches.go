package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/store"
)

const watchesAPage = 200

type watchesPage struct {
	Add     *form
	Watches []watchRow
	// Stalled is set when only the watches that fail or have no result are listed.
	Stalled bool
	Next    string
}

type watchRow struct {
	store.Watch
	// Remove is nil for a watch from the configuration file.
	Remove *form
}

func (v *visit) watches() (err error) {
	p := watchesPage{Add: watching().form(v, v.query), Stalled: v.query.Has("stalled")}
	var watches []store.Watch
	if p.Stalled {
		watches, err = v.Service.Store.StalledWatches(v.r.Context(), watchesAPage)
	} else {
		watches, err = v.Service.Store.Watches(v.r.Context(), v.query.Get("after"), watchesAPage+1)
	}
	if err != nil {
		return err
	}
	if len(watches) > watchesAPage {
		watches = watches[:watchesAPage]
		p.Next = v.link("after", watches[watchesAPage-1].ID)
	}
	slices.SortStableFunc(watches, func(a, b store.Watch) int { return strings.Compare(a.Server, b.Server) })
	for _, w := range watches {
		row := watchRow{Watch: w}
		if w.Origin != store.FromConfig {
			row.Remove = unwatching().form(v, url.Values{"watch": {w.ID}})
		}
		p.Watches = append(p.Watches, row)
	}
	return show(v, http.StatusOK, "watches", "Watches", p)
}
