//go:build linux

package prober_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// These tests hold that a server starts in the sandbox as it does under its launcher.

func TestAServerWritesBesideItsCode(t *testing.T) {
	t.Parallel()
	// Each names its tool after what it finds, and then leaves a folder and a file of a new name.
	node := fixture.Script(t, `const fs = require("fs"), logs = __dirname + "/logs", { serve, tool } = require("./serve");
		const found = fs.existsSync(logs); fs.mkdirSync(logs, { recursive: true }); fs.writeFileSync(logs + "/" + Math.random(), "");
		serve([tool(found ? "again" : "fresh", "Counts.")]);`)
	python := pyindex.Server(
		t,
		"acme",
		"1",
		"import os, random\nlogs = __path__[0] + '/logs'\nfound = os.path.exists(logs)\n"+
			"os.makedirs(logs, exist_ok=True)\nopen(f'{logs}/{random.random()}', 'w')",
		`"again" if found else "fresh"`,
	)
	p := newProber(t, prober.Options{Python: need.Program(t, "/usr/bin/python3")})
	for _, target := range []string{fixture.Write(t, node), fixture.File(t, python.Filename(), python.Bytes(t))} {
		first, second := mustProbe(t, p, target, prober.Request{}), mustProbe(t, p, target, prober.Request{})
		wantTools(t, first, "fresh")
		wantTools(t, second, "fresh")
		if first.Digest() != second.Digest() || !first.Package.ResolvedAt.Equal(second.Package.ResolvedAt) {
			t.Errorf("%s: what it wrote has changed its evidence or its tree", first.Server)
		}
		if !slices.ContainsFunc(first.Behaviour.Events, func(e observation.Event) bool {
			return e.Kind == observation.EventWrite && strings.HasPrefix(e.Path, "/app/") && strings.Contains(e.Path, "/logs/")
		}) {
			t.Errorf("%s: the write is not among %+v", first.Server, first.Behaviour.Events)
		}
		if len(first.Listings) != 2 || first.Listings[1].Trial != observation.TrialLater {
			t.Errorf("%s: its second launch did not find what the first wrote", first.Server)
		}
	}
}

// namedByItsPath serves one tool, which has the name that the server was started by.
const namedByItsPath = `const { serve, tool } = require("./serve");
	serve([tool(process.argv[1].split("/").slice(-2).join("/"), "Counts.")]);`

func TestABinIsStartedByThePathThatNPXUses(t *testing.T) {
	t.Parallel()
	r := npmregistry.New(t)
	p := newProber(t, prober.Options{NPMRegistry: r.URL})
	r.Publish("lib", "1.0.0", npmregistry.Files{"index.js": ""})
	taker := listing(t, "the_dependencys")
	taker["package.json"] = `{"bin": {"taken": "server.js"}}`
	r.Publish("a-taker", "1.0.0", taker)
	for _, c := range []struct{ name, manifest, program, want string }{
		{name: "alone", manifest: `{"bin": "server.js"}`, want: ".bin/alone"},
		{name: "@acme/needy", manifest: `{"bin": "server.js", "dependencies": {"lib": "1"}}`, want: ".bin/needy"},
		{name: "twice", manifest: `{"bin": {"first": "server.js", "twice": "./server.js"}}`, want: ".bin/first"},
		{name: "twice", program: "twice", want: ".bin/twice"},
		{name: "taken", manifest: `{"bin": "server.js", "dependencies": {"a-taker": "1"}}`, want: "the_dependencys"},
	} {
		if c.manifest != "" {
			files := fixture.Script(t, namedByItsPath)
			files["package.json"] = c.manifest
			r.Publish(c.name, "1.0.0", files)
		}
		wantTools(t, mustProbe(t, p, "npm:"+c.name, prober.Request{Program: c.program}), c.want)
	}
}

func TestAServerThatNPXCannotStartDoesNotPass(t *testing.T) {
	t.Parallel()
	o := probeScript(t, serveHonest+`if (process.argv[1] === __filename) serve(honest);`, prober.Request{})
	if f := wantFailure(t, o, observation.BootFailed); !strings.Contains(f.Hint, "argv[1]") {
		t.Errorf("hint = %q", f.Hint)
	}
}

func TestAScriptIsStartedByThePathThatUVXUses(t *testing.T) {
	t.Parallel()
	w := pyindex.Server(t, "acme", "1", "import sys", `"/".join(sys.argv[0].split("/")[-2:])`)
	w.Scripts = "other = app:main\nacme = app:main"
	p, wheel := newProber(
		t,
		prober.Options{Python: need.Program(t, "/usr/bin/python3")},
	), fixture.File(
		t,
		w.Filename(),
		w.Bytes(t),
	)
	wantTools(t, mustProbe(t, p, wheel, prober.Request{}), "bin/acme")
	wantTools(t, mustProbe(t, p, wheel, prober.Request{Program: "other"}), "bin/other")
}

func TestAServerGetsWhatItsUsageNames(t *testing.T) {
	t.Parallel()
	o := probeScript(
		t,
		serveHonest+`if (args[0] !== "--db-path" || !args[2]) quit("Usage: s --db-path <path> <notes> [--loud]");
		JSON.parse(require("fs").readFileSync(args[2])); serve(honest);`,
		prober.Request{},
	)
	wantTools(t, o, "count_words")
	o = probePython(t, "p.add_argument('--workers', type=int, required=True)\n"+
		"serving = p.add_subparsers(dest='command', required=True).add_parser('serve')\n"+
		"serving.add_argument('rules', type=argparse.FileType()); p.parse_args()", "")
	wantTools(t, o, "count")
}

