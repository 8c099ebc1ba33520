package render

import (
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/policies"
)

type advisedReport struct {
	*policies.Report
	Advice *advice.Advice `json:"advice,omitempty"`
}

type advisedComparison struct {
	*policies.Comparison
	Advice *advice.Advice `json:"advice,omitempty"`
}

// advised adds any advice to a result, after it and apart from it.
func advised[T any](v view[T], a *advice.Advice) view[T] {
	if a == nil {
		return v
	}
	plain := v
	v.write = func(w writer) {
		plain.write(w)
		w.advice(a)
	}
	v.sarif = func() *sarif.Run {
		// As a result it could fail a build.
		run := plain.sarif()
		run.Properties.Add("advice", a).Add("adviceLabel", advice.Label)
		return run
	}
	return v
}

func (t *terminal) advice(a *advice.Advice) {
	t.blank()
	t.labelled("Advice", styled(dim, "from "+a.Model+": "+advice.Label))
	for _, n := range a.Notes {
		t.line(labelWidth, plain("? "+n.Concern))
		t.line(labelWidth+2, styled(dim, n.Location+": "), plain(n.Quote))
	}
	for _, remark := range a.Remarks() {
		t.line(labelWidth, plain(remark))
	}
}

func (m *page) advice(a *advice.Advice) {
	m.printf("\n### Advice from %s\n\nThis is %s.\n\n", code(a.Model), advice.Label)
	for _, n := range a.Notes {
		m.printf("- %s\n  - %s %s\n", prose(n.Concern), code(n.Location), code(n.Quote))
	}
	for _, remark := range a.Remarks() {
		m.printf("- %s\n", prose(remark))
	}
}
