package trust

import (
	"maps"
	"slices"
	"time"
)

// npm's tags other than latest, such as next, decide only which release a guard starts.

// maxTags bounds how many of a package's tags are followed, since its publisher can make any number.
const maxTags = 200

// noteNamedTag moves a tag, unless a later answer has been heard already. With no version, the tag is gone.
func (h *History) noteNamedTag(tag, version string, askedAt time.Time) {
	moves, followed := h.namedTags[tag]
	if !followed && len(h.namedTags) >= maxTags {
		return
	}
	last := lastFact(moves, func(Fact) bool { return true })
	if version != last.Version && !h.overtakes(last, askedAt) {
		h.Add(Fact{Kind: NamedTag, Tag: tag, Version: version, At: askedAt})
	}
}

// overtakes reports whether a fact is later than an answer. One from the future was
// heard before the clock was set back.
func (h *History) overtakes(f Fact, askedAt time.Time) bool {
	return askedAt.Before(f.At) && !f.At.After(h.now)
}

// noteOfferedTags moves the tags that are followed, and follows those that name a probed release.
func (h *History) noteOfferedTags(offer Offer) {
	if offer.Tags == nil {
		return
	}
	for _, tag := range slices.Sorted(maps.Keys(h.namedTags)) {
		h.noteNamedTag(tag, offer.Tags[tag], offer.AskedAt)
	}
	for _, tag := range slices.Sorted(maps.Keys(offer.Tags)) {
		if version := offer.Tags[tag]; h.release(version) != nil {
			h.noteNamedTag(tag, version, offer.AskedAt)
		}
	}
}

// releasesTagged returns the standing of the release that a tag names, and then of those that it named before.
func (h *History) releasesTagged(tag string) []Standing {
	var holders []Standing
	seen := map[string]bool{}
	for _, move := range slices.Backward(h.namedTags[tag]) {
		if move.Version == "" {
			break
		}
		if !seen[move.Version] {
			holders = append(holders, h.Standing(move.Version))
		}
		seen[move.Version] = true
	}
	return holders
}
