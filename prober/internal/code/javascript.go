package code

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
)

// deepestTree bounds recursion over a syntax tree. A long chain of operators
// or calls is as deep as it is long.
const deepestTree = 10000

// mostBrackets bounds the parser's recursion into destructuring patterns, the
// one kind of nesting that it does not limit. Overflowing the stack would end
// the process, and a count cannot be misled by strings or comments.
const mostBrackets = 600_000

var errTooDeep = errors.New("nested too deeply")

// script is one JavaScript file being read.
type script struct {
	to     *findings
	source []byte
	// bindings says what each variable was given, and imported what each
	// imported name stands for.
	bindings map[*js.Var]binding
	imported map[string]string
	imports  []string
	// folded holds the operands of concatenations that were read as a whole.
	folded map[js.IExpr]bool
	// steps is what is left of the work allowed for the current expression,
	// and textLeft of the text that folding may produce in the whole file.
	steps, textLeft int
}

// binding is a value, or by destructuring a member of it.
type binding struct {
	value   js.IExpr
	members string
}

// parseJavaScript returns the tree, and the text that its tokens are slices of.
func parseJavaScript(source []byte) (tree *js.AST, text []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the parser failed: %v", cause)
		}
	}()
	if bytes.Count(source, []byte("["))+bytes.Count(source, []byte("{")) > mostBrackets {
		return nil, nil, errTooDeep
	}
	input := parse.NewInputBytes(source)
	if tree, err = js.Parse(input, js.Options{}); err != nil {
		// CommonJS is the body of a function, and so may return at the top.
		body := bytes.Clone(source)
		if bytes.HasPrefix(body, []byte("#!")) {
			copy(body, "//")
		}
		input = parse.NewInputBytes(body)
		tree, err = js.Parse(input, js.Options{Inline: true})
	}
	return tree, input.Bytes(), err
}

func readJavaScript(_ string, source []byte, to *findings) ([]string, error) {
	tree, text, err := parseJavaScript(source)
	if err != nil {
		return nil, err
	}
	s := script{
		to: to, source: text, textLeft: 1<<20 + 4*len(source),
		bindings: map[*js.Var]binding{}, imported: map[string]string{}, folded: map[js.IExpr]bool{},
	}
	for _, enter := range []func(js.INode) bool{s.bind, s.inspect} {
		v := visitor{enter: enter}
		js.Walk(&v, tree)
		if v.cut {
			return nil, errTooDeep
		}
	}
	return s.imports, nil
}

// visitor walks a tree to a bounded depth. enter says whether to go on into a node.
type visitor struct {
	enter func(js.INode) bool
	depth int
	cut   bool
}

func (v *visitor) Enter(n js.INode) js.IVisitor {
	v.cut = v.cut || v.depth > deepestTree
	if v.cut || !v.enter(n) {
		return nil
	}
	v.depth++
	return v
}

func (v *visitor) Exit(js.INode) { v.depth-- }

// offset finds a token in the source. The parser keeps no positions, but its
// tokens are slices of the input.
func (s *script) offset(token []byte) int {
	at := int(reflect.ValueOf(token).Pointer() - reflect.ValueOf(s.source).Pointer())
	if at < 0 || at >= len(s.source) {
		return 0
	}
	return at
}

// bind is the first pass, which learns what names stand for.
func (s *script) bind(node js.INode) bool {
	switch n := node.(type) {
	case *js.ImportStmt:
		module := s.load(unquote(n.Module))
		if n.Default != nil {
			s.imported[string(n.Default)] = module
		}
		for _, alias := range n.List {
			name := string(alias.Name)
			if alias.Name == nil {
				name = string(alias.Binding)
			}
			s.imported[string(alias.Binding)] = qualify(module, name)
		}
	case *js.ExportStmt:
		if n.Module != nil {
			s.load(unquote(n.Module))
		}
	case *js.VarDecl:
		for _, element := range n.List {
			s.declare(element.Binding, binding{value: element.Default})
		}
	case *js.BinaryExpr:
		if v, ok := n.X.(*js.Var); ok && n.Op == js.EqToken {
			s.declare(v, binding{value: n.Y})
		}
	}
	return true
}

func (s *script) load(specifier string) (module string) {
	s.imports = append(s.imports, specifier)
	return moduleName(specifier)
}

func (s *script) declare(target js.IBinding, b binding) {
	const longestPath = 200
	if b.value == nil || len(b.members) > longestPath {
		return
	}
	switch t := target.(type) {
	case *js.Var:
		if _, bound := s.bindings[declaration(t)]; !bound {
			s.bindings[declaration(t)] = b
		}
	case *js.BindingObject:
		for _, item := range t.List {
			s.declare(item.Value.Binding, binding{b.value, b.members + "." + keyOf(item)})
		}
	}
}

func keyOf(item js.BindingObjectItem) string {
	if item.Key != nil {
		return nameOf(item.Key.Literal)
	}
	if v, ok := item.Value.Binding.(*js.Var); ok {
		return string(v.Name())
	}
	return ""
}

func declaration(v *js.Var) *js.Var {
	for v.Link != nil {
		v = v.Link
	}
	return v
}

