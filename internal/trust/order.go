package trust

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A publisher chooses version numbers, so they alone cannot say what a release is
// compared with. Releases are put in the order that they came out, and each is judged
// against a parent that was already known when it was first listed.
//
// With 1.0.0 known:
//
//	1.0.1, new                     has the parent 1.0.0
//	0.9.9, new and tagged latest   is late, and has the parent 1.0.0 too
//	0.9.0, from long ago           comes before 1.0.0, but is not its parent

// arrange groups the points into releases, and orders those.
func (h *History) arrange() {
	arrivals := h.groupByVersion()
	numberReleases(arrivals)
	h.releases = nil
	for _, r := range arrivals {
		r.late = h.isLate(r)
		at := slices.IndexFunc(h.releases, func(other *release) bool { return other.number > r.number })
		if at < 0 || r.late {
			at = len(h.releases)
		}
		h.releases = slices.Insert(h.releases, at, r)
	}
	for i, r := range h.releases {
		r.knownUpTo = max(r.firstListed()-1, h.upgraded.Point)
		earlier := h.releases[:i]
		r.neighbour = parentAmong(earlier, r, (*release).hasList)
		r.parent = parentAmong(earlier, r, func(other *release) bool {
			return slices.ContainsFunc(other.points, func(p *Point) bool { return p.Complete && r.knows(other, p) })
		})
		r.unlisted = unlistedSince(earlier, r)
	}
}

// groupByVersion returns the releases in the order that they were first probed.
func (h *History) groupByVersion() []*release {
	var arrivals []*release
	byVersion := map[string]*release{}
	for _, p := range h.Points {
		r := byVersion[p.Version]
		if r == nil {
			r = &release{version: p.Version}
			byVersion[p.Version] = r
			arrivals = append(arrivals, r)
		}
		r.points = append(r.points, p)
	}
	for i, f := range h.tags {
		if r := byVersion[f.Version]; r != nil {
			r.firstTag, r.lastTag = cmp.Or(r.firstTag, i+1), i+1
		}
	}
	for _, d := range h.decisions {
		if p := h.bySeq[d.Point]; p != nil && d.Kind == Approval && d.Revoked == nil {
			r := byVersion[p.Version]
			r.approvals = append(r.approvals, d)
		}
	}
	return arrivals
}

// numberReleases ranks releases by their version numbers or, if they have none, by their dates.
func numberReleases(releases []*release) {
	var ecosystem observation.Ecosystem
	sorted := make([]observation.Release, len(releases))
	for i, r := range releases {
		first := r.points[0]
		sorted[i] = observation.Release{Version: r.version, PublishedAt: cmp.Or(first.PublishedAt, first.FirstSeen)}
		for _, p := range r.points {
			ecosystem = cmp.Or(p.Ecosystem, ecosystem)
		}
	}
	observation.SortReleases(ecosystem, sorted)
	numbers := make(map[string]int, len(sorted))
	for i, r := range sorted {
		numbers[r.Version] = i
	}
	for _, r := range releases {
		r.number, r.prerelease = numbers[r.version], observation.Prerelease(ecosystem, r.version)
	}
}

// InOrderOfVersions returns the points from the lowest version. It needs no judgement.
func (h *History) InOrderOfVersions() []*Point {
	releases := h.groupByVersion()
	numberReleases(releases)
	var points []*Point
	for _, r := range sortedByNumber(releases) {
		points = append(points, r.points...)
	}
	return points
}

// byNumber returns the releases from the lowest version to the highest.
func (h *History) byNumber() []*release { return sortedByNumber(h.releases) }

func sortedByNumber(releases []*release) []*release {
	return slices.SortedFunc(slices.Values(releases), func(a, b *release) int { return a.number - b.number })
}

// isLate reports whether a release is new in spite of its number: it was published
// after a higher one that is already known, or it took the tag from one.
func (h *History) isLate(r *release) bool {
	taggedAtFirst := lastFact(h.tags, func(f Fact) bool { return f.Point < r.points[0].Seq }).Version == r.version
	published := r.publishedAt()
	return slices.ContainsFunc(h.releases, func(known *release) bool {
		if known.number < r.number {
			return false
		}
		dated := !published.IsZero() && !known.publishedAt().IsZero()
		if dated && published.After(known.publishedAt()) {
			return true
		}
		// A tag that goes back to an old release which we had already seen makes nothing new.
		rolledBack := dated && published.Before(known.publishedAt()) && !taggedAtFirst
		return known.tagged() && r.lastTag > known.firstTag && !rolledBack
	})
}

// publishedAt returns the registry's date for the release, or zero.
func (r *release) publishedAt() time.Time {
	for _, p := range r.points {
		if !p.PublishedAt.IsZero() {
			return p.PublishedAt
		}
	}
	return time.Time{}
}

// firstListed returns the first point with a tool list. If there is none, all that
// is known now will have been known by then.
func (r *release) firstListed() int64 {
	for _, p := range r.points {
		if p.Complete {
			return p.Seq
		}
	}
	return math.MaxInt64
}

// knows reports whether r may be judged against a point of an earlier release. One
// that became known afterwards counts only if a person has made it the baseline.
func (r *release) knows(earlier *release, p *Point) bool {
	return p.Seq <= r.knownUpTo || earlier.approves(p)
}

// parentAmong returns the eligible release that r follows, or nil.
func parentAmong(earlier []*release, r *release, eligible func(*release) bool) *release {
	var nextLower, lastTagged, lastStable, last *release
	for _, other := range slices.Backward(earlier) {
		if !eligible(other) {
			continue
		}
		if other.number < r.number && (nextLower == nil || other.number > nextLower.number) {
			nextLower = other
		}
		if !r.late && !other.late {
			break // the releases before it have lower numbers still
		}
		if lastTagged == nil && other.tagged() {
			lastTagged = other
		}
		if lastStable == nil && !other.late && !other.prerelease {
			lastStable = other
		}
		if last == nil {
			last = other
		}
	}
	// A fix to an older line follows that line. But whoever uses the bare name comes
	// to a tagged release from the one that had the tag before.
	if !r.late || !r.tagged() && nextLower != nil {
		return nextLower
	}
	return cmp.Or(lastTagged, lastStable, last)
}

// unlistedSince returns the known releases between r and its parent that gave no tool list.
func unlistedSince(earlier []*release, r *release) []*release {
	var unlisted []*release
	for _, other := range slices.Backward(earlier) {
		if other == r.parent {
			break
		}
		if other.points[0].Seq <= r.knownUpTo && other.firstListed() > r.knownUpTo {
			unlisted = append(unlisted, other)
		}
	}
	slices.Reverse(unlisted)
	return unlisted
}

// candidates returns the releases that the bare name may fall back to, best first:
// the current one, any that it has taken the tag from, and then the lower ones.
func (h *History) candidates() []*release {
	var order []*release
	below := math.MaxInt
	for r := h.release(h.Current()); r != nil; r = r.parent {
		order = append(order, r)
		below = r.number
		if !r.late {
			break
		}
	}
	for _, r := range slices.Backward(h.byNumber()) {
		if r.number < below && !slices.Contains(order, r) {
			order = append(order, r)
		}
	}
	current := h.Current()
	return slices.DeleteFunc(order, func(r *release) bool { return r.prerelease && r.version != current })
}
