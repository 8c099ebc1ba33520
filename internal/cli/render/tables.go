package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Grid is a result that people read as a table. Its cells may be hostile.
type Grid struct {
	Header []string
	Rows   [][]string
	// Empty is said instead of a table with no rows.
	Empty string
}

// Add appends a row.
func (g *Grid) Add(cells ...string) { g.Rows = append(g.Rows, cells) }

// Table prints a grid, or data in the formats that programs read.
func Table[T any](p *Printer, data T, g Grid) {
	show(p, view[T]{data: data, write: func(w writer) { w.grid(g) }})
}

// Statuses prints stored states: one table for people, and one document for
// each server for programs.
func (p *Printer) Statuses(statuses []ledger.Status) {
	if p.Format == JSON || p.Format == SARIF {
		for _, s := range statuses {
			show(p, view[ledger.Status]{data: s, subject: s.Server, sarif: func() *sarif.Run { return statusRun(s) }})
		}
		return
	}
	g := Grid{
		Header: []string{"State", "Grade", "Server", "Version", "Allowed", "Probed (UTC)", "Note"},
		Empty:  "Nothing has been probed yet. Try: mcpsonde probe npm:@modelcontextprotocol/server-memory",
	}
	for _, s := range statuses {
		probed := "-"
		if s.ObservedAt != nil {
			probed = phrase.Moment(*s.ObservedAt)
		}
		grade, version := gradeOf(s.Grade, s.Score), cmp.Or(s.Version, "-")
		g.Add(string(s.State), grade, s.Server, version, yesOrNo(s.Allowed), probed, noteOn(s))
	}
	Table(p, statuses, g)
}

func noteOn(s ledger.Status) string {
	var notes []string
	if s.Reason != nil {
		notes = append(notes, string(s.Reason.Code)+": "+s.Reason.Message)
	} else if s.Stale {
		notes = append(notes, "stale")
	}
	switch code := s.Why.Code; {
	case code == trust.WhyDenied, code == trust.WhyNeedsApproval, code == trust.WhyTooNew,
		code == trust.WhyUnchecked, s.Why.Package != "":
		notes = append(notes, code+": "+s.Why.Message)
	case s.Approved:
		notes = append(notes, "approved")
	case code == trust.WhyCarried:
		note := fmt.Sprintf("rests on approval %d", s.Why.Decision)
		if s.Why.Version != "" {
			note += ", of " + s.Why.Version
		}
		notes = append(notes, note)
	case s.Verdict == policies.RugPull || s.Verdict == policies.NewPermission:
		notes = append(notes, string(s.Verdict))
	}
	if s.OldEvidence != nil && s.Allowed {
		notes = append(notes, s.OldEvidence.Message())
	}
	return strings.Join(notes, "; ")
}

// History prints a server's history, oldest first.
func (p *Printer) History(h ledger.History) {
	g := Grid{
		Header: []string{"Version", "Probed (UTC)", "State", "Grade", "Verdict", "Summary"},
		Empty:  "It has not been probed.",
	}
	remote := len(h.Entries) > 0 && h.Entries[0].Version == ""
	if remote {
		g.Header = append([]string{"Point", "First seen (UTC)", "Last seen"}, g.Header[2:]...)
	}
	// A version that has had several trees has a line for each, which only these columns tell apart.
	severalTrees := false
	for i := 1; i < len(h.Entries); i++ {
		if !remote && h.Entries[i].Version == h.Entries[i-1].Version {
			severalTrees = true
		}
	}
	if severalTrees {
		g.Header = append([]string{"Version", "Point", "First seen (UTC)", "Last seen"}, g.Header[2:]...)
	}
	for _, e := range h.Entries {
		row := []string{e.Version, phrase.Moment(e.ObservedAt)}
		if severalTrees {
			row = []string{e.Version, fmt.Sprint(e.Point), phrase.Moment(e.FirstSeen), phrase.Moment(e.LastSeen)}
		}
		if remote {
			row = []string{fmt.Sprint(cmp.Or(e.To, e.Point)), phrase.Moment(e.FirstSeen), phrase.Moment(e.LastSeen)}
		}
		summary := e.Summary
		if e.Approved {
			summary = strings.TrimSpace(summary + " (approved)")
		}
		if e.Denied {
			summary = strings.TrimSpace(summary + " (denied)")
		}
		row = append(row, string(e.State), gradeOf(e.Grade, e.Score), OrDash(e.Verdict), summary)
		g.Add(row...)
	}
	title := h.Server
	if h.Tool != "" {
		title += ", tool " + h.Tool
	}
	show(p, view[ledger.History]{
		data: h,
		text: func(t *terminal) {
			t.line(0, styled(bold, title))
			t.grid(g)
			t.historyDetails(h)
		},
		markdown: func(m *page) {
			m.printf("## %s\n\n", code(title))
			m.grid(g)
		},
	})
}

// historyDetails follows a history with the edits to one tool, or with its decisions.
func (t *terminal) historyDetails(h ledger.History) {
	for _, e := range h.Entries {
		if len(e.Changes) > 0 {
			t.blank()
			t.line(0, styled(bold, cmp.Or(e.Version, phrase.Moment(e.FirstSeen))))
		}
		for _, c := range e.Changes {
			t.changeAt(2, c)
		}
	}
	if h.Tool != "" || len(h.Decisions) == 0 {
		return
	}
	t.blank()
	for _, d := range h.Decisions {
		t.hanging(styled(dim, phrase.Moment(d.At)+"  "), plain(describe.Decision(d)))
	}
}
