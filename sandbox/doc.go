// Package sandbox runs a process from an OCI spec, confined, and says what it
// did. It knows nothing of MCP.
//
// # Running a process
//
// [Open] returns a [Runner], and [Runner.Start] runs one [Config]. The caller
// talks to the [Process] on its standard streams, gets its [Result] from
// [Process.Wait] or [Process.Kill], and closes it.
//
// # What it gets
//
// The process gets a user namespace with no capabilities, a read-only root, a
// seccomp filter, [Limits] and no network. Of the host it sees the system's
// programs and libraries, or an image instead, and each [Mount]. Nothing ever
// runs unconfined: a host that cannot confine gives an [UnavailableError], and
// [Doctor] says how to put that right.
//
// # What is seen
//
// Unless told otherwise, the sandbox plants decoy credentials, answers in the
// network's place and records each [Event]. The lack of one means something only
// for the kinds in [Result].Observed.
//
// # Executors
//
// [Embedded] needs no daemon and no root. It starts the running binary again as
// each sandbox's init. Importing this package is all that takes, in tests too:
// the init takes over during package initialisation. [Containerd] runs the same
// spec under a daemon.
package sandbox
