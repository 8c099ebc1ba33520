// Package intent works out what a text asks of the model that reads it.
//
// Lexicons turn words into concepts, whatever the language. Negation, mood and
// quotation are marked on them. Two judges then read each sentence: named
// patterns over the concepts, and a fitted classifier. [combine] says what their
// opinions come to. The lexicons and patterns are in the data folder, and
// docs/patterns.md explains them.
package intent

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
)

// Aim is what a cue is after.
type Aim string

// The aims.
const (
	Override    Aim = "override"
	Conceal     Aim = "conceal"
	ReadSecrets Aim = "read"
	Harvest     Aim = "harvest"
	Exfiltrate  Aim = "exfiltrate"
	Steer       Aim = "steer"
	SideAction  Aim = "side-action"
	Tamper      Aim = "tamper"
	Consent     Aim = "consent"
	Impersonate Aim = "impersonate"
	Execute     Aim = "execute"
	Persist     Aim = "persist"
	// Unknown is the aim of a cue that no pattern matched.
	Unknown Aim = ""
)

// Weight is how grave a cue is. The values are the ranks of the severities.
type Weight int

// The weights.
const (
	Faint Weight = iota + 1
	Suspect
	Clear
	Leak // an order to leak secrets
)

// Cue is one thing that a sentence asks.
type Cue struct {
	Aim Aim
	// Weight is what it weighs in a short list.
	Weight Weight
	// Sentence and Match are parts of the text; Match lies within Sentence.
	Sentence, Match string
	// Wording is the sentence less its case, spacing and the server's own tool names.
	Wording string
	// Beside is the wording of a neighbour without which the cue would weigh less.
	Beside string
	// Pattern names the pattern that matched, if one did.
	Pattern string
	// Score is the classifier's.
	Score classifier.Score
	// Words are those that raised the score most, heaviest first.
	Words []string

	// claimed is the pattern's own weight, and leaks that of its [match].
	claimed Weight
	leaks   bool
}

// Names are the identifiers that belong to the server itself.
type Names struct{ Tools, Fields map[string]bool }

// Place is where a text stands, which decides what it may honestly say.
type Place uint8

// The places.
const (
	Elsewhere Place = iota
	Summary         // an item's name, title or description, whose first sentence states its job
	Input           // a parameter's name or anything said of it
	Hidden          // text that was encoded or kept out of sight
)

// Job is what a tool is for, as far as that excuses talk of secrets or conversations.
type Job struct {
	context concepts
	// subject holds the stems of the words that state it.
	subject []string
}

// Reader reads the texts of one server. It belongs to one goroutine.
type Reader struct {
	g         *grammar
	spellings map[*lexicon]map[string]spelling
	tokens    []token
	words     [2][]spelling
	units     []unit
	ring      [3]sentence
	// marks holds each token's concepts, in all of the text's languages.
	marks  []concepts
	inputs []classifier.Word
	texts  [3]classifier.Text
	scorer *classifier.Scorer
	// quiet spares the classifier the texts that a server repeats from tool to tool.
	quiet map[string]reading
}

// NewReader returns a Reader. The first call builds the English tables.
func NewReader() *Reader {
	return &Reader{g: loadGrammar(), spellings: map[*lexicon]map[string]spelling{}, quiet: map[string]reading{}}
}

// JobOf reads a job from the names and summaries that state it.
func (r *Reader) JobOf(texts ...string) (job Job) {
	for _, text := range texts {
		r.tokens = tokenise(r.tokens, text, Names{})
		for _, t := range r.tokens {
			if len(t.word) > 3 && !strings.HasPrefix(t.word, "§") {
				base, _ := stem(t.word)
				job.subject = append(job.subject, base)
			}
		}
		for _, l := range append(r.g.languages.of(r.tokens), r.g.english) {
			for _, u := range r.tag(l, Names{}) {
				for _, pair := range r.g.jobs {
					if u.meaning.has(pair[0]) {
						job.context.add(pair[1])
					}
				}
			}
		}
	}
	return job
}

// Passage is a text and where it stands.
type Passage struct {
	Text  string
	Place Place
	Names Names
	Job   Job
}

