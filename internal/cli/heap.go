package cli

import "sync"

// ballast counts towards the heap, but takes no memory because it is never touched.
var ballast []byte //nolint:unused // it only has to stay reachable

// collectLessOften spares a short command the dozens of garbage collections that Go makes
// while the heap is small. A higher GOGC would also multiply the peak of a large one.
var collectLessOften = sync.OnceFunc(func() { ballast = make([]byte, 24<<20) })
