package code

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

func (l *lowering) expression(e js.IExpr) *node {
	defer func() { l.depth-- }()
	if !l.descend() {
		return nil
	}
	switch n := e.(type) {
	case *js.Var:
		return l.variable(n)
	case *js.LiteralExpr:
		return l.literal(*n)
	case *js.GroupExpr:
		return l.expression(n.X)
	case *js.DotExpr:
		return l.dot(n)
	case *js.IndexExpr:
		return l.node(syntax.Index, "", l.expression(n.X), l.expression(n.Y))
	case *js.CallExpr:
		return l.invocation(n.X, &n.Args)
	case *js.NewExpr:
		return l.invocation(n.X, n.Args)
	case *js.TemplateExpr:
		return l.template(n)
	case *js.UnaryExpr:
		return l.unary(n)
	case *js.BinaryExpr:
		return l.binary(n)
	case *js.CondExpr:
		return l.node(syntax.If, "", l.expression(n.Cond), l.expression(n.X), l.expression(n.Y))
	case *js.YieldExpr:
		return l.expression(n.X)
	case *js.CommaExpr:
		block := l.node(syntax.Block, "")
		for _, part := range n.List {
			block.Kids = append(block.Kids, l.expression(part))
		}
		if len(block.Kids) == 2 && block.Kids[0].Is(syntax.Constant) { // (0, f), as compilers write
			return block.Kids[1]
		}
		return block
	case *js.ArrayExpr:
		list := l.node(syntax.List, "")
		for _, item := range n.List {
			list.Kids = append(list.Kids, l.spread(item.Spread, "", item.Value))
		}
		return list
	case *js.ObjectExpr:
		return l.object(n)
	case *js.ArrowFunc:
		return l.function(n.Params, &n.Body)
	case *js.FuncDecl:
		return l.function(n.Params, &n.Body)
	case *js.MethodDecl:
		return l.function(n.Params, &n.Body)
	case *js.ClassDecl:
		return l.class(n)
	case *js.VarDecl:
		block := l.node(syntax.Block, "")
		for _, d := range n.List {
			unpacking := l.node(syntax.Block, "")
			block.Kids = append(block.Kids,
				l.node(syntax.Assign, syntax.Declare, l.target(d.Binding, unpacking), l.expression(d.Default)))
			block.Kids = append(block.Kids, unpacking.Kids...)
		}
		return block
	}
	return nil
}

func (l *lowering) literal(n js.LiteralExpr) *node {
	l.pass(n.Data)
	switch n.TokenType {
	case js.StringToken:
		return l.node(syntax.String, unquote(n.Data))
	case js.RegExpToken:
		end := bytes.LastIndexByte(n.Data, '/')
		return l.node(syntax.Pattern, string(n.Data[1:end]), l.node(syntax.String, string(n.Data[end+1:])))
	case js.ThisToken, js.ImportToken:
		return l.node(syntax.Name, string(n.Data))
	}
	return l.node(syntax.Constant, string(n.Data))
}

func (l *lowering) dot(n *js.DotExpr) *node {
	owner, name := l.expression(n.X), l.member(n)
	if private, ok := n.Y.(*js.Var); ok {
		name = string(private.Data)
	}
	l.seek([]byte(name))
	if owner.Is(syntax.Name) && owner.Text == "exports" && !strings.HasPrefix(name, "__") {
		return l.node(syntax.Name, syntax.Exported+name)
	}
	return l.node(syntax.Member, name, owner)
}

func (l *lowering) spread(spreads bool, how string, e js.IExpr) *node {
	if spreads {
		return l.node(syntax.Spread, how, l.expression(e))
	}
	return l.expression(e)
}

func (l *lowering) invocation(callee js.IExpr, args *js.Args) *node {
	call := l.node(syntax.Call, "", l.expression(callee))
	for i := 0; args != nil && i < len(args.List); i++ {
		call.Kids = append(call.Kids, l.spread(args.List[i].Rest, "", args.List[i].Value))
	}
	// Minifiers rename require, so any plain function counts when it is given a built-in module.
	name, module := call.Kid(0).Last(), call.Kid(1).Str()
	switch {
	case name == "__exportStar":
		return l.declare("*", call.Kid(1))
	case module == "" || len(call.Kids) != 2 || !call.Kid(0).Is(syntax.Name):
	case name == "import", strings.Trim(name, "_$0123456789") == "require",
		len(name) <= 3 && builtIn(moduleName(module)):
		return l.node(syntax.Import, module)
	}
	return call
}

