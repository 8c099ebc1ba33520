package trust

import (
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Ref names evidence: one point, or else a release, or else the server as it now stands.
type Ref struct {
	Server  string `json:"server"`
	Version string `json:"version,omitempty"`
	Point   int64  `json:"point,omitempty"`
}

func (r Ref) String() string {
	switch {
	case r.Point != 0:
		return fmt.Sprintf("%s point %d", r.Server, r.Point)
	case r.Version != "":
		return r.Server + "@" + r.Version
	}
	return r.Server
}

func (r Ref) release() Ref { return Ref{Server: r.Server, Version: r.Version} }

func ecosystemOf(server string) observation.Ecosystem {
	kind, _, _ := strings.Cut(server, ":")
	return observation.Ecosystem(kind)
}

// IsEntry reports whether a server is a name in the MCP registry.
func IsEntry(server string) bool { return strings.HasPrefix(server, "registry:") }

// IsRemote reports whether a server is an address.
func IsRemote(server string) bool {
	return strings.HasPrefix(server, "https://") || strings.HasPrefix(server, "http://")
}

// SameVersion reports whether a server's installer takes two spellings for one release.
func SameVersion(server, a, b string) bool {
	if a == b {
		return true
	}
	switch ecosystemOf(server) {
	case observation.PyPI:
		first, errA := pep440.Parse(a)
		second, errB := pep440.Parse(b)
		return errA == nil && errB == nil && first.Equal(second)
	case observation.OCI:
		return false // v1.0.0 and 1.0.0 are two tags
	default:
		first, errA := parseSemver(a)
		second, errB := parseSemver(b)
		return errA == nil && errB == nil && first.Equal(second)
	}
}

func parseSemver(version string) (*semver.Version, error) {
	return semver.StrictNewVersion(strings.TrimLeft(version, "vV"))
}

// Problem classes the errors that a caller can put right.
type Problem int

// The problems.
const (
	Unknown  Problem = iota + 1 // there is no such server, release or finding
	Invalid                     // the request makes no sense
	Outdated                    // the evidence has moved on since it was read
)

// Error is a refusal, with a message for the person who asked.
type Error struct {
	Problem Problem
	Message string
	// Cause may be nil.
	Cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// Is reports whether err is a refusal for the given problem.
func Is(err error, p Problem) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Problem == p
}

// Refuse returns an [Error].
func Refuse(p Problem, format string, args ...any) error {
	return &Error{Problem: p, Message: fmt.Sprintf(format, args...)}
}

// NeverProbed returns the refusal for evidence that does not exist.
func NeverProbed(ref Ref) error { return Refuse(Unknown, "%s has not been probed", ref) }

// shortHash is long enough that a publisher cannot search for a second match.
const shortHash = 20

func hashOf(digest string) string { return digest[strings.LastIndex(digest, ":")+1:] }

// ShortDigest returns the form of a digest that people read and type.
func ShortDigest(digest string) string {
	hash := hashOf(digest)
	return hash[:min(len(hash), shortHash)]
}

// NamesDigest reports whether typed is a digest, or a long enough start of its hash.
func NamesDigest(typed, digest string) bool {
	return typed == digest || len(typed) >= shortHash && strings.HasPrefix(hashOf(digest), typed)
}
