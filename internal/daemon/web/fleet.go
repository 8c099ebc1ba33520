package web

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

const serversAPage, awaitedShown = 50, 5

type fleetPage struct {
	ledger.Fleet
	Filter ledger.Filter
	Tabs   []stateTab
	// Sorts holds the link of each column's heading.
	Sorts            map[string]choice
	From, To, Hidden int
	Previous, Next   string
	Probes           store.QueueDepth
	// Awaited holds the watches that have had no result yet.
	Awaited partialList[store.Watch]
	// Waiting is the review queue, which only the plain first page has.
	Waiting *partialList[waiting]
	// Libraries are those that the search may mean.
	Libraries []heldLibrary
	// Welcome is set while nothing at all has been probed.
	Welcome *form
}

type stateTab struct {
	choice
	Count int
}

func (v *visit) fleetFilter() (ledger.Filter, error) {
	f := ledger.Filter{
		Search: trimmed(v.query, "q"), State: policies.State(v.query.Get("state")),
		Sort: cmp.Or(ledger.Sort(v.query.Get("sort")), ledger.ByAttention), Limit: serversAPage,
	}
	f.SkipHidden = f.Search == "" && !v.query.Has("hidden")
	page, err := strconv.ParseUint(cmp.Or(v.query.Get("page"), "1"), 10, 24)
	switch {
	case err != nil || page == 0:
		return f, invalid("a page is a number from 1")
	case len(f.Search) > 1000:
		return f, invalid("a search may have at most 1,000 characters")
	case !slices.Contains(states(), f.State):
		return f, invalid("the state is one of fail, review, insufficient and pass")
	case !slices.Contains(sorts(), f.Sort):
		return f, invalid("the order is one of attention, score, name, changed and probed")
	}
	f.Offset = int(page-1) * serversAPage
	f.WithQueue = f.Search == "" && f.State == "" && f.Offset == 0
	return f, nil
}

func states() []policies.State {
	return []policies.State{"", policies.Fail, policies.Review, policies.Insufficient, policies.Pass}
}

func sorts() []ledger.Sort {
	return []ledger.Sort{ledger.ByAttention, ledger.ByScore, ledger.ByName, ledger.ByChange, ledger.ByProbe}
}

func (v *visit) fleet() error {
	f, err := v.fleetFilter()
	if err != nil {
		return err
	}
	ctx, p := v.r.Context(), fleetPage{Filter: f, Sorts: map[string]choice{}}
	if p.Fleet, err = v.Service.Fleet(ctx, f); err != nil {
		return err
	}
	if p.Probes, err = v.Service.QueueDepth(ctx); err != nil {
		return err
	}
	if p.Awaited.Shown, err = v.Service.AwaitedWatches(ctx, awaitedShown+1); err != nil {
		return err
	}
	if len(p.Awaited.Shown) > awaitedShown {
		p.Awaited.Shown, p.Awaited.More = p.Awaited.Shown[:awaitedShown], "/watches?stalled=1"
	}
	if p.Hidden, err = v.Service.CountHidden(ctx); err != nil {
		return err
	}
	if p.States.Of("")+p.Hidden == 0 && f.Search == "" {
		p.Welcome = watching().form(v, nil)
	}
	if f.WithQueue && (p.Welcome == nil || len(p.Queue) > 0) {
		p.Waiting = new(v.queue(p.Queue))
	}
	if f.Search != "" {
		p.Libraries = v.holdersOf(f.Search)
	}
	p.addLinks(v)
	return show(v, http.StatusOK, "fleet", "Servers", p)
}

func (p *fleetPage) addLinks(v *visit) {
	f := p.Filter
	for _, state := range states() {
		tab := choice{cmp.Or(string(state), "all"), v.link("state", string(state), "page", ""), state == f.State}
		p.Tabs = append(p.Tabs, stateTab{tab, p.States.Of(state)})
	}
	labels := []string{"Allowed", "Grade", "Server", "Last change", "Last probe"}
	for i, sort := range sorts() {
		p.Sorts[string(sort)] = choice{labels[i], v.link("sort", string(sort), "page", ""), sort == f.Sort}
	}
	page := f.Offset/serversAPage + 1
	p.From, p.To = f.Offset+1, f.Offset+len(p.Servers)
	if page > 1 {
		p.Previous = v.link("page", strconv.Itoa(page-1))
	}
	if f.Offset+serversAPage < p.Total {
		p.Next = v.link("page", strconv.Itoa(page+1))
	}
}
