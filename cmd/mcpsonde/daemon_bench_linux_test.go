package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

// BenchmarkState asks for states at a fixed 2,000 a second over 32 connections,
// with 10,000 servers and 100,000 observations stored. /healthz, which does
// nothing, shows how much of the wait is the machine's.
func BenchmarkState(b *testing.B) {
	const servers, releases = 10_000, 10
	registry := npmregistry.New(b)
	host := program.NewHost(b, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	for i := range releases {
		publish(b, registry, "server-0", fmt.Sprint("1.0.", i), []string{remote.Honest, remote.Reworded}[i%2])
	}
	host.Run(0, "history", "npm:server-0", "--backfill", fmt.Sprint(releases))
	multiply(b, filepath.Join(host.DataDir, "mcpsonde.db"), servers)
	d := host.Serve()
	time.Sleep(5 * time.Second)
	idle := residentMiB(b, d)

	floor := hammer(b, d, func(int) string { return "/healthz" }, "ok")
	began := time.Now()
	all := hammer(
		b,
		d,
		func(n int) string { return fmt.Sprint("/api/v1/state?server=npm:server-", n*7919%servers) },
		`"pass"`,
	)
	b.ReportMetric(quantile(floor, 0.99)*1e3, "healthz-p99-ms")
	b.ReportMetric(quantile(all, 0.5)*1e9, "ns/op")
	b.ReportMetric(quantile(all, 0.99)*1e3, "p99-ms")
	b.ReportMetric(float64(len(all))/time.Since(began).Seconds(), "requests/s")
	b.ReportMetric(idle, "idle-MiB")
	b.ReportMetric(residentMiB(b, d), "after-MiB")
}

// hammer returns the seconds that each of many requests took. Each is timed from
// when it was due, so that a stall counts against every request that it holds up.
func hammer(b *testing.B, d *program.Daemon, path func(n int) string, want string) []float64 {
	const connections, each, interval = 32, 1000, time.Second / 2000
	start := time.Now().Add(100 * time.Millisecond)
	waits := make([][]float64, connections)
	var wg sync.WaitGroup
	for c := range connections {
		wg.Go(func() {
			// A bare connection, so that the client takes little of the machine.
			conn, err := net.Dial("tcp", strings.TrimPrefix(d.URL, "http://"))
			if err != nil {
				b.Error(err)
				return
			}
			defer conn.Close()
			replies := bufio.NewReader(conn)
			for i := range each {
				asked := start.Add(time.Duration(i*connections+c) * interval)
				time.Sleep(time.Until(asked))
				_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path(c*each+i))
				reply, err := http.ReadResponse(replies, nil)
				if err != nil {
					b.Error(err)
					return
				}
				body, _ := io.ReadAll(reply.Body)
				_ = reply.Body.Close()
				if !strings.Contains(string(body), want) {
					b.Errorf("the answer is %s", body)
					return
				}
				waits[c] = append(waits[c], time.Since(asked).Seconds())
			}
		})
	}
	wg.Wait()
	return slices.Concat(waits...)
}

// multiply copies the rows of npm:server-0 under further names.
func multiply(b *testing.B, database string, servers int) {
	s, err := store.Open(b.Context(), database)
	must(b, err)
	defer s.Close()
	_, db := s.Handles()
	for _, table := range []string{"servers", "points", "parts", "standings"} {
		var rest string // every column but the first, which is the server's id
		must(b, db.QueryRow(`SELECT group_concat(name) FROM pragma_table_info($1) WHERE cid > 0`, table).Scan(&rest))
		_, err := db.Exec(`WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < $1)
			INSERT INTO `+table+` SELECT 'npm:server-' || n, `+rest+` FROM copies, `+table, servers)
		must(b, err)
	}
	_, err = db.Exec(`UPDATE standings SET body = replace(body, 'npm:server-0', server)`)
	must(b, err)
}

func residentMiB(b *testing.B, d *program.Daemon) float64 {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", d.PID()))
	must(b, err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	must(b, err)
	return float64(resident*os.Getpagesize()) / (1 << 20)
}

func descriptors(b *testing.B, d *program.Daemon) float64 {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.PID()))
	must(b, err)
	return float64(len(open))
}

// drain queues probes of targets, and waits until all have ended.
func drain(b *testing.B, d *program.Daemon, from, to int, target func(int) string) time.Duration {
	began := time.Now()
	var jobs []store.Job
	for i := from; i < to; i++ {
		job, accepted := tryPost(d, target(i))
		if !accepted {
			b.Fatalf("probe %d was not accepted", i)
		}
		jobs = append(jobs, job)
	}
	for _, job := range jobs {
		job = awaitJob(b, d, job.ID)
		if job.Status != store.Done {
			b.Fatalf("a job ended as %+v", job)
		}
	}
	return time.Since(began)
}

// BenchmarkWorkers compares two processes with one on PostgreSQL, on probes that
// wait 250 ms for their server.
func BenchmarkWorkers(b *testing.B) {
	endpoint := remote.Start(b, remote.Honest)
	endpoint.Delay(250 * time.Millisecond)
	host := program.NewHost(b, "MCPSONDE_DATABASE="+databases.Postgres(b), "MCPSONDE_ALLOW_PRIVATE=1")
	host.Configure("remote_workers: 4\nlimits: {requests_per_second: 1000}")
	target := func(i int) string { return fmt.Sprint(endpoint.URL, "/", i) }
	const probes = 120
	d := host.Serve()
	var one, two time.Duration
	for round := range 2 {
		first := 2 * probes * round
		one += drain(b, d, first, first+probes, target)
		second := host.Start("worker")
		two += drain(b, d, first+probes, first+2*probes, target)
		second.Stop()
	}
	b.ReportMetric(float64(two)/(2*probes), "ns/op")
	b.ReportMetric(float64(one)/float64(two), "two/one")
}

// BenchmarkThousandProbes shows a daemon's memory and descriptors after 200
// probes and after 1,000, a tenth of them in the sandbox.
func BenchmarkThousandProbes(b *testing.B) {
	endpoint, registry := remote.Start(b, remote.Honest), npmregistry.New(b)
	host := program.NewHost(
		b,
		"MCPSONDE_DATABASE="+databases.Postgres(b),
		"MCPSONDE_ALLOW_PRIVATE=1",
		"MCPSONDE_NPM_REGISTRY="+registry.URL,
	)
	host.Configure("limits: {requests_per_second: 1000}")
	target := func(i int) string {
		if i%10 != 0 {
			return fmt.Sprint(endpoint.URL, "/", i)
		}
		publish(b, registry, fmt.Sprint("forecast-", i), "1.0.0", remote.Honest)
		return fmt.Sprint("npm:forecast-", i)
	}
	d := host.Serve()
	var took time.Duration
	for _, span := range [][2]int{{0, 200}, {200, 1000}} {
		took += drain(b, d, span[0], span[1], target)
		time.Sleep(time.Second) // sandboxes are closed in the background
		b.ReportMetric(residentMiB(b, d), fmt.Sprint("MiB@", span[1]))
		b.ReportMetric(descriptors(b, d), fmt.Sprint("fds@", span[1]))
	}
	b.ReportMetric(float64(took)/1000, "ns/op")
}
