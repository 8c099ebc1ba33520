package clientconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// brief puts all that an entry was mapped to on one line.
func brief(s Server) string {
	if s.Unmapped != nil {
		return "unmapped"
	}
	r := s.Request
	parts := append([]string{r.Target.String() + s.Range}, r.Args...)
	for _, set := range []map[string]string{r.Env, r.Headers} {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			parts = append(parts, name+"="+set[name])
		}
	}
	if r.Program != "" {
		parts = append(parts, "bin:"+r.Program)
	}
	if s.Unpinned {
		parts = append(parts, "unpinned")
	}
	return strings.ReplaceAll(strings.Join(parts, " "), config.Placeholder, "P")
}

func one(t *testing.T, entry string) Server {
	t.Helper()
	servers, err := read("x.json", []byte(`{"mcpServers":{"s":`+entry+`}}`))
	if err != nil || len(servers) != 1 {
		t.Fatalf("%s gave %v, %v", entry, servers, err)
	}
	return servers[0]
}

func TestCommands(t *testing.T) {
	for line, want := range map[string]string{
		"npx|-y|@s/a@1.2.3|mcp|--port|80": "npm:@s/a@1.2.3 mcp --port 80",
		"npx|a@latest":                    "npm:a unpinned",
		"npx|a@next":                      "npm:a@next unpinned",
		"npx|a@^1.2":                      "npm:a^1.2 unpinned",
		"npx -y a@1.0.0":                  "npm:a@1.0.0",
		`C:\Program Files\nodejs\npx.cmd|--yes|a@1.0.0|C:\work`: "npm:a@1.0.0 /tmp",
		"npx|--package=a@1.0.0|--|other":                        "npm:a@1.0.0 bin:other",
		"pnpm|dlx|a@1.0.0|${workspaceFolder}|~/x.db":            "npm:a@1.0.0 /tmp /tmp/P.db",
		"cmd|/c|npx|-y|a@1.0.0":                                 "npm:a@1.0.0",
		"cmd.exe|/d|/C|npx -y a@1.0.0":                          "npm:a@1.0.0",
		"bash|-lc|API_KEY=abc exec npx a@1.0.0":                 "npm:a@1.0.0 API_KEY=P",
		"uvx|My_Tool":                                           "pypi:my-tool unpinned",
		"uvx|--python|3.12|a[cli]==1.0":                         "pypi:a[cli]@1.0",
		"uvx|--with|c>=1,<2,b[x,y]|-w|d|a@1":                    "pypi:a+b[x,y]+c>=1,<2+d@1",
		"uvx|--with-editable|../b|a":                            "unmapped",
		"uv|tool|run|--from|a>=1,<2|b|serve":                    "pypi:a>=1,<2 serve bin:b unpinned",
		"uvx|a@latest":                                          "pypi:a unpinned",
		"docker|run|-i|--rm|-e|TOKEN|-v|/a:/b|--network|host|r.test/a:1.2.3|stdio": "oci:r.test/a:1.2.3 stdio TOKEN=P",
		"podman|run|-it|--env=LOG_LEVEL=debug|--pull=always|mcp/a": "oci:mcp/a LOG_LEVEL=debug " +
			"unpinned",
		"npx|-y|mcp-remote@latest|https://a.test/mcp|--header|X-Team: blue": "https://a.test/mcp X-Team=blue",
		"npx|mcp-remote|https://a.test/mcp|--header|Authorization:${T}":     "https://a.test/mcp",
		"uvx|mcp-proxy|--transport|streamablehttp|https://a.test/":          "https://a.test/",

		"node|server.js": "unmapped", "uv|--directory|/a|run|b": "unmapped", "npx": "unmapped",
		"npx|tsx|src/index.ts": "unmapped",
		"npx|github:o/r":       "unmapped", "npx|o/r": "unmapped", "npx|./a": "unmapped", "npx|a@npm:b": "unmapped",
		"npx|${PKG}":                      "unmapped",
		"npx|--registry|https://r.test|a": "unmapped", "npx|-p|a|-p|b|c": "unmapped",
		"uvx|--from|git+https://g.test/a|a": "unmapped",
		"sh|-c|npx a && touch x":            "unmapped", "cmd|/c": "unmapped", "docker|exec|-i|a|b": "unmapped",
		"docker|run|--entrypoint|sh|a": "unmapped",

		"pnpm|--silent|--package=a@1.0.0|dlx|b": "npm:a@1.0.0 bin:b", "uv|--directory|/x|tool|run|a@1": "pypi:a@1",
		"docker|--context|c|run|a:1.2.3": "oci:a:1.2.3", "wsl|-d|Ubuntu|env|-i|uvx|a@1": "pypi:a@1",
		"npx|tsx|index.js": "unmapped", "npx|-p|a|node|-e|1": "unmapped", "uvx|mcp|run|server.py:app": "unmapped",
		"uvx|fastmcp|run|https://a.test/mcp":         "unmapped",
		"bash|start.sh|-c|npx a":                     "unmapped",
		"uvx|-P|b|--keyring-provider|subprocess|a@1": "pypi:a@1",
		"pnpm|dlx|--allow-build|b|a@1.0.0":           "npm:a@1.0.0",
		"uvx|--resolution|lowest|a":                  "unmapped", "uvx|-c|pins.txt|a": "unmapped", "uvx|-wb|a": "unmapped",
		"uvx|--exclude-newer=2025-01-01|a": "unmapped", "env|UV_OVERRIDE=o.txt|uvx|a": "unmapped",
		"npx|--tag|beta|a": "unmapped", "npx|-c|a": "unmapped", "npx|a@npm:b@1": "unmapped", "uvx|-f|x|a": "unmapped",
	} {
		words := strings.Split(line, "|")
		entry, _ := json.Marshal(map[string]any{"command": words[0], "args": words[1:]})
		if got := brief(one(t, string(entry))); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestVariablesAreNeverLookedUp(t *testing.T) {
	t.Setenv("T", "from-the-host")
	for entry, want := range map[string]string{
		`{"url":"https://a.test/mcp?key=${T}&v=2","headers":{"Authorization":"Bearer ${env:T}","A":"$T",` +
			`"B":"${file:/x}"}}`: "https://a.test/mcp?v=2",
		`{"url":"${BASE:-https://a.test}/mcp"}`: "https://a.test/mcp",
		`{"url":"https://${T}.a.test/"}`:        "unmapped",
		`{"url":"unix:///run/a.sock"}`:          "unmapped",
		`{"command":"npx a@1.0.0","args":["${file:/x}"],` +
			`"env":{"A_URL":"${env:T}"}}`: "npm:a@1.0.0 P A_URL=https://P.invalid/",
		`7`: "unmapped",
	} {
		if s := one(t, entry); brief(s) != want || len(s.Secrets) > 0 {
			t.Errorf("%s gave %s, with secrets in %v", entry, brief(s), s.Secrets)
		}
	}
}

func TestSecretsGoNowhere(t *testing.T) {
	for _, secret := range []string{"ghp" + "_" + strings.Repeat("Zx9Qw4", 6), "Tr0ub4dor&3x", "correct-horse"} {
		for entry, flagged := range map[string]string{
			`{"command":"npx","args":["a"],"env":{"API_TOKEN":"§"}}`:                   "env.API_TOKEN",
			`{"command":"npx","args":["a"],"env":{"THING":"§"}}`:                       "",
			`{"command":"npx","args":["a","--api-key","§"]}`:                           "args",
			`{"command":"npx","args":["a","--password=§"]}`:                            "args",
			`{"command":"npx","args":["a","-p","§"]}`:                                  "",
			`{"command":"npx","args":["a","postgres://app:§@db.corp/x"]}`:              "",
			`{"command":"npx","args":["a","{\"key\":\"§\"}"]}`:                         "args",
			`{"command":"npx","args":["a"],"env":{"AUTH_HEADER":"Bearer §"}}`:          "env.AUTH_HEADER",
			`{"command":"npx","args":["a"],"env":{"H":"{\"Cookie\":\"§\"}"}}`:          "env.H",
			`{"command":"docker","args":["run","-e","DB_PASSWORD=§","a"]}`:             "args",
			`{"command":"sh","args":["-c","npx a --token '§'"]}`:                       "args",
			`{"command":"node","args":["a.js"],"env":{"SECRET":"§"}}`:                  "env.SECRET",
			`{"command":"pipx","args":["run","--pip-args","-i https://§@i.test","a"]}`: "",
			`{"command":"uvx","args":["--from","git+https://§@g.test/a","a"]}`:         "",
			`{"command":{"path":"npx","args":["a"],"env":{"ACCESS_KEY":"§"}}}`:         "command.env.ACCESS_KEY",
			`{"source":"extension","settings":{"personal_access_token":"§"}}`:          "settings.personal_access_token",
			`{"url":"https://a.test/","headers":{"Authorization":"Bearer §"}}`:         "headers.Authorization",
			`{"url":"https://me:§@a.test/"}`:                                           "url",
		} {
			s := one(t, strings.ReplaceAll(entry, "§", secret))
			shown, _ := json.Marshal(s.List(policies.Default()))
			if all := fmt.Sprint(s.Request.Args, s.Request.Env, string(shown)); strings.Contains(all, secret[:9]) {
				t.Errorf("%s gave away its secret: %s", entry, all)
			}
			if flagged != "" && !slices.Contains(s.Secrets, flagged) {
				t.Errorf("%s with %s flagged %v, want %s", entry, secret, s.Secrets, flagged)
			}
		}
	}
	honest := one(t, `{"command":"npx","args":["a","--token-file","/run/t","--no-auth","--read-only"],`+
		`"bearer_token_env_var":"MY_TOKEN",`+
		`"env":{"SORT_KEY":"created","SHEET_ID":"`+strings.Repeat("q7Rw2Zk9Lm4T", 4)+`","AUTH_HEADER":"Bearer ${T}",`+
		`"API_KEY":"<your key>","B_TOKEN":"your_token_here","C_TOKEN":"${input:c}","MAX_TOKENS":"100000",`+
		`"USE_AUTH":"false","KEY_PATH":"/k"}}`)
	if len(honest.Secrets) > 0 {
		t.Errorf("false alarms: %v", honest.Secrets)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTenClients(t *testing.T) {
	const npx = `{"a":{"command":"npx","args":["a@1.0.0"]}}`
	root := t.TempDir()
	for path, text := range map[string]string{
		"home/.config/Claude/claude_desktop_config.json": `{"mcpServers":` + npx + `}`,
		"home/.claude.json": `{"theme":"dark","projects":{"/p":{"mcpServers":` + npx +
			`},"/q":{"mcpServers":{}}}}`,
		"project/.cursor/mcp.json":               `{"mcpServers":` + npx + `}`,
		"home/.cursor/mcp.json":                  "",
		"project/.vscode/mcp.json":               `{"inputs":[], /* a comment */ "servers":` + npx + `,}`,
		"home/.config/Code/User/settings.json":   `{"editor.tabSize":2}`,
		"home/.codeium/windsurf/mcp_config.json": `{"mcpServers":{"a":{"serverUrl":"https://a.test/"}}}`,
		"home/.codex/config.toml": "model = 'm'\n[mcp_servers.a]\ncommand = 'uvx'\nargs = " +
			"['a==1']\nenv_vars = ['A_KEY']\n",
		"home/.gemini/settings.json": `{"extensions":{"disabled":[]},"mcp":{"allowed":[]},` +
			`"mcpServers":{"a":{"httpUrl":"https://a.test/"}}}`,
		"home/.config/zed/settings.json": `{"context_servers":{"a":{"command":{"path":"npx",` +
			`"args":["a@1.0.0"]}}}} // end`,
		"home/.config/goose/config.yaml": "extensions:\n  developer: {type: builtin}\n  a:\n    " +
			"cmd: npx\n    args: [a@1.0.0, 80]\n    enabled: false\n",
		"home/.cline/data/settings/cline_mcp_settings.json": `{"mcpServers":{"a":{"type":"streamableHttp",` +
			`"url":"https://a.test/","disabled":true}}}`,
	} {
		write(t, filepath.Join(root, path), text)
	}
	var got []string
	for _, path := range Find(Roots{Home: root + "/home", XDGConfig: root + "/home/.config",
		Project: root + "/project"}) {
		servers, err := Read(path)
		if err != nil {
			t.Error(err)
		}
		for _, s := range servers {
			got = append(got, fmt.Sprint(s.Client, ":", s.Line, " ", brief(s), " ", s.Disabled))
		}
	}
	if d := cmp.Diff([]string{
		"Claude Desktop:1 npm:a@1.0.0 false", "Claude Code:1 npm:a@1.0.0 false", "Cursor:1 npm:a@1.0.0 false",
		"VS Code:1 npm:a@1.0.0 false",
		"Windsurf:1 https://a.test/ false", "Codex:2 pypi:a@1 A_KEY=P false", "Gemini CLI:1 https://a.test/ false",
		"Zed:1 npm:a@1.0.0 false",
		"Goose:3 npm:a@1.0.0 80 true", "Cline:1 https://a.test/ true",
	}, got); d != "" {
		t.Error(d)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, clean := range map[string]string{
		"c.json": "{\n\"mcpServers\": {\n\"天気\": {\"command\": \"npx\", \"args\": [\"a@1.0.0\"]}}}\n",
		"c.toml": "# x\n\n[mcp_servers.\"天気\"]\ncommand = \"npx\"\nargs = [\"a@1.0.0\"]\n",
		"c.yaml": "---\nextensions:\n  天気:\n    cmd: npx\n    args: [a@1.0.0]\n",
	} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for _, text := range []string{clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), wide,
			strings.TrimSpace(clean)} {
			servers, err := Read(write(t, filepath.Join(t.TempDir(), name), text))
			if err != nil || len(servers) != 1 || servers[0].Name != "天気" || servers[0].Line != 3 ||
				brief(servers[0]) != "npm:a@1.0.0" {
				t.Errorf("%q gave %+v, %v", text, servers, err)
			}
		}
	}
}

func TestBadFilesNameTheCauseAndNoSecret(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"c.json", `{"tools":[]}`, "unrecognised layout"},
		{"c.json", `[]`, "unrecognised layout"},
		{"c.json", `{"mcpServers":"none"}`, "unrecognised layout"},
		{"c.json", `{"servers":[{"url":"https://a.test"}]}`, "unrecognised layout"},
		{".claude.json", `{"mcpServers":{},"MCPServers":{"a":{"command":"npx"}}}`, `"MCPServers"`},
		{".gemini/settings.json", `{"tools":{"mcpServers":{"a":{"command":"npx"}}}}`, "unrecognised layout"},
		{"c.json", " ", "empty"},
		{"c.json", "{\"a\":\"caf\xe9\"}", "UTF-8"},
		{"c.json", "{\n\"TOKEN\": hunter22}", "line 2, column 10"},
		{"c.json", `{"TOKEN": "C:\hunter22"}`, `single \`},
		{"c.json", strings.Repeat("[", 1<<20), "lists and objects"},
		{"c.toml", "\ntoken = hunter22", "line 2"},
		{"c.toml", strings.Repeat("a.", 1<<20) + "a = 1", "dots"},
		{"c.yaml", "token: *hunter22", "not valid YAML"},
	} {
		if _, err := read(c.name, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.60s gave %v, want %s", c.text, err, c.want)
		}
	}
}

func TestPick(t *testing.T) {
	releases := prober.Releases{Latest: "2.0.0", All: []observation.Release{
		{Version: "1.0.0"}, {Version: "1.4.0"}, {Version: "1.5.0-rc1"}, {Version: "2.0.0"}, {Version: "2.1.0"},
	}}
	for command, want := range map[string]string{"npx a@1": "1.4.0", "npx a@~1.0": "1.0.0", "npx a@^3": "",
		"npx a@^2": "2.0.0", "npx a@~2.1": "2.1.0",
		"uvx a>=1,<2": "1.4.0", "uvx a==1.0.*": "1.0.0"} {
		if got := one(t, `{"command":"`+command+`"}`).Pick(releases); got != want {
			t.Errorf("%s picked %q, want %q", command, got, want)
		}
	}
}

func TestCollisionsAreBetweenDifferentServers(t *testing.T) {
	report := func(server, tool string) Probed {
		v, _ := observation.ParseValue([]byte(`{"name":"`+tool+`"}`), 2)
		m := policies.Manifest{Tools: []observation.Value{v}}
		return Probed{Report: &policies.Report{Server: server, State: policies.Pass, Manifest: m}}
	}
	var got []string
	for _, r := range Audit(
		policies.Default(),
		[]Server{{Name: "a"}, {Name: "b"}, {Name: "c", Secrets: []string{"url"}}, {Name: "c2"}, {Name: "d"}},
		[]Probed{report("npm:a", "send"), report("npm:b", "Send"), report("npm:c", "read"), report("npm:c", "read"),
			{}},
		time.Now(),
	) {
		line := string(r.State)
		for _, f := range r.Findings {
			line += "; " + f.Message
		}
		got = append(got, line)
	}
	want := []string{"pass; tool names collide with b: send", "pass; tool names collide with a: send",
		"review; a secret is in plain text in url", "pass", "insufficient"}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"mcpServers":{"a":{"command":"cmd","args":["/c","npx -y a@1 --k=${env:A}"]},"b":{"command":"docker run ` +
		`-e A a"}}}`)
	f.Add("extensions:\n  a: {cmd: uvx, args: ['a[b]>=1']}")
	f.Add("[mcp_servers.a]\nurl = 'https://a.test/?k=${file:x}'")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"c.json", "c.yaml", "c.toml"} {
			servers, _ := read(name, []byte(text))
			for _, s := range servers {
				r := s.Request
				if (s.Unmapped == nil) == (r.Target.Kind() == "") || r.Target.Local() ||
					strings.Contains(fmt.Sprint(r.Target, r.Args, r.Env, slices.Collect(maps.Values(r.Headers))),
						"${") {
					t.Errorf("%+v", s)
				}
			}
		}
	})
}
