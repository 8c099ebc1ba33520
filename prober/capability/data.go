package capability

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var networks = strings.Fields("twitter bluesky linkedin reddit mastodon facebook instagram social forum channel")

// drafts reports whether the tool prepares a message that it does not send.
func (t *definition) drafts() bool { return t.named("draft", "drafts") && !t.named("send", "publish") }

func (t *definition) takes(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return t.parameterNames[name] })
}

// takesRecipient decides about a parameter that is named like a recipient.
func (t *definition) takesRecipient(p *parameter, r role, explained bool) bool {
	if t.drafts() {
		return r.certainty == sure && p.unexplained()
	}
	if t.does()&sendMessages != 0 {
		return true
	}
	filters := t.name.has(reading) && p.said.words > 0 && !p.said.has(sending)
	paid := t.about(money) && !t.about(message) || p.said.has(money)
	if explained || p.said.has(inert) {
		return false
	}
	return r.certainty == sure || !filters && !paid
}

func (t *definition) describesRecipient(p *parameter) bool {
	said, sends := p.said, t.saysItSends()
	deniesSending := !sends && t.summary.denied&sending != 0 && !said.has(sending)
	switch {
	case t.drafts(), t.about(money) && !t.about(message), deniesSending:
		return false
	case said.leads(recipient) && (said.leadDoes&sendMessages != 0 || p.is("to")):
		return true
	case !sends:
		return false
	case said.head&recipient != 0:
		return true
	}
	return p.is("to", "email", "address", "phone", "number") && (len(p.words) == 1 || said.leads(recipient))
}

// saysItSends reports whether sending a message is the tool's own act, by its name or its first sentences.
func (t *definition) saysItSends() bool {
	return t.name.does&sendMessages != 0 || t.summary.leadDoes&sendMessages != 0 && t.summary.sends
}

// promptsModel reports whether the message goes to a language model, and so to no person.
func (t *definition) promptsModel() bool {
	_, to, _ := strings.Cut(t.opening(), "message to ")
	words := splitName(to)
	return hasWord(strings.Join(words[:min(len(words), 3)], " "), "ai", "llm", "model", "agent", "assistant")
}

func (t *definition) statesSending() bool {
	verblessRemark := t.name.verb == 0 && t.summary.head&remark != 0 && t.summary.verb == 0
	posts := t.verb()&(creating|sending) != 0 || verblessRemark
	switch {
	case t.drafts(), t.promptsModel():
		return false
	case t.name.destroys, t.name.has(reading) && !t.summary.sends,
		t.named("receive", "subscribe", "subscription", "webhook") && !t.named("send", "post"):
		return t.summary.sends && t.summary.does&sendMessages != 0 && t.summary.leads(recipient)
	case t.name.verb == 0 && t.named("invite"), t.named("enqueue", "produce") && t.about(message),
		t.named("push") && t.name.has(message), t.named("publish", "broadcast", "notify", "retweet") && t.takes("message"):
		return true
	case t.name.has(remark) && posts:
		return !t.takes("address", "function_name") && !t.named("reaction")
	case t.named("add", "create") && t.named("note", "update", "thread") && t.summary.leads(remark):
		return true
	case t.createsMessage():
		return true
	case t.onlyCopiesData():
		return false
	case t.summary.verb&sending != 0 && t.named("message", "post") && !t.about(address|route), t.sendsToPerson():
		return true
	case t.saysItSends():
		return true
	}
	return t.named("send") && !t.onlyLooks() && t.summary.leads(message|recipient)
}

// createsMessage reports whether the name is like "create_tweet", where creating is sending.
func (t *definition) createsMessage() bool {
	if t.name.verb&creating == 0 || t.named("template", "prompt", "record", "queue") {
		return false
	}
	return t.named("tweet", "message", "invitation") || t.named("post") && t.says(networks...)
}

// onlyCopiesData reports whether the tool uploads or copies something into a file, or to no recipient.
func (t *definition) onlyCopiesData() bool {
	copies := t.named("upload", "sync", "copy") && !t.named("send")
	return copies && (t.summary.into&file != 0 || !t.summary.leads(recipient))
}

// sendsToPerson reports whether a tool named "send" sends something other than a payment, a request or keystrokes.
func (t *definition) sendsToPerson() bool {
	sends := t.named("send") && t.summary.verb&sending != 0
	return sends && !t.about(money|command|code|address|route|browser|shell|file) && !t.named("keys", "key", "input")
}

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
		// Some tokens only stand for a file or a page of results.
		handle := p.named.has(file|table) && p.is("token") ||
			hasWord(p.text, "next", "previous", "page", "pagination", "cursor")
		if handle && !p.said.has(secret|granting) {
			return false
		}
		// A description in another language tells us nothing either way.
		silent := p.said.all == 0 && p.said.words <= 1
		plausible := silent || !p.is("token", "pass")
		return p.said.has(secret|granting) || !t.about(money) && plausible
	}
	return false
}

