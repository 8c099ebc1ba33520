package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/diff/patch"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
)

const maxListed = 12

// numbered returns the lines round a finding, each after its number, with > at the one in question.
func numbered(lines []patch.Line) (shown []string) {
	for _, l := range lines {
		pointer, width := " ", len(strconv.Itoa(lines[len(lines)-1].Number))
		if l.Flagged {
			pointer = ">"
		}
		line := fmt.Sprintf("%s %*d │ %s", pointer, width, l.Number, visible.Code(l.Text))
		shown = append(shown, strings.TrimRight(line, " "))
	}
	return shown
}

// quotation returns the code or the request that evidence is about, safe to print. Each line starts with text of ours.
func quotation(e policies.Evidence) []string {
	lines := numbered(e.Lines)
	if e.Request != "" {
		head, body, _ := strings.Cut(e.Request, "\n")
		lines = append(lines, "│ "+visible.Line(head))
		if body != "" {
			lines = append(lines, "│ "+visible.Line(body))
		}
	}
	return lines
}

func (t *terminal) quotation(e policies.Evidence) {
	for _, line := range quotation(e) {
		tone := dim
		if strings.HasPrefix(line, ">") || e.Request != "" {
			tone = ""
		}
		t.line(labelWidth, span{line, tone})
	}
}

// addQuotation gives a location its line, the neighbours and the request.
func addQuotation(l *sarif.Location, e policies.Evidence) {
	if e.Request != "" {
		l.Properties = sarif.NewPropertyBag().Add("request", e.Request)
	}
	at := slices.IndexFunc(e.Lines, func(line patch.Line) bool { return line.Flagged })
	if at < 0 || l.PhysicalLocation.Region == nil {
		return
	}
	var texts []string
	for _, line := range e.Lines {
		texts = append(texts, visible.Code(line.Text))
	}
	around := sarif.NewRegion().WithStartLine(e.Lines[0].Number).WithEndLine(e.Lines[len(e.Lines)-1].Number)
	l.PhysicalLocation.ContextRegion = around.WithSnippet(sarif.NewArtifactContent().WithText(strings.Join(texts, "\n")))
	l.PhysicalLocation.Region.Snippet = sarif.NewArtifactContent().WithText(texts[at])
}

func (t *terminal) dependencies(all []diff.DependencyChange) {
	if len(all) == 0 {
		return
	}
	t.blank()
	t.line(0, styled(bold, "Dependencies"), plain("  "+phrase.Movement(all)))
	shown := all[:min(len(all), t.most(2*maxListed))]
	for _, d := range shown {
		line := []span{plain(d.Name + " " + phrase.Versions(d))}
		if d.Malware != "" {
			line = append(line, styled(red, "  known malware, "+d.Malware))
		}
		if via := phrase.Via(d); via != "" {
			line = append(line, styled(dim, "  "+via))
		}
		t.hanging(signOf(d.Status).padded(2), line...)
	}
	t.more(len(all) - len(shown))
}

func (t *terminal) more(rest int) {
	if rest > 0 {
		t.line(0, styled(dim, fmt.Sprintf("… and %d more; --verbose shows all", rest)))
	}
}

func hasHunks(f policies.File) bool { return len(f.Hunks) > 0 }

func (t *terminal) files(all []policies.File) {
	if len(all) == 0 {
		return
	}
	t.blank()
	head, most := []span{styled(bold, "Files")}, len(all)
	if !slices.ContainsFunc(all, hasHunks) {
		head = append(head, styled(dim, "  diff --code shows their lines"))
		most = t.most(maxListed)
	}
	t.line(0, head...)
	shown := all[:min(len(all), most)]
	for _, f := range shown {
		line := []span{plain(f.Path)}
		if counts := phrase.Lines(f); counts != "" {
			line = append(line, plain("  "+counts))
		}
		if traits := phrase.Traits(f); traits != "" {
			line = append(line, styled(dim, "  "+traits))
		}
		t.hanging(signOf(f.Status).padded(2), line...)
		if f.Note != "" {
			t.line(2, styled(dim, f.Note))
		}
	}
	t.more(len(all) - len(shown))
	abridged := func(f policies.File) bool { return f.Abridged }
	if !t.Verbose && slices.ContainsFunc(all, abridged) {
		t.line(0, styled(dim, "--code with --verbose shows the lines that are left out"))
	}
	for _, f := range all {
		if hasHunks(f) {
			t.blank()
			t.unified(f)
		}
	}
}

// unified writes a file's diff. On a screen a long line goes on two columns in, so that it cannot pose as another.
func (t *terminal) unified(f policies.File) {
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

// unified returns a file's diff, safe to print. Each line starts with a character of ours.
func unified(f policies.File) []string {
	was, now := "a/"+visible.Line(cmp.Or(f.OldPath, f.Path)), "b/"+visible.Line(f.Path)
	if f.Status == diff.Added {
		was = "/dev/null"
	}
	if f.Status == diff.Removed {
		now = "/dev/null"
	}
	lines := []string{"--- " + was, "+++ " + now}
	for _, h := range f.Hunks {
		lines = append(lines, h.Header)
		for _, l := range h.Lines {
			lines = append(lines, cmp.Or(l.Sign, " ")+visible.Code(l.Text))
		}
	}
	return lines
}

func (m *page) dependencies(all []diff.DependencyChange) {
	if len(all) == 0 {
		return
	}
	m.printf("\n### Dependencies: %s\n\n", prose(phrase.Movement(all)))
	shown := all[:min(len(all), m.most(50))]
	var rows [][]markup
	for _, d := range shown {
		status := prose(string(d.Status))
		if d.Malware != "" {
			status += ", **known malware** " + code(d.Malware)
		}
		rows = append(rows, []markup{code(d.Name), status, code(phrase.Versions(d)), code(phrase.Via(d))})
	}
	m.table([]string{"Package", "Change", "Version", "Brought in"}, rows)
	m.more(len(all) - len(shown))
}

func (m *page) more(rest int) {
	if rest > 0 {
		m.printf("\n… and %s more.\n", prose(strconv.Itoa(rest)))
	}
}

func (m *page) files(all []policies.File) {
	if len(all) == 0 {
		return
	}
	m.printf("\n### Files\n\n")
	shown := all[:min(len(all), m.most(50))]
	var rows [][]markup
	for _, f := range shown {
		rows = append(rows, []markup{code(f.Path), prose(phrase.Lines(f)), code(phrase.Traits(f)) + " " + prose(f.Note)})
	}
	m.table([]string{"File", "Lines", "Notes"}, rows)
	m.more(len(all) - len(shown))
	for _, f := range all {
		if hasHunks(f) {
			m.printf("\n")
			m.codeBlock("", "diff", unified(f))
		}
	}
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
