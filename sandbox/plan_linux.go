package sandbox

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/initproc"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/seccomp"
)

// plan is a batch of system calls that turns part of an OCI spec into fact. The
// supervisor writes it and the sandbox's init carries it out.
type plan struct {
	calls []initproc.Call
	steps []string // what each call is for, should it fail
}

func num(n int) initproc.Arg    { return initproc.Int(n) }
func str(s string) initproc.Arg { return initproc.Data(s) }

// packed passes a C structure that has no padding.
func packed[T any](value T) initproc.Arg {
	b, err := binary.Append(nil, binary.NativeEndian, value)
	if err != nil {
		panic(err) // Only a type with no fixed size can fail.
	}
	return initproc.Data(string(b))
}

// add appends a call and returns a reference to its result.
func (p *plan) add(step string, trap uintptr, args ...initproc.Arg) initproc.Arg {
	p.calls = append(p.calls, initproc.Call{Trap: trap, Args: args})
	p.steps = append(p.steps, step)
	return initproc.ResultOf(len(p.calls) - 1)
}

// sendLast has the descriptor that the last call opens sent to the supervisor.
func (p *plan) sendLast() { p.calls[len(p.calls)-1].Send = true }

// outcome returns the descriptors that the plan sent, or says which step failed.
func (p *plan) outcome(reply initproc.Reply) ([]int, error) {
	if reply.Errno == 0 {
		return reply.FDs, nil
	}
	for _, fd := range reply.FDs {
		unix.Close(fd)
	}
	return nil, fmt.Errorf("%s: %w", p.steps[reply.Failed], reply.Errno)
}

// detach returns an unattached copy of the mounts at a path.
func (p *plan) detach(source string, attributes uint64) initproc.Arg {
	tree := p.add("open "+source, unix.SYS_OPEN_TREE, num(unix.AT_FDCWD), str(source),
		num(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE))
	p.add("restrict "+source, unix.SYS_MOUNT_SETATTR, tree, str(""), num(unix.AT_EMPTY_PATH|unix.AT_RECURSIVE),
		packed(unix.MountAttr{Attr_set: attributes}), num(unix.MOUNT_ATTR_SIZE_VER0))
	return tree
}

func (p *plan) attach(tree initproc.Arg, target string) {
	p.add(
		"mount "+target,
		unix.SYS_MOVE_MOUNT,
		tree,
		str(""),
		num(unix.AT_FDCWD),
		str(target),
		num(unix.MOVE_MOUNT_F_EMPTY_PATH),
	)
}

