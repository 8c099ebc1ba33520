package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Probe observes a target and files the result. An error is ours or the
// caller's, and then nothing is stored. For also, see [ledger.Ledger.Record].
func (s *Service) Probe(
	ctx context.Context,
	r prober.Request,
	also func(*store.Tx, ledger.Recorded) error,
) (ledger.Recorded, error) {
	o, err := s.Observe(ctx, r)
	if err != nil {
		return ledger.Recorded{}, err
	}
	return s.File(ctx, o, also)
}

// Observe probes a target as its history calls for, and stores nothing. A release is judged
// against those that were filed before it, so a caller that probes several at once files them in order.
func (s *Service) Observe(ctx context.Context, r prober.Request) (*observation.Observation, error) {
	server := r.Target.Server()
	remote := r.Target.Kind() == prober.KindRemote
	if server != "" && r.Known == nil && !remote {
		var err error
		if r.Known, err = s.KnownRecipe(ctx, server, r.Recipe()); err != nil {
			return nil, err
		}
	}
	if r.Deep && r.Clients == nil && !remote {
		var err error
		if r.Clients, err = s.Clients(ctx, server, prober.Clients()); err != nil {
			return nil, err
		}
	}
	if r.Deep && r.Clients == nil && remote {
		r.Clients = prober.Clients() // a session costs a remote little
	}
	s.warmed.Do(func() { go s.warmUp() })
	return s.Prober.Probe(ctx, r)
}

// warmUp has the rules build their tables while the first server is still
// starting, so that the command does not wait for them afterwards.
func (s *Service) warmUp() {
	const tools = `[{"name": "read_file", "description": "Reads a file.", "inputSchema": {"properties": {"path": {}}}}]`
	list, _ := observation.ParseValue([]byte(tools), 8)
	if o, err := observation.FromList("", list); err == nil {
		s.Policy.Judge(policies.Case{Observation: o})
	}
}

// Stored returns a release's stored list, or nil if it has to be probed. What can change
// under one name (a tag, a remote, a folder) always has to be.
func (s *Service) Stored(ctx context.Context, r prober.Request) (*observation.Observation, error) {
	version := r.Target.Version()
	movingTag := r.Target.Kind() == prober.KindOCI && !strings.Contains(version, ":")
	if version == "" || movingTag || r.Refresh {
		return nil, nil
	}
	return s.Listing(ctx, trust.Ref{Server: r.Target.Server(), Version: version}, r.Recipe(), r.Deep)
}

// Observation returns a release's stored list, and probes if there is none.
func (s *Service) Observation(ctx context.Context, r prober.Request) (*observation.Observation, error) {
	if o, err := s.Stored(ctx, r); o != nil || err != nil {
		return o, err
	}
	recorded, err := s.Probe(ctx, r, nil)
	return recorded.Case.Observation, err
}

// LastReleases returns a package's last n releases up to its latest, oldest first.
func (s *Service) LastReleases(ctx context.Context, t prober.Target, n int) ([]prober.Target, error) {
	if t.Local() || t.Kind() == prober.KindRemote {
		return nil, fmt.Errorf("%s is not in a registry, so it has no earlier releases to probe", t)
	}
	releases, err := s.Prober.Releases(ctx, t)
	if err != nil {
		return nil, err
	}
	all := releases.All
	if i := slices.IndexFunc(all, func(r observation.Release) bool { return r.Version == releases.Latest }); i >= 0 {
		all = all[:i+1]
	}
	ecosystem := observation.Ecosystem(t.Kind())
	all = slices.DeleteFunc(all, func(r observation.Release) bool {
		return r.Version != releases.Latest && observation.Prerelease(ecosystem, r.Version)
	})
	var targets []prober.Target
	for _, r := range all[max(len(all)-n, 0):] {
		targets = append(targets, t.WithVersion(r.Version))
	}
	return targets, nil
}
