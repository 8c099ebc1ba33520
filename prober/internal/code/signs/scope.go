package signs

import "github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"

// definition is a function, class, object or module of the code being read.
type definition struct {
	node *syntax.Node
	// scope holds a function's variables, or the members of the others.
	scope *scope
	// size is a function's number of nodes, once it is known.
	size int
}

// member returns what a definition holds under a name. Depth bounds the modules that it is passed on through.
func (d *definition) member(name string, depth int) (v value, ok bool) {
	if d.node.Is(syntax.Function) {
		return v, false
	}
	if held := d.scope.own(name); held != nil {
		return *held, true
	}
	if held := d.scope.own(syntax.Exported + name); held != nil {
		return *held, true
	}
	for _, key := range []string{syntax.Exported + "default", "*"} {
		if all := d.scope.own(key); all != nil && depth > 0 {
			for _, inner := range all.defs {
				if v, ok = inner.member(name, depth-1); ok {
					return v, true
				}
			}
		}
	}
	return v, false
}

type scope struct {
	parent    *scope
	file      *File
	variables table[string, value]
	// names has the [nameBit] of each variable, so that most scopes are passed over at a glance.
	names uint64
	// defs holds what has been defined in it, so that each pass meets the same ones.
	defs table[*syntax.Node, definition]
	// result is what its function returns.
	result value
}

// nameBit is a quick hash of a name to one bit. The names of JavaScript's locals differ most at the end.
func nameBit(name string) uint64 {
	if name == "" {
		return 1
	}
	last := len(name) - 1
	return 1 << ((uint(last) + uint(name[0]) + 7*uint(name[last]) + 11*uint(name[max(last-1, 0)])) % 64)
}

// own returns a variable of this very scope, or nil.
func (s *scope) own(name string) *value {
	if s.names&nameBit(name) == 0 {
		return nil
	}
	return s.variables.get(name)
}

// find returns the nearest variable of a name, or nil.
func (s *scope) find(name string) *value {
	for bit := nameBit(name); s != nil; s = s.parent {
		if s.names&bit == 0 {
			continue
		}
		if v := s.variables.get(name); v != nil {
			return v
		}
	}
	return nil
}

// declare returns a variable of this very scope, which it makes if need be.
func (s *scope) declare(name string) *value {
	if v := s.own(name); v != nil {
		return v
	}
	s.names |= nameBit(name)
	return s.variables.add(name)
}

func (s *scope) define(n *syntax.Node) *definition {
	d := s.defs.get(n)
	if d == nil {
		d = s.defs.add(n)
		*d = definition{node: n, scope: &scope{parent: s, file: s.file}}
	}
	return d
}

// frames lends the scopes of single calls, which would otherwise be most of a reading's garbage.
type frames struct{ idle []*scope }

func (f *frames) take(parent *scope) *scope {
	if len(f.idle) == 0 {
		return &scope{parent: parent, file: parent.file}
	}
	frame := f.idle[len(f.idle)-1]
	f.idle = f.idle[:len(f.idle)-1]
	*frame = scope{parent: parent, file: parent.file, variables: frame.variables.emptied()}
	return frame
}

// giveBack takes a frame back, unless something was defined in it and may outlive the call.
func (f *frames) giveBack(frame *scope) {
	if len(frame.defs.few) == 0 {
		f.idle = append(f.idle, frame)
	}
}

// table is a map that is cheap while it is small, as nearly all are.
type table[Key comparable, Value any] struct {
	few []entry[Key, Value]
	// all is nil until there are more than a few.
	all map[Key]*Value
}

type entry[Key comparable, Value any] struct {
	key   Key
	value *Value
}

func (t *table[Key, Value]) get(key Key) *Value {
	if t.all != nil {
		return t.all[key]
	}
	for _, e := range t.few {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// add returns a zero value for a key that the table lacks.
func (t *table[Key, Value]) add(key Key) *Value {
	const mostFew = 8
	if len(t.few) < mostFew {
		e := entry[Key, Value]{key, t.spare()}
		t.few = append(t.few, e)
		return e.value
	}
	if t.all == nil {
		t.all = map[Key]*Value{}
		for _, e := range t.few {
			t.all[e.key] = e.value
		}
	}
	v := new(Value)
	t.all[key] = v
	return v
}

// spare returns a zero value, in the memory of an emptied entry if there is one.
func (t *table[Key, Value]) spare() *Value {
	unused := t.few[len(t.few):cap(t.few)]
	if len(unused) == 0 || unused[0].value == nil {
		return new(Value)
	}
	var zero Value
	*unused[0].value = zero
	return unused[0].value
}

// emptied returns an empty table that reuses this one's memory.
func (t *table[Key, Value]) emptied() table[Key, Value] { return table[Key, Value]{few: t.few[:0]} }
