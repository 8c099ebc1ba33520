//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// standIn is a folder with the files of a v2 group. The sandbox's own tests use
// whichever real hierarchy the host has.
func standIn(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, leaf), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestDelegateMovesOnlyALoneSupervisor(t *testing.T) {
	self := strconv.Itoa(os.Getpid())
	for _, c := range []struct{ controllers, members, want string }{
		{"cpu memory pids", self, self + " +memory +pids"},
		{"cpu memory pids", self + "\n0", ""},
		{"pids", self, ""},
	} {
		dir := standIn(t, map[string]string{
			"cgroup.controllers":     c.controllers,
			"cgroup.procs":           c.members,
			"cgroup.subtree_control": "",
			leaf + "/cgroup.procs":   "",
		})
		err := delegate(dir)
		got := strings.Join(append(words(dir, leaf+"/cgroup.procs"), words(dir, "cgroup.subtree_control")...), " ")
		if got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%+v: wrote %q, %v", c, got, err)
		}
	}
}

func TestV2Files(t *testing.T) {
	dir := standIn(t, map[string]string{
		"memory.max": "", "pids.max": "", "memory.events": "max 9\noom 0\noom_kill 0\n", "pids.events": "max 2\n",
	})
	g := Group{Memory: dir, Pids: dir}
	if err := g.Create(4096, 7); err != nil {
		t.Fatal(err)
	}
	if got := words(dir, "memory.max")[0] + " " + words(dir, "pids.max")[0]; got != "4096 7" {
		t.Errorf("limits are %s", got)
	}
	if g.OutOfMemory() || !g.OutOfProcesses() {
		t.Errorf("out of memory: %t; of processes: %t", g.OutOfMemory(), g.OutOfProcesses())
	}
}
