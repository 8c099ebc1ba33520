package pypi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// frontEnd calls a build backend as PEP 517 says. If the backend needs more
// than it was given, it lists that in /out/requires instead of building. An
// editable wheel (PEP 660) is built only by a backend that can.
const frontEnd = `import functools, importlib, os, sys
ask, kind, backend, *paths = sys.argv[1:]
sys.path[:1] = map(os.path.abspath, paths)
module, _, inner = backend.partition(":")
hooks = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
kind = kind if hasattr(hooks, "build_" + kind) else "wheel"
more = ask and getattr(hooks, "get_requires_for_build_" + kind, list)()
if more:
    with open("/out/requires", "w") as f:
        f.write("\n".join(more))
else:
    getattr(hooks, "build_" + kind)("/out")
`

// folder makes a new folder for a sandbox.
func (in *installer) folder() (string, error) { return source.MkdirTemp(in.work, "") }

// unpack unpacks a source distribution, and reads how it is to be built.
func (in *installer) unpack(packed string) (dir string, p Project, err error) {
	if dir, err = in.folder(); err != nil {
		return "", p, err
	}
	if err := archive.Unpack(packed, dir, in.Unpacked); err != nil {
		return "", p, err
	}
	if p, err = ReadProject(os.DirFS(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", p, malformed(err)
	}
	return dir, p.withDefaults(), nil
}

func (p Project) withDefaults() Project {
	if p.Build.Backend == "" {
		p.Build.Backend = "setuptools.build_meta:__legacy__"
		p.Build.Requires = append(slices.Clone(p.Build.Requires), "setuptools>=40.8.0")
	}
	return p
}

// build makes a wheel of unpacked source, offline and observed, and returns its
// name among the installer's wheels.
func (in *installer) build(ctx context.Context, name, dir string, p Project) (string, error) {
	in.progress("building " + name + " from source, offline")
	kind := "wheel"
	if p.editableAt != "" {
		kind = "editable"
	}
	built, err := in.runBackend(ctx, name, dir, p, kind)
	if err != nil {
		return "", err
	}
	wheel := filepath.Base(built)
	return wheel, os.Rename(built, filepath.Join(in.wheels(), wheel))
}

// runBackend builds a "wheel", an "editable" wheel or an "sdist", and returns its path.
func (in *installer) runBackend(ctx context.Context, name, dir string, p Project, kind string) (string, error) {
	out, run, err := in.callBackend(ctx, dir, p, kind, "ask")
	if err != nil {
		return "", err
	}
	// An ended sandbox leaves only files, folders and links, and no link is followed.
	regular := func(pattern string) (found string) {
		entries, _ := os.ReadDir(out) // then there is no wheel
		for _, entry := range entries {
			if matched, _ := filepath.Match(pattern, entry.Name()); matched && entry.Type().IsRegular() {
				found = entry.Name()
			}
		}
		return found
	}
	if more, err := source.Head(os.DirFS(out), regular("requires"), 64<<10); err == nil {
		p.Build.Requires = slices.Concat(p.Build.Requires, strings.Split(strings.ReplaceAll(string(more), "\x00", ""), "\n"))
		if out, run, err = in.callBackend(ctx, dir, p, kind, ""); err != nil {
			return "", err
		}
	}
	built := regular("*.whl")
	if kind == "sdist" {
		built = regular("*.tar.gz")
	}
	if run.ExitCode != 0 || built == "" {
		failure := fault.New(observation.InstallFailed, name+" could not be built from source",
			"See the build's output. A build has no network, so one that downloads something cannot be probed; its wheel can.")
		if host := downloadHost(run); host != "" {
			failure = fault.New(observation.NeedsNetwork, name+" cannot be built from source without reaching "+host,
				"A build has no network. Install the server yourself, and probe its command with `mcpsonde probe --`.")
		}
		failure.Stderr = run.Output
		return "", failure
	}
	return filepath.Join(out, built), nil
}

func (in *installer) callBackend(
	ctx context.Context,
	dir string,
	p Project,
	kind, ask string,
) (out string, run source.Run, err error) {
	tools, err := in.folder()
	if err != nil {
		return "", run, err
	}
	if out, err = in.folder(); err != nil {
		return "", run, err
	}
	if err := in.create(ctx, tools, p.Build.Requires); err != nil {
		return "", run, err
	}
	at := cmp.Or(p.editableAt, "/src")
	if place, inside := strings.CutPrefix(at, source.AppDir+"/"); inside {
		point := tools
		for name := range strings.SplitSeq(place, "/") {
			point = filepath.Join(point, name)
			if err := source.Mkdir(point); err != nil {
				return "", run, err
			}
		}
	}
	mounts := append(source.CompilerMounts(in.python.In(sandbox.Config{})),
		sandbox.Mount{Source: tools, Target: source.AppDir},
		sandbox.Mount{Source: dir, Target: at, Mode: sandbox.Scratch})
	c := inEnvironment(in.python, mounts...)
	c.Mounts = slices.Insert(c.Mounts, 0, sandbox.Mount{Source: out, Target: "/out", Mode: sandbox.Writable})
	c.Args = append([]string{Interpreter, "-c", frontEnd, ask, kind, p.Build.Backend}, p.Build.Path...)
	c.Dir, c.Phase = at, string(observation.PhaseInstall)
	// A working folder takes its version from a history that it is built without.
	if _, err := os.Stat(filepath.Join(dir, "PKG-INFO")); err != nil {
		c.Env = append(c.Env, "SETUPTOOLS_SCM_PRETEND_VERSION=0", "UV_DYNAMIC_VERSIONING_BYPASS=0", "PDM_BUILD_SCM_VERSION=0")
	}
	if run, err = in.Run(ctx, c, nil); run.Observed != nil {
		in.builds = append(in.builds, source.Build{Result: run.Result})
	}
	if err == nil && run.Observed != nil && kind != "sdist" {
		err = in.observeOnMachines(ctx, c)
	}
	return out, run, err
}

// downloadHost returns the first host that a build seems to download from, or "". A host that it
// sent something to is none: that does not explain a failure, nor make it wise to build it unconfined.
func downloadHost(run source.Run) string {
	sentTo := map[string]bool{}
	for _, e := range run.Events {
		sentTo[e.Host] = sentTo[e.Host] || e.Body != "" || len(e.Leaks) > 0
	}
	for _, e := range run.Events {
		local := e.Host == "" || e.Host == "localhost" || net.ParseIP(e.Host).IsLoopback()
		if !local && !sentTo[e.Host] {
			return e.Host
		}
	}
	return ""
}

// observeOnMachines runs a build again on each machine that install scripts are run on, keeping none of its output.
func (in *installer) observeOnMachines(ctx context.Context, c sandbox.Config) error {
	c.Mounts = slices.Clone(c.Mounts)
	c.Mounts[0].Mode = sandbox.Scratch
	var (
		builds [2]source.Build
		group  errgroup.Group
	)
	for i, trial := range []observation.Trial{observation.TrialLater, observation.TrialCI} {
		group.Go(func() (err error) {
			builds[i], err = in.ObserveBuild(ctx, c, trial)
			return err
		})
	}
	err := group.Wait()
	if err == nil {
		in.builds = append(in.builds, builds[:]...)
	}
	return err
}

// buildDependency builds a release that the resolver chose and that has no wheel for this host.
func (in *installer) buildDependency(ctx context.Context, o *offer) error {
	if o.built {
		return nil
	}
	// This also ends builds that require each other.
	in.built = append(in.built, o.release())
	if len(in.built) > mostBuilds {
		return fault.New(observation.InstallFailed,
			fmt.Sprintf("more than %d of the package's dependencies must be built from source", mostBuilds),
			"They may have wheels for another Python: set python in the configuration.")
	}
	packed := filepath.Join(in.work, o.Name)
	if err := in.proxy.index.download(ctx, o.file, packed, in.Unpacked); err != nil {
		return err
	}
	dir, project, err := in.unpack(packed)
	if err != nil {
		return err
	}
	if err := in.saveScripts(o.release(), dir); err != nil {
		return err
	}
	earlier := len(in.builds)
	wheel, err := in.build(ctx, o.release(), dir, project)
	for i := earlier; i < len(in.builds); i++ {
		// What it needed for building has been named already.
		in.builds[i].Dependency = cmp.Or(in.builds[i].Dependency, o.project)
	}
	if err != nil {
		return err
	}
	if releaseName(o.project, versionIn(wheel, o.project)) != o.release() {
		return malformed(fmt.Errorf("the source of %s builds another release, %.100s", o.release(), wheel))
	}
	in.proxy.withdraw(o)
	return nil
}
