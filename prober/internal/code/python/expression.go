package python

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// The levels of binary operators, loosest first.
const (
	disjunction = iota + 1
	conjunction
	comparison
	bitwise
	sum
	product
)

func level(t token) int {
	if t.kind != word && t.kind != symbol {
		return 0
	}
	switch t.text {
	case "or":
		return disjunction
	case "and":
		return conjunction
	case "in", "not", "is", "<", ">", "<=", ">=", "==", "!=":
		return comparison
	case "|", "^", "&", "<<", ">>":
		return bitwise
	case "+", "-":
		return sum
	case "*", "/", "//", "%", "@", "**":
		return product
	}
	return 0
}

func operator(at int, name string, left, right *node) *node {
	switch name {
	case "+":
		return syntax.New(syntax.Join, at, "", left, right)
	case "or":
		name = "||"
	case "and":
		name = "&&"
	case "is":
		name = "=="
	}
	return syntax.New(syntax.Operator, at, name, left, right)
}

func (p *parser) startsExpression() bool {
	t := p.peek()
	if t.kind == number || t.kind == opening || p.sees("(", "[", "{", "-", "+", "~", "*", "**", "...") {
		return true
	}
	return t.kind == word && !p.sees("in", "for", "if", "else", "as", "from", "import", "async", "def", "class", "return")
}

// sequence reads one item, or a tuple without brackets. It is nil for none.
func (p *parser) sequence(item func() *node) *node {
	list := syntax.New(syntax.List, p.at(), "")
	for p.startsExpression() {
		list.Kids = append(list.Kids, item())
		if !p.accept(",") {
			if len(list.Kids) == 1 {
				return list.Kids[0]
			}
			break
		}
	}
	if len(list.Kids) == 0 {
		return nil
	}
	return list
}

func (p *parser) expressions() *node { return p.sequence(p.item) }

// item is an expression in a sequence.
func (p *parser) item() *node { return p.aliased(p.expression()) }

// aliased reads the "as" that with, except and case allow after an expression.
func (p *parser) aliased(value *node) *node {
	if p.accept("as") {
		return assign(p.unary(), value)
	}
	return value
}

// targets reads what stands between "for" and "in".
func (p *parser) targets() *node {
	targets := p.sequence(p.unary)
	p.expect("in")
	return targets
}

func (p *parser) expression() *node {
	p.descend()
	defer p.ascend()
	at := p.at()
	switch {
	case p.accept("lambda"):
		parameters := p.parameters(":")
		return syntax.New(syntax.Function, at, "", parameters, syntax.New(syntax.Return, at, "", p.expression()), nil)
	case p.accept("yield"):
		p.accept("from")
		return syntax.New(syntax.Other, at, "", p.expressions())
	}
	value := p.binary(disjunction)
	switch {
	case p.accept(":="):
		return assign(value, p.expression())
	case p.accept("if"):
		test := p.binary(disjunction)
		p.expect("else")
		return syntax.New(syntax.If, at, "", test, value, p.expression())
	}
	return value
}

func (p *parser) binary(loosest int) *node {
	p.descend()
	defer p.ascend()
	at := p.at()
	var left *node
	if p.accept("not") {
		left = syntax.New(syntax.Operator, at, "!", p.binary(comparison))
	} else {
		left = p.unary()
	}
	for level(p.peek()) >= loosest {
		t := p.take()
		negated := t.text == "not" || t.text == "is" && p.accept("not")
		if t.text == "not" {
			p.expect("in")
			t.text = "in"
		}
		right := p.binary(level(t) + 1)
		if t.text == "+" && left.Is(syntax.Join) {
			left.Kids = append(left.Kids, right)
			continue
		}
		left = operator(at, t.text, left, right)
		if negated {
			left = syntax.New(syntax.Operator, at, "!", left)
		}
	}
	return left
}

func (p *parser) unary() *node {
	p.descend()
	defer p.ascend()
	at := p.at()
	switch {
	case p.accept("await"):
		return p.unary()
	case p.accept("-", "+", "~"):
		return syntax.New(syntax.Other, at, "", p.unary())
	case p.sees("*", "**"):
		return syntax.New(syntax.Spread, at, p.take().text, p.binary(bitwise))
	}
	for value := p.atom(); ; {
		at := p.at()
		switch {
		case p.accept("."):
			value = syntax.New(syntax.Member, at, p.name(), value)
		case p.accept("("):
			value = syntax.New(syntax.Call, at, "", append([]*node{value}, p.arguments()...)...)
		case p.accept("["):
			value = syntax.New(syntax.Index, at, "", value, p.subscript())
		default:
			return value
		}
	}
}

