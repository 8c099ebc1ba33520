package guard

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

// environment is a list of NAME=VALUE, in which a later one wins.
type environment []string

// get ignores case, as npm does.
func (e environment) get(name string) string {
	for _, pair := range slices.Backward(e) {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

func (e environment) without(unwanted func(upperName string) bool) environment {
	return slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return unwanted(strings.ToUpper(name))
	})
}

func (e environment) with(name, value string) environment {
	return append(e.without(func(other string) bool { return other == strings.ToUpper(name) }), name+"="+value)
}

// forServer leaves out the guard's own variables, of which its token is one.
func (e environment) forServer() environment {
	return e.without(func(name string) bool { return strings.HasPrefix(name, "MCPSONDE_") })
}

// loadedCode refuses a variable that would run other code. A container gets none of them unasked.
func (e environment) loadedCode(l *clientconfig.Launch) error {
	for _, pair := range e {
		name, value, _ := strings.Cut(pair, "=")
		if value != "" && l.LoadsCode(name) {
			return fmt.Errorf("%s is set, and could load code that was not probed", name)
		}
	}
	return nil
}

// heldTo returns the variables that make the launcher install what was probed, or
// says which setting would have it install something else.
func (e environment) heldTo(origin permit.Origin, l *clientconfig.Launch) (environment, error) {
	for _, registry := range l.Registries {
		if err := mustBe(origin.Registry, registry, "the command"); err != nil {
			return nil, err
		}
	}
	before := ""
	if !origin.ResolvedAt.IsZero() {
		before = origin.ResolvedAt.UTC().Format("2006-01-02T15:04:05.000Z")
	}
	var err error
	switch l.Target.Kind() {
	case prober.KindNPM:
		if e, err = e.npmRegistry(origin, l); before != "" {
			e = e.with("npm_config_before", before)
		}
	case prober.KindPyPI:
		if e, err = e.pythonIndex(origin, l); before != "" {
			e = e.with("UV_EXCLUDE_NEWER", before)
		}
	default:
	}
	return e, err
}

// mustBe compares a registry that is named somewhere with the one that was probed.
func mustBe(probed, named, where string) error {
	switch {
	case named == "" || probed != "" && addressOf(named) == addressOf(probed):
		return nil
	case probed == "":
		return fmt.Errorf("%s names a registry, and the evidence is too old to say which one was probed", where)
	}
	return fmt.Errorf("%s names the registry %s, while the package was probed from %s", where, addressOf(named), probed)
}

// addressOf spells a registry as evidence does, which is without its secrets.
func addressOf(registry string) string {
	// uv lets an index be given a name, as NAME=URL.
	if name, address, named := strings.Cut(registry, "="); named && !strings.Contains(name, ":") {
		registry = address
	}
	u, err := url.Parse(strings.TrimSuffix(registry, "/") + "/")
	if err == nil && u.Host != "" {
		u.User = nil
		if t, err := prober.ParseTarget(u.String()); err == nil && t.Kind() == prober.KindRemote {
			return strings.TrimSuffix(t.Server(), "/")
		}
	}
	return "(not an http URL)"
}

// upwards returns the files of a name in the working folder and those above it, nearest first.
func upwards(name string) (files []string) {
	dir, err := os.Getwd()
	for last := ""; err == nil && dir != last; last, dir = dir, filepath.Dir(dir) {
		files = append(files, filepath.Join(dir, name))
	}
	return files
}

func readSettings(file string) string {
	text, _ := textfile.Read(file, 64<<20) // a launcher too passes over a file that it cannot read
	return string(text)
}

// setting is a value and where it was found.
type setting struct{ value, where string }

// npmSettings reads the variables and files of npm's that can name a registry. The first to set a key wins.
func (e environment) npmSettings() map[string]setting {
	found := map[string]setting{}
	for _, pair := range slices.Backward(e) {
		name, value, _ := strings.Cut(pair, "=")
		key, ofNPM := strings.CutPrefix(strings.ToLower(name), "npm_config_")
		if key = strings.ReplaceAll(key, "_", "-"); ofNPM && value != "" && found[key].value == "" {
			found[key] = setting{value, name}
		}
	}
	user := cmp.Or(found["userconfig"].value, filepath.Join(e.get("HOME"), ".npmrc"))
	add := func(own map[string]setting) {
		for key, s := range own {
			found[key] = cmp.Or(found[key], s)
		}
	}
	for _, file := range append(upwards(".npmrc"), user) {
		add(e.npmrc(file))
	}
	add(e.npmrc(found["globalconfig"].value))
	if found["globalconfig"].value == "" {
		host := e.npmrc(filepath.Join(cmp.Or(found["prefix"].value, e.get("PREFIX"), nodePrefix()), "etc", "npmrc"))
		delete(host, "registry") // the host's default gives way to the one that was probed
		add(host)
	}
	return found
}

// nodePrefix is the folder that Node is installed under, or "/".
func nodePrefix() string {
	node, _ := exec.LookPath("node") // then npm will not start either
	node, _ = filepath.EvalSymlinks(node)
	return filepath.Join("/", node, "..", "..")
}

