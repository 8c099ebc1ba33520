package code

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// stepsPerExpression bounds the resolving and folding of one expression, which
// could otherwise loop through aliases or double at every step.
const stepsPerExpression = 128

// global is the qualified name of the global object.
const global = "globalThis"

func qualify(object, member string) string {
	switch {
	case object == "" || member == "":
		return ""
	case object == global:
		return member
	}
	switch member {
	case "*", "default", "promises", "call", "apply", "bind":
		return object
	}
	return object + "." + member
}

// resolve returns the qualified name, such as "child_process.exec", of the
// module member or global that an expression stands for, or "".
func (s *script) resolve(e js.IExpr) string {
	s.steps--
	if s.steps < 0 {
		return ""
	}
	switch n := e.(type) {
	case *js.Var:
		return s.resolveName(declaration(n))
	case *js.DotExpr:
		if object := s.resolve(n.X); object != "" {
			return qualify(object, s.member(n))
		}
	case *js.IndexExpr:
		if object := s.resolve(n.X); object != "" {
			return qualify(object, s.member(n))
		}
	case *js.GroupExpr:
		return s.resolve(n.X)
	case *js.CommaExpr:
		return s.resolve(n.List[len(n.List)-1])
	case *js.UnaryExpr:
		if n.Op == js.AwaitToken {
			return s.resolve(n.X)
		}
	case *js.CallExpr:
		return s.resolveCall(n)
	}
	return ""
}

func (s *script) resolveName(v *js.Var) string {
	if b, ok := s.bindings[v]; ok && v.Decl != js.NoDecl {
		name := s.resolve(b.value)
		for member := range strings.FieldsFuncSeq(b.members, func(r rune) bool { return r == '.' }) {
			name = qualify(name, member)
		}
		return name
	}
	if v.Decl != js.NoDecl {
		return ""
	}
	if name, ok := s.imported[string(v.Data)]; ok {
		return name
	}
	switch string(v.Data) {
	case "globalThis", "global", "window", "self":
		return global
	case "process", "fetch", "eval", "Function", "WebSocket", "XMLHttpRequest", "EventSource", "Buffer", "atob",
		"String", "Bun", "Deno":
		return string(v.Data)
	}
	return ""
}

// resolveCall sees through loading a module, and through the wrappers that
// compilers and promisify put round one.
func (s *script) resolveCall(n *js.CallExpr) string {
	if specifier, ok := s.required(n); ok {
		return moduleName(specifier)
	}
	if dot, ok := n.X.(*js.DotExpr); ok && s.member(dot) == "bind" {
		return s.resolve(dot.X)
	}
	if args := n.Args.List; len(args) == 1 || len(args) == 2 {
		inner := s.resolve(args[0].Value)
		_, isCall := args[0].Value.(*js.CallExpr)
		loadsModule := isCall && !strings.Contains(inner, ".") && inner != "fetch"
		if loadsModule || reachOf(inner) != "" {
			return inner
		}
	}
	return ""
}

// required returns the module that a call loads. Minifiers rename require, so
// any plain function counts when it is given the name of a built-in module.
func (s *script) required(n *js.CallExpr) (specifier string, ok bool) {
	if len(n.Args.List) == 0 {
		return "", false
	}
	var name string
	plain := false
	switch callee := n.X.(type) {
	case *js.Var:
		name, plain = string(callee.Name()), true
	case *js.LiteralExpr:
		name = string(callee.Data)
	case *js.DotExpr:
		name = s.member(callee)
	case *js.CallExpr:
		plain = true
	}
	loader := name == "import" || name == "getBuiltinModule" || strings.Trim(name, "_$0123456789") == "require"
	if !loader && (!plain || len(n.Args.List) > 1) {
		return "", false
	}
	specifier = s.fold(n.Args.List[0].Value, false)
	known := specifier != "" && !strings.Contains(specifier, hole)
	return specifier, known && (loader || builtIn(moduleName(specifier)))
}

// member returns the name that a property access asks for.
func (s *script) member(access js.IExpr) string {
	switch n := access.(type) {
	case *js.IndexExpr:
		return s.fold(n.Y, false)
	case *js.DotExpr:
		switch name := n.Y.(type) {
		case js.LiteralExpr:
			return string(name.Data)
		case *js.LiteralExpr:
			return string(name.Data)
		}
	}
	return ""
}

func nameOf(key js.LiteralExpr) string {
	if key.TokenType == js.StringToken {
		return unquote(key.Data)
	}
	return string(key.Data)
}

