//go:build !linux

package guard

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
)

// diesWithGuard has no means here. A server whose guard is killed sees its input end.
func diesWithGuard() *syscall.SysProcAttr { return nil }

// releaseStartupMemory is left to the system here.
func releaseStartupMemory() {}

// childrenByParent lists the ids of this host's processes.
func childrenByParent() map[int][]int {
	children := map[int][]int{}
	// Without it, only the server itself is ended.
	table, _ := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	for line := range strings.Lines(string(table)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}
