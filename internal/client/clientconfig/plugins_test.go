package clientconfig

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheServersOfClaudeCodesPlugins(t *testing.T) {
	home := t.TempDir()
	plugins := filepath.Join(home, ".claude/plugins")
	table := func(name string) string {
		return fmt.Sprintf(`{%q: {"command": "npx", "args": ["%[1]s@1.0.0"]}}`, name)
	}
	for name, text := range map[string]string{
		pluginIndex: strings.ReplaceAll(`{"version": 2, "plugins": {
			"bare@m": [{"scope": "user", "installPath": "DIR/cache/m/bare/2"}],
			"mixed@m": [{"scope": "project", "projectPath": "/work", "installPath": "/moved", "version": "1"}],
			"off@m": {"installPath": "DIR/cache/m/off/1"},
			"listed@m": [{"installPath": "DIR/cache/m/listed/1"}],
			"broken@m": [{"installPath": "DIR/cache/m/broken/1"}]}}`, "DIR", plugins),
		"../settings.json":                   `{"enabledPlugins": {"bare@m": true, "off@m": false}}`,
		"cache/m/bare/1/.mcp.json":           table("replaced"),
		"cache/m/bare/2/.mcp.json":           table("bare"),
		"cache/m/bare/2/" + pluginManifest:   `{"mcpServers": ` + table("bare") + `}`,
		"cache/m/mixed/1/.mcp.json":          `{"mcpServers": {"own": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/s.js"]}}}`,
		"cache/m/mixed/1/" + pluginManifest:  `{"mcpServers": ["./.mcp.json", "./more.json", "b.mcpb", ` + table("inline") + `]}`,
		"cache/m/mixed/1/more.json":          `{"mcpServers": ` + table("more") + `}`,
		"cache/m/off/1/.mcp.json":            table("off"),
		"cache/m/listed/1/" + pluginManifest: `{"name": "listed"}`,
		"cache/m/broken/1/" + pluginManifest: `{"mcpServers": "../../bare/1/.mcp.json"}`,
		"marketplaces/m/other/.mcp.json":     table("uninstalled"),
		"marketplaces/m/.claude-plugin/marketplace.json": `{"plugins": [{"name": "listed", "mcpServers": ` + table("listed") +
			`}, {"name": "other", "mcpServers": ` + table("uninstalled") + `}]}`,
	} {
		write(t, filepath.Join(plugins, name), text)
	}
	found := Find(Roots{Home: home})
	if len(found) != 1 {
		t.Fatalf("found %q", found)
	}
	servers, err := Read(found[0])
	if err == nil || !strings.Contains(err.Error(), "outside the plugin") {
		t.Errorf("the broken plugin gives %v", err)
	}
	var got []string
	for _, s := range servers {
		line := fmt.Sprint(s.Name, " ", brief(s.AsProgram()), " ", s.Disabled, " ", s.Project)
		got = append(got, strings.TrimSpace(strings.ReplaceAll(line, plugins+"/cache/m/", "")))
	}
	if diff := cmp.Diff([]string{
		"bare npm:bare@1.0.0 false", "own run:mixed/1 node mixed/1/s.js false /work", "more npm:more@1.0.0 false /work",
		"b.mcpb unmapped false /work", "inline npm:inline@1.0.0 false /work", "off npm:off@1.0.0 true",
		"listed npm:listed@1.0.0 false",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWithNoIndexAPluginCountsUnlessItWasReplaced(t *testing.T) {
	plugins := filepath.Join(t.TempDir(), ".claude/plugins")
	write(t, plugins+"/cache/m/a/1/.orphaned_at", "1")
	for _, version := range []string{"1", "2"} {
		write(t, plugins+"/cache/m/a/"+version+"/.mcp.json", `{"a": {"command": "uvx a==`+version+`"}}`)
	}
	if servers, err := Read(plugins); err != nil || len(servers) != 1 || brief(servers[0]) != "pypi:a@2" {
		t.Errorf("it gives %+v, %v", servers, err)
	}
}

func TestPluginsThatAreNotLoadedFromTheCache(t *testing.T) {
	root := t.TempDir()
	t.Setenv("CLAUDE_CODE_PLUGIN_DIRS", root+"/absent:"+root+"/inline")
	t.Setenv("CLAUDE_CODE_PLUGIN_SEED_DIR", root+"/seed")
	const plugins = "home/.claude/plugins/"
	for folder, name := range map[string]string{
		plugins + "cache/own/edited/1": "stale", "own/edited": "edited", plugins + "synced/account/p": "synced",
		"home/.claude/skills/p": "personal", "home/.claude/skills/off": "off", "project/.claude/skills/p": "shared",
		"inline": "inline", "seed/cache/m/p/1": "seeded",
	} {
		write(t, filepath.Join(root, folder, pluginManifest), `{"name": "`+name+`"}`)
		write(t, filepath.Join(root, folder, pluginServers), `{"`+name+`": {"command": "npx a"}}`)
	}
	for path, text := range map[string]string{
		plugins + pluginIndex:                 `{"plugins": {"edited@own": [{"version": "1"}]}}`,
		plugins + "known_marketplaces.json":   `{"own": {"source": {"source": "directory", "path": "` + root + `/own"}}}`,
		"own/.claude-plugin/marketplace.json": `{"plugins": [{"name": "edited", "source": "./edited"}]}`,
		"home/.claude/settings.json":          `{"enabledPlugins": {"off@skills-dir": false}}`,
		"home/.claude/skills/plain/.mcp.json": `{"of-no-plugin": {"command": "npx a"}}`,
	} {
		write(t, filepath.Join(root, path), text)
	}
	disabled := map[string]bool{}
	for _, path := range Find(Roots{Home: root + "/home", Project: root + "/project", Moved: true}) {
		servers, err := Read(path)
		if err != nil {
			t.Error(err)
		}
		for _, s := range servers {
			disabled[s.Name] = s.Disabled
		}
	}
	if diff := cmp.Diff(map[string]bool{
		"edited": false, "synced": false, "personal": false, "off": true, "shared": false, "inline": false, "seeded": false,
	}, disabled); diff != "" {
		t.Error(diff)
	}
}
