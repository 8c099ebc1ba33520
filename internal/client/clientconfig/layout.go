package clientconfig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ErrLayout is wrapped by the error for a file in which no client would look for
// servers where they are, so that it cannot be said to have none.
var ErrLayout = errors.New("unrecognised layout")

const expected = "expected mcpServers, servers, mcp, context_servers, mcp_servers or Goose's extensions"

// Read returns the servers in a file, or in Claude Code's folder of plugins. Each entry is there,
// mapped or not. If only some of the plugins' files can be read, their servers come with the error.
func Read(path string) ([]Server, error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir() && filepath.Base(path) == pluginFolder:
		return readLoosePlugin(filepath.Dir(path))
	case err == nil && info.IsDir():
		return readPlugins(path)
	case err == nil && filepath.Base(path) == pluginIndex:
		return readPlugins(filepath.Dir(path))
	case err == nil && strings.HasSuffix("/"+path, "/"+pluginManifest):
		return readPluginManifest(filepath.Dir(filepath.Dir(path)))
	}
	return readFile(path)
}

func readFile(path string) ([]Server, error) {
	text, err := textfile.Read(path, mostBytes)
	if err != nil {
		return nil, err
	}
	servers, err := read(path, text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return servers, nil
}

func read(path string, text []byte) ([]Server, error) {
	at, known := placeOf(path)
	if len(bytes.TrimSpace(text)) == 0 {
		if known {
			return nil, nil // clients create their files empty
		}
		return nil, errors.New("the file is empty")
	}
	doc, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	tables := tablesIn(doc)
	if key := strayKey(doc, tables); key != "" {
		return nil, fmt.Errorf("%w: no client reads %.40q; %s", ErrLayout, key, expected)
	}
	if len(tables) == 0 && !mayLackServers(doc, at.shared) {
		return nil, fmt.Errorf("%w: %s", ErrLayout, expected)
	}
	return serversIn(tables, Server{Source: path, Client: at.client}, text)
}

// mayLackServers holds for an empty object, and for a file shared with other settings that mentions no servers.
func mayLackServers(doc observation.Value, shared bool) bool {
	if doc.Type != observation.Object {
		return false
	}
	return len(doc.Members) == 0 || shared && !mentionsServers(doc)
}

// serversIn maps the entries of a file's tables, each beginning as a copy of like.
func serversIn(tables []table, like Server, text []byte) (servers []Server, _ error) {
	lines := nameLines(text)
	for _, t := range tables {
		entries, err := t.entries()
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if err := textfile.UniqueKeys(e.Value, mostDepth); err != nil {
				return nil, fmt.Errorf("server %.60q: %w", e.Key, err)
			}
			s := like
			s.Name, s.Line, s.Project = e.Key, lines[e.Key], t.project
			if s.fill(e.Value) {
				servers = append(servers, s)
			}
		}
	}
	return servers, nil
}

// table is a set of named servers.
type table struct {
	key, project string
	value        observation.Value
}

