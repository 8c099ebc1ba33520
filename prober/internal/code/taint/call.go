package taint

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// site is a call with its parts evaluated.
type site struct {
	node  *node
	frame *frame
	// method is the name that the callee is written with.
	method           string
	receiver, callee *value
	args             []*value
	// keywords is an object of the arguments that are given by name.
	keywords *value
}

func (s site) arg(i int) *value {
	if i < len(s.args) {
		return s.args[i]
	}
	return unknown
}

func (s site) is(methods ...string) bool { return slices.Contains(methods, s.method) }

func (s site) place() observation.Position { return s.frame.file.Place(int(s.node.At)) }

func (s site) matters() bool {
	return s.keywords.matters(2) || slices.ContainsFunc(s.args, func(v *value) bool { return v.matters(2) })
}

var words = sync.OnceValue(func() (w struct{ cleans, checks, sql, sqlWrite, tool, context, input *regexp.Regexp }) {
	w.cleans = regexp.MustCompile(`(?i)escap|quot|saniti[sz]|secure|safe|slug|clean`)
	w.checks = regexp.MustCompile(`(?i)valid|check|assert|ensure|verif|allow|permit|guard|within|inside`)
	w.sql = regexp.MustCompile(`(?is)^[\s(\x00]*(?:select\b.*\bfrom\b|insert\s.*into\b|update\b.*\bset\b|` +
		`delete\s+from\b|with\b.*\bselect\b|` +
		`(?:create|drop|alter|truncate)\s+(?:table|index|view|schema|database|user|role)\b|(?:pragma|describe|` +
		`explain|show|grant|use|call)\s)`)
	w.sqlWrite = regexp.MustCompile(`(?i)^\s*(?:insert|update|delete|drop|alter|truncate)\b`)
	w.tool = regexp.MustCompile(`^(?:tool|Tool|from_function|_?(?:register|add|define|create|` +
		`make)\w*(?:Tool(?:With\w+)?|_tool))\d*$`)
	w.context = regexp.MustCompile(`(?i)^_*(?:ctx|context|extra|client|server|session|config|deps|api|tab|page)\d*$`)
	w.input = regexp.MustCompile(`(?i)^_*(?:args|arguments|params|parameters|input)\d*$`)
	return w
})

func (r *run) call(n *node, f *frame) *value {
	callee := n.Kid(0)
	s := site{node: n, frame: f, method: callee.Last(), receiver: unknown, keywords: unknown}
	if callee.Is(syntax.Member) {
		s.receiver = r.eval(callee.Kid(0), f)
		s.callee = r.member(s.receiver, callee.Text)
	} else {
		s.callee = r.eval(callee, f)
	}
	named := func(n *node) bool { return n.Is(syntax.Keyword) || n.Is(syntax.Spread) && n.Text == "**" }
	if first := slices.IndexFunc(n.Kids, named); first > 0 {
		s.args, s.keywords = r.evalAll(n.Kids[1:first], f), r.collection(n.Kids[first:], f)
	} else {
		s.args = r.evalAll(n.Kids[1:], f)
	}
	if r.left {
		return unknown
	}
	if v := r.seeThrough(&s); v != nil {
		return v
	}
	if s.callee.module != nil {
		s.callee = r.member(s.callee, "default")
	}
	if len(s.callee.fns) == 0 && s.callee.class == nil {
		if r.sink(s) {
			return r.callBack(s, unknown)
		}
		if v := r.library(s); v != nil {
			return v
		}
		s.callee = r.onlyMethod(s)
	}
	switch {
	case len(s.callee.fns) > 0:
		return r.trusting(s, r.invoke(s))
	case s.callee.class != nil && !s.callee.instance:
		return r.construct(s)
	}
	return r.foreign(s)
}

