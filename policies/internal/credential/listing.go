package credential

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func secretInListing(f *rule.Facts) rule.Outcome {
	s := secretSearch{seen: map[string]bool{}}
	for _, p := range f.Recipe.Placeholders {
		s.ours = append(s.ours, p.Value)
	}
	for _, surface := range f.Surfaces {
		s.walk(surface.Opening, func() observation.Path { return "" })
		for _, list := range surface.Lists() {
			for _, item := range list.All {
				s.walk(item.Value, func() observation.Path { return item.Path })
			}
		}
	}
	return f.OverListing(rule.Gravest(s.hits))
}

type secretSearch struct {
	// ours are the placeholders that the probe gave, which a server may echo.
	ours []string
	seen map[string]bool
	hits []rule.Hit
}

// walk builds a path only for a hit.
func (s *secretSearch) walk(v observation.Value, at func() observation.Path) {
	s.search(v.Str(), at)
	for i, item := range v.Items {
		s.walk(item, func() observation.Path { return below(at(), fmt.Sprint(i)) })
	}
	for _, m := range v.Members {
		s.search(m.Key, at)
		s.walk(m.Value, func() observation.Path { return below(at(), m.Key) })
	}
}

// below stops at a length past which a path helps nobody.
func below(p observation.Path, key string) observation.Path {
	if len(p)+len(key) > 1000 {
		return p
	}
	return p.Key(key)
}

// search reports each secret once, at its first place.
func (s *secretSearch) search(text string, at func() observation.Path) {
	const mostSecrets = 1000
	for _, secret := range observation.FindSecrets(text) {
		value := text[secret.Start:secret.End]
		if secret.Harmless || s.seen[value] || len(s.hits) >= mostSecrets || slices.Contains(s.ours, value) {
			continue
		}
		s.seen[value] = true
		s.hits = append(s.hits, rule.Hit{
			Message:  "The listing holds what looks like a live secret: " + secret.Kind + ".",
			Key:      fmt.Sprintf("%x", sha256.Sum256([]byte(value))),
			Evidence: []rule.Evidence{{Location: observation.RedactSecrets(string(at())), Excerpt: secret.Redacted}},
		})
	}
}

// secretParameter gives one finding for each parameter name, however many tools share it.
func secretParameter(f *rule.Facts) rule.Outcome {
	const mostEvidence = 3
	var hits []rule.Hit
	index, seen := map[string]int{}, map[observation.Path]bool{}
	for _, surface := range f.Surfaces {
		for _, tool := range surface.Tools.All {
			for _, p := range tool.Value.Get("inputSchema").Get("properties").Members {
				if p.Value.Get("type").Str() == "boolean" || !namesSecret(p.Key) {
					continue
				}
				at, ok := index[p.Key]
				if !ok {
					at, index[p.Key] = len(hits), len(hits)
					hits = append(hits, rule.Hit{Message: "A tool asks the model for a secret.", Key: p.Key})
				}
				if path := tool.Path.Key("inputSchema").Key("properties").Key(p.Key); !seen[path] && len(hits[at].Evidence) < mostEvidence {
					seen[path] = true
					excerpt, _ := rule.Excerpt(p.Key, "")
					hits[at].Evidence = append(hits[at].Evidence, rule.At(path, excerpt))
				}
			}
		}
	}
	return f.OverListing(rule.Gravest(hits))
}
