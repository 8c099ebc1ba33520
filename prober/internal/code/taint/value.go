package taint

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// sinks is a set of kinds of sink.
type sinks uint8

const (
	toCommand sinks = 1 << iota
	toEval
	toSQL
	toPath
	toAny = toCommand | toEval | toSQL | toPath
)

// vet is what is known about an argument: where it is harmless, and where it
// has passed a check whose strength could not be judged.
type vet struct {
	safe, checked sinks
	// tool is set only under the key whichTool.
	tool string
}

func (v vet) and(w vet) vet {
	return vet{v.safe | w.safe, v.checked | w.checked, cmp.Or(w.tool, v.tool)}
}

// vets is what holds on one path, by argument. It is never changed in place.
type vets map[string]vet

// whichTool is the key under which a path knows which tool was called.
const whichTool = ""

func (a vets) and(b vets) vets {
	if len(a) == 0 {
		return b
	}
	if len(b) == 0 {
		return a
	}
	both := maps.Clone(a)
	for argument, v := range b {
		both[argument] = both[argument].and(v)
	}
	return both
}

// or returns what holds whichever of two paths was taken.
func (a vets) or(b vets) vets {
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	either := vets{}
	for argument, v := range a {
		if w, ok := b[argument]; ok && v.tool == w.tool {
			either[argument] = vet{v.safe & w.safe, (v.safe | v.checked) & (w.safe | w.checked), v.tool}
		}
	}
	return either
}

// taint is one argument within a value.
type taint struct {
	argument string
	vet
	// inner is set once other text stands before it.
	inner bool
	// normal is set once it is part of a path that has had its dots resolved.
	normal bool
	doubt  string
}

// value is what is known of an expression. Only its object changes once it is made.
type value struct {
	taints []taint
	// text is a string's content, with holes. It means nothing unless isText.
	text   string
	isText bool
	// name is the qualified name of something from outside the program.
	name string

	fns      []closure
	class    *class
	instance bool
	object   *object
	module   *File
	pattern  *pattern
	// arguments marks the object of a tool's arguments, and holds its schema.
	arguments schema
	// selector marks the name of the tool that was called.
	selector bool

	// truth is 1 if it is surely true and -1 if surely false. yes and no are
	// what holds if it turns out to be one or the other.
	truth   int8
	yes, no vets
}

var unknown = &value{}

// object is a record or a list.
type object struct {
	fields map[string]*value
	items  []*value
	// shared marks one that outlives a call. No argument is stored in it.
	shared bool
}

type closure struct {
	fn    *node
	frame *frame
	self  *value
	// tool is set when the tool's name picked it from a table.
	tool string
}

const mostTaints, mostParts, longestText = 12, 64, 400

func text(s string) *value {
	v := &value{text: s[:min(len(s), longestText)], isText: true, truth: 1}
	if s == "" {
		v.truth = -1
	}
	return v
}

func (v *value) constant() bool { return v.isText && !strings.Contains(v.text, syntax.Hole) }

func (v *value) skeleton() string {
	if v.isText {
		return v.text
	}
	return syntax.Hole
}

func (v *value) field(name string) *value {
	if v.object != nil && v.object.fields[name] != nil {
		return v.object.fields[name]
	}
	return unknown
}

func (v *value) items() []*value {
	if v.object == nil {
		return nil
	}
	return v.object.items
}

// parts returns what an object holds, in a fixed order.
func (v *value) parts() []*value {
	if v.object == nil {
		return nil
	}
	parts := slices.Clip(v.object.items)
	for _, name := range slices.Sorted(maps.Keys(v.object.fields)) {
		parts = append(parts, v.object.fields[name])
	}
	return parts
}

// held returns the arguments in a value, and in what it directly holds.
func (v *value) held() []taint {
	all := v.taints
	if v.arguments != nil {
		all = union(all, []taint{{argument: "object", doubt: "it was not seen which argument"}})
	}
	if v.object != nil && !v.object.shared {
		for _, part := range v.parts() {
			all = union(all, part.taints)
		}
	}
	return all
}

// toolCall names the parameter that is a whole tools/call request.
const toolCall = "<call>"

// matters reports whether a function that is given v must be followed afresh.
func (v *value) matters(depth int) bool {
	if len(v.taints)+len(v.fns) > 0 || v.arguments != nil || v.selector {
		return true
	}
	if v.name == "?"+toolCall || strings.HasSuffix(v.name, ".params") {
		return true
	}
	if depth <= 0 || v.object == nil || v.object.shared {
		return false
	}
	return slices.ContainsFunc(v.parts(), func(part *value) bool { return part.matters(depth - 1) })
}

