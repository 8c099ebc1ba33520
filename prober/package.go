package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/boot"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/internal/remote"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/npm"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// source returns the source of a target's package, or nil if there is none.
func (p *Prober) source(t Target) source.Source {
	switch t.kind {
	case KindNPM, KindFolder, KindTarball:
		return &npm.Source{Host: p.host(), Node: p.options.Node, Registry: p.options.NPMRegistry}
	}
	return nil
}

func (p *Prober) host() source.Host {
	l := p.options.Limits
	return source.Host{
		Network: p.network, Cache: p.cache, Start: p.start, InstallTimeout: l.InstallTimeout,
		Limits:   sandbox.Limits{Memory: l.MemoryBytes, Processes: l.Processes},
		Unpacked: archive.Limits{Bytes: l.UnpackedBytes, Files: l.Files},
	}
}

func (p *Prober) session() recorder.Config {
	l := p.options.Limits
	return recorder.Config{
		Client: recorder.Client{Name: "mcpsonde", Version: p.options.Version},
		Limits: recorder.Limits{MessageBytes: l.MessageBytes, ConversationBytes: l.ConversationBytes, Pages: l.Pages, Items: l.Items, Depth: l.Depth},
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
func (p *Prober) Releases(ctx context.Context, t Target) (r Releases, err error) {
	if t.kind == KindRegistry {
		return p.entryReleases(ctx, t)
	}
	from := p.source(t)
	if from == nil || t.Local() {
		return r, fmt.Errorf("a target of kind %s has no list of releases", t.kind)
	}
	r.All, r.Latest, err = from.Releases(ctx, t.name, t.version)
	return r, err
}

// observe fills in o. The server's failure comes back as a [fault.Error].
func (p *Prober) observe(ctx context.Context, r Request, secrets *mask.Set, o *observation.Observation) error {
	if r.Target.kind == KindRemote {
		return remote.Probe{
			Network: p.network, URL: r.Target.name, Headers: r.Headers, Trusted: !r.Untrusted, Deep: r.Deep, Timeout: r.Timeout, Session: p.session(),
		}.Observe(ctx, o)
	}
	for name, value := range r.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return fmt.Errorf("%q cannot be set as a variable", name)
		}
	}
	from := p.source(r.Target)
	if from == nil {
		o.Server = cmp.Or(o.Server, "local:"+r.Target.name)
		return fault.New(observation.Unsupported, fmt.Sprintf("a target of kind %s cannot be started", r.Target.kind), "Start the server yourself and probe its URL, or score its saved tool list.")
	}
	spec := source.Spec{Name: r.Target.name, Version: r.Target.version, Refresh: r.Refresh, Progress: r.Progress}
	if r.Target.Local() {
		spec.Name, spec.Path = "", r.Target.name
	}
	blank := *o
	err := p.observePackage(ctx, from, spec, r, secrets, o)
	if errors.Is(err, source.ErrStale) {
		*o, spec.Certain = blank, true
		err = p.observePackage(ctx, from, spec, r, secrets, o)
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
func (p *Prober) observePackage(ctx context.Context, from source.Source, spec source.Spec, r Request, secrets *mask.Set, o *observation.Observation) error {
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

	outside := p.inquire(ctx, r, pkg)
	facts := sync.OnceValue(func() *observation.Code { return readCode(ctx, pkg) })
	side.Go(func() { facts() })
	if err == nil {
		var unconfirmed error
		if pkg.Confirm != nil {
			side.Go(func() {
				if unconfirmed = pkg.Confirm(ctx); unconfirmed != nil {
					cancel()
				}
			})
		}
		launcher := boot.Probe{
			Host: p.host(), Executor: string(cmp.Or(p.options.Sandbox.Executor, sandbox.Embedded)), Package: pkg, Name: pkg.Facts.Name, Session: p.session(),
			Args: r.Args, Env: r.Env, Secrets: secrets.Named(), Deep: r.Deep, Timeout: r.Timeout, Known: r.firstRecipe(pkg), Code: facts, Progress: r.Progress,
		}
		err = launcher.Observe(ctx, o)
		if side.Wait(); unconfirmed != nil {
			return unconfirmed
		}
	}
	o.Version, o.Package, o.Code, o.Answers = pkg.Version, &pkg.Facts, facts(), append(o.Answers, pkg.Answers...)
	if r.Source != nil {
		o.Source = auditShipped(ctx, pkg)
	}
	if o.Server == "" {
		o.Server = "local:" + pkg.Facts.Name
	}
	return cmp.Or(outside.fill(o), err)
}

// readCode returns the facts in a package's source, or nil for unknown.
func readCode(ctx context.Context, pkg *source.Package) (facts *observation.Code) {
	key := cache.Key("code", code.Version)
	if pkg.Dir == "" || pkg.Notes.Load(key, &facts) {
		return facts
	}
	dependencyDir := pkg.DependencyDir
	if dependencyDir == nil {
		dependencyDir = func(string) string { return "" }
	}
	facts, err := code.Read(ctx, pkg.Dir, dependencyDir)
	if err != nil {
		return nil
	}
	_ = pkg.Notes.Save(key, facts) // it only saves time
	return facts
}
