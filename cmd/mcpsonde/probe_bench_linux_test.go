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
)

// BenchmarkProbe times whole probes of an installed real package by the clock, in turn with a bare
// client and the MCP Inspector, which start it with no container. It downloads from the npm registry.
func BenchmarkProbe(b *testing.B) {
	const (
		server    = "@modelcontextprotocol/server-memory@2026.8.31"
		inspector = "@modelcontextprotocol/inspector-cli@1.0.5"
		rounds    = 21
	)
	node, peers := need.Program(b, "node"), b.TempDir()
	install := exec.Command(need.Program(b, "npm"), "install", "--ignore-scripts", "--prefix", peers, server, inspector)
	if out, err := install.CombinedOutput(); err != nil {
		b.Fatalf("npm install: %v\n%s", err, out)
	}
	modules := filepath.Join(peers, "node_modules", "@modelcontextprotocol")
	entry := filepath.Join(modules, "server-memory", "dist", "index.js")

	type runner struct {
		name  string
		run   func()
		times []float64
	}
	bare := &runner{name: "bare", run: func() { listBare(b, offline(node, entry)) }}
	runners := []*runner{bare, {name: "inspector", run: func() {
		dir := filepath.Join(modules, "inspector-cli", "build")
		cmd := offline(node, filepath.Join(dir, "cli.js"), "--cli", node, entry, "--method", "tools/list")
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("inputSchema")) {
			b.Fatalf("the Inspector: %v\n%s", err, out)
		}
	}}}
	for _, build := range contenders(b) {
		runners = append(runners, &runner{name: build.label + "probe", run: func() { build.Run(0, "probe", "npm:"+server) }})
	}
	for round := range rounds + 1 {
		for _, r := range runners {
			began := time.Now()
			r.run()
			if round > 0 { // the first installs and warms up
				r.times = append(r.times, time.Since(began).Seconds())
			}
		}
	}
	for _, r := range runners {
		b.ReportMetric(quantile(r.times, 0.5)*1e3, r.name+"-ms")
		if r != bare {
			b.ReportMetric(quantile(r.times, 0.5)/quantile(bare.times, 0.5), r.name+"/bare")
		}
	}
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
	listTools(b, in, out)
	must(b, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the kill
}

func listTools(b *testing.B, in io.Writer, out io.Reader) {
	replies, reply := bufio.NewReader(out), ""
	for _, request := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bare","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" + `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`,
	} {
		_, err := io.WriteString(in, request+"\n")
		must(b, err)
		reply, err = replies.ReadString('\n')
		must(b, err)
	}
	if !strings.Contains(reply, "inputSchema") {
		b.Fatalf("the list is %s", reply)
	}
}
