package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func readSARIF(t *testing.T, text string) []*sarif.Run {
	t.Helper()
	log, err := sarif.FromString(text)
	must(t, err)
	must(t, log.Validate())
	return log.Runs
}

// waiverFile waives every error of a run.
func waiverFile(t *testing.T, server string, run *sarif.Run, until string) string {
	text := "waivers:\n"
	for _, r := range run.Results {
		if r.Level != sarif.LevelNote {
			text += fmt.Sprintf(
				"- {server: %q, finding: %s, reason: A test, until: %s}\n",
				server,
				r.PartialFingerprints["mcpsonde/v1"],
				until,
			)
		}
	}
	return fixture.File(t, "waivers.yaml", []byte(text))
}

func TestSARIFThatGitHubTakes(t *testing.T) {
	t.Parallel()
	h, list := program.NewHost(t), fixture.File(t, "tools.json", []byte(remote.Poisoned))
	score := append([]string{"score", "--format", "sarif"}, slices.Repeat([]string{list}, 21)...)
	runs, categories := readSARIF(t, h.Run(1, score...)), map[string]bool{}
	for _, run := range runs {
		id := *run.AutomationDetails.ID
		categories[id[:strings.LastIndex(id, "/")]] = true
	}
	if len(categories) != 21 || !categories["mcpsonde/tools.json"] {
		t.Errorf("%d runs are in the categories %v", len(runs), categories)
	}
	score = append(score, "--sarif-single-run")
	one := readSARIF(t, h.Run(1, score...))
	if len(one) != 1 || len(one[0].Results) != 21*len(runs[0].Results) ||
		!strings.HasPrefix(*one[0].Results[0].Message.Text, "tools.json: ") {
		t.Errorf("%d runs, the first with %d results", len(one), len(one[0].Results))
	}
	waivers := waiverFile(t, "tools.json", runs[0], "2999-01-01")
	wantAll(t, h.Run(0, "score", "--format", "sarif", "--waivers", waivers, list), `"kind": "external"`)
	for _, r := range readSARIF(t, h.Run(0, append(score, "--waivers", waivers)...))[0].Results {
		if r.Level != sarif.LevelNote {
			t.Errorf("a waived result is left: %s", *r.Message.Text)
		}
	}
	h.Run(1, "score", list, "--waivers", waiverFile(t, "tools.json", runs[0], "2001-01-01"))
	h.Run(1, "score", list, "--waivers", waiverFile(t, "other.json", runs[0], "2999-01-01"))
}

func TestALocalProjectInSARIFAndItsWaivers(t *testing.T) {
	t.Parallel()
	h, dir := program.NewHost(t), fixture.Write(t, fixture.Script(t, "\n\nrequire('./serve').serve("+
		strings.ReplaceAll(remote.Poisoned, "\n", " ")+");"))
	config := fixture.File(
		t,
		"mcp.json",
		fmt.Appendf(nil, `{"mcpServers": {"a": {"command": "node", "args": [%q]}}}`, dir+"/server.js"),
	)
	for _, target := range [][]string{{dir}, {"--", "node", dir + "/server.js"}} {
		probe := func(status int, flags ...string) string {
			return h.Run(status, slices.Concat([]string{"probe", "--format", "sarif"}, flags, target)...)
		}
		run := readSARIF(t, probe(1))[0]
		at := run.Results[0].Locations[0].PhysicalLocation
		if *at.ArtifactLocation.URI != "file://"+dir+"/server.js" || *at.Region.StartLine != 3 {
			t.Errorf("it is at %s, line %d", *at.ArtifactLocation.URI, *at.Region.StartLine)
		}
		// A project's own file counts only when it is named, and never in the store.
		own := filepath.Join(dir, "waivers.yaml")
		must(t, os.Rename(waiverFile(t, "local:script", run, ""), own))
		probe(1)
		probe(0, "--waivers", own)
		h.Run(0, "scan", "--local", config, "--waivers", own)
		h.Run(1, "status", "local:script")
	}
}
