// Package ballast spares a short command the collections that Go would run
// while the libraries initialise, which are a fifth of its start-up time.
//
// The collector waits for the heap to double, so one large allocation that is
// never touched, and so takes no memory, puts it off. The package imports
// nothing, which is what gets it initialised before the rest.
package ballast

var weight []byte //nolint:unused // being there is its use

func init() { weight = make([]byte, 16<<20) }

// Drop lets a long-running process keep its heap small again.
func Drop() { weight = nil }
