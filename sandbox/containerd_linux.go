package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/cgroup"
)

const (
	defaultAddress = "/run/containerd/containerd.sock"
	defaultRuntime = "io.containerd.runc.v2"
	daemonTimeout  = 30 * time.Second
)

// daemon is a connection to containerd.
type daemon struct {
	client                    *containerd.Client
	address, runtime, version string
}

func connect(ctx context.Context, o Options) (*daemon, error) {
	d := &daemon{address: cmp.Or(o.ContainerdAddress, defaultAddress), runtime: cmp.Or(o.Runtime, defaultRuntime)}
	if os.Geteuid() != 0 {
		return nil, &UnavailableError{
			Reason: "the containerd sandbox needs root",
			Fix:    "run as root, or use --sandbox embedded",
		}
	}
	if err := d.dial(ctx); err != nil {
		return nil, &UnavailableError{
			Reason: fmt.Sprintf("containerd does not answer at %s (%v)", d.address, err),
			Fix:    "run `systemctl start containerd`, name its socket with --containerd-address, or use --sandbox embedded",
		}
	}
	return d, nil
}

func (d *daemon) dial(ctx context.Context) error {
	// The client would wait for a missing socket to appear.
	conn, err := new(net.Dialer).DialContext(ctx, "unix", d.address)
	if err != nil {
		return err
	}
	conn.Close()
	if d.client, err = containerd.New(d.address); err != nil {
		return err
	}
	ctx, cancel := daemonContext(ctx)
	defer cancel()
	version, err := d.client.Version(ctx)
	if err != nil {
		d.client.Close()
	}
	d.version = version.Version
	return err
}

// daemonContext ignores cancellation, as an abandoned call could make something
// after the clean-up that should remove it.
func daemonContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(namespaces.WithNamespace(context.WithoutCancel(ctx), namespace), daemonTimeout)
}

// sharesKernel reports whether the host's kernel runs the process, so that the
// supervisor can see into its namespaces. Under gVisor or Kata it cannot.
func (d *daemon) sharesKernel() bool { return strings.HasPrefix(d.runtime, "io.containerd.runc.") }

func (d *daemon) errOpaque(action string) error {
	return &UnavailableError{
		Reason: fmt.Sprintf("runtime %s gives no way to %s", d.runtime, action),
		Fix:    "use " + defaultRuntime + " or --sandbox embedded for this step",
		Opaque: true,
	}
}

// remove deletes a container and its task, in whatever state they are.
func (d *daemon) remove(ctx context.Context, id string) error {
	ctx, cancel := daemonContext(ctx)
	defer cancel()
	c, err := d.client.LoadContainer(ctx, id)
	if err != nil {
		return unlessGone(err)
	}
	t, err := c.Task(ctx, nil)
	if err == nil {
		_, err = t.Delete(ctx, containerd.WithProcessKill)
	}
	if err := unlessGone(err); err != nil {
		return err
	}
	return unlessGone(c.Delete(ctx))
}

func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func reapContainer(ctx context.Context, address, id string) error {
	d, err := connect(ctx, Options{ContainerdAddress: address})
	if err != nil {
		return err
	}
	defer d.client.Close()
	return d.remove(ctx, id)
}

// task is a sandbox run by containerd.
type task struct {
	handles
	daemon   *daemon
	id       string
	owner    identity
	stdio    [3]*os.File
	task     containerd.Task
	network  *os.File
	listener *net.UnixListener // where the runtime sends the seccomp listener
	exit     <-chan containerd.ExitStatus
	cancel   context.CancelFunc // ends the wait behind exit
}

func (t *task) create(ctx context.Context, l launch) (err error) {
	t.id, t.owner, t.stdio = l.run.id, l.id, l.stdio
	if err := l.run.record(externalResources{Containerd: t.daemon.address}); err != nil {
		return err
	}
	// The shim mounts the root in its bundle, which the runtime can reach from
	// inside the user namespace even if the state folder is private.
	root := []mount.Mount{{Type: "bind", Source: l.spec.Root.Path, Options: []string{"rbind"}}}
	if l.root.lower == "" {
		err = l.root.writeSkeleton(l.spec.Root.Path)
	} else {
		l.spec.Root.Readonly = false
		root, err = l.root.overlay()
	}
	if err != nil {
		return err
	}
	if notifies(l.spec) {
		// The run folder's own path may be too long for a socket.
		name := fmt.Sprintf("/proc/%d/fd/%d/seccomp", os.Getpid(), l.run.lock.Fd())
		if t.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: name}); err != nil {
			return err
		}
		l.spec.Linux.Seccomp.ListenerPath = name
	}
	if err := t.createTask(ctx, l, root); err != nil {
		if strings.Contains(err.Error(), `exec: "`) || strings.Contains(err.Error(), "chdir to cwd") {
			return fmt.Errorf("%w: %w", ErrExec, err)
		}
		return &UnavailableError{
			Reason: "containerd could not create the container: " + err.Error(),
			Fix:    "check that the runtime " + t.daemon.runtime + " is installed and supports user namespaces, or use --sandbox embedded",
		}
	}
	t.pid = int(t.task.Pid())
	group, err := cgroup.Of(t.pid)
	t.cgroup = &group
	if err != nil || !t.daemon.sharesKernel() {
		return err
	}
	if t.network, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", t.pid)); err != nil {
		return err
	}
	t.root, err = os.Open(fmt.Sprintf("/proc/%d/root", t.pid))
	return err
}

