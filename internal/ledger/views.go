package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ReportWith is [Ledger.Report] with views, for readers other than the
// operator: of a private scorecard they learn only that it is private.
func (l *Ledger) ReportWith(ctx context.Context, ref trust.Ref, views ...policies.View) (Judged, error) {
	judged, err := l.Report(ctx, ref)
	if err != nil {
		return judged, err
	}
	v := l.Policy.Views(judged.Case, views...)
	if v != nil && v.Scorecard != nil && v.Scorecard.Status == policies.PrivateScorecard {
		v.Scorecard.Grade, v.Scorecard.Axes, v.Scorecard.Filing = nil, v.Scorecard.Axes[:0], nil
	}
	judged.Report.Views = v
	return judged, nil
}

// addViewsEvidence adds to a point's case what only views read: the server's record,
// and the source that another probe of the same release brought.
func addViewsEvidence(ctx context.Context, r store.Reader, h *trust.History, p *trust.Point, c *policies.Case) error {
	c.Record = recordOf(h, p.Version)
	others := slices.DeleteFunc(slices.Clone(h.Points), func(other *trust.Point) bool {
		return other == p || other.Version != p.Version || other.Integrity != p.Integrity
	})
	const maxConsulted = 8
	for _, other := range slices.Backward(others[max(len(others)-maxConsulted, 0):]) {
		if c.Observation.Source.Retrieved() {
			break
		}
		source, err := r.Source(ctx, other)
		if err != nil {
			return err
		}
		c.Observation = trust.WithSource(c.Observation, source)
	}
	if source := c.Observation.Source; source.Retrieved() && source.Repository.Commit != "" {
		card, err := findScorecard(ctx, r, source.Repository.Address, source.Repository.Commit)
		if err == nil {
			c.Record.Filing = &card.Filing
		} else if !trust.Is(err, trust.Unknown) {
			return err
		}
	}
	return nil
}

func recordOf(h *trust.History, version string) policies.Record {
	var r policies.Record
	for _, p := range h.Points {
		j := p.Judgement
		if p.Ecosystem != "" {
			continue
		}
		r.Probes += p.Probes
		// An endpoint that asks for a credential is up.
		if p.Complete || j.Reason != nil && j.Reason.Code == observation.AuthRequired {
			r.Answered += p.Probes
		}
		if j.Shown.Verdict == policies.RugPull && !j.Approved {
			r.RugPulls++
		}
	}
	reviews := map[string]string{}
	for _, d := range h.Remarks() {
		if d.Kind == trust.Review {
			reviews[d.By] = d.Subject
		}
		if d.Version == version && (d.Kind == trust.Retraction || d.Kind == trust.Reinstatement) {
			sameSource := func(old policies.Retraction) bool { return old.Source == d.Subject }
			r.Retractions = slices.DeleteFunc(r.Retractions, sameSource)
			if d.Kind == trust.Retraction {
				statement := policies.Statement{By: d.By, Text: d.Reason, At: d.At}
				r.Retractions = append(r.Retractions, policies.Retraction{Source: d.Subject, Statement: statement})
			}
		}
	}
	for _, said := range reviews {
		if said == reviewWorked {
			r.Worked++
		} else {
			r.Failed++
		}
	}
	return r
}

const reviewWorked, reviewFailed = "worked", "failed"

// Review records whether a server worked for someone. Each person's latest
// review counts, whichever release it was of. It needs no reason.
func (l *Ledger) Review(ctx context.Context, ref trust.Ref, worked bool, sig trust.Signature) (Decided, error) {
	said := reviewFailed
	if worked {
		said = reviewWorked
	}
	sig.Reason = cmp.Or(sig.Reason, "no comment")
	return l.remark(ctx, ref, trust.Review, said, sig)
}

// Retract stops one outside source's answers about a release from counting in
// views, or with undo lets them count again.
func (l *Ledger) Retract(
	ctx context.Context,
	ref trust.Ref,
	source string,
	undo bool,
	sig trust.Signature,
) (Decided, error) {
	if !slices.Contains(policies.Retractable(), source) {
		return Decided{}, trust.Refuse(trust.Invalid, "%.40q is not a source that can be retracted: use %s", source,
			strings.Join(policies.Retractable(), ", "))
	}
	if undo {
		return l.remark(ctx, ref, trust.Reinstatement, source, sig)
	}
	return l.remark(ctx, ref, trust.Retraction, source, sig)
}

func (l *Ledger) remark(
	ctx context.Context,
	ref trust.Ref,
	kind trust.DecisionKind,
	subject string,
	sig trust.Signature,
) (Decided, error) {
	return l.decide(ctx, ref.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		p, err := h.Find(ref)
		if err != nil {
			return trust.Decision{}, err
		}
		return h.Sign(trust.Decision{Kind: kind, Subject: subject, Version: p.Version, Point: p.Seq}, sig), nil
	})
}