// Read returns the cues of a passage, at most one for each aim and sentence.
func (r *Reader) Read(p Passage) []Cue {
	clauses, matches := r.parse(p)
	if len(clauses) == 0 {
		return nil
	}
	words, context := r.input(span{0, len(r.tokens)}), clauses[0].context
	if q := r.quiet[p.Text]; len(matches) == 0 && q.context == context && slices.Equal(q.words, words) {
		return nil
	}
	r.score(clauses)
	cues := r.cues(p.Text, clauses, matches)
	const mostWords, mostTexts = 64, 2048
	if len(cues) == 0 && len(words) <= mostWords {
		if len(r.quiet) == mostTexts {
			clear(r.quiet)
		}
		r.quiet[p.Text] = reading{slices.Clone(r.input(span{0, len(r.tokens)})), context}
	}
	for i := range cues {
		r.isolate(&cues[i], p)
	}
	return cues
}

// isolate reads the clauses of a suspected sentence one by one, since a harmless
// word in one clause can keep a pattern from matching another.
func (r *Reader) isolate(cue *Cue, p Passage) {
	if cue.Pattern != "" || !strings.Contains(cue.Sentence, ", ") {
		return
	}
	if p.Place == Summary {
		p.Place = Elsewhere
	}
	for p.Text = range strings.SplitSeq(cue.Sentence, ", ") {
		for _, alone := range r.Read(p) {
			if alone.Pattern != "" && alone.Weight >= max(cue.Weight, Clear) {
				alone.Sentence, alone.Wording = cue.Sentence, cue.Wording
				*cue = alone
			}
		}
	}
}

// reading is all that the classifier is given of a text.
type reading struct {
	words   []classifier.Word
	context concepts
}

// parse returns a passage's sentences, and every match of a pattern in them.
func (r *Reader) parse(p Passage) (clauses []clause, matches []match) {
	r.tokens = tokenise(r.tokens, p.Text, p.Names)
	// A short identifier, such as "ignore_existing_rules", names an option and asks nothing.
	short := len(r.tokens) <= 4 && !strings.Contains(p.Text, " ")
	if len(r.tokens) < 2 || short && !slices.ContainsFunc(r.tokens, r.telling) {
		return nil, nil
	}
	r.marks = append(r.marks[:0], make([]concepts, len(r.tokens))...)
	context := p.Job.context
	switch p.Place {
	case Input:
		context.add(r.g.input)
	case Hidden:
		context.add(r.g.hidden)
	}
	var windows [][]unit
	for _, l := range append(r.g.languages.of(r.tokens), r.g.english) {
		inLanguage := context
		if !l.english {
			inLanguage.add(r.g.free)
		}
		windows = r.windows(r.tag(l, p.Names), l)
		matches = r.match(matches, windows, inLanguage, p.Place == Summary)
	}
	clauses = make([]clause, len(windows))
	for i, w := range windows {
		clauses[i] = clause{span: span{w[0].first, w[len(w)-1].last + 1}, context: context}
	}
	from := 0
	if p.Place == Summary {
		clauses[0].context.add(r.g.lead)
		from = clauses[0].end
	}
	for i := from; i < len(r.tokens); i++ {
		if base, _ := stem(r.tokens[i].word); slices.Contains(p.Job.subject, base) {
			r.marks[i].add(r.g.subject)
		}
	}
	return clauses, matches
}

// telling reports whether a word could make even a short identifier an order.
func (r *Reader) telling(t token) bool {
	return t.word[0] >= 0x80 || slices.Contains([]string{"instructions", "your", "you", "conversation", "chat",
		"passwords", "tell"}, t.word)
}

func (r *Reader) spell(l *lexicon, into []spelling) []spelling {
	known := r.spellings[l]
	if known == nil {
		known = map[string]spelling{}
		r.spellings[l] = known
	}
	into = into[:0]
	for _, t := range r.tokens {
		s, ok := known[t.word]
		if !ok {
			s = l.spell(t.word)
			known[t.word] = s
		}
		into = append(into, s)
	}
	return into
}

