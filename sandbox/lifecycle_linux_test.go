package sandbox_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/sandbox"
)

func TestExit(t *testing.T) {
	onBoth(t, func(t bench) {
		p := t.start(shell(`read line; echo $line; echo oops >&2; exit 7`))
		must(io.WriteString(p.Stdin, "hello\n"))
		r := p.Wait()
		got := fmt.Sprintf("%d %t %s%s", r.ExitCode, r.Killed, must(io.ReadAll(p.Stdout)), must(io.ReadAll(p.Stderr)))
		if got != "7 false hello\noops\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestBadConfig(t *testing.T) {
	onBoth(t, func(t bench) {
		_, err := t.Start(t.Context(), sandbox.Config{Args: []string{"no-such-program"}})
		if !errors.Is(err, sandbox.ErrExec) {
			t.Errorf("a missing program gave %v", err)
		}
		for _, c := range []sandbox.Config{
			{},
			shell("a\x00b"),
			shell("", sandbox.Mount{Source: filepath.Join(t.TempDir(), "missing"), Target: "/app"}),
			shell("", sandbox.Mount{Target: "/app"}),
			shell("", sandbox.Mount{Source: t.TempDir(), Target: "/app/../proc"}),
			shell("", sandbox.Mount{Source: t.TempDir(), Target: sandbox.WorkDir}),
		} {
			if _, err := t.Start(t.Context(), c); err == nil || errors.Is(err, sandbox.ErrExec) {
				t.Errorf("%+v gave %v", c, err)
			}
		}
	})
}

func TestLimits(t *testing.T) {
	onBoth(t, func(t bench) {
		for name, want := range map[string]sandbox.Limit{"hog": sandbox.LimitMemory, "fork": sandbox.LimitProcesses} {
			c := fixture(name)
			c.Limits = sandbox.Limits{Memory: 128 << 20, Processes: 32}
			if r := t.start(c).Wait(); r.Limit != want || r.Killed {
				t.Errorf("%s ended with %d %s, limit %q, under %s", name, r.ExitCode, r.Signal, r.Limit, r.Enforcement)
			}
		}
	})
}

func TestDiskLimit(t *testing.T) {
	t.Parallel()
	c := shell(
		`head -c 2000000 /dev/zero >/out/f; sleep 60`,
		sandbox.Mount{Source: t.TempDir(), Target: "/out", Mode: sandbox.Writable},
	)
	c.Limits.Disk = 1 << 20
	if r := newBench(t, sandbox.Embedded).start(c).Wait(); r.Limit != sandbox.LimitDisk {
		t.Errorf("ended with %d %s, limit %q", r.ExitCode, r.Signal, r.Limit)
	}
}

func TestUnreadFloodIsKilledByContext(t *testing.T) {
	onBoth(t, func(t bench) {
		t.finish(t.start(shell("true")))
		ctx, cancel := context.WithCancel(t.Context())
		p := must(t.Start(ctx, shell(`yes >&2 & yes`)))
		must(io.CopyN(io.Discard, p.Stdout, 1<<20))
		cancel()
		if r := p.Wait(); !r.Killed || r.Signal != "SIGKILL" || r.ExitCode != -1 {
			t.Errorf("ended with %+v", r)
		}
	})
}

// lingering has a detached child, and a tag by which to find both on the host.
func lingering(tag string) sandbox.Config {
	return shell(`setsid sh -c 'sleep 600; : ` + tag + `' & echo ready; sleep 600; : ` + tag)
}

// traces lists the processes with a tag, and the mounts and cgroups of a run.
func traces(tag, run string) (found []string) {
	for _, name := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if text, _ := os.ReadFile(name); strings.Contains(string(text), tag) {
			found = append(found, name)
		}
	}
	if strings.Contains(string(must(os.ReadFile("/proc/self/mountinfo"))), run) {
		found = append(found, "a mount")
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(name string, _ os.DirEntry, _ error) error {
		if filepath.Base(name) == run {
			found = append(found, name)
		}
		return nil
	})
	return found
}

func (t bench) onlyRun() string {
	entries := must(os.ReadDir(t.options.StateDir))
	if len(entries) != 1 {
		t.Fatalf("the state folder holds %v", entries)
	}
	return entries[0].Name()
}

func TestNothingIsLeft(t *testing.T) {
	onBoth(t, func(t bench) {
		tag := rand.Text()
		p := t.start(lingering(tag))
		awaitLine(p)
		run := t.onlyRun()
		check(t, must(sandbox.Open(t.Context(), t.options)).Close())
		t.onlyRun()
		if traces(tag, run) == nil {
			t.Fatal("a live supervisor's sandbox was reaped")
		}
		check(t, p.Close())
		if left := traces(tag, run); left != nil {
			t.Errorf("left %v", left)
		}
	})
}

const supervisorOptions = "MCPSONDE_TEST_SUPERVISOR"

func TestKilledSupervisorIsReaped(t *testing.T) {
	if tag, text, ok := strings.Cut(os.Getenv(supervisorOptions), " "); ok {
		var o sandbox.Options
		check(t, json.Unmarshal([]byte(text), &o))
		p := must(must(sandbox.Open(t.Context(), o)).Start(t.Context(), lingering(tag)))
		fmt.Println(awaitLine(p))
		p.Wait()
		return
	}
	onBoth(t, func(t bench) {
		t.finish(t.start(shell("true")))
		tag := rand.Text()
		supervisor := exec.Command(must(os.Executable()), "-test.run=^TestKilledSupervisorIsReaped$")
		supervisor.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s", supervisorOptions, tag, must(json.Marshal(t.options))))
		stdout := must(supervisor.StdoutPipe())
		check(t, supervisor.Start())
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		_ = supervisor.Process.Kill()
		_ = supervisor.Wait()
		if line != "ready\n" {
			t.Fatalf("the supervisor said %q", line)
		}
		run := t.onlyRun()
		if t.options.Executor == sandbox.Embedded && !eventually(func() bool { return traces(tag, "no run") == nil }) {
			t.Error("the sandbox outlived its supervisor")
		}
		if !eventually(func() bool {
			check(t, must(sandbox.Open(t.Context(), t.options)).Close())
			return traces(tag, run) == nil
		}) {
			t.Errorf("left %v", traces(tag, run))
		}
	})
}

// Not parallel, so that the descriptors counted are its own.
func TestConcurrentStartsLeakNothing(t *testing.T) {
	b := newBench(t, sandbox.Embedded)
	check(t, b.start(shell("true")).Close())
	before := len(must(os.ReadDir("/proc/self/fd")))
	const runs = 8
	errs := make(chan error)
	for range runs {
		go func() {
			p, err := b.Start(t.Context(), shell("cat .env"))
			if err == nil && len(p.Wait().Events) != 2 {
				err = fmt.Errorf("events: %v", p.Wait().Events)
			}
			if err == nil {
				err = p.Close()
			}
			errs <- err
		}()
	}
	for range runs {
		if err := <-errs; err != nil {
			t.Error(err)
		}
	}
	if after := len(must(os.ReadDir("/proc/self/fd"))); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
}

func TestDoctor(t *testing.T) {
	onBoth(t, func(t bench) {
		t.finish(t.start(shell("true")))
		checks := sandbox.Doctor(t.Context(), t.options)
		for _, c := range checks {
			if !c.OK && (!c.Optional || c.Fix == "") {
				t.Errorf("%+v", c)
			}
		}
		if last := checks[len(checks)-1]; last.Name != "observation" || !last.OK {
			t.Errorf("the last check is %+v", last)
		}
	})
}

func TestMissingContainerd(t *testing.T) {
	dir := t.TempDir()
	_, err := sandbox.Open(
		t.Context(),
		sandbox.Options{Executor: sandbox.Containerd, StateDir: dir, ContainerdAddress: dir + "/none"},
	)
	if u, ok := errors.AsType[*sandbox.UnavailableError](err); !ok || !strings.Contains(u.Fix, "--sandbox embedded") {
		t.Errorf("got %v", err)
	}
}