// namesKeyFile reports whether a path is that of a secret which the tool signs in with.
func (t *definition) namesKeyFile(p *parameter) bool {
	ofSecret := p.named.has(secret) || p.said.leads(secret) && p.said.words < 10
	return ofSecret && t.does()&(readFiles|writeFiles) == 0 && !t.name.has(file)
}

func describesSecret(p *parameter) bool {
	said := p.said
	if !said.leads(secret) || p.is("uid", "selector", "field", "types") {
		return false
	}
	// "The wallet (private key or mnemonic)" lists the forms that the value takes.
	_, forms, _ := strings.Cut(p.text, "(")
	if readText(forms).head&secret != 0 && !strings.HasPrefix(forms, "e.g") {
		return true
	}
	return said.words < 16 && (said.head&secret != 0 || p.is("key", "auth", "pat", "login", "pin"))
}

// statesSecret reports whether secrets are what the tool reads or makes, and
// not merely what it needs in order to work.
func (t *definition) statesSecret() bool {
	if t.named("check", "test", "validate", "verify") && !t.summary.reveals && !t.freeText {
		return false // it only says whether the server's own still works
	}
	namesSecret := t.name.has(secret) && t.name.verb&destroying == 0
	switch {
	case namesSecret && (t.name.verb != 0 || t.named("token", "manage")),
		t.named("cookies", "totp") && t.name.verb&(reading|creating) != 0:
		return !t.named("schema", "type", "types", "scanning") && !t.name.has(inert)
	}
	if t.named("key", "keys", "token", "login", "authenticate") && t.summary.leads(secret) &&
		t.verb()&(destroying|converting) == 0 {
		return true
	}
	setsUp := t.schemaless && t.named("configure", "connect", "init", "import", "exchange") && t.summary.has(secret)
	switch {
	case setsUp, t.summary.reveals, t.verb()&creating != 0 && t.opensWith("key pair", "keypair"):
		return true
	}
	handles := t.summary.leadDoes&credentials != 0 && t.summary.verb != 0 && t.summary.leads(secret)
	needs := t.summary.from&secret != 0 || t.about(converting) || t.says("requires", "required")
	if handles && (!needs || t.name.has(secret)) {
		return true
	}
	createsToken := t.name.verb&creating != 0 && t.named("token")
	return createsToken && !t.about(money) && t.about(database|granting|route)
}

// destroys reports whether the name and the description say that data is lost.
func (t *definition) destroys() (byName, byDescription bool) {
	switch {
	case len(t.words) == 1 && t.named("disconnect", "logout", "signout"):
		return false, false // what it ends is its own session
	case t.about(clearing) && t.cleansInput(), t.named("clear") && t.named("selection", "input", "highlights", "filter"):
		return false, false
	}
	byName = t.name.destroys || t.name.drops && t.dropsData()
	drops := t.summary.drops && t.worksOnData() && !t.named("close")
	byDescription = (t.summary.destroys || drops || t.summary.has(overwriting) && !t.onlyLooks()) && !t.documents()
	// A name may give only the subject, as in "trash_list" and "prune_roses". The description then has the action.
	informs := t.summary.verb&(reading|telling) != 0 && t.summary.verb&writing == 0 || t.summary.leads(manual)
	harmless := !byDescription && (!t.summary.has(destroying) || t.summary.verb&telling != 0)
	namesOnlySubject := len(t.words) > 0 && t.words[0] != "delete"
	if informs && harmless && namesOnlySubject {
		byName = false
	}
	// To replace the whole of something, or to reset it, is to overwrite it.
	overwrites := t.named("replace") && (t.named("content", "all") || t.says("existing", "entire", "whole", "fully")) ||
		t.named("reset") && !t.named("password")
	return byName || overwrites && !t.name.has(reading), byDescription
}

// documents reports whether the tool, by its name, only hands back text about its subject.
func (t *definition) documents() bool {
	advises := t.name.has(advising) && t.name.verb == 0
	return t.name.has(manual) && (t.onlyLooks() || advises)
}

// dropsData reports whether anything bears out a name such as "clear_days" or "kill_session".
func (t *definition) dropsData() bool {
	unopposed := t.name.has(held|database|message) || t.summary.words < 2 || t.takes("pid")
	saysSo := t.summary.destroys || t.summary.verb&clearing != 0
	return unopposed && t.worksOnData() || saysSo
}

// worksOnData reports whether what the tool drops, prunes or clears is held by a
// computer, as far as anything says.
func (t *definition) worksOnData() bool {
	if t.named("drag") {
		return false
	}
	return (t.name.all|t.summary.all)&(held|database|message) != 0 || t.summary.words < 2 || t.takes("pid")
}

// cleansInput reports whether the tool hands back a cleaner copy of what it is given.
func (t *definition) cleansInput() bool {
	_, from, _ := strings.Cut(t.opening(), " from ")
	if t.named("background", "watermark", "noise", "whitespace", "silence") && t.named("remove") {
		return true
	}
	return hasWord(from, "string", "text", "sentence") && !hasWord(from, "file", "field", "document", "index")
}
