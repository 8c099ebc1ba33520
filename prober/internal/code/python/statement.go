// Package python parses Python 3, up to 3.14, into a [syntax.Node]. It is
// tolerant: a statement that it cannot read is left out, and the rest is kept.
package python

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

type node = syntax.Node

// ErrPartial comes with a tree that lacks some of the source.
var ErrPartial = errors.New("some statements could not be parsed")

// Parse returns a module's statements as a block, which is never nil. Doc
// strings are left out.
func Parse(source []byte) (*syntax.Node, error) {
	const usualBytesPerToken = 6
	l := lexer{source: string(source), tokens: make([]token, 0, min(len(source)/usualBytesPerToken, 1<<17))}
	if strings.HasPrefix(l.source, bom.Mark) {
		l.at = len(bom.Mark)
	}
	l.lines()
	p := parser{tokens: l.tokens, partial: l.broken}
	tree := p.lines(0, p.statement)
	if !tree.Shallow(syntax.Deepest) {
		return syntax.New(syntax.Block, 0, ""), ErrPartial
	}
	if p.partial {
		return tree, ErrPartial
	}
	return tree, nil
}

type parser struct {
	tokens []token
	next   int
	depth  int
	// failed is set from a mistake until the end of its line. Meanwhile there
	// seem to be no more tokens, so every rule of the grammar returns at once.
	failed, partial bool
}

func (p *parser) peek() token {
	if p.failed {
		return token{}
	}
	return p.tokens[p.next]
}

func (p *parser) take() token {
	t := p.peek()
	if t.kind != end {
		p.next++
	}
	return t
}

func (p *parser) at() int { return int(p.tokens[p.next].at) }

func (p *parser) sees(texts ...string) bool {
	t := &p.tokens[p.next]
	wordOrSymbol := t.kind == word || t.kind == symbol
	return !p.failed && wordOrSymbol && slices.Contains(texts, t.text)
}

// seesAfter reports whether the token after the next is the given word or symbol.
func (p *parser) seesAfter(text string) bool {
	return p.peek().kind != end && p.tokens[p.next+1].kind != piece && p.tokens[p.next+1].text == text
}

func (p *parser) accept(texts ...string) bool {
	return p.sees(texts...) && p.take().kind != end
}

func (p *parser) expect(text string) { p.failed = !p.accept(text) }

func (p *parser) name() string {
	p.failed = p.peek().kind != word
	return p.take().text
}

// descend bounds recursion, and ascend undoes it.
func (p *parser) descend() {
	const deepest = 200
	p.depth++
	p.failed = p.failed || p.depth > deepest
}

func (p *parser) ascend() { p.depth-- }

// lines reads the statements that are indented by at least column.
func (p *parser) lines(column int32, statement func() *node) *node {
	p.descend()
	defer p.ascend()
	block := syntax.New(syntax.Block, p.at(), "")
	for p.peek().kind != end && p.peek().column >= column {
		start := p.next
		s := statement()
		if !p.failed {
			block.Kids = append(block.Kids, s)
			continue
		}
		for p.tokens[p.next].kind != end && (p.next == start || p.tokens[p.next-1].kind != newline) {
			p.next++
		}
		p.failed, p.partial = false, true
	}
	return block
}

// suite reads the colon and body of a statement that starts at column.
func (p *parser) suite(column int32) *node {
	p.expect(":")
	if p.peek().kind != newline {
		return syntax.New(syntax.Block, p.at(), "", p.simpleLine())
	}
	p.take()
	return p.lines(column+1, p.statement)
}

// clause reports whether a statement at column goes on with the given word.
func (p *parser) clause(column int32, text string) bool {
	return p.peek().column == column && p.accept(text)
}

func (p *parser) statement() *node {
	at, column := p.at(), p.peek().column
	decorators := syntax.New(syntax.List, at, "")
	for p.accept("@") {
		decorators.Kids = append(decorators.Kids, p.expression())
		p.endLine()
	}
	p.accept("async")
	switch {
	case p.accept("def"):
		at, name := p.at(), p.name()
		p.typeParameters()
		p.expect("(")
		parameters := p.parameters(")")
		if p.accept("->") {
			p.expression()
		}
		return declare(at, name, syntax.New(syntax.Function, at, name, parameters, p.suite(column), decorators))
	case p.accept("class"):
		name, bases := p.name(), syntax.New(syntax.List, at, "")
		p.typeParameters()
		if p.accept("(") {
			bases.Kids = p.arguments()
		}
		return declare(at, name, syntax.New(syntax.Class, at, name, bases, p.suite(column)))
	case p.accept("if"):
		return p.conditional(column)
	case p.accept("while"):
		body := syntax.New(syntax.If, at, "", p.expression(), p.suite(column), nil)
		return p.orElse(column, syntax.New(syntax.Loop, at, "", nil, nil, body))
	case p.accept("for"):
		target := p.targets()
		return p.orElse(column, loop(target, p.expressions(), p.suite(column)))
	case p.accept("try"):
		return p.try(column)
	case p.accept("with"):
		return syntax.New(syntax.Block, at, "", p.expressions(), p.suite(column))
	case p.sees("match") && p.opensBlock():
		return p.match(column)
	}
	return p.simpleLine()
}

