package render

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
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

func (m *page) sentence(text string) { m.printf("%s\n", prose(text)) }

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
