package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// tryPost returns the job if the daemon lived to accept it.
func tryPost(d *program.Daemon, target string) (job store.Job, accepted bool) {
	status, reply := d.Do(http.MethodPost, "/api/v1/probes", fmt.Sprintf(`{"target": %q, "deep": false}`, target))
	return job, status == http.StatusAccepted && json.Unmarshal([]byte(reply), &job) == nil
}

// wantStoredOnce checks jobs that each probed a server of their own for the
// first time, and returns the store's events.
func wantStoredOnce(t *testing.T, d *program.Daemon, database string, jobs []store.Job) []trust.Event {
	t.Helper()
	for _, job := range jobs {
		job = awaitJob(t, d, job.ID)
		if job.Status != store.Done || job.Result.Grade == nil {
			t.Errorf("an accepted job ended as %+v, %+v", job, job.Result)
		}
	}
	s, err := store.Open(t.Context(), database)
	must(t, err)
	defer s.Close()
	events, err := s.Events(t.Context(), 0, 1<<20)
	must(t, err)
	told := map[string]int{}
	for _, e := range events {
		told[e.Server]++
	}
	for _, job := range jobs {
		points, err := s.Points(t.Context(), job.Server)
		if err != nil || len(points) != 1 || points[0].Probes != 1 || told[job.Server] != 1 {
			t.Errorf(
				"%s has the points %+v and %d events (%v), want one probe and one event",
				job.Server,
				points,
				told[job.Server],
				err,
			)
		}
	}
	return events
}

