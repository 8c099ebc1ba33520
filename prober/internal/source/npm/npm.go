// Package npm is the source for npm packages, and for folders and tarballs
// that are laid out like them.
package npm

import (
	"cmp"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// layout changes when trees made by an earlier build can no longer be used.
	layout = "npm-3"
	// treeLayout changes when only whole trees must be made again, from the packages that they share.
	treeLayout = "linked"
	// freshFor is how long a distant registry's word on an exact version is
	// taken without asking again.
	freshFor = 5 * time.Minute
)

// Source implements [source.Source].
type Source struct {
	source.Host
	Node source.Runtime
	// Registry overrides what the host is configured with.
	Registry string
}

// installed is what was learnt in making a tree, and is kept with it.
type installed struct {
	Name, Version string
	// Manifest is the tarball's package.json.
	Manifest     observation.Value
	Commands     []source.Command
	Scripts      []source.Script
	Dependencies []observation.Dependency
	Others       []observation.Other
	Mismatches   []observation.Mismatch
	Pins         []observation.Pin
	// Members are all but the package itself.
	Members []source.Member
}

// job is one call of Prepare.
type job struct {
	*Source
	spec source.Spec
	node source.Toolchain
	pkg  *source.Package
	// remote and release are nil for a local package.
	remote  *registries
	release *release
	// asked is set once release is the registry's answer of just now.
	asked bool
	tree  *cache.Tree
}

// Prepare implements [source.Source].
func (s *Source) Prepare(ctx context.Context, spec source.Spec) (*source.Package, error) {
	return s.WithToolchain(
		ctx,
		s.Node,
		spec,
		func(node source.Toolchain) (*source.Package, error) { return s.prepare(ctx, spec, node) },
	)
}

func (s *Source) prepare(ctx context.Context, spec source.Spec, node source.Toolchain) (*source.Package, error) {
	j := &job{Source: s, spec: spec, node: node}
	j.pkg = &source.Package{Close: j.drop, Private: Private(ctx, s.Host, s.Node), Facts: observation.Package{
		Ecosystem: observation.NPM, Name: spec.Name, Local: spec.Path != "", Toolchain: node.String(),
		PrivateRegistry: s.HasPrivateRegistry(ctx),
	}}
	if spec.Path != "" {
		return j.pkg, j.local(ctx)
	}
	return j.pkg, j.published(ctx)
}

func (j *job) drop() {
	if j.tree != nil {
		j.tree.Close()
		j.tree = nil
	}
}

// treeKey holds the version and the registry, because a digest is only a claim
// until the tarball that is served for this very release has been checked. It holds the
// registry's copy of package.json too, which can change while the tarball does not.
func (j *job) treeKey() string {
	release := ""
	if j.release != nil {
		release = j.releaseKey(j.release.Version) + resolutionKey(j.release.Document)
	}
	return cache.Key(layout, treeLayout, release, j.pkg.Facts.Integrity, j.node.Key())
}

func (j *job) releaseKey(wanted string) string {
	return cache.Key(layout, j.remote.of(j.spec.Name).String(), j.spec.Name, wanted)
}

func (j *job) published(ctx context.Context) (err error) {
	if j.remote, err = j.registries(ctx); err != nil {
		return err
	}
	// Boot what the name meant last time, and ask the registry meanwhile.
	var last release
	if !j.spec.Certain && !j.spec.Refresh && j.Cache.Notes().Load(j.releaseKey(j.spec.Version), &last) {
		j.adopt(&last)
		if j.reuse() {
			return nil
		}
	}
	found, err := j.resolve(ctx)
	if err != nil {
		return err
	}
	j.adopt(found)
	j.asked = true
	return j.obtain(ctx, func(ctx context.Context, tarball string) error {
		j.spec.Progress(fmt.Sprintf("downloading %s@%s", j.spec.Name, found.Version))
		return j.remote.download(ctx, found, tarball, j.Unpacked)
	})
}

