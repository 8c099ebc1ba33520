package npm

import (
	"context"
	"path/filepath"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/npmrc"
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

// HasPrivateRegistry reports whether the default registry takes credentials. Nothing
// then tells its private packages from the public ones that it mirrors.
func (s *Source) HasPrivateRegistry(ctx context.Context) bool {
	r, err := s.registries(ctx)
	if err != nil {
		return false // with no registry known there are no credentials for one
	}
	base := r.byScope[""]
	// Some hosted registries take their token as a part of the path.
	return r.authorization(base) != "" || len(mask.URL(base.String()).Parts) > 0
}

// NamesCredentials reports whether a project's own .npmrc has credentials, so that
// what is installed there may be private. Nothing else is taken from that file.
func NamesCredentials(project string) bool {
	for name := range npmrc.Read(filepath.Join(project, ".npmrc")) {
		if strings.HasSuffix(name, "_authToken") || strings.HasSuffix(name, "_auth") || strings.HasSuffix(name, "_password") {
			return true
		}
	}
	return false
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
