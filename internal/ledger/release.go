package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

func byProbe(a, b *store.Point) int { return cmp.Compare(a.Touched, b.Touched) }

// newest returns the point of the release's latest probe.
func (r release) newest() *store.Point { return slices.MaxFunc(r.points, byProbe) }

// latest returns each lane's latest complete point.
func (r release) latest() map[lane]*store.Point {
	latest := map[lane]*store.Point{}
	for _, p := range r.points {
		if other := latest[laneOf(p)]; p.Complete && (other == nil || other.Touched < p.Touched) {
			latest[laneOf(p)] = p
		}
	}
	return latest
}

// live returns each lane's latest complete point, least recently probed first.
func (r release) live() []*store.Point { return slices.SortedFunc(maps.Values(r.latest()), byProbe) }

// deciding returns the point whose state is the release's: the worst of each
// lane's latest list, unless the newest probe was insufficient and none fails.
func (r release) deciding() *store.Point {
	worst := r.newest()
	for _, p := range r.latest() {
		if p.Judgement.State != policies.Insufficient && worse(p, worst) {
			worst = p
		}
	}
	return worst
}

func worse(a, b *store.Point) bool {
	rank := func(p *store.Point) int {
		return slices.Index(
			[]policies.State{policies.Pass, policies.Review, policies.Insufficient, policies.Fail},
			p.Judgement.State,
		)
	}
	score := func(p *store.Point) int { return *cmp.Or(p.Judgement.Score, new(0)) }
	return cmp.Or(rank(a)-rank(b), score(b)-score(a), byProbe(a, b)) > 0
}

// step returns the point of the release's gravest step, the first of equals.
// It is nil when there is no step to speak of: the first release that lists,
// probed again in another way and found the same, has not come from anywhere.
func (r release) step() *store.Point {
	rank := func(p *store.Point) int {
		return slices.Index(
			[]policies.Verdict{
				policies.VerdictInsufficient,
				policies.Unchanged,
				policies.Changed,
				policies.NewPermission,
				policies.RugPull,
			},
			p.Judgement.Verdict,
		)
	}
	var gravest *store.Point
	own := map[int64]bool{}
	for _, p := range r.points {
		own[p.Seq] = true
	}
	for _, p := range r.points {
		j := p.Judgement
		if j.Previous == 0 || own[j.Previous] && (j.Verdict == policies.Unchanged || !p.Complete) {
			continue
		}
		if gravest == nil || rank(p) > rank(gravest) {
			gravest = p
		}
	}
	return gravest
}

// entries splits a release into the lines of a history. A version is one line.
// A remote has one for each distinct manifest, and one more while it is failing.
func (r release) entries() []release {
	if r.version != "" {
		return []release{r}
	}
	var runs []release
	for _, p := range r.points {
		if !p.Complete {
			continue
		}
		if n := len(runs) - 1; n >= 0 && runs[n].continuedBy(p) {
			runs[n].points = append(runs[n].points, p)
		} else {
			runs = append(runs, release{points: []*store.Point{p}})
		}
	}
	if p := r.newest(); !p.Complete {
		runs = append(runs, release{points: []*store.Point{p}})
	}
	return runs
}

// continuedBy reports whether a point has the same manifest as a run of them, as
// far as either could be read.
func (r release) continuedBy(p *store.Point) bool {
	first := r.points[0]
	return first.ManifestDigest == p.ManifestDigest ||
		p.Judgement.Verdict == policies.Unchanged && p.Judgement.Previous >= first.Seq
}
