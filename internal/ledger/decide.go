package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Signature is who decides, and why.
type Signature struct{ By, Reason string }

const maxReason, maxAuthor = 4000, 200

func (s Signature) validate() error {
	switch text := s.By + s.Reason; {
	case strings.TrimSpace(s.Reason) == "":
		return refuse(Invalid, "a reason is needed: it is kept with the decision")
	case strings.TrimSpace(s.By) == "":
		return refuse(Invalid, "a name is needed: it is kept with the decision")
	case utf8.RuneCountInString(s.Reason) > maxReason || utf8.RuneCountInString(s.By) > maxAuthor:
		return refuse(Invalid, "a reason may have at most %d characters, and a name %d", maxReason, maxAuthor)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return refuse(Invalid, "the reason and the name must be UTF-8 text")
	}
	return nil
}

// Decided is a decision as it was stored, and where it leaves the release.
type Decided struct {
	Decision store.Decision `json:"decision"`
	Status   Status         `json:"status"`
	// Accepted holds the findings of medium or worse that an approval took in. Other decisions have none.
	Accepted []policies.Finding `json:"accepted,omitzero"`
}

// Unread is the cause of refusing an approval that would accept findings, and
// names neither a version nor a digest. A newer release may have arrived since
// the approver read the report.
type Unread struct {
	Release  Ref
	Digest   string
	Findings []policies.Finding
}

func (u *Unread) Error() string {
	return fmt.Sprintf("%s has findings of medium or worse, so its approval must name a version or a digest "+
		"(the newest evidence is %s)", u.Release, ShortDigest(u.Digest))
}

// decide stores the decisions that choose makes of a server's history, the
// main one first, and settles the server.
func (l *Ledger) decide(
	ctx context.Context,
	id string,
	sig Signature,
	choose func(*book) ([]store.Decision, error),
) (Decided, error) {
	if err := sig.validate(); err != nil {
		return Decided{}, err
	}
	var (
		decided Decided
		main    int
	)
	err := l.write(ctx, id, change{
		edit: func(b *book) (cause, error) {
			decisions, err := choose(b)
			if err != nil {
				return cause{}, err
			}
			main = len(b.decisions)
			for _, d := range decisions {
				d.Server, d.By, d.Reason, d.At = id, sig.By, sig.Reason, b.now.UTC().Truncate(time.Second)
				b.decisions = append(b.decisions, d)
			}
			return cause{
				kind:    store.EventDecided,
				point:   b.bySeq[decisions[0].Point],
				banning: decisions[0].Kind == store.Denial,
			}, nil
		},
		done: func(_ *store.Tx, b *book, _ outcome) error {
			decided.Decision = b.decisions[main]
			return nil
		},
	})
	if err == nil {
		decided.Status, err = l.Status(ctx, id, decided.Decision.Version)
	}
	return decided, err
}

// Approve makes a release's evidence the baseline, which clears its version
// findings and no others. digest, or a long enough start of its hash, names the
// evidence that the reviewer saw; without it, the newest is approved. The digest
// of a definition that a guard has reported approves that alone.
func (l *Ledger) Approve(ctx context.Context, ref Ref, digest string, sig Signature) (Decided, error) {
	if r, found, err := l.reported(ctx, ref.Server, digest); err != nil {
		return Decided{}, err
	} else if found {
		return l.approveDefinition(ctx, r, sig)
	}
	var accepted []policies.Finding
	decided, err := l.decide(ctx, ref.Server, sig, func(b *book) ([]store.Decision, error) {
		points, err := b.approvable(ref, digest)
		if err != nil {
			return nil, err
		}
		if accepted, err = b.countingFindings(ctx, points); err != nil {
			return nil, err
		}
		if len(accepted) > 0 && ref.Version == "" && ref.Point == 0 && digest == "" {
			unread := &Unread{Ref{Server: ref.Server, Version: points[0].Version}, points[0].Digest, accepted}
			return nil, &Error{Problem: Invalid, Message: unread.Error(), Cause: unread}
		}
		var approvals []store.Decision
		for _, p := range points {
			approvals = append(approvals, store.Decision{
				Kind: store.Approval, Subject: p.Digest, Version: p.Version, Point: p.Seq, Accepts: acceptable(p),
			})
		}
		return approvals, nil
	})
	decided.Accepted = accepted
	return decided, err
}

// countingFindings returns what keeps any of the points from passing, never nil.
func (b *book) countingFindings(ctx context.Context, points []*store.Point) ([]policies.Finding, error) {
	findings, seen := []policies.Finding{}, map[string]bool{}
	for _, p := range points {
		judged, err := b.judged(ctx, p)
		if err != nil {
			return nil, err
		}
		for _, f := range judged.Report.Findings {
			if slices.Contains(p.Judgement.Counting, f.ID) && !seen[f.ID] {
				seen[f.ID] = true
				findings = append(findings, f)
			}
		}
	}
	return findings, nil
}

// acceptable returns the findings that an approval of a point accepts, never nil. What
// a change raised is cleared, not accepted: the same change made again counts again.
func acceptable(p *store.Point) []string {
	return slices.DeleteFunc(
		append([]string{}, p.Judgement.Counting...),
		func(id string) bool { return slices.Contains(p.Judgement.Flags, id) },
	)
}

// completeApprovals gives each approval from before findings were kept with it those that count now.
func (b *book) completeApprovals() {
	for i, d := range b.decisions {
		if p := b.bySeq[d.Point]; d.Kind == store.Approval && d.Accepts == nil && p != nil {
			b.decisions[i].Accepts, b.amended = acceptable(p), append(b.amended, i)
		}
	}
}

