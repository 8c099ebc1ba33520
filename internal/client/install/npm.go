package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/npmrc"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// npm installs with "npm ci", and starts a program as npx does.
type npm struct {
	Order
	own observation.Pin
	env environment
	// node is the path of the runtime, and installer that of npm, or "".
	node, installer string
}

func newNPM(o Order, own observation.Pin) (npm, error) {
	n := npm{Order: o, own: own, env: o.Env, installer: o.besideLauncher("npm")}
	n.node = findIn("node", append(n.env.hostPath(), o.launcherFolder())...)
	if n.node == "" {
		return n, errors.New("there is no node in PATH")
	}
	return n, nil
}

func (n npm) scripted() (pins []observation.Pin) {
	for _, pin := range n.Tree.Pins {
		if pin.Lock != nil && pin.Lock.Scripted {
			pins = append(pins, pin)
		}
	}
	return pins
}

// variant tells apart the Nodes only for a tree with scripts, which may build for one of them.
func (n npm) variant() []string {
	info, err := os.Stat(n.node)
	if len(n.scripted()) == 0 || err != nil {
		return nil
	}
	return []string{fmt.Sprint(info.Size(), n.ignoresScripts())}
}

func (n npm) ignoresScripts() bool { return n.settings()["ignore-scripts"] == "true" }

func (npm) runnable(string) bool { return true }

// npm runs npm in a tree, with the laptop's settings except for those that would change the result.
func (n npm) npm(ctx context.Context, files string, args ...string) ([]byte, error) {
	words := slices.Concat([]string{n.installer}, args, []string{
		"--no-global", "--no-dry-run", "--no-package-lock-only", "--bin-links", "--install-strategy=hoisted",
		"--include=optional", "--script-shell=/bin/sh", "--node-options= ",
		"--no-audit", "--no-fund", "--no-update-notifier", "--no-progress", "--loglevel=error",
	}, n.flags("--registry", "--userconfig", "--cache", "--offline", "--prefer-offline",
		"--prefer-online"))
	for _, word := range n.Flags {
		if strings.HasPrefix(word, "--@") {
			words = append(words, word) // it names a scope's registry
		}
	}
	env := n.env.without("NPM_CONFIG_WORKSPACE", "NPM_CONFIG_WORKSPACES", "NPM_CONFIG_LOCATION")
	return run(ctx, files, env.withPath(append(n.env.hostPath(), filepath.Dir(n.node))...), words...)
}

func (n npm) fill(ctx context.Context, files, _ string) ([]string, error) {
	if n.installer == "" {
		return nil, errors.New("there is no npm in PATH, which the guard installs with")
	}
	if err := n.fetchAsConfigured(ctx, files); err != nil {
		return nil, err
	}
	if !exists(filepath.Join(files, n.own.Place, "package.json")) {
		return nil, errors.New("npm did not install the package")
	}
	return []string{n.own.Place}, n.runScripts(ctx, files)
}

// fetchAsConfigured tries the working project's settings first, as npx would. They may name the only
// registry that has the package, or one that has other bytes under its names.
func (n npm) fetchAsConfigured(ctx context.Context, files string) error {
	project := projectFolder()
	settings, link := filepath.Join(project, ".npmrc"), filepath.Join(files, ".npmrc")
	if !exists(settings) || project == n.env.get("HOME") {
		return n.fetch(ctx, files)
	}
	if err := os.Symlink(settings, link); err != nil {
		return err
	}
	failure := n.fetch(ctx, files)
	if err := os.Remove(link); err != nil {
		return err
	}
	if failure != nil && n.fetch(ctx, files) != nil {
		return failure
	}
	return nil
}

// fetch puts the packages in place. npm checks each digest, and runs nothing.
func (n npm) fetch(ctx context.Context, files string) error {
	locked, err := lockOf(n.Tree.Pins, n.own)
	if err != nil {
		return err
	}
	// This also makes the folder npm's project, whose settings are asked for next.
	if err := writeJSON(filepath.Join(files, "package.json"), locked.Packages[""]); err != nil {
		return err
	}
	var settings observation.Value
	err = locked.locateWeak(func(name string) (string, error) {
		if !settings.Exists() {
			text, err := n.npm(ctx, files, "config", "list", "--json")
			if err != nil {
				return "", err
			}
			if settings, err = observation.ParseValue(text, 10); err != nil {
				return "", fmt.Errorf("reading npm's settings: %w", err)
			}
		}
		return cmp.Or(settings.Get(path.Dir(name)+":registry").Str(), settings.Get("registry").Str()), nil
	})
	if err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(files, "package-lock.json"), locked); err != nil {
		return err
	}
	_, err = n.npm(ctx, files, "ci", "--ignore-scripts")
	return err
}

func writeJSON[T any](file string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o600)
}

