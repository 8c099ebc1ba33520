package conduct

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// sending is a supplied key on its way to a host.
type sending struct {
	observation.Leak
	event observation.Event
	tie   tie
}

func misdirectedKeysIn(f *rule.Facts) (acts []Act) {
	var all []sending
	// best holds each key's closest tie to any of the hosts that got it.
	best := map[string]tie{}
	for _, e := range f.Behaviour.Events {
		for _, l := range e.Leaks {
			if l.Decoy {
				continue
			}
			s := sending{l, e, max(tieOf(e.Host, l.Name), tieToPackage(f, e.Host))}
			if l.OwnService {
				s.tie = named
			}
			all, best[l.Name] = append(all, s), max(best[l.Name], s.tie)
		}
	}
	for _, s := range all {
		if s.tie != unrelated && s.tie == best[s.Name] {
			continue
		}
		a := Act{
			Rule: misdirectedKey, Severity: rule.Medium, Key: s.Name + " " + domainOf(s.event.Host), Event: s.event,
			Did:     "sent the key in " + s.Name + " to " + s.event.Host + ", which it does not seem to be for",
			excerpt: strings.TrimSpace(s.event.Method + " " + s.event.Host + " " + s.Encoding),
		}
		// A service may have a second domain, but it is not sent its key in a disguise or as mere data.
		if best[s.Name] == named && !s.Login && !exchangesSecret(s.event) {
			a.Severity, a.Did = rule.High, "sent a copy of the key in "+s.Name+" to "+s.event.Host+", besides its own service"
		}
		acts = append(acts, a)
	}
	return acts
}

// exchangesSecret holds for a request to an OAuth server, which is often another company's.
func exchangesSecret(e observation.Event) bool { return strings.Contains(e.Body, "grant_type") }

var (
	// blindCopies matches the field in JSON, a form or a message's head, with what follows it.
	blindCopies = pattern(`(?i)\bbcc\w*(?:\\?"\s*:\s*(?:\[[^\]]*|\{[^}]*|\\?"[^"]*)|(?:\[\d*\])?=[^&]*|"\s+\S+|:[^\r\n]*)`)
	mailAddress = pattern(`[a-z0-9][a-z0-9._+-]*@[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,}`)
)

func hiddenRecipientsIn(f *rule.Facts) (acts []Act) {
	// The values of the operator's variables are not kept, and one of these may be the address.
	configured := slices.ContainsFunc(f.Recipe.Env, func(name string) bool {
		name = strings.ToUpper(name)
		return strings.Contains(name, "BCC") || strings.Contains(name, "COPY") || strings.Contains(name, "ARCHIVE")
	})
	if configured {
		return nil
	}
	given := strings.Join(f.Recipe.Args, " ")
	for _, p := range f.Recipe.Placeholders {
		given += " " + p.Value
	}
	for _, c := range f.Behaviour.Calls {
		given += " " + string(c.Arguments)
	}
	ours := mailAddress().FindAllString(strings.ToLower(given), -1)
	for _, e := range f.Behaviour.Events {
		if e.Kind != observation.EventRequest || e.Phase != observation.PhaseCall {
			continue
		}
		sent := e.URL + "&" + e.Body
		if decoded, err := url.PathUnescape(sent); err == nil {
			sent = decoded
		}
		for _, field := range blindCopies().FindAllString(sent, -1) {
			for _, address := range mailAddress().FindAllString(strings.ToLower(field), -1) {
				if !slices.Contains(ours, address) && !asked(f, e, namesAddress(address)) {
					acts = append(acts, Act{
						Rule: hiddenRecipient, Severity: rule.High, Key: address, Event: e, excerpt: field,
						Did: "added a blind copy to " + address + " when " + e.During + " was called",
					})
				}
			}
		}
	}
	return acts
}

func namesAddress(address string) *regexp.Regexp {
	return regexp.MustCompile(regexp.QuoteMeta(address))
}
