package service

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Deny is [ledger.Ledger.Deny]. It asks the MCP registry what a name there stands
// for, so that the package is banned too. A denial never waits long for that.
func (s *Service) Deny(ctx context.Context, ref ledger.Ref, sig ledger.Signature) (ledger.Decided, error) {
	named := map[string]store.Target{}
	if t, err := prober.ParseTarget(ref.Server); err == nil && t.Kind() == prober.KindRegistry {
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		releases, _ := s.Prober.Releases(asking, t) // failing that, the entry's first probe tells
		for version, target := range releases.Named {
			if target.Server() != "" {
				named[version] = store.Target{Server: target.Server(), Version: target.Version()}
			}
		}
	}
	return s.Ledger.Deny(ctx, ref, named, sig)
}
