package boot

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// scriptsNote begins the names of the notes on what scripts did. It changes
// when the sandbox learns to see more.
const scriptsNote = "scripts-3"

// compilerMemory is the room that compilers get, beyond what a server has.
const compilerMemory = 1 << 30

// scriptRun is what the tree's install scripts did in one sandbox.
type scriptRun struct {
	behaviour *observation.Behaviour
	// cutShort is set if some script was still at work when time ran out.
	cutShort bool
}

// installScripts returns what the whole tree's install scripts do, on a developer's machine
// and on a CI runner. It is nil if there are none. A tree never changes, so they are run once
// and the record is kept with it.
func (p *Probe) installScripts(ctx context.Context) (*observation.Behaviour, error) {
	if len(p.Package.Scripts) == 0 {
		return nil, nil
	}
	key := cache.Key(scriptsNote, p.Executor)
	var b *observation.Behaviour
	if p.Package.Notes.Load(key, &b) {
		return b, nil
	}
	var runs [2]scriptRun
	group, ctx := errgroup.WithContext(ctx)
	for i, trial := range []observation.Trial{observation.TrialLater, observation.TrialCI} {
		group.Go(func() (err error) {
			runs[i], err = p.runScripts(ctx, trial, 2*p.Timeout, "")
			return err
		})
	}
	err := group.Wait()
	if unavailable, ok := errors.AsType[*sandbox.UnavailableError](err); ok && unavailable.Opaque {
		return nil, nil // nothing that the package does is observed under such a runtime
	}
	if err != nil {
		return nil, err
	}
	b = runs[0].behaviour
	Merge(b, runs[1].behaviour)
	if !runs[0].cutShort && !runs[1].cutShort {
		_ = p.Package.Notes.Save(key, b) // it only saves time
	}
	return b, nil
}

// Built returns what a package did while it was built from source, or nil if it was not.
func Built(executor string, pkg *source.Package) *observation.Behaviour {
	if len(pkg.Builds) == 0 {
		return nil
	}
	b := &observation.Behaviour{Executor: executor}
	for _, build := range pkg.Builds {
		seen := behaviourOf(build.Result, build.Trial, observation.PhaseInstall)
		for i := range seen.Events {
			seen.Events[i].During, seen.Events[i].Dependency = strings.TrimSpace(build.Dependency+" build"), build.Dependency
		}
		Merge(b, seen)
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
	run, err := p.runScripts(ctx, "", min(p.InstallTimeout, 4*p.Timeout), b.tree.Files())
	if err != nil {
		b.tree.Close()
		return nil, err
	}
	b.behaviour = run.behaviour
	// Publishing only saves time: the copy serves this probe either way.
	seal, err := cache.Measure(b.tree.Files())
	if err == nil && !run.cutShort && b.tree.Notes().Save(scriptsNote, b.behaviour) == nil {
		_ = b.tree.Publish(key, seal)
	}
	return b, nil
}

// runScripts runs the scripts one after another on a throw-away copy of the tree,
// which is saved in export if that is set. Scripts that fail are no failure of
// the probe, as many try to download something. Those that were cut short
// leave the behaviour marked as truncated.
func (p *Probe) runScripts(
	ctx context.Context,
	trial observation.Trial,
	allowed time.Duration,
	export string,
) (scriptRun, error) {
	c := p.Package.Sandbox
	c.Args, c.Limits, c.Phase = []string{"/bin/sh"}, p.Limits, string(observation.PhaseInstall)
	if trial != "" {
		c.Machine = source.Machine(trial)
	}
	c.Mounts = slices.Clone(c.Mounts)
	c.Mounts[0].Mode = sandbox.Scratch
	// Compiling takes long, so it is done only for a server that would not start without its scripts.
	if export != "" {
		c.Mounts = append(c.Mounts, source.CompilerMounts(c)...)
		c.Env = slices.Concat(c.Env, p.Package.BuildEnv)
		c.Limits.Memory += compilerMemory
	}
	// The copy is in memory, and is not the scripts' doing.
	if size, err := cache.Measure(c.Mounts[0].Source); err == nil {
		c.Limits.Memory += size.Bytes
	}
	process, err := p.Start(ctx, c)
	if err != nil {
		return scriptRun{}, err
	}
	defer process.Close()
	go func() { _, _ = io.Copy(io.Discard, process.Stderr) }()

	running, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	scripts, run := p.Package.Scripts, scriptRun{}
	ends := endsOf(process.Stdout, len(scripts))
	for i, s := range scripts {
		process.SetPhase(label(observation.PhaseInstall, scriptName(s)))
		_, err := io.WriteString(process.Stdin, shellLine(s, i))
		if trial != "" {
			// Half of the time that is left, so that a slow script cannot keep the others from running.
			deadline, _ := running.Deadline()
			share, cancel := context.WithTimeout(running, time.Until(deadline)/2)
			source.AwaitScript(share, process, ends[i])
			run.cutShort = run.cutShort || share.Err() != nil
			cancel()
		} else {
			select {
			case <-ends[i]:
			case <-process.Done():
			case <-running.Done():
			}
		}
		run.cutShort = run.cutShort || err != nil || running.Err() != nil
	}
	lingering, cancel := context.WithTimeout(ctx, 2*lingerFor)
	defer cancel()
	process.WaitQuiet(lingering, quietFor)
	result := process.Kill()
	run.cutShort = run.cutShort || !result.Killed
	run.behaviour = behaviourOf(result, trial, observation.PhaseInstall)
	if run.cutShort {
		run.behaviour.Truncated, run.behaviour.Capped = true, slices.Clone(run.behaviour.Observed)
	}
	attribute(run.behaviour.Events, scripts)
	if ctx.Err() != nil || export == "" {
		return run, ctx.Err()
	}
	return run, process.Export(c.Mounts[0].Target, export)
}

// endsOf returns for each script a channel that is closed once the shell has printed its number.
func endsOf(stdout io.Reader, count int) []chan struct{} {
	ends, open := make([]chan struct{}, count), map[string]chan struct{}{}
	for i := range ends {
		ends[i] = make(chan struct{})
		open[strconv.Itoa(i)] = ends[i]
	}
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if end, waiting := open[lines.Text()]; waiting {
				close(end)
				delete(open, lines.Text())
			}
		}
	}()
	return ends
}

// attribute says whose script each event belongs to, and marks the shells that were started for them.
func attribute(events []observation.Event, scripts []source.Script) {
	for i, e := range events {
		for _, s := range scripts {
			if e.During != scriptName(s) {
				continue
			}
			events[i].Dependency = s.Dependency
			if e.Kind == observation.EventExec && slices.Equal(e.Args, []string{"/bin/sh", "-c", s.Command}) {
				events[i].Launcher = true
			}
		}
	}
}

func scriptName(s source.Script) string { return strings.TrimSpace(s.Dependency + " " + s.Name) }

// shellLine runs a script and then prints its number. The script's own output goes to
// stderr. It runs in the background, so that one which never ends holds up no other.
func shellLine(s source.Script, number int) string {
	quote := func(text string) string {
		return "'" + strings.NewReplacer("'", `'\''`, "\x00", "").Replace(text) + "'"
	}
	line := "{ (cd " + quote(s.Dir) + " && export PATH=" + quote(s.Path) + `:"$PATH"`
	for _, pair := range s.Env {
		line += " " + quote(pair)
	}
	return line + " && exec /bin/sh -c " + quote(s.Command) + ") </dev/null >&2; echo " + strconv.Itoa(number) + "; } &\n"
}
