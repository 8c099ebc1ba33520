package taint

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

func (r *run) lookup(name string, f *frame) *value {
	for at := f; at != nil; at = at.outer {
		if v := at.vars[name]; v != nil {
			return v
		}
	}
	d := f.find(name)
	if d == nil && f.file.Python {
		d = r.exported(f.file, name, mostHops)
	}
	if d == nil {
		return &value{name: name}
	}
	return r.declared(d)
}

// declared works out a declaration's value once, apart from any handler.
func (r *run) declared(d *decl) *value {
	if d.value == nil {
		d.value = unknown // in case it refers to itself
		d.value = r.apart(func() *value { return r.eval(d.node, staticFrame(d.in)) })
	}
	return d.value
}

// apart runs an evaluation whose result is kept, on a small budget of its own.
func (r *run) apart(evaluate func() *value) *value {
	const mostSteps = 20_000
	known, left, steps := r.known, r.left, r.steps
	allowed := min(steps, mostSteps)
	r.known, r.left, r.steps = nil, false, allowed
	r.lasting++
	v := evaluate()
	r.lasting--
	r.known, r.left, r.steps = known, left, steps-(allowed-max(r.steps, 0))
	return v
}

func (r *run) imported(from *File, specifier string) *value {
	if f := r.module(from, specifier); f != nil {
		return &value{module: f}
	}
	name := strings.TrimSuffix(strings.TrimPrefix(specifier, "node:"), "/promises")
	if name == "fs-extra" || name == "graceful-fs" {
		name = "fs"
	}
	return &value{name: name}
}

func (r *run) member(v *value, name string) *value {
	if v.object != nil && v.object.fields[name] != nil {
		return v.object.fields[name]
	}
	switch {
	case v.arguments != nil:
		bound, defined := v.arguments[name]
		if !defined && (name == "params" || name == "arguments") {
			return v
		}
		return &value{taints: []taint{{argument: name, vet: bound}}, object: nested(v.arguments, name)}
	case len(v.taints) > 0:
		return part(v, name)
	case v.module != nil:
		return r.moduleMember(v, name)
	case v.class != nil:
		if found := r.classMember(v, v.class, name, mostHops); found != nil {
			return found
		}
	}
	request := strings.HasSuffix(v.name, "params") && r.lasting == 0
	switch {
	case request && name == "arguments":
		return &value{arguments: schema{}}
	case request && name == "name":
		return &value{selector: true}
	case v.name != "" && (name == "default" || name == "promises"):
		return v
	case v.name == "globalThis", v.name == "global", v.name == "builtins":
		return &value{name: name}
	case len(v.name) > 100:
		return unknown
	}
	return &value{name: cmp.Or(v.name, "?") + "." + name}
}

// nested returns the fields of an argument that its schema has bounds for.
func nested(s schema, argument string) *object {
	var o *object
	for key, bound := range s {
		if field, ok := strings.CutPrefix(key, argument+"."); ok {
			o = cmp.Or(o, &object{fields: map[string]*value{}, shared: true})
			o.fields[field] = &value{taints: []taint{{argument: key, vet: bound}}}
		}
	}
	return o
}

// part returns a field of an argument, or a property of a string or a path.
func part(v *value, name string) *value {
	if name == "length" || name == "size" {
		return unknown
	}
	ofFileName := name == "name" || name == "stem" || name == "suffix"
	field := v.derived(func(t *taint) {
		switch {
		case t.inner && ofFileName:
			t.safe |= toPath
		case !t.inner && !t.normal && strings.Count(t.argument, ".") < 2:
			t.argument += "." + name
		}
	})
	field.isText = false
	return field
}

func (r *run) moduleMember(v *value, name string) *value {
	if d := r.exported(v.module, name, mostHops); d != nil {
		return r.declared(d)
	}
	if f := r.module(v.module, "."+name); v.module.Python && f != nil {
		return &value{module: f}
	}
	if d := v.module.top.decls[syntax.Exported+"default"]; d != nil && r.declared(d).module == nil {
		return r.member(r.declared(d), name)
	}
	if name == "default" {
		return v
	}
	return unknown
}

func (r *run) classMember(self *value, c *class, name string, hops int) *value {
	if d := c.members[name]; d != nil {
		if d.node.Is(syntax.Function) {
			return &value{fns: []closure{{fn: d.node, frame: staticFrame(d.in), self: self}}}
		}
		return r.declared(d)
	}
	for _, n := range c.node.Kid(0).Kids[:min(len(c.node.Kid(0).Kids), 4)] {
		if base := r.eval(n, staticFrame(c.in)).class; base != nil && hops > 0 {
			if found := r.classMember(self, base, name, hops-1); found != nil {
				return found
			}
		}
	}
	return nil
}

func (r *run) subscript(v, key *value, written *node) *value {
	switch {
	case key.constant():
		return r.member(v, key.text)
	case key.selector && v.object != nil:
		picked := &value{}
		for _, name := range slices.Sorted(maps.Keys(v.object.fields)) {
			for _, c := range v.object.fields[name].fns {
				c.tool = name
				picked.fns = append(picked.fns, c)
			}
		}
		return picked
	case len(key.taints) > 0 && !v.matters(1):
		// What a table of the program's own holds is not the caller's text.
		return &value{yes: key.vetting(vet{safe: toAny})}
	case written.Is(syntax.Constant):
		if i, err := strconv.Atoi(written.Text); err == nil && i < len(v.items()) && len(v.items()) > 1 {
			return v.items()[i]
		}
	}
	r.steps -= len(v.items())
	return v.element()
}
