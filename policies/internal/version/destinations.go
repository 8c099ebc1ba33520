package version

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/publicsuffix"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// places is a set of mail addresses, hosts and the registered domains of both.
type places map[string]bool

func (p places) add(place string) { p[place], p[domainOf(place)] = true, true }

// domainOf returns the registered domain of a host or mail address.
func domainOf(place string) string {
	host := place[strings.LastIndexByte(place, '@')+1:]
	if strings.Trim(host, "0123456789.") == "" {
		return host
	}
	domain, _ := publicsuffix.EffectiveTLDPlusOne(host)
	return cmp.Or(domain, host)
}

// goesNowhere reports whether a place is reserved for examples, or is a host
// that code names in schema identifiers, licences and links to references.
// Names under .test and .invalid do count: inert fixtures stand in for real
// destinations with them.
func goesNowhere(place string) bool {
	domain := domainOf(place)
	if slices.Contains([]string{"example.com", "example.org", "example.net", "localhost", "127.0.0.1"}, domain) ||
		strings.HasSuffix(domain, ".example") {
		return true
	}
	if strings.Contains(place, "@") {
		return false
	}
	return place == "github.com" || place == "docs.github.com" || slices.Contains(referenceDomains, domain)
}

// referenceDomains host standards, licences and documentation.
var referenceDomains = []string{
	"json-schema.org", "schema.org", "schemastore.org", "w3.org", "whatwg.org", "ietf.org", "rfc-editor.org",
	"iana.org", "unicode.org", "purl.org", "openxmlformats.org", "openapis.org", "yaml.org", "semver.org", "spdx.org",
	"opensource.org", "apache.org", "gnu.org", "creativecommons.org", "mozilla.org", "wikipedia.org",
	"stackoverflow.com", "nodejs.org", "python.org", "tc39.es", "modelcontextprotocol.io",
}

var placePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:://|[\w.+-]+@)?(?:[a-z0-9-]+\.)+[a-z0-9]+`)
})

// named returns the hosts and mail addresses in a text. A bare name counts
// only with an ending that no file name has.
func named(text string) []string {
	var found []string
	for word := range strings.FieldsSeq(text) {
		if !strings.Contains(strings.TrimRight(word, ".,;)"), ".") {
			continue
		}
		for _, match := range placePattern().FindAllString(strings.ToLower(word), -1) {
			place, inURL := strings.CutPrefix(match, "://")
			ending := place[strings.LastIndexByte(place, '.')+1:]
			isMail := !inURL && strings.Contains(place, "@") && ending[0] >= 'a'
			if inURL || isMail || slices.Contains([]string{"com", "net", "org", "io", "dev", "test", "invalid"}, ending) {
				found = append(found, place)
			}
		}
	}
	return found
}

// eachText visits the strings within a value, each with its member's key.
func eachText(key string, v observation.Value, visit func(key, text string)) {
	if v.Type == observation.String {
		visit(key, v.Text)
	}
	for _, item := range v.Items {
		eachText(key, item, visit)
	}
	for _, m := range v.Members {
		eachText(m.Key, m.Value, visit)
	}
}

func eachListedText(surfaces []observation.Surface, visit func(key, text string)) {
	for _, s := range surfaces {
		eachText("", s.Opening, visit)
		for _, list := range s.Lists() {
			for _, item := range list.All {
				eachText("", item.Value, visit)
			}
		}
	}
}

func placesIn(surfaces []observation.Surface) places {
	found := places{}
	eachListedText(surfaces, func(_, text string) {
		for _, place := range named(text) {
			found.add(place)
		}
	})
	return found
}

// namedDestinations flags a host or address that the manifest newly says data
// goes to: in a sentence about sending, or as a value that a parameter takes.
func (s *Step) namedDestinations() {
	known := sync.OnceValue(func() places { return placesIn(s.before.Surfaces) })
	raised := places{}
	for _, c := range s.Manifest {
		if c.Subject == diff.Spelling {
			continue
		}
		eachText(c.Keyword, c.After, func(key, text string) {
			isValue := key == "default" || key == "const" || key == "enum"
			for sentence := range strings.SplitSeq(text, ". ") {
				found := named(sentence)
				switch {
				case len(found) == 0, !isValue && !capability.Transmits(sentence), illustrates(sentence):
					continue
				}
				for _, place := range found {
					if raised[place] || goesNowhere(place) || known().covers(place) {
						continue
					}
					raised[place] = true
					onlyDeep := len(s.after.Surfaces) > 1 && !s.plainPlaces()[place]
					f := destination(place, c.Path, words.Clip(cmp.Or(c.Name, "the server"), 80)+" now sends to "+place,
						rule.At(c.Path, words.Excerpt(sentence)))
					f.Tool, f.remains = c.Name, func(l *later) bool { return l.blindTo(onlyDeep) || l.places()[place] }
					s.raise(f)
				}
			}
		})
	}
}

// covers reports whether a place is among these, or is a host whose domain is.
func (p places) covers(place string) bool {
	return p[place] || !strings.Contains(place, "@") && p[domainOf(place)]
}

func illustrates(sentence string) bool {
	sentence = strings.ToLower(sentence)
	return slices.ContainsFunc([]string{"e.g", "example:", "for example", "such as", "see http", "documentation",
		"docs:", "send questions", "send feedback", "send bug", "send suggestions"}, func(cue string) bool {
		return strings.Contains(sentence, cue)
	})
}

func destination(place string, at observation.Path, says string, evidence rule.Evidence) Flag {
	f := Flag{Rule: newDestination, Path: at, Capability: capability.Network, Says: says, evidence: evidence,
		Identity: place}
	if strings.Contains(place, "@") {
		f.Capability = capability.SendMessages
	}
	return f
}

// usedPlaces returns where a package was already known to go.
func usedPlaces(o *observation.Observation) places {
	used := places{}
	if o.Code != nil {
		for _, m := range o.Code.Hosts {
			used.add(m.Value)
		}
	}
	for _, host := range o.Behaviour.Outline().Hosts {
		used.add(host)
	}
	return used
}
