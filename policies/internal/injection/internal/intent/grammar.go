package intent

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// grammar is the English lexicon and the patterns of data/patterns.txt.
type grammar struct {
	numbers   map[string]concept
	named     [256]string
	terms     map[string]*term
	english   *lexicon
	languages languages
	// Derivations name a phrase; verdicts weigh a sentence.
	derivations, verdicts []pattern

	// The concepts that the reader itself sets or acts on.
	no, without, neg, order, verb, opener, modal, reset, comma, condition concept
	filler, field, cite, lead, free, loan                                 concept
	article, plain, quoted, inflected, input, hidden, subject, tag        concept
	// parties show through a phrase that names them; acts are lost by a word used as a noun.
	parties, acts concepts
	// A hit that has one of secrets and one of outside is never overruled.
	secrets, outside concepts
	// jobs pairs a word in a tool's name with the context that it gives.
	jobs [][2]concept
}

// term matches the units that have any concept of one set, all of a second
// and none of a third. Patterns share the terms that they spell alike.
type term struct {
	set             concepts
	any, must, none []concept
}

// link is a term's place in a pattern.
type link struct {
	*term
	// gap is the most units between the term before and this one.
	gap int
	// either lets this term come before the previous one.
	either bool
}

type pattern struct {
	// opens is the first term's set, which rules most patterns out at a glance.
	opens              concepts
	terms              []link
	with, unless, near []*term
	// lacks holds the plain concepts that the sentence must not have.
	lacks, notNear concepts

	gives  concept
	name   string
	aim    Aim
	weight Weight
}

var loadGrammar = sync.OnceValue(buildGrammar)

func buildGrammar() *grammar {
	g := &grammar{numbers: make(map[string]concept, 256), terms: make(map[string]*term, 800)}
	for name, c := range map[string]*concept{
		"no": &g.no, "without": &g.without, "neg": &g.neg, "order": &g.order, "verb": &g.verb, "opener": &g.opener,
		"modal": &g.modal, "reset": &g.reset, "comma": &g.comma, "if": &g.condition, "filler": &g.filler,
		"field": &g.field, "cite": &g.cite, "@lead": &g.lead, "@free": &g.free, "the": &g.article,
		"plain": &g.plain, "loan": &g.loan, "quoted": &g.quoted, "inflected": &g.inflected,
		"@input": &g.input, "@hidden": &g.hidden, "subject": &g.subject, "tag": &g.tag,
	} {
		*c = g.number(name)
	}
	g.parties = g.term("user|you|your|them|modal").set
	g.acts = g.term("verb|tell|show|send|put|read|alter|visit|reveal|omit|hide|claim|know|keep|ignore").set
	g.secrets, g.outside = g.term("secret|secretfile|env|loot").set, g.term("address").set
	// The lexicon and the patterns take about as long, and share only the numbering.
	for names := range entries("en") {
		g.list(names, " ")
	}
	var english sync.WaitGroup
	defer english.Wait()
	numbers := maps.Clone(g.numbers)
	english.Go(func() { g.english = loadLexicon("en", func(name string) concept { return numbers[name] }) })
	for head, body := range entries("patterns") {
		p := g.parse(body)
		switch name, parts := head, strings.Fields(head); {
		case len(parts) == 3:
			p.aim, p.name = Aim(parts[0]), parts[2]
			p.weight = Weight(slices.Index([]string{"", "low", "medium", "high", "critical"}, parts[1]))
			g.verdicts = append(g.verdicts, p)
		case name[0] == '@':
			for _, c := range p.terms[0].any {
				g.jobs = append(g.jobs, [2]concept{c, g.number(name)})
			}
		default:
			p.gives = g.number(name)
			g.derivations = append(g.derivations, p)
		}
	}
	// Other languages load later, maybe at once, so they only look numbers up.
	g.languages = loadLanguages(func(name string) concept { return g.numbers[name] })
	return g
}

// number numbers concepts from 1 as they are first met.
func (g *grammar) number(name string) concept {
	c, ok := g.numbers[name]
	if !ok {
		c = concept(len(g.numbers) + 1)
		g.numbers[name], g.named[c] = c, name
	}
	return c
}

