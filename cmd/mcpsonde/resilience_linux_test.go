package main

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// These tests hold that one server cannot take the daemon down.

func zeros() string {
	values := strings.Repeat("0, ", 4_500_000)
	return `[{"name":"pick","description":"Picks.","inputSchema":{"properties":{"n":{"enum":[` + values + `0]}}}}]`
}

func TestTooManyValuesAreRefused(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t)
	saved := filepath.Join(t.TempDir(), "tools.json")
	must(t, os.WriteFile(saved, []byte(zeros()), 0o600))
	for _, args := range [][]string{{"probe", remote.Start(t, zeros()).URL}, {"score", saved}} {
		r := printed[policies.Report](t, host, args...)
		if r.Reason == nil || r.Reason.Code != observation.LimitExceeded || r.Reason.Limit != "values" {
			t.Errorf("%s gives %s, %+v", args[0], r.State, r.Reason)
		}
	}
}

func BenchmarkTooManyValues(b *testing.B) {
	server, host := remote.Start(b, zeros()), program.NewHost(b)
	for b.Loop() {
		cmd := host.Command("probe", server.URL)
		_ = cmd.Run() // it is insufficient
		b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10), "peak-MiB")
	}
}

// childrenOf returns the processes that one has started.
func childrenOf(pid int) (children []int) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

func TestOnlyAJobThatKillsItsOwnProcessIsSetAside(t *testing.T) {
	t.Parallel()
	interrupted := func(kills int) (*remote.Server, *program.Daemon, int64) {
		server, host := remote.Start(t, remote.Honest), program.NewHost(t)
		host.Configure("allow_private: true")
		wantProbe(t, host, policies.Pass, server.URL)
		server.Delay(time.Hour)
		d, listed := host.Serve(), server.Listings()
		job := post(d, server.URL)
		for range kills {
			program.Eventually(t, "the probe is under way", func() bool { return server.Listings() > listed })
			listed = server.Listings()
			d.Kill()
			d = host.Serve()
		}
		return server, d, job.ID
	}
	server, d, id := interrupted(6)
	server.Delay(0)
	d.Signal(syscall.SIGHUP) // which ends the request that is hanging
	if job := awaitJob(t, d, id); job.Status != store.Done || job.Result.State != policies.Pass {
		t.Errorf("after outside kills, an honest job is %+v", job)
	}

	// The test kills the job's own process, as the kernel would for its memory.
	server, d, id = interrupted(2)
	program.Eventually(t, "the job is set aside", func() bool {
		for _, child := range childrenOf(d.PID()) {
			_ = syscall.Kill(child, syscall.SIGKILL)
		}
		return program.Get[store.Job](d, fmt.Sprint("/probes/", id)).Status == store.Failed
	})
	awaitReason(t, d, server.URL, observation.NotProbed, "set aside")
	wantAlerts(t, d, "pass insufficient")
}

func TestAnExportCarriesTheWebhooksThatAreStillToBeDelivered(t *testing.T) {
	t.Parallel()
	hooks, host := newReceiver(t, 0), program.NewHost(t)
	host.Configure("webhooks: [%s]", hooks.setting)
	d := host.Serve()
	wantProbe(t, host, policies.Fail, remote.Start(t, remote.Poisoned).URL)
	d.AwaitLog("webhook delivered")

	hooks.refuse(math.MaxInt)
	missed := remote.Start(t, remote.Poisoned).URL
	wantProbe(t, host, policies.Fail, missed)
	d.AwaitLog("webhook not delivered")
	d.Stop()
	backup, moved := filepath.Join(t.TempDir(), "backup"), program.NewHost(t)
	host.Run(0, "export", backup)

	hooks.refuse(0)
	moved.Configure("webhooks: [%s]", hooks.setting)
	moved.Run(0, "import", backup)
	moved.Serve()
	wantAll(t, hooks.await(t, 2)[1], missed)
}

func TestAWebhookThatHangsDelaysNoOther(t *testing.T) {
	t.Parallel()
	hung := make(chan struct{}, 100)
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hung <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(hanging.Close)
	server, hooks, host := remote.Start(t, remote.Poisoned), newReceiver(t, 0), program.NewHost(t)
	host.Configure("webhooks: [{url: %q, format: slack}, %s]", hanging.URL, hooks.setting)
	// The alerts are raised while the daemon is away, so that slow probes use up none of a delivery's time.
	host.Serve().Stop()
	for i := range 6 {
		wantProbe(t, host, policies.Fail, fmt.Sprint(server.URL, i))
	}
	d := host.Serve()
	program.Eventually(t, "a delivery hangs", func() bool { return len(hung) > 0 })
	hooks.await(t, 6)
	if strings.Contains(d.Log(), "webhook not delivered") {
		t.Error("the other webhook got its alerts only once the hanging one had timed out")
	}
	d.Kill()
}

