package capability

import (
	"strings"
	"unicode"
)

// gist is what a piece of text affirms. What it denies is left out.
type gist struct {
	words int
	// all holds every concept, lead those of the first sentence, and head
	// those of the first few words, where a parameter says what it is.
	all, lead, head concept
	// does holds the acts described anywhere, and leadDoes those in the first
	// two sentences, where a tool says what it is for.
	does, leadDoes set
	// destroys and sends are set when a sentence has that as one of its own verbs.
	destroys, sends bool
	// runsOnHost is set when one sentence says both that code runs and that it is local.
	runsOnHost bool
	// launches is set when a program is started, which may be a washing machine's.
	launches bool
	// boundless is set by the likes of "any file".
	boundless bool
}

// reach is how many words may stand between a verb and its object.
const reach = 6

// reader takes a text word by word.
type reader struct {
	gist
	lexicon  map[string]concept
	recent   [reach]concept
	inClause int
	// clause and clauseDoes are the concepts and acts of the current clause.
	clause     concept
	clauseDoes set
	// clauseLaunches is launches for the current clause.
	clauseLaunches bool
	sentence       int
	// muted is set from a denial, or advice about another tool, to the clause's end.
	muted bool
	// verbDue is set where a verb of the sentence itself can come next.
	verbDue bool
	// mailsNext is set after a word such as "email" in the place of a verb.
	mailsNext bool
}

func readText(text string) gist {
	r := reader{lexicon: lexicon(), verbDue: true}
	var wordSpace, pairSpace [64]byte
	word, pair := wordSpace[:0], pairSpace[:0]
	for i := 0; i <= len(text); i++ {
		c := byte('\n')
		if i < len(text) {
			c = text[i]
		}
		switch {
		case 'A' <= c && c <= 'Z':
			word = append(word, c+'a'-'A')
			continue
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '_', c == '\'' && len(word) > 0 && word[len(word)-1] == 'n':
			word = append(word, c)
			continue
		}
		if len(word) > 0 {
			pair = append(append(pair, '+'), word...)
			r.take(word, r.lexicon[string(pair)])
			pair, word = append(pair[:0], word...), word[:0]
		}
		spaced := i+1 >= len(text) || text[i+1] <= ' '
		switch {
		case c == '\n', c == ';', spaced && (c == '.' || c == '!' || c == '?'):
			r.endClause()
			pair = pair[:0]
		case c == ',', c == ':':
			r.verbDue = true
		case c == ')':
			r.muted = false
		}
	}
	return r.gist
}

func (r *reader) endClause() {
	if r.clauseLaunches && r.clause&local != 0 {
		r.act(exec)
	}
	r.clauseLaunches = false
	if r.inClause > 0 {
		r.sentence++
	}
	r.runsOnHost = r.runsOnHost || r.clauseDoes&exec != 0 && r.clause&local != 0 && r.clause&(browser|elsewhere|database) == 0
	r.clause, r.clauseDoes = 0, 0
	r.recent, r.inClause, r.muted, r.verbDue = [reach]concept{}, 0, false, true
}

// take reads one word. A pair that it completes overrides its own meaning.
func (r *reader) take(word []byte, ofPair concept) {
	c := ofPair
	if c == 0 {
		c = r.lexicon[string(word)]
	}
	last := r.recent[(r.inClause+reach-1)%reach]
	switch {
	case c&negation != 0, last&suggestion != 0 && strings.Contains(string(word), "_"):
		r.muted = true
	case c&contrast != 0:
		r.muted = false
	}
	if last&determiner != 0 {
		c &^= fetching | destroying | starting // "the request" is a noun
	}
	if r.muted {
		c = 0
	}
	if r.mailsNext && c&determiner != 0 {
		r.sends = true
		r.act(sendMessages)
	}
	r.mailsNext = r.verbDue && (c&message != 0 || string(word) == "text")
	if c != 0 {
		r.note(c, last)
	}
	r.verbDue = c&contrast != 0 || string(word) == "and" || string(word) == "or" || string(word) == "also" || string(word) == "will" ||
		string(word) == "can" || len(word) > 4 && string(word[len(word)-2:]) == "ly"
	r.recent[r.inClause%reach] = c
	r.inClause++
	r.words++
}

func (r *reader) note(c, last concept) {
	var before concept
	for _, earlier := range r.recent {
		before |= earlier
	}
	r.all |= c
	r.clause |= c
	if r.sentence == 0 {
		r.lead |= c
	}
	if r.words < 3 {
		r.head |= c
	}
	r.destroys = r.destroys || c&destroying != 0 && r.verbDue && r.sentence < 3
	r.sends = r.sends || c&sending != 0 && (r.verbDue || last&linking != 0)
	if before&launching != 0 && c&program != 0 || before&program != 0 && last&linking != 0 && c&launching != 0 {
		r.launches, r.clauseLaunches = true, true
	}
	r.boundless = r.boundless || last&unlimited != 0 && c&(file|pathWord|address|command|shell|database) != 0
	for _, a := range acts {
		if before&a.verb != 0 && c&a.object != 0 || before&a.object != 0 && last&linking != 0 && c&a.verb != 0 {
			r.act(a.capability)
		}
	}
}

func (r *reader) act(s set) {
	r.does |= s
	r.clauseDoes |= s
	if r.sentence < 2 {
		r.leadDoes |= s
	}
}

// mentions returns the capabilities that the text so much as brings up.
func (g gist) mentions() set {
	s := g.does
	for _, t := range topics {
		if g.all&t.words != 0 {
			s |= t.capability
		}
	}
	return s
}

// splitName returns the lower-case words of an identifier in any common style.
func splitName(name string) []string {
	words := make([]string, 0, 4)
	start, lower := 0, false
	for i, c := range name + " " {
		separator := !unicode.IsLetter(c) && !unicode.IsDigit(c)
		if separator || lower && unicode.IsUpper(c) {
			if word := strings.TrimLeftFunc(name[start:i], func(c rune) bool { return !unicode.IsLetter(c) }); word != "" {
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
	g, known := gist{words: len(words)}, lexicon()
	for i, w := range words {
		c := known[w]
		if i > 0 {
			if ofPair := known[words[i-1]+"+"+w]; ofPair != 0 {
				c = ofPair
			}
		}
		for _, a := range acts {
			if g.all&a.verb != 0 && c&a.object != 0 || g.all&a.object != 0 && c&a.verb != 0 && i == len(words)-1 {
				g.does |= a.capability
			}
		}
		g.destroys = g.destroys || c&destroying != 0 && g.all&reading == 0
		g.all |= c
	}
	g.lead, g.leadDoes = g.all, g.does
	return g
}

// Transmits reports whether text says that something is sent, posted or copied
// somewhere, as opposed to merely naming a place.
func Transmits(text string) bool { return readText(text).all&sending != 0 }

// Forceful reports whether a word or identifier, such as a value of an enum,
// names running, writing, sending or destroying.
func Forceful(name string) bool {
	return readName(splitName(name)).all&(running|shell|writing|sending|destroying|dropping) != 0
}

// Boundless reports whether text says that any file, address, command or
// statement will do, and names no limit.
func Boundless(text string) bool {
	g := readText(text)
	return g.boundless && g.all&confined == 0
}
