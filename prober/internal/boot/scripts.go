package boot

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// scriptsNote begins the names of the notes on what scripts did. It changes
// when the sandbox learns to see more.
const scriptsNote = "scripts-1"

// installScripts returns what the package's install scripts do, or with all
// what the whole tree's do. It is nil if there are none. A tree never changes,
// so they are run once and the record is kept with it.
func (p *Probe) installScripts(ctx context.Context, all bool) (*observation.Behaviour, error) {
	scripts := slices.DeleteFunc(
		slices.Clone(p.Package.Scripts),
		func(s source.Script) bool { return !all && s.Dependency != "" },
	)
	if len(scripts) == 0 {
		return nil, nil
	}
	key := cache.Key(scriptsNote, p.Executor, fmt.Sprint(len(scripts)))
	var b *observation.Behaviour
	if p.Package.Notes.Load(key, &b) {
		return b, nil
	}
	b, err := p.runScripts(ctx, scripts, p.Timeout, "")
	if err == nil && !b.Truncated {
		_ = p.Package.Notes.Save(key, b) // it only saves time
	}
	return b, err
}

// Built returns what a package did while it was built from source, or nil if it was not.
func Built(executor string, pkg *source.Package) *observation.Behaviour {
	if len(pkg.Builds) == 0 {
		return nil
	}
	b := &observation.Behaviour{Executor: executor}
	for _, result := range pkg.Builds {
		Merge(b, behaviourOf(result, []observation.Phase{observation.PhaseInstall}))
	}
	return b
}

// builtTree is a copy of the tree in which the install scripts have run.
type builtTree struct {
	tree      *cache.Tree
	behaviour *observation.Behaviour
}

func (p *Probe) build(ctx context.Context) (_ *builtTree, err error) {
	key := cache.Key(scriptsNote, p.Executor, p.Package.Sandbox.Mounts[0].Source)
	b := &builtTree{tree: p.Cache.Open(key)}
	if b.tree != nil {
		if b.tree.Notes().Load(scriptsNote, &b.behaviour) && b.tree.Intact() {
			return b, nil
		}
		b.tree.Discard()
		b.tree.Close()
	}
	if b.tree, err = p.Cache.Begin(); err != nil {
		return nil, err
	}
	p.Progress("running the install scripts, offline")
	b.behaviour, err = p.runScripts(ctx, p.Package.Scripts, min(p.InstallTimeout, 4*p.Timeout), b.tree.Files())
	if err != nil {
		b.tree.Close()
		return nil, err
	}
	// Publishing only saves time: the copy serves this probe either way.
	seal, err := cache.Measure(b.tree.Files())
	if err == nil && !b.behaviour.Truncated && b.tree.Notes().Save(scriptsNote, b.behaviour) == nil {
		_ = b.tree.Publish(key, seal)
	}
	return b, nil
}

// runScripts runs scripts one after another on a throw-away copy of the tree,
// which is saved in export if that is set. Scripts that fail are no failure of
// the probe, as many try to download something. Those that were cut short
// leave the behaviour marked as truncated.
func (p *Probe) runScripts(
	ctx context.Context,
	scripts []source.Script,
	allowed time.Duration,
	export string,
) (*observation.Behaviour, error) {
	c := p.Package.Sandbox
	c.Args, c.Limits, c.Phase = []string{"/bin/sh"}, p.Limits, string(observation.PhaseInstall)
	c.Mounts = slices.Clone(c.Mounts)
	c.Mounts[0].Mode = sandbox.Scratch
	// The copy is in memory, and is not the scripts' doing.
	if size, err := cache.Measure(c.Mounts[0].Source); err == nil {
		c.Limits.Memory += size.Bytes
	}
	process, err := p.Start(ctx, c)
	if err != nil {
		return nil, err
	}
	defer process.Close()
	defer time.AfterFunc(allowed, func() { process.Kill() }).Stop()
	go func() { _, _ = io.Copy(io.Discard, process.Stderr) }()

	done, finished := bufio.NewReader(process.Stdout), 0
	for _, s := range scripts {
		process.SetPhase(label(observation.PhaseInstall, scriptName(s)))
		if _, err := io.WriteString(process.Stdin, shellLine(s)); err != nil {
			break
		}
		if _, err := done.ReadByte(); err != nil {
			break
		}
		finished++
	}
	lingering, cancel := context.WithTimeout(ctx, 2*lingerFor)
	defer cancel()
	process.Settle(lingering, 2*quietFor)
	b := behaviourOf(process.Kill(), []observation.Phase{observation.PhaseInstall})
	b.Truncated = b.Truncated || finished < len(scripts)
	for i, e := range b.Events {
		b.Events[i].Launcher = e.Kind == observation.EventExec && slices.ContainsFunc(scripts, func(s source.Script) bool {
			return e.During == scriptName(s) && slices.Equal(e.Args, []string{"/bin/sh", "-c", s.Command})
		})
	}
	if ctx.Err() != nil || export == "" {
		return b, ctx.Err()
	}
	return b, process.Export(c.Mounts[0].Target, export)
}

func scriptName(s source.Script) string { return strings.TrimSpace(s.Dependency + " " + s.Name) }

// shellLine runs a script and then prints one byte. The script's own output
// goes to stderr.
func shellLine(s source.Script) string {
	quote := func(text string) string {
		return "'" + strings.NewReplacer("'", `'\''`, "\x00", "").Replace(text) + "'"
	}
	line := "(cd " + quote(s.Dir) + " && export PATH=" + quote(s.Path) + `:"$PATH"`
	for _, pair := range s.Env {
		line += " " + quote(pair)
	}
	return line + " && exec /bin/sh -c " + quote(s.Command) + ") </dev/null >&2; echo\n"
}
