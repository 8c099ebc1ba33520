package signs

import (
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

func (r *reading) function(n *node, in *scope) value {
	d := in.define(n)
	for _, param := range parameters(n) {
		d.scope.declare(variableOf(param)).merge(r.eval(param.Kid(1), in))
	}
	r.eval(n.Kid(2), in)
	r.eval(n.Kid(1), d.scope)
	return value{defs: []*definition{d}}
}

// variableOf returns the name of a parameter's variable, which is without its stars.
func variableOf(param *node) string {
	if !strings.HasPrefix(param.Text, "*") {
		return param.Text
	}
	return strings.TrimLeft(param.Text, "*")
}

// parameters leaves out the one that stands for a method's own object.
func parameters(function *node) []*node {
	all := function.Kid(0).Kids
	if len(all) > 0 && (all[0].Text == "self" || all[0].Text == "cls") {
		return all[1:]
	}
	return all
}

// class returns one value for a class and all of its objects.
func (r *reading) class(n *node, in *scope) value {
	d := in.define(n)
	v := value{defs: []*definition{d}}
	r.eval(n.Kid(0), in)
	// The members are not variables of the methods.
	methods := in.define(n.Kid(1)).scope
	for _, name := range []string{"this", "self", "cls"} {
		methods.declare(name).merge(v)
	}
	for _, member := range n.Kid(1).Kids {
		if member.Is(syntax.Assign) && member.Kid(0).Is(syntax.Name) {
			d.scope.declare(member.Kid(0).Text).merge(r.eval(member.Kid(1), methods))
		} else {
			r.eval(member, methods)
		}
	}
	return v
}

func isFunction(v value) bool { return len(v.defs) > 0 && v.defs[0].node.Is(syntax.Function) }

// noteEmptyObject marks the variable to which an assignment gives {}.
func noteEmptyObject(assignment *node, in *scope) {
	target, given := assignment.Kid(0), assignment.Kid(1)
	if !target.Is(syntax.Name) || !given.Is(syntax.Object) || len(given.Kids) > 0 {
		return
	}
	if variable := in.find(target.Text); variable != nil {
		variable.startsEmpty = true
	}
}

// defineObject makes a place for the members of an object that starts empty and is given
// its methods later. A call of one would otherwise be taken for a library's.
func defineObject(name *node, in *scope) []*definition {
	if !name.Is(syntax.Name) {
		return nil
	}
	variable := in.find(name.Text)
	if variable == nil || !variable.startsEmpty {
		return nil
	}
	variable.defs = []*definition{in.define(name)}
	return variable.defs
}

// invoke gives a function of the code its arguments, and returns its result. A
// short one is read again for this call, so that what one caller gives a helper
// does not come back to all the others.
func (r *reading) invoke(d *definition, args []value, names []*node) value {
	const deepest, shortForText, shortForFacts = 4, 120, 600
	if d.node.Is(syntax.Class) {
		for _, name := range []string{"constructor", "__init__"} {
			if made := d.scope.own(name); made != nil && len(made.defs) > 0 && made.defs[0].node.Is(syntax.Function) {
				r.invoke(made.defs[0], args, names)
			}
		}
		return value{defs: []*definition{d}}
	}
	if !d.node.Is(syntax.Function) {
		return value{}
	}
	short := 0
	for _, arg := range args {
		if arg.facts != (facts{}) {
			short = shortForFacts
		} else if !arg.empty() {
			short = max(short, shortForText)
		}
	}
	if short == 0 {
		return d.scope.result
	}
	if d.size == 0 {
		d.node.Walk(func(*node) bool { d.size++; return d.size <= shortForFacts })
	}
	if d.size > short || r.callDepth >= deepest || r.stepsLeft < 0 {
		bind(d.node, args, names, d.scope, true)
		return d.scope.result
	}
	frame := r.frames.take(d.scope.parent)
	defer r.frames.giveBack(frame)
	bind(d.node, args, names, frame, false)
	r.callDepth++
	for _, param := range parameters(d.node) {
		if variable := frame.declare(variableOf(param)); variable.empty() {
			variable.merge(r.eval(param.Kid(1), frame.parent))
		}
	}
	r.eval(d.node.Kid(1), frame)
	r.callDepth--
	return frame.result
}

// bind gives parameters their arguments. Names are the arguments' nodes, if they
// have any. Shared is set for a scope that all the function's callers share.
func bind(function *node, args []value, names []*node, to *scope, shared bool) {
	params := parameters(function)
	for i, arg := range args {
		if shared {
			arg = pool(arg)
		}
		switch last := len(params) - 1; {
		case i < len(names) && names[i].Is(syntax.Keyword):
			to.declare(names[i].Text).merge(arg)
		case last >= 0 && i >= last && strings.HasPrefix(params[last].Text, "*"):
			rest := to.declare(variableOf(params[last]))
			rest.merge(arg)
			rest.items = itemsOf(args[last:])
		case i <= last:
			to.declare(variableOf(params[i])).merge(arg)
		}
	}
}
