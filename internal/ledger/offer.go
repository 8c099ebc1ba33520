package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Offer is what a package's registry said when it was asked.
type Offer struct {
	AskedAt time.Time
	// Version is the release that the watched name stands for. Bare is set if that
	// name has no version or tag.
	Version string
	Bare    bool
	// Digests holds those of each installable release's files. It is nil if the
	// registry does not list them all.
	Digests map[string][]string
	// Moved is set when Version is an image's tag that has come to mean other bytes.
	Moved bool
	// Gone is the registry's word that it has nothing under the watched name.
	Gone string
	// Absent holds the listed releases of an MCP registry entry whose package was not seen.
	Absent map[string]Absence
}

// Absence is why the package that an entry names was not seen.
type Absence int

// The absences.
const (
	Unheard Absence = iota + 1 // its registry was not asked, or gave no answer
	Missing                    // its registry does not have it
)

// Need says whether a watched release is to be probed.
type Need int

// The needs.
const (
	NoProbe    Need = iota
	FirstProbe      // it has never been probed
	FreshProbe      // its evidence is about other bytes
)

// Offered notes a registry's word on a server, so that no pass outlives the
// release that earned it, and says what the watched release needs.
func (l *Ledger) Offered(ctx context.Context, id string, offer Offer) (need Need, err error) {
	err = l.write(ctx, id, change{edit: func(b *book) (cause, error) {
		before := b.server.Notes
		if len(b.points) > 0 {
			b.noteOffer(offer)
		}
		notice, noticed := b.server.Notes.Notices[offer.Version]
		switch {
		case offer.Gone != "":
			need = NoProbe
		case !b.hasProbed(offer.Version):
			need = FirstProbe
		case noticed && !notice.Withdrawn, b.packageArrived(offer):
			need = FreshProbe
		}
		if reflect.DeepEqual(before, b.server.Notes) {
			return cause{}, errNothingNew
		}
		return cause{kind: store.EventOffered}, nil
	}})
	return need, err
}

