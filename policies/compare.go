package policies

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Verdict is the conclusion about the step from one observation to another.
type Verdict string

// The verdicts, mildest first, and the one for a side with no tool list.
const (
	Unchanged           Verdict = "unchanged"
	Changed             Verdict = "changed"
	NewPermission       Verdict = "new_permission"
	RugPull             Verdict = "rug_pull"
	VerdictInsufficient Verdict = "insufficient"
)

// Comparison is the judgement of a step. No slice in it is nil.
type Comparison struct {
	SchemaVersion int     `json:"schema_version"`
	Old           Side    `json:"old"`
	New           Side    `json:"new"`
	Verdict       Verdict `json:"verdict"`
	// Summary is one line, such as "1 tool added, 2 descriptions reworded".
	Summary string `json:"summary"`
	// Notes qualify the verdict: the recipes differ, only dependencies moved.
	Notes []string `json:"notes"`
	// Changes are the weightiest first.
	Changes        []Change     `json:"changes"`
	NewPermissions []Permission `json:"new_permissions"`
	Findings       []Finding    `json:"findings"`
	// Files have their counts and hunks once [Comparison.ReadCode] has read them.
	Files        []File                  `json:"files"`
	Dependencies []diff.DependencyChange `json:"dependencies"`
	// CodeOnly marks a step that would be unchanged but for its files and dependencies.
	CodeOnly bool `json:"code_only,omitempty"`
	// CodeWithheld is set if the reader may not see the package's code.
	CodeWithheld bool `json:"code_withheld,omitempty"`

	// listSummary is the summary without the code.
	listSummary string
}

// Side identifies one of the two observations.
type Side struct {
	Server     string     `json:"server"`
	Version    string     `json:"version"`
	ObservedAt *time.Time `json:"observed_at"`
	Digest     string     `json:"digest"`
	// Reason is set when the side has no complete tool list.
	Reason *observation.Failure `json:"reason,omitempty"`
}

// Change is an edit and how much it matters.
type Change struct {
	diff.Change
	// Severity is that of the gravest finding that the edit raised, else Info.
	Severity Severity `json:"severity"`
	// Routine marks an edit that a reviewer need not read, so a view may fold it.
	Routine bool `json:"routine"`
}

// Compare gives the verdict on the step from before to after.
func (p *Policy) Compare(before, after *observation.Observation) *Comparison {
	c := &Comparison{
		SchemaVersion: SchemaVersion,
		Notes:         []string{}, Changes: []Change{}, NewPermissions: []Permission{}, Findings: []Finding{},
		Files: []File{}, Dependencies: []diff.DependencyChange{},
	}
	// The digests cost as much as the comparison, and do not depend on it.
	var digests sync.WaitGroup
	defer digests.Wait()
	digests.Go(func() { c.Old, c.New = sideOf(before), sideOf(after) })
	if !before.Complete() || !after.Complete() {
		c.Verdict, c.Summary = VerdictInsufficient, incomplete(before, after)
		c.compareCode(before, after)
		return c
	}

	step := version.Analyse(before, after)
	c.Findings, c.Changes = p.weigh(step)
	c.NewPermissions = newPermissions(step.Flags)
	c.Verdict = verdictOf(step)
	c.Summary = summarise(c, step)
	c.compareCode(before, after)
	c.Notes = notesOn(before, after, step)
	return c
}

// weigh returns a step's findings, and its changes with their severities.
func (p *Policy) weigh(step *version.Step) ([]Finding, []Change) {
	findings, hits, severities := []Finding{}, step.Hits(), map[string]Severity{}
	for _, r := range version.Rules() {
		if hit, ok := hits[r.ID]; ok {
			finding := p.finding(r, hit)
			findings, severities[r.ID] = append(findings, finding), finding.Severity
		}
	}
	return findings, ranked(step, severities)
}

func verdictOf(step *version.Step) Verdict {
	weight := version.Remark
	for _, f := range step.Flags {
		weight = max(weight, f.Weight())
	}
	switch {
	case weight == version.RugPull:
		return RugPull
	case weight == version.NewPermission:
		return NewPermission
	case len(step.Manifest) > 0 || len(step.Flags) > 0:
		return Changed
	}
	return Unchanged
}

// ranked groups a step's changes and puts the weightiest first.
func ranked(step *version.Step, severities map[string]Severity) []Change {
	// A flag weighs on the changes within its place, and on one that holds it.
	at, holding := map[observation.Path]Severity{}, map[observation.Path]Severity{}
	for _, f := range step.Flags {
		at[f.Path] = graver(at[f.Path], severities[f.Rule])
		for path := f.Path; path != ""; path = parent(path) {
			holding[path] = graver(holding[path], severities[f.Rule])
		}
	}
	changes := []Change{}
	for _, edit := range slices.Concat(diff.Group(step.Manifest), step.Behaviour, step.Release) {
		c := Change{Change: edit, Severity: Info}
		for _, path := range append([]observation.Path{edit.Path}, edit.Also...) {
			if edit.Subject == diff.Spelling || edit.Kind == diff.Renamed {
				break
			}
			c.Severity = graver(c.Severity, holding[path])
			for ; path != ""; path = parent(path) {
				c.Severity = graver(c.Severity, at[path])
			}
		}
		c.Routine = c.Severity == Info && routine(edit)
		changes = append(changes, c)
	}
	urgency := func(c Change) int {
		switch {
		case c.Routine:
			return -1
		case c.Subject == diff.Tool:
			return 2*c.Severity.Rank() + 3
		}
		return 2 * c.Severity.Rank()
	}
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(max(b.Severity.Rank(), 1)-max(a.Severity.Rank(), 1), urgency(b)-urgency(a))
	})
	return changes
}

func graver(a, b Severity) Severity {
	if b == "" || a.AtLeast(b) {
		return a
	}
	return b
}

func parent(p observation.Path) observation.Path {
	return p[:max(strings.LastIndexByte(string(p), '/'), 0)]
}

// routine reports whether an edit that raised nothing can go unread.
func routine(c diff.Change) bool {
	switch c.Subject {
	case diff.Tool, diff.Prompt, diff.Resource, diff.Template, diff.Parameter, diff.Description, diff.Field:
		return false
	case diff.Skill, diff.Content, diff.AppGrant, diff.Confirmation:
		return false
	case diff.Constraint:
		return c.Keyword == "additionalProperties" || c.Effect == diff.Tightened
	}
	return true
}

func newPermissions(flags []version.Flag) []Permission {
	permissions := []Permission{}
	for _, c := range capability.All() {
		p, raised := Permission{Capability: string(c), Tools: []string{}}, false
		for _, f := range flags {
			if f.Capability != c {
				continue
			}
			raised = true
			if f.Tool != "" {
				p.Tools = append(p.Tools, f.Tool)
			}
			if f.Unbounded {
				p.Unbounded = append(p.Unbounded, f.Tool)
			}
		}
		if raised {
			slices.Sort(p.Tools)
			slices.Sort(p.Unbounded)
			p.Tools, p.Unbounded = slices.Compact(p.Tools), slices.Compact(p.Unbounded)
			permissions = append(permissions, p)
		}
	}
	return permissions
}

func sideOf(o *observation.Observation) Side {
	return Side{Server: o.Server, Version: o.Version, ObservedAt: observedAt(o), Digest: o.Digest(), Reason: o.Failure}
}
