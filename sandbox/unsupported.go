//go:build !linux

package sandbox

import (
	"context"
	"io"
	"net"
	"runtime"
	"time"
)

var errUnsupported = &UnavailableError{
	Reason: "sandboxes need Linux, and this is " + runtime.GOOS,
	Fix:    "probe packages on a Linux host or virtual machine",
}

// Runner starts sandboxes. It is safe for concurrent use.
type Runner struct{}

// Open returns a runner, having removed what dead supervisors left in the state
// folder. Both Open and Start may return an [UnavailableError].
func Open(context.Context, Options) (*Runner, error) { return nil, errUnsupported }

// Close closes the runner and every process that is still open.
func (*Runner) Close() error { return nil }

// Start runs a process, which is killed when the context ends. The caller must
// close it.
func (*Runner) Start(context.Context, Config) (*Process, error) { return nil, errUnsupported }

// Doctor reports what this host can do, and really starts a sandbox to find out.
func Doctor(context.Context, Options) []Check {
	return []Check{{Name: "platform", Detail: errUnsupported.Reason, Fix: errUnsupported.Fix}}
}

// Process is a running or ended sandbox. Its methods are safe for concurrent use.
type Process struct {
	// The pipes stay readable, to their end, until Close. A process whose output
	// is not read blocks, but can always be killed.
	Stdin          io.WriteCloser
	Stdout, Stderr io.Reader
}

// SetPhase labels the events from now on.
func (*Process) SetPhase(string) {}

// WaitQuiet waits until the process has been quiet for the given time, has ended,
// or the context ends. It returns at once if there has been no event but writes.
func (*Process) WaitQuiet(ctx context.Context, quiet time.Duration) {}

// Skip lets a month pass at once on a [Machine].
func (*Process) Skip() {}

// WaitIdle waits until every thread is asleep and no event has come for a moment.
func (*Process) WaitIdle(context.Context) {}

// Done is closed once everything in the sandbox has ended and Wait will not block.
func (*Process) Done() <-chan struct{} { return nil }

// Wait waits for the process to end.
func (*Process) Wait() Result { return Result{} }

// Kill ends everything in the sandbox and returns what Wait does.
func (*Process) Kill() Result { return Result{} }

// Close kills the process if need be and releases its pipes, home and copies.
func (*Process) Close() error { return nil }

// Export copies the Scratch mount at target, after the process has ended, into
// the host folder dir, which is created if need be.
func (*Process) Export(target, dir string) error { return errUnsupported }

// Ports lists the TCP ports on which the process listens.
func (*Process) Ports() ([]int, error) { return nil, errUnsupported }

// Dial connects to a TCP port on the sandbox's loopback.
func (*Process) Dial(ctx context.Context, port int) (net.Conn, error) { return nil, errUnsupported }
