package rule

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Excerpt makes text fit for [Evidence]: secrets are redacted, and a long text
// is cut down to the surroundings of match. The match returned is part of the
// excerpt, or empty.
func Excerpt(text, match string) (excerpt, within string) {
	const longest, lead = 300, 60
	text, match = observation.RedactSecrets(text), observation.RedactSecrets(match)
	match = strings.ToValidUTF8(match[:min(len(match), longest-lead)], "")
	if len(text) > longest {
		start := max(0, strings.Index(text, match)-lead)
		end := min(len(text), start+longest)
		cut := strings.ToValidUTF8(text[start:end], "")
		if start > 0 {
			cut = "…" + cut
		}
		if end < len(text) {
			cut += "…"
		}
		text = cut
	}
	if !strings.Contains(text, match) {
		match = ""
	}
	return text, match
}

// Gravest keeps a report short: it returns the few dozen gravest hits. The last
// stands for those left out, so waiving it cannot hide a change among them.
func Gravest(hits []Hit) []Hit {
	const most = 24
	if len(hits) <= most {
		return hits
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return b.Severity.Rank() - a.Severity.Rank() })
	rest := sha256.New()
	for _, h := range hits[most-1:] {
		// Only the facts count, and not how they are explained.
		facts := make([]struct{ location, excerpt, match string }, len(h.Evidence))
		for i, e := range h.Evidence {
			facts[i].location, facts[i].excerpt, facts[i].match = e.Location, e.Excerpt, e.Match
		}
		_, _ = fmt.Fprintf(rest, "%q %q", h.Key, facts)
	}
	last := &hits[most-1]
	last.Key, last.Shared = fmt.Sprintf("%x", rest.Sum(nil)), Identity{}
	last.Message += fmt.Sprintf(" There are %d more like it.", len(hits)-most)
	return hits[:most]
}

// OverListing is the outcome of a rule that read whatever was listed. It has
// run only if the whole tool list was there to read.
func (f *Facts) OverListing(hits []Hit) Outcome {
	if !f.Surface().Tools.Known {
		return Outcome{Hits: hits}
	}
	return Found(hits...)
}