// Replaced returns the releases that are served as other bytes than were probed.
func (l *Ledger) Replaced(ctx context.Context, id string) (versions []string, err error) {
	server, err := l.store.Server(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	for _, version := range slices.Sorted(maps.Keys(server.Notes.Notices)) {
		if server.Notes.Notices[version].Replaced {
			versions = append(versions, version)
		}
	}
	return versions, err
}

func (b *book) hasProbed(version string) bool {
	return slices.ContainsFunc(b.points, func(p *store.Point) bool { return p.Version == version })
}

// packageArrived holds when the watched release's last probe found no package, and there is one now.
func (b *book) packageArrived(offer Offer) bool {
	return len(offer.Digests[offer.Version]) > 0 && slices.ContainsFunc(b.releases, func(r release) bool {
		p := r.newest()
		return r.version == offer.Version && p.Ecosystem == "" &&
			p.Judgement.Reason != nil && p.Judgement.Reason.Code == observation.InstallFailed
	})
}

// hasFetched holds if any probe of a release got its package.
func (b *book) hasFetched(version string) bool {
	return slices.ContainsFunc(b.points, func(p *store.Point) bool { return p.Version == version && p.Integrity != "" })
}

func (b *book) noteOffer(offer Offer) {
	n := &b.server.Notes
	if offer.Bare && offer.Gone == "" && offer.Version != n.Latest {
		b.noteTag(offer.Version, offer.AskedAt)
	}
	newest := map[string]*store.Point{b.current(): nil}
	for _, r := range b.releases {
		newest[r.version] = r.newest()
	}
	notices := map[string]store.Notice{}
	for version, p := range newest {
		if notice := b.noticeOn(version, p, offer); notice != (store.Notice{}) {
			notices[version] = notice
		}
	}
	if !maps.Equal(notices, n.Notices) {
		n.Notices = notices
	}
}

// noticeOn returns what stands against a release after an offer, or the zero
// value. p is its newest point, if it has one.
func (b *book) noticeOn(version string, p *store.Point, offer Offer) store.Notice {
	was := b.server.Notes.Notices[version]
	if p != nil && p.LastSeen.After(offer.AskedAt) && !p.LastSeen.After(b.now) {
		return was // a probe has overtaken the answer
	}
	digests, offered := offer.Digests[version]
	absence := offer.Absent[version]
	named := version == offer.Version || offer.Bare && (offer.Digests == nil && offer.Gone != "" || version == b.current())
	now := store.Notice{At: offer.AskedAt.UTC()}
	switch {
	case offer.Gone != "" && named, offer.Digests != nil && !offered, absence == Missing && b.hasFetched(version):
		now.Withdrawn, now.Cause = true, cmp.Or(offer.Gone, "this release is no longer listed")
	case absence == Unheard:
		return was
	case p != nil && (offer.Moved && named || otherBytes(p.Integrity, digests)):
		now.Replaced = true
	case was.Withdrawn && (offered || named), was.Replaced && offered:
		return store.Notice{}
	default:
		return was
	}
	if now.Withdrawn == was.Withdrawn && now.Replaced == was.Replaced {
		return was
	}
	return now
}

func otherBytes(verified string, offered []string) bool {
	return verified != "" && len(offered) > 0 && !slices.Contains(offered, "") && !slices.Contains(offered, verified)
}

// noteTag moves the bare name, unless a later answer has been heard already.
func (b *book) noteTag(version string, askedAt time.Time) {
	if n := &b.server.Notes; !askedAt.Before(n.AskedAt) || n.AskedAt.After(b.now) {
		n.Latest, n.AskedAt, b.tagged = version, askedAt.UTC(), version
	}
}

// tagIn returns the release that a probe's registry gave for the bare name, or "", and when.
func tagIn(o *observation.Observation) (tag string, askedAt time.Time) {
	switch askedAt = o.ObservedAt; {
	case strings.HasPrefix(o.Server, "registry:"):
		if o.Registry != nil && o.Registry.Latest {
			tag = o.Version
		}
	case o.Package != nil:
		tag, askedAt = o.Package.Latest, cmp.Or(o.Package.AskedAt, askedAt)
	}
	return tag, askedAt
}

// noteProbe takes from a probe what its registry said on the way.
func (b *book) noteProbe(o *observation.Observation) {
	n := &b.server.Notes
	tag, askedAt := tagIn(o)
	// Who only ever probes releases by their numbers means the highest of those.
	if tag != "" && (n.Latest != "" || b.hasProbed(tag)) {
		b.noteTag(tag, askedAt)
	}
	// An answer from the cache says nothing against a later notice, nor a probe
	// that reached nothing against a withdrawal.
	first := !slices.ContainsFunc(b.releases, func(r release) bool { return r.version == o.Version })
	reached := o.Package != nil || o.Failure == nil
	if o.Package != nil {
		askedAt = cmp.Or(o.Package.AskedAt, askedAt) // an entry's own registry is asked apart from its package's
	}
	if notice, ok := n.Notices[o.Version]; ok && (reached || !notice.Withdrawn) &&
		(askedAt.After(notice.At) || notice.At.After(b.now) || first && !notice.Withdrawn) {
		delete(n.Notices, o.Version)
	}
}

// CouldNotProbe notes why an awaited release still has no evidence.
func (l *Ledger) CouldNotProbe(ctx context.Context, ref Ref, why string) error {
	return l.notice(ctx, ref, func(b *book, n store.Notice) store.Notice {
		if n.At.IsZero() && (ref.Version != b.current() || b.hasProbed(ref.Version)) {
			return n
		}
		n.At, n.Cause, n.Failures = cmp.Or(n.At, b.now.UTC()), why, n.Failures+1
		return n
	})
}

// CannotProbe notes that no probe of a release will succeed, so that the
// evidence from before no longer speaks for it.
func (l *Ledger) CannotProbe(ctx context.Context, ref Ref, why string) error {
	return l.notice(ctx, ref, func(b *book, n store.Notice) store.Notice {
		n.At, n.Cause, n.Failures = cmp.Or(n.At, b.now.UTC()), why, max(n.Failures, l.OutageProbes, 1)
		return n
	})
}

func (l *Ledger) notice(ctx context.Context, ref Ref, revise func(*book, store.Notice) store.Notice) error {
	return l.write(ctx, ref.Server, change{edit: func(b *book) (cause, error) {
		n := &b.server.Notes
		was := n.Notices[ref.Version]
		if len(b.points) == 0 || was.Withdrawn || revise(b, was) == was {
			return cause{}, errNothingNew
		}
		if n.Notices == nil {
			n.Notices = map[string]store.Notice{}
		}
		n.Notices[ref.Version] = revise(b, was)
		return cause{kind: store.EventOffered}, nil
	}})
}

// overlay has a standing say that the evidence no longer speaks for its release.
func (b *book) overlay(s *store.Standing) {
	if notice, noticed := b.server.Notes.Notices[s.Version]; (noticed || s.Seq == 0) && s.State != policies.Fail {
		s.State, s.Reason, s.Score, s.Grade = policies.Insufficient, reasonFor(notice, s.Seq != 0), nil, nil
		s.Approved, s.RestsOn, s.RestsOnVersion = false, 0, ""
	}
}

func reasonFor(n store.Notice, probedBefore bool) *observation.Failure {
	if n.Withdrawn {
		return &observation.Failure{
			Code: observation.Withdrawn, Message: "its registry has withdrawn it: " + n.Cause,
			Hint: "Find out why before anyone runs a copy of it. Registries also remove malware this way.",
		}
	}
	reason := NotProbed()
	switch {
	case n.Replaced:
		reason.Message = "its registry now serves other bytes than were probed, and these have not been probed yet"
	case probedBefore:
		reason.Message = "it can no longer be probed"
	default:
		reason.Message = "this release is what installers now get, and it has not been probed yet"
	}
	if n.Cause != "" {
		reason.Message += ": " + n.Cause
		reason.Hint = "The daemon goes on trying. Earlier releases keep their own states."
	}
	return reason
}
