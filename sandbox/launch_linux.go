package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/tree"
)

// launch takes a sandbox from nothing to a running program. After an error the
// caller tears down whatever was made.
func (p *Process) launch(ctx context.Context) error {
	l, err := p.prepare(ctx)
	if err != nil {
		return fmt.Errorf("prepare a sandbox: %w", err)
	}
	if err := p.container.create(ctx, l); err != nil {
		return err
	}
	if err := p.populate(); err != nil {
		return fmt.Errorf("furnish the sandbox: %w", err)
	}
	return p.container.start(ctx, p.observer.trace)
}

func (p *Process) prepare(ctx context.Context) (l launch, err error) {
	l.run, l.id = p.run, p.runner.id
	if d := p.daemon; d != nil && !d.sharesKernel() {
		if p.config.HomeFrom != nil {
			return l, d.errOpaque("keep a home between launches")
		}
		p.config.Unobserved, p.config.ImageWritable = true, false
		p.config.Mounts = withoutLayers(p.config.Mounts)
		if p.config.Dir == WorkDir {
			p.config.Dir = Home
		}
	}
	p.config.Mounts = slices.Clone(p.config.Mounts)
	for i, m := range p.config.Mounts {
		// A runtime enters the working directory before a layer can be laid over it.
		if p.daemon != nil && isLayered(m) && within(p.config.Dir, m.Target) {
			p.config.Mounts[i].Mode = Scratch
		}
	}
	var ca []byte
	if !p.config.Unobserved {
		authority, err := p.runner.authority()
		if err != nil {
			return l, err
		}
		p.observer, ca = newObserver(p.config, authority), authority.PEM
		p.config.Env = append(p.observer.variables(), p.config.Env...)
	} else {
		p.config.Machine = nil
	}
	if p.config.Machine != nil {
		if err := p.addClock(); err != nil {
			return l, err
		}
	}
	if l.root, err = planRootfs(l.run, l.id, p.config, ca); err != nil {
		return l, err
	}
	if l.spec, err = newSpec(ctx, l.run.id, l.id, p.config, l.root.dir(), l.root.mounts); err != nil {
		return l, err
	}
	if l.id.borrowed {
		if err := p.giveWritable(l.id.uid, l.id.gid); err != nil {
			return l, err
		}
	}
	l.stdio, err = p.makePipes()
	return l, err
}

func (p *Process) giveWritable(uid, gid int) (err error) {
	for _, m := range p.config.Mounts {
		if m.Mode == Writable {
			err = errors.Join(err, tree.ChownWritable(m.Source, uid, gid))
		}
	}
	return err
}

// makePipes returns the program's ends of its standard streams.
func (p *Process) makePipes() (theirs [3]*os.File, err error) {
	for i := range theirs {
		if p.pipes[i], theirs[i], err = os.Pipe(); err == nil {
			// Opening /dev/stdout checks the pipe's owner.
			err = theirs[i].Chown(p.runner.id.uid, p.runner.id.gid)
		}
		if err != nil {
			closeAll(theirs[:])
			return theirs, err
		}
	}
	p.pipes[0], theirs[0] = theirs[0], p.pipes[0]
	p.Stdin, p.Stdout, p.Stderr = p.pipes[0], p.pipes[1], p.pipes[2]
	return theirs, nil
}

// populate fills the created sandbox's home, copies and network.
func (p *Process) populate() error {
	h := p.container.access()
	if h.root == nil {
		for _, m := range p.config.Mounts {
			if m.Mode == Scratch {
				return p.daemon.errOpaque("make a writable copy of a package")
			}
		}
		return nil
	}
	p.kept = map[string]*os.File{}
	if err := p.addOverlays(); err != nil {
		return err
	}
	network := make(chan error)
	go func() { network <- p.connectNetwork() }()
	err := p.runner.id.creating(p.fillTmpfs)
	if err == nil && p.observer != nil {
		err = p.observer.watchFiles(h, hostPath(p.kept[Home]))
		for _, m := range p.config.Mounts {
			if isLayered(m) {
				p.observer.watchLayer(m.Target, hostPath(p.kept[m.Target]))
			}
		}
	}
	return errors.Join(err, <-network)
}

func (p *Process) connectNetwork() error {
	if err := fakenet.Configure(p.container.socket, p.observer != nil); err != nil {
		return err
	}
	for port, handler := range p.config.Serve {
		listener, err := fakenet.Listen(p.container.socket, port)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
		p.servers = append(p.servers, server)
		go func() { _ = server.Serve(listener) }()
	}
	if p.observer == nil {
		return nil
	}
	return p.observer.watchNetwork(p.container.socket)
}

// fillTmpfs opens and fills the file systems that outlive the sandbox's mount
// namespace, as a tmpfs does for as long as it is open.
func (p *Process) fillTmpfs() error {
	keep := func(target string) (string, error) {
		f, err := p.container.access().open(target)
		p.kept[target] = f
		return hostPath(f), err
	}
	for _, m := range p.config.Mounts {
		if isLayered(m) && p.config.HomeFrom != nil {
			if err := p.inheritWrites(m.Target); err != nil {
				return err
			}
		}
		if m.Mode != Scratch {
			continue
		}
		dir, err := keep(m.Target)
		if err != nil {
			return err
		}
		if err := p.claim(dir); err != nil {
			return err
		}
		if err := tree.Copy(dir, m.Source, math.MaxInt64); err != nil {
			return err
		}
	}
	if err := p.fillTmp(); err != nil {
		return err
	}
	home, err := keep(Home)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(home, path.Base(WorkDir)), 0o755); err != nil {
		return err
	}
	if err := p.claim(home); err != nil {
		return err
	}
	if err := p.fillHome(home); err != nil {
		return err
	}
	if p.config.Machine != nil {
		if _, err := keep(procDir); err != nil {
			return err
		}
	}
	return p.observer.addUserFiles(home)
}

func (p *Process) fillTmp() error {
	if len(p.config.TmpFiles) == 0 {
		return nil
	}
	tmp, err := p.container.access().open("/tmp")
	if err != nil {
		return err
	}
	defer tmp.Close()
	for name, content := range p.config.TmpFiles {
		if err := os.WriteFile(filepath.Join(hostPath(tmp), path.Base(name)), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) fillHome(home string) error {
	if p.config.HomeFrom == nil {
		if err := p.observer.plant(home); err != nil || p.config.ImageHome == "" || p.config.Image == "" {
			return err
		}
		return linkImageHome(home, p.config.Image, path.Clean("/"+p.config.ImageHome))
	}
	err := p.config.HomeFrom.Export(Home, home)
	if errors.Is(err, errNotKept) {
		return err
	}
	// A home that defies copying is the package's doing, and must not let it
	// avoid a second launch.
	if err != nil && p.observer != nil {
		p.observer.lose(EventWrite)
	}
	return nil
}

// claim takes over the working directory that runc creates, as its own root,
// in an otherwise empty tmpfs.
func (p *Process) claim(dir string) error {
	return tree.ChownWritable(dir, p.runner.id.uid, p.runner.id.gid)
}
