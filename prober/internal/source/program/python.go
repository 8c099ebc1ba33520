package program

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// layout changes when environments made by an earlier build can no longer be used.
const layout = "program-2"

// withPython gives the program the packages that it would have on the host:
// those of its virtual environment, or else those that it declares.
func (j *job) withPython(ctx context.Context, python source.Toolchain) (*source.Package, error) {
	pkg := j.describe(python)
	venv := j.venv
	if venv == "" && j.own != "" {
		venv = cmp.Or(venvOf(filepath.Join(j.own, ".venv/bin/python")), venvOf(filepath.Join(j.own, "venv/bin/python")))
	}
	if j.uv != nil && j.own != "" && !isFile(filepath.Join(j.own, "uv.lock")) {
		if top := upwards(filepath.Dir(j.own), isUVWorkspace); top != "" {
			j.uv.Workspace, venv = os.DirFS(top), cmp.Or(venv, venvOf(filepath.Join(top, ".venv/bin/python")))
		}
	}
	needs, err := j.needs(pkg.Dir)
	// A project with sources of its own may have private packages from them in its environment.
	pkg.Facts.PrivateRegistry = errors.Is(err, pypi.ErrOwnSource) || j.PyPI.HasPrivateIndex(ctx)
	switch {
	// uv brings an environment up to date before it uses one, which only the index can stand in for.
	case venv != "" && (j.uv == nil || errors.Is(err, pypi.ErrOwnSource)):
		err = j.adopt(pkg, python, venv)
	case errors.Is(err, pypi.ErrOwnSource):
		err = fault.New(observation.Unsupported, err.Error(), "Install them in the project's .venv, which is then used.")
	case err == nil:
		err = j.installNeeds(ctx, pkg, python, needs)
	}
	if err == nil {
		j.setCommand(pkg, source.AppDir+"/bin:")
	}
	return pkg, err
}

func isUVWorkspace(dir string) bool {
	if !isFile(filepath.Join(dir, "pyproject.toml")) {
		return false
	}
	p, err := pypi.ReadProject(os.DirFS(dir))
	return err == nil && p.Tool.UV.Workspace != nil
}

func (j *job) needs(dir string) (pypi.Needs, error) {
	if dir == "" {
		return pypi.Needs{}, nil
	}
	inside := func(file string) string { return strings.TrimPrefix(file, cmp.Or(j.own, j.root)+"/") }
	if j.uv != nil {
		return j.uv.Needs(os.DirFS(dir), inside(j.uv.Script))
	}
	return pypi.PlainNeeds(os.DirFS(dir), inside(j.entry))
}

func wrongPython(pkg *source.Package, python source.Toolchain) error {
	return fault.New(observation.Unsupported, "the program does not run on Python "+python.Version, pkg.Advice)
}

// adopt copies a virtual environment's packages. Its interpreter is never run
// or shown: one of the host's, of the same version, takes its place.
func (j *job) adopt(pkg *source.Package, python source.Toolchain, venv string) error {
	var site, version string
	libraries, _ := os.ReadDir(filepath.Join(venv, "lib")) // then none is found
	for _, library := range libraries {
		if found := source.Within(venv, filepath.Join("lib", library.Name(), "site-packages")); found != "" {
			site, version = found, strings.TrimPrefix(library.Name(), "python")
		}
	}
	if site == "" {
		return fmt.Errorf("the environment %s has no lib/python3.N/site-packages: make it again", venv)
	}
	if pypi.Demand(pkg, "=="+version+".*", python) {
		return wrongPython(pkg, python)
	}
	tree, err := j.Cache.Begin()
	if err != nil {
		return err
	}
	pkg.AlsoClose(tree.Close)
	made, err := j.PyPI.Adopt(tree.Files(), python, pkg.Facts.Name, func(to string) error {
		packages := copier{root: site, installed: true}
		if err := packages.copy(to, j.Unpacked, site); err != nil {
			return err
		}
		return j.repoint(to)
	})
	if err == nil {
		made.ApplyTo(pkg, tree.Files(), python)
	}
	return err
}

// repoint has the editable installs in a site folder lead to the project as a sandbox sees it.
func (j *job) repoint(site string) error {
	entries, err := os.ReadDir(site)
	for _, entry := range entries {
		name := entry.Name()
		mayNameProject := strings.HasSuffix(name, ".pth") || strings.Contains(name, "_editable_")
		if j.root == "" || !entry.Type().IsRegular() || !mayNameProject {
			continue
		}
		text, err := os.ReadFile(filepath.Join(site, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(site, name), bytes.ReplaceAll(text, []byte(j.root), []byte(projectDir)), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// installNeeds installs what the project declares, or reuses an earlier install of the same.
func (j *job) installNeeds(ctx context.Context, pkg *source.Package, python source.Toolchain, needs pypi.Needs) error {
	if pypi.Demand(pkg, needs.RequiresPython, python) {
		return wrongPython(pkg, python)
	}
	// Plain Python would use the host's packages, so they serve if they are enough.
	if j.uv == nil && needs.Package == nil && needs.MetBy(python) {
		needs = pypi.Needs{HostPackages: true}
	}
	f := pypi.ProjectEnvironment{
		Needs:    needs,
		Python:   python,
		Dir:      pkg.Dir,
		At:       projectDir,
		For:      pkg,
		Progress: j.spec.Progress,
	}
	key := cache.Key(layout, python.Key(), python.Prefix, python.Program, j.buildInputs(pkg.Dir, needs.Package),
		fmt.Sprintf("%q %q %q %t", needs.Requirements, needs.Pins, needs.Extras, needs.HostPackages))
	var made pypi.Environment
	files, err := j.Obtain(ctx, key, j.spec, pkg, &made, func(ctx context.Context, tree *cache.Tree) (err error) {
		made, err = j.PyPI.InstallEnvironment(ctx, tree, f)
		return err
	})
	pkg.Builds = made.Builds
	if err == nil {
		made.ApplyTo(pkg, files, python)
		pkg.Facts.Resolved = !needs.HostPackages
	}
	return source.Unreadable(err, source.Spec{})
}

// buildInputs identifies what installing a project depends on: its
// pyproject.toml, unless the build runs code of the project's own.
func (j *job) buildInputs(dir string, p *pypi.Project) string {
	if p == nil {
		return ""
	}
	text, err := os.ReadFile(filepath.Join(dir, "pyproject.toml"))
	runsOwnCode := len(p.Build.Path) > 0 || isFile(filepath.Join(dir, "setup.py")) || bytes.Contains(text, []byte("hooks"))
	if err != nil || runsOwnCode {
		return j.digest
	}
	return j.own + "\n" + string(text)
}
