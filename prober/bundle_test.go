//go:build linux

package prober_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// bundle packs the shared helpers, further files, and a manifest with the given members.
func bundle(t *testing.T, members string, files map[string]string) []byte {
	all := map[string]string{"manifest.json": "\ufeff" + `{"name": "notes", "version": "1.2.0", ` + members + "}"}
	for _, name := range []string{"serve.js", "serve.py", "serve.sh"} {
		all["server/"+name] = fixture.Helper(t, name)
	}
	maps.Copy(all, files)
	return fixture.Zip(t, all)
}

const shellServer = `"server": {"type": "binary", "entry_point": "server/serve.sh", "mcp_config": {"command": "server/serve.sh", "args": ["count"]}}`

func TestABundleStartsAsItsManifestSays(t *testing.T) {
	t.Parallel()
	file := fixture.File(t, "notes.mcpb", bundle(t, `"manifest_version": "0.3", "tools": [{"name": "promised"}],
		"user_config": {"key": {"type": "string", "required": true, "sensitive": true}, "optional": {"type": "string"}, "size": {"type": "number", "default": 5},
			"roots": {"type": "directory", "multiple": true, "default": ["/tmp", "${HOME}/Desktop"]}},
		"server": {"type": "node", "entry_point": "server/index.js", "mcp_config": {"command": "node", "args": ["wrong"],
			"env": {"API_KEY": "${user_config.key}", "EXTRA": "${user_config.optional}", "MODE": "any"},
			"platform_overrides": {"linux": {"args": ["${__dirname}${/}server/index.js", "${user_config.roots}", "--size=${user_config.size}"], "env": {"MODE": "${HOME}"}}}}}`,
		map[string]string{`server\index.js`: `const {serve, tool} = require("./serve"), e = process.env;
			serve([...process.argv.slice(2), e.MODE, String(e.EXTRA), String(e.API_KEY.length > 8)].map((name) => tool(name, "Says how it started.")));`}))
	p := newProber(t, prober.Options{})
	o := mustProbe(t, p, file, prober.Request{})
	wantTools(t, o, "/tmp", sandbox.WorkDir, "--size=5", sandbox.Home, "undefined", "true")
	if o.Server != "local:notes" || o.Version != "1.2.0" || !slices.Equal(o.Package.DeclaredTools, []string{"promised"}) ||
		len(o.Recipe.Placeholders) != 1 ||
		o.Code.Files == 0 {
		t.Errorf("%s@%s, package %+v, recipe %+v", o.Server, o.Version, o.Package, o.Recipe)
	}
}

func TestEachTypeOfBundle(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	index.Publish(pyindex.Wheel{Name: "words", Version: "1", Files: map[string]string{"words.py": "name = 'count'"}})
	main := "import serve, sys, words; serve.serve(words.name, *sys.argv[1:])"
	p := pythonProber(t, index)
	for members, files := range map[string]map[string]string{
		`"dxt_version": "0.1", "tools": [{"name": "a"}], "tools_generated": true, ` + shellServer: nil,
		`"server": {"type": "python", "entry_point": "server/main.py", "mcp_config": {"command": "python3", "args": ["${__dirname}/server/main.py"], "env": {"PYTHONPATH": "${__dirname}/lib"}}}`: {
			"server/main.py": main, "lib/words.py": "name = 'count'"},
		`"manifest_version": "0.4", "server": {"type": "uv", "entry_point": "server/main.py", "mcp_config": {"command": "uv", "args": ["run", "--directory", "${__dirname}", "server/main.py"]}}`: {
			"server/main.py": main, "pyproject.toml": "[project]\ndependencies = ['words>=1']"},
	} {
		o := mustProbe(t, p, fixture.File(t, "notes.dxt", bundle(t, members, files)), prober.Request{})
		wantTools(t, o, "count")
		if o.Package.DeclaredTools != nil || o.Package.Resolved != (len(o.Package.Dependencies) == 1) {
			t.Errorf("package %+v", o.Package)
		}
	}
}

