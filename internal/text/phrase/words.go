package phrase

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Edit is a run of words that two texts share, or that only one of them has.
// Its text is as hostile as theirs.
type Edit struct {
	Text           string
	Removed, Added bool
}

// Shown returns a value as a diff shows it: a string bare, and the rest as JSON.
func Shown(v observation.Value) string {
	switch v.Type {
	case observation.Absent:
		return ""
	case observation.String:
		return v.Text
	default:
		return v.String()
	}
}

// WordDiff compares two texts word by word.
func WordDiff(before, after string) []Edit {
	var vocabulary wordTable
	a, b := vocabulary.encode(before), vocabulary.encode(after)
	if len(vocabulary.words) > maxWords {
		return []Edit{{Text: before, Removed: true}, {Text: after, Added: true}}
	}
	differ := diffmatchpatch.New()
	differ.DiffTimeout = 200 * time.Millisecond // past it the result is coarser, not wrong
	var edits []Edit
	for _, d := range differ.DiffCleanupSemantic(differ.DiffMainRunes(a, b, false)) {
		if d.Text != "" {
			removed, added := d.Type == diffmatchpatch.DiffDelete, d.Type == diffmatchpatch.DiffInsert
			edits = append(edits, Edit{Text: vocabulary.decode(d.Text), Removed: removed, Added: added})
		}
	}
	return edits
}

// The library compares characters, so each word stands in as one, from the
// planes that hold no surrogates.
const firstWord, maxWords = 0x10000, unicode.MaxRune - 0x10000

type wordTable struct {
	words []string
	codes map[string]rune
}

func (t *wordTable) encode(text string) []rune {
	if t.codes == nil {
		t.codes = map[string]rune{}
	}
	var codes []rune
	for text != "" {
		w := nextWord(text)
		if _, known := t.codes[w]; !known {
			t.codes[w] = rune(firstWord + len(t.words))
			t.words = append(t.words, w)
		}
		codes = append(codes, t.codes[w])
		text = text[len(w):]
	}
	return codes
}

func (t *wordTable) decode(codes string) string {
	var b strings.Builder
	for _, code := range codes {
		b.WriteString(t.words[code-firstWord])
	}
	return b.String()
}

// nextWord returns the leading run of letters or of spaces, else one character.
// Scripts that are written without spaces go by character.
func nextWord(text string) string {
	letter := func(r rune) bool {
		inWord := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_'
		return inWord && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
	}
	for _, class := range []func(rune) bool{letter, unicode.IsSpace} {
		if rest := strings.TrimLeftFunc(text, class); len(rest) < len(text) {
			return text[:len(text)-len(rest)]
		}
	}
	_, size := utf8.DecodeRuneInString(text)
	return text[:size]
}

// Elide shortens the shared runs to context characters on each side of an edit.
func Elide(edits []Edit, context int) []Edit {
	short := make([]Edit, len(edits))
	for i, e := range edits {
		short[i] = e
		text := []rune(e.Text)
		if e.Added || e.Removed || len(text) <= 2*context+10 {
			continue
		}
		head, tail := string(text[:context]), string(text[len(text)-context:])
		if i == 0 && len(edits) > 1 {
			head = ""
		}
		if i == len(edits)-1 {
			tail = ""
		}
		short[i].Text = head + "…" + tail
	}
	return short
}
