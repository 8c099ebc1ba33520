package recorder

import (
	"context"
	"reflect"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Log gathers the listings and quirks of a probe's sessions into its observation.
type Log struct {
	Observation *observation.Observation
	// Values bounds the JSON values of the listings that follow the first.
	Values  int
	values  int
	digests []string
}

// Add records that a client was shown a listing. The listing itself is kept
// unless an earlier one is equal to it in meaning.
func (l *Log) Add(listing observation.Listing) {
	o := l.Observation
	at := l.find(listing.Manifest)
	if at < 0 {
		for _, list := range listing.Manifest.Lists() {
			for _, page := range list.Pages {
				_, values := observation.Measure(page)
				l.values += values
			}
		}
		if len(o.Listings) > 0 && l.values > l.Values {
			l.AddLater(observation.Listing{Client: listing.Client, Later: listing.Later}, tooManyValues(l.Values))
			return
		}
		at, o.Listings = len(o.Listings), append(o.Listings, listing)
	}
	l.asked(listing, at)
}

func (l *Log) asked(listing observation.Listing, at int) {
	o, asking := l.Observation, observation.Asking{Client: listing.Client, Later: listing.Later, Listing: at}
	if !slices.Contains(o.Askings, asking) {
		o.Askings = append(o.Askings, asking)
	}
}

// find returns the index of the listing that means the same as m, or -1.
func (l *Log) find(m observation.Manifest) int {
	listings := l.Observation.Listings
	// Most servers repeat themselves to the byte, which spares parsing.
	same := slices.IndexFunc(
		listings,
		func(other observation.Listing) bool { return reflect.DeepEqual(other.Manifest, m) },
	)
	if same >= 0 || len(listings) == 0 {
		return same
	}
	for _, earlier := range listings[len(l.digests):] {
		l.digests = append(l.digests, earlier.Manifest.Parse().Digest())
	}
	return slices.Index(l.digests, m.Parse().Digest())
}

// AddLater records what a probe read after the first listing. Its failure does
// not undo the first, and the part that arrived is still evidence.
func (l *Log) AddLater(listing observation.Listing, err error) {
	if len(listing.Manifest.Tools.Pages) > 0 || err == nil {
		l.Add(listing)
	} else {
		l.asked(listing, -1)
	}
	if err != nil {
		l.Note(observation.Quirk{Kind: "deep_incomplete", Detail: err.Error()})
	}
}

// AddApps records what a client that declares MCP Apps was shown, or why it was shown no more.
func (l *Log) AddApps(m observation.Manifest, err error) {
	listing := observation.Listing{Client: observation.AppsClient, Launch: 2, Apps: true, Manifest: m}
	if len(m.Tools.Pages) > 0 || err == nil {
		l.Add(listing)
	}
	if err != nil {
		l.asked(listing, -1)
		l.Note(observation.Quirk{Kind: "apps_incomplete", Detail: err.Error()})
	}
}

// Repeat lists again in the first session, which is how a number that changes by
// itself is told from one that was changed. It is no loss if that fails.
func (l *Log) Repeat(ctx context.Context, s *Session) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if again, err := s.List(ctx); err == nil {
		l.Add(observation.Listing{Client: s.config.Client.Name, Launch: 1, Later: true, Manifest: again})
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