func (p *parser) typeParameters() {
	if p.accept("[") {
		p.parameters("]")
	}
}

// opensBlock reports whether the line ends in a colon.
func (p *parser) opensBlock() bool {
	length := slices.IndexFunc(p.tokens[p.next:], func(t token) bool { return t.kind == newline })
	return length > 2 && p.tokens[p.next+length-1].text == ":"
}

func (p *parser) orElse(column int32, statement *node) *node {
	if !p.clause(column, "else") {
		return statement
	}
	return syntax.New(syntax.Block, p.at(), "", statement, syntax.New(syntax.If, p.at(), "", nil, p.suite(column), nil))
}

func (p *parser) conditional(column int32) *node {
	first := syntax.New(syntax.If, p.at(), "", p.expression(), p.suite(column), nil)
	last := first
	for p.clause(column, "elif") {
		last.Kids[2] = syntax.New(syntax.If, p.at(), "", p.expression(), p.suite(column), nil)
		last = last.Kids[2]
	}
	if p.clause(column, "else") {
		last.Kids[2] = p.suite(column)
	}
	return first
}

func (p *parser) try(column int32) *node {
	n := syntax.New(syntax.Try, p.at(), "", p.suite(column), nil, nil)
	for p.clause(column, "except") {
		p.accept("*")
		if !p.sees(":") {
			p.expressions()
		}
		handler := p.suite(column)
		if n.Kids[1] == nil {
			n.Kids[1] = handler
		} else {
			n.Kids[1] = syntax.New(syntax.If, p.at(), "", nil, handler, n.Kids[1])
		}
	}
	if p.clause(column, "else") {
		n.Kids[0] = syntax.New(syntax.Block, p.at(), "", n.Kids[0], p.suite(column))
	}
	if p.clause(column, "finally") {
		n.Kids[2] = p.suite(column)
	}
	return n
}

// match spells a match statement out as a chain of conditions.
func (p *parser) match(column int32) *node {
	at := int(p.take().at)
	subject := temporary(at)
	result := syntax.New(syntax.Block, at, "", assign(subject, p.expressions()), nil)
	p.expect(":")
	p.endLine()
	slot := &result.Kids[1]
	p.lines(column+1, func() *node {
		column := p.peek().column
		p.expect("case")
		pattern := p.sequence(func() *node { return p.aliased(p.binary(bitwise)) })
		body := syntax.New(syntax.Block, at, "")
		test := matches(subject, pattern, body)
		if p.accept("if") {
			test = syntax.New(syntax.Operator, at, "&&", test, p.expression())
		}
		body.Kids = append(body.Kids, p.suite(column))
		*slot = syntax.New(syntax.If, at, "", test, body, nil)
		slot = &(*slot).Kids[2]
		return nil
	})
	return result
}

// matches returns a pattern's test, and adds what it captures to body.
func matches(subject, pattern, body *node) *node {
	switch {
	case pattern.Is(syntax.String), pattern.Is(syntax.Constant), pattern.Is(syntax.Member):
		return syntax.New(syntax.Operator, int(pattern.At), "==", subject, pattern)
	case pattern.Is(syntax.Operator) && pattern.Text == "|" && pattern.Shallow(100):
		return syntax.New(syntax.Operator, int(pattern.At), "||", matches(subject, pattern.Kid(0), body),
			matches(subject, pattern.Kid(1), body))
	case pattern.Is(syntax.Name) && pattern.Text == "_":
		return syntax.New(syntax.Constant, int(pattern.At), "true")
	case pattern.Is(syntax.Name), pattern.Is(syntax.List), pattern.Is(syntax.Object):
		body.Kids = append(body.Kids, assign(pattern, subject))
	}
	return nil
}

func (p *parser) endLine() {
	p.failed = p.peek().kind != newline
	if !p.failed {
		p.take()
	}
}

func (p *parser) simpleLine() *node {
	block := syntax.New(syntax.Block, p.at(), "", p.simple())
	for p.accept(";") && p.peek().kind != newline {
		block.Kids = append(block.Kids, p.simple())
	}
	p.endLine()
	if len(block.Kids) == 1 {
		return block.Kids[0]
	}
	return block
}

