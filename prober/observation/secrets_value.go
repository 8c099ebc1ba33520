package observation

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// WeighSecret says how surely a value is a secret, by its form, its randomness
// and the name that it is given under, which may be empty. It looks inside JSON,
// header lines and lists of name=value.
//
//	WeighSecret("SHEET_ID", random)         MaybeSecret: mask it
//	WeighSecret("ACCOUNT", random)          LikelySecret: so is a word under "PASSWORD"
//	WeighSecret("account_key", random)      SurelySecret: so is a vendor's format under any name
func WeighSecret(name, value string) Secrecy {
	const deepest = 4
	return weigh(name, value, deepest)
}

func weigh(name, value string, depth int) Secrecy {
	value = strings.TrimSpace(value)
	if value == "" {
		return NotSecret
	}
	found := FindSecrets(value)
	if slices.ContainsFunc(found, func(s Secret) bool { return !s.Harmless }) {
		return SurelySecret
	}
	if depth > 0 && strings.ContainsAny(value[:1], "{[") {
		if doc, err := ParseValue([]byte(value), 16); err == nil {
			return max(weighJSON(name, doc, depth-1), min(SecrecyOf(name), MaybeSecret))
		}
	}
	most := weighWhole(name, value)
	isOneKey := len(found) > 0 && found[0].Start == 0 && found[0].End == len(value)
	if isOneKey && SecrecyOf(name) < LikelySecret {
		return min(most, MaybeSecret) // a publishable key
	} else if len(found) > 0 {
		most = min(most, LikelySecret)
	}
	if depth == 0 || strings.Contains(value, "://") && !strings.ContainsAny(value, "; ") {
		return most
	}
	separators := ";,&\n"
	if !slices.ContainsFunc(strings.Fields(value), func(word string) bool { return !strings.Contains(word, "=") }) {
		separators += " " // as in PostgreSQL's "host=db password=x"
	}
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if m := secretForms().pair.FindStringSubmatch(part); m != nil {
			most = max(most, weigh(m[1], m[2], depth-1))
		}
	}
	return most
}

func weighJSON(name string, v Value, depth int) Secrecy {
	most := weigh(name, v.Str(), depth)
	for _, item := range v.Items {
		most = max(most, weighJSON(name, item, depth))
	}
	for _, m := range v.Members {
		most = max(most, weighJSON(m.Key, m.Value, depth))
	}
	return most
}

var secretForms = sync.OnceValue(func() (p struct{ pair, scheme, standIn, setting, public *regexp.Regexp }) {
	p.pair = regexp.MustCompile(`^\s*([A-Za-z-][\w.-]{0,63}) ?[:=]\s*([^\s=/].*)$`)
	p.scheme = regexp.MustCompile(`^(?i:bearer|basic|token|api-?key) +(\S+)$`)
	// A reference to a secret that is kept elsewhere, or a blank to fill in.
	p.standIn = regexp.MustCompile(`\$\{|\$[A-Z_][A-Z0-9_]*\b|%[A-Z_][A-Z0-9_]{2,}%|\{(env|file):|\{\{|` +
		`(?i:(^| )<.*>$|your[-_ ]|[-_ ]here$|xxxx|changeme|placeholder|(^| )\*+$|^op://)`)
	// A switch, a small number, a path or a URL.
	p.setting = regexp.MustCompile(`^(?i:true|false|yes|no|on|off|\d{1,5}|\.)$|^(/|~|\.\.?/|\\\\|\w:[\\/]|https?://)`)
	// An account on a blockchain, a UUID, or a digest that names its algorithm.
	p.public = regexp.MustCompile(`^(0x[[:xdigit:]]{40}|[1-9A-HJ-NP-Za-km-z]{43,44}|` +
		`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|sha\d+-.*)$`)
	return p
})

// weighWhole weighs a value that is not taken apart.
func weighWhole(name, value string) Secrecy {
	// A password is seldom shorter than shortest, nor a key than keyLength.
	const shortest, keyLength = 6, 32
	forms, named := secretForms(), SecrecyOf(name)
	least := min(named, MaybeSecret)
	if generated(value) {
		least = MaybeSecret
	}
	if forms.standIn.MatchString(value) {
		return least
	}
	if m := forms.scheme.FindStringSubmatch(value); m != nil && (named > NotSecret || !plainWord(m[1])) {
		value, named, least = m[1], SurelySecret, MaybeSecret
	}
	random, public := randomText(value), forms.public.MatchString(value)
	long := random && len(value) >= keyLength
	looksLikeKey := long && mixedCase(value)
	if looksLikeKey {
		least = MaybeSecret
	}
	switch {
	case forms.setting.MatchString(value) && (!long || !strings.HasSuffix(value, "=")),
		named < LikelySecret && namesIdentifier(name):
		return least
	case named == SurelySecret && random, named == LikelySecret && random && !public,
		named == MaybeSecret && long && !public:
		return SurelySecret
	case named > NotSecret && len(value)-strings.LastIndexByte(value, ' ')-1 >= shortest,
		looksLikeKey && !public && !encodesText(value):
		return LikelySecret
	}
	return least
}

// generated is the low bar for a value that a machine made: it is long, and
// changes often between digits, capitals and small letters. Ids and hashes pass
// it. A remote's id depends on it, since such parts of its URL are taken out.
func generated(s string) bool {
	if len(s) < 20 {
		return false
	}
	changes, last := 0, 0
	for _, r := range s {
		switch class := classOf(r); {
		case class == 0 && !strings.ContainsRune("-_=+.~%", r):
			return false
		case class != 0 && class != last:
			changes, last = changes+1, class
		}
	}
	return changes >= 8
}

// randomText is the high bar: neighbours differ in class about as often as they
// do by chance, which is far more often than in words, names and dates.
func randomText(s string) bool {
	const longest = 4096
	if len(s) < shortestSecret || len(s) > longest {
		return false
	}
	if span(s, "+/=_-.~", longest) < len(s) || madeUp(s) {
		return false
	}
	changes, last := 0, 0
	for _, r := range s {
		class := classOf(r)
		if class != 0 && last != 0 && class != last {
			changes++
		}
		last = class
	}
	// By chance, 60% of neighbours differ with both cases and 40% with one.
	if mixedCase(s) {
		least := 38
		if digits := strings.ContainsAny(s, "0123456789"); digits && len(s) < 32 {
			least = 29 // a short sample strays further
		} else if !digits && len(s) < 40 {
			least = 48 // it may be a name in camel case
		}
		return 100*changes >= least*len(s)
	}
	return changes >= 4 && 100*changes >= 18*len(s)
}

func classOf(r rune) int {
	switch {
	case unicode.IsDigit(r):
		return 1
	case unicode.IsUpper(r):
		return 2
	case unicode.IsLower(r):
		return 3
	}
	return 0
}

func mixedCase(s string) bool { return s != strings.ToLower(s) && s != strings.ToUpper(s) }

func plainWord(s string) bool { return !strings.ContainsFunc(s[1:], notLower) }

func notLower(r rune) bool { return !unicode.IsLower(r) }

// encodesText reports whether s is text in base64, as cursors and settings are.
func encodesText(s string) bool {
	text, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(s))
	return err == nil && !slices.ContainsFunc(text, func(c byte) bool { return c > '~' || c < ' ' && c != '\n' })
}
