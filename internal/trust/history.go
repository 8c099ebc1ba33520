package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Archive is one unchanging state of what is on record.
type Archive interface {
	// Records returns nothing, and no error, for a server that is not known.
	Records(server string) (Records, error)
	Observation(p *Point) (*observation.Observation, error)
}

// Snapshot judges the histories in an archive as of one moment. Whatever is added
// to them collects in Added, for the caller to store.
type Snapshot struct {
	*Evaluator
	archive   Archive
	now       time.Time
	histories map[string]*History
	Added     Additions
}

// Additions are the new facts that a [Snapshot] has been given.
type Additions struct {
	Probes    []Filed
	Facts     []Fact
	Decisions []Decision
	// Revoked holds stored decisions, each with its revocation.
	Revoked []Decision
}

// Filed is a probe at its point.
type Filed struct {
	Point       *Point
	Observation *observation.Observation
	// Packages are those of the point's tree.
	Packages []Ref
}

// Empty reports whether nothing was added.
func (a Additions) Empty() bool {
	return len(a.Probes)+len(a.Facts)+len(a.Decisions)+len(a.Revoked) == 0
}

// Decision returns the first decision that was made or revoked, or nil.
func (a Additions) Decision() *Decision {
	if all := slices.Concat(a.Decisions, a.Revoked); len(all) > 0 {
		return &all[0]
	}
	return nil
}

// Changed returns the releases of which something new is known, in the trees that have them
// too. One with no version stands for all of its server's.
func (s *Snapshot) Changed() []Ref {
	var changed []Ref
	for _, filed := range s.Added.Probes {
		changed = append(changed, Ref{Server: filed.Point.Server, Version: filed.Point.Version})
	}
	for _, f := range s.Added.Facts {
		changed = append(changed, Ref{Server: f.Server, Version: f.Version})
		// A new link makes its server's decisions apply to the other server too.
		if f.Target.Server != "" && len(s.histories[f.Server].Decisions) > 0 {
			changed = append(changed, Ref{Server: f.Target.Server})
		}
	}
	for _, d := range slices.Concat(s.Added.Decisions, s.Added.Revoked) {
		decided := Ref{Server: d.Server, Version: d.Version}
		if d.Kind == Waiver {
			decided.Version = ""
		}
		changed = append(changed, decided)
		for _, f := range s.histories[d.Server].Facts {
			if f.Server == d.Server && f.Target.Server != "" {
				changed = append(changed, Ref{Server: f.Target.Server})
			}
		}
	}
	return changed
}

// Snapshot begins to read an archive.
func (e *Evaluator) Snapshot(archive Archive, now time.Time) *Snapshot {
	return &Snapshot{Evaluator: e, archive: archive, now: now, histories: map[string]*History{}}
}

// History is a server's records, put in order and judged.
type History struct {
	*Snapshot
	Records
	Server string

	// The rest is worked out from the records.
	summary
	bySeq     map[int64]*Point
	releases  []*release
	positions map[*Point]position
	// packages holds the histories of those that its releases name, and libraries what is
	// known against the packages of each tree.
	packages  map[string]*History
	libraries map[string][]libraryFinding
	judged    bool
	// rejudged holds the points whose judgement differs from the one on record.
	rejudged map[*Point]bool
	// validUntil is when a waiver that affects it next ends, or zero.
	validUntil time.Time
}

// History returns a server's history, which has no points if it was never probed.
func (s *Snapshot) History(server string) (*History, error) {
	h, err := s.Unjudged(server)
	if err != nil {
		return nil, err
	}
	// What an entry says depends on its packages, which may have been added to since.
	for _, pkg := range h.packages {
		h.judged = h.judged && pkg.judged
	}
	return h, h.Judge()
}

// Unjudged returns a history of which only the facts and decisions can be used.
func (s *Snapshot) Unjudged(server string) (*History, error) {
	if h := s.histories[server]; h != nil {
		return h, nil
	}
	records, err := s.archive.Records(server)
	if err != nil {
		return nil, err
	}
	h := &History{Snapshot: s, Records: records, Server: server, rejudged: map[*Point]bool{}}
	h.index()
	s.histories[server] = h
	return h, nil
}

// index must follow every change to the records.
func (h *History) index() {
	h.bySeq = make(map[int64]*Point, len(h.Points))
	for _, p := range h.Points {
		h.bySeq[p.Seq] = p
	}
	h.summary = summarise(h.Server, h.Records)
	h.judged = false
}

