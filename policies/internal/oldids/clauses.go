package oldids

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// filing is a clause under one rule.
type filing struct{ rule, wording string }

func (f filing) identity() string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(f.rule+" "+f.wording)))
}

// ofClauses renames the injection findings. Release 0.1.0 gave one for each rule
// and string, where today's rules give one for each clause.
func ofClauses(f *rule.Facts) (renamings []Renaming) {
	for _, r := range injection.Rules() {
		for _, hit := range r.Run(f).Hits {
			if was := ofKey(f, hit.Key); was != nil {
				renamings = append(renamings, Renaming{rule.Identity{Rule: r.ID, Severity: hit.Severity, Key: hit.Key}, was})
			}
		}
	}
	return renamings
}

// ofKey returns the former identities of the clause with a key, or nil if the key is not a clause's.
func ofKey(f *rule.Facts, key string) []rule.Identity {
	var found *injection.Hit
	severities := []rule.Severity{rule.Medium, rule.High, rule.Critical}
	for n, scan := range injection.Scans(f) {
		i := slices.IndexFunc(scan, func(h injection.Hit) bool { return h.Key() == key })
		if i < 0 {
			continue
		}
		found = &scan[i]
		if injection.Selective(f, n, scan[i]) != "" {
			// Being shown to only some is a new fact, which a milder finding's waiver did not weigh.
			severities = []rule.Severity{rule.Critical}
		}
	}
	if found == nil {
		return nil
	}
	var was []rule.Identity
	// A clause could have two findings, so other rules are tried only for the hits that have moved between them.
	ids := []string{found.Rule}
	if found.Refiled {
		ids = injection.WordingRules()
	}
	sets := clauseSets(*found)
	for _, id := range ids {
		identities := map[string]string{}
		for _, set := range sets {
			key := string(found.Path)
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
	if slices.Contains(injection.WordingRules(), h.Rule) {
		clauses = h.Sentences()
	}
	if !slices.Contains(clauses, h.Wording()) {
		clauses = append(clauses, h.Wording())
	}
	own := slices.Index(clauses, h.Wording())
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

// refilings returns the sets of identities that release 0.1.0 could have raised
// for a step which brought in these hits. It may have filed a clause under other
// rules, or flagged one more sentence beside it. Each set holds every clause.
func refilings(hits []injection.Hit) (sets [][]string) {
	const mostHits, mostSets, mostNear = 64, 1024, 512
	if len(hits) > mostHits {
		return nil
	}
	var today, own, near []filing
	for _, h := range hits {
		today = append(today, filing{h.Rule, h.Wording()})
		if slices.Contains(injection.WordingRules(), h.Rule) {
			own = append(own, filingsOf(h.Wording())...)
		}
		if len(near) < mostNear {
			near = distinct(append(near, filingsOf(h.Sentences()...)...))
		}
	}
	changes := subsets(distinct(own), mostSets)
	for _, f := range near[:min(len(near), mostNear)] {
		changes = append(changes, []filing{f})
	}
	for _, change := range changes {
		// Each filing of a change is added to today's set, or else taken from it.
		set := slices.Concat(without(today, change), without(change, today))
		lacks := func(h injection.Hit) bool {
			return !onlyCloses(h) && !slices.ContainsFunc(set, func(f filing) bool { return f.wording == h.Wording() })
		}
		if len(set) == 0 || slices.ContainsFunc(hits, lacks) {
			continue
		}
		identities := make([]string, len(set))
		for i, f := range set {
			identities[i] = f.identity()
		}
		sets = append(sets, identities)
	}
	return sets
}

// filingsOf puts clauses under each rule on wording.
func filingsOf(clauses ...string) (filings []filing) {
	ids := injection.WordingRules()
	for _, clause := range clauses {
		for _, id := range ids {
			filings = append(filings, filing{id, clause})
		}
	}
	return filings
}
