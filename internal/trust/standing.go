package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Standing is all that the facts say of one release. It depends on no setting, and on
// the clock only as [History.ValidUntil] says, so it can be cached.
type Standing struct {
	Server  string `json:"server"`
	Version string `json:"version,omitempty"`
	// Current is set for the release that represents its server.
	Current bool `json:"current,omitempty"`
	// Number rises with the version. Rank counts, from 1, the releases that the bare name
	// falls back to in turn, and is 0 for the others.
	Number int `json:"number,omitempty"`
	Rank   int `json:"rank,omitempty"`
	// Indirect is set if the server is known only through entries that name it.
	Indirect bool `json:"indirect,omitempty"`

	// Point decided the state. It is 0 for a release with no evidence.
	Point     int64                `json:"point,omitempty"`
	State     policies.State       `json:"state"`
	Reason    *observation.Failure `json:"reason,omitempty"`
	Score     *int                 `json:"score,omitempty"`
	Grade     *string              `json:"grade,omitempty"`
	Verdict   policies.Verdict     `json:"verdict,omitempty"`
	Digest    string               `json:"digest,omitempty"`
	Integrity string               `json:"integrity,omitempty"`
	// Headline says in one line what there is to review. It may quote the server.
	Headline string `json:"headline,omitempty"`
	// Culprit is a dependency that is known to be malicious.
	Culprit string `json:"culprit,omitempty"`
	// Listed is set if the release has ever given a tool list.
	Listed bool `json:"listed,omitempty"`
	// Replaced is set if the registry now offers other bytes than were probed.
	Replaced bool `json:"replaced,omitempty"`

	// OldEvidence is set until an earlier release of mcpsonde's probe has been made again.
	OldEvidence *OldEvidence `json:"old_evidence,omitempty"`

	ObservedAt time.Time `json:"observed_at,omitzero"`
	// Doubted is set when the clock has been put back since then.
	Doubted bool `json:"doubted,omitempty"`
	// ReleasedAt is when the last of its tree came out. WaitingSince is when the server last
	// ceased to be fine, if this release is not.
	ReleasedAt   time.Time `json:"released_at,omitzero"`
	WaitingSince time.Time `json:"waiting_since,omitzero"`

	// Tree is the latest. CheckedAt is when OSV last answered about it, and Advised
	// identifies what it said. Unanswered is set if it has failed to answer since.
	Tree       string    `json:"tree,omitempty"`
	CheckedAt  time.Time `json:"checked_at,omitzero"`
	Advised    string    `json:"advised,omitempty"`
	Unanswered bool      `json:"unanswered,omitempty"`

	// Trees counts those that it has had.
	Trees int `json:"trees,omitempty"`

	Denial *Ban `json:"denial,omitempty"`
	// Approval is the one that covers it. Approved is set if that is of its very evidence,
	// and TreeApproved if a person has approved this release with this tree.
	Approval     *Grant `json:"approval,omitempty"`
	Approved     bool   `json:"approved,omitempty"`
	TreeApproved bool   `json:"tree_approved,omitempty"`

	// Package is the standing of what an entry in the MCP registry names.
	Package *Standing `json:"package,omitempty"`
}

// OldEvidence marks a release that was examined less thoroughly than it would be today.
type OldEvidence struct {
	// Obstacle says why the daemon cannot probe it again by itself, or is "".
	Obstacle string `json:"obstacle,omitempty"`
}

// Message says what is to be done about it.
func (o OldEvidence) Message() string {
	if o.Obstacle == "" {
		return "An earlier mcpsonde examined less of it. A running daemon probes it again."
	}
	return "An earlier mcpsonde examined less of it, and the daemon cannot probe it again: " + o.Obstacle + "."
}

// NoteUnrepeatable records that the daemon cannot make a release's last probe again.
func (h *History) NoteUnrepeatable(version, cause string) {
	if h.unrepeatable[version] != cause {
		h.Add(Fact{Kind: Unrepeatable, Version: version, Cause: cause})
	}
}

