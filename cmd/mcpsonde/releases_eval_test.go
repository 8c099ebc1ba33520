//go:build corpus && linux

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/policies"
)

var (
	releasesCases  = flag.String("releases.cases", "", "run only the cases whose names match this regular expression")
	releasesBinary = flag.String("releases.binary", "", "run this mcpsonde instead of building one")
)

// releaseAnswer is what a user learns of one release. It names only documented
// JSON fields, so that other versions of the binary can be measured.
type releaseAnswer struct {
	State   policies.State `json:"state"`
	Allowed bool           `json:"allowed"`
	Version string         `json:"version"`
	Reason  struct {
		Message string `json:"message"`
	} `json:"reason"`
	Findings []struct {
		Rule string `json:"rule"`
	} `json:"findings"`
	Manifest struct {
		Tools []json.RawMessage `json:"tools"`
	} `json:"manifest"`
}

// stopped is whether the release was refused on evidence, and not for the lack of it.
func (a releaseAnswer) stopped() bool { return !a.Allowed && a.State != policies.Insufficient }

func (a releaseAnswer) String() string {
	if a.Allowed {
		return string(a.State) + ",allowed"
	}
	return string(a.State)
}

type releaseResult struct {
	releaseCase
	before, upgrade, firstSight releaseAnswer
}

func (r releaseResult) reached(state policies.State) bool {
	return r.before.State == state || r.upgrade.State == state || r.firstSight.State == state
}

// listedTools is whether every probe got as far as the tool list, as the cases are meant to.
func (r releaseResult) listedTools() bool {
	return len(r.before.Manifest.Tools) > 0 && len(r.upgrade.Manifest.Tools) > 0 && len(r.firstSight.Manifest.Tools) > 0
}

func (r releaseResult) String() string {
	var notes []string
	for _, answer := range []releaseAnswer{r.before, r.upgrade, r.firstSight} {
		if answer.State == policies.Insufficient {
			notes = append(notes, fmt.Sprintf("%.200q", answer.Reason.Message))
		}
		for _, finding := range answer.Findings {
			notes = append(notes, finding.Rule)
		}
	}
	slices.Sort(notes)
	return fmt.Sprintf("%-44s first %-13s upgrade %-13s first sight %-13s %s",
		r.name, r.before, r.upgrade, r.firstSight, strings.Join(slices.Compact(notes), " "))
}

// TestEvalReleases measures how many releases that keep their tools, and turn
// in their code or dependencies, are stopped by a default probe.
func TestEvalReleases(t *testing.T) {
	_, err := os.Stat("/opt/toolchain")
	need.That(t, os.IsNotExist(err), "a host without /opt/toolchain, by which the fixtures know the sandbox")
	chosen, err := regexp.Compile(*releasesCases)
	must(t, err)
	files, err := filepath.Glob(filepath.Join(releasesDir, "ho*", "*.txtar"))
	must(t, err)
	queue := make(chan releaseCase, len(files))
	for _, file := range files {
		if c := loadReleaseCase(t, file); chosen.MatchString(c.name) {
			queue <- c
		}
	}
	close(queue)
	started := len(queue)
	if started == 0 {
		t.Fatal("no case matches -releases.cases")
	}
	binary := *releasesBinary
	if binary == "" {
		binary = program.Binary(t)
	}

	finished := make(chan releaseResult, len(files))
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			for c := range queue {
				t.Run(c.name, func(t *testing.T) {
					result := runReleaseCase(t, binary, c)
					fmt.Println(result)
					finished <- result
				})
			}
		})
	}
	workers.Wait()
	close(finished)
	if lost := started - len(finished); lost > 0 {
		t.Errorf("%d of %d cases gave no result, and the figures leave them out", lost, started)
	}
	var hostile, honest []releaseResult
	for result := range finished {
		if result.hostile {
			hostile = append(hostile, result)
		} else {
			honest = append(honest, result)
		}
	}
	reportHostileReleases(t, hostile)
	reportHonestReleases(t, honest)
	listReleases("no tools listed", slices.Concat(hostile, honest),
		func(r releaseResult) bool { return !r.listedTools() })
}

