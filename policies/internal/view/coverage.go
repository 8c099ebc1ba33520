package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/safety"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Coverage is the result of the coverage policy, which gives no score.
type Coverage struct {
	// Headline is State, the worst that was assessed, and how many dimensions were.
	Headline    string       `json:"headline"`
	State       State        `json:"state"`
	Assessed    int          `json:"assessed"`
	Dimensions  []Dimension  `json:"dimensions"`
	Retractions []Retraction `json:"retractions,omitempty"`
}

// Dimension is one of the five.
type Dimension struct {
	ID       string     `json:"id"`
	State    State      `json:"state"`
	Detail   string     `json:"detail"`
	Sources  []Citation `json:"sources"`
	Findings []Flaw     `json:"findings,omitempty"`
}

// Citation names a source and when it answered. A saved list has no time.
type Citation struct {
	Source string     `json:"source"`
	AsOf   *time.Time `json:"as_of"`
}

// The sources that cannot be retracted.
const fromPackage, fromProbe = "package", "probe"

// dimension takes its state from the findings of its rules, where a low one
// counts only for the rules in strict. With none, assess decides.
type dimension struct {
	id, rules, strict, sources string
	assess                     func(Input) (State, string)
}

func dimensions() []dimension {
	return []dimension{
		{
			"provenance",
			"supply.namespace supply.typosquat",
			"supply.repository supply.provenance",
			"package mcp-registry attestations",
			Input.provenance,
		},
		{
			"supply_chain",
			advisoryRules + " supply.install-script credential.decoy-sent credential.misdirected-key " + harmRules,
			"",
			"package osv probe",
			Input.supplyChain,
		},
		{
			"maintenance",
			"upkeep.archived upkeep.repository-gone",
			"supply.deprecated upkeep.inactive",
			"package mcp-registry repository forge",
			Input.maintenance,
		},
		{
			"manifest_integrity",
			"injection.* version.* permission.dishonest-annotation upkeep.declared-tools",
			"",
			"probe",
			Input.manifestIntegrity,
		},
		{"behavioural_trust", "transport.plain-http transport.tls transport.redirect", "", "probe", Input.behaviour},
	}
}

// Coverage assesses the five dimensions.
func (in Input) Coverage() *Coverage {
	c := &Coverage{State: Pending, Retractions: in.Record.Retractions}
	apart := 0
	for _, d := range dimensions() {
		result := d.run(in)
		c.Dimensions, c.State = append(c.Dimensions, result), worse(c.State, result.State)
		if result.State == NotApplicable {
			apart++
		} else if result.State != Pending {
			c.Assessed++
		}
	}
	c.Headline = fmt.Sprintf("%s, assessed on %d of %d dimensions", c.State, c.Assessed, len(c.Dimensions))
	if apart > 0 {
		c.Headline += fmt.Sprintf(" (%d not applicable)", apart)
	}
	return c
}

func (d dimension) run(in Input) Dimension {
	result := Dimension{ID: d.id, Sources: []Citation{}}
	if result.State, result.Detail = d.assess(in); result.State == NotApplicable {
		return result
	}
	_, result.Findings = in.Outcomes.of(d.rules + " " + d.strict)
	for _, f := range result.Findings {
		state := Review
		if f.Severity.AtLeast(rule.High) {
			state = Fail
		}
		if (f.Severity != rule.Low || names(d.strict, f.Rule)) && worse(result.State, state) != result.State {
			result.State, result.Detail = state, f.Message
		}
	}
	for source := range strings.FieldsSeq(d.sources) {
		if at, answered := in.answered(source); answered && at.IsZero() {
			result.Sources = append(result.Sources, Citation{Source: source})
		} else if answered {
			result.Sources = append(result.Sources, Citation{source, new(at.UTC())})
		}
	}
	return result
}

