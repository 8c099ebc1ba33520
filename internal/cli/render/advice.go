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
