// Package rule is the vocabulary that rules are written in. A rule is declared
// once, looks at [Facts] and gives an [Outcome]; scoring is not its business.
package rule

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/diff/patch"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Check is one of the six parts of the rubric.
type Check string

// The six checks.
const (
	InjectionSurface  Check = "injection_surface"
	SupplyChain       Check = "supply_chain"
	CredentialHygiene Check = "credential_hygiene"
	PermissionScope   Check = "permission_scope"
	VersionBehaviour  Check = "version_behaviour"
	TransportConfig   Check = "transport_config"
)

// Checks returns the six checks in the order that reports show them.
func Checks() []Check {
	return []Check{InjectionSurface, SupplyChain, CredentialHygiene, PermissionScope, VersionBehaviour, TransportConfig}
}

// Severity ranks a finding. High and Critical mean "block this".
type Severity string

// The severities, mildest first.
const (
	Info     Severity = "info"
	Low      Severity = "low"
	Medium   Severity = "medium"
	High     Severity = "high"
	Critical Severity = "critical"
)

// Rank orders severities from 0 for Info. It is -1 for anything else.
func (s Severity) Rank() int {
	return slices.Index([]Severity{Info, Low, Medium, High, Critical}, s)
}

// AtLeast reports whether s is as grave as other.
func (s Severity) AtLeast(other Severity) bool { return s.Rank() >= other.Rank() }

// Rule is one entry in the catalogue.
type Rule struct {
	// ID is "area.some-name". It never changes: waivers and overrides name it.
	ID    string `json:"id"`
	Check Check  `json:"check"`
	// Severity is that of a hit which names no other.
	Severity Severity `json:"severity"`
	// Range lists every severity that its hits can have, mildest first. It is
	// empty if they all have Severity.
	Range []Grading `json:"range,omitempty"`
	// Needs names the evidence without which the rule cannot run.
	Needs     string `json:"needs"`
	Rationale string `json:"rationale"`
	Remedy    string `json:"remedy"`
	// Policies names those that use it. The catalogue fills it in.
	Policies []string `json:"policies,omitempty"`
	// Run is a pure function of the facts, and gives hits in a fixed order.
	Run func(*Facts) Outcome `json:"-"`
}

// Grading is one severity that a rule can give.
type Grading struct {
	Severity Severity `json:"severity"`
	// When completes the sentence "A finding has this severity when …".
	When string `json:"when"`
}

// Status says whether a rule could run. The zero value says that it could not.
type Status int

// The statuses of an [Outcome].
const (
	NotObserved Status = iota
	NotApplicable
	Ran
)

// Outcome is what a rule concluded. Hits count whatever the status, so a rule
// that saw part of its evidence can report what it found and stay NotObserved.
type Outcome struct {
	Status Status
	Hits   []Hit
}

// Found is the outcome of a rule that ran. With no hits it is a clear result.
func Found(hits ...Hit) Outcome { return Outcome{Status: Ran, Hits: hits} }

// Unobserved is the outcome of a rule whose evidence is missing.
func Unobserved() Outcome { return Outcome{} }

// Inapplicable is the outcome of a rule that means nothing for this server.
func Inapplicable() Outcome { return Outcome{Status: NotApplicable} }

// Hit is one thing that a rule found.
type Hit struct {
	// Severity overrides the rule's own.
	Severity Severity
	Message  string
	Evidence []Evidence
	// Key identifies the hit for waivers, which lapse when it changes. It holds
	// the facts that a reviewer weighed and none of our wording. When it is
	// empty, the evidence's locations and excerpts serve.
	Key string
	// Shared, if set, is the hit's identity in place of its rule, severity and key. Several
	// rules may give the same one, and only the gravest of those hits becomes a finding.
	Shared Identity
	// Tools holds the sorted names of the tools, if the hit is about a set of them.
	Tools []string
	// Recalls is the rug-pull that the hit says was taken back, if it says so.
	Recalls Identity
	// Step is the earlier step that raised it, if one did.
	Step *Step
}

// Identity is all that a finding's id is made of.
type Identity struct {
	Rule string
	// Severity is the hit's own, which is "" if it took the rule's.
	Severity Severity
	Key      string
}

// Evidence shows where a finding can be checked.
type Evidence struct {
	// Location is a manifest path, "file:line", or a phase of the probe.
	Location string `json:"location"`
	// Excerpt is short, has secrets redacted, and is otherwise as it was sent.
	Excerpt string `json:"excerpt"`
	// Match is the part of Excerpt that the rule turned on.
	Match string `json:"match,omitempty"`
	// Pattern names the injection pattern that matched, if one did.
	Pattern string `json:"pattern,omitempty"`
	// Why says what decided an injection finding: the pattern, the classifier's
	// score and the words that weighed most in it.
	Why string `json:"why,omitempty"`
	// Lines are the code at Location with its neighbours, and Request is the one that the sandbox
	// saw. No rule sets them: they are added when a finding is shown.
	Lines   []patch.Line `json:"lines,omitempty"`
	Request string       `json:"request,omitempty"`
}

// At returns evidence at a place in the manifest.
func At(path observation.Path, excerpt string) Evidence {
	return Evidence{Location: string(path), Excerpt: excerpt}
}
