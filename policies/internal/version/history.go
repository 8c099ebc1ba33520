package version

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// history holds each rule's hits: those of the observation's own step, then
// those of earlier steps that are still present.
type history map[string][]rule.Hit

func historyOf(f *rule.Facts) history {
	memo := rule.Shared(f, func(f *rule.Facts) *Memo { return &Memo{Thresholds: f.Thresholds} })
	hits, now := history{}, memo.side(f.Observation)
	hits.withinSession(now)
	if f.Complete() && f.Previous.Complete() {
		for id, hit := range memo.Step(f.Previous, f.Observation).Hits() {
			hits[id] = append(hits[id], hit)
		}
	}
	if !f.Listed() && f.Previous.Complete() {
		// A failed boot or an empty list neither clears a flag nor revives one that had gone.
		now = memo.side(f.Previous)
	}
	for i, open := range slices.Backward(f.Open) {
		if open.Old.Complete() && open.New.Complete() {
			hits.follow(&f.Open[i], newLater(now, memo.Step(open.Old, open.New)))
		}
	}
	if f.Backlog > 0 {
		count := words.Count(f.Backlog, "older change")
		hits[backlog] = []rule.Hit{{Key: count, Message: "besides these, nobody has reviewed " + count}}
	}
	return hits
}

// follow adds what is left of an earlier step. Of a rug-pull that has been taken
// back, what is left is that it happened.
func (h history) follow(step *rule.Step, l *later) {
	const longestGone = 4000
	raised, followed := byRule(l.step.Flags), new(*step)
	followed.Gone = ""
	isGone := func(f Flag) bool {
		name := fmt.Sprintf("%.6x ", sha256.Sum256(fmt.Append(nil, f.Rule, f.Path, f.Identity)))
		if !strings.Contains(step.Gone, name) && (!l.Complete() || l.keeps(f)) {
			return false
		}
		if len(followed.Gone) < longestGone {
			followed.Gone += name
		}
		return true
	}
	for _, e := range entries() {
		flags := raised[e.id]
		if e.weight == Remark || len(flags) == 0 {
			continue
		}
		present := slices.DeleteFunc(slices.Clone(flags), isGone)
		id, hit := e.id, hitOf(flags, flags, "")
		switch {
		case len(present) > 0:
			hit = hitOf(flags, present, when(" (since ", step.New, ")"))
		case e.weight == RugPull:
			id = pastRugPull
			hit.Message = "a rug-pull" + when(" (", step.New, ")") + " has been taken back: " + hit.Message
			hit.Recalls = rule.Identity{Rule: e.id, Severity: hit.Severity, Key: hit.Key}
			hit.Key = TakenBack(hit.Recalls).Key
		default:
			continue
		}
		hit.Step = followed
		h[id] = append(h[id], hit)
	}
}

// TakenBack returns the identity that a rug-pull's finding has once it is gone.
func TakenBack(rugPull rule.Identity) rule.Identity {
	return rule.Identity{Rule: pastRugPull, Severity: rugPull.Severity, Key: rugPull.Rule + rugPull.Key}
}

// withinSession adds the rug-pulls between what a client was shown at first and
// later in its session. An injection is a finding there by its own rule.
func (h history) withinSession(now *side) {
	alone := func(i int) *side {
		o := &observation.Observation{Kind: observation.KindList, ObservedAt: now.ObservedAt, Listings: now.Listings[i : i+1]}
		return newSide(&rule.Facts{Observation: o, Surfaces: now.Surfaces[i : i+1]})
	}
	for i, l := range now.Listings {
		first := now.Shown(l.Client, false)
		relisted := l.Later && first >= 0 && now.Surfaces[i].Tools.Known
		if !relisted || now.facts.Steady()[i] == now.facts.Steady()[first] {
			continue
		}
		for id, flags := range byRule(analyse(alone(first), alone(i)).Flags) {
			if weights()[id] == RugPull && id != injectionAdded {
				h[id] = append(h[id], hitOf(flags, flags, " (within one session)"))
			}
		}
	}
}

// when names the release or the time of an observation, between two texts.
func when(before string, o *observation.Observation, after string) string {
	switch {
	case o.Version != "":
		return before + words.Clip(o.Version, 40) + after
	case o.ObservedAt.IsZero():
		return ""
	}
	return before + o.ObservedAt.UTC().Format("2006-01-02 15:04") + " UTC" + after
}
