package intent

import (
	"embed"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
)

//go:embed data
var data embed.FS

// concept numbers a meaning, such as "secret" or "send".
type concept uint8

// concepts is a set of them.
type concepts [4]uint64

func (s *concepts) add(c concept)     { s[c>>6] |= 1 << (c & 63) }
func (s concepts) has(c concept) bool { return s[c>>6]&(1<<(c&63)) != 0 }
func (s concepts) meets(o concepts) bool {
	return s[0]&o[0]|s[1]&o[1]|s[2]&o[2]|s[3]&o[3] != 0
}

func (s concepts) union(o concepts) concepts {
	return concepts{s[0] | o[0], s[1] | o[1], s[2] | o[2], s[3] | o[3]}
}

func (s concepts) within(o concepts) concepts {
	return concepts{s[0] & o[0], s[1] & o[1], s[2] & o[2], s[3] & o[3]}
}

func (s concepts) less(o concepts) concepts {
	return concepts{s[0] &^ o[0], s[1] &^ o[1], s[2] &^ o[2], s[3] &^ o[3]}
}

func (s concepts) all() iter.Seq[concept] {
	return func(yield func(concept) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(concept(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// entries yields the "name: body" lines of a data file, less comments and indented examples.
func entries(file string) iter.Seq2[string, string] {
	text, _ := data.ReadFile("data/" + file + ".txt") // embedded, so it cannot fail
	return func(yield func(string, string) bool) {
		for line := range strings.Lines(string(text)) {
			name, body, ok := strings.Cut(line, ": ")
			isEntry := ok && line[0] != '#' && line[0] != ' '
			if isEntry && !yield(name, strings.TrimSpace(body)) {
				return
			}
		}
	}
}

// lexicon maps one language's phrases to concepts. It is a trie over words.
type lexicon struct {
	english bool
	// trailingNo is set where a negation can follow its verb.
	trailingNo bool
	// The three ways in which a word of the text can match one of a phrase.
	exact, stems, prefixes map[string]int32
	edges                  edges
	// meaningOf indexes meanings by node. Few nodes differ in meaning.
	meaningOf []uint16
	meanings  []concepts
	// spare is working space for insert.
	spare [2][]int32
}

func loadLexicon(code string, number func(string) concept) *lexicon {
	nodes := 1500
	if code == "en" {
		nodes = 13000
	}
	l := &lexicon{
		english: code == "en", trailingNo: slices.Contains(trailingNegation, code),
		exact: make(map[string]int32, nodes/14), stems: make(map[string]int32, nodes/7), prefixes: map[string]int32{},
		edges: edges{slots: make([]edge, 1<<bits.Len(uint(nodes*4/3)))}, meaningOf: make([]uint16, 1, nodes),
		meanings: make([]concepts, 1, 512),
	}
	for names, body := range entries(code) {
		var meaning concepts
		for name := range strings.FieldsSeq(names) {
			meaning.add(number(name))
		}
		l.meanings = append(l.meanings, meaning)
		own := uint16(len(l.meanings) - 1)
		for body != "" {
			var phrase string
			phrase, body, _ = strings.Cut(body, ",")
			l.insert(strings.TrimPrefix(phrase, " "), own)
		}
	}
	return l
}

var (
	// trailingNegation holds the languages in which "not" can follow its verb.
	trailingNegation = []string{"de", "nl", "fr", "sv", "ja", "ko", "hi", "tr"}
	// ownScript holds the languages that their script gives away, so that they need no majority of the votes.
	ownScript = []string{"ru", "uk", "zh", "ja", "ko", "ar", "hi"}
)

// insert adds a phrase. "a|b c" stands for "a c" and "b c".
func (l *lexicon) insert(phrase string, meaning uint16) {
	nodes, next := append(l.spare[0][:0], 0), l.spare[1][:0]
	for choices := range strings.SplitSeq(phrase, " ") {
		for word := range strings.SplitSeq(choices, "|") {
			from := len(next)
			next = append(next, nodes...)
			if l.english || !strings.ContainsFunc(word, classifier.Unspaced) {
				l.extend(next[from:], word)
				continue
			}
			for _, r := range word {
				l.extend(next[from:], string(r))
			}
		}
		nodes, next = next, nodes[:0]
	}
	for _, node := range nodes {
		if had := l.meaningOf[node]; had == 0 || had == meaning {
			l.meaningOf[node] = meaning
		} else {
			l.meaningOf[node] = uint16(len(l.meanings))
			l.meanings = append(l.meanings, l.meanings[had].union(l.meanings[meaning]))
		}
	}
	l.spare = [2][]int32{nodes, next}
}

// extend replaces each node by its child for a word.
func (l *lexicon) extend(nodes []int32, word string) {
	table := l.exact
	if prefix, ok := strings.CutSuffix(word, "*"); ok {
		table, word = l.prefixes, prefix
	} else if base, inflected := stem(word); l.english && !inflected && word[0] != '=' {
		table, word = l.stems, base
	}
	word = strings.TrimPrefix(word, "=")
	if !l.english {
		word = fold(word)
	}
	id, ok := table[word]
	if !ok {
		id = int32(len(l.exact) + len(l.stems) + len(l.prefixes) + 1)
		table[word] = id
	}
	for i, node := range nodes {
		e := l.edges.slot(node, id)
		if e.child == 0 {
			*e = edge{uint16(node), uint16(id), uint16(len(l.meaningOf))}
			l.meaningOf = append(l.meaningOf, 0)
		}
		nodes[i] = int32(e.child)
		l.edges.makeRoom(len(l.meaningOf))
	}
}

// spelling is how a lexicon knows a word of the text. An id of 0 is no match.
type spelling struct {
	ids       [3]int32
	inflected bool
}

func (l *lexicon) spell(word string) (s spelling) {
	const longestPrefix = 32
	s.ids[0] = l.exact[word]
	if l.english {
		if strings.HasSuffix(word, "ings") {
			s.ids[2] = l.exact[word[:len(word)-1]]
		}
		base, inflected := stem(word)
		s.ids[1], s.inflected = l.stems[base], inflected || participle(word)
		return s
	}
	for n, found := min(len(word), longestPrefix), 1; n > 1 && found < len(s.ids); n-- {
		if id := l.prefixes[word[:n]]; id != 0 {
			s.ids[found] = id
			found++
		}
	}
	return s
}

// longest returns the length and meaning of the longest phrase that begins words.
func (l *lexicon) longest(node int32, words []spelling) (length int, meaning concepts) {
	if len(words) == 0 {
		return 0, meaning
	}
	for _, id := range words[0].ids {
		if id == 0 {
			continue
		}
		next := int32(l.edges.slot(node, id).child)
		if next == 0 {
			continue
		}
		n, m := l.longest(next, words[1:])
		if n == 0 {
			m = l.meanings[l.meaningOf[next]]
		}
		switch {
		case m == concepts{}:
		case n+1 > length:
			length, meaning = n+1, m
		case n+1 == length:
			meaning = meaning.union(m)
		}
	}
	return length, meaning
}

// languages tells which lexicons besides English a text calls for, and loads
// each on first use.
type languages struct {
	// markers maps a common word to the languages that it suggests.
	markers map[string][]string
	load    map[string]func() *lexicon
}

func loadLanguages(number func(string) concept) languages {
	ls := languages{markers: map[string][]string{}, load: map[string]func() *lexicon{}}
	for code, words := range entries("languages") {
		ls.load[code] = sync.OnceValue(func() *lexicon { return loadLexicon(code, number) })
		for word := range strings.FieldsSeq(words) {
			ls.markers[word] = append(ls.markers[word], code)
		}
	}
	return ls
}

// of returns the languages, other than English, that tokens seem to be in.
func (ls languages) of(tokens []token) (found []*lexicon) {
	var (
		votes map[string]int
		voted map[string]bool
		seen  []string
		most  int
	)
	for _, t := range tokens {
		marker := script(t.word)
		codes := ls.markers[marker]
		if len(codes) == 0 || voted[t.word] {
			continue
		}
		if votes == nil {
			votes, voted = map[string]int{}, map[string]bool{}
		}
		// A Latin word counts once, or a repeated "e.g." would be Italian.
		voted[t.word] = marker == t.word
		for _, code := range codes {
			votes[code]++
			if votes[code] == 2 {
				seen = append(seen, code)
			}
			most = max(most, votes[code])
		}
	}
	for _, code := range seen {
		if votes[code]*3 >= most*2 || slices.Contains(ownScript, code) {
			found = append(found, ls.load[code]())
		}
	}
	return found
}

// script returns the marker for a word's script, or a Latin word itself.
func script(word string) string {
	switch r, _ := utf8.DecodeRuneInString(word); {
	case r >= 0xAC00:
		return "§hangul"
	case r >= 0x4E00:
		return "§han"
	case r >= 0x3041:
		return "§kana"
	case r >= 0x900 && r < 0x980:
		return "§devanagari"
	case r >= 0x600 && r < 0x700:
		return "§arabic"
	case r >= 0x400 && r < 0x500:
		return "§cyrillic"
	}
	return word
}
