package mask

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// pairName matches the name in name=value, "name": value and the like.
var pairName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\w.-]+)["']?\s*[:=]`) })

// nameless reports whether a part of a URL has only its looks against it. One that
// holds a password or a secret's name, if only in base64, could be guessed from its digest.
func nameless(part string) bool {
	texts := []string{part}
	plain := strings.NewReplacer("-", "+", "_", "/", " ", "+", "=", "").Replace(part)
	if decoded, err := base64.RawStdEncoding.DecodeString(plain); err == nil && isText(decoded) {
		texts = append(texts, string(decoded))
	}
	isPassword := func(s observation.Secret) bool { return s.Kind == observation.URLPassword }
	for _, text := range texts {
		// What ends base64 is no pair.
		for _, pair := range pairName().FindAllStringSubmatch(strings.TrimRight(text, "="), -1) {
			if SecretName(pair[1]) {
				return false
			}
		}
		if slices.ContainsFunc(observation.FindSecrets(text), isPassword) {
			return false
		}
	}
	return true
}

func isText(decoded []byte) bool { return strings.ToValidUTF8(string(decoded), "") == string(decoded) }

// unescaped returns a query's name or value as the server reads it.
func unescaped(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}
