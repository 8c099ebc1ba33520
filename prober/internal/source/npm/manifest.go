package npm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// manifest is a package.json, with the folder that it describes.
type manifest struct {
	observation.Value
	files fs.FS
}

func readJSON(files fs.FS, name string) (observation.Value, error) {
	text, err := source.Head(files, name, 64<<20)
	if err != nil {
		return observation.Value{}, err
	}
	doc, err := observation.ParseValue(bytes.TrimPrefix(text, []byte("\ufeff")), 200)
	if err == nil && doc.Type != observation.Object {
		err = errors.New("it is not an object")
	}
	if err != nil {
		return doc, fmt.Errorf("%s is not valid: %w", name, err)
	}
	return doc.LastOfRepeats(), nil
}

func readManifest(files fs.FS) (manifest, error) {
	doc, err := readJSON(files, "package.json")
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("it has no package.json")
	}
	return manifest{doc, files}, err
}

// Describe sets what a package.json says, be it the registry's copy or the real one.
func Describe(doc observation.Value, facts *observation.Package) {
	facts.Description, facts.Homepage = doc.Get("description").Str(), doc.Get("homepage").Str()
	facts.License, facts.Repository = textOr(doc.Get("license"), "type"), textOr(doc.Get("repository"), "url")
	facts.RegistryName, facts.Keywords = doc.Get("mcpName").Str(), nil
	for _, keyword := range doc.Get("keywords").Items {
		facts.Keywords = append(facts.Keywords, keyword.Str())
	}
	facts.InstallScripts = manifest{Value: doc}.scripts()
}

func (m manifest) has(name string) bool {
	if m.files == nil {
		return false
	}
	info, err := fs.Stat(m.files, name)
	return err == nil && info.Mode().IsRegular()
}

// installEvents are the scripts that npm runs on installing, in its order.
var installEvents = []string{"preinstall", "install", "postinstall"}

// nativeBuild is the install script that npm gives a package with a binding.gyp.
const nativeBuild = "node-gyp rebuild"

// dependencyFields name what a package asks for. Where they repeat a name, the last decides.
var dependencyFields = []string{"peerDependencies", "dependencies", "optionalDependencies"}

// scripts returns what npm would run on installing the package.
func (m manifest) scripts() (scripts []observation.Script) {
	declared := m.Get("scripts")
	for _, name := range installEvents {
		command := declared.Get(name).Str()
		if name == "install" && command == "" && len(scripts) == 0 && m.Get("gypfile").BoolOr(true) && m.has("binding.gyp") {
			command = nativeBuild
		}
		if command != "" {
			scripts = append(scripts, observation.Script{Name: name, Command: command})
		}
	}
	return scripts
}

// needs returns the names of the packages that it asks for.
func (m manifest) needs() (names []string) {
	for _, field := range dependencyFields {
		for _, member := range m.Get(field).Members {
			names = append(names, member.Key)
		}
	}
	return names
}

// commands lists the ways to start the package installed at dir in a sandbox:
// first the bin that npx would choose, then the others that may be a server.
func (m manifest) commands(name, dir string) (commands []source.Command) {
	short := path.Base(name)
	bins := slices.Clone(m.Get("bin").Members)
	if m.Get("bin").Type == observation.String {
		bins = []observation.Member{{Key: short, Value: m.Get("bin")}}
	}
	if len(bins) == 0 {
		start, _ := strings.CutPrefix(m.Get("scripts").Get("start").Str(), "node ")
		for _, file := range []string{start, m.Get("main").Str(), m.Get("main").Str() + ".js", "index.js", "server.js"} {
			if m.has(path.Clean(file)) && len(bins) == 0 {
				bins = []observation.Member{{Key: path.Clean(file), Value: observation.Text(file)}}
			}
		}
	}
	slices.SortStableFunc(
		bins,
		func(a, b observation.Member) int { return cmp.Compare(binRank(a.Key, short), binRank(b.Key, short)) },
	)
	seen := map[string]bool{}
	for i, bin := range bins {
		file := path.Clean("/" + bin.Value.Str())[1:]
		if seen[file] || file == "" || i > 0 && binRank(bin.Key, short) == housekeeping {
			continue
		}
		seen[file] = true
		commands = append(commands, source.Command{Name: bin.Key, Args: append(m.interpreter(file), path.Join(dir, file))})
	}
	return commands
}

// housekeeping is the rank of a bin that sets a server up rather than runs it.
const housekeeping = 4

func binRank(bin, short string) int {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(bin, w) })
	}
	switch {
	case path.Base(bin) == short:
		return 0
	case has("setup", "remove", "install", "init", "login", "migrate", "config"):
		return housekeeping
	case has("stdio"):
		return 1
	case has("mcp", "server"):
		return 2
	}
	return 3
}

// interpreter returns what should run a file: nothing for a native program,
// and otherwise what its first line names. Going through env would only add a
// process to the record.
func (m manifest) interpreter(file string) []string {
	node := []string{sandbox.ToolchainDir + "/bin/node"}
	start, _ := source.Head(m.files, file, 256) // Node will say that the file is missing
	if bytes.HasPrefix(start, []byte("\x7fELF")) {
		return nil
	}
	line, _, _ := strings.Cut(string(start), "\n")
	line, found := strings.CutPrefix(line, "#!")
	words := slices.DeleteFunc(strings.Fields(line), func(w string) bool { return path.Base(w) == "env" || w == "-S" })
	if !found || len(words) == 0 {
		return node
	}
	if i := slices.IndexFunc(words, func(w string) bool { return path.Base(w) == "node" }); i >= 0 {
		return append(node, words[i+1:]...)
	}
	return words
}

// advice warns of a Node that the package says it cannot run on.
func (m manifest) advice(t source.Toolchain) string {
	return t.NodeAdvice(m.Get("engines").Get("node").Str())
}
