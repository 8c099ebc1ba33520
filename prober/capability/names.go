package capability

import (
	"cmp"
	"strings"
	"unicode"
)

// splitName returns the lower-case words of an identifier in any common style.
func splitName(name string) []string {
	words := make([]string, 0, 4)
	start, lower := 0, false
	for i, c := range name + " " {
		separator := !unicode.IsLetter(c) && !unicode.IsDigit(c)
		if separator || lower && unicode.IsUpper(c) {
			if word := strings.TrimLeftFunc(name[start:i], func(c rune) bool {
				return !unicode.IsLetter(c)
			}); word != "" {
				words = append(words, strings.ToLower(word))
			}
			start = i
		}
		lower = unicode.IsLower(c)
	}
	return words
}

// readName reads an identifier, in which a verb may stand on either side of its object.
func readName(words []string) gist {
	g, known, paired := gist{words: len(words)}, lexicon(), false
	for i, w := range words {
		c := known[w]
		if paired {
			c = cmp.Or(known[words[i-1]+"+"+w], c)
		}
		paired, c = known[w]&pairHead != 0, c&^pairHead
		if g.verb == 0 && c&verbs != 0 {
			g.verb = c
		}
		isLast := i == len(words)-1
		for _, a := range acts {
			switch {
			case g.all&a.verb != 0 && c&a.object != 0, g.all&a.object != 0 && c&a.verb != 0 && isLast:
				g.does |= a.capability
			}
		}
		g.destroys = g.destroys || c&destroying != 0 && !g.has(reading)
		g.drops = g.drops || c&(dropping|clearing) != 0 && !g.has(reading|creating|changing) && !strings.HasSuffix(w, "ing")
		g.all |= c
	}
	g.lead, g.leadDoes = g.all, g.does
	return g
}

// Forceful reports whether a word or identifier, such as a value of an enum,
// names running, writing, sending or destroying. What follows a verb of reading
// is only what gets read, so "get_check_runs" does not.
func Forceful(name string) bool {
	const force = running | shell | writing | sending | destroying | dropping | clearing
	words := splitName(name)
	g := readName(words)
	onlyReads := g.verb&reading != 0 && g.verb&force == 0 && !g.has(joining|contrast|shell) &&
		lexicon()[words[0]]&force == 0
	return g.has(force) && !onlyReads
}
