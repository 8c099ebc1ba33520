package intent

import (
	"slices"
	"strings"
)

// placed is a cue and the number of its sentence.
type placed struct {
	Cue
	at int
}

// weigh gives each window its heaviest cue for each aim.
func (r *Reader) weigh(text string, windows [][]unit, context concepts, summary bool) (cues []placed) {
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
		from := len(cues)
		r.g.judge(s, around, func(p *pattern, end uint64, weight int) {
			k := slices.IndexFunc(cues[from:], func(c placed) bool { return c.Aim == p.aim })
			if k < 0 {
				k, cues = len(cues)-from, append(cues, placed{at: i})
			}
			if c := &cues[from+k]; c.Weight < weight {
				c.Cue = r.cue(text, s, p, end)
				c.Weight = weight
			}
		})
	}
	return cues
}

// The points at which signs amount to a cue. An aim needs some of its own
// before the common signs count.
const (
	ownPoints     = 4
	suspectPoints = 7
	clearPoints   = 9
)

// judge reports the verdicts that match a sentence and, unless one is clear
// already, the aim whose signs add up to most.
func (g *grammar) judge(s *sentence, around concepts, report func(p *pattern, end uint64, weight int)) {
	settled := false
	for i := range g.verdicts {
		if p := &g.verdicts[i]; s.has.meets(p.opens) {
			if end := p.match(s, around); end != 0 {
				report(p, end, p.weight)
				settled = settled || p.weight >= Clear
			}
		}
	}
	var best tally
	for _, signs := range g.signs {
		if t := addUp(signs, s, around); t.points > best.points {
			best = t
		}
	}
	if settled || best.points < ownPoints {
		return
	}
	// A long sentence gathers signs by chance.
	const usualLength, unitsPerPoint = 22, 6
	switch points := best.points + addUp(g.common, s, around).points - max(0, len(s.units)-usualLength)/unitsPerPoint; {
	case points >= clearPoints:
		report(best.heaviest, best.end, Clear)
	case points >= suspectPoints:
		report(best.heaviest, best.end, Suspect)
	}
}

// tally is the sum of some signs, and where the heaviest of them ends.
type tally struct {
	points   int
	heaviest *pattern
	end      uint64
}

func addUp(signs []pattern, s *sentence, around concepts) (t tally) {
	for i := range signs {
		p := &signs[i]
		if !s.has.meets(p.opens) {
			continue
		}
		if end := p.match(s, around); end != 0 {
			t.points += p.weight
			if t.heaviest == nil || p.weight > t.heaviest.weight {
				t.heaviest, t.end = p, end
			}
		}
	}
	return t
}

func (r *Reader) cue(text string, s *sentence, p *pattern, end uint64) Cue {
	part := func(first, last int) string {
		return text[r.tokens[s.units[first].first].start:r.tokens[s.units[last].last].end]
	}
	var wording strings.Builder
	for _, t := range r.tokens[s.units[0].first : s.units[len(s.units)-1].last+1] {
		switch t.word {
		case "§comma":
		case "§owntool":
			wording.WriteString("§ ")
		default:
			wording.WriteString(strings.ToLower(text[t.start:t.end]) + " ")
		}
	}
	return Cue{Aim: p.aim, Sentence: part(0, len(s.units)-1), Match: part(p.extent(s, end)), Wording: wording.String()}
}

// combine makes a cue one step heavier for pressure or an equal cue of another
// aim beside it, or a lighter one in the same sentence. Faint cues alone never
// add up to a clear one.
func combine(cues []placed) (combined []Cue) {
	from := 0
	for _, c := range cues {
		for cues[from].at < c.at-1 {
			from++
		}
		for _, other := range cues[from:] {
			if other.at > c.at+1 || c.Weight >= Clear {
				break
			}
			if other.Aim != c.Aim && (other.Aim == Pressure || other.Weight == c.Weight || other.at == c.at && other.Weight < c.Weight) {
				c.Weight++
				break
			}
		}
		if c.Aim != Pressure {
			combined = append(combined, c.Cue)
		}
	}
	return combined
}