// subscript gives a slice, like a tuple, as a list of its parts.
func (p *parser) subscript() *node {
	parts, plain := syntax.New(syntax.List, p.at(), ""), true
	for !p.failed && !p.accept("]") {
		if p.accept(":", ",") {
			plain = false
		} else {
			parts.Kids = append(parts.Kids, p.expression())
		}
	}
	if plain && len(parts.Kids) == 1 {
		return parts.Kids[0]
	}
	return parts
}

// arguments reads a call's arguments and its closing bracket.
func (p *parser) arguments() []*node {
	return p.items(")", func() *node {
		if p.peek().kind == word && p.seesAfter("=") {
			at := p.at()
			name := p.name()
			p.take()
			return syntax.New(syntax.Keyword, at, name, p.item())
		}
		return p.comprehension(p.item())
	})
}

func (p *parser) items(closer string, item func() *node) []*node {
	var items []*node
	for !p.failed && !p.sees(closer) {
		items = append(items, item())
		if !p.accept(",") {
			break
		}
	}
	p.expect(closer)
	return items
}

// parameters reads up to and including closer. A starred one keeps its stars.
func (p *parser) parameters(closer string) *node {
	list := syntax.New(syntax.List, p.at(), "")
	list.Kids = p.items(closer, func() *node {
		n := syntax.New(syntax.Param, p.at(), "", nil, nil)
		if p.sees("*", "**", "/") {
			n.Text = p.take().text
			if p.peek().kind != word {
				return nil
			}
		}
		n.Text += p.name()
		if closer != ":" && p.accept(":") {
			n.Kids[0] = p.expression()
		}
		if p.accept("=") {
			n.Kids[1] = p.expression()
		}
		return n
	})
	list.Kids = slices.DeleteFunc(list.Kids, func(n *node) bool { return n == nil })
	return list
}

// comprehension wraps an element in the clauses that follow it, if any do.
func (p *parser) comprehension(element *node) *node {
	p.descend()
	defer p.ascend()
	at := p.at()
	switch {
	case p.accept("async"):
		return p.comprehension(element)
	case p.accept("for"):
		target := p.targets()
		return loop(target, p.binary(disjunction), p.comprehension(element))
	case p.accept("if"):
		return syntax.New(syntax.If, at, "", p.binary(disjunction), p.comprehension(element),
			syntax.New(syntax.Leave, at, "continue"))
	}
	return element
}

func (p *parser) atom() *node {
	at := p.at()
	p.failed = !p.startsExpression()
	if p.peek().kind == opening {
		return p.strings()
	}
	switch t := p.take(); {
	case t.kind == number, t.text == "...":
		return syntax.New(syntax.Constant, at, t.text)
	case t.text == "True", t.text == "False":
		return syntax.New(syntax.Constant, at, strings.ToLower(t.text))
	case t.text == "None":
		return syntax.New(syntax.Constant, at, "null")
	case t.kind == word:
		return syntax.New(syntax.Name, at, t.text)
	case t.text == "(" || t.text == "[" || t.text == "{":
		return p.display(at, t.text)
	}
	p.failed = true
	return nil
}

// display reads what brackets hold: a group, tuple, list, set or dictionary.
func (p *parser) display(at int, opener string) *node {
	n := syntax.New(syntax.List, at, "")
	if opener == "{" && p.sees("}", "**") {
		n.Kind = syntax.Object
	}
	n.Kids = p.items(map[string]string{"(": ")", "[": "]", "{": "}"}[opener], func() *node {
		item := p.item()
		if opener == "{" && p.accept(":") {
			n.Kind, item = syntax.Object, syntax.New(syntax.Keyword, at, item.Str(), p.item(), item)
		}
		return p.comprehension(item)
	})
	if p.failed || len(n.Kids) != 1 {
		return n
	}
	// A comprehension stands for itself, and so does one item in parentheses with no comma after it.
	if n.Kids[0].Is(syntax.Loop) || opener == "(" && p.tokens[p.next-2].text != "," {
		return n.Kids[0]
	}
	return n
}

// strings reads adjacent literals as one. A template is an object that keeps
// its values apart from its text, so nothing of them is in the result.
func (p *parser) strings() *node {
	n := syntax.New(syntax.Join, p.at(), "")
	var text strings.Builder
	flush := func() {
		n.Kids = append(n.Kids, syntax.New(syntax.String, int(n.At), text.String()))
		text.Reset()
	}
	for p.peek().kind == opening {
		if strings.Contains(p.take().text, "t") {
			n.Kind = syntax.Other
		}
		for !p.failed && p.peek().kind != closing {
			if p.peek().kind == piece {
				text.WriteString(p.take().text)
				continue
			}
			flush()
			p.expect("{")
			n.Kids = append(n.Kids, p.expressions())
			p.accept("=")
			p.expect("}")
		}
		p.take()
	}
	flush()
	if len(n.Kids) == 1 {
		return n.Kids[0]
	}
	return n
}
