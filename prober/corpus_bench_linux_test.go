//go:build corpus

package prober_test

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/prober"
)

// BenchmarkProbe compares probes of an installed server-memory, each by a new
// Prober, with a bare client that starts the same files and lists the tools.
func BenchmarkProbe(b *testing.B) {
	const name, pinned = "@modelcontextprotocol/server-memory", "@2026.8.31"
	options := prober.Options{CacheDir: b.TempDir(), StateDir: b.TempDir()}
	probe := func(version string, deep bool) func() {
		return func() {
			p := newProber(b, options)
			defer p.Close()
			if o := mustProbe(b, p, "npm:"+name+version, prober.Request{Deep: deep}); !o.Complete() {
				b.Fatal(o.Failure)
			}
		}
	}
	probe(pinned, true)()
	entry, _ := filepath.Glob(filepath.Join(options.CacheDir, "trees/*/files/node_modules", name, "dist/index.js"))
	probe("", false)()

	runs := []func(){func() { listBare(b, entry[0]) }, probe(pinned, false), probe("", false), probe(pinned, true)}
	times := make([][]time.Duration, len(runs))
	for b.Loop() {
		for i, run := range runs {
			began := time.Now()
			run()
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(i int) float64 { slices.Sort(times[i]); return times[i][len(times[i])/2].Seconds() }
	b.ReportMetric(median(0)*1000, "bare-ms")
	b.ReportMetric(median(1)/median(0), "pinned/bare")
	b.ReportMetric(median(2)/median(0), "latest/bare")
	b.ReportMetric(median(3)/median(1), "deep/plain")
}

// listBare gives the server no container, but no network or environment either.
func listBare(b *testing.B, entry string) {
	server := exec.Command("node", entry)
	server.Env = []string{"HOME=" + b.TempDir()}
	server.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET, UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	stdin, inErr := server.StdinPipe()
	stdout, outErr := server.StdoutPipe()
	if err := cmp.Or(inErr, outErr, server.Start()); err != nil {
		b.Fatal(err)
	}
	replies := bufio.NewReader(stdout)
	for _, request := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bare","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" + `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`,
	} {
		fmt.Fprintln(stdin, request)
		if _, err := replies.ReadString('\n'); err != nil {
			b.Fatal(err)
		}
	}
	_ = server.Process.Kill()
	_ = server.Wait()
}
