package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/cgroup"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
)

// container is one sandbox under one executor. Between create and start its
// namespaces and mounts exist but its program has not run, which is when the
// supervisor populates it, in the same way whatever the executor.
type container interface {
	// create takes over the launch's pipes.
	create(ctx context.Context, l launch) error
	access() *handles
	// do carries out a plan among the sandbox's mounts, and returns the descriptors that it sent.
	do(p *plan) ([]int, error)
	// socket opens a socket in the sandbox's network namespace.
	socket(domain, kind, protocol int) (int, error)
	// start runs the program, first passing any seccomp listener to trace.
	start(ctx context.Context, trace func(listener int)) error
	// wait returns when the program ends. Other processes may remain.
	wait() syscall.WaitStatus
	kill()
	// destroy ends every process and removes all that create made, even in part.
	destroy() error
}

// launch is what an executor is given.
type launch struct {
	run   *runDir
	id    identity
	spec  *specs.Spec
	root  *rootfs
	stdio [3]*os.File
}

// handles is the supervisor's reach into a created container.
type handles struct {
	pid    int           // the host's id for a process inside
	root   *os.File      // nil if the runtime has a kernel of its own
	cgroup *cgroup.Group // nil if the watchdog must hold the limits
}

func (h *handles) access() *handles { return h }

// open resolves a path as a process inside would, but never opens the file
// itself: that could block on a FIFO.
func (h *handles) open(name string) (*os.File, error) {
	fd, err := unix.Openat2(int(h.root.Fd()), name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open in the sandbox", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (h *handles) exists(name string) bool {
	f, err := h.open(name)
	if err == nil {
		f.Close()
	}
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
}

// smallFile returns the content of a regular file of at most a kilobyte, or "".
func (h *handles) smallFile(dir, name string) string {
	f, err := h.open(path.Join(dir, name))
	if err != nil {
		return ""
	}
	defer f.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	// Files in /proc claim to be empty, and reading one could block.
	if stat.Size == 0 || stat.Size > 1024 {
		return ""
	}
	opened, err := os.Open(hostPath(f))
	if err != nil {
		return ""
	}
	defer opened.Close()
	content, _ := io.ReadAll(io.LimitReader(opened, stat.Size)) // a part matches nothing
	return string(content)
}

// hostPath names an open file, even one that is mounted nowhere on the host.
func hostPath(f *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", f.Fd()) }

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close() // Harmless if nil or closed.
	}
}

// Runner starts sandboxes. It is safe for concurrent use.
type Runner struct {
	stateDir  string
	id        identity
	daemon    *daemon // nil for the embedded executor
	authority func() (*fakenet.Authority, error)

	mu   sync.Mutex
	open map[*Process]bool // nil once closed
}

// Open returns a runner, having removed what dead supervisors left in the state
// folder. Both Open and Start may return an [UnavailableError].
func Open(ctx context.Context, o Options) (*Runner, error) {
	if o.StateDir == "" {
		return nil, errors.New("the sandbox needs a state folder")
	}
	r := &Runner{authority: sync.OnceValues(fakenet.NewAuthority), open: map[*Process]bool{}}
	var err error
	if r.id, err = hostIdentity(); err != nil {
		return nil, err
	}
	if r.stateDir, err = filepath.Abs(o.StateDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.stateDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the sandbox's state folder: %w", err)
	}
	if err := reap(ctx, r.stateDir); err != nil {
		return nil, fmt.Errorf("remove abandoned sandboxes: %w", err)
	}
	switch cmp.Or(o.Executor, Embedded) {
	case Embedded:
		// Now, before the caller has children that would share its cgroup.
		_, _ = delegatedCgroup()
	case Containerd:
		if r.daemon, err = connect(ctx, o); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("unknown sandbox %q: choose %s or %s", o.Executor, Embedded, Containerd)
	}
	return r, nil
}

// Close closes the runner and every process that is still open.
func (r *Runner) Close() (err error) {
	r.mu.Lock()
	open, wasOpen := slices.Collect(maps.Keys(r.open)), r.open != nil
	r.open = nil
	r.mu.Unlock()
	for _, p := range open {
		err = errors.Join(err, p.Close())
	}
	if wasOpen && r.daemon != nil {
		err = errors.Join(err, r.daemon.client.Close())
	}
	return err
}

// Start runs a process, which is killed when the context ends. The caller must
// close it.
func (r *Runner) Start(ctx context.Context, c Config) (*Process, error) {
	c, err := c.normalised()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("start a sandbox: %w", err)
	}
	run, err := newRunDir(r.stateDir)
	if err != nil {
		return nil, fmt.Errorf("start a sandbox: %w", err)
	}
	p := &Process{
		runner:    r,
		config:    c,
		run:       run,
		container: &embedded{},
		stop:      make(chan struct{}),
		done:      make(chan struct{}),
	}
	if r.daemon != nil {
		d := *r.daemon
		if len(c.Serve) > 0 && !d.sharesKernel() {
			d.runtime = defaultRuntime
		}
		p.daemon, p.container = &d, &task{daemon: &d}
	}
	if err := p.launch(ctx); err != nil {
		p.tearDown()
		p.release()
		if errors.Is(err, errNoOverlay) {
			c.Mounts = withoutLayers(c.Mounts)
			return r.Start(ctx, c)
		}
		// There are many ways for a host to lack overlayfs, and each fails differently.
		if c.ImageWritable && !errors.Is(err, ErrExec) {
			c.ImageWritable = false
			return r.Start(ctx, c)
		}
		return nil, err
	}
	go p.supervise(ctx)
	if !r.adopt(p) {
		return nil, errors.Join(errors.New("the sandbox runner is closed"), p.Close())
	}
	return p, nil
}

func (r *Runner) adopt(p *Process) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open != nil {
		r.open[p] = true
	}
	return r.open != nil
}

func (r *Runner) forget(p *Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, p)
}
