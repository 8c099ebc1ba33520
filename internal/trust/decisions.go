package trust

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/policies"
)

// DecisionKind says what an operator decided.
type DecisionKind string

// The kinds of decision, and what the subject of each is.
const (
	Approval DecisionKind = "approval" // the digest of the evidence
	Waiver   DecisionKind = "waiver"   // a finding's id
	Denial   DecisionKind = "denial"   // the server's id, with the version if it is of one release
	// ToolDenial changes no answer, and only has guards withhold a tool: see tools.go.
	ToolDenial DecisionKind = "tool_denial" // the tool's name
	// Dismissal and Hiding only tidy the review queue: see queue.go.
	Dismissal DecisionKind = "dismissal" // a reported definition's digest, or RefusalsSubject
	Hiding    DecisionKind = "hiding"    // the server's id

	Review        DecisionKind = "review"        // "worked" or "failed"
	Retraction    DecisionKind = "retraction"    // an outside source's name
	Reinstatement DecisionKind = "reinstatement" // likewise
)

// Revocable reports whether a kind of decision can be undone. The others are replaced by a later one.
func (k DecisionKind) Revocable() bool {
	return k != Review && k != Retraction && k != Reinstatement
}

// bearsOnStanding is false for the kinds that only guards or the review queue go by.
func (k DecisionKind) bearsOnStanding() bool { return k != ToolDenial && k != Dismissal && k != Hiding }

// Decision is something that an operator put on record. None is ever removed.
type Decision struct {
	ID      int64        `json:"id"`
	Server  string       `json:"server"`
	Kind    DecisionKind `json:"kind"`
	Subject string       `json:"subject"`
	// Version and Point are the evidence that the operator had before them.
	Version string    `json:"version"`
	Point   int64     `json:"point"`
	By      string    `json:"by"`
	Reason  string    `json:"reason"`
	At      time.Time `json:"at"`
	Until   time.Time `json:"until,omitzero"`
	// About is a waived finding in words, which may quote the server.
	About string `json:"about,omitempty"`
	// Accepts holds the ids of the findings that an approver had before them and that
	// still counted. For a waiver, it holds any ids that its finding has been given since.
	// For the approval of a definition, it holds the findings whose waivers it rests on.
	Accepts []string `json:"accepts,omitempty"`
	// Revoked is set once the decision has been undone.
	Revoked *Revocation `json:"revoked,omitempty"`
}

// OfDefinition holds for the approval of one definition that a guard reported. It
// has no point, and its subject is the definition's digest.
func (d Decision) OfDefinition() bool { return d.Kind == Approval && d.Point == 0 }

func (d Decision) approvesRelease() bool { return d.Kind == Approval && !d.OfDefinition() }

func (d Decision) isActiveDenial() bool { return d.Kind == Denial && d.Revoked == nil }

// OfReport holds for the approval or the dismissal of a definition that a guard reported.
func (d Decision) OfReport() bool {
	return d.OfDefinition() || d.Kind == Dismissal && d.Subject != RefusalsSubject
}

// Waives reports whether a decision is a waiver of a finding, in force or not.
func (d Decision) Waives(finding string) bool { return slices.Contains(d.waives(), finding) }

// ended reports whether a decision has been revoked or has run out.
func (d Decision) ended(now time.Time) bool {
	return d.Revoked != nil || !d.Until.IsZero() && !now.Before(d.Until)
}

// endsWhenAskedAgain holds for a decision that ends when a guard asks again, so it may be made again.
func (d Decision) endsWhenAskedAgain() bool {
	return d.Kind == Hiding || d.Kind == Dismissal && d.Subject == RefusalsSubject
}

// waives returns the ids of the findings that a waiver is for.
func (d Decision) waives() []string {
	if d.Kind != Waiver {
		return nil
	}
	return append([]string{d.Subject}, d.Accepts...)
}

