package render

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const labelWidth = 10

func (t *terminal) title(h title) {
	line := []span{headline(h.state)}
	if h.grade != "" {
		line = append(line, styled(bold, "  "+h.grade+" "+h.score+"/100"))
	}
	t.line(0, append(line, plain("  "+h.subject))...)
	t.faint(h.arithmetic)
	if h.summary != "" {
		t.sentence(h.summary)
	}
	for _, note := range h.notes {
		t.faint(note)
	}
}

func (t *terminal) section(string)               { t.blank() }
func (t *terminal) space()                       { t.blank() }
func (t *terminal) sentence(text string)         { t.line(0, plain(text)) }
func (t *terminal) item(text string)             { t.line(2, plain(text)) }
func (t *terminal) warning(label, text string)   { t.labelled(label, plain(text)) }
func (t *terminal) fact(label, text string)      { t.labelledOnce(label, plain(text)) }
func (t *terminal) minorFact(label, text string) { t.labelledOnce(label, styled(dim, text)) }
func (t *terminal) more(what string)             { t.faint("… and " + what + "; --verbose shows all") }
func (t *terminal) hint(text string)             { t.faint(text) }
func (t *terminal) detail(text string)           { t.line(labelWidth, styled(dim, text)) }
func (t *terminal) change(c policies.Change)     { t.changeAt(0, c) }

// faint writes a dim line, unless it is empty.
func (t *terminal) faint(text string) {
	if text != "" {
		t.line(0, styled(dim, text))
	}
}

// labelled writes a line beside its label, unless it is empty.
func (t *terminal) labelled(label string, line span) {
	if line.text != "" {
		t.hanging(styled(bold, label).padded(labelWidth), line)
	}
}

func (t *terminal) labelledOnce(label string, line span) {
	if label == t.lastFact {
		t.labelled("", line)
		return
	}
	t.labelled(label, line)
	t.lastFact = label
}

func (t *terminal) failure(side string, f *observation.Failure, stderr []string) {
	t.blank()
	t.fact("Side", side)
	t.fact("Why", string(f.Code)+": "+f.Message)
	for _, line := range stderr {
		t.minorFact("Stderr", line)
	}
	t.fact("Try", f.Hint)
}

func (t *terminal) checks(checks []policies.Check) {
	var rows [][]span
	for _, c := range checks {
		score := fmt.Sprintf("%3s", scoreOf(c.Score))
		rows = append(rows, []span{plain(phrase.Words(c.ID)), plain(score), word(c.State), styled(dim, t.gaps(c))})
	}
	t.blank()
	t.table(2, rows)
}

// gaps says how much of a check could not be run.
func (t *terminal) gaps(c policies.Check) string {
	switch {
	case len(c.NotObserved) == 0:
		return ""
	case t.Verbose:
		return "not observed: " + strings.Join(c.NotObserved, ", ")
	case c.State == policies.Pending && c.ID == policies.VersionBehaviour:
		return "nothing earlier to compare with"
	case c.State == policies.Pending:
		return "no evidence"
	}
	return phrase.Percent(c.Coverage) + " of its rules could run"
}

func (t *terminal) finding(f policies.Finding) {
	if !f.Waived {
		t.hanging(word(f.Severity).padded(labelWidth), plain(f.Message))
		return
	}
	t.hanging(styled(dim, "waived").padded(labelWidth), plain(f.Message))
	t.detail(string(f.Severity) + ", " + waiverNote(f.Waiver))
}

func (t *terminal) evidence(e policies.Evidence, after string) {
	line := append([]span{styled(dim, e.Location)}, excerpt(e)...)
	t.line(labelWidth, append(line, styled(dim, after))...)
	for _, line := range quotation(e) {
		tone := dim
		if strings.HasPrefix(line, ">") || e.Request != "" {
			tone = ""
		}
		t.line(labelWidth, span{line, tone})
	}
	if e.Why != "" {
		t.detail(e.Why)
	}
}

// excerpt quotes evidence with the matched text marked.
func excerpt(e policies.Evidence) []span {
	if e.Excerpt == "" {
		return nil
	}
	e.Excerpt, e.Match = unindented(e.Excerpt), unindented(e.Match)
	before, after, found := strings.Cut(e.Excerpt, e.Match)
	if !found || e.Match == "" {
		return []span{plain(": " + e.Excerpt)}
	}
	return []span{plain(": " + before), styled(marked, e.Match), plain(after)}
}

