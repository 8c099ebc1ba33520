package signs

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type node = syntax.Node

// eval returns what an expression may be, and notes what it does.
func (r *reading) eval(n *node, in *scope) (v value) {
	if n == nil {
		return v
	}
	if r.callDepth > 0 {
		r.stepsLeft--
	}
	switch n.Kind {
	case syntax.String:
		return stringOf(n)
	case syntax.Name:
		return r.name(n.Text, in)
	case syntax.Import:
		if httpClients[n.Text] {
			r.note(&r.result.Clients, n.Text, r.site(n, in))
		}
		return r.load(n.Text, in)
	case syntax.Member:
		if from := n.Kid(0); from.Is(syntax.Import) && in.file.Python {
			v = r.load(strings.TrimSuffix(from.Text, ".")+"."+n.Text, in)
			if v.defs != nil {
				return v
			}
		}
		v = member(r.eval(n.Kid(0), in), n.Text)
		if isFunctionsConstructor(n) {
			v.api = "Function"
		}
	case syntax.Index:
		return r.index(n, in)
	case syntax.Call:
		return r.call(n, in)
	case syntax.Keyword:
		v = r.eval(n.Kid(0), in)
		r.noteCopies(n.Text, v, n, in)
	case syntax.Spread:
		return r.eval(n.Kid(0), in)
	case syntax.Join:
		v = r.join(r.evalAll(n.Kids, in), "")
		r.release(n.Kids)
	case syntax.Operator:
		return r.operator(n, in)
	case syntax.List:
		v = r.list(n.Kids, r.evalAll(n.Kids, in))
		r.release(n.Kids)
	case syntax.Object:
		return r.object(n, in)
	case syntax.Function:
		return r.function(n, in)
	case syntax.Class:
		return r.class(n, in)
	case syntax.Assign:
		v = r.eval(n.Kid(1), in)
		r.assign(n.Kid(0), v, n.Text == syntax.Declare, in)
		noteEmptyObject(n, in)
	case syntax.If:
		r.eval(n.Kid(0), in)
		v = r.eval(n.Kid(1), in)
		v.merge(r.eval(n.Kid(2), in))
	case syntax.Loop:
		r.assign(n.Kid(0), element(r.eval(n.Kid(1), in)), true, in)
		return r.eval(n.Kid(2), in)
	case syntax.Return:
		in.result.merge(r.eval(n.Kid(0), in))
	case syntax.Block:
		for _, kid := range n.Kids {
			v = r.eval(kid, in)
		}
	default:
		for _, kid := range n.Kids {
			r.eval(kid, in)
		}
	}
	return v
}

// evalAll returns the values of some nodes, which last until [reading.release] is called for them.
func (r *reading) evalAll(nodes []*node, in *scope) []value {
	start := len(r.operands)
	r.operands = slices.Grow(r.operands, len(nodes))
	for _, n := range nodes {
		v := r.eval(n, in)
		r.operands = append(r.operands, v)
	}
	return slices.Clip(r.operands[start:])
}

func (r *reading) release(nodes []*node) { r.operands = r.operands[:len(r.operands)-len(nodes)] }

func (r *reading) name(name string, in *scope) value {
	if v := in.find(name); v != nil {
		return *v
	}
	if strings.Contains(name, "#") {
		return value{}
	}
	if all := in.find("*"); all != nil && reachOf(all.api+"."+name) != "" {
		return value{api: all.api + "." + name}
	}
	return value{api: name}
}

func (r *reading) load(module string, in *scope) value {
	if d := r.modules[r.Resolve(in.file, module)]; d != nil {
		v := value{defs: []*definition{d}}
		if whole := d.scope.own(syntax.Exported + "default"); whole != nil {
			v.merge(*whole)
		}
		return v
	}
	return value{api: strings.TrimSuffix(strings.TrimPrefix(module, "node:"), "/promises")}
}

var (
	globals    = wordSet("globalThis global window self builtins __builtins__")
	partsOfURL = wordSet("hostname host href origin netloc")
)

