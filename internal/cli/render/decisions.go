package render

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Decided prints a decision, where it leaves the release, and what an approval accepted.
func (p *Printer) Decided(d ledger.Decided) {
	s := d.Status
	sentence := fmt.Sprintf("%s. The state of %s is %s, and it is %s.",
		describe.Decision(d.Decision), phrase.Name(s.Server, s.Version), s.State, phrase.Allowed(s.Allowed))
	if d.Notice != "" {
		sentence += " " + d.Notice
	}
	write := func(w writer) {
		w.sentence(sentence)
		if len(d.Accepted) > 0 {
			w.sentence("The approval accepts " + phrase.Count(len(d.Accepted), "finding") + ":")
		} else if d.Accepted != nil {
			w.sentence("There was no finding of medium or worse to accept.")
		}
		for _, f := range d.Accepted {
			w.item(FindingLine(f))
		}
	}
	show(p, view[ledger.Decided]{data: d, write: write, oneLine: true})
}

// FindingLine tells of a finding in one line, whatever its message holds.
func FindingLine(f policies.Finding) string {
	return fmt.Sprintf("%s: %s [%s %s]", f.Severity, strings.Join(strings.Fields(f.Message), " "), f.Rule, f.ID)
}

// Decisions prints approvals, waivers and denials.
func (p *Printer) Decisions(decisions []trust.Decision) {
	g := Grid{Header: []string{"ID", "Made (UTC)", "Server", "Decision"}, Empty: "Nothing has been decided."}
	for _, d := range decisions {
		g.Add(strconv.FormatInt(d.ID, 10), phrase.Moment(d.At), d.Server, describe.Decision(d))
	}
	Table(p, struct {
		Decisions []trust.Decision `json:"decisions"`
	}{decisions}, g)
}
