package policies

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Trace is what later judgements need of an observation: where it looked, and
// what it found there. It can be stored as JSON, and holds under one policy.
type Trace struct {
	// Digest is the observation's, and Manifest that of its first listing
	// without what changes by itself.
	Digest   string `json:"-"`
	Manifest string `json:"-"`
	// Bytes and Tree identify a package's own files and its dependencies.
	Bytes string `json:"bytes,omitempty"`
	Tree  string `json:"tree,omitempty"`
	// Looked holds the viewers that were answered, and Missed what was asked for
	// in vain. Unobserved holds the rules that lacked their evidence.
	Looked     []string    `json:"looked,omitempty"`
	Missed     []viewpoint `json:"missed,omitempty"`
	Unobserved []string    `json:"unobserved,omitempty"`
	// Favoured holds the clients that were shown a listing of their own.
	Favoured []string `json:"favoured,omitempty"`
	Found    []mark   `json:"found,omitempty"`
	// Replies says which were read, and RepliesDigest identifies that with what was flagged in them.
	Replies       observation.Coverage `json:"replies,omitempty"`
	RepliesDigest string               `json:"replies_digest,omitempty"`
}

// viewpoint is a place where a finding can be seen, or seen to be gone.
type viewpoint struct {
	Viewer string `json:"viewer"`
	// List is "" for all that is not in a list. For replyViewer it is the path of a reply.
	List observation.Path `json:"list,omitempty"`
}

// The viewers. Each further client is one too, and any client is another when it lists again.
const (
	plainViewer  = "plain"
	clientPrefix = "client "
	laterSuffix  = ", later"
	runViewer    = "run"      // the package at work in the sandbox
	deepViewer   = "deep run" // what only a deep probe has it do
	replyViewer  = "reply"    // a tool's result, or the text of a prompt or resource
	ruleViewer   = "rule"     // whatever else the finding's rule reads
)

// mark is a finding and the viewpoints that showed it.
type mark struct {
	Finding    Finding     `json:"finding"`
	Viewpoints []viewpoint `json:"sights"`
	// Dependency is the name and version of the dependency that it is about.
	Dependency string `json:"dependency,omitempty"`
}

// InReply reports whether the finding is in a reply, and not in a listing.
func (m mark) InReply() bool { return len(m.Viewpoints) > 0 && m.Viewpoints[0].Viewer == replyViewer }

// Partial reports whether something was asked for and not seen.
func (t Trace) Partial() bool { return len(t.Missed) > 0 }

// Lacks reports whether t missed something that another probe saw.
func (t Trace) Lacks(other Trace) bool {
	return slices.ContainsFunc(t.Missed, func(s viewpoint) bool { return other.saw(s, "") })
}

// saw reports whether the probe would have found a rule's finding from a viewpoint.
func (t Trace) saw(s viewpoint, rule string) bool {
	observed := !slices.Contains(t.Unobserved, rule)
	switch s.Viewer {
	case ruleViewer:
		return observed
	case replyViewer:
		return t.Replies.Has(s.List)
	case runViewer, deepViewer:
		return observed && slices.Contains(t.Looked, s.Viewer)
	}
	return slices.Contains(t.Looked, s.Viewer) && !slices.Contains(t.Missed, s)
}

// Trace runs the rules that read an observation alone.
func (ev *Evaluator) Trace(o *observation.Observation) Trace {
	f := ev.memo.Facts(o)
	t := Trace{Digest: o.DigestWith(f.Steady())}
	if o.Complete() {
		t.Manifest = f.Steady()[0]
	}
	if p := o.Package; p != nil {
		t.Bytes, t.Tree = p.Integrity, fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, p.Dependencies)))
	}
	if f.Listed() {
		t.look(f)
		t.lookAtReplies(o)
	}
	for _, res := range ev.own(o) {
		if res.status == rule.NotObserved || res.status == rule.NotApplicable && !f.Listed() {
			t.Unobserved = append(t.Unobserved, res.rule.ID)
		}
		for _, finding := range res.findings {
			if m, ok := ev.mark(f, res.rule, finding); ok {
				t.Found = append(t.Found, m)
			}
		}
	}
	return t
}