// CheckApproval returns the refusal that [Ledger.Approve] would now give to
// the evidence, if any. It stores nothing.
func (l *Ledger) CheckApproval(ctx context.Context, ref Ref, digest string) error {
	return l.read(ctx, ref.Server, func(b *book) error {
		_, err := b.approvable(ref, digest)
		return err
	})
}

// approvable returns the points that an approval covers, the main one first.
func (t timeline) approvable(ref Ref, digest string) ([]*store.Point, error) {
	r, _, err := t.find(ref)
	if err != nil {
		return nil, err
	}
	points := r.live()
	slices.Reverse(points)
	if len(points) == 0 {
		return nil, refuse(
			Invalid,
			"%s has no complete tool list, so there is nothing to approve",
			Ref{Server: ref.Server, Version: r.version},
		)
	}
	if digest == "" {
		return points, nil
	}
	return t.coveredBy(points, digest)
}

// coveredBy returns the live point that a digest names, then the other lanes'
// points whose flags its reader has seen as well.
func (t timeline) coveredBy(live []*store.Point, digest string) ([]*store.Point, error) {
	moved := func(p *store.Point) error {
		return refuse(Outdated, "the newest evidence for %s is %s, not the one named: read it before approving",
			Ref{Server: p.Server, Version: p.Version}, ShortDigest(p.Digest))
	}
	i := slices.IndexFunc(live, func(p *store.Point) bool { return names(digest, p.Digest) })
	if i < 0 {
		return nil, moved(live[0])
	}
	seen := live[i]
	covered := []*store.Point{seen}
	for _, p := range live {
		differs := p.ManifestDigest != seen.ManifestDigest &&
			(p.Judgement.Verdict != policies.Unchanged || p.Judgement.Previous != seen.Seq)
		if p.Seq > seen.Seq && differs && !p.Judgement.Approved {
			return nil, moved(p)
		}
		unseen := func(flag string) bool { return !slices.Contains(seen.Judgement.Flags, flag) }
		if p != seen && !slices.ContainsFunc(p.Judgement.Flags, unseen) {
			covered = append(covered, p)
		}
	}
	return covered, nil
}

// shortHash is long enough that a publisher cannot search for a second match.
const shortHash = 20

// ShortDigest returns the form of a digest that people read and type.
func ShortDigest(digest string) string {
	hash := digest[strings.LastIndex(digest, ":")+1:]
	return hash[:min(len(hash), shortHash)]
}

func names(typed, digest string) bool {
	return typed == digest ||
		len(typed) >= shortHash && strings.HasPrefix(digest[strings.LastIndex(digest, ":")+1:], typed)
}

// ParseEnd reads when a waiver ends: at an RFC 3339 time, when a date is over
// in UTC, or never for "".
func ParseEnd(text string) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return date.AddDate(0, 0, 1), nil
	}
	end, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return end, refuse(Invalid, "%.40q is not a date: write it as 2027-06-30 or 2027-06-30T12:00:00Z", text)
	}
	return end, nil
}

// Waive stops one finding on one server from counting, until the given time if
// it is not zero, and for as long as its evidence stays the same. finding is an
// id, or the id of a rule that has exactly one finding in the release.
func (l *Ledger) Waive(ctx context.Context, ref Ref, finding string, until time.Time, sig Signature) (Decided, error) {
	if !until.IsZero() && !until.After(l.Now()) {
		return Decided{}, refuse(Invalid, "the waiver would end at %s, which has passed", until.Format(time.RFC3339))
	}
	return l.decide(ctx, ref.Server, sig, func(b *book) ([]store.Decision, error) {
		p, f, err := l.findFinding(ctx, b, ref, finding)
		if err != nil {
			return nil, err
		}
		return []store.Decision{
			{
				Kind:    store.Waiver,
				Subject: f.ID,
				About:   visible.Cut(f.Message, 300),
				Version: p.Version,
				Point:   p.Seq,
				Until:   until.UTC(),
			},
		}, nil
	})
}

func (l *Ledger) findFinding(
	ctx context.Context,
	b *book,
	ref Ref,
	finding string,
) (*store.Point, policies.Finding, error) {
	r, p, err := b.find(ref)
	if err == nil && policies.AboutConfiguration(ref.Server, finding) {
		return p, policies.Finding{ID: finding, Message: "a finding about how a client is configured to start it"}, nil
	}
	// An id is exact, so it may come from any release; the one asked for leads.
	for _, candidate := range append(slices.Clone(b.releases), r) {
		for _, other := range candidate.points {
			if slices.Contains(other.Judgement.Findings, finding) && (err == nil || ref.Version == "" && ref.Point == 0) {
				p, err = other, nil
			}
		}
	}
	var judged Judged
	if err == nil {
		judged, err = b.judged(ctx, p)
	}
	if err != nil {
		return nil, policies.Finding{}, err
	}
	findings := append(judged.Report.Findings, l.Policy.SourceFindings(judged.Case)...)
	named := slices.DeleteFunc(findings, func(f policies.Finding) bool {
		return f.Rule != finding && f.ID != finding && !slices.Contains(f.FormerIDs, finding)
	})
	switch {
	case len(named) == 0:
		return nil, policies.Finding{}, refuse(
			Unknown,
			"%s has no finding %q; its report gives each finding's id",
			ref,
			finding,
		)
	case named[0].Rule != finding:
		named[0].ID = finding
	case len(named) > 1:
		return nil, policies.Finding{}, refuse(
			Invalid,
			"%s has %d findings of the rule %s: name one by its id, such as %s",
			ref,
			len(named),
			finding,
			named[0].ID,
		)
	}
	return p, named[0], nil
}