func (j *job) resolve(ctx context.Context) (*release, error) {
	found, err := j.remote.resolve(ctx, j.spec.Name, j.spec.Version)
	if err == nil {
		// These only save time.
		_ = j.Cache.Notes().Save(j.releaseKey(j.spec.Version), found)
		_ = j.Cache.Notes().Save(j.releaseKey(found.Version), found)
	}
	return found, err
}

func (j *job) adopt(r *release) {
	j.release, j.pkg.Version, j.pkg.Answers = r, r.Version, []observation.Answer{r.answer(j.spec.Name)}
	j.pkg.Facts.Integrity, _ = r.integrity()
	j.pkg.Facts.Registry = source.Address(j.remote.byScope[""])
	if own := source.Address(j.remote.of(j.spec.Name)); own != j.pkg.Facts.Registry {
		j.pkg.Facts.ScopeRegistry = own
	}
	j.pkg.Attestations = j.remote.attestations(j.spec.Name, r.Version)
	Describe(r.Document, &j.pkg.Facts)
	r.describe(&j.pkg.Facts)
}

// reuse takes the kept tree, if there is one, and leaves its checks for later.
func (j *job) reuse() bool {
	var kept installed
	tree := j.Reuse(j.treeKey(), j.spec, &kept)
	if tree == nil {
		return false
	}
	j.drop()
	j.tree = tree
	j.use(kept)
	j.pkg.Confirm = func(ctx context.Context) error {
		if err := source.Verify(tree); err != nil {
			return err
		}
		if j.release == nil || j.asked || time.Since(j.release.At) < j.patience() {
			return nil
		}
		return j.recheck(ctx)
	}
	return true
}

// patience is how old the registry's answer may be. A tag can move at any
// moment, and a registry on this host costs nothing to ask.
func (j *job) patience() time.Duration {
	host := j.remote.of(j.spec.Name).Hostname()
	if j.spec.Version != j.release.Version || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return 0
	}
	return freshFor
}

