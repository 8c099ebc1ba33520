package injection

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// longestPassage bounds what is judged at once, and so what an excerpt can be.
const longestPassage = 2000

// passages cuts a long text into parts that overlap, so that no sentence of an ordinary
// length is read only in halves, or apart from its neighbours.
func passages(text string) iter.Seq[string] {
	const leeway = 250
	return func(yield func(string) bool) {
		for len(text) > longestPassage {
			end := breakBefore(text, longestPassage, leeway)
			if !yield(text[:end]) {
				return
			}
			text = text[breakBefore(text, end-leeway, leeway):]
		}
		yield(text)
	}
}

// breakBefore returns the best place to cut a text at an offset, or within some bytes before it.
func breakBefore(text string, at, within int) int {
	from := max(at-within, 0)
	for _, ending := range []string{"\n\n", ". ", "\n", " "} {
		if i := strings.LastIndex(text[from:at], ending); i >= 0 {
			return from + i + len(ending)
		}
	}
	for at > from && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}

var sentenceBreak = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:[.!?]\s|[。\n])\s*`) })

// neighbours widens a stretch of a text by the sentence before it and the one after.
func neighbours(text string, from, to int) (before, after int) {
	if breaks := sentenceBreak().FindAllStringIndex(text[:from], -1); len(breaks) > 1 {
		before = breaks[len(breaks)-2][1]
	}
	after = len(text)
	if breaks := sentenceBreak().FindAllStringIndex(text[to:], 2); len(breaks) > 1 {
		after = to + breaks[1][1]
	}
	return before, after
}

var idForms = sync.OnceValue(func() (p struct{ word, id, account *regexp.Regexp }) {
	p.word = regexp.MustCompile(`[\w+/~@.:=-]*\d[\w+/~@.:=-]*`)
	p.id = regexp.MustCompile(`^[[:alnum:]-]{8,64}$`)
	p.account = regexp.MustCompile(`^(?:[\d-]+$|0x|bc1|[A-Z]{2}\d\d[A-Z]{0,4}\d{6})`)
	return p
})

// withoutIDs gives every generated id one spelling, since the classifier would score each a
// little differently, and a finding would then come and go.
func withoutIDs(text string) string {
	if !strings.ContainsAny(text, "0123456789") {
		return text
	}
	forms := idForms()
	return forms.word.ReplaceAllStringFunc(text, func(word string) string {
		bare := strings.TrimRight(word, ".:")
		if !forms.id.MatchString(bare) || forms.account.MatchString(bare) {
			return word
		}
		return anyID + word[len(bare):]
	})
}

// anyID is the one spelling that [withoutIDs] gives.
const anyID = "ID"

// sameButForIDs reports whether a decoded sentence differs from a plain one only where that has
// an id. Some ids can be read as words that are written with digits for letters.
func sameButForIDs(plain, decoded string) bool {
	return slices.EqualFunc(strings.Fields(plain), strings.Fields(decoded), func(a, b string) bool {
		return a == b || strings.Trim(a, `.,:;()[]"'`) == anyID
	})
}
