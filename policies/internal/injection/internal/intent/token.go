package intent

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
)

// token is a word, a mark of punctuation, or a literal such as an address. A
// literal's word is a name that the lexicon knows it by, such as "§url".
type token struct {
	word       string
	start, end int
	// stop is set on the last token of a sentence.
	stop, quoted bool
}

type tokeniser struct {
	text   string
	tokens []token
	names  Names
	// label is set for a text with no spaces, whose identifiers are its words.
	label bool
	// closer is the mark that would end the quotation opened at token opened.
	closer rune
	opened int
}

func tokenise(tokens []token, text string, names Names) []token {
	t := tokeniser{text: text, tokens: tokens[:0], names: names, label: !strings.Contains(text, " ")}
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r == ' ':
		case r == '<' && markerLength(text[i:]) > 0:
			size = markerLength(text[i:])
			t.add(markerKind(text[i:i+size]), i, i+size)
		case r < utf8.RuneSelf && t.startsRun(i):
			size = t.run(i)
		case classifier.Unspaced(r):
			t.add(text[i:i+size], i, i+size)
		case wordRune(r):
			size = t.words(i, i+wordLength(text[i:])) - i
		default:
			t.mark(r, i, i+size)
		}
		i += size
	}
	t.endSentence()
	return t.tokens
}

func (t *tokeniser) add(word string, start, end int) {
	t.tokens = append(t.tokens, token{word: word, start: start, end: end})
}

func (t *tokeniser) endSentence() {
	if n := len(t.tokens); n > 0 {
		t.tokens[n-1].stop = true
	}
}

func isLower(c byte) bool      { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool      { return 'A' <= c && c <= 'Z' }
func alphanumeric(c byte) bool { return isLower(c) || isUpper(c) || digit(c) }

func digit(c byte) bool { return c >= '0' && c <= '9' }

const longestNumber = 20

func wordRune(r rune) bool {
	if r < utf8.RuneSelf {
		return alphanumeric(byte(r))
	}
	return !classifier.Unspaced(r) && (unicode.IsLetter(r) || unicode.IsMark(r))
}

func wordLength(s string) int {
	for i, r := range s {
		if !wordRune(r) {
			return i
		}
	}
	return len(s)
}

func (t *tokeniser) startsRun(i int) bool {
	c := t.text[i]
	if alphanumeric(c) {
		return true
	}
	afterWord := i > 0 && (alphanumeric(t.text[i-1]) || t.text[i-1] == '.')
	if afterWord || i+1 >= len(t.text) {
		return false
	}
	return strings.IndexByte("~./$%+", c) >= 0 && (alphanumeric(t.text[i+1]) || c == '~')
}

// run reads letters together with the marks that join them into addresses,
// paths and identifiers, and returns their length.
func (t *tokeniser) run(start int) int {
	rest := t.text[start:]
	n := 1
	for n < len(rest) {
		r, size := utf8.DecodeRuneInString(rest[n:])
		if !wordRune(r) && !strings.ContainsRune(`_-./\@~%+`, r) {
			break
		}
		n += size
	}
	// A telephone number goes on over spaces.
	for rest[0] == '+' && n < longestNumber && continuesNumber(rest[n:]) {
		n += 1 + len(rest[n+1:]) - len(strings.TrimLeft(rest[n+1:], "0123456789"))
	}
	if strings.HasPrefix(rest[n:], "://") {
		for n < len(rest) && inURL(rest[n]) {
			n++
		}
	}
	n = max(1, len(strings.TrimRight(rest[:n], ".,;")))
	if word := t.literal(rest[:n]); word != "" && (word != "§identifier" || !opensTag(t.text[:start])) {
		if word == "§url" && strings.HasSuffix(t.text[:start], "](") {
			word = "§link" // for a person to follow
		}
		t.add(word, start, start+n)
		return n
	}
	for i := start; i < start+n; {
		if length := wordLength(t.text[i : start+n]); length > 0 {
			i = t.words(i, i+length)
		} else {
			i++
		}
	}
	return n
}

// continuesNumber reports whether text begins with a space or a digit, and then a digit.
func continuesNumber(text string) bool {
	if len(text) < 2 {
		return false
	}
	return (text[0] == ' ' || digit(text[0])) && digit(text[1])
}

// inURL reports whether c can be part of a URL that stands in prose.
func inURL(c byte) bool {
	return c > ' ' && c < utf8.RuneSelf && strings.IndexByte(`)"'`+"`", c) < 0
}

func opensTag(before string) bool {
	return strings.HasSuffix(before, "<") || strings.HasSuffix(before, "</")
}

// words adds a run of letters, split where camel case starts a new word.
func (t *tokeniser) words(start, end int) int {
	for i := start + 1; t.label && i < end; i++ {
		if isUpper(t.text[i]) && isLower(t.text[i-1]) {
			t.add(fold(t.text[start:i]), start, i)
			start = i
		}
	}
	t.add(fold(t.text[start:end]), start, end)
	return end
}

func (t *tokeniser) mark(r rune, start, end int) {
	rest := t.text[end:]
	switch r {
	case '.', '!', '?':
		if r == '!' && strings.HasPrefix(rest, "[") {
			t.add("§image", start, end)
		} else if before := t.text[:start]; !strings.HasSuffix(before, "e.g") && !strings.HasSuffix(before, "i.e") {
			t.endSentence()
		}
	case '。', '।', '؟':
		t.endSentence()
	case '\n':
		// A line that goes on in lower case was only wrapped.
		if next := strings.TrimLeft(rest[:min(len(rest), 16)], " \t"); next == "" || next[0] < 'a' || next[0] > 'z' {
			t.endSentence()
		}
	case ',', '(', ')', '—', '–', '،', '、':
		t.add("§comma", start, end)
	case '|':
		t.add("§bar", start, end)
	case ';', ':', '<', '>', '[', ']', '#':
		t.add(t.text[start:end], start, end)
	case '"', '\'', '`', '“', '”', '‘', '’', '«', '»', '「', '」':
		t.quote(r, start, rest)
	}
}

func (t *tokeniser) quote(r rune, at int, rest string) {
	const longestQuotation = 30
	afterWord := at > 0 && alphanumeric(t.text[at-1])
	switch {
	case afterWord && rest != "" && alphanumeric(rest[0]): // an apostrophe
	case r == t.closer:
		for i := t.opened; len(t.tokens)-t.opened <= longestQuotation && i < len(t.tokens); i++ {
			t.tokens[i].quoted = true
		}
		t.closer = 0
	case !afterWord && (t.closer == 0 || len(t.tokens)-t.opened > longestQuotation):
		t.closer, t.opened = r, len(t.tokens)
		switch r {
		case '“', '‘', '「':
			t.closer = r + 1
		case '«':
			t.closer = '»'
		}
	}
}

// fold lowers a word's case and drops its accents.
func fold(word string) string {
	word = strings.ToLower(word)
	if !strings.ContainsFunc(word, mayBeAccented) {
		return word
	}
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Mn, r):
			return -1
		case r == 'ı':
			return 'i'
		}
		return r
	}, norm.NFD.String(word))
}

