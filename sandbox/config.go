package sandbox

import (
	"net/http"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/decoy"
)

// Paths that are the same in every sandbox.
const (
	// Home is the sandbox user's home, a size-capped tmpfs.
	Home = "/home/user"
	// WorkDir is the default working directory. It is writable.
	WorkDir = Home + "/project"
	// ToolchainDir is where [Config.Toolchain] appears, so that Node is always
	// ToolchainDir + "/bin/node". Its bin folder comes first in PATH.
	ToolchainDir = "/opt/toolchain"
)

// Config describes one confined process.
type Config struct {
	// Args is the program and its arguments. A program with no slash in its
	// name is looked up in the sandbox's PATH.
	Args []string
	// Env holds KEY=VALUE pairs, which add to or replace the defaults (PATH,
	// HOME, USER, LANG and the like). Nothing comes from the host's environment.
	Env []string
	// Dir is the working directory inside. Empty means [WorkDir].
	Dir string

	// Toolchain is a host prefix, such as /usr or an nvm or conda folder, whose
	// programs and libraries appear at [ToolchainDir]. It may be empty: a shell
	// and the system's utilities are always there.
	Toolchain string
	// Image is an unpacked image's folder, used read-only as the root in place
	// of the host's programs. The process runs as the sandbox user, whichever
	// user the image names, and Start widens the folder's modes to let it read.
	Image string
	// ImageWritable lays a throw-away layer over Image, which takes what is written
	// to the root. Start gives the folder to the sandbox user. On a host that
	// cannot mount such a layer, the root stays read-only.
	ImageWritable bool
	// ImageHome is a folder within Image whose content also appears in [Home].
	ImageHome string
	Mounts    []Mount
	Limits    Limits
	// TmpFiles maps the names of files that /tmp starts with to their content.
	TmpFiles map[string]string

	// HomeFrom is an earlier process, ended but not yet closed, whose home this
	// one starts with, decoys included. So it does with the files written to its Layered mounts.
	HomeFrom *Process

	// Serve maps ports on the sandbox's 127.0.0.1 to handlers that run in the
	// supervisor. They are the only way out of a sandbox. A runtime with a
	// kernel of its own cannot offer them, so such a process runs under runc.
	Serve map[int]http.Handler

	// Machine, if set, dresses an observed sandbox up so as to wake code that waits.
	Machine *Machine

	// Unobserved turns off decoys, the stand-in network and all events.
	Unobserved bool
	// Watch maps names to values, such as placeholder keys, that are searched
	// for in everything outbound just as decoys are. Values shorter than eight
	// bytes would match by chance and are ignored.
	Watch map[string]string
	// Phase labels events until [Process.SetPhase] is called.
	Phase string
}

// Machine is a computer in use. It has the tokens of well-known services in its
// environment, a Git repository in [WorkDir], a clock that [Process.Skip] moves, and a
// network that answers with harmless code where an attacker's server would send its own.
type Machine struct {
	Hostname, User string
	// Env holds KEY=VALUE pairs, which [Config.Env] overrides.
	Env []string
	// Ahead is how far the date is moved for Node and Python.
	Ahead time.Duration
	// BaitDownloads answers every download with code. Otherwise only those that
	// are named like scripts get it, and the rest get an empty JSON object.
	BaitDownloads bool
}

// PlantsToken reports whether a [Machine] has a decoy in a variable.
func PlantsToken(name string) bool {
	return slices.ContainsFunc(decoy.NewTokens(), func(t decoy.Token) bool { return t.Name == name })
}

// Mount shows a host file or folder inside the sandbox.
type Mount struct {
	// Source is the host path. It may lie under a private folder. When the
	// supervisor is root, what is inside a ReadOnly source must be readable by
	// others, unless the source itself is private too (it is then copied).
	Source string
	// Target is a clean absolute path, such as /app, outside Home and /tmp.
	Target string
	Mode   MountMode
}

// MountMode says what becomes of writes to a [Mount].
type MountMode int

const (
	// ReadOnly refuses writes.
	ReadOnly MountMode = iota
	// Writable writes through to the host folder. Once the process has ended,
	// everything in it belongs to the supervisor's user, who can change and
	// remove it, and later sandboxes can read it.
	Writable
	// Scratch is a writable copy in memory, discarded by [Process.Close] unless
	// kept with [Process.Export].
	Scratch
	// Layered lays a layer in memory over the folder, which takes what is written and is
	// discarded by [Process.Close]. Nothing is copied, and the writes are events. Start gives the
	// folder to the sandbox user. On a host that cannot mount such a layer, it is ReadOnly.
	Layered
)

// Limits caps a sandbox. A zero field takes its default. A sandbox that reaches
// its memory, process or disk limit is killed; a full tmpfs only refuses writes.
type Limits struct {
	Memory    int64 // bytes; 1 GiB
	Processes int   // processes and threads; 256
	Home      int64 // bytes; 256 MiB
	Tmp       int64 // bytes; 256 MiB
	Scratch   int64 // bytes by which each Scratch or Layered mount, or an image's layer, may grow; 512 MiB
	Disk      int64 // bytes in Writable mounts, measured every 1 to 5 seconds; 8 GiB
}
