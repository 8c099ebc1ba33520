package trust

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies"
)

// An approval covers another release only if that was compared with the approved one,
// reaches no further, and has no finding beyond those which the approver accepted. A
// later release is compared step by step, through its parents. An earlier one is
// compared with the approved one directly.

// Grant is the approval that a release rests on.
type Grant struct {
	Decision int64 `json:"decision"`
	// Version is the release that was approved.
	Version string `json:"version,omitempty"`
}

// coverage is what a release passes on to those that follow it.
type coverage struct {
	// approval is nil if none carries, and accepted holds the ids of the findings that it does.
	approval *Grant
	accepted map[string]bool
	owner    ownership
}

// ownership is who is known to stand behind a server.
type ownership struct {
	publisher string
	attested  bool
	// pkg is the package that an entry names.
	pkg string
}

// ownershipAfter returns the ownership once a point is known, and whether the owner has changed.
func (h *History) ownershipAfter(o ownership, p *Point) (ownership, bool) {
	j := p.Judgement
	next := ownership{publisher: cmp.Or(j.Publisher, o.publisher), pkg: cmp.Or(h.targetOf(p).Server, o.pkg)}
	if j.Attested != nil {
		next.attested = *j.Attested
	} else if p.Integrity == "" {
		next.attested = o.attested // the probe never got as far as the package
	}
	publisherChanged := o.publisher != "" && next.publisher != o.publisher
	packageChanged := o.pkg != "" && next.pkg != o.pkg
	lostProvenance := o.attested && !next.attested
	return next, publisherChanged || packageChanged || lostProvenance
}

// carryApprovals gives each release the approval that it rests on, if there is one.
func (h *History) carryApprovals() error {
	for _, r := range h.releases {
		r.coverage = h.coverageOf(r)
		if c := r.coverage; c.approval != nil && h.hasOnlyAccepted(r, c.accepted) {
			r.grant = c.approval
		}
	}
	var later *release
	for _, r := range slices.Backward(h.releases) {
		if len(r.approvals) > 0 {
			later = r
		} else if later != nil && r.coverage.approval == nil {
			if err := h.coverFrom(later, r); err != nil {
				return err
			}
		}
		h.coverAsPackage(r)
	}
	return nil
}

// coverageOf follows a release's parent, unless the release has another owner or has been approved itself.
func (h *History) coverageOf(r *release) coverage {
	var c coverage
	if r.parent != nil {
		c = r.parent.coverage
	}
	own := slices.Clone(r.approvals)
	for _, step := range append(slices.Clip(r.unlisted), r) {
		for _, p := range step.points {
			owner, changed := h.ownershipAfter(c.owner, p)
			c.owner = owner
			if changed {
				c.approval, c.accepted = nil, nil
			}
			if changed && step == r {
				own = slices.DeleteFunc(own, func(d Decision) bool { return d.Point < p.Seq })
			}
		}
	}
	if len(own) == 0 {
		return c
	}
	c.approval, c.accepted = nil, map[string]bool{}
	if h.isDenied(r) {
		return c
	}
	for _, d := range own {
		c.approval = &Grant{Decision: d.ID, Version: d.Version}
		for _, id := range d.Accepts {
			c.accepted[id] = true
		}
	}
	return c
}

// coverFrom gives an earlier release the approval of a later one, if it reaches no further.
func (h *History) coverFrom(approved, r *release) error {
	c := approved.coverage
	if c.approval == nil || !h.hasOnlyAccepted(r, c.accepted) {
		return nil
	}
	baseline := h.bySeq[approved.approvals[len(approved.approvals)-1].Point]
	if _, changed := h.ownershipAfter(r.coverage.owner, baseline); changed {
		return nil
	}
	lists := r.live()
	for _, p := range lists {
		from := baseline
		for _, d := range approved.approvals {
			if modeOf(h.bySeq[d.Point]) == modeOf(p) {
				from = h.bySeq[d.Point]
			}
		}
		if err := h.compare(&p.Judgement.FromApproved, from, p); err != nil {
			return err
		}
		if p.Judgement.FromApproved.flagged() {
			return nil
		}
	}
	if len(lists) > 0 {
		r.grant = c.approval
	}
	return nil
}

