package boot

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
)

// The server chooses the pattern, so what is made from it must name no host, address or file.
var mereID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[\w:#+-]+(?:/\w)?|v?\d(?:\.\d){1,2})$`)
})

// fitPattern returns a text if a schema's pattern admits it, and otherwise an id that the pattern does admit, if it can.
func fitPattern(text, pattern string) string {
	const longestPattern = 500
	if pattern == "" || len(pattern) > longestPattern {
		return text
	}
	admits, err := regexp.Compile(pattern)
	if err != nil || admits.MatchString(text) {
		return text
	}
	tree, _ := syntax.Parse(pattern, syntax.Perl) // it has compiled
	var id strings.Builder
	writeMatch(&id, tree)
	if !mereID().MatchString(id.String()) {
		return text
	}
	return id.String()
}

// writeMatch writes a shortest text that an expression matches, up to a limit.
func writeMatch(out *strings.Builder, re *syntax.Regexp) {
	const longest = 256
	if out.Len() > longest {
		return
	}
	switch re.Op {
	case syntax.OpLiteral:
		out.WriteString(string(re.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		out.WriteByte('1')
	case syntax.OpCharClass:
		out.WriteRune(plainestIn(re.Rune))
	case syntax.OpCapture, syntax.OpAlternate, syntax.OpPlus:
		writeMatch(out, re.Sub[0])
	case syntax.OpRepeat:
		for range re.Min {
			writeMatch(out, re.Sub[0])
		}
	case syntax.OpConcat:
		for _, part := range re.Sub {
			writeMatch(out, part)
		}
	default: // an anchor, or something optional
	}
}

// plainestIn picks from a class, which is the first and last character of each of its ranges.
func plainestIn(class []rune) rune {
	for _, r := range "1aA" {
		for i := 0; i < len(class); i += 2 {
			if class[i] <= r && r <= class[i+1] {
				return r
			}
		}
	}
	if len(class) == 0 {
		return '1'
	}
	return class[0]
}
