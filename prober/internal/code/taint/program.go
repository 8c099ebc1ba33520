// Package taint follows tool arguments through a program, without running it.
//
// [Analyse] finds the functions that receive tool calls and interprets each
// over abstract values: both arms of every condition, each loop once, and into
// the program's own functions. A value remembers which arguments it holds, and
// a path remembers which checks they have passed. All limits count steps, so
// the same source always gives the same result.
package taint

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type node = syntax.Node

// File is one parsed source file.
type File struct {
	Name   string
	Tree   *syntax.Node
	Python bool
	// Bundle is set for a file so large that it must hold libraries too.
	Bundle bool
	Place  func(offset int) observation.Position

	top *scope
}

// scope is what a function or file declares, before anything runs.
type scope struct {
	file   *File
	parent *scope
	fn     *node
	decls  map[string]*decl
	// stars are the modules whose every name it takes on.
	stars []*node
	// class is set within a method, and self names the method's receiver.
	class *class
	self  string
}

// decl is the expression that a name was given. Its value is worked out on demand.
type decl struct {
	node  *node
	in    *scope
	value *value
}

type class struct {
	node    *node
	in      *scope
	members map[string]*decl
}

type program struct {
	ctx     context.Context
	files   map[string]*File
	scopes  map[*node]*scope
	classes map[*node]*class
	// modules holds the Python files under every dotted name that they could have.
	modules map[string]*File
	// methods holds every class's methods by name.
	methods map[string][]*decl
	// plain holds what functions return when they are given nothing of interest.
	plain    map[*node]*value
	patterns map[string]*pattern
	// schemas holds each defined tool's schema, by the tool's name.
	schemas map[string]schema
	// entered holds the functions that a handler has reached, followed those
	// that it gave an argument to, and started the handlers themselves.
	entered, followed, started map[*node]bool
	stepsLeft                  int
	// prompts holds the handlers of prompts, whose arguments a person gives.
	prompts map[*node]bool
	// handRolled is set when the program itself tells a tool call from other requests.
	handRolled bool

	audit *observation.Audit
	flows map[flowKey]int
	signs map[signKey]bool
}

const (
	stepsInAll      = 30_000_000
	stepsPerHandler = 1_500_000
	mostFlows       = 500
)

// Analyse adds the program's handlers, flows and signs to an audit.
func Analyse(ctx context.Context, files []*File, audit *observation.Audit) {
	p := &program{
		ctx: ctx, audit: audit, stepsLeft: stepsInAll,
		files: map[string]*File{}, modules: map[string]*File{}, scopes: map[*node]*scope{}, classes: map[*node]*class{},
		methods: map[string][]*decl{}, plain: map[*node]*value{}, patterns: map[string]*pattern{},
		schemas: map[string]schema{},
		entered: map[*node]bool{}, followed: map[*node]bool{}, prompts: map[*node]bool{},
		started: map[*node]bool{}, flows: map[flowKey]int{}, signs: map[signKey]bool{},
	}
	for _, f := range files {
		p.add(f)
	}
	for _, pass := range []func(*node, *scope){p.noteSigns, p.findTools, p.findDispatch, p.findWiring,
		p.findUnreached} {
		for _, f := range files {
			p.walk(f.Tree, f.top, pass)
		}
	}
	p.tidyFlows()
}

func (p *program) add(f *File) {
	p.files[f.Name] = f
	f.top = &scope{file: f, fn: syntax.New(syntax.Function, 0, "", syntax.New(syntax.List, 0, ""), f.Tree),
		decls: map[string]*decl{}}
	p.scopes[f.top.fn] = f.top
	p.index(f.Tree, f.top)
	if f.Python {
		// A lone name must be a top package, or a file could shadow "os".
		parts := strings.Split(strings.TrimSuffix(strings.TrimSuffix(f.Name, ".py"), "/__init__"), "/")
		for i := range parts {
			if i == 0 || i < len(parts)-1 || parts[i-1] == "src" {
				p.modules[strings.Join(parts[i:], ".")] = f
			}
		}
	}
}

