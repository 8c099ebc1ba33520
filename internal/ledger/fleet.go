package ledger

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Sort is a way to sort servers.
type Sort string

// The ways to sort. The zero value is ByAttention.
const (
	ByAttention Sort = "attention"
	ByName      Sort = "name"
	ByScore     Sort = "score"
	ByChange    Sort = "changed"
	ByProbe     Sort = "probed"
)

// Filter chooses and sorts servers.
type Filter struct {
	// Search is part of the server's id, in any case. It may end in @VERSION.
	Search string
	State  policies.State
	// SkipHidden leaves out the servers that have been hidden.
	SkipHidden bool
	Sort       Sort
	// Limit 0 means no limit.
	Offset, Limit int
	// WithQueue asks for the review queue too, which takes the same pass over every server.
	// It goes with no search.
	WithQueue bool
}

// Fleet is a page of servers, each at its current release.
type Fleet struct {
	Servers []Status `json:"servers"`
	// Total counts all that match, and States those that match the search alone.
	Total  int   `json:"total"`
	States Tally `json:"states"`
	// Queue is as from [Ledger.Queue], if the filter asked for it.
	Queue []Waiting `json:"-"`
}

// Tally counts servers by state.
type Tally struct {
	Pass         int `json:"pass"`
	Review       int `json:"review"`
	Fail         int `json:"fail"`
	Insufficient int `json:"insufficient"`
}

// Of returns the count for one state, or for all of them if state is "".
func (t Tally) Of(state policies.State) int {
	if state == "" {
		return t.Pass + t.Review + t.Fail + t.Insufficient
	}
	return *t.counter(state)
}

func (t *Tally) counter(state policies.State) *int {
	switch state {
	case policies.Pass:
		return &t.Pass
	case policies.Review:
		return &t.Review
	case policies.Fail:
		return &t.Fail
	default:
		return &t.Insufficient
	}
}

// eachStanding visits the cached standings that a search finds, once they are up to date. A
// server that cannot be judged again is among them as stale, and hides no other.
func (l *Ledger) eachStanding(
	ctx context.Context,
	search string,
	everyRelease bool,
	visit func(store.Cached, trust.Conditions),
) error {
	if err := l.refreshAll(ctx); err != nil {
		return err
	}
	if _, err := l.checkClock(ctx); err != nil {
		return err
	}
	key := trust.CacheKey(l.Policy)
	return l.store.Search(ctx, search, everyRelease, func(row store.Cached) { visit(row, l.conditionsOf(row, key)) })
}

// Fleet lists servers. A package that is known only through entries in the MCP
// registry is listed under their names.
func (l *Ledger) Fleet(ctx context.Context, f Filter) (Fleet, error) {
	fleet, queue := Fleet{Servers: []Status{}}, newQueue("")
	add := func(row store.Cached, c trust.Conditions) {
		s := statusOf(row, c)
		*fleet.States.counter(s.State)++
		if f.State == "" || f.State == s.State {
			fleet.Servers = append(fleet.Servers, s)
		}
	}
	err := l.eachStanding(ctx, f.Search, false, func(row store.Cached, c trust.Conditions) {
		if f.WithQueue {
			queue.noteStanding(row, c)
		}
		if listedByItself(row) && (!row.Hidden || !f.SkipHidden) {
			add(row, c)
		}
	})
	if err != nil {
		return fleet, err
	}
	if f.Search != "" && fleet.States.Of("") == 0 {
		if err := l.searchAsRelease(ctx, releaseIn(f.Search), add); err != nil {
			return fleet, err
		}
	}
	if f.WithQueue {
		if fleet.Queue, err = l.finishQueue(ctx, queue); err != nil {
			return fleet, err
		}
	}
	slices.SortFunc(fleet.Servers, func(a, b Status) int {
		return cmp.Or(f.Sort.compare(&a, &b), strings.Compare(a.Server, b.Server))
	})
	fleet.Total = len(fleet.Servers)
	fleet.Servers = fleet.Servers[min(f.Offset, fleet.Total):]
	if f.Limit > 0 {
		fleet.Servers = fleet.Servers[:min(f.Limit, len(fleet.Servers))]
	}
	return fleet, nil
}

// listedByItself is false for a package that is known only through the entries that name it.
func listedByItself(row store.Cached) bool { return !row.Indirect || row.Watched }

