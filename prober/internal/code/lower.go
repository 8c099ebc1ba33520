package code

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/tdewolff/parse/v2/js"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

type node = syntax.Node

// lowering turns JavaScript into the tree that it shares with Python. It goes
// in the order of the source, because names have no positions of their own and
// are found by looking on from the last token that had one.
type lowering struct {
	script
	cursor, depth int
	cut           bool
	// names holds each variable's name in the tree, which is unique in the file.
	names       map[*js.Var]string
	temporaries int
}

func lowerJavaScript(source []byte) (*syntax.Node, error) {
	tree, text, err := parseJavaScript(source)
	if err != nil {
		return nil, err
	}
	l := lowering{script: script{source: text}, names: map[*js.Var]string{}}
	for _, v := range tree.Declared {
		l.names[v] = string(v.Data)
	}
	if block := l.block(tree.List); !l.cut && block.Shallow(syntax.Deepest) {
		return block, nil
	}
	return nil, errTooDeep
}

// node returns one that is placed at its first child, or else at the last token read.
func (l *lowering) node(kind syntax.Kind, text string, kids ...*node) *node {
	if len(kids) > 0 && kids[0] != nil && kind != syntax.Member {
		return syntax.New(kind, int(kids[0].At), text, kids...)
	}
	return syntax.New(kind, max(l.cursor-1, 0), text, kids...)
}

// descend reports whether there is room for another level, which the caller must give back.
func (l *lowering) descend() bool {
	l.depth++
	l.cut = l.cut || l.depth > syntax.Deepest
	return !l.cut
}

func (l *lowering) pass(token []byte) {
	if at := l.offset(token); at > 0 {
		l.cursor = at + len(token)
	}
}

// seek moves past the next use of a name. Only comments can hide one.
func (l *lowering) seek(name []byte) {
	const reach = 4096
	rest := l.source[l.cursor:min(len(l.source), l.cursor+reach)]
	for i := 0; i < len(rest); i++ {
		switch after := i + len(name); {
		case rest[i] != '/' && len(name) > 0 && rest[i] != name[0]:
		case bytes.HasPrefix(rest[i:], []byte("//")):
			comment, _, _ := bytes.Cut(rest[i:], []byte("\n"))
			i += len(comment)
		case bytes.HasPrefix(rest[i:], []byte("/*")):
			comment, _, _ := bytes.Cut(rest[i:], []byte("*/"))
			i += len(comment)
		case bytes.HasPrefix(rest[i:], name) && isWholeName(rest, i, after):
			l.cursor += after
			return
		}
	}
}

// isWholeName reports whether text[start:end] is not part of a longer identifier.
func isWholeName(text []byte, start, end int) bool {
	if start > 0 && inIdentifier(text[start-1]) {
		return false
	}
	return end == len(text) || !inIdentifier(text[end])
}

func inIdentifier(c byte) bool { return inWord(c) || c == '$' }

func (l *lowering) variable(v *js.Var) *node {
	v = declaration(v)
	l.seek(v.Data)
	name, named := l.names[v]
	if !named {
		name = string(v.Data)
		if v.Decl != js.NoDecl {
			name += "#" + strconv.Itoa(len(l.names))
		}
		l.names[v] = name
	}
	if name == "undefined" {
		return l.node(syntax.Constant, "null")
	}
	return l.node(syntax.Name, name)
}

func (l *lowering) temporary() *node {
	l.temporaries++
	return l.node(syntax.Name, "_#t"+strconv.Itoa(l.temporaries))
}

func (l *lowering) declare(name string, value *node) *node {
	return l.node(syntax.Assign, syntax.Declare, l.node(syntax.Name, name), value)
}

func (l *lowering) block(list []js.IStmt) *node {
	block := l.node(syntax.Block, "")
	for _, s := range list {
		block.Kids = append(block.Kids, l.statement(s))
	}
	return block
}

func (l *lowering) optional(b *js.BlockStmt) *node {
	if b == nil {
		return nil
	}
	return l.block(b.List)
}