func (t *task) createTask(ctx context.Context, l launch, root []mount.Mount) error {
	ctx, cancel := daemonContext(ctx)
	defer cancel()
	l.spec.Root.Path = "rootfs"
	c, err := t.daemon.client.NewContainer(
		ctx,
		t.id,
		containerd.WithSpec(l.spec),
		containerd.WithRuntime(t.daemon.runtime, nil),
	)
	if err != nil {
		return err
	}
	opts := []containerd.NewTaskOpts{containerd.WithRootFS(root)}
	if t.daemon.sharesKernel() {
		opts = append(opts, containerd.WithUIDOwner(uint32(l.id.uid)), containerd.WithGIDOwner(uint32(l.id.gid)))
	}
	stdin := &closingReader{Reader: l.stdio[0], closed: make(chan struct{})}
	streams := cio.NewCreator(cio.WithStreams(stdin, l.stdio[1], l.stdio[2]), cio.WithFIFODir(l.run.path))
	if t.task, err = c.NewTask(ctx, streams, opts...); err != nil {
		return err
	}
	var life context.Context
	life, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		select {
		case <-stdin.closed:
			_ = t.task.CloseIO(life, containerd.WithStdinCloser)
		case <-life.Done():
		}
	}()
	t.exit, err = t.task.Wait(life)
	return err
}

// closingReader tells of the end of input, which the shim must be told of too.
// It is not read again after an error.
type closingReader struct {
	io.Reader
	closed chan struct{}
}

func (r *closingReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if err != nil {
		close(r.closed)
	}
	return n, err
}

func (t *task) socket(domain, kind, protocol int) (fd int, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread is unlocked only once it is back in its own namespace.
		runtime.LockOSThread()
		var own *os.File
		if own, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer own.Close()
		if err = unix.Setns(int(t.network.Fd()), unix.CLONE_NEWNET); err == nil {
			fd, err = unix.Socket(domain, kind|unix.SOCK_CLOEXEC, protocol)
		}
		if unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return fd, err
}

func (t *task) start(ctx context.Context, trace func(listener int)) error {
	if t.listener != nil {
		fd, err := receiveListener(t.listener)
		if err != nil {
			return &UnavailableError{
				Reason: fmt.Sprintf("the runtime sent no seccomp listener (%v)", err),
				Fix:    "install runc 1.1 or later, or use --sandbox embedded",
			}
		}
		trace(fd)
	}
	ctx, cancel := daemonContext(ctx)
	defer cancel()
	return t.task.Start(ctx)
}

// receiveListener takes the descriptor that the runtime sent during create.
func receiveListener(l *net.UnixListener) (int, error) {
	_ = l.SetDeadline(time.Now().Add(5 * time.Second))
	conn, err := l.AcceptUnix()
	if err != nil {
		return -1, err
	}
	defer conn.Close()
	oob := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 4096), oob)
	if err != nil {
		return -1, err
	}
	if messages, _ := unix.ParseSocketControlMessage(oob[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return -1, errors.New("no descriptor in its message")
}

func (t *task) wait() syscall.WaitStatus {
	// containerd reports death by a signal as a shell does.
	const lastSignal = 31
	exit := <-t.exit
	switch code := exit.ExitCode(); {
	case exit.Error() != nil:
		return syscall.WaitStatus(unix.SIGKILL)
	case code > 128 && code <= 128+lastSignal:
		return syscall.WaitStatus(code - 128)
	default:
		return syscall.WaitStatus(code << 8)
	}
}

func (t *task) kill() {
	ctx, cancel := daemonContext(context.Background())
	defer cancel()
	if unlessGone(t.task.Kill(ctx, unix.SIGKILL)) != nil {
		t.cancel() // A daemon that does not answer will not report an exit either.
	}
}

func (t *task) destroy() error {
	defer closeAll(append(t.stdio[:], t.network))
	if t.listener != nil {
		t.listener.Close()
	}
	if t.task != nil {
		defer t.cancel()
		ctx, cancel := daemonContext(context.Background())
		defer cancel()
		// Deletion waits for the output to be copied. Larger pipes take all that
		// can still be on its way, whether or not the caller is reading.
		for _, pipe := range t.stdio[1:] {
			if raw, err := pipe.SyscallConn(); err == nil {
				_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
			}
			_ = pipe.SetWriteDeadline(time.Now().Add(daemonTimeout / 2))
		}
		if t.root != nil || !t.daemon.sharesKernel() {
			t.drain(ctx)
		}
		_, _ = t.task.Delete(ctx, containerd.WithProcessKill) // remove tries again, and reports.
	}
	if t.id == "" {
		return nil
	}
	return t.daemon.remove(context.Background(), t.id)
}

// drain waits for the last output of a stopped task, which Delete would cut off.
func (t *task) drain(ctx context.Context) {
	if status, err := t.task.Status(ctx); err != nil || status.Status != containerd.Stopped {
		return
	}
	copied := make(chan struct{})
	go func() {
		t.task.IO().Wait()
		close(copied)
	}()
	select {
	case <-copied:
	case <-time.After(time.Second):
	}
}
