package render

import (
	"fmt"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/policies"
)

// AdviceLabel is how every format tells advice from findings.
const AdviceLabel = "a model's advice, which may be wrong and changes no result"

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
	v.text = func(t *terminal) {
		plain.text(t)
		t.advice(a)
	}
	v.markdown = func(m *page) {
		plain.markdown(m)
		m.advice(a)
	}
	v.sarif = func() *sarif.Run {
		// As a result it could fail a build.
		run := plain.sarif()
		run.Properties.Add("advice", a).Add("adviceLabel", AdviceLabel)
		return run
	}
	return v
}

// AdviceRemarks says what advice lacks, or that it has nothing to say.
func AdviceRemarks(a *advice.Advice) (remarks []string) {
	if a.Error != nil {
		remarks = append(remarks, "It is incomplete: "+*a.Error+".")
	}
	if a.Unread > 0 && (a.Read > 0 || a.Error == nil) {
		remarks = append(remarks, fmt.Sprintf("The model read %d of %d passages.", a.Read, a.Read+a.Unread))
	}
	switch {
	case a.Read > 0 && len(a.Notes) == 0:
		remarks = append(remarks, "The model noted nothing that it could quote.")
	case a.Read+a.Unread == 0:
		remarks = append(remarks, "There was no new text to read.")
	}
	return remarks
}

func (t *terminal) advice(a *advice.Advice) {
	t.blank()
	t.labelled("Advice", styled(dim, "from "+a.Model+": "+AdviceLabel))
	for _, n := range a.Notes {
		t.line(labelWidth, plain("? "+n.Concern))
		t.line(labelWidth+2, styled(dim, n.Location+": "), plain(n.Quote))
	}
	for _, remark := range AdviceRemarks(a) {
		t.line(labelWidth, plain(remark))
	}
}

func (m *page) advice(a *advice.Advice) {
	m.printf("\n### Advice from %s\n\nThis is %s.\n\n", code(a.Model), AdviceLabel)
	for _, n := range a.Notes {
		m.printf("- %s\n  - %s %s\n", prose(n.Concern), code(n.Location), code(n.Quote))
	}
	for _, remark := range AdviceRemarks(a) {
		m.printf("- %s\n", prose(remark))
	}
}
