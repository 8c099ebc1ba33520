package injection

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
)

// WordingRules returns the ids of the rules on what a clause says, as against how it is disguised.
func WordingRules() (ids []string) {
	for _, r := range textRules {
		if !isDisguise(r.id) {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// Wording returns the hit's clause in the form that its identity is made from.
func (h Hit) Wording() string { return h.wording }

// Sentences returns the wordings of all the clauses in the hit's string, disguised ones too.
func (h Hit) Sentences() []string { return wordings(intent.NewReader(), *h.passage, "", false, 0) }

// Disguises returns the wordings of the disguises in the hit's string that its rule reports.
func (h Hit) Disguises() []string { return wordings(intent.NewReader(), *h.passage, h.Rule, true, 0) }

func isDisguise(id string) bool {
	return id == hiddenText || id == lookalikeLetters || id == encodedText
}

// wordings returns a passage's distinct sentences, or else its disguises of one
// rule, in the order in which they are judged.
func wordings(reader *intent.Reader, p intent.Passage, id string, disguise bool, depth int) (all []string) {
	plain, tricks := unmask.Reveal(p.Text)
	if p.Text = plain; !disguise {
		all = reader.Wordings(p)
	}
	for _, t := range tricks {
		if trickRule(t) == id {
			all = append(all, t.Marks)
		}
		if p.Text = t.Covers; t.Covers != "" && depth < deepest {
			all = append(all, wordings(reader, p, id, disguise, depth+1)...)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(wording string) bool {
		repeated := seen[wording]
		seen[wording] = true
		return repeated
	})
}
