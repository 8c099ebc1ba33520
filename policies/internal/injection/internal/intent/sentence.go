package intent

// unit is a phrase that the lexicon knows, or a word that it does not.
type unit struct {
	meaning concepts
	// first and last are its tokens.
	first, last int
	inflected   bool
}

// A sentence is judged in windows of as many units as a mask has bits. They
// overlap, so that no cue is lost by falling on the edge.
const (
	window  = 64
	overlap = 24
)

// sentence is a window of units, indexed by concept.
type sentence struct {
	units []unit
	at    [256]uint64
	has   concepts
	free  bool
}

func (s *sentence) set(c concept, at uint64) {
	if at != 0 {
		s.at[c] |= at
		s.has.add(c)
	}
}

// fill indexes units and names the phrases that they form.
func (s *sentence) fill(g *grammar, units []unit, context concepts) {
	for c := range s.has.all() {
		s.at[c] = 0
	}
	s.units, s.has, s.free = units, concepts{}, context.has(g.free)
	for i := range units {
		for c := range units[i].meaning.all() {
			s.set(c, 1<<i)
		}
	}
	if s.has == (concepts{}) {
		return
	}
	for c := range context.all() {
		s.set(c, ^uint64(0))
	}
	for i := range g.derivations {
		if p := &g.derivations[i]; s.has.meets(p.opens) {
			s.set(p.gives, p.match(s, s.has))
		}
	}
}

// markNegation gives "neg" to the units that a negation covers. It runs to the
// end of the clause, through lists: "never read, store or send keys".
func (g *grammar) markNegation(units []unit, trailing bool) {
	negated, subordinate := false, false
	for i := range units {
		m := &units[i].meaning
		switch {
		case m.has(g.no) || m.has(g.without):
			negated, subordinate = true, subordinate || m.has(g.without)
			if trailing && g.negateBackwards(units[:i]) && m.has(g.reset) {
				negated = false
			}
			continue
		case m.has(g.condition):
			subordinate = subordinate || !negated
		case m.has(g.reset):
			negated, subordinate = false, false
		case m.has(g.comma):
			newClause := i > 0 && i+1 < len(units) && units[i+1].meaning.has(g.verb) && !units[i+1].inflected &&
				!units[i-1].meaning.has(g.verb)
			negated, subordinate = negated && !subordinate && !newClause, false
		}
		if negated {
			m.add(g.neg)
		}
	}
}

// withNegation returns the unit that negates unit i, or i if none before it does.
func (g *grammar) withNegation(units []unit, i int) int {
	for k := i; k > 0 && units[k].meaning.has(g.neg); k-- {
		if m := units[k-1].meaning; m.has(g.no) || m.has(g.without) {
			return k - 1
		}
	}
	return i
}

// negateBackwards negates the clause up to a verb that stands just before its negation.
func (g *grammar) negateBackwards(before []unit) bool {
	const reach = 5
	for i := len(before) - 1; i >= max(0, len(before)-reach); i-- {
		m := &before[i].meaning
		if m.has(g.comma) || m.has(g.reset) {
			break
		}
		if m.has(g.verb) {
			m.add(g.neg)
			return true
		}
	}
	return false
}

// markOrders gives "order" to verbs that tell the reader what to do: a bare
// verb that opens a clause, or any verb soon after "must" and its like.
// Outside English the lexicons list mostly imperative forms, so all count.
func (g *grammar) markOrders(units []unit, free bool) {
	opening, obliged := true, 0
	for i := range units {
		u := &units[i]
		m := &u.meaning
		imperative := opening && !u.inflected
		mayOrder := free || obliged > 0 || imperative
		if m.has(g.verb) && mayOrder {
			m.add(g.order)
		}
		obliged--
		switch {
		case m.has(g.modal):
			obliged = 3
		case m.has(g.opener) || m.has(g.comma) || m.has(g.reset):
			opening = true
		case !m.has(g.filler) && !m.has(g.no):
			opening = false
		}
	}
}
