// Package service is all that the commands, the API and the pages can do: probe,
// judge and save; decide; manage watches and tokens; and read what is on record.
// It does not hand out its store.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// Service is a prober and the ledger that its results go to. It is safe for
// concurrent use.
type Service struct {
	*ledger.Ledger
	Records
	store  *store.Store
	Prober *prober.Prober
	warmed sync.Once
}

// Open opens the store that the settings name.
func Open(ctx context.Context, c *config.Config) (*Service, error) { return open(ctx, c, OpenStore) }

// OpenToRead is [Open] for a caller that stores nothing. It also works when the
// disk is full or read-only.
func OpenToRead(ctx context.Context, c *config.Config) (*Service, error) {
	return open(ctx, c, openStoreOrCopy)
}

func open(
	ctx context.Context,
	c *config.Config,
	how func(context.Context, *config.Config) (*store.Store, error),
) (*Service, error) {
	s, err := how(ctx, c)
	if err != nil {
		return nil, err
	}
	return On(ctx, s, c)
}

// On returns the service for a store that the caller needs too, as the daemon
// does for its jobs. The store is the service's to close, even on an error.
func On(ctx context.Context, s *store.Store, c *config.Config) (*Service, error) {
	policy, err := LoadPolicy(c.PolicyFile)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	l := ledger.New(s, policy)
	l.MaxAge, l.OutageProbes = time.Duration(c.MaxAge), c.OutagePolls
	l.RequireApproval, l.MinReleaseAge = c.RequireApproval, time.Duration(c.MinReleaseAge)
	if err := l.Upgrade(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &Service{Ledger: l, Records: s, store: s, Prober: NewProber(c)}, nil
}

// OpenStore opens the database of the settings.
func OpenStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	location, err := storeLocation(c)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, location)
}

func openStoreOrCopy(ctx context.Context, c *config.Config) (*store.Store, error) {
	s, err := OpenStore(ctx, c)
	if err == nil {
		return s, nil
	}
	location, locationErr := storeLocation(c)
	if locationErr != nil || store.IsPostgres(location) {
		return nil, err
	}
	copied, copyErr := store.OpenCopy(ctx, location)
	if copyErr != nil {
		return nil, err // why the store itself cannot be opened says more
	}
	return copied, nil
}

// Close ends any running probe and releases the store.
func (s *Service) Close() error {
	_ = s.Prober.Close() // what it could not remove, the next start reaps
	return s.store.Close()
}

// storeLocation returns the database of the settings, by default a file in the data folder.
func storeLocation(c *config.Config) (string, error) {
	location, err := config.Expand(c.Database)
	if err != nil {
		return "", fmt.Errorf("the database: %w", err)
	}
	if strings.Contains(location, "://") && !store.IsPostgres(location) {
		return "", errors.New("the database must be a postgres:// URL or the path of a SQLite file")
	}
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return "", fmt.Errorf("the data folder: %w", err)
	}
	return cmp.Or(location, filepath.Join(c.DataDir, "mcpsonde.db")), nil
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
		CacheBytes:   c.Retention.CacheBytes,
		CacheAge:     time.Duration(c.Retention.CacheAge),
		Sandbox:      SandboxOptions(c),
		Limits:       c.Limits,
		Node:         c.Node,
		NPMRegistry:  c.NPMRegistry,
		MCPRegistry:  c.MCPRegistry,
		Offline:      c.Offline,
		AllowPrivate: c.AllowPrivate,
		CAFile:       c.CAFile,
		Version:      buildinfo.Version(),
		Excerpter:    policies.Excerpter(),

		NodeImage:   c.NodeImage,
		Python:      c.Python,
		PythonImage: c.PythonImage,
		UV:          c.UV,
		PyPIIndex:   c.PyPIIndex,

		DateDependencies: c.MinReleaseAge > 0,

		OSV:             c.OSV,
		OSVDump:         c.OSVDump,
		OSVDumpURL:      c.OSVDumpURL,
		TrustRoot:       c.TrustRoot,
		PrivatePackages: c.PrivatePackages,
		Forges:          c.Forges,
		TokenDir:        filepath.Join(c.DataDir, "tokens"),
	})
}
