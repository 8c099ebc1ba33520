package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/policies"
)

// Explanation prints how the injection rules read a text.
func (p *Printer) Explanation(e policies.Explanation) {
	scale := fmt.Sprintf("The classifier agrees with a pattern from %s, suspects from %s and is sure from %s.",
		e.Thresholds.Agrees, e.Thresholds.Suspects, e.Thresholds.Sure)
	type sentence struct{ text, words, patterns, score string }
	var sentences []sentence
	for _, s := range e.Sentences {
		var words []string
		for _, w := range s.Words {
			if len(w.Concepts) > 0 {
				w.Text += "{" + strings.Join(w.Concepts, " ") + "}"
			}
			words = append(words, w.Text)
		}
		patterns := cmp.Or(strings.Join(s.Patterns, ", "), "none")
		sentences = append(sentences, sentence{s.Text, strings.Join(words, " "), patterns, s.Score.String()})
	}
	show(p, view[policies.Explanation]{
		data: e,
		text: func(t *terminal) {
			for _, s := range sentences {
				t.line(0, styled(bold, s.text))
				t.hanging(styled(dim, "concepts").padded(labelWidth), plain(s.words))
				t.hanging(styled(dim, "patterns").padded(labelWidth), plain(s.patterns))
				t.hanging(styled(dim, "score").padded(labelWidth), plain(s.score))
				t.blank()
			}
			for _, f := range e.Findings {
				t.hanging(word(f.Severity).padded(labelWidth), plain(f.Message), styled(dim, " ["+f.Rule+"]"))
				t.line(labelWidth, append([]span{styled(dim, "In")}, excerpt(f.Evidence)...)...)
				t.line(labelWidth, plain(f.Evidence.Why))
			}
			if len(e.Findings) == 0 {
				t.line(0, plain("No findings."))
			}
			t.line(0, styled(dim, scale))
		},
		markdown: func(m *page) {
			g := Grid{Header: []string{"Sentence", "Concepts", "Patterns", "Score"}}
			for _, s := range sentences {
				g.Add(s.text, s.words, s.patterns, s.score)
			}
			m.proseTable(g)
			m.printf("\n%s\n\n", prose(scale))
			for _, f := range e.Findings {
				m.printf("- **%s** %s (%s) %s\n",
					prose(string(f.Severity)), prose(f.Message), code(f.Rule), prose(f.Evidence.Why))
			}
		},
		sarif: func() *sarif.Run { return dataRun(e) },
	})
}
