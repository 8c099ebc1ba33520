package trust

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Entry is one line of a history: one tree of a package, or one manifest of a remote.
type Entry struct {
	Version    string               `json:"version"`
	ObservedAt time.Time            `json:"observed_at"`
	FirstSeen  time.Time            `json:"first_seen"`
	LastSeen   time.Time            `json:"last_seen"`
	State      policies.State       `json:"state"`
	Reason     *observation.Failure `json:"reason"`
	Grade      *string              `json:"grade"`
	Score      *int                 `json:"score"`
	// Verdict is nil when no complete entry comes before this one.
	Verdict  *policies.Verdict `json:"verdict"`
	Summary  string            `json:"summary"`
	Approved bool              `json:"approved"`
	Digest   string            `json:"digest"`
	// Tree identifies the package's bytes with all that was installed beside them.
	Tree   string `json:"tree,omitempty"`
	Denied bool   `json:"denied,omitempty"`
	// Outage marks a time when a remote could not be seen, which has ended.
	Outage bool `json:"outage,omitempty"`
	// Point decided the state. From and To are the step that has the verdict.
	Point int64 `json:"point"`
	From  int64 `json:"from,omitempty"`
	To    int64 `json:"to,omitempty"`
	// Changes holds the edits to the tool that is being followed.
	Changes []policies.Change `json:"changes,omitempty"`

	// List is the line's latest complete point, or nil.
	List *Point `json:"-"`
}

// Entries returns the lines of the history, from the lowest version.
func (h *History) Entries(log AlertLog) []Entry {
	entries := []Entry{}
	for _, r := range h.byNumber() {
		lines := r.lines()
		for i, line := range lines {
			// The last line has the current state, which combines every way of probing.
			present, deciding := i == len(lines)-1, line.deciding()
			if present && r.version != "" {
				deciding = r.deciding()
			}
			e := line.entry(deciding)
			if h.banOf(line.lastInstalled()) != nil && (present || r.version != "") {
				e.State, e.Denied = policies.Fail, true
			}
			entries = append(entries, e)
		}
	}
	return h.withOutages(entries, log.Outages)
}

// lines splits a release into the lines of a history, oldest first.
func (r *release) lines() []*release {
	if r.version == "" {
		return r.linesByManifest()
	}
	var lines []*release
	for _, p := range r.points {
		at := slices.IndexFunc(lines, func(line *release) bool { return line.lastInstalled().Tree == p.Tree })
		if at < 0 && len(lines) > 0 {
			// A probe that installed nothing has no tree, so it shares a line with its neighbour.
			last := len(lines) - 1
			if p.Tree == "" || lines[last].lastInstalled().Tree == "" {
				at = last
			}
		}
		if at < 0 {
			at = len(lines)
			lines = append(lines, &release{version: r.version})
		}
		lines[at].points = append(lines[at].points, p)
	}
	// The tree that counts for the release comes last.
	newest := r.newest()
	slices.SortStableFunc(lines, func(a, b *release) int {
		switch {
		case slices.Contains(a.points, newest):
			return 1
		case slices.Contains(b.points, newest):
			return -1
		default:
			return byProbe(a.lastProbed(), b.lastProbed())
		}
	})
	return lines
}

// linesByManifest gives a remote a line for each distinct manifest, and one more while it is failing.
func (r *release) linesByManifest() []*release {
	var lines []*release
	for _, p := range r.points {
		if !p.Complete {
			continue
		}
		if n := len(lines); n > 0 && lines[n-1].continuedBy(p) {
			lines[n-1].points = append(lines[n-1].points, p)
		} else {
			lines = append(lines, &release{points: []*Point{p}})
		}
	}
	if p := r.newest(); !p.Complete {
		lines = append(lines, &release{points: []*Point{p}})
	}
	return lines
}

// continuedBy reports whether a point has the same manifest as a line, as far as either could be read.
func (r *release) continuedBy(p *Point) bool {
	first, step := r.points[0], p.Judgement.Shown
	return first.ManifestDigest == p.ManifestDigest || step.sameLists() && step.From >= first.Seq
}

// latestLine returns the points whose gravest step is the release's: all of a version's,
// or those of a remote's last line.
func (r *release) latestLine() *release {
	if r.version != "" {
		return r
	}
	lines := r.linesByManifest()
	return lines[len(lines)-1]
}

// gravestStep returns the point that the gravest step leads to, the first of equals. It is nil
// when there is no step to speak of: the first release that lists, probed again in another
// way and found the same, has nothing earlier to differ from.
func (r *release) gravestStep() *Point {

	own := map[int64]bool{}
	for _, p := range r.points {
		own[p.Seq] = true
	}
	var gravest *Point
	for _, p := range r.points {
		step := p.Judgement.Shown
		onlyProbedAgain := own[step.From] && (step.Verdict == policies.Unchanged || !p.Complete)
		if step.From == 0 || onlyProbedAgain {
			continue
		}
		if gravest == nil || step.graverThan(gravest.Judgement.Shown) {
			gravest = p
		}
	}
	return gravest
}

