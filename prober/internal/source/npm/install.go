package npm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// installedRecord is where npm lists what it has put on disk.
const installedRecord = "node_modules/.package-lock.json"

// install fills the tree as npx would: the package is the one dependency of an
// empty project. A package that needs nothing is simply moved into place.
func (j *job) install(ctx context.Context, packed manifest, tarball string) (made installed, err error) {
	name, files := j.pkg.Facts.Name, j.tree.Files()
	made = installed{Name: name, Version: j.pkg.Version, Manifest: packed.Without("readme", "devDependencies", "exports")}
	m, scripts := packed, packed.scripts()
	if j.release != nil {
		listed := manifest{j.release.Document, packed.files}
		made.Mismatches = mismatches(name, j.pkg.Version, listed, packed)
		m, scripts = asListed(listed, packed), scriptsOfBoth(listed, packed)
		// These hold even if the install fails.
		j.pkg.Facts.Mismatches, j.pkg.Facts.InstallScripts = made.Mismatches, scripts
	}
	// npm names a lone bin after the name by which the package is installed.
	m.Value = object(append(m.Without("name").Members, text("name", strings.TrimPrefix(home(name), "node_modules/")))...)
	contents := &inventory{job: j, made: &made, own: m}
	if len(m.needs()) > 0 {
		j.spec.Progress(fmt.Sprintf("resolving the dependencies of %s", name))
		if contents.proxy, err = j.proxyFor(ctx, m, tarball); err != nil {
			return made, err
		}
		contents.resolution, err = j.installDependencies(ctx, contents.proxy)
	} else {
		err = installAlone(files, home(name), j.pkg.Dir, m.bins())
	}
	if err != nil {
		return made, err
	}
	if made.Commands, err = m.commands(name, files); err != nil {
		return made, err
	}
	if err := contents.take(ctx); err != nil {
		return made, err
	}
	made.Scripts = append(made.Scripts, m.runnable(scripts, home(name), "")...)
	return made, nil
}

// installAlone moves the package in dir to its place in a tree, and links its commands.
func installAlone(tree, place, dir string, bins map[string]string) error {
	if err := prepareBins(dir, bins); err != nil {
		return err
	}
	if err := source.MkdirAll(tree, path.Dir(place)); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(tree, place)); err != nil {
		return err
	}
	return linkBins(tree, map[string]locked{place: {LockEntry: observation.LockEntry{Bin: bins}}})
}

// runnable returns install scripts with the surroundings that npm gives them.
func (m manifest) runnable(declared []observation.Script, place, dependency string) (scripts []source.Script) {
	dir := path.Join(source.AppDir, place)
	for _, s := range declared {
		scripts = append(scripts, source.Script{
			Script:     s,
			Dependency: dependency,
			Dir:        dir,
			Path:       dir + "/node_modules/.bin:" + source.AppDir + "/node_modules/.bin",
			Env: []string{
				"npm_lifecycle_event=" + s.Name,
				"npm_package_name=" + m.Get("name").Str(),
				"npm_package_version=" + m.Get("version").Str(),
				"npm_config_nodedir=" + sandbox.ToolchainDir,
				"npm_package_json=" + dir + "/package.json",
				"npm_config_offline=true",
			},
		})
	}
	return scripts
}

// proxyFor returns the way out for the install of a package that has this manifest.
func (j *job) proxyFor(ctx context.Context, m manifest, tarball string) (_ *proxy, err error) {
	remote := j.remote
	if remote == nil {
		if remote, err = j.registries(ctx); err != nil {
			return nil, err
		}
	}
	integrity := j.pkg.Facts.Integrity
	// A folder's digest also covers the secrets that were kept out of its tarball, and npm checks the tarball.
	if j.pkg.Facts.Local {
		if integrity, err = integrityOf(tarball); err != nil {
			return nil, err
		}
	}
	own := ownPackage{
		name:      strings.TrimPrefix(home(j.pkg.Facts.Name), "node_modules/"),
		tarball:   tarball,
		integrity: integrity,
		manifest:  m,
		local:     j.pkg.Facts.Local,
		// npm heeds the file only if the registry says that there is one, though a mirror may not say.
		shrinkwrap: m.has("npm-shrinkwrap.json") &&
			(j.release == nil || j.release.Document.Get("_hasShrinkwrap").BoolOr(true)),
	}
	return newProxy(ctx, remote, j.Cache.Notes(), own, j.Unpacked), nil
}

// installDependencies has npm decide what goes where, and puts it there from the
// packages that all trees share. npm does that too if the tree is unusual, or if
// anything goes wrong, so that every failure is npm's own and in its words.
// It returns npm's resolution, which holds the packages for every platform.
func (j *job) installDependencies(ctx context.Context, p *proxy) (lock, error) {
	resolution, err := j.resolution(ctx, p)
	if err != nil && !errors.Is(err, errUnusual) {
		return lock{}, err
	}
	if err == nil && j.assemble(ctx, p, resolution) == nil {
		return resolution, writeProject(j.tree.Files(), p.own)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return lock{}, fmt.Errorf("%s is too slow: the dependencies had not arrived after %s", p.Registry, j.InstallTimeout)
	}
	// Nothing that is linked to a shared package may be left where npm can write.
	if err := os.RemoveAll(filepath.Join(j.tree.Files(), "node_modules")); err != nil {
		return lock{}, err
	}
	j.spec.Progress("installing the dependencies of " + j.pkg.Facts.Name + " with npm")
	afresh := &proxy{
		documents: p.documents, own: p.own, install: ctx, Relay: source.Relay{Registry: p.Registry, Limits: p.Limits},
	}
	if err := j.runNPM(ctx, afresh, j.tree.Files()); err != nil {
		return lock{}, err
	}
	return readLock(os.DirFS(j.tree.Files()), "package-lock.json")
}

