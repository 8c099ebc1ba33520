//go:build linux

// Package poll reads kernel queues as they fill, and on demand, so that a caller
// can be sure of having seen all that has happened so far.
package poll

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// burst bounds one pass over a queue that is being refilled as fast as it is read.
const burst = 50 * time.Millisecond

// Queue is a descriptor that is being read in the background.
type Queue struct {
	mu   sync.Mutex
	file *os.File
	fd   int // -1 once closed
	next func(fd int) bool
}

// Start takes over a non-blocking descriptor. The function handles one item and
// reports whether there may be more; it is never called concurrently.
func Start(fd int, next func(fd int) bool) *Queue {
	q := &Queue{file: os.NewFile(uintptr(fd), "queue"), fd: fd, next: next}
	raw, _ := q.file.SyscallConn() // It fails only for a nil file.
	go func() {
		for raw.Read(func(uintptr) bool { return q.Drain() }) == nil {
		}
	}()
	return q
}

// Drain handles what is queued, and reports whether it had to stop early.
func (q *Queue) Drain() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for start := time.Now(); time.Since(start) < burst; {
		if q.fd < 0 || !q.next(q.fd) {
			return false
		}
	}
	return true
}

// Close drains and closes the queue, which nothing may be refilling.
func (q *Queue) Close() {
	for q.Drain() {
	}
	q.mu.Lock()
	q.fd = -1
	q.mu.Unlock()
	q.file.Close()
}

// Abandon is Close for a descriptor whose last close waits for a grace period,
// as inotify's does. A goroutine would only put the wait off until the program
// exits, so the last reference is left in a socket that holds itself, for the
// kernel's collector to release.
func (q *Queue) Abandon() {
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		defer unix.Close(pair[0])
		defer unix.Close(pair[1])
		_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(q.fd, pair[1]), nil, 0)
	}
	q.Close()
}
