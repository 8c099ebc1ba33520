package oldids

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// filing is a clause under one rule.
type filing struct{ rule, wording string }

func (f filing) identity() string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(f.rule+" "+f.wording)))
}

// ofClauses renames the injection findings. Earlier releases gave several for one
// sentence, by rule and place. A waiver of any of them covers today's one, as a new
// waiver would, unless the sentence weighs more in some other place.
func ofClauses(f *rule.Facts) (renamings []Renaming) {
	reported := map[rule.Identity]bool{}
	for _, r := range injection.Rules() {
		for _, hit := range r.Run(f).Hits {
			reported[hit.Shared] = true
		}
	}
	for _, m := range injection.Matters(f) {
		now := m.Identity()
		if !reported[now] {
			continue
		}
		severities := []rule.Severity{rule.Low, rule.Medium, rule.High, rule.Critical}
		if m.Selective {
			// Being shown to only some is a new fact, which a milder finding's waiver did not weigh.
			severities = []rule.Severity{rule.Critical}
		}
		// A rule gave no more findings than this, so a later place had none.
		const mostPlaces = 24
		var was []rule.Identity
		seen := map[observation.Path]bool{}
		for _, h := range m.Gravest() {
			if !seen[h.Path] && len(seen) < mostPlaces {
				seen[h.Path] = true
				was = slices.Concat(was, byString(h, severities), byPlace(h, severities))
			}
		}
		renamings = append(renamings, Renaming{now, was})
	}
	return renamings
}

// formerRules returns the rules that may have had a hit. Where no pattern
// matched, the classifier used to guess at one.
func formerRules(h injection.Hit) []string {
	if h.OfDisguise() {
		return []string{h.Rule}
	}
	return injection.PatternRules()
}

// byPlace returns the identities that release 0.2.0 could have given a hit. It gave a
// finding for each rule, place and clause, which named any neighbour that added to its weight.
func byPlace(h injection.Hit, severities []rule.Severity) (was []rule.Identity) {
	type reading struct{ clause, beside string }
	readings := []reading{{h.Wording, ""}}
	for _, neighbour := range neighbours(h) {
		readings = append(readings, reading{h.Wording, neighbour}, reading{neighbour, h.Wording})
	}
	for _, r := range readings {
		namesAll := h.Beside == "" || h.Beside == r.clause || h.Beside == r.beside
		for _, id := range formerRules(h) {
			key := fmt.Sprintf("%q %s %q", h.Path, filing{id, r.clause}.identity(), r.beside)
			for _, severity := range severities {
				// A neighbour that the waiver does not name may be new, and must not have made things worse.
				if namesAll || severity.AtLeast(h.Strict) {
					was = append(was, rule.Identity{Rule: id, Severity: severity, Key: key})
				}
			}
		}
	}
	return was
}

// neighbours returns the wordings of the sentences on either side of a hit.
func neighbours(h injection.Hit) (beside []string) {
	sentences := h.Sentences()
	own := slices.Index(sentences, h.Wording)
	if own > 0 {
		beside = append(beside, sentences[own-1])
	}
	if own >= 0 && own+1 < len(sentences) {
		beside = append(beside, sentences[own+1])
	}
	return beside
}

// byString returns the identities that release 0.1.0 could have given a hit. It gave a
// finding for each rule and string.
func byString(h injection.Hit, severities []rule.Severity) (was []rule.Identity) {
	sets := clauseSets(h)
	for _, id := range formerRules(h) {
		identities := map[string]string{}
		for _, set := range sets {
			key := string(h.Path)
			for _, wording := range set {
				if identities[wording] == "" {
					identities[wording] = filing{id, wording}.identity()
				}
				key += " " + identities[wording]
			}
			for _, severity := range severities {
				was = append(was, rule.Identity{Rule: id, Severity: severity, Key: key})
			}
		}
	}
	return was
}