func TestDamagedEvidenceIsNoticedAndMended(t *testing.T) {
	t.Parallel()
	server, host := remote.Start(t, remote.Honest), program.NewHost(t)
	wantProbe(t, host, policies.Pass, server.URL)
	backup := filepath.Join(t.TempDir(), "backup")
	host.Run(0, "export", backup)
	whole, err := os.ReadFile(backup)
	must(t, err)
	tamper(
		t,
		host,
		"UPDATE blobs SET data = substr(data, 1, 30) WHERE digest IN (SELECT digest FROM parts WHERE place = 'manifest 0')",
	)

	if out, _ := host.Command("doctor").Output(); !strings.Contains(string(out), "(point 1) is damaged") {
		t.Errorf("the doctor says:\n%s", out)
	}
	if complaint := host.Run(2, "export", backup); !strings.Contains(complaint, server.URL) {
		t.Errorf("export says %q", complaint)
	}
	if kept, _ := os.ReadFile(backup); string(kept) != string(whole) {
		t.Error("a whole backup was replaced by a damaged one")
	}
	wantProbe(t, host, policies.Pass, server.URL)
	host.Run(0, "export", backup)
}

func TestAReadOnlyDiskCanBeRead(t *testing.T) {
	need.Root(t)
	server, host := remote.Start(t, remote.Honest), program.NewHost(t)
	must(t, os.Mkdir(host.DataDir, 0o700))
	must(t, syscall.Mount("tmpfs", host.DataDir, "tmpfs", 0, "size=16m"))
	t.Cleanup(func() { must(t, syscall.Unmount(host.DataDir, syscall.MNT_DETACH)) })
	// The daemon's death leaves the latest result in the write-ahead log alone.
	d := host.Serve()
	wantProbe(t, host, policies.Pass, server.URL)
	server.Serve(remote.Poisoned)
	wantProbe(t, host, policies.Fail, server.URL)
	d.Kill()
	for _, tidy := range []bool{false, true} {
		if tidy {
			must(t, syscall.Mount("", host.DataDir, "", syscall.MS_REMOUNT, ""))
			wantStatus(t, host, server.URL, policies.Fail)
		}
		must(t, syscall.Mount("", host.DataDir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
		wantStatus(t, host, server.URL, policies.Fail)
		host.Run(0, "export", filepath.Join(t.TempDir(), "backup"))
		host.Run(2, "probe", server.URL)
	}
}

func TestTheNextInstallRemovesWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	trees := func() []string {
		found, _ := filepath.Glob(filepath.Join(host.DataDir, "cache", "trees", "*"))
		return found
	}
	registry.Fail(npmregistry.Fault{Match: ".tgz", Until: npmregistry.Never})
	killed := host.Command("probe", forecast)
	must(t, killed.Start())
	program.Eventually(t, "the install has begun", func() bool { return len(trees()) > 0 })
	must(t, killed.Process.Kill())
	_ = killed.Wait() // it was killed
	registry.Heal()
	left := trees()[0]

	wantProbe(t, host, policies.Pass, forecast)
	if now := trees(); len(now) != 1 || now[0] == left {
		t.Errorf("the cache holds %q, and the killed install left %q", now, left)
	}
}

func TestSharedPackagesOutliveAKillAndTwoProcessesAtOnce(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	for _, name := range []string{"quick", "slow"} {
		registry.Publish(name, "1.0.0", npmregistry.Files{"index.js": ""})
	}
	for _, name := range []string{"one", "two"} {
		files := fixture.Script(t, `require("quick"); require("slow"); require("./serve").serve(`+remote.Honest+`);`)
		files["package.json"] = `{"bin": "server.js", "dependencies": {"quick": "1", "slow": "1"}}`
		registry.Publish(name, "1.0.0", files)
	}
	registry.Fail(npmregistry.Fault{Match: "slow-1.0.0.tgz", Until: npmregistry.Never})
	killed := host.Command("probe", "npm:one")
	must(t, killed.Start())
	program.Eventually(t, "the tree is half built", func() bool {
		linked, _ := filepath.Glob(filepath.Join(host.DataDir, "cache/trees/*/files/node_modules/quick/index.js"))
		return len(linked) > 0
	})
	must(t, killed.Process.Kill())
	_ = killed.Wait() // it was killed
	registry.Heal()

	var both sync.WaitGroup
	for _, name := range []string{"one", "two"} {
		both.Go(func() {
			if out, err := host.Command("probe", "npm:"+name).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", name, err, out)
			}
		})
	}
	both.Wait()
}
