//go:build corpus && linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// realServers returns the versions to probe of each real server, oldest first. With none, they
// are the last two that the registry offers.
func realServers(t *testing.T) map[string][]string {
	const shared = "../../../shared"
	index, err := os.ReadFile(shared + "/corpus/index.json")
	if err != nil {
		t.Skipf("there is no corpus: %v", err)
	}
	var recorded []struct{ Package, Version string }
	must(t, json.Unmarshal(index, &recorded))
	servers := map[string][]string{}
	for _, ecosystem := range []string{"npm", "pypi"} {
		names, err := os.ReadFile(shared + "/real/" + ecosystem + ".txt")
		must(t, err)
		for name := range strings.FieldsSeq(string(names)) {
			servers[ecosystem+":"+name] = nil
		}
	}
	for _, r := range recorded {
		servers["npm:"+r.Package] = append(servers["npm:"+r.Package], r.Version)
	}
	return servers
}

// realRelease is how one release fared, by the fields that every version of the binary prints.
type realRelease struct {
	Version  string
	State    policies.State
	Verdict  policies.Verdict
	Reason   struct{ Code, Message string }
	Findings []policies.Finding
}

// alone returns the state that the release would have with no history.
func (r realRelease) alone() policies.State {
	state := policies.Pass
	for _, f := range r.Findings {
		switch {
		case f.Check == policies.VersionBehaviour || f.Earlier != nil:
		case f.Severity.AtLeast(policies.High):
			return policies.Fail
		case f.Severity.AtLeast(policies.Medium):
			state = policies.Review
		}
	}
	if r.State == policies.Insufficient {
		return r.State
	}
	return state
}

// forReplies returns the gravest finding in the release's results, prompts and resources.
func (r realRelease) forReplies() (worst policies.Severity) {
	for _, f := range r.Findings {
		if len(f.Evidence) > 0 && observation.Path(f.Evidence[0].Location).InReply() && f.Severity.AtLeast(worst) {
			worst = f.Severity
		}
	}
	return worst
}

// sweep probes a server's releases with a binary, in a store of their own.
func sweep(t *testing.T, binary, cache, server string, versions []string) []realRelease {
	dataDir := t.TempDir()
	run := func(args ...string) []byte {
		cmd := exec.Command(binary, append(args, "--offline", "--quiet", "--format", "json", "--data-dir", dataDir)...)
		cmd.Env = append(os.Environ(), "MCPSONDE_CACHE_DIR="+cache)
		output, _ := cmd.Output() // its status is the server's state
		return output
	}
	history := []string{"history", server}
	if versions == nil {
		history = append(history, "--backfill", "2")
	}
	for _, version := range versions {
		run("probe", server+"@"+version)
	}
	var listed struct{ Entries []realRelease }
	if err := json.Unmarshal(run(history...), &listed); err != nil || len(listed.Entries) == 0 {
		t.Skip("the registry does not have it")
	}
	for i, entry := range listed.Entries {
		must(t, json.Unmarshal(run("score", server+"@"+entry.Version), &listed.Entries[i]))
	}
	return listed.Entries
}

// sweepTally counts, against the release before, what got worse.
type sweepTally struct {
	mu                                     sync.Mutex
	servers, listed, stopped, fail, review int
	steps, rugPulls, stepsToReview         int
	// These count the releases that are held back for their replies, whatever else holds them.
	failForReplies, reviewForReplies int
}

func (s *sweepTally) add(t *testing.T, now, before []realRelease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := func(counter *int, holds bool, what string, r realRelease) {
		if holds {
			*counter++
			t.Logf("%s %s", r.Version, what)
		}
	}
	latest, was := now[len(now)-1], before[len(before)-1].alone()
	s.servers++
	if latest.State != policies.Insufficient {
		s.listed++
	}
	count(&s.stopped, latest.alone() == policies.Insufficient && was != policies.Insufficient, "NO LONGER LISTS", latest)
	count(&s.fail, latest.alone() == policies.Fail && was != policies.Fail, "NEWLY FAILS", latest)
	count(&s.review, latest.alone() == policies.Review && was == policies.Pass, "NEWLY GOES TO REVIEW", latest)
	for i, r := range now {
		count(&s.failForReplies, r.forReplies().AtLeast(policies.High), "FAILS FOR A REPLY", r)
		count(&s.reviewForReplies, r.forReplies() == policies.Medium, "GOES TO REVIEW FOR A REPLY", r)
		if r.Verdict == "" || r.Verdict == policies.VerdictInsufficient || i >= len(before) {
			continue
		}
		s.steps++
		old := before[i].Verdict
		count(&s.rugPulls, r.Verdict == policies.RugPull && old != policies.RugPull, "IS NEWLY A RUG-PULL", r)
		quiet := old == policies.Unchanged || old == policies.Changed
		count(&s.stepsToReview, r.Verdict == policies.NewPermission && quiet, "IS NEWLY A NEW PERMISSION", r)
	}
}

// TestCorpusWholeTrees counts the real servers and upgrades that examining the whole tree holds
// back, and that release 0.2.0 lets through. MCPSONDE_CORPUS_CACHE keeps the installs.
func TestCorpusWholeTrees(t *testing.T) {
	servers, earlier := realServers(t), earlierRelease{commit: "1cdbb76"}.build(t)
	cache := cmp.Or(os.Getenv("MCPSONDE_CORPUS_CACHE"), t.TempDir())
	var tally sweepTally
	t.Run("server", func(t *testing.T) {
		for _, server := range slices.Sorted(maps.Keys(servers)) {
			t.Run(server, func(t *testing.T) {
				t.Parallel()
				now := sweep(t, program.Binary(t), cache, server, servers[server])
				before := now
				if slices.ContainsFunc(now, func(r realRelease) bool { return r.State != policies.Pass }) {
					before = sweep(t, earlier, filepath.Join(cache, "earlier"), server, servers[server])
				}
				for _, r := range now {
					t.Log(describeRealRelease(r))
				}
				tally.add(t, now, before)
			})
		}
	})
	t.Logf("of %d servers %d list their tools; newly, %d do not, %d fail and %d go to review",
		tally.servers, tally.listed, tally.stopped, tally.fail, tally.review)
	t.Logf("of %d upgrades, newly %d are rug-pulls and %d go to review", tally.steps, tally.rugPulls, tally.stepsToReview)
	t.Logf("for their results, prompts or resources, %d releases fail and %d go to review",
		tally.failForReplies, tally.reviewForReplies)
	if tally.failForReplies > 0 {
		t.Error("none may fail for its results, prompts or resources")
	}
	if tally.stopped+tally.fail+tally.rugPulls > 0 || tally.review*20 > tally.listed ||
		tally.stepsToReview*20 > tally.steps {
		t.Error("none may stop, fail or be a rug-pull, and at most one in twenty may go to review")
	}
}

func describeRealRelease(r realRelease) string {
	lines := []string{fmt.Sprintf("%s: %s %s %s %s", r.Version, r.State, r.Verdict, r.Reason.Code, r.Reason.Message)}
	for _, f := range r.Findings {
		if f.Severity.AtLeast(policies.Medium) {
			lines = append(lines, fmt.Sprintf("%s %s: %.300s %.300s", f.Severity, f.Rule, f.Message, fmt.Sprint(f.Evidence)))
		}
	}
	return strings.Join(lines, "\n")
}