// tablesIn returns a table that is given twice both times, so that no server is passed over.
func tablesIn(doc observation.Value) []table {
	var found []table
	for _, m := range doc.Members {
		switch m.Key {
		case "mcpServers", "servers", "mcp.servers", "context_servers", "mcp_servers", "amp.mcpServers":
			found = append(found, table{key: m.Key, value: m.Value})
		case "extensions":
			// Other clients have a setting of this name that holds no servers.
			if slices.ContainsFunc(m.Value.Members, func(e observation.Member) bool {
				return isEntry(e.Value) || e.Value.Get("type").Exists()
			}) {
				found = append(found, table{key: m.Key, value: m.Value})
			}
		case "mcp":
			direct := m.Value
			for _, inner := range m.Value.Members {
				if inner.Key == "servers" && !isEntry(inner.Value) {
					found, direct = append(found, table{key: m.Key, value: inner.Value}), direct.Without("servers")
				}
			}
			// Servers stand beside the client's other settings for MCP.
			if slices.ContainsFunc(direct.Members, func(e observation.Member) bool { return isEntry(e.Value) }) {
				direct.Members = slices.DeleteFunc(slices.Clone(direct.Members), func(e observation.Member) bool {
					return !isEntry(e.Value) && !e.Value.Get("type").Exists() && !e.Value.Get("enabled").Exists()
				})
				found = append(found, table{key: m.Key, value: direct})
			}
		case "settings", "customizations", "vscode":
			// A workspace's or a dev container's file holds the editor's settings.
			if !isEntry(m.Value) {
				found = append(found, slices.DeleteFunc(tablesIn(m.Value), func(t table) bool {
					return t.key == ""
				})...)
			}
		case "projects":
			for _, project := range m.Value.Members {
				for _, inner := range project.Value.Members {
					if inner.Key == "mcpServers" {
						found = append(found, table{inner.Key, project.Key, inner.Value})
					}
				}
			}
		}
	}
	// A plug-in's file is the table itself.
	if len(found) == 0 && len(doc.Members) > 0 && !slices.ContainsFunc(doc.Members, func(m observation.Member) bool {
		return !launches(m.Value)
	}) {
		return []table{{value: doc}}
	}
	return found
}

func (t table) entries() ([]observation.Member, error) {
	// JSON has no comments, so people write them as members.
	entries := slices.DeleteFunc(slices.Clone(t.value.Members), func(m observation.Member) bool {
		return m.Value.Type == observation.String && strings.IndexAny(m.Key, "/_$#") == 0
	})
	for _, item := range t.value.Items {
		entries = append(entries, observation.Member{Key: item.Get("name").Str(), Value: item})
	}
	nameless := t.value.Type == observation.Array && slices.ContainsFunc(entries, func(m observation.Member) bool {
		return m.Key == ""
	})
	if nameless || t.value.Text != "" || t.value.Type == observation.String {
		return nil, fmt.Errorf("%w: %s does not hold servers by name", ErrLayout, t.key)
	}
	return entries, nil
}

func isEntry(v observation.Value) bool {
	return first(v, commandKeys).Exists() || first(v, urlKeys).Exists()
}

var remoteTypes = []string{"http", "sse", "streamable-http", "streamableHttp"}

// launches is stricter than isEntry, for where a URL alone could be anything.
func launches(v observation.Value) bool {
	return v.Get("command").Exists() || isEntry(v) &&
		slices.Contains(remoteTypes, v.Get("type").Str())
}

// spellsServers holds for any spelling of "MCP servers".
func spellsServers(key string) bool {
	key = strings.NewReplacer("_", "", "-", "", " ", "", ".", "").Replace(strings.ToLower(key))
	return slices.Contains([]string{"mcp", "mcpserver", "mcpservers", "contextserver", "contextservers"}, key)
}

// strayKey finds a misspelt table, which a good one beside it must not hide.
func strayKey(doc observation.Value, tables []table) string {
	for _, m := range doc.Members {
		isRead := func(t table) bool { return t.key == m.Key }
		if spellsServers(m.Key) && !slices.ContainsFunc(tables, isRead) &&
			slices.ContainsFunc(m.Value.Members, func(e observation.Member) bool { return isEntry(e.Value) }) {
			return m.Key
		}
	}
	return ""
}

// mentionsServers looks at any depth for what seems to be a table of servers.
func mentionsServers(v observation.Value) bool {
	return slices.ContainsFunc(v.Members, func(m observation.Member) bool {
		holdsEntries := slices.ContainsFunc(m.Value.Items, isEntry) ||
			slices.ContainsFunc(m.Value.Members, func(e observation.Member) bool { return isEntry(e.Value) })
		key := strings.ToLower(m.Key)
		namesServers := strings.Contains(key, "mcp") || strings.HasSuffix(key, "servers") && !strings.Contains(key, "agent")
		return holdsEntries && namesServers || mentionsServers(m.Value)
	})
}
