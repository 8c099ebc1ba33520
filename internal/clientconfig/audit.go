package clientconfig

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The rules about a configuration, as opposed to a server.
var (
	plainSecretRule = policies.Rule{
		ID: "config_plain_secret", Check: "credential_hygiene", Severity: policies.Medium,
		Rationale: "A secret written into a client's configuration is read by every program that the user runs, and is easily committed.",
		Remedy:    "Refer to a variable or the client's secret store instead, and replace the secret if the file has been shared.",
	}
	unpinnedRule = policies.Rule{
		ID: "config_unpinned", Check: "supply_chain", Severity: policies.Low,
		Rationale: "Without a fixed version, the next release runs before anyone has looked at it.",
		Remedy:    "Name one version, or an image's digest.",
	}
	collisionRule = policies.Rule{
		ID: "config_tool_collision", Check: "injection_surface", Severity: policies.Low,
		Rationale: "When two servers offer a tool of one name, a call meant for one can go to the other.",
		Remedy:    "Switch one of the tools off, or check that the client keeps servers' tools apart.",
	}
)

// Rules returns the rules that a [Result] may cite besides the policy's.
func Rules() []policies.Rule { return []policies.Rule{plainSecretRule, unpinnedRule, collisionRule} }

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
}

// List describes an entry, with what is wrong with how it is configured.
func (s Server) List() Listed {
	l := Listed{Name: s.Name, Source: s.Source, Line: s.Line, Client: s.Client, Project: s.Project, Disabled: s.Disabled, Reason: s.Unmapped, Findings: []policies.Finding{}}
	if s.Unmapped == nil {
		l.Target = new(s.Request.Target.String())
	}
	if len(s.Secrets) > 0 {
		l.Findings = append(l.Findings, s.finding(plainSecretRule, "a secret is in plain text in "+strings.Join(s.Secrets, ", ")))
	}
	if s.Unpinned {
		l.Findings = append(l.Findings, s.finding(unpinnedRule, "the version is not pinned"))
	}
	return l
}

func (s Server) finding(r policies.Rule, message string) policies.Finding {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", r.ID, s.Source, s.Project, s.Name))
	return policies.Finding{
		ID: fmt.Sprintf("%x", id[:10]), Rule: r.ID, Check: r.Check, Severity: r.Severity, Message: message, Remedy: r.Remedy,
		Evidence: []policies.Evidence{{Location: fmt.Sprintf("%s:%d", s.Source, max(s.Line, 1)), Excerpt: s.Name}},
	}
}

// Audit joins each server with its report, which is nil if it was not probed.
// A medium finding about the configuration turns a pass into a review.
func Audit(servers []Server, reports []*policies.Report) []Result {
	// offered maps a tool's name to its servers' ids, and those to an entry's name.
	offered := map[string]map[string]string{}
	for i, r := range reports {
		for _, tool := range toolNames(r) {
			if offered[tool] == nil {
				offered[tool] = map[string]string{}
			}
			offered[tool][r.Server] = servers[i].Name
		}
	}
	results := make([]Result, len(servers))
	for i, s := range servers {
		out := Result{Listed: s.List(), Server: s.Request.Target.Server(), State: policies.Insufficient}
		if r := reports[i]; r != nil {
			out.Server, out.Version, out.State, out.Reason, out.Grade, out.Score = r.Server, r.Version, r.State, r.Reason, r.Grade, r.Score
			if r.State == policies.Pass && len(s.Secrets) > 0 {
				out.State = policies.Review
			}
			out.Findings = slices.Concat(out.Findings, s.collisions(r, offered), r.Findings)
		}
		if out.Findings == nil {
			out.Findings = []policies.Finding{}
		}
		slices.SortStableFunc(out.Findings, func(a, b policies.Finding) int { return b.Severity.Rank() - a.Severity.Rank() })
		results[i] = out
	}
	return results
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

func (s Server) collisions(r *policies.Report, offered map[string]map[string]string) []policies.Finding {
	var tools []string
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
	if len(tools) == 0 {
		return nil
	}
	return []policies.Finding{s.finding(collisionRule, "tool names collide with "+some(slices.Sorted(maps.Keys(others)))+": "+some(tools))}
}

func some(names []string) string {
	if len(names) > 5 {
		return fmt.Sprintf("%.400s and %d more", strings.Join(names[:5], ", "), len(names)-5)
	}
	return fmt.Sprintf("%.400s", strings.Join(names, ", "))
}
