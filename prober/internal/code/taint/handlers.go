package taint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// tool is a definition as it is written, in whichever style.
type tool struct {
	at                           *node
	in                           *scope
	name                         string
	schema, annotations, handler *node
}

// start runs a function as the first of a trace.
func (p *program) start(c closure, toolName string, args []*value) {
	file := p.scopes[c.fn].file
	allowed := min(stepsPerHandler, p.stepsLeft)
	r := &run{program: p, steps: allowed, trace: []observation.Position{file.Place(int(c.fn.At))}}
	if toolName != "" {
		r.known = vets{whichTool: {tool: toolName}}
	}
	p.started[c.fn] = true
	r.body(c, args, unknown, true)
	p.stepsLeft -= allowed - r.steps
	if r.steps < 0 && !slices.Contains(p.audit.Unparsed, file.Name) {
		p.audit.Unparsed = append(p.audit.Unparsed, file.Name)
	}
}

// static evaluates an expression outside any handler.
func (p *program) static(n *node, in *scope) *value {
	allowed := min(stepsPerHandler, p.stepsLeft)
	r := &run{program: p, steps: allowed}
	v := r.apart(func() *value { return r.eval(n, staticFrame(in)) })
	p.stepsLeft -= allowed - r.steps
	return v
}

func (p *program) nameIn(n *node, in *scope) string {
	if v := p.static(n, in); v.constant() {
		return v.text
	}
	if n.Is(syntax.Member) && n.Text != "name" { // of an enumeration
		return n.Text
	}
	return ""
}

func (t *tool) describe(config *node) {
	t.schema = cmp.Or(config.Field("inputSchema", "input_schema", "parameters", "schema", "input"), t.schema)
	t.annotations = cmp.Or(config.Field("annotations"), t.annotations)
}

// findTools runs the handlers that are registered for one tool each.
func (p *program) findTools(n *node, in *scope) {
	t := tool{at: n, in: in}
	switch callee := n.Kid(0); {
	case n.Is(syntax.Function):
		for i := 0; n.Kid(2).Kid(i) != nil; i++ {
			p.decorated(n, n.Kid(2).Kid(i), in)
		}
		return
	case n.Is(syntax.Class):
		members := p.classes[n].members
		run := cmp.Or(members["execute"], members["handler"])
		if members["name"] == nil || members["description"] == nil || run == nil {
			return
		}
		t.name, t.handler = p.nameIn(members["name"].node, in), run.node
		if d := cmp.Or(members["schema"], members["inputSchema"]); d != nil {
			t.schema = d.node
		}
	case n.Is(syntax.Call) && callee.Is(syntax.Call) && callee.Kid(0).Last() == "tool": // a decorator, applied by hand
		t.name, t.handler, t.annotations = callee.Field("name").Str(), n.Kid(1), callee.Field("annotations")
	case n.Is(syntax.Call) && n.Field("inputSchema", "input_schema") == nil && isRegistration(callee.Last()):
		t = p.registered(n, in)
		if t.handler == nil {
			return
		}
	case (n.Is(syntax.Object) || n.Is(syntax.Call)) && n.Field("name", "description") != nil:
		t.describe(n)
		t.handler = n.Field("handler", "execute", "handle", "callback", "run", "call", "invoke", "cb", "fn", "func")
		complete := t.handler != nil && t.schema != nil && n.Field("description") != nil
		if !complete && n.Field("inputSchema", "input_schema") == nil {
			return
		}
		if t.handler == nil && n.Field("name") == nil {
			return
		}
		t.name = p.nameIn(n.Field("name"), in)
	default:
		return
	}
	p.serve(t)
}

func isRegistration(name string) bool {
	return (strings.Contains(name, "ool") || name == "from_function") && words().tool.MatchString(name)
}

// registered reads a call such as server.tool(name, description, shape, handler).
func (p *program) registered(call *node, in *scope) tool {
	t := tool{at: call, in: in, name: call.Field("name").Str(), annotations: call.Field("annotations")}
	for i, arg := range call.Kids[1:] {
		switch defined, _ := p.definition(arg, in); {
		case arg.Is(syntax.Keyword):
		case defined.Is(syntax.Object) && defined.Field("readOnlyHint", "destructiveHint", "openWorldHint") != nil:
			t.annotations = arg
		case defined.Is(syntax.Object) &&
			(defined.Field("inputSchema", "annotations") != nil || defined.Field("description").Is(syntax.String)):
			t.describe(defined)
		case !defined.Is(syntax.Object) && len(p.static(arg, in).fns) > 0:
			t.handler = arg
		case i == 0:
			t.name = p.nameIn(arg, in)
		case !defined.Is(syntax.String) && !defined.Is(syntax.Join):
			t.schema = arg
		}
	}
	return t
}

func (p *program) decorated(fn, decorator *node, in *scope) {
	name := decorator.Last()
	if decorator.Is(syntax.Call) {
		name = decorator.Kid(0).Last()
	}
	switch {
	case name == "call_tool":
		p.audit.Handlers++
		p.start(closure{fn: fn, frame: staticFrame(in)}, "", []*value{{selector: true}, {arguments: schema{}}})
	case name == "tool" || strings.HasSuffix(name, "_tool"):
		p.serve(tool{at: fn, in: in, name: cmp.Or(decorator.Field("name").Str(), decorator.Kid(1).Str()),
			annotations: decorator.Field("annotations"), handler: fn})
	}
}

