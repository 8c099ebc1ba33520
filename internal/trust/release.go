package trust

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
)

// release is the points of one version. A remote is one release with no version.
type release struct {
	version string
	points  []*Point
	// approvals holds those of its points that are not revoked, oldest first.
	approvals []Decision

	// number rises with the version.
	number int
	// late is explained at [History.isLate].
	prerelease, late bool
	// firstTag and lastTag number, from 1, the facts by which the bare name stood for it.
	firstTag, lastTag int
	// knownUpTo is the last point of the server's that was known when this was first listed.
	knownUpTo int64
	// parent is what it is judged against, and unlisted the releases in between that
	// gave no list. neighbour would be its parent, had all been known in time.
	parent, neighbour *release
	unlisted          []*release

	// checkpoints holds where the walk stood after each complete point.
	checkpoints []checkpoint
	// coverage is what it passes on to its children, and grant what it rests on itself.
	coverage coverage
	grant    *Grant
}

// probeMode is a way of probing: a recipe and a depth. Lists are only expected to match within one.
type probeMode struct {
	recipe string
	deep   bool
}

func modeOf(p *Point) probeMode { return probeMode{p.Recipe, p.Deep} }

func byProbe(a, b *Point) int { return cmp.Compare(a.Touched, b.Touched) }

func (r *release) tagged() bool { return r.lastTag > 0 }

func (r *release) hasList() bool {
	return slices.ContainsFunc(r.points, func(p *Point) bool { return p.Complete })
}

func (r *release) approves(p *Point) bool {
	return slices.ContainsFunc(r.approvals, func(d Decision) bool { return d.Point == p.Seq })
}

// lastProbed returns the point of the release's latest probe of any kind.
func (r *release) lastProbed() *Point { return slices.MaxFunc(r.points, byProbe) }

// newest returns the point of the latest probe that says something about the release.
func (r *release) newest() *Point {
	var newest *Point
	for _, p := range r.points {
		if (newest == nil || p.Touched > newest.Touched) && !r.startedWrongly(p) {
			newest = p
		}
	}
	return newest
}

// startedWrongly holds for a probe that got nothing from bytes which do list their
// tools when they are started in another way, as a probe with no key gets nothing
// from a server that needs one.
func (r *release) startedWrongly(p *Point) bool {
	if listsSomething(p) {
		return false
	}
	otherwise := false
	for _, other := range r.points {
		if !listsSomething(other) {
			continue
		}
		if other.Recipe == p.Recipe {
			return false
		}
		otherwise = otherwise || p.Integrity == "" || p.Integrity == other.Integrity
	}
	return otherwise
}

func listsSomething(p *Point) bool { return len(p.Judgement.Trace.Looked) > 0 }

// latestLists returns the latest complete point of each way of probing, least recently probed first.
func (r *release) latestLists() []*Point {
	latest := map[probeMode]*Point{}
	for _, p := range r.points {
		if other := latest[modeOf(p)]; p.Complete && (other == nil || other.Touched < p.Touched) {
			latest[modeOf(p)] = p
		}
	}
	return slices.SortedFunc(maps.Values(latest), byProbe)
}

// live returns those of the latest lists whose findings count for the release.
func (r *release) live() []*Point {
	newest := r.newest()
	return slices.DeleteFunc(r.latestLists(), func(p *Point) bool { return supersedes(newest, p) })
}

// supersedes holds if all that counts against an older point alone is a dependency,
// and the same bytes have since been listed with others.
func supersedes(newest, older *Point) bool {
	j := older.Judgement
	onlyDependenciesMoved := newest.Integrity == older.Integrity && newest.Tree != older.Tree
	if !newest.Complete || !onlyDependenciesMoved || len(j.OfDependencies) == 0 {
		return false
	}
	return !slices.ContainsFunc(j.Counting, func(id string) bool {
		return !slices.Contains(j.OfDependencies, id) && !slices.Contains(newest.Judgement.Counting, id)
	})
}

// deciding returns the point whose state is the release's: the worst of the live
// ones, unless the newest probe was insufficient and none fails.
func (r *release) deciding() *Point {
	worst := r.newest()
	for _, p := range r.live() {
		if p.Judgement.State != policies.Insufficient && worse(p, worst) {
			worst = p
		}
	}
	if last := r.lastProbed(); last.Judgement.State == policies.Fail && worst.Judgement.State != policies.Fail {
		return last
	}
	return worst
}

// worse compares by state, then by score, and then prefers the later probe.
func worse(a, b *Point) bool {
	byState := stateRank(a.Judgement.State) - stateRank(b.Judgement.State)
	return cmp.Or(byState, scoreOf(b)-scoreOf(a), byProbe(a, b)) > 0
}

func scoreOf(p *Point) int {
	if p.Judgement.Score == nil {
		return 0
	}
	return *p.Judgement.Score
}

// releasedAt returns when the release's present bytes came out. Other bytes under an
// old version date from when we first probed them.
func (r *release) releasedAt() time.Time {
	if r.version == "" {
		return time.Time{}
	}
	newest, first := r.newest(), r.points[0]
	for _, p := range r.points {
		if p.Integrity != "" && p.Integrity != newest.Integrity {
			return newest.FirstSeen
		}
		if first.Integrity == "" && p.Integrity != "" {
			first = p // the first to get as far as the package
		}
	}
	published := cmp.Or(first.PublishedAt, first.FirstSeen)
	// An entry in the MCP registry is no older than the package that it names.
	packaged := cmp.Or(first.Judgement.PackagedAt, first.FirstSeen)
	if first.Integrity != "" && packaged.After(published) {
		return packaged
	}
	return published
}