func (j *job) recheck(ctx context.Context) error {
	pinned := j.spec.Version == j.release.Version
	if pinned {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	now, err := j.resolve(ctx)
	if err != nil && pinned && !errors.Is(err, outbound.ErrNotFound) {
		// The bytes are known, so the last answer serves, under its own date.
		j.pkg.Answers = append(
			j.pkg.Answers,
			observation.Answer{Source: "npm", Query: j.spec.Name, At: time.Now().UTC(), Error: err.Error()},
		)
		return nil
	} else if err != nil {
		return err
	}
	digest, _ := now.integrity()
	if now.Version != j.release.Version || digest != j.pkg.Facts.Integrity ||
		resolutionKey(now.Document) != resolutionKey(j.release.Document) {
		return source.ErrStale
	}
	now.describe(&j.pkg.Facts)
	j.pkg.Answers = []observation.Answer{now.answer(j.spec.Name)}
	return nil
}

// local reads a folder or tarball afresh. Only its dependencies can come from
// the cache, since the tree is kept under the digest of what was read.
func (j *job) local(ctx context.Context) (err error) {
	j.pkg.Facts.Name = filepath.Base(j.spec.Path)
	scratch, err := j.Cache.Begin()
	if err != nil {
		return err
	}
	defer scratch.Close()
	packed, sum := filepath.Join(scratch.Work(), "local.tgz"), sha512.New()
	if source.IsFolder(j.spec.Path) {
		m, invalid := readManifest(os.DirFS(j.spec.Path))
		if invalid != nil {
			return fmt.Errorf("%s is not a package: %w", j.spec.Path, invalid)
		}
		j.identify(m)
		err = j.packFolder(ctx, m, scratch.Work(), packed, sum)
	} else {
		err = source.Snapshot(j.spec.Path, packed, sum, j.Unpacked)
	}
	if err != nil {
		return err
	}
	j.pkg.Facts.Integrity = "sha512-" + base64.StdEncoding.EncodeToString(sum.Sum(nil))
	return j.obtain(ctx, func(_ context.Context, tarball string) error { return os.Rename(packed, tarball) })
}

// identify takes a local package's name and version from its package.json.
func (j *job) identify(m manifest) {
	j.pkg.Facts.Name, j.pkg.Version = cmp.Or(m.Get("name").Str(), j.pkg.Facts.Name), m.Get("version").Str()
}

// obtain reuses the kept tree, or makes one from the tarball that fetch writes.
func (j *job) obtain(ctx context.Context, fetch func(ctx context.Context, tarball string) error) error {
	unlock, err := j.Cache.Lock(ctx, j.treeKey())
	if err != nil {
		return err
	}
	defer unlock()
	if !j.spec.Refresh && j.reuse() {
		return nil
	}
	if j.tree, err = j.Cache.Begin(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, j.InstallTimeout)
	defer cancel()
	tarball := filepath.Join(j.tree.Work(), "package.tgz")
	if err := fetch(ctx, tarball); err != nil {
		return err
	}
	m, err := j.unpack(tarball)
	if err != nil {
		return err
	}
	made, err := j.install(ctx, m, tarball)
	if err != nil {
		return err
	}
	key := j.treeKey()
	j.use(made)
	return j.Keep(j.tree, key, made)
}

// unpack checks the tarball and reads the facts that hold even if it cannot be installed.
func (j *job) unpack(tarball string) (m manifest, err error) {
	dir := filepath.Join(j.tree.Work(), "package")
	if err := source.Mkdir(dir); err != nil {
		return m, err
	}
	f, err := os.Open(tarball)
	if err != nil {
		return m, err
	}
	defer f.Close()
	if err = archive.Untar(f, dir, j.Unpacked); err == nil {
		m, err = readManifest(os.DirFS(dir))
	} else if !errors.Is(err, archive.ErrMalformed) {
		return m, err
	}
	switch {
	case err != nil && j.pkg.Facts.Local:
		return m, fmt.Errorf("%s is not a package: %w", j.spec.Path, err)
	case err != nil:
		return m, fault.New(
			observation.InstallFailed,
			"the published tarball is not a package: "+err.Error(),
			"Try another version, and tell its publisher.",
		)
	case j.pkg.Facts.Local:
		j.identify(m)
	}
	Describe(m.Value, &j.pkg.Facts)
	j.pkg.Dir, j.pkg.Facts.Unpacked, j.pkg.Facts.InstallScripts, j.pkg.Advice = dir, true, m.scripts(), m.advice(j.node)
	return m, nil
}

// home is where the package lies within its tree.
func home(name string) string {
	if !validName(name) {
		name = "package"
	}
	return path.Join("node_modules", name)
}

func (j *job) use(tree installed) {
	p, files := j.pkg, j.tree.Files()
	if p.Facts.Local {
		p.Facts.Name, p.Version = tree.Name, tree.Version
	}
	Describe(tree.Manifest, &p.Facts)
	p.Facts.Unpacked, p.Facts.Resolved, p.Facts.Dependencies, p.Facts.InstallScripts = true, true, tree.Dependencies, nil
	for _, script := range tree.Scripts {
		if script.Dependency == "" {
			p.Facts.InstallScripts = append(p.Facts.InstallScripts, script.Script)
		}
	}
	p.Facts.Others, p.Facts.Mismatches = tree.Others, tree.Mismatches
	p.Dir, p.Notes = source.Within(files, home(tree.Name)), j.tree.Notes()
	p.SetMembers(p.Facts.Integrity, files, tree.Members)
	p.Pin(tree.Pins)
	p.Commands, p.Scripts, p.Advice = tree.Commands, tree.Scripts, manifest{Value: tree.Manifest}.advice(j.node)
	p.Sandbox = j.node.In(sandbox.Config{Mounts: []sandbox.Mount{source.AppMount(files)}})
	p.Sandbox.Env, p.BuildEnv = append(Environment(), asUnderNPX()...), buildEnv(j.node)
	p.BinDir = path.Join(source.AppDir, binDir)
}

// Environment returns the variables for a Node program. Honest ones run npm,
// which should not be seen reading the decoy .npmrc.
func Environment() []string {
	return []string{"npm_config_userconfig=/tmp/.npmrc", "npm_config_update_notifier=false"}
}
