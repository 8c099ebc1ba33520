package policies

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// State is the conclusion about a server or about one check.
type State string

// The states. A server is one of the first four, and a check is never Insufficient.
const (
	Pass          State = "pass"
	Review        State = "review"
	Fail          State = "fail"
	Insufficient  State = "insufficient"
	Pending       State = "pending"
	NotApplicable State = "not_applicable"
)

// Report is the judgement of one observation, with the facts to check it by.
type Report struct {
	SchemaVersion int    `json:"schema_version"`
	Policy        string `json:"policy"`
	PolicyVersion string `json:"policy_version"`
	PolicyDigest  string `json:"policy_digest"`

	Server     string     `json:"server"`
	Version    string     `json:"version"`
	ObservedAt *time.Time `json:"observed_at"`
	// Digest identifies the evidence. An approval names it.
	Digest string `json:"digest"`
	Deep   bool   `json:"deep"`

	State State `json:"state"`
	// Reason is set when the state is Insufficient, and also when a server that
	// could not be listed fails for something else.
	Reason *observation.Failure `json:"reason"`
	// Score, WeightedScore and Grade are nil when the state is Insufficient.
	Score         *int      `json:"score"`
	WeightedScore *int      `json:"weighted_score"`
	Grade         *string   `json:"grade"`
	Coverage      float64   `json:"coverage"`
	Ceilings      []Ceiling `json:"ceilings"`
	Checks        []Check   `json:"checks"`
	// Denial is set when it fails because an operator has banned it.
	Denial *Statement `json:"denial,omitempty"`
	// Gaps says in sentences what the probe set out to see and could not.
	Gaps []string `json:"gaps,omitempty"`
	// Findings are the gravest first, with the waived ones last.
	Findings    []Finding    `json:"findings"`
	Permissions []Permission `json:"permissions"`

	Manifest Manifest `json:"manifest"`
	// Replies is nil if no tool's result, prompt or resource was asked for.
	Replies *observation.Replies `json:"replies,omitempty"`
	// Behaviour is nil for a server that did not run in a sandbox.
	Behaviour *Behaviour          `json:"behaviour"`
	Recipe    observation.Recipe  `json:"recipe"`
	Quirks    []observation.Quirk `json:"quirks,omitempty"`
	Package   *Package            `json:"package,omitempty"`
	Remote    *observation.Remote `json:"remote,omitempty"`
	// Views is for the caller to fill in from [Policy.Views].
	Views *Views `json:"views,omitempty"`
}

// Ceiling is a cause that holds the score down.
type Ceiling struct {
	Cause string `json:"cause"`
	Limit int    `json:"limit"`
}

// Check is the result of one of the six checks.
type Check struct {
	ID     CheckID `json:"id"`
	Weight int     `json:"weight"`
	State  State   `json:"state"`
	// Score is nil when no rule could run.
	Score    *int    `json:"score"`
	Coverage float64 `json:"coverage"`
	// NotObserved lists the applicable rules that lacked their evidence.
	NotObserved []string `json:"not_observed,omitempty"`
}

// Evidence shows where a finding can be checked.
type Evidence = rule.Evidence

// Finding is one thing that a rule found.
type Finding struct {
	// ID stays the same for as long as the evidence for the finding does.
	ID       string     `json:"id"`
	Rule     string     `json:"rule"`
	Check    CheckID    `json:"check"`
	Severity Severity   `json:"severity"`
	Waived   bool       `json:"waived"`
	Waiver   *Waiver    `json:"waiver,omitempty"`
	Message  string     `json:"message"`
	Remedy   string     `json:"remedy"`
	Evidence []Evidence `json:"evidence"`
	// Earlier is set when it was an earlier probe that found it.
	Earlier *Earlier `json:"earlier,omitempty"`
	// Recalls is the id of the rug-pull that it says was taken back, if it says so.
	// A waiver of that finding covers this one too.
	Recalls string `json:"-"`
}

// Earlier says where in a server's history a finding arose.
type Earlier struct {
	// Server is set when the finding comes from another server's history.
	Server  string    `json:"server,omitempty"`
	Version string    `json:"version"`
	At      time.Time `json:"at"`
	// To is the stored evidence that showed it. From is the evidence before that,
	// if it was the step between the two that raised it.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
	// Gone is what to give that [Step] when the next probe is judged.
	Gone string `json:"-"`
}