// template gives a tagged one, which keeps its values apart from its text, as Other.
func (l *lowering) template(n *js.TemplateExpr) *node {
	joined := l.node(syntax.Join, "")
	if n.Tag != nil {
		joined.Kind, joined.Kids = syntax.Other, []*node{l.expression(n.Tag)}
	}
	for _, part := range n.List {
		l.pass(part.Value)
		joined.Kids = append(joined.Kids, l.node(syntax.String, unescape(part.Value[1:len(part.Value)-len("${")])),
			l.expression(part.Expr))
	}
	l.pass(n.Tail)
	joined.Kids = append(joined.Kids, l.node(syntax.String, unquote(n.Tail)))
	if len(joined.Kids) == 1 {
		return joined.Kids[0]
	}
	return joined
}

func (l *lowering) unary(n *js.UnaryExpr) *node {
	switch operand := l.expression(n.X); {
	case n.Op == js.AwaitToken:
		return operand
	case n.Op == js.VoidToken && operand.Is(syntax.Constant):
		return l.node(syntax.Constant, "null")
	case n.Op == js.NotToken && operand.Is(syntax.Constant) && operand.Text == "0":
		return l.node(syntax.Constant, "true")
	case n.Op == js.NotToken, n.Op == js.TypeofToken:
		return l.node(syntax.Operator, n.Op.String(), operand)
	default:
		return l.node(syntax.Other, "", operand)
	}
}

func (l *lowering) binary(n *js.BinaryExpr) *node {
	if n.Op == js.AddToken { // a long sum is not deep
		operands := []js.IExpr{n.Y}
		for left, ok := n.X.(*js.BinaryExpr); ok && left.Op == js.AddToken; left, ok = n.X.(*js.BinaryExpr) {
			n, operands = left, append(operands, left.Y)
		}
		joined := l.node(syntax.Join, "", l.expression(n.X))
		for _, operand := range slices.Backward(operands) {
			joined.Kids = append(joined.Kids, l.expression(operand))
		}
		return joined
	}
	left, right := l.expression(n.X), l.expression(n.Y)
	switch op := n.Op.String(); op {
	case "=":
		if name := exportedAs(left); name != "" {
			return l.declare(name, right)
		}
		return l.node(syntax.Assign, "", left, right)
	case "+=":
		return l.node(syntax.Assign, "", left, l.node(syntax.Join, "", shallowCopy(left), right))
	case "||=", "??=":
		return l.node(syntax.Assign, "", left, l.node(syntax.Operator, "||", shallowCopy(left), right))
	case "??":
		return l.node(syntax.Operator, "||", left, right)
	case "===", "!==":
		return l.node(syntax.Operator, op[:2], left, right)
	default:
		return l.node(syntax.Operator, op, left, right)
	}
}

// shallowCopy returns a target that is also read, or nil if it is so involved
// that sharing it could double the work at each level.
func shallowCopy(target *node) *node {
	if target.Shallow(3) {
		return target
	}
	return nil
}

func (l *lowering) object(n *js.ObjectExpr) *node {
	object := l.node(syntax.Object, "")
	for _, p := range n.List {
		name := p.Name
		if method, ok := p.Value.(*js.MethodDecl); ok {
			name = &method.Name.PropertyName
		}
		if name == nil {
			object.Kids = append(object.Kids, l.spread(true, "**", p.Value))
			continue
		}
		key := nameOf(name.Literal)
		if v, ok := p.Value.(*js.Var); !ok || string(v.Name()) != key {
			l.pass(name.Literal.Data)
		}
		if name.Computed != nil {
			computed := l.expression(name.Computed)
			key = computed.Str() + computed.Last()
		}
		object.Kids = append(object.Kids, syntax.New(syntax.Keyword, l.cursor, key, nil))
		object.Kids[len(object.Kids)-1].Kids[0] = l.expression(p.Value)
	}
	return object
}

func (l *lowering) class(n *js.ClassDecl) *node {
	class := l.node(syntax.Class, "", l.node(syntax.List, "", l.expression(n.Extends)), l.node(syntax.Block, ""))
	for _, element := range n.List {
		name, value := element.Name, element.Init
		if element.Method != nil {
			name, value = element.Method.Name, element.Method
		}
		key := nameOf(name.Literal)
		l.pass(name.Literal.Data)
		if name.Private != nil {
			key = string(name.Private.Data)
		}
		class.Kids[1].Kids = append(class.Kids[1].Kids, l.declare(key, l.expression(value)))
	}
	return class
}
