package npm

import (
	"context"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// Private returns the test for a name whose scope has a registry of its own,
// which is how private packages are usually kept.
func Private(ctx context.Context, h source.Host, node source.Runtime) func(name string) bool {
	read := sync.OnceValue(func() settings { return readSettings(ctx, h, node) })
	return func(name string) bool {
		scope, _, _ := strings.Cut(name, "/")
		return strings.HasPrefix(scope, "@") && read()[scope+":registry"] != ""
	}
}

// attestations are asked of the package's own registry, whatever address its
// metadata gives for them.
func (r *registries) attestations(name, version string) *source.Attestations {
	base := r.of(name).String()
	return &source.Attestations{
		Registry: base,
		URL:      base + "-/npm/v1/attestations/" + strings.Replace(name, "/", "%2f", 1) + "@" + version,
		Client:   r.client,
	}
}
