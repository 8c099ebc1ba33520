package main

import (
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// compareFirstProbes has each build probe some servers in one new data folder, in turn with a peer that
// returns its processor time for each.
func compareFirstProbes(b *testing.B, ecosystem string, servers []string, newPeer func() func(server string) float64) {
	ours, theirs := map[string]float64{}, 0.0
	for b.Loop() {
		builds, peer := contenders(b), newPeer()
		for _, server := range servers {
			theirs += peer(server)
			for _, build := range builds {
				ours[build.label] += build.probeTime(b, ecosystem+":"+server)
			}
		}
	}
	probes := float64(len(servers) * b.N)
	b.ReportMetric(theirs/probes, "cpu-s/peer")
	for label, used := range ours {
		b.ReportMetric(used/probes, label+"cpu-s/probe")
		b.ReportMetric(used/theirs, label+"probe/peer")
	}
}

// BenchmarkFirstProbe compares first probes of five real servers with npm installing them from one new cache.
func BenchmarkFirstProbe(b *testing.B) {
	npm := need.Program(b, "npm")
	servers := []string{
		"@modelcontextprotocol/server-memory@2026.8.31", "@modelcontextprotocol/server-filesystem@2026.8.31",
		"@modelcontextprotocol/server-sequential-thinking@2026.8.31",
		"@modelcontextprotocol/server-everything@2026.8.31", "tavily-mcp@0.2.21",
	}
	compareFirstProbes(b, "npm", servers, func() func(string) float64 {
		cache := b.TempDir()
		return func(server string) float64 {
			return commandTime(b,
				exec.Command(npm, "install", "--ignore-scripts", "--no-audit", "--prefix", b.TempDir(), "--cache", cache, server))
		}
	})
}

// BenchmarkFirstPythonProbe compares first probes of five Python servers with uv installing
// them from one new cache, and their first start up to the tool list.
func BenchmarkFirstPythonProbe(b *testing.B) {
	commands := map[string]string{
		"mcp-server-time": "mcp-server-time", "mcp-server-fetch": "mcp-server-fetch", "mcp-server-git": "mcp-server-git",
		"excel-mcp-server":                     "excel-mcp-server stdio --allow-dir " + sandbox.WorkDir,
		"awslabs-aws-documentation-mcp-server": "awslabs.aws-documentation-mcp-server",
	}
	servers := []string{
		"mcp-server-time", "mcp-server-fetch", "mcp-server-git", "excel-mcp-server", "awslabs-aws-documentation-mcp-server",
	}
	uv := need.Program(b, "uv")
	out, err := exec.Command(need.Program(b, "python3"), "-c", "import os, sys; print(os.path.realpath(sys.executable))").
		Output()
	must(b, err)
	python := strings.TrimSpace(string(out))
	runner, err := sandbox.Open(b.Context(), sandbox.Options{StateDir: b.TempDir()})
	must(b, err)
	defer runner.Close()

	compareFirstProbes(b, "pypi", servers, func() func(string) float64 {
		cache := b.TempDir()
		return func(server string) float64 {
			site := filepath.Join(b.TempDir(), "site")
			install := exec.Command(uv, "pip", "install", "--python", python, "--cache-dir", cache, "--target", site, server)
			return commandTime(b, install) + processorTime(b, func() {
				// The sandbox adds 10 ms and watches nothing. Python compiles what it imports, as at any first start.
				listConfined(b, runner, sandbox.Config{
					Args:      append([]string{filepath.Base(python)}, strings.Fields("/app/bin/"+commands[server])...),
					Env:       []string{"PYTHONPATH=/app"},
					Toolchain: filepath.Dir(filepath.Dir(python)), Unobserved: true,
					Mounts: []sandbox.Mount{{Source: site, Target: "/app"}},
				})
			})
		}
	})
}

func listConfined(b *testing.B, runner *sandbox.Runner, c sandbox.Config) {
	process, err := runner.Start(b.Context(), c)
	must(b, err)
	defer process.Close()
	go func() { _, _ = io.Copy(io.Discard, process.Stderr) }()
	listTools(b, process.Stdin, process.Stdout)
}

// BenchmarkNextRelease probes a package in a new data folder, and then its next release, which has the same dependencies.
func BenchmarkNextRelease(b *testing.B) {
	for _, pair := range []struct{ name, first, next string }{
		{"npm", "npm:tavily-mcp@0.2.21", "npm:tavily-mcp@0.2.22"},
		{"pypi", "pypi:mcp-server-time@2026.8.18", "pypi:mcp-server-time@2026.10.10"},
	} {
		b.Run(pair.name, func(b *testing.B) {
			first, next := map[string]float64{}, map[string]float64{}
			for b.Loop() {
				for _, build := range contenders(b) {
					first[build.label] += build.probeTime(b, pair.first)
					next[build.label] += build.probeTime(b, pair.next)
				}
			}
			for label := range first {
				b.ReportMetric(next[label]/float64(b.N), label+"cpu-s/next")
				b.ReportMetric(next[label]/first[label], label+"next/first")
			}
		})
	}
}