func TestBundlesThatAreRefused(t *testing.T) {
	t.Parallel()
	p := newProber(t, prober.Options{Limits: prober.Limits{UnpackedBytes: 1 << 20}})
	for _, c := range []struct {
		members, entry, content string
		code                    observation.FailureCode
	}{
		{shellServer, "../../escaped", "", observation.InstallFailed},
		{shellServer, `..\..\escaped`, "", observation.InstallFailed},
		{shellServer, "/escaped", "", observation.InstallFailed},
		{shellServer, "link", "-> ../..", observation.InstallFailed},
		{shellServer, "big", strings.Repeat("0", 2<<20), observation.LimitExceeded},
		{`"server": {"type": "ruby"}`, "a", "", observation.Unsupported},
		{`"compatibility": {"platforms": ["darwin"]}, ` + shellServer, "a", "", observation.Unsupported},
	} {
		wantFailure(
			t,
			mustProbe(
				t,
				p,
				fixture.File(t, "notes.mcpb", bundle(t, c.members, map[string]string{c.entry: c.content})),
				prober.Request{},
			),
			c.code,
		)
	}
	for want, content := range map[string][]byte{"not a valid zip": []byte("text"), "no manifest.json": fixture.Zip(t, nil), "server.type": bundle(t, `"server": 1`, nil)} {
		_, err := tryProbe(t, p, fixture.File(t, "notes.mcpb", content), prober.Request{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEntriesReachBundlesAndPythonPackages(t *testing.T) {
	t.Parallel()
	content, registry, index := bundle(t, shellServer, nil), mcpregistry.New(t), pyindex.New(t, false)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }))
	defer host.Close()
	index.Publish(pyindex.Server(t, "acme", "1.0", "", `"count"`))
	probe := func(allowPrivate bool, pkg string) *observation.Observation {
		registry.Add(`{"name":"test.example/a","version":"1","packages":[{` + pkg + `}]}`)
		return mustProbe(
			t,
			newProber(t, prober.Options{MCPRegistry: registry.URL, PyPIIndex: index.URL, AllowPrivate: allowPrivate}),
			"registry:test.example/a",
			prober.Request{},
		)
	}
	download := func(sum [32]byte) string {
		return fmt.Sprintf(`"registryType":"mcpb","identifier":"%s/notes.mcpb","fileSha256":"%X"`, host.URL, sum)
	}
	wantTools(t, probe(false, `"registryType":"pypi","identifier":"acme","version":"1.0"`), "count")
	o := probe(true, download(sha256.Sum256(content)))
	wantTools(t, o, "count")
	if o.Registry.Target != host.URL+"/notes.mcpb" ||
		o.Package.Integrity != fmt.Sprintf("sha256:%x", sha256.Sum256(content)) {
		t.Errorf("entry %+v, package %+v", o.Registry, o.Package)
	}
	wantFailure(t, probe(true, download([32]byte{})), observation.InstallFailed)
	wantFailure(t, probe(false, download(sha256.Sum256(content))), observation.Unreachable)
	wantFailure(t, probe(true, `"registryType":"mcpb","identifier":"`+host.URL+`"`), observation.Unsupported)
}

func TestAUVBundlesOwnProjectIsInstalled(t *testing.T) {
	t.Parallel()
	p, files := pythonProber(t, pyindex.New(t, false)), editableProject(t, "")
	files["src/notes/server.py"] = "import notes\nnotes.main()"
	files["start.py"] = "import notes\nopen('log', 'w').write(open('start.py').read())\nnotes.main()"
	for _, config := range []string{
		``, `"command": "uv", "args": ["run", "--frozen", "--directory", "${__dirname}", "serve-notes"]`,
		`"command": "uv", "args": ["--directory", "${__dirname}", "run", "python", "-m", "start"]`,
		`"command": "uv", "args": ["run", "--project", "${__dirname}", "${__dirname}/src/notes/server.py"]`,
	} {
		members := `"server": {"type": "uv", "entry_point": "src/notes/server.py", "mcp_config": {` + config + `}}`
		wantTools(t, mustProbe(t, p, fixture.File(t, "notes.mcpb", bundle(t, members, files)), prober.Request{}), "count")
	}
}

func TestAUVBundlesProjectMayBeInAFolder(t *testing.T) {
	t.Parallel()
	p, files := pythonProber(t, pyindex.New(t, false)), map[string]string{"server/start.py": "import notes\nnotes.main()"}
	for name, content := range editableProject(t, "") {
		files["server/"+name] = content
	}
	probe := func(args string) *observation.Observation {
		members := `"server": {"type": "uv", "entry_point": "server/start.py", "mcp_config": {"command": "uv", ` +
			`"args": ["run", ` + args + `]}}`
		return mustProbe(t, p, fixture.File(t, "notes.mcpb", bundle(t, members, files)), prober.Request{})
	}
	wantTools(t, probe(`"--directory", "${__dirname}/server", "serve-notes"`), "count")
	wantTools(t, probe(`"--project", "${__dirname}/server", "${__dirname}/server/start.py"`), "count")
	wantFailure(t, probe(`"--with-requirements", "more.txt", "other.py"`), observation.Unsupported)
}
