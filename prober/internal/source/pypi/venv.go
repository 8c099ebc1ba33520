package pypi

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// Interpreter is the Python of an installed tree, which is a virtual
// environment and so sees none of the host's packages.
const Interpreter = source.AppDir + "/bin/python"

// mostBuilds bounds the source distributions built for one package.
const mostBuilds = 8

// Environment is what is known of an installed tree.
type Environment struct {
	// Site is its site-packages folder, from the top.
	Site         string
	Dependencies []observation.Dependency
	// Hooks are the package's own .pth files that run code, and Scripts run those of the whole tree.
	Hooks   []observation.Script
	Scripts []source.Script
	Builds  []sandbox.Result
}

// Lend makes p a package that runs in the environment, whose folder is files.
func (e Environment) Lend(p *source.Package, files string, python source.Toolchain) {
	p.Facts.Resolved, p.Facts.Dependencies, p.Facts.InstallScripts = true, e.Dependencies, e.Hooks
	p.Scripts, p.Builds = e.Scripts, e.Builds
	p.DependencyDir = func(name string) string { return source.Within(files, path.Join(e.Site, name)) }
	p.Sandbox = inEnvironment(python, sandbox.Mount{Source: files, Target: source.AppDir})
}

func inEnvironment(python source.Toolchain, mounts ...sandbox.Mount) sandbox.Config {
	return python.In(sandbox.Config{Mounts: mounts, Env: []string{
		"PATH=" + source.AppDir + "/bin:" + sandbox.ToolchainDir + "/bin:/usr/local/bin:/usr/bin:/bin", "VIRTUAL_ENV=" + source.AppDir, "PYTHONDONTWRITEBYTECODE=1",
	}})
}

// installer makes the environments that one package needs: its own, and one for each build.
type installer struct {
	*Source
	python   source.Toolchain
	progress func(string)
	// work is a private folder. Its "wheels" are offered to uv beside the index.
	work  string
	proxy *proxy
	// built names the dependencies that were built from source, and builds is what every build did.
	built  []string
	builds []sandbox.Result
}

func (s *Source) installer(work string, python source.Toolchain, progress func(string)) (*installer, error) {
	in := &installer{Source: s, python: python, progress: progress, work: work}
	return in, cmp.Or(source.Mkdir(in.wheels()), source.Mkdir(filepath.Join(work, "uv")))
}

func (in *installer) wheels() string { return filepath.Join(in.work, "wheels") }

func (in *installer) site() string {
	return "lib/python" + in.python.Version[:strings.LastIndex(in.python.Version, ".")] + "/site-packages"
}

// Furnish makes the folder files an environment that meets the requirements.
// After an error only the environment's Builds are set.
func (s *Source) Furnish(ctx context.Context, files, work string, python source.Toolchain, requirements []string, progress func(string)) (Environment, error) {
	in, err := s.installer(work, python, progress)
	if err == nil {
		err = in.create(ctx, files, requirements)
	}
	if err != nil {
		return Environment{Builds: in.builds}, err
	}
	return in.finish(ctx, files, "", requirements)
}

// create makes an environment in dir. It is filled only this once: uv starts
// its Python, which would run any .pth file while the proxy is open.
func (in *installer) create(ctx context.Context, dir string, requirements []string) error {
	settings := filepath.Join(dir, "pyvenv.cfg")
	err := cmp.Or(
		source.Mkdir(filepath.Join(dir, "bin")), source.Mkdir(filepath.Join(dir, "lib")),
		source.Mkdir(filepath.Join(dir, path.Dir(in.site()))), source.Mkdir(filepath.Join(dir, in.site())), os.Symlink("lib", filepath.Join(dir, "lib64")),
		os.Symlink(in.python.Path(), filepath.Join(dir, "bin/python")), os.Symlink("python", filepath.Join(dir, "bin/python3")),
		os.WriteFile(settings, []byte("home = "+path.Dir(in.python.Path())+"\ninclude-system-site-packages = false\n"), 0o644), os.Chmod(settings, 0o644),
	)
	if err != nil || len(requirements) == 0 {
		return err
	}
	for {
		run, err := in.runUV(ctx, dir, requirements)
		if err != nil || run.ExitCode == 0 {
			return err
		}
		// uv installs nothing until it has resolved everything.
		name := in.unbuilt()
		if begun, err := os.ReadDir(filepath.Join(dir, in.site())); name == "" || err != nil || len(begun) > 0 {
			return uvFailure(run)
		}
		if err := in.buildDependency(ctx, name); err != nil {
			return err
		}
	}
}