// keptLock is a resolution with the digest of each document that it rests on.
type keptLock struct {
	Documents map[string]string
	Lock      lock
}

// resolution returns npm's. An earlier one for the same needs serves only if the
// registry has just repeated every document behind it, or a dependency that has
// turned would be missed.
func (j *job) resolution(ctx context.Context, p *proxy) (lock, error) {
	own, m := p.own, p.own.manifest
	if m.has("npm-shrinkwrap.json") || m.Get("bundleDependencies").Exists() || m.Get("bundledDependencies").Exists() {
		return lock{}, errUnusual
	}
	parts := []string{layout, "resolution", j.node.Key(), own.name}
	for _, field := range []string{"dependencies", "optionalDependencies", "peerDependencies", "peerDependenciesMeta", "acceptDependencies", "bin", "engines", "os", "cpu", "libc"} {
		parts = append(parts, field, m.Get(field).String())
	}
	var kept keptLock
	key := cache.Key(parts...)
	if j.Cache.Notes().Load(key, &kept) && p.unchanged(ctx, kept.Documents) {
		return kept.Lock, nil
	}
	project := filepath.Join(j.tree.Work(), "project")
	if err := source.Mkdir(project); err != nil {
		return lock{}, err
	}
	if err := j.runNPM(ctx, p, project, "--package-lock-only"); err != nil {
		return lock{}, err
	}
	kept = keptLock{Documents: p.digests(ctx)}
	text, err := source.Head(os.DirFS(project), "package-lock.json", 64<<20)
	if err != nil || json.Unmarshal(text, &kept.Lock) != nil {
		return lock{}, errUnusual
	}
	if p.thorough.Load() {
		if err := p.addLibraries(ctx, kept.Lock); err != nil {
			return lock{}, err
		}
	}
	// The package's own releases matter only if something else in the tree asks for one.
	delete(kept.Documents, own.name)
	if !kept.Lock.asksFor(own.name) {
		_ = j.Cache.Notes().Save(key, kept) // it only saves time
	}
	return kept.Lock, nil
}

func writeProject(dir string, own ownPackage) error {
	project, err := json.Marshal(map[string]map[string]string{"dependencies": {own.name: own.version()}})
	if err != nil {
		return err
	}
	return source.WriteFile(filepath.Join(dir, "package.json"), project)
}

// npmCommand starts npm. It runs too briefly to repay optimised code, helper threads or
// a full collection, so it goes without them on the versions of Node known to take these flags.
func (j *job) npmCommand() []string {
	major, _ := strconv.Atoi(strings.Split(j.node.Version, ".")[0])
	script, _ := filepath.EvalSymlinks(filepath.Join(j.node.Prefix, "bin", "npm"))
	takesFlags := major >= 18 && major <= 24
	isNodesOwnScript := strings.HasPrefix(script, j.node.Prefix+"/lib/") && strings.HasSuffix(script, ".js")
	if !takesFlags || j.node.InImage() || !isNodesOwnScript {
		return []string{"npm"}
	}
	return []string{
		"node",
		"--no-opt",
		"--single-threaded",
		"--min-semi-space-size=16",
		"--initial-old-space-size=256",
		"--stack-trace-limit=0", // it makes hundreds of errors in passing, and prints no stack
		sandbox.ToolchainDir + "/bin/npm",
	}
}

func (j *job) runNPM(ctx context.Context, proxy *proxy, project string, flags ...string) error {
	npmCache, err := source.MkdirTemp(j.tree.Work(), "cache")
	if err != nil {
		return err
	}
	if err := writeProject(project, proxy.own); err != nil {
		return err
	}
	run, err := j.Run(ctx, j.node.In(sandbox.Config{
		Args: slices.Concat(
			j.npmCommand(),
			[]string{
				"install",
				"--ignore-scripts",
				"--no-audit",
				"--no-fund",
				"--no-update-notifier",
				"--no-progress",
				"--loglevel=error",
				"--logs-max=0",
				"--fetch-retries=0",
				"--replace-registry-host=always",
				"--cache=/cache",
				"--registry=" + source.ProxyURL,
			},
			flags,
		),
		// npm would save its compiled code in a folder that is thrown away.
		Env:        []string{"NODE_DISABLE_COMPILE_CACHE=1"},
		Dir:        source.AppDir,
		Unobserved: true,
		Mounts: []sandbox.Mount{
			{Source: project, Target: source.AppDir, Mode: sandbox.Writable},
			{Source: npmCache, Target: "/cache", Mode: sandbox.Writable},
		},
		Serve: map[int]http.Handler{source.ProxyPort: proxy},
	}), &proxy.Relay)
	if errors.Is(err, sandbox.ErrExec) {
		return fmt.Errorf("npm is needed beside Node.js in %s: %w", j.node.Prefix, err)
	} else if err != nil {
		return err
	}
	return proxy.installFailure(ctx, run)
}
