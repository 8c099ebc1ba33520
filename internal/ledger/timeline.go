package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// timeline is a server's points in the order of its history: by release, and
// within a release as they appeared. A remote is one release with no version.
type timeline struct {
	releases  []release
	ecosystem observation.Ecosystem
	// approved holds the digests of approved evidence.
	approved map[string]bool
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

func newTimeline(points []store.Point, decisions []store.Decision) timeline {
	t := timeline{approved: map[string]bool{}}
	byVersion := map[string][]*store.Point{}
	digests := map[int64]string{}
	var order []observation.Release
	for i := range points {
		p := &points[i]
		if byVersion[p.Version] == nil {
			order = append(order, observation.Release{Version: p.Version, PublishedAt: cmp.Or(p.PublishedAt, p.FirstSeen)})
		} else if earlier := byVersion[p.Version]; observation.Floating(p.Ecosystem, p.Version) && earlier[len(earlier)-1].Integrity != p.Integrity {
			// A tag that has moved is as new as what it now stands for.
			order[slices.IndexFunc(order, func(r observation.Release) bool { return r.Version == p.Version })].PublishedAt = p.FirstSeen
		}
		byVersion[p.Version] = append(byVersion[p.Version], p)
		digests[p.Seq] = p.Digest
		t.ecosystem = cmp.Or(p.Ecosystem, t.ecosystem)
	}
	observation.SortReleases(t.ecosystem, order)
	for _, r := range order {
		t.releases = append(t.releases, release{r.Version, byVersion[r.Version]})
	}
	for _, d := range decisions {
		// By way of the point, so that an approval outlives a new digest formula.
		if d.Kind == store.Approval {
			t.approved[digests[d.Point]] = true
		}
	}
	return t
}

// current returns the release that speaks for the server: the highest that is
// not a prerelease, if there is one. The timeline must not be empty.
func (t timeline) current() release {
	for _, r := range slices.Backward(t.releases) {
		if !observation.Prerelease(t.ecosystem, r.version) {
			return r
		}
	}
	return t.releases[len(t.releases)-1]
}

// find returns the release that a reference falls in, and the point that it
// names or that decides the release's state.
func (t timeline) find(ref Ref) (release, *store.Point, error) {
	if len(t.releases) > 0 && ref.Point == 0 && ref.Version == "" {
		ref.Version = t.current().version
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

// position is a point with what it is judged against.
type position struct {
	point, previous *store.Point
	approved        bool
	// open holds the flagged steps between the baseline and the point, and
	// openKey identifies them.
	open    []flaggedStep
	openKey string
}

type flaggedStep struct{ from, to *store.Point }

// walk yields every point's position, oldest first. It reads a point's verdict
// only after yielding it, so the caller may bring that up to date on the way.
// A release's failed probes come after its lists: a failed boot hides no flag.
func (t timeline) walk() iter.Seq[position] {
	return func(yield func(position) bool) {
		var w walker
		for _, r := range t.releases {
			w.startRelease()
			for _, p := range r.points {
				if !p.Complete {
					continue
				}
				at := position{point: p, previous: w.predecessor(p), approved: t.approved[p.Digest]}
				if !at.approved {
					at.open, at.openKey = w.open, w.openKey
				}
				if !yield(at) {
					return
				}
				w.pass(at)
			}
			for _, p := range r.points {
				if !p.Complete && !yield(position{point: p, previous: w.last, open: w.open, openKey: w.openKey}) {
					return
				}
			}
		}
	}
}

func (t timeline) positionOf(p *store.Point) position {
	for at := range t.walk() {
		if at.point == p {
			return at
		}
	}
	return position{point: p}
}

// walker is what a walk remembers of the complete points behind it.
type walker struct {
	// here and earlier hold each lane's last point since the baseline, in this
	// release and in the last one that had a list.
	here, earlier     map[lane]*store.Point
	last, lastEarlier *store.Point
	open              []flaggedStep
	openKey           string
}

func (w *walker) startRelease() {
	if len(w.here) > 0 {
		w.earlier, w.lastEarlier = w.here, w.last
	}
	w.here = map[lane]*store.Point{}
}

// predecessor compares like with like where it can, and never reaches back
// past the baseline.
func (w *walker) predecessor(p *store.Point) *store.Point {
	return cmp.Or(w.here[laneOf(p)], w.earlier[laneOf(p)], w.lastEarlier, w.last)
}

func (w *walker) pass(at position) {
	p := at.point
	if at.approved {
		*w = walker{here: map[lane]*store.Point{}}
	} else if flagged(p.Judgement.Verdict) && at.previous != nil && !w.holds(at.previous, p) {
		w.open = append(w.open, flaggedStep{at.previous, p})
		w.openKey = fingerprint(w.openKey, at.previous.Digest, p.Digest)
	}
	// Were an empty list the next one's predecessor, every tool would be new, and
	// whatever a tool had gained meanwhile would pass as openly declared.
	if reason := p.Judgement.Reason; w.last == nil || reason == nil || reason.Code != observation.Empty {
		w.here[laneOf(p)], w.last = p, p
	}
}

// holds keeps a server that flips between two lists from piling up steps.
func (w *walker) holds(from, to *store.Point) bool {
	return slices.ContainsFunc(w.open, func(s flaggedStep) bool {
		return s.from.Digest == from.Digest && s.to.Digest == to.Digest
	})
}

func flagged(v policies.Verdict) bool { return v == policies.RugPull || v == policies.NewPermission }

func fingerprint(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:12])
}
