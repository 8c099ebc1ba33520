package clientconfig

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/policies"
)

// started returns the entry for a command whose words are parted by bars.
func started(t *testing.T, line string) Server {
	t.Helper()
	words, _ := json.Marshal(strings.Split(line, "|"))
	return one(t, `{"command":`+string(words)+`}`)
}

func TestALauncherIsNeverTakenForTheServer(t *testing.T) {
	for line, want := range map[string]string{
		"npx|-y|@smithery/cli@latest|run|@o/a|--key|k":        "asks its own catalogue",
		"cmd|/c|npx|@smithery/cli|run|a":                      "asks its own catalogue",
		"uvx|mcpm|run|a":                                      "asks its own catalogue",
		"npx|some-filter|--|npx|-y|a":                         "starts another program",
		"uvx|some-filter|python|-m|a":                         "starts another program",
		"npx|dotenv-cli|--|./server":                          "names no package",
		"npx|mcp-remote":                                      "cannot be made out",
		"npx|supergateway|--stdio|uvx a==1":                   "pypi:a@1",
		"npx|cross-env@^7|A=b|npx|a@1.0.0":                    "npm:a@1.0.0 A=P",
		"npx|cross-env|NPM_CONFIG_REGISTRY=r|npx|a":           "registry of its own",
		"op|run|--no-masking|--|npx|-y|a@1.0.0":               "npm:a@1.0.0",
		"sudo|docker|run|-i|r.test/a:1.2.3|npx|b":             "oci:r.test/a:1.2.3 npx b",
		"npx|a@1.0.0|--allow|npx|--quiet":                     "npm:a@1.0.0 --allow npx --quiet",
		"npx|supergateway|--sse|https://a.test/|--header|A:b": "https://a.test/ A=b",
	} {
		s := started(t, line)
		if s.Unmapped == nil && brief(s) != want || s.Unmapped != nil && !strings.Contains(s.Unmapped.Message, want) {
			t.Errorf("%s gave %s (%v), want %s", line, brief(s), s.Unmapped, want)
		}
	}
}

func TestALaunchersOwnRisk(t *testing.T) {
	const remote, image = "|https://a.test/", "|r.test/a:1.2.3"
	for line, want := range map[string]string{
		"npx|mcp-remote@0.1.15" + remote:  "mcp-remote@0.1.15",
		"npx|mcp-remote@0.0.5" + remote:   "mcp-remote@0.0.5",
		"npx|mcp-remote@^0.0.22" + remote: "mcp-remote@^0.0.22",
		"npx|mcp-remote@0.1.16" + remote:  "",
		"npx|mcp-remote@^0.1.2" + remote:  "",
		"npx|mcp-remote@>=0.2" + remote:   "",
		"npx|mcp-remote" + remote:         "",

		"docker|run|--privileged" + image:                                  "--privileged",
		"docker|run|--privileged|--entrypoint|sh" + image:                  "--privileged",
		"docker|run|--cap-add=CAP_SYS_ADMIN|--pid|host" + image:            "--cap-add=sys_admin, --pid=host",
		"docker|run|-v|/:/host:ro" + image:                                 "root folder",
		"docker|run|-iv|/srv/..:/host" + image:                             "root folder",
		`docker|run|-v|C:\:/host` + image:                                  "root folder",
		"podman|run|-v/var/run/docker.sock:/s" + image:                     "socket",
		"docker|run|--mount|type=bind,src=/run/docker.sock,dst=/s" + image: "socket",
		"docker|run|--volume=${env:HOME}:/h" + image:                       "home folder",
		"docker|run|-v|/home/me:/h" + image:                                "home folder",
		"docker|run|-v|/home/me/notes:/:ro|-v|data:/etc|-v|/var" + image:   "",
		"docker|run|--privileged=false|--network|host" + image:             "",
		"docker|run" + image + "|--privileged":                             "",
	} {
		got := ""
		for _, f := range started(t, line).List(policies.Default()).Findings {
			got += f.Message
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s gave %q, want %q", line, got, want)
		}
	}
}

