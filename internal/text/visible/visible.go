// Package visible makes hostile text safe to look at: nothing in the result can
// move a cursor, reorder a line or hide from the reader.
package visible

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Hidden reports whether a character has no mark of its own on a screen.
func Hidden(r rune) bool {
	if r < 0x7f {
		return r < ' '
	}
	const brailleBlank = 0x2800
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Line returns text as one line with its hidden characters named, such as ⟨U+200B⟩.
func Line(text string) string { return reveal(text, false) }

// Block is like [Line], but keeps line breaks and indentation.
func Block(text string) string { return reveal(text, true) }

// Padding longer than this is counted instead of shown, since it is a way to
// push text out of sight.
const longestPadding, longestIndent, maxBlankLines = 8, 24, 3

func reveal(text string, multiline bool) string {
	var b strings.Builder
	var previous rune
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case isSpace(r):
			size = runOf(text, isSpace)
			b.WriteString(spacing(text[:size], multiline))
		case isTag(r):
			// Tag characters spell ASCII that a model reads and a person cannot.
			size = runOf(text, isTag)
			fmt.Fprintf(&b, "⟨hidden: %s⟩", strings.Map(func(r rune) rune { return r - tagBase }, text[:size]))
		case r == emojiStyle && unicode.IsSymbol(previous):
			b.WriteRune(r)
		case Hidden(r):
			size = runOf(text, func(next rune) bool { return next == r })
			if n := size / utf8.RuneLen(r); n > 1 {
				fmt.Fprintf(&b, "⟨U+%04X×%d⟩", r, n)
			} else {
				fmt.Fprintf(&b, "⟨U+%04X⟩", r)
			}
		default:
			b.WriteRune(r)
		}
		previous, text = r, text[size:]
	}
	return b.String()
}

const tagBase, emojiStyle = 0xE0000, 0xFE0F

func isTag(r rune) bool   { return tagBase+' ' <= r && r <= tagBase+'~' }
func isSpace(r rune) bool { return r == ' ' || r == '\n' || r == '\t' }

func runOf(text string, in func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, in))
}

func spacing(run string, multiline bool) string {
	switch {
	case multiline && len(run) <= longestIndent && strings.Count(run, "\n") <= maxBlankLines:
		return run
	case len(run) > longestPadding:
		return fmt.Sprintf(" ⟨%d blanks⟩ ", len(run))
	}
	return strings.ReplaceAll(strings.ReplaceAll(run, "\n", "↵"), "\t", "⇥")
}

// Cut shortens text to at most n characters, ending it with … if it was longer.
// A character is what a reader takes for one, so no accent or flag is split.
func Cut(text string, n int) string {
	// Marks can be piled on a letter without end. This is more than any emoji takes.
	const longestCharacter = 48
	count, end := 0, 0
	for at := 0; at < len(text); {
		count++
		if count == n {
			end = at
		} else if count > n {
			return text[:end] + "…"
		}
		limit := min(at+longestCharacter, len(text))
		for limit < len(text) && limit < at+longestCharacter+utf8.UTFMax && !utf8.RuneStart(text[limit]) {
			limit++
		}
		character, _, _, _ := uniseg.FirstGraphemeClusterInString(text[at:limit], -1)
		at += len(character)
	}
	return text
}

// JSON respells the hidden characters in encoded JSON as \u escapes, which
// changes nothing for a parser.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for {
		next := slices.IndexFunc(encoded, func(b byte) bool { return b >= 0x7f })
		if next < 0 {
			return append(out, encoded...)
		}
		out = append(out, encoded[:next]...)
		encoded = encoded[next:]
		r, size := utf8.DecodeRune(encoded)
		if Hidden(r) {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		} else {
			out = append(out, encoded[:size]...)
		}
		encoded = encoded[size:]
	}
}

// WriteJSON writes one indented document in which no character is hidden.
func WriteJSON[T any](w io.Writer, v T) error {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(v); err != nil {
		return err
	}
	_, err := w.Write(JSON(b.Bytes()))
	return err
}

// Code returns a line of code with its hidden characters named. It keeps the indentation, unless
// that is padding, and drops the carriage return with which Windows ends a line.
func Code(line string) string {
	const longest = 80
	var b strings.Builder
	for rest := strings.TrimSuffix(line, "\r"); rest != ""; {
		word := strings.IndexAny(rest, " \t")
		if word < 0 {
			word = len(rest)
		}
		b.WriteString(Line(rest[:word]))
		rest = rest[word:]
		blanks := len(rest) - len(strings.TrimLeft(rest, " \t"))
		if blanks > longest {
			fmt.Fprintf(&b, " ⟨%d blanks⟩ ", blanks)
		} else {
			b.WriteString(rest[:blanks])
		}
		rest = rest[blanks:]
	}
	return b.String()
}