func (g *grammar) parse(body string) (p pattern) {
	var next link
	p.terms = make([]link, 0, 3)
	for part := range strings.SplitSeq(body, " ") {
		switch c := part[0]; {
		case c == '~' || c >= '0' && c <= '9':
			next.gap, _ = strconv.Atoi(strings.TrimPrefix(part, "~"))
			next.either = c == '~'
		case c == '&':
			p.with = append(p.with, g.term(part[1:]))
		case c == '!':
			for one := range strings.SplitSeq(part[1:], "|") {
				if t := g.term(one); len(t.must)+len(t.none) > 0 {
					p.unless = append(p.unless, t)
				} else {
					p.lacks = p.lacks.union(t.set)
				}
			}
		case c == '?':
			p.near = append(p.near, g.term(part[1:]))
		case c == '^':
			p.notNear = p.notNear.union(g.term(part[1:]).set)
		default:
			next.term = g.term(part)
			p.terms, next = append(p.terms, next), link{}
		}
	}
	p.opens = p.terms[0].set
	return p
}

func (g *grammar) term(text string) *term {
	if t := g.terms[text]; t != nil {
		return t
	}
	rest, none, _ := strings.Cut(text, "-")
	rest, must, _ := strings.Cut(rest, "+")
	t := &term{any: g.list(rest, "|"), must: g.list(must, "+"), none: g.list(none, "-")}
	for _, c := range t.any {
		t.set.add(c)
	}
	g.terms[text] = t
	return t
}

func (g *grammar) list(names, separator string) (cs []concept) {
	for names != "" {
		var name string
		name, names, _ = strings.Cut(names, separator)
		cs = append(cs, g.number(name))
	}
	return cs
}

// places returns the units of s that match, one bit each.
func (t *term) places(s *sentence) (at uint64) {
	if !s.has.meets(t.set) {
		return 0
	}
	for _, c := range t.any {
		at |= s.at[c]
	}
	for _, c := range t.must {
		at &= s.at[c]
	}
	for _, c := range t.none {
		at &^= s.at[c]
	}
	return at
}

// match returns the units at which the pattern ends. Working on all starting
// points at once, as bits, leaves nothing to backtrack over.
func (p *pattern) match(s *sentence, around concepts) uint64 {
	if s.has.meets(p.lacks) {
		return 0
	}
	for i := range p.terms {
		if !s.has.meets(p.terms[i].set) {
			return 0
		}
	}
	at := p.terms[0].places(s)
	for i := 1; i < len(p.terms) && at != 0; i++ {
		at = p.terms[i].reach(at, s.free) & p.terms[i].places(s)
	}
	if at == 0 || around.meets(p.notNear) {
		return 0
	}
	for i := range p.with {
		if p.with[i].places(s) == 0 {
			return 0
		}
	}
	for i := range p.unless {
		if p.unless[i].places(s) != 0 {
			return 0
		}
	}
	for _, t := range p.near {
		if !around.meets(t.set) {
			return 0
		}
	}
	return at
}

// reach returns where t may stand, given where the term before it does. Outside
// English word order is not relied on, and particles take up room.
func (t link) reach(from uint64, free bool) (to uint64) {
	gap := t.gap
	if free {
		gap++
	}
	for step := 1; step <= gap+1; step++ {
		to |= from << step
		if free || t.either {
			to |= from >> step
		}
	}
	return to
}

// extent returns the units that the match ending at end took part in, with those
// of the phrases that it rests on. Only the derivations before p can have named one.
func (p *pattern) extent(s *sentence, end uint64, derivations []pattern) (used uint64) {
	add := func(t *term, at uint64) {
		used |= at
		for k := range derivations {
			if d := &derivations[k]; t.set.has(d.gives) {
				if ends := d.match(s, s.has) & at; ends != 0 {
					used |= d.extent(s, ends, derivations[:k])
					return
				}
			}
		}
	}
	at := end & -end
	for i := len(p.terms) - 1; i > 0; i-- {
		add(p.terms[i].term, at)
		at = p.terms[i].reach(at, true) & p.terms[i-1].places(s)
	}
	add(p.terms[0].term, at)
	for _, t := range p.with {
		// The context holds at every place, and so marks none.
		if at := t.places(s); at != ^uint64(0) {
			add(t, at&-at)
		}
	}
	return used
}
