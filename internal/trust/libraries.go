package trust

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Three things about a package block every tree that contains it: a malware record, a
// denial, and a theft that was seen when the package was itself the probed server.
// What a tree's process did is never held against the libraries in it.

// libraryFinding is a finding that a tree has because one of its packages has.
type libraryFinding struct {
	policies.Finding
	Package Ref
}

// readLibraries works out what is known against the packages of each of the server's trees.
func (h *History) readLibraries() error {
	h.libraries = map[string][]libraryFinding{}
	for _, p := range h.Points {
		if _, done := h.libraries[p.Tree]; done || p.Tree == "" {
			continue
		}
		var all []libraryFinding
		for _, installed := range h.Installed[p.Tree] {
			library, err := h.Unjudged(installed.Server)
			if err != nil {
				return err
			}
			findings, err := library.knownAgainst(installed.Version, !h.isOwnPackage(installed, p))
			if err != nil {
				return err
			}
			for _, f := range findings {
				all = append(all, libraryFinding{f, installed})
			}
			if len(library.decisions) > 0 {
				h.dependOnClock(firstEnd(library.waivers()))
			}
		}
		h.libraries[p.Tree] = all
	}
	return nil
}

// isOwnPackage holds for the package that a point's probe started, as opposed to its libraries.
func (h *History) isOwnPackage(installed Ref, p *Point) bool {
	own := cmp.Or(h.targetOf(p), Ref{Server: p.Server, Version: p.Version})
	return installed.Server == own.Server && SameVersion(own.Server, installed.Version, own.Version)
}

// knownAgainst returns the findings that a release brings to whatever installs it.
func (h *History) knownAgainst(version string, withThefts bool) ([]policies.Finding, error) {
	var findings []policies.Finding
	for _, record := range h.malwareOf(version).Found {
		findings = append(findings, h.policy.MalwareFinding(record))
	}
	if withThefts {
		thefts, err := h.thefts(version)
		if err != nil {
			return nil, err
		}
		findings = append(findings, thefts...)
	}
	if len(findings) == 0 {
		return nil, nil
	}
	waived := idsOf(h.waivers())
	return slices.DeleteFunc(findings, func(f policies.Finding) bool { return waived[f.ID] }), nil
}

// malwareOf returns OSV's latest answer on a release, or the zero value.
func (h *History) malwareOf(version string) observation.Advisories {
	var last observation.Advisories
	for spelling, a := range h.malware {
		if SameVersion(h.Server, spelling, version) && !a.At.Before(last.At) {
			last = *a
		}
	}
	return last
}

// thefts returns what a release was seen to steal. As in its own report, that is only
// medium once the same bytes have been seen not to, with other dependencies.
func (h *History) thefts(version string) ([]policies.Finding, error) {
	points := slices.DeleteFunc(slices.Clone(h.Points), func(p *Point) bool {
		return !SameVersion(h.Server, p.Version, version)
	})
	if len(points) == 0 {
		return nil, nil
	}
	if err := h.trace(points); err != nil {
		return nil, err
	}
	slices.SortFunc(points, byProbe)
	var memory policies.Memory
	for _, p := range points {
		memory = memory.After(visitOf(p))
	}
	// A later probe that installed nothing cannot show that a theft is gone, so it is skipped.
	last := points[len(points)-1]
	for _, p := range points {
		if p.Tree != "" {
			last = p
		}
	}
	var findings []policies.Finding
	for _, found := range last.Judgement.Trace.Found {
		findings = append(findings, found.Finding)
	}
	for _, carried := range memory.Carried(visitOf(last)) {
		findings = append(findings, carried.Finding)
	}
	findings = slices.DeleteFunc(findings, func(f policies.Finding) bool { return !f.IsTheft() })
	for i, f := range findings {
		findings[i].Earlier = h.originOf(f, last)
		findings[i].Message = fmt.Sprintf("It installs %s@%s, of which a probe found: %s", h.Server, version, f.Message)
	}
	return findings, nil
}

// withAdvisories returns o, or a copy with a later answer from OSV about its tree.
func (h *History) withAdvisories(o *observation.Observation, tree string) *observation.Observation {
	later := h.advised[tree]
	if later == nil || o.Package == nil {
		return o
	}
	// The malware in a partial answer is on record by itself, so any whole answer is better.
	if own := o.Package.Advisories; own.Whole() && !later.At.After(own.At) {
		return o
	}
	amended := new(*o)
	amended.Package = new(*o.Package)
	amended.Package.Advisories = later
	return amended
}

// AdvisoriesDigest identifies what OSV said, whenever and in whatever order it said it.
func AdvisoriesDigest(found []observation.Advisory) string {
	lines := make([]string, len(found))
	for i, a := range found {
		lines[i] = fmt.Sprint(a)
	}
	slices.Sort(lines)
	return fingerprint(slices.Compact(lines)...)
}

// NoteAdvisories records a new answer from OSV about one of the server's trees.
func (h *History) NoteAdvisories(tree string, answer observation.Advisories) {
	digest := AdvisoriesDigest(answer.Found)
	news := slices.ContainsFunc(h.Points, func(p *Point) bool {
		j := p.Judgement
		differs := j.Advised != digest || awaitsOSV(p)
		return p.Tree == tree && answer.At.After(j.CheckedAt) && differs
	})
	if news {
		h.Add(Fact{Kind: Advised, Tree: tree, Advisories: &answer})
	}
}

// awaitsOSV holds if OSV failed a point's last probe, and has not answered since.
func awaitsOSV(p *Point) bool {
	return p.Judgement.Unanswered && p.Judgement.CheckedAt.Before(p.LastSeen)
}

// NoteMalware stores the malware records, if any, that OSV has of one release of a package.
func (s *Snapshot) NoteMalware(release Ref, answer observation.Advisories) error {
	h, err := s.Unjudged(release.Server)
	if err != nil {
		return err
	}
	before := h.malwareOf(release.Version)
	if answer.Partial && len(before.Found) > 0 {
		return nil // only a whole answer can take a record back
	}
	// An answer may come from a cache or a dump, and be older than the one on record.
	if answer.At.After(before.At) && AdvisoriesDigest(answer.Found) != AdvisoriesDigest(before.Found) {
		h.Add(Fact{Kind: Malware, Version: release.Version, Advisories: &answer})
	}
	return nil
}

// libraryBan returns the first denial of a package in a tree, or nil.
func (h *History) libraryBan(p *Point) *Ban {
	for _, installed := range h.Installed[p.Tree] {
		library := h.histories[installed.Server]
		if library == nil || h.isOwnPackage(installed, p) {
			continue
		}
		if ban := library.ownBan(installed.Version, ""); ban != nil {
			ban.Package = installed.String()
			return ban
		}
	}
	return nil
}
