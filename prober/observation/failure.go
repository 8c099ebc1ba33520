package observation

// Failure says why nothing can be concluded about a server. It is always about
// the server or the evidence: the prober's own faults are errors instead.
type Failure struct {
	Code    FailureCode `json:"code"`
	Message string      `json:"message"`
	// Hint is what a person can try next.
	Hint string `json:"hint"`
	// Limit names the limit that was passed, with LimitExceeded.
	Limit string `json:"limit,omitempty"`
	// Stderr is the tail of what the server or its installer printed.
	Stderr string `json:"stderr,omitempty"`
}

// FailureCode is the machine-readable part of a [Failure].
type FailureCode string

// The failure codes. The last six are concluded later, not by the prober.
const (
	InstallFailed    FailureCode = "install_failed"
	BootFailed       FailureCode = "boot_failed"
	Timeout          FailureCode = "timeout"
	NeedsCredentials FailureCode = "needs_credentials"
	NeedsNetwork     FailureCode = "needs_network"
	AuthRequired     FailureCode = "auth_required"
	Unreachable      FailureCode = "unreachable"
	ProtocolError    FailureCode = "protocol_error"
	LimitExceeded    FailureCode = "limit_exceeded"
	Unsupported      FailureCode = "unsupported"
	Empty            FailureCode = "empty"
	LowCoverage      FailureCode = "low_coverage"
	NotProbed        FailureCode = "not_probed"
	Stale            FailureCode = "stale"
	Unchecked        FailureCode = "unchecked"
	Withdrawn        FailureCode = "withdrawn"
)
