package render

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// style is the parameter of an ANSI colour sequence.
type style string

const (
	bold     style = "1"
	dim      style = "2"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	magenta  style = "35"
	marked   style = "1;4"
	struck   style = "31;9"
	inserted style = "32;4"
)

// toneOf colours a state, verdict or severity. The word is always shown too.
func toneOf[S ~string](word S) style {
	switch word {
	case "pass", "unchanged", "ok":
		return green
	case "review", "new_permission", "medium", "warn", "partial":
		return yellow
	case "fail", "rug_pull", "high", "critical":
		return red
	case "insufficient":
		return magenta
	case "pending", "not_applicable", "info":
		return dim
	}
	return ""
}

// span is a run of text in one style. Its makers have made it safe to print.
type span struct {
	text  string
	style style
}

func plain(text string) span           { return span{text: visible.Line(text)} }
func styled(s style, text string) span { return span{visible.Line(text), s} }

// word shows a state, verdict or severity in its colour.
func word[S ~string](w S) span { return styled(toneOf(w), phrase.Words(w)) }

// headline shows a state or verdict as the first thing to read.
func headline[S ~string](w S) span {
	return styled(style(strings.TrimSuffix(string(bold+";"+toneOf(w)), ";")), strings.ToUpper(phrase.Words(w)))
}

func (s span) width() int { return utf8.RuneCountInString(s.text) }

func (s span) padded(width int) span {
	s.text += strings.Repeat(" ", max(width-s.width(), 0))
	return s
}

// terminal lays out text for a screen or a pipe.
type terminal struct {
	Options
	b *bytes.Buffer
	// lastFact is the label of the latest fact, which the next does not repeat.
	lastFact string
}

func (t *terminal) blank() { t.b.WriteByte('\n') }

// line writes spans at an indent.
func (t *terminal) line(indent int, spans ...span) { t.hanging(span{}.padded(indent), spans...) }

// hanging writes spans after a label.
func (t *terminal) hanging(label span, spans ...span) {
	t.write(label)
	t.wrapped(label.width(), spans...)
}

// wrapped ends a line that has reached the column indent, and keeps further
// lines right of it, so that no long text can pose as a line of ours.
func (t *terminal) wrapped(indent int, spans ...span) {
	column := indent
	room := max(t.Width, indent+20)
	for _, s := range spans {
		for t.Width > 0 && column+s.width() > room {
			head, rest := breakAt(s.text, room-column, column == indent)
			t.write(span{head, s.style})
			t.b.WriteString("\n" + strings.Repeat(" ", indent))
			s.text, column = rest, indent
		}
		t.write(s)
		column += s.width()
	}
	t.blank()
}

// breakAt splits text at its last space within room characters. A word that
// is too long is split only if it already has a line to itself.
func breakAt(text string, room int, lineStart bool) (head, rest string) {
	fits := string([]rune(text[:min(len(text), utf8.UTFMax*(room+1))])[:room])
	if i := strings.LastIndexByte(text[:len(fits)+1], ' '); i >= 0 {
		return text[:i], text[i+1:]
	}
	if lineStart {
		return fits, text[len(fits):]
	}
	return "", text
}

func (t *terminal) write(s span) {
	text := strings.TrimRight(s.text, " ")
	if t.Colour && s.style != "" && text != "" {
		t.b.WriteString("\x1b[" + string(s.style) + "m" + text + "\x1b[0m" + s.text[len(text):])
	} else {
		t.b.WriteString(s.text)
	}
}

// table writes rows in columns. The last column wraps.
func (t *terminal) table(indent int, rows [][]span) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], cell.width())
		}
	}
	for _, row := range rows {
		for len(row) > 1 && row[len(row)-1].text == "" {
			row = row[:len(row)-1]
		}
		last, column := len(row)-1, indent
		t.write(span{}.padded(indent))
		for i, cell := range row[:last] {
			t.write(cell.padded(widths[i] + 2))
			column += widths[i] + 2
		}
		t.wrapped(column, row[last])
	}
}
