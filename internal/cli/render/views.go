package render

import (
	"cmp"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Scorecard prints a scorecard on its own.
func (p *Printer) Scorecard(c *policies.Scorecard) {
	s := phrase.ScorecardSummary(c)
	show(p, view[*policies.Scorecard]{data: c, write: func(w writer) { w.summary(s) }})
}

func (t *terminal) views(r *policies.Report) {
	for _, s := range phrase.ViewSummaries(r) {
		t.blank()
		t.summary(s)
	}
}

func (t *terminal) summary(s phrase.ViewSummary) {
	t.labelled(s.Title, plain(s.Headline))
	for _, note := range s.Notes {
		t.line(labelWidth, styled(dim, note))
	}
	// Rows that have nothing to say are gathered by their state.
	var rows [][]span
	var states []string
	quiet := map[string][]string{}
	for _, row := range s.Rows {
		if row.Detail != "" || t.Verbose {
			rows = append(rows, []span{plain(row.Name), word(row.State), plain(cmp.Or(row.Detail, row.Asks))})
			continue
		}
		if quiet[row.State] == nil {
			states = append(states, row.State)
		}
		quiet[row.State] = append(quiet[row.State], row.Name)
	}
	for _, state := range states {
		names := quiet[state]
		count := phrase.Count(len(names), "control")
		rows = append(rows, []span{plain(count), word(state), styled(dim, phrase.Some(names, 4))})
	}
	t.table(2, rows)
}

func (m *page) views(r *policies.Report) {
	for _, s := range phrase.ViewSummaries(r) {
		m.printf("\n")
		m.summary(s)
	}
}

func (m *page) summary(s phrase.ViewSummary) {
	m.printf("### %s: %s\n\n", prose(s.Title), prose(s.Headline))
	for _, note := range s.Notes {
		m.printf("%s\n\n", prose(note))
	}
	g := Grid{Header: []string{"Name", "Result", "Detail"}}
	for _, row := range s.Rows {
		g.Add(row.Name, phrase.Words(row.State), cmp.Or(row.Detail, row.Asks))
	}
	m.proseTable(g)
}
