package trust

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// storedPrecision is that of a time on record.
const storedPrecision = time.Microsecond

// observationInputs identifies the probe that a point holds, and OSV's latest answer on it.
func (h *History) observationInputs(p *Point) string {
	var advisedAt int64
	if a := h.advised[p.Tree]; a != nil {
		advisedAt = a.At.UnixNano()
	}
	return fmt.Sprintln(p.Server, p.Seq, p.Touched, p.LastSeen.UnixMicro(), p.Version, modeOf(p), advisedAt)
}

func (h *History) traceInputs(p *Point) string {
	return fingerprint(h.key, h.observationInputs(p), p.Digest)
}

// trace brings up to date what each point says by itself. That includes its
// digests: one of another formula would look like a change.
func (h *History) trace(points []*Point) error {
	for _, p := range points {
		if p.Judgement.TraceInputs == h.traceInputs(p) {
			continue
		}
		inputs := h.observationInputs(p)
		traced, known := h.traces[inputs]
		if !known {
			o, err := h.Observation(p)
			if err != nil {
				return err
			}
			traced = h.traceOf(o)
			h.traces[inputs] = traced
			h.trim()
		}
		p.Digest, p.ManifestDigest = traced.Trace.Digest, traced.Trace.Manifest
		traced.TraceInputs = h.traceInputs(p)
		p.Judgement.Traced = traced
		h.rejudged[p] = true
	}
	return nil
}

func (e *Evaluator) traceOf(o *observation.Observation) Traced {
	t := Traced{Trace: e.rules.Trace(o), Size: sizeOf(o)}
	p := o.Package
	if p == nil {
		return t
	}
	t.Publisher, t.PackagedAt, t.DependenciesAt = p.Publisher, p.PublishedAt, p.DependenciesPublishedAt
	t.HasFiles = o.Files != nil
	t.OldEvidence = !p.Local && o.Complete() && o.Examination < observation.CurrentExamination
	// Any advisories may be from an earlier answer.
	_, failed := o.Unanswered("osv")
	t.Unanswered = failed && !p.Local
	if p.Provenance != nil {
		status := p.Provenance.Status
		t.Attested = new(status == observation.ProvenanceVerified || status == observation.ProvenanceUnverified)
	}
	if p.Advisories.Whole() {
		t.CheckedAt, t.Advised = p.Advisories.At, AdvisoriesDigest(p.Advisories.Found)
	}
	return t
}

// compareSteps brings the two steps that lead to a point up to date. Either origin may be nil.
func (h *History) compareSteps(p, judgedFrom, shownFrom *Point) error {
	if err := h.compare(&p.Judgement.Judged, judgedFrom, p); err != nil {
		return err
	}
	return h.compare(&p.Judgement.Shown, shownFrom, p)
}

// compare makes step the one from one point to another, or none if from is nil.
func (h *History) compare(step *Step, from, to *Point) error {
	var inputs string
	if from != nil {
		// A point's later probes have its digest, but may have asked as more clients, have kept
		// its files, have read other replies, or have heard of malware.
		was, now := from.Judgement, to.Judgement
		seen := fmt.Sprintln(from.Seq, now.Trace.Looked, was.HasFiles, now.HasFiles, now.Advised,
			was.Trace.RepliesDigest, now.Trace.RepliesDigest)
		inputs = fingerprint(h.key, seen, from.Digest, to.Digest)
	}
	if step.Inputs == inputs {
		return nil
	}
	next, known := h.steps[inputs]
	if !known && from != nil {
		pair, err := h.Pair(from, to)
		if err != nil {
			return err
		}
		next = Step{From: from.Seq, Inputs: inputs}
		next.Verdict, next.Summary, next.CodeOnly = h.rules.Verdict(pair.Old, pair.New)
		h.steps[inputs] = next
		h.trim()
	}
	*step = next
	h.rejudged[to] = true
	return nil
}

// Pair returns the observations of two points. from may be nil.
func (h *History) Pair(from, to *Point) (policies.Step, error) {
	before, err := h.Observation(from)
	if err != nil {
		return policies.Step{}, err
	}
	after, err := h.Observation(to)
	return policies.Step{Old: before, New: after}, err
}

