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
	pluginManifest = ".claude-plugin/plugin.json"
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
	failures, marketplaces := []error{err}, map[string]jsonFile{}
	for _, p := range plugins {
		if _, read := marketplaces[p.marketplace]; !read {
			file := filepath.Join(dir, "marketplaces", filepath.Base(p.marketplace), ".claude-plugin/marketplace.json")
			marketplaces[p.marketplace], err = readOptional(file)
			failures = append(failures, err)
		}
		found, err := p.servers(marketplaces[p.marketplace])
		failures = append(failures, err)
		disabled := len(found) > 0 && p.disabled(filepath.Dir(dir))
		for _, s := range found {
			s.Client, s.Project, s.pluginRoot, s.Disabled = claudeCode, p.project, p.root, s.Disabled || disabled
			servers = append(servers, s)
		}
	}
	return servers, errors.Join(failures...)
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