// seeThrough deals with the calls that only wrap, check or postpone something.
// It returns their value, or rewrites the site and returns nil.
func (r *run) seeThrough(s *site) *value {
	first := s.arg(0)
	switch {
	case s.is("promisify", "__importDefault", "__importStar", "__toESM", "freeze"), s.node.Kid(1).Is(syntax.Import):
		return first
	case s.is("bind") && len(s.receiver.fns) > 0:
		return s.receiver
	case s.is("parse", "parseAsync", "model_validate") && first.arguments != nil:
		return &value{arguments: r.schemaOf(s.node.Kid(0).Kid(0), s.frame.scope)}
	case s.is("safeParse", "safeParseAsync") && first.arguments != nil:
		return &value{object: &object{fields: map[string]*value{"data": {arguments: r.schemaOf(s.node.Kid(0).Kid(0),
			s.frame.scope)}}}}
	case s.is("call") && len(s.receiver.fns) > 0 && len(s.args) > 0:
		s.callee, s.args = s.receiver, s.args[1:]
	case s.is("to_thread", "run_sync", "partial") && len(s.args) > 0:
		s.callee, s.args = first, s.args[1:]
	case s.is("run_in_executor") && len(s.args) > 1:
		s.callee, s.args = s.args[1], s.args[2:]
	case s.is("__awaiter", "__async") && len(s.args) > 0:
		s.callee, s.args = s.args[len(s.args)-1], nil
	}
	return nil
}

// commonMethods are so widespread that the name alone does not tell whose method is called.
var commonMethods = []string{
	"get", "set", "has", "add", "delete", "write", "send", "test", "exec", "match", "update", "info", "debug",
	"error", "warn", "log",
}

// onlyMethod finds the method that is meant where the receiver is not known,
// if just one of the program's classes has one of that name.
func (r *run) onlyMethod(s site) *value {
	all := r.methods[s.method]
	if len(all) != 1 || !s.node.Kid(0).Is(syntax.Member) || !strings.HasPrefix(s.callee.name, "?") {
		return s.callee
	}
	if s.receiver.isText || s.is(commonMethods...) {
		return s.callee
	}
	return &value{fns: []closure{{fn: all[0].node, frame: staticFrame(all[0].in)}}}
}

// trusting gives the benefit of the doubt to a function of the program's own
// that is named as a check or a sanitiser, whatever following it showed.
func (r *run) trusting(s site, result *value) *value {
	if r.lasting > 0 || !s.matters() {
		return result
	}
	if !words().cleans.MatchString(s.method) && !words().checks.MatchString(s.method) {
		return result
	}
	if len(result.taints) > 0 && words().cleans.MatchString(s.method) {
		return result.vetted(vet{checked: toAny})
	}
	for _, arg := range s.args {
		if arg.arguments == nil && arg.object == nil {
			r.known = r.known.and(arg.vetting(vet{checked: toAny}))
		}
	}
	return result
}

func (r *run) invoke(s site) *value {
	var result *value
	var ends []state
	before := r.known
	for _, c := range s.callee.fns {
		r.known = before
		r.left = false
		if c.tool != "" {
			r.known = before.and(vets{whichTool: {tool: c.tool}})
		}
		result = either(result, r.enter(c, s))
		ends = append(ends, state{known: r.known, left: r.left})
	}
	r.meet(&frame{}, ends...)
	return result
}

func (r *run) enter(c closure, s site) *value {
	const deepestCall = 16
	if len(r.active) > deepestCall || slices.Contains(r.active, c.fn) {
		return unknown
	}
	if r.lasting == 0 {
		r.entered[c.fn] = true
	}
	// What is bound to a lasting value can only be given arguments by this call.
	ownReceiver := c.self != nil && c.self.object != nil && !c.self.object.shared
	if s.matters() || c.frame.live || ownReceiver {
		r.followed[c.fn] = r.followed[c.fn] || r.lasting == 0
		r.trace = append(r.trace, s.place())
		defer func() { r.trace = r.trace[:len(r.trace)-1] }()
		return r.body(c, s.args, s.keywords, r.lasting == 0)
	}
	if r.plain[c.fn] == nil {
		r.plain[c.fn] = r.apart(func() *value { return r.body(c, nil, unknown, false) })
	}
	return r.plain[c.fn]
}

