package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// TestThePackageUnderSystemd installs the real Debian package in private
// namespaces, boots systemd there, and runs testdata/systemd/check.sh beside it.
func TestThePackageUnderSystemd(t *testing.T) {
	t.Parallel()
	need.Root(t)
	for _, name := range []string{"/lib/systemd/systemd", "dpkg-deb", "ip"} {
		need.Program(t, name)
	}
	stage := fixture.Write(t, nil)
	build := exec.Command(
		"cmd/mcpsonde/packaging/build-deb",
		program.Binary(t),
		"0.0.1",
		filepath.Join(stage, "mcpsonde.deb"),
	)
	build.Dir = "../.."
	build.Env = append(os.Environ(), "DPKG_DEB_COMPRESSOR_LEVEL=1") // the default takes seconds longer
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	must(t, os.CopyFS(stage, os.DirFS("../../testdata/systemd")))
	must(t, os.CopyFS(filepath.Join(stage, "honest"), os.DirFS(fixture.Dir(t, "honest"))))

	var output bytes.Buffer
	boot := exec.Command("/bin/sh", filepath.Join(stage, "boot.sh"), stage)
	boot.Stdout, boot.Stderr, boot.Env = &output, &output, []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	// The same ids inside as outside, but no power over the host's kernel.
	everyID := []syscall.SysProcIDMap{{Size: 1 << 16}}
	boot.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWCGROUP | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: everyID, GidMappings: everyID, GidMappingsEnableSetgroups: true,
		UseCgroupFD: true, CgroupFD: privateCgroup(t), Pdeathsig: syscall.SIGKILL,
	}
	must(t, boot.Start())
	defer time.AfterFunc(5*time.Minute, func() { _ = boot.Process.Kill() }).Stop()
	_ = boot.Wait() // the transcript says how it went
	transcript, _ := os.ReadFile(filepath.Join(stage, "transcript"))
	if !strings.HasSuffix(string(transcript), "all is well\n") {
		t.Errorf("systemd ended with %s\n%s\n%s", boot.ProcessState, &output, transcript)
	}
}

// privateCgroup returns a descriptor of a new cgroup v2 group, removed with the test.
func privateCgroup(t *testing.T) int {
	root := "/sys/fs/cgroup"
	if _, err := os.Stat(root + "/unified"); err == nil {
		root += "/unified"
	}
	dir, err := os.MkdirTemp(root, "mcpsonde-systemd-test-")
	need.That(t, err == nil, "a writable cgroup v2 hierarchy")
	must(t, os.Chmod(dir, 0o755))
	group, err := os.Open(dir)
	must(t, err)
	t.Cleanup(func() {
		_ = group.Close()
		if out, err := exec.Command("find", dir, "-depth", "-type", "d", "-delete").CombinedOutput(); err != nil {
			t.Errorf("removing the cgroup: %s", out)
		}
	})
	return int(group.Fd())
}
