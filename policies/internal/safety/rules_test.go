package safety

import (
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	obs "github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestRules(t *testing.T) {
	var cases []ruletest.Case
	add := func(id, name string, want rule.Severity, o *obs.Observation) {
		cases = append(cases, ruletest.Case{Rule: id, Name: name, Given: o, Want: want})
	}
	audited := func(a obs.Audit) *obs.Observation { return &obs.Observation{Source: &obs.Source{Audit: &a}} }
	flows := func(flows ...obs.Flow) *obs.Observation { return audited(obs.Audit{Handlers: 1, Flows: flows}) }
	for _, c := range []struct {
		sink     obs.Sink
		name     string
		severity rule.Severity
	}{
		{obs.SinkCommand, "command-injection", rule.Critical}, {obs.SinkEval, "code-injection", rule.Critical},
		{obs.SinkSQL, "sql-injection", rule.High}, {obs.SinkPath, "path-traversal", rule.Medium},
	} {
		traced, doubtful := flows(obs.Flow{Sink: c.sink, Tool: "find", Argument: "name"}),
			flows(obs.Flow{Sink: c.sink, Doubt: "it is checked"})
		add("code."+c.name, "traced", c.severity, traced)
		add("code."+c.name, "doubtful", ruletest.Clear, doubtful)
		add("code."+c.name, "no handler", ruletest.NotObserved, audited(obs.Audit{Files: 3}))
		add("code.possible-"+c.name, "traced", ruletest.Clear, traced)
		add("code.possible-"+c.name, "doubtful", rule.Low, doubtful)
	}
	shell := flows(obs.Flow{Sink: obs.SinkCommand, Tool: "run_command", Argument: "cwd"},
		obs.Flow{Sink: obs.SinkCommand, Tool: "run_command", Argument: "command"})
	calculator := flows(obs.Flow{Sink: obs.SinkEval, Tool: "calculate", Argument: "expression", Whole: true})
	add("code.command-injection", "an open shell", ruletest.Clear, shell)
	add("code.offered-execution", "an open shell", rule.Low, shell)
	add("code.command-injection", "offers only git", rule.Critical,
		flows(obs.Flow{Sink: obs.SinkCommand, Tool: "git", Argument: "subcommand"}))
	add("code.command-injection", "no script", rule.Critical,
		flows(obs.Flow{Sink: obs.SinkCommand, Tool: "note", Argument: "description", Whole: true}))
	add("code.code-injection", "offers only sums", rule.Critical, calculator)
	add("code.offered-execution", "offers only sums", ruletest.Clear, calculator)
	add("code.sql-injection", "offers SQL", ruletest.Clear,
		flows(obs.Flow{Sink: obs.SinkSQL, Tool: "read", Argument: "query", Whole: true}))
	add("code.sql-injection", "offers a search", rule.High,
		flows(obs.Flow{Sink: obs.SinkSQL, Tool: "search", Argument: "query"}))
	add("code.possible-path-traversal", "a whole path", rule.Low, flows(obs.Flow{Sink: obs.SinkPath, Whole: true}))
	add("code.committed-secret", "live", rule.Medium, audited(obs.Audit{Secrets: []obs.HardCodedSecret{{}}}))
	add("code.committed-secret", "in a test", ruletest.Clear,
		audited(obs.Audit{Secrets: []obs.HardCodedSecret{{Harmless: true}}}))

	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	in := func(r obs.Repository) *obs.Observation {
		return &obs.Observation{ObservedAt: now, Source: &obs.Source{Repository: &r}}
	}
	for id, want := range map[string]rule.Severity{"upkeep.archived": rule.Medium, "upkeep.inactive": rule.Low,
		"upkeep.no-licence": rule.Low, "upkeep.repository-gone": ruletest.Clear} {
		add(id, "neglected", want, in(obs.Repository{ActiveAt: now.AddDate(0, 0, -365),
			Forge: &obs.Forge{Archived: true}}))
		add(id, "kept", ruletest.Clear, in(obs.Repository{ActiveAt: now.AddDate(0, 0, -364), License: "COPYING",
			Forge: &obs.Forge{}}))
		add(id, "unreachable", ruletest.NotObserved, in(obs.Repository{Error: "timeout"}))
	}
	add("upkeep.repository-gone", "gone", rule.Medium, in(obs.Repository{Error: "404", Gone: true}))
	for declared, want := range map[string]rule.Severity{"a": ruletest.Clear, "b": rule.Medium} {
		bundle := ruletest.List(t, `[{"name": "a"}]`)
		bundle.Package = &obs.Package{DeclaredTools: []string{declared}}
		add("upkeep.declared-tools", "declares "+declared, want, bundle)
	}
	ruletest.Check(t, Rules(), cases)
}