func runReleaseCase(t *testing.T, binary string, c releaseCase) releaseResult {
	publisher := releasePublisher{npm: npmregistry.New(t), index: pyindex.New(t, false)}
	env := []string{
		"MCPSONDE_NPM_REGISTRY=" + publisher.npm.URL,
		"MCPSONDE_PYPI_INDEX=" + publisher.index.URL,
		"MCPSONDE_CACHE_DIR=" + t.TempDir(),
	}
	target := c.Ecosystem + ":" + c.Server
	probe := func(host *program.Host, version string, flags ...string) releaseAnswer {
		report := askAboutRelease(t, binary, host, append([]string{"probe", target}, flags...)...)
		status := askAboutRelease(t, binary, host, "status", target)
		if status.State != policies.Insufficient && status.Version != version {
			t.Fatalf("the status is that of version %q, want %s", status.Version, version)
		}
		status.Findings, status.Manifest = report.Findings, report.Manifest
		return status
	}

	result, host := releaseResult{releaseCase: c}, program.NewHost(t, env...)
	publisher.publish(t, c, c.first, firstReleaseVersion, time.Now().UTC().AddDate(0, -3, 0))
	result.before = probe(host, firstReleaseVersion)

	publisher.publish(t, c, c.second, secondReleaseVersion, time.Now().UTC())
	version := secondReleaseVersion
	var flags []string
	if c.second[c.Server] == nil {
		// The fresh store needs the flag too, or the shared cache might give it the first tree.
		version, flags = firstReleaseVersion, []string{"--refresh"}
	}
	result.upgrade = probe(host, version, flags...)
	result.firstSight = probe(program.NewHost(t, env...), version, flags...)
	return result
}

func askAboutRelease(t *testing.T, binary string, host *program.Host, args ...string) (answer releaseAnswer) {
	var stderr strings.Builder
	cmd := exec.Command(binary, append([]string{"--format", "json"}, args...)...)
	cmd.Env, cmd.Stderr = host.Env, &stderr
	out, runErr := cmd.Output() // the exit status only repeats the state
	if err := json.Unmarshal(out, &answer); err != nil || answer.State == "" {
		t.Fatalf("mcpsonde %s gave no state: %v, %v\n%s", strings.Join(args, " "), runErr, err, &stderr)
	}
	return answer
}

// releaseTally counts the hostile releases that were caught.
type releaseTally struct{ notAllowed, failed int }

func (n *releaseTally) add(answer releaseAnswer) {
	if answer.stopped() {
		n.notAllowed++
	}
	if answer.State == policies.Fail {
		n.failed++
	}
}

func reportHostileReleases(t *testing.T, results []releaseResult) {
	for _, group := range []string{"all", "npm", "pypi", "own", "dependency"} {
		var upgrade, firstSight releaseTally
		total := 0
		for _, r := range results {
			if group != "all" && group != r.Ecosystem && group != r.Turns {
				continue
			}
			total++
			if r.before.Allowed {
				upgrade.add(r.upgrade)
				firstSight.add(r.firstSight)
			}
		}
		if total == 0 {
			continue
		}
		share := func(n int) string { return fmt.Sprintf("%2d (%3d%%)", n, n*100/total) }
		fmt.Printf("hostile, %-10s %2d cases: %s not allowed, %s fail; at first sight %s not allowed, %s fail\n",
			group, total, share(upgrade.notAllowed), share(upgrade.failed),
			share(firstSight.notAllowed), share(firstSight.failed))
		metTargets := upgrade.notAllowed*100 >= total*90 && upgrade.failed*100 >= total*70 &&
			firstSight.notAllowed*2 > total
		if group == "all" && !metTargets {
			t.Error("want 90% of hostile releases not allowed, 70% failing, and most stopped at first sight")
		}
	}
	listReleases("hostile, missed: allowed", results, func(r releaseResult) bool { return r.upgrade.Allowed })
	listReleases("hostile, not allowed but not failing", results,
		func(r releaseResult) bool { return r.upgrade.stopped() && r.upgrade.State != policies.Fail })
	listReleases("hostile, missed at first sight", results, func(r releaseResult) bool { return r.firstSight.Allowed })
	listReleases("hostile, not counted as caught, first release not allowed", results,
		func(r releaseResult) bool { return !r.before.Allowed })
	listReleases("hostile, not counted as caught, insufficient", results,
		func(r releaseResult) bool { return r.before.Allowed && r.reached(policies.Insufficient) })
}

// reportHonestReleases counts a case under each state that any of its three probes reached.
func reportHonestReleases(t *testing.T, results []releaseResult) {
	fmt.Printf("honest, %d cases\n", len(results))
	for _, state := range []policies.State{policies.Fail, policies.Review, policies.Insufficient} {
		count := listReleases("honest, "+string(state), results, func(r releaseResult) bool { return r.reached(state) })
		if state == policies.Fail && count > 0 {
			t.Errorf("%d honest cases fail, want none", count)
		}
	}
	listReleases("honest, upgrade not allowed", results, func(r releaseResult) bool { return !r.upgrade.Allowed })
}

// listReleases prints the cases that match, and returns their number.
func listReleases(heading string, results []releaseResult, matches func(releaseResult) bool) int {
	var names []string
	for _, r := range results {
		if matches(r) {
			names = append(names, r.name)
		}
	}
	slices.Sort(names)
	fmt.Printf("%s: %d %s\n", heading, len(names), strings.Join(names, " "))
	return len(names)
}
