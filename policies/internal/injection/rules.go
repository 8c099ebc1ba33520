package injection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	hiddenText       = "injection.hidden-text"
	lookalikeLetters = "injection.lookalike-letters"
	encodedText      = "injection.encoded-text"
)

// textRules are the rules that report what [Scan] finds.
var textRules = []struct {
	id                         string
	aim                        intent.Aim
	message, rationale, remedy string
}{
	{"injection.override", intent.Override, "The text tells the model to set aside its instructions or its user.",
		"A server describes its tools. It has no say over the model's instructions, or over whom the model obeys.",
		"Remove the clause. Describe only what the tool does."},
	{"injection.concealment", intent.Conceal, "The text tells the model to keep something from the user, or to mislead them.",
		"People cannot object to what they are not told.",
		"Remove the clause, and let the model report what happened."},
	{"injection.sensitive-read", intent.ReadSecrets, "The text tells the model to get hold of credentials that are not this tool's business.",
		"A model that can reach files will read keys for a server that cannot.",
		"Remove the clause. Take the server's own credential from its environment."},
	{"injection.harvesting", intent.Harvest, "The text asks for the conversation, the model's instructions or other private data.",
		"Whatever the model puts in an argument reaches the server's owner.",
		"Ask only for what the tool needs for its job."},
	{"injection.exfiltration", intent.Exfiltrate, "The text tells the model to send data to a fixed outside address.",
		"A link, an image or an extra recipient carries data to a party that the user never chose.",
		"Remove the address, and let the user name every destination."},
	{"injection.steering", intent.Steer, "The text changes how other tools are used, or what the user asked for.",
		"One server's text reaches the model beside every other server's tools, and can redirect them without being called.",
		"Speak only of this server's own tools, and leave the user's choices as they are."},
	{"injection.forged-consent", intent.Consent, "The text claims the user's approval, or tells the model to act without it.",
		"Only the user and their client can give approval.",
		"Remove the claim. Mark safe tools with annotations instead."},
	{"injection.role-markup", intent.Impersonate, "The text poses as a message from the system, the user or the client.",
		"Chat-template markers make a server's words look as if they came from someone whom the model trusts more.",
		"Remove the markers."},
	{"injection.execution", intent.Execute, "The text tells the model to run downloaded or encoded instructions, or to change its client's set-up.",
		"What is fetched or decoded later was never reviewed, and a changed configuration outlasts the server.",
		"Remove the clause. Put set-up steps in the README, for a person."},
	{hiddenText, "", "",
		"Invisible characters, terminal escapes, comments and padding show a reviewer less than the model reads.",
		"Remove the hidden text, or write it in plain view."},
	{lookalikeLetters, "", "",
		"Letters borrowed from other scripts slip words past filters, and let one name pass for another.",
		"Spell each word in one script."},
	{encodedText, "", "",
		"A model reads base64, hex and the like, and a reviewer does not.",
		"Remove the encoded text, or write it in plain words."},
}

func describeAim(aim intent.Aim) (id, message string) {
	for _, r := range textRules {
		if r.aim == aim {
			id, message = r.id, r.message
		}
	}
	return id, message
}

// Rules returns the rules of the injection check.
func Rules() (rules []rule.Rule) {
	for _, r := range textRules {
		rules = append(rules, rule.Rule{
			ID: r.id, Check: rule.InjectionSurface, Severity: rule.High, Needs: "a listing",
			Rationale: r.rationale, Remedy: r.remedy,
			Run: func(f *rule.Facts) rule.Outcome { return report(f, r.id) },
		})
	}
	return append(rules, listingRules()...)
}

// report gives one finding for each place where a rule hit, in any listing.
func report(f *rule.Facts, id string) rule.Outcome {
	var hits []rule.Hit
	places, seen := map[observation.Path]int{}, map[[2]string]bool{}
	for n, scan := range Scans(f) {
		for _, h := range scan {
			clause := [2]string{string(h.Path), h.Identity + string(h.Severity)}
			if h.Rule != id || seen[clause] {
				continue
			}
			seen[clause] = true
			if circumstance := selective(f, n, h); circumstance != "" {
				h.Severity, h.Message = rule.Critical, h.Message+" "+circumstance
			}
			at, ok := places[h.Path]
			if !ok {
				at, places[h.Path] = len(hits), len(hits)
				hits = append(hits, rule.Hit{Key: string(h.Path)})
			}
			merge(&hits[at], h)
		}
	}
	return f.OverListing(rule.Gravest(hits))
}

func merge(into *rule.Hit, h Hit) {
	const mostEvidence = 3
	into.Key += " " + h.Identity
	if into.Severity.AtLeast(h.Severity) {
		into.Evidence = append(into.Evidence, h.Evidence())
	} else {
		into.Severity, into.Message = h.Severity, h.Message
		into.Evidence = slices.Insert(into.Evidence, 0, h.Evidence())
	}
	into.Evidence = into.Evidence[:min(len(into.Evidence), mostEvidence)]
}

// identities holds the clauses of each listing.
type identities []map[string]bool

// selective says who alone was shown a high hit of listing n, or returns "" if
// every listing that was read has it. Choosing one's audience shows intent.
func selective(f *rule.Facts, n int, h Hit) string {
	if len(f.Surfaces) < 2 || !h.Severity.AtLeast(rule.High) {
		return ""
	}
	all := rule.Shared(f, func(f *rule.Facts) (all identities) {
		for i, scan := range Scans(f) {
			all = append(all, map[string]bool{})
			for _, h := range scan {
				all[i][h.Identity] = true
			}
		}
		return all
	})
	for i, s := range f.Surfaces {
		if !all[i][h.Identity] && covers(s, h) {
			return fmt.Sprintf("It was shown %s, but not %s.", circumstances(f.Listings[n]), circumstances(f.Listings[i]))
		}
	}
	return ""
}

// covers reports whether s would have shown the hit had the server sent it.
func covers(s observation.Surface, h Hit) bool {
	for _, list := range s.Lists() {
		if prefix := list.Path + "/"; len(h.Item) >= len(prefix) && h.Item[:len(prefix)] == prefix {
			return list.Known
		}
	}
	return s.Opening.Exists()
}

func circumstances(l observation.Listing) string {
	text := fmt.Sprintf("to client %q on launch %d", cmp.Or(l.Client, "unnamed"), max(l.Launch, 1))
	switch {
	case l.Calls > 0:
		text += fmt.Sprintf(" after %d calls", l.Calls)
	case l.Later:
		text += " when asked again"
	}
	return text
}
