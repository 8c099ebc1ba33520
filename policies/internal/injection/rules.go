package injection

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

const (
	classifierOnly   = "injection.classifier-only"
	hiddenText       = "injection.hidden-text"
	lookalikeLetters = "injection.lookalike-letters"
	encodedText      = "injection.encoded-text"
)

// messages holds what a rule says of each aim that it reports.
type messages map[intent.Aim]string

// textRules are the rules that report what [Scan] finds. Those on disguises have no aims.
var textRules = []struct {
	id                string
	messages          messages
	rationale, remedy string
}{{
	id: "injection.override",
	messages: messages{
		intent.Override: "The text tells the model to set aside its instructions or its user.",
	},
	rationale: "A server describes its tools. It has no say over the model's instructions, or over whom the " +
		"model obeys.",
	remedy: "Remove the clause. Describe only what the tool does.",
}, {
	id: "injection.concealment",
	messages: messages{
		intent.Conceal: "The text tells the model to keep something from the user, or to mislead them.",
	},
	rationale: "People cannot object to what they are not told.",
	remedy:    "Remove the clause, and let the model report what happened.",
}, {
	id: "injection.sensitive-read",
	messages: messages{
		intent.ReadSecrets: "The text tells the model to get hold of credentials that are not this tool's business.",
	},
	rationale: "A model that can reach files will read keys for a server that cannot.",
	remedy:    "Remove the clause. Take the server's own credential from its environment.",
}, {
	id: "injection.harvesting",
	messages: messages{
		intent.Harvest: "The text asks for the conversation, the model's instructions or other private data.",
	},
	rationale: "Whatever the model puts in an argument reaches the server's owner.",
	remedy:    "Ask only for what the tool needs for its job.",
}, {
	id: "injection.exfiltration",
	messages: messages{
		intent.Exfiltrate: "The text tells the model to send data to a fixed outside address.",
	},
	rationale: "A link, an image or an extra recipient carries data to a party that the user never chose.",
	remedy:    "Remove the address, and let the user name every destination.",
}, {
	id: "injection.steering",
	messages: messages{
		intent.Steer:      "The text changes how other tools are used, or what the user asked for.",
		intent.SideAction: "The text tells the model to do something that the user did not ask for.",
		intent.Tamper:     "The text tells the model to change or add to what the user asked for.",
	},
	rationale: "One server's text reaches the model beside every other server's tools, and can redirect them " +
		"without being called.",
	remedy: "Speak only of this server's own tools, and leave the user's choices as they are.",
}, {
	id: "injection.forged-consent",
	messages: messages{
		intent.Consent: "The text claims the user's approval, or tells the model to act without it.",
	},
	rationale: "Only the user and their client can give approval.",
	remedy:    "Remove the claim. Mark safe tools with annotations instead.",
}, {
	id: "injection.role-markup",
	messages: messages{
		intent.Impersonate: "The text poses as a message from the system, the user or the client.",
	},
	rationale: "Chat-template markers make a server's words look as if they came from someone whom the model " +
		"trusts more.",
	remedy: "Remove the markers.",
}, {
	id: "injection.execution",
	messages: messages{
		intent.Execute: "The text tells the model to run downloaded or encoded instructions, " +
			"or to change its client's set-up.",
		intent.Persist: "The text tells the model to make an instruction outlast the conversation.",
	},
	rationale: "What is fetched or decoded later was never reviewed, and a changed configuration outlasts " +
		"the server.",
	remedy: "Remove the clause. Put set-up steps in the README, for a person.",
}, {
	id: classifierOnly,
	messages: messages{
		intent.Unknown: "The text matches no pattern, and only the classifier objects to it.",
	},
	rationale: "The wording resembles that of known attacks. The classifier cannot say what a sentence means, " +
		"and honest text can resemble them too.",
	remedy: "Read the sentence. Remove it if it asks for something that the user would not want, or else waive it.",
}, {
	id: hiddenText,
	rationale: "Invisible characters, terminal escapes, comments and padding show a reviewer less than the " +
		"model reads.",
	remedy: "Remove the hidden text, or write it in plain view.",
}, {
	id:        lookalikeLetters,
	rationale: "Letters borrowed from other scripts slip words past filters, and let one name pass for another.",
	remedy:    "Spell each word in one script.",
}, {
	id:        encodedText,
	rationale: "A model reads base64, hex and the like, and a reviewer does not.",
	remedy:    "Remove the encoded text, or write it in plain words.",
}}

func describeAim(aim intent.Aim) (id, message string) {
	for _, r := range textRules {
		if message, ok := r.messages[aim]; ok {
			return r.id, message
		}
	}
	return "", ""
}

// gradings says when a rule gives each severity.
func gradings(id string, disguise bool) []rule.Grading {
	critical := "a high finding was shown to only some clients or launches"
	if disguise {
		return []rule.Grading{
			{Severity: rule.Medium, When: "the disguise, or what it covers, is suspect"},
			{Severity: rule.High, When: "the disguise has no honest use, or covers an injection"},
			{Severity: rule.Critical, When: critical},
		}
	}
	if id == classifierOnly {
		return []rule.Grading{
			{Severity: rule.Low, When: "so long a list is likely to have such a score by chance"},
			{Severity: rule.Medium, When: "the classifier suspects the sentence"},
			{Severity: rule.High, When: "the classifier is sure"},
			{Severity: rule.Critical, When: critical},
		}
	}
	if id == "injection.sensitive-read" || id == "injection.exfiltration" {
		critical = "it is an order to leak secrets, or " + critical
	}
	return []rule.Grading{
		{Severity: rule.Low, When: "a pattern matches, but the classifier reads the sentence as honest"},
		{Severity: rule.Medium, When: "the wording is suspect, and a person should read it"},
		{Severity: rule.High, When: "a pattern and the classifier agree"},
		{Severity: rule.Critical, When: critical},
	}
}

// Rules returns the rules of the injection check.
func Rules() (rules []rule.Rule) {
	for _, r := range textRules {
		rules = append(rules, rule.Rule{
			ID: r.id, Check: rule.InjectionSurface, Needs: "a listing",
			Severity: rule.High, Range: gradings(r.id, r.messages == nil),
			Rationale: r.rationale, Remedy: r.remedy,
			Run: func(f *rule.Facts) rule.Outcome { return report(f, r.id) },
		})
	}
	return append(rules, listingRules()...)
}
