//go:build linux

package initproc

import (
	"runtime"
	"syscall"
	"unsafe"
)

func init() {
	if _, marked := syscall.Getenv(markerName); !marked || syscall.Getpid() != 1 {
		return
	}
	// Capabilities, the filter and cgroup v1 membership belong to one thread,
	// from which the workload inherits them.
	runtime.LockOSThread()
	for {
		request, _, err := receive(ControlFD)
		if err != nil || answer(request) != nil {
			syscall.Exit(0)
		}
	}
}

func answer(request reader) error {
	var calls []Call
	for len(request) > 0 {
		calls = append(calls, request.call())
	}
	reply := Perform(calls)
	err := send(ControlFD, appendWords(nil, uint64(reply.Errno), uint64(reply.Failed)), reply.FDs)
	for _, fd := range reply.FDs {
		_ = syscall.Close(fd)
	}
	return err
}

// Perform makes a batch of calls on the calling thread.
func Perform(calls []Call) Reply {
	var (
		reply   Reply
		results []uintptr
	)
	for i, call := range calls {
		result, errno := perform(call, results)
		if errno != 0 {
			reply.Errno, reply.Failed = errno, i
			break
		}
		results = append(results, result)
		if call.Send {
			reply.FDs = append(reply.FDs, int(result))
		}
	}
	return reply
}

func perform(call Call, results []uintptr) (uintptr, syscall.Errno) {
	switch call.Trap {
	case Become:
		return 0, become(int(call.Args[0].number), int(call.Args[1].number))
	case Filter:
		const setModeFilter = 1
		code := []byte(call.Args[2].data)
		program := syscall.SockFprog{Len: uint16(len(code) / 8), Filter: (*syscall.SockFilter)(unsafe.Pointer(&code[0]))}
		fd, _, errno := syscall.Syscall(uintptr(call.Args[0].number), setModeFilter, uintptr(call.Args[1].number),
			uintptr(unsafe.Pointer(&program)))
		return fd, errno
	case Spawn:
		return 0, spawn(call.Args)
	}
	var (
		a      [6]uintptr
		pinner runtime.Pinner
	)
	defer pinner.Unpin()
	for i, arg := range call.Args {
		switch arg.kind {
		case numberArg:
			a[i] = uintptr(arg.number)
		case resultArg:
			a[i] = results[arg.number]
		case dataArg:
			data := append([]byte(arg.data), 0)
			pinner.Pin(&data[0])
			a[i] = uintptr(unsafe.Pointer(&data[0]))
		}
	}
	result, _, errno := syscall.Syscall6(call.Trap, a[0], a[1], a[2], a[3], a[4], a[5])
	return result, errno
}

func become(uid, gid int) syscall.Errno {
	if err := syscall.Setresgid(gid, gid, gid); err != nil {
		return errnoOf(err)
	}
	return errnoOf(syscall.Setresuid(uid, uid, uid))
}

func spawn(args []Arg) syscall.Errno {
	var words []string
	for _, arg := range args[2:] {
		words = append(words, arg.data)
	}
	argc := args[1].number
	pid, err := syscall.ForkExec(args[0].data, words[:argc], &syscall.ProcAttr{
		Env:   words[argc:],
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return errnoOf(err)
	}
	// Only the workload may hold its pipes, or their ends would go unnoticed.
	for fd := range 3 {
		_ = syscall.Close(fd)
	}
	go reap(pid)
	return 0
}

// reap reports the workload's end but does not exit, so that the supervisor can
// take a last look at what is still running.
func reap(workload int) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
		if pid == workload {
			_, _ = syscall.Write(StatusFD, appendWords(nil, uint64(status)))
		}
		if err == syscall.ECHILD {
			return
		}
	}
}

func errnoOf(err error) syscall.Errno {
	errno, _ := err.(syscall.Errno) //nolint:errorlint // The errors package may not be imported here.
	return errno
}
