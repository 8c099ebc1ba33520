package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Claude Code keeps its plugins in one folder, with an index. A plugin declares servers in its
// .mcp.json, in its manifest, or in its entry in the marketplace that it came from.
const (
	pluginIndex    = "installed_plugins.json"
	pluginFolder   = ".claude-plugin"
	pluginManifest = pluginFolder + "/plugin.json"
	pluginServers  = ".mcp.json"
	claudeCode     = "Claude Code"
)

// plugin is one that is installed.
type plugin struct {
	name, marketplace string
	// root is its folder, and project is set if it is installed for one project alone.
	root, project string
}

// jsonFile is a file and its content, which does not exist if the file does not.
type jsonFile struct {
	path string
	text []byte
	observation.Value
}

func readOptional(path string) (jsonFile, error) {
	f := jsonFile{path: path}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	var err error
	if f.text, err = textfile.Read(path, mostBytes); err != nil {
		return f, err
	}
	if f.Value, err = parse(path, f.text); err != nil {
		return f, fmt.Errorf("%s: %w", path, err)
	}
	f.Value = f.LastOfRepeats()
	return f, nil
}

// readPlugins returns the servers of the plugins that are installed in a folder.
func readPlugins(dir string) (servers []Server, _ error) {
	plugins, err := installedIn(dir)
	known, unreadable := readOptional(filepath.Join(dir, "known_marketplaces.json"))
	failures, marketplaces := []error{err, unreadable}, map[string]marketplace{}
	for _, p := range append(plugins, syncedIn(dir)...) {
		if _, read := marketplaces[p.marketplace]; !read {
			marketplaces[p.marketplace], err = readMarketplace(dir, p.marketplace, known.Get(p.marketplace))
			failures = append(failures, err)
		}
		m := marketplaces[p.marketplace]
		p.root = cmp.Or(m.inPlace(p.name), p.root)
		found, err := p.entries(m.jsonFile, filepath.Dir(dir))
		servers, failures = append(servers, found...), append(failures, err)
	}
	return servers, errors.Join(failures...)
}

// readLoosePlugin returns the servers of a plugin that is loaded from its own folder, such as one among the skills.
func readLoosePlugin(root string) ([]Server, error) {
	manifest, _ := readOptional(filepath.Join(root, pluginManifest)) // reading its servers reports that
	p := plugin{name: cmp.Or(manifest.Get("name").Str(), filepath.Base(root)), marketplace: "skills-dir", root: root}
	return p.entries(jsonFile{}, filepath.Join(root, "../.."))
}

// entries returns a plugin's servers as Claude Code's own. home is the folder of the user's settings.
func (p plugin) entries(marketplace jsonFile, home string) ([]Server, error) {
	servers, err := p.servers(marketplace)
	disabled := len(servers) > 0 && p.disabled(home)
	for i := range servers {
		s := &servers[i]
		s.Client, s.Project, s.pluginRoot, s.Disabled = claudeCode, p.project, p.root, s.Disabled || disabled
	}
	return servers, err
}

// marketplace is a list of plugins. folder is set if it was added from a path on this host.
type marketplace struct {
	jsonFile
	folder string
}

// readMarketplace takes its entry among the known marketplaces, which says where it is.
func readMarketplace(dir, name string, known observation.Value) (m marketplace, err error) {
	const listing = pluginFolder + "/marketplace.json"
	file := filepath.Join(dir, "marketplaces", filepath.Base(name), listing)
	source := known.Get("source")
	path := from(dir, source.Get("path").Str())
	switch source.Get("source").Str() {
	case "directory":
		m.folder, file = path, filepath.Join(path, listing)
	case "file":
		m.folder, file = strings.TrimSuffix(filepath.Dir(path), pluginFolder), path
	}
	m.jsonFile, err = readOptional(file)
	return m, err
}

// inPlace returns the folder of a plugin that is loaded from the marketplace's own, and not from its copy, or "".
func (m marketplace) inPlace(name string) string {
	for _, entry := range m.Get("plugins").Items {
		source := entry.Get("source").Str()
		if m.folder == "" || entry.Get("name").Str() != name || !filepath.IsLocal(source) {
			continue
		}
		root := filepath.Join(m.folder, source)
		if _, err := os.Stat(root); err == nil {
			return root
		}
	}
	return ""
}

// syncedIn returns the plugins that come from the user's account, which the index leaves out.
func syncedIn(dir string) (plugins []plugin) {
	for _, root := range pathsUnder([]string{dir}, "synced/*/*") {
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			plugins = append(plugins, plugin{name: filepath.Base(root), marketplace: "synced", root: root})
		}
	}
	return plugins
}

