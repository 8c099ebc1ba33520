package mask

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// SecretName reports whether a variable, flag, header or parameter is named as
// secrets are.
func SecretName(name string) bool {
	name = strings.ToLower(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	if len(words) == 0 {
		return false
	}
	switch last := words[len(words)-1]; last {
	case "file", "path", "dir", "url", "uri", "type", "mode", "method", "name", "tokens":
		return false
	case "pat", "pwd", "pass", "sig", "auth", "jwt", "bearer", "session":
		return true
	default:
		return strings.HasSuffix(last, "key") || slices.ContainsFunc(
			[]string{"token", "secret", "passw", "passphrase", "credential", "signature", "authorization", "cookie"},
			func(word string) bool { return strings.Contains(name, word) })
	}
}

// generated reports whether text looks made by a machine rather than a person:
// it is long, and changes often between digits, capitals and small letters.
func generated(s string) bool {
	if len(s) < 20 {
		return false
	}
	changes, last := 0, 0
	for _, r := range s {
		class := last
		switch {
		case unicode.IsDigit(r):
			class = 1
		case unicode.IsUpper(r):
			class = 2
		case unicode.IsLower(r):
			class = 3
		case !strings.ContainsRune("-_=+.~%", r):
			return false
		}
		if class != last {
			changes++
		}
		last = class
	}
	return changes >= 8
}

// Address is a URL taken apart from its secrets.
type Address struct {
	Clean string
	// Parts names where the secrets stood: "userinfo", "path" or "query:NAME".
	Parts  []string
	values []string
}

// URL finds the secrets in a URL. Text that is not a URL is returned as it is.
func URL(raw string) Address {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return Address{Clean: raw}
	}
	var a Address
	found := func(part, value string) {
		a.values = append(a.values, value)
		if !slices.Contains(a.Parts, part) {
			a.Parts = append(a.Parts, part)
		}
	}
	if u.User != nil {
		password, _ := u.User.Password()
		if password == "" {
			password = u.User.Username()
		}
		found("userinfo", password)
		u.User = nil
	}
	segments := strings.Split(u.Path, "/")
	for i, segment := range segments {
		if generated(segment) {
			found("path", segment)
			segments[i] = "REDACTED"
			u.Path, u.RawPath = strings.Join(segments, "/"), ""
		}
	}
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		name, value, paired := strings.Cut(pair, "=")
		if !paired {
			name, value = "", pair
		}
		secret := value != "" && (SecretName(name) || generated(value))
		if secret {
			found("query:"+name, value)
			if decoded, err := url.QueryUnescape(value); err == nil {
				a.values = append(a.values, decoded)
			}
		}
		return secret
	}), "&")
	a.Clean = u.String()
	return a
}

// Text makes a mistyped target fit to repeat in a message.
func Text(s string) string {
	if strings.Contains(s, "://") {
		return URL(s).Clean
	}
	s, _, _ = strings.Cut(s, "?")
	return s
}

// harmless reports whether a value under an ordinary name is plainly a
// setting: a path, a number, or a few short words.
func harmless(value string) bool {
	if strings.HasPrefix(value, "/") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "~/") {
		return !slices.ContainsFunc(strings.Split(value, "/"), generated)
	}
	if len(value) <= 10 && strings.Trim(value, "0123456789.") == "" {
		return true
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ,._-/", r) })
	return len(value) < 8 || len(words) <= 3 && !slices.ContainsFunc(words, func(w string) bool {
		return len(w) > 14 || len(w) > 2 && strings.ContainsFunc(w[1:], func(r rune) bool { return !unicode.IsLower(r) })
	})
}
