package npm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// installedRecord is where npm lists what it has put on disk.
const installedRecord = "node_modules/.package-lock.json"

// install fills the tree as npx would: the package is the one dependency of an
// empty project. A package that needs nothing is simply moved into place.
func (j *job) install(ctx context.Context, m manifest, tarball string) (installed, error) {
	name, files := j.pkg.Facts.Name, j.tree.Files()
	made := installed{Name: name, Version: j.pkg.Version, Manifest: m.Without("readme", "devDependencies", "exports")}
	made.Commands = m.commands(name, path.Join(source.AppDir, home(name)))
	if len(m.needs()) > 0 {
		j.spec.Progress(fmt.Sprintf("resolving the dependencies of %s", name))
		if err := j.installDependencies(ctx, tarball); err != nil {
			return made, err
		}
	} else if err := moveInto(files, home(name), j.pkg.Dir); err != nil {
		return made, err
	}
	root, err := os.OpenRoot(files)
	if err != nil {
		return made, err
	}
	defer root.Close()
	if len(m.needs()) > 0 {
		if err := j.readTree(root.FS(), m, &made); err != nil {
			return made, err
		}
	}
	if own, err := fs.Sub(root.FS(), home(name)); err == nil {
		m.files = own
	}
	made.Scripts = append(made.Scripts, m.runnable(home(name), "")...)
	return made, nil
}

func moveInto(tree, place, dir string) error {
	parent := filepath.Join(tree, path.Dir(place))
	return cmp.Or(
		os.MkdirAll(parent, 0o755),
		os.Chmod(parent, 0o755),
		os.Chmod(filepath.Dir(parent), 0o755),
		os.Rename(dir, filepath.Join(tree, place)),
	)
}

// runnable returns the install scripts with the surroundings that npm gives them.
func (m manifest) runnable(place, dependency string) (scripts []source.Script) {
	dir := path.Join(source.AppDir, place)
	for _, s := range m.scripts() {
		scripts = append(scripts, source.Script{
			Script:     s,
			Dependency: dependency,
			Dir:        dir,
			Path:       dir + "/node_modules/.bin:" + source.AppDir + "/node_modules/.bin",
			Env: []string{
				"npm_lifecycle_event=" + s.Name,
				"npm_package_name=" + m.Get("name").Str(),
				"npm_package_version=" + m.Get("version").Str(),
				"npm_node_execpath=" + sandbox.ToolchainDir + "/bin/node",
				"npm_config_nodedir=" + sandbox.ToolchainDir,
				"INIT_CWD=" + sandbox.WorkDir,
				"npm_config_offline=true",
			},
		})
	}
	return scripts
}

// readTree records what npm put on disk. Scripts are read from each package
// itself, as a registry need not admit to them.
func (j *job) readTree(files fs.FS, own manifest, made *installed) error {
	lock, err := readJSON(files, installedRecord)
	if err != nil {
		return fmt.Errorf("reading what npm installed (version 7 or later is needed): %w", err)
	}
	direct := own.needs()
	for _, entry := range lock.Get("packages").Members {
		_, name, _ := strings.Cut(entry.Key[max(0, strings.LastIndex(entry.Key, "node_modules/")):], "/")
		dir, err := fs.Sub(files, entry.Key)
		if entry.Key == home(made.Name) || err != nil || entry.Value.Get("link").BoolOr(false) {
			continue
		}
		m, _ := readManifest(dir) // one without a package.json has no scripts
		d := observation.Dependency{
			Name: cmp.Or(
				entry.Value.Get("name").Str(),
				name,
			),
			Version:   entry.Value.Get("version").Str(),
			Integrity: entry.Value.Get("integrity").Str(),
			Direct: slices.Contains(direct, name) &&
				(entry.Key == home(name) || entry.Key == path.Join(home(made.Name), home(name))),
		}
		scripts := m.runnable(entry.Key, d.Name)
		d.InstallScript = len(scripts) > 0
		made.Scripts, made.Dependencies = append(made.Scripts, scripts...), append(made.Dependencies, d)
	}
	slices.SortStableFunc(made.Dependencies, func(a, b observation.Dependency) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version))
	})
	made.Dependencies = slices.CompactFunc(
		made.Dependencies,
		func(a, b observation.Dependency) bool { return a.Name == b.Name && a.Version == b.Version },
	)
	return nil
}

