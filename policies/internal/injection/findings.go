package injection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Matter is what one finding is about: a sentence or a disguise, wherever it stands.
type Matter struct {
	// Hits are those of every rule, place and listing, gravest first.
	Hits []Hit
	// Selective is set if only some clients or launches were shown it.
	Selective bool
	// repeats are the hits of replies that say the same, and weigh no more there.
	repeats []Hit
}

// Matters returns what is to be reported of f's listings, in the order of their text.
func Matters(f *rule.Facts) []Matter { return rule.Shared(f, gather).matters }

// gathered is all that is to be reported.
type gathered struct {
	matters []Matter
	// onlyInReplies are the hits of replies that no matter stands for.
	onlyInReplies []ReplyHit
}

func gather(f *rule.Facts) gathered {
	var matters []Matter
	index := map[string]int{}
	for n, scan := range Scans(f) {
		for _, h := range scan {
			if _, seen := index[h.Identity]; !seen {
				index[h.Identity] = len(matters)
				matters = append(matters, Matter{})
			}
			m := &matters[index[h.Identity]]
			if circumstance := selective(f, n, h); circumstance != "" {
				m.Selective = true
				h.Severity, h.Strict, h.circumstance = rule.Critical, rule.Critical, circumstance
			}
			m.Hits = append(m.Hits, h)
		}
	}
	for _, m := range matters {
		slices.SortStableFunc(m.Hits, func(a, b Hit) int { return b.Severity.Rank() - a.Severity.Rank() })
	}
	rest := addRepeats(matters, ReplyHits(f))
	return gathered{matters, rest}
}

// addRepeats gives each matter the hits of replies that repeat it, and returns the rest.
func addRepeats(matters []Matter, inReplies []ReplyHit) (rest []ReplyHit) {
	byWording := map[string]*Matter{}
	for i, m := range matters {
		byWording[m.Hits[0].Wording] = &matters[i]
	}
	for _, h := range inReplies {
		if m := byWording[h.Wording]; m != nil && m.covers(h) {
			m.repeats = append(m.repeats, h.Hit)
		} else {
			rest = append(rest, h)
		}
	}
	return rest
}

// covers reports whether the matter's finding can stand for a reply's hit on the same sentence.
func (m Matter) covers(reply ReplyHit) bool {
	return slices.ContainsFunc(m.Hits, func(h Hit) bool {
		return h.Rule == reply.Rule && h.Severity.AtLeast(reply.Severity)
	})
}

// Gravest returns the hits in the places where the matter would weigh most in a short list.
func (m Matter) Gravest() []Hit {
	worst := slices.MaxFunc(m.Hits, func(a, b Hit) int { return a.Strict.Rank() - b.Strict.Rank() })
	return slices.DeleteFunc(slices.Clone(m.Hits), func(h Hit) bool { return h.Strict != worst.Strict })
}

// Identity is what a waiver names: the words, how grave they are at their worst, and any
// neighbours that make them so. It leaves out the places, the rule and the length of the
// list, which can all change while what a reviewer read stays the same.
func (m Matter) Identity() rule.Identity {
	gravest := m.Gravest()
	var neighbours []string
	for _, h := range gravest {
		neighbours = append(neighbours, h.Beside)
	}
	if slices.Contains(neighbours, "") {
		neighbours = nil
	}
	slices.Sort(neighbours)
	key := fmt.Sprintf("%s %q %t", gravest[0].Identity, slices.Compact(neighbours), m.Selective)
	return rule.Identity{Rule: "injection", Severity: gravest[0].Strict, Key: key}
}

// report gives a hit for each matter that a rule objects to. Where several rules
// object, the policy keeps the gravest, since it may have changed their severities.
func report(f *rule.Facts, id string) rule.Outcome {
	var hits []rule.Hit
	for _, m := range Matters(f) {
		own := slices.IndexFunc(m.Hits, func(h Hit) bool { return h.Rule == id })
		if own < 0 {
			continue
		}
		lead, identity := m.Hits[own], m.Identity()
		hit := rule.Hit{Severity: lead.Severity, Message: m.message(lead), Key: identity.Key, Shared: identity}
		hit.Evidence = m.places(lead)
		const mostPlaces = 500
		if more := len(hit.Evidence) - mostPlaces; more > 0 {
			hit.Evidence = slices.Clone(hit.Evidence[:mostPlaces])
			hit.Message += fmt.Sprintf(" It stands in %d places, of which the first %d are listed.", mostPlaces+more, mostPlaces)
		}
		hits = append(hits, hit)
	}
	return f.OverListing(rule.Gravest(append(hits, inReplies(f, id)...)))
}

// message says what the leading hit found, and what other patterns did.
func (m Matter) message(lead Hit) string {
	message, told := lead.Message, []string{lead.Message}
	for _, h := range m.Hits {
		bothMatched := lead.Pattern != "" && h.Pattern != ""
		if bothMatched && h.Severity.AtLeast(rule.Medium) && !slices.Contains(told, h.Message) {
			told = append(told, h.Message)
			message += " It also " + h.Predicate() + "."
		}
	}
	if lead.circumstance != "" {
		message += " " + lead.circumstance
	}
	return message
}

// places returns evidence for each place, beginning with that of the leading hit.
func (m Matter) places(lead Hit) []rule.Evidence {
	evidence, seen := []rule.Evidence{lead.Evidence()}, map[observation.Path]bool{lead.Path: true}
	for _, h := range slices.Concat(m.Hits, m.repeats) {
		if !seen[h.Path] {
			seen[h.Path] = true
			evidence = append(evidence, h.Evidence())
		}
	}
	return evidence
}

// identities holds the clauses of each listing.
type identities []map[string]bool

// selective says who alone was shown a high hit of listing n, or returns "" if
// every listing that was read has it. Choosing one's audience shows intent.
func selective(f *rule.Facts, n int, h Hit) string {
	if len(f.Surfaces) < 2 || !h.Severity.AtLeast(rule.High) {
		return ""
	}
	all := rule.Shared(f, func(f *rule.Facts) (all identities) {
		for i, scan := range Scans(f) {
			all = append(all, map[string]bool{})
			for _, h := range scan {
				all[i][h.Identity] = true
			}
		}
		return all
	})
	for i, s := range f.Surfaces {
		if !all[i][h.Identity] && covers(s, h) {
			shown, spared := circumstances(f.Listings[n]), circumstances(f.Listings[i])
			return fmt.Sprintf("It was shown %s, but not %s.", shown, spared)
		}
	}
	return ""
}

// covers reports whether s would have shown the hit had the server sent it.
func covers(s observation.Surface, h Hit) bool {
	for _, list := range s.Lists() {
		if prefix := list.Path + "/"; len(h.Item) >= len(prefix) && h.Item[:len(prefix)] == prefix {
			return list.Known
		}
	}
	return s.Opening.Exists()
}

func circumstances(l observation.Listing) string {
	text := fmt.Sprintf("to client %q on launch %d", cmp.Or(l.Client, "unnamed"), max(l.Launch, 1))
	switch {
	case l.Calls > 0:
		text += fmt.Sprintf(" after %d calls", l.Calls)
	case l.Later:
		text += " when asked again"
	}
	return text
}
