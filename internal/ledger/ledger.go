// Package ledger keeps each server's history judged. It files observations,
// finds their baselines, records decisions and answers questions about states.
// It never probes.
//
// Every write goes through [Ledger.write], which brings one server's judgements,
// standings and events up to date in the same transaction.
package ledger

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Ledger is safe for concurrent use, also beside other processes.
type Ledger struct {
	store  *store.Store
	Policy *policies.Policy
	// MaxAge is how long a pass stays good. Zero means for ever.
	MaxAge time.Duration
	Now    func() time.Time
	// OutageProbes is how many probes in a row must fail to see a server before
	// that is an alert.
	OutageProbes int
	// RequireApproval allows a pass only once somebody has approved the server.
	RequireApproval bool
	// MinReleaseAge is how long a release waits to be allowed, unless it is approved itself.
	MinReleaseAge time.Duration
	// Blind, if not nil, reports whether news is going unrecorded. No pass is
	// fresh meanwhile.
	Blind func() bool
}

// New returns a ledger on a store, whose passes last for ever.
func New(s *store.Store, policy *policies.Policy) *Ledger {
	return &Ledger{store: s, Policy: policy, Now: time.Now}
}

// Ref names evidence: one point, or else a release, or else the server as it
// now stands.
type Ref struct {
	Server  string
	Version string
	Point   int64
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

func refuse(p Problem, format string, args ...any) error {
	return &Error{Problem: p, Message: fmt.Sprintf(format, args...)}
}

func neverProbed(ref Ref) error { return refuse(Unknown, "%s has not been probed", ref) }