// descendants returns the processes under one.
func descendants(pid int) (all []int) {
	lists, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/task/*/children"))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

// lingering is the title of a package that does not end by itself.
const lingering = "lingering"

func isLingering(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline"))
	return strings.HasPrefix(string(command), lingering)
}

// postAll asks for a probe of each target in the background, and yields the jobs that are accepted.
func postAll(d *program.Daemon, targets []string) <-chan store.Job {
	jobs := make(chan store.Job, len(targets))
	go func() {
		defer close(jobs)
		for _, target := range targets {
			if job, accepted := tryPost(d, target); accepted {
				jobs <- job
			}
		}
	}()
	return jobs
}

func TestFiftyKillsLoseNothing(t *testing.T) {
	registry, endpoint, hooks := npmregistry.New(t), remote.Start(t, remote.Poisoned), newReceiver(t, 0)
	endpoint.Delay(30 * time.Millisecond)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL, "MCPSONDE_ALLOW_PRIVATE=1")
	host.Configure("webhooks: [%s]", hooks.setting)
	deliveries := func() int {
		ids, _ := hooks.received()
		return len(ids)
	}
	random := rand.New(rand.NewPCG(1, 2))
	var jobs []store.Job
	killedUnderAPackage := false
	for round := range 50 {
		name := fmt.Sprint("forecast-", round)
		publish(
			t,
			registry,
			name,
			"1.0.0",
			remote.Poisoned+`); setInterval(() => {}, 1000); (process.title = "`+lingering+`"`,
		)
		targets := []string{"npm:" + name}
		for i := range 6 {
			targets = append(targets, fmt.Sprint(endpoint.URL, "/", round, "/", i))
		}
		d := host.Serve()
		listed, delivered, more := endpoint.Listings(), deliveries(), 1+random.IntN(3)
		accepted := postAll(d, targets)
		ofPackage := <-accepted
		jobs = append(jobs, ofPackage)
		for range more {
			jobs = append(jobs, <-accepted)
		}
		moments := []struct {
			name    string
			reached func() bool
		}{
			{"probes are being accepted", func() bool { return true }},
			{"a remote is being listed", func() bool { return endpoint.Listings() >= listed+more }},
			{"results are stored", func() bool { return strings.Count(d.Log(), "msg=probed") >= more }},
			{"webhooks arrive", func() bool { return deliveries() >= delivered+more }},
			{"a package runs, or has run", func() bool {
				return slices.ContainsFunc(descendants(d.PID()), isLingering) ||
					!program.Get[store.Job](d, fmt.Sprint("/probes/", ofPackage.ID)).FinishedAt.IsZero()
			}},
		}
		moment := moments[random.IntN(len(moments))]
		program.Eventually(t, moment.name, moment.reached)
		orphans := descendants(d.PID())
		killedUnderAPackage = killedUnderAPackage || slices.ContainsFunc(orphans, isLingering)
		d.Kill()
		for job := range accepted {
			jobs = append(jobs, job)
		}
		for _, pid := range orphans {
			program.Eventually(
				t,
				fmt.Sprint("process ", pid, " has ended with its daemon"),
				func() bool { return hasEnded(pid) },
			)
		}
	}
	if !killedUnderAPackage {
		t.Error("no kill came while a package was running")
	}

	d := host.Serve()
	events := wantStoredOnce(t, d, filepath.Join(host.DataDir, "mcpsonde.db"), jobs)
	program.Eventually(t, "every event's webhook arrives", func() bool {
		ids, _ := hooks.received()
		return len(slices.Compact(slices.Sorted(slices.Values(ids)))) >= len(events)
	})
	d.Stop()
	t.Logf("%d jobs and %d events came through", len(jobs), len(events))

	if left, _ := filepath.Glob(filepath.Join(host.DataDir, "run", "*", "*")); len(left) > 0 {
		t.Errorf("sandboxes were left: %v", left)
	}
}

func TestThreeWorkersOutliveAKillAndADatabaseCrash(t *testing.T) {
	cluster, endpoint, registry := databases.NewCluster(t), remote.Start(t, remote.Honest), npmregistry.New(t)
	endpoint.Delay(100 * time.Millisecond)
	start := func(args ...string) *program.Daemon {
		host := program.NewHost(
			t,
			"MCPSONDE_DATABASE="+cluster.URL("postgres"),
			"MCPSONDE_ALLOW_PRIVATE=1",
			"MCPSONDE_NPM_REGISTRY="+registry.URL,
		)
		host.Configure("workers: 1\nremote_workers: 3\nlimits: {requests_per_second: 1000}")
		return host.Start(args...)
	}
	// The first to start leads, and is the one that is killed.
	doomed, survivor, d := start("worker"), start("worker"), start("serve", "--listen", "127.0.0.1:0")
	var jobs []store.Job
	for i := range 1000 {
		target := fmt.Sprint(endpoint.URL, "/", i)
		if i%50 == 0 {
			publish(t, registry, fmt.Sprint("forecast-", i), "1.0.0", remote.Honest)
			target = fmt.Sprint("npm:forecast-", i)
		}
		job, accepted := tryPost(d, target)
		if !accepted {
			t.Fatalf("probe %d was not accepted", i)
		}
		jobs = append(jobs, job)
	}
	progress := func(more int) {
		goal := min(endpoint.Listings()+more, 950)
		program.Eventually(t, "more probes are done", func() bool { return endpoint.Listings() >= goal })
	}
	progress(10)
	doomed.Kill()
	progress(50)
	cluster.Crash(t)
	program.Eventually(t, "the daemon is not ready", func() bool {
		status, _ := d.Do(http.MethodGet, "/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	if status, reply := d.Do(http.MethodGet, "/api/v1/state?server=npm:a", ""); status != http.StatusServiceUnavailable {
		t.Errorf("with no database, state gave %d %s", status, reply)
	}
	survivor.AwaitLog("level=error")
	cluster.Start(t)
	program.Eventually(t, "the daemon is ready again", func() bool {
		status, _ := d.Do(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	progress(100)

	wantStoredOnce(t, d, cluster.URL("postgres"), jobs)
	program.Eventually(
		t,
		"another takes the lead",
		func() bool { return strings.Contains(survivor.Log()+d.Log(), "leads=true") },
	)
	for name, worker := range map[string]*program.Daemon{"killed": doomed, "worker": survivor, "serve": d} {
		if n := strings.Count(worker.Log(), "msg=probed"); n == 0 {
			t.Errorf("the %s process probed nothing", name)
		}
	}
}