// walk visits every node with the scope that it is in.
func (p *program) walk(root *node, in *scope, visit func(*node, *scope)) {
	root.Walk(func(n *node) bool {
		visit(n, in)
		if !n.Is(syntax.Function) {
			return true
		}
		p.walk(n.Kid(2), in, visit)
		p.walk(n.Kid(1), p.scopes[n], visit)
		return false
	})
}

func (p *program) index(root *node, in *scope) {
	root.Walk(func(n *node) bool {
		switch n.Kind {
		case syntax.Function:
			p.indexFunction(n, in, nil)
			return false
		case syntax.Class:
			p.indexClass(n, in)
			return false
		case syntax.Assign:
			in.bind(n.Kid(0), n.Kid(1))
		default:
		}
		return true
	})
}

func (p *program) indexFunction(fn *node, in *scope, of *class) {
	s := &scope{file: in.file, parent: in, fn: fn, decls: map[string]*decl{}, class: in.class, self: in.self}
	p.scopes[fn] = s
	if of != nil {
		s.class, s.self = of, "this"
		first := fn.Kid(0).Kid(0)
		namesReceiver := first != nil && (first.Text == "self" || first.Text == "cls")
		if in.file.Python && namesReceiver {
			s.self = first.Text
		}
		s.decls[s.self] = &decl{value: &value{class: of, instance: true}}
	}
	for _, param := range s.parameters() {
		s.decls[strings.TrimLeft(param.Text, "*")] = &decl{value: parameter(param.Text)}
	}
	p.index(fn.Kid(0), in)
	p.index(fn.Kid(2), in)
	p.index(fn.Kid(1), s)
}

// parameter is the value of one that nothing is known of but its name.
func parameter(name string) *value {
	name, _, _ = strings.Cut(name, "#")
	return &value{name: "?" + name}
}

// parameters leaves out a Python method's receiver.
func (s *scope) parameters() []*node {
	params := s.fn.Kid(0).Kids
	if len(params) > 0 && params[0].Text == s.self {
		return params[1:]
	}
	return params
}

func (p *program) indexClass(n *node, in *scope) {
	c := &class{node: n, in: in, members: map[string]*decl{}}
	p.classes[n] = c
	p.index(n.Kid(0), in)
	for i := 0; n.Kid(1) != nil && i < len(n.Kid(1).Kids); i++ {
		member := n.Kid(1).Kid(i)
		if !member.Is(syntax.Assign) || !member.Kid(0).Is(syntax.Name) {
			p.index(member, in)
			continue
		}
		name, d := member.Kid(0).Text, &decl{node: member.Kid(1), in: in}
		c.members[name] = d
		if d.node.Is(syntax.Function) {
			p.methods[name] = append(p.methods[name], d)
			p.indexFunction(d.node, in, c)
		} else {
			p.index(d.node, in)
		}
		p.index(member.Kid(2), in)
	}
}

// bind notes the first assignment that says anything about a name or a field.
func (s *scope) bind(target, assigned *node) {
	table := s.decls
	switch {
	case target.Is(syntax.Member) && s.isSelf(target.Kid(0)):
		table = s.class.members
	case !target.Is(syntax.Name):
		return
	case target.Text == "*":
		s.file.top.stars = append(s.file.top.stars, assigned)
		return
	case !s.file.Python:
		table = s.file.top.decls // its locals have names of their own
	}
	if old := table[target.Text]; old == nil || old.isPlaceholder() {
		table[target.Text] = &decl{node: assigned, in: s}
	}
}

// isSelf holds for the name by which a method knows its own object.
func (s *scope) isSelf(n *node) bool { return s.class != nil && n.Is(syntax.Name) && n.Text == s.self }

// isPlaceholder holds for a declaration that says too little to be kept over a later one.
func (d *decl) isPlaceholder() bool {
	if d.value != nil {
		return false
	}
	return d.node == nil || d.node.Is(syntax.Constant) || d.node.Is(syntax.Other)
}

