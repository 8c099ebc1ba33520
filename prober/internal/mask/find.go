package mask

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// SecretName reports whether a value under this name is masked whatever it looks like.
func SecretName(name string) bool {
	return observation.SecrecyOf(name) >= observation.MaybeSecret || namesCode(name)
}

// generated reports whether a value is masked whatever it is called.
func generated(value string) bool {
	return observation.WeighSecret("", value) >= observation.MaybeSecret
}

// inURL is generated for a part of a URL. One that holds pairs of its own is a
// setting, and stays in the server's id unless it is likely to hold a secret.
func inURL(part string) bool {
	if strings.ContainsAny(part, ":;,{[") {
		return observation.WeighSecret("", part) >= observation.LikelySecret
	}
	return generated(part)
}

// Address is a URL taken apart from its secrets.
type Address struct {
	Clean string
	// Parts names where the secrets stood: "userinfo", "path" or "query:NAME".
	Parts []string
	// IDs are those that only look generated, and so may say which server is meant:
	// a segment of the path as /SEGMENT, and a pair of the query as NAME=VALUE.
	IDs    []string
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
		if inURL(segment) {
			found("path", segment)
			if nameless(segment) {
				a.IDs = append(a.IDs, "/"+segment)
			}
			segments[i] = "REDACTED"
			u.Path, u.RawPath = strings.Join(segments, "/"), ""
		}
	}
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		name, value, paired := strings.Cut(pair, "=")
		if !paired {
			name, value = "", pair
		}
		secret := value != "" && (SecretName(name) || inURL(value))
		if secret {
			found("query:"+name, value)
			if decoded, err := url.QueryUnescape(value); err == nil {
				a.values = append(a.values, decoded)
			}
			if !SecretName(name) && !SecretName(unescaped(name)) && nameless(unescaped(value)) {
				a.IDs = append(a.IDs, unescaped(name)+"="+unescaped(value))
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
		return !generated(value) && !slices.ContainsFunc(strings.Split(value, "/"), generated)
	}
	if len(value) <= 10 && strings.Trim(value, "0123456789.") == "" {
		return true
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ,._-/", r) })
	return len(value) < 8 || len(words) <= 3 && !slices.ContainsFunc(words, unlikeAWord)
}

// unlikeAWord holds for text that is too long for a word, or has anything but small letters after its first.
func unlikeAWord(text string) bool {
	notLower := func(r rune) bool { return !unicode.IsLower(r) }
	return len(text) > 14 || len(text) > 2 && strings.ContainsFunc(text[1:], notLower)
}
