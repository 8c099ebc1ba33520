package taint

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// run is the interpretation of one handler.
type run struct {
	*program
	steps, depth int
	// known is what holds on the current path, and left is set once it has ended.
	known vets
	left  bool
	// active holds the functions being run, and trace the calls that led here.
	active []*node
	trace  []observation.Position
	// lasting counts the evaluations under way whose results are kept for all handlers.
	lasting int
}

// frame is one call's variables.
type frame struct {
	*scope
	vars  map[string]*value
	outer *frame
	// live is set when it, or a frame around it, may hold an argument.
	live bool
	// result stands for all that it has returned, and returns holds those paths.
	result  *value
	returns []state
	// breaks holds the paths that have left the innermost loop.
	breaks []state
}

// state is a path through a function.
type state struct {
	vars  map[string]*value
	known vets
	left  bool
}

func staticFrame(in *scope) *frame { return &frame{scope: in, vars: map[string]*value{}} }

func (r *run) fork(f *frame) state {
	r.steps -= len(f.vars) / 8
	return state{maps.Clone(f.vars), r.known, r.left}
}

// along follows one path from a state, on which more is known.
func (r *run) along(from state, more vets, n *node, f *frame) (*value, state) {
	f.vars, r.known, r.left = maps.Clone(from.vars), from.known.and(more), false
	v := r.eval(n, f)
	if r.left {
		return nil, state{left: true}
	}
	return v.under(r.known), state{f.vars, r.known, false}
}

// meet goes on from wherever several paths come together.
func (r *run) meet(f *frame, paths ...state) {
	paths = slices.DeleteFunc(paths, func(s state) bool { return s.left })
	r.left = len(paths) == 0
	if r.left {
		return
	}
	f.vars, r.known = paths[0].vars, paths[0].known
	for _, other := range paths[1:] {
		r.steps -= len(other.vars) / 8
		for name, v := range other.vars {
			if mine := f.vars[name]; mine == nil {
				f.vars[name] = v.under(other.known)
			} else if mine != v {
				f.vars[name] = either(mine.under(r.known), v.under(other.known))
			}
		}
		r.known = r.known.or(other.known)
	}
}

func (r *run) eval(n *node, f *frame) *value {
	const deepest = 3 * syntax.Deepest
	r.steps--
	if n == nil || r.steps < 0 || r.depth > deepest {
		return unknown
	}
	if r.steps%1024 == 0 && r.ctx.Err() != nil {
		r.steps, r.stepsLeft = 0, 0
	}
	r.depth++
	defer func() { r.depth-- }()
	switch n.Kind {
	case syntax.Name:
		return r.lookup(n.Text, f)
	case syntax.String:
		return text(n.Text)
	case syntax.Pattern:
		return &value{pattern: r.compile(flagged(n.Text, n.Kid(0).Str())), truth: 1, text: n.Kid(0).Str()}
	case syntax.Constant:
		return &value{truth: map[string]int8{"true": 1, "false": -1, "null": -1}[n.Text]}
	case syntax.Import:
		return r.imported(f.file, n.Text)
	case syntax.Member:
		return r.member(r.eval(n.Kid(0), f), n.Text)
	case syntax.Index:
		return r.subscript(r.eval(n.Kid(0), f), r.eval(n.Kid(1), f), n.Kid(1))
	case syntax.Call:
		return r.call(n, f)
	case syntax.Join:
		return sum(r.evalAll(n.Kids, f))
	case syntax.Operator:
		return r.operate(n, f)
	case syntax.List, syntax.Object:
		return r.collection(n.Kids, f)
	case syntax.Function:
		return &value{fns: []closure{{fn: n, frame: f}}, truth: 1}
	case syntax.Class:
		return &value{class: r.classes[n]}
	case syntax.Keyword, syntax.Spread:
		return r.eval(n.Kid(0), f)
	default:
		return r.execute(n, f)
	}
}

func (r *run) evalAll(nodes []*node, f *frame) []*value {
	values := make([]*value, len(nodes))
	for i, n := range nodes {
		values[i] = r.eval(n, f)
	}
	return values
}

// sum adds strings, or in Python lists.
func sum(parts []*value) *value {
	if !slices.ContainsFunc(parts, func(v *value) bool { return len(v.items()) > 0 }) || parts[0].isText {
		return join(parts...)
	}
	list := &value{object: &object{}}
	for _, part := range parts {
		list.object.extend(part)
	}
	return list
}