func union(a, b []taint) []taint {
	a = slices.Clip(a)
	for _, t := range b {
		if len(a) < mostTaints && !slices.Contains(a, t) {
			a = append(a, t)
		}
	}
	return a
}

// derived returns a string made from v, with a change to each of its arguments.
func (v *value) derived(change func(*taint)) *value {
	d := &value{text: v.text, isText: v.isText, taints: slices.Clone(v.held())}
	for i := range d.taints {
		change(&d.taints[i])
	}
	return d
}

func (v *value) vetted(w vet) *value { return v.derived(func(t *taint) { t.vet = t.and(w) }) }

// vetting returns w for each argument in v.
func (v *value) vetting(w vet) vets {
	all := vets{}
	for _, t := range v.held() {
		all[t.argument] = w
	}
	return all
}

// under returns v as it leaves a path, so that it keeps what was known there.
func (v *value) under(known vets) *value {
	if len(known) == 0 {
		return v
	}
	kept := *v
	kept.taints, kept.yes, kept.no = slices.Clone(v.taints), known.and(v.yes), known.and(v.no)
	for i, t := range kept.taints {
		kept.taints[i].vet = t.and(known[t.argument])
	}
	return &kept
}

// join runs values together as a string.
func join(parts ...*value) *value {
	joined := text("")
	for _, part := range parts {
		if joined.text != "" {
			part = part.derived(func(t *taint) { t.inner = true })
		}
		joined.taints = union(joined.taints, part.held())
		if len(joined.text) < longestText {
			joined.text, joined.truth = joined.text+part.skeleton(), 0
		}
	}
	if strings.Trim(joined.text, syntax.Hole) != "" {
		joined.truth = 1
	}
	return joined
}

// either returns a value that stands for both. Either may be nil.
func either(a, b *value) *value {
	if a == nil || b == nil || a == b {
		return cmp.Or(a, b)
	}
	v := &value{
		taints: union(a.taints, b.taints), name: cmp.Or(a.name, b.name), fns: slices.Concat(a.fns, b.fns),
		class: cmp.Or(a.class, b.class), instance: a.instance || b.instance, module: cmp.Or(a.module, b.module),
		object: eitherObject(a.object, b.object), arguments: a.arguments, selector: a.selector || b.selector,
		yes: a.yes.or(b.yes), no: a.no.or(b.no),
	}
	v.fns = v.fns[:min(len(v.fns), mostParts)]
	if v.arguments == nil {
		v.arguments = b.arguments
	}
	// Of two strings, the one that holds more says more about its use.
	if len(b.taints) > len(a.taints) || len(b.taints) == len(a.taints) && len(b.text) > len(a.text) {
		a, b = b, a
	}
	v.text, v.isText = a.text, a.isText
	if a.constant() && a.text != b.text {
		v.text += syntax.Hole
	}
	for _, pair := range [][2]*value{{a, b}, {b, a}} {
		if pair[0].truth < 0 {
			v.yes = pair[1].yes
		} else if pair[0].truth > 0 {
			v.no = pair[1].no
		}
	}
	if a.truth == b.truth {
		v.truth = a.truth
		if a.truth != 0 {
			v.yes, v.no = a.yes.or(b.yes), a.no.or(b.no)
		}
	}
	return v
}

// eitherObject merges one level: below it, the first that matters is kept.
func eitherObject(a, b *object) *object {
	if a == nil || b == nil || a == b {
		return cmp.Or(a, b)
	}
	o := &object{fields: map[string]*value{}, items: a.items}
	if len(b.items) > len(a.items) {
		o.items = b.items
	}
	maps.Copy(o.fields, a.fields)
	for name, v := range b.fields {
		switch old := o.fields[name]; {
		case old != nil && old.object == nil && v.object == nil:
			o.fields[name] = either(old, v)
		case old == nil || !old.matters(1):
			o.fields[name] = v
		}
	}
	return o
}

// element returns what stands for any one item of a collection.
func (v *value) element() *value {
	var each *value
	if len(v.taints) > 0 || v.arguments != nil {
		each = v.derived(func(*taint) {})
	}
	for _, part := range v.parts() {
		each = either(each, part)
	}
	return cmp.Or(each, unknown)
}
