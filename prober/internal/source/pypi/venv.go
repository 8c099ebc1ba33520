package pypi

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// Interpreter is the Python of an installed tree, which is a virtual
// environment and so sees none of the host's packages.
const Interpreter = source.AppDir + "/bin/python"

// mostBuilds bounds the source distributions built for one package.
const mostBuilds = 16

// Environment is what is known of an installed tree.
type Environment struct {
	// Site is its site-packages folder, from the top.
	Site         string
	Dependencies []observation.Dependency
	Others       []observation.Other
	Pins         []observation.Pin
	// Members are all but the package itself.
	Members []source.Member
	// Hooks are the package's own .pth files that run code, and Scripts run those of the whole tree.
	Hooks   []observation.Script
	Scripts []source.Script
	Builds  []source.Build
}

// ApplyTo makes p a package that runs in the environment, whose folder is files. p has its Dir already.
func (e Environment) ApplyTo(p *source.Package, files string, python source.Toolchain) {
	p.Facts.Resolved, p.Facts.Dependencies, p.Facts.InstallScripts = true, e.Dependencies, e.Hooks
	p.Facts.Others = e.Others
	p.SetMembers(p.Facts.Integrity, files, e.Members)
	p.Pin(e.Pins)
	p.Scripts, p.Builds, p.BinDir = e.Scripts, e.Builds, path.Dir(Interpreter)
	p.Sandbox = inEnvironment(python, source.AppMount(files))
}

func inEnvironment(python source.Toolchain, mounts ...sandbox.Mount) sandbox.Config {
	return python.In(sandbox.Config{Mounts: mounts, Env: []string{
		"PATH=" + source.AppDir + "/bin:" + sandbox.ToolchainDir + "/bin:/usr/local/bin:/usr/bin:/bin",
		"VIRTUAL_ENV=" + source.AppDir,
		"PYTHONDONTWRITEBYTECODE=1",
		source.FixedHashes,
	}})
}

// installer makes the environments that one package needs: its own, and one for each build.
type installer struct {
	*Source
	python   source.Toolchain
	progress func(string)
	// before, if set, hides the files that were published from then on.
	before time.Time
	// hostPackages lets an environment see those of the toolchain.
	hostPackages bool
	// pkg is told if the install shows that another Python is needed.
	pkg *source.Package
	// work is a private folder. Its "wheels" are offered beside the index.
	work  string
	proxy *proxy
	// built names the releases that were built from source, and builds is what every build did.
	built  []string
	builds []source.Build
	saved  []savedScripts
}

func (s *Source) installer(
	work string, python source.Toolchain, pkg *source.Package, progress func(string),
) (*installer, error) {
	in := &installer{Source: s, python: python, pkg: pkg, progress: progress, work: work}
	return in, source.Mkdir(in.wheels(), filepath.Join(work, "cache"))
}

func (in *installer) wheels() string { return filepath.Join(in.work, "wheels") }

func (in *installer) site() string { return siteOf(in.python) }

func siteOf(python source.Toolchain) string {
	return fmt.Sprintf("lib/python3.%d/site-packages", source.Minor(python.Version))
}

// skeleton makes an environment with nothing in it.
func (in *installer) skeleton(dir string) error {
	for _, folder := range []string{"bin", "lib", path.Dir(in.site()), in.site()} {
		if err := source.Mkdir(filepath.Join(dir, folder)); err != nil {
			return err
		}
	}
	links := map[string]string{"lib64": "lib", "bin/python": in.python.Path(), "bin/python3": "python"}
	for link, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			return err
		}
	}
	text := fmt.Sprintf("home = %s\ninclude-system-site-packages = %t\n", path.Dir(in.python.Path()), in.hostPackages)
	return source.WriteFile(filepath.Join(dir, "pyvenv.cfg"), []byte(text))
}

// create makes an environment in dir. It is filled only this once: uv starts
// its Python, which would run any .pth file while the proxy is open.
// pins are the releases to take of any project that is required.
func (in *installer) create(ctx context.Context, dir string, requirements []string, pins ...string) error {
	if err := in.skeleton(dir); err != nil || len(requirements) == 0 {
		return err
	}
	requirements = append([]string{"--"}, requirements...)
	if len(pins) > 0 {
		file := filepath.Join(in.wheels(), "pins.txt")
		if err := source.WriteFile(file, []byte(strings.Join(pins, "\n"))); err != nil {
			return err
		}
		requirements = append([]string{"--constraint=/wheels/pins.txt"}, requirements...)
	}
	for {
		program, run, err := in.resolve(ctx, dir, requirements)
		if err != nil || run.ExitCode == 0 {
			return err
		}
		// Nothing is installed until everything is resolved.
		wanted := in.proxy.takeWanted()
		if begun, err := os.ReadDir(filepath.Join(dir, in.site())); len(wanted) == 0 || err != nil || len(begun) > 0 {
			return in.failure(program, run)
		}
		for _, o := range wanted {
			if err := in.buildDependency(ctx, o); err != nil {
				return err
			}
		}
	}
}
