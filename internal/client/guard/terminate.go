package guard

import (
	"os"
	"syscall"
	"time"
)

// terminateLimit is how long a server has to end by itself.
const terminateLimit = 2 * time.Second

// terminate ends a server and the processes below it, since a launcher's child would outlive the
// launcher. They share the client's process group, so they are found by their parents.
func terminate(server *os.Process, closeInput func()) {
	family := withDescendants([]*os.Process{server})
	closeInput()
	for _, process := range family {
		_ = process.Signal(syscall.SIGTERM) // it may just have ended
	}
	const pause = 50 * time.Millisecond
	for waited := time.Duration(0); waited < terminateLimit && len(family) > 0; waited += pause {
		time.Sleep(pause)
		family = stillRunning(family)
	}
	for _, process := range withDescendants(family) {
		_ = process.Kill() // likewise
	}
}

func stillRunning(processes []*os.Process) []*os.Process {
	var running []*os.Process
	for _, process := range processes {
		if process.Signal(syscall.Signal(0)) == nil {
			running = append(running, process)
		}
	}
	return running
}

func withDescendants(family []*os.Process) []*os.Process {
	children, known := childrenByParent(), map[int]bool{}
	for _, process := range family {
		known[process.Pid] = true
	}
	for i := 0; i < len(family); i++ {
		for _, pid := range children[family[i].Pid] {
			if child, err := os.FindProcess(pid); err == nil && !known[pid] {
				family, known[pid] = append(family, child), true
			}
		}
	}
	return family
}
