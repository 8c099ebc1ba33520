package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

const releasesShown = 12

// release is one line of a server's timeline.
type release struct {
	trust.Entry
	Label, Link, Diff string
	// Current marks the one that the page is about.
	Current bool
}

func pointName(point int64) string { return fmt.Sprint("#", point) }

func labelOf(e trust.Entry) string { return cmp.Or(e.Version, pointName(e.Point)) }

// releases returns a history newest first.
func releases(h ledger.History, j ledger.Judged) []release {
	var rows []release
	for _, e := range slices.Backward(h.Entries) {
		row := release{Entry: e, Label: labelOf(e), Link: phrase.PointLink(h.Server, e.Point), Current: e.Point == j.Point}
		// A version's last tree speaks for it. Its earlier ones keep the link to their own evidence.
		if e.Version != "" && (len(rows) == 0 || rows[len(rows)-1].Version != e.Version) {
			earlierTree := slices.ContainsFunc(h.Entries, func(other trust.Entry) bool {
				return other.Point == j.Point && other.Tree != e.Tree
			})
			row.Link = phrase.ServerLink(h.Server, e.Version)
			row.Current = e.Version == j.Report.Version && !earlierTree
		}
		if e.From != 0 {
			row.Diff = phrase.DiffLink(h.Server, e.From, e.To)
		}
		rows = append(rows, row)
	}
	return rows
}

// picker is the form that chooses two points to compare.
type picker struct {
	Server   string
	Options  []option
	From, To int64
}

type option struct {
	Point int64
	Label string
}

// newPicker offers each entry of a history, and the two points that start as
// chosen, which need not be among them.
func newPicker(h ledger.History, from, to option) picker {
	p := picker{Server: h.Server, From: from.Point, To: to.Point}
	for _, e := range slices.Backward(h.Entries) {
		p.Options = append(p.Options, option{e.Point, labelOf(e)})
	}
	for _, chosen := range []option{from, to} {
		if slices.ContainsFunc(p.Options, func(o option) bool { return o.Point == chosen.Point }) {
			continue
		}
		if name := pointName(chosen.Point); !strings.HasSuffix(chosen.Label, name) {
			chosen.Label += " " + name
		}
		p.Options = append(p.Options, chosen)
	}
	return p
}

// chart is the score over a history. Its coordinates are percentages.
type chart struct {
	// Path joins the scores, and breaks where there is none.
	Path        string
	Marks       []mark
	First, Last string
}

type mark struct {
	X, Y, Title string
	State       policies.State
	Flagged     bool
}

// maxMarks is how many releases can each have a mark before they run together.
const maxMarks = 60

// newChart needs two entries or more.
func newChart(entries []trust.Entry) *chart {
	last := len(entries) - 1
	c := &chart{First: labelOf(entries[0]), Last: labelOf(entries[last])}
	var path strings.Builder
	pen := "M"
	for i, e := range entries {
		x, y := 100*float64(i)/float64(last), 100
		title := labelOf(e) + ": " + string(e.State)
		if e.Score == nil {
			pen = "M"
		} else {
			y = 100 - *e.Score
			title = fmt.Sprint(title, ", ", *e.Score)
			fmt.Fprintf(&path, "%s%.2f %d", pen, x, y)
			pen = "L"
		}
		flagged := e.Verdict != nil && (*e.Verdict == policies.RugPull || *e.Verdict == policies.NewPermission)
		if flagged {
			title += ", " + phrase.Words(*e.Verdict)
		}
		if len(entries) <= maxMarks || flagged || e.Score == nil {
			c.Marks = append(c.Marks, mark{fmt.Sprintf("%.2f%%", x), fmt.Sprint(y, "%"), title, e.State, flagged})
		}
	}
	c.Path = path.String()
	return c
}