func (l *lowering) statement(s js.IStmt) *node {
	defer func() { l.depth-- }()
	if !l.descend() {
		return nil
	}
	switch n := s.(type) {
	case *js.BlockStmt:
		return l.block(n.List)
	case *js.ExprStmt:
		return l.expression(n.Value)
	case *js.VarDecl:
		return l.expression(n)
	case *js.FuncDecl:
		return l.named(n.Name, n)
	case *js.ClassDecl:
		return l.named(n.Name, n)
	case *js.IfStmt:
		return l.node(syntax.If, "", l.expression(n.Cond), l.statement(n.Body), l.statement(n.Else))
	case *js.WhileStmt:
		return l.node(syntax.Loop, "", nil, l.expression(n.Cond), l.statement(n.Body))
	case *js.DoWhileStmt:
		return l.node(syntax.Loop, "", nil, nil, l.node(syntax.Block, "", l.statement(n.Body), l.expression(n.Cond)))
	case *js.ForStmt:
		return l.node(syntax.Loop, "", nil, l.node(syntax.Other, "", l.expression(n.Init), l.expression(n.Cond),
			l.expression(n.Post)), l.optional(n.Body))
	case *js.ForInStmt:
		return l.loop(n.Init, n.Value, n.Body)
	case *js.ForOfStmt:
		return l.loop(n.Init, n.Value, n.Body)
	case *js.SwitchStmt:
		return l.cases(n)
	case *js.BranchStmt:
		return l.node(syntax.Leave, n.Type.String())
	case *js.ReturnStmt:
		return l.node(syntax.Return, "", l.expression(n.Value))
	case *js.ThrowStmt:
		return l.node(syntax.Leave, "throw", l.expression(n.Value))
	case *js.LabelledStmt:
		return l.node(syntax.Loop, syntax.Once, nil, nil, l.statement(n.Value))
	case *js.TryStmt:
		return l.node(syntax.Try, "", l.optional(n.Body), l.optional(n.Catch), l.optional(n.Finally))
	case *js.ImportStmt:
		return l.aliases(n.Module, n.Default, n.List, "")
	case *js.ExportStmt:
		return l.export(n)
	}
	return nil
}

func (l *lowering) named(name *js.Var, e js.IExpr) *node {
	if name == nil {
		return l.expression(e)
	}
	return l.node(syntax.Assign, syntax.Declare, l.variable(name), l.expression(e))
}

func (l *lowering) loop(init, over js.IExpr, body *js.BlockStmt) *node {
	each, first := l.temporary(), l.node(syntax.Block, "")
	if d, ok := init.(*js.VarDecl); ok && len(d.List) == 1 {
		l.unpack(d.List[0].Binding, each, first)
	}
	return l.node(syntax.Loop, "", each, l.expression(over), l.node(syntax.Block, "", first, l.optional(body)))
}

// cases spells a switch out as a chain of conditions. Only an empty case falls through.
func (l *lowering) cases(n *js.SwitchStmt) *node {
	subject := l.temporary()
	block := l.node(syntax.Block, "", l.declare(subject.Text, l.expression(n.Init)), nil)
	slot := &block.Kids[1]
	var test, otherwise *node
	isDefault := false
	for _, clause := range n.List {
		isDefault = isDefault || clause.Cond == nil
		if clause.Cond != nil {
			equal := l.node(syntax.Operator, "==", subject, l.expression(clause.Cond))
			if test != nil {
				equal = l.node(syntax.Operator, "||", test, equal)
			}
			test = equal
		}
		switch {
		case len(clause.List) == 0:
			continue
		case isDefault:
			otherwise = l.block(clause.List)
		default:
			*slot = l.node(syntax.If, "", test, l.block(clause.List), nil)
			slot = &(*slot).Kids[2]
		}
		test, isDefault = nil, false
	}
	*slot = otherwise
	return l.node(syntax.Loop, syntax.Once, nil, nil, block)
}

