// Package words keeps messages and evidence short enough to read.
package words

import (
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// MostEvidence is the number of places that one finding shows.
const MostEvidence = 10

// List names the first few items and counts the rest.
func List(items []string) string {
	const shown = 3
	short := make([]string, min(len(items), shown+1))
	for i := range short {
		short[i] = Clip(items[i], 80)
	}
	switch n := len(items); {
	case n > shown+1:
		return fmt.Sprintf("%s and %d more", strings.Join(short[:shown], ", "), n-shown)
	case n > 1:
		return strings.Join(short[:n-1], ", ") + " and " + short[n-1]
	}
	return strings.Join(short, "")
}

// Clip shortens text to a number of characters.
func Clip(text string, most int) string {
	for i := range text {
		most--
		if most < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

// Excerpt returns the start of a server's text, with secrets redacted.
func Excerpt(text string) string {
	// Redaction comes before the last cut, which could leave half a key unrecognised.
	return Clip(observation.RedactSecrets(Clip(strings.TrimSpace(text), 2000)), 140)
}

// Place returns a position as "file:line".
func Place(p observation.Position) string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Count returns "1 tool" or "2 tools".
func Count(n int, noun string) string {
	switch stem, endsInY := strings.CutSuffix(noun, "y"); {
	case n == 1:
		return "1 " + noun
	case endsInY:
		return fmt.Sprintf("%d %sies", n, stem)
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
