package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Decided is a decision as it was stored, and where it leaves the release.
type Decided struct {
	Decision trust.Decision `json:"decision"`
	Status   Status         `json:"status"`
	// Accepted holds the findings of medium or worse that an approval took in. Other decisions have none.
	Accepted []policies.Finding `json:"accepted,omitzero"`
	// Notice says what follows from it, if that may not be what was meant.
	Notice string `json:"notice,omitempty"`
}

// Unread is the cause of refusing an approval that would accept findings, and
// names neither a version nor a digest. A newer release may have arrived since
// the approver read the report.
type Unread struct {
	Release  trust.Ref
	Digest   string
	Findings []policies.Finding
}

func (u *Unread) Error() string {
	return fmt.Sprintf("%s has findings of medium or worse, so its approval must name a version or a digest "+
		"(the newest evidence is %s)", u.Release, trust.ShortDigest(u.Digest))
}

// decide stores whatever sign adds to a server's history. sign returns the main decision.
func (l *Ledger) decide(
	ctx context.Context,
	server string,
	sig trust.Signature,
	sign func(*trust.History, store.Reader) (trust.Decision, error),
) (Decided, error) {
	if err := sig.Validate(); err != nil {
		return Decided{}, err
	}
	var main trust.Decision
	err := l.write(ctx, change{
		kind: trust.EventDecided,
		add: func(d *draft) error {
			h, err := d.History(server)
			if err != nil {
				return err
			}
			main, err = sign(h, d.reader)
			d.causes[server] = trust.Cause{Type: trust.EventDecided, Point: main.Point}
			return err
		},
		done: func(_ *store.Tx, d *draft) error {
			if main.ID == 0 {
				main = d.added.Decisions[0]
			}
			return nil
		},
	})
	if err != nil {
		return Decided{}, err
	}
	status, err := l.Status(ctx, server, main.Version)
	return Decided{Decision: main, Status: status}, err
}

// Approve makes a release's evidence the baseline, which clears its version findings and
// no others. digest is as for [trust.History.Approvable], or else that of a definition
// which a guard has reported, which approves that alone.
func (l *Ledger) Approve(ctx context.Context, ref trust.Ref, digest string, sig trust.Signature) (Decided, error) {
	report, found, err := l.reported(ctx, ref.Server, digest)
	if err != nil {
		return Decided{}, err
	}
	if found {
		return l.approveDefinition(ctx, report, sig)
	}
	var accepted []policies.Finding
	decided, err := l.decide(ctx, ref.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		points, err := h.Approvable(ref, digest)
		if err != nil {
			return trust.Decision{}, err
		}
		if accepted, err = h.Objections(points); err != nil {
			return trust.Decision{}, err
		}
		namesEvidence := ref.Version != "" || ref.Point != 0 || digest != ""
		if len(accepted) > 0 && !namesEvidence {
			unread := &Unread{trust.Ref{Server: ref.Server, Version: points[0].Version}, points[0].Digest, accepted}
			return trust.Decision{}, &trust.Error{Problem: trust.Invalid, Message: unread.Error(), Cause: unread}
		}
		return h.Approve(points, sig), nil
	})
	decided.Accepted = accepted
	return decided, err
}

// CheckApproval returns the refusal that [Ledger.Approve] would now give to
// the evidence, if any. It stores nothing.
func (l *Ledger) CheckApproval(ctx context.Context, ref trust.Ref, digest string) error {
	return l.view(ctx, ref.Server, func(h *trust.History, _ store.Reader) error {
		_, err := h.Approvable(ref, digest)
		return err
	})
}

// Waive stops one finding on one server from counting, until the given time if
// it is not zero, and for as long as its evidence stays the same. finding is an
// id, or the id of a rule that has exactly one finding in the release.
func (l *Ledger) Waive(
	ctx context.Context,
	ref trust.Ref,
	finding string,
	until time.Time,
	sig trust.Signature,
) (Decided, error) {
	if !until.IsZero() && !until.After(l.Now()) {
		return Decided{}, trust.Refuse(trust.Invalid, "the waiver would end at %s, which has passed",
			until.Format(time.RFC3339))
	}
	return l.decide(ctx, ref.Server, sig, func(h *trust.History, r store.Reader) (trust.Decision, error) {
		p, f, err := l.findFinding(ctx, r, h, ref, finding)
		if err != nil {
			return trust.Decision{}, err
		}
		return h.Sign(trust.Decision{
			Kind: trust.Waiver, Subject: f.ID, About: visible.Cut(f.Message, 300),
			Version: p.Version, Point: p.Seq, Until: until.UTC(),
		}, sig), nil
	})
}

