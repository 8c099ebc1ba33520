// Package fault carries a server's failure as an error, so that it can travel
// up beside the prober's own errors and still be told from them.
package fault

import (
	"errors"
	"fmt"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Error is a failure that is the server's or the package's.
type Error struct{ observation.Failure }

func (e *Error) Error() string { return e.Message }

// New returns a failure whose hint says what a person can try next.
func New(code observation.FailureCode, message, hint string) *Error {
	return &Error{observation.Failure{Code: code, Message: message, Hint: hint}}
}

// Limit returns the failure for passing a limit, named as it is configured.
func Limit(name, format string, args ...any) *Error {
	e := New(
		observation.LimitExceeded,
		fmt.Sprintf(format, args...),
		fmt.Sprintf("If this is expected of the server, raise limits.%s in the configuration.", name),
	)
	e.Limit = name
	return e
}

// From returns the failure within err, or nil if err is not the server's.
func From(err error) *observation.Failure {
	if e, ok := errors.AsType[*Error](err); ok {
		return &e.Failure
	}
	return nil
}

// Is reports whether err is a failure with the given code.
func Is(err error, code observation.FailureCode) bool {
	f := From(err)
	return f != nil && f.Code == code
}
