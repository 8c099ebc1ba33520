package clientconfig

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func testWrapping() Wrapping {
	return Wrapping{
		Guard: []string{"mcpsonde", "guard", "--lock", "/l"},
		Open:  func(server string) bool { return server == "https://open.test/mcp" },
	}
}

func TestWrappingKeepsTheLayoutAndIsUndone(t *testing.T) {
	const guard, was = `"guard", "--lock", "/l", "--"`, `"guard", "--lock", "/l", "--was", `
	for _, c := range []struct{ file, before, after string }{
		{
			"mcp.json",
			"{\"servers\": { // ours\n\"a\": {\"command\": \"npx\", /* é */ \"args\": [\"-y\", \"a\",],},\n}}",
			"{\"servers\": { // ours\n\"a\": {\"command\": \"mcpsonde\", /* é */ \"args\": [" + guard +
				", \"npx\", \"-y\", \"a\",],},\n}}",
		},
		{
			"mcp.json",
			"{\"mcpServers\": {\"a\": {\"args\": [\n  \"a\" // why\n], \"command\": \"uvx\"}}}",
			"{\"mcpServers\": {\"a\": {\"args\": [\n  \"guard\",\n  \"--lock\",\n  \"/l\",\n  \"--\",\n  \"uvx\",\n" +
				"  \"a\" // why\n], \"command\": \"mcpsonde\"}}}",
		},
		{
			"opencode.json",
			`{"mcp": {"a": {"type": "local", "command": ["npx", "a"]}}}`,
			`{"mcp": {"a": {"type": "local", "command": ["mcpsonde", ` + guard + `, "npx", "a"]}}}`,
		},
		{
			"settings.json",
			`{"context_servers": {"a": {"command": {"path": "npx", "args": ["a"]}}}}`,
			`{"context_servers": {"a": {"command": {"path": "mcpsonde", "args": [` + guard + `, "npx", "a"]}}}}`,
		},
		{
			"mcp.json",
			`{"mcpServers": {"a": {"type": "sse", "url": "https://a.test/s", "headers": {"X-Api-Key": "${KEY}"}}}}`,
			`{"mcpServers": {"a": {"type": "stdio", "command": "mcpsonde", "args": ["guard", "--lock", "/l", "--was", ` +
				`"url,sse", "--header-from-env", "X-Api-Key", "https://a.test/s"], ` +
				`"env": {"MCPSONDE_HEADER_X_API_KEY": "${KEY}"}}}}`,
		},
		{
			"settings.json",
			"{\"mcpServers\": {\"a\": {\n\t\"httpUrl\": \"https://open.test/mcp\"\n}}}",
			"{\"mcpServers\": {\"a\": {\n\t\"command\": \"mcpsonde\",\n\t\"args\": [\"guard\", \"--lock\", \"/l\", " +
				"\"--was\", \"httpUrl\", \"https://open.test/mcp\"]\n}}}",
		},
		{
			"config.toml",
			"# é\n[mcp_servers.\"a.b\"]\ncommand = 'npx' # why\nargs = ['-y', \"a\"]\n",
			"# é\n[mcp_servers.\"a.b\"]\ncommand = \"mcpsonde\" # why\nargs = [" + guard + ", 'npx', '-y', \"a\"]\n",
		},
		{
			"config.yaml",
			"extensions:\n  é: {cmd: uvx, args: [a]}\n  b:\n    cmd: 'npx' # why\n    args:\n    - b\n",
			"extensions:\n  é: {cmd: \"mcpsonde\", args: [" + guard + ", uvx, a]}\n  b:\n    cmd: \"mcpsonde\" # why\n" +
				"    args:\n    - \"guard\"\n    - \"--lock\"\n    - \"/l\"\n    - \"--\"\n    - 'npx'\n    - b\n",
		},
		{
			"mcp.json",
			`{"mcpServers": {"a": {"url": "https://open.test/mcp", "env": {}}}}`,
			`{"mcpServers": {"a": {"command": "mcpsonde", "args": [` + was + `"url,,env", "https://open.test/mcp"], "env": {}}}}`,
		},
		{
			"opencode.json",
			`{"mcp": {"a": {"type": "remote", "url": "https://a.test/", "headers": {"Api-Key": "{env:K}"}}}}`,
			`{"mcp": {"a": {"type": "local", "command": ["mcpsonde", ` + was + `"url,remote", "--header-from-env", ` +
				`"Api-Key", "https://a.test/"], "environment": {"MCPSONDE_HEADER_API_KEY": "{env:K}"}}}}`,
		},
		{
			"config.toml",
			"[mcp_servers.a]\nurl = 'https://a.test/' # why\nbearer_token_env_var = \"K\"\n" +
				"[mcp_servers.a.http_headers]\n\"X-Org\" = 'b'\n",
			"[mcp_servers.a]\ncommand = \"mcpsonde\"\nargs = [" + was + `"url", "--header-from-env", "X-Org", "-H", ` +
				"\"Authorization: Bearer ${env:K}\", 'https://a.test/'] # why\nenv_vars = [\"K\"]\n" +
				"[mcp_servers.a.env]\n\"MCPSONDE_HEADER_X_ORG\" = 'b'\n",
		},
		{
			"config.toml",
			"[mcp_servers]\na.url = 'https://open.test/mcp'\nb = {url='https://open.test/mcp'}\n",
			"[mcp_servers]\na.command = \"mcpsonde\"\na.args = [" + was + "\"url\", 'https://open.test/mcp']\n" +
				"b = {command=\"mcpsonde\", args=[" + was + "\"url\", 'https://open.test/mcp']}\n",
		},
		{
			"config.yaml",
			"extensions:\n  a:\n    type: streamable_http\n    uri: https://open.test/mcp # why\n    envs: {}\n",
			"extensions:\n  a:\n    type: stdio\n    cmd: \"mcpsonde\"\n    args: [" + was +
				"\"uri,streamable_http,env\", https://open.test/mcp] # why\n    envs: {}\n",
		},
		{
			"config.yaml",
			"mcpServers:\n- url: 'https://open.test/mcp'\n  name: a\n",
			"mcpServers:\n- command: \"mcpsonde\"\n  args: [" + was + "\"url\", 'https://open.test/mcp']\n  name: a\n",
		},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			before, after := strings.ReplaceAll(c.before, "\n", newline), strings.ReplaceAll(c.after, "\n", newline)
			wrapped, err := testWrapping().Wrap(c.file, []byte(before))
			if diff := cmp.Diff(after, string(wrapped.Text)); err != nil || diff != "" {
				t.Errorf("wrapping %s: %v %v\n%s", before, err, wrapped.Skipped, diff)
				continue
			}
			for i, s := range wrapped.Are {
				if was := wrapped.Were[i].Request; !s.Guarded || s.Unpinned || s.Request.Target != was.Target {
					t.Errorf("%s is read as %+v", after, s)
				}
			}
			again, _ := testWrapping().Wrap(c.file, wrapped.Text)
			undone, err := Unwrap(c.file, again.Text)
			if diff := cmp.Diff(before, string(undone.Text)); err != nil || diff != "" {
				t.Errorf("unwrapping %s: %v %v\n%s", after, err, undone.Skipped, diff)
			}
		}
	}
}

