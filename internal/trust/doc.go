// Package trust decides whether a release may be used. It has no store, network or
// clock: it is given facts, and the same facts always give the same [Answer].
//
// The work has three stages:
//
//  1. A [Snapshot] reads what is on record about a server, and judges each piece of
//     evidence against those before it. The result is a [History].
//  2. [History.Standings] sums up each release in a [Standing], which can be cached.
//  3. [Decide] applies the team's settings and the time to a standing.
//
// A session that is already running ends by a narrower rule, in sessions.go.
//
// Start at answer.go. Six rules hold throughout, and rules_test.go tests each:
//
//  1. All names of a package share its evidence and decisions (entries.go).
//  2. Every new release is compared with what was trusted before it (order.go, grants.go).
//  3. Probing an older release changes a later one's answer only for a rug-pull (order.go, walk.go).
//  4. A malicious or denied package blocks every tree that contains it (libraries.go).
//  5. A release is allowed only if it has a grant and no blocker (answer.go).
//  6. Neither bad news nor another name for a release can make it allowed (no one file).
package trust

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies"
)

//go:embed *.go
var sources embed.FS

var sourcesDigest = sync.OnceValue(func() []byte { return policies.DigestOfSources(sources) })

// CacheKey identifies all that a cached result depends on besides the facts: the
// policy, and this package's own code.
func CacheKey(policy *policies.Policy) string {
	return fingerprint(policy.Digest(), string(sourcesDigest()))
}

func fingerprint(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:12])
}
