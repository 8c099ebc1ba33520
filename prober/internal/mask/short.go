package mask

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// shortestWord is the length below which a value keeps nothing secret.
const shortestWord = 3

// notSecrets are switches and the usual stand-ins for a key. Masking one would
// only make a list differ from what a user with a real key is shown.
var notSecrets = strings.Fields("true false yes off none null auto test dummy fake demo todo xxx key token")

var shortPatterns = sync.OnceValue(func() (p struct{ code, escape *regexp.Regexp }) {
	p.code = regexp.MustCompile(
		`(?:(?:^|[^A-Za-z])(?i:pin|t?otp|cv[vc])|[a-z](?:Pin|PIN|Otp|OTP)|(?i:passcode))(?i:[-_]?(?:code|number))?$`)
	p.escape = regexp.MustCompile(`(?:\\[nrt]|%[0-9A-Fa-f]{2}|\x1b\[[0-9;]*m)$`)
	return p
})

// namesCode reports whether a name is that of a PIN or the like. Only masking
// goes by it, because among a tool's parameters a pin is more often a part of a circuit.
func namesCode(name string) bool { return shortPatterns().code.MatchString(name) }

// shortSecretsIn returns the parts of a value that their names mark as secret,
// and that are too short to look for within other words.
func shortSecretsIn(name, value string) []string {
	var found []string
	if doc, err := observation.ParseValue([]byte(value), 8); err == nil && doc.Type == observation.Object {
		for _, m := range doc.Members {
			found = append(found, shortSecretsIn(m.Key, textOf(m.Value))...)
		}
		return found
	}
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		password, _ := u.User.Password()
		found, value = shortWord("password", password), u.RawQuery
	}
	found = append(found, shortWord(name, value)...)
	if scheme, token, ok := strings.Cut(value, " "); ok {
		found = append(found, shortWord(name, token)...)
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			found = append(found, shortWord("password", password)...)
		}
	}
	// Cookies, queries and connection strings hold values with names of their own.
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ';' || r == '&' }) {
		if key, inner, ok := strings.Cut(part, "="); ok {
			found = append(found, shortWord(strings.TrimSpace(key), inner)...)
		}
	}
	return found
}

func textOf(v observation.Value) string {
	if v.Type == observation.Object {
		return v.String()
	}
	return v.Text
}

// shortWord returns the value if it is a short secret. A name that only may be a
// secret's, as SORT_KEY, counts if the value has a digit and so is no plain word.
func shortWord(name, value string) []string {
	if len(value) < shortestWord || len(value) >= shortest || slices.Contains(notSecrets, strings.ToLower(value)) {
		return nil
	}
	secrecy := observation.SecrecyOf(name)
	likely := namesCode(name) || secrecy >= observation.LikelySecret
	if likely || secrecy == observation.MaybeSecret && hasDigit(value) {
		return []string{value}
	}
	return nil
}

func hasDigit(text string) bool { return strings.ContainsFunc(text, unicode.IsDigit) }

// maskWord masks each place where a secret stands as a whole word.
func maskWord(text, secret string) string {
	var out strings.Builder
	copied := 0
	for from := 0; ; {
		i := strings.Index(text[from:], secret)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(secret)
		from = start + 1
		if beginsWord(text[:start], secret) && endsWord(text[end:], secret) {
			out.WriteString(text[copied:start] + Mark)
			copied, from = end, end
		}
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

func beginsWord(before, secret string) bool {
	next, size := utf8.DecodeLastRuneInString(before)
	beyond, _ := utf8.DecodeLastRuneInString(before[:len(before)-size])
	const longestEscape = 16
	return !continues(secret, next, beyond) ||
		shortPatterns().escape.MatchString(before[max(0, len(before)-longestEscape):])
}

func endsWord(after, secret string) bool {
	next, size := utf8.DecodeRuneInString(after)
	beyond, _ := utf8.DecodeRuneInString(after[size:])
	return !continues(secret, next, beyond)
}

// continues reports whether the two characters on one side of a secret make it part of
// something longer: a word, a name such as admin_list, or a date or version such as 2026-07-28.
func continues(secret string, next, beyond rune) bool {
	switch {
	case next == '.' || next == '-' && hasDigit(secret):
		return unicode.IsDigit(beyond)
	case next == '_' || next == '-':
		return !hasDigit(secret) && unicode.IsLetter(beyond)
	}
	// Chinese and Japanese set no spaces between words.
	return unicode.IsDigit(next) || unicode.IsUpper(next) || unicode.IsLower(next)
}
