package trust

import (
	"net/url"
	"slices"
	"strings"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Ban is a denial in force, as it reaches one release.
type Ban struct {
	Decision int64 `json:"decision"`
	// Package is set if what was denied is a library that the release installs.
	Package string `json:"package,omitempty"`

	denial Decision
}

// Deny bans one release or, with no version, every release there is or will be. The
// server need not have been probed.
func (h *History) Deny(version string, sig Signature) (Decision, error) {
	if err := checkDeniable(h.Server, version); err != nil {
		return Decision{}, err
	}
	d := Decision{Kind: Denial, Version: version}
	if p, err := h.Find(Ref{Server: h.Server, Version: version}); err == nil {
		d.Point = p.Seq
		if version != "" {
			d.Version = p.Version
		}
	}
	d.Subject = Ref{Server: h.Server, Version: d.Version}.String()
	h.NoteSpellings()
	return h.Sign(d, sig), nil
}

// checkDeniable refuses a version that no release can have, which would ban nothing.
func checkDeniable(server, version string) error {
	if version == "" {
		return nil
	}
	if IsRemote(server) {
		return Refuse(Invalid, "a remote has no versions: name none, to deny it")
	}
	var err error
	switch ecosystemOf(server) {
	case observation.NPM:
		_, err = parseSemver(version)
	case observation.PyPI:
		_, err = pep440.Parse(version)
	default:
	}
	if err != nil {
		return Refuse(Invalid, "%.100q is a tag or a range: name one release, or none to deny them all", version)
	}
	return nil
}

// NoteSpellings has the server's denials also cover the server that a person would take
// it for. They can be two, so they keep a history each: some old npm packages have
// capitals, and an address may answer otherwise with a trailing slash.
func (h *History) NoteSpellings() {
	other := h.Server
	if ecosystemOf(h.Server) == observation.NPM || IsEntry(h.Server) {
		other = strings.ToLower(h.Server)
	} else if address, err := url.Parse(h.Server); err == nil && IsRemote(h.Server) {
		other = toggleSlash(*address)
	}
	known := slices.ContainsFunc(h.Facts, func(f Fact) bool { return f.Kind == Spells && f.Server == h.Server })
	if other != h.Server && !known {
		h.Add(Fact{Kind: Spells, Target: Ref{Server: other}})
	}
}

func toggleSlash(address url.URL) string {
	path, had := strings.CutSuffix(address.EscapedPath(), "/")
	if !had {
		path += "/"
	}
	address.RawPath = path
	address.Path, _ = url.PathUnescape(path) // it was escaped just now
	return address.String()
}

// ownBan returns the first denial of one of the server's own releases, or nil. integrity may be "".
func (h *History) ownBan(version, integrity string) *Ban {
	for _, d := range h.decisions {
		if d.isActiveDenial() && h.denies(d, version, integrity) {
			return &Ban{Decision: d.ID, denial: d}
		}
	}
	return nil
}

// denies reports whether a denial covers a release. An image is denied under
// each of its tags, and its digest.
func (h *History) denies(d Decision, version, integrity string) bool {
	if d.Version == "" || d.Version == integrity || SameVersion(h.Server, d.Version, version) {
		return true
	}
	// The tag stood for the image that it had when it was denied, or at its first probe.
	for _, p := range h.Points {
		pulledImage := p.Ecosystem == observation.OCI && p.Integrity != ""
		if pulledImage && p.Version == d.Version && p.Seq >= d.Point {
			return p.Integrity == integrity || p.Integrity == version
		}
	}
	return false
}

// isDenied holds if a denial singles the release out.
func (h *History) isDenied(r *release) bool {
	return slices.ContainsFunc(h.decisions, func(d Decision) bool {
		return d.isActiveDenial() && d.Version != "" && h.denies(d, r.version, r.lastProbed().Integrity)
	})
}

// banOf returns the first denial that reaches a point, or nil.
func (h *History) banOf(p *Point) *Ban {
	if ban := h.ownBan(p.Version, p.Integrity); ban != nil {
		return ban
	}
	if pkg, _ := h.packageOf(p); pkg != nil {
		if ban := pkg.ownBan(h.targetOf(p).Version, p.Integrity); ban != nil {
			return ban
		}
	}
	return h.libraryBan(p)
}

// banOfUnprobed returns the first denial that reaches a release with no evidence, or nil. If
// it is not known what the release stands for, the server's other releases speak for it.
func (h *History) banOfUnprobed(version string) *Ban {
	if ban := h.ownBan(version, ""); ban != nil {
		return ban
	}
	if named := h.NamedBy(version); named.Server != "" {
		return h.packages[named.Server].ownBan(named.Version, "")
	}
	for _, f := range h.names {
		if ban := h.packages[f.Target.Server].ownBan("", ""); ban != nil {
			return ban
		}
	}
	return nil
}

// DeniedWith returns the releases that the denials in force on a server single out, under each
// name that they reach. One with no version stands for them all.
func (s *Snapshot) DeniedWith(server string) ([]Ref, error) {
	own, err := s.Unjudged(server)
	if err != nil {
		return nil, err
	}
	named, _ := own.Links()
	var denied []Ref
	for _, id := range append(named, server) {
		h, err := s.Unjudged(id)
		if err != nil {
			return nil, err
		}
		for _, d := range h.decisions {
			if d.isActiveDenial() && d.Server == server {
				denied = append(denied, Ref{Server: id, Version: d.Version})
			}
		}
	}
	return denied, nil
}

// Reaches reports whether a denial covers any of the server's probed releases, or of some other versions.
func (h *History) Reaches(denial int64, versions []string) bool {
	for _, d := range h.decisions {
		if d.ID != denial {
			continue
		}
		probed := slices.ContainsFunc(h.Points, func(p *Point) bool { return h.denies(d, p.Version, p.Integrity) })
		if probed || slices.ContainsFunc(versions, func(version string) bool { return h.denies(d, version, "") }) {
			return true
		}
	}
	return false
}
