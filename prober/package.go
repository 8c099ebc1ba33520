package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/boot"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/internal/remote"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/mcpb"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/npm"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/oci"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/program"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// source returns the source of a request's package, or nil if there is none.
func (p *Prober) source(r Request) source.Source {
	o, host, kind := p.options, p.host(), r.Target.kind
	python, javaScript := p.pypiSource(), p.npmSource()
	switch either := kind == KindFolder || kind == KindTarball; {
	case kind == KindPyPI, kind == KindWheel, either && pypi.Holds(r.Target.name):
		return python
	case kind == KindNPM, either:
		return javaScript
	case kind == KindProgram:
		hidden := []string{o.CacheDir, o.Sandbox.StateDir, o.TokenDir, filepath.Dir(cmp.Or(o.TokenDir, "/"))}
		return &program.Source{Host: host, NPM: javaScript, PyPI: python, PythonPath: r.Env["PYTHONPATH"], Hidden: hidden}
	case kind == KindOCI:
		return &oci.Source{Host: host, Untrusted: r.Untrusted}
	case kind == KindBundle, kind == kindDownload:
		return &mcpb.Source{Host: host, Node: javaScript.Node, PyPI: python, Untrusted: r.Untrusted}
	}
	return nil
}

func (p *Prober) npmSource() *npm.Source {
	o := p.options
	return &npm.Source{Host: p.host(), Node: source.Node(o.Node, o.NodeImage), Registry: o.NPMRegistry}
}

func (p *Prober) pypiSource() *pypi.Source {
	o := p.options
	return &pypi.Source{Host: p.host(), Python: source.Python(o.Python, o.PythonImage), UV: o.UV, Index: o.PyPIIndex}
}

func (p *Prober) host() source.Host {
	l := p.options.Limits
	host := source.Host{
		Network: p.network, Cache: p.cache, Start: p.start, InstallTimeout: l.InstallTimeout,
		Limits:   sandbox.Limits{Memory: l.MemoryBytes, Processes: l.Processes},
		Unpacked: archive.Limits{Bytes: l.UnpackedBytes, Files: l.Files},
	}
	host.Image = (&oci.Source{Host: host}).Toolchain
	return host
}

func (p *Prober) session() recorder.Config {
	l := p.options.Limits
	return recorder.Config{
		Client: recorder.Client{Name: "mcpsonde", Version: p.options.Version},
		Limits: recorder.Limits{
			MessageBytes: l.MessageBytes, ConversationBytes: l.ConversationBytes,
			Pages: l.Pages, Items: l.Items, Depth: l.Depth, Values: l.Values, Listen: l.Listen,
		},
	}
}

// open returns the sandbox runner. A failure is not remembered, so a daemon
// recovers once its host is put right.
func (p *Prober) open(ctx context.Context) (_ *sandbox.Runner, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if p.runner == nil {
		p.runner, err = sandbox.Open(ctx, p.options.Sandbox)
	}
	return p.runner, err
}

var errClosed = errors.New("the prober is closed")

func (p *Prober) start(ctx context.Context, c sandbox.Config) (*sandbox.Process, error) {
	runner, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	return runner.Start(ctx, c)
}

// Releases lists a package's releases, asking its registry and booting nothing.
func (p *Prober) Releases(ctx context.Context, t Target) (Releases, error) {
	return p.ReleasesFor(ctx, Request{Target: t})
}

// ReleasesFor is [Prober.Releases] for a request that may be untrusted.
func (p *Prober) ReleasesFor(ctx context.Context, r Request) (Releases, error) {
	t := r.Target
	if t.kind == KindRegistry {
		return p.entryReleases(ctx, t)
	}
	from, ok := p.source(r).(source.Lister)
	if !ok || t.Local() {
		return Releases{}, fmt.Errorf("a target of kind %s has no list of releases", t.kind)
	}
	list, err := from.Releases(ctx, t.name, t.version)
	return Releases{All: list.All, Latest: list.Latest, Digest: list.Digest, Offered: list.Offered, Tags: list.Tags}, err
}

