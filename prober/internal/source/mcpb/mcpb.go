// Package mcpb is the source for MCP bundles: zips that hold a server and a
// manifest.json which says how to start it. They were first called .dxt.
package mcpb

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/inside"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// layout changes when trees made by an earlier build can no longer be used.
	layout = "mcpb-4"
	// ownDir is the folder of a tree that holds the bundle, and bundleDir is where a sandbox sees it.
	ownDir    = "bundle"
	bundleDir = source.AppDir + "/" + ownDir
)

// Source implements [source.Source]. For a download, a spec's Name is the URL
// and its Version the file's SHA-256.
type Source struct {
	source.Host
	Node source.Runtime
	PyPI *pypi.Source
	// Untrusted is set for a URL that the operator did not give.
	Untrusted bool
}

// bundle is an open bundle.
type bundle struct {
	*Source
	spec source.Spec
	zip  *zip.ReadCloser
	manifest
	digest string
}

// Prepare implements [source.Source].
func (s *Source) Prepare(ctx context.Context, spec source.Spec) (*source.Package, error) {
	b := &bundle{Source: s, spec: spec}
	held := &source.Package{Close: func() {}}
	defer func() { held.Close() }()
	file, err := b.fetch(ctx, held)
	if err == nil {
		b.zip, err = archive.OpenZip(file, s.Unpacked)
	}
	if err == nil {
		defer b.zip.Close()
		b.manifest, err = readManifest(b.zip)
	}
	if err == nil {
		err = b.check()
	}
	var pkg *source.Package
	prepare := func(t source.Toolchain) (*source.Package, error) { return b.prepare(ctx, t) }
	switch {
	case err != nil:
		pkg = b.blank()
	case b.kind() == "binary":
		pkg, err = prepare(source.Toolchain{})
	case b.kind() == "node":
		pkg, err = s.WithToolchain(ctx, s.Node, spec, prepare)
	default:
		pkg, err = s.WithToolchain(ctx, s.PyPI.Python, spec, prepare)
	}
	return pkg, source.Unreadable(err, spec)
}

// blank returns a package with the facts known so far.
func (b *bundle) blank() *source.Package {
	name, _, _ := strings.Cut(path.Base(b.spec.Path+b.spec.Name), "?")
	pkg := &source.Package{
		Close: func() {},
		Facts: observation.Package{Ecosystem: observation.MCPB, Name: name, Local: b.spec.Path != "", Integrity: b.digest},
	}
	if b.Get("name").Str() != "" {
		b.describe(pkg)
	}
	return pkg
}

// fetch returns a copy of the bundle that lasts until held is closed.
func (b *bundle) fetch(ctx context.Context, held *source.Package) (string, error) {
	if b.spec.Path == "" {
		spec := source.Spec{Certain: true}
		files, err := b.Obtain(
			ctx,
			cache.Key(layout, "download", b.spec.Name, b.spec.Version),
			spec,
			held,
			new(bool),
			func(ctx context.Context, tree *cache.Tree) error {
				return b.download(ctx, filepath.Join(tree.Files(), "bundle.zip"))
			},
		)
		if err == nil {
			b.digest = "sha256:" + b.spec.Version
		}
		return filepath.Join(files, "bundle.zip"), err
	}
	scratch, err := b.Cache.Begin()
	if err != nil {
		return "", err
	}
	held.AlsoClose(scratch.Close)
	file, sum := filepath.Join(scratch.Work(), "bundle.zip"), sha256.New()
	if err := source.Snapshot(b.spec.Path, file, sum, b.Unpacked); err != nil {
		return "", err
	}
	b.digest = "sha256:" + hex.EncodeToString(sum.Sum(nil))
	return file, nil
}

func (b *bundle) download(ctx context.Context, file string) error {
	var trusted []*url.URL
	if u, err := url.Parse(b.spec.Name); err == nil && !b.Untrusted {
		trusted = append(trusted, u)
	}
	b.spec.Progress("downloading the bundle")
	err := outbound.Fetch(
		ctx,
		&http.Client{Transport: b.Network.Transport(trusted...)},
		b.spec.Name,
		nil,
		func(response *http.Response) error {
			sum := sha256.New()
			err := source.Save(file, sum, response.Body, b.Unpacked)
			if err != nil || hex.EncodeToString(sum.Sum(nil)) == b.spec.Version {
				return err
			}
			// Unlike a registry's own digest, this one is the publisher's word.
			return fault.New(observation.InstallFailed, "the bundle does not match the fileSha256 that its entry gives",
				"The file was replaced after it was listed, or the entry is wrong. Do not install it, and tell its publisher.")
		},
	)
	if err != nil {
		return fmt.Errorf("downloading the bundle: %w", err)
	}
	return nil
}

