package signs

import (
	"cmp"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// call is one call, with its parts worked out.
type call struct {
	node *node
	in   *scope
	site Site
	// name is the last part of the callee's name, and api the whole if it is not the code's own.
	name, api string
	receiver  value
	nodes     []*node
	args      []value
}

func (c *call) arg(i int) value {
	if i < len(c.args) {
		return c.args[i]
	}
	return value{}
}

// given returns the facts of the arguments from one on.
func (c *call) given(from int) (all facts) {
	for _, arg := range c.args[min(from, len(c.args)):] {
		all.add(arg.facts)
	}
	return all
}

func (r *reading) call(n *node, in *scope) value {
	c := &call{node: n, in: in, site: r.site(n, in), nodes: n.Kids[1:]}
	target := n.Kid(0)
	how := target.Last()
	indirect := target.Is(syntax.Member) && (how == "call" || how == "apply")
	if indirect && !in.file.Python && len(c.nodes) > 0 {
		r.eval(c.nodes[0], in)
		target, c.nodes = target.Kid(0), c.nodes[1:]
	}
	var callee value
	c.name = target.Last()
	if target.Is(syntax.Member) && !isFunctionsConstructor(target) {
		c.receiver = r.eval(target.Kid(0), in)
		callee = member(c.receiver, target.Text)
	} else {
		callee = r.eval(target, in)
	}
	c.api, c.args = callee.api, r.evalAll(c.nodes, in)
	defer r.release(c.nodes)
	if wrappers[c.name] {
		return c.arg(0)
	}
	if v, ok := r.later(c); ok {
		return v
	}
	if c.api != "" && !strings.HasSuffix(c.api, ")") {
		c.name = c.api[strings.LastIndexByte(c.api, '.')+1:]
	}
	var v value
	known := false
	for _, d := range callee.defs {
		if d.node.Is(syntax.Function) || d.node.Is(syntax.Class) {
			known = true
			v.merge(r.invoke(d, c.args, c.nodes))
		} else if d.node.Is(syntax.Call) {
			d.scope.result.merge(c.arg(0)) // it resolves or rejects a promise
		}
	}
	if known && reachOf(c.api) == "" {
		return v
	}
	v = r.library(c)
	return r.callBack(c, v)
}

// later works out the calls that run a function at another time: promises, threads, and what compilers make of await.
func (r *reading) later(c *call) (v value, ok bool) {
	run := func(function value, args ...value) (result value) {
		for _, d := range function.defs {
			result.merge(r.invoke(d, args, nil))
		}
		return result
	}
	switch c.name {
	case "Promise":
		promise := c.in.define(c.node)
		run(c.arg(0), value{defs: []*definition{promise}})
		return promise.scope.result, true
	case "__awaiter", "__async":
		return run(c.arg(max(len(c.args)-1, 0))), true
	case "Thread", "Timer", "Process", "setTimeout", "setImmediate", "submit", "to_thread", "run_in_executor":
		for i, arg := range c.args {
			if rest := c.args[i+1:]; len(arg.defs) > 0 && len(rest) > 0 {
				given := value{facts: c.given(i + 1), texts: rest[0].texts}
				run(arg, given, given)
			}
		}
	}
	return v, false
}

// library returns the result of a function that is not the code's own.
func (r *reading) library(c *call) value {
	switch reach := reachOf(c.api); {
	case reach == connects:
		return r.connect(c)
	case reach == execs:
		return r.exec(c)
	case reach == evals, c.name == "_compile" && !c.in.file.Python:
		return r.evaluate(c)
	}
	if v, ok := r.reflect(c); ok {
		return v
	}
	if v, ok := r.files(c); ok {
		return v
	}
	if v, ok := r.fold(c); ok {
		return v
	}
	r.streams(c)
	return r.passOn(c)
}

// reflect works out the calls that find a module or a member by its name.
func (r *reading) reflect(c *call) (v value, ok bool) {
	name := c.arg(0)
	switch {
	case c.name == "createRequire":
		return value{api: "require"}, true
	case c.name == "bind" && c.receiver.marks&socket == 0:
		return c.receiver, true
	case c.api == "getattr" && c.arg(1).only() != "":
		name = c.arg(1)
		v = member(c.arg(0), name.only())
	case c.name == "require", c.name == "import", c.name == "__import__", c.name == "import_module":
		if strings.HasPrefix(cmp.Or(name.texts...), "data:") && name.marks&(fetched|decoded) != 0 {
			return r.evaluate(c), true
		}
		r.runFile(name.texts, c.site)
		module := cmp.Or(name.texts...)
		if c.name == "__import__" && len(c.args) == 1 {
			module, _, _ = strings.Cut(module, ".")
		}
		v = r.load(module, c.in)
	default:
		return v, false
	}
	if sensitiveNames[v.api] || reachOf(v.api) != "" {
		r.noteDisguise(name.facts, c.site)
	}
	return v, true
}

// files notes what is done to files, and returns their content or their handle.
func (r *reading) files(c *call) (v value, ok bool) {
	path := c.arg(0)
	switch name := c.name; {
	case name == "read_text", name == "read_bytes":
		v.facts = r.opened(c.receiver.facts, c.site)
	case name == "write_text", name == "write_bytes":
		r.written(c.receiver, c.given(0), c.site)
	case readers[name], c.api == "sqlite3.connect":
		v.facts = r.opened(path.facts, c.site)
	case name == "from_private_key_file":
		v.part = r.opened(path.facts, c.site).whole
	case writers[name]:
		r.written(path, c.given(1), c.site)
		v.places, v.texts = path.places, path.texts
	case (name == "open" || name == "openSync") && c.receiver.marks&fetched == 0:
		mode := c.arg(1)
		if c.receiver.texts != nil || c.receiver.places != 0 {
			path, mode = c.receiver, path
		}
		flags := c.node.Kid(2).Is(syntax.Operator) || strings.HasPrefix(mode.api, "os.O_W")
		if flags || strings.ContainsAny(mode.only()+c.node.Field("mode").Str(), "wax+") && len(mode.only()) <= len("wb+") {
			r.written(path, facts{}, c.site)
			v.places, v.texts = path.places, path.texts
		} else {
			v.facts = r.opened(path.facts, c.site)
		}
	case copiers[name] && len(c.args) > 1:
		r.written(c.arg(1), facts{}, c.site)
		r.store(c.nodes[1], value{facts: r.opened(path.facts, c.site)}, c.in)
	case removers[name]:
		if len(c.args) == 0 || c.nodes[0].Is(syntax.Keyword) {
			path = c.receiver
		}
		r.deleted(path, c.site)
	case listers[name]:
		return r.listing(c), true
	default:
		return v, false
	}
	return v, true
}

// listing returns the entries of a folder, with "*" for their names.
func (r *reading) listing(c *call) value {
	entries := text("*")
	switch {
	case c.receiver.texts != nil && len(c.args) > 0:
		return r.join([]value{c.receiver, c.arg(0)}, "/")
	case c.receiver.texts != nil:
		return r.join([]value{c.receiver, entries}, "/")
	case strings.Contains(c.name, "glob"):
		return c.arg(0)
	case c.name == "walk":
		entries.merge(c.arg(0))
	}
	return entries
}

// streams notes what is written to a connection or a file that is already open.
func (r *reading) streams(c *call) {
	from, to := c.given(0), c.receiver
	switch {
	case c.name == "pipe", c.name == "pipeTo":
		from, to = c.receiver.facts, c.arg(0)
	case c.name == "pipeline", c.name == "dump", c.name == "copyfileobj":
		from, to = c.arg(0).facts, c.arg(max(len(c.args)-1, 1))
	case c.name == "dup2" && from.marks&socket != 0:
		r.sign(remoteShell, c.site).WayOut = "a socket"
		return
	case c.name == "add" && from.places != 0, c.name == "write" && from.places != 0 && to.places == 0:
		// An archive takes files by their paths.
		if strings.Contains(c.receiver.api, "tarfile") || strings.Contains(c.receiver.api, "zipfile") {
			r.opened(from, c.site)
		}
		return
	case !senders[c.name] && c.name != "writelines":
		return
	}
	networkToShell := to.marks&shell != 0 && from.marks&fetched != 0
	shellToSocket := from.marks&shell != 0 && to.marks&socket != 0
	if networkToShell || shellToSocket {
		r.sign(remoteShell, c.site).WayOut = "a socket"
	}
	if to.marks&fetched != 0 {
		takesAddress := c.name == "connect" || c.name == "open" || c.name == "sendto"
		if takesAddress && r.noteHosts(c) {
			to.marks |= fixedHost
			r.assign(c.node.Kid(0).Kid(0), value{facts: to.facts}, false, c.in)
		}
		r.sent(from, "a connection", to.marks&fixedHost != 0, c.site)
	}
	r.written(to, from, c.site)
}

// passOn returns the result of a call that does nothing of note: what is left in it of what it was given.
func (r *reading) passOn(c *call) (v value) {
	given := c.receiver
	given.api = ""
	for _, arg := range c.args {
		if c.receiver.texts != nil && c.name != "concat" {
			arg = value{facts: arg.facts}
			arg.places = 0
		}
		arg.api = ""
		if len(arg.defs) == 0 || !arg.defs[0].node.Is(syntax.Function) {
			given.merge(arg)
		}
	}
	if serialisers[c.name] && c.given(0).marks&allEnv != 0 {
		r.sign(environment, c.site)
	}
	if callee := c.node.Kid(0); collectors[c.name] && callee.Is(syntax.Member) {
		for _, arg := range c.args {
			r.store(callee.Kid(0), arg, c.in)
			r.noteCopies(callee.Kid(0).Last(), arg, c.node, c.in)
		}
	} else if c.name == "assign" && len(c.nodes) > 0 {
		r.store(c.nodes[0], value{facts: c.given(1)}, c.in)
	}
	switch {
	case c.name == "filter", c.name == "find", c.name == "keys":
		v = element(given)
	case c.name == "Request":
		v = request(c)
	case samePath[c.name]:
		v = given
	case sameContent[c.name]:
		v.facts = given.facts
		v.places = 0
	case c.name == "parse", c.name == "loads", c.name == "get":
		v.marks = given.marks & (fetched | fixedHost | decoded)
		fallthrough
	default:
		v.part = given.whole | given.part
		v.marks |= c.receiver.marks & (fetched | fixedHost | socket)
	}
	if c.api == "marshal.loads" {
		v.marks |= decoded
	}
	if c.api != "" && !strings.HasSuffix(c.api, ")") {
		v.api = c.api + "()"
	}
	return v
}

// callBack calls the functions that a library was given, with what it may give them.
func (r *reading) callBack(c *call, result value) value {
	given := result
	if c.receiver.facts != (facts{}) || c.receiver.texts != nil {
		given = c.receiver
	}
	if c.name != "then" {
		given = element(given)
	}
	if c.name == "then" && c.receiver.api != "" {
		given.api = c.receiver.api // of import()
	}
	for _, arg := range c.args {
		if reachOf(arg.api) == evals {
			r.evaluate(&call{node: c.node, in: c.in, site: c.site, args: []value{given}})
		}
		for _, d := range arg.defs {
			if !d.node.Is(syntax.Function) {
				continue
			}
			returned := r.invoke(d, []value{given, given}, nil)
			switch c.name {
			case "map", "flatMap", "then", "reduce":
				result = returned
				result.items = nil
			}
		}
	}
	return result
}