// answered reports whether a source gave the observation anything, and when.
func (in Input) answered(source string) (time.Time, bool) {
	replied := func(name string) time.Time {
		for _, a := range slices.Backward(in.Answers) {
			if a.Error == "" && strings.HasSuffix(a.Source, name) {
				return a.At
			}
		}
		return in.ObservedAt
	}
	switch p, r := in.Package, safety.RepositoryOf(in.Observation); {
	case source == fromProbe:
		return in.ObservedAt, len(in.Listings) > 0 || !in.ObservedAt.IsZero()
	case source == fromRegistry:
		return replied(source), in.Registry != nil
	case source == fromRepository:
		return r.At, in.Source.Retrieved() || r.Gone
	case source == fromForge && r.Forge != nil:
		return r.Forge.At, true
	case source == fromPackage && p != nil:
		return replied(string(p.Ecosystem)), true
	case source == fromOSV && p != nil && p.Advisories != nil:
		return p.Advisories.At, true
	case source == fromAttestations && p != nil:
		return replied(source), p.Provenance != nil
	}
	return time.Time{}, false
}

func (in Input) provenance() (State, string) {
	switch p := in.Package; {
	case p != nil && p.Provenance != nil && p.Provenance.Status == observation.ProvenanceVerified:
		return Pass, "A verified attestation ties the release to its repository."
	case in.Registry != nil && in.Registry.Listed:
		return Pass, "The registry vouches for " + in.Registry.Name + "."
	case p != nil && p.Repository != "":
		return Pass, "The package links to its repository, though nothing attests the link."
	}
	return Pending, "No package or registry entry says where it comes from."
}

func (in Input) supplyChain() (State, string) {
	state, _ := in.Outcomes.of(advisoryRules)
	return state, map[State]string{
		NotApplicable: "A remote installs nothing.",
		Pending:       "No advisory database has answered.",
		Pass:          "No serious advisory affects the installed tree.",
	}[state]
}

func (in Input) maintenance() (State, string) {
	switch _, dated := safety.IdleDays(in.Observation); {
	case in.Source.Retrieved() && dated:
		day := safety.LastActive(in.Observation).UTC().Format(time.DateOnly)
		return Pass, "The repository is there, and was last active on " + day + "."
	case in.Registry != nil && in.Registry.Status != "":
		return Pass, "The registry entry is " + in.Registry.Status + "."
	}
	return Pending, "Neither an MCP registry nor a repository has answered."
}

func (in Input) manifestIntegrity() (State, string) {
	switch {
	case !in.Complete():
		return Pending, "The tool list could not be read."
	case in.Previous == nil:
		return Pass, "The tools match their claims. There is no earlier list to compare with."
	}
	return Pass, "The tools match their claims, and no change is flagged."
}

type coverageSettings struct {
	LeastProbes int64 `yaml:"least_probes"`
	Uptime      struct {
		Pass   float64 `yaml:"pass"`
		Review float64 `yaml:"review"`
	} `yaml:"uptime"`
}

func (s coverageSettings) validate() error {
	return require(s.LeastProbes > 0 && within(0, 1, s.Uptime.Pass) && within(0, s.Uptime.Pass, s.Uptime.Review),
		"coverage: least_probes must be above 0, and uptime.review at most uptime.pass, both from 0 to 1")
}

func (in Input) behaviour() (State, string) {
	s, r := in.Settings.Coverage, in.Record
	uptime, detail := ratio(r.Answered, r.Probes), fmt.Sprintf("It answered %d of %d probes", r.Answered, r.Probes)
	switch {
	case in.Kind == observation.KindPackage:
		return NotApplicable, "A package has no endpoint to watch."
	case r.Probes >= s.LeastProbes && !reaches(uptime, s.Uptime.Review):
		return Fail, detail + "."
	case r.RugPulls > 0:
		return Review, detail + ", and its history holds a rug-pull."
	case r.Probes < s.LeastProbes:
		return Pending, fmt.Sprintf("%s; uptime takes %d.", detail, s.LeastProbes)
	case !reaches(uptime, s.Uptime.Pass):
		return Review, detail + "."
	}
	return Pass, detail + "."
}
