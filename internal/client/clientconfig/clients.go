// Package clientconfig reads the configuration of MCP clients and maps each
// server in it to something that can be probed. Begin with [Find] and [Read].
//
// A configuration may come from a repository that somebody else wrote. Nothing
// in it is run, no variable in it is looked up, and no secret in it is handed to
// a package or put in a message.
package clientconfig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// place is where a client keeps servers. A path starts at the home folder (~),
// the folder for applications' settings (APP), XDG's (XDG), the project (.), the
// root, or where a variable ($NAME) points. A * stands for any name.
type place struct {
	client, path string
	// shared marks a file of general settings, which need not name any server.
	shared bool
}

var places = []place{
	{"Claude Desktop", "APP/Claude/claude_desktop_config.json", true},
	{"Claude Code", "~/.claude.json", true},
	{"Claude Code", "$CLAUDE_CONFIG_DIR/.claude.json", true},
	{"Claude Code", "./.mcp.json", false},
	{"Claude Code", "./" + pluginManifest, true},
	{"Claude Code", "~/.claude/plugins", false},
	{"Claude Code", "$CLAUDE_CONFIG_DIR/plugins", false},
	{"Claude Code", "$CLAUDE_CODE_PLUGIN_CACHE_DIR", false},
	{"Claude Code", "$CLAUDE_CODE_PLUGIN_SEED_DIR", false},
	{"Claude Code", "./" + pluginIndex, false},
	{"Claude Code", "~/.claude/skills/*/" + pluginFolder, false},
	{"Claude Code", "./.claude/skills/*/" + pluginFolder, false},
	{"Claude Code", "$CLAUDE_CONFIG_DIR/skills/*/" + pluginFolder, false},
	{"Claude Code", "$CLAUDE_CODE_PLUGIN_DIRS/" + pluginFolder, false},
	{"Claude Code", "/etc/claude-code/managed-mcp.json", false},
	{"Claude Code", "/Library/Application Support/ClaudeCode/managed-mcp.json", false},
	{"Cursor", "~/.cursor/mcp.json", false},
	{"Cursor", "./.cursor/mcp.json", false},
	{"VS Code", "APP/Code/User/mcp.json", false},
	{"VS Code", "APP/Code/User/settings.json", true},
	{"VS Code", "./.vscode/mcp.json", false},
	{"Windsurf", "~/.codeium/windsurf/mcp_config.json", false},
	{"Windsurf", "XDG/devin/mcp_config.json", false},
	{"Windsurf", "./.devin/mcp_config.json", false},
	{"Codex", "~/.codex/config.toml", true},
	{"Codex", "$CODEX_HOME/config.toml", true},
	{"Codex", "./.codex/config.toml", true},
	{"Gemini CLI", "~/.gemini/settings.json", true},
	{"Gemini CLI", "./.gemini/settings.json", true},
	{"Zed", "XDG/zed/settings.json", true},
	{"Zed", "./.zed/settings.json", true},
	{"Goose", "XDG/goose/config.yaml", true},
	{"Cline", "~/.cline/data/settings/cline_mcp_settings.json", false},
	{"Cline", "APP/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json", false},
	{"Copilot CLI", "~/.copilot/mcp-config.json", false},
	{"Copilot CLI", "$COPILOT_HOME/mcp-config.json", false},
	{"Copilot CLI", "XDG/.copilot/mcp-config.json", false},
	{"Copilot CLI", "./.github/mcp.json", false},
	{"opencode", "XDG/opencode/opencode.json", true},
	{"opencode", "XDG/opencode/opencode.jsonc", true},
	{"opencode", "$OPENCODE_CONFIG", true},
	{"opencode", "$OPENCODE_CONFIG_DIR/opencode.json", true},
	{"opencode", "$OPENCODE_CONFIG_DIR/opencode.jsonc", true},
	{"opencode", "./opencode.json", true},
	{"opencode", "./opencode.jsonc", true},
	{"opencode", "./.opencode/opencode.json", true},
	{"opencode", "./.opencode/opencode.jsonc", true},
}

// Roots are the folders that configuration is looked for under. An empty one is
// passed over.
type Roots struct {
	Home, XDGConfig, Project, System string
	// Moved is set to look also where the clients' own variables point.
	Moved bool
}

// UsualRoots returns those of this user and working directory.
func UsualRoots() Roots {
	return Roots{Home: os.Getenv("HOME"), XDGConfig: os.Getenv("XDG_CONFIG_HOME"), Project: ".", System: "/",
		Moved: true}
}

// Find returns the clients' configuration files and folders of plugins that exist. One that
// cannot even be looked at is included, so that reading it reports the cause.
func Find(r Roots) []string {
	under := func(base string, rest ...string) []string {
		if base == "" {
			return nil
		}
		return []string{filepath.Join(base, filepath.Join(rest...))}
	}
	xdg := append(under(r.XDGConfig), under(r.Home, ".config")...)
	bases := map[string][]string{
		"~": under(r.Home), ".": under(r.Project), "": under(r.System), "XDG": xdg,
		"APP": slices.Concat(xdg, under(r.Home, "Library", "Application Support"), under(r.Home, "AppData", "Roaming")),
	}
	var found []string
	var seen []fs.FileInfo
	for _, p := range places {
		root, rest, _ := strings.Cut(p.path, "/")
		if variable, moved := strings.CutPrefix(root, "$"); moved && r.Moved {
			bases[root] = pointedToBy(variable)
		}
		for _, path := range pathsUnder(bases[root], rest) {
			info, err := os.Stat(path)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) ||
				slices.ContainsFunc(seen, func(s fs.FileInfo) bool { return os.SameFile(s, info) }) {
				continue
			}
			found, seen = append(found, path), append(seen, info)
		}
	}
	return found
}

func pathsUnder(bases []string, pattern string) (paths []string) {
	for _, base := range bases {
		names := []string{pattern}
		if strings.Contains(pattern, "*") {
			names, _ = fs.Glob(os.DirFS(base), pattern) // the pattern is valid
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(base, name))
		}
	}
	return paths
}

// listVariables may each name several folders, as PATH does.
var listVariables = []string{"CLAUDE_CODE_PLUGIN_DIRS", "CLAUDE_CODE_PLUGIN_SEED_DIR"}

func pointedToBy(variable string) []string {
	paths := []string{os.Getenv(variable)}
	if slices.Contains(listVariables, variable) {
		paths = filepath.SplitList(paths[0])
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// placeOf tells whose file a path is, by how it ends or by a variable that points to it.
func placeOf(path string) (place, bool) {
	abs, _ := filepath.Abs(path) // without it the file is merely nobody's
	for _, p := range places {
		root, rest, _ := strings.Cut(p.path, "/")
		variable, moved := strings.CutPrefix(root, "$")
		if !moved && strings.HasSuffix(abs, "/"+rest) {
			return p, true
		}
		for _, base := range pointedToBy(variable) {
			if there, _ := filepath.Abs(filepath.Join(base, rest)); moved && there == abs {
				return p, true
			}
		}
	}
	return place{}, false
}
