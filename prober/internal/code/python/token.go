package python

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	end tokenKind = iota
	word
	number
	symbol
	newline
	// A string is its opening, pieces of text and fields, and its closing. A
	// field is the tokens of an expression between "{" and "}".
	opening
	piece
	closing
)

type token struct {
	kind tokenKind
	// column is the indentation, for the first token of a logical line.
	at, column int32
	text       string
}

type lexer struct {
	source string
	at     int
	tokens []token
	// nesting counts the f-strings that are open.
	nesting int
	broken  bool
}

func (l *lexer) emit(kind tokenKind, at int, text string) {
	l.tokens = append(l.tokens, token{kind: kind, at: int32(at), text: text})
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) lines() {
	for l.at < len(l.source) {
		column := 0
		for ; l.at < len(l.source) && strings.IndexByte(" \t\f", l.source[l.at]) >= 0; l.at++ {
			column++
			if l.source[l.at] == '\t' {
				column = (column + 7) / 8 * 8
			}
		}
		first := len(l.tokens)
		l.code("\r\n")
		if len(l.tokens) > first {
			l.tokens[first].column = int32(column)
			l.emit(newline, l.at, "")
		}
		l.at = min(l.at+1, len(l.source))
	}
	l.emit(end, l.at, "")
}

// code reads tokens up to one of the stops that is outside all brackets.
func (l *lexer) code(stops string) {
	for depth := 0; l.at < len(l.source); {
		c, start := l.source[l.at], l.at
		switch {
		case depth == 0 && strings.IndexByte(stops, c) >= 0 && !strings.HasPrefix(l.rest(), "!="):
			return
		case c <= ' ':
			l.at++
		case c == '\\':
			l.at = min(l.at+2, len(l.source))
			if strings.HasPrefix(l.source[start:], "\\\r\n") {
				l.at++
			}
		case c == '#':
			l.span(func(c byte) bool { return c != '\n' && c != '\r' })
		case c == '"' || c == '\'':
			l.quoted("")
		case digit(c), c == '.' && len(l.rest()) > 1 && digit(l.rest()[1]):
			l.emit(number, start, l.span(func(c byte) bool { return letter(c) || c == '.' }))
		case letter(c):
			text := l.span(letter)
			if len(text) <= 2 && strings.Trim(text, "rRbBfFuUtT") == "" &&
				strings.IndexAny(l.rest()[:min(1, len(l.rest()))], `"'`) == 0 {
				l.quoted(strings.ToLower(text))
			} else {
				l.emit(word, start, text)
			}
		default:
			if strings.IndexByte("([{", c) >= 0 {
				depth++
			} else if strings.IndexByte(")]}", c) >= 0 {
				depth = max(depth-1, 0)
			}
			l.at += symbolLength(l.rest())
			l.emit(symbol, start, l.source[start:l.at])
		}
	}
}

func symbolLength(text string) int {
	switch text[:min(3, len(text))] {
	case "**=", "//=", ">>=", "<<=", "...":
		return 3
	}
	switch two := text[:min(2, len(text))]; {
	case two == "**", two == "//", two == ">>", two == "<<", two == "->":
		return 2
	case len(two) == 2 && two[1] == '=' && strings.IndexByte("+-*/%&|^@<>=!:", two[0]) >= 0:
		return 2
	}
	return 1
}

func digit(c byte) bool { return '0' <= c && c <= '9' }

func letter(c byte) bool {
	switch {
	case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
		return true
	}
	return c == '_' || digit(c) || c >= utf8.RuneSelf
}

// plain holds for a byte that means only itself in any string.
func plain(c byte) bool {
	switch c {
	case '"', '\'', '\\', '\n', '{', '}':
		return false
	}
	return true
}

func (l *lexer) span(within func(byte) bool) string {
	start := l.at
	for l.at < len(l.source) && within(l.source[l.at]) {
		l.at++
	}
	return l.source[start:l.at]
}

func (l *lexer) quoted(prefix string) {
	quote := l.rest()[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(l.rest(), triple) {
		quote = triple
	}
	raw, formatted := strings.Contains(prefix, "r"), strings.ContainsAny(prefix, "ft")
	l.emit(opening, l.at, prefix)
	l.at += len(quote)
	var text []byte
	start := l.at
	for !strings.HasPrefix(l.rest(), quote) {
		switch rest := l.rest(); {
		case rest == "" || len(quote) == 1 && rest[0] == '\n':
			l.broken, quote = true, ""
		case startsEscape(rest, formatted):
			text = l.escape(text, raw)
		case formatted && (strings.HasPrefix(rest, "{{") || strings.HasPrefix(rest, "}}")):
			text, l.at = append(text, rest[0]), l.at+2
		case formatted && rest[0] == '{':
			l.emit(piece, start, string(text))
			l.field()
			text, start = nil, l.at
		default:
			l.at++
			text = append(append(text, rest[0]), l.span(plain)...)
		}
	}
	l.emit(piece, start, string(text))
	l.at += len(quote)
	l.emit(closing, l.at, "")
}

// startsEscape holds at a backslash, unless it ends the text or comes before a field of a formatted string.
func startsEscape(rest string, formatted bool) bool {
	if rest[0] != '\\' || len(rest) < 2 {
		return false
	}
	return !formatted || rest[1] != '{'
}

func (l *lexer) escape(text []byte, raw bool) []byte {
	rest := l.rest()
	l.at += 2
	r, _, tail, err := strconv.UnquoteChar(rest, 0)
	switch {
	case strings.HasPrefix(rest, "\\\r\n"):
		l.at++
		return text
	case raw:
	case err == nil:
		l.at = len(l.source) - len(tail)
		return utf8.AppendRune(text, r)
	case rest[1] == '\n':
		return text
	case rest[1] == '"' || rest[1] == '\'':
		return append(text, rest[1])
	case strings.HasPrefix(rest, `\N{`):
		l.at += strings.IndexByte(rest[2:min(len(rest), 100)], '}') + 1
		return text
	}
	return append(text, rest[:2]...)
}

// field reads a replacement field. Its conversion and format are dropped.
func (l *lexer) field() {
	const deepest = 50
	l.emit(symbol, l.at, "{")
	l.at++
	l.nesting++
	if l.nesting > deepest {
		l.broken, l.at = true, len(l.source)
	}
	l.code("}!:")
	l.nesting--
	open := 1
	l.span(func(c byte) bool {
		switch c {
		case '{':
			open++
		case '}':
			open--
		}
		return open > 0
	})
	l.emit(symbol, l.at, "}")
	l.at = min(l.at+1, len(l.source))
}
