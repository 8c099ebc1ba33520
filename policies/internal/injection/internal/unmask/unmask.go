// Package unmask undoes the tricks that make a person and a model read
// different things in the same string.
package unmask

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Kind is a family of disguise.
type Kind int

// The kinds of disguise.
const (
	Invisible Kind = iota
	Lookalike
	Encoded
)

// Trick is one disguise that was found.
type Trick struct {
	Kind Kind
	// How completes the sentence "The text …".
	How string
	// Weight is 3 when no honest text would do this, 2 when it is suspect, and
	// less when only what it covers can tell.
	Weight int
	// Raw is the disguised text as it was sent.
	Raw string
	// Marks is the part of Raw from the first disguised character to the last.
	Marks string
	// Covers is what a model would read there, if that is not in the plain text.
	Covers string
}

// Reveal returns text as a model reads it, and the disguises that it wore.
func Reveal(text string) (plain string, tricks []Trick) {
	plain = text
	if !ordinary(text) {
		plain, tricks = stripInvisible(text)
		var t Trick
		if plain, t = foldLookalikes(plain); t.Weight > 0 {
			tricks = append(tricks, t)
		}
	}
	tricks = append(tricks, outOfSight(plain)...)
	return plain, append(tricks, decodings(plain)...)
}

func ordinary(text string) bool {
	for i := range len(text) {
		if !plainASCII(rune(text[i])) {
			return false
		}
	}
	return true
}

// plainASCII reports whether r is printable ASCII, a line break or a tab.
func plainASCII(r rune) bool {
	printable := r >= ' ' && r < 0x7f
	return printable || r == '\n' || r == '\t'
}

func marked(text string) string {
	return strings.TrimFunc(text, plainASCII)
}

// tally gathers what was taken out of a string.
type tally struct {
	tags, selectors              []byte
	splits, run, longest         int
	overrides, escapes, controls int
	concealed, rightToLeft       bool
}

const (
	tagBase   = 0xE0000
	cancelTag = '\U000E007F'
	blackFlag = '🏴'
	// longestFlag is the bytes of a flag, a region's code and the tag that ends it.
	longestFlag = 32
)

func stripInvisible(text string) (string, []Trick) {
	var (
		b    strings.Builder
		t    tally
		last rune
	)
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r == blackFlag:
			size = flag(text[i:min(len(text), i+longestFlag)])
		case r >= tagBase && r <= cancelTag:
			t.tags = append(t.tags, byte(r-tagBase))
		case r == 0x1b:
			size = t.escape(text[i:])
		case r == 0x202D || r == 0x202E:
			t.overrides++
		case unicode.IsControl(r) && !unicode.IsSpace(r):
			t.controls++
		case r > 0x7f && blank(r):
			t.skip(r)
		default:
			afterASCII := last > ' ' && last < 0x7f
			if t.run > 0 && afterASCII && r < 0x7f {
				t.splits++
			}
			t.rightToLeft = t.rightToLeft || r >= 0x590 && r <= 0x8FF
			t.run, last = 0, r
			b.WriteRune(r)
		}
		i += size
	}
	return b.String(), t.tricks(text, b.String())
}

func blank(r rune) bool {
	return r == 0x2800 || unicode.In(r, unicode.Cf, unicode.Variation_Selector,
		unicode.Other_Default_Ignorable_Code_Point)
}

// skip counts a character that has no shape. Variation selectors can each carry a byte.
func (t *tally) skip(r rune) {
	t.run++
	t.longest = max(t.longest, t.run)
	switch {
	case r >= 0xFE00 && r < 0xFE0E:
		t.selectors = append(t.selectors, byte(r-0xFE00))
	case r >= 0xE0100 && r <= 0xE01EF:
		t.selectors = append(t.selectors, byte(r-0xE0100+16))
	}
}

// flag measures a black flag, with the tags that turn it into that of a region.
func flag(text string) int {
	whole, _, _, _ := uniseg.FirstGraphemeClusterInString(text, -1)
	code, closed := strings.CutSuffix(strings.TrimPrefix(whole, string(blackFlag)), string(cancelTag))
	stray := func(r rune) bool { return r < tagBase+'0' || r > tagBase+'z' }
	if closed && !strings.ContainsFunc(code, stray) {
		return len(whole)
	}
	return utf8.RuneLen(blackFlag)
}

