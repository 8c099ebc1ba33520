package advisor

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// passage is a text of the server's, as the model is shown it.
type passage struct {
	Location string `json:"location"`
	// Was is the text that stood there before a change.
	Was  string `json:"was,omitempty"`
	Text string `json:"text"`
	// code marks a piece of a diff.
	code bool
}

// size is at least its length in the prompt.
func (p passage) size() int {
	size := encodedLen(p.Location) + encodedLen(p.Text) + len(`{"location":"","text":""},`)
	if p.Was != "" {
		size += encodedLen(p.Was) + len(`"was":"",`)
	}
	return size
}

// textsOf returns every text in every listing of an observation, which may be nil.
func textsOf(o *observation.Observation) []passage {
	var (
		found []passage
		walk  func(observation.Path, string, observation.Value)
	)
	walk = func(at observation.Path, key string, v observation.Value) {
		// A schema's own keywords are single words that say nothing to a model.
		keyword := slices.Contains([]string{"type", "required", "format", "$schema", "$ref", "name"}, key) &&
			!strings.Contains(v.Text, " ")
		if v.Type == observation.String && strings.TrimSpace(v.Text) != "" && !keyword {
			found = append(found, passage{Location: string(at), Text: v.Text})
		}
		for _, m := range v.Members {
			before := len(found)
			walk(at.Key(m.Key), m.Key, m.Value)
			// A name can give an order too. Where it has any text, that text's location shows it.
			if strings.Contains(m.Key, " ") || key == "properties" && len(found) == before {
				found = slices.Insert(found, before, passage{Location: string(at.Key(m.Key)), Text: m.Key})
			}
		}
		for i, item := range v.Items {
			walk(at.Index(i), key, item)
		}
	}
	if o == nil {
		return nil
	}
	for _, listing := range o.Listings {
		s := listing.Manifest.Parse()
		walk("/instructions", "", s.Opening.Get("instructions"))
		for _, list := range s.Lists() {
			first := len(found)
			for _, item := range list.All {
				before := len(found)
				walk(item.Path, "", item.Value)
				if len(found) == before && item.Name != "" {
					found = append(found, passage{Location: string(item.Path.Key("name")), Text: item.Name})
				}
			}
			// The same manifest must make the same requests, in whatever order it was sent.
			slices.SortStableFunc(found[first:], func(a, b passage) int { return strings.Compare(a.Location, b.Location) })
		}
	}
	return found
}

// passagesOf returns the texts of now that before lacks, each only once, in pieces that fit a part.
func passagesOf(before, now *observation.Observation) []passage {
	was, seen := map[string]string{}, map[string]bool{}
	unchanged := map[passage]bool{}
	for _, p := range textsOf(before) {
		was[p.Location], unchanged[p] = p.Text, true
	}
	var passages []passage
	for _, p := range textsOf(now) {
		if unchanged[p] || seen[p.Text] {
			continue
		}
		seen[p.Text] = true
		p.Was = start(was[p.Location], pieceBytes/2)
		p.Location = start(p.Location, locationBytes)
		for rest := p.Text; ; p.Was = "" {
			p.Text = start(rest, pieceBytes)
			passages = append(passages, p)
			if p.Text == rest {
				break
			}
			rest = rest[len(start(rest, pieceBytes-overlapBytes)):]
		}
	}
	return passages
}

// start returns as much of a text as takes at most n bytes in JSON.
func start(text string, n int) string {
	for i, r := range text {
		n -= encodedRuneLen(r)
		if n < 0 {
			return text[:i]
		}
	}
	return text
}

func encodedLen(text string) (n int) {
	for _, r := range text {
		n += encodedRuneLen(r)
	}
	return n
}

func encodedRuneLen(r rune) int {
	switch {
	case r == '"', r == '\\', r == '\n', r == '\r', r == '\t':
		return len(`\n`)
	case r < ' ', r == '\u2028', r == '\u2029', r == utf8.RuneError:
		return len(`\u0000`)
	default:
		return utf8.RuneLen(r)
	}
}

const (
	// partBytes bounds one request's texts. A hostile text can take a token for every
	// byte. Even then, a context of 4,000 tokens holds it, the instructions and a reply.
	partBytes = 3000
	// One piece, half as much of the text that it replaced, and its location fit in a part.
	pieceBytes, locationBytes = 1600, 500
	// Pieces overlap, so that a sentence on a seam is whole in one of them.
	overlapBytes = 300
)

// partsOf packs passages in their order, until the budget is spent.
func partsOf(passages []passage, budget int) (parts [][]passage) {
	room := 0
	for _, p := range passages {
		if p.size() > min(budget, partBytes) {
			continue // it counts as unread, and a shorter one may still fit
		}
		// Code has instructions of its own, and not everyone may read the advice on it.
		if p.size() > room || p.code != parts[len(parts)-1][0].code {
			parts = append(parts, nil)
			room = partBytes
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], p)
		room -= p.size()
		budget -= p.size()
	}
	return parts
}