// judge brings a point's result up to date.
func (h *History) judge(at position) error {
	p := at.point
	h.positions[p] = at
	resultInputs := h.resultInputs(at)
	waived := idsOf(h.waiversOf(p))
	// Only the waivers of its own findings count, so that one waiver does not rejudge a whole history.
	inputsOf := func(r Result) string {
		own := slices.DeleteFunc(slices.Clone(r.Findings), func(id string) bool { return !waived[id] })
		return fingerprint(append(own, resultInputs)...)
	}
	if p.Judgement.Inputs == inputsOf(p.Judgement.Result) {
		return nil
	}
	result, known := h.results[resultInputs]
	if !known || result.Inputs != inputsOf(result) {
		c, err := h.caseAt(at)
		if err != nil {
			return err
		}
		result = h.resultOf(h.rules.Judge(c), at)
		result.Inputs = inputsOf(result)
		h.results[resultInputs] = result
		h.trim()
	}
	p.Judgement.Result = result
	h.rejudged[p] = true
	return nil
}

// resultInputs identifies all that a point's result depends on, apart from waivers.
func (h *History) resultInputs(at position) string {
	j := at.point.Judgement
	parts := []string{j.TraceInputs, j.Judged.Inputs, fmt.Sprint(at.approved, at.backlog)}
	for _, open := range at.open {
		parts = append(parts, fmt.Sprint(open.From, open.To, open.Gone), h.bySeq[open.From].Digest, h.bySeq[open.To].Digest)
	}
	for _, c := range at.carried {
		parts = append(parts, c.Finding.ID, c.Finding.Message, fmt.Sprint(c.Finding.Earlier.To))
	}
	for _, f := range h.libraries[at.point.Tree] {
		parts = append(parts, f.ID, string(f.Severity))
	}
	for _, p := range h.packagePoints(at.point) {
		parts = append(parts, p.Judgement.Counting...)
	}
	if score := at.lastScore(); score != nil {
		parts = append(parts, fmt.Sprint(*score))
	}
	return fingerprint(parts...)
}

// lastScore returns the score that seeing less than the predecessor must not improve on, or nil.
func (at position) lastScore() *int {
	if at.previous == nil {
		return nil
	}
	j := at.point.Judgement
	sameButPartial := j.Trace.Partial() && j.Judged.sameLists() && !at.approved
	if sameButPartial || !listsSomething(at.point) {
		return at.previous.Judgement.Score
	}
	return nil
}

// caseAt gathers all that judging a point needs.
func (h *History) caseAt(at position) (policies.Case, error) {
	own, err := h.Pair(at.previous, at.point)
	if err != nil {
		return policies.Case{}, err
	}
	borrowed, err := h.packageFindings(at.point)
	if err != nil {
		return policies.Case{}, err
	}
	c := policies.Case{
		Observation: own.New, Previous: own.Old, Backlog: at.backlog, LastScore: at.lastScore(),
		Approved: at.approved, Waivers: h.waiversOf(at.point),
	}
	for _, f := range h.libraries[at.point.Tree] {
		c.Carried = append(c.Carried, policies.Carried{Finding: f.Finding})
	}
	c.Carried = slices.Concat(at.carried, c.Carried, borrowed)
	if len(c.Waivers) > 0 {
		c.AsOf = h.now.UTC()
	}
	for _, open := range at.open {
		step, err := h.Pair(h.bySeq[open.From], h.bySeq[open.To])
		if err != nil {
			return policies.Case{}, err
		}
		step.From, step.To, step.Gone = open.From, open.To, open.Gone
		c.Open = append(c.Open, step)
	}
	return c, nil
}

// Counts reports whether a finding keeps its server from passing.
func Counts(f policies.Finding) bool { return !f.Waived && f.Severity.AtLeast(policies.Medium) }

