package render

import (
	"slices"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Check is a server measured against a lock file.
type Check struct {
	policies.Verification
	Target string `json:"target"`
}

// Check prints one server's drift. In SARIF it is placed in the lock file.
func (p *Printer) Check(c Check, file string) {
	shown := *c.Comparison
	for _, f := range c.Blocking {
		if !slices.ContainsFunc(shown.Findings, func(o policies.Finding) bool { return o.ID == f.ID }) {
			shown.Findings = append(slices.Clip(shown.Findings), f)
		}
	}
	show(p, view[Check]{
		data: c, subject: c.Target,
		write: func(w writer) {
			if c.State == policies.Pass && p.Format == Text {
				w.title(title{state: string(c.Verdict), subject: phrase.Step(&shown), notes: c.Notes})
				return
			}
			p.comparison(w, &shown)
		},
		sarif: func() *sarif.Run {
			run := comparisonRun(&shown)
			if c.Drift {
				result := newResult("drift", sarif.LevelError, c.Target+" has drifted from the lock file: "+c.Summary)
				result.Locations = append(result.Locations, locate(c.New.Server, policies.Evidence{}))
				run.Results = append(run.Results, result)
			}
			return placeIn(run, file, 1)
		},
	})
}
