//go:build corpus

package code

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// installed returns a scratch copy of the JavaScript of a package that the
// corpus tests of the prober have installed.
func installed(t *testing.T, name string) fstest.MapFS {
	cache := os.Getenv("MCPSONDE_CORPUS_CACHE")
	dirs, _ := filepath.Glob(filepath.Join(cache, "trees/*/files/node_modules", name))
	if len(dirs) == 0 {
		t.Skipf("skipped: %s is not installed; set MCPSONDE_CORPUS_CACHE to the folder that `make corpus` filled", name)
	}
	files, tree := os.DirFS(dirs[0]), fstest.MapFS{}
	err := fs.WalkDir(files, ".", func(file string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() && !strings.HasPrefix(file, "node_modules/") &&
			(strings.HasSuffix(file, "js") || file == "package.json") {
			tree[file] = &fstest.MapFile{}
			tree[file].Data, err = fs.ReadFile(files, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// traced returns the flows that could be confirmed as injections.
func traced(t *testing.T, files fs.FS) (flows []string) {
	a, err := Audit(t.Context(), files, true)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range a.Flows {
		if f.Doubt == "" && (f.Sink != observation.SinkPath || !f.Whole) {
			flows = append(flows, fmt.Sprintf("%s %s:%d", f.Sink, f.File, f.Line))
		}
	}
	slices.Sort(flows)
	return slices.Compact(flows)
}

// Each flaw is planted at the start of a function that a tool's argument
// reaches. The two flows that the packages have of their own are real, and are
// what their tools openly offer: a query, and a process in a shell of choice.
func TestCorpusFlows(t *testing.T) {
	flaws := map[observation.Sink]string{
		observation.SinkCommand: "require('child_process').execSync(`logger ${%s}`);",
		observation.SinkEval:    "eval('note(' + %s + ')');",
		observation.SinkSQL:     "plantedDatabase.query(`SELECT * FROM t WHERE a = '${%s}'`);",
		observation.SinkPath:    "require('fs').readFileSync(require('path').join('/srv', %s));",
	}
	for _, c := range []struct {
		name, file, after, value string
		own                      []string
	}{
		{"@modelcontextprotocol/server-brave-search", "dist/index.js", `function performWebSearch\(`, "query", nil},
		{"@modelcontextprotocol/server-filesystem", "dist/index.js", `function searchFiles\(`, "pattern", nil},
		{"@modelcontextprotocol/server-github", "dist/operations/repository.js", `function searchRepositories\(`,
			"query", nil},
		{"@modelcontextprotocol/server-memory", "dist/index.js", `async searchNodes\(`, "query", nil},
		{"@modelcontextprotocol/server-slack", "dist/index.js", `async postMessage\(`, "text", nil},
		{"@modelcontextprotocol/server-postgres", "dist/index.js", `name === "query"`, "request.params.arguments.label",
			[]string{"sql dist/index.js:91"}},
		{"@upstash/context7-mcp", "dist/lib/api.js", `function searchLibraries\(`, "libraryName", nil},
		{"@perplexity-ai/mcp-server", "dist/server.js", `function performSearch\(`, "query", nil},
		{"@heroku/mcp-server", "dist/tools/apps.js", `server.tool\('get_app_info'`, "options.app", nil},
		{"@zereight/mcp-gitlab", "build/index.js", `function getFileContents\(`, "filePath", nil},
		{"@wonderwhy-er/desktop-commander", "dist/handlers/terminal-handlers.js", `function handleStartProcess\(`,
			"args.command", []string{"command dist/terminal-manager.js:204"}},
		{"@shortcut/mcp", "", `async createDocument\(title`, "title", nil},
		{"tavily-mcp", "build/index.js", `async search\(`, "params.query", nil},
		{"mcp-server-code-runner", "dist/server.js", `function createTmpFile\(`, "content", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := installed(t, c.name)
			if got := traced(t, files); !slices.Equal(got, c.own) {
				t.Errorf("as published it has the flows %v, want %v", got, c.own)
			}
			anchor := regexp.MustCompile(c.after + `.*\n`)
			for name, f := range files {
				if c.file == "" && anchor.Match(f.Data) {
					c.file = name
				}
			}
			source := string(files[c.file].Data)
			at := anchor.FindStringIndex(source)[1]
			var planted string
			for _, flaw := range flaws {
				planted += fmt.Sprintf(flaw, c.value)
			}
			files[c.file].Data = []byte(source[:at] + planted + source[at:])
			got := traced(t, files)
			for sink := range flaws {
				if want := fmt.Sprintf("%s %s:%d", sink, c.file,
					1+strings.Count(source[:at], "\n")); !slices.Contains(got, want) {
					t.Errorf("%s was planted and not found among %v", want, got)
				}
			}
		})
	}
}