// fold returns the string that an expression gives, with a [hole] for each
// part that is not constant. With claim, the operands written within it are
// marked as read, so that half of an address is not taken for a whole one.
func (s *script) fold(e js.IExpr, claim bool) string {
	// What is written in place is always read: only what is looked up can multiply.
	if !claim {
		s.steps--
		if s.steps < 0 || s.textLeft < 0 {
			return hole
		}
	}
	switch n := e.(type) {
	case *js.LiteralExpr:
		if n.TokenType == js.StringToken {
			return s.spend(unquote(n.Data), claim)
		}
	case *js.GroupExpr:
		return s.operand(n.X, claim)
	case *js.Var:
		const longestAlias = 2048
		b := s.bindings[declaration(n)]
		if literal, ok := b.value.(*js.LiteralExpr); b.members == "" && (!ok || len(literal.Data) < longestAlias) {
			return s.fold(b.value, false)
		}
	case *js.BinaryExpr:
		if n.Op == js.AddToken {
			return s.foldSum(n, claim)
		}
	case *js.TemplateExpr:
		var b strings.Builder
		for _, part := range n.List {
			b.WriteString(s.spend(unescape(part.Value[1:len(part.Value)-len("${")]), claim))
			b.WriteString(s.operand(part.Expr, claim))
		}
		return b.String() + s.spend(unquote(n.Tail), claim)
	case *js.CallExpr:
		if text, ok := s.computed(n); ok {
			return text
		}
	}
	return hole
}

func (s *script) spend(text string, inPlace bool) string {
	if !inPlace {
		s.textLeft -= len(text)
	}
	return text
}

func (s *script) operand(e js.IExpr, claim bool) string {
	if claim {
		switch n := e.(type) {
		case *js.LiteralExpr, *js.TemplateExpr:
			s.folded[e] = true
		case *js.BinaryExpr:
			s.folded[e] = n.Op == js.AddToken
		}
	}
	return s.fold(e, claim)
}

// foldSum goes down a chain of additions without recursion.
func (s *script) foldSum(sum *js.BinaryExpr, claim bool) string {
	var parts []string
	for {
		parts = append(parts, s.operand(sum.Y, claim))
		left, ok := sum.X.(*js.BinaryExpr)
		outOfSteps := !claim && s.steps < 0
		if !ok || left.Op != js.AddToken || outOfSteps {
			break
		}
		sum = left
		if claim {
			s.folded[left] = true
		}
	}
	parts = append(parts, s.operand(sum.X, claim))
	slices.Reverse(parts)
	return strings.Join(parts, "")
}

// computed evaluates the calls by which a constant is commonly disguised.
func (s *script) computed(n *js.CallExpr) (text string, ok bool) {
	args := n.Args.List
	argument := func(i int) string { return s.fold(args[i].Value, false) }
	if dot, ok := n.X.(*js.DotExpr); ok {
		switch method := s.member(dot); {
		case method == "toString" || method == "trim":
			if inner, ok := dot.X.(*js.CallExpr); ok {
				s.steps--
				return s.fold(inner, false), s.steps > 0
			}
		case method == "join" && len(args) == 1:
			if list, ok := dot.X.(*js.ArrayExpr); ok && len(list.List) < stepsPerExpression {
				parts := make([]string, len(list.List))
				for i, element := range list.List {
					parts[i] = s.fold(element.Value, false)
				}
				separator := argument(0)
				return strings.Join(parts, separator[:min(len(separator), 16)]), true
			}
		}
	}
	switch callee := s.resolve(n.X); {
	case len(args) == 0:
	case callee == "atob":
		return decode(argument(0), "base64")
	case (callee == "Buffer.from" || callee == "buffer.Buffer.from") && len(args) == 2:
		return decode(argument(0), argument(1))
	case callee == "String.fromCharCode":
		return charCodes(args)
	}
	return "", false
}

func decode(text, encoding string) (string, bool) {
	var plain []byte
	var err error
	switch encoding {
	case "base64", "base64url":
		plain, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(text))
	case "hex":
		plain, err = hex.DecodeString(text)
	}
	return string(plain), err == nil && len(plain) > 0
}

func charCodes(args []js.Arg) (string, bool) {
	var b strings.Builder
	for _, arg := range args[:min(len(args), 2048)] {
		literal, ok := arg.Value.(*js.LiteralExpr)
		if !ok {
			return "", false
		}
		code, err := strconv.ParseInt(string(literal.Data), 0, 32)
		if err != nil {
			return "", false
		}
		b.WriteRune(rune(code))
	}
	return b.String(), true
}

// unquote returns the content of a string token, or of a template's last part.
func unquote(token []byte) string {
	if len(token) < 2 {
		return ""
	}
	return unescape(token[1 : len(token)-1])
}

func unescape(raw []byte) string {
	text := string(raw)
	if !strings.Contains(text, `\`) {
		return text
	}
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		b.WriteString(before)
		if !found || after == "" {
			return b.String()
		}
		if digits, _, closed := strings.Cut(after[:min(len(after), 10)], "}"); closed &&
			strings.HasPrefix(digits, "u{") {
			code, _ := strconv.ParseInt(digits[2:], 16, 32)
			b.WriteRune(rune(code))
			text = after[len(digits)+1:]
		} else if r, _, tail, err := strconv.UnquoteChar(text[len(before):], 0); err == nil && after[0] != 'a' {
			b.WriteRune(r)
			text = tail
		} else {
			// JavaScript drops a backslash that starts no escape.
			b.WriteString(strings.TrimPrefix(after[:1], "\n"))
			text = after[1:]
		}
	}
}
