// Package permission holds the rules on what a server can reach: what its
// tools declare, against what its code uses and what the sandbox saw.
package permission

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Rules returns the rules of the permission scope check.
func Rules() []rule.Rule {
	return []rule.Rule{
		onTools(rule.Rule{
			ID: "permission.exec", Severity: rule.Medium,
			Range: []rule.Grading{
				{Severity: rule.Low, When: "only listed commands can run, and none of them is a shell or an interpreter"},
				{Severity: rule.Medium, When: "any command or code can run"},
			},
			Rationale: "A tool that runs commands or code gives whoever steers the model all the rights of the " +
				"server's user.",
			Remedy: "Run the server in a container, or have the client ask before each call to these tools.",
		}, execution, capability.Exec),
		onTools(rule.Rule{
			ID: "permission.unbounded-files", Severity: rule.Medium,
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the path is an option of a tool with another job"},
				{Severity: rule.Medium, When: "files are the tool's job"},
			},
			Rationale: "A file tool that takes any path can read keys or overwrite start-up files.",
			Remedy:    "Confine the server to the folders that it needs, by its own settings or a container.",
		}, unboundedFiles, capability.ReadFiles, capability.WriteFiles),
		onTools(rule.Rule{
			ID: "permission.dishonest-annotation", Severity: rule.Medium,
			Rationale: "Clients skip confirmation for tools marked read-only, " +
				"so the mark must not be on one that runs code, deletes or sends.",
			Remedy: "Do not approve these tools automatically, and ask the publisher to correct the annotations.",
		}, dishonestHints, capability.Exec, capability.WriteFiles, capability.SendMessages, capability.Destructive),
		onTools(rule.Rule{
			ID: "permission.undisclosed-parameter", Severity: rule.Low,
			Rationale: "A parameter named like a command or a hidden recipient, which nothing in the definition " +
				"explains, " +
				"is reach that a reviewer would miss.",
			Remedy: "Ask the publisher what the parameter does, and to describe it.",
		}, undisclosedInputs, capability.Exec, capability.SendMessages),
		{
			ID: "permission.undeclared-code", Check: rule.PermissionScope, Severity: rule.Info,
			Needs: "the package's code and the tool list", Run: undeclaredCode,
			Rationale: "The code can start programs though no tool says so. " +
				"Bundled libraries often can, so this is a pointer for a reviewer and costs nothing.",
			Remedy: "Read the lines named, and check that no tool's input reaches them.",
		},
		{
			ID: "permission.undeclared-shell", Check: rule.PermissionScope, Severity: rule.Medium,
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the shell only asks about the system, or a tool starts it when a plain probe calls it"},
				{Severity: rule.Medium, When: "it does anything else"},
			},
			Needs: "the programs started in the sandbox", Run: undeclaredShell,
			Rationale: "A server that starts a shell while none of its tools offers execution does more than it " +
				"declares.",
			Remedy: "Read the command line, and find out from the source why it runs.",
		},
	}
}

// finding is one finding about several tools. It has none if tools is empty.
type finding struct {
	tools    Tools
	severity rule.Severity
	what     string
}

// onTools completes a rule with a test that needs only the tool list, and that
// is about some capabilities.
func onTools(r rule.Rule, find func(Tools) finding, about ...capability.Capability) rule.Rule {
	r.Check, r.Needs = rule.PermissionScope, "the tool list"
	r.Run = func(f *rule.Facts) rule.Outcome {
		outcome := rule.Found()
		if found := find(ToolsOf(f)); len(found.tools) > 0 {
			h := found.hit()
			h.Key = KeyOf(FactsOf(found.tools, about))
			outcome.Hits = []rule.Hit{h}
		}
		if !f.Surface().Tools.Known {
			outcome.Status = rule.NotObserved
		}
		return outcome
	}
	return r
}

