package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Reports prints what guards have withheld, each definition in full.
func (p *Printer) Reports(reports []ledger.Assessed) {
	heading := func(r ledger.Assessed) string {
		return fmt.Sprintf("%s  %s: the %s %s", trust.ShortDigest(r.Digest), phrase.Name(r.Server, r.Version),
			permit.Noun(r.List), r.Name)
	}
	cause := func(r ledger.Assessed) string {
		return fmt.Sprintf("Reported %s, first by %s on %s: %s", phrase.Count(r.Times, "time"), r.Token,
			phrase.Moment(r.FirstAt), r.Message)
	}
	data := map[string][]ledger.Assessed{"reports": reports}
	if len(reports) == 0 {
		Table(p, data, Grid{Empty: "No report waits for a decision."})
		return
	}
	show(p, view[map[string][]ledger.Assessed]{
		data: data,
		text: func(t *terminal) {
			for _, r := range reports {
				t.line(0, plain(heading(r)))
				t.line(2, plain(cause(r)))
				for _, f := range r.Findings {
					t.line(2, plain(FindingLine(f)))
				}
				t.line(2, plain(r.Definition.String()))
			}
		},
		markdown: func(m *page) {
			for _, r := range reports {
				m.printf("### %s\n\n%s\n\n", prose(heading(r)), prose(cause(r)))
				for _, f := range r.Findings {
					m.printf("%s\n\n", prose(FindingLine(f)))
				}
				m.fenced("json", []string{r.Definition.String()})
			}
		},
	})
}

// Launches prints who started what.
func (p *Printer) Launches(launches []store.Launch) {
	g := Grid{Header: []string{"Started (UTC)", "Token", "Host", "Server", "Tree"}, Empty: "No launch is on record."}
	for _, l := range launches {
		tree := cmp.Or(trust.ShortDigest(l.Tree), "-")
		if l.Audit {
			tree = "not pinned (audit)"
		}
		g.Add(phrase.Moment(l.At), l.Token, l.Host, phrase.Name(l.Server, l.Version), tree)
	}
	Table(p, struct {
		Launches []store.Launch `json:"launches"`
	}{launches}, g)
}

// Standing is an entry of a client's configuration, with a team's answer on it.
type Standing struct {
	clientconfig.Listed
	Server  string         `json:"server"`
	Version string         `json:"version"`
	State   policies.State `json:"state"`
	Allowed bool           `json:"allowed"`
	Why     trust.Why      `json:"why"`
}

// Standings prints entries that were checked against a daemon: one table for
// people, and one document for each entry in JSON.
func (p *Printer) Standings(entries []Standing) {
	g := Grid{Header: []string{"State", "Allowed", "Guard", "Name", "Server", "Source", "Note"}, Empty: noServers}
	for _, e := range entries {
		if p.Format == JSON {
			show(p, view[Standing]{data: e})
		}
		notes := remarks(e.Listed, policies.Medium, p.Verbose)
		if e.Reason == nil && !e.Allowed {
			notes = append([]string{strings.TrimSuffix(e.Why.Message, ".")}, notes...)
		}
		release := cmp.Or(phrase.Name(e.Server, e.Version), "-")
		g.Add(string(e.State), yesOrNo(e.Allowed), yesOrNo(e.Guarded), e.Name, release,
			cmp.Or(e.Client, e.Source), strings.Join(notes, "; "))
	}
	if p.Format != JSON {
		Table(p, entries, g)
	}
}
