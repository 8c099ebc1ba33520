package policies

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/oldids"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
)

// MadeOn says what old waivers are known to have been made on.
type MadeOn bool

// A waiver covers more on the evidence that its author saw: there, its finding can only
// have grown because the rules have changed.
const (
	AnyEvidence  MadeOn = false
	SameEvidence MadeOn = true
)

// RenamedFindings maps each id that an earlier release could have given a finding of
// a case to the ids that today's rules give the same matter. A waiver of such an
// id should go on naming it, and name these as well. It is for upgrading stored
// waivers, and is much slower than judging.
//
// A carried finding is renamed in the case of the probe that found it.
func (p *Policy) RenamedFindings(c Case, madeOn MadeOn) map[string][]string {
	memo := version.Memo{Thresholds: p.settings.Thresholds}
	search := oldids.Search{SameEvidence: madeOn == SameEvidence}
	renamings := search.InObservation(memo.Facts(c.Observation))
	for _, s := range append([]Step{{Old: c.Previous, New: c.Observation}}, c.Open...) {
		if s.Old.Complete() && s.New.Complete() {
			renamings = append(renamings, search.InStep(memo.Step(s.Old, s.New), memo.Facts(s.New))...)
		}
	}
	renamed := map[string][]string{}
	for _, r := range renamings {
		now := findingID(r.Now, nil)
		for _, was := range r.Was {
			if id := findingID(was, nil); id != now {
				renamed[id] = added(renamed[id], now)
			}
		}
	}
	for _, ids := range renamed {
		slices.Sort(ids)
	}
	return renamed
}

// UpgradeWaivers returns waivers with a copy for each of today's ids that one
// from an earlier release has in a case. It is for files that may be that old, and
// searches only if some waiver names none of the case's findings.
func (p *Policy) UpgradeWaivers(waivers []Waiver, c Case, madeOn MadeOn) []Waiver {
	if len(waivers) == 0 {
		return nil
	}
	current := map[string]bool{}
	for _, f := range p.Judge(c).Findings {
		current[f.ID] = true
	}
	if !slices.ContainsFunc(waivers, func(w Waiver) bool { return !current[w.Finding] }) {
		return waivers
	}
	renamed := p.RenamedFindings(c, madeOn)
	var copies []Waiver
	for _, w := range waivers {
		for _, id := range renamed[w.Finding] {
			w.Finding = id
			copies = append(copies, w)
		}
	}
	// Of two waivers of one finding the later counts, which should be the one that names it.
	return append(copies, waivers...)
}