// runScripts runs the install scripts that the probe knew of, unless npm is set to ignore them.
// As with npx, an optional package whose script fails is done without.
func (n npm) runScripts(ctx context.Context, files string) error {
	if n.ignoresScripts() {
		return nil
	}
	var required, optional []string
	for _, pin := range n.scripted() {
		pin = n.bundlerOf(pin)
		folder := filepath.Join(files, pin.Place)
		switch {
		case !npmPlace.MatchString(pin.Place) || !exists(folder) || slices.Contains(optional, folder):
		case pin.Lock != nil && pin.Lock.Optional:
			optional = append(optional, folder)
		default:
			required = append(required, folder)
		}
	}
	for _, folder := range optional {
		if _, err := n.npm(ctx, files, "rebuild", folder); err == nil {
			continue
		}
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	if len(required) == 0 {
		return nil
	}
	_, err := n.npm(ctx, files, append([]string{"rebuild"}, required...)...)
	return err
}

// bundlerOf returns the package in whose tarball a package came, which is most often itself.
func (n npm) bundlerOf(pin observation.Pin) observation.Pin {
	bundler := pin
	for _, other := range n.Tree.Pins {
		holds := strings.HasPrefix(pin.Place, other.Place+"/") && other.Lock != nil && !other.Lock.InBundle
		nearer := bundler.Place == pin.Place || len(other.Place) > len(bundler.Place)
		if pin.Lock.InBundle && holds && nearer {
			bundler = other
		}
	}
	return bundler
}

// projectFolder returns what npm takes for the working project.
func projectFolder() string {
	folders := upwards()
	for _, dir := range folders {
		if exists(filepath.Join(dir, "package.json")) || exists(filepath.Join(dir, "node_modules")) {
			return dir
		}
	}
	return folders[0]
}

// upwards returns the working folder and those above it, nearest first.
func upwards() []string {
	dir, _ := os.Getwd() // without one there is no project
	folders := []string{cmp.Or(dir, "/")}
	for dir = folders[0]; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		folders = append(folders, filepath.Dir(dir))
	}
	return folders
}

func (n npm) start(files string) ([]string, environment, error) {
	file := n.programFile(files)
	if file == "" {
		return nil, nil, fmt.Errorf("the package has no program %.80q", n.Program)
	}
	// npx has the project's programs before the host's. Here they come last, and take the place of none.
	folders := append([]string{filepath.Join(files, "node_modules", ".bin")}, n.env.hostPath()...)
	folders = append(folders, filepath.Dir(n.node))
	for _, folder := range filepath.SplitList(n.env.get("PATH")) {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	working := upwards()
	for _, dir := range working {
		folders = append(folders, filepath.Join(dir, "node_modules", ".bin"))
	}
	node, _ := filepath.EvalSymlinks(n.node)
	installer, _ := filepath.EvalSymlinks(n.installer)
	env := n.env.withPath(folders...).with(
		"INIT_CWD="+working[0], "npm_config_local_prefix="+projectFolder(),
		"npm_package_json="+filepath.Join(working[0], "package.json"),
		"NODE="+node, "npm_node_execpath="+node, "npm_execpath="+installer,
		"npm_command=exec", "npm_lifecycle_event=npx", "npm_lifecycle_script="+n.Program,
	)
	return append(n.interpreter(file), file), env, nil
}

// programFile returns the path by which the program is started, or "". As under npx and in a
// probe, that is its link in .bin, even if a dependency's program of the same name has taken that.
func (n npm) programFile(files string) string {
	within := func(name string) string { return filepath.Join(files, n.own.Place, path.Clean("/"+name)) }
	link := filepath.Join(files, "node_modules", ".bin", path.Base(n.Program))
	candidates := []string{link, within(n.Program)} // a package with no program was probed by its main file
	if n.own.Lock != nil && n.own.Lock.Bin[path.Base(n.Program)] != "" {
		candidates[1] = within(n.own.Lock.Bin[path.Base(n.Program)])
	}
	for _, file := range candidates {
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return file
		}
	}
	return ""
}

// interpreter returns the words that come before a program: none for one that starts by itself,
// and otherwise the host's Node, which no node in the tree or the project can stand in for.
func (n npm) interpreter(file string) []string {
	start := head(file)
	line, _, _ := strings.Cut(start, "\n")
	words := strings.Fields(line)
	var flags []string
	if isProgram(start) {
		at := slices.IndexFunc(words, func(word string) bool { return path.Base(strings.TrimPrefix(word, "#!")) == "node" })
		if at < 0 || !strings.HasPrefix(line, "#!") {
			return nil
		}
		flags = words[at+1:]
	}
	if bun := n.besideLauncher("bun"); bun != "" && slices.Contains(n.Flags, "--bun") {
		return []string{bun}
	}
	return append([]string{n.node}, flags...)
}

// launcherCopies looks in npx's cache, where each spelling of the package has an install of its own.
func (n npm) launcherCopies() (copies []launcherCopy) {
	cache := cmp.Or(n.settings()["cache"], filepath.Join(n.env.get("HOME"), ".npm"))
	for _, name := range glob(cache, "_npx/*/package.json") {
		var project struct{ Dependencies map[string]string }
		dir := filepath.Join(cache, path.Dir(name))
		text, _ := os.ReadFile(filepath.Join(cache, name)) // then it names no package
		if json.Unmarshal(text, &project) != nil || project.Dependencies[n.own.Name] == "" {
			continue
		}
		if last, err := os.Stat(filepath.Join(dir, "node_modules", ".package-lock.json")); err == nil {
			copies = append(copies, launcherCopy{dir, []string{"node_modules/" + n.own.Name}, last.ModTime()})
		}
	}
	return copies
}

// settings returns npm's, as they are for the launch.
func (n npm) settings() npmrc.Settings {
	flags := npmrc.Settings{}
	for _, word := range n.Flags {
		key, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		flags[key] = cmp.Or(value, "true")
	}
	node, _ := filepath.EvalSymlinks(n.node) // it has just been found
	return npmrc.Load(npmrc.Sources{
		Env: n.env, NodePrefix: filepath.Dir(filepath.Dir(node)), Project: projectFolder(), Flags: flags,
	})
}
