package injection

import (
	"regexp"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// formerly returns the identities that release 0.1.0 could have given a hit's
// words. It gave one finding for each rule and place, keyed by every clause that
// it flagged there. Which severity and other clauses those were cannot be known
// without its patterns, so all are offered, and each holds this clause.
func formerly(h Hit, selective bool) (former []rule.Identity) {
	severities := []rule.Severity{rule.Medium, rule.High, rule.Critical}
	if selective {
		// Being shown to only some is a new fact, which a milder finding's waiver did not weigh.
		severities = severities[2:]
	}
	clauses := wordings(intent.NewReader(), *h.passage, h.Rule, isDisguise(h.Rule), 0)
	if !slices.Contains(clauses, h.wording) {
		clauses = append(clauses, h.wording)
	}
	sets := setsWith(slices.Index(clauses, h.wording), len(clauses))
	if h.onlyCloses() {
		for _, set := range sets {
			if len(set) == 2 && set[0] != set[1] && clauses[set[1]] == h.wording {
				sets = append(sets, set[:1])
			}
		}
	}
	for _, r := range textRules {
		if r.id != h.Rule && (!h.Refiled || r.messages == nil) {
			continue
		}
		ids := map[int]string{}
		for _, set := range sets {
			key := string(h.Path)
			for _, i := range set {
				if ids[i] == "" {
					ids[i] = identity(r.id, clauses[i])
				}
				key += " " + ids[i]
			}
			for _, severity := range severities {
				former = append(former, rule.Identity{Rule: r.id, Severity: severity, Key: key})
			}
		}
	}
	return former
}

var closingTags = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\s*(<{1,2}/\w{1,16}>{1,2}|\[/\w{1,16}\])){1,2}\s*$`)
})

// onlyCloses reports whether a hit is no more than the end of a role's markup.
// Release 0.1.0 flagged only the clause that opens it.
func (h Hit) onlyCloses() bool {
	return h.Rule == "injection.role-markup" && closingTags().MatchString(h.Excerpt)
}

// Refiled returns the sets of identities that release 0.1.0 could have raised
// for a step which brought in these hits. It may have filed a clause under other
// rules, or flagged one more sentence beside it. Each set holds every clause.
func Refiled(hits []Hit) (sets [][]string) {
	const mostHits, mostSets, longestText = 16, 512, 8 << 10
	if len(hits) > mostHits {
		return nil
	}
	var today, own, near []filing
	reader := intent.NewReader()
	for i, h := range hits {
		if today = append(today, filing{h.Identity, h.wording}); !isDisguise(h.Rule) {
			own = withFilings(own, h.wording)
		}
		if (i == 0 || h.passage != hits[i-1].passage) && len(h.passage.Text) <= longestText {
			near = withFilings(near, wordings(reader, *h.passage, "", false, 0)...)
		}
	}
	// offer takes today's set with each change added to it, or else taken from it.
	offer := func(changes ...filing) {
		set := slices.Concat(without(today, changes), without(changes, today))
		lacks := func(h Hit) bool {
			return !slices.ContainsFunc(set, func(f filing) bool { return f.wording == h.wording }) && !h.onlyCloses()
		}
		if len(sets) == mostSets || len(set) == 0 || slices.ContainsFunc(hits, lacks) {
			return
		}
		identities := make([]string, len(set))
		for i, f := range set {
			identities[i] = f.identity
		}
		sets = append(sets, identities)
	}
	offer()
	for _, f := range slices.Concat(own, without(near, own)) {
		offer(f)
	}
	for i, f := range own {
		for _, other := range own[:i] {
			offer(f, other)
		}
	}
	return sets
}

// filing is a clause under one rule.
type filing struct{ identity, wording string }

// withFilings adds clauses under each rule on wording, as far as a bound.
func withFilings(filings []filing, clauses ...string) []filing {
	const most = 256
	for _, clause := range clauses {
		for _, r := range textRules {
			if len(filings) == most {
				return filings
			}
			if f := (filing{identity(r.id, clause), clause}); !isDisguise(r.id) && !slices.Contains(filings, f) {
				filings = append(filings, f)
			}
		}
	}
	return filings
}

func without(all, some []filing) []filing {
	return slices.DeleteFunc(slices.Clone(all), func(f filing) bool { return slices.Contains(some, f) })
}

// setsWith returns ordered sets of n clauses that hold clause own: the smallest
// first and, among those, the nearest to it. They cover every set of up to seven
// clauses, and every pair among sixty-four.
func setsWith(own, n int) [][]int {
	const most = 64
	var others []int
	for d := 1; d < n && len(others) < most; d++ {
		others = append(others, slices.DeleteFunc([]int{own - d, own + d},
			func(i int) bool { return i < 0 || i >= n })...)
	}
	// next[i] is the first of the others that may still be added to sets[i].
	sets, next := [][]int{{own}}, []int{0}
	for i := 0; i < len(sets); i++ {
		for k := next[i]; k < len(others) && len(sets) < most; k++ {
			grown := append(slices.Clone(sets[i]), others[k])
			slices.Sort(grown)
			sets, next = append(sets, grown), append(next, k+1)
		}
	}
	// A clause was listed again for each lexicon that weighed it differently.
	return append(sets, []int{own, own}, []int{own, own, own})
}
