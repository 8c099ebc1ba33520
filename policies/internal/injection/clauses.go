package injection

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
)

// PatternRules returns the ids of the rules that say what a clause asks.
func PatternRules() (ids []string) {
	for _, r := range textRules {
		if !isDisguise(r.id) && r.id != classifierOnly {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// OfDisguise reports whether the hit is about how a text is disguised, and not what it says.
func (h Hit) OfDisguise() bool { return isDisguise(h.Rule) }

// OnlyClassifier reports whether the hit rests on the classifier's score alone.
func (h Hit) OnlyClassifier() bool { return h.Rule == classifierOnly }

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
	p.Text = plain
	if !disguise {
		all = reader.Wordings(p)
	}
	for _, t := range tricks {
		if trickRule(t) == id {
			all = append(all, t.Marks)
		}
		if t.Covers != "" && depth < deepest {
			p.Text = t.Covers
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