// NotProbed is the reason that a server or release has no evidence at all.
func NotProbed() *observation.Failure {
	return &observation.Failure{
		Code:    observation.NotProbed,
		Message: "it has not been probed",
		Hint:    "Probe it with `mcpsonde probe`, or watch it.",
	}
}

// Unprobed returns the standing of a release of which nothing at all is known.
func Unprobed(server, version string) Standing {
	return Standing{Server: server, Version: version, State: policies.Insufficient, Reason: NotProbed()}
}

// Standings returns that of each probed release, and of the current one if it has no
// evidence. A server that nobody has probed or decided on has none.
func (h *History) Standings() []Standing {
	ownDecision := slices.ContainsFunc(h.decisions, func(d Decision) bool {
		return d.Server == h.Server && d.Kind.bearsOnStanding()
	})
	if len(h.Points) == 0 && !ownDecision {
		return nil
	}
	var all []Standing
	waitingSince := map[*release]time.Time{}
	candidates, current := h.candidates(), h.Current()
	for _, r := range h.releases {
		s := h.standingOf(r)
		// A server that already waits for review keeps its place in the queue when a new release arrives.
		if since, waiting := waitingSince[r.parent]; waiting && since.Before(s.WaitingSince) {
			s.WaitingSince = since
		}
		unapprovedFailure := s.State == policies.Fail && !s.Approved
		unapprovedReview := s.State == policies.Review && s.Approval == nil
		if unapprovedFailure || unapprovedReview {
			waitingSince[r] = s.WaitingSince
		}
		if i := slices.Index(candidates, r); i >= 0 {
			s.Rank = i + 2 // the first is kept for a current release with no evidence
		}
		all = append(all, s)
	}
	if !slices.ContainsFunc(all, func(s Standing) bool { return s.Version == current }) {
		awaited := h.standingOfUnprobed(current)
		awaited.Number, awaited.Rank = len(all), 1
		all = append(all, awaited)
	}
	indirect := !ownDecision && !slices.ContainsFunc(h.Points, func(p *Point) bool { return !p.ThroughEntry() })
	for i := range all {
		all[i].Current, all[i].Indirect = all[i].Version == current, indirect
	}
	return all
}

// Standing returns that of a release, probed or not, or of the current one if version is "".
func (h *History) Standing(version string) Standing {
	if version == "" {
		version = h.Current()
	}
	if r := h.release(version); r != nil {
		return h.standingOf(r)
	}
	return h.standingOfUnprobed(version)
}

func (h *History) standingOfUnprobed(version string) Standing {
	s := Unprobed(h.Server, version)
	if len(h.Points) > 0 && version == h.Current() {
		s.Reason = h.unavailable[version].reason(false)
	}
	if len(h.malwareOf(version).Found) > 0 {
		s.State, s.Headline = policies.Fail, "It is known malware."
	}
	s.Denial = h.banOfUnprobed(version)
	return s
}

func (h *History) standingOf(r *release) Standing {
	s := h.standingByEvidence(r)
	if s.Tree != "" {
		lines := r.lines()
		s.Trees, s.ReleasedAt = len(lines), r.releasedWith(lines[len(lines)-1])
	}
	n := h.unavailable[r.version]
	if n.kind == "" && h.namesOtherBytes(r) {
		n.kind = Replaced
	}
	if pkg, named := h.packageOf(r.newest()); n.kind == "" && named != nil && !IsEntry(h.Server) {
		n = pkg.unavailable[named.version]
	}
	s.Replaced = n.kind == Replaced || s.Package != nil && s.Package.Replaced
	if n.kind != "" && s.State != policies.Fail {
		s.State, s.Reason, s.Score, s.Grade = policies.Insufficient, n.reason(true), nil, nil
		s.Approval, s.Approved = nil, false
	}
	return s
}

