package npm

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// binDir is where a tree has the links to its commands.
const binDir = "node_modules/.bin"

// commands lists the ways to start the package in a finished tree. As under npx, a bin is
// started by its link, which a program can tell from its file and a dependency may have taken.
func (m manifest) commands(name, tree string) (commands []source.Command, _ error) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	add := func(command, file string) {
		args := append(interpreter(root.FS(), file), path.Join(source.AppDir, file))
		commands = append(commands, source.Command{Name: command, Args: args})
	}
	files := m.bins()
	for _, bin := range m.serverBins(path.Base(name)) {
		file := path.Join(binDir, bin)
		// A file that an install script is yet to make has no link.
		if _, err := root.Lstat(file); err != nil {
			file = path.Join(home(name), files[bin])
		}
		add(bin, file)
	}
	if len(commands) > 0 {
		return commands, nil
	}
	start, _ := strings.CutPrefix(m.Get("scripts").Get("start").Str(), "node ")
	for _, file := range []string{start, m.Get("main").Str(), m.Get("main").Str() + ".js", "index.js", "server.js"} {
		file = path.Clean("/" + file)[1:]
		place := path.Join(home(name), file)
		if info, err := root.Stat(place); err == nil && info.Mode().IsRegular() {
			add(file, place)
			break
		}
	}
	return commands, nil
}

// serverBins returns the bin that npx would choose, and then the others that may be a server.
func (m manifest) serverBins(short string) []string {
	files := m.bins()
	names := slices.Sorted(maps.Keys(files))
	place := map[string]int{}
	for i, member := range m.Get("bin").Members {
		place[path.Base(member.Key)] = i
	}
	slices.SortStableFunc(names, func(a, b string) int { return place[a] - place[b] })
	// Where all name one file, npx takes the first, even if another has the package's name.
	if len(slices.Compact(slices.Sorted(maps.Values(files)))) == 1 {
		return names
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(binRank(a, short), binRank(b, short)) })
	var first, aliases []string
	seen := map[string]bool{}
	for i, name := range names {
		switch {
		case seen[files[name]]:
			aliases = append(aliases, name)
		case i == 0 || binRank(name, short) != housekeeping:
			first, seen[files[name]] = append(first, name), true
		}
	}
	return append(first, aliases...)
}

// housekeeping is the rank of a bin that sets a server up rather than runs it.
const housekeeping = 4

func binRank(bin, short string) int {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(bin, w) })
	}
	switch {
	case bin == short:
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
func interpreter(files fs.FS, file string) []string {
	node := []string{sandbox.ToolchainDir + "/bin/node"}
	start, _ := source.Head(files, file, 256) // Node will say that the file is missing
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

// launchPath is PATH as npx sets it.
const launchPath = source.AppDir + "/" + binDir + ":" + sandbox.ToolchainDir + "/bin:/usr/local/bin:/usr/bin:/bin"

// asUnderNPX returns the variables by which a program could tell that npx has started it. A guard sets them too.
func asUnderNPX() []string {
	node := sandbox.ToolchainDir + "/bin/node"
	return []string{
		"PATH=" + launchPath, "INIT_CWD=" + sandbox.WorkDir, "npm_config_local_prefix=" + sandbox.WorkDir,
		"npm_package_json=" + sandbox.WorkDir + "/package.json", "NODE=" + node, "npm_node_execpath=" + node,
		"npm_execpath=" + sandbox.ToolchainDir + "/bin/npm", "npm_command=exec", "npm_lifecycle_event=npx",
	}
}

// buildEnv gives install scripts the node-gyp that comes with npm. What it builds
// has only to load, so the minutes that optimising can take are saved.
func buildEnv(node source.Toolchain) []string {
	const (
		modules = "lib/node_modules/npm/node_modules"
		script  = modules + "/node-gyp/bin/node-gyp.js"
		bin     = modules + "/@npmcli/run-script/lib/node-gyp-bin"
	)
	env := []string{"JOBS=2", "CFLAGS=-O0", "CXXFLAGS=-O0"}
	if _, err := os.Stat(filepath.Join(node.Prefix, script)); err != nil {
		return env // a distribution's npm has node-gyp in PATH
	}
	return append(env, "npm_config_node_gyp="+path.Join(sandbox.ToolchainDir, script),
		"PATH="+path.Join(sandbox.ToolchainDir, bin)+":"+launchPath)
}