// installedIn goes by the index, since the cache also holds releases that have been replaced.
func installedIn(dir string) (plugins []plugin, _ error) {
	index, err := readOptional(filepath.Join(dir, pluginIndex))
	switch {
	case err != nil:
		return nil, err
	case !index.Exists():
		return cachedIn(dir)
	case index.Get("plugins").Type != observation.Object:
		return nil, fmt.Errorf("%s: %w: expected plugins", index.path, ErrLayout)
	}
	for _, m := range index.Get("plugins").Members {
		name, marketplace, _ := strings.Cut(m.Key, "@")
		installs := m.Value.Items
		if m.Value.Type == observation.Object {
			installs = []observation.Value{m.Value} // the index's first version has one install of each
		}
		for _, install := range installs {
			cached := filepath.Join("cache", marketplace, name, install.Get("version").Str())
			root := from(dir, cmp.Or(install.Get("installPath").Str(), cached))
			// A home may have been moved since the path was written.
			if _, err := os.Stat(root); err != nil {
				root = filepath.Join(dir, cached)
			}
			plugins = append(plugins, plugin{name, marketplace, root, install.Get("projectPath").Str()})
		}
	}
	return plugins, nil
}

func cachedIn(dir string) (plugins []plugin, _ error) {
	if _, known := placeOf(dir); !known {
		return nil, fmt.Errorf("%s is a folder, and not Claude Code's folder of plugins", dir)
	}
	releases, _ := fs.Glob(os.DirFS(dir), "cache/*/*/*") // the pattern is valid
	for _, release := range releases {
		parts, root := strings.Split(release, "/"), filepath.Join(dir, release)
		if _, err := os.Stat(filepath.Join(root, ".orphaned_at")); errors.Is(err, fs.ErrNotExist) {
			plugins = append(plugins, plugin{name: parts[2], marketplace: parts[1], root: root})
		}
	}
	return plugins, nil
}

// disabled holds if the settings that decide say so. home is the folder of the user's own.
func (p plugin) disabled(home string) bool {
	project := filepath.Join(cmp.Or(p.project, "."), ".claude")
	var said []observation.Value
	for _, file := range []string{project + "/settings.local.json", project + "/settings.json", home + "/settings.json"} {
		settings, _ := readOptional(file) // then the plugin is scanned
		said = append(said, settings.Get("enabledPlugins").Get(p.name+"@"+p.marketplace))
	}
	// A user's plugin that one project turns off still runs in the others.
	if p.project == "" && said[len(said)-1].BoolOr(true) {
		return false
	}
	at := slices.IndexFunc(said, observation.Value.Exists)
	return at >= 0 && !said[at].BoolOr(true)
}

func (p plugin) servers(marketplace jsonFile) (servers []Server, err error) {
	own := filepath.Join(p.root, pluginServers)
	if _, missing := os.Stat(own); !errors.Is(missing, fs.ErrNotExist) {
		servers, err = readFile(own)
	}
	declared, failure := readPluginManifest(p.root)
	servers, err = append(servers, declared...), errors.Join(err, failure)
	for _, entry := range marketplace.Get("plugins").Items {
		if entry.Get("name").Str() == p.name {
			declared, failure = declaredIn(marketplace, entry.Get("mcpServers"), p.root)
			servers, err = append(servers, declared...), errors.Join(err, failure)
		}
	}
	// A plugin may declare one server in several of those places.
	seen := map[string]bool{}
	return slices.DeleteFunc(servers, func(s Server) bool {
		key := s.Name + s.entry.String()
		repeated := seen[key]
		seen[key] = true
		return repeated
	}), err
}

// readPluginManifest returns the servers that a plugin declares besides those in its .mcp.json.
func readPluginManifest(root string) ([]Server, error) {
	manifest, err := readOptional(filepath.Join(root, pluginManifest))
	if err != nil {
		return nil, err
	}
	return declaredIn(manifest, manifest.Get("mcpServers"), root)
}

var bundleExtensions = []string{".mcpb", ".dxt"}

// declaredIn reads a plugin's mcpServers: a table, the path of a file or a bundle, or a list of those.
func declaredIn(f jsonFile, declared observation.Value, root string) (servers []Server, err error) {
	like := Server{Source: f.path, Client: claudeCode, pluginRoot: root}
	for _, item := range append([]observation.Value{declared}, declared.Items...) {
		var (
			found   []Server
			failure error
		)
		switch name := filepath.Clean(strings.TrimPrefix(item.Str(), "${CLAUDE_PLUGIN_ROOT}/")); {
		case item.Type == observation.Object:
			found, failure = serversIn([]table{{key: "mcpServers", value: item}}, like, f.text)
		case item.Type != observation.String || name == pluginServers:
		case slices.Contains(bundleExtensions, filepath.Ext(name)) || isURL(item.Str()):
			bundle := like
			bundle.Name, _, _ = strings.Cut(filepath.Base(name), "?")
			bundle.Unmapped = unmapped("Probe that file with `mcpsonde probe`.", "it is a bundle that a plugin brings")
			found = []Server{bundle}
		case !filepath.IsLocal(name):
			failure = errors.New("its mcpServers names a file outside the plugin")
		default:
			found, failure = readFile(filepath.Join(root, name))
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.path, failure))
		}
		for _, s := range found {
			s.Client, s.pluginRoot = claudeCode, root
			servers = append(servers, s)
		}
	}
	return servers, err
}
