package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// BenchmarkProbe times whole probes of an installed real package in turn with
// two peers that start it with no container. It downloads from the npm registry.
func BenchmarkProbe(b *testing.B) {
	const (
		server    = "@modelcontextprotocol/server-memory@2026.8.31"
		inspector = "@modelcontextprotocol/inspector-cli@1.0.5"
		rounds    = 21
	)
	node, peers := need.Program(b, "node"), b.TempDir()
	npm := func(args ...string) string {
		out, err := exec.Command(need.Program(b, "npm"), args...).Output()
		if err != nil {
			b.Fatalf("npm %s: %v", args[0], err)
		}
		return strings.TrimSpace(string(out))
	}
	npm("install", "--ignore-scripts", "--prefix", peers, server, inspector)
	modules := filepath.Join(peers, "node_modules", "@modelcontextprotocol")
	entry := filepath.Join(modules, "server-memory", "dist", "index.js")
	host := program.NewHost(b, "MCPSONDE_NPM_REGISTRY="+npm("config", "get", "registry"))

	contenders := []func(){
		func() { listBare(b, offline(node, entry)) },
		func() { host.Run(0, "probe", "npm:"+server) },
		func() { host.Run(0, "probe", "npm:"+server, "--deep") },
		func() {
			cmd := offline(
				node,
				filepath.Join(modules, "inspector-cli", "build", "cli.js"),
				"--cli",
				node,
				entry,
				"--method",
				"tools/list",
			)
			cmd.Dir = filepath.Join(modules, "inspector-cli", "build")
			if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("inputSchema")) {
				b.Fatalf("the Inspector: %v\n%s", err, out)
			}
		},
	}
	times := make([][]float64, len(contenders))
	for round := range rounds + 1 {
		for i, run := range contenders {
			began := time.Now()
			if run(); round > 0 { // the first installs and warms up
				times[i] = append(times[i], time.Since(began).Seconds())
			}
		}
	}
	bare, probe := quantile(times[0], 0.5), quantile(times[1], 0.5)
	deep, inspect := quantile(times[2], 0.5), quantile(times[3], 0.5)
	b.ReportMetric(probe*1e9, "ns/op")
	b.ReportMetric(bare*1e3, "bare-ms")
	b.ReportMetric(probe/bare, "probe/bare")
	b.ReportMetric(inspect/bare, "inspector/bare")
	b.ReportMetric(deep/probe, "deep/probe")
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

// offline returns a command with no network and none of the host's variables.
func offline(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

// listBare is the least that a client can do: start a server, list its tools and end it.
func listBare(b *testing.B, cmd *exec.Cmd) {
	in, err := cmd.StdinPipe()
	must(b, err)
	out, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	replies, reply := bufio.NewReader(out), ""
	for _, request := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bare","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" + `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`,
	} {
		_, err = io.WriteString(in, request+"\n")
		must(b, err)
		reply, err = replies.ReadString('\n')
		must(b, err)
	}
	if !strings.Contains(reply, "inputSchema") {
		b.Fatalf("the list is %s", reply)
	}
	must(b, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the kill
}