// coverAsPackage gives an entry its package's approval, if that or the entry's own
// accepts whatever the entry adds.
func (h *History) coverAsPackage(r *release) {
	_, named := h.packageOf(r.newest())
	if named == nil || !IsEntry(h.Server) {
		return
	}
	accepted := map[string]bool{}
	maps.Copy(accepted, r.coverage.accepted)
	maps.Copy(accepted, named.coverage.accepted)
	// The package's own findings are checked in its own history.
	for _, p := range h.packagePoints(r.newest()) {
		for _, id := range p.Judgement.Counting {
			accepted[id] = named.grant != nil
		}
	}
	r.grant = nil
	if h.hasOnlyAccepted(r, accepted) {
		r.grant = cmp.Or(named.grant, r.coverage.approval)
	}
}

// hasOnlyAccepted reports whether nothing counts against a release but what was accepted. Approved
// evidence too can gain a finding, such as an advisory, or one whose waiver has ended.
func (h *History) hasOnlyAccepted(r *release, accepted map[string]bool) bool {
	for _, p := range r.live() {
		for _, id := range p.Judgement.Counting {
			if !accepted[id] && (!isApprovedText(p.Judgement, id) || h.wasWaived(id)) {
				return false
			}
		}
	}
	return true
}

// isApprovedText holds for what the listings of approved evidence say. The id of such a
// finding moves with any clock in that text.
func isApprovedText(j Judgement, id string) bool {
	if !j.Approved {
		return false
	}
	for _, found := range j.Trace.Found {
		if found.Finding.ID == id {
			return isInjection(found.Finding) && !found.InReply()
		}
	}
	return false
}

// Approvable returns the points that an approval of a release covers, the main one first.
// digest, or a long enough start of its hash, names the evidence that the reviewer saw.
// Without it, the newest is approved.
func (h *History) Approvable(ref Ref, digest string) ([]*Point, error) {
	p, err := h.Find(ref)
	if err != nil {
		return nil, err
	}
	lists := h.release(p.Version).latestLists()
	slices.Reverse(lists)
	if len(lists) == 0 {
		return nil, Refuse(Invalid, "%s has no complete tool list, so there is nothing to approve",
			Ref{Server: h.Server, Version: p.Version})
	}
	if digest == "" {
		return lists, nil
	}
	return coveredBy(lists, digest)
}

// coveredBy returns the list that a digest names, then the others whose flags its reader has seen as well.
func coveredBy(lists []*Point, digest string) ([]*Point, error) {
	moved := func(p *Point) error {
		return Refuse(Outdated, "the newest evidence for %s is %s, not the one named: read it before approving",
			Ref{Server: p.Server, Version: p.Version}, ShortDigest(p.Digest))
	}
	i := slices.IndexFunc(lists, func(p *Point) bool { return NamesDigest(digest, p.Digest) })
	if i < 0 {
		return nil, moved(lists[0])
	}
	seen := lists[i]
	covered := []*Point{seen}
	for _, p := range lists {
		step := p.Judgement.Judged
		sameList := p.ManifestDigest == seen.ManifestDigest || step.sameLists() && step.From == seen.Seq
		if p.Seq > seen.Seq && !sameList && !p.Judgement.Approved {
			return nil, moved(p)
		}
		unseen := func(flag string) bool { return !slices.Contains(seen.Judgement.Flags, flag) }
		if p != seen && !slices.ContainsFunc(p.Judgement.Flags, unseen) {
			covered = append(covered, p)
		}
	}
	return covered, nil
}

// Approve adds the approval of some points, and returns that of the first.
func (h *History) Approve(points []*Point, sig Signature) Decision {
	approvals := make([]Decision, len(points))
	for i, p := range points {
		approvals[i] = h.Sign(Decision{
			Kind: Approval, Subject: p.Digest, Version: p.Version, Point: p.Seq, Accepts: Acceptable(p),
		}, sig)
	}
	return approvals[0]
}

// Acceptable returns the findings that an approval of a point accepts, never nil. What a
// change raised is cleared, not accepted: the same change made again counts again.
func Acceptable(p *Point) []string {
	return slices.DeleteFunc(append([]string{}, p.Judgement.Counting...), func(id string) bool {
		return slices.Contains(p.Judgement.Flags, id)
	})
}

// Objections returns the findings that keep any of some points from passing, never nil.
func (h *History) Objections(points []*Point) ([]policies.Finding, error) {
	return h.countingFindings(points, false)
}

// ApprovalOf returns the approval in force of a point's very evidence, or nil. Evidence
// that has gained a finding since is to be approved again.
func (h *History) ApprovalOf(p *Point) *Decision {
	r := h.release(p.Version)
	if !p.Judgement.Approved || r.deciding() == p && r.grant == nil {
		return nil
	}
	for _, d := range slices.Backward(r.approvals) {
		if h.bySeq[d.Point].Digest == p.Digest {
			return &d
		}
	}
	return nil
}
