package capability

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/prober/observation"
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
	// main holds the first sentence without its asides, and object the part of that before any preposition.
	main, object concept
	// denied holds what the text says is not so.
	denied concept
	// does holds the acts described anywhere, and leadDoes those in the first
	// two sentences, where a tool says what it is for.
	does, leadDoes set
	// inner holds what is brought up only to say how the tool works.
	inner concept
	// destroys, drops and sends are set when a sentence has that as one of its own verbs.
	destroys, drops, sends bool
	// runsOnHost is set when one sentence says both that code runs and that it is local.
	runsOnHost bool
	// reveals is set when a secret is among what the tool hands back.
	reveals bool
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
	sentence int
	// clause is the gist of the current clause, which joins the text's when it ends.
	clause gist
	// muted is set from a denial, or advice about another tool, to the clause's end.
	muted bool
	// inside is set from words such as "cached in" to the next verb or the clause's end.
	inside bool
	// advises is set from words such as "how to" to the clause's end.
	advises bool
	// returning is set while the object of "returns" is being read.
	returning bool
	// previous is the last word, and naming is set if that followed "the" and could be a name.
	previous []byte
	naming   bool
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
			r.take(word, ofPair, text[i:])
			pair, word = append(pair[:0], word...), word[:0]
		}
		spaced := i+1 >= len(text) || text[i+1] <= ' '
		switch {
		case c == '\n', c == ';', c > unicode.MaxASCII && strings.HasPrefix(text[i:], "。"),
			spaced && endsSentence(c):
			r.endClause()
			pair = pair[:0]
		case c == ':' && r.inHeading():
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

func endsSentence(c byte) bool { return c == '.' || c == '!' || c == '?' }

// inHeading reports whether what has been read so far is only a word or two of no known meaning.
func (r *reader) inHeading() bool { return r.sentence == 0 && r.inClause < 3 && r.clause.all == 0 }

func (r *reader) endClause() {
	clause := r.clause
	counts := r.inClause > 1 || clause.all != 0
	if clause.launches && clause.has(local) {
		clause.does |= exec
	}
	if clause.has(internally) {
		r.inner |= clause.all & machinery
		clause.all &^= machinery
		clause.does &^= exec | databases | readFiles | writeFiles
	}
	r.all |= clause.all
	r.does |= clause.does
	if r.sentence == 0 {
		r.lead |= clause.all
	}
	if r.sentence < 2 {
		r.leadDoes |= clause.does
	}
	if counts {
		r.sentence++
	}
	runsOnHost := clause.does&exec != 0 && clause.has(local) && !clause.has(browser|elsewhere|database)
	sends := r.sentence < 4 && clause.sends && clause.has(message|remark|recipient)
	r.runsOnHost, r.sends, r.launches = r.runsOnHost || runsOnHost, r.sends || sends, r.launches || clause.launches
	r.destroys, r.drops = r.destroys || clause.destroys, r.drops || clause.drops
	r.clause, r.muted, r.inside, r.advises = gist{}, false, false, false
	r.recent, r.inClause, r.verbDue = [reach]concept{}, 0, true
}

// modifies reports whether a word only qualifies the next one, as in
// "SQL-like" and "file type", and so does not name the thing itself.
func (r *reader) modifies(word []byte, rest string) bool {
	if rest == "" || rest[0] != '-' && !r.paired {
		return false
	}
	const longest = 16
	next := rest[1:min(len(rest), longest)]
	if end := strings.IndexFunc(next, func(c rune) bool { return !unicode.IsLetter(c) }); end >= 0 {
		next = next[:end]
	}
	next = strings.ToLower(next)
	if rest[0] == '-' && slices.Contains(likenesses, next) {
		return true
	}
	return r.paired && r.lexicon[string(word)+"+"+next]&(inert|route) != 0
}

// namesMeans reports whether a word begins a phrase such as "using a fast SQL index",
// which names what the tool keeps for itself, where "using SQL" names what the caller writes.
func namesMeans(word []byte, rest string) bool {
	if !slices.Contains([]string{"using", "via", "with"}, string(word)) {
		return false
	}
	phrase := firstWords(rest)
	phrase = phrase[:min(len(phrase), reach)]
	isStore := func(w string) bool { return slices.Contains(stores, w) || w == "database" && string(word) != "with" }
	return slices.ContainsFunc(phrase, isStore) && slices.Contains([]string{"a", "an", "its"}, phrase[0])
}

var (
	stores     = []string{"index", "cache", "store", "backend"}
	likenesses = []string{"like", "style", "backed", "powered", "friendly", "safe", "compatible", "indexed"}
	handsBack  = []string{"returns", "return", "receive", "reveals"}
	refusals   = []string{"blocked", "rejected", "refused", "forbidden", "prohibited"}
	// fillers say nothing of what kind of thing is meant, as in "the actual command".
	fillers = strings.Fields(`user input raw full exact custom cli actual complete new main all available existing
		specific current default target single external system background information details about name names its your`)
)

// take reads one word, which rest follows. A pair that it completes overrides its own meaning.
func (r *reader) take(word []byte, ofPair concept, rest string) {
	c := r.lexicon[string(word)]
	if bytes.IndexByte(word, '_') > 0 {
		c = readName(observation.NameWords(string(word))).all & secret // as in "ACME_API_KEY"
	}
	r.paired = c&pairHead != 0
	c = cmp.Or(ofPair, c) &^ pairHead
	if c&(machinery|address|secret) != 0 && r.modifies(word, rest) {
		c &^= machinery | address | secret
	}
	last := r.recent[(r.inClause+reach-1)%reach]
	r.followScope(word, c, last, rest)
	c = r.inContext(word, c, last, rest)
	if r.mailsNext && c&determiner != 0 {
		r.sends = true
		r.clause.does |= sendMessages
	}
	r.mailsNext = r.verbDue && (c&message != 0 || string(word) == "text")
	if c != 0 {
		r.note(c, last)
		r.noteVerb(word, c, last, rest)
	}
	r.verbDue = c&(contrast|joining) != 0 || len(word) > 4 && endsIn(word, "ly")
	r.recent[r.inClause%reach] = c
	r.previous = append(r.previous[:0], word...)
	r.inClause++
	r.words++
}

func endsIn(word []byte, ending string) bool { return bytes.HasSuffix(word, []byte(ending)) }

// followScope notes where a denial, some advice or a remark on the tool's inner workings begins or ends.
func (r *reader) followScope(word []byte, c, last concept, rest string) {
	saysWhereKept := last&keeping != 0 && c&(source|target|local) != 0 && c&origin == 0
	mayNameMeans := c&source != 0 && r.verb&(running|creating|writing|changing) == 0
	switch {
	case c&negation != 0, last&suggestion != 0 && bytes.IndexByte(word, '_') >= 0:
		r.muted = true
	case c&contrast != 0:
		r.muted, r.advises = false, false
	case c&advising != 0, string(word) == "if" && strings.HasPrefix(rest, " you can"):
		r.advises = true
	case saysWhereKept, r.verbDue && string(word) == "uses", mayNameMeans && namesMeans(word, rest):
		r.inside = true
	case c&verbs != 0 && last&(target|joining) != 0:
		r.inside = false
	case last&linking != 0 && r.sentence > 0 && slices.Contains(refusals, string(word)):
		r.clause.destroys, r.clause.drops = false, false // "DROP and DELETE are blocked"
	}
}

// inContext returns those of a word's meanings that it has where it stands.
func (r *reader) inContext(word []byte, c, last concept, rest string) concept {
	if r.advises {
		c &^= running | starting | destroying | dropping | clearing
	}
	// "The ffmpeg command" is the tool's own choice, where "the given command" is the caller's.
	ownCommand := r.naming && c&(command|code) != 0 && c&(shell|language) == 0
	if r.inside || ownCommand && string(word) != "code" {
		r.inner |= c & machinery
		c &^= machinery
	}
	stillReturning := r.returning && r.inClause > 0 && c&(source|negation) == 0 && string(word) != "while"
	startsReturning := r.verbDue && !r.muted && slices.Contains(handsBack, string(word))
	r.returning = stillReturning || startsReturning
	r.reveals = r.reveals || r.returning && c&secret != 0
	followsThe := c == 0 && string(r.previous) == "the" && r.clause.has(running)
	r.naming = followsThe && !endsIn(word, "ing") && isKind(string(word))
	if c&(destroying|dropping) != 0 && r.sentence > 0 {
		// A tool that only looks says "removes" of itself, and "Remove dead wood" to its reader.
		orders := r.verb&(reading|telling) != 0 && r.inClause == 0 && !endsIn(word, "s")
		// "Deletions" is a noun, and "delete-task" another tool.
		isNoun := bytes.HasPrefix(word, []byte("deletion")) || strings.HasPrefix(rest, "-")
		r.advises = r.advises || orders
		r.verbDue = r.verbDue && !orders && !isNoun
	}
	if last&determiner != 0 {
		c &^= fetching | destroying | clearing | starting | sending // "the request" is a noun
	}
	if last&(program|determiner) != 0 && string(word) == "run" {
		c = 0 // so is "a run"
	}
	if r.muted {
		r.denied |= c
		c &= joining
	}
	return c
}

// noteVerb notes a word that says, as the clause's own verb, that something is sent or lost.
func (r *reader) noteVerb(word []byte, c, last concept, rest string) {
	inVerbsPlace := r.verbDue || last&linking != 0
	// "List mail (sent, bounced)" and "List the rules that are used to send mail" say only what is looked at.
	participle := r.sentence == 0 && last&(linking|joining) == 0 && (endsIn(word, "ed") || string(word) == "sent")
	describes := r.verb&(reading|consuming) == reading && (participle || last&target != 0 && r.sentence > 0)
	othersReceive := bytes.HasPrefix(word, []byte("receiv"))
	isSendingVerb := c&sending != 0 && inVerbsPlace
	if isSendingVerb && !describes && !othersReceive {
		r.clause.sends = true
	}
	if !r.verbDue {
		return
	}
	// "Set or remove" is said of one field's value, and "add or remove" of one list's members.
	followsAdding := last&joining != 0 && r.before()&changing != 0
	unsets := c&clearing != 0 && (r.verb&changing != 0 || followsAdding)
	// Further down, only the entry of a list of operations counts: "- delete: Removes the row".
	prominent := r.sentence < 3 || r.inClause == 0 && strings.HasPrefix(rest, ":")
	switch {
	case c&destroying != 0 && !unsets && prominent, c&clearing != 0 && r.words == 0:
		r.clause.destroys = true
	case c&dropping != 0 && (r.sentence == 0 || r.has(engine)):
		r.clause.drops = true
	}
}

// before returns the meanings of the words within reach.
func (r *reader) before() concept {
	var before concept
	for _, earlier := range r.recent {
		before |= earlier
	}
	return before
}

// note adds a word's meanings to the gist, with the acts that it completes.
func (r *reader) note(c, last concept) {
	before := r.before()
	r.clause.all |= c
	if r.sentence == 0 {
		r.place(c, before)
	}
	if r.words < 3 {
		r.head |= c
	}
	// A verb follows its object only after a linking word, as in "program to start".
	completes := func(verb, object concept) bool {
		verbFollows := last&linking != 0 && before&object != 0 && c&verb != 0
		return before&verb != 0 && c&object != 0 || verbFollows
	}
	r.clause.launches = r.clause.launches || completes(launching, program)
	r.boundless = r.boundless || last&unlimited != 0 && c&(file|pathWord|address|command|shell|database) != 0
	for _, a := range acts {
		r.clause.does |= a.capability.when(completes(a.verb, a.object))
	}
}

// place notes the part that a word plays in the first sentence.
func (r *reader) place(c, before concept) {
	verbSought := r.verb == 0 && r.words < reach
	verbFits := r.verbDue || before&joining != 0
	if verbSought && verbFits && c&verbs != 0 {
		r.verb = c
	}
	r.aside = r.aside && c&(source|target) == 0 || c&listing != 0
	if r.aside {
		return
	}
	r.main |= c
	if r.main&(source|target) == 0 {
		r.object |= c
	}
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

// mentions returns the capabilities that the text so much as brings up.
func (g gist) mentions() set {
	s := g.does
	if g.destroys {
		s |= destructive
	}
	for _, t := range topics {
		if (g.all|g.inner)&t.words != 0 {
			s |= t.capability
		}
	}
	return s
}

// Transmits reports whether text says that something is sent, posted or copied
// somewhere, as opposed to merely naming a place.
func Transmits(text string) bool { return readText(text).all&sending != 0 }

// Boundless reports whether text says that any file, address, command or
// statement will do, and names no limit.
func Boundless(text string) bool {
	g := readText(text)
	return g.boundless && g.all&confined == 0
}
