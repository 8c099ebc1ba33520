package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/cgroup"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/initproc"
)

// initThreads is room for the init's threads where they count towards a limit.
const initThreads = 8

var delegatedCgroup = sync.OnceValues(cgroup.Delegated)

// embedded is a sandbox whose init is this binary, started in new namespaces.
type embedded struct {
	handles
	spec    *specs.Spec
	init    *os.Process
	status  *os.File
	confine plan

	mu      sync.Mutex // serialises batches on control
	control *os.File
}

func (e *embedded) create(_ context.Context, l launch) error {
	e.spec = l.spec
	if err := e.limit(l); err != nil {
		return err
	}
	var begin, mount plan
	if err := e.startInit(l, &begin); err != nil {
		return err
	}
	e.pid = e.init.Pid
	// Everything is planned while the init starts.
	begin.emptyRoot(l.spec, l.root.room)
	mount.filesystem(l.spec, l.id, l.root.lower)
	if err := e.confine.confinement(l.spec); err != nil {
		return err
	}
	skeleton, err := e.doForFile(&begin)
	if err != nil {
		return err
	}
	defer skeleton.Close()
	write := l.root.writeSkeleton
	if l.root.lower != "" {
		write = l.root.writeLayers
	}
	if err := l.id.creating(func() error { return write(hostPath(skeleton)) }); err != nil {
		return err
	}
	e.root, err = e.doForFile(&mount)
	return err
}

func (e *embedded) doForFile(p *plan) (*os.File, error) {
	fds, err := e.do(p)
	if err != nil {
		return nil, diagnose(err)
	}
	return os.NewFile(uintptr(fds[0]), "sandbox root"), nil
}

// limit makes the sandbox's cgroup, or else prepares for the watchdog.
func (e *embedded) limit(l launch) error {
	memory, processes := *l.spec.Linux.Resources.Memory.Limit, *l.spec.Linux.Resources.Pids.Limit
	parent, err := delegatedCgroup()
	if err != nil {
		// Above the limit, so that the watchdog can see the limit passed.
		l.spec.Process.Rlimits = append(l.spec.Process.Rlimits, rlimit("RLIMIT_NPROC", uint64(processes+2*initThreads)))
		return nil //nolint:nilerr // The watchdog stands in, and the result says so.
	}
	group := parent.Child(l.run.id)
	if err := l.run.record(externalResources{Cgroup: &group}); err != nil {
		return err
	}
	e.cgroup = &group
	if group.V2() {
		return group.Create(memory, processes+initThreads)
	}
	return group.Create(memory, processes+1)
}

// startInit starts the init, and adds to the plan what it must do first.
func (e *embedded) startInit(l launch, p *plan) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	e.control = os.NewFile(uintptr(pair[0]), "init control")
	files := append(l.stdio[:], os.NewFile(uintptr(pair[1]), "init control"))
	defer func() { closeAll(files) }()
	status, statusWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	e.status, files = status, append(files, statusWriter)

	attr := namespaceAttr(l.spec, l.id)
	if l.root.lower != "" || l.root.overlaid {
		// overlayfs works as whoever mounted it, in a folder that it closes to all.
		attr.AmbientCaps = append(attr.AmbientCaps, unix.CAP_DAC_OVERRIDE)
	}
	// Moving a whole process between cgroups waits for an RCU grace period.
	// Being born in one, or a thread moving itself, does not.
	if e.cgroup != nil && e.cgroup.V2() {
		dir, err := os.Open(e.cgroup.Memory)
		if err != nil {
			return err
		}
		defer dir.Close()
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
	} else if e.cgroup != nil {
		for i, dir := range []string{e.cgroup.Memory, e.cgroup.Pids} {
			tasks, err := os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			files = append(files, tasks)
			p.add("join "+dir, unix.SYS_WRITE, num(initproc.ExtraFD+i), str("0"), num(1))
		}
	}
	e.init, err = os.StartProcess("/proc/self/exe", []string{"init"}, &os.ProcAttr{
		Env: []string{initproc.Marker, "GOMAXPROCS=1", "GOGC=off"}, Files: files, Sys: attr,
	})
	if err != nil {
		return diagnose(fmt.Errorf("create namespaces: %w", errors.Unwrap(err)))
	}
	return nil
}

func namespaceAttr(s *specs.Spec, id identity) *syscall.SysProcAttr {
	convert := func(mappings []specs.LinuxIDMapping) (out []syscall.SysProcIDMap) {
		for _, m := range mappings {
			out = append(out, syscall.SysProcIDMap{ContainerID: int(m.ContainerID), HostID: int(m.HostID), Size: int(m.Size)})
		}
		return out
	}
	return &syscall.SysProcAttr{
		Setsid:      true,
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		UidMappings: convert(s.Linux.UIDMappings),
		GidMappings: convert(s.Linux.GIDMappings),
		// The init is not root inside, so only ambient capabilities survive its exec.
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_SETPCAP, unix.CAP_SETUID, unix.CAP_SETGID,
		},
		GidMappingsEnableSetgroups: id.borrowed,
	}
}

// do carries out a plan and returns the descriptors that it sent.
func (e *embedded) do(p *plan) ([]int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	reply, err := initproc.Do(int(e.control.Fd()), p.calls)
	if err != nil {
		return nil, fmt.Errorf("the sandbox's init is gone: %w", err)
	}
	return p.outcome(reply)
}

func (e *embedded) socket(domain, kind, protocol int) (int, error) {
	var p plan
	p.add("open a socket", unix.SYS_SOCKET, num(domain), num(kind|unix.SOCK_CLOEXEC), num(protocol))
	p.sendLast()
	fds, err := e.do(&p)
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

func (e *embedded) start(_ context.Context, trace func(listener int)) error {
	fds, err := e.do(&e.confine)
	if err != nil {
		return diagnose(err)
	}
	if len(fds) > 0 {
		trace(fds[0])
	}

	process := e.spec.Process
	args := []initproc.Arg{str(e.lookPath(process)), num(len(process.Args))}
	for _, list := range [][]string{process.Args, process.Env} {
		for _, s := range list {
			args = append(args, str(s))
		}
	}
	var spawn plan
	spawn.add("enter "+process.Cwd, unix.SYS_CHDIR, str(process.Cwd))
	spawn.add(process.Args[0], initproc.Spawn, args...)
	if _, err := e.do(&spawn); err != nil {
		return fmt.Errorf("%w: %w", ErrExec, err)
	}
	return nil
}

// lookPath returns an empty path, which cannot be executed, if it finds nothing.
func (e *embedded) lookPath(p *specs.Process) string {
	if strings.Contains(p.Args[0], "/") {
		return p.Args[0]
	}
	for _, dir := range filepath.SplitList(getenv(p.Env, "PATH")) {
		if name := path.Join(dir, p.Args[0]); e.exists(name) {
			return name
		}
	}
	return ""
}

func (e *embedded) wait() syscall.WaitStatus {
	var b [8]byte
	if _, err := io.ReadFull(e.status, b[:]); err != nil {
		// The init died first, and so the kernel killed the workload.
		return syscall.WaitStatus(unix.SIGKILL)
	}
	return initproc.ReadStatus(b)
}

func (e *embedded) kill() { _ = e.init.Kill() }

func (e *embedded) destroy() error {
	if e.init != nil {
		// The kernel lets an init be reaped only once its namespace is empty.
		e.kill()
		_, _ = e.init.Wait()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	closeAll([]*os.File{e.control, e.status})
	if e.cgroup != nil {
		return e.cgroup.Remove()
	}
	return nil
}
