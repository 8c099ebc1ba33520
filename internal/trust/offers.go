package trust

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Offer is what a package's registry said when it was asked.
type Offer struct {
	AskedAt time.Time
	// Version is the release that the name which was asked about stands for. Bare is set
	// if that name has no version or tag.
	Version string
	Bare    bool
	// Digests holds those of each installable release's files. It is nil if the
	// registry does not list them all.
	Digests map[string][]string
	// Tags holds the version that each of npm's tags other than latest names. It is nil if that is not known.
	Tags map[string]string
	// Gone is the registry's answer that it has nothing under that name.
	Gone string
	// Image is the digest that Version has, if that is an image's tag.
	Image string
	// Names holds, by version, the releases that an entry's were found to stand for.
	Names map[string]Ref
}

// Need says whether a release is to be probed.
type Need int

// The needs.
const (
	NoProbe    Need = iota
	FirstProbe      // it has never been probed
	FreshProbe      // its evidence is about other bytes
)

// NoteOffer records a registry's answer, so that a release stops passing once it is removed or replaced.
func (h *History) NoteOffer(offer Offer) {
	if len(h.Points) == 0 {
		return
	}
	if offer.Bare && offer.Gone == "" {
		h.noteTag(offer.Version, offer.AskedAt)
	}
	h.noteOfferedTags(offer)
	current := h.Current()
	if h.release(current) == nil {
		h.noteAvailability(current, nil, offer, current)
	}
	for _, r := range h.releases {
		h.noteAvailability(r.version, r.newest(), offer, current)
		if named, known := offer.Names[r.version]; known {
			h.NoteName(r.version, 0, named)
		}
	}
}

// noteAvailability records what an offer says of one release. newest is its latest point, or nil.
func (h *History) noteAvailability(version string, newest *Point, offer Offer, current string) {
	if newest != nil && newest.LastSeen.After(offer.AskedAt) && !newest.LastSeen.After(h.now) {
		return // a probe has overtaken the answer
	}
	digests, listed := offer.Digests[version]
	asked := version == offer.Version || offer.Bare && version == current
	if asked && offer.Image != "" {
		digests, listed = []string{offer.Image}, true
	}
	packageRemoved := offer.Bare && offer.Digests == nil && offer.Gone != ""
	was := h.unavailable[version].kind
	now := Fact{Version: version, At: offer.AskedAt}
	switch {
	case packageRemoved, asked && offer.Gone != "", offer.Digests != nil && !listed:
		now.Kind, now.Cause = Gone, cmp.Or(offer.Gone, "this release is no longer listed")
	case newest != nil && otherBytes(newest.Integrity, digests):
		now.Kind = Replaced
	case was == Gone && (listed || asked), was == Replaced && listed:
		now.Kind = Offered
	}
	if now.Kind != "" && now.Kind != was {
		h.Add(now)
	}
}

func otherBytes(verified string, offered []string) bool {
	allOfferedKnown := len(offered) > 0 && !slices.Contains(offered, "")
	return verified != "" && allOfferedKnown && !slices.Contains(offered, verified)
}

// NeedAfter says what the release that an offer was asked about needs.
func (h *History) NeedAfter(offer Offer) Need {
	r := h.release(offer.Version)
	if offer.Gone != "" {
		return NoProbe
	}
	if r == nil {
		return FirstProbe
	}
	// An entry whose package was missing at its last probe, and has one now.
	_, named := offer.Names[r.version]
	last := r.newest()
	arrived := named && last.Ecosystem == "" && last.Judgement.Reason != nil &&
		last.Judgement.Reason.Code == observation.InstallFailed
	if arrived || h.standingOf(r).Replaced || h.unavailable[r.version].kind == Unreached {
		return FreshProbe
	}
	return NoProbe
}

// noteTag moves the bare name, unless a later answer has been heard already.
func (h *History) noteTag(version string, askedAt time.Time) {
	last := h.tag()
	if version != last.Version && !h.overtakes(last, askedAt) {
		h.Add(Fact{Kind: Tagged, Version: version, At: askedAt, Point: int64(len(h.Points))})
	}
}

// NoteTagIn records the release that a probe's registry gave for the bare name, and the
// other tags of the release that was probed.
func (h *History) NoteTagIn(o *observation.Observation) {
	tag, askedAt := "", o.ObservedAt
	if IsEntry(o.Server) {
		if o.Registry != nil && o.Registry.Latest {
			tag = o.Version
		}
	} else if o.Package != nil {
		tag, askedAt = o.Package.Latest, cmp.Or(o.Package.AskedAt, askedAt)
		for _, named := range o.Package.Tags {
			h.noteNamedTag(named, o.Version, askedAt)
		}
	}
	if tag == "" {
		return
	}
	// For someone who only ever probes releases by number, the server's name means the highest of
	// those. So a first tag is followed only if it names a release that has been probed.
	if len(h.tags) > 0 || tag == o.Version || h.release(tag) != nil {
		h.noteTag(tag, askedAt)
	}
}

// noteAvailable takes a probe as proof that its release is available again. A probe from a cached answer
// does not end an unavailability that began later, and one that reached nothing does not end a withdrawal.
func (h *History) noteAvailable(o *observation.Observation, first bool) {
	n := h.unavailable[o.Version]
	askedAt := o.ObservedAt
	if o.Package != nil {
		askedAt = cmp.Or(o.Package.AskedAt, askedAt)
	}
	reached := o.Package != nil || o.Failure == nil
	askedSince := askedAt.After(n.at) || n.at.After(h.now)
	var available bool
	switch n.kind {
	case "":
	case Gone:
		available = reached && askedSince
	default:
		available = askedSince || first
	}
	if available {
		h.Add(Fact{Kind: Offered, Version: o.Version})
	}
}

// maxFailures bounds the facts that one run of failures adds.
const maxFailures = 100

// NoteFailure records that a probe gave no result by our fault or a registry's. A package's files cannot change, so
// its evidence still counts. A remote can change at any time, so it is no longer known. outageProbes is how many
// failures in a row make an alert.
func (h *History) NoteFailure(version, cause string, outageProbes int) {
	n := h.unavailable[version]
	awaited := version == h.Current() && h.release(version) == nil
	if n.kind == "" && !awaited && !IsRemote(h.Server) {
		return
	}
	if n.failures < outageProbes || n.cause != cause && n.failures < maxFailures {
		h.noteUnreached(version, cause, 1)
	}
}

// NoteImpossible records that no probe of a release will succeed, so that the evidence from
// before no longer counts.
func (h *History) NoteImpossible(version, cause string) {
	if h.unavailable[version].failures < maxFailures {
		h.noteUnreached(version, cause, maxFailures)
	}
}

func (h *History) noteUnreached(version, cause string, failures int) {
	if len(h.Points) > 0 && h.unavailable[version].kind != Gone {
		h.Add(Fact{Kind: Unreached, Version: version, Cause: cause, Failures: failures})
	}
}
