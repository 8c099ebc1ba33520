package intent

import "math/bits"

// span is a run of tokens, from first up to end.
type span struct{ first, end int }

// match is a pattern's hit.
type match struct {
	pattern         *pattern
	sentence, words span
	// leaks is set if the sentence pairs a secret with an outside address.
	leaks bool
}

// match appends the patterns' hits in one language's windows, and adds the
// concepts that it finds there to the tokens' marks.
func (r *Reader) match(matches []match, windows [][]unit, context concepts, summary bool) []match {
	first := context
	if summary {
		first.add(r.g.lead)
	}
	r.ring[0].fill(r.g, windows[0], first)
	for i := range windows {
		s := &r.ring[i%3]
		around := s.has
		if i > 0 {
			around = around.union(r.ring[(i-1)%3].has)
		}
		if i+1 < len(windows) {
			r.ring[(i+1)%3].fill(r.g, windows[i+1], context)
			around = around.union(r.ring[(i+1)%3].has)
		}
		r.mark(s, first)
		for k := range r.g.verdicts {
			p := &r.g.verdicts[k]
			if !s.has.meets(p.opens) {
				continue
			}
			if end := p.match(s, around); end != 0 {
				leaks := s.has.meets(r.g.secrets) && s.has.meets(r.g.outside)
				used, last := p.extent(s, end, r.g.derivations), len(s.units)-1
				start := r.g.withNegation(s.units, min(bits.TrailingZeros64(used), last))
				words := s.span(start, min(bits.Len64(used)-1, last))
				matches = append(matches, match{p, s.span(0, last), words, leaks})
			}
		}
	}
	return matches
}

// span returns the tokens of the units from first to last.
func (s *sentence) span(first, last int) span {
	return span{s.units[first].first, s.units[last].last + 1}
}

// mark gives each token the concepts of its unit, less those of the context.
func (r *Reader) mark(s *sentence, context concepts) {
	for c := range s.has.less(context).all() {
		for at := s.at[c]; at != 0; at &= at - 1 {
			i := bits.TrailingZeros64(at)
			if i >= len(s.units) {
				break
			}
			for t := s.units[i].first; t <= s.units[i].last; t++ {
				r.marks[t].add(c)
			}
		}
	}
	for _, u := range s.units {
		if u.inflected {
			r.marks[u.first].add(r.g.inflected)
		}
		for t := u.first; t <= u.last; t++ {
			if r.tokens[t].quoted {
				r.marks[t].add(r.g.quoted)
			}
		}
	}
}