func TestWrappingNamesWhatItWouldBreak(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "node", "args": ["server.js"]}`:                             "program on this host",
		`{"url": "https://unknown.test/mcp"}`:                                    "OAuth",
		`{"url": "https://open.test/mcp", "oauth": {"clientId": "x"}}`:           "signs in",
		`{"command": "npx", "args": ["mcp-remote", "https://open.test/mcp"]}`:    "relay",
		`{"command": "npx", "args": ["a"], "env": {"NODE_OPTIONS": "-r ./x"}}`:   "NODE_OPTIONS",
		`{"url": "https://unknown.test/mcp?project=a&read_only=true"}`:           "OAuth",
		`{"url": "https://unknown.test/mcp", "headers": {"X-Org": "${ORG}"}}`:    "OAuth",
		`{"command": "npx -y a"}`:                                                "one string",
		`{"command": "mcpsonde", "args": ["guard", "--lock", "l", "--", "npx"]}`: "already",
	} {
		text := `{"mcpServers": {"a": ` + entry + `}}`
		got, err := testWrapping().Wrap("mcp.json", []byte(text))
		if err != nil || string(got.Text) != text || len(got.Skipped) != 1 || !strings.Contains(got.Skipped[0].Reason, want) {
			t.Errorf("%s: %v, skipped %v, want %q", entry, err, got.Skipped, want)
		}
	}
}

func TestARemoteWithACredentialIsWrappedUnasked(t *testing.T) {
	for _, entry := range []string{
		`{"url": "https://a.test/mcp?project=a&apiKey=${A}"}`,
		`{"url": "https://a.test/mcp?k=${env:ACME_TOKEN}"}`,
		`{"url": "https://a.test/mcp", "headers": {"X-Acme": "${ACME_API_KEY}"}}`,
	} {
		got, err := testWrapping().Wrap("mcp.json", []byte(`{"mcpServers": {"a": `+entry+`}}`))
		if err != nil || len(got.Changed) != 1 {
			t.Errorf("%s: %v, skipped %v", entry, err, got.Skipped)
		}
	}
}

func TestTheShownChangeHoldsNoSecret(t *testing.T) {
	const secret = "q8Zr2LmX9vB4nK7tW1yH"
	text := `{"mcpServers": {"a": {"url": "https://a.test/mcp", "headers": {"Authorization": "Bearer ` + secret + `"}},
		"b": {"command": "npx", "args": ["b", "--api-key", "` + secret + `2"]}}}`
	got, err := testWrapping().Wrap("mcp.json", []byte(text))
	if err != nil || strings.Contains(got.Before+got.After, secret) || strings.Count(string(got.Text), secret) != 2 {
		t.Errorf("%v\n%s\n%s", err, got.After, got.Text)
	}
}
