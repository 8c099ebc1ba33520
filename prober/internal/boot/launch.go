package boot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// A package that has done something observable is watched until it has been
	// quiet for quietFor, but no longer than lingerFor.
	quietFor  = 300 * time.Millisecond
	lingerFor = 1500 * time.Millisecond
	// exitWithin is how long a plain probe waits for a server whose input has closed.
	exitWithin = 500 * time.Millisecond
)

// setting is where a launch takes place. The zero value is a plain sandbox with a fresh home.
type setting struct {
	trial observation.Trial
	// home is an ended launch whose home is kept.
	home *sandbox.Process
	// resumed is set for a trial that asks only what others were cut off from.
	resumed bool
}

// launch is one start of the package.
type launch struct {
	probe   *Probe
	recipe  observation.Recipe
	config  recorder.Config
	setting setting
	// parent is the attempt that suggested this one, and earlier the same recipe
	// under another handshake.
	parent, earlier *launch
	// asked is set if the parent's usage message asked for what this one adds.
	asked bool

	life       context.Context
	end        context.CancelCauseFunc
	process    *sandbox.Process // nil if the program could not be executed
	stderr     source.Tail
	stderrDone chan struct{}
	// session is the one that opened: stdio, or one over HTTP.
	stdio, session *recorder.Session
	// transcript takes the replies, in a launch that calls tools or reads.
	transcript *recorder.Transcript

	opened, listening bool
	phases            []observation.Phase
	manifest          observation.Manifest
	result            sandbox.Result
	err               error
}

// start runs a recipe. A program that cannot be executed gives a launch whose
// err is set.
func (p *Probe) start(
	ctx context.Context,
	recipe observation.Recipe,
	session recorder.Config,
	in setting,
) (*launch, error) {
	l := &launch{probe: p, recipe: recipe, config: session, setting: in, stderrDone: make(chan struct{})}
	c := p.Package.Sandbox
	c.Args = slices.Concat(p.command(recipe.Bin), recipe.ExtraArgs, p.Args)
	c.Limits, c.HomeFrom, c.Phase = p.Limits, in.home, string(observation.PhaseBoot)
	if in.trial != "" {
		c.Machine = source.Machine(in.trial)
	}
	c.Env, c.Watch = slices.Clone(c.Env), map[string]string{}
	maps.Copy(c.Watch, p.Secrets.Named())
	for _, v := range recipe.Placeholders {
		if _, given := p.Env[v.Name]; !given {
			c.Env = append(c.Env, v.Name+"="+v.Value)
			if strings.HasSuffix(v.Value, madeUpKey(v.Name)) {
				c.Watch[v.Name] = v.Value
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		c.Env = append(c.Env, name+"="+p.Env[name])
	}
	c.TmpFiles = existingFiles(recipe)
	if recipe.Scripts {
		c.Mounts = slices.Clone(c.Mounts)
		c.Mounts[0].Source = p.built.tree.Files()
	}
	var err error
	if l.process, err = p.Start(ctx, c); errors.Is(err, sandbox.ErrExec) {
		l.err = fault.New(
			observation.BootFailed,
			fmt.Sprintf("%s cannot be started: %v", recipe.Bin, err),
			"It may need a runtime that the sandbox lacks, or be built for another system.",
		)
		return l, nil
	} else if err != nil {
		return nil, err
	}
	l.phases = []observation.Phase{observation.PhaseBoot}
	l.life, l.end = context.WithCancelCause(ctx)
	l.stdio = recorder.Stdio(l.life, session, l.process.Stdout, l.process.Stdin)
	l.session = l.stdio
	go func() {
		defer close(l.stderrDone)
		most := session.Limits.ConversationBytes
		if n, _ := io.CopyN(&l.stderr, l.process.Stderr, most+1); n > most {
			l.end(fault.Limit("conversation_bytes", "the server wrote more than %d bytes to stderr", most))
		}
	}()
	return l, nil
}

func (l *launch) enter(phase observation.Phase, during string) {
	l.process.SetPhase(label(phase, during))
	if !slices.Contains(l.phases, phase) {
		l.phases = append(l.phases, phase)
	}
}

// run opens a session and lists.
func (l *launch) run(ctx context.Context, deadline time.Time) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	l.err = l.connect(ctx)
	if l.err != nil {
		return
	}
	l.opened = true
	l.enter(observation.PhaseList, "")
	l.manifest, l.err = l.session.List(ctx)
	// Some servers load their tools after the handshake, and then announce them.
	until := time.Now().Add(min(2*time.Second, time.Until(deadline)/2))
	for l.err == nil && l.listsNothing() && time.Now().Before(until) {
		for !l.session.Changed() && time.Now().Before(until) {
			time.Sleep(20 * time.Millisecond)
		}
		if l.session.Changed() {
			l.manifest, l.err = l.session.List(ctx)
		}
	}
}

// listsNothing reports whether every list is empty. It parses only a manifest
// that is small enough to be.
func (l *launch) listsNothing() bool {
	if slices.ContainsFunc(l.manifest.Tools.Pages, func(page observation.Raw) bool { return len(page) > 1024 }) {
		return false
	}
	return !slices.ContainsFunc(
		l.manifest.Parse().Lists(),
		func(items observation.Items) bool { return len(items.All) > 0 },
	)
}

// output is all that the server said outside the protocol, and its last error within it.
func (l *launch) output() string {
	if l.process == nil {
		return ""
	}
	text := l.stderr.String() + "\n" + l.stdio.Noise()
	if fault.Is(l.err, observation.ProtocolError) {
		text += "\n" + l.err.Error()
	}
	return strings.TrimSpace(text)
}

func (l *launch) quirks() (quirks []observation.Quirk) {
	if l.process == nil {
		return nil
	}
	if l.opened && l.earlier != nil && l.config.Handshake == recorder.Initialize {
		quirks = append(quirks, observation.Quirk{Kind: "exits_on_discovery"})
	}
	return append(quirks, l.session.Quirks()...)
}

// otherHandshake returns the handshake that is worth a fresh start, or Negotiate.
func (l *launch) otherHandshake() recorder.Handshake {
	switch {
	case errors.Is(l.err, recorder.ErrRestart):
		return recorder.Discover
	case errors.Is(l.err, recorder.ErrClosed) && !l.opened && !unread(l.process.Stdin):
		return recorder.Initialize
	}
	return recorder.Negotiate
}

// unread reports whether what was written to a pipe is still in it. A server
// that never read the discovery request did not die of it.
func unread(pipe io.Writer) bool {
	const fionread = 0x541B
	var waiting int
	if file, ok := pipe.(syscall.Conn); ok && runtime.GOOS == "linux" {
		if raw, err := file.SyscallConn(); err == nil {
			// On any error the answer is no, which costs only one more start.
			_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), fionread) })
		}
	}
	return waiting > 0
}