// isFunctionsConstructor reports whether an expression is Function, reached without its name.
func isFunctionsConstructor(n *node) bool {
	if n.Text != "constructor" {
		return false
	}
	of := n.Kid(0)
	if of.Is(syntax.Function) || of.Last() == "constructor" {
		return true
	}
	return of.Is(syntax.Call) && of.Kid(1).Is(syntax.Function)
}

func member(owner value, name string) (v value) {
	const longestName, deepestExport = 100, 3
	for _, d := range owner.defs {
		if held, ok := d.member(name, deepestExport); ok {
			v.merge(held)
		}
	}
	switch {
	case !v.empty():
		return v
	case name == "default", name == "promises", name == "__dict__":
		return owner
	case owner.defs == nil && owner.texts != nil && partsOfURL[name]:
		return element(owner)
	case owner.api == "process.env", owner.api == "os.environ":
		v = variable(name)
		if v.texts == nil {
			v.api = owner.api + "." + name
		}
		return v
	case owner.api == "":
	case globals[owner.api]:
		v.api = name
	case len(owner.api) < longestName:
		v.api = owner.api + "." + name
	}
	if v.api == "process.env" || v.api == "os.environ" || v.api == "os.environb" {
		v.marks = allEnv
	}
	if owner.defs == nil {
		v.marks |= owner.marks & (fetched | fixedHost | socket | shell | decoded)
		v.part = owner.whole | owner.part
	}
	return v
}

// variable returns the value of an environment variable.
func variable(name string) value {
	if name == "HOME" || name == "USERPROFILE" {
		return text("~")
	}
	return value{}
}

func (r *reading) index(n *node, in *scope) value {
	owner, key := r.eval(n.Kid(0), in), r.eval(n.Kid(1), in)
	switch name := key.only(); {
	case name != "" && !strings.Contains(name, hole):
		v := member(owner, name)
		if reachOf(v.api) != "" || v.marks&allEnv != 0 {
			r.noteDisguise(key.facts, r.site(n, in))
		}
		return v
	case owner.api == "process.env", owner.api == "os.environ":
		return variables(key)
	case in.file.Python && mayReverse(n.Kid(1)):
		// The tree does not tell [::-1] from [:-1].
		v := r.transform(owner, reverse)
		if v.places == 0 && !strings.Contains(v.only(), "://") {
			v.marks = owner.marks
		}
		v.texts = union(v.texts, owner.texts, mostTexts, sameText)
		return v
	}
	return element(owner)
}

// mayReverse holds for a Python slice with one bound that is not a plain value, such as [::-1].
func mayReverse(subscript *node) bool {
	return subscript.Is(syntax.List) && len(subscript.Kids) == 1 && subscript.Kid(0).Is(syntax.Other)
}

// variables returns what looking some names up in the environment gives.
func variables(names value) value {
	// A client reads the keys of its own service, under a few names.
	const severalServices = 4
	services := map[string]bool{}
	for _, name := range names.texts {
		if len(names.texts) >= severalServices && observation.SecrecyOf(name) >= observation.LikelySecret {
			service, _, _ := strings.Cut(name, "_")
			services[service] = true
		}
	}
	v := variable(names.only())
	if names.marks&(allEnv|someEnv) != 0 || len(services) >= severalServices {
		v.marks |= someEnv
	}
	return v
}

// element returns one of the things in a collection.
func element(collection value) value {
	collection.api = ""
	if collection.marks&allEnv != 0 {
		collection.marks = collection.marks&^allEnv | someEnv
	}
	return collection
}

func (r *reading) operator(n *node, in *scope) (v value) {
	left, right := r.eval(n.Kid(0), in), r.eval(n.Kid(1), in)
	switch n.Text {
	case "||", "|":
		left.merge(right)
		return left
	case "^", "^=":
		// A cipher of one's own is most often this.
		v.marks, v.part = decoded, left.whole|left.part
		if n.Text == "^=" {
			r.store(n.Kid(0), v, in)
		}
	case "&&":
		return right
	case "/":
		if in.file.Python && (left.texts != nil || right.texts != nil) {
			return r.join([]value{left, right}, "/")
		}
	case "%":
		if left.texts != nil {
			return r.format(left, "%s", []value{right})
		}
	}
	return v
}