func (b *bundle) prepare(ctx context.Context, t source.Toolchain) (*source.Package, error) {
	pkg := b.blank()
	pkg.Facts.Toolchain = strings.TrimSpace(t.String())
	l := b.launch(map[string]string{"node": "node", "python": pypi.Interpreter}[t.Name])
	needs, err := b.needs(pkg, t, l)
	if err != nil {
		return pkg, err
	}
	var made struct {
		pypi.Environment
		Contents inside.Contents
	}
	files, err := b.Obtain(
		ctx,
		cache.Key(layout, b.digest, t.Name, t.Key(), t.Program),
		b.spec,
		pkg,
		&made,
		func(ctx context.Context, tree *cache.Tree) (err error) {
			err = archive.Unzip(b.zip, tree.Files(), b.Unpacked, func(name string) (string, bool) {
				// A zip made on Windows marks nothing as executable.
				return path.Join(ownDir, name), path.Join(bundleDir, name) == l.args[0]
			})
			if err == nil {
				made.Contents = inside.List(tree.Files(), ownDir, ownDir)
			}
			if err == nil && t.Name == "python" {
				made.Environment, err = b.PyPI.InstallEnvironment(ctx, tree, pypi.ProjectEnvironment{
					Needs: needs, Portable: true, Python: t, For: pkg, Progress: b.spec.Progress,
					Dir: filepath.Join(tree.Files(), ownDir, l.project), At: path.Join(bundleDir, l.project),
				})
			}
			return err
		},
	)
	pkg.Dir, pkg.Builds = source.Within(files, ownDir), made.Builds
	if err != nil {
		return pkg, err
	}
	pkg.Sandbox = t.In(sandbox.Config{Mounts: []sandbox.Mount{source.AppMount(files)}})
	if t.Name == "python" {
		made.ApplyTo(pkg, files, t)
	} else {
		pkg.SetMembers(b.digest, files, nil)
	}
	made.Contents.ApplyTo(pkg, files)
	// uv works in the folder that it is given.
	if dir := inBundle(l.uv.Directory); l.uv.Directory != "" && source.Within(pkg.Dir, dir) != "" {
		pkg.Sandbox.Dir = path.Join(bundleDir, dir)
	}
	// What a bundle carries within itself is among its Others.
	pkg.Facts.Resolved = b.kind() == "uv" || l.uv.Command != nil
	pkg.Sandbox.Env = append(pkg.Sandbox.Env, l.env...)
	pkg.Commands = []source.Command{{Name: pkg.Facts.Name, Args: l.args}}
	if len(l.placeholders) > 0 {
		pkg.Declared = &observation.Recipe{Placeholders: l.placeholders}
	}
	return pkg, nil
}

// inBundle returns the name within a bundle of a path that a command gives.
func inBundle(place string) string { return path.Join(".", strings.TrimPrefix(place, bundleDir)) }

// needs gives pkg any advice against the toolchain, and returns what a bundle leaves for uv to install.
func (b *bundle) needs(pkg *source.Package, t source.Toolchain, l launch) (n pypi.Needs, err error) {
	if b.kind() == "node" {
		pkg.Advice = t.NodeAdvice(b.runtime("node"))
	}
	if t.Name != "python" {
		return n, nil
	}
	if l.unfollowed != nil {
		return n, fault.New(observation.Unsupported, l.unfollowed.Error(),
			"Start it yourself, and probe its URL or score its saved tool list.")
	}
	if b.kind() == "uv" || l.uv.Command != nil {
		files, _ := fs.Sub(b.zip, l.project) // it is a valid path
		n, err = l.uv.Needs(files, strings.TrimPrefix(inBundle(l.uv.Script), l.project+"/"))
	}
	switch {
	case errors.Is(err, pypi.ErrOwnSource):
		return n, fault.New(
			observation.InstallFailed,
			err.Error(),
			"Start it yourself, and probe its URL or score its saved tool list.",
		)
	case err != nil:
		return n, fmt.Errorf("%w: %w", archive.ErrMalformed, err)
	case !pypi.Demand(pkg, n.RequiresPython, t):
		pypi.Demand(pkg, b.runtime("python"), t)
	}
	return n, nil
}
