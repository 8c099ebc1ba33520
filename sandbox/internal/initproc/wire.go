//go:build linux

// Package initproc is the first process of an embedded sandbox, and the
// supervisor's means of talking to it. The init decides nothing: it makes the
// system calls that it is sent, starts the workload, reaps orphans, and exits,
// taking the sandbox with it, when the supervisor's socket closes.
//
// This package may import only runtime, syscall and unsafe. Go initialises a
// package as soon as its imports are ready, so that list is what lets the init
// take over before any other library in the binary has spent time starting.
package initproc

import "syscall"

// Marker is the environment entry that turns a process with id 1 into the init.
const Marker = markerName + "=1"

const markerName = "MCPSONDE_SANDBOX_INIT"

// Descriptors that the init inherits, after the workload's standard three.
const (
	ControlFD = 3 // a stream socket that carries calls and replies
	StatusFD  = 4 // a pipe that gets the workload's wait status
	ExtraFD   = 5 // the first that is free for the supervisor's own use
)

// Operations that are not single system calls. They stand in for [Call.Trap].
const (
	// Become sets the user and group of every thread. Arguments: uid, gid.
	Become = 1<<20 + iota
	// Filter installs a seccomp filter. Arguments: the system call's number,
	// flags, instructions.
	Filter
	// Spawn starts the workload. Arguments: path, the count of arguments, the
	// arguments, the environment.
	Spawn
)

// Call is one system call for the init's main thread.
type Call struct {
	Trap uintptr
	Args []Arg
	// Send passes the resulting descriptor to the supervisor.
	Send bool
}

// Arg is an argument of a [Call].
type Arg struct {
	kind   uint64
	number uint64
	data   string
}

const (
	numberArg = iota
	dataArg
	resultArg
)

// Int is a numeric argument.
func Int(n int) Arg { return Arg{kind: numberArg, number: uint64(n)} }

// Data is a pointer to a copy of s that ends in a zero byte.
func Data(s string) Arg { return Arg{kind: dataArg, data: s} }

// ResultOf is the result of an earlier call in the same batch.
func ResultOf(index int) Arg { return Arg{kind: resultArg, number: uint64(index)} }

// Reply is the outcome of a batch, which stops at the first call that fails.
type Reply struct {
	Errno  syscall.Errno
	Failed int   // the index of that call, if Errno is set
	FDs    []int // from the calls marked Send; the receiver owns them
}

// Do has the init at the other end of a socket make a batch of calls.
func Do(socket int, calls []Call) (Reply, error) {
	var b []byte
	for _, call := range calls {
		var send uint64
		if call.Send {
			send = 1
		}
		b = appendWords(b, uint64(call.Trap), send, uint64(len(call.Args)))
		for _, arg := range call.Args {
			b = append(appendWords(b, arg.kind, arg.number, uint64(len(arg.data))), arg.data...)
		}
	}
	if err := send(socket, b, nil); err != nil {
		return Reply{}, err
	}
	r, fds, err := receive(socket)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Errno: syscall.Errno(r.word()), Failed: int(r.word()), FDs: fds}, nil
}

// ReadStatus decodes the eight bytes that the init writes to [StatusFD].
func ReadStatus(b [8]byte) syscall.WaitStatus {
	r := reader(b[:])
	return syscall.WaitStatus(r.word())
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		for i := range 8 {
			b = append(b, byte(w>>(8*i)))
		}
	}
	return b
}

// reader consumes a message. Both ends are the same binary, so it is trusted.
type reader []byte

func (r *reader) take(n uint64) []byte {
	b := (*r)[:n]
	*r = (*r)[n:]
	return b
}

func (r *reader) word() (w uint64) {
	for i, b := range r.take(8) {
		w |= uint64(b) << (8 * i)
	}
	return w
}

func (r *reader) call() Call {
	call := Call{Trap: uintptr(r.word()), Send: r.word() == 1}
	for range r.word() {
		call.Args = append(call.Args, Arg{kind: r.word(), number: r.word(), data: string(r.take(r.word()))})
	}
	return call
}

func send(socket int, body []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	for b := append(appendWords(nil, uint64(len(body))), body...); len(b) > 0; {
		n, err := syscall.SendmsgN(socket, b, rights, nil, syscall.MSG_NOSIGNAL)
		if err == syscall.EINTR {
			continue
		}
		if err != nil {
			return err
		}
		b, rights = b[n:], nil
	}
	return nil
}

func receive(socket int) (reader, []int, error) {
	header := make(reader, 8)
	fds, err := fill(socket, header)
	if err != nil {
		return nil, nil, err
	}
	body := make(reader, header.word())
	_, err = fill(socket, body)
	return body, fds, err
}

func fill(socket int, b []byte) (fds []int, err error) {
	oob := make([]byte, syscall.CmsgSpace(16*4))
	for len(b) > 0 {
		n, oobn, _, _, err := syscall.Recvmsg(socket, b, oob, syscall.MSG_CMSG_CLOEXEC)
		switch {
		case err == syscall.EINTR:
			continue
		case err != nil:
			return nil, err
		case n == 0:
			return nil, syscall.EPIPE
		}
		if messages, _ := syscall.ParseSocketControlMessage(oob[:oobn]); len(messages) > 0 {
			fds, _ = syscall.ParseUnixRights(&messages[0])
		}
		b = b[n:]
	}
	return fds, nil
}