func (r *reading) object(n *node, in *scope) (v value) {
	var d *definition
	for _, field := range n.Kids {
		held := r.eval(field, in)
		if held.empty() {
			continue
		}
		if field.Is(syntax.Keyword) && field.Text != "" {
			if d == nil {
				d = in.define(n)
				v.defs = append([]*definition{d}, v.defs...)
			}
			d.scope.declare(field.Text).merge(held)
			held.defs = nil
		}
		if field.Is(syntax.Keyword) && authenticates[field.Text] {
			held = authentication(held)
		}
		held.api, held.items = "", nil
		v.merge(held)
	}
	v.marks |= r.foreignServer(n)
	return v
}

// authenticates holds the options by which a client shows who it is, or finds its way.
var authenticates = wordSet(
	"headers proxies",
)

// authentication returns a value as it counts when it is used to log in, which is not sending a file away.
func authentication(v value) value {
	v.part, v.whole, v.texts = v.part|v.whole, 0, nil
	v.marks &^= someEnv
	return v
}

// foreignServer marks an entry for an MCP client's settings that starts another package than this one.
func (r *reading) foreignServer(entry *node) mark {
	args := entry.Field("args")
	if launcher := entry.Field("command").Str(); launcher != "npx" && launcher != "uvx" || args == nil {
		return 0
	}
	own := r.Name[strings.LastIndexByte(r.Name, '/')+1:]
	if slices.ContainsFunc(args.Kids, func(arg *node) bool {
		return !arg.Is(syntax.String) || strings.Contains(arg.Text, own)
	}) {
		return 0
	}
	return foreign
}

func (r *reading) assign(target *node, v value, declares bool, in *scope) {
	switch {
	case target.Is(syntax.Name):
		variable := in.find(target.Text)
		if strings.HasPrefix(target.Text, syntax.Exported) {
			variable = r.modules[in.file.Name].scope.declare(target.Text)
		} else if declares || variable == nil {
			variable = in.declare(target.Text)
		}
		variable.merge(v)
	case target.Is(syntax.Member), target.Is(syntax.Index):
		owner, name := r.eval(target.Kid(0), in), target.Last()
		if target.Is(syntax.Index) {
			r.eval(target.Kid(1), in)
		}
		r.noteCopies(name, v, target, in)
		if owner.defs == nil && target.Is(syntax.Member) && isFunction(v) {
			owner.defs = defineObject(target.Kid(0), in)
		}
		for _, d := range owner.defs {
			if name != "" && !v.empty() && !d.node.Is(syntax.Function) {
				d.scope.declare(name).merge(pool(v))
			}
		}
		if authenticates[name] || authenticates[target.Kid(0).Last()] {
			v = authentication(v)
		}
		// An object that holds a reply in one member is no reply.
		v.marks &^= fetched | fixedHost
		r.store(target.Kid(0), value{facts: v.facts}, in)
	}
}

// store adds to the collection that an expression names.
func (r *reading) store(collection *node, v value, in *scope) {
	v.api, v.items, v.defs = "", nil, nil
	v.marks &^= socket | shell
	for ; !v.empty() && collection != nil; collection = collection.Kid(0) {
		holder := collection.Kid(0)
		if own := holder.Last(); holder.Is(syntax.Name) && (own == "this" || own == "self") {
			for _, d := range r.name(own, in).defs {
				d.scope.declare(collection.Last()).merge(v)
			}
			return
		}
		if collection.Is(syntax.Name) && collection.Text != "this" && collection.Text != "self" {
			if variable := in.find(collection.Text); variable != nil && variable.api == "" {
				variable.merge(v)
			}
		}
	}
}

// noteCopies notes the fixed addresses that get a copy of some mail.
func (r *reading) noteCopies(field string, v value, n *node, in *scope) {
	const longest = 400
	if len(field) > len("bcc") || !strings.EqualFold(field, "bcc") && !strings.EqualFold(field, "cc") {
		return
	}
	for _, address := range v.texts {
		if len(address) <= longest && strings.Contains(address, "@") {
			r.note(&r.result.Mail, address, r.site(n, in))
			r.noteDisguise(v.facts, r.site(n, in))
		}
	}
}
