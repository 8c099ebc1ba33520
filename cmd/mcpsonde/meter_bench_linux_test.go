package main

import (
	"encoding/binary"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// processorTime returns the seconds that this process and all its descendants use while work runs. It
// reads the kernel's task clock, because the usage that wait reports lacks whatever dies with a sandbox.
func processorTime(b *testing.B, work func()) (seconds float64) {
	threads, err := os.ReadDir("/proc/self/task")
	must(b, err)
	clock := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_SOFTWARE,
		Config: unix.PERF_COUNT_SW_TASK_CLOCK,
		Bits:   unix.PerfBitInherit,
	}
	clock.Size = uint32(unsafe.Sizeof(clock))
	var counters []int
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		counter, err := unix.PerfEventOpen(&clock, id, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if err == unix.ESRCH {
			continue
		}
		if err != nil {
			b.Skip("counting processor time needs root, or kernel.perf_event_paranoid=1: ", err)
		}
		defer unix.Close(counter)
		counters = append(counters, counter)
	}
	work()
	for _, counter := range counters {
		var count [8]byte
		_, err := unix.Read(counter, count[:])
		must(b, err)
		seconds += time.Duration(binary.NativeEndian.Uint64(count[:])).Seconds()
	}
	return seconds
}

// commandTime is [processorTime] for a command that must succeed.
func commandTime(b *testing.B, cmd *exec.Cmd) float64 {
	return processorTime(b, func() {
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	})
}

// onRealRegistries returns a host with an empty data folder that installs from where this machine does.
func onRealRegistries(b *testing.B) *program.Host {
	registry, err := exec.Command(need.Program(b, "npm"), "config", "get", "registry").Output()
	must(b, err)
	return program.NewHost(b, "MCPSONDE_NPM_REGISTRY="+strings.TrimSpace(string(registry)), "MCPSONDE_PYPI_INDEX=",
		"MCPSONDE_NODE="+os.Getenv("MCPSONDE_NODE"))
}

// contender is a build of mcpsonde with an empty data folder.
type contender struct {
	*program.Host
	// label starts the names of its figures.
	label string
}

// contenders returns this build, and the earlier one that BENCH_EARLIER names, if it is set.
func contenders(b *testing.B) []contender {
	all := []contender{{Host: onRealRegistries(b)}}
	all[0].Program = program.Binary(b)
	if earlier := os.Getenv("BENCH_EARLIER"); earlier != "" {
		all = append(all, contender{onRealRegistries(b), "earlier-"})
		all[1].Program = earlier
	}
	return all
}

func (c contender) probeTime(b *testing.B, target string) float64 {
	return commandTime(b, c.Command("probe", target))
}