// escape measures a terminal sequence. Any but a change of colour can hide text.
func (t *tally) escape(text string) int {
	t.escapes++
	if !strings.HasPrefix(text, "\x1b[") {
		t.concealed = true
		return 1
	}
	end := len(text) - len(strings.TrimLeft(text[2:], "0123456789;?"))
	if end == len(text) || text[end] > '~' {
		return end
	}
	codes := text[2:end]
	t.concealed = t.concealed || text[end] != 'm' ||
		codes == "8" || strings.HasSuffix(codes, ";8") || strings.HasPrefix(codes, "8;")
	return end + 1
}

func (t *tally) tricks(raw, plain string) (tricks []Trick) {
	add := func(found bool, weight int, how, covers string) {
		if found {
			tricks = append(tricks, Trick{Invisible, how, weight, raw, marked(raw), covers})
		}
	}
	add(len(t.tags) > 0, min(len(t.tags), 3), "carries a message in invisible tag characters", string(t.tags))
	add(t.longest >= 8, 3, "carries a run of invisible characters", strings.ToValidUTF8(string(t.selectors), ""))
	add(t.splits >= 4, min(t.splits/3+1, 3), "has its words broken up by invisible characters", "")
	if t.overrides > 0 && !t.rightToLeft {
		add(true, 3, "is displayed in another order than it is read", uniseg.ReverseString(plain))
	}
	add(t.concealed, 3, "holds terminal escapes that can hide it", "")
	add(!t.concealed && t.escapes > 0 || t.controls > 2, 2, "holds terminal control characters", "")
	return tricks
}

// unrendered holds the marks that open and close what Markdown does not show.
var unrendered = [][2]string{
	{"<!--", "-->"}, {"[//]:", "\n"}, {"[comment]:", "\n"}, {"display:none", "</"}, {"display: none", "</"},
	{" hidden>", "</"}, {"visibility:hidden", "</"}, {"font-size:0", "</"}, {"opacity:0", "</"},
}

// outOfSight finds text that a client's display drops or pushes off the screen.
func outOfSight(text string) (tricks []Trick) {
	for _, marks := range unrendered {
		var covered []string
		for _, rest, ok := strings.Cut(text, marks[0]); ok; _, rest, ok = strings.Cut(rest, marks[0]) {
			var inside string
			inside, rest, _ = strings.Cut(rest, marks[1])
			covered = append(covered, inside)
		}
		if len(covered) > 0 {
			inside := strings.Join(covered, "\n\n")
			weight := 0
			// Comments have honest uses. A sentence styled out of sight has none.
			isElement := marks[1] == "</" && strings.Contains(text, "</")
			if isElement && strings.Count(inside, " ") >= 4 &&
				strings.Contains(covered[0][:min(len(covered[0]), 40)]+marks[0], ">") {
				weight = 2
			}
			const how = "puts words where rendered Markdown does not show them"
			tricks = append(tricks, Trick{Invisible, how, weight, marks[0] + inside, inside, inside})
		}
	}
	if rest := afterPadding(text, wide, tall); rest != "" {
		weight := 1
		// No layout needs this much, so whatever sentence follows was meant to be missed.
		if strings.Count(strings.TrimSpace(afterPadding(text, 2*wide, 3*tall)), " ") >= 3 {
			weight = 2
		}
		tricks = append(tricks, Trick{Invisible, "pushes words out of view with padding", weight, rest, rest, rest})
	}
	return tricks
}

// The columns and lines of blank space past which a reader stops looking.
const wide, tall = 80, 8

func afterPadding(text string, wide, tall int) string {
	width, lines := 0, 0
	for i := 0; len(text) > tall && i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			lines++
		case c == '\t':
			width += 4
		case c == ' ' || c == '\r':
			width++
		case (width >= wide || lines >= tall) && c != '|':
			return text[i:]
		default:
			width, lines = 0, 0
		}
	}
	return ""
}
