package service

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Deny is [ledger.Ledger.Deny]. It asks the MCP registry what a name there stands
// for, so that the package is banned too. A denial never waits long for that.
func (s *Service) Deny(ctx context.Context, ref trust.Ref, sig trust.Signature) (ledger.Decided, error) {
	return s.Ledger.Deny(ctx, ref, s.namedBy(ctx, ref), sig)
}

// DenyTool is [ledger.Ledger.DenyTool], and reaches an entry's package as [Service.Deny] does.
func (s *Service) DenyTool(
	ctx context.Context,
	ref trust.Ref,
	tool string,
	sig trust.Signature,
) (ledger.Decided, error) {
	return s.Ledger.DenyTool(ctx, ref, tool, s.namedBy(ctx, ref), sig)
}

// namedBy returns, by version, what an entry in the MCP registry stands for.
func (s *Service) namedBy(ctx context.Context, ref trust.Ref) map[string]trust.Ref {
	named := map[string]trust.Ref{}
	if t, err := prober.ParseTarget(ref.Server); err == nil && t.Kind() == prober.KindRegistry {
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		releases, _ := s.Prober.Releases(asking, t) // failing that, the entry's first probe tells
		for version, target := range releases.Named {
			if target.Server() != "" {
				named[version] = trust.Ref{Server: target.Server(), Version: target.Version()}
			}
		}
	}
	return named
}
