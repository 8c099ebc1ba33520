package main

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

// follow runs each command of a page in a folder. Figures and times differ from
// run to run, so what must be as shown is the first word printed and the server's name.
func follow(t *testing.T, host *program.Host, page, dir string) {
	text, err := os.ReadFile(filepath.Join("../..", page))
	must(t, err)
	commands := regexp.MustCompile(`(?m)^\$ mcpsonde (.*)\n(.*)`).FindAllStringSubmatch(string(text), -1)
	if len(commands) == 0 {
		t.Errorf("%s has no command", page)
	}
	gist := regexp.MustCompile(`^\S+|(npm|local):\S+`)
	for _, command := range commands {
		cmd := host.Command(strings.Fields(command[1])...)
		cmd.Dir = dir
		out, _ := cmd.Output()
		first, _, _ := strings.Cut(string(out), "\n")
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

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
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
			if missing != nil || link[2] != "" && !slices.ContainsFunc(headings, func(h []string) bool { return anchorOf(h[1]) == link[2] }) {
				t.Errorf("%s links to %s#%s", page, link[1], link[2])
			}
		}
	}
}
