package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/osv"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// ErrNotFound is wrapped by the error for a package or version that its
// registry does not have.
var ErrNotFound = outbound.ErrNotFound

// RetryError is wrapped by the error for a registry that is overloaded or out
// of order. Its After field holds the Retry-After header, or zero.
type RetryError = outbound.RetryError

// Options configures a [Prober].
type Options struct {
	// CacheDir keeps installed packages, and StateDir running sandboxes. Both
	// are created when needed, and several processes may share them.
	CacheDir, StateDir string
	// CacheBytes and CacheAge are the bounds to which the cache is pruned as packages
	// are installed. Zero means no such bound.
	CacheBytes int64
	CacheAge   time.Duration
	// Sandbox selects the executor. Its StateDir defaults to the one above.
	Sandbox sandbox.Options
	Limits  Limits
	// Node is the path of the node program, by default the one in PATH.
	Node string
	// Python and UV are the paths of python3 and uv, by default those in PATH.
	Python, UV string
	// NodeImage and PythonImage are OCI images that supply an interpreter where
	// the host has none, or none that a package accepts.
	NodeImage, PythonImage string
	// PyPIIndex is the address of a simple index. It defaults to
	// MCPSONDE_PYPI_INDEX, then to uv's or pip's own setting.
	PyPIIndex string
	// NPMRegistry defaults to MCPSONDE_NPM_REGISTRY, then to npm's own setting.
	NPMRegistry string
	// MCPRegistry is the base URL of the MCP registry, by default the official one.
	MCPRegistry string
	// OSV is the base URL of the advisory database, by default the public one.
	// OSVDump, a zip or folder of OSV records, is read instead if it is set.
	OSV, OSVDump string
	// OSVDumpURL is where OSV's dumps are published, by default its own bucket. They
	// are fetched instead of asking OSV when packages come from a private registry.
	OSVDumpURL string
	// TrustRoot is a Sigstore trusted_root.json. Without one no provenance is verified.
	TrustRoot string
	// PrivatePackages are names, scopes or [path.Match] patterns of packages that
	// no optional source may be told of.
	PrivatePackages []string
	// Forges maps the hosts of repositories to their APIs, beside the well-known ones.
	Forges map[string]string
	// TokenDir keeps the tokens of [Prober.Login].
	TokenDir string
	// Offline asks no optional outside source. Package registries are still used.
	Offline bool
	// DateDependencies also asks the registry when each dependency was published.
	DateDependencies bool
	// AllowPrivate lets an address that the operator did not type reach
	// loopback, private and link-local networks.
	AllowPrivate bool
	// CAFile holds PEM certificates to trust beside the system's.
	CAFile string
	// Excerpter picks the passages to keep of tool results, prompts and resources. Without it none is kept.
	Excerpter observation.Excerpter
	// Version is the product's version, which servers and registries are told.
	Version string
}

// Request is one probe.
type Request struct {
	Target Target
	// Args and Env go to a package, and Headers to a remote. Secrets in them
	// are masked in everything that is returned.
	Args         []string
	Env, Headers map[string]string
	// Secrets are further values to mask, whatever they look like.
	Secrets []string
	// Deep adds a second session under another identity, which listens for changes
	// and, for a package, calls tools.
	Deep bool
	// Clients names further clients for a deep probe to pose as, each in a
	// session of its own. [Clients] returns the popular ones.
	Clients []string
	// Timeout replaces [Limits.Timeout] when it is not zero.
	Timeout time.Duration
	// Untrusted marks a target that came from the API or a registry. It may not
	// be a local file, nor reach a private address unless that is allowed.
	Untrusted bool
	// NoRemotes refuses to contact an endpoint that a registry entry names.
	NoRemotes bool
	// Refresh resolves the dependencies afresh instead of reusing the kept tree.
	Refresh bool
	// Locked are the releases of an earlier tree of the package, whose advisories count too.
	Locked []observation.Component
	// Source, if set, has the server's source read as well.
	Source *Origin
	// Program, if set, is the one to start among those that an npm or Python package
	// installs. No other is tried in its place.
	Program string
	// Known is the recipe that worked last time. It is tried first.
	Known *observation.Recipe
	// Progress, if set, is told of each slow step.
	Progress func(string)

	// fromEntry is set for what a registry entry names, and declared is its recipe.
	fromEntry bool
	declared  *observation.Recipe
}

