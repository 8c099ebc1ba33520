package boot

import (
	"regexp"
	"strings"
)

// keyFile is the path of a made-up OAuth client's file, for a server that will not start without one.
const keyFile = existingPrefix + "oauth.json"

// keyFileContent has the client's fields both at the top and under "installed", as
// Google's console writes them, since servers expect one layout or the other.
const keyFileContent = `{` + clientFields + `, "installed": {` + clientFields + `}}` + "\n"

const clientFields = `"client_id": "placeholder", "client_secret": "placeholder", "redirect_uris": ["http://localhost"],
"auth_uri": "` + madeUpURL + `/auth", "token_uri": "` + madeUpURL + `/token"`

// namesKeyFile reports whether a variable or an option is for the path of a file of credentials.
func namesKeyFile(name string) bool {
	words := wordsOf(name)
	last := words[max(0, len(words)-1):]
	return anyOf(last, "path", "file") && anyOf(words, "oauth", "credential", "credentials", "secrets", "keys")
}

// withKeyFile points the documented variables at a made-up file, if the server stopped for lack of such a file.
func (t *plan) withKeyFile() {
	last := endingOf(t.said).words
	aboutKeys := regexp.MustCompile(`(?i)oauth|credential|client.secret|\bkeys\b`).MatchString(last)
	if aboutKeys && valuePatterns().absent.MatchString(last) {
		t.withVariables(only(t.documentedVariables(), namesKeyFile))
	}
}

// isKeyTakenForPath reports whether a complaint shows that the server looked for a file named after a made-up key.
func isKeyTakenForPath(v madeUp, complaint string) bool {
	isKey := strings.HasSuffix(v.text, madeUpKey(v.name))
	return isKey && strings.Contains(complaint, v.text) && anyOf(wordsOf(complaint), "file", "enoent")
}
