package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ReportWith is [Ledger.Report] with views, for readers other than the
// operator: of a private scorecard they learn only that it is private.
func (l *Ledger) ReportWith(ctx context.Context, ref Ref, views ...policies.View) (Judged, error) {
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

// complete adds to a point's case what only views read: the server's record,
// and the source that another probe of the same release brought.
func (b *book) complete(ctx context.Context, c *policies.Case, p *store.Point) error {
	r, _, err := b.find(Ref{Point: p.Seq})
	if err != nil {
		return err
	}
	c.Record = b.record(p.Version)
	others := slices.DeleteFunc(
		slices.Clone(r.points),
		func(other *store.Point) bool { return other == p || other.Integrity != p.Integrity },
	)
	const mostConsulted = 8
	for _, other := range slices.Backward(others[max(len(others)-mostConsulted, 0):]) {
		if c.Observation, err = withSourceOf(ctx, b.reader, c.Observation, other); err != nil {
			return err
		}
	}
	if source := c.Observation.Source; source.Retrieved() && source.Repository.Commit != "" {
		card, err := findScorecard(ctx, b.reader, source.Repository.Address, source.Repository.Commit)
		if err == nil {
			c.Record.Filing = &card.Filing
		} else if !Is(err, Unknown) {
			return err
		}
	}
	return nil
}

// withSourceOf returns o, or a copy with a stored point's source if that is
// better than its own. News that the repository has gone is not overruled.
func withSourceOf(
	ctx context.Context,
	r store.Reader,
	o *observation.Observation,
	p *store.Point,
) (*observation.Observation, error) {
	if s := o.Source; s.Retrieved() || s != nil && s.Repository != nil && s.Repository.Gone {
		return o, nil
	}
	kept, err := r.Source(ctx, p)
	if kept.Retrieved() || kept != nil && o.Source == nil {
		o = new(*o)
		o.Source = kept
	}
	return o, err
}

func (b *book) record(version string) policies.Record {
	var r policies.Record
	for _, release := range b.releases {
		for _, p := range release.points {
			if p.Ecosystem != "" {
				continue
			}
			// An endpoint that asks for a credential is up.
			if r.Probes += p.Probes; p.Complete ||
				p.Judgement.Reason != nil && p.Judgement.Reason.Code == observation.AuthRequired {
				r.Answered += p.Probes
			}
			if p.Judgement.Verdict == policies.RugPull && !p.Judgement.Approved {
				r.RugPulls++
			}
		}
	}
	reviews := map[string]string{}
	for _, d := range b.decisions {
		if d.Kind == store.Review {
			reviews[d.By] = d.Subject
		}
		if d.Version == version && (d.Kind == store.Retraction || d.Kind == store.Reinstatement) {
			r.Retractions = slices.DeleteFunc(
				r.Retractions,
				func(old policies.Retraction) bool { return old.Source == d.Subject },
			)
			if d.Kind == store.Retraction {
				r.Retractions = append(
					r.Retractions,
					policies.Retraction{Source: d.Subject, Statement: policies.Statement{By: d.By, Text: d.Reason, At: d.At}},
				)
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
func (l *Ledger) Review(ctx context.Context, ref Ref, worked bool, sig Signature) (Decided, error) {
	said := reviewFailed
	if worked {
		said = reviewWorked
	}
	sig.Reason = cmp.Or(sig.Reason, "no comment")
	return l.remark(ctx, ref, store.Review, said, sig)
}

// Retract stops one outside source's answers about a release from counting in
// views, or with undo lets them count again.
func (l *Ledger) Retract(ctx context.Context, ref Ref, source string, undo bool, sig Signature) (Decided, error) {
	if !slices.Contains(policies.Retractable(), source) {
		return Decided{}, refuse(
			Invalid,
			"%.40q is not a source that can be retracted: use %s",
			source,
			strings.Join(policies.Retractable(), ", "),
		)
	}
	if undo {
		return l.remark(ctx, ref, store.Reinstatement, source, sig)
	}
	return l.remark(ctx, ref, store.Retraction, source, sig)
}

func (l *Ledger) remark(
	ctx context.Context,
	ref Ref,
	kind store.DecisionKind,
	subject string,
	sig Signature,
) (Decided, error) {
	return l.decide(ctx, ref.Server, sig, func(b *book) ([]store.Decision, error) {
		_, p, err := b.find(ref)
		if err != nil {
			return nil, err
		}
		return []store.Decision{{Kind: kind, Subject: subject, Version: p.Version, Point: p.Seq}}, nil
	})
}
