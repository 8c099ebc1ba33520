package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/tree"
)

// Process is a running or ended sandbox. Its methods are safe for concurrent use.
type Process struct {
	// The pipes stay readable, to their end, until Close. A process whose output
	// is not read blocks, but can always be killed.
	Stdin          io.WriteCloser
	Stdout, Stderr io.Reader

	runner    *Runner
	daemon    *daemon // nil for the embedded executor
	config    Config
	run       *runDir
	container container
	observer  *observer // nil if unobserved
	servers   []*http.Server
	pipes     [3]*os.File
	stop      chan struct{}
	stopOnce  sync.Once

	done       chan struct{}
	result     Result // set before done is closed
	cleanupErr error  // likewise

	mu   sync.Mutex
	kept map[string]*os.File // home, Scratch mounts and layers, by target; nil once closed
}

func (p *Process) supervise(ctx context.Context) {
	exited := make(chan syscall.WaitStatus, 1)
	go func() { exited <- p.container.wait() }()
	h, r := p.container.access(), &p.result
	r.Enforcement = h.enforcement()

	diskFull := watchDisk(p.config, filepath.Join(p.run.path, "root", upperDir), p.done)
	ticker := time.NewTicker(h.watchInterval())
	defer ticker.Stop()
	var status syscall.WaitStatus
	running := true
	for running && !r.Killed && r.Limit == "" {
		select {
		case status = <-exited:
			running = false
		case <-p.stop:
			r.Killed = true
		case <-ctx.Done():
			r.Killed = true
		case <-diskFull:
			r.Limit = LimitDisk
		case <-ticker.C:
		}
		r.Limit = cmp.Or(r.Limit, h.limitReached(p.config.Limits))
	}
	if running {
		p.container.kill()
		status = <-exited
		r.Killed = r.Killed && status.Signaled()
	}
	r.ExitCode = status.ExitStatus()
	if status.Signaled() {
		r.Signal = unix.SignalName(status.Signal())
	}
	p.tearDown()
	close(p.done)
}

func (p *Process) tearDown() {
	destroyErr := p.container.destroy()
	for _, server := range p.servers {
		server.Close()
	}
	p.observer.finish(&p.result)
	p.container.access().root.Close()
	p.cleanupErr = errors.Join(p.giveWritable(os.Geteuid(), os.Getegid()), p.run.release(destroyErr))
}

func (p *Process) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	closeAll(slices.AppendSeq(p.pipes[:], maps.Values(p.kept)))
	p.kept = nil
}

// SetPhase labels the events from now on.
func (p *Process) SetPhase(phase string) { p.observer.setPhase(phase) }

// WaitQuiet waits until the process has been quiet for the given time, has ended,
// or the context ends. It returns at once if there has been no event but writes.
func (p *Process) WaitQuiet(ctx context.Context, quiet time.Duration) {
	for {
		left := time.Until(p.observer.lastActivity().Add(quiet))
		if left <= 0 {
			return
		}
		select {
		case <-time.After(left):
		case <-p.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Done is closed once everything in the sandbox has ended and Wait will not block.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	<-p.done
	return p.result
}

// Kill ends everything in the sandbox and returns what Wait does.
func (p *Process) Kill() Result {
	p.stopOnce.Do(func() { close(p.stop) })
	return p.Wait()
}

// Close kills the process if need be and releases its pipes, home and copies.
// It reports anything that could not be cleaned up.
func (p *Process) Close() error {
	p.Kill()
	p.release()
	p.runner.forget(p)
	return p.cleanupErr
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

var errNotKept = errors.New("not a writable copy of a process that has ended and is still open")

// Export copies the Scratch mount at target, after the process has ended, into
// the host folder dir, which is created if need be. Of a Layered mount it copies what was written.
func (p *Process) Export(target, dir string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.kept[target]
	if f == nil || !p.ended() {
		return fmt.Errorf("copy %s: %w", target, errNotKept)
	}
	var fs unix.Statfs_t
	if err := errors.Join(unix.Fstatfs(int(f.Fd()), &fs), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	// The process may have left files that not even their owner can read.
	if err := tree.MakeReadable(hostPath(f)); err != nil {
		return err
	}
	// Twice the file system's size leaves room for honest hard links.
	return tree.Copy(dir, hostPath(f), 2*int64(fs.Blocks)*fs.Bsize+int64(fs.Files)*4096)
}

// Ports lists the TCP ports on which the process listens.
func (p *Process) Ports() ([]int, error) {
	if err := p.reachable(); err != nil {
		return nil, err
	}
	pid := p.container.access().pid
	// Listing them has the kernel go through the whole host's table, while counting is free.
	if count, known := fakenet.CountSockets(pid); known && count == p.observer.listeners() {
		return nil, nil
	}
	addresses, err := fakenet.Listening(pid)
	var ports []int
	for _, address := range addresses {
		port := int(address.Port())
		if p.config.Serve[port] == nil && !p.observer.owns(address) {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), err
}

// Dial connects to a TCP port on the sandbox's loopback.
func (p *Process) Dial(ctx context.Context, port int) (net.Conn, error) {
	if err := p.reachable(); err != nil {
		return nil, err
	}
	return fakenet.Dial(ctx, p.container.socket, port)
}

func (p *Process) reachable() error {
	if p.ended() {
		return errors.New("the sandbox has ended")
	}
	if p.container.access().root == nil {
		return p.daemon.errOpaque("reach a port inside")
	}
	return nil
}
