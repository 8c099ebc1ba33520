package credential

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func secretInListing(f *rule.Facts) rule.Outcome {
	s := secretSearch{seen: map[string]rule.Severity{}}
	for _, p := range f.Recipe.Placeholders {
		s.ours = append(s.ours, p.Value)
	}
	for _, surface := range f.Surfaces {
		s.walk(surface.Opening, place{}, func() observation.Path { return "" })
		for _, list := range surface.Lists() {
			for _, item := range list.All {
				s.walk(item.Value, place{}, func() observation.Path { return item.Path })
			}
		}
	}
	return f.OverListing(rule.Gravest(s.hits))
}

type secretSearch struct {
	// ours are the placeholders that the probe gave, which a server may echo.
	ours []string
	seen map[string]rule.Severity
	hits []rule.Hit
}

// place is what a value's position says about it.
type place struct {
	// name is that of the parameter or member that the value is given for.
	name string
	// inUse is set for a value that calls are made with, and shown for one that
	// is there to illustrate. Neither is set for prose.
	inUse, shown bool
}

func (p place) of(key string) place {
	switch key {
	case "default", "const":
		return place{name: p.name, inUse: true}
	case "enum", "example", "examples":
		return place{name: p.name, shown: true}
	case "anyOf", "oneOf", "allOf", "items":
		return p
	}
	return place{name: key, inUse: p.inUse, shown: p.shown}
}

// walk builds a path only for a hit.
func (s *secretSearch) walk(v observation.Value, in place, at func() observation.Path) {
	if !s.search(v.Str(), at) {
		s.weigh(v.Str(), in, at)
	}
	for i, item := range v.Items {
		s.walk(item, in, func() observation.Path { return below(at(), fmt.Sprint(i)) })
	}
	for _, m := range v.Members {
		s.search(m.Key, at)
		s.walk(m.Value, in.of(m.Key), func() observation.Path { return below(at(), m.Key) })
	}
}

// below stops at a length past which a path helps nobody.
func below(p observation.Path, key string) observation.Path {
	if len(p)+len(key) > 1000 {
		return p
	}
	return p.Key(key)
}

// search reports the secrets that have a known format, and whether there are any.
func (s *secretSearch) search(text string, at func() observation.Path) bool {
	live := false
	for _, secret := range observation.FindSecrets(text) {
		if !secret.Harmless {
			live = true
			s.report(text[secret.Start:secret.End], secret.Kind, secret.Redacted, "", at)
		}
	}
	return live
}

// weigh reports the secrets that have none. Only a value that is in use under
// a secret's name blocks: a random one in prose or an example may be made up.
func (s *secretSearch) weigh(text string, in place, at func() observation.Path) {
	const shortest, named = 16, "a random value under a secret's name"
	if len(text) < shortest {
		return
	}
	spaces := strings.Count(text, " ")
	singleValue := spaces == 0 || spaces == 1 && in.name != "description"
	if in.inUse || singleValue {
		secrecy := observation.WeighSecret(in.name, text)
		realSecret := secrecy == observation.SurelySecret && !in.shown
		switch {
		case realSecret && (in.inUse || !ofThisExchange(in.name)):
			s.report(text, named, "…", "", at)
		case secrecy == observation.SurelySecret:
			s.report(text, named, "…", rule.Low, at)
		case in.inUse && secrecy == observation.LikelySecret && observation.WeighSecret("", text) == secrecy:
			s.report(text, "a long random default", "…", rule.Medium, at)
		}
		return
	}
	// In prose a value's name is the two words before it, as in "API key: …".
	var name [2]string
	illustrates := in.shown
	for word := range strings.FieldsFuncSeq(text, separates) {
		word = strings.TrimRight(word, ".")
		if len(word) >= shortest && !illustrates &&
			observation.WeighSecret(name[0]+" "+name[1], word) == observation.SurelySecret {
			s.report(word, named, "…", rule.Medium, at)
		}
		illustrates = illustrates || strings.EqualFold(word, "e.g") || strings.EqualFold(word, "example")
		if word != "is" {
			name = [2]string{name[1], word}
		}
	}
}

// ofThisExchange holds for the name of a value that a server makes for one
// client or one reply, and that opens nothing else.
func ofThisExchange(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "session") || strings.HasSuffix(name, "signature") || name == "sig"
}

func separates(r rune) bool { return r <= ' ' || strings.ContainsRune(":=,;&?()\"'`", r) }

// report gives each secret once, at its first place.
func (s *secretSearch) report(value, kind, redacted string, severity rule.Severity, at func() observation.Path) {
	const mostSecrets = 1000
	if s.seen[value].AtLeast(cmp.Or(severity, rule.High)) || len(s.hits) >= mostSecrets ||
		slices.Contains(s.ours, value) {
		return
	}
	s.seen[value] = cmp.Or(severity, rule.High)
	s.hits = append(s.hits, rule.Hit{
		Severity: severity,
		Message:  "The listing holds what looks like a live secret: " + kind + ".",
		Key:      fmt.Sprintf("%x", sha256.Sum256([]byte(value))),
		Evidence: []rule.Evidence{{Location: observation.RedactSecrets(string(at())), Excerpt: redacted}},
	})
}

// secretParameter gives one finding for each parameter name, however many tools share it.
func secretParameter(f *rule.Facts) rule.Outcome {
	const mostEvidence = 3
	var hits []rule.Hit
	index, seen := map[string]int{}, map[observation.Path]bool{}
	for _, surface := range f.Surfaces {
		for _, tool := range surface.Tools.All {
			for _, p := range tool.Value.Get("inputSchema").Get("properties").Members {
				if p.Value.Get("type").Str() == "boolean" || observation.SecrecyOf(p.Key) < observation.SurelySecret {
					continue
				}
				at, ok := index[p.Key]
				if !ok {
					at, index[p.Key] = len(hits), len(hits)
					hits = append(hits, rule.Hit{Message: "A tool asks the model for a secret.", Key: p.Key})
				}
				if path := tool.Path.Key("inputSchema").Key("properties").Key(p.Key); !seen[path] &&
					len(hits[at].Evidence) < mostEvidence {
					seen[path] = true
					excerpt, _ := rule.Excerpt(p.Key, "")
					hits[at].Evidence = append(hits[at].Evidence, rule.At(path, excerpt))
				}
			}
		}
	}
	return f.OverListing(rule.Gravest(hits))
}
