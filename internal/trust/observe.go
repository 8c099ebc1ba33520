package trust

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ErrDamaged is wrapped by an [Archive]'s error for evidence that is not as it was stored.
var ErrDamaged = errors.New("damaged")

// Probe is an observation on its way into a history. Offering it to one snapshot
// after another costs little more than offering it to one.
type Probe struct {
	*observation.Observation
	// Packages are the releases that were installed, the probed one among them.
	Packages []Ref
	// Entry is the name in the MCP registry through which the package was probed, if any.
	Entry string

	// joined is the observation with what it inherits from the probe that it replaces,
	// and effective that with OSV's latest answer. inputs identifies both.
	inputs            string
	joined, effective *observation.Observation
	// own is the trace of the observation alone, and traced that of effective.
	own, traced Traced
}

const entryRecipe = "entry "

// ThroughEntry holds for a package's point that was probed by way of an entry in the MCP registry.
func (p *Point) ThroughEntry() bool { return strings.HasPrefix(p.Recipe, entryRecipe) }

// Tree identifies the package's bytes with all that was installed beside them. It is "" if that is not known.
func (in *Probe) Tree() string {
	p := in.Package
	if p == nil {
		return ""
	}
	hasDependencies := p.Ecosystem == observation.NPM || p.Ecosystem == observation.PyPI
	if hasDependencies && !p.Resolved {
		return ""
	}
	parts := []string{string(p.Ecosystem), p.Name, p.Integrity, fmt.Sprint(in.Packages)}
	for _, d := range p.Dependencies {
		parts = append(parts, d.Name, d.Version, d.Integrity)
	}
	return fingerprint(parts...)
}

// NewPoint returns an observation's point, not yet numbered.
func NewPoint(in *Probe) *Point {
	at := in.ObservedAt.UTC().Truncate(storedPrecision)
	p := &Point{
		Server: in.Server, Version: in.Version, Tree: in.Tree(),
		Recipe: in.Recipe.Key(), Deep: in.Deep, Complete: in.Complete(), FirstSeen: at, LastSeen: at, Probes: 1,
	}
	// An entry says how its package is to be started, so its probes count as a separate way of probing.
	if in.Entry != "" {
		p.Recipe = entryRecipe + fingerprint(in.Entry, p.Recipe)
	}
	if in.Registry != nil {
		p.PublishedAt = in.Registry.PublishedAt
	}
	if in.Package != nil {
		p.Ecosystem, p.Integrity = in.Package.Ecosystem, in.Package.Integrity
		p.PublishedAt = cmp.Or(p.PublishedAt, in.Package.PublishedAt)
	}
	return p
}

// Observe adds a probe to the history as a new point, or folds it into the one that it repeats.
func (h *History) Observe(in *Probe) (*Point, error) {
	p := NewPoint(in)
	for _, old := range h.Points {
		p.Seq, p.Touched = max(p.Seq, old.Seq), max(p.Touched, old.Touched)
	}
	p.Seq, p.Touched = p.Seq+1, p.Touched+1
	if err := h.keepLastAnswer(in, p.Tree); err != nil {
		return nil, err
	}
	if in.own.Trace.Digest == "" {
		in.own = h.traceOf(in.Observation)
	}
	old := h.repeated(p, in.own.Trace.Digest)
	if err := h.join(in, p, old); err != nil {
		return nil, err
	}
	p.Judgement.Traced = in.traced
	// A finding that this probe could not check needs the evidence that showed it.
	if old != nil && len(policies.Memory{}.After(visitOf(old)).Carried(visitOf(p))) > 0 {
		old = nil
	}

	r := h.release(p.Version)
	h.NoteTagIn(in.Observation)
	if r == nil || !r.startedWrongly(p) {
		h.noteAvailable(in.Observation, r == nil)
	}
	if old == nil {
		h.Points = append(h.Points, p)
	} else {
		p.Seq, p.FirstSeen, p.Probes, p.Judgement = old.Seq, old.FirstSeen, old.Probes+1, old.Judgement
		*old = *p
		p = old
	}
	h.Added.Probes = append(h.Added.Probes, Filed{Point: p, Observation: in.joined, Packages: in.Packages})
	h.index()

	inputs := h.observationInputs(p)
	h.traces[inputs] = in.traced
	if h.cachedObservation(inputs) == nil {
		h.cacheObservation(inputs, in.effective)
	}
	return p, h.trace([]*Point{p})
}

// ObserveEarlier is [History.Observe] for a probe that another history has had for some time,
// at the point original. It does not take the place of any that was made since.
func (h *History) ObserveEarlier(in *Probe, original *Point) (*Point, error) {
	r := h.release(in.Version)
	overtaken := r != nil && r.lastProbed().LastSeen.After(original.LastSeen)
	p, err := h.Observe(in)
	if err != nil {
		return nil, err
	}
	if p.Probes == 1 {
		p.FirstSeen = original.FirstSeen
	}
	p.Doubted = original.Doubted
	if overtaken {
		p.Touched = math.MinInt32 + original.Touched
	}
	return p, nil
}

