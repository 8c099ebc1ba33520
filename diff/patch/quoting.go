package patch

import "strings"

// quoting follows JavaScript's strings, templates, regular expressions and comments. A parser
// would take fifty times a bundle's size in memory, and would refuse code that is not valid.
type quoting struct {
	// closer is what ends the literal that is open, or 0. It is * for a comment, and a line break for one to the line's end.
	closer byte
	// skip is the offset in the line before which nothing counts.
	skip    int
	inClass bool
	// holes counts, for each ${ that is open, the braces that are open within it.
	holes []int32
}

// holds reports whether an offset is in a literal. It must be asked about each in turn.
func (q *quoting) holds(line string, i int) bool {
	c, rest := line[i], line[i:]
	switch {
	case i < q.skip:
	case q.closer == 0:
		return q.opens(line, i) || len(q.holes) > 0
	case q.closer == '*':
		if strings.HasPrefix(rest, "*/") {
			q.closer, q.skip = 0, i+2
		}
	case c == '\\':
		q.skip = i + 2
	case q.closer == '`' && strings.HasPrefix(rest, "${"):
		q.closer, q.skip, q.holes = 0, i+2, append(q.holes, 0)
	case q.closer == '/' && (c == '[' || c == ']'):
		q.inClass = c == '['
	case c == q.closer && !q.inClass:
		q.closer = 0
	}
	return true
}

// opens reads a character of code, and reports whether a literal begins or goes on after it.
func (q *quoting) opens(line string, i int) bool {
	switch c, last := line[i], len(q.holes)-1; {
	case c == '"', c == '\'', c == '`':
		q.closer = c
	case c == '/' && strings.HasPrefix(line[i:], "/*"):
		q.closer, q.skip = '*', i+2
	case c == '/' && strings.HasPrefix(line[i:], "//"):
		q.closer = '\n'
	case c == '/' && startsPattern(line[:i]):
		q.closer = c
	case c == '{' && last >= 0:
		q.holes[last]++
	case c == '}' && last >= 0 && q.holes[last] > 0:
		q.holes[last]--
	case c == '}' && last >= 0:
		q.closer, q.holes = '`', q.holes[:last]
	}
	return q.closer != 0
}

func startsPattern(before string) bool {
	before = strings.TrimSuffix(before, " ")
	return before != "" && strings.IndexByte("(,=:[!&|?;>{+", before[len(before)-1]) >= 0 ||
		strings.HasSuffix(before, "return")
}

// endLine closes what cannot span lines.
func (q *quoting) endLine() {
	if q.closer != '`' && q.closer != '*' {
		q.closer = 0
	}
	q.skip, q.inClass = 0, false
}
