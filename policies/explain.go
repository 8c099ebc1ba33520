package policies

import (
	"cmp"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
)

// Explanation is how the injection rules read one text: each sentence's concepts,
// patterns and score, and the findings that they come to.
type Explanation = injection.Explanation

// Explain reads text as if it were a server's instructions. It is an aid to a rule's author.
func (p *Policy) Explain(text string) Explanation {
	e := injection.Explain(text)
	for i, f := range e.Findings {
		e.Findings[i].Severity = cmp.Or(p.settings.Severities[f.Rule], f.Severity)
	}
	return e
}
