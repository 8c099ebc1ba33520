package observation

import (
	"slices"
	"strings"
	"unicode"
)

// Secrecy is how surely something is a secret. What a mistake costs sets the
// bar: masking takes whatever may be one, a finding needs a likely one, and a
// finding that blocks needs a sure one.
type Secrecy uint8

// The degrees of secrecy, least first. [WeighSecret] has examples for values.
const (
	NotSecret Secrecy = iota
	// MaybeSecret is a name such as "account_key", "session" or "page_token".
	MaybeSecret
	// LikelySecret is a name such as "--token" or "SLACK_TOKEN". Among settings
	// it names a secret, but a tool's "token" may be a coin or a word.
	LikelySecret
	// SurelySecret is a name such as "password" or "apiKey".
	SurelySecret
)

// SecrecyOf weighs the name of a variable, flag, header or parameter alone, in any common style.
func SecrecyOf(name string) Secrecy {
	words := NameWords(withoutDigits(name))
	if len(words) == 0 {
		return NotSecret
	}
	last, before, joined := words[len(words)-1], "", strings.Join(words, "")
	if len(words) > 1 {
		before = words[len(words)-2]
	}
	// A name with no separator, such as "ghaccesstoken", is read by its ending.
	ending := before + strings.TrimSuffix(last, "s")
	most := SurelySecret
	if before != "" && slices.Contains(switchWords, words[0]) {
		most = MaybeSecret // a switch about a secret holds none
	}
	switch {
	case slices.Contains(notSecretWords, last):
		return NotSecret
	case endsInAny(before+last, passwordEndings), endsInAny(ending, keyEndings):
		return min(SurelySecret, most)
	case strings.HasSuffix(last, "token") && !endsInAny(strings.TrimSuffix(before+last, "token"), notCredentialTokens),
		slices.Contains(likelySecretWords, last) && joined != "pwd",
		slices.Contains(headerWords, last) && slices.Contains(authWords, before):
		return min(LikelySecret, most)
	case slices.Contains(maybeSecretWords, last), strings.HasSuffix(last, "key"),
		containsAny(joined, "token", "secret", "passw", "passphrase", "credential", "signature", "authorization",
			"cookie"):
		return MaybeSecret
	}
	return NotSecret
}

// notCredentialTokens are the words that make a token a place in a list, a
// coin or a piece of text.
var notCredentialTokens = []string{
	"page", "next", "prev", "previous", "continuation", "pagination", "paging", "cursor", "sync", "resume",
	"progress", "cancel", "idempotency", "request", "max", "min", "per", "from", "source", "target", "input",
	"output", "base", "quote", "native", "sell", "buy", "stop", "start", "end", "eos",
}

var (
	// switchWords begin the name of a switch.
	switchWords = []string{
		"no", "skip", "disable", "has", "is", "use", "ask", "prompt", "show", "include", "require",
	}
	// notSecretWords end a name that tells where a secret is or how it is used.
	notSecretWords  = []string{"file", "path", "dir", "url", "uri", "type", "mode", "method", "name", "tokens"}
	passwordEndings = []string{"password", "passwd", "passphrase", "secret", "mnemonic", "seedphrase", "recoveryphrase"}
	// keyEndings count in the plural too.
	keyEndings = []string{
		"apikey", "secretkey", "accesskey", "privatekey", "signingkey", "sshkey", "masterkey", "encryptionkey",
		"subscriptionkey", "accesstoken", "authtoken", "apitoken", "bearertoken", "refreshtoken", "githubtoken",
		"sessiontoken", "admintoken", "bottoken",
	}
	likelySecretWords = []string{
		"pat", "pwd", "pass", "jwt", "bearer", "authorization", "credential", "credentials", "cookie", "cookies",
	}
	maybeSecretWords = []string{"pwd", "sig", "auth", "session"}
	// notCredentialKeys are the words that make a key public, or an identifier.
	notCredentialKeys = []string{
		"public", "pub", "publishable", "anon", "site", "sort", "partition", "primary", "foreign", "row", "cache",
		"idempotency", "project", "issue", "space", "file", "object", "item", "node", "component", "host",
	}
	identifierWords = []string{
		"id", "ids", "uuid", "guid", "cid", "hash", "digest", "sha", "checksum", "fingerprint", "integrity", "commit",
		"revision", "ref", "etag", "address", "addr", "mint", "contract", "wallet", "pubkey", "cursor", "nonce",
		"model", "version", "sheet", "spreadsheet", "folder", "document", "doc", "file", "path", "dir", "name",
		"image",
	}
	headerWords = []string{"header", "headers"}
	authWords   = []string{"auth", "authorization"}
)

// namesIdentifier reports whether a name says that its value, however random,
// only picks something out.
func namesIdentifier(name string) bool {
	words := NameWords(withoutDigits(name))
	if len(words) == 0 {
		return false
	}
	last, before := words[len(words)-1], strings.Join(words[:len(words)-1], "")
	switch last {
	case "key", "keys":
		return endsInAny(before, notCredentialKeys)
	case "token":
		return endsInAny(before, notCredentialTokens)
	}
	return slices.Contains(identifierWords, last)
}

// NameWords returns the lower-case words of an identifier in any common style.
// Digits stay within a word, as in "base64", but begin none.
func NameWords(name string) []string {
	words := make([]string, 0, 4)
	start, lower := 0, false
	for i, c := range name + " " {
		separator := !unicode.IsLetter(c) && !unicode.IsDigit(c)
		if separator || lower && unicode.IsUpper(c) {
			if word := strings.TrimLeftFunc(name[start:i], func(c rune) bool {
				return !unicode.IsLetter(c)
			}); word != "" {
				words = append(words, strings.ToLower(word))
			}
			start = i
		}
		lower = unicode.IsLower(c)
	}
	return words
}

// withoutDigits blanks the digits of a name, so that "password2" reads as a password.
func withoutDigits(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), " ")
}

func endsInAny(s string, endings []string) bool {
	for _, w := range endings {
		if strings.HasSuffix(s, w) {
			return true
		}
	}
	return false
}