func (r *run) execute(n *node, f *frame) *value {
	last := unknown
	switch n.Kind {
	case syntax.Assign:
		last = r.eval(n.Kid(1), f)
		r.assign(n, last, f)
	case syntax.Block:
		for i := 0; i < len(n.Kids) && !r.left; i++ {
			last = r.eval(n.Kids[i], f)
		}
	case syntax.If:
		test := r.eval(n.Kid(0), f)
		if n.Kid(0).Is(syntax.Constant) && test.truth > 0 {
			return r.eval(n.Kid(1), f)
		}
		before := r.fork(f)
		a, then := r.along(before, test.yes, n.Kid(1), f)
		b, otherwise := r.along(before, test.no, n.Kid(2), f)
		r.meet(f, then, otherwise)
		last = cmp.Or(either(a, b), unknown)
	case syntax.Loop:
		last = r.loop(n, f)
	case syntax.Try:
		r.try(n, f)
	case syntax.Return:
		v := r.eval(n.Kid(0), f)
		if !r.left {
			if n.Kid(0) == nil {
				v = &value{truth: -1}
			}
			f.result = either(f.result, v.under(r.known))
			f.returns = append(f.returns, state{known: r.known})
			r.left = true
		}
	case syntax.Leave:
		r.evalAll(n.Kids, f)
		if n.Text != "throw" {
			f.breaks = append(f.breaks, r.fork(f))
		}
		r.left = true
	default:
		r.evalAll(n.Kids, f)
	}
	return last
}

// loop runs the body once. A check within it is taken to hold after it, since
// a loop that checks each item checks the whole.
func (r *run) loop(n *node, f *frame) *value {
	each := r.eval(n.Kid(1), f).element()
	if n.Kid(0).Is(syntax.Name) {
		f.vars[n.Kid(0).Text] = each
	}
	before, outer := r.fork(f), f.breaks
	f.breaks = nil
	item, after := r.along(before, nil, n.Kid(2), f)
	r.meet(f, append(f.breaks, after)...)
	f.breaks = outer
	if r.left && n.Text != syntax.Once {
		r.meet(f, before)
	}
	item = cmp.Or(item, unknown)
	return &value{object: &object{items: []*value{item}}, yes: item.yes, no: item.no}
}

func (r *run) try(n *node, f *frame) {
	before := r.fork(f)
	_, done := r.along(before, nil, n.Kid(0), f)
	caught := state{left: true}
	if n.Kid(1) != nil {
		_, caught = r.along(before, nil, n.Kid(1), f)
	}
	r.meet(f, done, caught)
	if !r.left {
		r.eval(n.Kid(2), f)
	}
}

func (r *run) assign(n *node, v *value, f *frame) {
	switch target := n.Kid(0); {
	case target.Is(syntax.Name):
		for outer := f.outer; outer != nil && n.Text != syntax.Declare &&
			f.vars[target.Text] == nil; outer = outer.outer {
			if old := outer.vars[target.Text]; old != nil && outer.live {
				outer.vars[target.Text] = either(old, v)
				return
			}
		}
		opaque := v.name == "" && v.arguments == nil && len(v.taints) == 0
		if opaque && target.Last() == "params" {
			v = either(v, parameter(".params"))
		}
		f.vars[target.Text] = v
	case target.Is(syntax.Member), target.Is(syntax.Index):
		if o := r.eval(target.Kid(0), f).object; o != nil && !o.shared {
			o.set(target.Last(), v.under(r.known))
		}
	}
}

func (o *object) set(name string, v *value) {
	const mostFields = 256
	if o.fields == nil {
		o.fields = map[string]*value{}
	}
	if len(o.fields) < mostFields {
		o.fields[name] = v
	}
}

func (o *object) add(items ...*value) {
	if !o.shared {
		o.items = append(slices.Clip(o.items), items[:min(len(items), mostParts-len(o.items))]...)
	}
}

func (o *object) extend(list *value) {
	o.add(list.items()...)
	if len(list.items()) == 0 || len(list.taints) > 0 {
		o.add(list.element())
	}
}

func (r *run) collection(parts []*node, f *frame) *value {
	v := &value{object: &object{}, truth: 1}
	for _, n := range parts {
		switch part := r.eval(n, f); {
		case n.Is(syntax.Keyword):
			v.object.set(n.Text, part)
		case n.Is(syntax.Spread) && part.arguments != nil:
			v.arguments = part.arguments
		case n.Is(syntax.Spread) && part.object != nil && len(part.object.fields) > 0:
			for _, name := range slices.Sorted(maps.Keys(part.object.fields)) {
				v.object.set(name, part.object.fields[name])
			}
		case n.Is(syntax.Spread):
			if n.Text != "**" {
				v.object.extend(part)
			}
		default:
			v.object.add(part)
		}
	}
	v.object.shared = r.lasting > 0
	return v
}
