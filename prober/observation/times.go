package observation

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

var timeForms = sync.OnceValue(func() (p struct{ whole, names *regexp.Regexp }) {
	const (
		month   = `(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?`
		weekday = `(?:mon(?:day)?|tue(?:sday)?|wed(?:nesday)?|thu(?:rsday)?|fri(?:day)?|sat(?:urday)?|sun(?:day)?)\.?,? `
		day     = `(?:[12]\d|3[01]|0?[1-9])`
		nth     = day + `(?:st|nd|rd|th)?`
		year    = `(?:19|20)\d\d`
		zone    = `(?: ?(?:z|utc|gmt|[ecmp][sd]t|ces?t|bst)\b)?(?: ?[+-]\d\d:?\d\d)?`
		clock   = `(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?:[ \x{202f}]?[ap]m)?` + zone
		date    = year + `[-/.](?:1[0-2]|0?[1-9])[-/.]` + day + `|` + day + `[-/.]` + day + `[-/.]` + year + `|` +
			nth + `[ -]` + month + `,?[ -]` + year + `|` + month + ` +` + nth + `(?: ` + clock + `)?,? ` + year + `|` +
			month + ` ` + year + `|` + year + `年\d\d?月\d\d?日`
	)
	p.whole = regexp.MustCompile(
		`^(?i)(?:(?:` + weekday + `)?(?:(?:` + date + `)(?:(?:t|,? |,? at )` + clock + `)?|` + clock + `)|` +
			year + `\d{4}t\d{6}z?)(?: \(?` + strings.TrimSuffix(weekday, `\.?,? `) + `\b\)?)?`,
	)
	p.names = regexp.MustCompile(`(?i)\b(?:` + weekday + `(?:` + month + ` +)?|` + month + ` +)$`)
	return p
})

// withoutTimes blanks the dates and times in a text, other than those within an
// address or a longer word. at is when the text was sent, and may be zero.
func withoutTimes(text string, at time.Time) string {
	var b strings.Builder
	done := 0
	for i := 0; i < len(text); i++ {
		if !isDigit(text[i]) {
			continue
		}
		end := i
		for end < len(text) && isDigit(text[end]) {
			end++
		}
		if t, ok := timeAt(text, done, stretch{i, end}, at); ok {
			b.WriteString(text[done:t.start] + blank)
			done, end = t.end, t.end
		}
		i = end - 1
	}
	if done == 0 {
		return text
	}
	return b.String() + text[done:]
}

// timeAt returns the date or time whose first digits are those given. It starts
// no earlier than from.
func timeAt(text string, from int, digits stretch, at time.Time) (t stretch, ok bool) {
	const longest, longestNames = 80, 24
	rest := text[digits.start:min(len(text), digits.start+longest)]
	switch n := digits.end - digits.start; {
	case n >= 10:
		// Seconds since 1970, or a fraction of them, look like any long number
		// unless they are the present moment.
		seconds, _ := strconv.ParseInt(rest[:10], 10, 64)
		t = digits
		if fraction, found := strings.CutPrefix(text[t.end:], "."); found && fraction != "" && isDigit(fraction[0]) {
			t.end = len(text) - len(strings.TrimLeft(fraction, "0123456789"))
		}
		isEpoch := n%3 == 1 && n <= 19 // seconds, or their thousandths, millionths or billionths
		return t, isEpoch && at.Sub(time.Unix(seconds, 0)).Abs() < time.Hour && alone(text, t)
	case !strings.Contains(rest, ":") && !strings.Contains(rest, "20") && !strings.Contains(rest, "19"):
		return t, false
	}
	t.start = digits.start
	before := text[max(from, t.start-longestNames):t.start]
	if strings.HasSuffix(before, " ") {
		t.start -= len(timeForms().names.FindString(before))
	}
	t.end = t.start + len(timeForms().whole.FindString(text[t.start:min(len(text), t.start+longest)]))
	return t, t.end >= digits.end && alone(text, t)
}

// alone reports whether a stretch is no part of a longer word or of an address.
func alone(text string, s stretch) bool {
	const joiners = "-/.@_"
	if s.start > 0 && (alphanumeric(text[s.start-1]) || strings.IndexByte(joiners, text[s.start-1]) >= 0) {
		return false
	}
	if name, named := strings.CutSuffix(text[:s.start], "="); named {
		// It may follow a name, as in "now=", but not one in a link's query.
		name = strings.TrimRightFunc(name, func(r rune) bool { return r == '_' || r < 0x80 && alphanumeric(byte(r)) })
		if name != "" && strings.IndexByte(" \t\n([", name[len(name)-1]) < 0 {
			return false
		}
	}
	rest := text[s.end:]
	if rest != "" && strings.IndexByte(joiners, rest[0]) >= 0 {
		rest = rest[1:]
	}
	return rest == "" || !alphanumeric(rest[0])
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