// aliases declares what an import or export lists, each name after a prefix.
func (l *lowering) aliases(module, whole []byte, list []js.Alias, prefix string) *node {
	l.pass(module)
	var from *node
	if module != nil {
		from = l.node(syntax.Import, unquote(module))
	}
	block := l.node(syntax.Block, "", from)
	if whole != nil {
		list = append(list, js.Alias{Name: []byte("default"), Binding: whole})
	}
	for _, alias := range list {
		name, binding := string(alias.Name), string(alias.Binding)
		if alias.Name == nil {
			name = binding
		}
		switch {
		case binding == "*":
			block.Kids = append(block.Kids, l.declare("*", from))
		case name == "*":
			block.Kids = append(block.Kids, l.declare(prefix+binding, from))
		case from == nil:
			block.Kids = append(block.Kids, l.declare(prefix+binding, l.node(syntax.Name, name)))
		default:
			block.Kids = append(block.Kids, l.declare(prefix+binding, l.node(syntax.Member, name, from)))
		}
	}
	return block
}

func (l *lowering) export(n *js.ExportStmt) *node {
	if n.Decl == nil {
		return l.aliases(n.Module, nil, n.List, syntax.Exported)
	}
	var value *node
	if s, ok := n.Decl.(js.IStmt); ok {
		value = l.statement(s)
	} else {
		value = l.expression(n.Decl)
	}
	if n.Default {
		return l.declare(syntax.Exported+"default", value)
	}
	return value
}

// unpack adds to a block the assignments that a pattern makes from a value.
func (l *lowering) unpack(target js.IBinding, value, to *node) {
	defer func() { l.depth-- }()
	if !l.descend() {
		return
	}
	element := func(e js.BindingElement, value *node) {
		if _, plain := e.Binding.(*js.Var); e.Binding != nil && (!plain || e.Default != nil) {
			held := l.temporary()
			assignment := l.declare(held.Text, value)
			to.Kids = append(to.Kids, assignment)
			l.unpack(e.Binding, held, to)
			if e.Default != nil {
				assignment.Kids[1] = l.node(syntax.Operator, "||", value, l.expression(e.Default))
			}
			return
		}
		l.unpack(e.Binding, value, to)
	}
	switch t := target.(type) {
	case *js.Var:
		to.Kids = append(to.Kids, l.node(syntax.Assign, syntax.Declare, l.variable(t), value))
	case *js.BindingObject:
		for _, item := range t.List {
			element(item.Value, l.node(syntax.Member, keyOf(item), value))
		}
		if t.Rest != nil {
			l.unpack(t.Rest, value, to)
		}
	case *js.BindingArray:
		for i, e := range t.List {
			element(e, l.node(syntax.Index, "", value, l.node(syntax.Constant, strconv.Itoa(i))))
		}
		l.unpack(t.Rest, value, to)
	}
}

// target returns the name that a binding's value goes under, and adds to a
// block what unpacks it from there.
func (l *lowering) target(b js.IBinding, to *node) *node {
	if v, plain := b.(*js.Var); plain {
		return l.variable(v)
	}
	held := l.temporary()
	l.unpack(b, held, to)
	return held
}

func (l *lowering) function(params js.Params, body *js.BlockStmt) *node {
	list, prologue := l.node(syntax.List, ""), l.node(syntax.Block, "")
	for _, e := range params.List {
		list.Kids = append(list.Kids, l.node(syntax.Param, l.target(e.Binding, prologue).Text, nil,
			l.expression(e.Default)))
	}
	if params.Rest != nil {
		list.Kids = append(list.Kids, l.node(syntax.Param, "*"+l.target(params.Rest, prologue).Text))
	}
	fn := l.node(syntax.Function, "", list, prologue)
	prologue.Kids = append(prologue.Kids, l.optional(body))
	return fn
}

// exportedAs returns the name that CommonJS exports by assigning to a member, or "".
func exportedAs(target *node) string {
	switch owner := target.Kid(0); {
	case !target.Is(syntax.Member):
	case target.Text == "exports" && owner.Last() == "module":
		return syntax.Exported + "default"
	case owner.Last() == "exports" && !strings.HasPrefix(target.Text, "__"):
		return syntax.Exported + target.Text
	}
	return ""
}
