package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// timeline is a server's points in the order of its history: by release, and
// within a release as they appeared. A remote is one release with no version.
type timeline struct {
	releases  []release
	ecosystem observation.Ecosystem
	bySeq     map[int64]*store.Point
	// tagged is the release that the registry gives for the bare name, if that is known.
	tagged string
	// approvals holds the points that somebody has approved, and approved their digests.
	approvals map[int64]bool
	approved  map[string]bool
	// accepted holds the ids of the findings that their approvers had before them.
	accepted map[string]bool
}

// release is the points of one version.
type release struct {
	version string
	points  []*store.Point
}

// lane is a recipe and a depth. Lists are only expected to match within one.
type lane struct {
	recipe string
	deep   bool
}

func laneOf(p *store.Point) lane { return lane{p.Recipe, p.Deep} }

func newTimeline(points []*store.Point, decisions []store.Decision, tagged string) timeline {
	t := timeline{
		bySeq:     map[int64]*store.Point{},
		tagged:    tagged,
		approvals: map[int64]bool{},
		approved:  map[string]bool{},
		accepted:  map[string]bool{},
	}
	byVersion := map[string][]*store.Point{}
	var order []observation.Release
	for _, p := range points {
		if byVersion[p.Version] == nil {
			order = append(order, observation.Release{Version: p.Version, PublishedAt: cmp.Or(p.PublishedAt, p.FirstSeen)})
		} else if earlier := byVersion[p.Version]; observation.Floating(p.Ecosystem, p.Version) &&
			earlier[len(earlier)-1].Integrity != p.Integrity {
			// A tag that has moved is as new as what it now stands for.
			at := slices.IndexFunc(order, func(r observation.Release) bool { return r.Version == p.Version })
			order[at].PublishedAt = p.FirstSeen
		}
		byVersion[p.Version] = append(byVersion[p.Version], p)
		t.bySeq[p.Seq] = p
		t.ecosystem = cmp.Or(p.Ecosystem, t.ecosystem)
	}
	observation.SortReleases(t.ecosystem, order)
	for _, r := range order {
		t.releases = append(t.releases, release{r.Version, byVersion[r.Version]})
	}
	for _, d := range decisions {
		// By way of the point, so that an approval outlives a new digest formula.
		if p := t.bySeq[d.Point]; d.Kind == store.Approval && d.Revoked == nil && p != nil {
			t.approvals[p.Seq], t.approved[p.Digest] = true, true
			for _, id := range d.Accepts {
				t.accepted[id] = true
			}
		}
	}
	return t
}

// current returns the version that speaks for the server, which is what an
// installer would get: the registry's tag, or else the highest that is not a
// prerelease. It may not have been probed yet.
func (t timeline) current() string {
	if t.tagged != "" || len(t.releases) == 0 {
		return t.tagged
	}
	for _, r := range slices.Backward(t.releases) {
		if !observation.Prerelease(t.ecosystem, r.version) {
			return r.version
		}
	}
	return t.releases[len(t.releases)-1].version
}

// find returns the release that a reference falls in, and the point that it
// names or that decides the release's state.
func (t timeline) find(ref Ref) (release, *store.Point, error) {
	if len(t.releases) > 0 && ref.Point == 0 && ref.Version == "" {
		ref.Version = t.current()
	}
	for _, r := range t.releases {
		if ref.Point == 0 && r.version == ref.Version {
			return r, r.deciding(), nil
		}
		if i := slices.IndexFunc(r.points, func(p *store.Point) bool { return p.Seq == ref.Point }); i >= 0 {
			return r, r.points[i], nil
		}
	}
	return release{}, nil, neverProbed(ref)
}

func fingerprint(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:12])
}
