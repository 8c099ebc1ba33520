// Package pypi is the source for Python packages: releases in an index, and
// local wheels, source distributions and project folders.
//
// Nothing of a package's runs while a way out is open. uv or pip installs wheels
// alone, through a proxy; builds and .pth files run offline and observed.
package pypi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// layout changes when trees made by an earlier build can no longer be used.
	layout = "pypi-4"
	// ownDir is the folder of a tree that holds a copy of the package alone.
	ownDir = "package"
)

// Source implements [source.Source].
type Source struct {
	source.Host
	Python source.Runtime
	// UV and Index override what the host is configured with.
	UV, Index string
}

// installed is what was learnt in making a tree, and is kept with it.
type installed struct {
	Environment
	Metadata metadata
	Commands []source.Command
	// Secrets are those in the files of credentials that its distributions hold.
	Secrets []observation.HardCodedSecret
}

// job is one call of Prepare, with one toolchain.
type job struct {
	*Source
	spec   source.Spec
	python source.Toolchain
	pkg    *source.Package
	made   installed
	// release is empty for a local package, and chosen is the file of it that is installed.
	release release
	chosen  file
	// withheld is nil unless the package is a working folder.
	withheld source.Credentials
}

// Prepare implements [source.Source].
func (s *Source) Prepare(ctx context.Context, spec source.Spec) (*source.Package, error) {
	return s.WithToolchain(ctx, s.Python, spec, func(python source.Toolchain) (*source.Package, error) {
		j := &job{Source: s, spec: spec, python: python, pkg: &source.Package{Close: func() {}, Facts: observation.Package{
			Ecosystem: observation.PyPI,
			Name:      cmp.Or(spec.Name, filepath.Base(spec.Path)),
			Local:     spec.Path != "",
			Toolchain: python.String(),

			PrivateRegistry: s.HasPrivateIndex(ctx),
		}}}
		prepare := j.published
		if j.pkg.Facts.Local {
			prepare = j.local
		}
		return j.pkg, source.Unreadable(prepare(ctx), spec)
	})
}

func (j *job) published(ctx context.Context) error {
	x, err := j.index(ctx)
	if err != nil {
		return err
	}
	p, err := x.project(ctx, j.spec.Name)
	if err != nil {
		return err
	}
	r, err := p.pick(j.spec.Name, j.spec.Version)
	if err != nil {
		return err
	}
	f, fits, err := j.choose(ctx, r)
	if err != nil {
		return err
	}
	j.release, j.chosen = r, f
	j.adopt(p, r, f)
	j.pkg.Facts.Registry = source.Address(r.files[0].index)
	switch err := j.demand(f.RequiresPython); {
	case err != nil:
		return err
	case !fits:
		return j.wrongPython(func(python string) bool { _, fits := r.best(python); return fits })
	case j.pkg.Facts.Integrity == "":
		return fmt.Errorf("the Python package index gives no digest for %s, so it cannot be verified", f.Name)
	}
	return j.obtain(ctx, f.Name, func(ctx context.Context, to string) error {
		j.spec.Progress("downloading " + f.Name)
		return x.download(ctx, f, to, j.Unpacked)
	})
}

// adopt takes the facts that only the index knows.
func (j *job) adopt(p project, r release, f file) {
	facts := &j.pkg.Facts
	j.pkg.Version, facts.Deprecated = r.version.String(), f.yanked()
	// A file can be added to a release at any time, and is only as old as that.
	facts.PublishedAt, facts.FirstPublishedAt = cmp.Or(f.uploaded(), earliest(r)), earliest(p...)
	facts.Integrity, _ = f.digest()
	facts.AskedAt = time.Now().UTC()
	if latest, err := p.pick(j.spec.Name, ""); err == nil {
		facts.Latest = latest.version.String()
	}
	// An address may be signed, which makes it a secret.
	f.URL = ""
	body, _ := json.Marshal(f) // it was decoded a moment ago
	j.pkg.Answers = []observation.Answer{
		{Source: "pypi", Query: j.spec.Name + "@" + j.pkg.Version, At: time.Now().UTC(), Body: body},
	}
}

// demand refuses a Python that is not of the versions wanted, as an installer would.
func (j *job) demand(wanted string) error {
	if Demand(j.pkg, wanted, j.python) {
		return fault.New(observation.Unsupported, "the package does not run on Python "+j.python.Version, j.pkg.Advice)
	}
	return nil
}

func (j *job) wrongPython(accepts func(python string) bool) error {
	refuse(j.pkg, "The package has wheels for other systems or versions of Python only", j.python, accepts)
	return fault.New(
		observation.Unsupported,
		"the package has no file for Python "+j.python.Version+" on this system",
		j.pkg.Advice,
	)
}

// local reads a file or folder afresh. Its tree is kept under the digest of what was read.
func (j *job) local(ctx context.Context) error {
	scratch, err := j.Cache.Begin()
	if err != nil {
		return err
	}
	defer scratch.Close()
	copied, sum, name := filepath.Join(scratch.Work(), "local"), sha256.New(), "local.tar.gz"
	if isWheel(j.spec.Path) {
		name = filepath.Base(j.spec.Path)
	}
	if source.IsFolder(j.spec.Path) {
		err = j.packFolder(copied, sum)
	} else {
		err = source.Snapshot(j.spec.Path, copied, sum, j.Unpacked)
	}
	if err != nil {
		return err
	}
	j.pkg.Facts.Integrity = "sha256:" + hex.EncodeToString(sum.Sum(nil))
	return j.obtain(ctx, name, func(_ context.Context, to string) error { return os.Rename(copied, to) })
}

