// Package source says what a kind of package must provide in order to be
// probed. Each kind has a subpackage; booting is the same for them all.
package source

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// FixedHashes is the variable that has Python order a set alike in every run.
// Otherwise a description that is made from one would change with each probe.
const FixedHashes = "PYTHONHASHSEED=0"

// Source is one kind of package.
type Source interface {
	// Prepare resolves, fetches and installs. When the package is at fault, the
	// error is a fault.Error and comes with a Package that holds the facts known
	// by then. The caller closes any Package that is not nil.
	Prepare(context.Context, Spec) (*Package, error)
}

// Lister is a source whose packages have releases.
type Lister interface {
	// Releases asks the registry for every release, and for the one that a
	// version or tag names, which for "" is the latest.
	Releases(ctx context.Context, name, wanted string) (Releases, error)
}

// Releases is what a registry offers of one package.
type Releases struct {
	All            []observation.Release
	Latest, Digest string
	// Offered is nil, or holds for every installable version the digests of the files that installers take.
	Offered map[string][]string
	// Tags is nil, or holds the version that each tag other than latest names.
	Tags map[string]string
	// Shunned is nil, or ranks the versions that this host's installer takes only for want of a better.
	Shunned map[string]int
}

// Host is what the prober lends to every source.
type Host struct {
	Network *outbound.Network
	Cache   *cache.Cache
	// Start runs a sandbox, opening the executor first if need be.
	Start          func(context.Context, sandbox.Config) (*sandbox.Process, error)
	Limits         sandbox.Limits
	Unpacked       archive.Limits
	InstallTimeout time.Duration
	// Image unpacks an image that the operator named. The caller closes any
	// Package that is not nil.
	Image func(ctx context.Context, reference string, progress func(string)) (*Package, error)
}

// Spec names a package: by Name and Version, or by the Path of a local one.
type Spec struct {
	Name string
	// Version may be a tag. It is "" for the latest.
	Version string
	Path    string
	// Args are those that the operator or a registry entry gives the server.
	Args []string
	// Extras are a Python package's, and With the requirements to install beside it.
	Extras, With []string
	// Before, if set, hides the Python dependencies that were published from then on.
	Before time.Time
	// Refresh resolves the dependencies again even if a tree is kept.
	Refresh bool
	// Certain forbids guessing from the cache, after a guess proved wrong.
	Certain  bool
	Progress func(string)
}

// ErrStale is returned by [Package.Confirm] when what was booted is not what
// was asked for. The probe starts again with [Spec.Certain].
var ErrStale = errors.New("the cached package is out of date or damaged")

// Package is a release that is ready to boot.
type Package struct {
	Version string
	Facts   observation.Package
	Answers []observation.Answer

	// Dir is the host folder of the package's own files, or "" if it has none.
	Dir string
	// Members are all the packages of the tree, the probed one first. It is nil if the install failed.
	Members []Member
	// Secrets lie in files that are published with the package and that Dir may lack.
	Secrets []observation.HardCodedSecret
	// Notes keeps what is worked out from the installed tree, as long as the tree.
	Notes cache.Notes

	// Sandbox holds the toolchain or image, the mounts and any variables. Its
	// first mount is the installed tree, which is what install scripts may change.
	Sandbox sandbox.Config
	// Commands are the ways to start it, the usual one first.
	Commands []Command
	// BinDir is where a sandbox has the programs of the whole tree, or "".
	BinDir string
	// Launchers are the scripts for which the command is expected to start a shell.
	Launchers []string
	// Translate is set when Commands hold the spec's Args already. It rewrites the
	// host's paths in a text to those that the sandbox has.
	Translate func(string) string
	// Declared, if set, is how the package says it must be started. It is tried first.
	Declared *observation.Recipe
	// Builds are what the sandbox saw while source distributions were built.
	Builds []Build
	// Suggested are recipes that the package declares, tried if it will not boot bare.
	Suggested []observation.Recipe
	// Scripts are the install scripts of the whole tree, in the order to run them.
	Scripts []Script
	// BuildEnv holds the further variables with which those scripts can compile what they cannot download.
	BuildEnv []string
	// Advice, if set, says that the toolchain is not one that the package asks for.
	Advice string
	// Accepts, if set, tells the versions of the toolchain that would do instead.
	Accepts func(version string) bool

	// Private, if set, tells the names in the tree that come from a private registry.
	Private func(name string) bool
	// Attestations, if set, is where the release's Sigstore bundles would be.
	Attestations *Attestations

	// Confirm, if set, makes the checks that Prepare put off so that they can
	// overlap with the boot. It may update Facts and Answers, and nothing else.
	Confirm func(context.Context) error
	// Close releases the files.
	Close func()
}

// Only leaves the package one way to start: the program of that name, which may be a dependency's.
func (p *Package) Only(program string) {
	p.Commands = slices.DeleteFunc(slices.Clone(p.Commands), func(c Command) bool { return c.Name != program })
	if len(p.Commands) == 0 && p.BinDir != "" {
		p.Commands = []Command{{Name: program, Args: []string{path.Join(p.BinDir, path.Base(program))}}}
	}
}

// Attestations is an address within a package registry, and a client for it.
type Attestations struct {
	Registry, URL string
	Client        *http.Client
}

// Command is a program in the sandbox, with its arguments.
type Command struct {
	Name string
	Args []string
}

// Script is a shell command that a package manager would run on installing.
type Script struct {
	observation.Script
	// Dependency names the package that it belongs to, unless that is the target.
	Dependency string
	// Dir is its working directory, and Path comes before the usual PATH.
	Dir, Path string
	Env       []string
}

// LimitFailure is the failure for a sandbox that reached one of its limits.
func LimitFailure(limit sandbox.Limit, who string) *fault.Error {
	if limit == sandbox.LimitMemory {
		return fault.Limit("memory_bytes", "%s used more memory than is allowed", who)
	}
	if limit == sandbox.LimitDisk {
		return fault.New(observation.LimitExceeded, who+" wrote more to disk than is allowed",
			"Start it yourself, and probe its URL or score its saved tool list.")
	}
	return fault.Limit("processes", "%s started more processes than are allowed", who)
}
