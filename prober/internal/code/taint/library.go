package taint

import (
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// library gives the value of a call into either language's standard library, or nil.
func (r *run) library(s site) *value {
	for _, model := range []func(site) *value{r.paths, r.tests, r.collections, r.strings} {
		if v := model(s); v != nil {
			return v
		}
	}
	return nil
}

func joinPath(parts ...*value) *value {
	// The working folder and the home folder confine nothing.
	if len(parts) > 1 && isWorkingOrHomeFolder(parts[0].name) {
		parts = parts[1:]
	}
	var spaced []*value
	for _, part := range parts {
		spaced = append(spaced, text("/"), part)
	}
	return join(spaced[min(1, len(spaced)):]...)
}

func isWorkingOrHomeFolder(name string) bool {
	return strings.HasSuffix(name, "cwd()") || strings.HasSuffix(name, "homedir()") || strings.HasSuffix(name, "home()")
}

func normal(v *value) *value { return v.derived(func(t *taint) { t.normal = true }) }

func (r *run) paths(s site) *value {
	name, ofArgument := s.callee.name, len(s.receiver.taints) > 0
	inModule := strings.HasPrefix(name, "path.") || strings.HasPrefix(name, "os.path.")
	switch {
	case name == "os.path.join", strings.HasPrefix(name, "pathlib.") && strings.HasSuffix(name, "Path"):
		return joinPath(s.args...)
	case s.is("joinpath"):
		return joinPath(append([]*value{s.receiver}, s.args...)...)
	case inModule && s.is("join", "resolve", "normalize", "abspath", "normpath"), s.is("realpath", "realpathSync"):
		return normal(joinPath(s.args...))
	case ofArgument && s.is("resolve"):
		return normal(s.receiver)
	case inModule && s.is("relative"):
		return normal(s.arg(1))
	case inModule && s.is("dirname", "expanduser", "expandvars", "relpath"):
		return s.arg(0)
	case inModule && s.is("basename", "extname"):
		return s.arg(0).vetted(vet{safe: toPath})
	case ofArgument && s.is("expanduser", "absolute", "with_suffix", "as_posix"):
		return s.receiver
	case s.is("relative_to", "commonpath"):
		r.known = r.known.and(confined(either(s.receiver, s.arg(0).element())))
		return unknown
	case s.is("is_relative_to"):
		return &value{yes: confined(s.receiver)}
	}
	return nil
}

// confined is what holds of a path that starts with a folder's: nothing
// certain, unless its dots were resolved first.
func confined(v *value) vets {
	all := vets{}
	for _, t := range v.taints {
		all[t.argument] = vet{checked: toPath}
		if t.normal {
			all[t.argument] = vet{safe: toPath}
		}
	}
	return all
}

// tests models the calls whose results say something about an argument.
func (r *run) tests(s site) *value {
	subject, first, harmless := s.receiver, s.arg(0), vet{safe: toAny}
	switch {
	case s.callee.name == "re.compile", s.callee.name == "RegExp":
		return &value{pattern: r.patternIn(s), text: "g"}
	case strings.HasPrefix(s.callee.name, "re.") && s.is("match", "fullmatch", "search"):
		return r.patternIn(s).test(s.arg(1), s.method)
	case s.is("test", "exec", "match", "fullmatch", "search") && subject.pattern != nil,
		s.is("test") && len(first.taints) > 0:
		return subject.pattern.test(first, s.method)
	case s.is("match", "search") && first.pattern != nil:
		return first.pattern.test(subject, "test")
	case s.is("includes", "has", "indexOf", "hasOwnProperty", "contains"):
		found := contains(subject, first)
		if s.is("indexOf") { // compared with a number, one way or the other
			found.name = "indexOf()"
		}
		return found
	case s.is("hasOwn"):
		return contains(first, s.arg(1))
	case s.is("startsWith", "startswith") && len(subject.taints) > 0:
		if strings.HasPrefix(first.text, "..") {
			return &value{no: confined(subject)}
		}
		return &value{yes: confined(subject)}
	case s.is("isalnum", "isalpha", "isdigit", "isdecimal", "isnumeric", "isidentifier"):
		return &value{yes: subject.vetting(harmless)}
	case s.is("isInteger", "isSafeInteger", "isFinite", "isIP", "isIPv4", "isIPv6"):
		return &value{yes: first.vetting(harmless)}
	case s.is("isNaN"):
		return &value{no: first.vetting(harmless)}
	case s.is("isinstance"):
		if r.bound(s.node.Kid(2), s.frame.scope, mostHops).safe == toAny {
			return &value{yes: first.vetting(harmless)}
		}
		return unknown
	case s.is("int", "float", "UUID", "ip_address", "ip_network", "fromisoformat", "BigInt"): // these throw
		r.known = r.known.and(first.vetting(harmless))
		return unknown
	case s.is("any", "all", "bool", "Boolean"):
		return &value{yes: first.yes, no: first.no}
	}
	return nil
}

// contains is the test of whether a collection or a string holds something.
func contains(whole, piece *value) *value {
	switch {
	case len(whole.taints) == 0 && whole.arguments == nil:
		return &value{yes: piece.vetting(vet{safe: toAny})}
	case piece.constant():
		v := vet{checked: endangered(piece.text)}
		if piece.text == ".." || piece.text == "/" {
			v.safe = toPath
		}
		return &value{no: whole.vetting(v)}
	}
	// One of a list of forbidden signs, or a folder among a path's parents.
	return &value{yes: confined(whole), no: whole.vetting(vet{checked: toAny})}
}

func (r *run) collections(s site) *value {
	list, first := s.receiver, s.arg(0)
	switch {
	case s.is("get", "pop") && s.looksUpField(first):
		if len(s.args) > 1 {
			return either(r.member(list, first.text), s.arg(1))
		}
		return r.member(list, first.text)
	case s.is("get") && (list.object != nil || strings.HasPrefix(list.name, "Map()")):
		return r.subscript(list, first, nil)
	case s.is("push", "append", "unshift", "add", "insert") && list.object != nil:
		for _, arg := range s.args {
			list.object.add(arg.under(r.known))
		}
		return unknown
	case s.is("extend") && list.object != nil:
		list.object.extend(first.under(r.known))
		return unknown
	case s.is("map", "flatMap"):
		return &value{object: &object{items: []*value{r.callBack(s, list.element())}}}
	case s.is("some", "every", "find", "forEach"):
		test := r.callBack(s, list.element())
		return &value{yes: test.yes, no: test.no}
	case s.is("filter") && list != unknown:
		return list.under(r.callBack(s, list.element()).yes)
	case s.is("then"):
		return r.callBack(s, list)
	case s.callee.name == "Object.entries", s.callee.name == "Object.keys", s.callee.name == "Object.values",
		s.callee.name == "Array.from",
		s.callee.name == "Promise.resolve",
		s.is("list", "tuple", "sorted", "enumerate", "Set", "set", "frozenset") && list == unknown:
		return first
	case s.is("items", "keys", "values", "sort", "reverse", "flat") && len(s.args) == 0:
		return list
	}
	return nil
}

// looksUpField reports whether the key given to get or pop names a field of the receiver, and not a URL's path.
func (s site) looksUpField(key *value) bool {
	if !key.constant() || strings.Contains(key.text, "/") {
		return false
	}
	return s.receiver.matters(1) || s.frame.file.Python && len(key.text) < 20
}

func (r *run) strings(s site) *value {
	subject, first := s.receiver, s.arg(0)
	switch name := s.callee.name; {
	case s.is("Number", "parseInt", "parseFloat", "len", "round", "abs", "Date", "encodeURIComponent", "quote_plus",
		"hexdigest", "digest", "toFixed", "fetch"), strings.HasPrefix(name, "Math."):
		return unknown
	case s.is("String", "str", "decodeURIComponent", "unquote", "dedent"), name == "shlex.split", name == "JSON.parse",
		name == "json.loads", name == "sqlalchemy.text":
		if name == "JSON.parse" && !first.matters(1) {
			return nil
		}
		return first
	case name == "shlex.quote", name == "shlex.join":
		return first.vetted(vet{safe: toCommand})
	case name == "JSON.stringify", name == "json.dumps", name == "repr":
		return first.vetted(vet{safe: toEval, checked: toAny})
	case name == "re.sub":
		return r.patternIn(s).replace(s.arg(2), s.arg(1), true)
	case s.is("sub") && subject.pattern != nil:
		return subject.pattern.replace(s.arg(1), first, true)
	case s.is("replace", "replaceAll"):
		p, everywhere := first.pattern, s.frame.file.Python || s.is("replaceAll") ||
			first.pattern != nil && strings.Contains(first.text, "g")
		if first.constant() {
			p = r.literally(first.text)
		}
		if len(s.arg(1).taints) > 0 {
			return join(subject, s.arg(1))
		}
		return p.replace(subject, s.arg(1), everywhere)
	case s.is("join") && subject.isText && s.frame.file.Python:
		return joined(first, subject)
	case s.is("join") && !s.frame.file.Python:
		return joined(subject, first)
	case s.is("concat"):
		return sum(append([]*value{subject}, s.args...))
	case s.is("format") && subject.isText:
		return formatted(subject, append(s.args, s.keywords.parts()...))
	case s.is("trim", "trimStart", "trimEnd", "strip", "lstrip", "rstrip", "toLowerCase", "toUpperCase", "lower",
		"upper", "toString", "slice", "substring", "substr",
		"split", "splitlines", "normalize", "padStart", "padEnd", "encode", "decode", "removeprefix", "removesuffix",
		"at") && (subject.isText || subject.matters(1)):
		keepsText := first.text == "" || first.text == "utf8" || first.text == "utf-8"
		if s.is("toString") && !keepsText { // as hex or base64
			return unknown
		}
		return subject
	}
	return nil
}

func joined(list, separator *value) *value {
	if len(list.items()) == 0 {
		return list.element()
	}
	var parts []*value
	for _, item := range list.items() {
		parts = append(parts, separator, item)
	}
	return join(parts[1:]...)
}

// formatted fills a Python template. Only its start is kept in order.
func formatted(template *value, fillings []*value) *value {
	if strings.HasPrefix(template.text, "{") || strings.HasPrefix(template.text, "%") {
		return join(append(fillings, template)...)
	}
	return join(append([]*value{template}, fillings...)...)
}

func (r *run) operate(n *node, f *frame) *value {
	a := r.eval(n.Kid(0), f)
	switch n.Text {
	case "!":
		return &value{truth: -a.truth, yes: a.no, no: a.yes}
	case "typeof":
		return &value{name: "typeof", yes: a.vetting(vet{safe: toAny})}
	case "&&", "||":
		return r.shortCircuit(n, a, f)
	}
	b := r.eval(n.Kid(1), f)
	switch n.Text {
	case "==":
		return equal(a, b, n)
	case "!=":
		same := equal(a, b, n)
		return &value{yes: same.no, no: same.yes}
	case "<", ">", ">=":
		if a.name == "indexOf()" && n.Text == "<" {
			return &value{yes: a.no, no: a.yes}
		} else if a.name == "indexOf()" {
			return a
		}
	case "in":
		return contains(b, a)
	case "|":
		// Of a pattern's flags, only this one changes what it is good for.
		if isMultilineFlag(a) {
			return a
		}
		if isMultilineFlag(b) {
			return b
		}
	case "/":
		if f.file.Python && (len(a.taints) == 0 || a.isText) {
			return joinPath(a, b)
		}
	case "%":
		if a.isText {
			return formatted(a, []*value{b})
		}
	}
	return unknown
}

func (r *run) shortCircuit(n *node, a *value, f *frame) *value {
	goesOn, stops := a.yes, a.no
	if n.Text == "||" {
		goesOn, stops = a.no, a.yes
	}
	known := r.known
	r.known = known.and(goesOn)
	b := r.eval(n.Kid(1), f)
	r.known, r.left = known, false
	if n.Text == "&&" {
		v := *b.under(goesOn)
		// An argument that is absent or empty is harmless too.
		v.truth, v.no = 0, stops.and(a.vetting(vet{safe: toAny})).or(v.no)
		return &v
	}
	v := *either(a, b)
	v.truth, v.yes, v.no = 0, stops.or(goesOn.and(b.yes)), goesOn.and(b.no)
	return &v
}

func equal(a, b *value, n *node) *value {
	written := n.Kid(1)
	if b.selector || len(b.taints) > 0 {
		a, b, written = b, a, n.Kid(0)
	}
	switch {
	case a.selector && b.constant():
		return &value{yes: vets{whichTool: {tool: b.text}}}
	case a.selector && written.Is(syntax.Member):
		return &value{yes: vets{whichTool: {tool: written.Text}}}
	case a.name == "typeof":
		if b.text == "number" || b.text == "boolean" || b.text == "undefined" {
			return &value{yes: a.yes}
		}
	case len(a.taints) > 0 && len(b.taints) == 0:
		return &value{yes: a.vetting(vet{safe: toAny})}
	case len(a.taints) > 0: // it is what a sanitiser would make of it
		all := vets{}
		for _, t := range union(a.taints, b.taints) {
			all[t.argument] = all[t.argument].and(t.vet)
		}
		return &value{yes: all}
	case a.name == "indexOf()" && written.Is(syntax.Constant):
		return &value{yes: a.yes}
	case a.name == "indexOf()", b.truth < 0:
		return &value{yes: a.no, no: a.yes}
	}
	return unknown
}
