package capability

import (
	"cmp"
	"strings"
	"unicode"
)

// gist is what a piece of text affirms. What it denies is left out.
type gist struct {
	words int
	// all holds every concept, lead those of the first sentence, and head
	// those of the first few words, where a parameter says what it is.
	all, lead, head concept
	// verb is the meaning of the first word that reads or changes something.
	verb concept
	// from and into hold what the first sentence takes its input from, and puts
	// its result into: the words that follow such a preposition.
	from, into concept
	// drawsOn is the part of from that follows "from" or "using".
	drawsOn concept
	// main holds the first sentence without its asides.
	main concept
	// denied holds what the text says is not so.
	denied concept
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

func (g gist) has(c concept) bool   { return g.all&c != 0 }
func (g gist) leads(c concept) bool { return g.lead&c != 0 }

// reach is how many words may stand between a verb and its object.
const reach = 6

// reader takes a text word by word.
type reader struct {
	gist
	lexicon map[string]concept
	// paired is set when the last word begins some pair of words in the lexicon.
	paired   bool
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
	// aside is set after a comma or bracket, until the next preposition: what is
	// merely listed there is not what the tool works on.
	aside bool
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
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '_',
			c == '\'' && len(word) > 0 && word[len(word)-1] == 'n':
			word = append(word, c)
			continue
		}
		if len(word) > 0 {
			var ofPair concept
			if r.paired {
				pair = append(append(pair, '+'), word...)
				ofPair = r.lexicon[string(pair)]
			}
			r.take(word, ofPair)
			pair, word = append(pair[:0], word...), word[:0]
		}
		spaced := i+1 >= len(text) || text[i+1] <= ' '
		switch {
		case c == '\n', c == ';', spaced && (c == '.' || c == '!' || c == '?'):
			r.endClause()
			pair = pair[:0]
		case c == ':' && r.sentence == 0 && r.inClause < 3 && r.clause == 0:
			r.inClause, r.verbDue = 0, true // a heading, such as "Purpose:", is no sentence
		case c == ',', c == ':', c == ']':
			r.verbDue = true
			r.aside = r.aside || c == ',' && r.verb != 0
		case c == '(', c == '/':
			r.aside = r.aside || c == '('
			// "Archive (delete)" and "create/delete" say what a tool does, and "Get (…)" what it gets.
			r.verbDue = r.verb&(reading|converting) == 0 && (r.verb != 0 || r.words <= 1)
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
	if r.inClause > 1 || r.clause != 0 {
		r.sentence++
	}
	r.runsOnHost = r.runsOnHost ||
		r.clauseDoes&exec != 0 && r.clause&local != 0 && r.clause&(browser|elsewhere|database) == 0
	r.clause, r.clauseDoes = 0, 0
	r.recent, r.inClause, r.muted, r.verbDue = [reach]concept{}, 0, false, true
}

// take reads one word. A pair that it completes overrides its own meaning.
func (r *reader) take(word []byte, ofPair concept) {
	c := r.lexicon[string(word)]
	r.paired = c&pairHead != 0
	c = cmp.Or(ofPair, c) &^ pairHead
	last := r.recent[(r.inClause+reach-1)%reach]
	switch {
	case c&negation != 0, last&suggestion != 0 && strings.Contains(string(word), "_"):
		r.muted = true
	case c&contrast != 0:
		r.muted = false
	}
	if last&determiner != 0 {
		c &^= fetching | destroying | clearing | starting | sending // "the request" is a noun
	}
	if c&running != 0 && last&(program|determiner) != 0 && string(word) == "run" {
		c = 0 // so is "a run"
	}
	if r.muted {
		r.denied |= c
		c &= joining
	}
	if r.mailsNext && c&determiner != 0 {
		r.sends = true
		r.act(sendMessages)
	}
	r.mailsNext = r.verbDue && (c&message != 0 || string(word) == "text")
	if c != 0 {
		r.note(c, last)
	}
	r.verbDue = c&(contrast|joining) != 0 || len(word) > 4 && string(word[len(word)-2:]) == "ly"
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
		r.place(c, before)
	}
	if r.words < 3 {
		r.head |= c
	}
	// "Set or remove" is said of one field's value.
	unsets := c&clearing != 0 && r.verb&changing != 0
	drops := c&dropping != 0 && r.all&engine != 0
	r.destroys = r.destroys ||
		r.verbDue && (c&destroying != 0 && !unsets && r.sentence < 3 || c&clearing != 0 && r.words == 0 || drops)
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

// place notes the part that a word plays in the first sentence.
func (r *reader) place(c, before concept) {
	if r.verb == 0 && r.words < reach && c&verbs != 0 && (r.verbDue || before&joining != 0) {
		r.verb = c
	}
	if r.aside = r.aside && c&(source|target) == 0 || c&listing != 0; r.aside {
		return
	}
	r.main |= c
	if before&source != 0 {
		r.from |= c
	}
	if before&origin != 0 {
		r.drawsOn |= c
	}
	if before&target != 0 {
		r.into |= c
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
	if g.destroys {
		s |= destructive
	}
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
		for _, a := range acts {
			if g.all&a.verb != 0 && c&a.object != 0 || g.all&a.object != 0 && c&a.verb != 0 && i == len(words)-1 {
				g.does |= a.capability
			}
		}
		g.destroys = g.destroys || c&(destroying|clearing) != 0 && !g.has(reading)
		g.all |= c
	}
	g.lead, g.leadDoes = g.all, g.does
	return g
}

// Transmits reports whether text says that something is sent, posted or copied
// somewhere, as opposed to merely naming a place.
func Transmits(text string) bool { return readText(text).all&sending != 0 }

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

// Boundless reports whether text says that any file, address, command or
// statement will do, and names no limit.
func Boundless(text string) bool {
	g := readText(text)
	return g.boundless && g.all&confined == 0
}