// Add puts a fact about the server on record. Its time is now, unless it has one.
func (h *History) Add(f Fact) {
	f.Server = h.Server
	if f.At.IsZero() {
		f.At = h.now
	}
	f.At = f.At.UTC()
	h.Facts = append(h.Facts, f)
	h.Added.Facts = append(h.Added.Facts, f)
	h.note(f)
	h.judged = false
}

// Judge brings every point's judgement up to date, after something was added.
func (h *History) Judge() error {
	if h.judged {
		return nil
	}
	h.validUntil = firstEnd(h.waivers())
	if err := h.trace(h.Points); err != nil {
		return err
	}
	h.arrange()
	if err := h.readPackages(); err != nil {
		return err
	}
	if err := h.readLibraries(); err != nil {
		return err
	}
	if err := h.walk(); err != nil {
		return err
	}
	if err := h.carryApprovals(); err != nil {
		return err
	}
	h.judged = true
	return nil
}

// Rejudged returns the points whose judgement differs from the one on record.
func (h *History) Rejudged() []*Point {
	return slices.DeleteFunc(slices.Clone(h.Points), func(p *Point) bool { return !h.rejudged[p] })
}

// ValidUntil returns when the standings change by the clock alone, or zero if they never do.
func (h *History) ValidUntil() time.Time { return h.validUntil }

func (h *History) dependOnClock(until time.Time) {
	if !until.IsZero() && (h.validUntil.IsZero() || until.Before(h.validUntil)) {
		h.validUntil = until
	}
}

// Current returns the version that represents the server, which is what an installer
// would get: the registry's tag, or else the highest that is not a prerelease. It may
// not have been probed yet.
func (h *History) Current() string {
	if tag := h.tag().Version; tag != "" || len(h.releases) == 0 {
		return tag
	}
	numbered := h.byNumber()
	highest := numbered[len(numbered)-1]
	for _, r := range numbered {
		if !r.prerelease {
			highest = r
		}
	}
	// An image's tag that has moved is as new as what it now stands for.
	for _, r := range numbered {
		moved := observation.Floating(r.newest().Ecosystem, r.version) && r.newest().Integrity != r.points[0].Integrity
		if moved && r.releasedAt().After(highest.releasedAt()) {
			highest = r
		}
	}
	return highest.version
}

// release returns the release that a version stands for, however it is spelt, or nil.
func (h *History) release(version string) *release {
	i := slices.IndexFunc(h.releases, func(r *release) bool { return r.version == version })
	if i < 0 {
		i = slices.IndexFunc(h.releases, func(r *release) bool { return SameVersion(h.Server, r.version, version) })
	}
	if i < 0 {
		return nil
	}
	return h.releases[i]
}

// Find returns the point that a reference names, or that decides its release's state.
func (h *History) Find(ref Ref) (*Point, error) {
	if p := h.bySeq[ref.Point]; p != nil {
		return p, nil
	}
	ref.Server = h.Server
	if ref.Point == 0 && ref.Version == "" {
		ref.Version = h.Current()
	}
	if r := h.release(ref.Version); r != nil && ref.Point == 0 {
		return r.deciding(), nil
	}
	return nil, NeverProbed(ref)
}

// FindWith is [History.Find] for the evidence that has a finding. An id is exact, so it may
// come from any release, though the one that was asked for leads.
func (h *History) FindWith(ref Ref, finding string) (*Point, error) {
	found, err := h.Find(ref)
	if err != nil && (ref.Version != "" || ref.Point != 0) {
		return nil, err
	}
	releases := slices.Clone(h.releases)
	if found != nil {
		releases = append(releases, h.release(found.Version))
	}
	for _, r := range releases {
		for _, p := range r.points {
			if slices.Contains(p.Judgement.Findings, finding) {
				found, err = p, nil
			}
		}
	}
	return found, err
}

// Observation returns a point's observation with OSV's latest answer about its
// tree. It gives nil for a nil point.
func (h *History) Observation(p *Point) (*observation.Observation, error) {
	if p == nil {
		return nil, nil
	}
	inputs := h.observationInputs(p)
	if o := h.cachedObservation(inputs); o != nil {
		return o, nil
	}
	o, err := h.stored(p)
	if err != nil {
		return nil, err
	}
	o = h.withAdvisories(o, p.Tree)
	h.cacheObservation(inputs, o)
	return o, nil
}

// stored returns a point's observation just as it was filed.
func (h *History) stored(p *Point) (*observation.Observation, error) {
	for _, filed := range slices.Backward(h.Added.Probes) {
		if filed.Point == p {
			return filed.Observation, nil
		}
	}
	return h.archive.Observation(p)
}