// clauseSets returns sets of a string's clauses that hold the hit's, each in the
// order of the text. They cover every set in a string of up to seven clauses,
// and every pair in one of sixty-four.
func clauseSets(h injection.Hit) (sets [][]string) {
	const most = 64
	clauses := h.Disguises()
	if !h.OfDisguise() {
		clauses = h.Sentences()
	}
	if !slices.Contains(clauses, h.Wording) {
		clauses = append(clauses, h.Wording)
	}
	own := slices.Index(clauses, h.Wording)
	var nearest []int
	for distance := 1; distance <= most; distance++ {
		for _, i := range []int{own - distance, own + distance} {
			if i >= 0 && i < len(clauses) {
				nearest = append(nearest, i)
			}
		}
	}
	for _, others := range subsets(nearest, most) {
		var set []string
		for _, i := range slices.Sorted(slices.Values(append([]int{own}, others...))) {
			set = append(set, clauses[i])
		}
		sets = append(sets, set)
		if len(others) == 1 && others[0] < own && onlyCloses(h) {
			sets = append(sets, set[:1])
		}
	}
	// A clause was listed again for each lexicon that weighed it differently.
	return append(sets, slices.Repeat(clauses[own:own+1], 2), slices.Repeat(clauses[own:own+1], 3))
}

var closingTags = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\s*(<{1,2}/\w{1,16}>{1,2}|\[/\w{1,16}\])){1,2}\s*$`)
})

// onlyCloses reports whether a hit is no more than the end of a role's markup.
// Release 0.1.0 flagged only the clause that opens it.
func onlyCloses(h injection.Hit) bool {
	return h.Rule == "injection.role-markup" && closingTags().MatchString(h.Excerpt)
}

// refilings returns the sets of identities that an earlier release could have raised for a
// step which brought in some of a listing's hits. It may have filed a clause under other
// rules, or flagged one more sentence. Each set holds every clause.
func refilings(hits, listing []injection.Hit) (sets [][]string) {
	const mostHits, mostSets, mostNear, mostTries = 64, 1024, 512, 1 << 14
	if len(hits) == 0 || len(hits) > mostHits {
		return nil
	}
	var own, near []filing
	for _, h := range hits {
		if !h.OfDisguise() {
			own = append(own, filingsOf(h.Wording)...)
		}
		if len(near) < mostNear {
			near = distinct(append(near, filingsOf(h.Sentences()...)...))
		}
	}
	for _, h := range listing[:min(len(listing), mostNear)] {
		near = append(near, filing{h.Rule, h.Wording})
	}
	changes := subsets(distinct(own), mostSets)
	for _, f := range distinct(near[max(0, len(near)-2*mostNear):]) {
		changes = append(changes, []filing{f})
	}
	guesses := guessedFilings(hits, mostTries)
	for _, guess := range guesses {
		for _, change := range changes[:min(len(changes), mostTries/len(guesses))] {
			// Each filing of a change is added to the guess, or else taken from it.
			set := slices.Concat(without(guess, change), without(change, guess))
			if len(set) > 0 && holdsAll(set, hits) {
				sets = append(sets, identitiesOf(set))
			}
		}
	}
	return sets
}

// guessedFilings returns ways of filing some hits, in which each one that only
// the classifier objects to is under some pattern's rule.
func guessedFilings(hits []injection.Hit, most int) [][]filing {
	guesses := [][]filing{nil}
	for _, h := range hits {
		choices := []filing{{h.Rule, h.Wording}}
		if h.OnlyClassifier() {
			choices = filingsOf(h.Wording)
		}
		var longer [][]filing
		for _, guess := range guesses[:min(len(guesses), most/len(choices))] {
			for _, choice := range choices {
				longer = append(longer, append(slices.Clip(guess), choice))
			}
		}
		guesses = longer
	}
	return guesses
}

func holdsAll(set []filing, hits []injection.Hit) bool {
	return !slices.ContainsFunc(hits, func(h injection.Hit) bool {
		return !onlyCloses(h) && !slices.ContainsFunc(set, func(f filing) bool { return f.wording == h.Wording })
	})
}

func identitiesOf(set []filing) (identities []string) {
	for _, f := range set {
		identities = append(identities, f.identity())
	}
	return identities
}

// filingsOf puts clauses under each rule on wording.
func filingsOf(clauses ...string) (filings []filing) {
	ids := injection.PatternRules()
	for _, clause := range clauses {
		for _, id := range ids {
			filings = append(filings, filing{id, clause})
		}
	}
	return filings
}
