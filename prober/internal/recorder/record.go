package recorder

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Log gathers the listings and quirks of a probe's sessions into its observation.
type Log struct {
	Observation *observation.Observation
	digests     []string
}

// Add records a listing, unless an earlier one is equal to it in meaning.
func (l *Log) Add(listing observation.Listing) {
	o := l.Observation
	if len(o.Listings) > 0 {
		// Digests wait for a second listing, which a plain probe never has.
		for _, earlier := range o.Listings[len(l.digests):] {
			l.digests = append(l.digests, earlier.Manifest.Parse().Digest())
		}
		digest := listing.Manifest.Parse().Digest()
		if slices.Contains(l.digests, digest) {
			return
		}
		l.digests = append(l.digests, digest)
	}
	o.Listings = append(o.Listings, listing)
}

// AddLater records what a deep probe read after the first listing. Its failure
// does not undo the first, and the part that arrived is still evidence.
func (l *Log) AddLater(listing observation.Listing, err error) {
	if len(listing.Manifest.Tools.Pages) > 0 || err == nil {
		l.Add(listing)
	}
	if err != nil {
		l.Note(observation.Quirk{Kind: "deep_incomplete", Detail: err.Error()})
	}
}

// Note records quirks, one of each kind.
func (l *Log) Note(quirks ...observation.Quirk) {
	o := l.Observation
	for _, q := range quirks {
		if !slices.ContainsFunc(o.Quirks, func(have observation.Quirk) bool { return have.Kind == q.Kind }) {
			o.Quirks = append(o.Quirks, q)
		}
	}
}
