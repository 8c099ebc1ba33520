package trust

import (
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Records is all that is on record about one server. Facts and decisions are only
// ever added.
type Records struct {
	// Points are in the order that they first appeared.
	Points []*Point
	// Facts and Decisions are oldest first. They include those of the other servers
	// that name this one.
	Facts     []Fact
	Decisions []Decision
	// Installed holds, by tree, those of its packages that have records of their own.
	Installed map[string][]Ref
}

// Point is one distinct piece of evidence. A probe that finds the same again adds
// no point: it moves LastSeen, and its observation stands in for the earlier one.
type Point struct {
	Server string
	// Seq numbers a server's points from 1 as they first appear. Touched orders
	// them by their latest probe.
	Seq, Touched int64

	Version     string
	Ecosystem   observation.Ecosystem
	PublishedAt time.Time
	Integrity   string
	// Tree identifies the package's bytes with all that was installed beside them.
	// It is "" if that is not known.
	Tree string
	// Recipe identifies how the server was started or reached.
	Recipe                 string
	Deep, Complete         bool
	Digest, ManifestDigest string
	FirstSeen, LastSeen    time.Time
	Probes                 int64
	// Doubted is set when the clock has been put back since LastSeen.
	Doubted bool

	Judgement Judgement
}

// FactKind says what a [Fact] tells.
type FactKind string

// The kinds of fact, with the fields that each has besides Server and At.
const (
	// Tagged: the bare name stands for Version. Point is the last one from before.
	Tagged FactKind = "tagged"
	// NamedTag: npm's Tag stands for Version, or is gone if there is none.
	NamedTag FactKind = "named_tag"
	// Gone: the registry no longer has Version, for Cause.
	Gone FactKind = "gone"
	// Replaced: the registry serves Version as other bytes than were probed.
	Replaced FactKind = "replaced"
	// Unreached: Failures more probes of Version gave no result by our fault, for Cause.
	Unreached FactKind = "unreached"
	// Offered: Version is to be had as it was probed, which ends the three above.
	Offered FactKind = "offered"

	// Names: Version stands for the release Target. If Point was also filed in the
	// target's history, Target.Point is its number there.
	Names FactKind = "names"
	// Spells: a denial of this server was also meant for the server Target.
	Spells FactKind = "spells"

	// Advised: Advisories is OSV's answer about Tree.
	Advised FactKind = "advised"
	// Malware: Advisories holds the malware records of Version, and none once they are withdrawn.
	Malware FactKind = "malware"

	// Upgraded: the points up to Point were stored by a release that knew none of these facts.
	Upgraded FactKind = "upgraded"
	// Excused: such a release allowed Tree with no answer from OSV, which counts as an answer given then.
	Excused FactKind = "excused"
	// Unrepeatable: the daemon cannot make Version's last probe again, for Cause.
	Unrepeatable FactKind = "unrepeatable"
)

// Fact is something that was learnt about a server, other than a probe's evidence.
type Fact struct {
	Server     string                  `json:"server"`
	Kind       FactKind                `json:"kind"`
	At         time.Time               `json:"at"`
	Version    string                  `json:"version,omitempty"`
	Tag        string                  `json:"tag,omitempty"`
	Point      int64                   `json:"point,omitempty"`
	Target     Ref                     `json:"target,omitzero"`
	Cause      string                  `json:"cause,omitempty"`
	Failures   int                     `json:"failures,omitempty"`
	Tree       string                  `json:"tree,omitempty"`
	Advisories *observation.Advisories `json:"advisories,omitempty"`
}

// Judgement is the cached result of judging a point. Each part names its inputs, so
// that only what is out of date is worked out again. The zero value is always valid.
type Judgement struct {
	Traced
	// Judged is the step whose findings count. Shown is the step from the point's
	// neighbour in the history, which differs if that became known later.
	Judged Step `json:"judged,omitzero"`
	Shown  Step `json:"shown,omitzero"`
	// FromApproved is the step back from a later release that was approved.
	FromApproved Step `json:"from_approved,omitzero"`
	Result
}

// Traced is what an observation says by itself.
type Traced struct {
	TraceInputs string         `json:"trace_inputs,omitempty"`
	Trace       policies.Trace `json:"trace,omitzero"`
	// Size is that of the listings, in bytes.
	Size int `json:"size,omitempty"`
	// Publisher is "", and Attested nil, where the registry does not say.
	Publisher string `json:"publisher,omitempty"`
	Attested  *bool  `json:"attested,omitempty"`
	// PackagedAt is when the package was published, which an entry that names it may precede.
	PackagedAt time.Time `json:"packaged_at,omitzero"`
	// DependenciesAt is when the youngest dependency was published, if that is known.
	DependenciesAt time.Time `json:"dependencies_at,omitzero"`
	// OldEvidence is set for a package that was examined less thoroughly than it would be today.
	OldEvidence bool `json:"old_evidence,omitempty"`
	// HasFiles is set if the package's own files were kept.
	HasFiles bool `json:"has_files,omitempty"`
	// Unanswered is set if OSV should have answered the probe and did not.
	Unanswered bool `json:"unanswered,omitempty"`
	// CheckedAt is when OSV last answered about the tree, and Advised identifies what it said.
	CheckedAt time.Time `json:"checked_at,omitzero"`
	Advised   string    `json:"advised,omitempty"`
}

// Step is the comparison of a point with another of its server's.
type Step struct {
	// From is 0 if there is no such step.
	From    int64            `json:"from"`
	Inputs  string           `json:"inputs"`
	Verdict policies.Verdict `json:"verdict"`
	Summary string           `json:"summary,omitempty"`
	// CodeOnly marks a step that would be unchanged but for its files and dependencies.
	CodeOnly bool `json:"code_only,omitempty"`
}

// sameLists holds for a step in which nothing differs that a model or user sees.
func (s Step) sameLists() bool { return s.Verdict == policies.Unchanged || s.CodeOnly }

// flagged holds for a step that gained reach, openly or not.
func (s Step) flagged() bool { return flagged(s.Verdict) }

func flagged(v policies.Verdict) bool { return v == policies.RugPull || v == policies.NewPermission }

// Result is the outline of a point's report.
type Result struct {
	Inputs   string               `json:"inputs,omitempty"`
	State    policies.State       `json:"state"`
	Reason   *observation.Failure `json:"reason,omitempty"`
	Score    *int                 `json:"score,omitempty"`
	Grade    *string              `json:"grade,omitempty"`
	Approved bool                 `json:"approved,omitempty"`
	// Findings holds every finding's id, and Flags those that an approval clears.
	Findings []string `json:"findings,omitempty"`
	Flags    []string `json:"flags,omitempty"`
	// Counting holds those that keep it from passing, and OfDependencies those of
	// them that are about a dependency.
	Counting       []string `json:"counting,omitempty"`
	OfDependencies []string `json:"of_dependencies,omitempty"`
	// Headline is the message of the gravest finding that counts.
	Headline string `json:"headline,omitempty"`
	// Culprit is a dependency that is known to be malicious.
	Culprit string `json:"culprit,omitempty"`
	// Open holds the steps, its own among them, that still have findings here.
	Open []OpenStep `json:"open,omitempty"`
}

// OpenStep is a flagged step between two points that nobody has approved.
type OpenStep struct {
	From    int64 `json:"from"`
	To      int64 `json:"to"`
	RugPull bool  `json:"rug_pull,omitempty"`
	// Worst is the gravest of its findings that are not waived, if there is one.
	Worst policies.Severity `json:"worst,omitempty"`
	// Gone names its flags that have been seen to be gone.
	Gone string `json:"gone,omitempty"`
}

// isRugPull holds for a rug-pull that still counts.
func (s OpenStep) isRugPull() bool { return s.RugPull && s.Worst.AtLeast(policies.Medium) }
