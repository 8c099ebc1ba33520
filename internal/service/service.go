// Package service is the one way through for the CLI and the daemon alike:
// probe, find the baseline, judge, save.
package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/internal/textfile"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// Service is a prober and the ledger that its results go to. It is safe for
// concurrent use.
type Service struct {
	*ledger.Ledger
	Prober *prober.Prober
	warmed sync.Once
}

// Open opens the store that the settings name.
func Open(ctx context.Context, c *config.Config) (*Service, error) {
	policy, err := LoadPolicy(c.PolicyFile)
	if err != nil {
		return nil, err
	}
	s, err := OpenStore(ctx, c)
	if err != nil {
		return nil, err
	}
	return &Service{
		Ledger: &ledger.Ledger{Store: s, Policy: policy, MaxAge: time.Duration(c.MaxAge), Now: time.Now},
		Prober: NewProber(c),
	}, nil
}

// Close ends any running probe and releases the store.
func (s *Service) Close() error {
	_ = s.Prober.Close() // what it could not remove, the next start reaps
	return s.Store.Close()
}

// OpenStore opens the database of the settings, by default a file in the data folder.
func OpenStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	location, err := config.Expand(c.Database)
	if err != nil {
		return nil, fmt.Errorf("the database: %w", err)
	}
	if strings.Contains(location, "://") && !store.IsPostgres(location) {
		return nil, errors.New("the database must be a postgres:// URL or the path of a SQLite file")
	}
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	}
	if location == "" {
		location = filepath.Join(c.DataDir, "mcpsonde.db")
	}
	return store.Open(ctx, location)
}

// LoadPolicy returns the default policy with the overrides in a file, if one is named.
func LoadPolicy(path string) (*policies.Policy, error) {
	if path == "" {
		return policies.Default(), nil
	}
	overrides, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, fmt.Errorf("the policy file: %w", err)
	}
	policy, err := policies.New(overrides)
	if err != nil {
		return nil, fmt.Errorf("policy file %s: %w", path, err)
	}
	return policy, nil
}

// SandboxOptions returns the sandbox that the settings ask for.
func SandboxOptions(c *config.Config) sandbox.Options {
	return sandbox.Options{
		Executor: sandbox.Executor(c.Sandbox), StateDir: filepath.Join(c.DataDir, "run"),
		ContainerdAddress: c.ContainerdAddress, Runtime: c.ContainerdRuntime,
	}
}

// NewProber returns a prober for the settings. It needs no store.
func NewProber(c *config.Config) *prober.Prober {
	return prober.New(prober.Options{
		CacheDir:     c.CacheDir,
		Sandbox:      SandboxOptions(c),
		Limits:       c.Limits,
		Node:         c.Node,
		NPMRegistry:  c.NPMRegistry,
		MCPRegistry:  c.MCPRegistry,
		Offline:      c.Offline,
		AllowPrivate: c.AllowPrivate,
		CAFile:       c.CAFile,
		Version:      buildinfo.Version(),

		NodeImage:   c.NodeImage,
		Python:      c.Python,
		PythonImage: c.PythonImage,
		UV:          c.UV,
		PyPIIndex:   c.PyPIIndex,

		OSV:             c.OSV,
		OSVDump:         c.OSVDump,
		TrustRoot:       c.TrustRoot,
		PrivatePackages: c.PrivatePackages,
		Forges:          c.Forges,
		TokenDir:        filepath.Join(c.DataDir, "tokens"),
	})
}