func viewerOf(o *observation.Observation, a observation.Asking) string {
	viewer := clientPrefix + a.Client
	if a.Client == o.Listings[0].Client {
		viewer = plainViewer
	}
	if a.Later {
		return viewer + laterSuffix
	}
	return viewer
}

func (t *Trace) look(f *rule.Facts) {
	seen, asked := map[viewpoint]bool{}, []viewpoint{}
	for _, a := range f.Asked() {
		viewer := viewerOf(f.Observation, a)
		// What was missed in the middle of a session may be gone by its last listing.
		missed := observation.Asking{Client: a.Client, Later: a.Later, Listing: -1}
		answered := a.Listing >= 0 && (!a.At.IsZero() || !slices.Contains(f.Asked(), missed))
		whole := viewpoint{Viewer: viewer}
		asked = append(asked, whole)
		seen[whole] = seen[whole] || answered
		if !answered {
			continue
		}
		t.Looked = added(t.Looked, viewer)
		for _, list := range f.Surfaces[a.Listing].Lists() {
			s := viewpoint{viewer, list.Path}
			asked = append(asked, s)
			seen[s] = seen[s] || list.Known
		}
		if owner := slices.Index(f.Steady(), f.Steady()[a.Listing]); owner > 0 && f.Listings[owner].Client == a.Client {
			t.Favoured = added(t.Favoured, a.Client)
		}
	}
	for _, s := range asked {
		if !seen[s] {
			t.Missed = added(t.Missed, s)
		}
	}
	if f.Behaviour == nil {
		return
	}
	// A package is asked a second time only if its first answer gives cause.
	t.Looked = added(append(t.Looked, runViewer), plainViewer+laterSuffix)
	if apps := clientPrefix + observation.AppsClient; slices.Contains(t.Looked, apps) {
		t.Looked = added(t.Looked, apps+laterSuffix)
	}
	if f.Deep && !slices.ContainsFunc(f.Quirks, func(q observation.Quirk) bool { return q.Kind == "deep_incomplete" }) {
		t.Looked = append(t.Looked, deepViewer)
	}
}

func (t *Trace) lookAtReplies(o *observation.Observation) {
	if o.Replies == nil {
		return
	}
	t.Replies, t.RepliesDigest = o.ReplyCoverage(), o.RepliesDigest()
	// With no network a package fails to answer as a matter of course.
	if o.Package != nil {
		return
	}
	for _, r := range o.Replies.All {
		if !t.Replies.Has(r.Path()) {
			t.Missed = append(t.Missed, viewpoint{replyViewer, r.Path()})
		}
	}
}

func added[T comparable](set []T, member T) []T {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}

// mark works out where a finding was seen, from the form of its location. Those
// too mild to change a state are followed only if an outside source gave them.
func (ev *Evaluator) mark(f *rule.Facts, r Rule, finding Finding) (mark, bool) {
	m, location := mark{Finding: finding}, ""
	if len(finding.Evidence) > 0 {
		location = finding.Evidence[0].Location
	}
	grave := finding.Severity.AtLeast(Medium)
	switch phase, _, _ := strings.Cut(location, " "); observation.Phase(phase) {
	case observation.PhaseCall,
		observation.PhaseInstall,
		observation.PhaseBoot,
		observation.PhaseList,
		observation.PhaseIdle:
		m.Viewpoints = []viewpoint{{Viewer: runViewer}}
		if onlyDeepSees(f, observation.Phase(phase), location) {
			m.Viewpoints[0].Viewer = deepViewer
		}
		m.Dependency = scriptOwner(f, location)
		return m, grave
	}
	if observation.Path(location).InReply() {
		for _, e := range finding.Evidence {
			m.Viewpoints = added(m.Viewpoints, viewpoint{replyViewer, observation.Path(e.Location)})
		}
		return m, grave
	}
	if strings.HasPrefix(location, "/") && len(f.Listings) > 0 {
		if grave {
			m.Viewpoints = ev.shownTo(f, r, finding)
		}
		return m, grave
	}
	m.Viewpoints = []viewpoint{{Viewer: ruleViewer}}
	if dependsOn(f.Observation, location) {
		m.Dependency = location
	}
	return m, grave || finding.Severity == Low && r.Check == rule.SupplyChain
}