var layout = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\r?\n[ \t]{0,32}){1,2}`) })

// unindented joins the lines of a text that is merely laid out. Of padding,
// enough is left over to be counted.
func unindented(text string) string { return layout().ReplaceAllString(text, " ") }

func (t *terminal) remedy(f policies.Finding) {
	t.line(labelWidth, plain("→ "+f.Remedy), styled(dim, " ["+f.Rule+" "+f.ID+"]"))
}

func signOf(k diff.Kind) span {
	switch k {
	case diff.Added:
		return styled(green, "+")
	case diff.Removed:
		return styled(red, "-")
	default:
		return styled(yellow, "~")
	}
}

func (t *terminal) changeAt(indent int, c policies.Change) {
	t.write(span{}.padded(indent))
	t.write(signOf(c.Kind).padded(2))
	indent += 2
	t.wrapped(indent, plain(c.Summary), styled(dim, " "+placeOf(c.Change)))
	before, after := phrase.Gist(c.Change)
	if t.Verbose {
		before, after = phrase.Shown(c.Before), phrase.Shown(c.After)
	}
	if phrase.SummarySaysAll(c.Change) {
		return
	}
	if before == "" || after == "" {
		if text := before + after; text != "" {
			t.line(indent+2, styled(signOf(c.Kind).style, visible.Cut(text, t.most(240))))
		}
		return
	}
	var line []span
	for i, e := range phrase.Elide(phrase.WordDiff(before, after), t.most(40)) {
		followsRemoval := i > 0 && line[len(line)-1].style == struck
		if e.Added && t.Colour && followsRemoval {
			line = append(line, styled(dim, "→")) // or the old word would run into the new
		}
		line = append(line, t.edit(e))
	}
	if most := t.most(40); len(line) > most {
		line = append(line[:most], styled(dim, " …"))
	}
	t.line(indent+2, line...)
}

// edit marks words by colour and line, or where there is none as git does.
func (t *terminal) edit(e phrase.Edit) span {
	text := visible.Cut(e.Text, t.most(600))
	switch {
	case e.Removed && t.Colour:
		return styled(struck, text)
	case e.Added && t.Colour:
		return styled(inserted, text)
	case e.Removed:
		return plain("[-" + text + "-]")
	case e.Added:
		return plain("{+" + text + "+}")
	}
	return plain(text)
}

func (t *terminal) foldedChanges(folded []policies.Change) {
	t.faint("… " + phrase.Count(len(folded), "lesser change") + " folded; --verbose shows all")
}

func (t *terminal) dependencies(summary string, shown []diff.DependencyChange) {
	t.blank()
	t.line(0, styled(bold, "Dependencies"), column("", summary))
	for _, d := range shown {
		malware := ""
		if d.Malware != "" {
			malware = "known malware, " + d.Malware
		}
		release := plain(d.Name + " " + phrase.Versions(d))
		t.hanging(signOf(d.Status).padded(2), release, column(red, malware), column(dim, phrase.Via(d)))
	}
}

func (t *terminal) files(shown []policies.File, hint string) {
	t.blank()
	t.line(0, styled(bold, "Files"), column(dim, hint))
	for _, f := range shown {
		t.hanging(signOf(f.Status).padded(2), plain(f.Path), column("", phrase.Lines(f)), column(dim, phrase.Traits(f)))
		if f.Note != "" {
			t.line(2, styled(dim, f.Note))
		}
	}
}

// column sets text apart from what is before it in a line, unless it is empty.
func column(s style, text string) span {
	if text == "" {
		return span{}
	}
	return styled(s, "  "+text)
}

// patch writes a file's diff. On a screen a long line goes on two columns in, so that it cannot pose as another.
func (t *terminal) patch(f policies.File) {
	tones := map[byte]style{'+': green, '-': red, '@': dim}
	for i, line := range unified(f) {
		tone := tones[line[0]]
		if i < 2 {
			tone = bold
		}
		t.write(span{line[:1], tone})
		t.wrapped(2, span{line[1:], tone})
	}
}

func (t *terminal) grid(g Grid) {
	if len(g.Rows) == 0 {
		t.sentence(g.Empty)
		return
	}
	rows := make([][]span, 1+len(g.Rows))
	for _, h := range g.Header {
		rows[0] = append(rows[0], styled(dim, strings.ToUpper(h)))
	}
	for i, row := range g.Rows {
		for _, cell := range row {
			rows[i+1] = append(rows[i+1], styled(toneOf(cell), cell))
		}
	}
	t.table(0, rows)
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

func (t *terminal) advice(a *advice.Advice) {
	t.blank()
	t.labelled("Advice", styled(dim, "from "+a.Model+": "+advice.Label))
	for _, n := range a.Notes {
		t.line(labelWidth, plain("? "+n.Concern))
		t.line(labelWidth+2, styled(dim, n.Location+": "), plain(n.Quote))
	}
	for _, remark := range a.Remarks() {
		t.line(labelWidth, plain(remark))
	}
}
