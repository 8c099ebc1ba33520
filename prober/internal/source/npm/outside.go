package npm

import (
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// Private returns the test for a name whose scope has a registry of its own,
// which is how private packages are usually kept.
func Private() func(name string) bool {
	read := sync.OnceValue(readSettings)
	return func(name string) bool {
		scope, _, _ := strings.Cut(name, "/")
		return strings.HasPrefix(scope, "@") && read()[scope+":registry"] != ""
	}
}

// attestations are asked of the package's own registry, whatever address its
// metadata gives for them.
func (r *registries) attestations(name, version string) *source.Attestations {
	base := r.of(name).String()
	return &source.Attestations{Registry: base, URL: base + "-/npm/v1/attestations/" + strings.Replace(name, "/", "%2f", 1) + "@" + version, Client: r.client}
}