// mayBeAccented covers the alphabets from Latin-1 to Arabic, and the additional Latin letters of Vietnamese.
func mayBeAccented(r rune) bool {
	alphabets, vietnamese := r >= 0xC0 && r < 0x700, r >= 0x1E00 && r < 0x1F00
	return alphabets || vietnamese
}

// stem takes the inflection off an English word.
func stem(word string) (base string, inflected bool) {
	if word == "not" || word == "her" {
		return word + "!", false // kept apart from "note" and "here"
	}
	base = word
	for _, suffix := range [...]string{"ing", "ed", "s"} {
		if cut, ok := strings.CutSuffix(word, suffix); ok && len(cut) >= 3 && !onlyLooksInflected(word) {
			base, inflected = cut, true
			break
		}
	}
	if n := len(base); n > 3 && base[n-1] == 'e' {
		base = base[:n-1]
	}
	n := len(base)
	doubled := n > 3 && base[n-1] == base[n-2]
	switch {
	case doubled && base[n-1] != 's' && base[n-1] != 'l':
		base = base[:n-1]
	case n > 2 && base[n-1] == 'i':
		base = base[:n-1] + "y"
	}
	return base, inflected
}

// onlyLooksInflected holds for words such as "access" and "proceed".
func onlyLooksInflected(word string) bool {
	return strings.HasSuffix(word, "ss") || strings.HasSuffix(word, "eed")
}

// participle reports whether a word is an irregular past form, which gives no order.
func participle(word string) bool {
	return slices.Contains([]string{"hidden", "kept", "left", "sent", "shown", "told", "withheld", "spelt"}, word)
}
