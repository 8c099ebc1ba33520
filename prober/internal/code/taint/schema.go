package taint

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// schema holds what a tool's definition lets each argument be. A field within
// an argument is "argument.field".
type schema map[string]vet

const deepestSchema = 8

// schemaOf reads a JSON Schema, a Zod shape or a Pydantic model. It is never nil.
func (p *program) schemaOf(n *node, in *scope) schema {
	s := schema{}
	p.fields(n, in, deepestSchema, func(name string, field *node, in *scope) {
		s[name] = p.bound(field, in, deepestSchema)
		if inner, _ := p.definition(field, in); !inner.Is(syntax.Object) || inner.Field("properties") != nil {
			p.fields(field, in, deepestSchema/2, func(sub string, field *node, in *scope) {
				s[name+"."+sub] = p.bound(field, in, deepestSchema)
			})
		}
	})
	return s
}

// fields visits the definition of each field of an object's schema.
func (p *program) fields(n *node, in *scope, depth int, visit func(name string, field *node, in *scope)) {
	if n, in = p.definition(n, in); n == nil || depth == 0 || p.stepsLeft < 0 {
		return
	}
	var parts []*node
	switch {
	case n.Is(syntax.Object) && describesObject(n):
		parts = []*node{n.Field("properties")}
	case n.Is(syntax.Object):
		for _, kid := range n.Kids {
			if kid.Is(syntax.Keyword) {
				visit(kid.Text, kid.Kid(0), in)
			} else {
				parts = append(parts, kid.Kid(0))
			}
		}
	case n.Is(syntax.Class):
		parts = n.Kid(0).Kids
		for _, member := range n.Kid(1).Kids {
			if member.Is(syntax.Assign) && member.Kid(2) != nil {
				visit(member.Kid(0).Last(), syntax.New(syntax.Param, 0, "", member.Kid(2), member.Kid(1)), in)
			}
		}
	case n.Is(syntax.Member), n.Is(syntax.Param):
		parts = []*node{n.Kid(0)}
	case n.Is(syntax.Call):
		parts = []*node{n.Kid(0).Kid(0), n.Kid(1)}
	}
	for _, part := range parts {
		p.fields(part, in, depth-1, visit)
	}
}

// describesObject tells the JSON Schema of an object from a table of fields.
func describesObject(n *node) bool {
	kind := n.Field("type").Str()
	return kind == "object" || kind != "" && n.Field("properties") != nil
}

var harmlessTypes = []string{
	"number", "Number", "integer", "Integer", "int", "float", "bool", "boolean", "Boolean", "bigint", "enum",
	"Enum", "IntEnum", "StrEnum", "nativeEnum", "literal", "Literal", "uuid", "UUID", "date", "datetime",
	"Decimal", "PositiveInt", "conint", "null",
}

var wrapperTypes = []string{"array", "Array", "optional", "Optional", "union", "Union"}

// bound returns what one field's definition makes sure of.
func (p *program) bound(n *node, in *scope, depth int) vet {
	harmless := vet{safe: toAny}
	if slices.Contains(harmlessTypes, strings.TrimRight(n.Last(), "0123456789")) {
		return harmless
	}
	if n, in = p.definition(n, in); n == nil || depth == 0 || p.stepsLeft < 0 {
		return vet{}
	}
	of := func(n *node) vet { return p.bound(n, in, depth-1) }
	all := func(options []*node) vet {
		v := harmless
		for _, option := range options {
			w := of(option)
			v = vet{safe: v.safe & w.safe, checked: (v.safe | v.checked) & (w.safe | w.checked)}
		}
		return v
	}
	switch method := n.Kid(0).Last(); {
	case n.Is(syntax.Constant) && n.Text == "null",
		n.Is(syntax.Object) && (slices.Contains(harmlessTypes, n.Field("type").Str()) || n.Field("enum", "const") != nil):
		return harmless
	case n.Field("pattern", "regex") != nil:
		return p.matching(n.Field("pattern", "regex"), in)
	case n.Is(syntax.Object):
		return of(n.Field("items", "type"))
	case n.Is(syntax.Param): // an annotation, and a default that may be a Field
		if n.Kid(1).Is(syntax.Call) {
			return of(n.Kid(0)).and(of(n.Kid(1)))
		}
		return of(n.Kid(0))
	case n.Is(syntax.Class) && slices.ContainsFunc(n.Kid(0).Kids, func(base *node) bool {
		return strings.HasSuffix(base.Last(), "Enum")
	}):
		return harmless
	case n.Is(syntax.Operator), n.Is(syntax.List) && len(n.Kids) > 0:
		return all(n.Kids)
	case n.Is(syntax.Index) && method == "Annotated":
		return of(n.Kid(1).Kid(0)).and(of(n.Kid(1).Kid(1)))
	case !n.Is(syntax.Index) && !n.Is(syntax.Call):
		return vet{}
	case of(n.Kid(0)) == harmless:
		return harmless
	case n.Is(syntax.Index), slices.Contains(wrapperTypes, method) && n.Kid(1) != nil:
		return of(n.Kid(1))
	case method == "regex":
		return p.matching(n.Kid(1), in)
	case method == "refine" || method == "superRefine" || method == "transform":
		return p.bound(n.Kid(0).Kid(0), in, depth).and(vet{checked: toAny})
	case n.Kid(0).Is(syntax.Member) && n.Kid(0).Kid(0).Is(syntax.Call): // a link in a chain, as long as the source
		return p.bound(n.Kid(0).Kid(0), in, depth)
	}
	return of(n.Kid(0).Kid(0))
}

func (p *program) matching(n *node, in *scope) vet {
	if n, _ = p.definition(n, in); n.Is(syntax.String) || n.Is(syntax.Pattern) {
		return p.compile(flagged(n.Text, n.Kid(0).Str())).whole("test")
	}
	return vet{checked: toAny}
}

// untyped returns the fields of a schema that say nothing of their type.
func (p *program) untyped(n *node, in *scope) []string {
	loose := map[string]bool{}
	p.fields(n, in, deepestSchema, func(name string, field *node, in *scope) {
		field, _ = p.definition(field, in)
		for field.Is(syntax.Call) && field.Kid(0).Kid(0).Is(syntax.Call) {
			field = field.Kid(0).Kid(0)
		}
		if saysNoType(field) {
			loose[name] = true
		}
	})
	return slices.Sorted(maps.Keys(loose))
}

func saysNoType(field *node) bool {
	if field.Is(syntax.Call) {
		builder := field.Kid(0).Last()
		return builder == "any" || builder == "unknown"
	}
	return field.Is(syntax.Object) && field.Field("type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf") == nil
}