func (s *scope) find(name string) *decl {
	for ; s != nil; s = s.parent {
		if d := s.decls[name]; d != nil {
			return d
		}
	}
	return nil
}

// module returns the program's own file that an import names, or nil.
func (p *program) module(from *File, specifier string) *File {
	dir := path.Dir(from.Name)
	if from.Python {
		name := strings.TrimLeft(specifier, ".")
		base := path.Join(dir, strings.Repeat("../", min(max(len(specifier)-len(name)-1, 0), 64)),
			strings.ReplaceAll(name, ".", "/"))
		if name == specifier && (p.modules[name] != nil || standard(name)) {
			return p.modules[name]
		}
		return p.first(base, "/__init__.py", ".py")
	}
	base := path.Join(dir, specifier)
	if strings.HasPrefix(specifier, "@/") || strings.HasPrefix(specifier, "~/") {
		base = path.Join("src", specifier[2:])
	} else if !strings.HasPrefix(specifier, ".") {
		return nil
	}
	if f := p.files[base]; f != nil {
		return f
	}
	return p.first(strings.TrimSuffix(strings.TrimSuffix(base, ".js"), ".mjs"), ".js", ".ts", ".mts", ".tsx", ".cjs",
		"/index.js", "/index.ts")
}

// standard names the modules with sinks, which a file beside the importer does not replace.
func standard(module string) bool {
	return slices.Contains([]string{"os", "subprocess", "asyncio", "shutil", "pathlib", "io", "re", "shlex", "sqlite3"},
		module)
}

func (p *program) first(base string, endings ...string) *File {
	for _, ending := range endings {
		if f := p.files[path.Clean(base+ending)]; f != nil {
			return f
		}
	}
	return nil
}

// exported returns the declaration that a module offers under a name.
func (p *program) exported(f *File, name string, hops int) *decl {
	for _, key := range []string{syntax.Exported + name, name} {
		if d := f.top.decls[key]; d != nil {
			return d
		}
	}
	for _, star := range f.top.stars[:min(len(f.top.stars), 64)] {
		p.stepsLeft--
		if !star.Is(syntax.Import) || hops == 0 || p.stepsLeft < 0 {
			continue
		}
		if next := p.module(f, star.Text); next != nil {
			if d := p.exported(next, name, hops-1); d != nil {
				return d
			}
		}
	}
	if whole := f.top.decls[syntax.Exported+"default"]; whole != nil && whole.node.Field(name) != nil {
		return &decl{node: whole.node.Field(name), in: whole.in}
	}
	return nil
}

// mostHops bounds the chains of modules and aliases that are followed.
const mostHops = 3

// definition follows names, imports and fields to the expression behind one.
func (p *program) definition(n *node, in *scope) (*node, *scope) {
	return p.follow(n, in, 4*mostHops)
}

func (p *program) follow(n *node, in *scope, hops int) (*node, *scope) {
	var d *decl
	p.stepsLeft--
	switch {
	case hops == 0 || p.stepsLeft < 0:
	case n.Is(syntax.Name):
		d = in.find(n.Text)
	case n.Is(syntax.Member) && n.Kid(0).Last() == in.self && in.class != nil:
		d = in.class.members[n.Text]
	case n.Is(syntax.Member):
		switch owner, at := p.follow(n.Kid(0), in, hops/2); {
		case owner.Is(syntax.Object):
			d = &decl{node: owner.Field(n.Text), in: at}
		case owner.Is(syntax.Class):
			d = p.classes[owner].members[n.Text]
		case owner.Is(syntax.Import):
			if f := p.module(at.file, owner.Text); f != nil {
				d = p.exported(f, n.Text, mostHops)
			}
		}
	}
	if d == nil || d.node == nil {
		return n, in
	}
	return p.follow(d.node, d.in, hops-1)
}
