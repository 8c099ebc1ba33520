package pypi

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ProjectEnvironment is an environment to be made for a project that runs from its own folder.
type ProjectEnvironment struct {
	Needs
	Python source.Toolchain
	// Dir is the project's folder on the host, and At is where a sandbox sees it.
	Dir, At string
	// Portable is set if other machines install the project too, so that what they would get is read.
	Portable bool
	// For is told if the install shows that another Python is needed.
	For      *source.Package
	Progress func(string)
}

// InstallEnvironment makes a tree into the environment. After an error only its Builds are set.
func (s *Source) InstallEnvironment(ctx context.Context, tree *cache.Tree, f ProjectEnvironment) (Environment, error) {
	in, err := s.installer(tree.Work(), f.Python, f.For, f.Progress)
	if err != nil {
		return Environment{}, err
	}
	own, direct := "", f.Requirements
	if f.Package != nil {
		// As under uv, the install only points to the project's files.
		p := f.Package.withDefaults()
		p.editableAt = f.At
		wheel, err := in.build(ctx, cmp.Or(p.Project.Name, "the project"), f.Dir, p)
		if err != nil {
			return Environment{Builds: in.builds}, err
		}
		own = normalise(strings.Split(wheel, "-")[0])
		f.Requirements = append(slices.Clone(f.Requirements), withExtras("/wheels/"+wheel, f.Extras))
	}
	in.hostPackages = f.HostPackages
	if len(f.Requirements) > 0 {
		f.Progress("installing what the project requires")
	}
	if err := in.create(ctx, tree.Files(), f.Requirements, f.Pins...); err != nil {
		return Environment{Builds: in.builds}, err
	}
	e, err := in.finish(ctx, tree.Files(), subject{
		name: own, requiresPython: f.RequiresPython, requires: direct, extras: f.Extras, pins: f.Pins, portable: f.Portable,
		project: f.Dir,
	})
	// The hook by which setuptools finds the project's files is no script of the project's.
	e.Hooks = slices.DeleteFunc(e.Hooks, func(s observation.Script) bool {
		return own != "" && strings.HasPrefix(s.Name, "__editable__.")
	})
	return e, err
}

// Adopt makes the folder files an environment whose packages are those that fill
// copies into the folder that it is given. own names the one that is no dependency.
func (s *Source) Adopt(
	files string,
	python source.Toolchain,
	own string,
	fill func(site string) error,
) (Environment, error) {
	in := &installer{Source: s, python: python}
	site := filepath.Join(files, in.site())
	if err := in.skeleton(files); err != nil {
		return Environment{}, err
	}
	if err := fill(site); err != nil {
		return Environment{}, err
	}
	e, _ := in.takeInventory(files, subject{name: normalise(own)})
	// They were installed before, and Python reads them as it starts.
	e.Hooks, e.Scripts = nil, nil
	// The scripts are written anew, since each names its interpreter by its path.
	bin, err := archive.NewWriter(filepath.Join(files, "bin"), s.Unpacked)
	if err != nil {
		return e, err
	}
	defer bin.Close()
	lists, _ := fs.Glob(os.DirFS(site), "*.dist-info/entry_points.txt") // the pattern is valid
	for _, list := range lists {
		text, _ := source.Head(os.DirFS(site), list, largestMetadata) // then it has no scripts
		for _, point := range parseEntryPoints(string(text)) {
			if isInterpreter(point.name) {
				continue
			}
			if err := bin.File(point.name, true, strings.NewReader(point.script())); err != nil {
				return e, err
			}
		}
	}
	return e, nil
}

// distributionsIn names the projects that are installed in a site folder.
func distributionsIn(site string) (names []string) {
	entries, _ := os.ReadDir(site) // then there are none
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), "-info") {
			name, _, _ := strings.Cut(entry.Name(), "-")
			names = append(names, normalise(name))
		}
	}
	return names
}

func withExtras(requirement string, extras []string) string {
	if len(extras) == 0 {
		return requirement
	}
	return requirement + "[" + strings.Join(extras, ",") + "]"
}
