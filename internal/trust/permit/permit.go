// Package permit holds what a guard and the team's daemon say to each other: may
// this be run, what was it seen to list, and what was withheld.
package permit

import (
	"cmp"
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

// Origin is what a launch must be held to, so that it runs what was probed.
// Evidence from an earlier release of mcpsonde has only some of it.
type Origin struct {
	// Registry is the npm registry or Python index, and ScopeRegistry that of the
	// package's own scope, if it has another.
	Registry      string `json:"registry,omitempty"`
	ScopeRegistry string `json:"scope_registry,omitempty"`
	// ResolvedAt is when the dependencies were chosen. It is zero for a registry
	// that dates no release.
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	// Command is the one of the package's commands that was started.
	Command string `json:"command,omitempty"`
	// SignsIn is set for a remote that asks for OAuth.
	SignsIn bool `json:"signs_in,omitempty"`
}

// OriginOf reads an observation's origin.
func OriginOf(o *observation.Observation) Origin {
	p := o.Package
	if p == nil || p.Local {
		r := o.Remote
		return Origin{SignsIn: r != nil && r.Auth != nil && r.Auth.Kind == observation.AuthOAuth}
	}
	origin := Origin{Registry: p.Registry, ScopeRegistry: p.ScopeRegistry, Command: o.Recipe.Bin}
	if p.PublishedAt.IsZero() || p.Ecosystem == observation.OCI {
		return origin
	}
	held, _ := time.Parse(time.DateOnly, o.Recipe.DependenciesBefore) // most have none
	at := cmp.Or(held, p.ResolvedAt, o.ObservedAt)
	// The registry's clock may be ahead of ours, and the release itself must not be hidden.
	if !at.After(p.PublishedAt) {
		at = p.PublishedAt.Add(time.Millisecond)
	}
	origin.ResolvedAt = at.UTC().Add(time.Millisecond - 1).Truncate(time.Millisecond)
	return origin
}

// Evidence is what an allowed release was seen to be.
type Evidence struct {
	Origin
	Integrity string `json:"integrity,omitempty"`
	// Bins are the package's commands that were probed.
	Bins []string `json:"bins,omitempty"`
	// Extras and With are the Python extras and further requirements that were probed.
	Extras []string `json:"extras,omitempty"`
	With   []string `json:"with,omitempty"`

	Manifests []observation.Manifest `json:"manifests"`
	Volatile  []observation.Path     `json:"volatile,omitempty"`
	ListedAt  time.Time              `json:"listed_at,omitzero"`
	// Approved holds the digests of the reported definitions that were approved.
	Approved []string `json:"approved,omitempty"`
}

// Add takes in one more complete observation of the release. The first gives the origin.
func (e *Evidence) Add(o *observation.Observation) {
	if len(e.Manifests) == 0 {
		e.Origin, e.ListedAt = OriginOf(o), o.ObservedAt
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
	e.Extras, e.With = append(e.Extras, o.Recipe.Extras...), append(e.With, o.Recipe.With...)
	if o.Recipe.Bin != "" {
		e.Bins = append(e.Bins, o.Recipe.Bin)
	}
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
		"/resource_templates": "resource template",
	}[list]
}