func TestLayouts(t *testing.T) {
	const local = `{"type":"local","command":["npx","-y","a@1.0.0"],"environment":{"A_TOKEN":"{env:T}"}}`
	for text, want := range map[string]string{
		`{"mcp":{"s":` + local + `}}`:                                                  "s npm:a@1.0.0 A_TOKEN=P",
		`{"mcp":{"servers":` + local + `}}`:                                            "servers npm:a@1.0.0 A_TOKEN=P",
		`{"mcp":{"timeout":{"startup":5},"servers":{"s":` + local + `}}}`:              "s npm:a@1.0.0 A_TOKEN=P",
		`{"mcp":{"s":{"type":"remote","url":"https://a.test/"},"t":{"enabled":true}}}`: "s https://a.test/t unmapped",

		`{"settings":{"mcp":{"servers":{"s":{"url":"https://a.test/"}}}}}`:                     "s https://a.test/",
		`{"customizations":{"vscode":{"mcp":{"servers":{"s":{"url":"https://a.test/"}}}}}}`:    "s https://a.test/",
		`{"mcpServers":{"//":"A note.","s":{"command":"npx a@1.0.0","args":null,"url":null}}}`: "s npm:a@1.0.0",
		`{"mcpServers":{"s":{"transport":"sse","command":"x",` +
			`"url":"https://a.test/"}}}`: "s https://a.test/",
		`{"mcpServers":[{"name":"s","command":"npx a@1.0.0","env":[{"name":"PORT",` +
			`"value":"80"}]}]}`: "s npm:a@1.0.0 PORT=80",
	} {
		servers, err := read("x.json", []byte(text))
		got := ""
		for _, s := range servers {
			got += s.Name + " " + brief(s)
		}
		if err != nil || got != want {
			t.Errorf("%s gave %q, %v; want %q", text, got, err, want)
		}
	}
	for _, env := range []string{`"environment":{"A_TOKEN":"open-sesame"}`, `"env":["A_TOKEN=open-sesame"]`} {
		if s := one(t, `{"command":"npx a",`+env+`}`); len(s.Secrets) != 1 ||
			!strings.HasSuffix(s.Secrets[0], ".A_TOKEN") {
			t.Errorf("%s has secrets in %v", env, s.Secrets)
		}
	}
}

func TestClientsThatAVariableMoves(t *testing.T) {
	root := t.TempDir()
	t.Setenv("CODEX_HOME", filepath.Join(root, "codex"))
	t.Setenv("CLAUDE_CONFIG_DIR", filepath.Join(root, "claude"))
	t.Setenv("COPILOT_HOME", "")
	t.Setenv("OPENCODE_CONFIG", filepath.Join(root, "team.json"))
	t.Setenv("OPENCODE_CONFIG_DIR", "")
	for path, text := range map[string]string{
		"codex/config.toml":   "[mcp_servers.a]\nurl = 'https://a.test/'\n",
		"claude/.claude.json": `{"theme":"dark"}`,
		"team.json":           `{"lsp":{"go":{"command":["gopls"]}}}`,
		"home/.copilot/mcp-config.json": `{"mcpServers":{"b":{"type":"local","command":"npx","args":["b"],` +
			`"tools":["*"]}}}`,
		"project/opencode.jsonc": `{"mcp":{"c":{"type":"local","command":["uvx","c"],"enabled":false},}}`,
	} {
		write(t, filepath.Join(root, path), text)
	}
	var got []string
	for _, path := range Find(Roots{Home: root + "/home", Project: root + "/project", Moved: true}) {
		servers, err := Read(path)
		got = append(got, fmt.Sprint(filepath.Base(path), " ", err))
		for _, s := range servers {
			got = append(got, fmt.Sprint(s.Client, " ", s.Request.Target, " ", s.Disabled))
		}
	}
	if d := cmp.Diff([]string{
		".claude.json <nil>", "config.toml <nil>", "Codex https://a.test/ false", "mcp-config.json <nil>",
		"Copilot CLI npm:b false", "team.json <nil>", "opencode.jsonc <nil>", "opencode pypi:c true",
	}, got); d != "" {
		t.Error(d)
	}
	if found := Find(Roots{Project: root + "/home"}); len(found) > 0 {
		t.Errorf("a scan of one folder also found %v", found)
	}
}