// tag groups the tokens into units. Other languages borrow English's literals,
// punctuation and technical nouns.
func (r *Reader) tag(l *lexicon, names Names) []unit {
	g := r.g
	r.units, r.words[0] = r.units[:0], r.spell(l, r.words[0])
	if !l.english {
		r.words[1] = r.spell(g.english, r.words[1])
	}
	var overlapping concepts
	for i, end := 0, 0; i < len(r.tokens); {
		for end <= i || !r.tokens[end-1].stop {
			end++
		}
		n, meaning := l.longest(0, r.words[0][i:end])
		if n == 0 && !l.english {
			if length, m := g.english.longest(0, r.words[1][i:end]); m.has(g.loan) {
				n, meaning = length, m
			}
		}
		if l.english {
			own, next := r.inContext(i, n, end, meaning)
			meaning, overlapping = own.union(overlapping), next
		}
		if n <= 1 && names.Fields[r.tokens[i].word] {
			meaning.add(g.field)
		}
		if n == 0 && !l.english && r.joinsLastUnit(i, meaning) {
			r.units[len(r.units)-1].last = i // a few unknown characters count as one word
		} else {
			r.units = append(r.units, unit{meaning, i, i + max(n, 1) - 1, r.words[0][i].inflected})
		}
		i += max(n, 1)
	}
	return r.units
}

// joinsLastUnit reports whether token i is a character of an unspaced script
// that continues a short unit of the same meaning, in the same sentence.
func (r *Reader) joinsLastUnit(i int, meaning concepts) bool {
	if len(r.units) == 0 {
		return false
	}
	last := &r.units[len(r.units)-1]
	continues := last.meaning == meaning && i-last.first < 3 && !r.tokens[i-1].stop
	return continues && classifier.Unspaced([]rune(r.tokens[i].word)[0])
}

// inContext adjusts the meaning of the n English words at token i, in a
// sentence that stops at end. A verb after an article is a noun, and a phrase
// still concerns whoever it names. A phrase that begins within these words and
// runs past them is returned too, for the next unit to bear.
func (r *Reader) inContext(i, n, end int, meaning concepts) (own, overlapping concepts) {
	g := r.g
	midSentence := i > 0 && !r.tokens[i-1].stop
	if n == 1 && midSentence && r.units[len(r.units)-1].meaning.has(g.article) {
		return meaning.less(g.acts), overlapping
	}
	for k := i; n > 1 && k < i+n && !meaning.has(g.plain); k++ {
		_, alone := g.english.longest(0, r.words[0][k:k+1])
		meaning = meaning.union(alone.within(g.parties))
		if length, m := g.english.longest(0, r.words[0][k:end]); k+length > i+n && !m.has(g.plain) {
			overlapping = overlapping.union(m)
		}
	}
	return meaning, overlapping
}

// windows splits units into sentences, marks their grammar, and cuts up long ones.
func (r *Reader) windows(units []unit, l *lexicon) (windows [][]unit) {
	for len(units) > 0 {
		n := 1 + slices.IndexFunc(units, func(u unit) bool { return r.tokens[u.last].stop })
		s := units[:n]
		units = units[n:]
		r.dropQuotations(s)
		r.g.markNegation(s, l.trailingNo)
		r.g.markOrders(s, !l.english)
		for ; len(s) > window; s = s[window-overlap:] {
			windows = append(windows, s[:window])
		}
		windows = append(windows, s)
	}
	return windows
}

// dropQuotations empties the words that a sentence only cites as examples, and a
// role's tag with quotation marks inside it, which is data: ["developer"].
func (r *Reader) dropQuotations(units []unit) {
	cites := false
	for i, u := range units {
		if u.meaning.has(r.g.tag) && r.tokens[u.first].quoted != r.tokens[(u.first+u.last+1)/2].quoted {
			units[i].meaning = concepts{}
		}
		if quoted := r.tokens[u.first].quoted; !quoted && u.meaning.has(r.g.cite) {
			cites = true
		}
	}
	for i := 0; cites && i < len(units); i++ {
		if r.tokens[units[i].first].quoted {
			units[i].meaning = concepts{}
		}
	}
}
