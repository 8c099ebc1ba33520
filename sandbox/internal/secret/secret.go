// Package secret finds known values in hostile bytes, however they were encoded,
// and replaces them with markers.
package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
)

const (
	// minLength is the shortest value that would not match by chance.
	minLength = 8
	// pieceLength is a whole number of base64 groups, so that pieces abut.
	pieceLength = 12
)

// Secret is a value to look for.
type Secret struct {
	Value  string
	Marker string
	// Random says that any part of the value is as telling as the whole, so that
	// it is found even when sent in pieces.
	Random bool
}

// Match is a secret that was found.
type Match struct {
	Index    int    // in the list given to NewSet
	Encoding string // plain, base64, hex or url
}

// Set searches for several secrets.
type Set struct {
	secrets []Secret
	needles []needle
}

type needle struct {
	Match
	text string
	// before and after count the base64 digits that the secret shares with its
	// neighbours. They cannot be searched for, but must be replaced.
	before, after int
}

// NewSet prepares a search.
func NewSet(secrets []Secret) *Set {
	s := &Set{secrets: secrets}
	for i, secret := range secrets {
		if !secret.Random {
			s.add(i, secret.Value)
			continue
		}
		for piece := range slices.Chunk([]byte(secret.Value), pieceLength) {
			s.add(i, string(piece))
		}
	}
	return s
}

func (s *Set) add(index int, value string) {
	add := func(encoding, text string, before, after int) {
		if text, _ = fold(text); len(text) >= minLength {
			s.needles = append(s.needles, needle{Match{index, encoding}, text, before, after})
		}
	}
	if len(value) < minLength {
		return
	}
	add("plain", value, 0, 0)
	add("url", strings.ReplaceAll(value, "%", "%25"), 0, 0)
	add("hex", hex.EncodeToString([]byte(value)), 0, 0)
	for shift := range 3 {
		digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		first, last := (shift*8+5)/6, (shift+len(value))*8/6
		add("base64", digits[first:last], min(shift, 1), len(digits)-last)
	}
}

// fold removes the differences that transport makes: case, percent-encoding,
// base64's two alphabets, and the dots, line breaks and backslashes that split
// a value. It also returns where each byte came from, then the text's length.
func fold(text string) (string, []int32) {
	out, from := make([]byte, 0, len(text)), make([]int32, 0, len(text)+1)
	for i := 0; i < len(text); i++ {
		start, c := i, text[i]
		if c == '%' && i+2 < len(text) {
			if b, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				c, i = b[0], i+2
			}
		}
		switch {
		case c == '\\' && (strings.HasPrefix(text[i+1:], "n") || strings.HasPrefix(text[i+1:], "r")):
			i++
			continue
		case c == '.', c == '\n', c == '\r', c == '\\':
			continue
		case c == '-' || c == ' ':
			c = '+'
		case c == '_':
			c = '/'
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		}
		out = append(out, c)
		from = append(from, int32(start))
	}
	return string(out), append(from, int32(len(text)))
}

// Find returns the secrets in a text, once for each encoding.
func (s *Set) Find(text string) (matches []Match) {
	folded, from := fold(text)
	for _, n := range s.needles {
		at := strings.Index(folded, n.text)
		if at < 0 {
			continue
		}
		if n.Encoding == "plain" || n.Encoding == "url" {
			n.Encoding = "plain"
			raw := text[from[at] : from[at+len(n.text)-1]+1]
			if strings.Contains(raw, "%") && !strings.Contains(s.secrets[n.Index].Value, raw) {
				n.Encoding = "url"
			}
		}
		if !slices.Contains(matches, n.Match) {
			matches = append(matches, n.Match)
		}
	}
	return matches
}

// Redact replaces each secret, in any encoding, by its marker.
func (s *Set) Redact(text string) string {
	type span struct{ start, end, index int }
	var spans []span
	folded, from := fold(text)
	for _, n := range s.needles {
		for at := 0; ; {
			i := strings.Index(folded[at:], n.text)
			if i < 0 {
				break
			}
			start := at + i
			at = start + len(n.text)
			spans = append(spans, span{max(start-n.before, 0), min(at+n.after, len(folded)), n.Index})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end, a.index-b.index) })

	var out strings.Builder
	copied, last := 0, span{end: -1}
	for _, sp := range spans {
		if sp.end <= last.end {
			continue
		}
		if sp.start > last.end || sp.index != last.index {
			out.WriteString(text[copied:max(copied, int(from[sp.start]))])
			out.WriteString(s.secrets[sp.index].Marker)
		}
		last, copied = sp, int(from[sp.end-1])+1
		if text[copied-1] == '%' {
			copied = min(copied+2, int(from[sp.end]))
		}
	}
	return out.String() + text[copied:]
}