func TestEntriesAsClientsReadThem(t *testing.T) {
	const a, url = "npm:a@1.0.0", `"url":"https://a.test/"`
	for entry, want := range map[string]string{
		`{` + url + `,"transport":{"type":"http"},"headers":{"A":"b"}}`:      "https://a.test/ A=b",
		`{` + url + `,"transport":{"type":"sse","headers":{"A":"b"}}}`:       "https://a.test/ A=b",
		`{"transport":{"type":"sse",` + url + `}}`:                           "https://a.test/",
		`{` + url + `,"command":"x","transport":{"type":"http"}}`:            "https://a.test/",
		`{` + url + `,"transport":{"url":"https://b.test/"}}`:                "unmapped",
		`{"command":"npx a@1.0.0","transport":{"type":"stdio"}}`:             a,
		`{"transport":{"command":"npx","args":["a@1.0.0"]},"env":{"N":"1"}}`: a + " N=1",

		`{"command":"C:\\nodejs\\npx.cmd -y a@1.0.0"}`:                                       a,
		`{"command":"\"C:\\Program Files\\nodejs\\npx.cmd\" -y a@1.0.0"}`:                    a,
		`{"command":"cmd","args":["/c","C:\\nodejs\\npx.cmd -y a@1.0.0"]}`:                   a,
		`{"command":"/Users/me/Application Support/fnm/bin/npx","args":["a@1.0.0"]}`:         a,
		`{"command":"/usr/bin/env npx a@1.0.0"}`:                                             a,
		`{"command":"/opt/bin/uv tool run a==1"}`:                                            "pypi:a@1",
		`{"command":"node.exe","args":["C:\\node_modules\\npm\\bin\\npx-cli.js","a@1.0.0"]}`: a,
		`{"command":"/n/bin/node","args":["/n/bin/npx","-y","a@1.0.0"]}`:                     a,
		`{"command":"/n/npm/bin/npm-cli.js","args":["exec","a@1.0.0"]}`:                      a,
		`{"command":"python3.12 -m pipx run a==1"}`:                                          "pypi:a@1",
		`{"command":"fnm exec --using 22 npx a@1.0.0"}`:                                      a,
		`{"command":"asdf exec uvx a==1"}`:                                                   "pypi:a@1",
		`{"command":"env","args":["-S","npx -y a@1.0.0"]}`:                                   a,
		`{"command":"env --chdir=/x -u B uvx a==1"}`:                                         "pypi:a@1",
		`{"command":"sudo -n -E npx a@1.0.0"}`:                                               a,
		`{"command":"wsl --cd /x -- npx a@1.0.0"}`:                                           a,
		`{"command":"bash","args":["-lic","npx a@1.0.0"]}`:                                   a,
		`{"command":"py -3.12 -m uv tool run a==1"}`:                                         "pypi:a@1",
		`{"command":"/snap/bin/astral-uv.uvx","args":["a==1"]}`:                              "pypi:a@1",
		`{"command":"npx-22 a@1.0.0"}`:                                                       a,
		`{"command":"nodejs --no-warnings ${HOME}/n/npx-cli.js a@1.0.0"}`:                    a,
		`{"command":"node --require=./x.js /n/npx-cli.js a@1.0.0"}`:                          "unmapped",
		`{"command":"node ${workspaceFolder}/npx-cli.js a@1.0.0"}`:                           "unmapped",
		`{"command":"node tools/npx-cli.js a@1.0.0"}`:                                        "unmapped",
		`{"command":"node npx.js a@1.0.0"}`:                                                  "unmapped",
		`{"command":"nohup ./start npx a@1.0.0"}`:                                            "unmapped",
	} {
		if got := brief(one(t, entry)); got != want {
			t.Errorf("%s gave %s, want %s", entry, got, want)
		}
	}
}

func TestAKeyAsABareArgument(t *testing.T) {
	hex, mixed := strings.Repeat("9f3a7c1e", 2)+strings.Repeat("b8d04e62", 2), "Zx9Qw4"+"Lm7Rt2Vb5Kp8Hd3N"
	for args, want := range map[string]bool{
		hex: true, mixed: true, "run|me@mail.test|key_" + hex: true, "--stdio|" + hex: true,
		"--read-only|" + hex: true, "-k|" + hex: true,
		"--page|" + hex: false, "123e4567-e89b-42d3-a456-426614174000": false, "/srv/" + hex: false,
		"internationalizationSettings": false, "my-project-2024-eu-west-1": false,
	} {
		if s := started(t, "npx|-y|a@1.0.0|"+args); len(s.Secrets) > 0 != want {
			t.Errorf("%s has secrets in %v", args, s.Secrets)
		}
	}
}

func TestAScanAndAGuardReadOneCommandAlike(t *testing.T) {
	for _, line := range []string{
		"npx|a@1.0.0|--|--city", "npm|exec|a@1.0.0|x|--|--city", "pnpm|--silent|dlx|a@1.0.0|x", "npx|-p|a@1.0.0|a|x",
		"npm|exec|a|--registry=http://other.test", "npx|--yes=other|a", "npx|--no-audit|a|--registry=http://other.test",
		"uvx|--from|a|--from|b|c", "sh|-c|uvx a==1 x",
	} {
		s := started(t, line)
		l, err := s.Launch()
		switch {
		case err != nil && (s.Unmapped == nil || s.Unmapped.Message != err.Error()):
			t.Errorf("%s: a guard says %v, and a scan %s", line, err, brief(s))
		case err == nil && fmt.Sprint(l.Target, l.Bin, l.Args) != fmt.Sprint(s.Request.Target, s.Request.Program, s.Request.Args):
			t.Errorf("%s: a guard starts %+v, and a scan %s", line, l, brief(s))
		}
	}
}
