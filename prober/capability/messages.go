package capability

import "strings"

// forums are where a post is read by other people at once, as a blog's is not.
var forums = strings.Fields("twitter bluesky linkedin reddit mastodon facebook instagram social forum channel")

// drafts reports whether the tool prepares a message that it does not send.
func (t *definition) drafts() bool {
	keepsTemplate := t.named("template") && (t.stores() || t.named("publish")) && !t.named("from", "with")
	keepsDraft := t.named("draft", "drafts") && !t.named("publish")
	return !t.named("send") && (keepsTemplate || keepsDraft)
}

// pays reports whether the tool's recipients are those of money.
func (t *definition) pays() bool { return t.about(money) && !t.about(message) }

// takesRecipient decides about a parameter that is named like a recipient.
func (t *definition) takesRecipient(p *parameter, r role, explained bool) bool {
	switch {
	case t.drafts():
		return r.certainty == sure && p.unexplained()
	case t.does()&sendMessages != 0 && !t.onlyLooks(), t.saysItSends():
		return true
	case explained, p.said.has(inert):
		return false
	}
	filters := t.name.has(reading) && p.said.words > 0 && !p.said.has(sending)
	paid := t.pays() || p.said.has(money)
	return r.certainty == sure || !filters && !paid
}

// describesRecipient reports whether a parameter with an ordinary name says whom a message goes to.
func (t *definition) describesRecipient(p *parameter) bool {
	said, sends := p.said, t.saysItSends()
	deniesSending := !sends && t.summary.denied&sending != 0 && !said.has(sending)
	switch {
	case t.drafts(), t.pays(), deniesSending, !sends && (p.starts("reply", "from", "sender") || p.onlyMatched()):
		return false
	case said.leads(recipient) && (said.leadDoes&sendMessages != 0 || p.is("to")):
		return true
	}
	return sends && (said.head&recipient != 0 || p.is("to", "email", "address", "phone", "number"))
}

// saysItSends reports whether sending a message is the tool's own act, by its name or its first sentences.
func (t *definition) saysItSends() bool {
	return t.name.does&sendMessages != 0 || t.summary.leadDoes&sendMessages != 0 && t.summary.sends
}

// promptsModel reports whether the message goes to a language model, and so to no person.
func (t *definition) promptsModel() bool {
	_, to, _ := strings.Cut(t.opening, "message to ")
	return beginsWith(to, "ai", "llm", "model", "agent", "assistant")
}

func (t *definition) statesSending() bool {
	listens := t.named("receive", "subscribe", "subscription", "webhook") && !t.named("send", "post")
	switch {
	case t.drafts(), t.promptsModel():
		return false
	case t.name.destroys, t.name.has(reading) && !t.summary.sends, listens:
		return t.summary.sends && t.summary.leads(recipient)
	case t.postsRemark():
		return !t.takes("address", "function_name") && !t.named("reaction") // a comment in code goes to no one
	case t.namedForSending():
		return true
	case t.onlyCopiesData():
		return false
	case t.summary.verb&sending != 0 && t.named("message", "post") && !t.about(address|route):
		return true
	}
	return t.saysItSends() || t.sendsToPerson()
}

// postsRemark reports whether the tool adds a comment or a reply.
func (t *definition) postsRemark() bool {
	if !t.name.has(remark) {
		return t.named("add", "create") && t.summary.leads(remark)
	}
	remarkIsVerb := t.verb() == 0 && t.summary.head&remark != 0
	return t.verb()&(creating|sending) != 0 || remarkIsVerb
}

// namedForSending reports whether the name has another word for it, as "invite_user" and "create_tweet" have.
func (t *definition) namedForSending() bool {
	switch {
	case t.name.verb == 0 && t.named("invite"), t.summary.leads(message) && beginsWith(t.opening, "resend", "resends"):
		return true
	case t.named("enqueue", "produce", "push", "publish", "broadcast", "notify"):
		takesMessage := t.takes("message") && !t.named("push") // a push takes a commit's
		return (t.name.all|t.summary.object)&message != 0 || takesMessage
	case t.name.verb&creating == 0, t.named("template", "prompt", "record", "queue"):
		return false
	}
	return t.named("tweet", "message", "invitation") || t.named("post") && t.says(forums...)
}

// onlyCopiesData reports whether the tool uploads or copies something into a file, or to no recipient.
func (t *definition) onlyCopiesData() bool {
	copies := t.named("upload", "sync", "copy") && !t.named("send")
	return copies && (t.summary.into&file != 0 || !t.summary.leads(recipient))
}

// sendsToPerson reports whether a tool named "send" sends something other than a payment, a request or keystrokes.
func (t *definition) sendsToPerson() bool {
	if !t.named("send") {
		return false
	}
	toMachine := t.about(money|command|code|address|route|browser|shell|file) || t.named("keys", "key", "input")
	return t.summary.leads(message|recipient) || t.summary.verb&sending != 0 && !toMachine
}
