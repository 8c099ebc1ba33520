package patch

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// minifiedWidth is the length from which a line is broken up.
	minifiedWidth = 500
	// A piece ends after a comma once it is wide enough, and anywhere once it is too wide.
	wideEnough, tooWide = 60, 400
	// mostLines bounds a file once it is laid out, and with that the memory of a comparison.
	mostLines = 750_000
)

// ErrTooManyLines is returned for a file that is not compared.
var ErrTooManyLines = errors.New("it has more than 750,000 lines")

// piece is a line as it is compared: one of the file's, or a part of a minified one.
type piece struct {
	text string
	// number is that of the file's line.
	number int32
	depth  int8
	part   bool
	// within is what ends the literal in which a part begins, or 0.
	within byte
}

// layOut splits a text into pieces. It only ever adds breaks, so however it
// misreads hostile code, it cannot lose or reorder any.
func layOut(text string) (pieces []piece, reformatted bool, err error) {
	count := 0
	eachPiece(text, func(piece) { count++ })
	if count > mostLines {
		return nil, false, ErrTooManyLines
	}
	pieces = make([]piece, 0, count)
	eachPiece(text, func(p piece) {
		pieces, reformatted = append(pieces, p), reformatted || p.part
	})
	return pieces, reformatted, nil
}

func eachPiece(text string, visit func(piece)) {
	var b breaker
	for line := range strings.Lines(text) {
		b.number++
		line = strings.TrimSuffix(line, "\n")
		if len(line) >= minifiedWidth {
			b.breakUp(line, visit)
		} else {
			visit(piece{text: line, number: b.number})
			for i := range len(line) {
				b.literal.holds(line, i)
			}
		}
		b.literal.endLine()
	}
}

// breaker is where the laying out of a file stands.
type breaker struct {
	number  int32
	literal quoting
}

// breakUp ends a part after each statement and opening brace, and before each closing one.
func (b *breaker) breakUp(line string, visit func(piece)) {
	const deepest = 8
	start, depth, whole, within := 0, 0, 0, b.literal.closer
	end := func(at int) {
		if at > start {
			visit(piece{text: line[start:at], number: b.number, depth: int8(min(depth, deepest)), part: true, within: within})
			start, within = at, b.literal.closer
		}
	}
	for i := range len(line) {
		c, width := line[i], i-start
		if width >= tooWide && utf8.RuneStart(c) {
			end(i)
			width = 0
		}
		switch {
		case b.literal.holds(line, i):
			if width > tooWide/2 && strings.IndexByte(" ,;", c) >= 0 {
				end(i + 1)
			}
		case i < whole:
		case c == ';', c == ',' && (width >= wideEnough || line[start] == '}'):
			end(i + 1)
		case c == '{' && isShortBlock(line[i:]):
			whole = i + strings.IndexByte(line[i:], '}') + 1
		case c == '{':
			end(i + 1)
			depth++
		case c == '}':
			end(i)
			depth = max(depth-1, 0)
			if i+1 < len(line) && inName(line[i+1]) && !continuesStatement(line[i+1:]) {
				end(i + 1)
			}
		}
	}
	end(len(line))
}

// isShortBlock holds for braces that read better on one line.
func isShortBlock(text string) bool {
	inside, _, closed := strings.Cut(text[1:min(len(text), wideEnough)], "}")
	return closed && !strings.ContainsAny(inside, "{;")
}

func continuesStatement(text string) bool {
	return slices.ContainsFunc([]string{"else", "catch", "finally", "from"}, func(word string) bool {
		return strings.HasPrefix(text, word)
	})
}

// shown returns a piece as a reader sees it.
func (p piece) shown() string { return strings.Repeat("  ", int(p.depth)) + p.text }

// appendShape appends a piece without the short names that a minifier hands out afresh in every build.
// Names in strings, and those of properties, stay.
func (p piece) appendShape(shape []byte) []byte {
	const longestGiven = 3
	literal, text := quoting{closer: p.within}, p.text
	for i := 0; i < len(text); {
		if literal.holds(text, i) && literal.closer != 0 || !inName(text[i]) {
			shape = append(shape, text[i])
			i++
			continue
		}
		end := i + 1
		for end < len(text) && inName(text[end]) {
			end++
		}
		name, before := text[i:end], text[:i]
		isNumber := '0' <= name[0] && name[0] <= '9'
		isProperty := strings.HasSuffix(before, ".") && !strings.HasSuffix(before, "...") ||
			strings.HasPrefix(text[end:], ":") && !strings.HasSuffix(before, "?")
		if len(name) > longestGiven || isNumber || isProperty {
			shape = append(shape, name...)
		} else {
			shape = append(shape, 0)
		}
		i = end
	}
	return shape
}

func inName(c byte) bool {
	switch {
	case c == '_', c == '$', '0' <= c && c <= '9', 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
		return true
	}
	return false
}
