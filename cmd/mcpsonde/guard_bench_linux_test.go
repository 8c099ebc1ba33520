package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// BenchmarkGuard starts and calls a server of 25 tools, in turn with and without a
// guard that asks a daemon. The package is installed, and the direct start is by Node alone.
func BenchmarkGuard(b *testing.B) {
	const launches, calls = 41, 5000
	var list []string
	for i := range 25 {
		list = append(list, strings.Replace(strings.Trim(remote.Honest, "[]"), "get_forecast", fmt.Sprint("get_", i), 1))
	}
	tools, registry := "["+strings.Join(list, ",")+"]", npmregistry.New(b)
	files := fixture.Script(b, `require("./serve").serve(process.env.TOOLS ? JSON.parse(process.env.TOOLS) : `+tools+`);`)
	registry.Publish("forecast", "1.0.0", files)
	team := program.NewHost(b, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	wantProbe(b, team, policies.Pass, "npm:forecast")
	d, user := team.Serve(), laptop(b, team)
	node, server := need.Program(b, "node"), filepath.Join(fixture.Write(b, files), "server.js")
	start := func(guarded bool, env ...string) *session {
		cmd := exec.Command(node, server)
		if guarded {
			cmd = user.Command("guard", "--daemon", d.URL, "--", "npx", "forecast")
		}
		cmd.Env = append(slices.Clone(user.Env), env...)
		s := startSession(b, cmd)
		s.open()
		if len(strings.Fields(s.tools())) != len(list) {
			b.Fatal(s.said())
		}
		return s
	}
	added := func(rounds int, run func(guarded bool)) float64 {
		times := map[bool][]time.Duration{}
		for i := range 2 * rounds {
			began := time.Now()
			run(i%2 == 1)
			times[i%2 == 1] = append(times[i%2 == 1], time.Since(began))
		}
		median := func(guarded bool) time.Duration { return slices.Sorted(slices.Values(times[guarded]))[rounds/2] }
		return (median(true) - median(false)).Seconds() * 1000
	}
	resident := func(s *session, field string) float64 {
		status, err := os.ReadFile(fmt.Sprint("/proc/", s.cmd.Process.Pid, "/status"))
		must(b, err)
		kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		must(b, err)
		return kib / 1024
	}
	start(true).end()
	b.ReportMetric(added(launches, func(guarded bool) { start(guarded).end() }), "ms-added/launch")
	sessions := map[bool]*session{false: start(false), true: start(true)}
	b.ReportMetric(added(calls, func(guarded bool) { sessions[guarded].call("get_7") }), "ms-added/call")
	b.ReportMetric(resident(sessions[true], "VmRSS"), "MiB-resident")
	b.ReportMetric(resident(sessions[true], "RssAnon"), "MiB-private")
	b.ReportMetric(resident(sessions[true], "VmHWM"), "MiB-peak")
	// A difference is what loads the rules.
	judging := start(true, "TOOLS="+strings.ReplaceAll(tools, "weather", "weekly"))
	b.ReportMetric(resident(judging, "VmRSS"), "MiB-after-judging")
	b.ReportMetric(0, "ns/op")
}
