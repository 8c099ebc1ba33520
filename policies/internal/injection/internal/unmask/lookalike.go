package unmask

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/mtibben/confusables"
	"golang.org/x/text/unicode/norm"
)

// Unicode tells each of nearTwins from the letter at its place in nearTwinsOf, but a model reads them alike.
const nearTwins, nearTwinsOf = "ᴀʙᴅᴇꜰɢʜᴊᴋʟᴍɴᴘʀᴛпεχ", "abdefghjklmnprtnex"

// letterOf maps a skeleton, as Unicode's confusables data (UTS #39) gives it, to its Latin letter.
var letterOf = sync.OnceValue(func() map[string]rune {
	letters := map[string]rune{}
	for i, r := range []rune(nearTwins) {
		letters[confusables.Skeleton(string(r))] = rune(nearTwinsOf[i])
	}
	for r := 'a'; r <= 'z'; r++ {
		letters[confusables.Skeleton(string(unicode.ToUpper(r)))] = unicode.ToUpper(r)
		letters[confusables.Skeleton(string(r))] = r
	}
	return letters
})

// alphabets are the scripts whose letters can pass for Latin ones within a word.
var alphabets = []*unicode.RangeTable{unicode.Cyrillic, unicode.Greek, unicode.Armenian, unicode.Cherokee,
	unicode.Coptic}

func latinTwin(r rune) (rune, bool) {
	switch twin, ok := letterOf()[confusables.Skeleton(string(r))]; {
	case !ok:
		return r, false
	case twin == 'l' && unicode.IsUpper(r): // I and l have one skeleton
		return 'I', true
	default:
		return twin, true
	}
}

// foldLookalikes respells words that only look Latin. Where the text holds real
// Cyrillic or Greek words, one made wholly of look-alikes is taken as real too.
func foldLookalikes(text string) (string, Trick) {
	styled := 0
	for _, r := range text {
		switch {
		case r >= 0x1D400 && r <= 0x1D6A3, r >= 'ａ' && r <= 'ｚ', r >= 'ⓐ' && r <= 'ⓩ':
			styled++
		}
	}
	normal := norm.NFKC.String(text)
	var all, mixedOnly strings.Builder
	mixed, foreign := 0, 0
	for rest := normal; rest != ""; {
		end := strings.IndexFunc(rest, func(r rune) bool { return !unicode.IsLetter(r) || r >= 0x3000 && r < 0xA000 })
		if end < 0 {
			end = len(rest)
		} else if end == 0 {
			_, end = utf8.DecodeRuneInString(rest)
		}
		word := rest[:end]
		rest = rest[end:]
		folded, latin, twins, others := foldWord(word)
		all.WriteString(folded)
		switch {
		case others > 0:
			foreign++
		case twins > 0 && latin > 0 && latin+twins > 2:
			mixed++
			word = folded
		}
		mixedOnly.WriteString(word)
	}
	trick := Trick{Kind: Lookalike, How: "is spelt with letters that only look Latin", Raw: text, Marks: marked(text)}
	if foreign > mixed {
		// Writers of those scripts do slip between keyboard layouts.
		return mixedOnly.String(), trick
	}
	if mixed > 0 || styled >= 16 {
		trick.Weight = 2 + min(mixed/3, 1)
	}
	return all.String(), trick
}

func foldWord(word string) (folded string, latin, twins, others int) {
	folded = strings.Map(func(r rune) rune {
		if r < 0x250 {
			latin++
			return r
		}
		borrowed := unicode.In(r, alphabets...)
		if !borrowed && !unicode.Is(unicode.Latin, r) {
			return r
		}
		twin, ok := latinTwin(r)
		if ok {
			twins++
		} else if borrowed {
			others++
		}
		return twin
	}, word)
	if others > 0 {
		folded = word
	}
	return folded, latin, twins, others
}
