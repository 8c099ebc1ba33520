package clientconfig

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

func TestLocalEntriesKeepTheirProgramAndLoseTheirSecrets(t *testing.T) {
	t.Setenv("HOME", "/home/someone")
	for entry, want := range map[string]string{
		`"command": "node ~/s/index.js --token abc --config conf.json"`:  "DIR node /home/someone/s/index.js --token § --config conf.json",
		`"command": "python3 -u -m my_server.Main S3cr3t", "cwd": "sub"`: "DIR/sub python3 -u -m my_server.Main §",
		`"command": "uv --directory /srv/A run Serve2 --key abc"`:        "DIR uv --directory /srv/A run Serve2 --key §",
		`"command": "uv run --with mcp[cli] mcp run /srv/a.py Xy9"`:      "DIR uv run --with mcp[cli] mcp run /srv/a.py §",
		`"command": "env A=b ./Server Xy9"`:                              "DIR ./Server §",
		`"command": "npx -y tsx src/index.ts"`:                           "DIR npx -y tsx src/index.ts",
		`"command": "node", "args": ["a.js"], "cwd": "missing"`:          "unmapped",
		`"command": "sh", "args": ["-c", "a | b"]`:                       "unmapped",
	} {
		dir := fixture.Write(t, map[string]string{
			".cursor/mcp.json": `{"mcpServers": {"a": {` + entry + `}}}`, "conf.json": "", "sub/x": "",
		})
		servers, err := Read(filepath.Join(dir, ".cursor/mcp.json"))
		if err != nil || servers[0].Unmapped == nil {
			t.Fatalf("%s is mapped unasked: %v", entry, err)
		}
		got := "unmapped"
		if s := servers[0].AsProgram(); s.Unmapped == nil {
			got = s.Request.Target.String() + " " + strings.Join(s.Request.Args, " ")
		}
		got = strings.NewReplacer("run:"+dir, "DIR", config.Placeholder, "§").Replace(got)
		if got != want {
			t.Errorf("%s gives %s", entry, got)
		}
	}
}
