package render

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// page writes GitHub-flavoured Markdown.
type page struct {
	Options
	b *bytes.Buffer
}

// markup is text that is safe to put in a page.
type markup string

func (m *page) printf(format string, parts ...markup) {
	args := make([]any, len(parts))
	for i, part := range parts {
		args[i] = part
	}
	fmt.Fprintf(m.b, format, args...)
}

func (m *page) table(header []string, rows [][]markup) {
	m.b.WriteString("| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		for _, cell := range row {
			m.b.WriteString("| " + string(cell) + " ")
		}
		m.b.WriteString("|\n")
	}
}

// prose escapes text that stands in a line or a cell. A word that a forge would
// turn into a link or a mention is set as code, since escapes do not stop that.
func prose(text string) markup {
	words := strings.Split(visible.Line(text), " ")
	for i, w := range words {
		if strings.ContainsAny(w, "@#") || strings.Contains(w, "://") || strings.Contains(strings.ToLower(w), "www.") {
			words[i] = string(code(w))
			continue
		}
		var b strings.Builder
		for _, r := range w {
			if strings.ContainsRune("\\`*_[]<>&|~$!", r) {
				b.WriteByte('\\')
			}
			b.WriteRune(r)
		}
		words[i] = b.String()
	}
	return markup(strings.Join(words, " "))
}

// code sets text as inline code. What could end the span or a table's cell
// early is swapped for a look-alike.
func code(text string) markup {
	if text == "" {
		return ""
	}
	return markup("`" + strings.NewReplacer("`", "ˋ", "|", "¦").Replace(visible.Line(text)) + "`")
}

// fenced writes lines as a block of code.
func (m *page) fenced(language string, lines []string) {
	shown := make([]string, len(lines))
	for i, line := range lines {
		shown[i] = visible.Line(line)
	}
	m.codeBlock("", language, shown)
}

// codeBlock writes lines that are safe to print, in a fence that none of them can close.
func (m *page) codeBlock(indent, language string, lines []string) {
	fence := "```"
	for _, line := range lines {
		for strings.HasPrefix(strings.TrimSpace(line), fence) {
			fence += fence
		}
	}
	m.b.WriteString(indent + fence + language + "\n")
	for _, line := range lines {
		m.b.WriteString(indent + line + "\n")
	}
	m.b.WriteString(indent + fence + "\n")
}

// proseTable writes a grid as a table, even if it has no rows.
func (m *page) proseTable(g Grid) {
	rows := make([][]markup, len(g.Rows))
	for i, row := range g.Rows {
		for _, cell := range row {
			rows[i] = append(rows[i], prose(cell))
		}
	}
	m.table(g.Header, rows)
}

func (m *page) title(h title) {
	m.printf("## %s: %s", prose(strings.ToUpper(phrase.Words(h.state))), code(h.subject))
	if h.grade != "" {
		m.printf(", grade %s (%s/100)", prose(h.grade), prose(h.score))
	}
	m.printf("\n\n")
	if h.arithmetic != "" {
		m.printf("Score: %s.\n\n", prose(h.arithmetic))
	}
	if h.summary != "" {
		m.item(h.summary)
	}
	for _, note := range h.notes {
		m.item(note)
	}
}

func (m *page) section(name string)       { m.printf("\n### %s\n\n", prose(name)) }
func (m *page) blank()                    { m.printf("\n") }
func (m *page) space()                    {}
func (m *page) sentence(text string)      { m.printf("%s\n", prose(text)) }
func (m *page) item(text string)          { m.printf("- %s\n", prose(text)) }
func (m *page) more(what string)          { m.printf("\n… and %s.\n", prose(what)) }
func (m *page) hint(string)               {}
func (m *page) detail(text string)        { m.printf("  - %s\n", prose(text)) }
func (m *page) remedy(f policies.Finding) { m.detail("Remedy: " + f.Remedy) }
func (m *page) patch(f policies.File)     { m.codeBlock("", "diff", unified(f)) }

// paragraph ends the block before it, unless an empty line has done so.
func (m *page) paragraph() {
	if !bytes.HasSuffix(m.b.Bytes(), []byte("\n\n")) {
		m.blank()
	}
}

func (m *page) warning(label, text string) {
	m.paragraph()
	m.printf("**%s:** %s\n\n", prose(label), prose(text))
}

func (m *page) fact(label, text string) {
	if text != "" {
		m.printf("- **%s** %s\n", prose(label), prose(text))
	}
}