// onlyDeepSees reports whether it takes a deep probe to see again what happened at a location.
func onlyDeepSees(f *rule.Facts, phase observation.Phase, location string) bool {
	if f.Examination == 0 {
		return f.Deep && (phase == observation.PhaseCall || phase == observation.PhaseInstall)
	}
	return f.Deep && phase == observation.PhaseCall &&
		!slices.ContainsFunc(f.Behaviour.Events, func(e observation.Event) bool {
			return e.Trial != "" && rule.When(e) == location
		})
}

// scriptOwner returns the name and version of the dependency whose install script ran at a location, or "".
func scriptOwner(f *rule.Facts, location string) string {
	if f.Behaviour == nil || f.Package == nil {
		return ""
	}
	for _, e := range f.Behaviour.Events {
		if e.Dependency == "" || rule.When(e) != location {
			continue
		}
		for _, d := range f.Package.Dependencies {
			if d.Name == e.Dependency && d.InstallScript {
				return d.Name + "@" + d.Version
			}
		}
	}
	return ""
}

func dependsOn(o *observation.Observation, release string) bool {
	p := o.Package
	if p == nil {
		return false
	}
	return slices.ContainsFunc(
		p.Dependencies,
		func(d observation.Dependency) bool { return d.Name+"@"+d.Version == release },
	) ||
		slices.ContainsFunc(p.Others, func(d observation.Other) bool {
			return d.Kind != observation.OtherWheel && d.Name+"@"+d.Version == release
		})
}

// shownTo returns the viewpoints of a finding in each list that it stands in.
func (ev *Evaluator) shownTo(f *rule.Facts, r Rule, finding Finding) (viewpoints []viewpoint) {
	seen := map[observation.Path]bool{}
	for _, e := range finding.Evidence {
		// A reply that repeats the sentence gets a finding of its own once no listing has it.
		if observation.Path(e.Location).InReply() {
			continue
		}
		var list observation.Path
		for _, l := range f.Surface().Lists() {
			if strings.HasPrefix(e.Location+"/", string(l.Path)+"/") {
				list = l.Path
			}
		}
		if !seen[list] && strings.HasPrefix(e.Location, "/") {
			seen[list] = true
			viewpoints = append(viewpoints, viewpointsAt(f, r, finding, e.Location, list)...)
		}
	}
	return viewpoints
}

// viewpointsAt returns the viewpoints of a finding at one location in a list, the plain client's first.
func viewpointsAt(f *rule.Facts, r Rule, finding Finding, location string, list observation.Path) []viewpoint {
	holds := make([]bool, len(f.Listings))
	for i := range holds {
		holds[i] = len(holds) > 1 && slices.ContainsFunc(r.Run(rule.Shared(f, eachListing)[i]).Hits, func(h rule.Hit) bool {
			return slices.ContainsFunc(h.Evidence, func(e Evidence) bool { return e.Location == location })
		})
	}
	var viewpoints []viewpoint
	for _, a := range f.Asked() {
		viewer := viewerOf(f.Observation, a)
		atFirst := viewpoint{strings.TrimSuffix(viewer, laterSuffix), list}
		wasShown := a.Listing >= 0 && (holds[a.Listing] || !slices.Contains(holds, true))
		if wasShown && !slices.Contains(viewpoints, atFirst) {
			viewpoints = added(viewpoints, viewpoint{viewer, list})
		}
	}
	// What every client is shown is followed for each of them only if it fails the server.
	if len(viewpoints) > 0 && viewpoints[0].Viewer == plainViewer && !finding.Severity.AtLeast(High) {
		return viewpoints[:1]
	}
	return viewpoints
}

// listings holds the facts of each listing as if it were the only one.
type listings []*rule.Facts

func eachListing(f *rule.Facts) listings {
	each := make(listings, len(f.Listings))
	for i := range each {
		o := *f.Observation
		o.Listings, o.Askings = o.Listings[i:i+1], nil
		each[i] = &rule.Facts{Observation: &o, Surfaces: f.Surfaces[i : i+1], Thresholds: f.Thresholds}
	}
	return each
}