// body runs a function, and leaves the path as its callers find it.
func (r *run) body(c closure, args []*value, keywords *value, live bool) *value {
	f := &frame{scope: r.scopes[c.fn], vars: map[string]*value{}, outer: c.frame, live: live}
	if c.self != nil && c.self.instance {
		f.vars[f.self] = c.self
	}
	for i, param := range f.parameters() {
		name := strings.TrimLeft(param.Text, "*")
		switch {
		case strings.HasPrefix(param.Text, "**"):
			f.vars[name] = keywords
		case name != param.Text:
			f.vars[name], args = &value{object: &object{items: args[min(i, len(args)):]}}, nil
		case i < len(args):
			f.vars[name] = args[i]
		case keywords.arguments != nil || keywords.field(name) != unknown:
			f.vars[name] = r.member(keywords, name)
		default:
			f.vars[name] = parameter(name)
		}
	}
	r.active = append(r.active, c.fn)
	r.eval(c.fn.Kid(1), f)
	if !r.left {
		f.result, f.returns = either(f.result, (&value{truth: -1}).under(r.known)),
			append(f.returns, state{known: r.known})
	}
	r.active = r.active[:len(r.active)-1]
	r.meet(&frame{}, f.returns...)
	return cmp.Or(f.result, unknown)
}

func (r *run) construct(s site) *value {
	c := s.callee.class
	self := &value{class: c, instance: true, truth: 1}
	if !s.matters() {
		return self
	}
	self.object = &object{shared: r.lasting > 0}
	switch constructor := cmp.Or(r.classMember(self, c, "constructor", mostHops),
		r.classMember(self, c, "__init__", mostHops)); {
	case constructor != nil:
		s.callee = constructor
		r.invoke(s)
	case s.keywords.arguments != nil:
		return &value{arguments: r.schemaOf(c.node, c.in)}
	case s.keywords.object != nil:
		self.object = s.keywords.object
	}
	return self
}

// callBack runs the functions that are handed to code from outside, which may
// or may not call them, and returns what they give.
func (r *run) callBack(s site, given ...*value) *value {
	result, known := unknown, r.known
	for _, arg := range s.args {
		if len(arg.fns) > 0 && r.lasting == 0 && !r.prompts[arg.fns[0].fn] {
			result = r.invoke(site{node: s.node, frame: s.frame, callee: arg, args: given, keywords: unknown})
			if r.left || !s.is("forEach", "map") {
				r.known, r.left = known, false
			}
		}
	}
	return result
}

// foreign is a call of which nothing is known but its name.
func (r *run) foreign(s site) *value {
	r.callBack(s, unknown)
	given := &value{taints: s.receiver.taints}
	for _, arg := range s.args {
		given.taints = union(given.taints, arg.taints)
	}
	switch {
	case s.arg(0).arguments != nil && len(s.args) == 1 && s.is("dict", "structuredClone", "cast"),
		s.is("model_dump", "dict", "copy") && s.receiver.arguments != nil:
		return either(s.arg(0), s.receiver)
	case len(given.taints) == 0 && s.callee.name != "" && len(s.callee.name) < 100:
		return &value{name: s.callee.name + "()"}
	case len(given.taints) == 0, words().cleans.MatchString(s.method):
		return unknown
	case words().checks.MatchString(s.method), strings.HasPrefix(s.method, "is") &&
		!s.is("isArray", "isAbsolute", "isabs", "isfile", "isdir", "is_file", "is_dir", "is_absolute"):
		r.known = r.known.and(given.vetting(vet{checked: toAny}))
	}
	return given.derived(func(t *taint) {
		t.doubt = cmp.Or(t.doubt, "it passes through "+cmp.Or(s.method, "a function")+", which was not followed")
	})
}
