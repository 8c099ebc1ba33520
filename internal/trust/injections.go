package trust

import (
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies"
)

// failedProbeInjections follows the injections that only failed probes saw, in the instructions
// or on a first page. A failed probe is no step, so it raises no rug-pull. But if the
// server had listed before, it has turned hostile, and that stays a finding after the injection is removed.
type failedProbeInjections struct {
	failed []*Point
	// listedBefore is set once any release has given a tool list.
	listedBefore bool
	// accepted holds the ids of the findings that some approver has had before them.
	accepted, waived map[string]bool
}

func (h *History) newFailedProbeInjections() failedProbeInjections {
	t := failedProbeInjections{accepted: map[string]bool{}, waived: idsOf(h.waivers())}
	for _, r := range h.releases {
		if len(r.approvals) == 0 || h.isDenied(r) {
			continue
		}
		for _, d := range r.approvals {
			for _, id := range d.Accepts {
				t.accepted[id] = true
			}
		}
	}
	return t
}

// note keeps those of a release's failed probes that found something after a list had been read.
func (t *failedProbeInjections) note(r *release) {
	for _, p := range r.points {
		if p.Complete || len(p.Judgement.Trace.Found) == 0 {
			continue
		}
		if t.listedBefore || r.firstListed() < p.Seq {
			t.failed = append(t.failed, p)
		}
	}
	t.listedBefore = t.listedBefore || r.hasList()
}

// addRemoved adds to a complete point's carried findings the injections that are gone
// from it, and that nobody has approved since. It follows only the latest few.
func (t *failedProbeInjections) addRemoved(carried []policies.Carried, p *Point) []policies.Carried {
	if len(t.failed) == 0 {
		return carried
	}
	present := map[string]bool{}
	for _, found := range p.Judgement.Trace.Found {
		present[found.Finding.ID] = true
	}
	for _, c := range carried {
		present[c.Finding.ID] = true
	}
	most := len(present) + maxOpen
	for _, failed := range slices.Backward(t.failed) {
		if len(present) >= most {
			break
		}
		if failed.Version == p.Version && failed.Touched > p.Touched {
			continue
		}
		for _, found := range failed.Judgement.Trace.Found {
			f := found.Finding
			graveInjection := isInjection(f) && f.Severity.AtLeast(policies.High)
			if !graveInjection || present[f.ID] || t.waived[f.ID] {
				continue
			}
			present[f.ID] = true
			// Each turn has an id of its own, so that approving one does not approve the next.
			f.ID = fingerprint(f.ID, fmt.Sprint(failed.Touched))[:shortHash]
			f.Severity, f.Earlier = policies.Medium, new(visitOf(failed).Earlier)
			f.Message += " A probe saw this before it failed, and it has been taken back since."
			if !t.accepted[f.ID] {
				carried = append(carried, policies.Carried{Finding: f})
			}
		}
	}
	return carried
}

func isInjection(f policies.Finding) bool { return f.Check == "injection_surface" }
