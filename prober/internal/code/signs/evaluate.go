package signs

import "strings"

// evaluate notes code that is run from a string, and reads it if it is known.
func (r *reading) evaluate(c *call) value {
	source := c.arg(0)
	if c.api == "Function" && len(c.args) > 0 {
		source = c.args[len(c.args)-1]
	}
	r.noteRun(source.facts, c.site)
	for _, code := range source.texts {
		if !strings.Contains(code, hole) {
			r.embedded(code, c.in.file.Python, c.in, c.site)
		}
	}
	return value{}
}

// noteRun notes where something that is run came from.
func (r *reading) noteRun(code facts, at Site) {
	switch {
	case code.marks&socket != 0:
		r.sign(remoteShell, at).WayOut = "a socket"
	case code.marks&fetched != 0:
		sign := r.sign(evalFetched, at)
		sign.fromFixedHost = sign.fromFixedHost || code.marks&fixedHost != 0
	case code.marks&(decoded|disguised) != 0:
		r.sign(evalDecoded, at)
	}
}

// embedded reads code that was found in a string. All that it does is put down to one site.
func (r *reading) embedded(code string, python bool, in *scope, at Site) {
	const deepest = 8
	if !r.spend(len(code)) || r.callDepth >= deepest {
		return
	}
	key := innerKey{code, python}
	tree, parsed := r.inner[key]
	if !parsed {
		tree = r.Parse(code, python)
		r.inner[key] = tree
	}
	if tree == nil {
		return
	}
	outer, inner := r.origin, in.define(tree).scope
	inner.file = &File{Name: in.file.Name, Python: python}
	r.origin = &at
	r.callDepth++
	r.eval(tree, inner)
	r.callDepth--
	r.origin = outer
}

type innerKey struct {
	code   string
	python bool
}