// unbuilt returns a dependency that has no wheel and is yet to be built, or "".
func (in *installer) unbuilt() string {
	in.proxy.mu.Lock()
	defer in.proxy.mu.Unlock()
	for _, name := range in.proxy.sourceOnly {
		if !slices.Contains(in.built, name) && len(in.built) < mostBuilds {
			in.built = append(in.built, name)
			return name
		}
	}
	return ""
}

func (in *installer) runUV(ctx context.Context, dir string, requirements []string) (source.Run, error) {
	uv, err := in.uvMounts()
	if err != nil {
		return source.Run{}, fmt.Errorf("a Python package with dependencies or without a wheel needs uv: install it, or set uv in the configuration: %w", err)
	}
	if in.proxy == nil {
		x, err := in.index(ctx)
		if err != nil {
			return source.Run{}, err
		}
		in.proxy = &proxy{Relay: source.Relay{Registry: "the Python package index", Limits: in.Unpacked}, index: x, spool: in.work, offers: map[string]*offer{}, digests: map[string]string{}}
	}
	c := inEnvironment(in.python, append([]sandbox.Mount{
		{Source: dir, Target: source.AppDir, Mode: sandbox.Writable}, {Source: filepath.Join(in.work, "uv"), Target: "/cache", Mode: sandbox.Writable},
		{Source: in.wheels(), Target: "/wheels"},
	}, uv...)...)
	c.Args = append([]string{uv[0].Target, "pip", "install", "--no-build", "--no-config", "--no-sources", "--no-python-downloads", "--no-progress", "--color=never",
		"--link-mode=copy", "--cache-dir=/cache", "--python=" + Interpreter, "--default-index=" + source.ProxyURL + "/simple", "--find-links=/wheels", "--"}, requirements...)
	// The proxy retries and times out by itself, and knows whose fault that is.
	c.Env = append(c.Env, "UV_HTTP_RETRIES=0", "UV_HTTP_TIMEOUT=86400", "UV_CONCURRENT_INSTALLS=4", "UV_CONCURRENT_DOWNLOADS=16")
	c.Unobserved, c.Serve = true, map[int]http.Handler{source.ProxyPort: in.proxy}
	return in.Run(ctx, c, &in.proxy.Relay)
}

// uvMounts shows uv, with any libraries that it keeps beside it, as conda's does.
func (in *installer) uvMounts() ([]sandbox.Mount, error) {
	uv, _, err := source.Stamp(cmp.Or(in.UV, "uv"))
	if err != nil {
		return nil, err
	}
	program, err := elf.Open(uv)
	if err != nil {
		return nil, fmt.Errorf("%s is not the program itself: %w", uv, err)
	}
	defer program.Close()
	mounts := []sandbox.Mount{{Source: uv, Target: "/uv/bin/uv"}}
	libraries, _ := program.ImportedLibraries() // a static build has none
	for _, name := range libraries {
		beside := filepath.Join(uv, "../../lib", name)
		if _, err := os.Stat(beside); err == nil {
			mounts = append(mounts, sandbox.Mount{Source: beside, Target: "/uv/lib/" + name})
		}
	}
	return mounts, nil
}

