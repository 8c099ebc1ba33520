package render

import (
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

// Dependents prints the releases that hold or held a library.
func (p *Printer) Dependents(found ledger.Dependents) {
	g := Grid{
		Header: []string{"Release", "Allowed", "Holds", "Through", "Seen (UTC)", "Launched by"},
		Empty:  "No probed tree holds it, and none has.",
	}
	for _, d := range found.Dependents {
		holds := d.DependencyVersion
		if !d.HoldsNow {
			holds += ", no longer"
		}
		seen := phrase.Moment(d.FirstSeen) + " to " + phrase.Moment(d.LastSeen)
		release := phrase.Name(d.Server, d.Version)
		g.Add(release, yesOrNo(d.Allowed), holds, phrase.Through(d.Path), seen, p.launchers(d))
	}
	Table(p, found, g)
}

func (p *Printer) launchers(d ledger.Dependent) string {
	if len(d.Launches) == 0 {
		return "-"
	}
	var names []string
	for _, l := range d.Launches[:min(len(d.Launches), p.most(3))] {
		names = append(names, l.Token+" on "+l.Host)
	}
	if more := len(d.Launches) - len(names); more > 0 {
		names = append(names, fmt.Sprint(more, " more"))
	}
	return strings.Join(names, ", ")
}