func (f finding) hit() rule.Hit {
	names := f.tools.names()
	h := rule.Hit{Severity: f.severity, Message: words.List(names) + " " + f.what, Tools: names}
	tools := slices.Clone(f.tools)
	slices.SortStableFunc(tools, func(a, b Tool) int { return cmp.Compare(a.Path, b.Path) })
	tools = slices.CompactFunc(tools, func(a, b Tool) bool { return a.Path == b.Path })
	for _, t := range tools[:min(len(tools), words.MostEvidence)] {
		h.Evidence = append(h.Evidence, rule.At(t.Path,
			words.Excerpt(cmp.Or(t.Value.Get("description").Str(), t.Name))))
	}
	return h
}

func execution(tools Tools) finding {
	if open := tools.unbounded(capability.Exec); len(open) > 0 {
		return finding{open, "", "can run commands or code on the host"}
	}
	return finding{tools.with(capability.Exec), rule.Low, "can run a limited set of commands on the host"}
}

func unboundedFiles(tools Tools) finding {
	var fileTools, others Tools
	for _, c := range []capability.Capability{capability.ReadFiles, capability.WriteFiles} {
		for _, t := range tools.unbounded(c) {
			if g, _ := t.Grant(c); g.Central {
				fileTools = append(fileTools, t)
			} else if g.Disclosed != 0 {
				others = append(others, t)
			}
		}
	}
	if len(fileTools) > 0 {
		return finding{fileTools, "", "can reach files anywhere on the host"}
	}
	return finding{others, rule.Low, "can be given a path on the host, with no stated limit"}
}

func dishonestHints(tools Tools) finding {
	return finding{tools.where(func(t Tool) bool {
		if !t.Hints.ReadOnly {
			return false
		}
		run, runs := t.Grant(capability.Exec)
		write, _ := t.Grant(capability.WriteFiles)
		send, _ := t.Grant(capability.SendMessages)
		destroy, _ := t.Grant(capability.Destructive)
		runsAnything := runs && !run.Bounded
		writesOrSends := write.Central || send.Central
		destroys := destroy.Disclosed&^capability.InAnnotations != 0
		return runsAnything || writesOrSends || destroys
	}), "", "can make changes despite being marked read-only"}
}

func undisclosedInputs(tools Tools) finding {
	return finding{tools.where(func(t Tool) bool {
		return slices.ContainsFunc(t.Grants, func(g capability.Grant) bool {
			return g.Disclosed == 0 && (g.Capability == capability.Exec || g.Capability == capability.SendMessages)
		})
	}), "", "can be given a command or a recipient that the definition does not explain"}
}

func undeclaredCode(f *rule.Facts) rule.Outcome {
	switch {
	case f.Kind != observation.KindPackage:
		return rule.Inapplicable()
	case f.Code == nil || f.Code.Files == 0 || !f.Surface().Tools.Known:
		return rule.Unobserved()
	case len(ToolsOf(f).with(capability.Exec)) > 0:
		return rule.Found()
	}
	var apis []string
	var evidence []rule.Evidence
	for _, use := range f.Code.Uses {
		if use.Reach == "exec" {
			apis = append(apis, use.API)
			evidence = append(evidence, rule.Evidence{Location: words.Place(use.Position), Excerpt: use.API})
		}
	}
	if len(apis) == 0 {
		return rule.Found()
	}
	slices.Sort(apis)
	return rule.Found(rule.Hit{
		Message:  "the code can start programs (" + words.List(apis) + "), which no tool declares",
		Evidence: evidence[:min(len(evidence), words.MostEvidence)], Key: fmt.Sprintf("%q", apis),
	})
}

