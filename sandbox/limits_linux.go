package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/tree"
)

// watchInterval is how often the limits are looked at. A cgroup holds them in between, and the watchdog does not.
func (h *handles) watchInterval() time.Duration {
	if h.cgroup != nil {
		return 200 * time.Millisecond
	}
	return 25 * time.Millisecond
}

func (h *handles) enforcement() Enforcement {
	switch {
	case h.cgroup == nil:
		return Watchdog
	case h.cgroup.V2():
		return CgroupV2
	}
	return CgroupV1
}

// limitReached asks the cgroup, or else measures the processes itself.
func (h *handles) limitReached(l Limits) Limit {
	switch {
	case h.cgroup == nil:
		return measure(filepath.Join(hostPath(h.root), "proc"), l)
	case h.cgroup.OutOfProcesses():
		return LimitProcesses
	case h.cgroup.OutOfMemory():
		return LimitMemory
	}
	return ""
}

// watchDisk returns a channel that is closed if the Writable mounts or an image's
// upper layer outgrow their limit. No quota is open to an ordinary user, so this
// is best effort.
func watchDisk(c Config, upper string, done <-chan struct{}) <-chan struct{} {
	full := make(chan struct{})
	go func() {
		for pause := time.Second; ; {
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
			began := time.Now()
			var total int64
			for _, m := range c.Mounts {
				if m.Mode == Writable {
					size, _ := tree.Size(m.Source) // What was counted before an error still counts.
					total += size
				}
			}
			layer, _ := tree.Size(upper) // It is on disk only under containerd.
			if total > c.Limits.Disk || layer > c.Limits.Scratch {
				close(full)
				return
			}
			// Counting a large tree every second would take a good part of a processor.
			pause = min(max(time.Second, 20*time.Since(began)), 5*time.Second)
		}
	}()
	return full
}

// measure is the watchdog. It reads the sandbox's own /proc, which lists exactly
// the processes inside, however they were detached.
func measure(proc string, l Limits) Limit {
	entries, _ := os.ReadDir(proc)
	resident := map[string]int64{}
	var threads, kib int64
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err != nil || pid == 1 {
			continue
		}
		dir := filepath.Join(proc, entry.Name())
		status, _ := os.ReadFile(filepath.Join(dir, "status"))
		threads += sumFields(status, "Threads:")
		resident[dir] = sumFields(status, "RssAnon:", "RssShmem:", "VmSwap:")
		kib += resident[dir]
	}
	if threads > int64(l.Processes) {
		return LimitProcesses
	}
	if kib <= l.Memory>>10 {
		return ""
	}
	// Pages shared after a fork were counted once for each process. The exact
	// figure is slow to get, so it only confirms.
	for dir, rough := range resident {
		if rollup, err := os.ReadFile(filepath.Join(dir, "smaps_rollup")); err == nil {
			kib += sumFields(rollup, "Pss_Anon:", "Pss_Shmem:", "SwapPss:") - rough
		}
	}
	if kib > l.Memory>>10 {
		return LimitMemory
	}
	return ""
}

func sumFields(text []byte, names ...string) (sum int64) {
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) > 1 && slices.Contains(names, f[0]) {
			n, _ := strconv.ParseInt(f[1], 10, 64)
			sum += n
		}
	}
	return sum
}
