// Package program runs the real mcpsonde binary for end-to-end tests.
package program

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var built struct {
	once sync.Once
	dir  string
	err  error
}

// Binary builds mcpsonde once, in a folder that every user can read. The
// package's TestMain must call [Remove] at the end.
func Binary(t testing.TB) string {
	t.Helper()
	built.once.Do(func() {
		if built.dir, built.err = os.MkdirTemp(os.Getenv("GOTMPDIR"), "mcpsonde-"); built.err != nil {
			return
		}
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", built.dir, "github.com/mcpsonde/mcpsonde/cmd/mcpsonde")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w\n%s", err, out)
		}
		built.err = errors.Join(built.err, os.Chmod(built.dir, 0o755))
	})
	if built.err != nil {
		t.Fatal(built.err)
	}
	return filepath.Join(built.dir, "mcpsonde")
}

// Remove deletes what [Binary] built.
func Remove() {
	if built.dir != "" {
		_ = os.RemoveAll(built.dir)
	}
}

// Host is a data folder and an environment in which nothing outside is asked.
type Host struct {
	t       testing.TB
	DataDir string
	// Config is the configuration file, which starts empty.
	Config string
	Env    []string
	// Program, if set, is run in place of [Binary].
	Program string
}

// Token is the bearer token on every host.
const Token = "token-for-tests"

// NewHost returns a host with further variables, as NAME=VALUE.
func NewHost(t testing.TB, env ...string) *Host {
	dir := t.TempDir()
	h := &Host{t: t, DataDir: filepath.Join(dir, "data"), Config: filepath.Join(dir, "config.yaml")}
	h.Env = append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + dir,
		"MCPSONDE_DATA_DIR=" + h.DataDir,
		"MCPSONDE_CONFIG=" + h.Config,
		"MCPSONDE_OFFLINE=1",
		"MCPSONDE_NPM_REGISTRY=http://127.0.0.1:1",
		"MCPSONDE_PYPI_INDEX=none",
		"MCPSONDE_OSV_DUMP_URL=http://127.0.0.1:1",
		"MCPSONDE_TOKEN=" + Token,
	}, env...)
	// With so small a heap, collecting it is a fifth of a command's work. Benchmarks keep the default.
	if _, isTest := t.(*testing.T); isTest {
		h.Env = append(h.Env, "GOGC=800")
	}
	h.Configure("")
	return h
}

// Configure replaces the configuration file.
func (h *Host) Configure(format string, args ...any) {
	h.t.Helper()
	if err := os.WriteFile(h.Config, fmt.Appendf(nil, format, args...), 0o644); err != nil {
		h.t.Fatal(err)
	}
}

// Command returns mcpsonde with arguments, ready to start.
func (h *Host) Command(args ...string) *exec.Cmd {
	path := h.Program
	if path == "" {
		path = Binary(h.t)
	}
	cmd := exec.Command(path, args...)
	cmd.Env = h.Env
	return cmd
}

// Run runs a command that must exit with the given status, and returns its
// stdout, or for status 2 its stderr.
func (h *Host) Run(status int, args ...string) string {
	h.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := h.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		h.t.Fatalf("mcpsonde %s: %v, want status %d\n%s%s", strings.Join(args, " "), err, status, &stdout, &stderr)
	}
	if status == 2 {
		return stderr.String()
	}
	return stdout.String()
}

// Eventually waits, generously, for a condition to hold. It asks less often as time
// passes, since on a busy machine asking takes the processor from what is awaited.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	began := time.Now()
	for !holds() {
		waited := time.Since(began)
		if waited > 3*time.Minute {
			t.Fatal("gave up waiting until " + what)
		}
		time.Sleep(min(20*time.Millisecond+waited/8, 500*time.Millisecond))
	}
}
