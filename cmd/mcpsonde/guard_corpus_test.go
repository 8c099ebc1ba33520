//go:build corpus && linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// withPeers runs a shell script among the peers that .ci/peers installs, with a
// network of its own and none of the user's variables. All that it starts ends with it.
func withPeers(t *testing.T, script string, args ...string) string {
	t.Helper()
	need.Root(t)
	need.Program(t, "ip")
	tools := filepath.Join(filepath.Dir(need.Program(t, "mcp-conformance")), "..")
	scripts, err := filepath.Abs("../../testdata/peers")
	must(t, err)
	args = append([]string{"-ec", "ip link set lo up\n" + script, "sh"}, args...)
	cmd := exec.CommandContext(t.Context(), "sh", args...)
	cmd.Dir, cmd.Env = filepath.Join(tools, "peers"), []string{
		"PATH=" + filepath.Join(tools, "node", "bin") + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LANG=C.UTF-8",
		"NODE_PATH=" + filepath.Join(tools, "peers", "node_modules"), "SDK=" + filepath.Join(tools, "python-sdk"),
		"SCRIPTS=" + scripts, "SONDE=" + program.Binary(t),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%.3000s\n%.6000s", err, out, &stderr)
	}
	for line := range strings.Lines(stderr.String()) {
		if strings.HasPrefix(line, "mcpsonde guard:") {
			t.Log(line)
		}
	}
	return string(out)
}

func TestCorpusTheSDKClientsSeeNoGuard(t *testing.T) {
	const everything = "@modelcontextprotocol/server-everything"
	host, _ := realHost(t)
	lock, _ := lockReal(t, host, "npm:"+everything+"@2026.8.31")
	// The peers have no network to install it over.
	caches := t.TempDir()
	installLocked(t, caches, lock, os.Environ(), "npx", everything)
	for name, client := range map[string]string{
		"TypeScript": `node "$SCRIPTS/tour.js"`, "Python": `PYTHONPATH=$SDK python3 "$SCRIPTS/tour.py"`,
	} {
		direct := withPeers(t, client+` npx --offline `+everything)
		guarded := withPeers(t, `XDG_CACHE_HOME=$2 `+client+` "$SONDE" guard --lock "$1" -- npx `+everything, lock, caches)
		if diff := gocmp.Diff(direct, guarded); diff != "" {
			t.Errorf("%s:\n%.4000s", name, diff)
		}
		if !strings.Contains(direct, "\nsampling ") || strings.Count(direct, "\nprogress ") != 3 {
			t.Errorf("%s saw no sampling request, or not three steps of progress", name)
		}
		t.Logf("%s: %d lines and %d bytes are the same", name, strings.Count(direct, "\n"), len(direct))
	}
}

// passed returns the checks that succeeded in a folder of the suite's results, each
// under its scenario's name, and counts the scenarios in which none failed.
func passed(t *testing.T, dir string) (checks []string, scenarios int) {
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	for _, file := range files {
		var results []struct{ ID, Status string }
		text, err := os.ReadFile(file)
		must(t, cmp.Or(err, json.Unmarshal(text, &results)))
		folder, failed := filepath.Base(filepath.Dir(file)), len(results) == 0
		for _, r := range results {
			failed = failed || r.Status == "FAILURE"
			if r.Status == "SUCCESS" {
				checks = append(checks, folder[:len(folder)-len("2026-01-02T03-04-05-678Z")]+r.ID)
			}
		}
		if !failed {
			scenarios++
		} else {
			t.Log("fails:", filepath.Base(dir), folder)
		}
	}
	slices.Sort(checks)
	return slices.Compact(checks), scenarios
}

func wantNoneLost(t *testing.T, results string, least int) {
	direct, alone := passed(t, filepath.Join(results, "direct"))
	guarded, through := passed(t, filepath.Join(results, "guarded"))
	t.Logf("directly %d scenarios and %d checks pass; through the guard %d and %d",
		alone, len(direct), through, len(guarded))
	lost := slices.DeleteFunc(direct, func(check string) bool { return slices.Contains(guarded, check) })
	if len(lost) > 0 || through < alone || alone < least {
		t.Errorf("at least %d scenarios should pass, and these checks were lost: %q", least, lost)
	}
}

func TestCorpusAServerConformsThroughTheGuard(t *testing.T) {
	results := t.TempDir()
	withPeers(t, `node "$SCRIPTS/bridge.js" 3001 node "$SCRIPTS/examined.js" &
		node "$SCRIPTS/bridge.js" 3002 "$SONDE" guard --lock "$1/lock" http://127.0.0.1:3001/mcp &
		for try in $(seq 30); do "$SONDE" lock --offline --file "$1/lock" http://127.0.0.1:3001/mcp && break; sleep 1; done
		mcp-conformance server --spec-version 2025-11-25 -o "$1/direct" --url http://127.0.0.1:3001/mcp || true
		mcp-conformance server --spec-version 2025-11-25 -o "$1/guarded" --url http://127.0.0.1:3002/mcp || true`, results)
	wantNoneLost(t, results, 28)
}

func TestCorpusAClientConformsThroughTheGuard(t *testing.T) {
	results := t.TempDir()
	var script strings.Builder
	for revision, scenarios := range map[string]string{
		"2025-11-25": "initialize elicitation-sep1034-client-defaults sse-retry",
		"2026-07-28": "tools_call request-metadata sep-2322-client-request-state http-standard-headers " +
			"http-custom-headers http-invalid-tool-headers json-schema-ref-no-deref",
	} {
		for scenario := range strings.FieldsSeq(scenarios) {
			for folder, guard := range map[string]string{"direct": "", "guarded": "$SONDE"} {
				fmt.Fprintf(&script, `PYTHONPATH=$SDK mcp-conformance client --spec-version %s --scenario %s -o "$1/%s" `+
					`--command "python3 $SCRIPTS/examinee.py %s" || true`+"\n", revision, scenario, folder, guard)
			}
		}
	}
	withPeers(t, script.String(), results)
	wantNoneLost(t, results, 8)
}
