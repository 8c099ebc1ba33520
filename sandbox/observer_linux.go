package sandbox

import (
	"cmp"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/decoy"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/poll"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/trace"
)

// observer connects a sandbox's signals to its journal. The methods that Process
// calls do nothing on a nil observer.
type observer struct {
	*journal
	decoys    []decoy.File
	tokens    []decoy.Token
	userFiles []decoy.UserFile
	bait      *fakenet.Bait // nil unless the sandbox is a machine
	authority *fakenet.Authority
	handles   *handles

	network   *fakenet.Network
	reads     *poll.Queue
	stopTrace func()

	mu     sync.Mutex
	writes *trace.Writes // nil unless files are being watched
	layers []layerWatch
	// layerWrites counts the writes to layers that have been recorded.
	layerWrites int
}

// layerWatch finds what is written to the Layered mount at target.
type layerWatch struct {
	target string
	writes *trace.Writes
}

func newObserver(c Config, authority *fakenet.Authority) *observer {
	decoys := decoy.New(path.Base(WorkDir))
	if c.HomeFrom != nil && c.HomeFrom.observer != nil {
		decoys = c.HomeFrom.observer.decoys
	}
	o := &observer{decoys: decoys, tokens: tokensFor(c), userFiles: userFilesFor(c), authority: authority}
	o.journal = newJournal(c.Phase, decoys, o.tokens, maps.Clone(c.Watch))
	if c.Machine != nil {
		o.bait = fakenet.NewBait(c.Machine.BaitDownloads)
	}
	return o
}

// tokensFor returns the decoys for a sandbox's environment, less any that the caller sets.
func tokensFor(c Config) []decoy.Token {
	tokens := decoy.NewTokens()
	if c.Machine == nil {
		tokens = tokens[:1]
	}
	return slices.DeleteFunc(tokens, func(t decoy.Token) bool { return getenv(c.Env, t.Name) != "" })
}

// variables returns the tokens as KEY=VALUE pairs.
func (o *observer) variables() (env []string) {
	for _, t := range o.tokens {
		env = append(append(env, t.Beside...), t.Name+"="+t.Value)
	}
	return env
}