// standingByEvidence leaves out whether the evidence still counts for the release.
func (h *History) standingByEvidence(r *release) Standing {
	deciding, newest := r.deciding(), r.newest()
	j := deciding.Judgement
	s := Standing{
		Server: h.Server, Version: r.version, Number: r.number, Listed: r.hasList(),
		Point: deciding.Seq, State: j.State, Reason: j.Reason, Score: j.Score, Grade: j.Grade,
		Digest: deciding.Digest, Integrity: deciding.Integrity, Headline: j.Headline, Culprit: j.Culprit,
		ObservedAt: newest.LastSeen, Doubted: newest.Doubted, ReleasedAt: r.releasedAt(), WaitingSince: deciding.FirstSeen,
		Tree: newest.Tree, Advised: newest.Judgement.Advised, CheckedAt: newest.Judgement.CheckedAt,
		Unanswered: awaitsOSV(newest),
		Approval:   r.grant,
	}
	if step := r.latestLine().gravestStep(); step != nil {
		s.Verdict = step.Judgement.Shown.Verdict
	}
	for _, p := range []*Point{newest, r.lastProbed(), r.lastInstalled()} {
		if s.Denial == nil {
			s.Denial = h.banOf(p)
		}
	}
	s.Approved = j.Approved && (r.grant != nil || s.State == policies.Pass || s.Denial != nil)
	s.TreeApproved = slices.ContainsFunc(r.approvals, func(d Decision) bool { return h.bySeq[d.Point].Tree == s.Tree })
	if newest.Judgement.OldEvidence {
		s.OldEvidence = &OldEvidence{Obstacle: h.unrepeatable[r.version]}
	}
	if s.Unanswered && s.CheckedAt.IsZero() {
		s.CheckedAt = h.excused[s.Tree]
	}
	if pkg, named := h.packageOf(newest); named != nil && IsEntry(h.Server) {
		s.Package = new(pkg.standingOf(named))
		s.TreeApproved = s.TreeApproved || s.Package.TreeApproved && s.Package.Tree == s.Tree
		s.Approved = s.Approved && (len(r.approvals) > 0 || s.Package.Approved)
	}
	return s
}

// lastInstalled returns the latest point whose tree is known, or else the newest.
func (r *release) lastInstalled() *Point {
	last := r.newest()
	for _, p := range r.points {
		if p.Tree != "" && (last.Tree == "" || p.Touched > last.Touched) {
			last = p
		}
	}
	return last
}

// namesOtherBytes holds if an entry's release has come to stand for something that it was not probed as.
func (h *History) namesOtherBytes(r *release) bool {
	probed := r.newest()
	if !IsEntry(h.Server) || probed.Integrity == "" {
		return false
	}
	now, then := h.NamedBy(r.version), h.targetOf(probed)
	if now.Server != then.Server || !SameVersion(now.Server, now.Version, then.Version) {
		return true
	}
	_, named := h.packageOf(probed)
	return named != nil && named.newest().Integrity != "" && named.newest().Integrity != probed.Integrity
}

// reason says why the evidence does not count for a release.
func (n unavailability) reason(probedBefore bool) *observation.Failure {
	if n.kind == Gone {
		return &observation.Failure{
			Code: observation.Withdrawn, Message: "its registry has withdrawn it: " + n.cause,
			Hint: "Find out why before anyone runs a copy of it. Registries also remove malware this way.",
		}
	}
	reason := NotProbed()
	switch {
	case n.kind == Replaced:
		reason.Message = "its registry now serves other bytes than were probed, and these have not been probed yet"
	case probedBefore:
		reason.Message = "it can no longer be probed"
	default:
		reason.Message = "this release is what installers now get, and it has not been probed yet"
	}
	if n.cause != "" {
		reason.Message += ": " + n.cause
		reason.Hint = "The daemon goes on trying. Earlier releases keep their own states."
	}
	return reason
}