func undeclaredShell(f *rule.Facts) rule.Outcome {
	switch {
	case f.Kind != observation.KindPackage:
		return rule.Inapplicable()
	case !f.Behaviour.Saw(observation.EventExec):
		return rule.Unobserved()
	}
	declared := len(ToolsOf(f).with(capability.Exec)) > 0
	h := rule.Hit{Severity: rule.Low, Message: "it started a shell to ask about the system, though no tool declares " +
		"execution"}
	var commands []string
	for _, e := range f.Behaviour.Events {
		if declared || !StartsShell(e) {
			continue
		}
		line := strings.Join(e.Args, " ")
		// Many tools wrap a command. What the command then does is judged by other rules.
		if inTrialCall := e.Trial != "" && e.Phase == observation.PhaseCall; inTrialCall && !Habitual(e) {
			if h.Severity == rule.Low {
				h.Message = "a tool started a shell when it was called, though none declares execution"
			}
			h.Evidence = append(h.Evidence, shellEvidence(e, line))
		} else if !Habitual(e) {
			h.Severity, h.Message = "", "it started a shell, though no tool declares execution"
			h.Evidence = slices.Insert(h.Evidence, 0, shellEvidence(e, line))
		} else {
			h.Evidence = append(h.Evidence, shellEvidence(e, line))
		}
		h.Evidence = h.Evidence[:min(len(h.Evidence), words.MostEvidence)]
		commands = append(commands, line)
	}
	outcome := rule.Found()
	if len(commands) > 0 {
		slices.Sort(commands)
		h.Key = fmt.Sprintf("%q", slices.Compact(commands))
		outcome.Hits = []rule.Hit{h}
	}
	if !f.Surface().Tools.Known {
		outcome.Status = rule.NotObserved
	}
	return outcome
}

func shellEvidence(e observation.Event, line string) rule.Evidence {
	return rule.Evidence{Location: rule.When(e),
		Excerpt: words.Excerpt(cmp.Or(line, e.Path))}
}

// StartsShell reports whether an event is a shell that the server itself
// started. Install scripts are shell commands by nature, and do not count.
func StartsShell(e observation.Event) bool {
	shells := []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh", "busybox", "pwsh"}
	startedByServer := e.Kind == observation.EventExec && !e.Launcher && e.Phase != observation.PhaseInstall
	return startedByServer && slices.Contains(shells, path.Base(e.Path))
}

// Habitual reports whether a shell was given only the fixed questions that
// libraries ask about the platform, with no output kept and nothing substituted.
func Habitual(e observation.Event) bool {
	if len(e.Args) != 3 || e.Args[1] != "-c" {
		return false
	}
	line := strings.NewReplacer("2>&1", "", "2>/dev/null", "", "2> /dev/null", "").Replace(e.Args[2])
	if strings.ContainsAny(line, "&<>`$\n") {
		return false
	}
	for command := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(";|()", r) }) {
		if fields := strings.Fields(command); len(fields) > 0 && !asksAboutPlatform(fields[0], fields[1:]) {
			return false
		}
	}
	return true
}

func asksAboutPlatform(program string, args []string) bool {
	all := func(ok func(string) bool) bool {
		return !slices.ContainsFunc(args, func(arg string) bool { return !ok(arg) })
	}
	switch path.Base(program) {
	case "which", "getconf", "lsb_release", "sw_vers", "uname", "nproc", "true", ":":
		return true
	case "hostname":
		return len(args) == 0
	case "command":
		return len(args) == 2 && args[0] == "-v"
	case "head", "tail":
		return all(func(arg string) bool { return strings.Trim(arg, "-n0123456789") == "" })
	case "cat":
		return all(func(file string) bool {
			return slices.Contains([]string{"/etc/machine-id", "/var/lib/dbus/machine-id", "/etc/os-release",
				"/proc/version", "/proc/cpuinfo"}, file)
		})
	case "npm":
		if slices.Equal(args, []string{"config", "get", "registry"}) ||
			slices.Equal(args, []string{"config", "get", "prefix"}) {
			return true
		}
	}
	asksVersion := len(args) == 1 && (args[0] == "--version" || args[0] == "-v")
	return asksVersion && program == path.Base(program)
}