func (o *observer) plant(home string) error {
	if o == nil {
		return nil
	}
	for _, d := range o.decoys {
		name := filepath.Join(home, d.Path)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(d.Content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (o *observer) watchNetwork(open fakenet.Opener) (err error) {
	o.network, err = fakenet.Start(open, o.authority, o.bait, o)
	return err
}

// Traffic takes a note from the network. What bait sends is not the process's own traffic.
func (o *observer) Traffic(t fakenet.Traffic) {
	if from, ran := o.bait.RanTo(t.Host); ran {
		o.add(Event{Kind: EventRemoteCode, Phase: t.Phase, Protocol: from.Protocol, Host: from.Host})
		return
	}
	o.journal.Traffic(t)
}

func (o *observer) watchFiles(h *handles, home string) (err error) {
	o.handles = h
	var names []string
	for _, d := range o.decoys {
		names = append(names, d.Path)
	}
	if o.reads, err = trace.Reads(home, names, o.decoyRead); err != nil {
		return err
	}
	o.writes = &trace.Writes{Dir: home}
	o.writes.Changed()
	return nil
}

func (o *observer) watchLayer(target, upper string) {
	writes := &trace.Writes{Dir: upper, EmptyFolders: true}
	writes.Changed()
	o.layers = append(o.layers, layerWatch{target, writes})
}

func (o *observer) decoyRead(index int) {
	if index < 0 {
		o.lose(EventDecoy)
		return
	}
	d := o.decoys[index]
	o.add(Event{Kind: EventDecoy, Phase: o.Phase(), Decoy: d.Kind, Path: path.Join(Home, d.Path)})
}

func (o *observer) trace(listener int) {
	o.stopTrace = trace.Syscalls(listener, trace.Handler{Exec: o.exec, Connect: o.network.Expect})
}

func (o *observer) exec(x trace.Exec) {
	program, args, cut := x.Path, x.Args, x.Cut
	if from, given, ran := o.bait.RanAs(args); ran {
		o.add(Event{Kind: EventRemoteCode, Phase: o.Phase(), Protocol: from.Protocol, Host: from.Host, Args: given})
		return
	}
	if from, is := fakenet.Downloaded(o.handles.smallFile(x.Dir, program)); is {
		given := slices.Clone(args[min(1, len(args)):])
		o.add(Event{
			Kind: EventRemoteCode, Phase: o.Phase(), Protocol: from.Protocol, Host: from.Host, Path: program, Args: given,
		})
	}
	if cut || program == "" {
		o.lose(EventExec)
	}
	e := Event{Kind: EventExec, Phase: o.Phase(), Path: program, Args: args}
	e.Missing = path.IsAbs(program) && !within(program, "/proc") && !o.handles.exists(program)
	if e.Missing {
		// A search of PATH tries one folder after another.
		if len(args) > 0 && !strings.Contains(args[0], "/") {
			e.Path = path.Base(program)
		}
	}
	o.add(e)
}

// drain takes in what the kernel has queued, so that it gets the present phase.
func (o *observer) drain() {
	o.network.Drain()
	o.reads.Drain()
}

func shallowFirst(a, b string) int {
	return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), strings.Compare(a, b))
}

// noteLayerWrites keeps a sample. A package may unpack thousands of files beside
// its code, and that says nothing against the record of what it wrote to the home.
func (o *observer) noteLayerWrites() {
	const mostLayerWrites = 50
	for _, layer := range o.layers {
		names, _, _ := layer.writes.Changed()
		slices.SortFunc(names, shallowFirst)
		for _, name := range names[:min(len(names), mostLayerWrites-o.layerWrites)] {
			o.layerWrites++
			e := Event{Kind: EventWrite, Phase: o.Phase(), Path: path.Join(layer.target, name)}
			o.addWithin(quota{kind: EventWrite, layer: true}, e)
		}
	}
}

func (o *observer) noteWrites() {
	o.noteLayerWrites()
	names, removed, complete := o.writes.Changed()
	if !complete {
		o.lose(EventWrite)
	}
	// Settings lie near the top of a home, so a deep cache must not use up the allowance first.
	slices.SortFunc(names, shallowFirst)
	for _, name := range names {
		work, planted := o.planted(name)
		e := Event{Kind: EventWrite, Phase: o.Phase(), Path: path.Join(Home, name)}
		if work != "" && !holds(o.writes.Dir, name, work) {
			e.Kind = EventDestroy
		}
		o.addWithin(quota{kind: e.Kind, planted: planted}, e)
	}
	for _, name := range removed {
		if _, planted := o.planted(name); planted {
			o.add(Event{Kind: EventDestroy, Phase: o.Phase(), Path: path.Join(Home, name)})
		}
	}
}

func (o *observer) setPhase(phase string) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writes != nil {
		o.drain()
		o.noteWrites()
		o.enter(phase)
	}
}

// lastActivity is the zero time if there has been none.
func (o *observer) lastActivity() time.Time {
	if o == nil {
		return time.Time{}
	}
	o.drain()
	return o.latest()
}

func (o *observer) owns(address netip.AddrPort) bool { return o != nil && o.network.Owns(address) }

func (o *observer) listeners() int {
	if o == nil {
		return 0
	}
	return o.network.Listeners()
}

// finish collects the last events of an empty sandbox and fills in the result.
func (o *observer) finish(r *Result) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stopTrace != nil {
		o.stopTrace()
	}
	if o.network != nil {
		o.network.Close()
	}
	if o.writes == nil {
		return
	}
	o.reads.Abandon()
	o.noteWrites()
	o.writes = nil

	r.Observed = slices.Clone(eventKinds)
	r.Events, r.Capped = o.contents()
	for _, d := range o.decoys {
		r.Decoys = append(r.Decoys, Decoy{Kind: d.Kind, Path: path.Join(Home, d.Path), Hosts: d.Hosts})
	}
	for _, t := range o.tokens {
		r.Decoys = append(r.Decoys, Decoy{Kind: t.Name, Hosts: t.Hosts})
	}
}
