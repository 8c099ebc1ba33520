// Package safety holds the rules over a server's source and its upkeep. They
// serve the other policies, and never count towards the six checks.
package safety

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The groups that these rules are listed under, beside the six checks.
const (
	CodeSafety rule.Check = "code_safety"
	Upkeep     rule.Check = "upkeep"
)

// Rules returns the rules that only the other policies use.
func Rules() []rule.Rule { return append(flowRules(), sourceRules()...) }

const handlers = "source in which tool handlers were found"

func flowRules() []rule.Rule {
	var rules []rule.Rule
	for _, r := range []struct {
		sink                      observation.Sink
		name, place, harm, remedy string
		severity                  rule.Severity
	}{
		{observation.SinkCommand, "command-injection", "a shell command", "run any program as the server's user",
			"Start the program directly, with an array of arguments and no shell.", rule.Critical},
		{observation.SinkEval, "code-injection", "code that is evaluated", "run any code inside the server",
			"Parse the input as data instead of evaluating it.", rule.Critical},
		{observation.SinkSQL, "sql-injection", "the text of a query", "read or change whatever the connection can",
			"Bind values as parameters, and check names against a list.", rule.High},
		{observation.SinkPath, "path-traversal", "a file's path", "leave the intended folder with ../",
			"Resolve the path, then refuse it unless it is inside the folder.", rule.Medium},
	} {
		rules = append(rules, rule.Rule{
			ID: "code." + r.name, Check: CodeSafety, Severity: r.severity, Needs: handlers, Remedy: r.remedy,
			Rationale: "A tool's argument was followed, unchecked, into " + r.place +
				". Whoever steers the model can " + r.harm + ".",
			Run: onFlows(r.place, func(f flow) bool { return f.Sink == r.sink && f.standing == confirmed }),
		}, rule.Rule{
			ID: "code.possible-" + r.name, Check: CodeSafety, Severity: rule.Low, Needs: handlers, Remedy: r.remedy,
			Rationale: "A value may reach " + r.place +
				", but the flow was not traced from end to end, or the flaw depends on what the tool is for.",
			Run: onFlows(r.place, func(f flow) bool { return f.Sink == r.sink && f.standing == possible }),
		})
	}
	return append(rules, rule.Rule{
		ID: "code.offered-execution", Check: CodeSafety, Severity: rule.Low, Needs: handlers,
		Rationale: "A tool runs the command, code or query that it asks for. That is a permission to weigh, not an " +
			"injection.",
		Remedy: "Run the server with no more rights than its callers should have.",
		Run:    onFlows("what the tool offers to run", func(f flow) bool { return f.standing == offered }),
	})
}

type standing int

const (
	possible standing = iota
	confirmed
	offered
)

type flow struct {
	observation.Flow
	standing standing
}

func auditOf(f *rule.Facts) *observation.Audit {
	if f.Source == nil {
		return nil
	}
	return f.Source.Audit
}

func onFlows(place string, wanted func(flow) bool) func(*rule.Facts) rule.Outcome {
	return func(f *rule.Facts) rule.Outcome {
		audit := auditOf(f)
		if audit == nil {
			return rule.Unobserved()
		}
		var hits []rule.Hit
		for _, fl := range rule.Shared(f, classify) {
			if wanted(fl) {
				hits = append(hits, fl.hit(place))
			}
		}
		if audit.Handlers == 0 {
			return rule.Outcome{Hits: rule.Gravest(hits)}
		}
		return rule.Found(rule.Gravest(hits)...)
	}
}

func (f flow) hit(place string) rule.Hit {
	message := "The argument " + cmp.Or(f.Argument, "object")
	if f.Tool != "" {
		message += " of " + f.Tool
	}
	message += " reaches " + place
	if f.standing == possible {
		message += ", but " + cmp.Or(f.Doubt, "the tool takes a whole path and confines it to no folder")
	}
	evidence := []rule.Evidence{{Location: words.Place(f.Position), Excerpt: words.Excerpt(f.API + "(" + f.Text + ")")}}
	for i, step := range f.Trace {
		evidence = append(evidence, rule.Evidence{Location: words.Place(step),
			Excerpt: [...]string{"received here", "passed on here"}[min(i, 1)]})
	}
	// Lines are left out of the key, so that a waiver survives edits elsewhere.
	return rule.Hit{Message: message + ".", Evidence: evidence,
		Key: fmt.Sprintf("%q", []string{f.File, f.API, f.Tool, f.Argument, f.Text})}
}

// classify decides what each flow amounts to. A tool that offers a shell or a
// query gives a caller nothing more through its other arguments.
func classify(f *rule.Facts) []flow {
	type offer struct {
		tool string
		sink observation.Sink
	}
	offerOf := func(fl observation.Flow) offer { return offer{cmp.Or(fl.Tool, words.Place(fl.Position)), fl.Sink} }
	offers := map[offer]bool{}
	for _, fl := range auditOf(f).Flows {
		if openlyOffered(f, fl) {
			offers[offerOf(fl)] = true
		}
	}
	var flows []flow
	for _, fl := range auditOf(f).Flows {
		switch {
		case offers[offerOf(fl)]:
			flows = append(flows, flow{fl, offered})
		case fl.Doubt != "" || fl.Sink == observation.SinkPath && fl.Whole:
			flows = append(flows, flow{fl, possible})
		default:
			flows = append(flows, flow{fl, confirmed})
		}
	}
	return flows
}

var vocabulary = sync.OnceValue(func() (v struct{ program, query, runs *regexp.Regexp }) {
	v.program = regexp.MustCompile(`(?i:command|cmd|executable)|(?:^|[_.-]|java)script|Script|(?i)^(?:shell|program|` +
		`code|source|snippet|js|python)(?:_?code)?$`)
	v.query = regexp.MustCompile(`(?i)sql|query|queries|statement`)
	v.runs = regexp.MustCompile(`(?i)shell|bash|terminal|repl\b|^(?:exec|execute|run|eval|` +
		`evaluate)(?:[_-]?(?:command|cmd|code|script|js|javascript|python|sql|query))?$`)
	return v
})

// openlyOffered reports whether a tool's name or definition says that the
// argument is something to run.
func openlyOffered(f *rule.Facts, fl observation.Flow) bool {
	v := vocabulary()
	named, runner := v.program.MatchString(fl.Argument), v.runs.MatchString(fl.Tool)
	switch {
	case fl.Sink == observation.SinkPath:
		return false
	case fl.Sink == observation.SinkSQL:
		takesQuery := fl.Whole && (runner || v.query.MatchString(fl.Argument+" "+fl.Tool))
		return takesQuery || strings.EqualFold(fl.Argument, "sql")
	case fl.Whole && (named || runner), named && runner:
		return true
	}
	return (fl.Whole || named) && slices.ContainsFunc(permission.ToolsOf(f), func(t permission.Tool) bool {
		g, runs := t.Grant(capability.Exec)
		offered := runs && !g.Bounded && g.Disclosed&(capability.InName|capability.InDescription) != 0
		return t.Name == fl.Tool && offered
	})
}