func (h *History) resultOf(report *policies.Report, at position) Result {
	r := Result{
		State:    report.State,
		Reason:   report.Reason,
		Score:    report.Score,
		Grade:    report.Grade,
		Approved: at.approved,
	}
	judged := at.point.Judgement.Judged
	own := OpenStep{From: judged.From, To: at.point.Seq, RugPull: judged.Verdict == policies.RugPull}
	ownIsOpen := judged.flagged() && !at.approved
	if ownIsOpen {
		r.Open = []OpenStep{own}
	}
	for _, f := range report.Findings {
		r.Findings = append(r.Findings, f.ID)
		if f.Recalls != "" {
			r.Findings = append(r.Findings, f.Recalls) // a waiver of that covers this too
		}
		if Counts(f) {
			h.count(&r, f, at)
		}
		if f.Check != policies.VersionBehaviour {
			continue
		}
		if f.Severity.AtLeast(policies.Medium) {
			r.Flags = append(r.Flags, f.ID)
		}
		if f.Earlier == nil && ownIsOpen {
			r.Open = withFinding(r.Open, own, f)
		}
		e := f.Earlier
		if e == nil || e.Server != "" {
			continue
		}
		for _, step := range at.open {
			if e.From == step.From && e.To == step.To {
				r.Open = withFinding(r.Open, OpenStep{From: e.From, To: e.To, RugPull: step.RugPull, Gone: e.Gone}, f)
			}
		}
	}
	return r
}

// count notes a finding that counts. They come gravest first.
func (h *History) count(r *Result, f policies.Finding, at position) {
	r.Counting = append(r.Counting, f.ID)
	if r.Headline == "" {
		r.Headline = visible.Cut(f.Message, 200)
	}
	ofDependency := false
	for _, found := range at.point.Judgement.Trace.Found {
		ofDependency = ofDependency || found.Finding.ID == f.ID && found.Dependency != ""
	}
	for _, known := range h.libraries[at.point.Tree] {
		if known.ID != f.ID || h.isOwnPackage(known.Package, at.point) {
			continue
		}
		ofDependency = true
		if r.Culprit == "" && f.Severity.AtLeast(policies.High) {
			r.Culprit = known.Package.String()
		}
	}
	if ofDependency {
		r.OfDependencies = append(r.OfDependencies, f.ID)
	}
}

// withFinding notes that a step has a finding. They come gravest first.
func withFinding(open []OpenStep, step OpenStep, f policies.Finding) []OpenStep {
	i := slices.IndexFunc(open, func(s OpenStep) bool { return s.From == step.From && s.To == step.To })
	if i < 0 {
		i = len(open)
		open = append(open, step)
	}
	if !f.Waived && open[i].Worst == "" {
		open[i].Worst = f.Severity
	}
	return open
}

// Case returns all that a point's report is judged on.
func (h *History) Case(p *Point) (policies.Case, error) {
	c, err := h.caseAt(h.positions[p])
	if ban := h.banOf(p); ban != nil {
		c.Denial = &policies.Statement{By: ban.denial.By, Text: ban.denial.Reason, At: ban.denial.At}
		if ban.Package != "" {
			c.Denial.Text = "it installs " + ban.Package + ": " + c.Denial.Text
		}
	}
	return c, err
}

// Report judges a case.
func (e *Evaluator) Report(c policies.Case) *policies.Report { return e.rules.Judge(c) }

// countingFindings returns what keeps any of some points from passing, each with the
// first point that has it as its origin, unless it has an earlier one.
func (h *History) countingFindings(points []*Point, origin bool) ([]policies.Finding, error) {
	findings, seen := []policies.Finding{}, map[string]bool{}
	for _, p := range points {
		if len(p.Judgement.Counting) == 0 {
			continue
		}
		c, err := h.caseAt(h.positions[p])
		if err != nil {
			return nil, err
		}
		for _, f := range h.Report(c).Findings {
			if !Counts(f) || seen[f.ID] {
				continue
			}
			if origin {
				f.Earlier = h.originOf(f, p)
			}
			seen[f.ID] = true
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// originOf says where a point's finding arose, for a report on another server.
func (h *History) originOf(f policies.Finding, p *Point) *policies.Earlier {
	origin := visitOf(p).Earlier
	if f.Earlier != nil {
		origin = *f.Earlier
	} else if f.Check == policies.VersionBehaviour {
		origin.From = p.Judgement.Judged.From
	}
	if origin.Server == "" {
		origin.Server = h.Server
	}
	return &origin
}
