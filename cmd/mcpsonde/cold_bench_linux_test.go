package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// processorTime runs a command, and returns what it and its children have used.
func processorTime(b *testing.B, cmd *exec.Cmd) float64 {
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	used := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
}

// onRealRegistries returns a host with an empty data folder that installs from where this machine does.
func onRealRegistries(b *testing.B) *program.Host {
	registry, err := exec.Command(need.Program(b, "npm"), "config", "get", "registry").Output()
	must(b, err)
	return program.NewHost(b, "MCPSONDE_NPM_REGISTRY="+strings.TrimSpace(string(registry)), "MCPSONDE_PYPI_INDEX=",
		"MCPSONDE_NODE="+os.Getenv("MCPSONDE_NODE"))
}

// BenchmarkFirstProbe probes five real servers in one new data folder, each in
// turn with npm and bun installing it from one new cache of their own.
func BenchmarkFirstProbe(b *testing.B) {
	npm, peers := need.Program(b, "npm"), b.TempDir()
	install := func(into, cache, release string) *exec.Cmd {
		return exec.Command(npm, "install", "--ignore-scripts", "--no-audit", "--prefix", into, "--cache", cache, release)
	}
	processorTime(b, install(peers, b.TempDir(), "bun@1"))
	bun, _ := filepath.Glob(filepath.Join(peers, "node_modules/@oven/bun-linux-*/bin/bun"))
	if len(bun) == 0 {
		b.Fatal("bun has no build for this host")
	}
	var ours, byNPM, byBun, next, warm float64
	for b.Loop() {
		host, npmCache, bunCache := onRealRegistries(b), b.TempDir(), b.TempDir()
		for _, server := range []string{
			"@modelcontextprotocol/server-memory@2026.8.31", "@modelcontextprotocol/server-filesystem@2026.8.31",
			"@modelcontextprotocol/server-sequential-thinking@2026.8.31",
			"@modelcontextprotocol/server-everything@2026.8.31", "tavily-mcp@0.2.21",
		} {
			byNPM += processorTime(b, install(b.TempDir(), npmCache, server))
			ours += processorTime(b, host.Command("probe", "npm:"+server))
			add := exec.Command(bun[0], "add", "--ignore-scripts", "--cache-dir", bunCache, server)
			add.Dir = fixture.Write(b, map[string]string{"package.json": "{}"})
			byBun += processorTime(b, add)
		}
		began := time.Now()
		host.Run(0, "probe", "npm:tavily-mcp@0.2.22")
		between := time.Now()
		host.Run(0, "probe", "npm:tavily-mcp@0.2.22")
		next, warm = next+between.Sub(began).Seconds(), warm+time.Since(between).Seconds()
	}
	b.ReportMetric(ours/5/float64(b.N), "cpu-s/probe")
	b.ReportMetric(ours/byNPM, "probe/npm")
	b.ReportMetric(byBun/byNPM, "bun/npm")
	b.ReportMetric(next/warm, "next-release/warm")
}

// BenchmarkFirstPythonProbe is the same for five Python servers and uv. uv
// compiles nothing unless it is told to, so it is timed both ways.
func BenchmarkFirstPythonProbe(b *testing.B) {
	uv, python := need.Program(b, "uv"), need.Program(b, "python3")
	var ours, plain, compiled float64
	for b.Loop() {
		host, plainCache, compiledCache := onRealRegistries(b), b.TempDir(), b.TempDir()
		install := func(cache string, args ...string) float64 {
			cmd := exec.Command(uv, "pip", "install", "--python", python, "--cache-dir", cache, "--target", b.TempDir())
			cmd.Args = append(cmd.Args, args...)
			return processorTime(b, cmd)
		}
		for _, server := range []string{
			"mcp-server-time", "mcp-server-fetch", "mcp-server-git", "excel-mcp-server",
			"awslabs-aws-documentation-mcp-server",
		} {
			plain += install(plainCache, server)
			compiled += install(compiledCache, "--compile-bytecode", server)
			ours += processorTime(b, host.Command("probe", "pypi:"+server))
		}
	}
	b.ReportMetric(ours/5/float64(b.N), "cpu-s/probe")
	b.ReportMetric(ours/plain, "probe/uv")
	b.ReportMetric(ours/compiled, "probe/uv-compiling")
}