func (l *Ledger) findFinding(
	ctx context.Context,
	r store.Reader,
	h *trust.History,
	ref trust.Ref,
	finding string,
) (*trust.Point, policies.Finding, error) {
	if p, err := h.Find(ref); err == nil && policies.AboutConfiguration(ref.Server, finding) {
		return p, policies.Finding{ID: finding, Message: "a finding about how a client is configured to start it"}, nil
	}
	p, err := h.FindWith(ref, finding)
	if err != nil {
		return nil, policies.Finding{}, err
	}
	j, err := judged(ctx, r, h, trust.Ref{Point: p.Seq})
	if err != nil {
		return nil, policies.Finding{}, err
	}
	named := append(j.Report.Findings, l.Policy.SourceFindings(j.Case)...)
	named = slices.DeleteFunc(named, func(f policies.Finding) bool {
		return f.Rule != finding && f.ID != finding && f.Recalls != finding
	})
	if len(named) == 0 {
		f, reported, err := l.reportedFinding(ctx, r, h, finding)
		if err != nil || reported {
			return p, f, err
		}
		return nil, policies.Finding{}, trust.Refuse(trust.Unknown,
			"%s has no finding %q; its report gives each finding's id", ref, finding)
	}
	if len(named) > 1 && named[0].Rule == finding {
		return nil, policies.Finding{}, trust.Refuse(trust.Invalid,
			"%s has %d findings of the rule %s: name one by its id, such as %s", ref, len(named), finding, named[0].ID)
	}
	return p, named[0], nil
}

// Deny bans one release or, with no version, every release there is or will be.
// The server need not have been probed. named holds, by version, what an entry in
// the MCP registry stands for, and may be nil.
func (l *Ledger) Deny(
	ctx context.Context,
	ref trust.Ref,
	named map[string]trust.Ref,
	sig trust.Signature,
) (Decided, error) {
	decided, err := l.decide(ctx, ref.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		noteNames(h, named)
		return h.Deny(ref.Version, sig)
	})
	if err != nil {
		return decided, err
	}
	matches, err := l.matchesAnything(ctx, ref.Server, decided.Decision.ID)
	if !matches {
		decided.Notice = "It matches nothing known, so check its spelling. It will apply to whatever is probed later."
	}
	return decided, err
}

// noteNames records what an entry's releases stand for, where that is not known yet.
func noteNames(h *trust.History, named map[string]trust.Ref) {
	for version, target := range named {
		if h.NamedBy(version).Server == "" {
			h.NoteName(version, 0, target)
		}
	}
}

// DenyTool has guards withhold one tool, in every release. named is as for [Ledger.Deny].
func (l *Ledger) DenyTool(
	ctx context.Context,
	ref trust.Ref,
	tool string,
	named map[string]trust.Ref,
	sig trust.Signature,
) (Decided, error) {
	decided, err := l.decide(ctx, ref.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		noteNames(h, named)
		return h.DenyTool(ref.Version, tool, sig)
	})
	if err != nil {
		return decided, err
	}
	// The decision stands even if the evidence cannot be read.
	if listed, err := l.listsTool(ctx, ref.Server, tool); err == nil && !listed {
		decided.Notice = "Its latest tool list has no tool of exactly that name, so check the spelling. " +
			"Guards will withhold one whenever it appears."
	}
	return decided, nil
}

// listsTool reports whether the last tool list that a server gave has a tool.
func (l *Ledger) listsTool(ctx context.Context, server, tool string) (listed bool, err error) {
	err = l.view(ctx, server, func(h *trust.History, _ store.Reader) error {
		for _, p := range slices.Backward(h.InOrderOfVersions()) {
			if !p.Complete {
				continue
			}
			o, err := h.Observation(p)
			if err != nil {
				return err
			}
			for _, listing := range o.Listings {
				for _, item := range listing.Manifest.Parse().Tools.All {
					listed = listed || item.Name == tool
				}
			}
			break
		}
		return nil
	})
	return listed, err
}

// matchesAnything reports whether a denial on a server reaches any evidence: a release that
// was probed, under any of its names, or one that some tree has.
func (l *Ledger) matchesAnything(ctx context.Context, server string, denial int64) (matches bool, err error) {
	err = l.view(ctx, server, func(h *trust.History, r store.Reader) error {
		named, _ := h.Links()
		for _, id := range append(named, server) {
			other, err := h.Unjudged(id)
			if err != nil {
				return err
			}
			installed, err := r.InstalledVersions(ctx, id)
			if err != nil {
				return err
			}
			matches = matches || other.Reaches(denial, installed)
		}
		return nil
	})
	return matches, err
}

// Revoke undoes a decision. It stays on record, with who undid it and why.
func (l *Ledger) Revoke(ctx context.Context, id int64, sig trust.Signature) (Decided, error) {
	named, err := l.store.Decision(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return Decided{}, trust.Refuse(trust.Unknown, "there is no decision %d; `mcpsonde decisions` lists them", id)
	}
	if err != nil {
		return Decided{}, err
	}
	return l.decide(ctx, named.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		return h.Revoke(id, sig)
	})
}

// allDecisions is a limit that leaves none out.
const allDecisions = math.MaxInt32

// Decisions returns up to limit decisions of a kind whose ID is above after, oldest first:
// those that affect one server or, if server is "", all. With no kind, they are those
// that can be revoked. Those that have ended or were revoked are among them.
func (l *Ledger) Decisions(
	ctx context.Context,
	kind trust.DecisionKind,
	server string,
	after int64,
	limit int,
) (found []trust.Decision, err error) {
	if server == "" {
		return l.store.DecisionsAfter(ctx, kind, after, limit)
	}
	err = l.view(ctx, server, func(h *trust.History, _ store.Reader) error {
		found = slices.DeleteFunc(h.Concerning(), func(d trust.Decision) bool {
			otherKind := kind != "" && d.Kind != kind
			return d.ID <= after || !d.Kind.Revocable() || otherKind
		})
		return nil
	})
	return found[:min(len(found), limit)], err
}