// graverThan compares by verdict. Of two steps with the same verdict, a change of code alone is the milder.
func (s Step) graverThan(other Step) bool {
	if s.Verdict == other.Verdict {
		return other.CodeOnly && !s.CodeOnly
	}
	mildestFirst := []policies.Verdict{
		policies.VerdictInsufficient, policies.Unchanged, policies.Changed, policies.NewPermission, policies.RugPull,
	}
	return slices.Index(mildestFirst, s.Verdict) > slices.Index(mildestFirst, other.Verdict)
}

func (r *release) entry(deciding *Point) Entry {
	j, last := deciding.Judgement, r.newest().LastSeen
	e := Entry{
		Version: r.version, ObservedAt: last, FirstSeen: r.points[0].FirstSeen, LastSeen: last,
		State: j.State, Reason: j.Reason, Grade: j.Grade, Score: j.Score,
		Approved: j.Approved, Digest: deciding.Digest, Point: deciding.Seq, Tree: r.lastInstalled().Tree,
	}
	if list := r.listLike(r.newest()); list.Complete {
		e.List = list
	}
	if to := r.gravestStep(); to != nil {
		step := to.Judgement.Shown
		e.Verdict, e.Summary, e.From, e.To = &step.Verdict, step.Summary, step.From, to.Seq
	}
	if j.Culprit != "" && j.State == policies.Fail {
		e.Summary = j.Headline
	}
	if j.Reason != nil && (e.Verdict == nil || *e.Verdict == policies.VerdictInsufficient) {
		e.Summary = j.Reason.Message
	}
	return e
}

// withOutages adds a line for each outage that has ended, before the list that was seen again after it.
func (h *History) withOutages(entries []Entry, outages []Outage) []Entry {
	for _, o := range outages {
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Version == o.Version && e.LastSeen.After(o.To) })
		if o.Ended && i >= 0 {
			entries = slices.Insert(entries, i, Entry{
				Version: o.Version, ObservedAt: o.To, FirstSeen: o.From, LastSeen: o.To, Outage: true,
				State: policies.Insufficient, Reason: o.Reason, Summary: o.Reason.Message,
				Digest: h.bySeq[o.Point].Digest, Point: o.Point,
			})
		}
	}
	return entries
}

// listLike returns the release's latest list that was probed in p's way, or else in any, or
// else its latest failure.
func (r *release) listLike(p *Point) *Point {
	lists := r.latestLists()
	if len(lists) == 0 {
		return r.newest()
	}
	if i := slices.IndexFunc(lists, func(list *Point) bool { return modeOf(list) == modeOf(p) }); i >= 0 {
		return lists[i]
	}
	return lists[len(lists)-1]
}

// Ends returns two points to compare. With no version or point in from, they are the step
// that brought to about.
func (h *History) Ends(from, to Ref) (before, after *Point, err error) {
	after, err = h.Find(to)
	if err != nil {
		return nil, nil, err
	}
	r := h.release(after.Version)
	if from.Point == 0 && from.Version == "" {
		if to.Point == 0 {
			after = cmp.Or(r.latestStep(), after)
		}
		before = h.bySeq[after.Judgement.Shown.From]
		if before == nil {
			return nil, nil, Refuse(Unknown, "%s has nothing earlier to be compared with", to)
		}
		return before, after, nil
	}
	if to.Point == 0 {
		after = r.listLike(after)
	}
	before, err = h.Find(from)
	if err == nil && from.Point == 0 {
		before = h.release(before.Version).listLike(after)
	}
	return before, after, err
}

// latestStep returns the gravest step of a version, or of a remote's last manifest. It may be nil.
func (r *release) latestStep() *Point {
	if r.version != "" {
		return r.gravestStep()
	}
	for _, line := range slices.Backward(r.linesByManifest()) {
		if line.hasList() {
			return line.gravestStep()
		}
	}
	return nil
}

// Listing returns a release's latest complete point that was made with the given recipe and at
// least the given depth, or nil. If nothing particular is asked for, any will do.
func (h *History) Listing(version, recipe string, deep bool) *Point {
	r := h.release(cmp.Or(version, h.Current()))
	if r == nil {
		return nil
	}
	var matching, latest *Point
	for _, p := range r.latestLists() {
		latest = p
		deepEnough := p.Deep || !deep
		if p.Recipe == recipe && deepEnough && !r.startedWrongly(p) {
			matching = p
		}
	}
	if matching == nil && recipe == "" && !deep {
		return latest
	}
	return matching
}