func (p *plan) mount(kind, target string, flags int, data string) {
	p.add("mount "+target, unix.SYS_MOUNT, str(kind), str(target), str(kind), num(flags), str(data))
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// emptyRoot mounts a tmpfs for the root's skeleton, which is much quicker to
// make and remove there than on a disk, and sends a descriptor for it.
func (p *plan) emptyRoot(s *specs.Spec, size int64) {
	p.add("make mounts private", unix.SYS_MOUNT, str(""), str("/"), num(0), num(unix.MS_REC|unix.MS_PRIVATE))
	p.mount(
		"tmpfs",
		s.Root.Path,
		0,
		fmt.Sprintf("mode=755,uid=%d,gid=%[1]d,size=%d,nr_inodes=%d", userID, size, size/4096+1024),
	)
	p.add("open the root", unix.SYS_OPENAT, num(unix.AT_FDCWD), str(s.Root.Path), num(unix.O_PATH))
	p.sendLast()
}

// filesystem fills the root, enters it, and sends a descriptor for it.
func (p *plan) filesystem(s *specs.Spec, id identity, lower string) {
	// Sources are opened while the init is still the supervisor's user, who can
	// reach them, and attached inside the new root, where no link leads out.
	const restricted = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	trees := map[string]initproc.Arg{}
	for _, device := range devices {
		trees[device] = p.detach(device, unix.MOUNT_ATTR_NOSUID)
	}
	for _, m := range s.Mounts {
		if m.Type == "bind" && slices.Contains(m.Options, "rw") {
			trees[m.Destination] = p.detach(m.Source, restricted)
		} else if m.Type == "bind" {
			trees[m.Destination] = p.detach(m.Source, restricted|unix.MOUNT_ATTR_RDONLY)
		}
	}
	become := func() {
		if id.borrowed {
			p.add("drop groups", unix.SYS_SETGROUPS, num(0), num(0))
			p.add("change user", initproc.Become, num(int(s.Process.User.UID)), num(int(s.Process.User.GID)))
		}
	}
	if lower != "" {
		p.enterLayers(s, lower, become)
	} else {
		root := p.detach(s.Root.Path, restricted|unix.MOUNT_ATTR_RDONLY)
		p.attach(root, s.Root.Path)
		p.add("enter the root", unix.SYS_FCHDIR, root)
	}
	p.add("switch root", unix.SYS_PIVOT_ROOT, str("."), str("."))
	if lower == "" {
		become()
	}
	p.add("set the umask", unix.SYS_UMASK, num(int(*s.Process.User.Umask)))

	for _, m := range s.Mounts {
		if m.Type == "bind" {
			p.attach(trees[m.Destination], m.Destination)
			continue
		}
		flags, data := mountOptions(m.Options)
		p.mount(m.Type, m.Destination, flags, data)
		if m.Destination == "/dev" {
			p.populateDev(trees)
		}
	}
	p.maskProc(s.Linux)
	// The kernel mounts a new /proc only while the host's is still attached.
	p.add("drop the host's root", unix.SYS_UMOUNT2, str("."), num(unix.MNT_DETACH))
	p.add("open the root", unix.SYS_OPENAT, num(unix.AT_FDCWD), str("/"), num(unix.O_PATH))
	p.sendLast()
}

func mountOptions(options []string) (flags int, data string) {
	known := map[string]int{"nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC}
	var rest []string
	for _, option := range options {
		flags |= known[option]
		if known[option] == 0 {
			rest = append(rest, option)
		}
	}
	return flags, strings.Join(rest, ",")
}

func (p *plan) populateDev(trees map[string]initproc.Arg) {
	for _, device := range devices {
		p.add("create "+device, unix.SYS_MKNODAT, num(unix.AT_FDCWD), str(device), num(unix.S_IFREG|0o644))
		p.attach(trees[device], device)
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		p.add("link /dev/"+name, unix.SYS_SYMLINKAT, str("/proc/self/fd"+target), num(unix.AT_FDCWD), str("/dev/"+name))
	}
	p.add("create /dev/shm", unix.SYS_MKDIRAT, num(unix.AT_FDCWD), str("/dev/shm"), num(0o755))
	p.add("seal /dev", unix.SYS_MOUNT_SETATTR, num(unix.AT_FDCWD), str("/dev"), num(0),
		packed(unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}), num(unix.MOUNT_ATTR_SIZE_VER0))
}

// maskProc goes by the host's /proc to know which paths this kernel has. The
// spec's paths under /sys need no mask, as /sys is not mounted.
func (p *plan) maskProc(l *specs.Linux) {
	for _, name := range l.ReadonlyPaths {
		if _, err := os.Stat(name); err == nil {
			p.attach(p.detach(name, unix.MOUNT_ATTR_RDONLY), name)
		}
	}
	for _, name := range l.MaskedPaths {
		info, err := os.Stat(name)
		switch {
		case err != nil || !within(name, "/proc"):
		case info.IsDir():
			p.mount("tmpfs", name, unix.MS_RDONLY, "")
		default:
			p.add("mask "+name, unix.SYS_MOUNT, str("/dev/null"), str(name), num(0), num(unix.MS_BIND))
		}
	}
}

// confinement gives up everything that the workload must not inherit. If the
// profile notifies, it sends the listener.
func (p *plan) confinement(s *specs.Spec) error {
	p.add("enter a cgroup namespace", unix.SYS_UNSHARE, num(unix.CLONE_NEWCGROUP))
	p.add("set the host name", unix.SYS_SETHOSTNAME, str(s.Hostname), num(len(s.Hostname)))
	p.add("close inherited descriptors", unix.SYS_CLOSE_RANGE, num(3), num(1<<31-1), num(unix.CLOSE_RANGE_CLOEXEC))
	for _, limit := range s.Process.Rlimits {
		p.add(
			"set "+limit.Type,
			unix.SYS_PRLIMIT64,
			num(0),
			num(rlimitNumbers[limit.Type]),
			packed(unix.Rlimit{Cur: limit.Soft, Max: limit.Hard}),
		)
	}
	// The init's other threads keep their capabilities and have no filter. This
	// is what stops the workload from tracing them or reading their memory.
	p.add("shield the init", unix.SYS_PRCTL, num(unix.PR_SET_DUMPABLE), num(0))
	for c := range unix.CAP_LAST_CAP + 1 {
		p.add("drop the bounding set", unix.SYS_PRCTL, num(unix.PR_CAPBSET_DROP), num(c))
	}
	p.add(
		"drop capabilities",
		unix.SYS_CAPSET,
		packed(unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}),
		packed([2]unix.CapUserData{}),
	)
	p.add("forbid new privileges", unix.SYS_PRCTL, num(unix.PR_SET_NO_NEW_PRIVS), num(1))

	program, err := seccomp.Compile(s.Linux.Seccomp, runtime.GOARCH)
	if err != nil {
		return err
	}
	filter, err := bpf.Assemble(program)
	if err != nil {
		return fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	flags := 0
	if notifies(s) {
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
		defer p.sendLast()
	}
	p.add("install the seccomp filter", initproc.Filter, num(unix.SYS_SECCOMP), num(flags), packed(filter))
	return nil
}

func notifies(s *specs.Spec) bool {
	return slices.ContainsFunc(
		s.Linux.Seccomp.Syscalls,
		func(rule specs.LinuxSyscall) bool { return rule.Action == specs.ActNotify },
	)
}
