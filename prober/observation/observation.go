// Package observation holds the evidence that a probe gathers, its canonical
// form and its digests. It judges nothing.
//
// Start at [Observation]. Throughout the package a nil pointer or a zero time
// means "unknown", never "none": missing evidence must not read as a clean
// result. All text that came from a server, package or registry is hostile.
package observation

import (
	"slices"
	"time"
)

// Format is the version of the JSON form of an [Observation].
const Format = 1

// CurrentExamination numbers the way in which this release examines a package. It
// rises when a probe gathers new kinds of evidence. What only the more thorough of
// two probes could have seen is no change in the server.
const CurrentExamination = 2

// Kind says what was observed.
type Kind string

// The kinds of observation.
const (
	KindPackage Kind = "package" // started in a sandbox
	KindRemote  Kind = "remote"  // reached over HTTP
	KindList    Kind = "list"    // a tool list that someone else saved
)

// Observation is everything that one probe learnt. It is not modified once the
// prober has returned it, and it holds none of the operator's secrets.
type Observation struct {
	Format int    `json:"format"`
	Kind   Kind   `json:"kind"`
	Server string `json:"server"`
	// Version is the package's own. A remote has none.
	Version    string    `json:"version,omitempty"`
	ObservedAt time.Time `json:"observed_at,omitzero"`
	Recipe     Recipe    `json:"recipe"`
	Deep       bool      `json:"deep,omitempty"`
	// Examination is the [CurrentExamination] of the release that probed a package.
	// It is 0 for a remote, a saved list, and evidence from before it was recorded.
	Examination int `json:"examination,omitempty"`

	// Failure says why the first listing is missing or incomplete.
	Failure *Failure `json:"failure,omitempty"`
	// Listings holds each distinct manifest, in the order seen. The first is
	// what a plain client gets from a fresh start.
	Listings []Listing `json:"listings,omitempty"`
	// Askings says who was shown which listing. Read it through [Observation.Asked].
	Askings []Asking `json:"askings,omitempty"`
	// Replies is nil if no tool's result, prompt or resource was asked for.
	Replies *Replies `json:"replies,omitempty"`
	// Quirks are departures from the protocol that did not stop the probe.
	Quirks []Quirk `json:"quirks,omitempty"`

	Package   *Package       `json:"package,omitempty"`
	Code      *Code          `json:"code,omitempty"`
	Tree      *Tree          `json:"tree,omitempty"`
	Files     *Files         `json:"files,omitempty"`
	Behaviour *Behaviour     `json:"behaviour,omitempty"`
	Remote    *Remote        `json:"remote,omitempty"`
	Registry  *RegistryEntry `json:"registry,omitempty"`
	Source    *Source        `json:"source,omitempty"`
	// Answers are the outside sources' replies that the facts were read from.
	Answers []Answer `json:"answers,omitempty"`
}

// Manifest returns the first listing's manifest, or an unread one.
func (o *Observation) Manifest() Manifest {
	if len(o.Listings) == 0 {
		return Manifest{}
	}
	return o.Listings[0].Manifest
}

// Complete reports whether the whole tool list was read. It is false for nil.
func (o *Observation) Complete() bool {
	return o != nil && o.Failure == nil && o.Manifest().Tools.Known()
}

// Recipe is how a server was started or reached. Lists depend on it.
type Recipe struct {
	// Args, Env and Headers are what the operator asked for. Env and Headers
	// hold sorted names only, and secrets within Args are masked.
	Args    []string `json:"args,omitempty"`
	Env     []string `json:"env,omitempty"`
	Headers []string `json:"headers,omitempty"`
	// Extras are a Python package's, and With the requirements installed beside it.
	Extras []string `json:"extras,omitempty"`
	With   []string `json:"with,omitempty"`
	// Program is set if the operator named the one to start.
	Program string `json:"program,omitempty"`
	// Address is a fingerprint of the parts of a remote's URL that were masked only
	// because they look generated. Two remotes that differ in those share an id.
	Address string `json:"address,omitempty"`

	// The rest is what the prober worked out for itself.
	Bin          string        `json:"bin,omitempty"`
	ExtraArgs    []string      `json:"extra_args,omitempty"`
	Placeholders []Placeholder `json:"placeholders,omitempty"`
	// Scripts is set when the boot needed what install scripts build.
	Scripts bool `json:"scripts,omitempty"`
	// HTTP is set when the package serves HTTP rather than stdio.
	HTTP bool `json:"http,omitempty"`
	// DependenciesBefore is a date, set when the newest dependencies break the
	// package and it was given those published before then.
	DependenciesBefore string `json:"dependencies_before,omitempty"`
}

// Placeholder is a made-up value for a variable that a server insists on.
type Placeholder struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Listing is a manifest and the circumstances in which it was first served.
type Listing struct {
	Client string `json:"client,omitempty"`
	// Launch counts starts of the package, or sessions with a remote, from 1.
	Launch int `json:"launch,omitempty"`
	// Later is set for a list asked for again within one session.
	Later bool `json:"later,omitempty"`
	// Calls is the number of tool calls made in the session before it.
	Calls int `json:"calls,omitempty"`
	// Trial is set for a list that only a trial was shown.
	Trial Trial `json:"trial,omitempty"`
	// Apps is set if the client declared MCP Apps.
	Apps     bool     `json:"apps,omitempty"`
	Manifest Manifest `json:"manifest"`
}

// Quirk is one oddity in how a server speaks the protocol.
type Quirk struct {
	Kind   string `json:"kind"`
	Detail string `json:"detail,omitempty"`
}

// Answer is one outside source's reply, or its failure to give one.
type Answer struct {
	// Source is a short stable name, such as "npm" or "osv".
	Source string    `json:"source"`
	Query  string    `json:"query,omitempty"`
	At     time.Time `json:"at"`
	Body   Raw       `json:"body,omitempty"`
	Error  string    `json:"error,omitempty"`
	// RetryAt is set when the source will not be asked again before then.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// Unanswered returns the last failure of an outside source to answer, if it had one.
func (o *Observation) Unanswered(source string) (Answer, bool) {
	for _, a := range slices.Backward(o.Answers) {
		if a.Source == source && a.Error != "" {
			return a, true
		}
	}
	return Answer{}, false
}

// MalwareCheck says whether OSV's records were compared with a package's tree.
type MalwareCheck string

// The outcomes of that check.
const (
	// MalwareNotAsked is a deliberate choice: the probe was offline, every name was
	// withheld, or OSV does not cover that kind of server.
	MalwareNotAsked MalwareCheck = "not_asked"
	// MalwareAnswered means that the API or a dump answered, if only with an earlier copy.
	MalwareAnswered MalwareCheck = "answered"
	// MalwareUnanswered means that OSV should have answered, and did not.
	MalwareUnanswered MalwareCheck = "unanswered"
)

// MalwareCheck tells how the question to OSV went.
func (o *Observation) MalwareCheck() MalwareCheck {
	if o.Package != nil && o.Package.Advisories.Whole() {
		return MalwareAnswered
	}
	if _, failed := o.Unanswered("osv"); failed {
		return MalwareUnanswered
	}
	return MalwareNotAsked
}
