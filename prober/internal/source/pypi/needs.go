package pypi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// Needs is what a project that runs from its own folder must have installed.
type Needs struct {
	RequiresPython string
	Requirements   []string
	// Pins are the releases in the project's lock file, as NAME==VERSION, and its other constraints.
	Pins []string
	// Package is set if the project is itself installed, with Extras.
	Package *Project
	Extras  []string
	// HostPackages also shows those that are installed in the toolchain.
	HostPackages bool
}

// Needs reads what uv would install before it runs the command in a project's
// folder. script names the command's script in there, or is "".
func (r UVRun) Needs(files fs.FS, script string) (n Needs, err error) {
	n, declared, err := scriptNeeds(files, script)
	if err == nil && !declared && !r.NoProject {
		n, err = r.projectNeeds(files)
	}
	n.Requirements = append(n.Requirements, r.With...)
	return n, errors.Join(err, n.check())
}

func (r UVRun) projectNeeds(files fs.FS) (n Needs, err error) {
	p, err := ReadProject(files)
	if errors.Is(err, fs.ErrNotExist) {
		return n, nil
	} else if err != nil {
		return n, err
	}
	n = Needs{RequiresPython: p.Project.RequiresPython, Requirements: p.Project.Dependencies, Extras: r.Extras}
	if r.AllExtras {
		n.Extras = slices.Sorted(maps.Keys(p.Project.Optional))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Project.Optional)) {
		if slices.ContainsFunc(n.Extras, func(extra string) bool { return normalise(extra) == normalise(name) }) {
			n.Requirements = append(n.Requirements, p.Project.Optional[name]...)
		}
	}
	isPackage := p.Build.Backend != "" || len(p.Build.Requires) > 0
	if said := p.Tool.UV.Package; said != nil {
		isPackage = *said
	}
	if isPackage {
		n.Package = &p
	}
	if n.Pins, err = lockedReleases(cmp.Or(r.Workspace, files)); err != nil {
		return n, err
	}
	if r.Workspace != nil {
		top, err := ReadProject(r.Workspace)
		if err != nil {
			return n, err
		}
		if err := top.Tool.UV.apply(&n, "the workspace's pyproject.toml"); err != nil {
			return n, err
		}
	}
	err = p.Tool.UV.apply(&n, "pyproject.toml")
	return n, err
}

// ErrOwnSource is wrapped by the error for a dependency that is not to be had from the index.
var ErrOwnSource = errors.New("only the configured index can be installed from")

// lockedReleases reads uv.lock. A project that it holds in several releases, for
// different systems, is left to the resolver.
func lockedReleases(files fs.FS) (pins []string, err error) {
	text, err := source.Head(files, "uv.lock", 16*largestMetadata)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var lock struct {
		Package []struct {
			Name, Version string
			Source        struct{ Registry string }
		}
	}
	if err = errors.Join(err, toml.Unmarshal(bom.Trim(text), &lock)); err != nil {
		return nil, fmt.Errorf("uv.lock is not valid: %w", err)
	}
	releases := map[string]int{}
	for _, p := range lock.Package {
		releases[p.Name]++
	}
	version := regexp.MustCompile(`^[\w.!+]+$`)
	for _, p := range lock.Package {
		wellFormed := validName(p.Name) && version.MatchString(p.Version)
		if releases[p.Name] == 1 && p.Source.Registry != "" && wellFormed {
			pins = append(pins, p.Name+"=="+p.Version)
		}
	}
	return pins, nil
}

// scriptNeeds reads the block of comments in which a script may declare what it needs (PEP 723).
func scriptNeeds(files fs.FS, script string) (n Needs, declared bool, err error) {
	text, _ := source.Head(files, script, largestMetadata) // Python will say that it is missing
	text = bytes.ReplaceAll(bom.Trim(text), []byte("\r\n"), []byte("\n"))
	block := regexp.MustCompile(`(?m)^# /// script\n((?:#(?: .*)?\n)*?)# ///$`).FindSubmatch(text)
	if block == nil {
		return n, false, nil
	}
	var said struct {
		Dependencies   []string
		RequiresPython string `toml:"requires-python"`
		Tool           struct{ UV uvSettings }
	}
	if err := toml.Unmarshal(regexp.MustCompile(`(?m)^#`).ReplaceAll(block[1], nil), &said); err != nil {
		return n, true, fmt.Errorf("the script block in %s is not valid: %w", path.Base(script), err)
	}
	n = Needs{RequiresPython: said.RequiresPython, Requirements: said.Dependencies}
	err = said.Tool.UV.apply(&n, path.Base(script))
	return n, true, err
}

// PlainNeeds reads what a project that Python starts directly says that it
// needs: in requirements.txt, or else as it would for uv.
func PlainNeeds(files fs.FS, script string) (n Needs, err error) {
	text, err := source.Head(files, "requirements.txt", largestMetadata)
	if errors.Is(err, fs.ErrNotExist) {
		return UVRun{}.Needs(files, script)
	}
	lines := strings.NewReplacer(bom.Mark, "", "\\\r\n", " ", "\\\n", " ").Replace(string(text))
	// What follows a requirement is a comment, or an option such as its digest.
	trailer := regexp.MustCompile(`(?:^|\s)#.*|\s--.*`)
	for line := range strings.Lines(lines) {
		line = strings.TrimSpace(trailer.ReplaceAllString(strings.TrimSpace(line), ""))
		switch {
		case line == "", line == ".", line == "-e .":
		case strings.HasPrefix(line, "-"):
			return n, fmt.Errorf("requirements.txt has the option %.40q: %w", strings.Fields(line)[0], ErrOwnSource)
		default:
			n.Requirements = append(n.Requirements, line)
		}
	}
	return n, errors.Join(err, n.check())
}

func (n Needs) check() error {
	if strings.ContainsRune(strings.Join(slices.Concat(n.Requirements, n.Extras), ""), 0) {
		return errors.New("a requirement holds a zero byte")
	}
	return nil
}

// MetBy reports whether a toolchain's own packages include every project that is required.
func (n Needs) MetBy(python source.Toolchain) bool {
	has := map[string]bool{}
	for _, dir := range []string{siteOf(python), "lib/python3/dist-packages"} {
		for _, d := range distributionsIn(source.Within(python.Prefix, dir)) {
			has[d] = true
		}
	}
	return !slices.ContainsFunc(n.Requirements, func(r string) bool { return !has[required(r)] })
}