func (p *parser) simple() *node {
	at := p.at()
	switch {
	case p.accept("return"):
		return syntax.New(syntax.Return, at, "", p.expressions())
	case p.accept("raise"):
		n := syntax.New(syntax.Leave, at, "throw", p.expressions())
		if p.accept("from") {
			p.expression()
		}
		return n
	case p.accept("assert"):
		test := p.expression()
		if p.accept(",") {
			p.expression()
		}
		return syntax.New(syntax.If, at, "", test, nil, syntax.New(syntax.Leave, at, "throw"))
	case p.sees("break", "continue"):
		return syntax.New(syntax.Leave, at, p.take().text)
	case p.accept("pass", "del", "global", "nonlocal"):
		p.expressions()
		return nil
	case p.sees("import", "from"):
		return p.imports()
	case p.seesTypeAlias():
		p.take()
		name := p.name()
		p.typeParameters()
		p.expect("=")
		return declare(at, name, p.expression())
	}
	return p.assignment()
}

// seesTypeAlias tells "type X = …" from an expression that starts with the name type.
func (p *parser) seesTypeAlias() bool {
	if !p.sees("type") || p.tokens[p.next+1].kind != word {
		return false
	}
	return !p.seesAfter("is") && !p.seesAfter("in")
}

func (p *parser) assignment() *node {
	at, left := p.at(), p.expressions()
	switch t := p.peek(); {
	case left == nil:
		p.failed = true
	case p.accept(":"):
		n := syntax.New(syntax.Assign, at, syntax.Declare, left, nil, p.expression())
		if p.accept("=") {
			n.Kids[1] = p.expressions()
		}
		return n
	case p.sees("="):
		targets := []*node{left}
		for p.accept("=") {
			targets = append(targets, p.expressions())
		}
		value := targets[len(targets)-1]
		for _, target := range targets[:len(targets)-1] {
			value = assign(target, value)
		}
		return value
	case t.kind == symbol && len(t.text) > 1 && strings.HasSuffix(t.text, "="):
		p.take()
		return assign(left, operator(at, strings.TrimSuffix(t.text, "="), left, p.expressions()))
	case left.Is(syntax.String):
		return nil
	}
	return left
}

func (p *parser) imports() *node {
	at := p.at()
	block := syntax.New(syntax.Block, at, "")
	var from *node
	if p.accept("from") {
		from = syntax.New(syntax.Import, at, p.dotted())
	}
	p.expect("import")
	for p.accept("("); p.peek().kind == word || p.sees("*"); p.accept(",") {
		if p.accept("*") {
			return declare(at, "*", from)
		}
		name := p.dotted()
		value := syntax.New(syntax.Import, at, name)
		if from != nil {
			value = syntax.New(syntax.Member, at, name, from)
		}
		if p.accept("as") {
			name = p.name()
		} else if top, _, nested := strings.Cut(name, "."); nested {
			block.Kids = append(block.Kids, value)
			name, value = top, syntax.New(syntax.Import, at, top)
		}
		p.failed = p.failed || name == ""
		block.Kids = append(block.Kids, declare(at, name, value))
	}
	p.accept(")")
	return block
}

func (p *parser) dotted() string {
	var name strings.Builder
	for joined := true; p.sees(".", "...") || joined && p.seesModuleName(); {
		joined = p.peek().kind == symbol
		name.WriteString(p.take().text)
	}
	return name.String()
}

func (p *parser) seesModuleName() bool { return p.peek().kind == word && !p.sees("import") }

func temporary(at int) *node { return syntax.New(syntax.Name, at, "#"+strconv.Itoa(at)) }

func declare(at int, name string, value *node) *node {
	return assign(syntax.New(syntax.Name, at, name), value)
}

// assign spells unpacking out as one assignment for each name.
func assign(target, value *node) *node {
	if target == nil {
		return value
	}
	at := int(target.At)
	if target.Is(syntax.Spread) {
		return assign(target.Kid(0), value)
	}
	if !target.Is(syntax.List) && !target.Is(syntax.Object) {
		return syntax.New(syntax.Assign, at, syntax.Declare, target, value)
	}
	whole := temporary(at)
	block := syntax.New(syntax.Block, at, "", assign(whole, value))
	for i, part := range target.Kids {
		key := syntax.New(syntax.Constant, at, strconv.Itoa(i))
		if part.Is(syntax.Keyword) {
			key, part = syntax.New(syntax.String, at, part.Text), part.Kid(0)
		}
		block.Kids = append(block.Kids, assign(part, syntax.New(syntax.Index, at, "", whole, key)))
	}
	return block
}

func loop(target, over, body *node) *node {
	if target == nil {
		return body
	}
	each := syntax.New(syntax.Name, int(target.At), "#each")
	return syntax.New(syntax.Loop, int(target.At), "", each, over,
		syntax.New(syntax.Block, int(target.At), "", assign(target, each), body))
}
