package sandbox

import "errors"

// Executor names a way of running an OCI spec.
type Executor string

const (
	// Embedded needs no daemon and no root.
	Embedded Executor = "embedded"
	// Containerd uses a running daemon and needs root.
	Containerd Executor = "containerd"
)

// Options configures a [Runner].
type Options struct {
	// Executor defaults to [Embedded].
	Executor Executor
	// StateDir is a folder for running sandboxes, created if need be. Several
	// supervisors may share it. It is required.
	StateDir string
	// ContainerdAddress defaults to /run/containerd/containerd.sock.
	ContainerdAddress string
	// Runtime is containerd's runtime handler, by default io.containerd.runc.v2.
	Runtime string
}

// UnavailableError says that this host cannot confine a process as asked.
type UnavailableError struct {
	Reason string
	Fix    string
	// Opaque is set if only this step is impossible, under a runtime with a kernel of its own.
	Opaque bool
}

func (e *UnavailableError) Error() string {
	return "no sandbox: " + e.Reason + "; " + e.Fix
}

// ErrExec is wrapped by the error of [Runner.Start] when the sandbox worked but
// its program is missing or cannot be executed.
var ErrExec = errors.New("cannot execute the program")

// Check is one line of a [Doctor] report.
type Check struct {
	Name   string
	OK     bool
	Detail string
	Fix    string // empty when OK
	// Optional is true if sandboxes run, though less well, when the check fails.
	Optional bool
}
