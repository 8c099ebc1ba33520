package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// userID is the sandbox user's uid and gid, as seen inside.
const userID = 1000

// identity is who the sandbox user is on the host: the supervisor's own user,
// or an id that nobody has when the supervisor is root.
type identity struct {
	uid, gid int
	// borrowed is true in the second case.
	borrowed bool
}

func hostIdentity() (identity, error) {
	if os.Geteuid() != 0 {
		return identity{uid: os.Geteuid(), gid: os.Getegid()}, nil
	}
	ranges, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return identity{}, &UnavailableError{
			Reason: err.Error(),
			Fix:    "mount /proc, and use a kernel built with CONFIG_USER_NS",
		}
	}
	// The first lies above the ranges that useradd and systemd hand out. The
	// second is for a supervisor in a container with only 65536 ids.
	for _, id := range []int{2_000_001_000, 65_533} {
		for line := range strings.Lines(string(ranges)) {
			var first, outside, count int
			if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil && first < id && id < first+count {
				return identity{uid: id, gid: id, borrowed: true}, nil
			}
		}
	}
	return identity{}, &UnavailableError{
		Reason: "this process is root in a user namespace that has no other user to run packages as",
		Fix:    "run as an ordinary user, or give the container a range of 65536 ids",
	}
}

// mappings maps the sandbox user to a host id. Where it can, it also maps root,
// which OCI runtimes need while they set up, to an equally powerless neighbour.
func (id identity) mappings(host int) []specs.LinuxIDMapping {
	m := []specs.LinuxIDMapping{{ContainerID: userID, HostID: uint32(host), Size: 1}}
	if id.borrowed {
		m = append(m, specs.LinuxIDMapping{ContainerID: 0, HostID: uint32(host - 1), Size: 1})
	}
	return m
}

// creating runs f so that the files it creates belong to the sandbox user; a
// tmpfs inside refuses any other owner. The supervisor's privileges are kept.
func (id identity) creating(f func() error) error {
	if !id.borrowed {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var caps [2]unix.CapUserData
	if err := unix.Capget(&header, &caps[0]); err != nil {
		return err
	}
	become := func(uid, gid int) error {
		return errors.Join(unix.Setfsgid(gid), unix.Setfsuid(uid), unix.Capset(&header, &caps[0]))
	}
	err := become(id.uid, id.gid)
	if err == nil {
		err = f()
	}
	return errors.Join(err, become(os.Geteuid(), os.Getegid()))
}