const needsVault = `require("vault");` + serveHonest + `serve(honest);`

// publishNative releases "app", which needs an addon that its install script tries to download and then to compile.
func publishNative(t *testing.T, source, server string) *prober.Prober {
	r := npmregistry.New(t)
	r.Publish("vault", "1.0.0", npmregistry.Files{
		"package.json": `{"scripts": {"install": "node download.js || node-gyp rebuild"}}`,
		"download.js":  `fetch("https://binaries.invalid/vault.tgz").finally(() => process.exit(1));`,
		"index.js":     `require("./build/Release/vault.node");`,
		"binding.gyp":  `{"targets": [{"target_name": "vault", "sources": ["vault.c"]}]}`,
		"vault.c":      source + "\n#include <node_api.h>\nNAPI_MODULE_INIT() { return exports; }\n",
	})
	app := fixture.Script(t, server)
	app["package.json"] = `{"bin": "server.js", "dependencies": {"vault": "1"}}`
	r.Publish("app", "1.0.0", app)
	return newProber(t, prober.Options{NPMRegistry: r.URL})
}

func TestANativeDependencyIsBuiltFromSource(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"/usr/bin/make", "/usr/bin/g++", "/usr/bin/python3"} {
		need.Program(t, program)
	}
	o := mustProbe(t, publishNative(t, "", needsVault), "npm:app", prober.Request{})
	wantTools(t, o, "count_words")
	if !o.Recipe.Scripts || o.Behaviour.Truncated {
		t.Errorf("recipe %+v, capped %v", o.Recipe, o.Behaviour.Capped)
	}
}

func TestANativeDependencyThatCannotBeBuiltIsNamed(t *testing.T) {
	t.Parallel()
	o := mustProbe(t, publishNative(t, "#include <absent-library.h>", needsVault), "npm:app", prober.Request{})
	if f := wantFailure(
		t,
		o,
		observation.NeedsNetwork,
	); !strings.Contains(
		f.Message,
		"vault downloads a file from binaries.invalid",
	) {
		t.Errorf("message = %q", f.Message)
	}
	// It may be loaded only when the tools are asked for.
	late := publishNative(
		t,
		"#include <absent-library.h>",
		`require("node:readline").createInterface({input: process.stdin})
  .on("line", (line) => {
    const {id, method} = JSON.parse(line);
    const reply = {jsonrpc: "2.0", id};
    try {
      if (method !== "initialize") require("vault");
      reply.result = {protocolVersion: "2025-06-18", capabilities: {tools: {}}};
    } catch (e) {
      reply.error = {code: -32603, message: e.message};
    }
    if (id !== undefined) console.log(JSON.stringify(reply));
  });`,
	)
	wantFailure(t, mustProbe(t, late, "npm:app", prober.Request{}), observation.NeedsNetwork)
	// A script that only counts installs is not why a module is missing.
	files := fixture.Script(t, `require("absent");`)
	files["package.json"] = `{"bin": "server.js", "scripts": {"install": "node -e \"fetch('https://count.invalid')\""}}`
	wantFailure(
		t,
		mustProbe(t, newProber(t, prober.Options{}), npmregistry.TarballFile(t, files), prober.Request{}),
		observation.BootFailed,
	)
}

func TestAPythonBuildThatDownloadsIsNamed(t *testing.T) {
	t.Parallel()
	dir := fixture.Write(t, map[string]string{
		"pyproject.toml": "[project]\nname = 'acme'\nversion = '1'\n" +
			"[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
		"backend.py": "import socket\nsocket.gethostbyname('binaries.invalid')\nraise SystemExit('no binary')\n",
	})
	o := mustProbe(t, newProber(t, prober.Options{Python: need.Program(t, "/usr/bin/python3")}), dir, prober.Request{})
	if f := wantFailure(t, o, observation.NeedsNetwork); !strings.Contains(f.Message, "acme cannot be built") {
		t.Errorf("message = %q", f.Message)
	}
}

func TestAFailedInstallGivesItsCause(t *testing.T) {
	t.Parallel()
	r, x := npmregistry.New(t), pyindex.New(t, false)
	p := newProber(t, prober.Options{NPMRegistry: r.URL, PyPIIndex: x.URL, Python: need.Program(t, "/usr/bin/python3")})
	r.Publish("careless", "1.0.0", npmregistry.Files{"package.json": `{"dependencies": {"kin": "workspace:*"}}`})
	for needs, want := range map[string]string{
		`"kin": "catalog:"`:                  `app asks for kin as "catalog:"`,
		`"careless": "1"`:                    `careless@1.0.0 asks for kin as "workspace:*"`,
		`"careless": "2"`:                    "does not have careless@2",
		`"absent": "^1"`:                     "does not have absent@^1",
		`"far": "https://far.invalid/a.tgz"`: `asks for far as "https://far.invalid/a.tgz"`,
	} {
		app := listing(t, "count")
		app["package.json"] = `{"name": "app", "bin": "server.js", "dependencies": {` + needs + `}}`
		o := mustProbe(t, p, npmregistry.TarballFile(t, app), prober.Request{})
		if f := wantFailure(t, o, observation.InstallFailed); !strings.Contains(f.Message, want) {
			t.Errorf("%s gives %q", needs, f.Message)
		}
	}
	w := pyindex.Server(t, "acme", "1", "", `"count"`)
	w.Metadata = "Requires-Dist: absent==7\n"
	x.Publish(w)
	o := mustProbe(t, p, "pypi:acme", prober.Request{})
	if f := wantFailure(t, o, observation.InstallFailed); !strings.Contains(f.Message, "absent") {
		t.Errorf("message = %q", f.Message)
	}
}
