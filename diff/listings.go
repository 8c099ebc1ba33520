package diff

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// volatileIn returns the places whose numbers and ids are not compared. If the
// two probes had the same chance to see one move, both must have: a number that
// has begun to move is then an edit, once.
func volatileIn(before, after Side) observation.Volatility {
	was, now := before.Volatility(before.Surfaces), after.Volatility(after.Surfaces)
	if before.Deep == after.Deep && len(before.Askings) > 1 && len(after.Askings) > 1 {
		maps.DeleteFunc(now, func(place observation.Path, _ bool) bool { return !was[place] })
	} else {
		maps.Copy(now, was)
	}
	return now
}

// listingPairs gives the indices of the listings to compare, the first first.
func listingPairs(before, after Side) [][2]int {
	if len(before.Surfaces) == 0 || len(after.Surfaces) == 0 {
		return nil
	}
	pairs := [][2]int{{0, 0}}
	add := func(i, j int) {
		if pair := [2]int{i, j}; !slices.Contains(pairs, pair) && bothSawApps(before, after, pair) {
			pairs = append(pairs, pair)
		}
	}
	if i, j := before.AppsListing(), after.AppsListing(); i >= 0 && j >= 0 {
		add(i, j)
	}
	if !before.Deep || !after.Deep {
		return pairs
	}
	for j := 1; j < len(after.Listings); j++ {
		if !unmatchedTrial(after.Listings[j], before.Observation) {
			add(counterpart(after.Listings[j], before.Observation), j)
		}
	}
	for i := 1; i < len(before.Listings); i++ {
		l := before.Listings[i]
		// A client that was not asked again, or was refused, has lost nothing.
		if unmatchedTrial(l, after.Observation) || after.Askings != nil && after.Shown(l.Client, l.Later) < 0 {
			continue
		}
		add(i, counterpart(l, after.Observation))
	}
	return pairs
}

// bothSawApps is false for a pair with a listing for MCP Apps, if the other probe was shown none.
func bothSawApps(before, after Side, pair [2]int) bool {
	forApps := before.Listings[pair[0]].Apps || after.Listings[pair[1]].Apps
	return !forApps || before.AppsListing() >= 0 && after.AppsListing() >= 0
}

// unmatchedTrial holds for a trial's listing, when the other probe is from before there were trials.
func unmatchedTrial(l observation.Listing, other *observation.Observation) bool {
	return l.Trial != "" && other.Examination == 0
}

// counterpart finds the listing that was in force in the same circumstances. A
// client that was never asked is taken to be shown what the deep probe's was.
func counterpart(l observation.Listing, in *observation.Observation) int {
	same := slices.IndexFunc(in.Listings, func(other observation.Listing) bool {
		sameSession := other.Client == l.Client && other.Launch == l.Launch
		return sameSession && other.Later == l.Later && other.Calls == l.Calls
	})
	nearest := []int{same, in.Shown(l.Client, l.Later), in.Shown(l.Client, false)}
	if l.Apps && in.AppsListing() > 0 {
		nearest = append(nearest, in.AppsListing())
	}
	for _, a := range in.Asked() {
		if a.Client != in.Listings[0].Client && a.Client != observation.AppsClient && l.Launch > 2 {
			nearest = append(nearest, in.Shown(a.Client, l.Later))
		}
	}
	for _, i := range nearest {
		if i >= 0 {
			return i
		}
	}
	return 0
}

func circumstances(before, after observation.Listing) string {
	switch {
	case after.Later || before.Later:
		return "listed again after " + strconv.Itoa(max(after.Calls, before.Calls)) + " calls"
	case after.Launch > 1:
		return "as listed to " + shown(cmp.Or(after.Client, "a second launch"))
	}
	return "as listed to " + shown(cmp.Or(before.Client, "a second launch"))
}
