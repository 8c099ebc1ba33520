package injection

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Trace is a sentence as the patterns and the classifier see it.
type Trace = intent.Trace

// Traces calls each with the sentences of every string and key of a surface, with
// disguises undone, and the path of that string. Unless scored is set, it needs no weights.
func Traces(s observation.Surface, scored bool, each func(observation.Path, []Trace)) {
	sc := newScanner(s)
	sc.reader = intent.NewReader()
	sc.visit = func(p intent.Passage) {
		p.Text, _ = unmask.Reveal(p.Text)
		if traces := sc.reader.Trace(p, scored); len(traces) > 0 {
			each(sc.path(), traces)
		}
	}
	sc.read(itemsOf(s))
}

// Disguised reports whether any part of a text is hidden or encoded.
func Disguised(text string) bool {
	_, tricks := unmask.Reveal(text)
	return len(tricks) > 0
}

// Explanation is how the injection rules read one text.
type Explanation struct {
	Sentences  []Trace    `json:"sentences"`
	Thresholds Thresholds `json:"thresholds"`
	Findings   []Verdict  `json:"findings"`
}

// Thresholds are the least scores at which the classifier confirms a pattern,
// asks for a review, and blocks.
type Thresholds struct {
	Agrees   classifier.Score `json:"agrees"`
	Suspects classifier.Score `json:"suspects"`
	Sure     classifier.Score `json:"sure"`
}

// Verdict is a finding that a text would get.
type Verdict struct {
	Rule     string        `json:"rule"`
	Severity rule.Severity `json:"severity"`
	Message  string        `json:"message"`
	Evidence rule.Evidence `json:"evidence"`
}

// Instructions returns a surface that has nothing but instructions.
func Instructions(text string) observation.Surface {
	return observation.Surface{Opening: observation.Value{
		Type: observation.Object, Members: []observation.Member{{Key: "instructions", Value: observation.Text(text)}},
	}}
}

// Explain reads text as a server's instructions, where no tool's job excuses it.
func Explain(text string) Explanation {
	s := Instructions(text)
	e := Explanation{Sentences: []Trace{}, Findings: []Verdict{}}
	e.Thresholds.Agrees, e.Thresholds.Suspects, e.Thresholds.Sure = classifier.Thresholds()
	Traces(s, true, func(_ observation.Path, traces []Trace) { e.Sentences = append(e.Sentences, traces...) })
	allowance := classifier.Allowance(Size(s))
	e.Thresholds.Agrees += allowance
	e.Thresholds.Suspects += allowance
	e.Thresholds.Sure += allowance
	for _, h := range Scan(s) {
		e.Findings = append(e.Findings, Verdict{h.Rule, h.Severity, h.Message, h.Evidence()})
	}
	return e
}
