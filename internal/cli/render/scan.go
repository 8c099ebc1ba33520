package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

const noServers = "No MCP server is configured."

// Configured prints the entries of clients' configuration, unprobed.
func (p *Printer) Configured(entries []clientconfig.Listed) {
	g := Grid{Header: []string{"Name", "Target", "Source", "Note"}, Empty: noServers}
	for _, e := range entries {
		g.Add(e.Name, OrDash(e.Target), e.Source, strings.Join(remarks(e, policies.Low, p.Verbose), "; "))
	}
	show(p, view[map[string][]clientconfig.Listed]{
		data:  map[string][]clientconfig.Listed{"servers": entries},
		write: func(w writer) { w.grid(g) },
		sarif: func() *sarif.Run { return scanRun(entries) },
	})
}

// Scan prints probed entries: one table for people, one document for each entry
// in JSON, and one run in SARIF.
func (p *Printer) Scan(results []clientconfig.Result) {
	if p.Format == JSON {
		for _, r := range results {
			show(p, view[clientconfig.Result]{data: r})
		}
		return
	}
	g := Grid{Header: []string{"State", "Grade", "Name", "Server", "Source", "Note"}, Empty: noServers}
	var entries []clientconfig.Listed
	for _, r := range results {
		state, least := string(r.State), policies.Medium
		if r.Disabled {
			state = "-"
		}
		if p.Verbose {
			least = policies.Info
		}
		notes := remarks(r.Listed, least, p.Verbose)
		if most := p.most(4); len(notes) > most {
			notes = append(notes[:most], "and "+phrase.Count(len(notes)-most, "more finding"))
		}
		entries = append(entries, r.Listed)
		g.Add(state, gradeOf(r.Grade, r.Score), r.Name,
			cmp.Or(phrase.Name(r.Server, r.Version), "-"), cmp.Or(r.Client, r.Source), strings.Join(notes, "; "))
	}
	show(p, view[[]clientconfig.Result]{
		write: func(w writer) { w.grid(g) },
		sarif: func() *sarif.Run { return scanRun(entries) },
	})
}

// remarks gives why an entry has no grade, all that is wrong with how it is
// configured, and its server's findings from a severity up.
func remarks(e clientconfig.Listed, least policies.Severity, ids bool) []string {
	var notes []string
	if e.Disabled {
		notes = append(notes, "disabled")
	} else if e.Reason != nil {
		notes = append(notes, string(e.Reason.Code)+": "+e.Reason.Message)
	}
	for _, f := range e.Findings {
		if !f.Waived && (f.Severity.AtLeast(least) || aboutConfiguration(f)) {
			notes = append(notes, f.Message)
			if ids {
				notes[len(notes)-1] += " [" + f.Rule + " " + f.ID + "]"
			}
		}
	}
	return notes
}

func aboutConfiguration(f policies.Finding) bool {
	return policies.AboutConfiguration("", f.Rule)
}

// scanRun places every result in the configuration, which is what a repository holds.
func scanRun(entries []clientconfig.Listed) *sarif.Run {
	run := newRun(policies.Default().Rules())
	run.AutomationDetails = &sarif.RunAutomationDetails{ID: new("mcpsonde/scan/")}
	for _, e := range entries {
		findings := slices.Clone(e.Findings)
		for i := range findings {
			findings[i].Message = e.Name + ": " + findings[i].Message
		}
		own := findingsRun(e.Name, findings)
		if !e.Disabled {
			addGap(own, e.Name, e.Reason)
		}
		run.Results = append(run.Results, placeIn(own, e.Source, e.Line).Results...)
	}
	return run
}

// placeIn moves a run's results to a line of a file, keeping their logical places.
func placeIn(run *sarif.Run, file string, line int) *sarif.Run {
	for _, result := range run.Results {
		for _, l := range result.Locations {
			place(l, file, line)
		}
	}
	return run
}