// Revocation says who undid a decision, and why.
type Revocation struct {
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

// Signature is who decides, and why.
type Signature struct{ By, Reason string }

// NoReason is kept with a dismissal whose author gave none.
const NoReason = "no reason given"

const maxReason, maxAuthor = 4000, 200

// Validate refuses a signature that cannot be kept.
func (s Signature) Validate() error {
	text := s.By + s.Reason
	switch {
	case strings.TrimSpace(s.Reason) == "":
		return Refuse(Invalid, "a reason is needed: it is kept with the decision")
	case strings.TrimSpace(s.By) == "":
		return Refuse(Invalid, "a name is needed: it is kept with the decision")
	case utf8.RuneCountInString(s.Reason) > maxReason || utf8.RuneCountInString(s.By) > maxAuthor:
		return Refuse(Invalid, "a reason may have at most %d characters, and a name %d", maxReason, maxAuthor)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return Refuse(Invalid, "the reason and the name must be UTF-8 text")
	}
	return nil
}

// LatestEnd is the last time that JSON can spell.
var LatestEnd = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// ParseEnd reads when a waiver ends: at an RFC 3339 time, when a date is over
// in UTC, or never for "".
func ParseEnd(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	end, err := time.Parse(time.DateOnly, text)
	if err == nil {
		end = end.AddDate(0, 0, 1)
	} else if end, err = time.Parse(time.RFC3339, text); err != nil {
		return end, Refuse(Invalid, "%.40q is not a date: write it as 2027-06-30 or 2027-06-30T12:00:00Z", text)
	}
	if end.After(LatestEnd) {
		return LatestEnd, nil
	}
	return end, nil
}

// Sign adds a decision about the server and returns it, with no ID yet. If the same person
// has already said the same and it is still in force, Sign returns that one instead.
func (h *History) Sign(d Decision, sig Signature) Decision {
	d.Server, d.By, d.Reason, d.At = h.Server, sig.By, sig.Reason, h.now.UTC().Truncate(time.Second)
	for _, old := range slices.Backward(h.Decisions) {
		sameSubject := old.Server == d.Server && old.Kind == d.Kind && old.Subject == d.Subject
		if !sameSubject || !d.Kind.Revocable() || d.endsWhenAskedAgain() {
			continue
		}
		if old.Revoked == nil && repeats(d, old) {
			return old
		}
		if d.Kind == Waiver {
			break // only a finding's latest waiver is in force
		}
	}
	h.Decisions = append(h.Decisions, d)
	h.Added.Decisions = append(h.Added.Decisions, d)
	h.index()
	return d
}

// repeats holds if a decision adds nothing to an earlier one on the same subject.
func repeats(d, old Decision) bool {
	acceptsMore := slices.ContainsFunc(d.Accepts, func(id string) bool { return !slices.Contains(old.Accepts, id) })
	samePoint := d.Kind != Approval || d.Point == old.Point
	sameTerms := d.signature() == old.signature() && d.Until.Equal(old.Until)
	return sameTerms && samePoint && !acceptsMore
}

func (d Decision) signature() Signature { return Signature{By: d.By, Reason: d.Reason} }

// Revoke undoes one of the server's decisions, and returns it. It stays on record.
func (h *History) Revoke(id int64, sig Signature) (Decision, error) {
	at := slices.IndexFunc(h.Decisions, func(d Decision) bool { return d.ID == id })
	named := h.Decisions[at]
	if !named.Kind.Revocable() {
		return named, Refuse(Invalid, "decision %d is a %s, which a later one replaces; "+
			"it cannot be revoked", id, named.Kind)
	}
	if named.Revoked != nil {
		return named, Refuse(Invalid, "decision %d has already been revoked, by %s", id, named.Revoked.By)
	}
	for i, d := range h.Decisions {
		if d.Revoked == nil && (d.ID == id || sameAct(d, named)) {
			h.Decisions[i].Revoked = &Revocation{By: sig.By, Reason: sig.Reason, At: h.now.UTC().Truncate(time.Second)}
			h.Added.Revoked = append(h.Added.Revoked, h.Decisions[i])
		}
	}
	h.index()
	return h.Decisions[at], nil
}

// sameAct holds for the records of one approval, of which there is one for each way that
// the release was probed, and for a decision that is on record twice.
func sameAct(a, b Decision) bool {
	sameRelease := a.Server == b.Server && a.Version == b.Version
	if !sameRelease || a.Kind != b.Kind || a.signature() != b.signature() {
		return false
	}
	if a.approvesRelease() && b.approvesRelease() && a.At.Equal(b.At) {
		return true
	}
	return a.Kind != Waiver && a.Subject == b.Subject && slices.Equal(a.Accepts, b.Accepts)
}

// waivers returns those in force. A finding's latest waiver replaces its earlier
// ones, which is how one is shortened or ended.
func (h *History) waivers() []policies.Waiver {
	var inForce []policies.Waiver
	replaced := map[string]bool{}
	for _, d := range slices.Backward(h.decisions) {
		for _, id := range d.waives() {
			if !replaced[id] && !d.ended(h.now) {
				inForce = append(inForce, policies.Waiver{Finding: id, By: d.By, Reason: d.Reason, At: d.At, Until: d.Until})
			}
			replaced[id] = true
		}
	}
	slices.Reverse(inForce)
	return inForce
}

// wasWaived reports whether a finding has had a waiver, ended or not.
func (h *History) wasWaived(id string) bool {
	return slices.ContainsFunc(h.decisions, func(d Decision) bool { return d.Waives(id) })
}

// MarkWaived says of each of some findings whether a waiver is in force, and which.
func (h *History) MarkWaived(findings []policies.Finding) {
	for _, w := range h.waivers() {
		for i := range findings {
			if findings[i].ID == w.Finding {
				findings[i].Waived, findings[i].Waiver = true, &w
			}
		}
	}
}

func idsOf(waivers []policies.Waiver) map[string]bool {
	ids := make(map[string]bool, len(waivers))
	for _, w := range waivers {
		ids[w.Finding] = true
	}
	return ids
}

// firstEnd returns when the first of the waivers ends, or zero if none does.
func firstEnd(waivers []policies.Waiver) time.Time {
	var first time.Time
	for _, w := range waivers {
		if !w.Until.IsZero() && (first.IsZero() || w.Until.Before(first)) {
			first = w.Until
		}
	}
	return first
}

// Remarks returns the server's reviews, retractions and reinstatements, oldest first.
func (h *History) Remarks() []Decision {
	return slices.DeleteFunc(slices.Clone(h.decisions), func(d Decision) bool { return d.Kind.Revocable() })
}

// Concerning returns the decisions that affect the server, oldest first and as they are on
// record: its own, those on its other names, and the denials of what it installs.
func (h *History) Concerning() []Decision {
	concerning := []Decision{}
	for _, related := range append([]*History{h}, h.namedPackages()...) {
		for _, d := range related.Decisions {
			applies := slices.ContainsFunc(related.decisions, func(attached Decision) bool { return attached.ID == d.ID })
			if applies && (d.Server == h.Server || d.Kind.Revocable()) {
				concerning = append(concerning, d)
			}
		}
	}
	for _, r := range h.releases {
		if ban := h.banOf(r.newest()); ban != nil && ban.Package != "" {
			concerning = append(concerning, ban.denial)
		}
	}
	slices.SortStableFunc(concerning, func(a, b Decision) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(concerning, func(a, b Decision) bool { return a.ID == b.ID })
}

func (h *History) namedPackages() []*History {
	var named []*History
	for _, pkg := range h.packages {
		named = append(named, pkg)
	}
	return named
}

// ApprovedDefinitions returns the digests of the reported definitions that were approved. The
// approval of one with a blocking finding holds only while that finding's waiver does.
func (h *History) ApprovedDefinitions() []string {
	waived := idsOf(h.waivers())
	counts := func(finding string) bool { return !waived[finding] }
	var digests []string
	for _, d := range h.decisions {
		if d.OfDefinition() && d.Revoked == nil && !slices.ContainsFunc(d.Accepts, counts) {
			digests = append(digests, d.Subject)
		}
	}
	return digests
}
