package clientconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Listed is an entry as `scan --list` shows it.
type Listed struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	// Target has no secrets. It is nil for an entry that could not be mapped.
	Target   *string              `json:"target"`
	Line     int                  `json:"line,omitempty"`
	Client   string               `json:"client,omitempty"`
	Project  string               `json:"project,omitempty"`
	Disabled bool                 `json:"disabled,omitempty"`
	Guarded  bool                 `json:"guarded,omitempty"`
	Reason   *observation.Failure `json:"reason"`
	Findings []policies.Finding   `json:"findings"`
}

// Result is an entry and the judgement of its server.
type Result struct {
	Listed
	Server  string         `json:"server"`
	Version string         `json:"version"`
	State   policies.State `json:"state"`
	Grade   *string        `json:"grade"`
	Score   *int           `json:"score"`
	// OwnState is what the findings about the configuration amount to by themselves.
	OwnState policies.State `json:"-"`
}

// Probed is a server's report, which is nil if there is none, and the waivers in force for it.
type Probed struct {
	Report  *policies.Report
	Waivers []policies.Waiver
}

// List describes an entry, with what is wrong with how it is configured.
func (s Server) List(policy *policies.Policy) Listed {
	return s.listed(policy.JudgeConfigured(s.facts(), nil, time.Time{}))
}

func (s Server) listed(findings []policies.Finding) Listed {
	l := Listed{
		Name: s.Name, Source: s.Source, Line: s.Line, Client: s.Client, Project: s.Project,
		Disabled: s.Disabled, Guarded: s.Guarded, Reason: s.Unmapped, Findings: findings,
	}
	if s.Unmapped == nil {
		l.Target = new(s.Request.Target.String())
	}
	return l
}

func (s Server) facts() policies.Configured {
	e := policies.Configured{
		Server: s.Request.Target.Server(), Name: s.Name, Location: fmt.Sprintf("%s:%d", s.Source, max(s.Line, 1)),
		Secrets: s.Secrets, Unpinned: s.Unpinned,
	}
	// What a disabled entry would start does no harm, while its secret can still be read.
	if !s.Disabled {
		e.Advisory, e.Privileges, e.Mounts = s.advisory, s.privileges, s.mounts
	}
	return e
}

// Audit joins each server with its report. A finding about the configuration
// weighs on the entry's state as one about the server would.
func Audit(policy *policies.Policy, servers []Server, probed []Probed, now time.Time) []Result {
	// offered maps a tool's name to its servers' ids, and those to an entry's name.
	offered := map[string]map[string]string{}
	for i, p := range probed {
		for _, tool := range toolNames(p.Report) {
			if offered[tool] == nil {
				offered[tool] = map[string]string{}
			}
			offered[tool][p.Report.Server] = servers[i].Name
		}
	}
	results := make([]Result, len(servers))
	for i, s := range servers {
		facts, r := s.facts(), probed[i].Report
		if r != nil {
			facts.Server = r.Server
			facts.SharedTools, facts.SharedWith = collisions(r, offered)
		}
		own := policy.JudgeConfigured(facts, probed[i].Waivers, now)
		out := Result{Listed: s.listed(own), Server: facts.Server, State: policies.Insufficient, OwnState: stateOf(own)}
		if r != nil {
			out.Version, out.State, out.Reason, out.Grade, out.Score = r.Version, r.State, r.Reason, r.Grade, r.Score
			out.Findings = append(out.Findings, r.Findings...)
		}
		if out.State == policies.Pass || out.OwnState == policies.Fail {
			out.State = out.OwnState
		}
		slices.SortStableFunc(out.Findings, func(a, b policies.Finding) int {
			return b.Severity.Rank() - a.Severity.Rank()
		})
		results[i] = out
	}
	return results
}

// stateOf takes findings with the gravest unwaived one first.
func stateOf(findings []policies.Finding) policies.State {
	switch {
	case len(findings) == 0 || findings[0].Waived || !findings[0].Severity.AtLeast(policies.Medium):
		return policies.Pass
	case findings[0].Severity == policies.Medium:
		return policies.Review
	}
	return policies.Fail
}

func toolNames(r *policies.Report) []string {
	if r == nil {
		return nil
	}
	var names []string
	for _, tool := range r.Manifest.Tools {
		if name := tool.Get("name").Str(); name != "" {
			names = append(names, strings.ToLower(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// collisions returns a server's tools that other servers offer too, and the entries of those.
func collisions(r *policies.Report, offered map[string]map[string]string) (tools, entries []string) {
	others := map[string]bool{}
	for _, tool := range toolNames(r) {
		if len(offered[tool]) > 1 {
			tools = append(tools, tool)
		}
		for id, name := range offered[tool] {
			if id != r.Server {
				others[name] = true
			}
		}
	}
	return tools, slices.Sorted(maps.Keys(others))
}