// Waiver is an operator's decision that one finding does not count.
type Waiver struct {
	Finding string    `json:"finding"`
	By      string    `json:"by"`
	Reason  string    `json:"reason"`
	At      time.Time `json:"at"`
	// Until is the moment that the waiver ends. Zero means never.
	Until time.Time `json:"until,omitzero"`
}

// Manifest is the first listing. Items hold every field that the server sent,
// and a list that could not be read is nil.
type Manifest struct {
	Digest            string              `json:"digest"`
	ProtocolVersion   string              `json:"protocol_version"`
	Instructions      string              `json:"instructions"`
	ServerInfo        observation.Value   `json:"server_info,omitzero"`
	Capabilities      observation.Value   `json:"capabilities,omitzero"`
	Tools             []observation.Value `json:"tools"`
	Prompts           []observation.Value `json:"prompts"`
	Resources         []observation.Value `json:"resources"`
	ResourceTemplates []observation.Value `json:"resource_templates"`
	// Skills is also nil for a server that offers none.
	Skills []observation.Value `json:"skills,omitzero"`
}

// Behaviour is what a package did in the sandbox, in outline and in full.
type Behaviour struct {
	observation.Outline
	observation.Behaviour
}

// Package identifies the bytes that were run.
type Package struct {
	Ecosystem    observation.Ecosystem    `json:"ecosystem"`
	Name         string                   `json:"name"`
	Integrity    string                   `json:"integrity,omitempty"`
	Toolchain    string                   `json:"toolchain,omitempty"`
	Repository   string                   `json:"repository,omitempty"`
	Dependencies []observation.Dependency `json:"dependencies,omitempty"`
	// Publisher and License are "" where the registry or the package does not say.
	Publisher string `json:"publisher,omitempty"`
	License   string `json:"license,omitempty"`
	// DependencyCount counts those for other platforms, and within an image, too. It is nil if the tree is not known.
	DependencyCount *int `json:"dependency_count,omitempty"`
	// Others are for other platforms, or came within an image or a bundle.
	Others []observation.Other `json:"others,omitempty"`
}

// describe fills in the parts of a report that are facts rather than judgement.
func describe(f *rule.Facts) *Report {
	r := &Report{
		Server:      f.Server,
		Version:     f.Version,
		ObservedAt:  observedAt(f.Observation),
		Digest:      f.DigestWith(f.Steady()),
		Deep:        f.Deep,
		Recipe:      f.Recipe,
		Quirks:      f.Quirks,
		Remote:      f.Remote,
		Replies:     f.Replies,
		Permissions: permissionsPanel(f),
		Gaps:        gapsIn(f),
	}
	s := f.Surface()
	r.Manifest = Manifest{
		ProtocolVersion: f.Manifest().ProtocolVersion, Instructions: s.Instructions(),
		ServerInfo: s.Opening.Get("serverInfo"), Capabilities: s.Opening.Get("capabilities"),
		Tools: itemValues(s.Tools), Prompts: itemValues(s.Prompts),
		Resources: itemValues(s.Resources), ResourceTemplates: itemValues(s.ResourceTemplates),
	}
	if s.HasSkills() {
		r.Manifest.Skills = itemValues(s.Skills)
	}
	if s.Tools.Known {
		r.Manifest.Digest = s.Digest()
	}
	if b := f.Behaviour; b != nil {
		r.Behaviour = &Behaviour{b.Outline(), *b}
	}
	if p := f.Package; p != nil {
		r.Package = packageOf(p, f.PackageVersion())
	}
	return r
}

func packageOf(p *observation.Package, version string) *Package {
	described := &Package{
		Ecosystem: p.Ecosystem, Name: p.Name, Integrity: p.Integrity, Toolchain: p.Toolchain, Repository: p.Repository,
		Dependencies: p.Dependencies, Others: p.Others, Publisher: p.Publisher, License: p.License,
	}
	own := observation.Component{Ecosystem: p.Ecosystem, Name: p.Name, Version: version}
	others := slices.DeleteFunc(p.Components(version), func(c observation.Component) bool { return c == own })
	if p.Resolved || len(others) > 0 {
		described.DependencyCount = new(len(others))
	}
	return described
}

func itemValues(items observation.Items) []observation.Value {
	if !items.Known {
		return nil
	}
	values := make([]observation.Value, len(items.All))
	for i, item := range items.All {
		values[i] = item.Value
	}
	return values
}

// observedAt is nil for a saved list, which does not say when it was made.
func observedAt(o *observation.Observation) *time.Time {
	if o.ObservedAt.IsZero() {
		return nil
	}
	return new(o.ObservedAt.UTC())
}
