package observation

import (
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
	words := nameWords(name)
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
	if before != "" && oneOf(words[0], "no skip disable has is use ask prompt show include require") {
		most = MaybeSecret // a switch about a secret holds none
	}
	switch {
	case oneOf(last, "file path dir url uri type mode method name tokens"):
		return NotSecret
	case endsInAny(before+last, "password passwd passphrase secret mnemonic seedphrase recoveryphrase"),
		endsInAny(ending, "apikey secretkey accesskey privatekey signingkey sshkey masterkey encryptionkey "+
			"subscriptionkey"),
		endsInAny(ending, "accesstoken authtoken apitoken bearertoken refreshtoken githubtoken sessiontoken"),
		endsInAny(ending, "admintoken bottoken"):
		return min(SurelySecret, most)
	case strings.HasSuffix(last, "token") && !endsInAny(strings.TrimSuffix(before+last, "token"), notCredentialTokens),
		oneOf(last, "pat pwd pass jwt bearer authorization credential credentials cookie cookies") && joined != "pwd",
		oneOf(last, "header headers") && oneOf(before, "auth authorization"):
		return min(LikelySecret, most)
	case oneOf(last, "pwd sig auth session"), strings.HasSuffix(last, "key"),
		containsAny(joined, "token", "secret", "passw", "passphrase", "credential", "signature", "authorization",
			"cookie"):
		return MaybeSecret
	}
	return NotSecret
}

// notCredentialTokens are the words that make a token a place in a list, a
// coin or a piece of text.
const notCredentialTokens = "page next prev previous continuation pagination paging cursor sync resume " +
	"progress cancel " +
	"idempotency request max min per from source target input output base quote native sell buy stop start end eos"

// namesIdentifier reports whether a name says that its value, however random,
// only picks something out.
func namesIdentifier(name string) bool {
	words := nameWords(name)
	if len(words) == 0 {
		return false
	}
	last, before := words[len(words)-1], strings.Join(words[:len(words)-1], "")
	switch last {
	case "key", "keys":
		return endsInAny(before, "public pub publishable anon site sort partition primary foreign row cache "+
			"idempotency "+
			"project issue space file object item node component host")
	case "token":
		return endsInAny(before, notCredentialTokens)
	}
	return oneOf(last, "id ids uuid guid cid hash digest sha checksum fingerprint integrity commit revision ref etag "+
		"address addr mint contract wallet pubkey cursor nonce model version sheet spreadsheet folder document doc "+
		"file path dir name image")
}

// nameWords returns the lower-case words of an identifier, without its digits.
func nameWords(name string) []string {
	var words []string
	start, lower := 0, false
	for i, c := range name + " " {
		letter := unicode.IsLetter(c)
		if !letter || lower && unicode.IsUpper(c) {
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

func oneOf(word, list string) bool {
	for w := range strings.SplitSeq(list, " ") {
		if w == word {
			return true
		}
	}
	return false
}

func endsInAny(s, list string) bool {
	for w := range strings.SplitSeq(list, " ") {
		if strings.HasSuffix(s, w) {
			return true
		}
	}
	return false
}
