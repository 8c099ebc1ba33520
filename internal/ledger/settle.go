package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
)

// settle puts a book's points in order, and judges whatever is out of date.
func (b *book) settle(ctx context.Context) error {
	if err := b.trace(ctx); err != nil {
		return err
	}
	b.timeline = newTimeline(b.points, b.decisions, b.server.Notes.Latest)
	waived := map[string]bool{}
	for _, w := range b.waivers() {
		waived[w.Finding] = true
	}
	for at := range b.walk() {
		p := at.point
		if p.Judgement.Inputs == b.inputs(at, p.Judgement, waived) {
			continue
		}
		b.edited[p] = true
		key := b.inputs(at, store.Judgement{}, nil)
		if known, ok := b.judgements[key]; ok && known.Inputs == b.inputs(at, known, waived) {
			p.Judgement = known
			continue
		}
		if err := b.judge(ctx, at); err != nil {
			return err
		}
		p.Judgement.Inputs = b.inputs(at, p.Judgement, waived)
		b.judgements[key] = p.Judgement
		b.trim(b.fresh)
	}
	return nil
}

// trace brings up to date what each point says by itself. That includes its
// digests: one of another formula would look like a change.
func (b *book) trace(ctx context.Context) error {
	for _, p := range b.points {
		key := b.traceInputs(p)
		if p.Judgement.TraceInputs == key {
			continue
		}
		if _, known := b.traces[key]; !known {
			o, err := b.observation(ctx, p)
			if err != nil {
				return err
			}
			b.traces[key] = traced{b.bench.Trace(o), factsOf(o)}
			b.trim(b.fresh)
		}
		b.setTrace(p, b.traces[key])
	}
	return nil
}

func (b *book) setTrace(p *store.Point, t traced) {
	p.Digest, p.ManifestDigest, p.Judgement.Trace, p.Judgement.Facts = t.Digest, t.Manifest, t.Trace, t.facts
	p.Judgement.TraceInputs, b.edited[p] = b.traceInputs(p), true
}

func (b *book) traceInputs(p *store.Point) string {
	return fingerprint(b.policy, fmt.Sprint(probeOf(p)), p.Digest)
}

func (b *book) stepInputs(at position) string {
	if at.previous == nil {
		return ""
	}
	// A point's later probes have its digest, but may have asked as more clients.
	return fingerprint(
		b.policy,
		fmt.Sprint(at.previous.Seq, at.point.Judgement.Trace.Looked),
		at.previous.Digest,
		at.point.Digest,
	)
}

// inputs identifies all that a point's judgement depends on. Only the waivers
// of its own findings count, so that one waiver does not rejudge a whole history.
func (b *book) inputs(at position, j store.Judgement, waived map[string]bool) string {
	parts := []string{at.point.Judgement.TraceInputs, b.stepInputs(at), fmt.Sprint(at.approved, at.backlog)}
	for _, open := range at.open {
		parts = append(parts, fmt.Sprint(open.From, open.To, open.Gone), b.bySeq[open.From].Digest, b.bySeq[open.To].Digest)
	}
	for _, c := range at.carried {
		parts = append(parts, c.Finding.ID, c.Finding.Message, fmt.Sprint(c.Finding.Earlier.To))
	}
	if at.mayKnowLess() {
		parts = append(parts, fmt.Sprint(*cmp.Or(at.previous.Judgement.Score, new(-1))))
	}
	for _, id := range j.Findings {
		if waived[id] {
			parts = append(parts, id)
		}
	}
	return fingerprint(parts...)
}

// judge updates a point's judgement in memory.
func (b *book) judge(ctx context.Context, at position) error {
	j := &at.point.Judgement
	if inputs := b.stepInputs(at); inputs != j.StepInputs {
		j.StepInputs, j.Previous, j.Verdict, j.Summary = inputs, 0, "", ""
		if at.previous != nil {
			step, err := b.step(ctx, at.previous, at.point)
			if err != nil {
				return err
			}
			j.Previous = at.previous.Seq
			j.Verdict, j.Summary = b.bench.Verdict(step.Old, step.New)
		}
	}
	c, err := b.caseFor(ctx, at)
	if err != nil {
		return err
	}
	r := b.bench.Judge(c)
	j.State, j.Reason, j.Score, j.Grade, j.Approved = r.State, r.Reason, r.Score, r.Grade, at.approved
	j.Findings, j.Flags, j.Open, j.Counting, j.Headline = nil, nil, nil, nil, ""
	if flagged(j.Verdict) && !at.approved {
		j.Open = []store.OpenStep{{From: j.Previous, To: at.point.Seq}}
	}
	for _, f := range r.Findings {
		j.Findings = append(append(j.Findings, f.ID), f.FormerIDs...)
		if !f.Waived && f.Severity.AtLeast(policies.Medium) {
			j.Counting, j.Headline = append(j.Counting, f.ID), cmp.Or(j.Headline, visible.Cut(f.Message, 200))
		}
		if f.Check != policies.VersionBehaviour {
			continue
		}
		if f.Severity.AtLeast(policies.Medium) {
			j.Flags = append(j.Flags, f.ID)
		}
		if f.Earlier != nil {
			j.Open = withFinding(j.Open, store.OpenStep{From: f.Earlier.From, To: f.Earlier.To, Gone: f.Earlier.Gone}, f)
		} else if flagged(j.Verdict) && !at.approved {
			j.Open = withFinding(j.Open, j.Open[0], f)
		}
	}
	return nil
}

// withFinding notes that a step has a finding. They come gravest first.
func withFinding(open []store.OpenStep, step store.OpenStep, f policies.Finding) []store.OpenStep {
	i := slices.IndexFunc(open, func(s store.OpenStep) bool { return s.From == step.From && s.To == step.To })
	if i < 0 {
		i, open = len(open), append(open, step)
	}
	if !f.Waived {
		open[i].Worst = cmp.Or(open[i].Worst, f.Severity)
	}
	return open
}

func flagged(v policies.Verdict) bool { return v == policies.RugPull || v == policies.NewPermission }
