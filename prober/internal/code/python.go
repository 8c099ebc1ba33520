package code

import (
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/python"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// module is one Python file being read.
type module struct {
	to *findings
	// bindings says what each name was first given, in whatever scope.
	bindings map[string]*syntax.Node
	imports  []string
	// steps and textLeft are as in [script].
	steps, textLeft int
}

func readPython(name string, source []byte, to *findings) ([]string, error) {
	tree, err := python.Parse(source)
	m := module{to: to, bindings: map[string]*syntax.Node{}, textLeft: 1<<20 + 4*len(source)}
	tree.Walk(func(n *syntax.Node) bool {
		switch target := n.Kid(0); {
		case n.Is(syntax.Assign) && target.Is(syntax.Name) && m.bindings[target.Text] == nil:
			m.bindings[target.Text] = n.Kid(1)
		case n.Is(syntax.Member) && target.Is(syntax.Import):
			m.load(name, strings.TrimSuffix(target.Text, ".")+"."+n.Text)
		case n.Is(syntax.Import):
			m.load(name, n.Text)
		}
		return true
	})
	tree.Walk(m.inspect)
	return m.imports, err
}

// load notes the files of the package that an import may mean, as relative paths.
func (m *module) load(file, dotted string) {
	name := strings.TrimLeft(dotted, ".")
	up := len(dotted) - len(name) - 1
	name = strings.ReplaceAll(name, ".", "/")
	if up < 0 {
		// An absolute import starts at the folder that holds the top package.
		top, _, _ := strings.Cut(name, "/")
		folders := strings.Split(path.Dir(file), "/")
		up = len(folders) - slices.Index(folders, top)
		if up > len(folders) {
			up = 0
		}
	}
	name = "./" + strings.Repeat("../", min(up, 64)) + name
	m.imports = append(m.imports, name+".py", name+"/__init__.py")
}

func (m *module) inspect(n *syntax.Node) bool {
	m.steps = stepsPerExpression
	switch n.Kind {
	case syntax.Call:
		m.call(n)
	case syntax.Index:
		m.variable(m.resolve(n.Kid(0)), n.Kid(1))
	case syntax.Keyword:
		return m.named(n.Text, n.Kid(0))
	case syntax.Param:
		return m.named(n.Text, n.Kid(1))
	case syntax.Assign:
		return m.named(n.Kid(0).Last(), n.Kid(1))
	case syntax.String:
		m.to.text(n.Text, int(n.At))
	case syntax.Join:
		// Half of an address must not be taken for a whole one.
		m.steps += len(n.Kids)
		m.to.text(m.fold(n), int(n.At))
		for _, part := range n.Kids {
			if !part.Is(syntax.String) {
				part.Walk(m.inspect)
			}
		}
		return false
	default:
	}
	return true
}

// named is as [script.named].
func (m *module) named(name string, value *syntax.Node) bool {
	name = strings.ToLower(name)
	switch {
	case name == "description" && value.Is(syntax.String):
		m.to.findSecrets(value.Text, func(int) int { return int(value.At) })
		return false
	case value != nil && (strings.HasSuffix(name, "host") || strings.HasSuffix(name, "hostname")):
		m.to.host(m.fold(value), int(value.At))
	}
	return true
}

func (m *module) call(n *syntax.Node) {
	api := m.resolve(n.Kid(0))
	m.variable(api, n.Kid(1))
	mode := m.fold(n.Kid(2)) + m.fold(n.Field("mode"))
	opens := api == "open" || api == "io.open" || api == "aiofiles.open"
	switch method := n.Kid(0).Last(); {
	case opens && strings.ContainsAny(mode, "wax+"):
		api = "open(w)"
	case n.Kid(0).Is(syntax.Member) && reachOf(api) == "" && reachOf("pathlib.Path."+method) != "":
		api = "pathlib.Path." + method
	}
	if reachOf(api) != "" {
		m.to.note(m.to.uses, canonicalAPI(api), int(n.At))
	}
	for _, arg := range n.Kids[1:] {
		if arg.Is(syntax.List) { // a host and a port
			arg = arg.Kid(0)
		}
		if reachOf(api) == "network" {
			m.to.host(m.fold(arg), int(n.At))
		}
	}
	m.steps = stepsPerExpression
	if text := m.fold(n); text != hole {
		m.to.text(text, int(n.At))
	}
}

func (m *module) variable(accessor string, key *syntax.Node) {
	switch accessor {
	case "os.environ", "os.environ.get", "os.environ.pop", "os.getenv":
		if name := m.fold(key); name != "" && !strings.Contains(name, hole) {
			m.to.note(m.to.env, name, int(key.At))
		}
	}
}

// resolve returns the qualified name of the module member or built-in that an
// expression stands for, or "".
func (m *module) resolve(n *syntax.Node) string {
	m.steps--
	if m.steps < 0 || n == nil {
		return ""
	}
	member := func(name string) string {
		if object := m.resolve(n.Kid(0)); object != "" {
			return strings.TrimPrefix(object+"."+name, "builtins.")
		}
		return ""
	}
	switch n.Kind {
	case syntax.Import:
		return n.Text
	case syntax.Member:
		return member(n.Text)
	case syntax.Name:
		if value, bound := m.bindings[n.Text]; bound {
			return m.resolve(value)
		}
		if slices.Contains([]string{"eval", "exec", "open", "getattr", "__import__", "bytes"}, n.Text) {
			return n.Text
		}
		if all := m.resolve(m.bindings["*"]); reachOf(all+"."+n.Text) != "" && sensitive()[all+".*"] == "" {
			return all + "." + n.Text
		}
	case syntax.Call:
		switch m.resolve(n.Kid(0)) {
		case "__import__", "importlib.import_module":
			return m.fold(n.Kid(1))
		case "getattr":
			return m.resolve(n.Kid(1)) + "." + m.fold(n.Kid(2))
		}
	default:
	}
	return ""
}

// fold returns the string that an expression gives, with a [hole] for each part
// that is not constant.
func (m *module) fold(n *syntax.Node) string {
	m.steps--
	if m.steps < 0 || m.textLeft < 0 || n == nil {
		return hole
	}
	switch n.Kind {
	case syntax.String:
		m.textLeft -= len(n.Text)
		return n.Text
	case syntax.Name:
		const longestAlias = 2048
		if value := m.bindings[n.Text]; len(value.Str()) < longestAlias {
			return m.fold(value)
		}
	case syntax.Join:
		return m.foldAll(n.Kids, "")
	case syntax.Call:
		return m.computed(n)
	default:
	}
	return hole
}

func (m *module) foldAll(parts []*syntax.Node, separator string) string {
	texts := make([]string, min(len(parts), max(m.steps, 0)+1))
	for i := range texts {
		texts[i] = m.fold(parts[i])
	}
	return strings.Join(texts, separator[:min(len(separator), 16)])
}

// computed evaluates the calls by which a constant is commonly disguised.
func (m *module) computed(n *syntax.Node) string {
	callee := n.Kid(0)
	encoding := map[string]string{"b64decode": "base64", "urlsafe_b64decode": "base64", "fromhex": "hex",
		"unhexlify": "hex"}[callee.Last()]
	switch {
	case encoding != "":
		if text, ok := decode(m.fold(n.Kid(1)), encoding); ok {
			return text
		}
	case callee.Last() == "decode" && callee.Kid(0).Is(syntax.Call):
		return m.fold(callee.Kid(0))
	case callee.Last() == "join" && callee.Kid(0).Is(syntax.String) && n.Kid(1).Is(syntax.List):
		return m.foldAll(n.Kid(1).Kids, callee.Kid(0).Text)
	}
	return hole
}
