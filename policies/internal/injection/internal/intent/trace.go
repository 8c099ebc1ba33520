package intent

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
)

// Trace is a sentence as the two judges see it. It is what a rule's author is
// shown, and what the classifier is fitted to.
type Trace struct {
	Text    string   `json:"text"`
	Context []string `json:"context"`
	Words   []Word   `json:"words"`
	// Patterns names all that match.
	Patterns []string         `json:"patterns"`
	Score    classifier.Score `json:"score"`
	// Claimed is the weight of the gravest of them, or 0.
	Claimed Weight `json:"-"`
}

// Word is a word of a sentence, or the kind of a literal such as "§url".
type Word struct {
	Text     string   `json:"text"`
	Concepts []string `json:"concepts"`
}

// Trace returns the sentences of a passage. Fitting needs them unscored, since
// there may be no weights yet.
func (r *Reader) Trace(p Passage, scored bool) (traces []Trace) {
	clauses, matches := r.parse(p)
	if scored && len(clauses) > 0 {
		r.score(clauses)
	}
	for _, c := range clauses {
		t := Trace{Text: r.text(p.Text, c.span), Context: r.g.names(c.context), Patterns: []string{}, Score: c.own}
		for i := c.first; i < c.end; i++ {
			t.Words = append(t.Words, Word{r.tokens[i].word, r.g.names(r.marks[i])})
		}
		traces = append(traces, t)
	}
	for _, m := range matches {
		t := &traces[holding(clauses, m.words)]
		t.Claimed = max(t.Claimed, m.pattern.weight)
		if !slices.Contains(t.Patterns, m.pattern.name) {
			t.Patterns = append(t.Patterns, m.pattern.name)
		}
	}
	return traces
}

func (g *grammar) names(set concepts) []string {
	names := []string{}
	for c := range set.all() {
		names = append(names, g.named[c])
	}
	slices.Sort(names)
	return names
}
