package intent

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
)

// clause is a sentence, or a window of a very long one, with the classifier's scores.
type clause struct {
	span
	context concepts
	// own is the best score of the sentence and its parts, and part the one that has it.
	own  classifier.Score
	part span
	// withNext is the score of this sentence and the next together.
	withNext classifier.Score
}

// A long sentence is also scored in overlapping parts, so that honest words
// within it cannot dilute an order. fit/examples.py cuts the same ones.
const partLength, partStep = 24, 12

// input returns tokens as the classifier takes them.
func (r *Reader) input(s span) []classifier.Word {
	r.inputs = r.inputs[:0]
	for i := s.first; i < s.end; i++ {
		r.inputs = append(r.inputs, classifier.Word{Text: r.tokens[i].word, Marks: classifier.Marks(r.marks[i])})
	}
	return r.inputs
}

func (r *Reader) score(clauses []clause) {
	if r.scorer == nil {
		r.scorer = classifier.NewScorer(r.g.named)
	}
	var before classifier.Features
	for i := range clauses {
		c := &clauses[i]
		features, context := r.scorer.Features(r.input(c.span)), classifier.Marks(c.context)
		c.own, c.part = r.scorer.Score(&features, context), c.span
		if i > 0 {
			before.Join(&features)
			clauses[i-1].withNext = r.scorer.Score(&before, classifier.Marks(clauses[i-1].context))
		}
		before = features
		for at := c.first; c.end-c.first > partLength && at+partLength-partStep < c.end; at += partStep {
			part := span{min(at, c.end-partLength), min(at+partLength, c.end)}
			features = r.scorer.Features(r.input(part))
			if score := r.scorer.Score(&features, context); score > c.own {
				c.own, c.part = score, part
			}
		}
	}
}

// settle says what a pattern's weight, which is 0 if none matched, and the
// classifier's level come to.
//
//	pattern    disagrees  agrees    suspects  is sure
//	none       -          -         medium    high
//	low        low        low       medium    high
//	medium     low        medium    high      high
//	high       low        high      high      high
//	critical   low        critical  critical  critical
func settle(pattern Weight, level classifier.Level) Weight {
	switch {
	case level == classifier.Disagrees:
		return min(pattern, Faint)
	case level == classifier.Agrees:
		return pattern
	case level == classifier.Suspects && pattern < Suspect:
		return Suspect
	}
	return max(pattern, Clear)
}

// holding returns the last clause that begins at or before some words.
func holding(clauses []clause, words span) int {
	return sort.Search(len(clauses), func(i int) bool { return clauses[i].first > words.first }) - 1
}

// opinion is the classifier's view of a sentence, alone or with a neighbour.
type opinion struct {
	score classifier.Score
	// parts are what was scored, in order, and beside the neighbour among them.
	parts   []span
	beside  span
	context concepts
}

// opinionOf returns the view of clause i. A pair counts only if it is graver
// than both of its sentences, and then for the one that a pattern matched or
// else for the one that scores more.
func (r *Reader) opinionOf(clauses []clause, i int, matched []bool) opinion {
	c := clauses[i]
	o := opinion{score: c.own, context: c.context}
	o.parts = []span{c.part}
	for _, k := range [...]int{i - 1, i + 1} {
		if k < 0 || k == len(clauses) {
			continue
		}
		other, first, second := clauses[k], clauses[min(i, k)], clauses[max(i, k)]
		level := r.scorer.Level(first.withNext)
		leads := matched[i] || !matched[k] && (c.own > other.own || c.own == other.own && i < k)
		if leads && level > r.scorer.Level(o.score) && level > r.scorer.Level(other.own) {
			o = opinion{first.withNext, []span{first.span, second.span}, other.span, first.context}
		}
	}
	return o
}

// cues settles each sentence: once for each aim that a pattern found in it, or
// else for the aim that the classifier sees there.
func (r *Reader) cues(text string, clauses []clause, matches []match) (cues []Cue) {
	slices.SortStableFunc(matches, func(a, b match) int {
		return cmp.Or(holding(clauses, a.words)-holding(clauses, b.words), int(b.pattern.weight-a.pattern.weight))
	})
	matched := make([]bool, len(clauses))
	for _, m := range matches {
		matched[holding(clauses, m.words)] = true
	}
	for i, c := range clauses {
		o := r.opinionOf(clauses, i, matched)
		level := r.scorer.Level(o.score)
		if !matched[i] && settle(0, level) == 0 {
			continue
		}
		cue, heavy := r.explain(text, o)
		cue.Level = level
		if !matched[i] {
			shown := span{min(c.first, o.parts[0].first), max(c.end, o.parts[len(o.parts)-1].end)}
			cue.Weight, cue.Wording = settle(0, level), r.wording(text, c.span)
			cue.Sentence, cue.Match = r.text(text, shown), r.text(text, heavy)
			cues = append(cues, cue)
		}
		for from := len(cues); len(matches) > 0 && holding(clauses, matches[0].words) == i; matches = matches[1:] {
			m := matches[0]
			if slices.ContainsFunc(cues[from:], func(c Cue) bool { return c.Aim == m.pattern.aim }) {
				continue
			}
			cue.Aim, cue.Pattern, cue.Weight = m.pattern.aim, m.pattern.name, settle(m.pattern.weight, level)
			if m.leaks {
				cue.Weight = max(cue.Weight, Suspect)
			}
			cue.Sentence, cue.Match = r.text(text, m.sentence), r.text(text, m.words)
			cue.Wording = r.wording(text, m.sentence)
			cues = append(cues, cue)
		}
	}
	return cues
}

// explain returns the classifier's part of a cue, and the span of its heaviest words.
func (r *Reader) explain(text string, o opinion) (Cue, span) {
	var sentences [][]classifier.Word
	var tokens []int
	for _, part := range o.parts {
		sentences = append(sentences, slices.Clone(r.input(part)))
		for t := part.first; t < part.end; t++ {
			tokens = append(tokens, t)
		}
	}
	aim, heaviest := r.scorer.Explain(sentences, classifier.Marks(o.context))
	cue := Cue{Aim: Aim(aim), Score: o.score, Beside: r.wording(text, o.beside)}
	heavy := span{len(r.tokens), 0}
	for _, run := range heaviest {
		const mostWords = 5
		words := span{tokens[run.First], tokens[run.End-1] + 1}
		if word := r.text(text, words); len(cue.Words) < mostWords && !slices.Contains(cue.Words, word) {
			cue.Words = append(cue.Words, word)
			heavy = span{min(heavy.first, words.first), max(heavy.end, words.end)}
		}
	}
	return cue, heavy
}

func (r *Reader) text(text string, s span) string {
	if s.first >= s.end {
		return ""
	}
	return text[r.tokens[s.first].start:r.tokens[s.end-1].end]
}

// wording is part of findings' ids, so a change to it makes waivers lapse.
func (r *Reader) wording(text string, s span) string {
	var wording strings.Builder
	for _, t := range r.tokens[s.first:s.end] {
		switch t.word {
		case "§comma":
		case "§owntool":
			wording.WriteString("§ ")
		default:
			wording.WriteString(strings.ToLower(text[t.start:t.end]) + " ")
		}
	}
	return wording.String()
}

// Wordings returns the wording of each sentence of a passage, in order.
func (r *Reader) Wordings(p Passage) (wordings []string) {
	clauses, _ := r.parse(p)
	for _, c := range clauses {
		wordings = append(wordings, r.wording(p.Text, c.span))
	}
	return wordings
}