// installDependencies has npm decide what goes where, and puts it there from the
// packages that all trees share. npm does that too if the tree is unusual, or if
// anything goes wrong, so that every failure is npm's own and in its words.
func (j *job) installDependencies(ctx context.Context, tarball string) (err error) {
	remote := j.remote
	if remote == nil {
		if remote, err = j.registries(ctx); err != nil {
			return err
		}
	}
	own := ownPackage{
		name:      strings.TrimPrefix(home(j.pkg.Facts.Name), "node_modules/"),
		tarball:   tarball,
		integrity: j.pkg.Facts.Integrity,
		local:     j.pkg.Facts.Local,
	}
	if own.manifest, err = readManifest(os.DirFS(j.pkg.Dir)); err != nil {
		return err
	}
	p := newProxy(ctx, remote, j.Cache.Notes(), own, j.Unpacked)
	resolution, err := j.resolution(ctx, p)
	if err != nil && !errors.Is(err, errUnusual) {
		return err
	}
	if err == nil && j.assemble(ctx, p, resolution) == nil {
		return writeProject(j.tree.Files(), own)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s is too slow: the dependencies had not arrived after %s", p.Registry, j.InstallTimeout)
	}
	// Nothing that is linked to a shared package may be left where npm can write.
	if err := os.RemoveAll(filepath.Join(j.tree.Files(), "node_modules")); err != nil {
		return err
	}
	j.spec.Progress("installing the dependencies of " + j.pkg.Facts.Name + " with npm")
	return j.runNPM(
		ctx,
		&proxy{documents: p.documents, own: own, install: ctx, Relay: source.Relay{Registry: p.Registry, Limits: p.Limits}},
		j.tree.Files(),
	)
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
	if delete(kept.Documents, own.name); !kept.Lock.asksFor(own.name) {
		_ = j.Cache.Notes().Save(key, kept) // it only saves time
	}
	return kept.Lock, nil
}

func writeProject(dir string, own ownPackage) error {
	project, err := json.Marshal(map[string]map[string]string{"dependencies": {own.name: own.version()}})
	return cmp.Or(err, writeReadable(filepath.Join(dir, "package.json"), project))
}

// npmCommand starts npm. It runs too briefly to repay optimised code or helper
// threads, so it goes without them on the versions of Node known to take these flags.
func (j *job) npmCommand() []string {
	major, _ := strconv.Atoi(strings.Split(j.node.Version, ".")[0])
	script, _ := filepath.EvalSymlinks(filepath.Join(j.node.Prefix, "bin", "npm"))
	if major < 18 || major > 24 || j.node.InImage() || !strings.HasPrefix(script, j.node.Prefix+"/lib/") ||
		!strings.HasSuffix(script, ".js") {
		return []string{"npm"}
	}
	return []string{
		"node",
		"--no-opt",
		"--single-threaded",
		"--min-semi-space-size=64",
		sandbox.ToolchainDir + "/bin/npm",
	}
}

func (j *job) runNPM(ctx context.Context, proxy *proxy, project string, flags ...string) error {
	npmCache, err := os.MkdirTemp(j.tree.Work(), "cache")
	if err = cmp.Or(err, os.Chmod(npmCache, 0o755), writeProject(project, proxy.own)); err != nil {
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
	return installFailure(run)
}

// installFailure says whose fault a failed run of npm was.
func installFailure(run source.Run) error {
	output := run.Output
	var code string
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); code == "" && len(words) == 4 && words[0] == "npm" && words[2] == "code" {
			code = words[3]
		}
	}
	failure := fault.New(
		observation.InstallFailed,
		strings.TrimSuffix("npm could not install the package's dependencies: "+code, ": "),
		"See npm's output. Dependencies can come only from the configured registry, not from git or a URL.",
	)
	switch {
	case run.ExitCode == 0:
		return nil
	case slices.Contains([]string{"ENOSPC", "EDQUOT", "EIO", "EROFS", "EMFILE", "ENFILE"}, code):
		return fmt.Errorf("npm could not write to the cache folder (%s): check its free space", code)
	case code == "EINTEGRITY":
		return errors.New("the npm registry served a dependency that does not match its digest")
	case !strings.Contains(output, "npm "):
		return fmt.Errorf("npm did not run (exit status %d): %s", run.ExitCode, output)
	case code == "EBADPLATFORM":
		failure = fault.New(
			observation.Unsupported,
			"the package does not run on this system or processor",
			"Start it where it does run, and probe its URL or score its saved tool list.",
		)
	}
	failure.Stderr = output
	return failure
}