// observe fills in o. The server's failure comes back as a [fault.Error].
func (p *Prober) observe(ctx context.Context, r Request, secrets *mask.Set, o *observation.Observation) error {
	if r.Target.kind == KindRemote {
		return remote.Probe{
			Network: p.network, URL: r.Target.name, Headers: r.Headers, Trusted: !r.Untrusted,
			Deep: r.Deep, Clients: recorder.Further(r.Clients), Timeout: r.Timeout, Session: p.session(),
			Secrets: secrets, Excerpter: p.options.Excerpter, Guess: boot.GuessArgument,
		}.Observe(ctx, o)
	}
	o.Examination = observation.CurrentExamination
	for name, value := range r.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return fmt.Errorf("%q cannot be set as a variable", name)
		}
	}
	from := p.source(r)
	if from == nil {
		o.Server = cmp.Or(o.Server, "local:"+r.Target.name)
		return fault.New(
			observation.Unsupported,
			fmt.Sprintf("a target of kind %s cannot be started", r.Target.kind),
			"Start the server yourself and probe its URL, or score its saved tool list.",
		)
	}
	spec := source.Spec{
		Name:     r.Target.name,
		Version:  r.Target.version,
		Args:     r.Args,
		Refresh:  r.Refresh,
		Progress: r.Progress,
	}
	spec.Extras, spec.With = r.Target.extraNames(), strings.Fields(r.Target.with)
	if r.declared != nil && len(r.Args) == 0 {
		spec.Args = r.declared.ExtraArgs
	}
	if r.Target.Local() {
		spec.Name, spec.Path = "", r.Target.name
	}
	observe := func(spec source.Spec, o *observation.Observation) error {
		blank := *o
		err := p.observePackage(ctx, from, spec, r, secrets, o)
		if errors.Is(err, source.ErrStale) {
			*o, spec.Certain = blank, true
			err = p.observePackage(ctx, from, spec, r, secrets, o)
		}
		return err
	}
	older := *o
	err := observe(spec, o)
	// Whoever installed the release before its dependencies broke it still runs it.
	spec.Before = driftedSince(o, err)
	if !spec.Before.IsZero() {
		spec.Version, older.Recipe.DependenciesBefore = o.Version, spec.Before.Format(time.DateOnly)
		r.Progress("it is broken with today's dependencies; trying those from before " + older.Recipe.DependenciesBefore)
		if again := observe(spec, &older); again == nil {
			keepEvidence(&older, o, err)
			*o, err = older, nil
		} else if fault.From(again) == nil {
			err = again
		} else if o.Behaviour != nil && len(older.Behaviour.Outline().DecoysSent) > 0 {
			boot.Merge(o.Behaviour, older.Behaviour)
		}
	}
	// Closing ends the sandboxes, which must not be taken for the server's doing.
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errClosed
	}
	return err
}

// observePackage prepares a package and boots it. Checking the cache, asking
// the registry and reading the code all overlap with the boot.
func (p *Prober) observePackage(
	ctx context.Context,
	from source.Source,
	spec source.Spec,
	r Request,
	secrets *mask.Set,
	o *observation.Observation,
) error {
	pkg, err := from.Prepare(ctx, spec)
	if pkg == nil {
		return err
	}
	defer pkg.Close()
	if err != nil && fault.From(err) == nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var side sync.WaitGroup
	defer side.Wait()
	defer cancel()

	outside := p.startLookups(ctx, r, pkg)
	facts := sync.OnceValue(func() *observation.Code { return code.WithSecrets(readCode(ctx, pkg), pkg.Secrets) })
	side.Go(func() { facts() })
	own := describeProbed(pkg)
	tree := sync.OnceValues(func() (*observation.Tree, func()) { return p.readTree(ctx, pkg, own) })
	side.Go(func() { tree() })
	local := pkg.Facts.Local
	files := sync.OnceValues(
		func() (*observation.Files, func()) { return keepFiles(ctx, pkg.Notes, own.member, local, secrets) },
	)
	side.Go(func() { files() })
	executor := string(cmp.Or(p.options.Sandbox.Executor, sandbox.Embedded))
	if err != nil {
		o.Behaviour = boot.Built(executor, pkg)
	} else {
		var unconfirmed error
		if pkg.Confirm != nil {
			side.Go(func() {
				unconfirmed = pkg.Confirm(ctx)
				if unconfirmed != nil {
					cancel()
				}
			})
		}
		if r.Program != "" {
			pkg.Only(r.Program)
		}
		launcher := boot.Probe{
			Host: p.host(), Executor: executor, Package: pkg, Name: pkg.Facts.Name, Session: p.session(),
			Args: r.Args, Env: r.Env, Secrets: secrets, Deep: r.Deep, Clients: recorder.Further(r.Clients),
			Timeout: r.Timeout, Known: r.firstRecipe(pkg), Code: facts, Progress: r.Progress,
			Excerpter: p.options.Excerpter,
		}
		if pkg.Translate != nil {
			launcher.Args, launcher.Env = nil, map[string]string{}
			for name, value := range r.Env {
				launcher.Env[name] = pkg.Translate(value)
			}
		}
		err = launcher.Observe(ctx, o)
		side.Wait()
		if unconfirmed != nil {
			return unconfirmed
		}
	}
	pkg.Facts.ResolvedAt = pkg.InstalledAt()
	o.Version, o.Package, o.Code, o.Answers = pkg.Version, &pkg.Facts, facts(), append(o.Answers, pkg.Answers...)
	read, keep := tree()
	o.Tree = read
	keep()
	kept, note := files()
	o.Files = kept
	note()
	if r.Target.kind == KindFolder {
		o.Package.Folder = r.Target.name
	}
	if r.Source != nil {
		o.Source = p.auditShipped(ctx, pkg)
	}
	if o.Server == "" {
		o.Server = "local:" + pkg.Facts.Name
	}
	if err := outside.fill(o); err != nil {
		return err
	}
	return err
}

// readCode returns the facts in a package's source, or nil for unknown.
func readCode(ctx context.Context, pkg *source.Package) (facts *observation.Code) {
	key := cache.Key("code", code.Version, code.Revision)
	if pkg.Dir == "" || pkg.Notes.Load(key, &facts) {
		return facts
	}
	facts, err := code.Read(ctx, pkg.Dir)
	if err != nil {
		return nil
	}
	_ = pkg.Notes.Save(key, facts) // it only saves time
	return facts
}
