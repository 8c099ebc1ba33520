package sandbox

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/clock"
)

// names returns what the host and its user are called.
func (c Config) names() (host, user string) {
	if c.Machine == nil {
		return "workstation", "user"
	}
	return c.Machine.Hostname, c.Machine.User
}

func (p *Process) clockDir() string { return filepath.Join(p.run.path, "clock") }

// addClock gives a machine its clock.
func (p *Process) addClock() error {
	p.config.Mounts = append(p.config.Mounts, Mount{Source: p.clockDir(), Target: clock.Dir})
	return clock.Write(p.clockDir(), p.config.Machine.Ahead)
}

// Skip lets a month pass at once on a [Machine]: pending timers fire, and
// connections on which the process is waiting for a word get one.
func (p *Process) Skip() {
	if p.config.Machine == nil || p.observer == nil {
		return
	}
	_ = clock.Skip(p.clockDir()) // it fails once the sandbox has ended
	p.observer.network.Prompt()
}

// WaitIdle waits until every thread is asleep and no event has come for a moment, or
// until the process or the context ends. Unlike a fixed wait, it holds on a busy host.
func (p *Process) WaitIdle(ctx context.Context) {
	const (
		interval = 25 * time.Millisecond
		looks    = 3
		quiet    = 150 * time.Millisecond
	)
	for asleep := 0; asleep < looks || time.Since(p.observer.lastActivity()) < quiet; {
		select {
		case <-time.After(interval):
		case <-p.done:
			return
		case <-ctx.Done():
			return
		}
		asleep++
		if p.working() {
			asleep = 0
		}
	}
}

// working reports whether any thread is running, or waiting for a processor or a disk.
func (p *Process) working() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kept[procDir] == nil {
		return false
	}
	proc := os.DirFS(hostPath(p.kept[procDir]))
	threads, _ := fs.Glob(proc, "[0-9]*/task/*") // the pattern is valid
	for _, thread := range threads {
		stat, _ := fs.ReadFile(proc, thread+"/stat") // it may have ended
		// The state follows the program's name, which may hold anything.
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			return true
		}
	}
	return false
}
