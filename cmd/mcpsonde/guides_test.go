package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// follow runs each command of a page in a folder. Figures and times differ from
// run to run, so what must be as shown is the first word printed and the server's name.
// swaps are pairs of a text on the page and what stands in for it.
func follow(t *testing.T, host *program.Host, page, dir string, swaps ...string) {
	text, err := os.ReadFile(filepath.Join("../..", page))
	must(t, err)
	commands := regexp.MustCompile(`(?m)^\$ mcpsonde (.*?)(?: </dev/null)?\n(.*)`).
		FindAllStringSubmatch(strings.NewReplacer(swaps...).Replace(string(text)), -1)
	if len(commands) == 0 {
		t.Errorf("%s has no command", page)
	}
	gist := regexp.MustCompile(`^[^\s_]+|(npm|local):\S+`)
	for _, command := range commands {
		words, err := shlex.Split(command[1])
		must(t, err)
		var stderr strings.Builder
		cmd := host.Command(words...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		out, _ := cmd.Output()
		first, _, _ := strings.Cut(cmp.Or(string(out), stderr.String()), "\n")
		if got, want := gist.FindAllString(first, -1), gist.FindAllString(command[2], -1); !slices.Equal(got, want) {
			t.Errorf("%s: `mcpsonde %s` prints %q, and the page says %q", page, command[1], first, command[2])
		}
	}
}

func TestTheGuidesWorkAsWritten(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	// These stand in for the real package, which the tests may not fetch.
	publish(t, registry, "tavily-mcp", "0.2.15", remote.Honest)
	publish(t, registry, "tavily-mcp", "0.2.16", remote.Reworded)
	follow(t, host, "README.md", "../..")
	follow(t, host, "docs/guides/check.md", t.TempDir())

	files := fixture.Files(t, "honest")
	files["package.json"] = `{"name": "notes", "version": "1.0.0", "bin": "server.js"}`
	follow(t, host, "docs/guides/publish.md", fixture.Write(t, files))
}

func TestTheTeamGuideEndsWithItsServerEnforced(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	const page = "docs/guides/team.md"
	text, err := os.ReadFile(filepath.Join("../..", page))
	must(t, err)
	block := func(language string) string {
		return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(text)[1])
	}
	registry, team := withRegistry(t)
	// These stand in for the real packages.
	publishRunnable(t, registry, "tavily-mcp", "0.2.22", remote.Honest)
	publish(t, registry, "@modelcontextprotocol/server-memory", "1.0.0", remote.Honest)
	team.Configure("%s", block("yaml"))
	d, dir := team.Serve(), fixture.Write(t, map[string]string{".mcp.json": block("json")})
	follow(t, team, page, dir, "https://mcpsonde.example.com", d.URL, "add laptops", "add staff")

	publishRunnable(t, registry, "tavily-mcp", "0.2.23", remote.Poisoned)
	var wrapped struct {
		MCPServers map[string]struct{ Args []string }
	}
	text, err = os.ReadFile(filepath.Join(dir, ".mcp.json"))
	must(t, cmp.Or(err, json.Unmarshal(text, &wrapped)))
	user := laptop(t, team)
	s := startSession(t, user.Command(wrapped.MCPServers["search"].Args...))
	s.open()
	if s.call("get_forecast") != "0.2.22" || s.end() != 0 {
		t.Errorf("the approved release did not run:\n%s", s.said())
	}
	awaitState(t, d, "npm:@modelcontextprotocol/server-memory", "1.0.0", policies.Pass)
	unapproved := user.Command("guard", "--daemon", d.URL, "--", "npx", "@modelcontextprotocol/server-memory")
	wantRefusal(t, unapproved, 1, "a person has approved")
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := []string{"../../README.md"}
	for _, pattern := range []string{"../../docs/*.md", "../../docs/*/*.md"} {
		found, _ := filepath.Glob(pattern)
		pages = append(pages, found...)
	}
	anchorOf := func(heading string) string {
		return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			path := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, missing := os.Stat(path)
			linked, _ := os.ReadFile(path)
			headings := regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(linked), -1)
			if missing != nil ||
				link[2] != "" && !slices.ContainsFunc(headings, func(h []string) bool { return anchorOf(h[1]) == link[2] }) {
				t.Errorf("%s links to %s#%s", page, link[1], link[2])
			}
		}
	}
}