func (l *launch) linger(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lingerFor)
	defer cancel()
	l.process.WaitQuiet(ctx, quietFor)
}

// finish ends a launch that has listed. Waiting for its exit costs time, so a
// tree that did nothing at all under a plain probe is not waited for again.
func (l *launch) finish(ctx context.Context) {
	p := l.probe
	plain := !p.Deep && len(p.Args)+len(p.Env) == 0
	note, idle := cache.Key("idle", p.Executor, recipeKey(l.recipe)), false
	l.linger(ctx)
	if !plain || !p.Package.Notes.Load(note, &idle) {
		l.awaitExit(ctx)
	}
	l.result = l.process.Kill()
	didNothing := len(l.result.Events) == 0 && ctx.Err() == nil
	if plain && !idle && didNothing {
		_ = p.Package.Notes.Save(note, true) // it only saves time
	}
}

// awaitExit closes the server's input. An idle server exits at once, having saved
// what it means to. One that has put something off stays, and is seen doing it.
func (l *launch) awaitExit(ctx context.Context) {
	l.process.Stdin.Close()
	patience := exitWithin
	if l.probe.Deep {
		patience *= 2
	}
	select {
	case <-l.process.Done():
	case <-ctx.Done():
	case <-time.After(patience):
		l.linger(ctx)
	}
}

// explainFailure ends a failed launch, and replaces its error with the true cause.
func (l *launch) explainFailure(ctx context.Context) {
	if l.process == nil {
		return
	}
	closed := errors.Is(l.err, recorder.ErrClosed)
	if closed {
		select {
		case <-l.process.Done():
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	l.result = l.process.Kill()
	<-l.stderrDone
	switch {
	case l.result.Limit != "":
		l.err = source.LimitFailure(l.result.Limit, "the server")
	case closed && l.result.ExitCode != 0 && strings.Contains(l.stderr.String(), "heap out of memory"):
		l.err = source.LimitFailure(sandbox.LimitMemory, "the server")
	case closed:
		l.err = fault.New(
			observation.BootFailed,
			l.exitMessage(),
			"Read its stderr, then give what it needs with --env NAME=VALUE or as arguments after --.",
		)
	case fault.From(l.err) == nil && ctx.Err() == nil:
		l.err = fault.New(
			observation.ProtocolError,
			l.err.Error(),
			"Check that this is an MCP server, and that it has the settings that it needs.",
		)
	}
}

func (l *launch) exitMessage() string {
	how := fmt.Sprintf("exited with status %d", l.result.ExitCode)
	if l.result.Killed {
		how = "closed its standard streams"
	} else if l.result.Signal != "" {
		how = "was ended by " + l.result.Signal
	}
	return "the server " + how + " before it listed its tools"
}

func (l *launch) close() {
	if l.process != nil {
		l.end(recorder.ErrClosed)
		l.session.Close()
		l.stdio.Close()
		_ = l.process.Close() // whatever is left is reaped when a sandbox is next opened
	}
}
