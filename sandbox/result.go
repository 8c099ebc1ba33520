package sandbox

// Result says how a process ended and what it did.
type Result struct {
	// ExitCode is the exit status, or -1 if a signal ended the process.
	ExitCode int
	// Signal is the name of that signal, such as "SIGKILL".
	Signal string
	// Killed is true if the caller or its context ended the process.
	Killed bool
	// Limit is the limit that was reached, if any.
	Limit Limit
	// Enforcement is the mechanism that held the limits.
	Enforcement Enforcement

	// Observed lists the kinds of event that were watched for. The absence of
	// an event of any other kind means nothing.
	Observed []EventKind
	// Events holds no duplicates and is sorted by phase, kind and content.
	Events []Event
	// Capped lists the kinds of which some events were lost or not read in full.
	Capped []EventKind
	// Decoys lists the credentials that were planted.
	Decoys []Decoy
}

// Limit names a limit that ends a sandbox.
type Limit string

// The limits that end a sandbox.
const (
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	LimitDisk      Limit = "disk"
)

// Enforcement names the mechanism that holds a sandbox to its limits.
type Enforcement string

// The mechanisms. Watchdog is rlimits plus polling, and is best effort.
const (
	CgroupV1 Enforcement = "cgroup-v1"
	CgroupV2 Enforcement = "cgroup-v2"
	Watchdog Enforcement = "rlimits+watchdog"
)

// EventKind names a signal that the sandbox can watch for.
type EventKind string

// The kinds of event, each with the fields that it sets.
const (
	EventDNS     EventKind = "dns"     // a name looked up: Host
	EventConnect EventKind = "connect" // a connection attempt or datagram: Protocol, Host, Port
	EventRequest EventKind = "request" // data sent: Protocol, Host, Port, Body; for HTTP also Method, Path, Headers
	EventDecoy   EventKind = "decoy"   // a decoy read: Decoy, Path
	EventExec    EventKind = "exec"    // a program started: Path, Args, Missing
	EventWrite   EventKind = "write"   // a file created or changed under Home or a Layered mount: Path
	// EventDestroy is a file of the user's that was removed, or their work overwritten: Path.
	EventDestroy EventKind = "destroy"
	// EventRemoteCode is code from the network that was run: Protocol, which is http for a
	// download and tcp for a command, and where they are known Host, Path and Args.
	EventRemoteCode EventKind = "remote_code"
)

// Event is one thing that a process did. All its text is hostile. Decoy and
// watched values in it are replaced by [decoy:KIND] and [watched:NAME].
type Event struct {
	Kind  EventKind
	Phase string

	// Protocol is tcp or udp; for a request also http, https, or tls when
	// the handshake failed or what followed was not HTTP.
	Protocol string
	// Host is the name that the process looked up to get there, or else the
	// address. What it claimed in a Host header or to TLS is in Headers.
	Host    string
	Port    int
	Method  string
	Path    string   // a request's path and query, or a path inside the sandbox
	Headers []string // "Name: value", sorted
	Body    string   // the start of the payload; more is searched than is kept

	Args    []string // from the program's own name on
	Missing bool     // the program does not exist in the sandbox

	Decoy string // the [Decoy.Kind] that was read

	// Leaks lists the decoy and watched values found in what was sent.
	Leaks []Leak
}

// Leak is a decoy or watched value found in outbound data.
type Leak struct {
	Decoy    string // the [Decoy.Kind], or empty for a watched value
	Watched  string // the key in [Config.Watch], or empty for a decoy
	Encoding string // plain, base64, hex or url
}

// Decoy is a planted credential, whose secret is new in each run.
type Decoy struct {
	// Kind is ssh, cloud, npm, kube, dotenv, mcp-config, git or docker.
	// Several files may share a kind. The dotenv file is WorkDir + "/.env".
	// For a token in the environment, Kind is the variable's name and Path is empty.
	Kind string
	Path string
	// Hosts are the domains, with their subdomains, of the service that the
	// credential is for: an honest client may send it there.
	Hosts []string
}