// keepLastAnswer lets OSV's last answer about a tree outlast a probe that got none.
func (h *History) keepLastAnswer(in *Probe, tree string) error {
	if tree == "" || in.Package.Advisories.Whole() {
		return nil
	}
	var checked *Point
	for _, p := range h.Points {
		if p.Tree == tree && (checked == nil || p.Judgement.CheckedAt.After(checked.Judgement.CheckedAt)) {
			checked = p
		}
	}
	if checked == nil || checked.Judgement.CheckedAt.IsZero() {
		return nil
	}
	if known := h.advised[tree]; known != nil && !checked.Judgement.CheckedAt.After(known.At) {
		return nil
	}
	o, err := h.Observation(checked)
	if errors.Is(err, ErrDamaged) {
		return nil // this probe may mend it
	}
	if err == nil {
		h.Add(Fact{Kind: Advised, Tree: tree, Advisories: o.Package.Advisories})
	}
	return err
}

// repeated returns the point that a probe repeats, or nil: the latest list that was probed
// in its way, or the same failure at any time. A list that merely lacked a part is passed
// over. So neither probing again nor a server that keeps going down makes a history grow.
func (h *History) repeated(p *Point, digest string) *Point {
	for _, old := range slices.Backward(h.Points) {
		if old.Version != p.Version || modeOf(old) != modeOf(p) || old.Complete != p.Complete {
			continue
		}
		if old.Digest == digest {
			return old
		}
		lackedAPart := old.Judgement.Trace.Partial() && old.Judgement.Judged.sameLists()
		if p.Complete && !lackedAPart {
			return nil
		}
	}
	return nil
}

// join gives a probe what would be lost with the one that it replaces, which may be nil: its
// source, what the clients that were not asked this time were shown, and what was flagged in a
// package's replies. Then it traces it.
func (h *History) join(in *Probe, p, old *Point) error {
	inputs := fmt.Sprintln(h.advised[p.Tree])
	if old != nil {
		inputs += h.observationInputs(old)
	}
	if in.inputs == inputs {
		return nil
	}
	joined := in.Observation
	if old != nil {
		before, err := h.stored(old)
		if err == nil {
			joined = withFlaggedOf(withAskingsOf(WithSource(joined, before.Source), before), before)
		} else if !errors.Is(err, ErrDamaged) { // which this probe mends
			return err
		}
	}
	in.inputs, in.joined, in.effective = inputs, joined, h.withAdvisories(joined, p.Tree)
	in.traced = in.own
	if in.effective != in.Observation {
		in.traced = h.traceOf(in.effective)
	}
	return nil
}

// WithSource returns o, or a copy with another probe's source if that is better than its
// own. News that the repository has gone is not overruled.
func WithSource(o *observation.Observation, other *observation.Source) *observation.Observation {
	own := o.Source
	repositoryGone := own != nil && own.Repository != nil && own.Repository.Gone
	if own.Retrieved() || repositoryGone {
		return o
	}
	if other.Retrieved() || other != nil && own == nil {
		o = new(*o)
		o.Source = other
	}
	return o
}

// withFlaggedOf returns o, or a copy with what was flagged in an earlier run of the same package. Replies
// differ from run to run, so not getting one again does not show that it is gone.
func withFlaggedOf(o, before *observation.Observation) *observation.Observation {
	flagged := before.Replies.Flagged()
	if o.Package == nil || o.Replies == nil || flagged == nil {
		return o
	}
	joined := new(*o)
	joined.Replies = o.Replies.With(flagged)
	return joined
}

// withAskingsOf returns o, or a copy with the clients' answered requests from an earlier observation of
// the same listings, for the clients that o has none for.
func withAskingsOf(o, before *observation.Observation) *observation.Observation {
	missing := slices.DeleteFunc(slices.Clone(before.Asked()), func(a observation.Asking) bool {
		return a.Listing < 0 || o.Shown(a.Client, a.Later) >= 0
	})
	if len(missing) == 0 {
		return o
	}
	joined, was, now := new(*o), before.SteadyDigests(nil), o.SteadyDigests(nil)
	joined.Askings = slices.Clone(o.Asked())
	for _, a := range missing {
		a.Listing, a.At = slices.Index(now, was[a.Listing]), cmp.Or(a.At, before.ObservedAt)
		if a.Listing >= 0 {
			joined.Askings = append(joined.Askings, a)
		}
	}
	return joined
}

// Clients returns the further clients that a deep probe should pose as, out of the popular
// ones: those that were shown something of their own, and the next in turn. A server
// that has had no deep probe gives nil.
func (h *History) Clients(popular []string) []string {
	var (
		turn int64
		last position
	)
	favoured := map[probeMode][]string{}
	for _, r := range h.releases {
		for _, p := range r.points {
			last = h.positions[p]
			if p.Deep && p.Complete {
				turn += p.Probes
				favoured[modeOf(p)] = p.Judgement.Trace.Favoured
			}
		}
	}
	if turn == 0 {
		return nil
	}
	wanted := append(last.memory.Clients(), popular[turn%int64(len(popular))])
	for _, own := range favoured {
		wanted = append(wanted, own...)
	}
	return slices.DeleteFunc(slices.Clone(popular), func(c string) bool { return !slices.Contains(wanted, c) })
}
