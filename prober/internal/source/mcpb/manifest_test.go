package mcpb

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func FuzzManifest(f *testing.F) {
	f.Add(`{"name": "a", "server": {"type": "binary"}}`)
	f.Add(`{"name": "a", "server": {"type": "node", "mcp_config": {"command": "\u0000"}}}`)
	f.Add(`{"name": "a", "user_config": {"k": {"default": [[], "${HOME}", 1]}},
		"server": {"type": "uv", "entry_point": "${user_config.k}", "mcp_config": {"command": "uv", "args": ["${user_config.x}"], "env": {"=": "", "A": "${"}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := readManifest(fstest.MapFS{"manifest.json": {Data: []byte(text)}})
		if err != nil {
			return
		}
		// A sandbox would refuse either as our own mistake.
		l := m.launch("node")
		if len(l.args) == 0 || strings.ContainsRune(strings.Join(slices.Concat(l.args, l.env), ""), 0) {
			t.Errorf("launch %+v", l)
		}
	})
}
