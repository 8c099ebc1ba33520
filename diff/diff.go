package diff

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Side is an observation with the parsed view of each of its listings.
type Side struct {
	*observation.Observation
	Surfaces []observation.Surface
}

// Parse makes an observation ready to compare.
func Parse(o *observation.Observation) Side {
	s := Side{Observation: o}
	for _, l := range o.Listings {
		s.Surfaces = append(s.Surfaces, l.Manifest.Parse())
	}
	return s
}

// Result is everything that differs between two observations.
type Result struct {
	// Manifest, Release and Behaviour hold one change for each place edited:
	// see [Group]. Manifest has those in replies too, and is empty only if the two mean the same.
	Manifest, Release, Behaviour []Change
	// Tools pairs each tool that was added or edited with what it was before.
	Tools []Pair
	// Gains are what the packages of the tree gained. Their changes are in Release too.
	Gains []Gain
}

// Pair is one item on both sides. Either may have an absent Value.
type Pair struct{ Old, New observation.Item }

// Between compares two observations.
//
// Listings are compared like with like. What a client with MCP Apps is shown counts
// only when both probes asked as one, and a deep probe's further listings when both were deep. What changes by itself, such as the
// time in a description, is no difference.
func Between(before, after Side) Result {
	var r Result
	seen, volatile := map[[3]string]bool{}, volatileIn(before, after)
	pairs := listingPairs(before, after)
	for n, pair := range pairs {
		var m manifest
		now := after.Surfaces[pair[1]]
		m.compare(volatile.Reconcile(before.Surfaces[pair[0]], now, before.ObservedAt, after.ObservedAt), now)
		r.Tools = append(r.Tools, m.tools...)
		if len(pairs) == 1 {
			r.Manifest = m.changes
			break
		}
		for _, c := range m.changes {
			key := [3]string{string(c.Path), c.Summary, c.After.String()}
			if n > 0 && seen[key] {
				continue
			}
			seen[key] = true
			if n > 0 {
				note := " (" + circumstances(before.Listings[pair[0]], after.Listings[pair[1]]) + ")"
				c.Summary += note
				c.what = ""
			}
			r.Manifest = append(r.Manifest, c)
		}
	}
	r.Manifest = append(r.Manifest, replies(before.Observation, after.Observation)...)
	r.Release = release(before.Observation, after.Observation)
	r.Gains = gains(before.Tree, after.Tree)
	for _, g := range r.Gains {
		r.Release = append(r.Release, g.Change)
	}
	r.Behaviour = behaviour(before.Observation, after.Observation)
	return r
}

// manifest gathers the changes between two surfaces.
type manifest struct {
	changes  []Change
	tools    []Pair
	patterns patternEffects
}

func (m *manifest) compare(before, after observation.Surface) {
	subjects := []Subject{Tool, Prompt, Resource, Template, Skill}
	oldLists := before.Lists()
	// A bare saved list says nothing of the other lists, rather than that they are empty.
	bare := func(s observation.Surface, l observation.Items) bool {
		return !s.Opening.Get("capabilities").Exists() && len(l.All) == 0
	}
	for i, now := range after.Lists() {
		was := oldLists[i]
		mixed := before.Opening.Exists() != after.Opening.Exists()
		unstated := i > 0 && mixed && (bare(before, was) || bare(after, now))
		if was.Known && now.Known && !unstated {
			for _, pair := range Match(was.All, now.All) {
				m.item(subjects[i], pair)
			}
		}
	}
	if before.Opening.Exists() && after.Opening.Exists() {
		m.changes = append(m.changes, m.edits(observation.Item{}, before.Comparable().Canonical(),
			after.Comparable().Canonical())...)
	}
}

func (m *manifest) item(subject Subject, p Pair) {
	whole := Change{Kind: kindOf(p.Old.Value, p.New.Value), Subject: subject, Before: p.Old.Value, After: p.New.Value}
	item, start := p.New, len(m.changes)
	if whole.Kind == Removed {
		item = p.Old
	}
	whole.Path, whole.Item, whole.Name = item.Path, item.Path, item.Name
	if whole.Kind != Changed {
		whole.Summary = string(subject) + " " + shown(item.Name) + " " + string(whole.Kind)
		m.changes = append(m.changes, whole)
	} else if !equal(p.Old.Value, p.New.Value) {
		was, now := p.Old.Value.Canonical(), p.New.Value.Canonical()
		if p.Old.Name != p.New.Name {
			whole.Kind, whole.Before, whole.After = Renamed, observation.Text(p.Old.Name), observation.Text(p.New.Name)
			whole.Summary = string(subject) + " " + shown(p.Old.Name) + " renamed to " + shown(p.New.Name)
			m.changes = append(m.changes, whole)
			was, now = unnamed(observation.Item{Name: p.Old.Name, Value: was}),
				unnamed(observation.Item{Name: p.New.Name, Value: now})
		}
		m.changes = append(m.changes, m.edits(item, was, now)...)
	}
	if subject == Tool && whole.Kind != Removed && len(m.changes) > start {
		m.tools = append(m.tools, p)
	}
}

// Edits lists the changes between two versions of one tool.
func Edits(p Pair) []Change {
	var m manifest
	m.item(Tool, p)
	return m.changes
}

// equal compares two values as they are spelled. It is on the path of every
// item, where reflection would cost most of a comparison.
func equal(a, b observation.Value) bool {
	if a.Type != b.Type || a.Text != b.Text {
		return false
	}
	return slices.EqualFunc(a.Items, b.Items, equal) &&
		slices.EqualFunc(a.Members, b.Members, func(x, y observation.Member) bool {
			return x.Key == y.Key && equal(x.Value, y.Value)
		})
}
