package trust

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies"
)

// An entry in the MCP registry has no code of its own: it only points at a package.
// So an entry's probe is filed in its package's history too, the entry has that
// package's findings beside its own, and decisions on either are the package's.
//
// A server.json and a Python package with others beside it also name a package. They
// have its findings and its denials, but add no evidence to it and share no approval.

// targetOf returns the release that a point's probe started on the server's behalf, or the zero value.
func (h *History) targetOf(p *Point) Ref {
	return lastFact(h.names, func(f Fact) bool { return f.Point == p.Seq }).Target.release()
}

// NamedBy returns the release that a version was last known to stand for, or the zero value.
func (h *History) NamedBy(version string) Ref {
	return lastFact(h.names, func(f Fact) bool { return f.Version == version }).Target.release()
}

// Links returns the servers that this one names, and those that name it.
func (h *History) Links() (named, namedBy []string) {
	for _, f := range h.Facts {
		if f.Server != h.Server {
			namedBy = append(namedBy, f.Server)
		} else if f.Target.Server != "" {
			named = append(named, f.Target.Server)
		}
	}
	slices.Sort(named)
	slices.Sort(namedBy)
	return slices.Compact(named), slices.Compact(namedBy)
}

// readPackages judges the packages that the server's releases name.
func (h *History) readPackages() error {
	h.packages = map[string]*History{}
	for _, f := range h.names {
		if h.packages[f.Target.Server] != nil {
			continue
		}
		pkg, err := h.History(f.Target.Server)
		if err != nil {
			return err
		}
		h.packages[f.Target.Server] = pkg
		h.dependOnClock(pkg.validUntil)
	}
	return nil
}

// packageOf returns the history and the release of the package behind a point. The
// release is nil if it was never probed, and both are if the point names none.
func (h *History) packageOf(p *Point) (*History, *release) {
	target := h.targetOf(p)
	pkg := h.packages[target.Server]
	if pkg == nil {
		return nil, nil
	}
	return pkg, pkg.release(target.Version)
}

// packagePoints returns the points whose findings count for the package behind a point.
func (h *History) packagePoints(p *Point) []*Point {
	_, r := h.packageOf(p)
	// An entry's earlier evidence about a remote is not judged by what the remote is now.
	if r == nil || r.version == "" && p != h.release(p.Version).newest() {
		return nil
	}
	return append(r.live(), r.deciding())
}

// packageFindings returns what counts against the package behind a point.
func (h *History) packageFindings(p *Point) ([]policies.Carried, error) {
	pkg, _ := h.packageOf(p)
	if pkg == nil {
		return nil, nil
	}
	findings, err := pkg.countingFindings(h.packagePoints(p), true)
	carried := make([]policies.Carried, len(findings))
	for i, f := range findings {
		carried[i].Finding = f
	}
	return carried, err
}

// waiversOf returns the waivers that apply to a point. Those made on an entry are
// among its package's, and do not follow the entry to another package.
func (h *History) waiversOf(p *Point) []policies.Waiver {
	pkg, _ := h.packageOf(p)
	switch {
	case pkg == nil:
		return h.waivers()
	case IsEntry(h.Server):
		return pkg.waivers()
	default:
		return append(h.waivers(), pkg.waivers()...)
	}
}

// reviewedAsPackage holds if all the steps that are open at an entry's point lie within
// one package, in whose own history a person has cleared them.
func (h *History) reviewedAsPackage(at position) bool {
	pkg, r := h.packageOf(at.point)
	if r == nil || !IsEntry(h.Server) {
		return false
	}
	if r.grant == nil && r.coverage.approval == nil {
		return false
	}
	for _, p := range r.live() {
		if slices.ContainsFunc(p.Judgement.Flags, func(id string) bool { return slices.Contains(p.Judgement.Counting, id) }) {
			return false
		}
	}
	ends := []*Point{at.previous}
	for _, step := range at.open {
		ends = append(ends, h.bySeq[step.From], h.bySeq[step.To])
	}
	return !slices.ContainsFunc(ends, func(p *Point) bool { return p != nil && h.targetOf(p).Server != pkg.Server })
}

// attach returns another server's decision as it applies to the one that links lead to.
func attach(d Decision, links []Fact) []Decision {
	var attached []Decision
	for _, link := range slices.Backward(links) {
		if link.Server != d.Server {
			continue
		}
		moved, applies := follow(d, link)
		known := slices.ContainsFunc(attached, func(other Decision) bool {
			return other.Version == moved.Version && other.Point == moved.Point
		})
		if applies && !known {
			attached = append(attached, moved)
		}
	}
	return attached
}

// follow moves a decision along a link, and reports whether it applies at the other end.
func follow(d Decision, link Fact) (Decision, bool) {
	moved := d
	moved.Version, moved.Point = link.Target.Version, link.Target.Point
	switch {
	case link.Kind == Spells:
		moved.Version = d.Version
		return moved, d.Kind == Denial || d.Kind == ToolDenial
	case strings.HasPrefix(d.Server, link.Target.Server+"+"):
		return moved, false // the fault may lie with what is installed beside the package
	case d.Kind == ToolDenial, d.Kind == Denial && d.Version == "":
		moved.Version, moved.Point = "", 0
		return moved, true
	case d.Kind == Denial:
		pinned := link.Target.Version != "" || IsRemote(link.Target.Server)
		return moved, pinned && SameVersion(d.Server, d.Version, link.Version)
	case d.Kind == Approval:
		return moved, d.Point != 0 && d.Point == link.Point && link.Target.Point != 0
	default:
		return moved, d.Kind == Waiver && IsEntry(d.Server) && d.Point == link.Point
	}
}

// NoteName records that a version stands for a release of a package. point is the
// server's point that showed it, or 0.
func (h *History) NoteName(version string, point int64, target Ref) {
	last := lastFact(h.names, func(f Fact) bool { return f.Version == version })
	linked := point == 0 ||
		slices.ContainsFunc(h.names, func(f Fact) bool { return f.Point == point && f.Target == target })
	alreadyKnown := linked && last.Target.release() == target.release()
	if target.Server == h.Server || IsEntry(target.Server) || alreadyKnown {
		return
	}
	h.Add(Fact{Kind: Names, Version: version, Point: point, Target: target})
}

// AsPackage returns an entry's probe as one of the release that it named, or nil if it did not get that far.
func (in *Probe) AsPackage(named Ref) *Probe {
	if !IsEntry(in.Server) || named.Server == "" {
		return nil
	}
	if in.Package == nil && in.Remote == nil {
		return nil
	}
	o := new(*in.Observation)
	o.Server, o.Version, o.Registry = named.Server, named.Version, nil
	return &Probe{Observation: o, Packages: in.Packages, Entry: in.Server}
}

// NoteProbedName records the release that a point's probe started, or tried to.
func (s *Snapshot) NoteProbedName(p *Point, target Ref) error {
	h, err := s.Unjudged(p.Server)
	if err != nil {
		return err
	}
	// A probe that found no package cannot say which release a tag stands for.
	if known := h.NamedBy(p.Version); p.Integrity == "" && known.Server == target.Server {
		target.Version = known.Version
	}
	h.NoteName(p.Version, p.Seq, target)
	return nil
}