// uvFailure says whose fault a failed run of uv was.
func uvFailure(run source.Run) error {
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(run.Output, text) })
	}
	switch {
	case says("(os error 28)", "(os error 122)", "(os error 5)"):
		return fmt.Errorf("uv could not write to the cache folder: check its free space: %s", run.Output)
	case run.ExitCode != 1 && run.ExitCode != 2, says("unexpected argument", "Failed to inspect Python"):
		return fmt.Errorf("uv did not run (exit status %d): %s", run.ExitCode, run.Output)
	}
	failure := fault.New(observation.InstallFailed, "uv could not install what the package requires",
		"See uv's output. Dependencies can come only from the configured index, not from git or a URL.")
	failure.Stderr = run.Output
	return failure
}

// finish compiles a filled environment and takes stock of it. own names the
// distribution that is not a dependency.
func (in *installer) finish(ctx context.Context, dir, own string, direct []string) (Environment, error) {
	e := Environment{Site: in.site(), Builds: in.builds}
	// With -I and -S nothing of the package's is imported. A file that does not
	// compile fails again when it is used, so the exit status means nothing.
	c := inEnvironment(in.python, sandbox.Mount{Source: dir, Target: source.AppDir, Mode: sandbox.Writable})
	c.Args, c.Unobserved = []string{in.python.Path(), "-I", "-S", "-m", "compileall", "-qq", "-j4", source.AppDir}, true
	if _, err := in.Run(ctx, c, nil); err != nil {
		return e, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return e, err
	}
	defer root.Close()
	site, err := fs.Sub(root.FS(), e.Site)
	if err != nil {
		return e, err
	}
	owners := in.readDependencies(site, own, direct, &e)
	names, err := fs.Glob(site, "*.pth")
	for _, name := range names {
		text, _ := source.Head(site, name, largestMetadata) // Python too skips what it cannot read
		if script, runs := hook(name, text); runs {
			e.addHook(script, owners[name])
		}
	}
	return e, err
}

// readDependencies returns the dependency that each .pth file belongs to.
func (in *installer) readDependencies(site fs.FS, own string, direct []string, e *Environment) (owners map[string]string) {
	owners, digests := map[string]string{}, map[string]string{}
	if in.proxy != nil {
		digests = in.proxy.digests
	}
	folders, _ := fs.Glob(site, "*.dist-info") // the pattern is valid
	for _, folder := range folders {
		stem := strings.TrimSuffix(folder, ".dist-info")
		at := max(strings.LastIndex(stem, "-"), 0)
		d := observation.Dependency{Name: normalise(stem[:at]), Version: strings.TrimPrefix(stem[at:], "-")}
		if d.Name == own || d.Name == "" {
			continue
		}
		d.Integrity, d.InstallScript = digests[d.Name+" "+d.Version], slices.Contains(in.built, d.Name)
		d.Direct = slices.ContainsFunc(direct, func(r string) bool { return required(r) == d.Name })
		record, _ := source.Head(site, folder+"/RECORD", largestMetadata) // a file that nobody owns counts as the package's
		for line := range strings.Lines(string(record)) {
			if name, _, _ := strings.Cut(line, ","); strings.HasSuffix(name, ".pth") {
				owners[name] = d.Name
			}
		}
		e.Dependencies = append(e.Dependencies, d)
	}
	slices.SortFunc(e.Dependencies, func(a, b observation.Dependency) int { return strings.Compare(a.Name, b.Name) })
	return owners
}

func (e *Environment) addHook(script observation.Script, dependency string) {
	if i := slices.IndexFunc(e.Dependencies, func(d observation.Dependency) bool { return d.Name == dependency }); i >= 0 {
		e.Dependencies[i].InstallScript = true
	} else {
		e.Hooks = append(e.Hooks, script)
	}
	script.Command = `python -S -c 'import site, sys; sys.path.append(sys.argv[1]); site.addpackage(*sys.argv[1:], None)' "$SITE" "$HOOK"`
	e.Scripts = append(e.Scripts, source.Script{
		Script: script, Dependency: dependency, Dir: sandbox.WorkDir, Path: path.Dir(Interpreter),
		Env: []string{"SITE=" + path.Join(source.AppDir, e.Site), "HOOK=" + script.Name},
	})
}
