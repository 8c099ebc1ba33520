package sandbox_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/containerd"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// The test binary is also the program that tests confine, under this name.
const fixturePath = "/fixture"

func TestMain(m *testing.M) {
	if os.Args[0] == fixturePath {
		fixtures[os.Args[1]](os.Args[2:])
		return
	}
	code := m.Run()
	stopContainerd()
	os.Exit(code)
}

var stopContainerd = func() {}

var privateContainerd = sync.OnceValues(func() (string, error) {
	address, stop, err := containerd.Start()
	if err != nil {
		return "", err
	}
	stopContainerd = stop
	return address, nil
})

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

func skipOutsideCI(t testing.TB, reason error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench is a runner and the test that it serves.
type bench struct {
	testing.TB
	*sandbox.Runner
	options sandbox.Options
}

func newBench(t testing.TB, executor sandbox.Executor) bench {
	t.Helper()
	o := sandbox.Options{Executor: executor, StateDir: t.TempDir()}
	if executor == sandbox.Containerd {
		if os.Geteuid() != 0 {
			t.Skip("containerd needs root")
		}
		var err error
		if o.ContainerdAddress, err = privateContainerd(); err != nil {
			skipOutsideCI(t, err)
		}
	}
	r, err := sandbox.Open(t.Context(), o)
	check(t, err)
	t.Cleanup(func() {
		check(t, r.Close())
		if left := must(os.ReadDir(o.StateDir)); len(left) > 0 {
			t.Errorf("the state folder still holds %v", left)
		}
	})
	return bench{t, r, o}
}

// onBoth runs a test under each executor.
func onBoth(t *testing.T, test func(t bench)) {
	t.Parallel()
	for _, executor := range []sandbox.Executor{sandbox.Embedded, sandbox.Containerd} {
		t.Run(string(executor), func(t *testing.T) { test(newBench(t, executor)) })
	}
}

func shell(script string, mounts ...sandbox.Mount) sandbox.Config {
	return sandbox.Config{Args: []string{"sh", "-c", script}, Mounts: mounts}
}

func fixture(args ...string) sandbox.Config {
	return sandbox.Config{
		Args:   append([]string{fixturePath}, args...),
		Mounts: []sandbox.Mount{{Source: must(os.Executable()), Target: fixturePath}},
	}
}

func (t bench) start(c sandbox.Config) *sandbox.Process {
	t.Helper()
	p, err := t.Start(t.Context(), c)
	if _, unavailable := errors.AsType[*sandbox.UnavailableError](err); unavailable {
		skipOutsideCI(t, err)
	}
	check(t, err)
	return p
}

// finish returns the output of a process that must succeed.
func (t bench) finish(p *sandbox.Process) (string, sandbox.Result) {
	t.Helper()
	p.Stdin.Close()
	stdout, stderr := must(io.ReadAll(p.Stdout)), must(io.ReadAll(p.Stderr))
	result := p.Wait()
	if result.ExitCode != 0 {
		t.Fatalf("ended with %d %s %s\n%s%s", result.ExitCode, result.Signal, result.Limit, stdout, stderr)
	}
	return string(stdout), result
}

func (t bench) expectOutput(c sandbox.Config, want string) *sandbox.Process {
	t.Helper()
	p := t.start(c)
	if got, _ := t.finish(p); got != want {
		t.Errorf("output is\n%s\nwant\n%s", got, want)
	}
	return p
}

// awaitLine reads exactly one line of output.
func awaitLine(p *sandbox.Process) string {
	var line string
	_, _ = fmt.Fscanln(p.Stdout, &line)
	return line
}

func writeFiles(t testing.TB, dir string, files map[string]string) string {
	for name, content := range files {
		name = filepath.Join(dir, name)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o755)))
	}
	return dir
}

func TestAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as an ordinary user")
	}
	t.Parallel()
	const nobody = 65534
	dir := must(os.MkdirTemp("", "rootless"))
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "sandbox.test")
	check(t, os.WriteFile(binary, must(os.ReadFile(must(os.Executable()))), 0o700))
	check(t, errors.Join(os.Chown(dir, nobody, nobody), os.Chown(binary, nobody, nobody)))

	var out bytes.Buffer
	check(t, func() (err error) {
		// A sibling test's fork can briefly hold the new binary open for writing.
		eventually(func() bool {
			cmd := exec.CommandContext(t.Context(), binary, "-test.v", "-test.timeout=5m")
			cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &out
			cmd.Env = []string{"TMPDIR=" + dir, "PATH=/usr/bin:/bin", "CI=" + os.Getenv("CI")}
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			err = cmd.Run()
			return !errors.Is(err, syscall.ETXTBSY)
		})
		if err != nil {
			t.Log(out.String())
		}
		return err
	}())
	if !strings.Contains(out.String(), "--- PASS: TestHostIsHidden/embedded") {
		skipOutsideCI(t, fmt.Errorf("an ordinary user cannot start a sandbox here:\n%s", &out))
	}
}
