package capability

import (
	"cmp"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// readName reads an identifier, in which a verb may stand on either side of its object.
func readName(words []string) gist {
	g, known, paired := gist{words: len(words)}, lexicon(), false
	// What follows "get" or "list" is a noun, as in "list_broadcast_recipients", unless "and" comes between.
	nounsFollow, acting := false, concept(0)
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
			objectFollows := acting&a.verb != 0 && c&a.object != 0
			verbFollows := g.all&a.object != 0 && c&a.verb != 0 && isLast && !nounsFollow
			if objectFollows || verbFollows {
				g.does |= a.capability
			}
		}
		g.destroys = g.destroys || c&destroying != 0 && !g.has(reading)
		isOwnVerb := !g.has(reading|creating|changing) && !strings.HasSuffix(w, "ing")
		g.drops = g.drops || c&(dropping|clearing) != 0 && isOwnVerb
		g.all |= c
		if !nounsFollow {
			acting |= c
		}
		nounsFollow = nounsFollow && c&(joining|contrast) == 0 || c == g.verb && (w == "get" || w == "list")
	}
	g.lead, g.leadDoes = g.all, g.does
	return g
}

// Forceful reports whether a word or identifier, such as a value of an enum,
// names running, writing, sending or destroying. What follows a verb of reading
// is only what gets read, so "get_check_runs" does not.
func Forceful(name string) bool {
	const force = running | shell | writing | sending | destroying | dropping | clearing
	words := observation.NameWords(name)
	g := readName(words)
	verbReads := g.verb&reading != 0 && g.verb&force == 0
	onlyReads := verbReads && !g.has(joining|contrast|shell) && lexicon()[words[0]]&force == 0
	return g.has(force) && !onlyReads
}
