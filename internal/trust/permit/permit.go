// Package permit holds what a guard and the team's daemon say to each other: may
// this be run, what was it seen to list, and what was withheld.
package permit

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Question asks whether a server may be run.
type Question struct {
	Server string
	// Version names one release. Without it the answer is about the newest that
	// is allowed, and is within Range if there is one. Range may also be a tag of npm's.
	Version, Range string
	// Unguarded asks about the newest release that fits, allowed or not, since
	// that is what a launcher with no guard would run.
	Unguarded bool
}

// Answer is about one release.
type Answer struct {
	Server  string         `json:"server"`
	Version string         `json:"version"`
	State   policies.State `json:"state"`
	Allowed bool           `json:"allowed"`
	// Unknown is set when nothing has been learnt or decided about it.
	Unknown bool `json:"unknown"`
	// Code and Message are as in a status's why.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Until is when the evidence becomes too old, if it ever does.
	Until time.Time `json:"until,omitzero"`
	// At is when the daemon gave the answer, by its own clock.
	At time.Time `json:"at,omitzero"`
	// DeniedTools names the tools that must be withheld.
	DeniedTools []string `json:"denied_tools,omitempty"`
	// Tree identifies the installed tree that is allowed, if the daemon knows one.
	Tree string `json:"tree,omitempty"`
	// Evidence is set when the release is allowed.
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Open reports whether a remote is known to answer a client that has not signed in.
func (a Answer) Open() bool { return a.Evidence != nil && !a.Evidence.SignsIn }

// Evidence is what an allowed release was seen to be.
type Evidence struct {
	Origin
	Integrity string `json:"integrity,omitempty"`
	// Bins are the package's commands that were probed.
	Bins []string `json:"bins,omitempty"`
	// Extras and With are the Python extras and further requirements that were probed.
	Extras []string `json:"extras,omitempty"`
	With   []string `json:"with,omitempty"`
	// Trees holds the newest tree for each choice of those. Evidence from before 0.3.0 has none.
	Trees []Tree `json:"trees,omitempty"`

	Manifests []observation.Manifest `json:"manifests"`
	Volatile  []observation.Path     `json:"volatile,omitempty"`
	ListedAt  time.Time              `json:"listed_at,omitzero"`
	// Approved holds the digests of the reported definitions that were approved.
	Approved []string `json:"approved,omitempty"`
}

// Add takes in one more complete observation of the release. The first is the one that counts most.
func (e *Evidence) Add(o *observation.Observation) {
	e.AddLaunch(OriginOf(o), o.Recipe, PinsOf(o))
	if len(e.Manifests) == 0 {
		e.ListedAt = o.ObservedAt
		if o.Package != nil {
			e.Integrity = o.Package.Integrity
		}
	}
	var surfaces []observation.Surface
	for _, l := range o.Listings {
		if !slices.ContainsFunc(e.Manifests, func(m observation.Manifest) bool { return reflect.DeepEqual(m, l.Manifest) }) {
			e.Manifests = append(e.Manifests, l.Manifest)
		}
		if len(o.Listings) > 1 {
			surfaces = append(surfaces, l.Manifest.Parse())
		}
	}
	e.Volatile = slices.AppendSeq(e.Volatile, maps.Keys(o.Volatility(surfaces)))
}

// Screen returns the judge of what the release lists while it runs.
func (e *Evidence) Screen(strict bool) policies.Screen {
	s := policies.Screen{Volatile: observation.Volatility{}, ListedAt: e.ListedAt, Approved: e.Approved, Strict: strict}
	for _, m := range e.Manifests {
		s.Allowed = append(s.Allowed, m.Parse())
	}
	for _, place := range e.Volatile {
		s.Volatile[place] = true
	}
	return s
}

// The limits of a report.
const (
	MostReported    = 50
	MostDefinition  = 64 << 10
	MostDepth       = 200
	MostReportBytes = 4 << 20
)

// Report tells the daemon what a guard withheld.
type Report struct {
	Server   string               `json:"server" maxLength:"4096"`
	Version  string               `json:"version,omitempty" maxLength:"255"`
	Withheld []policies.Objection `json:"withheld" minItems:"1" maxItems:"50"`
	// Audit is set if the guard only audits, and so showed them all the same.
	Audit bool `json:"audit,omitempty"`
}

// Launch tells the daemon that a guard has started a server.
type Launch struct {
	// Nonce is random, so that a launch which is sent again counts once.
	Nonce   string `json:"nonce" minLength:"16" maxLength:"64"`
	Server  string `json:"server" maxLength:"4096"`
	Version string `json:"version,omitempty" maxLength:"255"`
	Tree    string `json:"tree,omitempty" maxLength:"255"`
	Host    string `json:"host" maxLength:"255"`
	Audit   bool   `json:"audit,omitempty"`
}

// Noun names what a list holds. It is "" for a path that is no list's.
func Noun(list observation.Path) string {
	return map[observation.Path]string{
		"": "server's", "/tools": "tool", "/prompts": "prompt", "/resources": "resource",
		"/resource_templates": "resource template", "/skills": "skill",
	}[list]
}