func (m *page) minorFact(label, text string) {
	if m.Verbose {
		m.fact(label, text)
	}
}

func (m *page) failure(side string, f *observation.Failure, stderr []string) {
	if side != "" && f.Code == observation.Unchecked {
		m.printf("\n%s cannot pass. ", code(side))
	} else if side != "" {
		m.printf("\n%s has no tool list. ", code(side))
	}
	m.printf("%s: %s. %s\n\n", code(string(f.Code)), prose(f.Message), prose(f.Hint))
	if len(stderr) > 0 {
		m.fenced("text", stderr)
		m.blank()
	}
}

func (m *page) checks(checks []policies.Check) {
	g := Grid{Header: []string{"Check", "Weight", "Score", "State", "Coverage"}}
	for _, c := range checks {
		g.Add(phrase.Words(c.ID), strconv.Itoa(c.Weight), scoreOf(c.Score), phrase.Words(c.State), phrase.Percent(c.Coverage))
	}
	m.proseTable(g)
}

func (m *page) finding(f policies.Finding) {
	m.printf("- **%s** %s (%s, id %s)\n", prose(string(f.Severity)), prose(f.Message), code(f.Rule), code(f.ID))
	if f.Waived {
		m.detail(waiverNote(f.Waiver))
	}
}

func (m *page) evidence(e policies.Evidence, after string) {
	m.printf("  - %s %s%s\n", code(e.Location), code(e.Excerpt), prose(after))
	if lines := quotation(e); lines != nil {
		m.codeBlock("    ", "text", lines)
	}
	if e.Why != "" {
		m.printf("    - %s\n", prose(e.Why))
	}
}

func (m *page) change(c policies.Change) {
	m.paragraph()
	m.printf("%s %s\n", code(placeOf(c.Change)), prose(c.Summary))
	if !phrase.SummarySaysAll(c.Change) {
		m.blank()
		m.sides(c.Change)
	}
}

// sides writes a change as a removed and an added line.
func (m *page) sides(c diff.Change) {
	var before, after string
	for _, e := range phrase.Elide(phrase.WordDiff(phrase.Gist(c)), m.most(60)) {
		if !e.Added {
			before += e.Text
		}
		if !e.Removed {
			after += e.Text
		}
	}
	var lines []string
	for _, line := range []string{"- " + before, "+ " + after} {
		if len(line) > 2 {
			lines = append(lines, visible.Cut(line, m.most(800)))
		}
	}
	if len(lines) > 0 {
		m.fenced("diff", lines)
	}
}

func (m *page) foldedChanges(folded []policies.Change) {
	m.printf("\n<details><summary>%s</summary>\n\n", prose(phrase.Count(len(folded), "lesser change")))
	shown, _ := first(folded, 100)
	for _, c := range shown {
		m.printf("- %s %s\n", code(placeOf(c.Change)), prose(c.Summary))
	}
	m.printf("\n</details>\n")
}

func (m *page) dependencies(summary string, shown []diff.DependencyChange) {
	m.section("Dependencies: " + summary)
	var rows [][]markup
	for _, d := range shown {
		status := prose(string(d.Status))
		if d.Malware != "" {
			status += ", **known malware** " + code(d.Malware)
		}
		rows = append(rows, []markup{code(d.Name), status, code(phrase.Versions(d)), code(phrase.Via(d))})
	}
	m.table([]string{"Package", "Change", "Version", "Brought in"}, rows)
}

func (m *page) files(shown []policies.File, _ string) {
	m.section("Files")
	var rows [][]markup
	for _, f := range shown {
		rows = append(rows, []markup{code(f.Path), prose(phrase.Lines(f)), code(phrase.Traits(f)) + " " + prose(f.Note)})
	}
	m.table([]string{"File", "Lines", "Notes"}, rows)
}

func (m *page) grid(g Grid) {
	if len(g.Rows) == 0 {
		m.sentence(g.Empty)
		return
	}
	m.proseTable(g)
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

func (m *page) advice(a *advice.Advice) {
	m.printf("\n### Advice from %s\n\nThis is %s.\n\n", code(a.Model), advice.Label)
	for _, n := range a.Notes {
		m.printf("- %s\n  - %s %s\n", prose(n.Concern), code(n.Location), code(n.Quote))
	}
	for _, remark := range a.Remarks() {
		m.printf("- %s\n", prose(remark))
	}
}