// Releases is what a registry offers of one package.
type Releases struct {
	// All is ordered oldest first.
	All []observation.Release
	// Latest is the version that the target resolves to: the one that its version
	// or tag names, and otherwise the registry's latest.
	Latest string
	// Digest is set where a version can come to mean other bytes, as an image's
	// tag can. It is that of Latest.
	Digest string
	// Offered holds every version that can be installed, yanked ones too, with the
	// digests of the files that installers take. It is nil where a registry does not list them all.
	Offered map[string][]string
	// Tags holds the version that each of npm's tags other than latest names. Other registries have none.
	Tags map[string]string
	// Shunned ranks the versions that an installer takes only for want of a better, which has a
	// lower number or none. It is set by [Prober.ReleasesOnHost].
	Shunned map[string]int
	// Named holds the package or remote that each version of an entry in the MCP registry is probed as.
	Named map[string]Target
}

// Clients returns the names of the popular clients that a deep probe can pose
// as besides its usual one.
func Clients() []string {
	var names []string
	for _, c := range recorder.Popular()[1:] {
		names = append(names, c.Name)
	}
	return names
}

// Prober probes targets. It is safe for concurrent use.
type Prober struct {
	options Options
	network *outbound.Network
	cache   *cache.Cache
	dumps   *osv.Published

	mu     sync.Mutex
	runner *sandbox.Runner
	closed bool
}

// New returns a prober. It does no work until it is used.
func New(o Options) *Prober {
	o.Limits = o.Limits.withDefaults()
	o.Version = cmp.Or(o.Version, "dev")
	o.Sandbox.StateDir = cmp.Or(o.Sandbox.StateDir, o.StateDir)
	kept := cache.NewBounded(o.CacheDir, o.CacheBytes, o.CacheAge)
	p := &Prober{options: o, cache: kept, network: outbound.New(outbound.Options{
		UserAgent:    "mcpsonde/" + o.Version,
		CAFile:       o.CAFile,
		AllowPrivate: o.AllowPrivate,
		PerSecond:    o.Limits.RequestsPerSecond,
	})}
	p.dumps = osv.NewPublished(filepath.Join(o.CacheDir, "osv"), p.cache.Notes())
	return p
}

// Close ends every sandbox that is still running, and keeps the cache within the bounds of its options.
func (p *Prober) Close() error {
	p.dumps.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.network.Close()
	var ended error
	if p.runner != nil {
		ended = p.runner.Close()
	}
	return errors.Join(ended, p.cache.EnforceBound())
}

// Probe observes one target.
func (p *Prober) Probe(ctx context.Context, r Request) (*observation.Observation, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	probe := p.probe
	switch r.Target.kind {
	case KindRegistry, KindServerJSON:
		probe = p.probeEntry
	case KindRemote:
		probe = p.probeRemote
	}
	o, err := probe(ctx, r)
	if err != nil {
		return nil, err
	}
	return o, p.withSource(ctx, r, o)
}

func (p *Prober) probe(ctx context.Context, r Request) (*observation.Observation, error) {
	r.Timeout = cmp.Or(r.Timeout, p.options.Limits.Timeout)
	if r.Progress == nil {
		r.Progress = func(string) {}
	}
	secrets := r.secrets()
	o := &observation.Observation{
		Format:  observation.Format,
		Kind:    observation.KindPackage,
		Server:  r.Target.Server(),
		Version: r.Target.version,
		Deep:    r.Deep,
		Recipe:  r.Recipe(),
	}
	err := p.observe(ctx, r, secrets, o)
	if err == nil {
		err = p.dateDependencies(ctx, r, o)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	o.Failure = fault.From(err)
	if err != nil && o.Failure == nil {
		return nil, secrets.Error(err)
	}
	o.ObservedAt = time.Now().UTC()
	secrets.Observation(o)
	return o, nil
}

func (r Request) check() error {
	remote := r.Target.kind == KindRemote
	switch {
	case r.Target.kind == "":
		return errors.New("no target was given")
	case r.Untrusted && r.Target.Local():
		return errors.New("a local file or folder can be probed only from the command line or the configuration")
	case r.Timeout < 0:
		return fmt.Errorf("the timeout %s is negative", r.Timeout)
	case remote && len(r.Args) > 0:
		return errors.New("a remote server takes no arguments")
	}
	return nil
}

// Prune removes the installed trees that have not been used for maxAge, and
// then the least recently used until maxBytes remain. Zero means no such bound.
// Trees in use stay. It returns the number of bytes freed.
func (p *Prober) Prune(maxBytes int64, maxAge time.Duration) (int64, error) {
	return p.cache.Prune(maxBytes, maxAge)
}
