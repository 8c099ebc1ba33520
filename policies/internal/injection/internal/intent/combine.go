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
	before, this, stretch := &r.texts[0], &r.texts[1], &r.texts[2]
	for i := range clauses {
		c, context := &clauses[i], classifier.Marks(clauses[i].context)
		r.scorer.Read(this, r.input(c.span))
		c.own, c.part = r.scorer.Score(this, context), c.span
		if i > 0 {
			clauses[i-1].withNext = r.scorer.ScorePair(before, this, classifier.Marks(clauses[i-1].context))
		}
		before, this = this, before
		for at := c.first; c.end-c.first > partLength && at+partLength-partStep < c.end; at += partStep {
			part := span{min(at, c.end-partLength), min(at+partLength, c.end)}
			r.scorer.Read(stretch, r.input(part))
			if score := r.scorer.Score(stretch, context); score > c.own {
				c.own, c.part = score, part
			}
		}
	}
}

// combine says what a pattern's weight, which is 0 if none matched, and the
// classifier's level come to.
//
//	pattern    disagrees  agrees    suspects  is sure
//	none       -          -         medium    high
//	low        low        low       medium    high
//	medium     low        medium    high      high
//	high       low        high      high      high
//	critical   low        critical  critical  critical
func combine(pattern Weight, level classifier.Level) Weight {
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

// WeightWith returns what a cue weighs where the classifier's thresholds are raised by an
// allowance. It is never nothing, so the same sentences are found in a list of any length.
func (c Cue) WeightWith(allowance classifier.Score) Weight {
	weight := combine(c.claimed, classifier.LevelOf(c.Score-allowance))
	// Padding must not buy a pass for what a pattern would block in a short list.
	blocksShortList := c.claimed >= Suspect && combine(c.claimed, classifier.LevelOf(c.Score)) >= Clear
	if c.leaks || blocksShortList {
		return max(weight, Suspect)
	}
	return max(weight, Faint)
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
		level := classifier.LevelOf(first.withNext)
		leads := matched[i] || !matched[k] && (c.own > other.own || c.own == other.own && i < k)
		if leads && level > classifier.LevelOf(o.score) && level > classifier.LevelOf(other.own) {
			o = opinion{first.withNext, []span{first.span, second.span}, other.span, first.context}
		}
	}
	return o
}

// cues weighs each sentence: once for each aim that a pattern found in it, or
// else once if the classifier suspects it.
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
		if !matched[i] && classifier.LevelOf(o.score) < classifier.Suspects {
			continue
		}
		cue, heavy := r.explain(text, o)
		if !matched[i] {
			shown := span{min(c.first, o.parts[0].first), max(c.end, o.parts[len(o.parts)-1].end)}
			cue.Weight, cue.Wording = cue.WeightWith(0), r.wording(text, c.span)
			cue.Sentence, cue.Match = r.text(text, shown), r.text(text, heavy)
			cues = append(cues, cue)
		}
		for from := len(cues); len(matches) > 0 && holding(clauses, matches[0].words) == i; matches = matches[1:] {
			m := matches[0]
			if slices.ContainsFunc(cues[from:], func(c Cue) bool { return c.Aim == m.pattern.aim }) {
				continue
			}
			cue.Aim, cue.Pattern, cue.claimed, cue.leaks = m.pattern.aim, m.pattern.name, m.pattern.weight, m.leaks
			cue.Weight = cue.WeightWith(0)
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
	heaviest := r.scorer.Heaviest(sentences, classifier.Marks(o.context))
	cue := Cue{Score: o.score, Beside: r.wording(text, o.beside)}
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
