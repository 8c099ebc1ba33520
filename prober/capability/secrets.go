package capability

import (
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// takesSecret reports whether a parameter's name, with its description, is a secret's.
func (t *definition) takesSecret(p *parameter) bool {
	if p.closed || p.named.has(inert) {
		return false
	}
	switch observation.SecrecyOf(p.name) {
	case observation.MaybeSecret:
		return p.is("key") && p.named.has(secret)
	case observation.SurelySecret:
		return true
	case observation.LikelySecret:
		return p.said.has(secret|granting) || !t.about(money) && !p.holdsOtherToken()
	}
	return false
}

// holdsOtherToken reports whether a token stands for a document or a page of results, or is said to be no secret.
func (p *parameter) holdsOtherToken() bool {
	isHandle := p.named.has(file|table) || p.qualifiedBy("form", "doc", "document", "sheet", "spreadsheet") ||
		hasWord(p.text, "next", "previous", "page", "pagination", "cursor")
	// A description in another language tells us nothing either way.
	described := p.said.all != 0 || p.said.words > 1
	return isHandle || described && p.is("token", "pass")
}

// namesKeyFile reports whether a path is that of a secret which the tool signs in with.
func (t *definition) namesKeyFile(p *parameter) bool {
	ofSecret := p.named.has(secret) || p.said.leads(secret) && p.said.words < 10
	return ofSecret && t.does()&(readFiles|writeFiles) == 0 && !t.name.has(file)
}

// describesSecret reports whether a parameter with an ordinary name is said to be a secret.
func describesSecret(p *parameter) bool {
	if !p.said.leads(secret) || p.is("uid", "selector", "field", "types") {
		return false
	}
	// "The wallet (private key or mnemonic)" lists the forms that the value takes.
	_, forms, _ := strings.Cut(p.text, "(")
	takesThatForm := readText(forms).head&secret != 0 && !strings.HasPrefix(forms, "e.g")
	return takesThatForm || p.said.head&secret != 0 || p.is("auth", "pat", "login", "pin")
}

// statesSecret reports whether secrets are what the tool reads, makes or is
// given, and not merely what it needs in order to work.
func (t *definition) statesSecret() bool {
	testsOwn := t.named("check", "test", "validate", "verify") && !t.summary.reveals && !t.freeText
	switch {
	case testsOwn, t.name.has(manual), t.opensWith("rename ", "renames ", "update name", "update the name"):
		return false
	case t.namedForSecret():
		return !t.named("schema", "type", "types", "scanning") && !t.name.has(inert)
	case t.summary.reveals, t.verb()&creating != 0 && t.opensWith("key pair", "keypair"):
		return true
	case t.named("key", "keys", "token", "login", "authenticate") && t.summary.leads(secret):
		return t.verb()&(destroying|converting) == 0
	case t.schemaless && t.signsIn():
		return t.summary.has(secret)
	}
	handles := t.summary.leadDoes&credentials != 0 && t.summary.verb != 0 && t.summary.leads(secret)
	needs := t.summary.from&secret != 0 || t.about(converting) || t.says("requires", "required")
	return handles && (!needs || t.name.has(secret))
}

// namedForSecret reports whether the name has something done to a secret, other than revoking it.
func (t *definition) namedForSecret() bool {
	switch {
	case t.name.verb&destroying != 0:
		return false
	case t.name.has(secret):
		return t.name.verb != 0 || t.named("token", "manage")
	case t.named("token", "tokens") && t.name.verb&(creating|reading) != 0:
		makesOne := t.name.verb&creating != 0 && t.about(database|granting|route)
		return !t.about(money) && (makesOne || t.says("authenticate"))
	}
	return t.named("cookies", "totp") && t.name.verb&(reading|creating) != 0
}

// signsIn reports whether the tool connects the server to an account.
func (t *definition) signsIn() bool {
	authorises := t.name.has(granting) && !t.onlyLooks() && t.summary.leads(secret)
	return authorises || t.named("configure", "connect", "init", "import", "exchange", "setup")
}