// serve notes a tool's definition and runs its handler, if it has one.
func (p *program) serve(t tool) {
	bounds, loose := p.schemaOf(t.schema, t.in), p.untyped(t.schema, t.in)
	for _, c := range p.static(t.handler, t.in).fns {
		params := p.scopes[c.fn].parameters()
		args := make([]*value, len(params))
		if t.in.file.Python && t.schema == nil {
			t.name = cmp.Or(t.name, c.fn.Text)
			for i, param := range params {
				args[i] = p.typed(param, p.scopes[c.fn])
				if param.Kid(0) == nil {
					loose = append(loose, param.Text)
				}
			}
		} else {
			for i, param := range params {
				args[i] = parameter(param.Text)
			}
			if i := argumentsAt(params); i >= 0 {
				args[i] = &value{arguments: bounds}
			}
		}
		p.audit.Handlers++
		p.start(c, t.name, args)
	}
	if t.name != "" {
		p.schemas[t.name] = bounds
		p.noteTool(t, loose)
	}
}

// argumentsAt returns which of a handler's parameters gets the arguments.
func argumentsAt(params []*node) int {
	name := func(n *node) string { return strings.TrimPrefix(parameter(n.Text).name, "?") }
	if i := slices.IndexFunc(params, func(n *node) bool { return words().input.MatchString(name(n)) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(params, func(n *node) bool { return !words().context.MatchString(name(n)) })
}

// typed returns the value of a Python tool's parameter, by its annotation.
func (p *program) typed(param *node, in *scope) *value {
	annotation, at := p.definition(param.Kid(0), in.parent)
	switch bound := p.bound(param, in.parent, deepestSchema); {
	case param.Text == "ctx" || strings.HasSuffix(param.Kid(0).Last(), "Context") ||
		param.Kid(1).Kid(0).Last() == "Depends":
		return parameter(param.Text)
	case strings.HasPrefix(param.Text, "*"), annotation.Is(syntax.Class) && bound.safe != toAny:
		return &value{arguments: p.schemaOf(annotation, at)}
	default:
		return &value{taints: []taint{{argument: param.Text, vet: bound}}}
	}
}

// findDispatch runs the functions that take every tool's calls, with or without an SDK.
func (p *program) findDispatch(n *node, in *scope) {
	dispatch := func(c closure, args ...*value) {
		if !p.started[c.fn] {
			p.audit.Handlers++
			p.start(c, "", args)
		}
	}
	switch {
	case n.Is(syntax.Call) && n.Kid(0).Last() == "setRequestHandler":
		method := n.Kid(1).Last() + n.Kid(1).Str()
		for _, c := range p.static(n.Kid(2), in).fns {
			if strings.Contains(method, "CallTool") || method == "tools/call" {
				dispatch(c, parameter(toolCall))
			} else if strings.Contains(strings.ToLower(method), "prompt") {
				p.started[c.fn], p.prompts[c.fn] = true, true
			}
		}
	case n.Is(syntax.Keyword) && n.Text == "tools/call", n.Is(syntax.Keyword) && n.Text == "on_call_tool":
		for _, c := range p.static(n.Kid(0), in).fns {
			if params := p.scopes[c.fn].parameters(); len(params) == 1 && !strings.HasPrefix(params[0].Text, "req") &&
				!strings.HasPrefix(params[0].Text, "m") {
				dispatch(c, parameter(".params"))
			} else {
				dispatch(c)
			}
		}
	case comparesWithToolsCall(n) && !in.file.Bundle:
		p.handRolled = true
		dispatch(closure{fn: in.fn, frame: staticFrame(in)})
	case !p.followed[in.fn] && readsArguments(n, in):
		dispatch(closure{fn: in.fn, frame: staticFrame(in)})
	}
}

func comparesWithToolsCall(n *node) bool {
	return n.Is(syntax.Operator) && (n.Kid(0).Str() == "tools/call" || n.Kid(1).Str() == "tools/call")
}

// findWiring runs a file's own statements. A server with no SDK may hand its
// handlers to a dispatcher of its own making, and only that call ties the two.
func (p *program) findWiring(n *node, in *scope) {
	if n != in.file.Tree || in.file.Bundle {
		return
	}
	if p.handRolled && !p.started[in.fn] {
		p.start(closure{fn: in.fn, frame: staticFrame(in)}, "", nil)
	}
}

// readsArguments recognises params.arguments, however it is spelt.
func readsArguments(n *node, in *scope) bool {
	owner := n.Kid(0)
	switch {
	case n.Is(syntax.Call) && owner.Last() == "get" && n.Kid(1).Str() == "arguments":
		owner = owner.Kid(0)
	case n.Is(syntax.Name) || n.Last() != "arguments":
		return false
	}
	if owner.Is(syntax.Name) && owner.Last() != "params" {
		if d := in.find(owner.Text); d != nil {
			owner = d.node
		}
	}
	return owner.Last() == "params"
}

// findUnreached warns of a command or code that is built from a function's
// parameters where no handler was seen to lead.
func (p *program) findUnreached(n *node, in *scope) {
	if !n.Is(syntax.Call) || len(n.Kids) < 2 || n.Kid(0).Is(syntax.Call) {
		return
	}
	if in.file.Bundle || p.entered[in.fn] || p.started[in.fn] {
		return
	}
	if built, _ := p.definition(n.Kid(1), in); !built.Is(syntax.Join) {
		return
	}
	api := p.static(n.Kid(0), in).name
	if !slices.Contains(shells, api) && !slices.Contains(evaluators, api) && n.Field("shell") == nil {
		return
	}
	var args []*value
	for _, param := range in.parameters() {
		name := cmp.Or(strings.Trim(parameter(param.Text).name, "?*"), "object")
		args = append(args, &value{taints: []taint{{argument: name, vet: p.bound(param, in, deepestSchema),
			doubt: "no tool was seen to call the function"}}})
	}
	p.start(closure{fn: in.fn, frame: staticFrame(in)}, "", args)
}
