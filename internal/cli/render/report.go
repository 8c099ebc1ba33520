package render

import (
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Report prints the judgement of one server. SARIF places its findings on the lines of the
// project in folder, and a is a model's advice. Either may be left out.
func (p *Printer) Report(r *policies.Report, folder string, a *advice.Advice) {
	show(p, advised(view[advisedReport]{
		data:    advisedReport{r, a},
		write:   func(w writer) { p.report(w, r) },
		sarif:   func() *sarif.Run { return placeOnSource(reportRun(r), r.Findings, folder) },
		subject: phrase.Name(r.Server, r.Version),
	}, a))
}

func (p *Printer) report(w writer, r *policies.Report) {
	head := title{state: string(r.State), subject: phrase.Name(r.Server, r.Version), arithmetic: phrase.Arithmetic(r)}
	if r.Grade != nil {
		head.grade, head.score = *r.Grade, scoreOf(r.Score)
	}
	w.title(head)
	p.failure(w, "", r.Reason)
	if d := r.Denial; d != nil {
		w.warning("Denied", "by "+d.By+" on "+phrase.Moment(d.At)+": "+d.Text)
	}
	for _, gap := range r.Gaps {
		w.warning("Unseen", gap)
	}
	w.checks(r.Checks)
	if r.Manifest.Tools != nil || r.Behaviour != nil {
		p.facts(w, r)
	}
	p.findings(w, r.Findings)
	for _, s := range phrase.ViewSummaries(r) {
		w.blank()
		w.summary(s)
	}
}

// failure writes a failure, if there is one, with the end of the server's stderr.
func (p *Printer) failure(w writer, side string, f *observation.Failure) {
	if f == nil {
		return
	}
	lines := strings.FieldsFunc(f.Stderr, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(len(lines)-p.most(8), 0):]
	for i, line := range lines {
		lines[i] = "│ " + visible.Cut(strings.TrimSpace(line), 300)
	}
	w.failure(side, f, lines)
}

func (p *Printer) facts(w writer, r *policies.Report) {
	w.blank()
	w.fact("Package", phrase.Package(r.Package))
	if r.Manifest.Tools != nil {
		w.fact("Lists", phrase.Listed(r.Manifest))
		w.fact("Read", phrase.Read(r.Replies))
		for _, permission := range r.Permissions {
			w.fact("Reaches", phrase.Reach(permission, p.room(3, 10)))
			if p.Verbose {
				for _, g := range permission.Grounds {
					w.minorFact("Reaches", groundOf(g))
				}
			}
		}
		if len(r.Permissions) == 0 {
			w.fact("Reaches", "nothing sensitive that its tools declare")
		}
	}
	if r.Behaviour != nil {
		for _, did := range phrase.Doings(r.Behaviour) {
			w.fact("Did", did)
		}
	}
	w.fact("Given", phrase.Tactics(r.Recipe))
	w.minorFact("Via", phrase.Launch(r))
	if p.Verbose {
		for _, q := range r.Quirks {
			w.warning("Quirk", phrase.Words(q.Kind)+": "+q.Detail)
		}
		w.minorFact("Digest", r.Digest)
	}
}

// Scorecard prints a scorecard on its own.
func (p *Printer) Scorecard(c *policies.Scorecard) {
	s := phrase.ScorecardSummary(c)
	show(p, view[*policies.Scorecard]{data: c, write: func(w writer) { w.summary(s) }})
}
