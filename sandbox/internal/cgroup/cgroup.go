//go:build linux

// Package cgroup limits memory and processes with whichever cgroup hierarchy
// this process may write to.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	mountPoint = "/sys/fs/cgroup"
	// leaf is where the supervisor moves, because a v2 group cannot both hold
	// processes and hand controllers to its children.
	leaf = "mcpsonde-supervisor"
)

// Group is a cgroup, as the folders of its two controllers.
type Group struct {
	Memory, Pids string
}

// V2 reports whether the group is in the unified hierarchy.
func (g Group) V2() bool { return g.Memory == g.Pids }

// Of returns the group that a process is in.
func Of(pid int) (Group, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return Group{}, err
	}
	paths := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); len(f) == 3 {
			paths[f[1]] = filepath.Join(mountPoint, f[1], f[2])
		}
	}
	switch {
	case paths["memory"] != "" && paths["pids"] != "":
		return Group{Memory: paths["memory"], Pids: paths["pids"]}, nil
	case paths[""] != "":
		return Group{Memory: paths[""], Pids: paths[""]}, nil
	}
	return Group{}, errors.New("no memory and pids controllers")
}

// Delegated returns a group under which this process may make limited groups.
// Under v2 it may move the process to a leaf of its present group.
func Delegated() (Group, error) {
	own, err := Of(os.Getpid())
	if err != nil {
		return Group{}, err
	}
	if !own.V2() {
		return own, errors.Join(writable(own.Memory), writable(own.Pids))
	}
	dir := strings.TrimSuffix(own.Memory, "/"+leaf)
	err = delegate(dir)
	if err != nil && writable(mountPoint) == nil && hasControllers(mountPoint, "cgroup.subtree_control") {
		// Root in a login session shares its group with the shell.
		dir, err = mountPoint, nil
	}
	return Group{Memory: dir, Pids: dir}, err
}

func delegate(dir string) error {
	if err := writable(dir); err != nil {
		return err
	}
	if hasControllers(dir, "cgroup.subtree_control") {
		return nil
	}
	if !hasControllers(dir, "cgroup.controllers") {
		return fmt.Errorf("%s lacks the memory or pids controller", dir)
	}
	self := strconv.Itoa(os.Getpid())
	if slices.ContainsFunc(words(dir, "cgroup.procs"), func(pid string) bool { return pid != self }) {
		return fmt.Errorf("%s is shared with other processes", dir)
	}
	if err := os.MkdirAll(filepath.Join(dir, leaf), 0o755); err != nil {
		return err
	}
	if err := write(dir, leaf+"/cgroup.procs", self); err != nil {
		return err
	}
	return write(dir, "cgroup.subtree_control", "+memory +pids")
}

// Child names a group under g.
func (g Group) Child(name string) Group {
	return Group{Memory: filepath.Join(g.Memory, name), Pids: filepath.Join(g.Pids, name)}
}

// Create makes the group, with no swap to spill into.
func (g Group) Create(memory, processes int64) error {
	if err := errors.Join(os.MkdirAll(g.Memory, 0o755), os.MkdirAll(g.Pids, 0o755)); err != nil {
		return err
	}
	bytes := strconv.FormatInt(memory, 10)
	limitFile, swapFile, swap := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes
	if g.V2() {
		limitFile, swapFile, swap = "memory.max", "memory.swap.max", "0"
	}
	return errors.Join(
		write(g.Memory, limitFile, bytes),
		ifPresent(write(g.Memory, swapFile, swap)),
		write(g.Pids, "pids.max", strconv.FormatInt(processes, 10)),
	)
}

// Remove removes the group, which must be empty, if it exists.
func (g Group) Remove() error {
	return errors.Join(ifPresent(unix.Rmdir(g.Memory)), ifPresent(unix.Rmdir(g.Pids)))
}

// OutOfMemory reports whether the kernel has killed a member for want of memory.
func (g Group) OutOfMemory() bool {
	if g.V2() {
		return counted(g.Memory, "memory.events", "oom_kill")
	}
	return counted(g.Memory, "memory.oom_control", "oom_kill")
}

// OutOfProcesses reports whether a member has been refused a process or thread.
func (g Group) OutOfProcesses() bool { return counted(g.Pids, "pids.events", "max") }

func counted(dir, file, key string) bool {
	w := words(dir, file)
	i := slices.Index(w, key)
	return i >= 0 && i+1 < len(w) && w[i+1] != "0"
}

func hasControllers(dir, file string) bool {
	w := words(dir, file)
	return slices.Contains(w, "memory") && slices.Contains(w, "pids")
}

func words(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(text))
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func writable(dir string) error {
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

func ifPresent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