// npmrc reads one file, up to its first section. npm takes nothing in a section for a setting.
func (e environment) npmrc(file string) map[string]setting {
	own := map[string]setting{}
	for line := range strings.Lines(strings.ReplaceAll(readSettings(file), "\r", "\n")) {
		if name, rest, closed := strings.Cut(line, "]"); strings.HasPrefix(name, "[") && closed &&
			strings.TrimSpace(rest) == "" {
			break
		}
		key, value, _ := strings.Cut(line, "=")
		value, _, _ = strings.Cut(strings.ReplaceAll(value, " #", " ;"), " ;")
		key = strings.TrimSuffix(os.Expand(strings.Trim(key, " \t\"'"), e.get), "[]")
		own[key] = setting{os.Expand(strings.Trim(value, " \t\n\"'"), e.get), file}
	}
	return own
}

func (e environment) npmRegistry(origin permit.Origin, l *clientconfig.Launch) (environment, error) {
	settings := e.npmSettings()
	for key, s := range settings {
		if s.value != "" && clientconfig.LoadsCode("npm_config_"+key) {
			return nil, fmt.Errorf("%s sets %s, which could load code that was not probed", s.where, key)
		}
	}
	scope, _, _ := strings.Cut(strings.TrimPrefix(l.Target.Server(), "npm:"), "/")
	general, scoped := settings["registry"], settings[scope+":registry"]
	if origin.Registry == "" && !strings.HasPrefix(strings.ToLower(general.where), "npm_config_") {
		return e, nil // a host's own files are all that old evidence can be taken to share
	}
	if len(l.Registries) > 0 {
		general = setting{} // the flag wins, and has been checked
	}
	if origin.ScopeRegistry != "" && scoped.value == "" {
		return nil, fmt.Errorf("it was probed from %s, which npm is not set to use for %s", origin.ScopeRegistry, scope)
	}
	err := cmp.Or(mustBe(origin.Registry, general.value, general.where),
		mustBe(cmp.Or(origin.ScopeRegistry, origin.Registry), scoped.value, scoped.where))
	// Naming it again outranks any file that was not read here.
	registry := cmp.Or(general.value, origin.Registry)
	if strings.HasPrefix(scope, "@") && registry != "" {
		e = e.with("npm_config_"+scope+":registry", cmp.Or(scoped.value, registry))
	}
	if own := ownRegistryVariables[l.Launcher()]; own != "" {
		err = cmp.Or(err, mustBe(origin.Registry, e.get(own), own))
		e = e.with(own, cmp.Or(e.get(own), registry))
	}
	return e.with("npm_config_registry", registry), err
}

// ownRegistryVariables are those that other launchers read in place of npm's.
var ownRegistryVariables = map[string]string{
	"bun": "BUN_CONFIG_REGISTRY", "bunx": "BUN_CONFIG_REGISTRY", "yarn": "YARN_NPM_REGISTRY_SERVER",
	"pnpm": "pnpm_config_registry", "pnpx": "pnpm_config_registry",
}

// uvSettings is the part of uv.toml that names indexes.
type uvSettings struct {
	IndexURL string                 `toml:"index-url"`
	Extra    []string               `toml:"extra-index-url"`
	Links    []string               `toml:"find-links"`
	Indexes  []struct{ URL string } `toml:"index"`
}

func (e environment) pythonIndex(origin permit.Origin, l *clientconfig.Launch) (environment, error) {
	var named []setting
	variables := "UV_DEFAULT_INDEX UV_INDEX_URL UV_INDEX UV_EXTRA_INDEX_URL"
	// uv reads no project's settings for a tool.
	home := cmp.Or(e.get("XDG_CONFIG_HOME"), filepath.Join(e.get("HOME"), ".config"))
	files := []string{e.get("UV_CONFIG_FILE"), filepath.Join(home, "uv", "uv.toml"), "/etc/uv/uv.toml"}
	for _, dir := range filepath.SplitList(cmp.Or(e.get("XDG_CONFIG_DIRS"), "/etc/xdg")) {
		files = append(files, filepath.Join(dir, "uv", "uv.toml"))
	}
	if l.Launcher() == "pipx" {
		variables, files = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL "+variables, nil
	}
	for name := range strings.FieldsSeq(variables) {
		for address := range strings.FieldsSeq(e.get(name)) {
			named = append(named, setting{address, name})
		}
	}
	for _, file := range files {
		var s uvSettings
		if toml.Unmarshal([]byte(readSettings(file)), &s) != nil || origin.Registry == "" {
			continue // uv will say what is wrong with it
		}
		for _, index := range s.Indexes {
			s.Extra = append(s.Extra, index.URL)
		}
		for _, address := range slices.Concat(s.Extra, s.Links, []string{s.IndexURL}) {
			if address != "" {
				named = append(named, setting{address, file})
			}
		}
	}
	for _, s := range named {
		if err := mustBe(origin.Registry, s.value, s.where); err != nil {
			return nil, err
		}
	}
	if len(named)+len(l.Registries) == 0 && origin.Registry != "" {
		e = e.with("UV_DEFAULT_INDEX", origin.Registry).with("PIP_INDEX_URL", origin.Registry)
	}
	return e, nil
}
