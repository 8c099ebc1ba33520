//go:build linux

// Package trace reports the programs that a sandbox starts, the addresses it is
// about to dial, and the files that it reads and writes.
package trace

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A compiler has hundreds of short arguments, so past fewArgs it is their size that is bounded.
	fewArgs, maxArgs, maxArgsSize = 64, 512, 16 << 10

	maxString = 4096
)

// Handler receives system calls while the caller is held. What they carry is
// read from memory that the caller can change: evidence, never enforcement.
type Handler struct {
	Exec    func(Exec)
	Connect func(netip.AddrPort)
}

// Exec is an attempt to start a program.
type Exec struct {
	// Path is empty if the caller's memory could not be read.
	Path string
	// Dir is the caller's working directory, if Path is relative to it.
	Dir  string
	Args []string
	// Cut is set if there were more arguments.
	Cut bool
}

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id          uint64
	pid, _      uint32
	number      int32
	_           uint32
	instruction uint64
	args        [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// Syscalls takes over a seccomp listener and lets every call go ahead, having
// reported all but the first exec, which is the sandbox's own. The function that
// it returns stops it, and is to be called once the sandbox is empty.
func Syscalls(listener int, h Handler) (stop func()) {
	_ = unix.SetNonblock(listener, true)
	file := os.NewFile(uintptr(listener), "seccomp listener")
	raw, _ := file.SyscallConn() // It fails only for a nil file.
	t := tracer{Handler: h}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = raw.Read(func(fd uintptr) bool {
			// Receiving blocks whatever the descriptor's mode.
			for pending(fd) {
				t.answer(fd)
			}
			return false
		})
	}()
	return func() {
		file.Close()
		<-done
	}
}

func pending(fd uintptr) bool {
	for {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		// The kernel answers POLLERR when a signal interrupts it.
		if _, err := unix.Poll(fds, 0); err != unix.EINTR && fds[0].Revents != unix.POLLERR {
			return fds[0].Revents&unix.POLLIN != 0
		}
	}
}

type tracer struct {
	Handler
	started bool
}

func (t *tracer) answer(fd uintptr) {
	var n notification
	if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != 0 {
		return
	}
	first := !t.started && n.number != unix.SYS_CONNECT
	if !first {
		t.report(fd, &n)
	}
	r := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	// A call that a signal interrupted will be made again.
	if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) == 0 && first {
		t.started = true
	}
}

func (t *tracer) report(fd uintptr, n *notification) {
	m := memory(n.pid)
	if n.number == unix.SYS_CONNECT {
		if address, ok := m.address(n.args[1]); ok {
			t.Connect(address)
		}
		return
	}
	a := n.args[:]
	if n.number == unix.SYS_EXECVEAT {
		a = a[1:]
	}
	path := m.text(a[0])
	if path == "" && n.number == unix.SYS_EXECVEAT {
		path, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", n.pid, int32(n.args[0])))
	}
	x := Exec{Path: path}
	x.Args, x.Cut = m.list(a[1])
	if !strings.HasPrefix(path, "/") {
		x.Dir, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", n.pid))
	}
	// If the caller has gone, its id may be another process's by now.
	if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)) == 0 {
		t.Exec(x)
	}
}

func ioctl(fd, request uintptr, arg unsafe.Pointer) unix.Errno {
	for {
		// A repeated receive could block, so that one goes back to polling.
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(arg))
		if errno != unix.EINTR || request == unix.SECCOMP_IOCTL_NOTIF_RECV {
			return errno
		}
	}
}

// memory is the address space of a process.
type memory int

// read returns as much as is mapped.
func (m memory) read(address uint64, size int) []byte {
	b := make([]byte, size)
	n, err := unix.ProcessVMReadv(int(m),
		[]unix.Iovec{{Base: &b[0], Len: uint64(size)}}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err != nil {
		return nil
	}
	return b[:n]
}

func (m memory) text(address uint64) string {
	b, _, _ := bytes.Cut(m.read(address, maxString), []byte{0})
	return string(b)
}

func (m memory) list(address uint64) (list []string, cut bool) {
	size := 0
	for b := m.read(address, 8*(maxArgs+1)); len(b) >= 8; b = b[8:] {
		pointer := binary.NativeEndian.Uint64(b)
		if pointer == 0 {
			break
		}
		if len(list) == maxArgs || len(list) >= fewArgs && size > maxArgsSize {
			return list, true
		}
		list = append(list, m.text(pointer))
		size += len(list[len(list)-1])
	}
	return list, false
}

func (m memory) address(pointer uint64) (netip.AddrPort, bool) {
	b := m.read(pointer, unix.SizeofSockaddrInet6)
	var ip []byte
	switch {
	case len(b) >= 8 && binary.NativeEndian.Uint16(b) == unix.AF_INET:
		ip = b[4:8]
	case len(b) >= 24 && binary.NativeEndian.Uint16(b) == unix.AF_INET6:
		ip = b[8:24]
	default:
		return netip.AddrPort{}, false
	}
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(b[2:])), true
}
