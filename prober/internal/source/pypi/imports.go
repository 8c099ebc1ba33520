package pypi

import (
	"bytes"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/python"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// largestModule bounds what is searched of a file for imports.
const largestModule = 4 << 20

// importGraph guesses which modules of a site folder a server will load. It decides
// only what is compiled ahead: Python compiles any other module as it imports it.
type importGraph struct {
	site string
	// files holds every file in the folder, and modules the source files by their folders.
	files   map[string]bool
	modules map[string][]string
	reached map[string]bool
	queue   []string
	// own holds the probed package's files, and optional what a library's functions import of other libraries.
	own      map[string]bool
	optional []string
}

func newImportGraph(site string) *importGraph {
	g := &importGraph{
		site: site, files: map[string]bool{}, modules: map[string][]string{},
		reached: map[string]bool{}, own: map[string]bool{"": true},
	}
	for _, name := range (source.Member{Ecosystem: observation.PyPI, Dir: site}).Files() {
		g.files[name] = true
		if path.Ext(name) == ".py" {
			g.modules[path.Dir(name)] = append(g.modules[path.Dir(name)], name)
		}
	}
	return g
}

// addOwn starts from the files of the probed package, which lie in the site folder.
func (g *importGraph) addOwn(names []string) {
	for _, name := range names {
		if path.Ext(name) == ".py" && !strings.Contains("/"+name, "/tests/") {
			g.own[name] = true
			g.addFile(name)
		}
	}
}

// addScripts starts from what some programs outside the site folder import. They go by the name "".
func (g *importGraph) addScripts(dir string, names []string) {
	for _, name := range names {
		g.addImports("", readRegular(dir, name, largestModule))
	}
}

// closure returns every source file that the starts lead to, in order.
func (g *importGraph) closure() []string {
	// A few optional imports are made at a start, but those of a large library lead to thousands of files.
	const mostOptional = 300
	g.follow(len(g.files))
	most := len(g.reached) + mostOptional
	for ; len(g.optional) > 0 && len(g.reached) < most; g.optional = g.optional[1:] {
		g.addModule("", g.optional[0])
		g.follow(most)
	}
	return slices.Sorted(maps.Keys(g.reached))
}

// follow adds what the queued files import, until so many files have been reached.
func (g *importGraph) follow(most int) {
	for ; len(g.queue) > 0 && len(g.reached) < most; g.queue = g.queue[1:] {
		name := g.queue[0]
		g.addImports(name, readRegular(g.site, name, largestModule))
	}
}

func (g *importGraph) addFile(name string) {
	if g.files[name] && !g.reached[name] {
		g.reached[name] = true
		g.queue = append(g.queue, name)
	}
}

// addModule adds a module that a file imports, and the packages above it.
func (g *importGraph) addModule(from, module string) {
	const longestName = 200
	name := strings.TrimLeft(module, ".")
	if len(module) > longestName {
		return
	}
	place := strings.ReplaceAll(name, ".", "/")
	if dots := len(module) - len(name); dots > 0 {
		place = path.Join(path.Dir(from), strings.Repeat("../", dots-1), place)
	}
	for ; place != "." && place != "" && place != "/"; place = path.Dir(place) {
		g.addFile(place + ".py")
		g.addFile(place + "/__init__.py")
	}
}

var importByName = regexp.MustCompile(`^\(\s*f?["']([\w.]+)(["'{])`)

func (g *importGraph) addImports(from string, text []byte) {
	const longestStatement = 8 << 10
	library, _, _ := strings.Cut(from, "/")
	// function is the indentation of the function that a line is in, or -1.
	at, function := 0, -1
	for line := range bytes.Lines(text) {
		at += len(line)
		statement := bytes.TrimLeft(line, " \t")
		indent := len(line) - len(statement)
		if indent <= function && len(statement) > 0 && unicode.IsLower(rune(statement[0])) {
			function = -1
		}
		if function < 0 && (bytes.HasPrefix(statement, []byte("def ")) || bytes.HasPrefix(statement, []byte("async def "))) {
			function = indent
		}
		if !python.IsImport(statement) {
			continue
		}
		if bytes.HasSuffix(bytes.TrimSpace(statement), []byte("(")) {
			// The names go on to the next bracket, so no text is read for two statements.
			rest := text[at:min(len(text), at+longestStatement)]
			statement = text[at-len(statement) : at+max(0, bytes.IndexAny(rest, "()"))]
		}
		for _, module := range python.Imported(statement[:min(len(statement), longestStatement)]) {
			top, _, _ := strings.Cut(module, ".")
			ofOtherLibrary := top != "" && top != library
			if function >= 0 && !g.own[from] && ofOtherLibrary {
				g.optional = append(g.optional, module)
			} else {
				g.addModule(from, module)
			}
		}
	}
	g.addImportsByName(from, text)
}

func (g *importGraph) addImportsByName(from string, text []byte) {
	for _, call := range bytes.Split(text, []byte("import_module"))[1:] {
		switch m := importByName.FindSubmatch(call); {
		case m == nil:
		case string(m[2]) == "{":
			g.addStartingWith(string(m[1]))
		default:
			g.addModule(from, string(m[1]))
		}
	}
}

// addStartingWith adds the modules among which a name is chosen as the program runs, if they are few.
func (g *importGraph) addStartingWith(start string) {
	const few = 4
	start = strings.ReplaceAll(start, ".", "/")
	if siblings := g.modules[path.Dir(start)]; len(siblings) <= few {
		for _, name := range siblings {
			g.addFile(name)
		}
	}
}
