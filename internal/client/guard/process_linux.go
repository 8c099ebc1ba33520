package guard

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// diesWithGuard passes on the one signal that the guard cannot catch.
func diesWithGuard() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// releaseStartupMemory unmaps the pages of the program that initialising its libraries
// brought in, few of which a guard uses again. The kernel maps back those that it
// does. Only a read-only mapping with no page of its own is touched, since that is
// the same as the file: a position-independent build has others, which hold relocations.
func releaseStartupMemory() {
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it, nothing is shed
	var start, end uintptr
	ofFile := false
	for line := range strings.Lines(string(mappings)) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			ofFile = err == nil && (fields[1] == "r--p" || fields[1] == "r-xp") && fields[4] != "0"
		case ofFile && saysNoAnonymousPages(fields):
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}

func saysNoAnonymousPages(fields []string) bool {
	return len(fields) == 3 && fields[0] == "Anonymous:" && fields[1] == "0"
}

// childrenByParent lists the ids of this host's processes.
func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // without it, only the server itself is ended
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		content, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may just have ended
		// The state and the parent follow the name, which is in brackets and may hold anything.
		stat := string(content)
		var state string
		var parent int
		if _, err := fmt.Sscan(stat[strings.LastIndex(stat, ")")+1:], &state, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}
