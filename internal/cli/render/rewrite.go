package render

import (
	"fmt"
	"strings"

	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// Rewrite is a change to a client's configuration. Backup is set once it has been made.
type Rewrite struct {
	File string `json:"file"`
	clientconfig.Rewritten
	Diff   []string `json:"diff"`
	Backup string   `json:"backup,omitempty"`
}

// Rewrite prints the lines that change, and the entries that do not.
func (p *Printer) Rewrite(r Rewrite) {
	r.Diff = changedLines(r.Before, r.After)
	var notes []string
	for _, s := range r.Skipped {
		notes = append(notes, fmt.Sprintf("Skipped %s: %s.", s.Name, s.Reason))
	}
	count := phrase.Count(len(r.Changed), "server")
	switch {
	case len(r.Changed) == 0:
		notes = append(notes, "There is nothing to change in "+r.File+".")
	case r.Backup == "":
		notes = append(notes, fmt.Sprintf("This would change %s in %s. Add --write to do so.", count, r.File))
	default:
		notes = append(notes, fmt.Sprintf("Changed %s in %s. The old file is %s.", count, r.File, r.Backup))
	}
	show(p, view[Rewrite]{
		data: r,
		text: func(t *terminal) {
			for _, line := range r.Diff {
				t.write(span{text: visible.Block(line)})
				t.blank()
			}
			for _, note := range notes {
				t.line(0, plain(note))
			}
		},
		markdown: func(m *page) {
			m.fenced("diff", r.Diff)
			for _, note := range notes {
				m.printf("\n%s\n", prose(note))
			}
		},
	})
}

// changedLines marks each line that goes or comes, under the number of the first.
func changedLines(before, after string) []string {
	differ := diffmatchpatch.New()
	a, b, table := differ.DiffLinesToRunes(before, after)
	lines, number, inHunk := []string{}, 1, false
	for _, d := range differ.DiffCharsToLines(differ.DiffMainRunes(a, b, false), table) {
		changed := d.Type != diffmatchpatch.DiffEqual
		if changed && !inHunk {
			lines = append(lines, fmt.Sprintf("@@ line %d", number))
		}
		for line := range strings.Lines(d.Text) {
			mark := "+ "
			if d.Type != diffmatchpatch.DiffInsert {
				mark = "- "
				number++
			}
			if changed {
				lines = append(lines, mark+strings.TrimRight(line, "\r\n"))
			}
		}
		inHunk = changed
	}
	return lines
}