// obtain reuses the kept tree, or makes one from the file that fetch writes.
func (j *job) obtain(ctx context.Context, filename string, fetch func(ctx context.Context, to string) error) error {
	// The file's name holds the version, whose digest is only a claim until it is checked.
	key := cache.Key(layout, j.spec.Name, filename, j.pkg.Facts.Integrity, j.python.Key(), j.python.Program,
		strings.Join(j.spec.Extras, ","), strings.Join(j.spec.With, " "), j.spec.Before.String(), j.release.digest())
	files, err := j.Obtain(ctx, key, j.spec, j.pkg, &j.made, func(ctx context.Context, tree *cache.Tree) error {
		in, err := j.installer(tree.Work(), j.python, j.pkg, j.spec.Progress)
		if err != nil {
			return err
		}
		in.before = j.spec.Before
		defer func() { j.pkg.Builds = in.builds }()
		if err := fetch(ctx, filepath.Join(in.wheels(), filename)); err != nil {
			return err
		}
		if !isWheel(filename) {
			if filename, err = j.buildOwn(ctx, in, filename); err != nil {
				return err
			}
		}
		return j.install(ctx, in, filename, tree.Files())
	})
	if err == nil {
		j.made.Metadata.describe(j.pkg)
		j.pkg.Dir, j.pkg.Commands = source.Within(files, ownDir), j.made.Commands
		j.made.ApplyTo(j.pkg, files, j.python)
	}
	j.pkg.Secrets = j.made.Secrets
	return err
}

// buildOwn builds the package, having read the facts that hold even if that fails.
func (j *job) buildOwn(ctx context.Context, in *installer, filename string) (string, error) {
	tarball := filepath.Join(in.wheels(), filename)
	dir, p, err := in.unpack(tarball)
	if err != nil {
		return "", err
	}
	if err := os.Remove(tarball); err != nil {
		return "", err
	}
	text, _ := source.Head(os.DirFS(dir), "PKG-INFO", largestMetadata) // a project's folder has none
	m, err := parseMetadata(text)
	if err != nil {
		m = metadata{
			Name:           cmp.Or(normalise(p.Project.Name), j.pkg.Facts.Name),
			Version:        p.Project.Version,
			RequiresPython: p.Project.RequiresPython,
		}
	}
	m.describe(j.pkg)
	j.pkg.Dir = dir
	if err := j.demand(m.RequiresPython); err != nil {
		return "", err
	}
	if err := j.noteSourceSecrets(ctx, in, dir, p); err != nil {
		return "", err
	}
	if err := in.saveScripts("", dir); err != nil {
		return "", err
	}
	return in.build(ctx, j.pkg.Facts.Name, dir, p)
}

func (j *job) install(ctx context.Context, in *installer, filename, files string) error {
	w, err := openWheel(filepath.Join(in.wheels(), filename), j.Unpacked)
	if err != nil {
		return err
	}
	defer w.Close()
	if !j.pkg.Facts.Local && w.Name != j.spec.Name {
		return malformed(errors.New("it holds another project, " + w.Name))
	}
	w.describe(j.pkg)
	own := filepath.Join(in.work, ownDir)
	if err := w.extractOwnFiles(own, j.Unpacked); err != nil {
		return err
	}
	j.pkg.Dir, j.made.Metadata, j.made.Commands = own, w.metadata, w.commands()
	if err := j.noteWheelSecrets(own); err != nil {
		return err
	}
	if err := j.demand(w.RequiresPython); err != nil {
		return err
	}
	// A wheel that was renamed has lost its tags, and is taken on trust.
	if filename != j.chosen.Name && versionIn(filename, w.Name) != "" && fit(filename, j.python.Version) == 0 {
		return j.wrongPython(func(python string) bool { return fit(filename, python) > 0 })
	}
	if err := j.fill(ctx, in, w, filename, files); err != nil {
		return err
	}
	of := subject{
		name: w.Name, requiresPython: w.RequiresPython, requires: j.spec.With, extras: j.spec.Extras,
		files: j.release.files, main: j.chosen, portable: true,
	}
	for _, point := range w.points {
		of.programs = append(of.programs, point.name)
	}
	if j.made.Environment, err = in.finish(ctx, files, of); err != nil {
		return err
	}
	// The copy comes last, so that no wheel can write over what is to be read.
	j.pkg.Dir = filepath.Join(files, ownDir)
	if err := os.RemoveAll(j.pkg.Dir); err != nil {
		return err
	}
	return os.Rename(own, j.pkg.Dir)
}

// needs returns what must be installed beside the package's wheel.
func (j *job) needs(w *wheel) []string { return append(w.needs(j.spec.Extras...), j.spec.With...) }

func (j *job) fill(ctx context.Context, in *installer, w *wheel, filename, files string) error {
	if len(j.needs(w)) == 0 {
		if err := in.create(ctx, files, nil); err != nil {
			return err
		}
		return w.install(files, in.site(), j.Unpacked)
	}
	j.spec.Progress("installing the dependencies of " + w.Name)
	if versionIn(filename, w.Name) == "" {
		proper := w.filename()
		if err := os.Rename(filepath.Join(in.wheels(), filename), filepath.Join(in.wheels(), proper)); err != nil {
			return malformed(err)
		}
		filename = proper
	}
	return in.create(ctx, files, append([]string{withExtras("/wheels/"+filename, j.spec.Extras)}, j.spec.With...))
}