// releaseIn reads a search as NAME[@VERSION], with the name in its usual spelling.
func releaseIn(search string) trust.Ref {
	release := trust.Ref{Server: search}
	// The @ of an npm scope follows the colon, or begins the name.
	if at := strings.LastIndex(search, "@"); at > 0 && search[at-1] != ':' {
		release.Server, release.Version = search[:at], search[at+1:]
	}
	release.Server = prober.CanonicalServer(release.Server)
	return release
}

// searchAsRelease visits the releases that a name and a version find. Where the version finds none,
// it visits each server's current release.
func (l *Ledger) searchAsRelease(
	ctx context.Context,
	release trust.Ref,
	visit func(store.Cached, trust.Conditions),
) error {
	found := false
	if release.Version != "" {
		err := l.eachStanding(ctx, release.Server, true, func(row store.Cached, c trust.Conditions) {
			if trust.SameVersion(row.Server, row.Version, release.Version) {
				found = true
				visit(row, c)
			}
		})
		if err != nil || found {
			return err
		}
	}
	return l.eachStanding(ctx, release.Server, false, visit)
}

func (o Sort) compare(a, b *Status) int {
	switch o {
	case ByName:
		return 0
	case ByScore:
		return valueOr(a.Score, math.MaxInt16) - valueOr(b.Score, math.MaxInt16)
	case ByChange:
		return b.ChangedAt.Compare(a.ChangedAt)
	case ByProbe:
		return valueOr(b.ObservedAt, time.Time{}).Compare(valueOr(a.ObservedAt, time.Time{}))
	default:
		return cmp.Or(b.Urgency()-a.Urgency(), b.ChangedAt.Compare(a.ChangedAt))
	}
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}

// Allowed is a release that is fit to install.
type Allowed struct {
	Server  string `json:"server"`
	Version string `json:"version"`
	// Integrity pins the package's bytes, and Digest the evidence.
	Integrity  string         `json:"integrity"`
	Digest     string         `json:"digest"`
	State      policies.State `json:"state"`
	ObservedAt time.Time      `json:"observed_at"`
	Why        trust.Why      `json:"why"`
}

// AllowList is every release that is fit to install, at a moment.
type AllowList struct {
	GeneratedAt time.Time `json:"generated_at"`
	Servers     []Allowed `json:"servers"`
}

// AllowedReleases returns the answer on every release that is allowed, by name.
func (l *Ledger) AllowedReleases(ctx context.Context) ([]Status, error) {
	var allowed []Status
	err := l.eachStanding(ctx, "", true, func(row store.Cached, c trust.Conditions) {
		if s := statusOf(row, c); s.Allowed {
			allowed = append(allowed, s)
		}
	})
	slices.SortFunc(allowed, func(a, b Status) int {
		return cmp.Or(strings.Compare(a.Server, b.Server), strings.Compare(a.Version, b.Version))
	})
	return allowed, err
}

// AllowList returns every release that is allowed.
func (l *Ledger) AllowList(ctx context.Context) (AllowList, error) {
	releases, err := l.AllowedReleases(ctx)
	list := AllowList{GeneratedAt: l.Now().UTC(), Servers: []Allowed{}}
	for _, s := range releases {
		list.Servers = append(list.Servers,
			Allowed{s.Server, s.Version, s.Integrity, s.Digest, s.State, *s.ObservedAt, s.Why})
	}
	return list, err
}

// Denied returns the releases that are denied, under each name that they have. One with no
// version stands for its server's bare name, and for every release that is still to come.
func (l *Ledger) Denied(ctx context.Context) ([]trust.Ref, error) {
	var denied []trust.Ref
	err := l.eachStanding(ctx, "", true, func(row store.Cached, _ trust.Conditions) {
		if row.Denial != nil && row.Version != "" {
			denied = append(denied, trust.Ref{Server: row.Server, Version: row.Version})
		}
	})
	if err != nil {
		return nil, err
	}
	// A denial also reaches releases that were never probed, and so have no standing.
	servers, err := l.store.DeniedServers(ctx)
	if err != nil {
		return nil, err
	}
	err = l.store.View(ctx, func(r store.Reader) error {
		snapshot := l.snapshot(ctx, r)
		for _, server := range servers {
			reached, err := snapshot.DeniedWith(server)
			if err != nil {
				return err
			}
			denied = append(denied, reached...)
		}
		return nil
	})
	slices.SortFunc(denied, func(a, b trust.Ref) int {
		return cmp.Or(strings.Compare(a.Server, b.Server), strings.Compare(a.Version, b.Version))
	})
	return slices.Compact(denied), err
}
