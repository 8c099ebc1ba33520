package diff

import (
	"regexp"
	"regexp/syntax"
	"slices"
)

// patternEffects remembers the pairs of patterns met in one manifest.
type patternEffects map[[2]string]Effect

// of tries only so many pairs, because each is slow. The rest count as loosened.
func (known patternEffects) of(was, now string) Effect {
	const mostPairs = 200
	effect, ok := known[[2]string{was, now}]
	switch {
	case ok, was == now:
	case len(known) == mostPairs:
		effect = Loosened
	default:
		effect = patternEffect(was, now)
		known[[2]string{was, now}] = effect
	}
	return effect
}

// patternEffect says which way a pattern moved, by trying strings made from
// each pattern on the other. One that the new pattern accepts and the old
// refuses proves a loosening. Patterns that cannot be read here, such as those
// with look-ahead, count as loosened, because nothing shows that they are not.
func patternEffect(was, now string) Effect {
	const longest = 500
	if was == "" || now == "" {
		return ""
	}
	if len(was) > longest || len(now) > longest {
		return Loosened
	}
	before, err1 := regexp.Compile(was)
	after, err2 := regexp.Compile(now)
	switch {
	case err1 != nil || err2 != nil || admitsMore(after, before):
		return Loosened
	case admitsMore(before, after):
		return Tightened
	}
	return ""
}

func admitsMore(wide, narrow *regexp.Regexp) bool {
	tree, err := syntax.Parse(wide.String(), syntax.Perl)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(samples(tree), func(s string) bool {
		return slices.ContainsFunc([]string{s, s + "/../~ ;", "~ ;" + s}, func(s string) bool {
			return wide.MatchString(s) && !narrow.MatchString(s)
		})
	})
}

// samples returns a few strings that an expression matches: a plain one first,
// then variants that each take one part of it to an extreme.
func samples(re *syntax.Regexp) []string {
	const most, longest = 64, 2048
	var out []string
	switch re.Op {
	case syntax.OpLiteral:
		return []string{string(re.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{"a", "/", ".", ";", " ", "Z", "0"}
	case syntax.OpCharClass:
		for _, r := range re.Rune[:min(len(re.Rune), most)] {
			out = append(out, string(r))
		}
	case syntax.OpCapture, syntax.OpAlternate:
		for _, sub := range re.Sub {
			out = append(out, samples(sub)...)
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		out = repeats(re, samples(re.Sub[0]), longest)
	case syntax.OpConcat:
		out = []string{""}
		for _, sub := range re.Sub {
			prefix, parts := out[0], samples(sub)
			for i := range out {
				out[i] += parts[0]
			}
			for _, part := range parts[1:] {
				out = append(out, prefix+part)
			}
			out = out[:min(len(out), most)]
		}
	default:
	}
	if len(out) == 0 {
		return []string{""}
	}
	return out[:min(len(out), most)]
}

func repeats(re *syntax.Regexp, parts []string, longest int) []string {
	const many = 300
	least, greatest := re.Min, re.Max
	switch re.Op {
	case syntax.OpStar:
		least, greatest = 0, many
	case syntax.OpPlus:
		least, greatest = 1, many
	case syntax.OpQuest:
		least, greatest = 0, 1
	default:
		if greatest < 0 {
			greatest = least + many
		}
	}
	times := func(part string, n int) string {
		var s []byte
		for ; n > 0 && len(s)+len(part) <= longest; n-- {
			s = append(s, part...)
		}
		return string(s)
	}
	out := []string{times(parts[0], max(least, min(greatest, 1))), times(parts[0], least), times(parts[0], greatest)}
	for _, part := range parts[1:] {
		out = append(out, times(part, max(least, 1)))
	}
	return out
}