// inspect is the second pass, which reports facts.
func (s *script) inspect(node js.INode) bool {
	s.steps = stepsPerExpression
	switch n := node.(type) {
	case *js.CallExpr:
		return s.call(n)
	case *js.NewExpr:
		s.use(n.X)
	case *js.DotExpr:
		s.variable(n, n.X)
	case *js.IndexExpr:
		s.variable(n, n.X)
	case *js.BindingElement:
		s.destructured(n)
	case *js.Property:
		return n.Name == nil || s.named(nameOf(n.Name.Literal), n.Value)
	case *js.LiteralExpr:
		if n.TokenType == js.StringToken && !s.folded[n] {
			s.to.text(unquote(n.Data), s.offset(n.Data))
		}
	case *js.TemplateExpr:
		s.use(n.Tag)
		s.report(n)
	case *js.BinaryExpr:
		if n.Op == js.AddToken {
			s.report(n)
		}
	}
	return true
}

// report folds a composite string, once, at its outermost expression.
func (s *script) report(e js.IExpr) {
	if s.folded[e] {
		delete(s.folded, e)
		return
	}
	if text := s.fold(e, true); len(text) > len("a@b.c") {
		s.to.text(text, s.place(e))
	}
}

// named looks at a value by the name that it is given. It reports false for
// documentation, whose addresses the program does not use.
func (s *script) named(name string, value js.IExpr) bool {
	name = strings.ToLower(name)
	switch {
	case name == "description":
		return !s.documentation(value)
	case strings.HasSuffix(name, "host"), strings.HasSuffix(name, "hostname"):
		s.to.host(s.fold(value, false), s.place(value))
	}
	return true
}

func (s *script) documentation(value js.IExpr) bool {
	switch v := value.(type) {
	case *js.LiteralExpr:
	case *js.TemplateExpr:
		if len(v.List) > 0 {
			return false
		}
	default:
		return false
	}
	s.to.findSecrets(s.fold(value, false), func(int) int { return s.place(value) })
	return true
}

func (s *script) call(n *js.CallExpr) bool {
	if specifier, ok := s.required(n); ok {
		s.load(specifier)
	}
	api := s.use(n.X)
	dot, isMethod := n.X.(*js.DotExpr)
	describes := isMethod && len(n.Args.List) == 1 && s.member(dot) == "describe"
	if describes && s.documentation(n.Args.List[0].Value) {
		s.folded[n.Args.List[0].Value] = true
	}
	for _, arg := range n.Args.List {
		if reachOf(api) == "network" {
			s.to.host(s.fold(arg.Value, false), s.place(arg.Value))
		}
	}
	s.steps = stepsPerExpression
	if text, ok := s.computed(n); ok {
		s.to.text(text, s.place(n))
	}
	return true
}

// use reports a callee if it is sensitive, and returns its qualified name.
func (s *script) use(callee js.IExpr) string {
	api := s.resolve(callee)
	if reachOf(api) == "" {
		return api
	}
	name := canonicalAPI(api)
	v, bare := callee.(*js.Var)
	_, seen := s.to.uses[name]
	if !bare {
		s.to.note(s.to.uses, name, s.place(callee))
	} else if !seen {
		// Every use of a variable shares one node, so the call is found in the text.
		from := s.offset(declaration(v).Data)
		s.to.note(s.to.uses, name, from+max(0, bytes.Index(s.source[from:], []byte(string(v.Name())+"("))))
	}
	return api
}

func (s *script) variable(access, object js.IExpr) {
	if s.resolve(object) == "process.env" {
		if name := s.member(access); name != "" && !strings.Contains(name, hole) {
			s.to.note(s.to.env, name, s.place(access))
		}
	}
}

func (s *script) destructured(n *js.BindingElement) {
	switch target := n.Binding.(type) {
	case *js.Var:
		if name := target.Name(); len(name) >= len("host") && n.Default != nil {
			s.named(string(name), n.Default)
		}
	case *js.BindingObject:
		if s.resolve(n.Default) == "process.env" {
			for _, item := range target.List {
				if name := keyOf(item); name != "" {
					s.to.note(s.to.env, name, s.place(n.Default))
				}
			}
		}
	}
}

// place returns the offset of some token of an expression.
func (s *script) place(e js.IExpr) int {
	switch n := e.(type) {
	case *js.LiteralExpr:
		return s.offset(n.Data)
	case js.LiteralExpr:
		return s.offset(n.Data)
	case *js.Var:
		return s.offset(declaration(n).Data)
	case *js.TemplateExpr:
		if len(n.List) > 0 {
			return s.offset(n.List[0].Value)
		}
		return s.offset(n.Tail)
	case *js.DotExpr:
		return s.place(n.Y)
	case *js.IndexExpr:
		return s.place(n.Y)
	case *js.GroupExpr:
		return s.place(n.X)
	case *js.CommaExpr:
		return s.place(n.List[len(n.List)-1])
	case *js.BinaryExpr:
		if _, named := n.Y.(*js.Var); named {
			return s.place(n.X)
		}
		return s.place(n.Y)
	case *js.CallExpr:
		if _, named := n.X.(*js.Var); named && len(n.Args.List) > 0 {
			return s.place(n.Args.List[0].Value)
		}
		return s.place(n.X)
	}
	return 0
}
