package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

const injectionSurface policies.CheckID = "injection_surface"

// standings returns each probed release's standing, oldest first, and then that
// of the current release if it has no evidence.
func (b *book) standings() []store.Standing {
	all := make([]store.Standing, len(b.releases))
	for i, r := range b.releases {
		all[i] = r.standing()
	}
	b.carryApprovals(all)
	if len(all) == 0 {
		return []store.Standing{{Server: b.server.ID, State: policies.Insufficient, Reason: NotProbed()}}
	}
	if !b.hasProbed(b.current()) {
		all = append(
			all,
			store.Standing{
				Server:  b.server.ID,
				Version: b.current(),
				Target:  store.Target{Server: all[len(all)-1].Target.Server},
			},
		)
	}
	for i := range all {
		s := &all[i]
		// A new release does not send a server to the back of the queue.
		if s.Place = int64(i); i > 0 && undecided(all[i-1]) && all[i-1].WaitingSince.Before(s.WaitingSince) {
			s.WaitingSince = all[i-1].WaitingSince
		}
		b.overlay(s)
	}
	return all
}

func undecided(s store.Standing) bool {
	return s.State == policies.Fail && !s.Approved || s.State == policies.Review && s.RestsOn == 0
}

func (r release) standing() store.Standing {
	p, newest := r.deciding(), r.newest()
	j := p.Judgement
	s := store.Standing{
		Server: p.Server, Version: r.version, Seq: p.Seq, State: j.State, Reason: j.Reason, Score: j.Score, Grade: j.Grade,
		Approved: j.Approved, Digest: p.Digest, Integrity: p.Integrity, ObservedAt: newest.LastSeen,
		Headline: j.Headline, WaitingSince: p.FirstSeen,
	}
	dated := false // by a probe that got as far as the package
	for _, other := range r.points {
		s.Target = cmp.Or(other.Judgement.Facts.Target, s.Target)
		// Other bytes under an old version are as young as our first sight of them.
		switch same := other.Integrity == newest.Integrity || other.Integrity == ""; {
		case r.version == "":
		case !same:
			s.ReleasedAt, dated = newest.FirstSeen, true
		case s.ReleasedAt.IsZero(), other.Integrity != "" && !dated:
			dated = other.Integrity != ""
			s.ReleasedAt = releasedAt(other)
		}
	}
	entries := r.entries()
	if step := entries[len(entries)-1].step(); step != nil {
		s.Verdict = step.Judgement.Verdict
	}
	return s
}

// releasedAt returns when a point's release came out. An entry in the MCP
// registry is no older than the package that it names.
func releasedAt(p *store.Point) time.Time {
	at := cmp.Or(p.PublishedAt, p.FirstSeen)
	if packaged := cmp.Or(p.Judgement.Facts.PackagedAt, p.FirstSeen); p.Integrity != "" && packaged.After(at) {
		return packaged
	}
	return at
}

// carryApprovals gives each standing the approval that it rests on. An approval
// covers later releases that bring no finding beyond those which it accepted. It
// also vouches for the server's passes. Neither holds across a change of hands.
func (b *book) carryApprovals(standings []store.Standing) {
	approvals := map[string][]store.Decision{}
	for _, d := range b.decisions {
		if d.Kind == store.Approval && d.Revoked == nil && b.bySeq[d.Point] != nil {
			approvals[d.Version] = append(approvals[d.Version], d)
		}
	}
	var (
		holder    hands
		latest    store.Decision
		accepted  map[string]bool
		unvouched []*store.Standing
		waived    = b.everWaived()
	)
	for i, r := range b.releases {
		own := approvals[r.version]
		if since := holder.changedAt(r); since != 0 {
			latest, accepted, unvouched = store.Decision{}, nil, nil
			own = slices.DeleteFunc(own, func(d store.Decision) bool { return d.Point < since })
		}
		if len(own) > 0 {
			latest, accepted = own[len(own)-1], b.acceptedBy(own)
		}
		s := &standings[i]
		switch {
		case s.State == policies.Pass:
			unvouched = append(unvouched, s)
		case s.State == policies.Review && r.within(accepted, waived):
			s.RestsOn, s.RestsOnVersion = latest.ID, latest.Version
		case s.Approved && !r.within(accepted, waived):
			s.Approved = false
		}
		if latest.Kind != "" {
			for _, pass := range unvouched {
				pass.RestsOn, pass.RestsOnVersion = latest.ID, latest.Version
			}
			unvouched = nil
		}
	}
}

// acceptedBy returns the ids of the findings that some approvals accepted, by today's rules.
func (b *book) acceptedBy(approvals []store.Decision) map[string]bool {
	accepted := map[string]bool{}
	for _, d := range approvals {
		j, ids := b.bySeq[d.Point].Judgement, d.Accepts
		if ids == nil {
			ids = j.Counting
		}
		for _, id := range ids {
			accepted[id], accepted[cmp.Or(j.Trace.Renamed[id], id)] = true, true
		}
	}
	return accepted
}

// everWaived returns the ids of the findings that have had a waiver, ended or not.
func (b *book) everWaived() map[string]bool {
	waived := map[string]bool{}
	for _, d := range b.decisions {
		if d.Kind == store.Waiver {
			waived[b.waivedToday(d)] = true
		}
	}
	return waived
}

// within reports whether every way of probing the release found nothing that counts
// but what was accepted. Approved evidence too can gain a finding, such as an advisory,
// or one whose waiver has ended.
func (r release) within(accepted, waived map[string]bool) bool {
	return !slices.ContainsFunc(r.live(), func(p *store.Point) bool {
		return slices.ContainsFunc(p.Judgement.Counting, func(id string) bool {
			return !accepted[id] && (waived[id] || !approvedAsItStands(p.Judgement, id))
		})
	})
}

// approvedAsItStands holds for the flags of approved evidence, and for what its
// text says. The id of the latter moves with any clock in that text.
func approvedAsItStands(j store.Judgement, id string) bool {
	for _, found := range j.Trace.Found {
		if found.Finding.ID == id && found.Finding.Check == injectionSurface {
			return j.Approved
		}
	}
	return j.Approved && slices.Contains(j.Flags, id)
}

// hands is who is known to publish a server, and whether with provenance.
type hands struct {
	publisher string
	attested  bool
}

// changedAt moves on to a release, and returns its last point that has a new
// publisher or has lost provenance, or 0.
func (h *hands) changedAt(r release) (seq int64) {
	for _, p := range r.points {
		facts := p.Judgement.Facts
		// A package that is not shown to have provenance has lost it, whatever else its registry leaves out.
		now := hands{cmp.Or(facts.Publisher, h.publisher), *cmp.Or(facts.Attested, new(h.attested && p.Integrity == ""))}
		if h.publisher != "" && now.publisher != h.publisher || h.attested && !now.attested {
			seq = p.Seq
		}
		*h = now
	}
	return seq
}
